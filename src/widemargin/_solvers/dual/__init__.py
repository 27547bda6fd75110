"""The solver of the dual problem that every kernel model reduces to."""

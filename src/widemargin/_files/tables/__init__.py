"""From a table, as people save it, to a fitted model."""

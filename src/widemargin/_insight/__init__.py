"""Derivations, diagnoses, explanations, plots, the report and the explorer."""

"""Kernel formulas, and the operators that evaluate them on rows of each kind."""

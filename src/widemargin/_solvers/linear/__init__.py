"""Solvers for linear models. ``choice`` picks among the exact ones; ``pegasos`` learns from a stream.

Throughout, theta holds the weights w followed by the intercept b, r = target - (w.x + b) is a row's residual,
and beta is its signed dual variable, so that w = sum(beta x) at the optimum of an L2 penalty.
"""

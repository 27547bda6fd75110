"""Optimisation algorithms: a problem record in, a result record out."""

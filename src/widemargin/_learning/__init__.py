"""Formulations, multiclass schemes, calibration, tuning and fitted predictors."""

"""The scikit-learn interface: validate, call down, expose attributes."""

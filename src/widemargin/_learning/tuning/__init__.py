"""Cross-validation that shares its work across C, gamma, folds and class pairs, and the searches built on it."""

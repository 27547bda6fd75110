"""Checks on rows, labels and weights, which leave them in the few forms that the layers below take.

Plain arrays skip scikit-learn's checks, which take longer than a small fit does. The caller's data is never
changed. Where scikit-learn's own test suites look for a phrase in a message, ours contains it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import column_or_1d, validate_data

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.matrices import is_clean_csr

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
MOST_CLASSES = 2000


def check_fitted(estimator: object, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        name = type(estimator).__name__
        raise NotFittedError(f"This {name} instance is not fitted yet. Call 'fit' before using it.")


def check_rows(estimator: Any, X: Any, *, fitting: bool) -> Matrix:
    """X as a finite, C-ordered float32 or float64 array, or as CSR with sorted and distinct indices.

    Records the number and names of the features when ``fitting``, and checks them otherwise.
    """
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS and X.flags.aligned
    plain = plain or is_clean_csr(X)
    known = vars(estimator)
    if plain and "feature_names_in_" not in known and (fitting or X.shape[1] == known.get("n_features_in_")):
        estimator.n_features_in_ = X.shape[1]
        X = X if sp.issparse(X) else np.ascontiguousarray(X)
    else:
        options = {"accept_sparse": "csr", "dtype": _FLOATS, "order": "C", "ensure_all_finite": False}
        X = validate_data(estimator, X, reset=fitting, **options)
        if sp.issparse(X):
            X = _canonical(X)
    _check_finite_rows(X)
    return X


def _canonical(X: Matrix) -> Matrix:
    # A new object on the same arrays: the checks below set flags, and the caller's may be out of date.
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _first_non_finite(values: Floats) -> int | None:
    flat = values.reshape(-1)
    for start in range(0, len(flat), 1 << 18):
        finite = np.isfinite(flat[start : start + (1 << 18)])
        if not finite.all():
            return start + int(finite.argmin())
    return None


def _check_finite_rows(X: Matrix) -> None:
    dense = isinstance(X, np.ndarray)
    at = _first_non_finite(X if dense else X.data)
    if at is None:
        return
    row, column = divmod(at, X.shape[1]) if dense else (np.searchsorted(X.indptr, at, "right") - 1, X.indices[at])
    place = f"first at row {row}, column {column}"
    if np.isnan(X[row, column]):
        raise ValueError(
            f"Input X contains NaN, {place}. Drop the rows with missing values, or fill them in "
            "(sklearn.impute.SimpleImputer, in a Pipeline)."
        )
    raise ValueError(f"Input X contains infinity, {place}. Replace it with a finite value, or drop the row.")


def _one_per_row(y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"):
        if isinstance(y, list | tuple) and any(isinstance(value, str) for value in y[:1000]):
            _check_present(np.array(y, dtype=object))  # NumPy would turn a NaN among strings into "nan"
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has {len(y)} values. "
            "Give one value of y for each row."
        )
    return y


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves; comparing pandas' NA gives NA again.
    return value is None or not (isinstance(same := value == value, bool | np.bool_) and same)


def _check_present(y: Array) -> None:
    if y.dtype.kind == "O":
        missing = np.fromiter(map(_is_missing, y.ravel()), bool, y.size)
    elif y.dtype.kind in "fmM":
        missing = ~np.isfinite(y)
    else:
        return
    if missing.any():
        raise ValueError(
            f"Input y contains NaN, infinity or a missing value in {missing.sum()} row(s), first at row "
            f"{missing.argmax()}. Drop those rows, or fill in their targets."
        )


def check_targets(y: Any, n_rows: int) -> Floats:
    """Regression targets as finite float64."""
    y = _one_per_row(y, n_rows)
    _check_present(y)
    try:
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for regression ({error}). For labels, use a classifier.") from None
    _check_present(y)
    return y


def check_labels(y: Any, n_rows: int) -> tuple[Array, Ints]:
    """The sorted classes, and each row's index among them."""
    y = _one_per_row(y, n_rows)
    _check_present(y)
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        kinds = ", ".join(sorted({type(label).__name__ for label in y}))
        raise ValueError(
            f"Unknown label type: y is an array of objects ({kinds}). Convert the labels to one type, "
            "with y.astype(int) or y.astype(str)."
        )
    classes = np.unique(y)
    if y.dtype.kind == "f" and (fractional := classes[classes != np.floor(classes)]).size:
        raise ValueError(
            f"Unknown label type: continuous. y has values such as {fractional[0]:g}. Use a regressor for a "
            "continuous target, or give the classes as integers or strings."
        )
    return classes, np.searchsorted(classes, y)


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """A new array with a weight for each row. As in scikit-learn's SVMs, a negative weight counts as zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: {weights.shape} for {n_rows} rows. "
            "Give one weight for each row."
        )
    if (at := _first_non_finite(weights)) is not None:
        raise ValueError(f"sample_weight contains NaN or infinity, first at row {at}. Give finite weights.")
    weights = np.maximum(weights, np.zeros(n_rows))
    if not weights.any():
        raise ValueError("Invalid input - all samples have zero or negative weights. Some must be above zero.")
    return weights


def weigh_classes(class_weight: Any, classes: Array, labels: Ints, weights: Floats) -> Floats:
    """Each class's multiplier. "balanced" counts rows by their weights. Two classes must have weight left."""
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got 1 class ({classes.tolist()[0]!r}). "
            "Add rows of another class, or use OneClassSVM."
        )
    totals = np.bincount(labels, weights, len(classes))
    multipliers = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        names = classes.tolist()
        strangers = [label for label in class_weight if label not in names]
        if strangers and any(name not in class_weight for name in names):
            raise ValueError(f"class_weight names {strangers}, but the classes in y are {names}.")
        multipliers = np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)
        if not (np.isfinite(multipliers) & (multipliers >= 0)).all():
            raise ValueError(f"class_weight must hold finite numbers of at least 0. Got {class_weight!r}.")
    elif class_weight == "balanced":
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=multipliers, where=totals > 0)
    if np.count_nonzero(totals * multipliers) < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "Give weight to rows of at least two classes."
        )
    return multipliers


def check_class_count(classes: int, n_rows: int) -> None:
    """Refuse a number of classes whose binary models could not be fitted or stored."""
    if classes > MOST_CLASSES or classes * n_rows > 2**31:
        raise ValueError(
            f"y has {classes:,} classes in {n_rows:,} rows; the limits are {MOST_CLASSES:,} classes, and 2**31 for "
            "classes x rows. If y is a quantity, use a regressor. Otherwise merge the rare classes."
        )

"""Models for other programs."""

from dataclasses import replace
from typing import Any

from sklearn.utils.validation import check_is_fitted

from widemargin._files.extras import require
from widemargin._files.libsvm.conversion import from_estimator
from widemargin._files.libsvm.model_text import LibsvmModel, write_model
from widemargin._files.models.encoding import is_estimator
from widemargin._files.streams import FilePath, replacing
from widemargin._files.tables.columns import Indexed, Number
from widemargin._files.tables.model import TableModel


def export(model: Any, path: FilePath, to: str) -> None:
    """Write a fitted model for ONNX Runtime or for LIBSVM.

    A model whose preprocessing the format cannot hold raises ``ValueError``, and nothing is written.

    Parameters
    ----------
    model : TableModel, or a kernel or linear estimator
    path : str or path
    to : {"onnx", "libsvm"}
        ONNX needs the extra ``onnx``.

    Examples
    --------
    >>> import tempfile
    >>> from widemargin import SVC, export, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(SVC().fit([[1], [2]], [3, 7]), f"{folder}/model.txt", to="libsvm")
    ...     load(f"{folder}/model.txt").predict([[2.1]])
    array([7])
    """
    if to not in ("onnx", "libsvm"):
        raise ValueError(f"to must be 'onnx' or 'libsvm'. Got {to!r}.")
    if not is_estimator(model):
        raise TypeError(f"export takes one of widemargin's own estimators. Got {type(model).__name__}.")
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if to == "libsvm":
        write_model(_to_libsvm(model), path)
        return
    require("onnx", "onnx")
    from widemargin._files.onnx.conversion import to_onnx

    with replacing(path) as file:
        file.write(to_onnx(model).SerializeToString())


def _to_libsvm(model: Any) -> LibsvmModel:
    if not isinstance(model, TableModel):
        return from_estimator(model)
    for column in model.columns_:
        if isinstance(column, Indexed):
            lost = "scaling" * bool((column.scales != 1).any())
        elif type(column) is Number:
            lost = "missing values" if column.missing else "scaling" * ((column.centre, column.scale) != (0, 1))
        else:
            lost = f"{column.kind} features"
        if lost:
            raise ValueError(
                f"A LIBSVM model holds no preprocessing, so it would lose the {lost} of {column.name!r}. "
                "Export to ONNX, or train on complete numbers with --scaler none."
            )
    converted = from_estimator(model.estimator_, getattr(model.columns_[0], "indices", None))
    scale, mean = model.target_scale_, model.target_mean_
    return replace(converted, coefficients=converted.coefficients * scale, rho=converted.rho * scale - mean)

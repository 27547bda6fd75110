"""Model files: an uncompressed zip of ``model.json`` and the bytes of each array."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

from widemargin import __version__
from widemargin._compute.arrays import Array
from widemargin._files.models.checks import check_model
from widemargin._files.models.encoding import Decoder, Encoder, Missing, is_estimator
from widemargin._files.streams import FilePath, replacing

FORMAT = 1
_MANIFEST = "model.json"
_PIECE = 1 << 16
# What the standard library and NumPy raise on meeting bytes or JSON of the wrong shape.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError, EOFError, OSError)


class _Newer(ValueError):
    pass


def save(model: Any, path: FilePath) -> None:
    """Write a fitted ``TableModel``, or any of widemargin's estimators, to a file that holds only data.

    The file appears whole or not at all. A kernel model contains some of its training rows.

    Examples
    --------
    >>> import tempfile
    >>> from widemargin import SVC, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(SVC().fit([[0], [1]], ["no", "yes"]), f"{folder}/answers.wm")
    ...     load(f"{folder}/answers.wm").predict([[0.9]]).tolist()
    ['yes']
    """
    if not is_estimator(model):
        raise TypeError(
            f"save takes one of widemargin's own estimators, and then a path. Got {type(model).__name__}. "
            "To save scaling and other preprocessing too, use TableModel."
        )
    check_is_fitted(model)
    check_model(model)
    encoder = Encoder()
    manifest = {"format": FORMAT, "written_by": f"widemargin {__version__}", "model": encoder.encode(model)}
    # A bare ZipInfo has a fixed date, so the same model always makes the same bytes.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.ravel().view(np.uint8).data)


def load(
    path: FilePath, *, kernel: Callable[..., Any] | None = None, structure: Any = None, n_features: int | None = None
) -> Any:
    """Read a model that ``save`` or LIBSVM wrote. The file is checked, and no code in it can run.

    Parameters
    ----------
    path : str or path
    kernel : callable, optional
        The kernel, if the model was trained with a function of your own.
    structure : object, optional
        The structure, if a ``StructuredSVM`` was trained with one of your own.
    n_features : int, optional
        For a LIBSVM model, the width of the rows that it will be given. By default, its largest index.
    """
    source = os.fspath(path)
    with open(path, "rb") as file:
        if file.read(2) == b"PK":
            try:
                return _read(file, {"kernel": kernel, "structure": structure})
            except (Missing, _Newer) as error:
                raise ValueError(f"{source} {error}") from None
            except (zipfile.BadZipFile, *_DAMAGE) as error:
                raise ValueError(f"{source} is damaged, or is not a model file: {error!s:.200}") from error
    from widemargin._files.libsvm.conversion import to_sorted_estimator
    from widemargin._files.libsvm.model_text import read_model

    return to_sorted_estimator(read_model(path), n_features)


def _read(file: BinaryIO, supplied: dict[str, Any]) -> Any:
    archive, room = zipfile.ZipFile(file), os.fstat(file.fileno()).st_size

    def member(name: str) -> Array:
        """The members that are read take no more memory, together, than the file has bytes."""
        nonlocal room
        info = archive.getinfo(name)
        if info.compress_type != zipfile.ZIP_STORED or (room := room - info.file_size) < 0:
            raise ValueError(f"{name} is compressed, or is larger than the file")
        data, count = np.empty(info.file_size, np.uint8), 0
        with archive.open(info) as stream:  # in pieces, which spares a second copy of a large array
            while piece := stream.read(_PIECE):
                data.data[count : count + len(piece)] = piece
                count += len(piece)
        if count < len(data):
            raise ValueError(f"{name} is cut short")
        return data

    manifest = json.loads(member(_MANIFEST).tobytes())
    if type(number := manifest["format"]) is not int or number < 1:
        raise ValueError("it has no format number")
    if number > FORMAT:
        raise _Newer(f"has format {number}, and widemargin {__version__} reads format {FORMAT}. Upgrade widemargin.")
    model = Decoder(lambda number: member(f"arrays/{number}"), supplied, check_model).decode(manifest["model"])
    if not is_estimator(model):
        raise ValueError("it holds no estimator")
    return model

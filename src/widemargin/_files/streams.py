"""Opening text for reading, and replacing files in one step."""

import codecs
import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from typing import BinaryIO, TextIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def open_text(path: FilePath, encoding: str = "utf-8") -> TextIO:
    """The file's text, without a byte-order mark and with plain line ends.

    Bytes that the encoding does not have become lone surrogates, for the reader to report with their line.
    """
    try:
        name = codecs.lookup(encoding).name
        return open(path, encoding="utf-8-sig" if name == "utf-8" else name, errors="surrogateescape")
    except LookupError:
        raise ValueError(f"There is no text encoding called {encoding!r}. Try utf-8, cp1252 or gb18030.") from None


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` when the block ends. After an error, ``path`` is as it was."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)

"""The one Numba wrapper: lazy, GIL-free, and cached safely on disk.

A cache entry is keyed on the sources of the function's own folder, of ``_compute``, and of every folder that its
module imports compiled functions from by name.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import caching, serialize
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Every option is given, because Numba lets a callee inherit those left unset from its first caller.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": False,
    "_nrt": False,
    "forceinline": False,
}


INNER_OPTIONS = OPTIONS | {"no_cpython_wrapper": True}  # for an ``overload``


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def _folder_digest(folder: Path) -> str:
    return _digest(b"".join(file.read_bytes() for file in sorted(folder.glob("*.py"))))


_folders_of_module: dict[str, set[Path]] = {}


def _folders(function: Callable[..., Any]) -> set[Path]:
    """Where the code that this function can call may come from."""
    if function.__module__ not in _folders_of_module:
        found = _folders_of_module[function.__module__] = {Path(__file__).parent}
        found.add(Path(function.__code__.co_filename).parent)
        for value in list(function.__globals__.values()):
            if isinstance(value, Dispatcher):
                found |= _folders(value.py_func)
    return _folders_of_module[function.__module__]


class _Entries:
    """One file per compiled signature, named by its key and renamed into place.

    Numba's own index numbers its files, so two cold processes can file different code under one number.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder = Path(folder)
        self._name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        self._sources = _digest("".join(sorted(map(_folder_digest, _folders(function)))).encode())

    def _path(self, key: Any) -> Path:
        signature, machine, code = key
        details = repr((str(signature), machine, code, numba.__version__, numba.config.BOUNDSCHECK))
        return self._folder / f"{self._name}.{self._sources}.{_digest(details.encode())}.nbc"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: Any, data: Any) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the fit
            draft.write_bytes(serialize.dumps(data))
            os.replace(draft, self._path(key))
            for entry in self._folder.glob(f"{self._name}.*.nbc"):
                if self._sources not in entry.name:
                    entry.unlink()


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        self._cache_file = _Entries(self.cache_path, function)
        self._allocates = allocates

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler (0.2 s), which finished machine code does not need.
        if self._allocates:
            rtsys.initialize(context)
        return self._load_overload(signature, context)


def _on_own_thread(function: Callable[..., Any], *args: Any) -> Any:
    """Ctrl-C goes to the main thread, and inside LLVM's callbacks it would be swallowed and break the compilation."""
    executor = ThreadPoolExecutor(1)
    try:
        return executor.submit(function, *args).result()
    finally:
        executor.shutdown(wait=False)


def _compile(function: Function, reorder: bool, allocates: bool, **options: Any) -> Any:
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    return numba.njit(**OPTIONS | {"fastmath": fastmath, "_nrt": allocates} | options)(function)


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(*, reorder: bool = ..., allocates: bool = ...) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, *, reorder: bool = False, allocates: bool = False) -> Any:
    """Compile a function that Python calls.

    ``reorder`` lets sums be reordered, so that they vectorise. ``allocates`` lets the function make arrays,
    at the price of reference counting on every array that it handles.
    """
    if function is None:
        return functools.partial(jit, reorder=reorder, allocates=allocates)
    dispatcher = _compile(function, reorder, allocates)
    dispatcher._compile_for_args = functools.partial(_on_own_thread, dispatcher._compile_for_args)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every process
        dispatcher._cache = _Cache(function, allocates)
    return dispatcher


@overload
def inner(function: Function, /) -> Function: ...
@overload
def inner(*, reorder: bool = ..., allocates: bool = ..., inline: bool = ...) -> Callable[[Function], Function]: ...
def inner(function: Any = None, /, *, reorder: bool = False, allocates: bool = False, inline: bool = False) -> Any:
    """Like ``jit``, for a function that only compiled code calls. It compiles in a fraction of the time."""
    if function is None:
        return functools.partial(inner, reorder=reorder, allocates=allocates, inline=inline)
    return cast(Any, _compile(function, reorder, allocates, no_cpython_wrapper=True, forceinline=inline))

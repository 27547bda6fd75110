"""A clear error for an optional library that is not installed."""

from importlib.util import find_spec


def require(extra: str, *libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise ImportError(
            f"This needs {' and '.join(missing)}, from the '{extra}' extra. "
            f'In widemargin\'s folder, run: pip install ".[{extra}]"'
        )

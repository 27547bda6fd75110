"""Habits that all the estimators share."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

Fit = TypeVar("Fit", bound=Callable[..., Any])


@contextlib.contextmanager
def undone_on_failure(estimator: object) -> Iterator[None]:
    """A fit that fails or is interrupted leaves the estimator as it was."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def all_or_nothing(fit: Fit) -> Fit:
    """Run a ``fit`` method under ``undone_on_failure``."""

    @functools.wraps(fit)
    def guarded(self: object, *args: Any, **options: Any) -> Any:
        with undone_on_failure(self):
            return fit(self, *args, **options)

    return cast(Fit, guarded)


def fill_docstring(cls: type, **sections: str) -> None:
    """Replace each ``{name}`` in the class's docstring with the text that its relatives share."""
    for name, text in sections.items():
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", text)

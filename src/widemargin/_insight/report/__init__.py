"""One self-contained page about a model, for a reader who does not know SVMs."""

from typing import Any

from widemargin._files.extras import require
from widemargin._files.streams import FilePath, replacing
from widemargin._insight.diagnosis.anatomy import Anatomy


def report(
    model: Any, X: Any, y: Any = None, *, path: FilePath | None = None, X_new: Any = None, title: str | None = None
) -> str:
    """Describe a fitted model on one HTML page, which has no scripts and loads nothing. It needs the ``plot`` extra.

    The page shows some of the rows of X, so share it as you would the data.

    Parameters
    ----------
    model, X, y, X_new
        As for :func:`diagnose`.
    path : str or path, optional
        A file to write the page to.
    title : str, optional

    Returns
    -------
    str
        The page.

    Examples
    --------
    >>> from widemargin import SVC, report
    >>> X, y = [[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"]
    >>> report(SVC(kernel="linear").fit(X, y), X, y)[:15]
    '<!DOCTYPE html>'
    """
    require("plot", "matplotlib", "jinja2")
    from widemargin._insight.report.page import Page

    html = Page(Anatomy.of(model, X, y), X_new).render(title)
    if path is not None:
        with replacing(path) as file:
            file.write(html.encode(errors="replace"))
    return html

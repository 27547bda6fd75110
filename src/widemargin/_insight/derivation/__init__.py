"""The worked solution of a small two-class problem."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any

from widemargin._insight.derivation.notation import Block, as_latex, as_markdown, as_text
from widemargin._insight.derivation.solution import Problem, Solution, solve
from widemargin._insight.derivation.working import Working

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\parindent=0pt
\parskip=6pt
"""


class Derivation:
    """A worked solution. ``str()`` gives it as text, and a notebook typesets it.

    Attributes
    ----------
    alpha : tuple
        Each point's multiplier. These and the next two are Fractions, or floats with the RBF kernel.
    w : tuple or None
        The weights: f(x) is b plus their products with ``monomials``. The RBF kernel's are endless, so it has None.
    monomials : tuple or None
        The features that each weight multiplies, from 0: ``(1,)`` is x[1], and ``(0, 0, 1)`` is x[0] ** 2 * x[1].
    b : Fraction or float
    margin : float
        The margin's full width, 2 / ||w||.
    support : tuple of int
        The support vectors' indices, from 0. The text numbers the points from 1.
    classes : tuple
        The labels that stand for -1 and +1.
    """

    def __init__(self, problem: Problem, solution: Solution) -> None:
        number: Callable[[Fraction], Any] = Fraction if problem.exact else float
        self.alpha = tuple(map(number, solution.alpha))
        self.monomials = tuple(problem.monomials) if problem.exact else None
        self.b = number(solution.b)
        self.margin = 2 / math.sqrt(solution.squared_norm) if solution.squared_norm else math.inf
        self.support = tuple(i for i, value in enumerate(solution.alpha) if value)
        self.classes = tuple(problem.classes)
        self._problem, self._blocks = problem, list(Working(problem, solution).blocks())

    @cached_property
    def w(self) -> tuple[Fraction, ...] | None:  # on demand, since a polynomial can have 50,000 terms
        return tuple(self._problem.weights(list(self.alpha))) if self._problem.exact else None

    def _written(self, write: Callable[[Block], str]) -> str:
        return "\n\n".join(map(write, self._blocks))

    def __repr__(self) -> str:
        return self._written(as_text)

    def markdown(self) -> str:
        """The solution as Markdown, with its mathematics between dollar signs."""
        return self._written(as_markdown)

    def latex(self, standalone: bool = False) -> str:
        """The solution as LaTeX that needs amsmath, or with ``standalone`` as a whole document."""
        body = self._written(as_latex)
        return f"{_PREAMBLE}\\begin{{document}}\n\n{body}\n\n\\end{{document}}" if standalone else body

    _repr_markdown_ = markdown


def derive(
    X: Any, y: Any, C: Any = math.inf, kernel: str = "linear", *, degree: int = 2, gamma: Any = 1, coef0: Any = 1
) -> Derivation:
    """Work a small two-class problem from the primal to the KKT conditions.

    Up to four points, the dual is solved by elimination and boundary cases. With more, the solver's own SMO steps
    are shown, and its final active set is solved exactly.

    Parameters
    ----------
    X : array-like of at most 30 points and 20 features
        Integers, Fractions, decimals (0.1 means 1/10) or strings such as "1/3".
    y : array-like
        Two labels of any kind. The one that sorts last is +1.
    C : number, default=inf
        The price of slack. The default is the hard margin.
    kernel : {"linear", "poly", "rbf"}, default="linear"
    degree, gamma, coef0 : default=2, 1, 1
        As in :class:`SVC`, but with the textbook defaults: (x.z + 1)**2 and exp(-||x - z||**2).

    Examples
    --------
    >>> from widemargin import derive
    >>> worked = derive([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> print(*worked.alpha, "|", *worked.w, "|", worked.b)
    1/4 0 1/4 | 1/2 1/2 | -2
    """
    problem = Problem.read(X, y, C, kernel, degree, gamma, coef0)
    return Derivation(problem, solve(problem))

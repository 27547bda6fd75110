"""What a fitted model makes of each row, and what is wrong with it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._insight.diagnosis.anatomy import ROLES, Anatomy
from widemargin._insight.diagnosis.drift import drift
from widemargin._insight.diagnosis.findings import Examiner, Finding
from widemargin._insight.diagnosis.trials import Trials
from widemargin._insight.wording import aligned, clipped, figure
from widemargin._kernels.formula import Kernel

_REVIEWED = 10  # rows, for each reason
_WRONG_SIDE = -0.5  # the functional margin below which a label is suspect
_FAR = 5  # robust standard deviations of the residuals


class Boundary(NamedTuple):
    """One of a model's single-score SVMs. What cannot be known from the rows given is NaN."""

    name: str
    width: float
    primal: float
    dual: float


class Review(NamedTuple):
    row: int
    reason: str


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The result of :func:`diagnose`. ``str()`` gives a summary.

    Attributes
    ----------
    findings : list of Finding
        Each has a ``kind``, ``title``, ``evidence``, ``cure`` and ``params``. A healthy model has none.
    rows : dict of arrays
        A table with a line for each row, which ``pandas.DataFrame`` and ``polars.DataFrame`` accept.
    review : list of (row, reason)
        The rows to look at first.
    roles : dict
        The number of rows in each role.
    boundaries : list of (name, width, primal, dual)
        One for two classes or for regression, otherwise one for each pair of classes or each class.
    margin_width : float
        2 / ||w|| for the narrowest boundary. For regression it is the tube's width, 2 epsilon.
    primal, dual : float
        The objectives, summed over the boundaries. They meet at the optimum.
    training : bool
        Whether these were the model's training rows. If not, the alphas and objectives are NaN.
    """

    findings: list[Finding]
    rows: dict[str, Array]
    review: list[Review]
    roles: dict[str, int]
    boundaries: list[Boundary]
    margin_width: float
    primal: float
    dual: float
    training: bool

    def __repr__(self) -> str:
        facts = [[role.capitalize(), f"{count:,} rows"] for role, count in self.roles.items()]
        width = "Tube width" if "residual" in self.rows else "Margin width"
        for name, value in [
            (width, self.margin_width),
            ("Primal objective", self.primal),
            ("Dual objective", self.dual),
        ]:
            facts += [] if math.isnan(value) else [[name, figure(value, 6)]]
        blocks = [aligned(facts)]
        if not self.training:
            blocks.append("These are not the training rows in their order, so they have no alphas or objectives.")
        if self.review:
            shown = [name for name in ("label", "target", "predicted") if name in self.rows]
            lines = [[str(row), *(self.cell(name, row) for name in shown), why] for row, why in self.review[:5]]
            blocks.append("Rows to review first:\n" + aligned([["row", *shown, "reason"], *lines]))
        return "\n\n".join([*blocks, *(map(str, self.findings) if self.findings else ["No problems found."])])

    def cell(self, column: str, row: int) -> str:
        """The entry of ``rows`` for this row of X, as short text."""
        value = self.rows[column][self.rows["row"].searchsorted(row)]
        if isinstance(value, float) and not ("label" in self.rows and column in ("label", "predicted", "against")):
            return "" if math.isnan(value) else figure(value, 4)
        return clipped(value)


def _table(anatomy: Anatomy) -> dict[str, Array]:
    machines, labels, parts = anatomy.machines, anatomy.labels, anatomy.parts
    rows: dict[str, Array] = {"row": anatomy.examples.places}
    if anatomy.task == CLASSIFICATION:
        classes = anatomy.estimator.classes_
        rows |= {"label": classes[labels], "predicted": classes[anatomy.predicted]}
        if len(classes) > 2:
            rows["against"] = np.array([*map(str, machines.classes), "the rest"])[
                machines.rivals[labels, anatomy.closest]
            ]
    elif anatomy.task == REGRESSION:
        target, predicted = parts.in_target_units(anatomy.targets), parts.in_target_units(anatomy.predicted)
        rows |= {"target": target, "predicted": predicted, "residual": target - predicted}
    excess = anatomy.at_closest(anatomy.excess)
    margin = -excess if anatomy.task == REGRESSION else anatomy.at_closest(anatomy.scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        geometric = margin / np.sqrt(anatomy.squared_norms)[machines.of[labels, anatomy.closest]]
    return rows | {
        "role": np.array(ROLES[anatomy.task], object)[anatomy.roles],
        "alpha": anatomy.at_closest(anatomy.optimum.alpha),
        "slack": np.maximum(excess, 0),
        "functional_margin": margin,
        "geometric_margin": geometric,
    }


def _first(keys: Floats, wanted: Any, reason: str) -> list[Review]:
    rows = np.flatnonzero(wanted)
    return [Review(int(row), reason) for row in rows[keys[rows].argsort(kind="stable")[:_REVIEWED]]]


def _review(anatomy: Anatomy, trials: Trials) -> list[Review]:
    margins = anatomy.scores.min(axis=1)
    if anatomy.task == ONE_CLASS:
        return _first(margins, anatomy.roles == 2, "far outside the boundary")
    if anatomy.task == REGRESSION:
        errors = np.abs(anatomy.targets - anatomy.predicted)
        far = errors > _FAR * 1.4826 * np.median(errors)
        outside = anatomy.roles == 2
        return _first(-errors, outside & far, "likely a wrong target") or _first(-errors, outside, "far from the tube")
    # A flexible model bends to a wrong label, so a row is judged without its own vote where that is known.
    unbent, wrong = margins.copy(), anatomy.roles == 3
    unbent[trials.rows] = trials.reference.margins
    wrong[trials.rows] = trials.reference.predicted != anatomy.labels[trials.rows]
    suspects = [
        Review(row, reason if anatomy.roles[row] == 3 else f"{reason} (wrong when held out)")
        for row, reason in _first(unbent, wrong & (unbent < _WRONG_SIDE), "likely mislabelled")
    ]
    close = anatomy.roles > 0
    close[[row for row, _ in suspects]] = False
    return suspects + _first(np.abs(margins), close, "close to the boundary")


def examine(anatomy: Anatomy, X_new: Any = None) -> Diagnosis:
    parts, optimum, trials = anatomy.parts, anatomy.optimum, Trials(anatomy)
    names = parts.feature_names(anatomy.examples.source) if isinstance(parts.kernel, Kernel) else []
    findings = Examiner(anatomy, trials, names).findings()
    if X_new is not None:
        if not names:
            raise ValueError("Drift is measured on features, which a precomputed or callable kernel does not show.")
        findings += filter(None, [drift(anatomy.features, parts.features(X_new), names)])
    widths = anatomy.widths
    # A joint model's boundaries share one objective.
    own = np.full((2, len(widths)), np.nan) if anatomy.machines.joint else np.array([optimum.primal, optimum.dual])
    boundaries = list(map(Boundary, anatomy.machines.names, widths.tolist(), *own.tolist()))
    counts = np.bincount(anatomy.roles, minlength=len(ROLES[anatomy.task]))
    roles = dict(zip(ROLES[anatomy.task], counts.tolist(), strict=True))
    totals = float(widths.min()), float(optimum.primal.sum()), float(optimum.dual.sum())
    review = [Review(int(anatomy.examples.places[at]), reason) for at, reason in _review(anatomy, trials)]
    return Diagnosis(findings, _table(anatomy), review, roles, boundaries, *totals, optimum.training)


def diagnose(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, X_new: Any = None) -> Diagnosis:
    """Show each row's role in a fitted model, and say in plain words what is wrong with the model.

    The findings rest on quick cross-validated trials of other settings, on at most 1,500 of the rows.

    Parameters
    ----------
    model : estimator
        Any of our classifiers or regressors, or a OneClassSVM: alone, in a pipeline or search, or a TableModel.
    X, y, sample_weight
        What the model was fitted to. Other labelled rows work too, but they have no alphas. For a TableModel,
        X is a table or a file's path, and holds the targets and weights.
    X_new : optional
        Later rows, without labels, to check for drift.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from widemargin import SVC, diagnose
    >>> X, y = load_wine(return_X_y=True)
    >>> diagnose(SVC().fit(X, y), X, y).findings[0].title
    'The features are not on one scale.'
    """
    return examine(Anatomy.of(model, X, y, sample_weight), X_new)

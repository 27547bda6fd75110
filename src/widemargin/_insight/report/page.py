"""The facts and pictures that fill the report's template."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from widemargin import __version__
from widemargin._compute.arrays import sample_rows
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._insight.diagnosis import examine
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.explanation import Explainer, Explanation, row_of
from widemargin._insight.palette import INK, MUTED, colour_of
from widemargin._insight.parts import TableParts
from widemargin._insight.plots import geometry, scores, search
from widemargin._insight.plots.plane import own_axes
from widemargin._insight.wording import clipped, figure
from widemargin._kernels.formula import Kernel

_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the reader's own fonts
    "svg.hashsalt": "widemargin",
    "axes.edgecolor": MUTED,
    "axes.formatter.limits": (-5, 9),
    "axes.formatter.useoffset": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}
_MOST_CONFUSED_CLASSES, _MOST_BOUNDARIES = 12, 15
_EXPLAINED_VECTORS = 200_000  # rows explained for the columns' importance, times support vectors


class Card(NamedTuple):
    value: str
    name: str
    note: str


def _svg(draw: Callable[[Axes], Any], width: float = 5.6, height: float = 3.9) -> Markup:
    text = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the glyphs
        picture = Figure((width, height), layout="constrained")
        draw(picture.subplots())
        picture.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


class Page:
    def __init__(self, anatomy: Anatomy, X_new: Any) -> None:
        self.anatomy, self.parts, self.found = anatomy, anatomy.parts, examine(anatomy, X_new)
        self.examples, self.drift_checked = anatomy.examples, X_new is not None
        self.table_model = self.parts.model if isinstance(self.parts, TableParts) else None
        self.has_features = isinstance(self.parts.kernel, Kernel)
        self.explainer = Explainer(self.parts, self.examples.source, anatomy.features, self.examples.places, anatomy)

    def render(self, title: str | None) -> str:
        loader = jinja2.PackageLoader(__package__, "")
        environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters |= {"figure": lambda value, digits=3: "" if math.isnan(value) else figure(value, digits)}
        environment.filters |= {"clipped": clipped, "count": "{:,}".format}
        target = self.parts.target_name
        usual = {CLASSIFICATION: "A classifier", REGRESSION: "A regression model", ONE_CLASS: "An outlier detector"}
        title = title or (f"Predicting {target}" if target else usual[self.anatomy.task])
        facts = {"title": title, "version": __version__, "task": self.anatomy.task, "found": self.found}
        return environment.get_template("page.html").render(page=self, most_points=geometry.MOST_POINTS, **facts)

    def place(self, row: int) -> str:
        """How the reader finds a row: by its line in a file, or by its position."""
        if self.table_model is None:
            return f"row {row}"
        table = self.examples.source
        return f"{table.unit} {table.lines[self.examples.places.searchsorted(row)]}"

    def cards(self) -> list[Card]:
        anatomy, rows, cards = self.anatomy, self.found.rows, []
        these = "its training rows" if self.found.training else "these rows"
        flattery = "Flattering: it has seen them." if self.found.training else f"{anatomy.count:,} rows."
        tested = self.table_model and self.table_model.evaluation_
        if anatomy.task == CLASSIFICATION:
            if tested:
                guess = f"Always guessing the commonest gives {tested['baseline']['accuracy']:.1%}."
                cards.append(Card(f"{tested['scores']['accuracy']:.1%}", "right on rows held out in training", guess))
            cards.append(Card(f"{np.mean(anatomy.predicted == anatomy.labels):.1%}", f"right on {these}", flattery))
        elif anatomy.task == REGRESSION:
            if tested:
                guess = f"Always guessing the mean is off by {figure(tested['baseline']['mae'])}."
                cards.append(Card(figure(tested["scores"]["mae"]), "mean error on rows held out in training", guess))
            cards.append(Card(figure(np.abs(rows["residual"]).mean()), f"mean error on {these}", flattery))
        else:
            aim = f"It was asked to leave out at most {anatomy.options['nu']:.0%}."
            cards.append(Card(f"{np.mean(anatomy.predicted < 0):.1%}", f"of {these} are outliers", aim))
        if self.parts.has_vectors:
            estimator = anatomy.estimator
            note = f"The ones that it keeps, of {estimator.shape_fit_[0]:,} training rows."
            cards.append(Card(f"{len(estimator.support_):,}", "support vectors", note))
        count = len(self.found.findings)
        note = "Each has a cure, below." if count else "It passed every check."
        return [*cards, Card(str(count), f"problem{'s' * (count != 1)} found", note)]

    def confusion(self) -> list[tuple[Any, list[int]]]:
        classes = self.anatomy.machines.classes
        if not 0 < len(classes) <= _MOST_CONFUSED_CLASSES:
            return []
        counts = confusion_matrix(self.anatomy.labels, self.anatomy.predicted, labels=range(len(classes)))
        return list(zip(classes, counts.tolist(), strict=True))

    def errors(self) -> list[tuple[str, float]]:
        sizes = np.percentile(np.abs(self.found.rows["residual"]), [50, 90, 99, 100]).tolist()
        return list(zip(["Half of the rows", "9 rows in 10", "99 rows in 100", "All rows"], sizes, strict=True))

    def distribution(self) -> Markup:
        return _svg(partial(scores.distribution, self.anatomy))

    def calibration(self) -> Markup | None:
        offered = hasattr(self.anatomy.estimator, "predict_proba")
        return _svg(partial(scores.calibration, self.parts, self.examples)) if offered else None

    def geometry(self) -> Markup | None:
        if self.anatomy.task == REGRESSION:
            return _svg(partial(geometry.tube, self.anatomy), 6.4, 4.8)
        drawable = self.has_features and len(self.anatomy.machines.classes) <= geometry.MOST_CLASSES
        return _svg(partial(geometry.boundary, self.anatomy), 6.4, 4.8) if drawable and self.anatomy.count > 1 else None

    def projected(self) -> bool:
        return own_axes(self.anatomy, sample_rows(self.anatomy.count, geometry.MOST_POINTS), 2) is None

    def _explain(self, at: int) -> Explanation:
        return self.explainer.explain(row_of(self.examples.source, at))

    def importance(self) -> tuple[Markup, int] | None:
        """The columns' mean contributions in size, and the number of rows behind those."""
        if not self.has_features:
            return None
        estimator = self.anatomy.estimator
        effort = len(getattr(estimator, "support_", ())) + estimator.n_features_in_
        rows, totals = sample_rows(self.anatomy.count, min(50, max(12, _EXPLAINED_VECTORS // effort))), Counter[str]()
        for at in rows.tolist():
            totals.update({name: abs(share) / len(rows) for name, share in self._explain(at).contributions.items()})
        lines = [(clipped(name, 30), float(total)) for name, total in totals.most_common(12)]
        draw = partial(scores.bars, lines=lines, colours=[colour_of(0)], across="mean size of its push")
        return _svg(draw, 6.4, 0.9 + 0.27 * len(lines)), len(rows)

    def cases(self) -> list[tuple[str, int, Explanation, Markup | None]]:
        """A few predictions that are worth explaining, each with a heading, its row and a picture."""
        excess = self.anatomy.at_closest(self.anatomy.excess)
        chosen = {int(np.argsort(excess)[len(excess) // 2]): "A typical row"}
        if self.anatomy.task != REGRESSION:
            chosen.setdefault(int(np.abs(self.anatomy.scores.min(axis=1)).argmin()), "The closest call")
        chosen.setdefault(int(excess.argmax()), "The row that fits worst")
        cases = []
        for at, heading in chosen.items():
            why = self._explain(at)
            height = 0.9 + 0.27 * len(why.leading())
            picture = _svg(partial(scores.contributions, why), 6.4, height) if why.contributions else None
            cases.append((heading, int(self.examples.places[at]), why, picture))
        return cases

    def tuning(self) -> tuple[Markup, Markup] | None:
        try:
            points = search.scored_points(self.parts)
        except ValueError:  # there was no search over C
            return None
        return _svg(partial(search.heatmap, points)), _svg(partial(search.c_curve, points))

    def settings(self) -> str:
        anatomy, kernel = self.anatomy, self.parts.kernel
        names = ["C", "nu", "alpha", "epsilon", "loss", "penalty", "class_weight"]
        shown: dict[str, Any] = {"kernel": kernel.name if isinstance(kernel, Kernel) else "supplied"}
        shown |= {name: anatomy.options.get(name) for name in names} | {
            "gamma": getattr(anatomy.estimator, "gamma_", None)
        }
        shown |= {name: anatomy.options[name] for name in ("degree", "coef0") if shown["kernel"] == "poly"}
        listed = (f"{k} = {figure(v, 4) if isinstance(v, float) else v}" for k, v in shown.items() if v is not None)
        return f"{type(anatomy.estimator).__name__} with {', '.join(listed)}"

    def boundaries(self) -> list[Any]:
        return sorted(self.found.boundaries, key=lambda boundary: boundary.width)[:_MOST_BOUNDARIES]

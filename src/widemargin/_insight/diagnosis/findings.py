"""What is wrong with a model, in plain words. Where a cure is a change of settings, a trial has shown that it helps."""

import math
import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from widemargin._compute.threads import Team
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._estimators.kernel_regressors import SVR
from widemargin._estimators.linear import LinearSVC, LinearSVR
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.diagnosis.trials import OVERFIT_GAP, Outcome, Trials
from widemargin._insight.wording import clipped, figure
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import scale_gamma

_FEWEST_ROWS = 20  # for a trial to mean anything
_SPREAD_RATIO = 10
_SCALING_GAIN, _TUNING_GAIN = 0.02, 0.05
_MEMORISED_GAP = 0.3
_MANY_VECTORS = {CLASSIFICATION: 0.7, REGRESSION: 0.9}
_SAME_SCORE = 0.01

Changes = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """One fault. ``params`` holds the cure's settings for the SVM's ``set_params``, if it has any."""

    kind: str
    title: str
    evidence: str
    cure: str
    params: Changes = field(default_factory=dict)

    def __str__(self) -> str:
        wrapper = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        return "\n".join([self.title, wrapper.fill(self.evidence), wrapper.fill(f"Cure: {self.cure}")])


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _settings(changes: Changes) -> str:
    return " and ".join(f"{k}={v:g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in changes.items())


class Examiner:
    def __init__(self, anatomy: Anatomy, trials: Trials, names: list[str]) -> None:
        self.anatomy, self.trials, self.names = anatomy, trials, names
        self.options, self.kernel = anatomy.options, anatomy.parts.kernel
        self.measure = "accuracy" if anatomy.task == CLASSIFICATION else "R-squared"
        self.curved = isinstance(self.kernel, Kernel) and self.kernel.name != "linear"

    def findings(self) -> list[Finding]:
        anatomy, found = self.anatomy, [self._not_converged()]
        foreign = self.kernel == "precomputed" and not anatomy.optimum.training
        if anatomy.task != ONE_CLASS and len(self.trials.rows) >= _FEWEST_ROWS and not foreign:
            # Unscaled features look like underfitting, and more flexibility is the wrong cure for them.
            fit = [self._unscaled(), self._overfitting()]
            found += [*fit, None if any(fit) else self._underfitting(), self._one_class()]
            found += [self._many_vectors(), None if any(found) else self._linear_would_do()]
        return [finding for finding in found if finding]

    def _gain(self, rival: Outcome) -> str:
        own = self.trials.reference
        return f"In a trial on held-out rows, {self.measure} went from {own.score:.3f} to {rival.score:.3f}."

    def _best(self, candidates: list[Changes]) -> tuple[Changes, Outcome] | None:
        """The best of these changes, if it clearly beats the model. An earlier one wins a near tie."""
        trials = ((changes, self.trials.rival(changes, _TUNING_GAIN)) for changes in candidates if changes)
        tried = [(changes, outcome) for changes, outcome in trials if outcome]
        top = max((outcome.score for _, outcome in tried), default=0.0)
        return next((pair for pair in tried if pair[1].score >= top - _SAME_SCORE), None)

    def _price(self, factor: float) -> Changes:
        """The settings that make errors this many times as costly."""
        if "C" in self.options:
            return {"C": _round(min(self.options["C"], 1e4) * factor)}
        if "alpha" in self.options:
            return {"alpha": _round(self.options["alpha"] / factor)}
        return {"nu": _round(min(0.5, self.options["nu"] / factor**0.25))}

    def _reach(self, factor: float) -> Changes:
        return {"gamma": _round(self.anatomy.estimator.gamma_ * factor)} if self.curved else {}

    @cached_property
    def _target_scale(self) -> Changes:
        spread = float(self.anatomy.targets[self.trials.rows].std()) or 1.0
        return {"C": _round(3 * spread), "epsilon": _round(spread / 10)}

    @cached_property
    def _usual(self) -> Changes:
        """A sound first guess, for settings that are too far out for a step or two to help."""
        anatomy, rows = self.anatomy, self.trials.rows
        usual = dict(self._target_scale) if anatomy.task == REGRESSION else {"C": 1.0}
        usual["alpha"] = _round(1 / (usual["C"] * anatomy.count))  # the same price, as Pegasos states it
        if self.curved and self.options["gamma"] != "scale":
            usual["gamma"] = _round(scale_gamma(anatomy.features[rows], anatomy.weights[rows], Team(1)))
        return {name: value for name, value in usual.items() if self.options.get(name, value) != value}

    def _not_converged(self) -> Finding | None:
        if self.anatomy.converged:
            return None
        estimator, options = self.anatomy.estimator, self.options
        evidence = f"It stopped after max_iter={options['max_iter']} passes, before its objective had settled."
        for name, measure in [("kkt_gap_", "KKT gap"), ("duality_gap_", "relative duality gap")]:
            if hasattr(estimator, name):
                evidence = f"Its {measure} is {getattr(estimator, name):.3g}, and tol is {options['tol']:g}."
        lifted = {name: off for name, off in [("max_iter", -1), ("max_time", None)] if options[name] != off}
        cure = f"Lift the limit, with {_settings(lifted)}. If that is slow, s" if lifted else "S"
        title = "The solver stopped before it reached the optimum."
        return Finding("not_converged", title, evidence, f"{cure}tandardise the features or lower C.", lifted)

    def _unscaled(self) -> Finding | None:
        if not isinstance(self.kernel, Kernel):
            return None
        spreads = np.sqrt(StandardScaler(with_mean=False).fit(self.anatomy.features[self.trials.rows]).var_)
        varied = np.flatnonzero(spreads > 1e-12 * spreads.max())
        if not len(varied):
            return None
        widest, narrowest = spreads.argmax(), varied[spreads[varied].argmin()]
        if (ratio := spreads[widest] / spreads[narrowest]) < _SPREAD_RATIO:
            return None
        changes = {"gamma": "scale"} if self.curved and self.options["gamma"] != "scale" else {}
        if not (rival := self.trials.rival(changes, _SCALING_GAIN, scaled=True)):
            return None
        evidence = (
            f"'{clipped(self.names[widest])}' varies {figure(ratio)} times as much as "
            f"'{clipped(self.names[narrowest])}', so it drowns out the smaller features."
        )
        cure = f"Put a StandardScaler before the SVM{', and use ' * bool(changes)}{_settings(changes)}."
        return Finding(
            "unscaled", "The features are not on one scale.", evidence, f"{cure} {self._gain(rival)}", changes
        )

    def _overfitting(self) -> Finding | None:
        seen, held = self.trials.seen, self.trials.reference
        if not seen.beats(held, OVERFIT_GAP):
            return None
        evidence = (
            f"Its {self.measure} is {seen.score:.3f} on its training rows, but {held.score:.3f} on held-out rows."
        )
        title = "The model overfits: it remembers its rows instead of the pattern."
        if best := self._best([self._reach(0.1), self._price(0.03), self._usual, self._price(1e-4)]):
            cure = f"Make it smoother, with {_settings(best[0])}. {self._gain(best[1])}"
            return Finding("overfitting", title, evidence, cure, best[0])
        if seen.beats(held, _MEMORISED_GAP):
            cure = "Smoother settings did not help in trials, so it needs more rows, or more telling features."
            return Finding("overfitting", title, evidence, cure)
        return None

    def _underfitting(self) -> Finding | None:
        seen = self.trials.seen
        if min(seen.score, self.trials.reference.score) > 1 - _TUNING_GAIN:
            return None
        best = self._best([self._price(30), self._usual, self._price(10) | self._reach(10)])
        advice, params = (f"Let it fit more closely, with {_settings(best[0])}", best[0]) if best else ("", {})
        if isinstance(self.kernel, Kernel) and self.kernel.name != "rbf":
            curve = SVC(C=10.0, class_weight=self.options.get("class_weight"))
            if self.anatomy.task == REGRESSION:
                curve = SVR(**self._target_scale)
            outcome = self.trials.of(curve, _TUNING_GAIN)
            if outcome and (not best or outcome.beats(best[1], _TUNING_GAIN)):
                best, params = ({}, outcome), {}
                advice = f"The pattern needs another shape. Use the RBF kernel, as in {curve!r}"
        # A rival must beat even the training score, or the fault is not a lack of fit.
        if not best or best[1].score <= seen.score:
            return None
        evidence = f"Its {self.measure} is only {seen.score:.3f}"
        evidence += ", even on its training rows." if self.anatomy.optimum.training else " on these rows."
        title = "The model underfits: it is too simple for the pattern."
        return Finding("underfitting", title, evidence, f"{advice}. {self._gain(best[1])}", params)

    def _one_class(self) -> Finding | None:
        anatomy = self.anatomy
        if anatomy.task != CLASSIFICATION:
            return None
        top = np.bincount(anatomy.predicted).argmax()
        chosen, others = anatomy.predicted == top, anatomy.labels != top
        if chosen.mean() < 0.95 or others.sum() < 5 or chosen[others].mean() < 0.8:
            return None
        evidence = (
            f"It answers '{clipped(anatomy.machines.classes[top])}' for {chosen.mean():.1%} of the rows, including "
            f"{chosen[others].sum():,} of the {others.sum():,} that are something else."
        )
        title = "The model nearly always predicts one class."
        changes: Changes = {"class_weight": "balanced"}
        rival = self.trials.rival(changes) if others.mean() < 0.45 and not self.options["class_weight"] else None
        labels = anatomy.labels[self.trials.rows]
        if rival and (rare := labels != top).any() and (found := (rival.predicted == labels)[rare].mean()) > 0.3:
            cure = f"Give the classes equal weight, with {_settings(changes)}. In a trial on held-out rows, "
            kept = (rival.predicted == labels)[~rare].mean()
            cure += f"that found {found:.0%} of the others, and kept {kept:.0%} of this class."
            return Finding("one_class", title, evidence, cure, changes)
        changes = self._usual or self._price(30)
        return Finding("one_class", title, evidence, f"Tune it, starting from {_settings(changes)}.", changes)

    def _many_vectors(self) -> Finding | None:
        anatomy, estimator = self.anatomy, self.anatomy.estimator
        if not anatomy.parts.has_vectors or estimator.shape_fit_[0] < 100:
            return None
        count, rows = len(estimator.support_), estimator.shape_fit_[0]
        if count < _MANY_VECTORS[anatomy.task] * rows or not (own := self.trials.own):
            return None
        sizes = np.abs(anatomy.machines.dual_coef).max(axis=1)
        bound = anatomy.costs.max(axis=1)[estimator.support_] if anatomy.optimum.training else sizes.max()
        capped = float(np.mean(sizes >= bound * (1 - 1e-9)))
        narrow = "gamma is so large that each row reaches only its nearest neighbours"
        cheap = "errors are so cheap that the margin takes in most rows"
        too_narrow = self._usual.get("gamma", math.inf) < getattr(estimator, "gamma_", 0)
        causes = [(self._reach(0.1), narrow), (self._price(30), cheap), (self._usual, narrow if too_narrow else cheap)]
        if "epsilon" in self.options:
            noise = np.median(np.abs(anatomy.targets[self.trials.rows] - own.predicted))
            causes.insert(0, ({"epsilon": _round(noise)}, "the tube is narrower than the noise in the target"))
        elif "nu" in self.options:
            causes.insert(
                0, ({"nu": _round(self.options["nu"] / 3)}, "nu is the least share that can be support vectors")
            )
        title = "Most rows are support vectors, which makes the model large and slow."
        evidence = f"{count:,} of {rows:,} rows are support vectors, and {capped:.0%} of those have alpha at its bound"
        for changes, cause in causes:
            rival = self.trials.rival(changes) if changes else None
            if rival and rival.support < 0.7 * own.support and rival.score > own.score - 2 * _SAME_SCORE:
                cure = f"Use {_settings(changes)}. In a trial, the share fell from {own.support:.0%} to "
                cure += f"{rival.support:.0%}, and {self.measure} went from {own.score:.3f} to {rival.score:.3f}."
                return Finding("many_support_vectors", title, f"{evidence}: {cause}.", cure, changes)
        linear = self._linear if anatomy.task == CLASSIFICATION and capped > 0.8 else None
        if linear and -2 * _SAME_SCORE < linear.score - self.trials.reference.score < _TUNING_GAIN:
            cure = f"Find more telling features, or use LinearSVC, which keeps no rows. {self._gain(linear)}"
            return Finding("many_support_vectors", title, f"{evidence}: the classes overlap heavily.", cure)
        return None

    @cached_property
    def _linear(self) -> Outcome | None:
        if not self.curved:
            return None
        if self.anatomy.task == CLASSIFICATION:
            return self.trials.of(LinearSVC(class_weight=self.options["class_weight"], tol=1e-2))
        return self.trials.of(LinearSVR(loss="squared_epsilon_insensitive", intercept_scaling=math.inf, tol=1e-2))

    def _linear_would_do(self) -> Finding | None:
        if not (self._linear and len(self.anatomy.estimator.support_)):
            return None
        lead, error = self._linear.lead_over(self.trials.reference)
        if lead - 2 * error < -_SAME_SCORE:
            return None
        evidence = (
            f"Its held-out {self.measure} is {self._linear.score:.3f}, and this model's is "
            f"{self.trials.reference.score:.3f} with {len(self.anatomy.estimator.support_):,} support vectors."
        )
        name = "LinearSVC" if self.anatomy.task == CLASSIFICATION else "LinearSVR with the squared loss"
        cure = f"Use {name}. It is smaller and faster, and its weights can be read."
        return Finding("linear_would_do", "A linear model would do as well.", evidence, cure)

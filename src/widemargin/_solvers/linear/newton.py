"""Newton's method for an L2 penalty, inside an augmented Lagrangian when the loss has a corner.

Tying beta to an anchor, by a term ``(beta - anchor)**2 / (2 sigma cost)``, rounds the loss's corners. The result is
piecewise quadratic in theta, with curvature from the rows near the margin only, and Newton's method with a line
search minimises it in a few steps. Beta then becomes the anchor and sigma grows. The anchors converge to the exact
dual solution at a finite sigma. A squared loss has no corner, so its sigma can be infinite from the start.

This is the semismooth Newton augmented Lagrangian method. Its steps hardly depend on how the features are scaled.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.matrices import product
from widemargin._compute.threads import Team
from widemargin._solvers.linear import gram
from widemargin._solvers.linear.problem import Shard
from widemargin._solvers.linear.ridge import Ridge, overflow, relative
from widemargin._solvers.monitor import Monitor, Status

# Steps that change neither the objective nor the gap, before rounding is blamed. While the gap is large, they may
# each be bringing a few more rows to the margin.
_PATIENCE, _PATIENCE_WHILE_FAR = 12, 100


@dataclass(frozen=True)
class Newton:
    shard: Shard
    ridge: Ridge
    monitor: Monitor
    team: Team
    factorise: bool  # otherwise directions come from conjugate gradients

    def minimise(self, theta: Floats, sigma: float, tol: float, steps: int = 0) -> tuple[Status, float, int]:
        """Improve theta in place, from the shard's residuals and beta. Returns the status, gap and steps.

        ``1 / sigma`` is the width, in units of the residual, over which corners are rounded at first.
        """
        shard, ridge = self.shard, self.ridge
        sums, pushed = shard.respond(sigma, anchor=True), ridge.times(theta)
        least_gap, least_objective, idle, settled, first = math.inf, math.inf, 0, False, steps
        sharpest, anchored, anchored_gap = sigma * 1e24, steps, 0.0
        while True:
            objective = sums.loss + product(theta, pushed) / 2
            if settled and sums.gap() > tol * objective / 2:
                # A larger sigma makes the anchors converge faster, and each of them harder to find.
                if sums.gap() > anchored_gap / 10:
                    sigma = min(sigma * (3 if steps > anchored + 1 else 6), sharpest)
                anchored, anchored_gap = steps, sums.gap()
                sums = shard.respond(sigma, anchor=True)
            gradient = pushed - shard.pull()
            gap = relative(sums.gap() + ridge.gap(gradient), objective)
            patience = _PATIENCE if least_gap < 1e-6 else _PATIENCE_WHILE_FAR
            stop = Status.PRECISION if idle > patience else self.monitor.limit(steps)
            # Theta always answers an anchor first. With a tiny C any w is within tol, even one that is no use.
            may_end = steps > anchored and gap <= tol
            if ridge.free and (may_end or stop):
                gap = ridge.relative_gap(shard, theta, sums)
            if (may_end and gap <= tol) or stop:
                return Status.CONVERGED if gap <= tol or stop is None else stop, gap, steps
            self.monitor.show(step=steps, gap=gap)
            self.team.check()

            # A solve that drags on is badly conditioned, and needs better directions.
            direction = self._direction(gradient, sigma, max(0.02 * 0.8 ** max(0, steps - first - 25), 1e-10))
            descent = -product(gradient, direction)
            if not math.isfinite(descent):
                raise overflow()
            shard.aim(direction)
            step = self._step(sigma, descent, product(direction, ridge.times(direction)))
            theta += step * direction
            sums, pushed, steps = shard.respond(sigma, step), ridge.times(theta), steps + 1
            settled = descent < 0.3 * sums.moved
            if gap < 0.7 * least_gap or objective < 0.7 * least_objective:
                least_gap, least_objective, idle = min(gap, least_gap), min(objective, least_objective), 0
            else:  # the smoothed objective can be far below the true one, whose corners a large C makes steep
                idle = idle + 1 if step * descent < 1e-13 * (product(theta, pushed) + abs(sums.linear)) else 0

    def _direction(self, gradient: Floats, sigma: float, accuracy: float) -> Floats:
        # With no row near the margin a free intercept has no curvature. This much bounds its step.
        damping = 1e-3 * min(sigma, 2) * np.abs(gradient[self.ridge.intercepts]).max() if self.ridge.free else 0.0
        if not self.factorise:
            return self._conjugate_gradients(gradient, damping, accuracy)
        hessian = self.shard.curvature()
        self.ridge.add_to(hessian)
        if self.ridge.free:
            at = np.arange(len(gradient))[self.ridge.intercepts]
            largest = hessian[at, at].max()
            hessian[at, at] += damping + 1e-15 * largest
            if len(at) > 1:  # only differences matter, and their sum would drift until they were lost in rounding
                hessian[np.ix_(at, at)] += largest / len(at)
        gram.factorise(hessian, len(gradient), self.team)
        direction = -gradient
        gram.solve(hessian, direction)
        return direction

    def _conjugate_gradients(self, gradient: Floats, damping: float, accuracy: float) -> Floats:
        """An approximate Newton direction, which gains all but about ``accuracy`` of what the exact one would."""
        intercepts = self.ridge.intercepts
        # Scaling every column would spread the many eigenvalues that equal 1. Only giants are scaled down, to the
        # size of the ordinary columns together, and the intercept is brought up to it.
        diagonal = self.shard.curvature_diagonal()
        ordinary = diagonal[diagonal <= np.quantile(diagonal[diagonal > 0], 0.98)].sum() if diagonal.any() else 0
        scales = np.maximum(1, diagonal / (1 + ordinary))
        scales[intercepts] = (diagonal[intercepts] + self.ridge.stiffness + damping) / (1 + ordinary) + 1e-100
        direction, remainder = np.zeros_like(gradient), -gradient
        search = remainder / scales
        size = product(remainder, search)
        descent = 0.0
        for count in range(1, 1000):
            self.team.check()
            image = self.shard.curvature_times(search)
            image += self.ridge.times(search)
            image[intercepts] += damping * search[intercepts]
            bend = product(search, image)
            if not bend > 0:
                break
            direction += size / bend * search
            remainder -= size / bend * image
            gain = size / bend * size
            descent += gain
            if count * gain < accuracy * descent or self.monitor.expired:
                break
            scaled = remainder / scales
            previous, size = size, product(remainder, scaled)
            search *= size / previous
            search += scaled
        return direction

    def _step(self, sigma: float, descent: float, bend: float) -> float:
        """Where the derivative along the direction vanishes, by Newton's method inside a bracket."""
        step, low, high = 1.0, 0.0, math.inf
        for _ in range(60):
            rise, rate = self.shard.slope(sigma, step)
            derivative = rise + step * bend - descent
            if abs(derivative) <= 0.02 * descent:
                return step
            low, high = (step, high) if derivative < 0 else (low, step)
            step -= derivative / (rate + bend + 1e-300)
            if not low < step < min(high, 16 * low or 1):
                step = 4 * low if high == math.inf else math.sqrt(low * high) or high / 8
        return low

"""The dual of a small problem in exact fractions.

    minimise    s(alpha) = alpha.Q.alpha / 2 - sum(alpha),     where Q[i][j] = y[i] y[j] K[i][j],
    subject to  y.alpha = 0  and  0 <= alpha <= C.

``settle`` turns the float solver's answer into the exact one. It solves for the free variables, dropping any that
meet a bound, and takes one SMO step if a bound variable is then in violation. Each round ends at the best point of
a face and improves on the last, so no face comes twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

Vector: TypeAlias = list[Fraction]
ZERO, ONE = Fraction(0), Fraction(1)


def dot(left: Sequence[Fraction | int], right: Sequence[Fraction | int]) -> Fraction:
    return Fraction(sum(a * b for a, b in zip(left, right, strict=True) if a and b))


def solve_linear(matrix: list[Vector], right: Vector) -> tuple[Vector, bool]:
    """(x, True) for the one x with matrix x = right. If the matrix is singular, (a null vector, False)."""
    rows, size = [[*row, value] for row, value in zip(matrix, right, strict=True)], len(right)
    for column in range(size):
        pivot = next((at for at in range(column, size) if rows[at][column]), None)
        if pivot is None:
            return [-rows[at][column] for at in range(column)] + [ONE] + [ZERO] * (size - column - 1), False
        rows[column], rows[pivot] = rows[pivot], rows[column]
        lead = rows[column] = [value / rows[column][column] for value in rows[column]]
        for at, row in enumerate(rows):
            if at != column and row[column]:
                rows[at] = [value - row[column] * own for value, own in zip(row, lead, strict=True)]
    return [row[-1] for row in rows], True


class Quadratic(NamedTuple):
    """s as a function of some of the variables: a.curvature.a / 2 + slope.a + constant."""

    variables: list[int]
    curvature: list[Vector]
    slope: Vector
    constant: Fraction


@dataclass(frozen=True)
class Dual:
    Q: list[Vector]
    y: list[int]
    C: Fraction | None  # None for the hard margin

    def gradient(self, alpha: Vector) -> Vector:
        return [dot(row, alpha) - 1 for row in self.Q]

    def value(self, alpha: Vector) -> Fraction:
        return (dot(alpha, self.gradient(alpha)) - sum(alpha)) / 2

    def allows(self, value: Fraction) -> bool:
        return value >= 0 and (self.C is None or value <= self.C)

    def free(self, alpha: Vector) -> list[int]:
        return [i for i, value in enumerate(alpha) if value not in (0, self.C)]

    def intercept_bounds(self, alpha: Vector) -> tuple[dict[int, Fraction], dict[int, Fraction]]:
        """What each point's KKT condition demands: that b is at least, or at most, this."""
        wanted = [-y * slope for y, slope in zip(self.y, self.gradient(alpha), strict=True)]
        least = {i: b for i, b in enumerate(wanted) if alpha[i] != (self.C if self.y[i] > 0 else 0)}
        most = {i: b for i, b in enumerate(wanted) if alpha[i] != (0 if self.y[i] > 0 else self.C)}
        return least, most

    def eliminate(self, fixed: Mapping[int, Fraction]) -> Quadratic:
        """s with these variables fixed, and the last of the others replaced by way of y.alpha = 0."""
        *kept, last = (i for i in range(len(self.y)) if i not in fixed)
        origin = [fixed.get(i, ZERO) for i in range(len(self.y))]
        origin[last] = -self.y[last] * dot(self.y, origin)
        sign = {i: -self.y[i] * self.y[last] for i in kept}
        Q, gradient = self.Q, self.gradient(origin)
        curvature = [
            [Q[i][j] + sign[i] * Q[last][j] + sign[j] * (Q[i][last] + sign[i] * Q[last][last]) for j in kept]
            for i in kept
        ]
        return Quadratic(kept, curvature, [gradient[i] + sign[i] * gradient[last] for i in kept], self.value(origin))

    def settle(self, start: Vector, fixed: int | None = None) -> Vector | None:
        """The optimum, from a start within the bounds. None if nothing is feasible with ``start[fixed]`` kept."""
        alpha = list(start)
        movable = [i for i in range(len(alpha)) if i != fixed]
        for i in sorted(movable, key=lambda i: alpha[i] in (0, self.C)):
            value = max(ZERO, alpha[i] - self.y[i] * dot(self.y, alpha))
            alpha[i] = value if self.C is None else min(value, self.C)
        if dot(self.y, alpha):
            return None
        while True:
            while (free := [i for i in self.free(alpha) if i != fixed]) and not self._solve_face(alpha, free):
                pass
            least, most = self.intercept_bounds(alpha)
            pairs = [(least[i] - most[j], i, j) for i in least for j in most if fixed not in (i, j)]
            violation, i, j = max(pairs, default=(ZERO, 0, 0))
            if violation <= 0:
                return alpha
            bend = self.Q[i][i] + self.Q[j][j] - 2 * self.y[i] * self.y[j] * self.Q[i][j]
            self._move(alpha, {i: self.y[i] * ONE, j: -self.y[j] * ONE}, violation / bend if bend else None)

    def _solve_face(self, alpha: Vector, free: list[int]) -> bool:
        """Move the free variables towards their optimum. Return whether they got there before any met a bound."""
        gradient = self.gradient(alpha)
        matrix = [[*(self.Q[i][j] for j in free), self.y[i] * ONE] for i in free]
        matrix.append([*(self.y[j] * ONE for j in free), ZERO])
        solution, unique = solve_linear(matrix, [*(-gradient[i] for i in free), ZERO])
        step = dict(zip(free, solution[:-1], strict=True))
        if unique:
            return self._move(alpha, step, ONE) == 1
        # s is linear along a null vector: go downhill, or, if it is level, a way that ends at a bound.
        slope = sum(gradient[i] * change for i, change in step.items())
        backwards = slope > 0 or (slope == 0 and min(step.values()) >= 0)
        self._move(alpha, {i: -change for i, change in step.items()} if backwards else step, None)
        return False

    def _move(self, alpha: Vector, step: dict[int, Fraction], most: Fraction | None) -> Fraction:
        limits = [] if most is None else [most]
        for i, change in step.items():
            if change < 0:
                limits.append(-alpha[i] / change)
            elif change > 0 and self.C is not None:
                limits.append((self.C - alpha[i]) / change)
        if not limits:
            raise ValueError("The classes cannot be separated with this kernel, so C=inf has no solution.")
        length = min(limits)
        for i, change in step.items():
            alpha[i] += length * change
        return length

"""The steps of the worked solution, as a teacher would write them."""

import itertools
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from widemargin._insight.derivation.exact import ZERO, Quadratic, dot, solve_linear
from widemargin._insight.derivation.notation import Block, Equations, Heading, Numbers, Table, Verbatim
from widemargin._insight.derivation.solution import Problem, Solution

_BY_HAND = 4  # points, up to which the dual is solved by elimination
_WRITTEN_OUT = 8  # points, up to which the dual's every term is shown
_STEPS_SHOWN = 8
_MOST_MONOMIALS = 30

Terms = list[tuple[Fraction, str]]


def _alpha(i: int) -> str:
    return rf"\alpha_{{{i + 1}}}"


def _points(indices: list[int]) -> str:
    return ", ".join(str(i + 1) for i in indices) or "none"


def _expanded(s: Quadratic) -> Terms:
    names = [_alpha(i) for i in s.variables]
    squares = [(s.curvature[i][i] / 2, f"{name}^2") for i, name in enumerate(names)]
    mixed = [(s.curvature[i][j], f"{names[i]} {names[j]}") for i, j in itertools.combinations(range(len(names)), 2)]
    return [*squares, *mixed, *zip(s.slope, names, strict=True), (s.constant, "")]


def _monomial(features: tuple[int, ...]) -> str:
    powers = ((f"x^{{({k + 1})}}", power) for k, power in Counter(features).items())
    return " ".join(name if power == 1 else f"({name})^{power}" for name, power in powers)


class Working:
    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution, self.dual, self.alpha = problem, solution, problem.dual, solution.alpha
        self.n, self.soft, self.linear = len(problem.y), problem.C is not None, problem.kernel == "linear"
        self.number = Numbers(problem.exact)
        self.x = "x_i" if self.linear else r"\phi(x_i)"

    def blocks(self) -> Iterator[Block]:
        sections = {
            "The data": self._data,
            "The primal problem": self._primal,
            "The Lagrangian, and where it is stationary": self._lagrangian,
            "The dual problem": self._dual,
            "Solving the dual": self._by_elimination if self.n <= _BY_HAND else self._by_smo,
            "The support vectors, w and b": self._model,
            "The margin": self._margin,
            "The KKT conditions": self._conditions,
        }
        for at, (title, section) in enumerate(sections.items(), 1):
            yield Heading(f"{at}. {title}")
            yield from section()

    def _data(self) -> Iterator[Block]:
        problem, number = self.problem, self.number
        rows = [
            [str(i + 1), f"${number.vector(x)}$", Verbatim(problem.classes[y > 0]), f"${y:+d}$"]
            for i, (x, y) in enumerate(zip(problem.points, problem.y, strict=True))
        ]
        yield Table(["$i$", "$x_i$", "label", "$y_i$"], rows)
        if not self.linear:
            inner = number.sum([(problem.gamma, r"x \cdot z"), (problem.coef0, "")])
            distance = number.sum([(-problem.gamma, r"\lVert x - z\rVert^2")])
            formula = rf"\left({inner}\right)^{problem.degree}" if problem.exact else rf"\exp({distance})"
            yield rf"The kernel $K(x, z) = {formula}$ is the product $\phi(x) \cdot \phi(z)$ in a larger space."
        if not all(map(number.fits, [*self.alpha, *self.solution.margins])):
            exact = "The arithmetic is exact, but long fractions" if problem.exact else "Numbers"
            yield f"{exact} are shown to five digits."

    def _primal(self) -> Iterator[Block]:
        norm, side = r"\tfrac{1}{2} \lVert w\rVert^2", rf"y_i (w \cdot {self.x} + b) \ge 1"
        if self.problem.C is None:
            yield r"The margin is $2/\lVert w\rVert$ wide, so the widest has the shortest $w$. No point may enter it."
            yield Equations([rf"\text{{minimise}} \quad {norm}", rf"\text{{subject to}} \quad {side}"])
        else:
            yield (
                r"The margin is $2/\lVert w\rVert$ wide. A point may cross into it by a slack $\xi_i$, at a price of "
                f"$C = {self.number(self.problem.C)}$ for each unit."
            )
            goal, limits = rf"{norm} + C \sum_i \xi_i", rf"{side} - \xi_i, \quad \xi_i \ge 0"
            yield Equations([rf"\text{{minimise}} \quad {goal}", rf"\text{{subject to}} \quad {limits}"])

    def _lagrangian(self) -> Iterator[Block]:
        norm, side = r"L = \tfrac{1}{2} \lVert w\rVert^2", rf"y_i (w \cdot {self.x} + b) - 1"
        stationary = [
            rf"dL/dw = 0: \quad w = \sum_i \alpha_i y_i {self.x}",
            r"dL/db = 0: \quad \sum_i \alpha_i y_i = 0",
        ]
        if self.soft:
            yield r"Each point's two constraints get the multipliers $\alpha_i \ge 0$ and $\mu_i \ge 0$."
            yield Equations([rf"{norm} + C \sum_i \xi_i - \sum_i \alpha_i [{side} + \xi_i] - \sum_i \mu_i \xi_i"])
            stationary.append(r"dL/d\xi_i = 0: \quad \mu_i = C - \alpha_i, \text{ so } \alpha_i \le C")
        else:
            yield r"Each point's constraint gets a multiplier $\alpha_i \ge 0$."
            yield Equations([rf"{norm} - \sum_i \alpha_i [{side}]"])
        yield "At the optimum its derivatives are zero."
        yield Equations(stationary)

    def _dual(self) -> Iterator[Block]:
        product = r"(x_i \cdot x_j)" if self.linear else "K(x_i, x_j)"
        box = r"\alpha_i \ge 0" if self.problem.C is None else rf"0 \le \alpha_i \le {self.number(self.problem.C)}"
        yield r"Putting those back into $L$ leaves only $\alpha$. The dual maximises $L$, so it minimises $s = -L$."
        yield Equations([rf"s = \tfrac{{1}}{{2}} \sum_i \sum_j \alpha_i \alpha_j y_i y_j {product} - \sum_i \alpha_i"])
        every, lines = list(range(self.n)), []
        if self.n <= _WRITTEN_OUT:
            yield f"The values of ${product}$ are:"
            rows = [[f"$x_{{{i + 1}}}$", *(f"${self.number(k)}$" for k in row)] for i, row in enumerate(self.problem.K)]
            yield Table(["", *(row[0] for row in rows)], rows)
            yield "With the numbers put in:"
            whole = Quadratic(every, self.dual.Q, [Fraction(-1)] * self.n, ZERO)
            lines = self.number.long_sum(r"\text{minimise} \quad s = ", _expanded(whole))
        else:
            yield f"Written out, it has up to {self.n * (self.n + 3) // 2} terms. It is minimised"
        balance = zip(self.dual.y, map(_alpha, every), strict=True)
        yield Equations(lines + self.number.long_sum(r"\text{subject to} \quad ", balance, rf" = 0, \quad {box}"))

    def _by_elimination(self) -> Iterator[Block]:
        dual, number, s = self.dual, self.number, self.dual.eliminate({})
        names, signs = [_alpha(i) for i in s.variables], [-y * dual.y[-1] for y in dual.y[:-1]]
        yield f"The equality gives ${_alpha(self.n - 1)} = {number.sum(zip(signs, names, strict=True))}$, which leaves"
        yield Equations(number.long_sum("s = ", _expanded(s)))
        yield "It is stationary where"
        yield Equations(
            [
                f"ds/d{name} = {number.sum([*zip(row, names, strict=True), (slope, '')])} = 0"
                for name, row, slope in zip(names, s.curvature, s.slope, strict=True)
            ]
        )
        point, unique = solve_linear(s.curvature, [-slope for slope in s.slope])
        if unique:
            variables = names[0] if len(names) == 1 else f"({', '.join(names)})"
            found = f"That is at ${variables} = {number.vector(point)}$"
            point.append(dot(signs, point))
            outside = [i for i, value in enumerate(point) if not dual.allows(value)]
            if not outside:
                yield f"{found}, which is feasible. Since $s$ is convex, it is the minimum."
                yield self._optimum()
                return
            breach = f"{_alpha(outside[0])} = {number(point[outside[0]])} {'< 0' if point[outside[0]] < 0 else '> C'}"
            yield f"{found}, which is infeasible: ${breach}$. So the minimum lies on a boundary."
        else:
            yield "These equations have no single solution, so a minimum lies on a boundary."
        yield from self._boundaries()
        yield "The least of these is the optimum."
        yield self._optimum()

    def _boundaries(self) -> Iterator[Block]:
        dual, number = self.dual, self.number
        for bound, i in itertools.product([ZERO] if dual.C is None else [ZERO, dual.C], range(self.n)):
            start = [bound if j == i else ZERO for j in range(self.n)]
            best = self.alpha if self.alpha[i] == bound else dual.settle(start, fixed=i)
            case = f"With ${_alpha(i)} = {number(bound)}$"
            if best is None:
                yield f"{case}, no point is feasible."
            elif not bound and dual.y.count(dual.y[i]) == 1:
                yield rf"{case}, the equality makes every $\alpha_i$ zero, and $s = 0$."
            else:
                yield (
                    f"{case}, $s = {number.sum(_expanded(dual.eliminate({i: bound})))}$. Its least feasible value is "
                    rf"${number(dual.value(best))}$, at $\alpha = {number.vector(best)}$."
                )

    def _by_smo(self) -> Iterator[Block]:
        dual, number, taken = self.dual, self.number, self.solution.steps
        yield (
            r"Sequential minimal optimisation (SMO) starts from $\alpha = 0$. Each step takes two multipliers that "
            r"break the KKT conditions, and moves them to their best values that keep $\sum_i \alpha_i y_i = 0$. "
            f"The solver took {taken:,} step{'s' * (taken != 1)}"
            f"{f'; these are the first {_STEPS_SHOWN}' if taken > _STEPS_SHOWN else ''}."
        )
        before, rows = np.zeros(self.n), []
        for step in range(1, min(taken, _STEPS_SHOWN) + 1):
            after = self.problem.run_solver(step)[0]
            pair = np.sort(np.abs(after - before).argsort()[-2:])
            value = float(dual.value([Fraction(a) for a in after.tolist()]))
            rows.append([str(step), *(f"${_alpha(i)} = {number(after[i])}$" for i in pair), f"${number(value)}$"])
            before = after
        yield Table(["step", "one multiplier", "the other", "$s$"], rows)
        free, bound = dual.free(self.alpha), [i for i, value in enumerate(self.alpha) if value == dual.C]
        zero = [i for i, value in enumerate(self.alpha) if not value]
        at_C = rf" These have $\alpha_i = C$: {_points(bound)}." * self.soft
        yield (
            rf"In the final active set, these points have $\alpha_i = 0$: {_points(zero)}.{at_C} "
            f"These are free: {_points(free)}."
        )
        if 0 < len(free) <= _WRITTEN_OUT:
            yield r"A free point is on the margin, $y_i f(x_i) = 1$. With the equality, that fixes the rest exactly."
            lines = []
            balance = [Fraction(y) for y in dual.y]
            for row, sign, right in [*((dual.Q[i], dual.y[i], 1) for i in free), (balance, 0, 0)]:
                known = sum(row[j] * self.alpha[j] for j in bound)
                terms = [*((row[j], _alpha(j)) for j in free), (Fraction(sign), "b")]
                lines += number.long_sum("", terms, f" = {number(right - known)}")
            yield Equations(lines)
        yield "The solution is"
        yield self._optimum()

    def _optimum(self) -> Equations:
        value, step = f"s = {self.number(self.dual.value(self.alpha))}", _WRITTEN_OUT
        if self.n <= step:
            return Equations([rf"\alpha = {self.number.vector(self.alpha)}, \quad {value}"])
        used = [f"{_alpha(i)} = {self.number(a)}" for i, a in enumerate(self.alpha) if a]
        return Equations([*(r", \quad ".join(used[at : at + 4]) for at in range(0, len(used), 4)), value])

    def _model(self) -> Iterator[Block]:
        problem, number, b = self.problem, self.number, self.solution.b
        support = [i for i, value in enumerate(self.alpha) if value]
        signed = {i: self.alpha[i] * problem.y[i] for i in support}
        yield rf"The support vectors are the points with $\alpha_i > 0$: {_points(support)}."
        if self.linear:
            terms = [(value, f"x_{{{i + 1}}}") for i, value in signed.items()]
            yield Equations(number.long_sum("w = ", terms, f" = {number.vector(problem.weights(self.alpha))}"))
        else:
            yield Equations(number.long_sum("w = ", [(v, rf"\phi(x_{{{i + 1}}})") for i, v in signed.items()]))
        if free := self.dual.free(self.alpha):
            at, y = free[0] + 1, problem.y[free[0]]
            x, pull = self.x.replace("_i", f"_{{{at}}}"), number(y - b)
            between = f"0 < {_alpha(at - 1)} < C" if self.soft else f"{_alpha(at - 1)} > 0"
            yield f"Point {at} has ${between}$, so it is on the margin."
            yield Equations([rf"b = y_{{{at}}} - w \cdot {x} = {y} - \left({pull}\right) = {number(b)}"])
        else:
            low, high = map(number, self.solution.b_range)
            yield rf"No support vector is free, so the KKT conditions only ask for ${low} \le b \le {high}$."
            yield Equations([rf"b = {number(b)} \quad \text{{(the midpoint)}}"])
        yield "A new point $x$ gets the sign of"
        lines = []
        if not self.linear:
            lines += number.long_sum("f(x) = ", [*((v, f"K(x_{{{i + 1}}}, x)") for i, v in signed.items()), (b, "")])
        if problem.exact and len(problem.monomials) < _MOST_MONOMIALS:
            terms = list(zip(problem.weights(self.alpha), map(_monomial, problem.monomials), strict=True))
            lines += number.long_sum("f(x) = ", [*terms, (b, "")])
        yield Equations(lines)

    def _margin(self) -> Iterator[Block]:
        square = self.solution.squared_norm
        if not square:
            yield "Here $w = 0$: no boundary is worth its price, so $f$ is constant and the margin has no edge."
            return
        width = self.number.root(4 / square)
        yield Equations([rf"\lVert w\rVert^2 = {self.number(square)}, \quad 2/\lVert w\rVert = {width}"])

    def _conditions(self) -> Iterator[Block]:
        dual, number, margins = self.dual, self.number, self.solution.margins
        slacks, rows = [max(ZERO, 1 - margin) for margin in margins], []
        for i, (a, margin, slack) in enumerate(zip(self.alpha, margins, slacks, strict=True)):
            if not a:
                needs, holds = r"$\alpha_i = 0$ needs $y_i f(x_i) \ge 1$", margin >= 1
            elif a == dual.C:
                needs, holds = r"$\alpha_i = C$ needs $y_i f(x_i) \le 1$", margin <= 1
            else:
                between = r"0 < \alpha_i < C" if self.soft else r"\alpha_i > 0"
                needs, holds = f"${between}$ needs $y_i f(x_i) = 1$", margin == 1 and dual.allows(a)
            values = (a, margin, slack) if self.soft else (a, margin)
            rows.append([str(i + 1), *(f"${number(value)}$" for value in values), needs, "holds" if holds else "FAILS"])
        yield "Feasibility and complementary slackness come to one condition for each point."
        yield Table(["$i$", r"$\alpha_i$", "$y_i f(x_i)$", *[r"$\xi_i$"] * self.soft, "condition", "check"], rows)
        primal = self.solution.squared_norm / 2 + (dual.C or 0) * sum(slacks)
        yield (
            rf"Stationarity gave $w$, and $\sum_i \alpha_i y_i = {number(dot(dual.y, self.alpha))}$. "
            f"The primal objective is ${number(primal)}$ and the dual objective is "
            f"$-s = {number(-dual.value(self.alpha))}$. When they are equal, neither can be improved."
        )

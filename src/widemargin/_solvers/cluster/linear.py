"""Newton's shard, as the sum of one on each worker. Every message has the size of the model."""

import functools
from dataclasses import fields, replace
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.threads import Team
from widemargin._solvers.cluster.crew import Crew, Seat, WorkerLost, surviving
from widemargin._solvers.linear.design import Design, shard_for
from widemargin._solvers.linear.problem import Loss, MulticlassLoss, Sums
from widemargin._solvers.linear.rows import Rows

_ALTERING = ("place", "respond", "aim")


def _rows_of(seat: Seat, intercept: bool, centre: Floats | None) -> Rows:
    return Rows(seat.X if centre is None else seat.X - centre, intercept)


def _squared_norms(seat: Seat, intercept: bool, centre: Floats | None) -> Floats:
    return _rows_of(seat, intercept, centre).squared_norms


def _open(seat: Seat, intercept: bool, centre: Any, loss: Loss | MulticlassLoss, beta: Floats, journal: list) -> None:
    seat.work = shard_for(_rows_of(seat, intercept, centre), loss, seat.team)
    seat.work.adopt(beta)
    for method, arguments, options in journal:
        _call(seat, method, arguments, options)


def _call(seat: Seat, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return getattr(seat.work, method)(*arguments, **options)


def _beta(seat: Seat) -> Floats:
    return seat.work.beta


def _total(results: Any) -> Any:
    if isinstance(results[0], tuple):
        totals = [_total(column) for column in zip(*results, strict=True)]
        return Sums(*totals) if isinstance(results[0], Sums) else tuple(totals)
    return None if results[0] is None else sum(results)


class _Outline(Rows):
    """The size and cost of the crew's rows, less ``centre``. Only a sample of them is here."""

    def __init__(self, crew: Crew, sample: Floats, intercept: bool, centre: Floats | None) -> None:
        super().__init__(sample, intercept)
        self.crew, self.centre, self.count = crew, centre, crew.shape[0]

    @functools.cached_property
    def squared_norms(self) -> Floats:
        return np.concatenate(surviving(lambda: self.crew.ask_all(_squared_norms, self.intercept, self.centre)))


class SummedShard:
    """A ``Shard`` whose methods are the workers' own. It rebuilds their state by repeating the calls that made it."""

    def __init__(self, rows: _Outline, loss: Loss | MulticlassLoss) -> None:
        self.rows, self.costs, self._loss, self._crew = rows, loss.costs, loss, rows.crew
        self.models, self.smooth = (1, loss.squared) if isinstance(loss, Loss) else (loss.classes, False)
        self._journal: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._start, self._ready = np.empty((self.models, 0)), False

    def adopt(self, beta: Floats) -> None:
        self._start, self._ready = beta, False

    def _request(self, run: slice) -> tuple[Any, ...]:
        columns = {field.name: getattr(self._loss, field.name) for field in fields(self._loss)}
        own: Any = {name: column[run] for name, column in columns.items() if isinstance(column, np.ndarray)}
        return self.rows.intercept, self.rows.centre, replace(self._loss, **own), self._start[:, run], self._journal

    def _ask(self, function: Any, *arguments: Any) -> list[Any]:
        while True:
            try:
                if not self._ready:
                    self._crew.ask(_open, [self._request(run) for run in self._crew.runs])
                    self._ready = True
                return self._crew.ask_all(function, *arguments)
            except WorkerLost:
                self._ready = False

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            results = self._ask(_call, method, arguments, options)
            if method in _ALTERING:
                self._journal.append((method, tuple(np.copy(a) if np.ndim(a) else a for a in arguments), options))
            return _total(results)

        return call

    @property
    def beta(self) -> Floats:
        return np.concatenate(self._ask(_beta), axis=1)


class ClusterDesign(Design):
    """A sample chooses the centre. The workers subtract it in float64."""

    local = False

    def __init__(self, crew: Crew, scaling: float, team: Team) -> None:
        sample = crew.sample()
        super().__init__(sample, scaling, team)
        self.rows = Rows(sample, scaling > 0)
        centre = self.centred[1]
        self.rows = _Outline(crew, sample, scaling > 0, centre)
        self.centred = self.rows, centre

    def shard(self, loss: Loss | MulticlassLoss, team: Team) -> Any:
        assert isinstance(self.rows, _Outline)
        return SummedShard(self.rows, loss)

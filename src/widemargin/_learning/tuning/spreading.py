"""A search on a cluster, through joblib's Dask back end.

A grid's lines are independent, so each is one job. The expert chooses each step from the last, so its jobs are the
splits of one step, and their paths travel there and back.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import joblib

from widemargin._compute.arrays import release_scratch
from widemargin._compute.threads import Team
from widemargin._learning.tuning.candidates import Line, Point
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.paths import Path, Solved
from widemargin._learning.tuning.validation import Judge, Validation, Walk
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Monitor


def validation_class() -> type[Validation]:
    backend = joblib.parallel.get_active_backend()[0]
    on_dask = type(backend).__name__ == "DaskDistributedBackend" and not backend.nesting_level
    return SpreadValidation if on_dask else Validation


def _on_worker(data: Dataset, options: dict[str, Any], job: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return job(Validation(data, team=Team(1), **options), *arguments)
    finally:
        release_scratch(0)


def _score_line(validation: Validation, line: Line, Cs: list[float]) -> list[Point]:
    points: list[Point] = []
    validation.grid([line], Cs, points.extend)
    return points


def _advance(validation: Validation, line: Line, paths: dict[tuple[int, int], Path], Cs: list[float]) -> Any:
    walk = Walk(validation, line)
    walk.paths = paths
    return walk.solve(Cs, validation.team)[0], walk.paths


class SpreadValidation(Validation):
    """The time limit is checked here, as each job comes back."""

    def __init__(
        self,
        data: Dataset,
        judge: Judge | None,
        calibrated: bool,
        tol: float,
        settings: Settings,
        monitor: Monitor,
        team: Team,
        device: str,
    ) -> None:
        super().__init__(data, judge, calibrated, tol, settings, monitor, team, "cpu")
        self._options: dict[str, Any] = {"judge": judge, "calibrated": calibrated, "tol": tol, "settings": settings}
        self._options |= {"monitor": Monitor(monitor.max_iter), "device": device}

    def grid(self, lines: list[Line], Cs: list[float], report: Callable[[list[Point]], None]) -> None:
        due = (line for line in lines if not self.monitor.expired)  # joblib draws from this as workers come free
        jobs = (joblib.delayed(_on_worker)(self.data, self._options, _score_line, line, Cs) for line in due)
        for points in joblib.Parallel(-1, batch_size=1, return_as="generator")(jobs):
            report(points)

    def solve(self, walk: Walk, Cs: list[float], team: Team) -> list[list[Solved]]:
        jobs = []
        for at, split in enumerate(self.data.splits):
            data = replace(self.data, splits=[split])
            paths = {(task, 0): path for (task, own), path in walk.paths.items() if own == at}
            jobs.append(joblib.delayed(_on_worker)(data, self._options, _advance, walk.line, paths, Cs))
        solved, walked = zip(*joblib.Parallel(-1, batch_size=1)(jobs), strict=True)
        for at, paths in enumerate(walked):
            walk.paths |= {(task, at): path for (task, _), path in paths.items() if task < walk.kept_tasks}
        return list(solved)

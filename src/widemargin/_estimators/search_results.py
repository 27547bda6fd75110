"""A search's candidates in the layout of ``GridSearchCV.cv_results_``."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from widemargin._learning.tuning.candidates import Point


def tabulate(candidates: list[tuple[dict[str, Any], Point]], splits: int) -> dict[str, Any]:
    params, points = [each for each, _ in candidates], [point for _, point in candidates]
    results: dict[str, Any] = {"mean_fit_time": np.array([point.seconds for point in points])}
    for name in sorted({name for each in params for name in each}):
        values = [each.get(name, np.nan) for each in params]
        kind = object if any(isinstance(value, str) for value in values) else float
        results[f"param_{name}"] = np.ma.MaskedArray(np.array(values, kind), [name not in each for each in params])
    results["params"] = params
    scores = np.full((len(points), splits), np.nan)  # a sample can leave some splits empty
    for row, point in zip(scores, points, strict=True):
        row[: len(point.scores)] = point.scores
    results |= {f"split{at}_test_score": column for at, column in enumerate(scores.T)}
    results["mean_test_score"] = np.array([point.scores.mean() for point in points])
    results["std_test_score"] = np.array([point.scores.std() for point in points])
    rows = np.array([point.rows for point in points])
    merit = rankdata([point.score for point in points], "dense") + len(points) * rankdata(rows, "dense")
    results["rank_test_score"] = rankdata(-merit, "min").astype(np.int32)
    results["mean_n_support"] = np.array([point.supports.mean() for point in points])
    results["std_n_support"] = np.array([point.supports.std() for point in points])
    return results | {"n_rows": rows}

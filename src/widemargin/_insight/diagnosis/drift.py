"""Whether new rows come from somewhere other than the training rows did."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import ks_2samp

from widemargin._compute.arrays import Floats
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._insight.diagnosis.findings import Finding
from widemargin._insight.parts import dense, some_rows
from widemargin._insight.wording import clipped

_ROWS, _SPARSE_COLUMNS = 2000, 200
_FALSE_ALARMS = 0.001
_LEAST_DISTANCE = 0.15  # Kolmogorov and Smirnov's; a normal feature that moves by 0.4 standard deviations has it
_LEAST_ACCURACY = 0.7


def _told_apart(old: Floats, new: Floats) -> float | None:
    """How well an SVM tells held-out rows of the two apart, if that is clearly above chance."""
    half = min(len(old), len(new), 1000) // 2
    if half < 10:
        return None
    shuffle = np.random.default_rng(0).permutation
    old, new, y = shuffle(old)[: 2 * half], shuffle(new)[: 2 * half], np.repeat([0, 1], half)
    accuracy = SVC().fit(np.vstack([old[:half], new[:half]]), y).score(np.vstack([old[half:], new[half:]]), y)
    return (
        accuracy if accuracy > max(_LEAST_ACCURACY, 0.5 + math.sqrt(math.log(1 / _FALSE_ALARMS) / 4 / half)) else None
    )


def drift(training: Any, fresh: Any, names: list[str]) -> Finding | None:
    """Compare the features one at a time, and then all together."""
    old, new = some_rows(training, _ROWS), some_rows(fresh, _ROWS)
    columns = np.arange(old.shape[1])
    if sp.issparse(old):
        uses = sum(
            np.bincount(sp.csr_array(rows).indices, minlength=len(columns)) / rows.shape[0] for rows in (old, new)
        )
        columns = np.argsort(-uses, kind="stable")[:_SPARSE_COLUMNS]
    old, new = dense(old[:, columns]), dense(new[:, columns])
    centre, spreads = old.mean(axis=0), np.where(np.ptp(old, axis=0) > 0, old.std(axis=0), 1)
    old, new = (old - centre) / spreads, (new - centre) / spreads

    with np.errstate(all="ignore"):  # of the p-values, which are not used
        distances = ks_2samp(old, new, method="asymp").statistic
    chance = math.sqrt(math.log(2 * len(columns) / _FALSE_ALARMS) / 2 * (1 / len(old) + 1 / len(new)))
    moved = [at for at in np.argsort(-distances) if distances[at] > max(_LEAST_DISTANCE, chance)]
    if moved:
        told = []
        for at in moved[:3]:
            shift = new[:, at].mean()
            how = f"is {abs(shift):,.1f} standard deviations {'higher' if shift > 0 else 'lower'}"
            told.append(f"'{clipped(names[columns[at]])}' {how if abs(shift) >= 0.3 else 'is spread differently'}")
        evidence = f"{len(moved):,} of {len(columns):,} features changed: {'; '.join(told)}."
    elif accuracy := _told_apart(old, new):
        evidence = f"No one feature stands out, but together they tell new rows from old {accuracy:.0%} of the time."
    else:
        return None
    cure = "Check that the new rows have the same units and source. If the change is real, train again on recent rows."
    return Finding("drift", "The new rows differ from the training rows.", evidence, cure)

"""A local cluster of one-thread workers, beside one process with as many threads."""

import re
import time
from collections import Counter
from unittest import mock

import numpy as np

from benchmarks.datasets import shell, tall
from benchmarks.measure import Table, timed
from benchmarks.optimality import kkt_gap
from widemargin import SVC, LinearSVC
from widemargin._solvers.cluster.crew import Crew
from widemargin._solvers.cluster.dual import ClusterShard

WORKERS, PAIRS = 2, 3


def _metered(fit):
    """The seconds that a fit takes, and the counts of its rounds, round trips and bytes."""
    ask, move, counts, marks = Crew.ask, ClusterShard.move, Counter(), []

    def counted_ask(crew, function, arguments):
        start, before = time.perf_counter(), (crew.sent, crew.received)
        results = ask(crew, function, arguments)
        waited = time.perf_counter() - start
        counts.update(trips=1, waited=waited, sent=crew.sent - before[0], received=crew.received - before[1])
        return results

    def counted_move(shard, *arguments, **options):
        move(shard, *arguments, **options)
        marks.append(counts.copy())

    with mock.patch.object(Crew, "ask", counted_ask), mock.patch.object(ClusterShard, "move", counted_move):
        return timed(fit, most=1)[0], counts, marks


def _idle(seat):
    return None


def _kernel_fit(table, name, X, y, lazy):
    """Each pair of fits is a row: a machine's speed drifts less within a pair than between them."""
    local, model = SVC(gamma=0.1, n_jobs=WORKERS), SVC(gamma=0.1)
    for _ in range(PAIRS):
        alone = timed(lambda: local.fit(X, y), most=1)[0]
        seconds, counts, marks = _metered(lambda: model.fit(lazy, y))
        traffic = [(marks[-1][way] - marks[0][way]) / (len(marks) - 1) / 1e3 for way in ("sent", "received")]
        gaps = local.kkt_gap_, model.kkt_gap_
        table.row(name, alone, seconds, seconds / alone, *gaps, len(marks), counts["trips"], counts["waited"], *traffic)
    if len(y) <= 100_000:  # beyond that it takes minutes
        print(f"The outside check finds a gap of {kkt_gap(model, X, y):.3g}")


def _kernel_fits(options, spread):
    columns = "Local, s", "Cluster, s", "Ratio", "Local gap", "Its gap", "Rounds", "Trips", "Waiting, s"
    table = Table("SVC(C=1, gamma=0.1)", "Workload", *columns, "kB out/round", "kB in/round")
    X, y = shell(20_000)
    for rows in (X, spread(X)):
        SVC(gamma=0.1).fit(rows, y)
    for count in (100_000, 400_000):
        if re.search(options.only, name := f"shell, {count:,}"):
            X, y = shell(count)
            _kernel_fit(table, name, X, y, spread(X))


def _linear_fit(spread):
    table = Table("LinearSVC(loss='hinge')", "Workload", "Local, s", "Cluster, s", "Local gap", "Its gap", "Trips")
    X, y = tall(1_000_000)
    local, model, lazy = LinearSVC(loss="hinge", n_jobs=WORKERS).fit(X, y), LinearSVC(loss="hinge"), spread(X)
    model.fit(spread(X[:20_000]), y[:20_000])
    seconds, counts, _ = _metered(lambda: model.fit(lazy, y))
    alone = timed(lambda: local.fit(X, y))[0]
    table.row("tall, 1,000,000 x 50", alone, seconds, local.duality_gap_, model.duality_gap_, counts["trips"])


def run(options):
    import dask
    import dask.array as da
    from distributed import Client, wait

    def spread(X):
        pieces = np.array_split(X, 8)
        futures = client.scatter(pieces, hash=False)
        wait(futures)
        return da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, pieces, strict=True)])

    with Client(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        table = Table("An empty round trip", "Route", "Workers", "Time, ms")
        for client.direct_to_workers, route in ((True, "direct"), (None, "through the scheduler")):
            for count in (1, WORKERS):
                with Crew(client, [dask.delayed(np.zeros)((count, 1))], np.array([count]), 1, None) as crew:
                    crew.ask_all(_idle)
                    table.row(route, count, timed(lambda: crew.ask_all(_idle), most=300)[0] * 1e3)
        _kernel_fits(options, spread)
        if re.search(options.only, "tall"):
            _linear_fit(spread)

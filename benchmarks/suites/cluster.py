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

WORKERS = 2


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


def _kernel_fits(options, spread):
    columns = "Local, s", "Cluster, s", "Ratio", "Local gap", "Its gap", "Outside gap", "Rounds", "Trips"
    table = Table("SVC(C=1, gamma=0.1)", "Workload", *columns, "Waiting, s", "kB out/round", "kB in/round")
    X, y = shell(20_000)
    for rows in (X, spread(X)):
        SVC(gamma=0.1).fit(rows, y)
    for count in (100_000, 400_000):
        if not re.search(options.only, name := f"shell, {count:,}"):
            continue
        X, y = shell(count)
        local, model, lazy = SVC(gamma=0.1, n_jobs=WORKERS), SVC(gamma=0.1), spread(X)
        alone = timed(lambda: local.fit(X, y), most=1)[0]  # noqa: B023
        seconds, counts, marks = _metered(lambda: model.fit(lazy, y))  # noqa: B023
        traffic = [(marks[-1][way] - marks[0][way]) / (len(marks) - 1) / 1e3 for way in ("sent", "received")]
        outside = kkt_gap(model, X, y) if count <= 100_000 else None  # it takes minutes beyond that
        gaps = local.kkt_gap_, model.kkt_gap_, outside
        table.row(name, alone, seconds, seconds / alone, *gaps, len(marks), counts["trips"], counts["waited"], *traffic)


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
        with Crew(client, [dask.delayed(np.zeros)((WORKERS, 1))], np.array([WORKERS]), 1, None) as crew:
            print(f"An empty round trip takes {timed(lambda: crew.ask_all(_idle), most=300)[0] * 1e3:.2f} ms")
        _kernel_fits(options, spread)
        if re.search(options.only, "tall"):
            _linear_fit(spread)

import threading
import time

import joblib
import pytest
import sklearn.svm  # noqa: F401  (loads the OpenMP runtime that threadpoolctl limits)
from threadpoolctl import threadpool_limits

from widemargin._compute import threads
from widemargin._compute.threads import Team


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    threads._libraries.cache_clear()
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize(("n_jobs", "size"), [(None, 8), (-1, 8), (-3, 6), (-20, 1), (3, 3)])
def test_n_jobs(n_jobs, size):
    assert Team(n_jobs).size == size


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_environment_limits(monkeypatch, name):
    monkeypatch.setenv(name, "3")
    assert Team().size == 3


def test_threadpoolctl_and_joblib_limits():
    with threadpool_limits(2):
        assert Team().size == 2
    with joblib.parallel_config(n_jobs=3):
        assert Team().size == 3
    assert joblib.Parallel(2, backend="threading")(joblib.delayed(lambda: Team().size)() for _ in range(2)) == [1, 1]


def test_split_covers_the_range_once_on_several_threads():
    def piece(start, stop):
        time.sleep(0.02)
        return start, stop, threading.get_ident()

    starts, stops, idents = zip(*Team(3).split(piece, 1000, cost=1e5, step=12), strict=True)
    assert (0, *stops) == (*starts, 1000)
    assert all(start % 12 == 0 for start in starts)
    assert len(set(idents)) > 1


def test_a_failure_stops_the_other_threads_and_propagates():
    done = []

    def job(item):
        if item == 3:
            raise KeyError(item)
        time.sleep(0.005)
        done.append(item)

    with pytest.raises(KeyError):
        Team(2).map(job, range(200))
    assert len(done) < 20

"""Threads, forks, signals, cold processes, read-only installs and narrower processors."""

import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.kernel.truth import blobs
from widemargin import SVC, SVCCV, OneClassSVM

ROOT = Path(__file__).parents[2]
FIT = "from widemargin import SVC; assert SVC().fit([[0.0], [1.0]], [0, 1]).intercept_.round(9) == 0"


def _fit(classes=2, n_jobs=2):
    X, y = blobs(6000, classes, features=4)
    return SVC(probability=True, random_state=0, n_jobs=n_jobs).fit(X, y).predict_proba(X[:200])


@pytest.mark.parametrize("classes", [2, 5, 20])
def test_results_repeat_exactly_and_agree_across_thread_counts(classes):
    expected = _fit(classes)
    with ThreadPoolExecutor(3) as pool:
        for got in pool.map(_fit, [classes] * 3):
            assert_array_equal(got, expected)
    for n_jobs in (1, 5):
        assert_allclose(_fit(classes, n_jobs), expected, atol=1e-3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = _fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(_fit).get(60), expected)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("job", ["fit", "pairs", "hard", "one class", "predict", "search"])
def test_ctrl_c_propagates_and_stops_every_thread(job):
    X, y = blobs(400_000, classes=6 if job == "pairs" else 2, gap=0.0, features=30)
    small = SVC().fit(X[:6000], y[:6000])
    jobs = {
        "fit": lambda: SVC(C=10).fit(X, y),
        "pairs": lambda: SVC(C=10).fit(X, y),
        "hard": lambda: SVC(C=1e9, gamma=1.0).fit(X[:30_000, :4], y[:30_000]),
        "one class": lambda: OneClassSVM().fit(X),
        "predict": lambda: [small.predict(X) for _ in range(1000)],
        "search": lambda: SVCCV(Cs=[1, 100], gammas=[0.1, 1]).fit(X, y),
    }
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            jobs[job]()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    for _ in range(100):  # a thread that went on with any of these jobs would be busy for minutes
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.01:
            return
    pytest.fail("a thread is still working")


@pytest.mark.parametrize(("features", "classes"), [(3, 2), (150, 2), (3, 40)])
def test_memory_stays_within_the_stated_bound(features, classes):
    X, y = blobs(12_000, classes, gap=3 / features**0.5, features=features)
    SVC().fit(X[:3000], y[:3000])
    tracemalloc.start()
    SVC(cache_size=10, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (10 + 100) * 2**20 + 3 * X.nbytes


def _python(*arguments, **environment):
    return subprocess.Popen([sys.executable, *arguments], env=os.environ | environment, cwd=ROOT)


def test_cold_processes_share_one_cache(tmp_path):
    processes = [_python("-c", FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    entries = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    assert entries
    assert _python("-c", FIT, NUMBA_CACHE_DIR=str(tmp_path)).wait() == 0
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == entries


def test_no_folder_is_writable():
    # Permissions do not bind a superuser, so the refusal is staged where Numba asks.
    refuse = "import tempfile\ndef refuse(*a, **k): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    check = "\nfrom widemargin._kernels.tiles import fill; assert fill.stats.cache_path is None"
    assert _python("-c", refuse + FIT + check).wait() == 0


def test_importing_the_package_loads_no_heavy_library():
    assert _python("-c", "import sys, widemargin; assert not {'numba', 'sklearn'} & set(sys.modules)").wait() == 0


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="selects x86 instruction sets")
@pytest.mark.parametrize(
    ("cpu", "features", "width"), [("x86-64-v3", "+avx,+avx2,+fma", 32), ("x86-64-v2", "+sse4.2", 16)]
)
def test_narrower_vectors_with_bounds_checks(cpu, features, width):
    from widemargin._compute.simd import FEATURES, VECTOR_BYTES

    if width >= VECTOR_BYTES:
        pytest.skip("the other tests run at this width or less")
    features += ",+avxvnni" * (width == 32 and "+avxvnni" in FEATURES)
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_BOUNDSCHECK": str(int(width == 16))}
    assert (
        _python("-c", f"from widemargin._compute.simd import *; assert VECTOR_BYTES == {width}", **target).wait() == 0
    )
    files = ["tests/compute/test_simd.py", "tests/kernel/test_operators.py", "tests/kernel/test_optimum.py"]
    layouts = "test_dense or test_sparse or (rbf and (test_bits or test_bytes or test_deferred))"
    chosen = f"simd or {layouts} or (every_path and NuSVC) or (scikit_learns_layout and rbf)"
    assert _python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files, **target).wait() == 0


def test_a_tiny_cache_changes_only_the_speed():
    X, y = blobs(5000, features=3)
    small, large = (SVC(tol=1e-6, cache_size=size).fit(X, y).decision_function(X) for size in (0.01, 5000))
    assert np.abs(small - large).max() < 1e-4

"""Fits on a real cluster of worker processes, checked from outside and against local fits."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from benchmarks.datasets import shell
from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, data_for, scores, wave
from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, load, save
from widemargin._solvers.cluster.crew import Crew
from widemargin._solvers.cluster.dual import ClusterShard

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


def spread(X):
    """Uneven partitions, with empty ones among them."""
    return da.from_array(X, chunks=((0, 7, len(X) // 3, 0, len(X) - len(X) // 3 - 7), -1))


def leftovers(client):
    def held():
        counts = client.run(lambda dask_worker: len(dask_worker.data) + len(dask_worker.state.actors))
        return sum(counts.values()) + client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    deadline = time.monotonic() + 10
    while (count := held()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return count


def interrupt(monkeypatch, call, action):
    """Run ``action`` just before the crew's round trip number ``call``. Return the crews that got that far."""
    ask, crews = Crew.ask, []

    def interrupted(crew, function, arguments):
        if crew.calls == call and not crews:
            crews.append(crew)
            action()
        return ask(crew, function, arguments)

    monkeypatch.setattr(Crew, "ask", interrupted)
    return crews


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=10),
        SVC(kernel="poly", coef0=1),
        SVC(kernel="linear"),
        SVC(tol=1e-7),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(nu=0.2),
    ],
    ids=str,
)
def test_kernel_fits_reach_the_optimum(client, model):
    X, y = data_for(type(model), rows=3000, features=3)
    X = X + 100 * (model.kernel != "poly")
    order = y.argsort()  # so that a classifier's workers have one class each
    X, y = X[order], y[order]
    local = scores(model.fit(X, y), X)
    model.fit(spread(X), da.from_array(y, chunks=1000))
    assert kkt_gap(model, X, y) <= model.tol
    assert model.kkt_gap_ <= model.tol
    np.testing.assert_allclose(scores(model, X), local, atol=0.02)


def test_wide_rows_with_many_zeros(client):
    X, y = blobs(2000, features=200, gap=0.5)
    X *= np.random.default_rng(0).random(X.shape) < 0.2
    X[:1000, :20] = 0  # features that the first worker never sees
    assert kkt_gap(SVC().fit(spread(X), y), X, y) <= 1e-3


def test_workers_whose_rows_are_far_apart(client):
    X, y = blobs(2600, features=3)
    X[1300:] += 1000
    model = SVC(gamma=0.5).fit(spread(X), y)
    assert kkt_gap(model, X, y) <= 1e-3


def test_a_pair_of_classes_that_one_worker_has_none_of(client):
    X, y = blobs(4800, classes=2, features=3)
    y[2400:] = 2
    X[2400:] += 4
    assert kkt_gap(SVC().fit(spread(X), y), X, y) <= 1e-3


def test_frames_weights_classes_and_probabilities(client, tmp_path):
    X, y = blobs(5400, classes=3, features=3)
    y[:40], weights = 3, np.arange(len(y)) % 7 / 2
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=np.array(list("wxyz"))[y], weight=weights)
    lazy, features = dd.from_pandas(frame, npartitions=5), ["a", "b", "c"]
    local = SVC(probability=True, random_state=0).fit(frame[features], frame.y, weights)
    model = SVC(probability=True, random_state=0).fit(lazy[features], lazy.y, lazy.weight)
    assert model.gamma_ == pytest.approx(local.gamma_)
    assert model.feature_names_in_.tolist() == features
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
    found = model.predict_proba(lazy[features])
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found.compute(), local.predict_proba(frame[features]), atol=0.02)
    assert model.score(lazy[features], lazy.y) == model.score(frame[features], frame.y)
    save(model, tmp_path / "model.wm")
    assert (load(tmp_path / "model.wm").predict(frame[features]) == model.predict(lazy[features]).compute()).all()


def test_small_fits_and_unknown_chunk_sizes(client):
    X, y = blobs(90, classes=3)
    lazy = da.from_array(X, chunks=20)
    model = SVC().fit(lazy[lazy[:, 0] > 0], y[X[:, 0] > 0])
    assert kkt_gap(model, X[X[:, 0] > 0], y[X[:, 0] > 0]) <= 1e-3
    pending, expected = model.decision_function(da.from_array(X, chunks=(20, 1))), model.decision_function(X)
    model.fit(X, y == 0)
    np.testing.assert_allclose(pending.compute(), expected)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        LinearSVC(loss="hinge", intercept_scaling=np.inf),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVR(),
    ],
    ids=str,
)
def test_linear_fits_equal_local_ones(client, model):
    X, y = wave(900, 4) if isinstance(model, LinearSVR) else blobs(900, classes=3, features=4)
    X[:, 2] += 1e5
    local = scores(model.set_params(tol=1e-8).fit(X, y), X)
    model.fit(spread(X), y)
    assert model.duality_gap_ <= 1e-8
    np.testing.assert_allclose(scores(model, spread(X)).compute(), local, atol=5e-3)


def test_a_round_sends_no_more_for_more_rows(client, monkeypatch):
    move, most = ClusterShard.move, []
    for rows in (25_000, 100_000):
        totals = []

        def counted(shard, *arguments, totals=totals, **options):
            move(shard, *arguments, **options)
            totals.append(shard._crew.sent + shard._crew.received)

        monkeypatch.setattr(ClusterShard, "move", counted)
        X, y = shell(rows)
        with pytest.warns(Warning, match="max_iter"):
            SVC(gamma=0.1, max_iter=4000).fit(spread(X), y)
        most.append(np.diff(totals).max())
    assert most[1] < 1.2 * most[0]


def test_bad_input_is_named_and_leaves_nothing(client):
    X, y = blobs(300)
    with pytest.raises(ValueError, match="built-in kernel"):
        SVC(kernel="precomputed").fit(spread(X @ X.T), y)
    with pytest.raises(ValueError, match="penalty='l1'"):
        LinearSVC(penalty="l1").fit(spread(X), y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        SVC().fit(spread(X), y[1:])
    with pytest.raises(ValueError, match="dense partitions"):
        SVC().fit(da.from_array(X, chunks=100).map_blocks(sp.csr_matrix), y)
    with pytest.raises(ValueError, match="overflows"):
        SVC(kernel="poly", gamma=1).fit(spread(X * 1e100), y)
    X[110, 1] = np.nan
    with pytest.raises(ValueError, match="starts at row 107: Input X contains NaN, first at row 3"):
        SVC().fit(spread(X), y)
    assert leftovers(client) == 0


def test_ctrl_c_leaves_nothing(client, monkeypatch):
    X, y = shell(6000)
    interrupt(monkeypatch, 10, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        (model := SVC()).fit(spread(X), y)
    assert not hasattr(model, "support_")
    assert leftovers(client) == 0


@pytest.mark.parametrize("model", [SVC(gamma=0.1), LinearSVC(loss="hinge", tol=1e-8)], ids=str)
def test_a_killed_worker_does_not_change_the_answer(client, monkeypatch, model):
    X, y = shell(6000) if isinstance(model, SVC) else blobs(6000)
    local = model.fit(X, y).decision_function(X)
    victim = next(iter(client.run(os.getpid).values()))
    crews = interrupt(monkeypatch, 14, lambda: os.kill(victim, signal.SIGTERM))
    model.fit(spread(X), y)
    assert crews[0].losses >= 1
    np.testing.assert_allclose(model.decision_function(X), local, atol=5e-3)
    assert not isinstance(model, SVC) or kkt_gap(model, X, y) <= 1e-3
    assert leftovers(client) == 0


def test_without_a_client_the_rows_are_computed_here():
    X, y = blobs()
    np.testing.assert_array_equal(SVC().fit(spread(X), y).dual_coef_, SVC().fit(X, y).dual_coef_)


def test_a_local_fit_imports_neither_back_end():
    code = (
        "import sys, widemargin; widemargin.SVC().fit([[0.0], [1.0]], [0, 1]).predict([[1.0]]); "
        "assert not {'dask', 'distributed', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""The tuners under joblib's Dask back end."""

import joblib
import numpy as np
import pytest

from tests.kernel.truth import blobs, wave
from widemargin import SVCCV, SVRCV


def jobs_run(client):
    """How many tasks each worker has finished."""
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


@pytest.mark.parametrize(
    ("tuner", "data"),
    [
        (SVCCV(Cs=[0.1, 10], gammas=[0.01, 0.1, 1, 10], scoring="neg_log_loss", probability=True), blobs(150, 3)),
        (SVRCV(kernels=["rbf"], gammas=[0.5], epsilons=[0.1]), wave(120)),
    ],
    ids=["grid", "expert"],
)
def test_a_spread_search_equals_a_local_one(client, tuner, data):
    local, before = tuner.fit(*data).cv_results_, jobs_run(client)
    with joblib.parallel_config(backend="dask"):
        spread = tuner.fit(*data).cv_results_
    assert (jobs_run(client) - before).sum() >= 4
    assert spread["params"] == local["params"]
    np.testing.assert_allclose(spread["mean_test_score"], local["mean_test_score"], atol=1e-6)


def test_a_spread_search_that_runs_out_of_time_still_gives_a_model(client):
    X, y = blobs(100, gap=4)
    with joblib.parallel_config(backend="dask"):
        model = SVCCV(Cs=[1, 10], gammas=[0.1, 1], max_time=1e-9).fit(X, y)
    assert len(model.cv_results_["params"]) == 1
    assert model.score(X, y) > 0.95

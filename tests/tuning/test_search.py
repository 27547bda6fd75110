import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import config_context
from sklearn.datasets import load_wine, make_circles, make_classification
from sklearn.metrics import f1_score, log_loss, make_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.kernel.truth import blobs, wave
from widemargin import SVC, SVCCV, SVR, SVRCV
from widemargin._learning.tuning.scoring import smoothed_accuracy
from widemargin._learning.tuning.validation import Validation
from widemargin._solvers.monitor import Monitor

GRID = {"C": [10.0, 0.1, 1000.0], "gamma": [0.01, 0.5]}


def _same_as_grid_search(X, y, grid=GRID, options=None, search=None, fit=None, atol=1e-6):
    """GridSearchCV fits each fold cold, and the cold fit is tested against other solvers."""
    options, search, fit = {"tol": 1e-8} | (options or {}), search or {}, fit or {}
    tuner, base = (SVRCV, SVR) if y.dtype.kind == "f" else (SVCCV, SVC)
    ours = tuner(**{f"{name}s": values for name, values in grid.items()}, **options, **search).fit(X, y, **fit)
    theirs = GridSearchCV(base(**options), grid, **search).fit(X, y, **fit)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert np.ptp(theirs.cv_results_["mean_test_score"]) > 0.005
    for key in theirs.cv_results_:
        if key.endswith("_test_score") and not key.startswith("rank"):
            assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol, err_msg=key)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1
    assert_allclose(
        ours.predict(X), base(**options, **ours.best_params_).fit(X, y, fit.get("sample_weight")).predict(X)
    )
    return ours


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}, {"class_weight": "balanced"}])
def test_a_grid_equals_grid_search(classes, options):
    X, y = blobs(200, classes, gap=1.0)
    keep = (y > 0) | (np.arange(200) < 90)
    _same_as_grid_search(X[keep], y[keep], options=options)


@pytest.mark.parametrize("grid", [GRID, GRID | {"epsilon": [0.05, 0.5]}, GRID | {"kernel": ["linear", "poly"]}])
def test_regression_grids(grid):
    _same_as_grid_search(*wave(120), grid, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_wide_rows_share_their_products(form):
    X, y = blobs(200, 3, gap=0.15, features=400)
    _same_as_grid_search(form(X * (np.abs(X) > 0.5)), y, {"C": [0.1, 10], "gamma": [1e-4, 3e-3]})


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_linear_model_of_wide_rows_shares_them_too(scoring):
    X, y = blobs(150, gap=0.15, features=400)
    grid = {"C": [1e-4, 1e-3, 1], "gamma": [1e-3], "kernel": ["linear", "rbf"]}
    _same_as_grid_search(X + 3, y, grid, search={"scoring": scoring}, atol=1e-5)


@pytest.mark.parametrize("rows", [200, 500], ids=["in batches", "on paths"])
def test_many_pairs_with_weights(rows):
    X, y = blobs(rows, 5, gap=1.0)
    _same_as_grid_search(X, y, fit={"sample_weight": np.random.RandomState(0).randint(0, 9, rows)})


def test_paths_that_do_not_fit_the_cache_are_let_go():
    X, y = blobs(400, gap=4)
    peaks, scores = [], []
    for cache_size in (200, 200, 4):  # the first fit warms up
        tracemalloc.start()
        search = SVCCV(gammas=[0.1], cv=KFold(200), tol=1e-8, cache_size=cache_size, n_jobs=1).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        scores.append(search.cv_results_["mean_test_score"])
    assert peaks[1] - peaks[2] > 200 * 400 * 30
    assert_allclose(scores[1], scores[2])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tasks_too_large_for_the_cache(kernel):
    X, y = blobs(1500, gap=1.0, features=3)
    grid = {"C": [1e-4, 1.0, 4.0], "gamma": [0.5], "kernel": [kernel]}
    _same_as_grid_search(
        X[y + (X[:, 2] > 0) > 0], y[y + (X[:, 2] > 0) > 0], grid, {"cache_size": 1, "tol": 1e-5}, atol=0.005
    )


@pytest.mark.parametrize(
    "cv", [GroupKFold(3), TimeSeriesSplit(3), [([0, 1, 1, 2, 3, 3, 3, 4, 5], list(range(10, 60)))]]
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splitters_groups_and_weights(cv):
    X, y = blobs(150, gap=1.0)
    fit = {
        "groups": np.arange(150) // 10,
        "sample_weight": np.random.RandomState(0).randint(0, 4, 150) + (np.arange(150) < 6),
    }
    _same_as_grid_search(X, y, search={"cv": cv}, fit=fit)


@pytest.mark.parametrize(
    "scoring",
    ["roc_auc", "f1_macro", lambda model, X, y: -np.abs(model.decision_function(X + 1)).mean() / len(model.n_support_)],
)
def test_any_scorer(scoring):
    _same_as_grid_search(*blobs(150, gap=1.0), search={"scoring": scoring}, atol=1e-5)


def test_equal_votes_are_settled_as_in_prediction():
    X, y = make_classification(400, 8, n_informative=5, n_classes=3, random_state=1)
    broken, lowest = (_same_as_grid_search(X, y, options={"break_ties": each}) for each in (True, False))
    assert (broken.cv_results_["mean_test_score"] != lowest.cv_results_["mean_test_score"]).any()


def test_a_metric_without_weights_is_not_given_a_samples():
    X, y = make_classification(2400, 4, weights=[0.95], flip_y=0, class_sep=2, random_state=0)
    search = SVCCV(scoring=make_scorer(lambda truth, guess: f1_score(truth, guess))).fit(X, y)
    assert search.cv_results_["n_rows"].min() < len(y)
    assert search.best_score_ > 0.8


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_a_metric_without_weights_warns_of_the_users():
    fit = {"sample_weight": np.random.RandomState(0).randint(1, 4, 120)}
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        _same_as_grid_search(*wave(120), search={"scoring": "neg_max_error"}, fit=fit, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:Only one class")
@pytest.mark.parametrize(("classes", "scoring"), [(3, "neg_log_loss"), (2, "roc_auc")])
def test_a_class_too_rare_for_the_scorer_is_named(classes, scoring):
    X, y = blobs(60, 2)
    y = np.where(np.arange(60) < 3, "rare", (y % (classes - 1)).astype(str))
    with pytest.raises(ValueError, match="Class 'rare' is absent from 2 of the 5 test folds"):
        SVCCV(scoring=scoring, probability=True).fit(X, y)


def test_a_scorer_of_probabilities_asks_for_them():
    with pytest.raises(ValueError, match="Set probability=True"):
        SVCCV(scoring="neg_log_loss").fit(*blobs())


def test_groups_are_routed_to_a_nested_search():
    (X, y), groups, cv = blobs(150, gap=1.0), np.arange(150) // 10, GroupKFold(3)
    tuners = SVCCV(Cs=GRID["C"], gammas=GRID["gamma"], cv=cv), GridSearchCV(SVC(), GRID, cv=cv)
    with config_context(enable_metadata_routing=True):
        assert_allclose(*(cross_val_score(each, X, y, cv=cv, params={"groups": groups}) for each in tuners))


def test_equal_scores_go_to_the_first_kernel_whichever_thread_finishes_first():
    X, y = blobs(300, gap=8)
    for kernels in [["rbf", "linear"], ["linear", "rbf"]] * 5:
        assert SVCCV(Cs=[1], gammas=[0.1], kernels=kernels, n_jobs=2).fit(X, y).best_params_["kernel"] == kernels[0]


def test_support_vector_counts():
    X, y = blobs(120, 3)
    search = SVCCV(Cs=[1], gammas=[0.5], tol=1e-8, cv=KFold(4)).fit(X, y)
    counts = [len(SVC(gamma=0.5, tol=1e-8).fit(X[train], y[train]).support_) for train, _ in KFold(4).split(X)]
    assert search.cv_results_["mean_n_support"] == pytest.approx([np.mean(counts)])
    assert len(pd.DataFrame(search.cv_results_)) == 1


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_rare_classes_and_one_class_folds():
    X, y = blobs(61, gap=4)
    X[60], y[60] = 20, 2
    assert SVCCV(probability=True).fit(X, y).predict_proba(X).shape == (61, 3)
    order = np.argsort(y[:60], kind="stable")
    assert SVCCV(Cs=[1], gammas=[0.5], cv=KFold(2)).fit(X[order], y[order]).best_score_ == 0
    assert SVCCV(cv=LeaveOneOut()).fit(X[:8], y[:8]).best_score_ == 1
    with pytest.raises(ValueError, match="cv=5 needs a class of that many rows"):
        SVCCV().fit(X[:6], y[:6])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_probabilities_come_from_the_held_out_scores(classes, scoring):
    (X, y), (X_test, y_test) = blobs(600, classes, 0.7, 10), blobs(3000, classes, 0.7, 10, seed=1)
    search = SVCCV(Cs=[10], gammas=[0.2], probability=True, scoring=scoring).fit(X, y)
    alone = SVC(C=10, gamma=0.2, probability=True, random_state=0).fit(X, y)
    assert log_loss(y_test, search.predict_proba(X_test)) == pytest.approx(
        log_loss(y_test, alone.predict_proba(X_test)), rel=0.03
    )
    assert not hasattr(SVCCV(), "predict_proba")


def test_the_default_search_prefers_a_linear_model_that_is_as_good():
    assert SVCCV().fit(*blobs(300, gap=5)).best_params_["kernel"] == "linear"
    assert SVCCV().fit(*make_circles(300, noise=0.1, factor=0.5, random_state=0)).best_params_["kernel"] == "rbf"


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_the_default_search_stays_within_a_standard_error_of_the_top_score(multi_class):
    for seed in range(4):
        search = SVCCV(multi_class=multi_class).fit(*blobs(150, 3, gap=1.0, seed=seed))
        means, spreads = search.cv_results_["mean_test_score"], search.cv_results_["std_test_score"]
        assert search.best_score_ == means[search.best_index_] >= means.max() - spreads[means.argmax()] / 5**0.5 - 1e-9


def test_the_smoothed_accuracy_is_a_steadier_estimate_of_the_same_share():
    samples, weights = np.random.RandomState(0).normal(1, 1, (300, 500)), np.ones(500)
    smoothed = np.array([smoothed_accuracy(margins, weights) for margins in samples])
    assert smoothed.mean() == pytest.approx(norm.cdf(1), abs=0.015)
    assert smoothed.std() < 0.9 * (samples > 0).mean(axis=1).std()
    assert smoothed_accuracy(1e-6 * samples[0], weights) == pytest.approx(smoothed[0])


def test_a_huge_C_does_not_stand_in_for_a_narrow_kernel():
    random = np.random.RandomState(0)
    X = random.uniform(-3, 3, (800, 2))
    search = SVRCV().fit(X, np.sinc(np.hypot(*X.T)) + 0.05 * random.standard_t(3, 800))
    assert search.best_params_["C"] < 100
    assert search.best_score_ > 0.7


@pytest.mark.parametrize("max_time", [None, 1e-9])
def test_some_of_many_classes_stand_for_the_rest(max_time):
    random, y = np.random.RandomState(0), np.arange(600) % 60
    X = random.standard_normal((60, 8))[y] + 0.5 * random.standard_normal((600, 8))
    search = SVCCV(probability=True, max_time=max_time).fit(X, y)
    assert search.cv_results_["n_rows"].tolist().count(600) == 1
    assert search.best_score_ == pytest.approx(cross_val_score(SVC(**search.best_params_), X, y).mean(), abs=0.01)
    assert search.best_score_ > 0.7
    assert (search.predict_proba(X).argmax(axis=1) == y).mean() > 0.7


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_default_search_widens_to_a_far_gamma_at_any_scale(scale):
    X = np.random.RandomState(0).uniform(0, 8, (3000, 2))
    y = np.floor(X).sum(axis=1).astype(int) % 2
    search = SVCCV().fit(X[:2200] * scale, y[:2200])
    assert search.score(X[2200:] * scale, y[2200:]) > 0.88
    assert set(search.cv_results_["n_rows"]) > {2200}


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_default_regression_search_follows_the_targets_scale(scale):
    (X, y), (X_test, y_test) = wave(400), wave(400, seed=1)
    assert SVRCV().fit(X, y * scale).score(X_test, y_test * scale) > 0.95


def test_leave_one_out_regression_is_scored_by_the_pooled_r2():
    X = np.linspace(-3, 3, 30)[:, None]
    y = np.sin(2 * X[:, 0])
    search = SVRCV(cv=LeaveOneOut()).fit(X, y)
    pooled = r2_score(y, cross_val_predict(SVR(tol=1e-6, **search.best_params_), X, y, cv=LeaveOneOut()))
    assert search.best_score_ == pytest.approx(pooled, abs=0.005)
    assert pooled > 0.9


def test_pinned_parameters_stay_pinned():
    X, y = wave(200)
    for pinned in ({"Cs": [3.0]}, {"gammas": [0.7]}, {"epsilons": [0.2]}, {"kernels": ["poly"]}):
        ((name, values),) = pinned.items()
        assert {params[name[:-1]] for params in SVRCV(**pinned).fit(X, y).cv_results_["params"]} == set(values)


def test_nested_accuracy_on_wine():
    assert cross_val_score(make_pipeline(StandardScaler(), SVCCV()), *load_wine(return_X_y=True)).mean() >= 0.97


@pytest.mark.parametrize("grid", [{}, {"Cs": [1, 10], "gammas": [0.1, 1]}])
def test_max_time_returns_the_best_so_far(grid):
    X, y = blobs(300)
    search = SVCCV(max_time=1e-9, probability=True, **grid).fit(X, y)
    assert len(search.cv_results_["params"]) == 1
    assert search.score(X, y) > 0.8


def test_time_that_runs_out_between_samples_leaves_the_last_samples_winner(monkeypatch):
    X, y = blobs(2400, 3)

    def solve(self, walk, Cs, team, real=Validation.solve):
        if len(self.data.y) == len(y):
            self.monitor = Monitor(max_time=0)
        return real(self, walk, Cs, team)

    monkeypatch.setattr(Validation, "solve", solve)
    search = SVCCV(probability=True).fit(X, y)
    assert search.cv_results_["n_rows"].max() < len(y)
    assert (search.predict_proba(X).argmax(axis=1) == y).mean() > 0.8


def test_a_search_repeats_exactly_and_shows_progress(capsys):
    X, y = blobs(2400, 3)
    first, second = SVCCV(verbose=True).fit(X, y), SVCCV().fit(X, y)
    assert_array_equal(first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"])
    assert "candidates=" in capsys.readouterr().err


@pytest.mark.parametrize("bad", [{"Cs": 10}, {"Cs": []}, {"gammas": [-1]}, {"kernels": "rbf"}, {"scoring": ["f1"]}])
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter of SVCCV"):
        SVCCV(**bad).fit(*blobs())


@pytest.mark.filterwarnings("ignore:The least populated class")
@parametrize_with_checks([cls(Cs=[1, 10], gammas=["scale"], cv=2, tol=1e-10) for cls in (SVCCV, SVRCV)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_score_under_class_weights_is_that_of_the_calibrated_model():
    X, y = make_classification(1200, 6, weights=[0.93], class_sep=0.8, random_state=0)
    options = {"probability": True, "class_weight": "balanced", "random_state": 0}
    search = SVCCV(Cs=[100], gammas=[0.5], **options).fit(X, y)
    assert search.best_score_ == pytest.approx(cross_val_score(SVC(C=100, gamma=0.5, **options), X, y).mean(), abs=0.02)

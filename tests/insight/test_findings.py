"""Each finding fires on a model with that fault, its cure helps on fresh rows, and healthy models get none."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVR, LinearSVC, NuSVC, PegasosClassifier, diagnose


def halves(X, y):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    return (X, y), (X_test, y_test)


def wave(noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (800, 1))
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, noise, 800)


MOONS, MOONS_TEST = halves(*make_moons(800, noise=0.25, random_state=0))
WAVE, WAVE_TEST = halves(*wave(0.1))


def findings(model, data, **options):
    return {finding.kind: finding for finding in diagnose(model.fit(*data), *data, **options).findings}


def cured(model, finding, data):
    assert finding.params
    return clone(model).set_params(**finding.params).fit(*data)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), MOONS),
        (SVR(), WAVE),
        (SVC(), load_iris(return_X_y=True)),
        (SVC(), load_digits(return_X_y=True)),
        (make_pipeline(StandardScaler(), SVC()), load_wine(return_X_y=True)),
        (make_pipeline(StandardScaler(), SVC()), load_breast_cancer(return_X_y=True)),
        (make_pipeline(StandardScaler(), LinearSVC()), load_breast_cancer(return_X_y=True)),
        (SVC(), make_moons(5000, noise=0.3, random_state=0)),
    ],
)
def test_a_healthy_model_gets_no_finding(model, data):
    assert findings(model, data) == {}


def test_unscaled_features():
    train, test = halves(*load_wine(return_X_y=True, as_frame=True))
    model, scaled = SVC(), make_pipeline(StandardScaler(), SVC())
    assert "'proline'" in findings(model, train)["unscaled"].evidence
    assert "unscaled" not in findings(scaled, train)
    assert scaled.score(*test) > model.score(*test) + 0.2


@pytest.mark.parametrize(
    ("kind", "model", "train", "test"),
    [
        ("overfitting", SVC(gamma=1000, C=10), MOONS, MOONS_TEST),
        ("overfitting", SVR(gamma=1e5, C=10), WAVE, WAVE_TEST),
        ("overfitting", SVC(gamma=3e4), *halves(*make_moons(6000, noise=0.25, random_state=0))),
        ("underfitting", SVC(gamma=0.01, C=0.1), MOONS, MOONS_TEST),
        ("underfitting", SVR(), (WAVE[0], WAVE[1] * 1e4), (WAVE_TEST[0], WAVE_TEST[1] * 1e4)),
        ("underfitting", PegasosClassifier(alpha=1e3, random_state=0), *halves(*make_blobs(300, random_state=0))),
    ],
)
def test_a_bad_fit_is_cured_on_fresh_rows(kind, model, train, test):
    found = findings(model, train)
    assert {"overfitting", "underfitting"} & set(found) == {kind}
    assert cured(model, found[kind], train).score(*test) > model.score(*test) + 0.05


def test_a_line_through_circles_is_told_to_curve():
    train, test = halves(*make_circles(400, noise=0.1, factor=0.4, random_state=0))
    model = LinearSVC()
    assert "SVC(C=10.0)" in findings(model, train)["underfitting"].cure
    assert SVC(C=10.0).fit(*train).score(*test) > model.score(*test) + 0.3


@pytest.mark.parametrize(
    ("model", "train", "test", "cause"),
    [
        (SVC(gamma=100), MOONS, MOONS_TEST, "gamma is so large"),
        (SVC(C=0.02), MOONS, MOONS_TEST, "errors are so cheap"),
        (SVC(C=1e-4), MOONS, MOONS_TEST, "errors are so cheap"),
        (NuSVC(nu=0.9), MOONS, MOONS_TEST, "nu is the least share"),
        (SVR(epsilon=0.001), WAVE, WAVE_TEST, "narrower than the noise"),
    ],
)
def test_too_many_support_vectors_and_why(model, train, test, cause):
    finding = findings(model, train)["many_support_vectors"]
    assert cause in finding.evidence
    better = cured(model, finding, train)
    assert len(better.support_) < 0.7 * len(model.support_)
    assert better.score(*test) > model.score(*test) - 0.02


def test_overlapping_classes_are_named_as_the_cause():
    train, test = halves(*make_blobs(800, centers=[[0, 0], [0.5, 0]], random_state=0))
    model = SVC()
    assert "overlap" in findings(model, train)["many_support_vectors"].evidence
    assert LinearSVC().fit(*train).score(*test) > model.score(*test) - 0.02


def test_nearly_one_class():
    train, test = halves(*make_blobs([1140, 60], centers=[[0, 0], [1, 1]], random_state=0))
    model = SVC()
    better = cured(model, findings(model, train)["one_class"], train)
    before, after = (balanced_accuracy_score(test[1], each.predict(test[0])) for each in (model, better))
    assert after > before + 0.15
    assert "one_class" not in findings(better, train)
    assert "one_class" not in findings(SVC(), make_blobs([580, 20], centers=[[0, 0], [6, 6]], random_state=0))


@pytest.mark.parametrize("model", [SVC(max_iter=5), LinearSVC(loss="hinge", max_iter=1)])
def test_not_converged(model):
    with pytest.warns(ConvergenceWarning):
        finding = findings(model, MOONS)["not_converged"]
    better = cured(model, finding, MOONS)
    assert "not_converged" not in findings(better, MOONS)
    assert diagnose(better, *MOONS).primal < diagnose(model, *MOONS).primal


def test_a_linear_model_would_do():
    train, test = halves(*make_blobs(2000, centers=[[0, 0], [2, 2]], random_state=0))
    model, linear = SVC(), LinearSVC()
    assert list(findings(model, train)) == ["linear_would_do"]
    assert findings(linear, train) == {}
    assert linear.score(*test) > model.score(*test) - 0.01


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_drift_in_one_feature(form):
    moved, model = MOONS_TEST[0] + [0, 1], SVC()
    train = form(MOONS[0]), MOONS[1]
    assert findings(model, train, X_new=form(MOONS_TEST[0])) == {}
    assert findings(model, train, X_new=form(MOONS_TEST[0][:3])) == {}
    assert "1 of 2 features changed: 'x1' is 1." in findings(model, train, X_new=form(moved))["drift"].evidence
    again = SVC().fit(moved[:200], MOONS_TEST[1][:200])
    assert again.score(moved[200:], MOONS_TEST[1][200:]) > model.score(moved[200:], MOONS_TEST[1][200:]) + 0.1


def test_drift_that_no_one_feature_shows():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 800)
    found = findings(LinearSVC(), (X[:400], X[:400, 0] > 0), X_new=X[400:] * [1, -1])
    assert "together" in found["drift"].evidence

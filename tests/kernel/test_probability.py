import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss

from tests.kernel.truth import blobs
from widemargin import SVC, NuSVC
from widemargin._learning.calibration import fit_sigmoids, probabilities
from widemargin._learning.tasks import pairs_of

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
with_libsvms_probabilities = pytest.mark.skipif(
    "probability" not in sklearn.svm.SVC().get_params(), reason="this scikit-learn has no probability option"
)


def test_the_sigmoid_minimises_platts_loss():
    random = np.random.default_rng(0)
    y, weights = np.where(np.arange(200) < 60, 1.0, -1.0), random.uniform(1, 3, 200)
    f = 0.6 * y + random.standard_normal(200)
    high, low = 1 - 1 / (weights[:60].sum() + 2), 1 / (weights[60:].sum() + 2)

    def loss(sigmoid):
        p, target = expit(sigmoid[0] * f + sigmoid[1]), np.where(y > 0, high, low)
        return -weights @ (target * np.log(p) + (1 - target) * np.log1p(-p))

    assert_allclose(fit_sigmoids(f, y, weights, np.array([0, 200]))[0], minimize(loss, [1, 0]).x, atol=1e-4)
    assert fit_sigmoids(-f, y, weights, np.array([0, 200]))[0, 0] > 0


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = pairs_of(5).T
    logits = np.log(p[:, first] / p[:, second])
    assert_allclose(probabilities(logits, np.tile([1.0, 0.0], (10, 1)), 5, pairwise=True), p, atol=1e-9)


@with_libsvms_probabilities
@pytest.mark.parametrize(("rows", "classes"), [(400, 2), (1500, 2), (4000, 2), (900, 4)])
@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_log_loss_matches_cold_held_out_folds(estimator, rows, classes):
    (X, y), (X_test, y_test) = (blobs(size, classes, 0.7, 10, seed) for seed, size in enumerate([rows, 3000]))
    ours = estimator(gamma=0.2, probability=True, random_state=0).fit(X, y)  # it overfits: in-sample scores mislead
    theirs = getattr(sklearn.svm, estimator.__name__)(gamma=0.2, probability=True, random_state=0).fit(X, y)
    chances = ours.predict_proba(X_test)
    assert log_loss(y_test, chances) < 1.01 * log_loss(y_test, theirs.predict_proba(X_test))
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(ours.predict(X_test), chances.argmax(axis=1))


def test_weights_set_the_prior():
    X, y = blobs(200, gap=0.0)
    for scale in (1.0, 0.01):
        model = SVC(C=1 / scale, probability=True, random_state=0).fit(X, y, scale * (1.0 + 8 * y))
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("rows", [3, 9, 90])
def test_columns_follow_the_sorted_classes_even_with_few_rows(multi_class, rows):
    X, y = blobs(rows, classes=3, gap=6)
    model = SVC(gamma=0.1, probability=True, multi_class=multi_class, random_state=0)
    model.fit(X, np.array(["pear", "apple", "fig"])[y])
    assert model.predict_proba([[0, 0], [6, 6], [12, 12]]).argmax(axis=1).tolist() == [2, 0, 1]


@with_libsvms_probabilities
@pytest.mark.parametrize("classes", [2, 3])
def test_proba_and_probb_follow_libsvm(classes):
    X, y = blobs(900, classes)
    keep = (y > 0) | (np.arange(900) < 300)
    ours, theirs = (cls(probability=True, random_state=0).fit(X[keep], y[keep]) for cls in (SVC, sklearn.svm.SVC))
    assert_allclose(ours.probA_, theirs.probA_, atol=0.4)
    assert_allclose(ours.probB_, theirs.probB_, atol=0.15)


@pytest.mark.parametrize("off", [False, "deprecated"])
def test_predict_proba_is_absent_unless_asked_for(off):
    assert not hasattr(SVC(probability=off).fit(*blobs()), "predict_proba")

"""The learner's optimum against a generic QP solver and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from tests.structured import naive
from widemargin import StructuredSVM
from widemargin.structured import Chain, DependencyTree, MultiLabel

PROBLEMS = {
    "chain": (Chain(), naive.ListedChain(3), naive.sequences()),
    "tree": (DependencyTree(), naive.ListedTree(), naive.trees()),
    "all pairs": (MultiLabel(), naive.ListedSets(np.ones((4, 4), bool)), naive.label_sets()),
    "own": (naive.ListedChain(2), naive.ListedChain(2), naive.sequences(lengths=(1, 2, 3, 3, 2), labels=2)),
}


@pytest.mark.parametrize("C", [0.05, 3])
@pytest.mark.parametrize("name", PROBLEMS)
def test_optimum_equals_that_with_all_constraints_written_out(name, C):
    structure, twin, (X, y) = PROBLEMS[name]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    w, optimum = naive.solve_written_out(twin, X, y, C * weights)
    model = StructuredSVM(structure, C, tol=1e-8).fit(X, y, weights)
    assert np.abs(w).max() > 0.05
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(model.coef_ if name == "own" else twin.weights(model), w, atol=2e-3)


def test_optimum_on_a_tree_of_pairs():
    X, y = naive.label_sets(labels=5)
    model = StructuredSVM(MultiLabel("tree"), tol=1e-8).fit(X, y)
    twin = naive.ListedSets(model.weights_["pairs"] != 0)
    assert twin.interacting.sum() == 4
    assert model.objective_ == pytest.approx(naive.solve_written_out(twin, X, y, np.ones(len(X)))[1], rel=1e-6)


def test_optimum_on_sequences_long_enough_for_windows():
    X, y = naive.sequences(lengths=(90, 33, 5))
    twin, size, rows, limits = naive.ListedChain(3), 27, [], []
    # Too many outputs to list. Instead, variables after w bound the best score plus loss up to each position
    # and label, and then the slack.
    count = size + 3 * sum(map(len, X)) + len(X)
    unit, free = np.eye(count), size
    for slack, x, truth in zip(unit[-len(X) :], X, y, strict=True):
        for position, label in np.ndindex(len(x), 3):
            own = x[position] @ unit[3 * label : 3 * label + 3] + unit[9 + label] - unit[free + 3 * position + label]
            entries = [unit[18 + 3 * before + label] + unit[free + 3 * position - 3 + before] for before in range(3)]
            for entry in entries if position else [unit[12 + label]]:
                rows.append(own + entry)
                limits.append(-float(label != truth[position]))
        free += 3 * len(x)
        true_score = twin.joint_features(x, truth) @ unit[:size]
        rows += [unit[free - 3 + label] + unit[15 + label] - true_score - slack for label in range(3)]
        limits += [0.0] * 3
    result = naive.solve_qp(size, 0.2 * unit[-len(X) :].sum(axis=0), sp.csc_matrix(np.array(rows)), np.array(limits))
    model = StructuredSVM(Chain(), C=0.2, tol=1e-7).fit(X, y)
    assert model.objective_ == pytest.approx(result.obj_val, rel=1e-6)
    np.testing.assert_allclose(twin.weights(model), result.x[:size], atol=3e-3)


@pytest.mark.parametrize("name", ["chain", "tree", "all pairs"])
@pytest.mark.parametrize("passes", [0, 1, 3])
def test_an_early_stop_reports_true_bounds(name, passes):
    structure, twin, (X, y) = PROBLEMS[name]
    with pytest.warns(ConvergenceWarning, match=f"max_iter={passes}"):
        model = StructuredSVM(structure, tol=1e-9, max_iter=passes).fit(X, y)
    w, objective = twin.weights(model), model.coef_ @ model.coef_ / 2
    for x, truth in zip(X, y, strict=True):
        worst = twin.loss_augmented_decode(x, truth, w)
        objective += twin.loss(truth, worst) + w @ (twin.joint_features(x, worst) - twin.joint_features(x, truth))
    optimum = naive.solve_written_out(twin, X, y, np.ones(len(X)))[1]
    assert model.n_iter_ == passes
    assert model.objective_ == pytest.approx(objective)
    assert objective * (1 - model.duality_gap_) < optimum < objective


def test_a_multiclass_structure_equals_crammer_singer():
    X, y = load_iris(return_X_y=True)
    X = scale(X)
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0).fit(X, y)
    model = StructuredSVM(naive.Multiclass(3), tol=1e-9).fit(X, y)
    np.testing.assert_allclose(model.coef_.reshape(3, -1), peer.coef_, atol=1e-3)
    assert model.predict(X) == list(peer.predict(X))
    assert model.score(X, y) == pytest.approx(peer.score(X, y) - 1)


def test_labels_without_pairs_equal_independent_linear_svms():
    X, y = naive.label_sets(count=60)
    weights = StructuredSVM(MultiLabel("none"), tol=1e-9).fit(X, y).weights_
    for label, column in enumerate(y.T):
        peer = LinearSVC(loss="hinge", tol=1e-9, max_iter=10**6, random_state=0).fit(X, column)
        np.testing.assert_allclose(weights["features"][label], peer.coef_[0], atol=1e-3)
        np.testing.assert_allclose(weights["bias"][label], peer.intercept_[0], atol=1e-3)


@pytest.mark.parametrize("name", PROBLEMS)
def test_integer_weights_equal_repeated_examples(name):
    structure, _, (X, y) = PROBLEMS[name]
    counts = np.arange(len(X)) % 3
    repeated = np.repeat(range(len(X)), counts)
    weighted = StructuredSVM(structure, tol=1e-9).fit(X, y, counts)
    plain = StructuredSVM(structure, tol=1e-9).fit([X[at] for at in repeated], [y[at] for at in repeated])
    assert weighted.objective_ == pytest.approx(plain.objective_, rel=1e-8)
    np.testing.assert_allclose(weighted.coef_, plain.coef_, atol=1e-3)


def test_sparse_joint_features_give_the_same_model():
    class Sparse(naive.Multiclass):
        def joint_features(self, x, y):
            return sp.csr_matrix(super().joint_features(x, y))

    X, y = sp.random(40, 300, 0.02, rng=0).toarray(), np.arange(40) % 3
    dense, sparse = (StructuredSVM(kind(3), tol=1e-6).fit(X, y) for kind in (naive.Multiclass, Sparse))
    np.testing.assert_array_equal(dense.coef_, sparse.coef_)

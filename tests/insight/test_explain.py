import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from widemargin import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM, explain

X, THREE = make_blobs(90, 4, centers=3, cluster_std=1.5, center_box=(-2, 2), random_state=0)
TWO = THREE == 0


def total(why):
    return why.base + sum(why.contributions.values())


def integrated_gradients(score, row, steps=400):
    """The definition, by finite differences."""
    start, nudges = X.mean(axis=0), 1e-5 * np.eye(len(row))
    line = start + (np.arange(steps)[:, None] + 0.5) / steps * (row - start)
    return (row - start) * [np.mean(score(line + nudge) - score(line - nudge)) / 2e-5 for nudge in nudges]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel="poly", coef0=1), SVC(kernel="sigmoid"), SVC(kernel="linear"), LinearSVC(), OneClassSVM()],
    ids=repr,
)
def test_contributions_are_integrated_gradients(model, form):
    why = explain(model.fit(form(X), TWO), form(X), 3)
    assert why.score == pytest.approx(model.decision_function(X[3:4])[0], abs=1e-7)
    assert total(why) == pytest.approx(why.score, abs=1e-7)
    shares = [why.contributions[f"x{at}"] for at in range(4)]
    assert shares == pytest.approx(integrated_gradients(model.decision_function, X[3]), abs=3e-3)


@pytest.mark.parametrize("model", [SVC(multi_class="ovr"), LinearSVC(), LinearSVC(multi_class="crammer_singer")])
def test_many_classes_explain_the_lead_over_the_runner_up(model):
    why, scores = explain(model.fit(X, THREE), X, X[7]), model.decision_function(X[7:8])[0]
    assert [why.away, why.toward] == scores.argsort()[-2:].tolist()
    assert total(why) == pytest.approx(scores[why.toward] - scores[why.away])


def test_pairs_explain_the_closest_contest():
    model = SVC(decision_function_shape="ovo").fit(X, THREE)
    for row in range(6):
        why = explain(model, X, row)
        assert why.toward == model.predict(X[[row]])[0]
        assert total(why) == pytest.approx(abs(model.decision_function(X[[row]])[0, why.toward + why.away - 1]))
        assert all(THREE[at] == label and (weight > 0) == (label == why.toward) for at, label, weight in why.rows)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_the_heaviest_rows_are_the_largest_terms(kernel):
    rows = rbf_kernel(X) if kernel == "precomputed" else X
    model = SVC(kernel=kernel, gamma="auto").fit(rows, TWO)
    terms = model.dual_coef_[0] * rbf_kernel(X[:1], X[model.support_])[0]
    order, why = np.argsort(-np.abs(terms))[:10], explain(model, rows, 0)
    assert [each.row for each in why.rows] == model.support_[order].tolist()
    assert [each.weight for each in why.rows] == pytest.approx(terms[order])
    assert why.score == pytest.approx(terms.sum() + model.intercept_[0])


def test_a_linear_model_lists_the_same_rows_as_its_kernel_twin():
    linear = LinearSVR(epsilon=0.1, intercept_scaling=np.inf, tol=1e-9).fit(X, THREE)
    twin = SVR(kernel="linear", tol=1e-9).fit(X, THREE)
    ours, theirs = explain(linear, X, 0, THREE).rows, explain(twin, X, 0).rows
    assert [each.row for each in ours] == [each.row for each in theirs]
    assert [each.weight for each in ours] == pytest.approx([each.weight for each in theirs], abs=1e-3)


@pytest.mark.parametrize("library", [pd, pl])
def test_encoded_columns_are_put_together_again(library):
    frame = library.DataFrame({"size": X[:, 0], "城市": np.array(["a", "b", "c"])[THREE], "unused": X[:, 1]})
    encode = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["城市"]))
    model = make_pipeline(encode, SVC()).fit(frame, TWO)
    why = explain(model, frame, frame.iloc[4] if library is pd else frame[4])
    assert list(why.contributions) == ["城市", "size", "unused"]
    assert why.contributions["unused"] == pytest.approx(0)
    assert total(why) == pytest.approx(model.decision_function(frame)[4])
    assert f"城市 = {'abc'[THREE[4]]}" in str(why)


def test_mixed_columns_are_traced_back():
    model = make_pipeline(PCA(2), SVC()).fit(X, TWO)
    shares = explain(model, X, 3).contributions
    expected = integrated_gradients(model.decision_function, X[3])
    assert [shares[name] for name in sorted(shares)] == pytest.approx(expected, abs=3e-3)
    why = explain(make_pipeline(PolynomialFeatures(2), LinearSVC()).fit(X, TWO), X, 3)
    assert "(columns in combination)" in why.contributions
    assert total(why) == pytest.approx(why.score)


def test_text_is_explained_by_its_words():
    texts = ["good fun", "good plot", "bad plot", "bad fun"]
    why = explain(make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, list("ppnn")), texts, "a good film")
    assert (why.prediction, next(iter(why.contributions))) == ("p", "good")


def test_a_scaled_target_is_explained_in_its_own_units():
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler()).fit(X, 1000 * X[:, 2] + 50)
    why = explain(model, X, -1)
    assert total(why) == pytest.approx(model.predict(X)[-1]) == why.prediction
    assert next(iter(why.contributions)) == "x2"


def test_bad_rows_name_their_cause():
    model = SVC().fit(X, TWO)
    for row, cause in [(90, "no row 90"), (X[:2], "one row at a time"), ([1, 2], "2 features")]:
        with pytest.raises(ValueError, match=cause):
            explain(model, X, row)

import numpy as np
import polars as pl
import pytest
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

from tests.files.samples import PINNED, blobs, orders, write_svmlight
from widemargin import TableModel
from widemargin._files.tables import fitting

RANDOM = np.random.default_rng(0)


def kind_of(values, name="x", **options):
    frame = pl.DataFrame({name: values, "other": RANDOM.normal(size=len(values)), "y": np.arange(len(values)) % 2})
    model = TableModel("y", **PINNED, **options).fit(frame)
    return model.dropped_.get(name) or model.columns_[0].kind


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", range(1, 41), "an identifier"),
        ("userId", RANDOM.permutation(1000)[:40], "an identifier"),
        ("x", [f"u{n}x" for n in range(40)], "an identifier"),
        ("income", RANDOM.permutation(1000)[:40], "number"),
        ("year", range(1980, 2020), "number"),
        ("x", ["0", "1", "2", "3+"] * 10, "category"),
        ("x", ["01234", "90210", "10001", "02139"] * 10, "category"),
        ("x", [True, False] * 20, "category"),
        ("*", ["1", "2"] * 20, "number"),
        ("^x$", ["a", "b"] * 20, "category"),
        ("x", np.array([5, 9] * 20, "timedelta64[ms]"), "number"),
        ("x", ["strongly agree with it", "do not agree at all"] * 20, "category"),
        ("x", [f"这家店的服务{'很好' if n % 2 else '太差'}，我来过{n}次" for n in range(40)], "text"),  # noqa: RUF001
        ("x", [3.5] * 40, "constant"),
        ("x", ["NA", ""] * 20, "empty"),
        ("x", [[1, 2]] * 40, "neither numbers, dates nor text"),
    ],
)
def test_recognition(name, values, kind):
    assert kind_of(values, name) == kind


def test_recognition_can_be_overruled():
    assert kind_of([1, 2, 3, 4] * 10, kinds={"X": "category"}) == "category"
    assert kind_of(range(1, 41), kinds={"x": "number"}) == "number"
    assert kind_of([1, 2] * 20, drop=["x"]) == kind_of([1, 2] * 20, columns=["other"]) == "as asked"


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"] * 30, "classification"),
        ([0.5, 1.5] * 30, "classification"),
        ([3, 5, 8] * 20, "classification"),
        (list(range(12)) * 10, "classification"),
        (list(range(20, 50)) * 2, "regression"),
        ([0.5, 1.0, 1.5] * 20, "regression"),
    ],
)
def test_the_task_follows_the_target(y, task):
    assert TableModel("y", **PINNED).fit(pl.DataFrame({"x": RANDOM.normal(size=len(y)), "y": y})).task_ == task


def test_letter_case_merges_words_but_not_codes():
    def classes(*labels):
        frame = pl.DataFrame({"x": RANDOM.normal(size=10 * len(labels)), "y": list(labels) * 10})
        return TableModel("y", **PINNED).fit(frame).classes_.tolist()

    assert classes("Yes", "Yes", "yes.", "no", "None") == ["None", "Yes", "no"]
    assert classes("AA", "Aa", "aa") == ["AA", "Aa", "aa"]
    assert classes("1", "1.0", "10") == [1, 10]
    assert classes(True, False) == [False, True]


@pytest.mark.parametrize(
    ("scaler", "twin"), [("standard", StandardScaler()), ("minmax", MinMaxScaler()), ("robust", RobustScaler())]
)
def test_features_and_predictions_match_scikit_learn(scaler, twin):
    frame = orders().drop_nulls().drop("placed", "size")
    model = TableModel("price", scaler=scaler, **PINNED).fit(frame)
    steps = (twin, ["weight"]), (OneHotEncoder(), ["city"]), (TfidfVectorizer(sublinear_tf=True, min_df=2), "note")
    X = make_column_transformer(*steps, sparse_threshold=0).fit_transform(frame)
    np.testing.assert_allclose(model.transform(frame), X, atol=1e-12)
    y = frame["price"].to_numpy()
    expected = svm.SVR(**PINNED, tol=1e-6).fit(X, (y - y.mean()) / y.std()).predict(X) * y.std() + y.mean()
    np.testing.assert_allclose(model.predict(frame), expected, atol=0.005 * y.std())
    assert model.feature_columns_ == ["weight"] + ["city"] * 3 + ["note"] * 8
    assert model.score(frame) == pytest.approx(r2_score(y, expected), abs=1e-3)


def test_missing_numbers_are_filled_and_marked():
    frame = orders().select("weight", "size")
    twin = make_pipeline(SimpleImputer(strategy="median", add_indicator=True)).fit_transform(frame.select("weight"))
    np.testing.assert_allclose(TableModel("size", scaler="none", **PINNED).fit(frame).transform(frame), twin)


def test_chinese_text_is_learnt():
    moods = RANDOM.integers(2, size=80)
    texts = [f"第{n}次来这家店觉得{['不好吃', '好吃不贵'][mood]}" for n, mood in enumerate(moods)]
    model = TableModel("mood", **PINNED).fit(pl.DataFrame({"review": texts, "mood": moods}))
    assert "review: 不好" in model.feature_names_
    assert model.predict(pl.DataFrame({"review": ["真的不好吃", "好吃不贵啊"]})).tolist() == [0, 1]


@pytest.mark.parametrize("nested", [True, False])
def test_scored_rows_are_unseen_by_scaling_and_search(nested, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_NESTED_ROWS", 100 if nested else 50)
    frame = pl.DataFrame({"x": RANDOM.normal(size=100), "y": RANDOM.normal(size=100)})
    x, add, checked = frame["x"].to_numpy(), fitting._Evaluation.add, []

    def spy(self, fitted, rest, held):
        assert not set(rest) & set(held)
        assert fitted.columns[0].centre == pytest.approx(x[rest].mean())
        assert fitted.target_mean == pytest.approx(frame["y"][rest].mean())
        assert fitted.cv_results["n_rows"].max() == fitted.estimator.shape_fit_[0] == len(rest)
        checked.extend(held)
        add(self, fitted, rest, held)

    monkeypatch.setattr(fitting._Evaluation, "add", spy)
    model = TableModel("y", gamma=1.0).fit(frame)
    assert len(set(checked)) == model.evaluation_["rows"] == (100 if nested else 20)
    assert model.evaluation_["scores"]["r2"] < 0.1
    assert model.estimator_.shape_fit_[0] == 100


def test_a_large_table_is_calibrated(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_NESTED_ROWS", 50)
    x = np.random.default_rng(0).normal(size=600)
    model = TableModel("y", kernel="linear").fit(pl.DataFrame({"x": x + np.tile([-1, 1], 300), "y": [0, 1] * 300}))
    truth = 1 / (1 + np.exp(-2 * np.array([-1, 0, 0.5])))
    np.testing.assert_allclose(model.predict_proba(pl.DataFrame({"x": [-1.0, 0.0, 0.5]}))[:, 1], truth, atol=0.06)


def test_scorers_see_the_targets_own_units_and_any_labels():
    model = TableModel("price", scoring="neg_mean_absolute_error", gamma=0.1).fit(orders())
    for scores in (model.evaluation_["scores"], model.evaluation_["baseline"]):
        assert scores["neg_mean_absolute_error"] == pytest.approx(-scores["mae"])
    model = TableModel("size", scoring="f1", gamma=0.1).fit(orders().filter(pl.col("size") != "medium"))
    assert model.evaluation_["scores"]["f1"] > 0.9


def test_weights():
    frame = orders().with_columns(w=pl.Series([0, 1, 1] * 20))
    weighted = TableModel("size", weight="w", **PINNED).fit(frame)
    subset = TableModel("size", drop=["w"], **PINNED).fit(frame.filter(w=1))
    np.testing.assert_allclose(weighted.transform(frame), subset.transform(frame))
    np.testing.assert_allclose(weighted.predict_proba(frame), subset.predict_proba(frame))
    heavy = TableModel("size", class_weight={"LARGE": 5}, **PINNED).fit(orders())
    assert heavy.estimator_.class_weight_.tolist() == [5, 1, 1]


def test_a_class_of_one_row_and_rows_without_a_target():
    frame = orders()
    frame[0, "size"], frame[1, "size"] = "huge", None
    with (
        pytest.warns(UserWarning, match=r"1 row\(s\) have no 'size'.* row 1"),
        pytest.warns(UserWarning, match="under 3 rows of 'huge'"),
    ):
        model = TableModel("size", gamma=0.1, class_weight={"small": 2}).fit(frame)
    assert (model.n_rows_, model.classes_.tolist()) == (59, ["huge", "large", "medium", "small"])


def test_surprises_are_reported():
    model = TableModel("size", **PINNED).fit(orders())
    row = orders().head(1)
    for change, message in [
        ({"city": pl.lit("Oslo")}, "'city' has 1 row.s. unseen in training: 'Oslo'"),
        ({"price": 1e6}, "'price' has 1 row.s. far outside the training range"),
        ({"price": None}, "'price' has 1 row.s. missing"),
    ]:
        with pytest.warns(UserWarning, match=message):
            model.predict(row.with_columns(**change))
    with pytest.raises(ValueError, match="is in 'lb', but the training rows had no unit"):
        model.predict(row.with_columns(weight=pl.lit("12 lb")))


def test_one_class():
    frame = pl.DataFrame(RANDOM.normal(size=(200, 2)), schema=["a", "b"])
    model = TableModel(task="one-class", nu=0.1).fit(frame)
    assert model.predict(pl.DataFrame({"a": [0.0, 4.0], "b": [0.0, 4.0]})).tolist() == [1, -1]
    assert 0.05 < model.evaluation_["scores"]["outlier_share"] < 0.25


def test_svmlight_is_scaled_and_a_huge_index_costs_nothing(tmp_path):
    X, y, _ = blobs()
    plain = TableModel(**PINNED).fit(path := write_svmlight(tmp_path / "plain", X, y))
    huge = write_svmlight(tmp_path / "huge", X * [1, 1000, 1, 1], y)
    huge.write_text(huge.read_text().replace(" 4:", " 2000000000:"))
    model = TableModel(**PINNED).fit(huge)
    assert model.estimator_.n_features_in_ == 4
    np.testing.assert_allclose(model.predict_proba(huge), plain.predict_proba(path), atol=1e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the column to predict"),
        ({"target": "size", "drop": ["wieght"]}, "Did you mean 'weight'"),
        ({"target": "order_id", "task": "classification"}, "60 different values in 60 rows"),
        ({"target": "size", "task": "regression"}, "is not a finite number.*--task classification"),
        ({"target": "price", "class_weight": "balanced"}, "class_weight does not apply"),
        ({"target": "size", "class_weight": {"tiny": 2}}, "no class 'tiny'"),
        ({"target": "size", "scoring": "best"}, "no scorer called 'best'"),
        ({"target": "size", "weight": "weight"}, "row 5: None in column 'weight' is not a weight"),
        ({"target": "size", "C": -1}, "'C' parameter"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        TableModel(**options).fit(orders())


def test_weights_with_a_metric_that_takes_none():
    x = np.random.default_rng(0).standard_normal(80)
    rows = [{"x": a, "t": 2 * a + 0.1 * np.sin(50 * a), "w": 1 + at % 3} for at, a in enumerate(x.tolist())]
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model = TableModel("t", scoring="neg_max_error", weight="w").fit(rows)
    assert model.estimator_.__sklearn_is_fitted__()

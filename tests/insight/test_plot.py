import io
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVCCV, SVR, LinearSVC, OneClassSVM, diagnose, explain

pytest.importorskip("matplotlib")
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

from widemargin import plot

X, THREE = make_blobs(90, 5, centers=3, center_box=(0, 4), random_state=0)
TWO = THREE == 0


@pytest.fixture
def ax():
    return Figure().subplots()


def contour_points(ax, level):
    lines = [each for each in ax.collections if isinstance(each, ContourSet) and list(each.levels) == [level]]
    return np.concatenate([path.vertices for each in lines for path in each.get_paths()])


def marks(ax):
    return {each.get_label(): each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)}


def test_two_columns_are_drawn_in_their_own_units(ax):
    frame = pd.DataFrame(X[:, :2] * [100, 1], columns=["weight", "height"])
    model = make_pipeline(StandardScaler(), SVC()).fit(frame, TWO)
    assert plot.boundary(model, frame, TWO, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("weight", "height")
    for level in (0, 1):
        on_line = pd.DataFrame(contour_points(ax, level), columns=frame.columns)
        assert np.abs(model.decision_function(on_line)) == pytest.approx(level, abs=0.01)
    assert {role: len(points) for role, points in marks(ax).items()} == diagnose(model, frame, TWO).roles


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", [SVC(), SVC(kernel="poly"), LinearSVC(), OneClassSVM(nu=0.3)], ids=repr)
def test_more_columns_are_drawn_on_their_principal_plane(model, form, ax):
    plot.boundary(model.fit(form(X), TWO), form(X), TWO, ax=ax)
    assert ax.get_xlabel().startswith("principal component 1")
    on_line = PCA(2).fit(X).inverse_transform(contour_points(ax, 0))
    assert model.decision_function(on_line) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("model", [SVC(), SVC(multi_class="ovr"), LinearSVC(multi_class="crammer_singer")], ids=repr)
def test_many_classes_have_lines_where_the_prediction_changes(model, ax):
    plot.boundary(model.fit(X[:, :2], THREE), X[:, :2], THREE, ax=ax)
    on_line = contour_points(ax, 0)
    around = [model.predict(on_line + step) for step in 0.1 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])]
    assert (np.ptp(around, axis=0) > 0).mean() > 0.95


@pytest.mark.parametrize("width", [1, 5])
def test_the_tube_is_two_epsilons_wide(width, ax):
    rows, y = X[:, :width], np.sin(X[:, 0])
    model = SVR(epsilon=0.2).fit(rows, y)
    plot.tube(model, rows, y, ax=ax)
    across, fitted = ax.lines[0].get_data()
    assert fitted == pytest.approx(model.predict(across[:, None]) if width == 1 else across)
    edge = marks(ax)["on the tube"]
    assert np.abs(np.asarray(edge[:, 1]) - np.interp(edge[:, 0], across, fitted)) == pytest.approx(0.2, abs=0.01)


def test_a_search_is_drawn_from_its_results(ax):
    search = SVCCV(Cs=[0.1, 1, 10], gammas=[0.01, 1], cv=3).fit(X, THREE)
    results = pd.DataFrame(search.cv_results_)
    grid = results.pivot(index="param_gamma", columns="param_C", values="mean_test_score")
    assert np.array_equal(plot.heatmap(search, ax=ax).collections[0].get_array(), grid)
    curve = plot.c_curve(search, ax=Figure().subplots())
    along = results[results.param_gamma == search.best_params_["gamma"]]
    assert curve.lines[0].get_ydata() == pytest.approx(along.mean_test_score)
    assert curve.figure.axes[1].lines[0].get_ydata() == pytest.approx(along.mean_n_support)
    assert curve.lines[1].get_xdata()[0] == search.best_params_["C"]


def test_a_grid_search_over_a_pipeline_is_drawn_too(ax):
    grid = {"svc__C": [1, 10], "svc__gamma": ["scale", 0.1]}
    plot.heatmap(GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=2).fit(X, TWO), ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["scale", "0.1"]


def test_scores_count_every_row_of_each_class(ax):
    plot.scores(SVC().fit(X, TWO), X, TWO, ax=ax)
    assert [patch.get_data().values.sum() for patch in ax.patches] == [60, 30]


def test_a_calibrated_model_follows_the_diagonal(ax):
    rows, y = make_blobs(6000, centers=[[0, 0], [1.5, 0]], random_state=0)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(rows[:1000], y[:1000])
    said, came = plot.calibration(model, rows[1000:], y[1000:], ax=ax).lines[1].get_data()
    assert len(said) == 10
    assert came == pytest.approx(said, abs=0.08)


def test_labels_are_drawn_as_they_are(ax):
    labels = np.array(["_$5 to $^", "猫"])[TWO.astype(int)]
    model = SVC().fit(X, labels)
    plot.boundary(model, X, labels, ax=ax)
    why = explain(model, X, 0)
    bars = plot.contributions(why, ax=ax.figure.add_subplot())
    assert [bar.get_width() for bar in bars.patches] == list(why.contributions.values())
    first, second = ax.get_legend().get_texts()[:2]
    assert (first.get_text(), second.get_text()) == ("_$5 to $^", "猫")
    has_font = len(second.get_fontfamily()) > 1
    with warnings.catch_warnings(action="error" if has_font else "ignore"):  # a missing glyph warns
        ax.figure.savefig(io.BytesIO(), dpi=30)


def test_the_wrong_picture_names_the_right_one(ax):
    classifier, regressor = SVC().fit(X, TWO), SVR().fit(X, THREE)
    for draw, arguments, advice in [
        (plot.tube, (classifier, X, TWO), "plot.boundary"),
        (plot.boundary, (regressor, X, THREE), "plot.tube"),
        (plot.calibration, (classifier, X, TWO), "probability=True"),
        (plot.heatmap, (classifier,), "SVCCV"),
    ]:
        with pytest.raises(ValueError, match=advice):
            draw(*arguments, ax=ax)

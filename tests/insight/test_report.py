import sys

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, LinearSVR, OneClassSVM, PegasosClassifier, TableModel, diagnose, explain, report, save
from widemargin._cli.main import main

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

LABELS = ["<script>alert(1)</script>", "企鹅 $5 & $6"]
X, THREE = make_blobs(60, 3, centers=3, random_state=0)


@pytest.fixture(scope="module")
def table():
    rows, y = make_moons(150, noise=0.2, random_state=0)
    labels = [None, *np.array(LABELS)[y[1:]].tolist()]
    return pl.DataFrame({"长度": rows[:, 0], "<b>width</b>": rows[:, 1], "shop": ["a", "b", "c"] * 50, "种类": labels})


@pytest.fixture(scope="module")
def model(table):
    with pytest.warns(UserWarning, match="left out"):
        return TableModel("种类").fit(table)


def test_a_table_model_is_diagnosed_and_explained_by_its_own_rows(model, table):
    found = diagnose(model, table)
    assert found.training
    assert found.rows["row"].tolist() == list(range(1, 150))
    assert found.rows["predicted"].tolist() == model.predict(table[1:]).tolist()
    assert diagnose(model, table.drop("种类"), table["种类"]).roles == found.roles
    why = explain(model, table, 7)
    assert set(why.contributions) == {"长度", "<b>width</b>", "shop"}
    assert why.base + sum(why.contributions.values()) == pytest.approx(model.decision_function(table[7])[0])
    assert [table["种类"][each.row] for each in why.rows] == [each.label for each in why.rows]


def test_the_command_writes_a_page_that_a_browser_shows(model, table, page, tmp_path):
    paths = [str(tmp_path / name) for name in ("model.wm", "rows.csv", "new.csv", "report.html")]
    save(model, paths[0])
    table.write_csv(paths[1])
    table.drop("种类").with_columns(pl.col("长度") + 2).write_csv(paths[2])
    assert main(["report", paths[0], paths[1], "--new", paths[2], "-o", paths[3]]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    assert page.title() == "Predicting 种类"
    assert page.locator("script").count() == 0
    assert set(LABELS) <= set(page.locator("#geometry svg text").all_text_contents())
    assert {"长度", "<b>width</b>"} <= set(page.locator("#why svg text").all_text_contents())
    assert "'长度' is 2." in page.inner_text("#findings")
    assert sum(map(int, page.locator("#confusion td").all_text_contents())) == 149
    assert page.locator("#review td").first.inner_text() == f"line {diagnose(model, table).review[0].row + 2}"
    sizes = page.locator("svg").evaluate_all("all => all.map(each => each.getBoundingClientRect().width)")
    assert len(sizes) == 9
    assert min(sizes) > 400
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    ("estimator", "rows", "y", "phrase"),
    [
        (PegasosClassifier(random_state=0), X, THREE, "0 against the rest"),
        (LinearSVR(), X, X[:, 0], "Tube width"),
        (OneClassSVM(nu=0.1), X, None, "are outliers"),
        (SVC(kernel="precomputed"), rbf_kernel(X), THREE, "kernel = supplied"),
    ],
)
def test_every_kind_of_model_gets_a_page(estimator, rows, y, phrase):
    html = report(estimator.fit(rows, y), rows, y)
    assert phrase in html
    assert ">nan<" not in html


def test_a_bare_estimator_needs_its_target_named(tmp_path, capsys):
    frame = pl.DataFrame(X, ["a", "b", "c"])
    save(SVC().fit(frame[:40], THREE[:40]), tmp_path / "model.wm")
    frame.with_columns(kind=THREE)[40:].write_csv(tmp_path / "rows.csv")
    command = ["report", str(tmp_path / "model.wm"), str(tmp_path / "rows.csv"), "-o", str(tmp_path / "out.html")]
    assert main(command) == 1
    assert "--target" in capsys.readouterr().err
    assert main([*command, "--target", "kind"]) == 0
    assert "not the training rows" in (tmp_path / "out.html").read_text("utf-8")


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        report(SVC().fit(X, THREE), X, THREE)

import numpy as np
import pytest
from sklearn.svm import SVC as PeerSVC

from benchmarks.browser import MODEL, explorer, open_explorer
from widemargin._cli.main import main
from widemargin._files.tables.reading import read_table

pytest.importorskip("bokeh")
from widemargin._insight.explorer.frame import fit_frame
from widemargin._insight.explorer.scenes import from_table

CSV = "name,a,b,kind\np,0,0,猫\nq,1,0,猫\nr,NA,1,猫\ns,3,3,$$x$$\nt,4,3,$$x$$\nu,9,9,rare\n"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("explore") / "points.csv"
    path.write_text(CSV, "utf-8")
    with explorer(path) as served:
        yield served


def column(page, source, name):
    return np.array(page.evaluate(f"Array.from({MODEL}('{source}').data.{name})"), float)


def await_status(page, phrase):
    page.wait_for_function(f"phrase => {MODEL}('status').text.includes(phrase)", arg=phrase, timeout=10_000)


def pixel(page, x, y):
    script = f"""([x, y]) => {{
        const view = Bokeh.index.find_one({MODEL}('main')), box = view.el.getBoundingClientRect()
        return [box.x + view.frame.x_scale.compute(x), box.y + view.frame.y_scale.compute(y)] }}"""
    return page.evaluate(script, [x, y])


def test_points_are_added_dragged_and_deleted(page, address):
    assert address.startswith("http://127.0.0.1:")
    open_explorer(page, address)
    await_status(page, "of 4 points")
    assert page.get_by_role("button", name="add $$x$$").is_visible()
    page.get_by_role("button", name="add 猫").click()
    page.mouse.click(*pixel(page, -2, 2))
    await_status(page, "of 5 points")
    assert column(page, "points", "score")[-1] > 0

    page.mouse.move(*pixel(page, -2, 2))
    page.mouse.down()
    page.mouse.move(*pixel(page, 2, -2), steps=8)
    page.wait_for_function(f"{MODEL}('points').data.x[4] > 1.95", timeout=10_000)  # it follows before it is let go
    page.mouse.up()
    page.mouse.click(*pixel(page, 2, -2))
    await_status(page, "of 4 points")


def test_an_outliers_alpha_hits_C_and_every_preset_draws(page, address):
    open_explorer(page, address)
    page.get_by_role("button", name="outlier").click()
    await_status(page, "of 41 points are support vectors, 0 at C")
    assert column(page, "points", "alpha")[-1] > 1
    page.evaluate(f"{MODEL}('C').value = 0")
    page.wait_for_function(f"{MODEL}('points').data.alpha[40] == 1", timeout=10_000)
    points = np.column_stack([column(page, "points", name) for name in "xy"])
    peer = PeerSVC(kernel="linear", C=1).fit(points, [0] * 20 + [1] * 20 + [0])
    assert column(page, "points", "score") == pytest.approx(peer.decision_function(points), abs=0.01)

    for preset, count in [("separable", 40), ("XOR", 60), ("regression", 50), ("circles", 80)]:
        page.get_by_role("button", name=preset).click()
        await_status(page, f"of {count} points")
        assert len(column(page, "margins", "x")) > 100
    await_status(page, ". 0 wrong")
    above = column(page, "lifted", "y") > column(page, "lifted", "foot")
    assert above.tolist() == [False] * 40 + [True] * 40
    page.get_by_role("button", name="linear").click()
    page.wait_for_function(f"!{MODEL}('status').text.includes('. 0 wrong')", timeout=10_000)


def test_a_table_becomes_a_scene(tmp_path):
    (tmp_path / "points.csv").write_text(CSV, "utf-8")
    table, told = read_table(tmp_path / "points.csv"), []
    scene = from_table(table, None, [], ["rare", "猫"], told.append)
    assert (scene.classes, scene.labels.tolist()) == (("rare", "猫"), [1, 1, 0])
    assert told == ["Showing 'kind' for 3 of 6 rows, from 'a', 'b'."]
    assert from_table(table, "a", [], [], told.append).labels is None
    with pytest.raises(ValueError, match="two different classes"):
        from_table(table, None, [], ["dog", "猫"], told.append)


def test_too_few_points_ask_for_more():
    assert "each class" in fit_frame(np.eye(2), np.zeros(2, int), 3, 0.1).status
    assert "two points" in fit_frame(np.empty((0, 2)), None, 3, 0.1).status


def test_a_bad_port_is_refused(capsys):
    assert main(["explore", "--port", "70000"]) == 1
    assert "65535" in capsys.readouterr().err

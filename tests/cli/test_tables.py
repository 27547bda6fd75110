"""train, predict and export."""

import io
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import widemargin as wm
from tests.files.samples import PINNED, blobs, orders, write_svmlight
from widemargin._cli.main import COMMANDS
from widemargin._files.tables import records

EXAMPLE = Path(__file__).parents[2] / "examples" / "churn.csv"
PIN = ["-C", 4, "--gamma", 0.2]


def frame_of(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


@pytest.fixture
def model(command):
    orders().write_csv("orders.csv")
    wm.save(fitted := wm.TableModel("size", **PINNED).fit(orders()), "orders.wm")
    return fitted


def test_the_example_from_table_to_predictions(command):
    trained = command("train", EXAMPLE, "--target", "churned")
    assert "Fitting all 400 rows" in trained.err
    for part in ("an identifier", "kernel rbf", "commonest class", "0.6775", "No problems found", "Saved churn.wm"):
        assert part in trained.out
    assert wm.load("churn.wm").evaluation_["scores"]["accuracy"] > 0.9
    predicted = command("predict", "churn.wm", EXAMPLE, "--keep", "Customer ID,churned")
    frame = frame_of(predicted)
    assert frame.columns == ["customer_id", "churned", "prediction", "score", "p_no", "p_yes"]
    np.testing.assert_allclose(frame["score"], wm.load("churn.wm").decision_function(EXAMPLE))
    assert f"accuracy {(frame['prediction'] == frame['churned']).mean():.4f}" in predicted.err


def test_json_and_options(command, model):
    options = ["--drop", "note", "--category", "price", "--class-weight", "large=3", "--scaler", "minmax", "--seed", 5]
    options += ["--jobs", 1]
    outcome = command("train", "orders.csv", "-t", "SIZE", "-o", "m.wm", "--json", "-q", *PIN, *options)
    summary, saved = json.loads(outcome.out), wm.load("m.wm")
    assert outcome.err == ""
    assert [column["kind"] for column in summary["columns"]] == "dropped number category date dropped category".split()  # noqa: SIM905
    assert summary["parameters"] == {"kernel": "rbf", **PINNED}
    assert summary["evaluation"] == saved.evaluation_
    assert (saved.scaler, saved.random_state, saved.estimator_.class_weight_[0]) == ("minmax", 5, 3)
    assert saved.estimator_.n_jobs is None


def test_findings_are_printed(command):
    outcome = command("train", EXAMPLE, "-t", "churned", "-C", 1, "--gamma", 500)
    assert "Cure:" in outcome.out


def test_predict_in_batches_matches_python(command, model, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_CHARACTERS", 500)
    rows = orders().select(reversed(orders().columns)).with_columns(pl.col("city").replace("Lyon", "Oslo"))
    rows.write_csv("new.csv")
    outcome = command("predict", "orders.wm", "new.csv", "-o", "out.csv")
    frame = pl.read_csv("out.csv")
    with warnings.catch_warnings(action="ignore"):
        labels, probabilities, accuracy = model.predict(rows), model.predict_proba(rows), model.score(rows)
        scores = model.decision_function(rows)
    assert frame["prediction"].to_list() == labels.tolist()
    np.testing.assert_allclose(frame.select("^p_.*$").to_numpy(), probabilities, atol=1e-9)
    np.testing.assert_allclose(frame["score"], scores[np.arange(60), probabilities.argmax(axis=1)], atol=1e-9)
    assert outcome.out == ""
    assert outcome.err.count("warning") == 1
    assert f"'city' has {(rows['city'] == 'Oslo').sum()} row(s) unseen" in outcome.err
    assert f"accuracy {accuracy:#.4g}" in outcome.err


def test_regression_and_one_class(command, model):
    command("train", "orders.csv", "-t", "price", *PIN)
    outcome = command("predict", "orders.wm", "orders.csv")
    np.testing.assert_allclose(frame_of(outcome)["prediction"], wm.load("orders.wm").predict(orders()))
    assert not hasattr(wm.load("orders.wm"), "predict_proba")
    in_deviations = (frame_of(outcome)["prediction"] - orders()["price"].mean()) / orders()["price"].std(ddof=0)
    np.testing.assert_allclose(frame_of(outcome)["score"], in_deviations)
    assert f"r2 {wm.load('orders.wm').score(orders()):#.4g}" in outcome.err
    orders().with_columns(price=pl.lit("to be set")).write_csv("unpriced.csv")
    unscored = command("predict", "orders.wm", "unpriced.csv")
    assert (unscored.out, "not scored" in unscored.err) == (outcome.out, True)
    assert "outlier share" in command("train", "orders.csv", "--task", "one-class").out
    frame = frame_of(command("predict", "orders.wm", "orders.csv"))
    assert (frame["prediction"] == 1).to_list() == (frame["score"] >= 0).to_list()


def test_bare_estimators_predict(command, tmp_path):
    X, y, _ = blobs()
    wm.save(named := wm.SVC().fit(frame := pl.DataFrame(X), y), "named.wm")
    frame.select(reversed(frame.columns)).write_csv("rows.csv")
    wm.export(named, "numbered", "libsvm")
    for files in (["named.wm", "rows.csv"], ["numbered", write_svmlight(tmp_path / "rows", X, y)]):
        assert frame_of(command("predict", *files))["prediction"].to_list() == named.predict(frame).tolist()
    zero_based = write_svmlight(tmp_path / "rows", X, y, first=0)
    assert "line 1 has a feature outside" in command("predict", "numbered", zero_based, fails=True).err


def test_text_stays_text(command):
    frame = orders().with_columns(pl.col("size").replace({"large": "=1+1", "small": "\x1b[2Jsmall"}))
    frame.with_columns(pl.Series("@who", ["-2+3", "-5", "007"] * 20)).write_csv("odd.csv")
    assert "\x1b" not in command("train", "odd.csv", "-t", "size", *PIN).out
    safe, raw = (frame_of(command("predict", "odd.wm", "odd.csv", "--keep", "@who", *flag)) for flag in ([], ["--raw"]))
    assert safe["'@who"][:3].to_list() == ["'-2+3", "-5", "007"]
    assert ("'=1+1" in safe["prediction"], "=1+1" in raw["prediction"]) == (True, True)


def test_export(command, model):
    pytest.importorskip("onnx")
    assert "ONNX cannot hold" in command("export", "orders.wm", "--to", "onnx", fails=True).err
    command("train", "orders.csv", "-t", "size", "--columns", "weight", "city", *PIN)
    command("export", "orders.wm", "--to", "onnx")
    assert b"LabelEncoder" in Path("orders.onnx").read_bytes()


def test_a_missing_extra_is_named(command, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install ".[onnx]"' in command("export", "orders.wm", "--to", "onnx", fails=True).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train orders.csv -t sise -o out", "Did you mean 'size'?"),
        ("train absent.csv -t size -o out", "absent.csv: No such file"),
        ("train orders.csv -t size -o ./orders.csv", "also an input"),
        ("train orders.csv -t size -o nowhere/out", "there is no folder nowhere"),
        ("train orders.csv -t size --encoding klingon -o out", "no text encoding called 'klingon'"),
        ("train orders.csv -t size --class-weight heavy -o out", "pairs such as"),
        ("train fake.parquet -t size -o out", "is not a Parquet file"),
        ("train fake.xlsx -t size -o out", "is not a workbook"),
        ("predict orders.csv orders.wm -o out", "orders.csv is not a widemargin or LIBSVM model"),
        ("predict orders.wm late.csv -o out", "late.csv, line 62: 'heavy' in column 'weight'"),
        ("predict orders.wm summed.csv -o out", "summed.csv, line 62: 'Total' in column 'order_id' marks a row of"),
        ("predict orders.wm orders.csv --keep citi -o out", "Did you mean 'city'?"),
        ("export orders.wm --to libsvm -o out", "holds no preprocessing"),
    ],
)
def test_errors_name_the_cause_and_leave_files_whole(arguments, message, command, model, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_CHARACTERS", 500)
    Path("late.csv").write_text(orders().write_csv() + "1,heavy,Lyon,2023-01-01,,1,small\n", "utf-8")
    Path("summed.csv").write_text(orders().write_csv() + "Total,90000,,,,9000,\n", "utf-8")
    for name in ("out", "fake.parquet", "fake.xlsx"):
        Path(name).write_text("precious")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert message in command(*arguments.split(), fails=True).err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_help_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from widemargin._cli.main import main
for arguments in [["--help"], *([name, "--help"] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main(arguments)
print("imported", sorted({{"numpy", "polars", "sklearn", "numba"}} & set(sys.modules)))
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.count("usage: widemargin") == len(COMMANDS) + 1
    assert out.endswith("imported []\n")

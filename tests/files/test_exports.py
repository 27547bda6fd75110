import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import widemargin as wm
from tests.files.samples import PINNED, blobs, orders, write_svmlight

X, LABELS, QUANTITY = blobs(classes=4)
TABLE = orders().drop("placed", "note").with_columns(score=pl.Series(["yes", "No", None, "YES "] * 15))


def run_onnx(model, tmp_path, inputs):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    wm.export(model, path := tmp_path / "model.onnx", "onnx")
    onnx.checker.check_model(path, full_check=True)
    return runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)


def assert_reproduced(outputs, model, rows):
    core = getattr(model, "estimator_", model)
    methods = [method for method in ("predict", "decision_function", "predict_proba") if hasattr(core, method)]
    for output, method in zip(outputs, methods, strict=True):
        expected = getattr(model, method)(rows)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(output, expected, rtol=1e-7, atol=1e-7)
        else:
            assert output.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (wm.SVC(), LABELS),
        (wm.SVC(probability=True), LABELS.astype(str)),
        (wm.SVC(kernel="linear", probability=True), LABELS > 5),
        (wm.SVC(kernel="sigmoid", coef0=-0.5), LABELS % 2),
        (wm.NuSVC(nu=0.3, kernel="poly", coef0=1, break_ties=True), LABELS),
        (wm.SVC(multi_class="ovr", probability=True), LABELS),
        (wm.SVR(), QUANTITY),
        (wm.SVR(epsilon=100), QUANTITY),
        (wm.OneClassSVM(nu=0.2), None),
        (wm.LinearSVC(), LABELS),
        (wm.LinearSVR(), QUANTITY),
        (wm.SVRCV(Cs=[1], gammas=[0.3]), QUANTITY),
    ],
    ids=lambda value: type(value).__name__,
)
def test_onnx_runtime_reproduces_estimators(model, y, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    assert_reproduced(run_onnx(model.fit(X, y), tmp_path, {"X": rows}), model, rows)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_onnx_of_sparse_rows_stays_small(kernel, tmp_path):
    rows = sp.random_array((60, 3000), density=0.01, rng=0, format="csr")
    model = wm.SVC(kernel=kernel, probability=True).fit(rows, LABELS)
    assert_reproduced(run_onnx(model, tmp_path, {"X": rows.toarray()}), model, rows)
    assert (tmp_path / "model.onnx").stat().st_size < 130_000


def test_onnx_of_a_class_without_support_vectors(tmp_path):
    header = "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 3\ntotal_sv 2\nrho 0.1 0.2 -0.3\nlabel 1 2 3\n"
    (tmp_path / "model").write_text(header + "nr_sv 1 0 1\nSV\n0 1 1:1 4:1\n-1 0 2:1\n")
    model = wm.load(tmp_path / "model")
    assert_reproduced(run_onnx(model, tmp_path, {"X": X}), model, X)


def test_onnx_keeps_its_digits_far_from_the_origin(tmp_path):
    model = wm.SVC(gamma=0.3).fit(sp.csr_array(X + 1e7), LABELS)
    assert_reproduced(run_onnx(model, tmp_path, {"X": X + 1e7}), model, X + 1e7)


@pytest.mark.filterwarnings("ignore:.*training")
@pytest.mark.parametrize("options", [{"target": "size", "C": 4}, {"target": "price", "C": 4}, {"task": "one-class"}])
def test_onnx_holds_imputation_scaling_and_categories(options, tmp_path):
    model = wm.TableModel(gamma=0.2, **options).fit(TABLE)
    rows = TABLE.with_columns(city=pl.Series(["Oslo", "LYON", "北京", "São Paulo", None] * 12))
    inputs = {column.name: rows[column.name] for column in model.columns_}
    inputs = {name: (c.fill_null("") if c.dtype == pl.String else c).to_numpy() for name, c in inputs.items()}
    assert_reproduced(run_onnx(model, tmp_path, inputs), model, rows)


def test_onnx_of_an_svmlight_model(tmp_path):
    model = wm.TableModel(**PINNED).fit(path := write_svmlight(tmp_path / "rows", X * [1, 0, 5, 1], LABELS))
    assert_reproduced(run_onnx(model, tmp_path, {"X": X * [1, 0, 5, 1]}), model, path)


def test_libsvm_holds_unscaled_numbers_and_the_targets_units(tmp_path):
    frame = pl.DataFrame(X).with_columns(y=QUANTITY * 100 + 5)
    wm.export(model := wm.TableModel("y", scaler="none", **PINNED).fit(frame), tmp_path / "model", "libsvm")
    np.testing.assert_allclose(wm.load(tmp_path / "model").predict(X), model.predict(frame))


@pytest.mark.parametrize(
    ("fit", "to", "message"),
    [
        (lambda: wm.TableModel("size", drop=["note"], **PINNED).fit(orders()), "onnx", "date features of .*'placed'"),
        (lambda: wm.TableModel("size", drop=["placed"], **PINNED).fit(orders()), "onnx", "text features of .*'note'"),
        (lambda: wm.SVC(kernel="precomputed").fit(X @ X.T, LABELS), "onnx", "built-in kernels"),
        (lambda: wm.TableModel("size", columns=["price"], **PINNED).fit(TABLE), "libsvm", "scaling of 'price'"),
        (lambda: wm.TableModel("price", scaler="none", **PINNED).fit(TABLE), "libsvm", "missing values of 'weight'"),
        (lambda: wm.SVC().fit(X, LABELS.astype(str)), "libsvm", "labels are integers"),
        (lambda: wm.SVC(multi_class="ovr").fit(X, LABELS), "libsvm", "one-vs-rest"),
    ],
)
def test_an_export_that_would_lose_something_stops(fit, to, message, tmp_path):
    if to == "onnx":
        pytest.importorskip("onnx")
    with pytest.raises(ValueError, match=message):
        wm.export(fit(), tmp_path / "model", to)
    assert not [*tmp_path.iterdir()]

"""The GPU's operator. Its logic runs on PyTorch's CPU device, and on a GPU too where there is one."""

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, data_for, gram
from widemargin import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, load, save
from widemargin._cli.main import main
from widemargin._compute.threads import Team
from widemargin._kernels.formula import Kernel
from widemargin._kernels.operator import DOUBLE, SINGLE

torch = pytest.importorskip("torch")
gpu = pytest.importorskip("widemargin._kernels.device")
KERNELS = [Kernel("rbf", 0.5), Kernel("poly", 0.5, 1.0, 3), Kernel("sigmoid", 0.1, -0.5)]


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    """The device that ``device="cuda"`` then stands for."""
    if request.param == "cpu":
        monkeypatch.setattr(gpu, "device_named", lambda name: torch.device("cpu"))
        monkeypatch.setattr(gpu, "_compiled_sums", lambda: gpu._narrow_sums)  # compiling takes too long for a test
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(request.param)


def check_operator(operator, K, dtype):
    random = np.random.default_rng(0)
    rows, columns, weights = random.permutation(len(K))[:170], random.permutation(len(K))[:90], random.normal(size=90)
    expected, out = K[np.ix_(rows, columns)], np.zeros((170, 120), dtype)
    operator.fill(out, 5, rows, columns, Team(1))
    np.testing.assert_allclose(out[:, 5:95], expected, atol=np.abs(K).max() * (1e-5 if dtype == SINGLE else 1e-9))
    product = operator.times(rows, columns, weights, dtype, Team(1))
    assert (np.abs(product.values - expected @ weights) <= product.error).all()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE], ids=str)
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_tiles_equal_the_naive_kernel_within_their_bound(device, monkeypatch, kernel, dtype, fused):
    monkeypatch.setattr(gpu, "_TILE", 500)
    monkeypatch.setattr(gpu, "_COLUMNS", 40)
    X = blobs(200, features=5)[0] + 1000 * (kernel.name == "rbf")
    operator = gpu.DeviceKernel(X, kernel, Team(1), device)
    operator._fused = fused
    check_operator(operator, gram(X, X, kernel.name, kernel.gamma, kernel.coef0), dtype)


@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE], ids=str)
@pytest.mark.parametrize("form", ["sparse", "distant", "float32"])
def test_other_rows(device, form, dtype):
    X = blobs(200, features=40, gap=0)[0] * (np.random.default_rng(0).random((200, 40)) < 0.1)
    X[100:] += 1e4 * (form == "distant")
    X = sp.csr_matrix(X) if form == "sparse" else X.astype(np.float32) if form == "float32" else X
    check_operator(gpu.DeviceKernel(X, KERNELS[0], Team(1), device), gram(X, X), dtype)


def test_reduced_precision_settings_do_not_reach_the_products(device):
    X = blobs(200, features=40)[0] / 4
    torch.set_float32_matmul_precision("medium")
    try:
        operator = gpu.DeviceKernel(X, KERNELS[0], Team(1), device)
        assert operator._precision(SINGLE) == torch.float64
        check_operator(operator, gram(X, X), SINGLE)
    finally:
        torch.set_float32_matmul_precision("highest")
    with torch.autocast(device.type):
        check_operator(gpu.DeviceKernel(X, KERNELS[0], Team(1), device), gram(X, X), SINGLE)


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_fits_reach_the_optimum(device, monkeypatch, estimator):
    times, calls = gpu.DeviceKernel.times, []
    monkeypatch.setattr(gpu.DeviceKernel, "times", lambda *arguments: calls.append(1) or times(*arguments))
    X, y = data_for(estimator, rows=2400, features=3)
    model = estimator(device="cuda").fit(X, y)
    assert calls
    assert kkt_gap(model, X, y) <= model.kkt_gap_ + 1e-9 <= model.tol


def test_a_tuned_model_predicts_without_the_device(device, monkeypatch, tmp_path):
    X, y = blobs(150, classes=3)
    grid = {"Cs": [0.1, 10], "gammas": [0.1, 1]}
    local, tuned = SVCCV(**grid).fit(X, y), SVCCV(**grid, device="cuda").fit(X, y)
    np.testing.assert_allclose(tuned.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"], atol=0.01)
    save(tuned, tmp_path / "model.wm")
    monkeypatch.delattr(gpu, "device_named")
    loaded = load(tmp_path / "model.wm")
    assert loaded.device == loaded.best_estimator_.device == "cuda"
    np.testing.assert_allclose(loaded.decision_function(X), local.decision_function(X), atol=0.01)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), SVCCV()], ids=str)
def test_a_missing_gpu_is_a_clear_error(monkeypatch, model):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="finds no CUDA GPU"):
        model.set_params(device="cuda").fit(*blobs())


def test_the_command_line_passes_the_device_on(device, monkeypatch, tmp_path):
    named, asked = gpu.device_named, set()
    monkeypatch.setattr(gpu, "device_named", lambda name: asked.add(name) or named(name))
    np.savetxt(tmp_path / "rows.csv", np.column_stack(blobs(gap=4)), delimiter=",", header="a,b,y", comments="")
    options = ["-t", "y", "-C", "1", "--gamma", "1", "-q", "--device", "cuda:0", "-o", str(tmp_path / "model.wm")]
    assert not main(["train", str(tmp_path / "rows.csv"), *options])
    assert asked == {"cuda:0"}
    assert load(tmp_path / "model.wm").estimator_.device == "cpu"


def test_bad_requests_are_named():
    with pytest.raises(ValueError, match="'cpu', 'cuda' or 'cuda:N'"):
        SVC(device="gpu").fit(*blobs())
    with pytest.raises(ValueError, match="needs a built-in kernel"):
        SVC(kernel=gram, device="cuda").fit(*blobs())

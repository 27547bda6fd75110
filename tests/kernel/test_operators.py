"""The tile loops against naive kernels. ``test_runtime`` repeats this file at the narrower vector widths."""

import numpy as np
import pytest
import scipy.sparse as sp

from tests.kernel.truth import gram
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.deferred import need_all
from widemargin._kernels.dense import DenseRows, DistantRows
from widemargin._kernels.formula import Kernel
from widemargin._kernels.lattice import CYCLES, MOST_FEATURES, BitRows, ByteRows
from widemargin._kernels.operator import DOUBLE, SINGLE
from widemargin._kernels.sparse import SparseRows
from widemargin._solvers.dual.block import Block

KERNELS = [Kernel("rbf", 0.05), Kernel("linear"), Kernel("poly", 0.1, 1.0, 5), Kernel("sigmoid", 0.05, -0.3)]


def _text_like(rows, features):
    """Common features, rare ones, a nearly full one, and an empty row."""
    random = np.random.default_rng(0)
    X = random.random((rows, features)) * (random.random((rows, features)) < 6 / (6 + np.arange(features)) ** 1.1)
    X[:, 5], X[7] = 3 + random.random(rows), 0
    return sp.csr_array(X)


def _pixels():
    return np.random.default_rng(0).integers(256, size=(300, 41)) / 255


def _check(X, kernel, layout, dtype):
    operator, random = ComputedKernel(X, kernel, Team(2), lattice=True), np.random.default_rng(1)
    assert type(operator.rows) is layout
    rows, columns = random.permutation(X.shape[0])[:157], random.integers(X.shape[0], size=2100)
    X = X.astype(np.float64)
    exact = gram(X[rows], X, kernel.name, kernel.gamma, kernel.coef0, kernel.degree)[:, columns]
    K = np.full((len(rows), 2128), np.nan, dtype)
    operator.fill(K, 5, rows, columns, Team(2))
    assert np.isnan(K[:, :5]).all()
    assert np.abs(K[:, 5:2105] - exact).max() <= 300 * np.finfo(dtype).eps * np.abs(exact).max()

    weights = random.standard_normal(len(columns))
    product = operator.times(rows, columns, weights, dtype, Team(2))
    assert (np.abs(product.values - exact @ weights) <= product.error + 1e-15).all()
    assert product.error.max() < 1e-4 * (np.abs(exact) @ np.abs(weights)).max()


@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
class TestValuesAndTheirErrorBounds:
    @pytest.mark.parametrize("features", [1, 7, 130])
    def test_dense(self, kernel, dtype, features):
        X = np.random.default_rng(0).standard_normal((300, features)) / np.sqrt(1 + features / 10)
        _check(X, kernel, DenseRows, dtype)

    def test_sparse(self, kernel, dtype):
        _check(_text_like(300, 900), kernel, SparseRows, dtype)

    @pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
    def test_bits(self, kernel, dtype, form):
        _check(form(0.3 * (np.random.default_rng(0).random((300, 77)) < 0.4)), kernel, BitRows, dtype)

    @pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
    def test_bytes(self, kernel, dtype, form):
        _check(form(_pixels()), kernel, ByteRows if np.isfinite(CYCLES[False]) else DenseRows, dtype)

    def test_pixels_rounded_to_float32(self, kernel, dtype):
        _check(_pixels().astype(np.float32), kernel, ByteRows if np.isfinite(CYCLES[False]) else DenseRows, dtype)


@pytest.mark.parametrize("stray", [0.5 / 255, 256 / 255, -1 / 255, 1 + 1e-13, 1e30])
def test_one_entry_off_the_lattice_is_not_rounded_to_it(stray):
    X = _pixels()
    X[298, 40] = stray  # in no sample
    assert not isinstance(ComputedKernel(X, KERNELS[0], Team(2), lattice=True).rows, ByteRows)


def test_the_longest_rows_of_bytes_do_not_overflow():
    X = np.ones((300, MOST_FEATURES))
    X[::2], X[0, 0] = 0, 1 / 255
    for kernel in Kernel("rbf", 1e-4), Kernel("poly", 1e-4, 1.0, 2):
        K = np.empty((8, 16))
        ComputedKernel(X, kernel, Team(1), lattice=True).fill(K, 0, np.arange(8), np.arange(8), Team(1))
        np.testing.assert_allclose(K[:, :8], gram(X[:8], X[:8], kernel.name, 1e-4, 1.0, 2), rtol=1e-11)


@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_dense_rows_wider_than_one_band(dtype):
    _check(np.random.default_rng(0).standard_normal((300, 2100)) / 15, KERNELS[0], DenseRows, dtype)


def test_dense_rows_that_are_mostly_zero_take_the_sparse_path():
    _check(_text_like(1100, 300).toarray(), KERNELS[0], SparseRows, DOUBLE)


def test_rows_far_apart_keep_their_distances():
    X = np.random.default_rng(0).standard_normal((300, 3)) + 1e7 * (np.arange(300) % 3)[:, None]
    operator, K = ComputedKernel(X, Kernel("rbf", 0.5), Team(1)), np.empty((300, 320))
    assert type(operator.rows) is DistantRows
    operator.fill(K, 0, np.arange(300), np.arange(300), Team(1))
    np.testing.assert_allclose(K[:, :300], gram(X, X), atol=1e-8)


def test_half_of_a_costly_square_gives_the_whole_product():
    X, rows = np.random.default_rng(0).standard_normal((700, 150)), np.arange(700)[::-1].copy()
    weights = np.random.default_rng(1).standard_normal(700)
    got = ComputedKernel(X, Kernel("rbf", 0.004), Team(2)).square_times(rows, weights, Team(2))
    np.testing.assert_allclose(got, gram(X[rows], X[rows], gamma=0.004) @ weights, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("count", [1, 97, 211])
def test_deferred_rows_are_the_rows_of_k(kernel, count):
    X, rows = np.random.default_rng(0).standard_normal((300, 7)), np.arange(299, 299 - count, -1)
    block = Block(ComputedKernel(X, kernel, Team(1)), count, SINGLE)
    block.load(rows[:0], rows, Team(1), may_defer=True)
    exact = gram(X[rows], X[rows], kernel.name, kernel.gamma, kernel.coef0, kernel.degree)
    close = {"rtol": 0, "atol": 1e-5 * np.abs(exact).max()}
    np.testing.assert_allclose(block.K.diagonal(), exact.diagonal(), **close)
    need_all(block.deferred, block.K.reshape(-1), block.K.shape[1], np.arange(0, count, 2))
    np.testing.assert_allclose(block.K[::2, :count], exact[::2], **close)
    assert block.deferred.waiting[1::2].all()

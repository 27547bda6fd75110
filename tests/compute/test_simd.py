import numpy as np
import pytest

from widemargin._compute.jit import jit
from widemargin._compute.simd import exp2, lanes, load, store, tanh


@jit
def _both(x, powers, tangents):
    for at in range(0, len(x), lanes(x)):
        store(powers, at, exp2(load(x, at)))
        store(tangents, at, tanh(load(x, at)))


def _ulps(got, exact):
    return np.max(np.abs(got - exact) / np.spacing(np.abs(exact).astype(got.dtype)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_and_tanh_are_within_a_few_ulps(dtype):
    x = np.concatenate([np.linspace(-59, 50, 32_000), np.geomspace(1e-12, 1, 1600)]).astype(dtype)
    powers, tangents = np.empty_like(x), np.empty_like(x)
    _both(x, powers, tangents)
    assert _ulps(powers, np.exp2(x.astype(np.longdouble))) <= 2
    assert _ulps(tangents, np.tanh(x.astype(np.longdouble))) <= 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_arguments_saturate(dtype):
    x = np.tile(np.array([-np.inf, -1e30, -2000, np.nan], dtype), 4)
    powers, tangents = np.empty_like(x), np.empty_like(x)
    _both(x, powers, tangents)
    assert ((powers >= 0) & (powers < 1e-17)).all()
    assert (tangents[~np.isnan(x)] == -1).all()

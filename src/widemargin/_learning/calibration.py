"""Probabilities from scores: Platt's sigmoid for each task, then coupling across the classes."""

import math

import numpy as np
from scipy.special import expit

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.matrices import product

FOLDS = 5
_LEAST_SLOPE = 1e-6


def deal_rows(strata: Ints, folds: int, seed: int) -> Ints:
    """A fold for each row, at random, with each stratum spread evenly."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    places = np.empty(len(strata), np.int64)
    places[shuffled[strata[shuffled].argsort(kind="stable")]] = np.arange(len(strata)) % folds
    return places


def deal_folds(labels: Ints, seed: int) -> Ints:
    """Calibration folds. A class with too few rows to spare any gets -1: it is never held out."""
    folds = deal_rows(labels, FOLDS, seed)
    folds[np.bincount(labels)[labels] < FOLDS] = -1
    return folds


@inner
def _cross_entropy(
    scores: Floats, y: Floats, weights: Floats, high: float, low: float, slope: float, offset: float
) -> tuple[float, float, float, float, float, float]:
    """The loss against the targets ``high`` and ``low``, with its gradient and Hessian in (slope, offset)."""
    loss = by_slope = by_offset = h11 = h12 = h22 = 0.0
    for i in range(len(y)):
        score, target = scores[i], high if y[i] > 0 else low
        z = slope * score + offset
        tail = math.exp(-abs(z))
        loss += weights[i] * (math.log1p(tail) + (z if z > 0 else 0.0) - target * z)
        error = weights[i] * ((1.0 if z > 0 else tail) / (1 + tail) - target)
        bend = weights[i] * tail / (1 + tail) ** 2
        by_slope, by_offset = by_slope + error * score, by_offset + error
        h11, h12, h22 = h11 + bend * score * score, h12 + bend * score, h22 + bend
    return loss, by_slope, by_offset, h11, h12, h22


@jit
def _fit_sigmoids(scores: Floats, y: Floats, weights: Floats, starts: Ints, out: Floats) -> None:
    for task in range(len(out)):
        rows = slice(starts[task], starts[task + 1])
        s, signs, w = scores[rows], y[rows], weights[rows]
        positive = total = 0.0
        for i in range(len(w)):
            positive, total = positive + w[i] * (signs[i] > 0), total + w[i]
        if not total:
            out[task, 0], out[task, 1] = 1.0, 0.0
            continue
        per_row = min(1.0, total / len(w))  # weights that were normalised still stand for a row each
        high, low = 1 - 1 / (positive / per_row + 2), 1 / ((total - positive) / per_row + 2)
        mean = (positive * high + (total - positive) * low) / total
        slope, offset = 0.0, math.log(mean / (1 - mean))
        loss, g1, g2, h11, h12, h22 = _cross_entropy(s, signs, w, high, low, slope, offset)
        # The loss is convex, so if it does not fall as the slope leaves zero, no positive slope is better.
        for _ in range(100 if g1 < 0 else 0):
            h11, h22 = h11 * (1 + 1e-10) + 1e-100, h22 * (1 + 1e-10) + 1e-100
            determinant = h11 * h22 - h12 * h12
            d1, d2 = (h12 * g2 - h22 * g1) / determinant, (h12 * g1 - h11 * g2) / determinant
            promise, length = -(g1 * d1 + g2 * d2), 1.0
            if not promise > 1e-9 * total:
                break
            trial = _cross_entropy(s, signs, w, high, low, slope + d1, offset + d2)
            while trial[0] > loss - 1e-4 * length * promise and length > 1e-9:
                length /= 2
                trial = _cross_entropy(s, signs, w, high, low, slope + length * d1, offset + length * d2)
            slope, offset = slope + length * d1, offset + length * d2
            loss, g1, g2, h11, h12, h22 = trial
        out[task, 0], out[task, 1] = max(slope, _LEAST_SLOPE), offset


def fit_sigmoids(scores: Floats, y: Floats, weights: Floats, starts: Ints) -> Floats:
    """For each stacked task, the (slope, offset) of P(y = +1) = expit(slope x score + offset), with slope > 0.

    Newton's method on Platt's smoothed targets.
    """
    out = np.empty((len(starts) - 1, 2))
    _fit_sigmoids(scores, y, weights, starts, out)
    return out


def probabilities(scores: Floats, sigmoids: Floats, classes: int, pairwise: bool) -> Floats:
    logits = scores * sigmoids[:, 0] + sigmoids[:, 1]
    if classes == 2:
        return expit(logits * [-1.0, 1.0])
    chances = np.clip(expit(logits), 1e-7, 1 - 1e-7)
    return _couple(chances, classes) if pairwise else chances / chances.sum(axis=1, keepdims=True)


def _couple(chances: Floats, classes: int) -> Floats:
    """The p that minimises the sum of (r_ji p_i - r_ij p_j)^2, r_ij being the chance that i beats j.

    This is the second method of Wu, Lin and Weng (JMLR 2004), solved directly.
    """
    p = np.empty((len(chances), classes))
    _solve_couplings(chances, np.empty((classes, classes)), p)
    p = np.maximum(p, 1e-300)
    return p / p.sum(axis=1, keepdims=True)


@jit
def _solve_couplings(chances: Floats, Q: Floats, out: Floats) -> None:
    """For each row, solve (Q + 1) p = 1 by Cholesky's method, in Q's lower triangle.

    p sums to 1, so adding 1 to every entry of Q changes no minimiser, and it makes Q definite.
    """
    classes = len(Q)
    for row in range(len(out)):
        p, pair = out[row], 0
        for i in range(classes):
            Q[i, i] = 1.0
        for i in range(classes):
            for j in range(i + 1, classes):
                r = chances[row, pair]
                Q[i, i], Q[j, j], Q[j, i] = Q[i, i] + (1 - r) ** 2, Q[j, j] + r**2, 1 - r * (1 - r)
                pair += 1
        for i in range(classes):  # a column at a time, since its entries do not wait for each other
            done = Q[i, :i]
            Q[i, i] = 1 / math.sqrt(Q[i, i] - product(done, done))
            p[i] = (1 - product(done, p)) * Q[i, i]
            for j in range(i + 1, classes):
                Q[j, i] = (Q[j, i] - product(done, Q[j])) * Q[i, i]
        for i in range(classes - 1, -1, -1):
            p[i] *= Q[i, i]
            for j in range(i):
                p[j] -= Q[i, j] * p[i]

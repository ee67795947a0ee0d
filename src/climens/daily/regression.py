"""The fine anomalies inside one coarse cell, from the coarse anomalies around it.

    fine = a + b . x + k(x, Z) c + residual

The second term is a ridge regression. The third is an NNGP with one hidden layer, which is
represented by its values at a few training days Z, so that the cost is linear in the days.
"""

import numpy as np
from numpy.typing import NDArray

from climens.daily.days import Indices, Values
from climens.kernels.nngp import relu_covariance
from climens.runtime.job import spans

ANCHORS = 24
"""Training days at which the NNGP is represented."""
_RIDGE = 1e-3  # for each training day
_NOISE = 1.0  # the residuals' variance over the NNGP's
_WEIGHT_VARIANCE, _BIAS_VARIANCE = 2.0, 0.5
_ROUNDING = 1e-5  # of a sum of squares in single precision
_DAYS_AT_ONCE = 2048


def _nngp(anchors: Values, patterns: Values) -> NDArray[np.float64]:
    """The covariance (anchors, days) of patterns that are (cells, anchors) and (cells, days)."""
    inner = (anchors.T @ patterns).astype(np.float64) / len(anchors)
    left, right = (np.mean(x * x, axis=0).astype(np.float64) for x in (anchors, patterns))
    return relu_covariance(inner, left, right, _WEIGHT_VARIANCE, _BIAS_VARIANCE, 1, False)[0]


def _features(anchors: Values, patterns: Values) -> Values:
    """A constant, the pattern, and its covariance with each anchor: (features, days)."""
    linear, days = 1 + len(patterns), patterns.shape[1]
    features = np.empty((linear + anchors.shape[1], days), np.float32)
    features[0], features[1:linear] = 1, patterns
    for span in spans(days, _DAYS_AT_ONCE):
        features[linear:, span] = _nngp(anchors, patterns[:, span])
    return features


class FineRegression:
    """From the observed and the model's coarse anomalies around a cell, (cells, days), no gaps."""

    def __init__(self, observed: Values, model: Values) -> None:
        scale = 1 / (np.sqrt(np.mean(observed**2)) or np.float32(1))
        linear, days = 1 + len(observed), observed.shape[1]
        evenly = ((np.arange(ANCHORS) + 0.5) / ANCHORS * days).astype(np.intp)
        anchors = scale * observed[:, np.argsort(observed[0])[evenly]]
        self._observed, self._model = (_features(anchors, scale * x) for x in (observed, model))
        self._gram = (self._observed @ self._observed.T).astype(np.float64)
        self._penalty = np.diag(_ROUNDING * np.diag(self._gram))
        self._penalty[1:linear, 1:linear] += _RIDGE * days * np.eye(linear - 1)
        self._penalty[linear:, linear:] += _NOISE * _nngp(anchors, anchors)

    def predict(self, fine: Values, month: Indices) -> tuple[Values, Values]:
        """From observed fine anomalies (cells, days): the model's, and the observed residuals.

        The residuals are enlarged to what they would be had their day been left out. Where a
        day was not observed, another day of its calendar `month` lends one.
        """
        gaps = np.isnan(fine)
        products = (np.where(gaps, 0, fine) @ self._observed.T).astype(np.float64)
        inverse = np.linalg.inv(self._gram + self._penalty)
        weights = products @ inverse
        gappy = np.flatnonzero(gaps.any(axis=1))
        for cell in gappy:
            absent = self._observed[:, gaps[cell]]
            gram = self._gram - absent @ absent.T
            weights[cell] = np.linalg.solve(gram + self._penalty, products[cell])
        slopes = weights.astype(np.float32)
        leverage = np.sum(inverse * self._gram) / fine.shape[1]
        residuals = fine.copy()
        residuals -= slopes @ self._observed
        residuals /= np.float32(1 - leverage)
        for cell in gappy:
            _fill_from_month(residuals[cell], month)
        return slopes @ self._model, residuals


def _fill_from_month(residuals: Values, month: Indices) -> None:
    gaps = np.isnan(residuals)
    for one in np.unique(month[gaps]):
        wanted = gaps & (month == one)
        residuals[wanted] = np.resize(residuals[~gaps & (month == one)], wanted.sum())

"""Giving the model's coarse weather the observed coherence in space and persistence in time.

Each correction is learned from the odd training years and tried on the even ones, and the other
way round. That sets the strength at which it is used, which may be none.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.daily.days import Values

type Array = NDArray[np.float64]

STRENGTHS = np.linspace(0, 1, 11)
_NUGGET = 1e-3  # of the mean variance, so that no direction is magnified without limit
_TAPS = np.linspace(-0.25, 0.4, 131)
_TINY = 1e-12


class DailyAnomalies(NamedTuple):
    """Daily anomalies (cells, days) with NaN for gaps, and the days' order and years."""

    values: Values
    follows: NDArray[np.bool_]
    years: NDArray[np.int64]

    def halves(self) -> list[DailyAnomalies]:
        """The odd and the even years."""
        follows = self.follows & (np.diff(self.years, prepend=0) == 0)
        picks = (self.years % 2 == parity for parity in (0, 1))
        return [
            DailyAnomalies(self.values.compress(p, axis=1), follows[p], self.years[p])
            for p in picks
        ]


@dataclass(frozen=True, eq=False)
class Correction:
    """A filter (tap, 1, tap) in time for each cell, after a linear map across cells."""

    colouring: Values
    taps: Values
    gains: Values
    """Restore the variance that the filter changes."""
    strengths: tuple[float, float]
    """Of the corrections of coherence and of persistence."""

    def apply(self, anomalies: Values, follows: NDArray[np.bool_]) -> Values:
        """Correct (cells, days), which has no gaps."""
        coloured = self.colouring @ anomalies
        before, after = np.roll(coloured, 1, axis=1), np.roll(coloured, -1, axis=1)
        first, last = ~follows, ~np.roll(follows, -1)
        before[:, first], after[:, last] = after[:, first], before[:, last]
        return self.gains[:, None] * (coloured + self.taps[:, None] * (before + after))


def learn_correction(observed: DailyAnomalies, model: DailyAnomalies) -> Correction:
    """From the observations, and the model adjusted to them, in the training years."""
    seen, simulated = observed.halves(), model.halves()
    colouring, coherence = _colouring(
        [_covariance(half.values) for half in seen],
        [_covariance(half.values) for half in simulated],
    )
    coloured = [half._replace(values=colouring @ np.nan_to_num(half.values)) for half in simulated]
    taps, gains, persistence = _filter(
        [_autocorrelations(half) for half in seen], [_autocorrelations(half) for half in coloured]
    )
    return Correction(colouring, taps, gains, (coherence, persistence))


def _best_strength(errors: Array) -> float:
    """For all the years, from the errors of half of them.

    The best strength is signal / (signal + noise), and twice the years have half the noise.
    """
    half = float(STRENGTHS[errors.argmin()])
    return 2 * half / (1 + half)


def _covariance(values: Values) -> Array:
    """Between cells, from the days on which both have a value."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    if known.all():
        return (filled @ filled.T).astype(np.float64) / values.shape[1]
    present = known.astype(np.float32)
    return (filled @ filled.T).astype(np.float64) / np.maximum(present @ present.T, 1)


def _power(matrix: Array, exponent: float, least: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, least) ** exponent) @ vectors.T


def _transport(source: Array, target: Array) -> Array:
    """The linear map that moves the data least in turning one covariance into the other."""
    nugget = _NUGGET * np.mean(np.diag(target)) + _TINY
    source, target = (matrix + nugget * np.eye(len(matrix)) for matrix in (source, target))
    root = _power(source, 0.5, nugget)
    inverse = np.linalg.inv(root)
    return inverse @ _power(root @ target @ root, 0.5, nugget**2) @ inverse


def _dissimilarity(covariance: Array) -> Array:
    """log(1 - correlation): as sensitive to the roughness of neighbours as to distant links."""
    spread = np.sqrt(np.diag(covariance) + _TINY)
    return np.log(np.maximum(1 - covariance / np.outer(spread, spread), 1e-4))


def _colouring(observed: list[Array], model: list[Array]) -> tuple[Values, float]:
    """The map across cells, and its strength, from the covariances of the two halves."""
    identity = np.eye(len(observed[0]))
    errors = np.zeros(STRENGTHS.size)
    for learned, tried in ((0, 1), (1, 0)):
        step = _transport(model[learned], observed[learned]) - identity
        cross = step @ model[tried]
        square, wanted = cross @ step, _dissimilarity(observed[tried])
        for k, strength in enumerate(STRENGTHS):
            found = model[tried] + strength * (cross + cross.T) + strength**2 * square
            errors[k] += np.mean((_dissimilarity(found) - wanted) ** 2)
    best = _best_strength(errors)
    step = _transport(np.mean(model, axis=0), np.mean(observed, axis=0)) - identity
    return (identity + best * step).astype(np.float32), best


def _autocorrelations(anomalies: DailyAnomalies) -> Array:
    """At lags of 1, 2 and 3 days, (3, cells)."""
    known = ~np.isnan(anomalies.values)
    values, stretch = np.where(known, anomalies.values, 0), np.cumsum(~anomalies.follows)
    moments = []
    for lag in range(4):
        early, late = slice(0, stretch.size - lag), slice(lag, None)
        joined = stretch[early] == stretch[late]
        pairs = np.count_nonzero(known[:, early] & known[:, late] & joined, axis=1)
        products = np.einsum("ct,ct->c", values[:, early] * joined, values[:, late])
        moments.append(products / np.maximum(pairs, 1))
    return np.array(moments[1:]) / (moments[0] + _TINY)


def _filtered(correlations: Array, taps: Array) -> tuple[Array, Array]:
    """The lag-1 correlation after the filter, and the factor by which the variance changes."""
    one, two, three = correlations
    variance = np.maximum(1 + 2 * taps**2 * (1 + two) + 4 * taps * one, 0.01)
    covariance = one * (1 + 3 * taps**2) + 2 * taps * (1 + two) + taps**2 * three
    return covariance / variance, variance


def _taps(observed: Array, model: Array) -> Array:
    """For each cell, the tap that gives the model the observed lag-1 correlation."""
    found, _ = _filtered(model, _TAPS[:, None])
    return _TAPS[np.abs(found - observed[0]).argmin(axis=0)]


def _filter(observed: list[Array], model: list[Array]) -> tuple[Values, Values, float]:
    """The taps, the gains and the strength, from the autocorrelations of the two halves."""
    errors = np.zeros(STRENGTHS.size)
    for learned, tried in ((0, 1), (1, 0)):
        taps = STRENGTHS[:, None] * _taps(observed[learned], model[learned])
        errors += np.mean((_filtered(model[tried], taps)[0] - observed[tried][0]) ** 2, axis=1)
    best, simulated = _best_strength(errors), np.mean(model, axis=0)
    taps = best * _taps(np.mean(observed, axis=0), simulated)
    gains = _filtered(simulated, taps)[1] ** -0.5
    return taps.astype(np.float32), gains.astype(np.float32), best

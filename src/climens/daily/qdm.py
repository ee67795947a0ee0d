"""Quantile delta mapping (Cannon et al. 2015, doi:10.1175/JCLI-D-14-00754.1), on plain arrays.

Series are (cells, days), with NaN for gaps. Tables are (cells, windows, 12 months, levels), with
NaN for a month that has too few values.
"""

from collections.abc import Sequence

import numpy as np

from climens.daily.days import Days, Values
from climens.daily.treatment import Treatment
from climens.kernels import quantile_mapping as kernels

PROBABILITIES = (1 - np.cos(np.pi * (np.arange(kernels.LEVELS) + 2.5) / (kernels.LEVELS + 4))) / 2
"""From 0.003 to 0.997, closest together in the tails."""
_SHARES = np.diff(np.r_[0, (PROBABILITIES[1:] + PROBABILITIES[:-1]) / 2, 1]).astype(np.float32)
LEAST_YEARS = 5
LEAST_TRAINING_DAYS = 25 * LEAST_YEARS
"""In each calendar month, over all the training years."""
_LEAST_DAYS = 10


def quantiles(runs: Sequence[tuple[Values, Days]], least: int = _LEAST_DAYS) -> Values:
    """The table of one series, or of several runs together, which must have as many windows."""
    cells, windows = len(runs[0][0]), len(runs[0][1].windows)
    tables = np.full((windows, 12, cells, kernels.LEVELS), np.nan, np.float32)
    for node in {node for _, days in runs for node in days.stretches}:
        pieces = []
        for series, days in runs:
            if (edges := days.stretches.get(node)) is not None:
                pieces.append(np.empty((cells, np.diff(edges).sum()), np.float32))
                kernels.copy_stretches(series, edges, pieces[-1])
        sample = np.concatenate(pieces, axis=1) if pieces[1:] else pieces[0]
        sample.sort(axis=1)
        kernels.read_quantiles(sample, PROBABILITIES, least, tables[node])
    return np.ascontiguousarray(tables.transpose(2, 0, 1, 3))


def means(tables: Values) -> Values:
    """The mean of each distribution, (cells, windows, 12)."""
    return np.einsum("cwmk,k->cwm", tables, _SHARES)


def target_quantiles(observed: Values, past: Values, future: Values, how: Treatment) -> Values:
    """The observed quantiles after the model's change in each of them."""
    target = how.changed(observed, past, future)
    if how.change != "rain":
        return target
    # Ratios of quantiles do not keep the ratio of the means, which a water budget needs.
    wanted = how.changed(*(means(np.maximum(q, 0)) for q in (observed, past, future)))
    factor = (wanted + np.float32(1e-6)) / (means(target) + np.float32(1e-6))
    has_rained = (observed[..., -1] > 0).any(axis=(1, 2), keepdims=True)
    return np.asarray(target * (np.clip(factor, 0.5, 2) * has_rained)[..., None], np.float32)


def mapped(series: Values, days: Days, source: Values, target: Values, how: Treatment) -> Values:
    """Each day's value in `target` at its probability in `source`. It overwrites `series`."""
    kernels.map_quantiles(series, source, target, *days.blend, how.limits)
    return series


def wettest(series: Values, days: Days, source: Values, target: Values, how: Treatment) -> Values:
    """About the most rain (cells, days) that `mapped` would give at each day's time of year."""
    months, starts = np.unique(days.timeline.months, return_index=True)
    by_month, peaks = np.fmax.reduceat(series, starts, axis=1), np.zeros((len(series), 1, 12))
    for month in np.unique(months % 12):
        peaks[:, 0, month] = np.fmax.reduce(by_month[:, months % 12 == month], axis=1)
    last, mapped_last = source[..., -1], target[..., -1]
    slope = np.minimum(how.limits[3], mapped_last / np.maximum(last, 1e-30))
    return add_cycle(np.zeros_like(series), days, mapped_last + slope * np.maximum(peaks - last, 0))


def add_cycle(series: Values, days: Days, monthly: Values) -> Values:
    """Add values for each (cell, window, month), interpolated to the days, in place."""
    kernels.add_blended(series, np.ascontiguousarray(monthly, np.float32), *days.blend)
    return series

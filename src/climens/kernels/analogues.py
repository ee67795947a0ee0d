"""Observed days that resemble a model's, and the fine-scale fields that they lend."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel

Values = NDArray[np.float32]
Indices = NDArray[np.intp]

_LONGEST_MEMORY = 0.95


@kernel(fast=True)
def squared_distances(candidates: Values, pattern: Values, out: Values) -> None:
    """From `pattern` (components) to each column of `candidates` (components, days)."""
    out[:] = 0
    for component in range(pattern.size):
        row, own = candidates[component], pattern[component]
        for day in range(out.size):
            out[day] += (row[day] - own) * (row[day] - own)


@kernel
def nearest_days(patterns: Values, candidates: Values, nearest: Indices, distances: Values) -> None:
    """The candidates (components, days) nearest to each of `patterns` (days, components).

    `nearest` and their squared `distances` are (days, count), with the nearest first.
    """
    all_distances = np.empty(candidates.shape[1], np.float32)
    last = nearest.shape[1] - 1
    for day in range(len(patterns)):
        squared_distances(candidates, patterns[day], all_distances)
        best, least = nearest[day], distances[day]
        least[:] = np.inf
        limit = least[last]
        for candidate in range(all_distances.size):
            distance = all_distances[candidate]
            if distance < limit:
                at = last
                while at and least[at - 1] > distance:
                    best[at], least[at] = best[at - 1], least[at - 1]
                    at -= 1
                best[at], least[at] = candidate, distance
                limit = least[last]


@kernel
def keep_to_spells(
    patterns: Values,
    observed: Values,
    may_follow: NDArray[np.bool_],
    has_next: NDArray[np.bool_],
    limits: Values,
    chosen: Indices,
) -> None:
    """Replace `chosen[t]` by the day after `chosen[t - 1]`, where that is within `limits[t]`.

    `patterns` and `observed` are (days, components), and `limits` are squared distances.
    """
    for day in range(1, chosen.size):
        before = chosen[day - 1]
        if may_follow[day] and has_next[before]:
            distance = 0.0
            for component in range(patterns.shape[1]):
                distance += (patterns[day, component] - observed[before + 1, component]) ** 2
            if distance <= limits[day]:
                chosen[day] = before + 1


@kernel(fast=True)
def add_residuals(
    series: Values, residuals: Values, follows: NDArray[np.bool_], chosen: Indices, weights: Values
) -> None:
    """Add `weights[c] * residuals[c, chosen[t]]` to `series[c, t]`, but without breaks.

    Each observed day lends what was new in its residual, and the rest lingers from the day before,
    as it does in the observations. So consecutive days soon give the observed residuals themselves.
    """
    new = np.empty(residuals.shape[1], np.float32)
    for cell in range(len(series)):
        row, lent, weight = series[cell], residuals[cell], weights[cell]
        if not weight:
            continue
        lagged = square = np.float32(0)
        for day in range(np.uint64(1), np.uint64(lent.size)):
            before = lent[day - np.uint64(1)] * np.float32(follows[day])
            lagged, square = lagged + lent[day] * before, square + before * before
        memory = np.float32(min(max(float(lagged / (square + 1e-30)), 0.0), _LONGEST_MEMORY))
        new[0] = lent[0]
        for day in range(np.uint64(1), np.uint64(lent.size)):
            new[day] = lent[day] - memory * lent[day - np.uint64(1)] * np.float32(follows[day])
        residual = np.float32(0)
        for day in range(np.uint64(row.size)):
            residual = memory * residual + new[np.uint64(chosen[day])]
            row[day] += weight * residual

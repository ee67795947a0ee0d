"""The fused pass from predictions to weighted sums, maps and PIT histograms."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel
from climens.kernels.scores_cells import (
    Row,
    censored_terms,
    ensemble_terms,
    error_terms,
    normal_terms,
    rain_terms,
)

_ROWS = len(Row)
_PIECE = 512  # cells whose terms fit in the first-level cache


@kernel
def drop_missing(truth: NDArray[np.float32], values: NDArray[np.float32]) -> int:
    """Make flat `truth` NaN wherever it or `values` is not finite. Counts negative `values`."""
    negative = 0
    for i in range(truth.size):
        valid = (abs(values[i]) < np.inf) & (abs(truth[i]) < np.inf)
        truth[i] = truth[i] if valid else np.float32(np.nan)
        negative += valid & (values[i] < 0)
    return negative


@kernel(fast=True)
def weighted_sum(
    truth: NDArray[np.float32], weights: NDArray[np.float64], values: NDArray[np.float64]
) -> float:
    """Over the cells where `truth` is valid."""
    total = 0.0
    for i in range(truth.size):
        product = weights[i] * values[i]
        total += product if truth[i] == truth[i] else 0.0
    return total


@kernel
def add_to_map(
    truth: NDArray[np.float32], values: NDArray[np.float64], totals: NDArray[np.floating]
) -> None:
    """Add `values` to `totals` where `truth` is valid."""
    for i in range(truth.size):
        value = values[i]
        totals[i] += value if truth[i] == truth[i] else 0.0


@kernel(fast=True)
def _sample_size(truth: NDArray[np.float32], weights: NDArray[np.float64]) -> tuple[float, int]:
    """The weight and the number of the valid cells."""
    total, count = 0.0, 0
    for i in range(truth.size):
        weight = weights[i]
        valid = (truth[i] == truth[i]) & (weight > 0.0)
        total += weight if valid else 0.0
        count += valid
    return total, count


@kernel(fast=True)
def _add_to_histogram(
    truth: NDArray[np.float32],
    weights: NDArray[np.float64],
    terms: NDArray[np.float64],
    bins: NDArray[np.float64],
) -> None:
    """Spread each cell's weight evenly over its range of the PIT."""
    for i in range(truth.size):
        if truth[i] == truth[i]:
            low, high = (
                terms[Row.PIT_LOW.value, i] * bins.size,
                terms[Row.PIT_HIGH.value, i] * bins.size,
            )
            first, last = min(int(low), bins.size - 1), min(int(high), bins.size - 1)
            if first == last:
                bins[first] += weights[i]
            else:
                share = weights[i] / (high - low)
                for k in range(first, last + 1):
                    bins[k] += share * (min(high, k + 1.0) - max(low, float(k)))


@kernel
def add_scores(
    truth: NDArray[np.float32],
    weights: NDArray[np.float64],
    mean: NDArray[np.float32],
    sd: NDArray[np.float32] | None,
    rain_table: NDArray[np.float64] | None,
    bounds: tuple[float, float] | None,
    members: NDArray[np.float32] | None,
    settings: tuple[float, float, bool],
    wanted: NDArray[np.intp],
    sizes: NDArray[np.float64],
    sums: NDArray[np.float64],
    bins: NDArray[np.float64],
    maps: NDArray[np.floating],
) -> None:
    """Score one prediction (steps, cells) wherever `truth` is not NaN.

    It is normal with `sd`, precipitation with `rain_table` too, censored with `bounds` too, an
    ensemble with sorted `members` (steps, cells, members), and otherwise a plain field. Only the
    case in use is compiled. `settings` are the interval, its half-width for a standard normal, and
    whether to be fair.

    The `wanted` rows are added to `sums` (steps, wanted) and, unless it is empty, unweighted to
    `maps` (wanted, cells). `sizes` (steps, 2) takes the weight and the number of the valid cells,
    and `bins` (steps, bins) the PIT histogram.
    """
    interval, reach, fair = settings
    terms = np.empty((_ROWS, _PIECE))
    for step in range(truth.shape[0]):
        for start in range(0, truth.shape[1], _PIECE):
            piece = slice(start, start + _PIECE)
            y, w = truth[step, piece], weights[piece]
            error_terms(y, mean[step, piece], terms)
            if members is not None:
                ensemble_terms(y, members[step, piece], interval, fair, terms)
            elif sd is None:
                for i in range(y.size):
                    terms[Row.CRPS.value, i], terms[Row.COVERED.value, i] = (
                        terms[Row.ABSOLUTE.value, i],
                        np.nan,
                    )
            elif bounds is not None:
                censored_terms(y, mean[step, piece], sd[step, piece], bounds, reach, terms)
            elif rain_table is None:
                normal_terms(sd[step, piece], reach, terms)
            else:
                rain_terms(y, mean[step, piece], sd[step, piece], rain_table, reach, terms)
            weight, count = _sample_size(y, w)
            sizes[step, 0] += weight
            sizes[step, 1] += count
            for k in range(wanted.size):
                sums[step, k] += weighted_sum(y, w, terms[wanted[k]])
                if maps.size:
                    add_to_map(y, terms[wanted[k]], maps[k, piece])
            if bins.size and (sd is not None or members is not None):
                _add_to_histogram(y, w, terms, bins[step])

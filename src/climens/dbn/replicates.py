"""Replicates of a posterior, which show how much of it is the luck of one record.

The years are split at random into two halves, several times. Each half becomes a record of full
length that has the network's signal and that half's own noise, and its posterior is sampled
roughly. The two replicates of a split differ as two independent records would.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.dbn.chains import rough_estimates
from climens.dbn.design import RowNumbers
from climens.dbn.moments import Moments, moments, working_bytes
from climens.dbn.settings import Sampling
from climens.dbn.summary import Summary
from climens.kernels.dbn_score import Floats
from climens.runtime.job import Job

_FEWEST_BLOCKS = 16
_FEWEST_SWEEPS, _MOST_SWEEPS = 100, 400


def with_replicates(
    summaries: Sequence[Summary],
    data: Moments,
    values: Floats,
    rows: RowNumbers,
    years: NDArray[np.int64],
    sampling: Sampling,
    job: Job,
) -> list[Summary]:
    """Each child's summary, with its replicates (candidate, split, half) and its full regression.

    `data` are the moments of `values` (step, index) over `rows`, which lie in `years`.
    """
    if not sampling.splits:
        return list(summaries)
    halves = split_rows(rows, years, sampling.splits, sampling.seed)
    replicate = partial(_replicate, summaries, values, data, sampling)
    size = 2 * working_bytes(values.shape[1], data.model)
    found = np.array(list(job.map(replicate, enumerate(halves), task_bytes=size)))
    by_split = found.reshape(sampling.splits, 2, *found.shape[1:])
    coefficient, error = full_regression(data)
    return [
        summary
        | {
            "replicate_probability": by_split[:, :, child, 0].transpose(2, 0, 1),
            "replicate_coefficient": by_split[:, :, child, 1].transpose(2, 0, 1),
            "full_coefficient": coefficient[child],
            "full_coefficient_error": error[child],
        }
        for child, summary in enumerate(summaries)
    ]


def split_rows(
    rows: RowNumbers, years: NDArray[np.int64], splits: int, seed: int
) -> list[RowNumbers]:
    """The two halves of each split in turn. A short record is split by stretches, not by years."""
    block = np.unique(years, return_inverse=True)[1]
    if block.max() < _FEWEST_BLOCKS:
        block = np.arange(len(rows)) * min(len(rows), _FEWEST_BLOCKS) // len(rows)
    count, rng = block.max() + 1, np.random.default_rng([seed, splits])
    halves = []
    for _ in range(splits):
        is_first = (rng.permutation(count) < count / 2)[block]
        halves += [rows[is_first], rows[~is_first]]
    return halves


def lengthened(half: Moments, rows: int, coefficients: Floats) -> Moments:
    """The moments of a record of `rows` rows, made of a network's signal and a half's residuals.

    With f the ratio of the lengths, products of the series grow by f, and the products of the
    residuals with the predictors, which are noise, by its root. `coefficients` are (child,
    candidate).
    """
    growth = rows / half.rows
    ridge = np.eye(len(half.gram)) / half.model.prior_variance
    signal = coefficients @ (half.gram - ridge)
    noise = half.cross - signal
    explained = (coefficients * signal).sum(axis=1)
    overlap = (coefficients * noise).sum(axis=1)
    residual = half.squares - explained - 2 * overlap
    return replace(
        half,
        rows=rows,
        gram=growth * (half.gram - ridge) + ridge,
        cross=growth * signal + np.sqrt(growth) * noise,
        squares=growth * (explained + residual) + 2 * np.sqrt(growth) * overlap,
    )


def full_regression(data: Moments) -> tuple[Floats, Floats]:
    """The coefficients (child, candidate) with every candidate as a parent, and standard errors.

    No parent is selected, so these are normal, and two records' can be tested against each other.
    The errors are NaN if there are too few rows.
    """
    inverse = np.linalg.inv(data.gram)
    coefficients = data.cross @ inverse
    residual = data.squares - (coefficients * data.cross).sum(axis=1)
    freedom = data.rows - len(data.gram) - 1
    variance = residual / (freedom if freedom > 0 else np.nan)
    return coefficients, np.sqrt(np.outer(variance, inverse.diagonal()))


def _replicate(
    summaries: Sequence[Summary],
    values: Floats,
    data: Moments,
    sampling: Sampling,
    item: tuple[int, RowNumbers],
) -> NDArray[np.float32]:
    """One half's edge probabilities and coefficients, as (child, 2, candidate)."""
    number, rows = item
    coefficients = np.array([summary["coefficient_mean"] for summary in summaries])
    record = lengthened(moments(values, rows, data.model), data.rows, coefficients)
    rng, found = np.random.default_rng([sampling.seed, sampling.splits, number]), []
    for child, summary in enumerate(summaries):
        # All the replicates together cost about as much as the posterior itself.
        share = sampling.chains * summary["steps"] / (2 * sampling.splits)
        sweeps = int(np.clip(share, _FEWEST_SWEEPS, _MOST_SWEEPS))
        start = np.flatnonzero(summary["map_edge"])
        found.append(rough_estimates(record, child, start, sweeps, rng))
    return np.array(found, np.float32)

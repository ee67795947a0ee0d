"""Edge probabilities with their Monte Carlo errors, and whether chains agree."""

import math

import numpy as np
from numpy.typing import NDArray

from climens.dbn.chains import History
from climens.kernels.dbn_moves import SCORE_SUM, SQUARE_SUM
from climens.kernels.dbn_score import Floats

LARGEST_R_HAT = 1.05
_ERROR_BATCHES = 32  # over all chains
_LEAST_EXPECTED = 5  # draws in a cell of the chi-squared table


def edge_estimates(history: History) -> tuple[Floats, Floats]:
    """Each candidate's posterior probability and its standard error.

    A Gibbs chain gives two unbiased estimates, visits and summed conditional probabilities. Their
    difference has mean zero, so it is a control variate; its weight is fitted over the batches.
    """
    candidates, sizes = history.coefficients.shape[1], np.diff(history.bounds)[:, None]
    sums, expected = np.split(history.sums[..., : 2 * candidates], 2, axis=-1)
    if expected.any():
        control = expected - sums
        centred = control - sizes * control.sum(axis=(0, 1)) / (len(sums) * history.steps)
        # The 1 stands for one more visit, so that an edge never visited keeps its conditionals.
        weight = (centred * expected).sum(axis=(0, 1)) / ((centred**2).sum(axis=(0, 1)) + 1)
        sums = expected - weight * control
    mean, error = _batch_means(sums, history.bounds)
    return np.clip(mean, 0, 1), error


def _grouped(sums: Floats, bounds: NDArray[np.int64], groups: int) -> tuple[Floats, Floats]:
    """Means (chain * group, quantity) over consecutive batches, and the steps in each group."""
    starts = np.unique(np.linspace(0, len(bounds) - 1, groups + 1).astype(int))
    sizes = np.tile(np.diff(bounds[starts]), len(sums)).astype(float)[:, None]
    return np.add.reduceat(sums, starts[:-1], axis=1).reshape(len(sizes), -1) / sizes, sizes


def _batch_means(sums: Floats, bounds: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Mean and standard error. Batches are measured from the mean of all chains, not their own."""
    means, sizes = _grouped(sums, bounds, max(2, math.ceil(_ERROR_BATCHES / len(sums))))
    mean = (means * sizes).sum(axis=0) / sizes.sum()
    variance = (sizes * (means - mean) ** 2).sum(axis=0) / (len(sizes) - 1)
    return mean, np.sqrt(variance / sizes.sum())


def _observables(history: History) -> tuple[Floats, Floats]:
    """Batch sums of each edge's indicator and of the score, and the sums of their squares."""
    visits = history.sums[..., : history.coefficients.shape[1]]
    return (
        np.concatenate([visits, history.sums[..., [SCORE_SUM]]], axis=-1),
        np.concatenate([visits, history.sums[..., [SQUARE_SUM]]], axis=-1),
    )


def r_hat(history: History) -> Floats:
    """Split R-hat of each edge's indicator, and last of the log marginal likelihood."""
    (means, sizes), (squares, _) = (
        _grouped(part, history.bounds, 2) for part in _observables(history)
    )
    # One visit's worth of variance keeps the ratio finite for an edge that never changes.
    within = np.maximum(squares - means**2, 0).mean(axis=0) + 1 / sizes.sum()
    return np.sqrt(1 + means.var(axis=0, ddof=1) / within)


def effective_size(history: History) -> float:
    """The least effective sample size among the score and the edges that are in doubt."""
    sums, squares = _observables(history)
    mean, error = _batch_means(sums, history.bounds)
    total = len(sums) * history.steps
    variance = squares.sum(axis=(0, 1)) / total - mean**2
    in_doubt = (variance > 0.01) & (error > 0)
    return float(np.min(variance[in_doubt] / error[in_doubt] ** 2, initial=total))


def homogeneity(history: History) -> tuple[float, float]:
    """p-values of the chi-squared and Kolmogorov-Smirnov tests that all chains sample alike.

    Both assume independent draws, so the kept draws are thinned to two autocorrelation times.
    Both are NaN for one chain, or too few draws.
    """
    chains = len(history.sums)
    spacing = math.ceil(2 * chains * history.steps / effective_size(history) / history.thin)
    sets, scores = history.sets[:, ::spacing], history.scores[:, ::spacing]
    if chains < 2 or scores.shape[1] < 2 * _LEAST_EXPECTED:
        return math.nan, math.nan
    # A set's score differs in its last digits with the moves that led to it.
    return chi_squared_test(sets), kolmogorov_smirnov_test(scores.round(6))


def chi_squared_test(sets: NDArray[np.int16]) -> float:
    """Test the table of chains by parent sets (chain, draw, slot). Rare sets are pooled by size."""
    from scipy.special import chdtrc

    chains, least = len(sets), _LEAST_EXPECTED * len(sets)
    ordered = np.sort(sets, axis=-1).reshape(-1, sets.shape[-1])
    whole = ordered.view(f"V{ordered.itemsize * ordered.shape[1]}").ravel()
    label = np.unique(whole, return_inverse=True)[1] + sets.shape[-1] + 1
    label = np.where(np.bincount(label)[label] < least, (ordered >= 0).sum(axis=1), label)
    label = np.where(np.bincount(label)[label] < least, np.bincount(label).argmax(), label)
    label = np.unique(label, return_inverse=True)[1].reshape(chains, -1)
    counts = np.stack([np.bincount(row, minlength=label.max() + 1) for row in label])
    expected = counts.mean(axis=0)
    freedom = (chains - 1) * (len(expected) - 1)
    return float(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum())) if freedom else 1.0


def kolmogorov_smirnov_test(scores: Floats) -> float:
    """Test each chain's scores (chain, draw) against all the others', with Bonferroni's bound."""
    from scipy.special import kolmogorov

    chains, draws = scores.shape
    levels, rank = np.unique(scores, return_inverse=True)
    rank = rank.reshape(scores.shape)
    pooled = np.bincount(rank.ravel()).cumsum() / scores.size
    gap = max(
        np.abs(np.bincount(row, minlength=len(levels)).cumsum() / draws - pooled).max()
        for row in rank
    )
    # The distance to the other chains alone is chains / (chains - 1) times that to the pool.
    statistic = gap * math.sqrt(draws * chains / (chains - 1))
    return min(1.0, (chains if chains > 2 else 1) * float(kolmogorov(statistic)))

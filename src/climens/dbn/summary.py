"""What is reported of one child's chains."""

import numpy as np
from numpy.typing import NDArray

from climens.dbn import diagnostics
from climens.dbn.chains import History
from climens.dbn.moments import Moments
from climens.kernels.dbn_moves import ACCEPTED, TRIED
from climens.kernels.dbn_score import (
    EMPTY,
    RESIDUAL,
    SCORE,
    SLOT,
    Floats,
    Tableau,
    climb,
    new_tableau,
)

Summary = dict[str, Floats]
"""The variables of a posterior file, for one child: each is (candidate,) or a scalar."""

MASS = 0.95


def summarise(data: Moments, item: tuple[int, History]) -> Summary:
    """Reduce the history of one child to its share of the posterior file."""
    index, history = item
    probability, error = diagnostics.edge_estimates(history)
    r_hat = diagnostics.r_hat(history)
    # The mean where the edge is present, times its probability, which is known better than visits.
    visits = history.sums[..., : len(probability)].sum(axis=(0, 1))
    mean = probability * history.coefficients.sum(axis=0) / np.maximum(visits, 1)
    lower, upper = _averaged_intervals(history.sets, history.values, len(mean))
    chi_squared, kolmogorov_smirnov = diagnostics.homogeneity(history)
    summary = {
        "edge_probability": probability,
        "edge_probability_error": error,
        "edge_r_hat": r_hat[:-1],
        "coefficient_mean": mean,
        "coefficient_hdi_lower": lower,
        "coefficient_hdi_upper": upper,
        "intercept": data.intercept(index, mean),
        "acceptance_rate": history.sums[..., ACCEPTED].sum() / history.sums[..., TRIED].sum(),
        "r_hat": r_hat.max(),
        "effective_sample_size": diagnostics.effective_size(history),
        "chi_squared_p_value": chi_squared,
        "kolmogorov_smirnov_p_value": kolmogorov_smirnov,
        "steps": history.steps,
        "thin": history.thin,
        "temperatures": history.rungs,
    } | _most_probable(data, index, history)
    return {name: np.asarray(value, float) for name, value in summary.items()}


def best_set(
    data: Moments, index: int, start: NDArray[np.integer], penalty: float = 0.0
) -> Tableau:
    """The fit that greedy moves reach from the slots `start`, paying `penalty` for each parent."""
    fit = new_tableau(data.slots, len(data.gram))
    fit.slots[:] = start
    climb(data.child(index), fit, float(penalty))
    return fit


def by_candidate(fit: Tableau, by_slot: Floats, candidates: int) -> Floats:
    """Spread values (slot,) over the candidates, with zero for those outside the set."""
    values = np.zeros(candidates)
    values[fit.slots[fit.slots != EMPTY]] = by_slot[fit.slots != EMPTY]
    return values


def _most_probable(data: Moments, index: int, history: History) -> dict[str, Floats | float]:
    """The MAP set. Among 10^10 sets chains may never visit it, so their best draws are climbed."""
    from scipy.special import stdtrit

    order = np.argsort(-history.scores, axis=1)[:, :2]
    starts = np.take_along_axis(history.sets, order[..., None], axis=1).reshape(-1, data.slots)
    starts = np.unique(np.sort(np.vstack([starts, np.full(data.slots, EMPTY)])), axis=0)
    fit = max((best_set(data, index, start) for start in starts), key=lambda fit: fit.state[SCORE])
    freedom, candidates = 2 * data.child(index).shape, len(data.gram)
    variances = fit.table[SLOT:, fit.beta + 1 :].diagonal() * fit.state[RESIDUAL] / freedom
    reach = by_candidate(fit, stdtrit(freedom, (1 + MASS) / 2) * np.sqrt(variances), candidates)
    mean = by_candidate(fit, fit.table[SLOT:, fit.beta], candidates)
    return {
        "map_edge": by_candidate(fit, np.ones(data.slots), candidates),
        "map_coefficient": mean,
        "map_coefficient_hdi_lower": mean - reach,
        "map_coefficient_hdi_upper": mean + reach,
        "map_intercept": data.intercept(index, mean),
        "map_log_marginal_likelihood": fit.state[SCORE] + data.empty_score(index),
    }


def _averaged_intervals(
    sets: NDArray[np.int16], values: NDArray[np.float32], candidates: int
) -> tuple[Floats, Floats]:
    """The shortest interval that holds 95% of each coefficient's draws, zero where it is absent."""
    draws = sets.shape[0] * sets.shape[1]
    inside = int(np.ceil(MASS * draws))
    counts = np.bincount(sets[sets != EMPTY], minlength=candidates)
    lower, upper = np.zeros(candidates), np.zeros(candidates)
    for candidate in np.flatnonzero(counts > draws - inside):
        sample = np.sort(np.pad(values[sets == candidate], (0, draws - counts[candidate])))
        start = np.argmin(sample[inside - 1 :] - sample[: draws - inside + 1])
        lower[candidate], upper[candidate] = sample[start], sample[start + inside - 1]
    return lower, upper

"""From the runs of each data set to its distances, their intervals, and its ranks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.dbn.distances import DISTANCES, estimate
from climens.dbn.edges import EdgeMeans
from climens.dbn.posterior import Floats, Posterior
from climens.dbn.ranking import Edge


class Scored(NamedTuple):
    """One data set's distances."""

    estimates: Floats
    """(run, region, metric, 3): a distance and the ends of its Monte Carlo interval."""
    reach: Floats
    """(region, metric): half the width of the 95% interval that sampling gives the runs' mean."""
    is_replicated: bool
    """Whether `reach` includes the noise of the runs, and not only that of the reference."""
    edges: list[Edge]


def score(
    dataset: str,
    runs: Iterable[Posterior],
    reference: Posterior,
    blocks: Mapping[str, NDArray[np.bool_]],
    metrics: Sequence[str],
    listed: int,
) -> Scored:
    """Compare runs, already aligned, with the reference, and list edges from their means."""
    distances = [DISTANCES[metric] for metric in metrics]
    estimates, deviations, is_replicated = [], [], True
    means = EdgeMeans(reference, metrics)
    for run in runs:
        terms = [distance.between(reference, run) for distance in distances]
        errors = [distance.deviations(reference, run) for distance in distances]
        estimates.append([[estimate(term, block) for term in terms] for block in blocks.values()])
        deviations.append(
            [[one[block].mean(axis=0) for one in errors] for block in blocks.values()]
        )
        is_replicated &= run.splits > 0
        means.add(run, [term.value for term in terms])
    reach = _reach([np.array(one) for one in deviations])
    return Scored(np.array(estimates), reach, is_replicated, means.listed(dataset, blocks, listed))


def _reach(deviations: Sequence[Floats]) -> Floats:
    """From each run's errors (region, metric, split), which all share the reference's part."""
    splits = min(one.shape[-1] for one in deviations)
    if not splits:
        return np.zeros(deviations[0].shape[:-1])
    of_mean = np.mean([one[..., :splits] for one in deviations], axis=0)
    return np.asarray(1.96 * np.sqrt((of_mean**2).mean(axis=-1)))


def floors(
    reference: Posterior, blocks: Mapping[str, NDArray[np.bool_]], metrics: Sequence[str]
) -> Floats:
    """The distance (region, metric) that a perfect model would have; NaN if it is not known."""
    terms = [DISTANCES[metric].floor(reference) for metric in metrics]
    return np.array([[term[block].mean() for term in terms] for block in blocks.values()])


def ranked(
    scored: Sequence[Scored], is_reference: Sequence[bool], floor: Floats
) -> dict[str, Floats]:
    """The ranking's variables. Two data sets cannot be told apart if their intervals overlap.

    For pooled runs with no replicates, the scatter of runs, taken from all models together, stands
    in for their noise.
    """
    means = np.array([one.estimates.mean(axis=0) for one in scored])
    value, lower, upper = np.moveaxis(means, -1, 0)
    counts = np.array([len(one.estimates) for one in scored], float)[:, None, None]
    squares = counts * np.array([one.estimates[..., 0].var(axis=0) for one in scored])
    scatter = np.sqrt(squares.sum(axis=0) / max(1, (counts - 1).sum()) / counts)
    scatter[np.array([one.is_replicated for one in scored])] = 0
    reach = np.hypot(np.array([one.reach for one in scored]), 1.96 * scatter)
    lower = np.maximum(value - np.hypot(value - lower, reach), 0)
    upper = value + np.hypot(upper - value, reach)
    upper[np.array(is_reference)] = 0  # a file is at no distance from itself, whatever its errors
    return {
        "value": value,
        "rank": 1 + (value < value[:, None]).sum(axis=1),
        "lower": lower,
        "upper": upper,
        "rank_best": 1 + (upper < lower[:, None]).sum(axis=1),
        "rank_worst": (lower <= upper[:, None]).sum(axis=1),
        "runs": np.broadcast_to(counts, value.shape),
        "spread": np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan)),
        "floor": np.broadcast_to(floor, value.shape),
    }

"""From the runs of each data set to its distances, its listed edges, and its ranks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from climens.dbn.distances import METRICS, estimate
from climens.dbn.posterior import LIKELY, Floats, Posterior
from climens.dbn.ranking import Edge


class Scored(NamedTuple):
    """`estimates` is (run, region, metric, 3): a distance and the ends of its interval."""

    estimates: Floats
    edges: list[Edge]


def score(
    dataset: str,
    runs: Iterable[Posterior],
    reference: Posterior,
    blocks: Mapping[str, np.ndarray],
    metrics: Sequence[str],
    listed: int,
) -> Scored:
    """Compare runs, already aligned, with the reference. Edges are listed from the runs' means.

    Each distance lists its `listed` largest terms, and every edge that is likely in both networks
    with coefficients of opposite sign: the distances cannot see those.
    """
    names = ("edge_probability", "edge_probability_error", "coefficient_mean")
    p, p_error, wanted = (reference.variables[name] for name in names)
    estimates, sums = [], np.zeros((2 + len(metrics), *p.shape))
    for run in runs:
        q, q_error, found = (run.variables[name] for name in names)
        terms = [METRICS[metric](p, p_error, q, q_error) for metric in metrics]
        estimates.append([[estimate(term, block) for term in terms] for block in blocks.values()])
        sums += [q, found, *(term.value for term in terms)]
    q, found, *values = sums / len(estimates)
    is_opposite = (p > LIKELY) & (q > LIKELY) & (wanted * found < 0)
    edges = []
    for region, block in blocks.items():
        for metric, value in zip(metrics, values, strict=True):
            inside = value * block[:, :, None]
            largest = np.argsort(-inside, axis=None, kind="stable")[:listed]
            opposite = np.flatnonzero(is_opposite & block[:, :, None])
            for flat in dict.fromkeys([*largest[inside.flat[largest] > 0], *opposite]):
                at = regime, child, parent, lag = tuple(map(int, np.unravel_index(flat, p.shape)))
                edges.append(
                    Edge(
                        dataset,
                        region,
                        metric,
                        regime + 1,
                        reference.names[child],
                        reference.names[parent],
                        lag + 1,
                        share=float(inside[at] / (inside.sum() or 1)),
                        reference_probability=float(p[at]),
                        probability=float(q[at]),
                        reference_coefficient=float(wanted[at]),
                        coefficient=float(found[at]),
                        opposite_sign=bool(is_opposite[at]),
                    )
                )
    return Scored(np.array(estimates), edges)


def ranked(estimates: Sequence[Floats], is_reference: Sequence[bool]) -> dict[str, Floats]:
    """The ranking's variables, from each data set's `Scored.estimates`.

    Two data sets cannot be told apart if their intervals overlap. Where runs are pooled, the
    intervals are first widened by the scatter of runs, taken from all models together.
    """
    value, lower, upper = np.moveaxis(np.array([runs.mean(axis=0) for runs in estimates]), -1, 0)
    upper[np.array(is_reference)] = 0  # a file is at no distance from itself, whatever its errors
    counts = np.array([len(runs) for runs in estimates], float)[:, None, None]
    squares = np.array([len(runs) * runs[..., 0].var(axis=0) for runs in estimates])
    scatter = np.sqrt(squares.sum(axis=0) / max(1, (counts - 1).sum()) / counts)
    scatter[np.array(is_reference)] = 0
    # Two means differ at the 5% level when intervals of 1.39 standard errors just fail to overlap.
    low, high = (
        value - np.hypot(value - lower, 1.39 * scatter),
        value + np.hypot(upper - value, 1.39 * scatter),
    )
    variables = {
        "rank": 1 + (value < value[:, None]).sum(axis=1),
        "rank_best": 1 + (high < low[:, None]).sum(axis=1),
        "rank_worst": (low <= high[:, None]).sum(axis=1),
    }
    spread = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
    runs = np.broadcast_to(counts, value.shape)
    return variables | {
        "value": value,
        "lower": lower,
        "upper": upper,
        "runs": runs,
        "spread": spread,
    }

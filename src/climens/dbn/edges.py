"""The edges that are listed beside a distance, and whether their differences are real."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from climens.dbn.posterior import LIKELY, Floats, Posterior
from climens.dbn.ranking import Edge


def _full_regression(posterior: Posterior) -> tuple[Floats, Floats]:
    """Each edge's coefficient with all candidates as parents, and its variance; NaN if unknown."""
    unknown = np.full(posterior.variables["edge_probability"].shape, np.nan)
    error = posterior.variables.get("full_coefficient_error", unknown)
    return posterior.variables.get("full_coefficient", unknown), error**2


class EdgeMeans:
    """Means over a data set's runs, each (regime, child, parent, lag)."""

    def __init__(self, reference: Posterior, metrics: Sequence[str]) -> None:
        self._reference, self._metrics, self._runs = reference, metrics, 0
        self._sums = np.zeros((4 + len(metrics), *reference.variables["edge_probability"].shape))

    def add(self, run: Posterior, terms: Sequence[Floats]) -> None:
        """Take in a run, with each metric's terms."""
        own = run.variables["edge_probability"], run.variables["coefficient_mean"]
        self._sums += [*own, *_full_regression(run), *terms]
        self._runs += 1

    def listed(
        self, dataset: str, blocks: Mapping[str, NDArray[np.bool_]], most: int
    ) -> list[Edge]:
        """For each distance, its `most` largest terms, and the likely edges of opposite sign."""
        reference = self._reference
        p, wanted = (reference.variables[name] for name in ("edge_probability", "coefficient_mean"))
        q, found, full, variance, *terms = self._sums / self._runs
        reference_full, reference_variance = _full_regression(reference)
        z = (full - reference_full) / np.sqrt(variance / self._runs + reference_variance)
        # The edges listed are the most different of all, so the 5% is shared among all.
        is_real = np.abs(z) > NormalDist().inv_cdf(1 - 0.025 / z.size)
        is_opposite = (p > LIKELY) & (q > LIKELY) & (wanted * found < 0)

        def edge(region: str, metric: str, shares: Floats, flat: int) -> Edge:
            at = regime, child, parent, lag = tuple(map(int, np.unravel_index(flat, p.shape)))
            return Edge(
                dataset,
                region,
                metric,
                regime + 1,
                reference.names[child],
                reference.names[parent],
                lag + 1,
                share=float(shares[at]),
                reference_probability=float(p[at]),
                probability=float(q[at]),
                reference_coefficient=float(wanted[at]),
                coefficient=float(found[at]),
                opposite_sign=bool(is_opposite[at]),
                z=float(z[at]),
                real=None if np.isnan(z[at]) else bool(is_real[at]),
            )

        edges = []
        for region, block in blocks.items():
            opposite = np.flatnonzero(is_opposite & block[:, :, None])
            for metric, term in zip(self._metrics, terms, strict=True):
                inside = term * block[:, :, None]
                shares = inside / (inside.sum() or 1)
                largest = np.argsort(-shares, axis=None, kind="stable")[:most]
                chosen = dict.fromkeys([*largest[shares.flat[largest] > 0], *opposite])
                edges += [edge(region, metric, shares, flat) for flat in chosen]
        return edges

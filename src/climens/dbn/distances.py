"""Distances between two posteriors, with their Monte Carlo errors and their sampling noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.dbn.posterior import Floats, Posterior

_CLIP = 0.001
_Z = 1.96


class Terms(NamedTuple):
    """For each edge: its term of the distance, that term's variance, and its upward bias."""

    value: Floats
    variance: Floats
    bias: Floats


def absolute_difference(p: Floats, p_error: Floats, q: Floats, q_error: Floats) -> Terms:
    """|p - q|. For probabilities, its mean is the 1-Wasserstein distance under Hamming cost."""
    variance = p_error**2 + q_error**2
    # Noise inflates |p - q| only where the two are near. For p = q this is right on average.
    bias = np.sqrt(variance) * np.exp(-((p - q) ** 2) / (4 * variance + 1e-300))
    return Terms(np.abs(p - q), variance, bias)


def kullback_leibler(p: Floats, p_error: Floats, q: Floats, q_error: Floats) -> Terms:
    """KL(p || q) between Bernoulli distributions, in nats, with both clipped to [0.001, 0.999]."""
    p_noise, q_noise = (
        error**2 * ((value + 2 * error > _CLIP) & (value - 2 * error < 1 - _CLIP))
        for value, error in ((p, p_error), (q, q_error))
    )
    p, q = np.clip(p, _CLIP, 1 - _CLIP), np.clip(q, _CLIP, 1 - _CLIP)
    present, absent = np.log(p / q), np.log((1 - p) / (1 - q))
    bias = (p_noise / (p * (1 - p)) + q_noise * (p / q**2 + (1 - p) / (1 - q) ** 2)) / 2
    variance = p_noise * (present - absent) ** 2 + q_noise * ((q - p) / (q * (1 - q))) ** 2
    return Terms(p * present + (1 - p) * absent, variance + 2 * bias**2, bias)


class Distance(NamedTuple):
    """The mean over edges of `terms`, which compares either probabilities or coefficients."""

    title: str
    terms: Callable[[Floats, Floats, Floats, Floats], Terms]
    compares: str = "probability"

    def between(self, reference: Posterior, other: Posterior) -> Terms:
        """Terms (regime, child, parent, lag)."""
        return self.terms(*self._estimates(reference), *self._estimates(other))

    def _estimates(self, posterior: Posterior) -> tuple[Floats, Floats]:
        """The values compared, and their Monte Carlo errors."""
        probability = posterior.variables["edge_probability"]
        error = posterior.variables["edge_probability_error"]
        if self.compares == "probability":
            return probability, error
        mean = posterior.variables["coefficient_mean"]
        return mean, np.abs(mean) * error / np.maximum(probability, 1e-12)

    def _replicates(self, posterior: Posterior) -> Floats:
        """(regime, child, parent, lag, split, half). With none, the posterior stands for all."""
        if posterior.splits:
            return posterior.variables[f"replicate_{self.compares}"]
        return self._estimates(posterior)[0][..., None, None]

    def _plain(self, p: Floats, q: Floats) -> Floats:
        return self.terms(p, np.zeros(1), q, np.zeros(1)).value

    def deviations(self, reference: Posterior, other: Posterior) -> Floats:
        """Draws (child, parent, split) of the error that sampling gives each pair's mean term.

        The halves of a split err by equal and opposite amounts, with half the variance of a record
        each. So the difference of their distances, over the root of 2, errs as a record's would.
        """
        splits = min((one.splits for one in (reference, other) if one.splits), default=0)
        p, q = (self._replicates(one)[..., :splits, :] for one in (reference, other))
        found = np.zeros((*p.shape[1:3], splits))
        for split in range(splits):
            ours, theirs = p[..., split % p.shape[-2], :], q[..., split % q.shape[-2], :]
            halves = self._plain(ours, theirs).mean(axis=(0, 3))
            found[..., split] = (halves[..., 0] - halves[..., 1]) / np.sqrt(2)
        return found

    def floor(self, reference: Posterior) -> Floats:
        """The mean term (child, parent) between two records of the reference's own climate.

        It is NaN with regimes: replicates share one division into them, as two records would not.
        """
        if not reference.splits or reference.regimes > 1:
            return np.full((len(reference.names),) * 2, np.nan)
        splits = np.moveaxis(self._replicates(reference), -2, 0)
        both_ways = [self._plain(two, two[..., ::-1]).mean(axis=(0, 3, 4)) for two in splits]
        return np.asarray(np.mean(both_ways, axis=0))


DISTANCES = {
    "wasserstein": Distance("Wasserstein distance", absolute_difference),
    "kl": Distance("Kullback-Leibler divergence", kullback_leibler),
    "coefficient": Distance("mean difference of coefficients", absolute_difference, "coefficient"),
}
DEFAULT_DISTANCES = ("wasserstein", "kl")


def estimate(terms: Terms, block: NDArray[np.bool_]) -> tuple[float, float, float]:
    """The mean over the edges of a (child, parent) mask, and its 95% Monte Carlo interval."""
    value, variance, bias = (part[:, block] for part in terms)
    # Edges that stand in for one another err together, which at worst doubles a pair's variance.
    reach = _Z * np.sqrt(2 * variance.sum()) / value.size
    mean = float(value.mean())
    return mean, mean - float(bias.mean()) - reach, mean + reach

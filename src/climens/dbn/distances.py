"""Distances between two posteriors' edge probabilities, with their Monte Carlo uncertainty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from climens.dbn.posterior import Floats

_CLIP = 0.001
_Z = 1.96


class Terms(NamedTuple):
    """For each edge: its term of the distance, that term's variance, and its upward bias."""

    value: Floats
    variance: Floats
    bias: Floats


def wasserstein(p: Floats, p_error: Floats, q: Floats, q_error: Floats) -> Terms:
    """|p - q|. Its mean is the 1-Wasserstein distance per edge, under Hamming cost."""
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


METRICS: dict[str, Callable[[Floats, Floats, Floats, Floats], Terms]] = {
    "wasserstein": wasserstein,
    "kl": kullback_leibler,
}


def estimate(terms: Terms, block: np.ndarray) -> tuple[float, float, float]:
    """The mean over the edges of a (child, parent) mask, and the ends of its 95% interval.

    The terms are (regime, child, parent, lag).
    """
    value, variance, bias = (part[:, block] for part in terms)
    # Edges that stand in for one another err together, which at worst doubles a pair's variance.
    reach = _Z * np.sqrt(2 * variance.sum()) / value.size
    mean = float(value.mean())
    return mean, max(0.0, mean - float(bias.mean()) - reach), mean + reach

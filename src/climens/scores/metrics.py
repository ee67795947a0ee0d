"""The metrics that compare dates: the terms that each averages, and how it finishes them."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.kernels.scores_cells import Row
from climens.runtime.errors import UsageError
from climens.runtime.messages import listing

type Floats = NDArray[np.float64]
type Sums = Floats
"""Weighted sums, with the `columns` of the metrics in the last axis. They add across blocks."""

type Term = Row | str | Callable[[Floats, Floats], Floats]
"""A number for each cell and step: a row of the compiled pass, `SSIM`, or any function of the
prediction's mean and the observation."""

SSIM, WEIGHT, COUNT = "ssim", "weight", "count"


class Metric(NamedTuple):
    """`finish` takes the weighted mean of each term. The result has the units to a `power`.

    `perfect` is the best value; None stands for the probability of the interval.
    """

    title: str
    terms: tuple[Term, ...]
    power: int
    finish: Callable[..., Floats] = np.asarray
    perfect: float | None = 0.0
    is_two_sided: bool = False
    """Whether it can miss the perfect value on both sides."""


_MOMENTS: tuple[Term, ...] = (
    lambda mean, observed: mean,
    lambda mean, observed: observed,
    lambda mean, observed: mean * mean,
    lambda mean, observed: observed * observed,
    lambda mean, observed: mean * observed,
)


def _correlation(x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> Floats:
    """Pearson's, from the means of `_MOMENTS`; NaN where either side is constant."""
    x_variance, y_variance = xx - x * x, yy - y * y
    varies = (x_variance > 1e-13 * xx) & (y_variance > 1e-13 * yy)
    scale = np.sqrt(np.where(varies, x_variance * y_variance, np.nan))
    return np.asarray(np.clip((xy - x * y) / scale, -1, 1))


METRICS = {
    "mse": Metric("mean squared error", (Row.SQUARED,), power=2),
    "rmse": Metric("root mean squared error", (Row.SQUARED,), power=1, finish=np.sqrt),
    "bias": Metric(
        "mean of prediction minus observation", (Row.ERROR,), power=1, is_two_sided=True
    ),
    "mae": Metric("mean absolute error", (Row.ABSOLUTE,), power=1),
    "ssim": Metric("structural similarity index", (SSIM,), power=0, perfect=1),
    "crps": Metric("continuous ranked probability score", (Row.CRPS,), power=1),
    "coverage": Metric(
        "fraction of observations in the central interval",
        (Row.COVERED,),
        power=0,
        perfect=None,
        is_two_sided=True,
    ),
    "correlation": Metric("correlation", _MOMENTS, power=0, finish=_correlation, perfect=1),
}
DEFAULT_METRICS = ("mse", "rmse", "bias", "ssim", "crps", "coverage")


def parse_metrics(
    metrics: str | Iterable[str] | None, known: Collection[str] = METRICS
) -> tuple[str, ...]:
    """Read `mse,crps` or a list of names; None gives the default."""
    if metrics is None:
        return DEFAULT_METRICS
    text = metrics if isinstance(metrics, str) else ",".join(metrics)
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(known) >= set(names):
        raise UsageError(f"--metrics is {text!r}; expected some of {listing(known, 30)}")
    return names


def metric_units(metric: str, units: str) -> str:
    """The units of a metric of a variable in `units`: `mm day-1` squared is `mm2 day-2`."""
    power = METRICS[metric].power
    if power == 0 or units == "1":
        return "1"
    if power == 1 or not units:
        return units
    factors = [re.fullmatch(r"([A-Za-z_]+)(?:\^|\*\*)?(-?\d+)?", word) for word in units.split()]
    if not all(factors):
        return f"({units})2"
    return " ".join(f"{factor[1]}{2 * int(factor[2] or 1)}" for factor in factors if factor)


def terms_of(metrics: Iterable[str]) -> list[Term]:
    """The terms that the metrics need, each once, with those of the compiled pass first."""
    terms = dict.fromkeys(term for metric in metrics for term in METRICS[metric].terms)
    return sorted(terms, key=lambda term: not isinstance(term, Row))


def columns(metrics: Iterable[str]) -> list[Term]:
    """What the sums of these metrics hold. Any bins of a PIT histogram follow."""
    return [*terms_of(metrics), WEIGHT, COUNT]


def finished(
    metric: str, terms: Sequence[Term], totals: NDArray[np.floating], weight: NDArray[np.number]
) -> Floats:
    """A metric from the `totals` (terms, ...) over a `weight` (...); NaN where that is 0."""
    weight = np.where(weight > 0, weight, np.nan)
    means = [totals[terms.index(term)] / weight for term in METRICS[metric].terms]
    return METRICS[metric].finish(*means)


def metric_values(sums: Sums, metrics: Sequence[str]) -> Floats:
    """Replace the last axis of `sums` with one value for each metric; NaN where it is missing."""
    terms, totals = columns(metrics), np.moveaxis(sums, -1, 0)
    weight = totals[terms.index(WEIGHT)]
    return np.stack([finished(metric, terms, totals, weight) for metric in metrics], axis=-1)

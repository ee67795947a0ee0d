"""The metrics: their names, their units, and how sums become their values."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.kernels import scores_cells as cells
from climens.kernels.scores_sums import WEIGHT
from climens.runtime.errors import UsageError
from climens.runtime.messages import listing

Sums: TypeAlias = NDArray[np.float64]
"""Weighted sums in the last axis. They add across steps, cells and blocks."""


class Metric(NamedTuple):
    """The mean of one `term`, or its `root`, in the variable's units to a `power`."""

    title: str
    term: int
    power: int
    root: bool = False


METRICS = {
    "mse": Metric("mean squared error", cells.SQUARED, 2),
    "rmse": Metric("root mean squared error", cells.SQUARED, 1, root=True),
    "bias": Metric("mean of prediction minus observation", cells.ERROR, 1),
    "mae": Metric("mean absolute error", cells.ABSOLUTE, 1),
    "ssim": Metric("structural similarity index", cells.SSIM, 0),
    "crps": Metric("continuous ranked probability score", cells.CRPS, 1),
    "coverage": Metric("fraction of observations in the central interval", cells.COVERED, 0),
}
DEFAULT_METRICS = ("mse", "rmse", "bias", "ssim", "crps", "coverage")


def parse_metrics(metrics: str | Iterable[str] | None) -> tuple[str, ...]:
    """Read `mse,crps` or a list of names; None gives the default."""
    if metrics is None:
        return DEFAULT_METRICS
    text = metrics if isinstance(metrics, str) else ",".join(metrics)
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not METRICS.keys() >= set(names):
        raise UsageError(f"--metrics is {text!r}; expected some of {listing(METRICS)}")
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


def metric_mean(
    metric: str, total: NDArray[np.floating], weight: NDArray[np.number]
) -> NDArray[np.float64]:
    """A metric from the total of its term; NaN where nothing was valid."""
    mean: NDArray[np.float64] = total / np.where(weight > 0, weight, np.nan)
    return np.sqrt(mean) if METRICS[metric].root else mean


def metric_values(sums: Sums, metrics: Sequence[str]) -> NDArray[np.float64]:
    """Replace the last axis of `sums` with one value for each metric; NaN where it is missing."""
    values = [metric_mean(m, sums[..., METRICS[m].term], sums[..., WEIGHT]) for m in metrics]
    return np.stack(values, axis=-1)

"""Scoring of arrays in memory, as weighted sums that add across blocks.

scorer = make_scorer(grid, metrics, 0.95, data_range(truth))
sums = scorer.sums(truth, [Prediction(mean, sd), Prediction(other_mean, other_sd, distribution)])
periods = group_steps(timeline, "decade")
values = metric_values(period_sums(sums, periods), metrics)  # (predictions, periods, metrics)
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import CENSORED, GAUSSIAN, RAIN, Distribution, Values
from climens.cf.geometry import area_weights, eastward, is_periodic
from climens.cf.grids import Cells, Grid
from climens.kernels.rain import parameter_table
from climens.kernels.scores_cells import Row
from climens.kernels.scores_sums import add_scores, drop_missing
from climens.kernels.ssim import add_ssim
from climens.runtime.errors import InputError, UsageError
from climens.scores.metrics import SSIM, WEIGHT, Sums, Term, columns, terms_of


class Prediction(NamedTuple):
    """A distribution (steps, cells), or with no `sd` a plain field. NaN is missing.

    An ensemble has `members` too: see `ensemble`. `name` is for messages.
    """

    mean: Values
    sd: Values | None = None
    distribution: Distribution = GAUSSIAN
    members: Values | None = None
    name: str = "a prediction"


def ensemble(members: Sequence[Values] | Values) -> Prediction:
    """The prediction made of these fields (steps, cells). It is valid wherever any of them is."""
    stacked = np.asarray(members, np.float32)
    is_valid = ~np.isnan(stacked)
    total, count = stacked.sum(axis=0, dtype=np.float64, where=is_valid), is_valid.sum(axis=0)
    ranked = np.array(np.moveaxis(stacked, 0, -1), order="C")
    ranked.sort()
    return Prediction((total / np.where(count, count, np.nan)).astype(np.float32), members=ranked)


class Window(NamedTuple):
    """How SSIM's window moves over a grid. `order` sorts columns that are stored out of turn."""

    columns: int
    wrap: bool
    order: Cells | None
    data_range: float


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores blocks of steps over the cells that `weights` (areas) describes."""

    weights: NDArray[np.float64]
    metrics: tuple[str, ...]
    interval: float
    window: Window | None
    """None if SSIM is not asked for or is undefined; it is then missing."""
    fair: bool = True
    """Whether an ensemble's CRPS is the fair estimator."""
    pit_bins: int = 0
    """How many bins of a PIT histogram follow the other sums."""

    @property
    def terms(self) -> list[Term]:
        """The first columns of the sums, which are also the rows of the maps."""
        return terms_of(self.metrics)

    @property
    def map_type(self) -> type[np.floating]:
        """Terms that are functions are often subtracted from each other, which needs precision."""
        return np.float64 if any(map(callable, self.terms)) else np.float32

    def sums(self, truth: Values, predictions: Sequence[Prediction]) -> Sums:
        """Sums (predictions, steps, columns) over the values that are valid in all the arrays."""
        return self.add(shared_sample(truth, predictions), predictions)

    def add(
        self,
        sample: Values,
        predictions: Sequence[Prediction],
        maps: Values | None = None,
    ) -> Sums:
        """`sums` over a `shared_sample`. Also adds to `maps` (predictions, terms, cells)."""
        if sample.shape[1:] != self.weights.shape:
            raise ValueError(f"expected (steps, {self.weights.size}) values, not {sample.shape}")
        terms = self.terms
        sums = np.zeros((len(predictions), len(sample), len(columns(self.metrics)) + self.pit_bins))
        if maps is None:
            maps = np.empty((len(predictions), len(terms), 0), np.float32)
        for prediction, total, totals in zip(predictions, sums, maps, strict=True):
            mean = _contiguous(prediction.mean)
            self._add_compiled(sample, prediction._replace(mean=mean), total, totals)
            for k, term in enumerate(terms):
                if term == SSIM and self.window:
                    total[:, k] = _ssim(self.window, sample, self.weights, mean, totals[k])
                elif term == SSIM:
                    total[:, k] = totals[k] = np.nan
                elif callable(term):
                    values = term(mean.astype(np.float64), sample.astype(np.float64))
                    values = np.where(np.isnan(sample), 0, values)
                    total[:, k] = values @ self.weights
                    totals[k] += values[:, : totals.shape[1]].sum(axis=0)
        return sums

    def _add_compiled(
        self, sample: Values, prediction: Prediction, sums: Sums, maps: Values
    ) -> None:
        """Add the terms of the compiled pass, the size of the sample and the PIT histogram."""
        rows = [term for term in self.terms if isinstance(term, Row)]
        sd = members = table = bounds = None
        if Row.CRPS in rows or Row.COVERED in rows:
            members = prediction.members
            sd = None if prediction.sd is None else _contiguous(prediction.sd)
        family = prediction.distribution
        if sd is not None and family.name == RAIN:
            table = parameter_table()
        if sd is not None and family.name == CENSORED:
            bounds = (float(family.lower), float(family.upper))
        settings = (self.interval, NormalDist().inv_cdf(0.5 + self.interval / 2), self.fair)
        names = columns(self.metrics)
        terms, sizes, bins = np.split(sums, [names.index(WEIGHT), len(names)], axis=1)
        found = np.zeros(sizes.shape), np.zeros(terms.shape), np.zeros(bins.shape)  # contiguous
        fields = (sample, self.weights, prediction.mean, sd, table, bounds, members)
        add_scores(*fields, settings, np.array(rows, np.intp), *found, maps)
        sizes[:], terms[:], bins[:] = found


def make_scorer(
    grid: Grid, metrics: Iterable[str], interval: float = 0.95, data_range: float = np.nan
) -> Scorer:
    """A scorer for a grid. SSIM is missing without rows and columns or a positive `data_range`."""
    check_interval(interval)
    metrics = tuple(metrics)
    window = make_window(grid, data_range) if "ssim" in metrics else None
    return Scorer(area_weights(grid), metrics, float(interval), window)


def make_window(grid: Grid, data_range: float) -> Window | None:
    """SSIM's window on a grid; None where SSIM is undefined."""
    if not (has_ssim(grid) and data_range > 0):
        return None
    return Window(grid.row, is_periodic(grid), _column_order(grid), float(data_range))


def check_interval(interval: float) -> None:
    """Refuse a central interval that is not a probability."""
    if not 0 < interval < 1 - 1e-12:
        raise UsageError(f"--interval is {interval:g}; expected a fraction such as 0.9")


def has_ssim(grid: Grid) -> bool:
    """Whether cells have neighbours in rows and columns, as stations, regions and meshes do not."""
    return grid.has_rows and grid.size > 1


def extremes(values: Values) -> Values:
    """The least and the greatest valid value; NaN if there is none."""
    return np.array([f.reduce(values, None, initial=np.nan) for f in (np.fmin, np.fmax)])


def data_range(truth: Values) -> float:
    """SSIM's data range, from the observations or from the `extremes` of their blocks."""
    least, greatest = extremes(truth).tolist()
    return float(greatest - least)


def shared_sample(truth: Values, predictions: Sequence[Prediction]) -> Values:
    """A copy of `truth` that is NaN wherever it, or any mean or sd, is missing."""
    sample = np.array(truth, np.float32, order="C")
    for prediction in predictions:
        for values in (prediction.mean, prediction.sd):
            if values is None:
                continue
            if values.shape != sample.shape:
                raise ValueError(f"expected arrays of shape {sample.shape}, not {values.shape}")
            if (
                drop_missing(sample.ravel(), _contiguous(values).ravel())
                and values is prediction.sd
            ):
                raise InputError(
                    f"{prediction.name} has a standard deviation of {np.nanmin(values):g}; "
                    "expected 0 or more. If that marks missing values, set it as the _FillValue"
                )
    return sample


def _contiguous(values: Values) -> Values:
    return np.ascontiguousarray(values, np.float32)


def _column_order(grid: Grid) -> Cells | None:
    """West to east, for a grid whose neighbours in storage are not those on the globe."""
    if not grid.is_separable:
        return None
    order = eastward(grid.positions()[1])[0]
    jumps = np.abs(np.diff(order))
    in_turn = (jumps == 1) | ((jumps == grid.row - 1) & is_periodic(grid))
    return None if order.size == grid.row and in_turn.all() else order


def _ssim(
    window: Window,
    sample: Values,
    weights: NDArray[np.float64],
    mean: Values,
    totals: Values,
) -> NDArray[np.float64]:
    """Weighted sums by step. Adds to `totals` (cells), unless that is empty."""
    sums, settings = np.zeros(len(sample)), (window.wrap, window.data_range)
    if window.order is None:
        add_ssim(sample, weights, mean, window.columns, *settings, sums, totals)
        return sums
    cells = np.arange(weights.size).reshape(-1, window.columns)[:, window.order].ravel()
    fields = (sample.take(cells, 1), weights[cells], mean.take(cells, 1))
    turned = np.zeros(min(totals.size, cells.size), totals.dtype)
    add_ssim(*fields, window.order.size, *settings, sums, turned)
    totals[cells[: totals.size]] += turned
    return sums

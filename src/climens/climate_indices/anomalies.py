"""Departures from the seasonal cycle of a base period."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from climens.cf.calendars import day_numbers
from climens.cf.timeline import MONTH, YEAR, Timeline
from climens.climate_indices.domains import BoxCells, Domain, Map
from climens.climate_indices.index import Floats, Mask, UnavailableError
from climens.climate_indices.reduction import Sums
from climens.climate_indices.trend import remove_warming
from climens.fields.means import mean_of
from climens.runtime.job import spans
from climens.runtime.messages import notice

_HARMONICS = 3
_LEAST_OBSERVED = 0.8  # of the base period, for a cell of a pattern to be used
_ROUNDING = 4e-7  # of a value, for single precision
_DAYS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Anomalies:
    """`values` are (steps, cells), NaN where missing; `base` marks the steps of the base period.

    On a `Map` they are weighted by the root of area. For a box, `areas` is the valid share of
    it that each value stands for.
    """

    values: Floats
    timeline: Timeline
    base: Mask
    units: str
    areas: Floats | None = None

    @property
    def base_steps(self) -> Timeline:
        """The steps of the base period."""
        return self.timeline[self.base]

    def during(self, steps: Timeline) -> Self:
        """Only the given steps, all of which it has."""
        if len(steps) == len(self.timeline):
            return self
        at = np.searchsorted(self.timeline.keys, steps.keys)
        return replace(self, values=self.values[at], timeline=steps, base=self.base[at])


def shared(fields: list[Anomalies]) -> list[Anomalies]:
    """Several variables, on the steps that all of them have."""
    keys = fields[0].timeline.keys
    for field in fields[1:]:
        keys = np.intersect1d(keys, field.timeline.keys)
    common = [field.during(fields[0].timeline.at(keys)) for field in fields]
    require_years(common[0].timeline, common[0].base, "the variables share")
    return common


def require_years(timeline: Timeline, base: Mask, whose: str = "it has") -> None:
    """Refuse a base period with only one sample of a month, whose anomaly would always be 0."""
    months = np.unique(timeline.months[base])
    counts = np.bincount(months % 12)
    if not months.size or counts[counts > 0].min() < 2:
        raise UnavailableError(
            f"{whose} only {timeline[base]} in the base period, and anomalies need two years or "
            "more. Pass a longer record, or widen --base-period"
        )


def anomalies_of(
    sums: Sums, domain: Domain, timeline: Timeline, base: Mask, units: str, factor: float
) -> Anomalies:
    """From the sums of a domain, which are used up. The values are multiplied by `factor`."""
    values, cover = sums
    is_valid = cover >= domain.least_cover * (1 - 1e-4)
    np.divide(values, cover, out=values, where=is_valid)
    values[~is_valid] = np.nan
    observed = is_valid[base].mean(axis=0)
    if isinstance(domain, BoxCells):
        valid = float(cover[base].max(axis=0).sum())
    else:
        values[:, observed < _LEAST_OBSERVED] = np.nan
        area = domain.root_area**2 if isinstance(domain, Map) else None
        valid = float(np.average(observed >= _LEAST_OBSERVED, weights=area))
    if valid < domain.least_valid or not valid:
        raise UnavailableError(
            f"it has data in only {valid:.0%} of {domain.region} (W,E,S,N) in the base period; "
            f"expected {domain.least_valid:.0%} or more"
        )
    level = max(np.nanmax(values), -np.nanmin(values))
    if timeline.step >= MONTH:
        remove_means(values, timeline.phases, base)
    else:
        _remove_harmonics(values, timeline, base)
    if not isinstance(domain, BoxCells) and np.nanmax(values[base]) <= _ROUNDING * level:
        raise UnavailableError(
            "it is the same in every year of the base period, so it has no modes"
        )
    values *= factor * domain.root_area if isinstance(domain, Map) else factor
    if isinstance(domain, Map) and remove_warming(values, timeline, base):
        notice(
            f"the field has a strong trend in {domain.region} (W,E,S,N), which is removed before "
            "its modes and their indices are found"
        )
    return Anomalies(values, timeline, base, units, cover if isinstance(domain, BoxCells) else None)


def remove_means(values: Floats, groups: np.ndarray, base: Mask) -> None:
    """Subtract from the steps of each group their mean over the base period, in place."""
    for group in np.unique(groups):
        values[groups == group] -= mean_of(values[(groups == group) & base], 0).astype(values.dtype)


def standardised(values: Floats, base: Mask) -> Floats:
    """Along the first axis, with mean 0 and variance 1 in the base period; NaN if constant."""
    centred = values - mean_of(values[base], 0).astype(values.dtype)
    count = (~np.isnan(values[base])).sum(axis=0)
    spread = np.sqrt(mean_of(centred[base] ** 2, 0) * count / np.maximum(count - 1, 1))
    return centred / np.where(spread > 0, spread, np.nan).astype(values.dtype)


def _remove_harmonics(values: Floats, timeline: Timeline, base: Mask) -> None:
    """Subtract the mean and first harmonics of the year, fitted to each cell's valid days."""
    years = timeline.keys // YEAR * YEAR
    start, day, end = (
        day_numbers(k, timeline.calendar) for k in (years, timeline.keys, years + YEAR)
    )
    # One season alone cannot tell three harmonics apart.
    count = _HARMONICS if np.unique(timeline.months[base] % 12).size > 6 else 1
    angles = 2 * np.pi * np.outer((day - start) / (end - start), np.arange(1, count + 1))
    design = np.column_stack([np.ones(len(day)), np.cos(angles), np.sin(angles)])
    terms = design.shape[1]
    normal, moments = np.zeros((values.shape[1], terms**2)), np.zeros((values.shape[1], terms))
    for days in spans(len(day), _DAYS_AT_ONCE):
        x, y = design[days][base[days]], values[days][base[days]]
        normal += ~np.isnan(y).T @ (x[:, :, None] * x[:, None]).reshape(-1, terms**2)
        moments += np.nan_to_num(y).T @ x
    fits = np.linalg.pinv(normal.reshape(-1, terms, terms), hermitian=True) @ moments[..., None]
    for days in spans(len(day), _DAYS_AT_ONCE):
        values[days] -= design[days] @ fits[..., 0].T
    values[~np.isin(timeline.months % 12, timeline.months[base] % 12)] = np.nan


def trailing_mean(values: Floats, timeline: Timeline, first: int, last: int) -> Floats:
    """The mean of the days from `first` to `last` days before each day.

    NaN unless the record reaches that far back and nine in ten of those days are valid.
    """
    day = np.rint(day_numbers(timeline.keys, timeline.calendar))
    start, stop = np.searchsorted(day, day - first), np.searchsorted(day, day - last, "right")
    out = np.empty_like(values)
    for cells in spans(values.shape[1], 32):
        block = np.pad(values[:, cells], ((1, 0), (0, 0)), constant_values=np.nan)
        totals, counts = np.nancumsum(block, 0, np.float64), np.cumsum(~np.isnan(block), 0)
        count = counts[stop] - counts[start]
        is_whole = (count > 0.9 * (first - last + 1)) & (day - first >= day[0])[:, None]
        out[:, cells] = (totals[stop] - totals[start]) / np.where(is_whole, count, np.nan)
    return out

"""`--constrain`: giving each member the slow change that a fit finds for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.cf.timeline import MONTH, Timeline
from climens.cf.units import Units
from climens.daily import qdm
from climens.daily.days import WINDOW_YEARS, Days, Values, monthly_means
from climens.fields.field import Field
from climens.regridding.interpolator import Interpolator, interpolate, make_interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, warning
from climens.storage.sources import Source

_MOST_FACTOR = 3.0
_PASSES = 2  # interpolating between months blunts a correction; a second pass restores it


def _smoother(years: NDArray[np.integer], known: NDArray[np.integer]) -> Values:
    """(years, known): the weights of a straight line fitted to the years around each."""
    apart = (known - years[:, None]) / (WINDOW_YEARS / 2 + 1)
    weights = np.maximum(1 - apart**2, 1e-9)
    weights /= weights.sum(axis=1, keepdims=True)
    centre = np.sum(weights * apart, axis=1, keepdims=True)
    spread = np.sum(weights * (apart - centre) ** 2, axis=1, keepdims=True) + 1e-3
    return np.asarray(weights * (1 - centre * (apart - centre) / spread), np.float32)


def _slow(values: Values, months: NDArray[np.int64], years: NDArray[np.int64]) -> Values:
    """Monthly values (cells, months), smoothed over the years, as (cells, years, 12)."""
    slow = np.full((len(values), years.size, 12), np.nan, np.float32)
    for month in np.unique(months % 12):
        own = np.flatnonzero(months % 12 == month)
        weights = _smoother(years, months[own] // 12)
        slow[:, :, month] = np.einsum("cj,yj->cy", values.take(own, axis=1), weights)
    return slow


def _climatology(values: Values, months: NDArray[np.int64]) -> Values:
    """(cells, 12), from (cells, months) with gaps."""
    in_month = (months % 12 == np.arange(12)[:, None]).astype(np.float32)
    known = (~np.isnan(values)).astype(np.float32)
    sums, counts = (np.einsum("cj,mj->cm", x, in_month) for x in (np.nan_to_num(values), known))
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


@dataclass(frozen=True, eq=False)
class Constraint:
    """One variable's. `change(member, cells)` gives (months, cells) on the fit's grid."""

    change: Callable[[str, Cells], Values]
    is_ratio: bool
    months: NDArray[np.int64]
    to_observed: Interpolator
    cell_bytes: int

    def wanted(self, member: str, cells: Cells, observed: Values, training: Days) -> Values:
        """The monthly means (cells, `months`) that a member should have but for its weather."""
        weights, used = self.to_observed.weights(cells).renumbered()
        found = self.change(member, used)
        share = interpolate(weights, (~np.isnan(found)).astype(np.float32))
        change = (interpolate(weights, np.nan_to_num(found)) / np.where(share > 0, share, np.nan)).T
        trained, means = monthly_means(observed, training)
        usual = _climatology(means, trained)[:, self.months % 12]
        # The fit's change is from its own training years, which need not be these.
        is_trained = np.isin(self.months, trained)
        base = _climatology(change.compress(is_trained, 1), self.months[is_trained])[
            :, self.months % 12
        ]
        if (np.isnan(change).all(axis=1) & ~np.isnan(usual).all(axis=1)).any():
            warning("cells outside the fit of --constrain keep the model's own change")
        wanted = usual * change / np.maximum(base, 1e-6) if self.is_ratio else usual + change - base
        return np.asarray(wanted, np.float32)

    def correction(self, series: Values, days: Days, wanted: Values) -> Values:
        """What to add to each day of `series`, so that its slow course is that of `wanted`."""
        years = np.unique(days.timeline.years)
        by_year, moved = Days(days.timeline, np.c_[years, years]), series.copy()
        for _ in range(_PASSES):
            own_months, means = monthly_means(moved, days)
            months, own, theirs = np.intersect1d(own_months, self.months, return_indices=True)
            means, goal = means[:, own], wanted[:, theirs]
            have = _slow(np.where(np.isnan(means), goal, means), months, years)
            step = _slow(goal, months, years) - have
            if self.is_ratio:
                step = np.clip(
                    step / np.maximum(have, 1e-6), 1 / _MOST_FACTOR - 1, _MOST_FACTOR - 1
                )
            daily = np.nan_to_num(qdm.add_cycle(np.zeros_like(moved), by_year, step), copy=False)
            moved += daily * moved if self.is_ratio else daily
        return np.nan_to_num(moved - series, copy=False)


def open_constraints(
    fits: Sequence[Source],
    observed: Sequence[Field],
    ensembles: Sequence[Sequence[Field]],
    job: Job,
) -> dict[int, Constraint]:
    """By the place of its variable among `observed`. `ensembles` are each variable's members."""
    from climens.ensemble.change.constrained import constrained_change
    from climens.ensemble.fit_file import read_fit

    constraints = {}
    for path in fits:
        fit = read_fit(path)
        variable = fit.header.variable
        k = _variable_of(path, variable.name, variable.working_units(), observed)
        if k in constraints:
            raise InputError(f"{path} is the second fit of {variable.name}; expected one")
        if fit.obs.timeline.step != MONTH:
            raise InputError(
                f"{path} has {fit.obs.timeline.frequency} steps; expected monthly ones"
            )
        lines = [
            one.monthly().timeline.keys for one in ensembles[k] if one.name in fit.member_names
        ]
        steps = Timeline(reduce(np.intersect1d, lines) if lines else fit.obs.timeline.keys)
        change = constrained_change(fit, ensembles[k], steps, job)
        if not change.is_ratio and variable.working != observed[k].units.working:
            raise InputError(
                f"{path} was fitted in {variable.working}, and the observations are in "
                f"{observed[k].units.working}. Fit on the same observations"
            )
        grid = fit.obs.grid
        to_observed = make_interpolator(grid, np.ones(grid.size, bool), observed[k].grid)
        cell_bytes = int(change.cell_bytes * max(1, grid.size / observed[k].grid.size))
        constraints[k] = Constraint(change, change.is_ratio, steps.months, to_observed, cell_bytes)
    return constraints


def _variable_of(path: Source, name: str, units: Units, observed: Sequence[Field]) -> int:
    for k, field in enumerate(observed):
        if field.variable.name == name or field.units.quantity.key == units.quantity.key != "":
            return k
    raise InputError(
        f"{path} is a fit of {name}, which is not among the variables "
        f"({listing(field.variable.name for field in observed)}). Add it to --var"
    )

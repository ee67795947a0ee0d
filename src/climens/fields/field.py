"""A field: one variable over steps and cells, however many files it lies in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import TIME_UNITS, decode, step_bounds, step_days
from climens.cf.grids import Cells, Grid, match
from climens.cf.timeline import DAY, MONTH, Timeline, shared_keys
from climens.cf.units import Units, in_terms_of
from climens.cf.variables import Variable
from climens.fields.parts import Part
from climens.runtime.errors import InputError
from climens.runtime.job import spans
from climens.runtime.messages import listing, warning

_AVERAGING_BYTES = 16_000_000
# A mean of days or hours exists if it lacks no more than this share of them, and this many days.
_MOST_ABSENT, _MOST_ABSENT_DAYS = 0.1, 5
_LEAST_VALID = 0.8  # of the time in a step, for a cell's mean to exist


@dataclass(frozen=True, eq=False)
class StoredSteps:
    """The time stamps of a field's files, in order: where each lies, and what it covers."""

    timeline: Timeline
    part: NDArray[np.intp]
    position: NDArray[np.intp]
    days: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Field:
    """A lazy (steps, cells) array in working units, with NaN where values are missing.

    It is cheap to copy and to pickle, and several threads may read it at once. Step `t` is the
    mean of the `stored` steps `ranges[t, 0]:ranges[t, 1]`: usually just one.
    """

    name: str
    model: str
    """Runs of one model have the same `model`."""
    grid: Grid
    timeline: Timeline
    parts: tuple[Part, ...]
    stored: StoredSteps
    ranges: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, int]:
        """Steps and cells."""
        return len(self.timeline), self.grid.size

    @property
    def variable(self) -> Variable:
        """The variable in the first file."""
        return self.parts[0].variable

    @property
    def units(self) -> Units:
        """The units of the first file. All files give the same working units."""
        return self.parts[0].units

    @property
    def is_sampled(self) -> bool:
        """Whether the steps are the files' own, not means of them."""
        return self.timeline.span == self.stored.timeline.span

    def during(self, steps: Timeline) -> Self:
        """Only the given steps, all of which the field must have."""
        if np.array_equal(self.timeline.keys, steps.keys):
            return self
        found = np.searchsorted(self.timeline.keys, steps.keys)
        return replace(self, timeline=self.timeline[found], ranges=self.ranges[found])

    def on(self, grid: Grid, cells: Cells) -> Self:
        """The field on another numbering of its cells, or on some of them (`match`, `crop`)."""
        if np.array_equal(cells, np.arange(self.grid.size)):
            return replace(self, grid=grid)
        parts = (replace(p, cells=cells if p.cells is None else p.cells[cells]) for p in self.parts)
        return replace(self, grid=grid, parts=tuple(parts))

    def matched(self, grid: Grid) -> Self | None:
        """The field with its cells in the order of `grid`; None if it is on another grid."""
        cells = match(self.grid, grid)
        return None if cells is None else self.on(grid, cells)

    def in_units(self, reference: Units, whose: object) -> Self:
        """The field in the working units of `reference`."""
        parts = (
            replace(part, units=in_terms_of(part.units, reference, part.variable, whose))
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))

    def averaged_like(self, pattern: Timeline) -> Self:
        """Means over steps like those of `pattern`, weighted by time; partial ones are dropped."""
        own, now = self.stored.timeline, self.timeline
        phase = int(pattern.keys[0] % pattern.step)
        same = (now.step, now.span) == (pattern.step, pattern.span)
        if same and (now.step < MONTH or (now.keys[0] - phase) % now.step == 0):
            return self
        self._require_mean(pattern, phase)
        if DAY < pattern.step < MONTH:  # weeks and the like have no fixed place in the year
            edges = decode(step_bounds(pattern), TIME_UNITS, pattern.calendar)
        else:
            keys = np.unique((own.keys - phase) // pattern.step) * pattern.step + phase
            edges = keys[:, None] + np.array([0, pattern.span])
        steps = replace(pattern, keys=edges[:, 0], calendar=own.calendar)
        ranges = np.searchsorted(own.keys, edges)
        covered = np.diff(np.r_[0, np.cumsum(self.stored.days)][ranges])[:, 0]
        days = step_days(steps)
        slack = np.minimum(_MOST_ABSENT * days, _MOST_ABSENT_DAYS) if own.span < MONTH else 0
        whole = covered >= days - slack - 1e-6
        if not whole.any():
            raise InputError(f"{self.name} has {own}, which fills no {pattern.frequency} step")
        return replace(self, timeline=steps[whole], ranges=ranges[whole])

    def _require_mean(self, pattern: Timeline, phase: int) -> None:
        """Refuse steps of which the field's means would not be the same thing."""
        own = self.stored.timeline
        straddles = own.span > MONTH and (own.keys[0] - phase) % own.span
        if own.span > pattern.span or own.span < own.step or straddles:
            raise InputError(
                f"{self.name} has {own.frequency} steps ({own}), from which the "
                f"{pattern.frequency} steps of the other input ({pattern}) cannot be made. "
                "Average the inputs to the same steps first"
            )
        if pattern.is_guessed:
            raise InputError(
                f"{self.name} has {own.frequency} steps, and the other input does not show which "
                "months its yearly steps cover. Give that time bounds, as with `cdo "
                "settbounds,year` or `settbounds,month`, or average both in the same way first"
            )
        if own.span < DAY and (statistic := self.units.quantity.statistic):
            raise InputError(
                f"{self.variable} has {own.frequency} steps, whose mean is not the day's extreme. "
                f"Make daily values first, as with cdo day{statistic[:3]}"
            )

    @property
    def holds_instants(self) -> bool:
        """Whether its steps are shorter than a day, and each value is for one moment."""
        attrs = self.variable.attrs
        is_said = "time: point" in str(attrs.get("cell_methods"))
        is_said |= attrs.get("GRIB_stepType") == "instant"
        return is_said and self.timeline.step < DAY and self.parts[0].stamps.bounds is None

    def at_instants(self, pattern: Timeline) -> Self:
        """Only at those moments that `pattern` has too."""
        shared = self.during(pattern.at(shared_keys([self.timeline, pattern])))
        return replace(shared, timeline=replace(pattern, keys=shared.timeline.keys))

    def monthly(self) -> Self:
        """Monthly means if the steps are shorter than a month, else the field itself."""
        if self.timeline.step >= MONTH:
            return self
        return self.averaged_like(Timeline(np.zeros(1, np.int64)))

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> NDArray[np.float32]:
        """A new (steps, cells) array. For many blocks of cells, see `staging.stage`."""
        cells = slice(*cells.indices(self.grid.size)[:2])
        ranges = self.ranges[steps]
        if self.is_sampled:
            return self._read_stored(ranges[:, 0], cells)
        return self._read_means(ranges, cells)

    def _read_stored(self, which: NDArray[np.intp], cells: slice) -> NDArray[np.float32]:
        part, position = self.stored.part[which], self.stored.position[which]
        breaks = np.flatnonzero((np.diff(part) != 0) | (np.abs(np.diff(position)) != 1)) + 1
        blocks = []
        for run in np.split(np.arange(len(which)), breaks) if len(which) else []:
            source, at = self.parts[part[run[0]]], position[run]
            block = source.read(slice(int(at.min()), int(at.max()) + 1), cells)
            if at[0] > at[-1]:
                block = block[::-1].copy()
            if source.units.per_step:
                block /= self.stored.days[which[run], None]
            blocks.append(block)
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty((0, cells.stop - cells.start), np.float32), *blocks])

    def _read_means(self, ranges: NDArray[np.intp], cells: slice) -> NDArray[np.float32]:
        from climens.kernels.averaging import add_samples

        counts = np.diff(ranges)[:, 0]
        step = np.repeat(np.arange(len(ranges)), counts)
        which = np.arange(step.size) + np.repeat(ranges[:, 1] - np.cumsum(counts), counts)
        days = self.stored.days[which]
        sums, weights = np.zeros((2, len(ranges), cells.stop - cells.start))
        together = self.parts[0].unit(self.parts[0].time_dim)
        for batch in spans(step.size, max(together, _AVERAGING_BYTES // (4 * sums.shape[1]))):
            values = self._read_stored(which[batch], cells)
            add_samples(values, step[batch], days[batch], sums, weights)
        weights[weights < _LEAST_VALID * np.bincount(step, days)[:, None]] = np.nan
        return np.divide(sums, weights, out=sums).astype(np.float32)


def common_step(fields: Sequence[Field]) -> list[Field]:
    """The fields, averaged to the longest step among them. Instants are picked, not averaged."""
    longest = max(fields, key=lambda field: (field.timeline.step, field.timeline.span))
    pattern, stamps = longest.timeline, longest.parts[0].stamps
    zones = {field.parts[0].stamps.zone: field.name for field in fields}
    if pattern.step < DAY and len(zones) > 1:
        found = listing(f"UTC{zone:+g} in {name}" for zone, name in zones.items())
        raise InputError(
            f"the inputs' hours are in different time zones: {found}. Bring them to one, as by "
            "reading and writing a file with xarray"
        )
    finer = [field for field in fields if field.timeline.step < pattern.step]
    if finer and DAY < pattern.step < MONTH and stamps.bounds is None:
        warning(
            f"{longest.name} has no time bounds, so each of its {pattern.frequency} steps is taken "
            "to start at its stamp. If it ends there, as xarray's weeks do, give it bounds"
        )
    picked = [field for field in finer if field.holds_instants and longest.holds_instants]
    if picked:
        warning(
            f"{longest.name} is labelled as instants, so {picked[0].name} is picked at its stamps, "
            "and not averaged. If it holds means, give it time bounds"
        )
    return [
        field.at_instants(pattern) if field in picked else field.averaged_like(pattern)
        for field in fields
    ]

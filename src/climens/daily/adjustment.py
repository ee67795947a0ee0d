"""Calibrating a model against the observations, and adjusting each of its runs, by blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.daily import qdm
from climens.daily.coarse import anomalies, with_climate
from climens.daily.days import Days, Values
from climens.daily.grouped import GroupedSeries, Shelf, grouped_series, transposed
from climens.daily.inputs import DailySettings, Run
from climens.daily.layout import PATCH_CELLS, Layout, make_layout
from climens.daily.reading import Coverage, Outlet, coarse_means, coverage, distribute
from climens.daily.relations import GAP, Related, related
from climens.daily.treatment import Treatment, treatment_of
from climens.daily.weather import Weather, plan_weather
from climens.fields.field import Field
from climens.regridding.interpolator import interpolate, make_interpolator
from climens.regridding.sparse import Sparse
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import notice, warning
from climens.runtime.workspace import private_directory

Constraint: TypeAlias = Callable[[Values, Values, Cells], None]
"""Moves a block's adjusted series in place, given its observed tables and its cells."""

_MOST_BLOCK_CELLS = 96
_BLOCK_COPIES = 4  # of a variable's series, over the training days and the run's


class Observations(NamedTuple):
    """A field for each variable, and the cells of the region that have any value."""

    fields: Sequence[Field]
    inside: NDArray[np.bool_]


class RunSeries(NamedTuple):
    """A run's series of each variable, by block."""

    model: Sequence[GroupedSeries]
    weather: Sequence[GroupedSeries]
    """Its coarse anomalies; none for plain quantile delta mapping."""
    adjusted: Sequence[GroupedSeries]
    days: Days
    wanted: slice
    ties: Values
    constraints: dict[int, Constraint]


@dataclass(frozen=True, eq=False)
class Blocks:
    """The tasks on blocks of observed cells. Each is given (related variables, block)."""

    cells: Sequence[Cells]
    interpolation: Sequence[Sparse]
    """To each block from its own group of the model's cells."""
    treatments: Sequence[Treatment]
    training: Days
    observed: Sequence[GroupedSeries]
    shelf: Shelf

    def treatments_of(self, group: Related) -> list[Treatment]:
        """Of the variables, and then of their gaps."""
        gaps = [GAP] * (len(group.variables) - 1) * group.has_gaps
        return [self.treatments[k] for k in group.variables] + gaps

    def model(
        self, stores: Sequence[GroupedSeries], ties: Values, group: Related, block: int
    ) -> list[Values]:
        """The interpolated series of the variables and of their gaps."""
        weights = self.interpolation[block]
        maps = (interpolate(weights, stores[k].read_maps(block)) for k in group.variables)
        series = group.with_gaps([transposed(values) for values in maps])
        return [
            how.untied(one, ties)
            for one, how in zip(series, self.treatments_of(group), strict=True)
        ]

    def calibrate(
        self,
        runs: Sequence[tuple[Sequence[GroupedSeries], Days, Values]],
        task: tuple[Related, int],
    ) -> None:
        """Shelve the model's quantiles in the training years, over all its runs."""
        series = zip(*(self.model(stores, ties, *task) for stores, _, ties in runs), strict=True)
        days = [days for _, days, _ in runs]
        self.shelf["past", task[0].variables[0], task[1]] = [
            qdm.quantiles(list(zip(one, days, strict=True)), qdm.LEAST_TRAINING_DAYS)
            for one in series
        ]

    def adjust(
        self,
        weather: Callable[[int, Values, GroupedSeries, GroupedSeries], Values] | None,
        coarse: Sequence[GroupedSeries],
        run: RunSeries,
        task: tuple[Related, int],
    ) -> list[int]:
        """Adjust and store. Returns how many cells of each variable lack a month to train on."""
        group, block = task
        days, hows = run.days, self.treatments_of(group)
        observed = group.with_gaps([self.observed[k].read(block) for k in group.variables])
        model = self.model(run.model, run.ties, group, block)
        past = self.shelf["past", group.variables[0], block]
        seen = [qdm.quantiles([(one, self.training)], qdm.LEAST_TRAINING_DAYS) for one in observed]
        future = [qdm.quantiles([(one, days)]) for one in model]
        targets = list(map(qdm.target_quantiles, seen, past, future, hows))
        adjusted = []
        for at, k in enumerate(group.variables):
            series, source, how = model[at], future[at], hows[at]
            if weather:
                anomaly = anomalies(observed[at], self.training, seen[at], how)
                anomaly = weather(block, anomaly, coarse[k], run.weather[k])
                anomaly += 0 * series  # a day that the model lacks stays missing
                series = with_climate(anomaly, days, targets[at], how)
                source = qdm.quantiles([(series, days)])
            adjusted.append(qdm.mapped(series, days, source, targets[at], how))
        count = len(adjusted)
        gaps = [
            qdm.mapped(gap, days, qdm.quantiles([(gap, days)]), target, GAP)
            for gap, target in zip(group.with_gaps(adjusted)[count:], targets[count:], strict=True)
        ]
        adjusted = group.in_order(adjusted, gaps)
        for series, k in zip(adjusted, group.variables, strict=True):
            run.adjusted[k].write(block, series[:, run.wanted])
        months = np.unique(self.training.month)
        return [int(np.isnan(one[:, 0, months, 0]).any(axis=1).sum()) for one in seen[:count]]


class Calibration:
    """What is learned from the observations and one model's runs, until the job's scope ends."""

    def __init__(
        self,
        obs: Observations,
        training: Days,
        runs: Sequence[Run],
        settings: DailySettings,
        job: Job,
    ) -> None:
        self.job, self.seed = job, settings.seed
        self.fields = [field.during(training.timeline) for field in obs.fields]
        covered = [coverage(field, job) for field in self.fields]
        self.layout = layout = _layout(self.fields, covered, obs.inside, runs[0], job)
        self.groups = related([field.units.quantity.key for field in self.fields])
        together = max(2 * len(group.variables) - 1 for group in self.groups)
        longest = max(sum(len(run.training) for run in runs), *(len(run.days) for run in runs))
        cell_bytes = 4 * _BLOCK_COPIES * together * (len(training) + longest)
        blocks = layout.blocks(max(1, min(_MOST_BLOCK_CELLS, job.block_bytes // cell_bytes)))
        self.task_bytes = cell_bytes * (max(b.stop - b.start for b in blocks) + PATCH_CELLS // 4)
        self.tasks = [(group, block) for group in self.groups for block in range(len(blocks))]

        treatments = [treatment_of(field.units) for field in self.fields]
        shelf = Shelf(job.keep(private_directory(job.scratch)))
        self.weather: Weather | None = None
        if settings.method != "qdm":
            self.weather = plan_weather(layout, blocks, treatments, training, shelf)
        cells = [layout.cells[block] for block in blocks]
        self.support, weights = zip(*(_support(layout, block) for block in blocks), strict=True)
        typical = [
            one.typical * (how.change == "difference")
            for one, how in zip(covered, treatments, strict=True)
        ]
        averages = [partial(coarse_means, layout.averaging, values) for values in typical]
        observed, observed_tiles = self._read(self.fields, cells, averages)
        self.blocks = Blocks(cells, weights, treatments, training, observed, shelf)

        self.coarse: list[GroupedSeries] = []
        self.strengths: list[list[tuple[float, float]]] = []
        past = [(*self._read_run(run, run.training), run.training) for run in runs]
        by_block = [(stores, days, days.uniform(0)) for stores, _, days in past]
        task = partial(self.blocks.calibrate, by_block)
        list(job.map(task, self.tasks, label="calibrating", task_bytes=self.task_bytes))
        if self.weather:
            by_tile = [(stores, days) for _, stores, days in past]
            self.coarse, self.strengths = self.weather.learn(observed_tiles, by_tile, job)
        for store in (*observed_tiles, *(s for blocks, tiles, _ in past for s in blocks + tiles)):
            store.path.unlink()

    def _read(
        self,
        fields: Sequence[Field],
        groups: Sequence[Cells],
        to_coarse: Sequence[Callable[[Values], Values]],
    ) -> tuple[list[GroupedSeries], list[GroupedSeries]]:
        """Each variable by block, and its coarse cells by tile if the method has tiles."""
        job, by_block, by_tile = self.job, [], []
        for field, convert in zip(fields, to_coarse, strict=True):
            days = len(field.timeline)
            by_block.append(job.keep(grouped_series(days, groups, job)))
            outlets: list[Outlet] = [(by_block[-1], None)]
            if self.weather:
                by_tile.append(job.keep(grouped_series(days, self.weather.tile_cells, job)))
                outlets.append((by_tile[-1], convert))
            distribute(field, outlets, job)
        return by_block, by_tile

    def _read_run(self, run: Run, days: Days) -> tuple[list[GroupedSeries], list[GroupedSeries]]:
        fields = [field.during(days.timeline) for field in run.fields]
        return self._read(
            fields, self.support, [partial(interpolate, self.layout.to_coarse)] * len(fields)
        )

    def adjust(self, run: Run) -> list[GroupedSeries]:
        """A run's series of each variable, in working units, until the job's scope ends."""
        job, days = self.job, run.days
        model, tiles = self._read_run(run, days)
        draws = tuple(days.uniform(self.seed, run.name, use) for use in ("ties", "analogues"))
        weather = self.weather.simulate(tiles, days, draws, job) if self.weather else []
        length = run.wanted.stop - run.wanted.start
        adjusted = [job.keep(grouped_series(length, self.blocks.cells, job)) for _ in model]
        series = RunSeries(model, weather, adjusted, days, run.wanted, draws[0], {})
        task = partial(self.blocks.adjust, self.weather and self.weather.fine, self.coarse, series)
        lacking = np.zeros(len(model), int)
        results = job.map(task, self.tasks, label="adjusting", task_bytes=self.task_bytes)
        for counts, (group, _) in zip(results, self.tasks, strict=True):
            lacking[list(group.variables)] += counts
        for field, count in zip(self.fields, lacking, strict=True):
            _report_lacking(field, int(count), self.layout.cells.size)
        for store in model + tiles + weather:
            store.path.unlink()
        return adjusted


def _report_lacking(field: Field, count: int, cells: int) -> None:
    if count:
        notice(
            f"{count:,} of {cells:,} cells have under {qdm.LEAST_YEARS} years of observed "
            f"{field.variable.name} in some calendar month, and are missing in that month"
        )


def _support(layout: Layout, block: slice) -> tuple[Cells, Sparse]:
    """The model's cells that a block needs, and the weights on them."""
    weights = layout.interpolation.take(np.arange(block.start, block.stop))
    used, index = np.unique(weights.indices.astype(np.intp), return_inverse=True)
    return used, weights._replace(indices=index.astype(np.int32))


def _layout(
    observed: Sequence[Field],
    covered: Sequence[Coverage],
    inside: NDArray[np.bool_],
    run: Run,
    job: Job,
) -> Layout:
    for field, found in zip(observed, covered, strict=True):
        if not (found.has_values & inside).any():
            raise InputError(
                f"{field.variable} has no value in the training years, {field.timeline}"
            )
    cells = np.flatnonzero(inside & np.any([found.has_values for found in covered], axis=0))
    past = [coverage(field.during(run.training.timeline), job).has_values for field in run.fields]
    source, target = run.fields[0].grid, observed[0].grid
    layout = make_layout(make_interpolator(source, np.all(past, axis=0), target), cells)
    if layout is None:
        raise InputError(f"{run.name} is on {source}, which does not reach the observed {target}")
    if beyond := cells.size - layout.cells.size:
        warning(
            f"{beyond:,} of {cells.size:,} observed cells lie beyond {run.name}, and are missing"
        )
    return layout

"""Calibrating a model against the observations, and adjusting each of its runs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.daily.blocks import BlockInputs, ModelSeries, RunSeries
from climens.daily.constraint import Constraint
from climens.daily.days import Days, Values
from climens.daily.grouped import GroupedSeries, Shelf, grouped_series
from climens.daily.inputs import DailySettings
from climens.daily.layout import PATCH_CELLS, CellOrder, make_layout
from climens.daily.periods import Run
from climens.daily.qdm import LEAST_YEARS
from climens.daily.reading import Coverage, Outlet, coarse_means, coverage, distribute
from climens.daily.relations import related
from climens.daily.screening import monthly_sketches, require_order
from climens.daily.treatment import treatment_of
from climens.daily.weather import plan_weather
from climens.fields.field import Field
from climens.fields.screening import alarms, report
from climens.fields.sketches import PLACES, Sketch
from climens.regridding.interpolator import interpolate, make_interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import warning
from climens.runtime.workspace import private_directory

_MOST_BLOCK_CELLS = 96
_BLOCK_COPIES = 4  # of a variable's series, over the training days and the run's


class Reference(NamedTuple):
    """What every model is adjusted to."""

    fields: Sequence[Field]
    """The observations of each variable."""
    inside: NDArray[np.bool_]
    """Their cells that lie in the region."""
    constraints: Mapping[int, Constraint]


class Calibration:
    """What is learned from the observations and one model's runs, until the job's scope ends."""

    def __init__(
        self,
        reference: Reference,
        training: Days,
        runs: Sequence[Run],
        settings: DailySettings,
        job: Job,
    ) -> None:
        self._job, self._seed = job, settings.seed
        self._fields = fields = [field.during(training.timeline) for field in reference.fields]
        covered = [coverage(field, job) for field in fields]
        self._layout = layout = _layout(fields, covered, reference.inside, runs[0], job)
        blocks = self._plan_blocks(training, runs, reference.constraints)
        cells = [layout.cells[block] for block in blocks]
        weights, model_cells = zip(*map(layout.sources, blocks), strict=True)
        # A last group of a few cells, which is no block, is for screening.
        observed_places, model_places = layout.sample(PLACES)
        self._model_cells = [*model_cells, model_places]

        treatments = [treatment_of(field) for field in fields]
        shelf = Shelf(job.keep(private_directory(job.scratch)))
        is_plain = settings.method == "qdm"
        self._weather = (
            None if is_plain else plan_weather(layout, blocks, treatments, training, shelf)
        )
        averages = [
            partial(coarse_means, layout.averaging, one.typical * (how.change == "difference"))
            for one, how in zip(covered, treatments, strict=True)
        ]
        observed, observed_tiles = self._read(fields, [*cells, observed_places], averages)
        self._observed_sketches = monthly_sketches(fields, observed, training)
        self._past_sketches: dict[str, list[Sketch]] = {}
        self._blocks = BlockInputs(
            cells,
            weights,
            treatments,
            training,
            observed,
            self._weather,
            reference.constraints,
            shelf,
        )
        self._coarse: list[GroupedSeries] = []
        self.strengths: dict[str, NDArray[np.float64]] = {}
        """Of the two corrections of the weather, for each variable, averaged over the tiles."""
        self._learn(observed_tiles, runs)

    def _plan_blocks(
        self, training: Days, runs: Sequence[Run], constraints: Mapping[int, Constraint]
    ) -> list[slice]:
        """Cut the observed cells into blocks that fit in memory, and list the tasks."""
        groups = related([field.units.quantity.key for field in self._fields])
        together = max(len(group.variables) + group.gaps for group in groups) + bool(constraints)
        longest = max(sum(len(run.training) for run in runs), *(len(run.days) for run in runs))
        cell_bytes = 4 * _BLOCK_COPIES * together * (len(training) + longest)
        cell_bytes += max((one.cell_bytes for one in constraints.values()), default=0)
        most = max(1, min(_MOST_BLOCK_CELLS, self._job.block_bytes // cell_bytes))
        blocks = self._layout.blocks(most)
        # The regression's features take as much as some more cells would.
        self._task_bytes = cell_bytes * (max(b.stop - b.start for b in blocks) + PATCH_CELLS // 2)
        self._tasks = [(group, block) for group in groups for block in range(len(blocks))]
        return blocks

    def _learn(self, observed_tiles: list[GroupedSeries], runs: Sequence[Run]) -> None:
        by_block, by_tile = [], []
        for run in runs:
            blocks, tiles = self._read_run(run, run.training)
            by_block.append(ModelSeries(blocks, run.training, run.training.uniform(0)))
            by_tile.append((tiles, run.training))
            self._past_sketches[run.name] = monthly_sketches(run.fields, blocks, run.training)
        task = partial(self._blocks.calibrate, by_block)
        list(self._job.map(task, self._tasks, label="calibrating", task_bytes=self._task_bytes))
        if self._weather:
            self._coarse, strengths = self._weather.learn(observed_tiles, by_tile, self._job)
            coherence, persistence = np.mean(strengths, axis=0).round(2).T
            self.strengths = {"coherence_strength": coherence, "persistence_strength": persistence}
        _discard(observed_tiles, *(run.stores for run in by_block), *(t for t, _ in by_tile))

    def adjust(self, run: Run) -> list[GroupedSeries]:
        """A run's series of each variable, in working units, until the job's scope ends."""
        job, days = self._job, run.days
        stores, tiles = self._read_run(run, days)
        self._screen(run, monthly_sketches(run.fields, stores, days))
        ties, draws = (days.uniform(self._seed, run.name, use) for use in ("ties", "analogues"))
        coarse = self._weather.simulate(tiles, days, (ties, draws), job) if self._weather else []
        length = run.wanted.stop - run.wanted.start
        adjusted = [job.keep(grouped_series(length, self._blocks.cells, job)) for _ in stores]
        pairs = list(zip(self._coarse, coarse, strict=True))
        series = RunSeries(run.name, ModelSeries(stores, days, ties), pairs, adjusted, run.wanted)
        task, lacking = partial(self._blocks.adjust, series), np.zeros(len(stores), int)
        results = job.map(task, self._tasks, label="adjusting", task_bytes=self._task_bytes)
        for counts, (group, _) in zip(results, self._tasks, strict=True):
            lacking[list(group.variables)] += counts
        for k in np.flatnonzero(lacking):
            warning(
                f"{lacking[k]:,} of {self._layout.cells.size:,} cells have under {LEAST_YEARS} "
                f"years of {self._fields[k].variable.name} to train on in some calendar month, "
                "and are missing in that month"
            )
        _discard(stores, tiles, coarse)
        return adjusted

    def _screen(self, run: Run, sketches: Sequence[Sketch]) -> None:
        """Refuse a run that breaks where its files join, or is surely in other units."""
        require_order(self._fields, self._observed_sketches)
        require_order(run.fields, sketches)
        rows = zip(
            self._past_sketches[run.name],
            sketches,
            self._observed_sketches,
            self._fields,
            strict=True,
        )
        for past, later, observed, field in rows:
            keys, first = np.unique(
                np.r_[past.timeline.keys, later.timeline.keys], return_index=True
            )
            values = np.concatenate([past.values, later.values])[first]
            report(
                alarms([Sketch(run.name, past.timeline.at(keys), values)], field.units, observed)
            )

    def _read(
        self,
        fields: Sequence[Field],
        groups: Sequence[Cells],
        to_coarse: Sequence[Callable[[Values], Values]],
    ) -> tuple[list[GroupedSeries], list[GroupedSeries]]:
        """Each variable by block, and its coarse cells by tile if the method has tiles."""
        job, by_block, by_tile = self._job, [], []
        for field, convert in zip(fields, to_coarse, strict=True):
            days = len(field.timeline)
            by_block.append(job.keep(grouped_series(days, groups, job)))
            outlets: list[Outlet] = [(by_block[-1], None)]
            if self._weather:
                by_tile.append(job.keep(grouped_series(days, self._weather.tile_cells, job)))
                outlets.append((by_tile[-1], convert))
            distribute(field, outlets, job)
        return by_block, by_tile

    def _read_run(self, run: Run, days: Days) -> tuple[list[GroupedSeries], list[GroupedSeries]]:
        fields = [field.during(days.timeline) for field in run.fields]
        to_coarse = partial(interpolate, self._layout.to_coarse)
        return self._read(fields, self._model_cells, [to_coarse] * len(fields))


def _discard(*lists: Sequence[GroupedSeries]) -> None:
    """Free the disk before the scope ends."""
    for stores in lists:
        for store in stores:
            store.path.unlink()


def _layout(
    observed: Sequence[Field],
    covered: Sequence[Coverage],
    inside: NDArray[np.bool_],
    run: Run,
    job: Job,
) -> CellOrder:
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

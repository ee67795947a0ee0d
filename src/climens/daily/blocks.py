"""The work on one block of observed cells: from the model's series to the adjusted ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from climens.cf.grids import Cells
from climens.daily import qdm
from climens.daily.coarse import anomalies, with_climate
from climens.daily.constraint import Constraint
from climens.daily.days import Days, Values, where_observed
from climens.daily.grouped import GroupedSeries, Shelf, transposed
from climens.daily.near_term import without_chance
from climens.daily.relations import GAP, Related
from climens.daily.treatment import Treatment
from climens.daily.weather import WeatherInputs
from climens.regridding.interpolator import interpolate
from climens.regridding.sparse import Sparse

_LEAST_OF_TRAINING = 0.9
_MOST_WETTER = np.float32(1.5)

type Task = tuple[Related, int]
"""Variables that are adjusted together, and a block."""


class ModelSeries(NamedTuple):
    """A run's series of each variable, at the model's cells that each block needs."""

    stores: Sequence[GroupedSeries]
    days: Days
    ties: Values
    """A random number for each day."""


class RunSeries(NamedTuple):
    """What is read and written for a run. Each sequence has an entry for each variable."""

    name: str
    model: ModelSeries
    coarse: Sequence[tuple[GroupedSeries, GroupedSeries]]
    """The observed coarse anomalies, and the run's. Plain quantile delta mapping has none."""
    adjusted: Sequence[GroupedSeries]
    wanted: slice


@dataclass(frozen=True, eq=False)
class BlockInputs:
    """What the tasks of one model share. Series are (cells, days)."""

    cells: Sequence[Cells]
    interpolation: Sequence[Sparse | None]
    """To each block from its own group of the model's cells; None if they are the same."""
    treatments: Sequence[Treatment]
    training: Days
    observed: Sequence[GroupedSeries]
    weather: WeatherInputs | None
    constraints: Mapping[int, Constraint]
    shelf: Shelf

    def calibrate(self, runs: Sequence[ModelSeries], task: Task) -> None:
        """Shelve the model's quantiles, over its runs, in the months that each cell was observed.

        Other years would pass their warming off as a bias. So would a run that has only some.
        """
        group, block = task
        observed = group.with_gaps([self.observed[k].read_maps(block).T for k in group.variables])
        longest = max(len(run.days) for run in runs)
        by_run = [
            [
                (where_observed(series, run.days, seen, self.training), run.days)
                for series, seen in zip(self._interpolated(run, task), observed, strict=True)
            ]
            for run in runs
            if len(run.days) >= _LEAST_OF_TRAINING * longest
        ]
        self.shelf["past", group.variables[0], block] = [
            qdm.quantiles(pooled, qdm.LEAST_TRAINING_DAYS) for pooled in zip(*by_run, strict=True)
        ]

    def adjust(self, run: RunSeries, task: Task) -> list[int]:
        """Adjust and store. Returns how many cells of each variable lack a month to train on."""
        group, block = task
        days, count, hows = run.model.days, len(group.variables), self._treatments(group)
        observed = group.with_gaps([self.observed[k].read_maps(block).T for k in group.variables])
        model = self._interpolated(run.model, task, contiguous=True)

        seen = [qdm.quantiles([(one, self.training)], qdm.LEAST_TRAINING_DAYS) for one in observed]
        past = self.shelf["past", group.variables[0], block]
        future = [qdm.quantiles([(one, days)]) for one in model]
        if self.weather:
            rows = zip(past, future, model, hows, strict=True)
            past = [without_chance(h, f, one, days, self.training, how) for h, f, one, how in rows]
        targets = list(map(qdm.target_quantiles, seen, past, future, hows, strict=True))

        adjusted = []
        for at, k in enumerate(group.variables):
            series, source, how = model[at], future[at], hows[at]
            ceiling = None
            if self.weather and how.change == "rain":
                ceiling = qdm.wettest(series, days, source, targets[at], how)
            if self.weather:
                anomaly = anomalies(transposed(observed[at].T), self.training, seen[at], how)
                anomaly = self.weather.fine(block, anomaly, *run.coarse[k])
                np.copyto(anomaly, series, where=np.isnan(series))  # the model's gaps stay
                series = with_climate(anomaly, days, targets[at], how)
                source = qdm.quantiles([(series, days)])
            adjusted.append(qdm.mapped(series, days, source, targets[at], how))
            if ceiling is not None:  # a dry season's table is too short to tame the regression
                np.minimum(adjusted[-1], _MOST_WETTER * ceiling, out=adjusted[-1])
        gaps = [
            qdm.mapped(gap, days, qdm.quantiles([(gap, days)]), target, GAP)
            for gap, target in zip(group.with_gaps(adjusted)[count:], targets[count:], strict=True)
        ]
        group.set_gaps(adjusted, gaps)
        self._constrain(adjusted, observed, run, task)
        group.keep_order(adjusted)

        for series, k in zip(adjusted, group.variables, strict=True):
            run.adjusted[k].write(block, series[:, run.wanted])
        months = np.unique(self.training.month)
        lacking = [
            np.isnan(o + h)[:, 0, months, 0] for o, h in zip(seen[:count], past, strict=False)
        ]
        return [int(one.any(axis=1).sum()) for one in lacking]

    def _treatments(self, group: Related) -> list[Treatment]:
        """Of the variables, and then of their gaps."""
        return [self.treatments[k] for k in group.variables] + [GAP] * group.gaps

    def _interpolated(self, run: ModelSeries, task: Task, contiguous: bool = False) -> list[Values]:
        """The model's series of the variables and of their gaps, on the block's cells."""
        group, block = task
        weights, series = self.interpolation[block], []
        for k in group.variables:
            maps = run.stores[k].read_maps(block)
            maps = maps if weights is None else interpolate(weights, maps)
            self.treatments[k].untied(maps.T, run.ties)
            series.append(transposed(maps) if contiguous else maps.T)
        return group.with_gaps(series)

    def _constrain(
        self, adjusted: list[Values], observed: list[Values], run: RunSeries, task: Task
    ) -> None:
        """Move the slow change, in place. A temperature without a fit follows those with one."""
        group, block = task
        corrections: dict[int, Values] = {}
        for at, k in enumerate(group.variables):
            if constraint := self.constraints.get(k):
                seen = transposed(observed[at].T)
                wanted = constraint.wanted(run.name, self.cells[block], seen, self.training)
                corrections[k] = constraint.correction(adjusted[at], run.model.days, wanted)
        if group.has_gaps and corrections:
            shared: Values = np.mean(list(corrections.values()), axis=0)
            corrections = {k: corrections.get(k, shared) for k in group.variables}
        for series, k in zip(adjusted, group.variables, strict=True):
            if k in corrections:
                how = self.treatments[k]
                np.clip(series + corrections[k], how.low, how.high, out=series)

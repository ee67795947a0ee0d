"""The default method's weather: coarse anomalies by tile, and from them fine ones by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from climens.cf.grids import Cells
from climens.daily.analogues import learn_analogues
from climens.daily.coarse import calibrate_coarse
from climens.daily.days import Days, Indices, Values
from climens.daily.grouped import GroupedSeries, Shelf, grouped_series
from climens.daily.layout import PATCH_CELLS, CellOrder, Tiles
from climens.daily.reading import day_spans
from climens.daily.regression import FineRegression
from climens.daily.treatment import Treatment
from climens.kernels.analogues import add_residuals
from climens.runtime.job import Job, spans

NEIGHBOURS = 13
"""Coarse cells in a regression, with the cell itself."""
_TILE_COPIES = 7  # of one variable's series in a tile, while it is worked on


@dataclass(frozen=True, eq=False)
class WeatherInputs:
    """What the tasks of one model share. Series are listed by variable."""

    layout: CellOrder
    blocks: Sequence[slice]
    tiles: Tiles
    tile_cells: Sequence[Cells]
    tile_weights: Sequence[Values]
    neighbours: Indices
    """(coarse cells, NEIGHBOURS), each starting with itself."""
    block_cells: Sequence[Cells]
    """The coarse cells that each block needs."""
    treatments: Sequence[Treatment]
    training: Days
    shelf: Shelf

    @property
    def is_refined(self) -> bool:
        """Whether any coarse cell holds several observed cells."""
        return len(self.neighbours) < self.layout.cells.size

    def learn(
        self,
        observed: Sequence[GroupedSeries],
        runs: Sequence[tuple[Sequence[GroupedSeries], Days]],
        job: Job,
    ) -> tuple[list[GroupedSeries], list[list[tuple[float, float]]]]:
        """From the tiles' series in the training years.

        Returns the observed coarse anomalies by block, and for each tile and variable the
        strengths of the corrections.
        """
        days = len(self.training) + sum(len(days) for _, days in runs)
        task, tiles = partial(self._learn_tile, observed, runs), range(len(self.tile_cells))
        size = self._tile_bytes(days)
        strengths = list(job.map(task, tiles, label="learning the weather", task_bytes=size))
        return [self._by_block(series, job) for series in observed], strengths

    def simulate(
        self, model: Sequence[GroupedSeries], days: Days, draws: tuple[Values, ...], job: Job
    ) -> list[GroupedSeries]:
        """A run's coarse anomalies by block, from its series by tile. Also chooses its analogues.

        `draws` are two random numbers for each day: for ties, and for the analogues.
        """
        task, size = partial(self._simulate_tile, model, days, draws), self._tile_bytes(len(days))
        list(job.map(task, range(len(self.tile_cells)), label="coarse weather", task_bytes=size))
        return [self._by_block(series, job) for series in model]

    def _tile_bytes(self, days: int) -> int:
        cells = max(cells.size for cells in self.tile_cells)
        return 4 * cells * days * (_TILE_COPIES + 2 * (len(self.treatments) - 1))

    def _learn_tile(
        self,
        observed: Sequence[GroupedSeries],
        runs: Sequence[tuple[Sequence[GroupedSeries], Days]],
        tile: int,
    ) -> list[tuple[float, float]]:
        calibrations, anomalies = [], []
        for k, how in enumerate(self.treatments):
            past = [(how.untied(s[k].read(tile), days.uniform(0)), days) for s, days in runs]
            calibration, seen = calibrate_coarse(observed[k].read(tile), self.training, past, how)
            observed[k].write(tile, seen)
            calibrations.append(calibration)
            anomalies.append(seen)
        analogues = learn_analogues(anomalies, self.training) if self.is_refined else None
        self.shelf["tile", tile] = calibrations, analogues
        return [calibration.correction.strengths for calibration in calibrations]

    def _simulate_tile(
        self, model: Sequence[GroupedSeries], days: Days, draws: tuple[Values, ...], tile: int
    ) -> None:
        calibrations, analogues = self.shelf["tile", tile]
        anomalies = []
        for series, calibration in zip(model, calibrations, strict=True):
            anomalies.append(
                calibration.weather(calibration.how.untied(series.read(tile), draws[0]), days)
            )
            series.write(tile, anomalies[-1])
        if analogues:
            self.shelf["analogues", tile] = analogues.choose(
                np.concatenate(anomalies), days, draws[1]
            )

    def _by_block(self, by_tile: GroupedSeries, job: Job) -> GroupedSeries:
        """Blend the tiles where they overlap, and group the coarse cells as blocks need them."""
        by_block = job.keep(grouped_series(by_tile.days, self.block_cells, job))
        pieces, size = day_spans(by_tile.days, len(self.neighbours), job)
        list(job.map(partial(self._blend, by_tile, by_block), pieces, task_bytes=size))
        return by_block

    def _blend(self, by_tile: GroupedSeries, by_block: GroupedSeries, span: slice) -> None:
        maps = np.zeros((span.stop - span.start, len(self.neighbours)), np.float32)
        for (cells, values), weights in zip(
            by_tile.read_days(span), self.tile_weights, strict=True
        ):
            maps[:, cells] += values * weights
        by_block.write_days(span.start, maps)

    def fine(
        self, block: int, seen: Values, observed: GroupedSeries, model: GroupedSeries
    ) -> Values:
        """A run's fine anomalies in a block, from the observed ones there (cells, training days).

        `observed` and `model` are the coarse anomalies from `learn` and `simulate`.
        """
        own, coarse_cells = self.blocks[block], self.block_cells[block]
        coarse, simulated = self.layout.coarse[own], model.read(block)
        fine = simulated[np.searchsorted(coarse_cells, coarse)]
        shared = np.flatnonzero(np.diff(self.layout.edges)[coarse] > 1)
        if not shared.size:
            return fine
        coarse_seen = np.nan_to_num(observed.read(block), copy=False)
        residuals = np.zeros_like(seen)
        for cell, places in groupby(shared.tolist(), coarse.__getitem__):
            around = np.searchsorted(coarse_cells, self.neighbours[cell])
            regression = FineRegression(coarse_seen[around], simulated[around])
            first, *others = places
            for piece in spans(1 + len(others), PATCH_CELLS):
                patch = slice(first + piece.start, first + piece.stop)
                fine[patch], residuals[patch] = regression.predict(seen[patch], self.training.month)
        weights = self.tiles.weights(self.layout.points[own])
        weights /= np.sqrt((weights**2).sum(axis=0))  # independent residuals keep their variance
        for tile in np.flatnonzero(weights.any(axis=1)):
            chosen = self.shelf["analogues", tile]
            add_residuals(fine, residuals, self.training.follows, chosen, weights[tile])
        return fine


def _neighbours(layout: CellOrder) -> Indices:
    points = layout.coarse_points
    if len(points) == layout.cells.size or len(points) == 1:
        return np.arange(len(points))[:, None]
    from scipy.spatial import KDTree

    return np.asarray(KDTree(points).query(points, min(NEIGHBOURS, len(points)))[1], np.intp)


def plan_weather(
    layout: CellOrder,
    blocks: Sequence[slice],
    treatments: Sequence[Treatment],
    training: Days,
    shelf: Shelf,
) -> WeatherInputs:
    """The tiles and neighbourhoods of a layout."""
    neighbours = _neighbours(layout)
    own = (np.unique(layout.coarse[block]) for block in blocks)
    needed = [np.union1d(cells, neighbours[cells]) for cells in own]
    return WeatherInputs(
        layout, blocks, *layout.tiles(), neighbours, needed, treatments, training, shelf
    )

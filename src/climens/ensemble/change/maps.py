"""One pass over the observed grid, which writes the maps of the change and sums it over areas."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Grid
from climens.ensemble.change.estimate import ChangeEstimator, ChangeTerms, area_means, area_sums
from climens.ensemble.change.ranges import ChangeFigures, change_figures
from climens.ensemble.change.table import (
    DIMS,
    FIGURES,
    ChangeTable,
    figure_attributes,
    write_labels,
)
from climens.ensemble.projection_file import OutputCells
from climens.fields.staging import gather
from climens.outputs.coordinates import write_grid
from climens.outputs.output import Output
from climens.regridding.areas import Areas
from climens.runtime.job import Job, spans
from climens.runtime.messages import notice
from climens.storage.chunks import Encoded, Encoder


@dataclass(frozen=True, eq=False)
class ScenarioChange:
    """All that the tasks need for one scenario."""

    number: int
    estimator: ChangeEstimator
    is_reached: NDArray[np.bool_]
    """Of each period: false for a warming level that no run reaches."""
    cells: OutputCells
    areas: Areas
    interval: float
    in_percent: bool

    def figures(self, terms: ChangeTerms) -> ChangeFigures:
        """The published figures of cells or of areas."""
        estimate, distribution = (
            self.estimator.estimate(terms),
            self.estimator.training.distribution,
        )
        estimate.change[~self.is_reached] = np.nan
        return change_figures(estimate, self.interval, distribution, self.in_percent)

    def band_rows(self, job: Job) -> int:
        """How many rows of the grid one task takes."""
        grid = self.cells.grid
        count = -(-grid.size * self.estimator.cell_bytes // job.block_bytes)
        return -(-grid.shape[0] // count)


def define_maps(
    out: Output, table: ChangeTable, title: str, grid: Grid, rows: int
) -> list[Encoder]:
    """Define a map for each of `FIGURES`, to be written in bands of `rows`."""
    write_labels(out, table)
    place, attributes = write_grid(out, grid), figure_attributes(table, title)
    labels = [f"{dim}_name" for dim in DIMS[:3]]
    coordinates = " ".join([*labels, place.attrs.get("coordinates", "")]).strip()
    return [
        out.add_field(
            f"{table.variable}_{suffix}",
            (*DIMS[:3], *place.dims),
            (1, 1, 1, rows, *grid.shape[1:]),
            **attributes[key] | place.attrs | {"coordinates": coordinates},
        )
        for key, suffix in FIGURES.items()
    ]


def _band(
    scenario: ScenarioChange, encoders: list[Encoder], rows: slice
) -> tuple[list[Encoded], list[NDArray[np.float64]], NDArray[np.intp], int]:
    """The chunks of some rows, their sums over the areas that they touch, and those areas.

    Last comes the number of observed cells that no member reaches.
    """
    grid, cells, wanted = scenario.cells
    band = slice(rows.start * grid.row, rows.stop * grid.row)
    terms = scenario.estimator.terms(cells[band], wanted[band])
    blocks = []
    if encoders:
        origin = (scenario.number, 0, 0, rows.start, *(0 for _ in grid.shape[1:]))
        for encoder, values in zip(encoders, scenario.figures(terms), strict=True):
            shape = (1, *values.shape[:2], -1, *grid.shape[1:])
            blocks.append(encoder.encode(origin, values.reshape(shape)))
    weights = scenario.areas.take(band).weights
    touched = np.flatnonzero(np.diff(weights.indptr))
    weights = weights.take(touched)
    unreached = wanted[band] & (terms.weight == 0)
    if unreached.any():  # without a fit, cells with too few observations are still wanted
        training = scenario.estimator.training
        unreached = training.cycle.clean(gather(training.obs, cells[band][unreached])).valid
    return blocks, [area_sums(term, weights) for term in terms], touched, int(unreached.sum())


def map_and_sum(
    scenario: ScenarioChange, out: Output | None, encoders: list[Encoder], rows: int, job: Job
) -> ChangeFigures:
    """Write the scenario's maps, if there is an output, and return its figures by area."""
    grid, count = scenario.cells.grid, len(scenario.areas.names)
    task, needed = partial(_band, scenario, encoders), scenario.estimator.cell_bytes
    bands = spans(grid.shape[0], rows)
    totals: list[NDArray[np.float64]] = []
    results = job.map(task, bands, label="comparing periods", task_bytes=rows * grid.row * needed)
    lost = 0
    for blocks, sums, touched, unreached in results:
        lost += unreached
        if out:
            out.write(*blocks)
        totals = totals or [np.zeros((*one.shape[:-1], count)) for one in sums]
        for total, one in zip(totals, sums, strict=True):
            total[..., touched] += one
    if lost:
        notice(f"{lost:,} observed cells are in no map or mean: no member has values near them")
    scenario.areas.warn_if_mostly_missing(totals[-1])
    return scenario.figures(ChangeTerms(*area_means(totals)))

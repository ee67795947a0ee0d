"""The projection file, written in bands of rows as they are computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import step_days
from climens.cf.distributions import RAIN, Distribution
from climens.cf.grids import Cells, Grid
from climens.ensemble.draws import Draw
from climens.ensemble.methods.contract import Predictor, ProjectionInputs
from climens.ensemble.samples import samples
from climens.outputs.coordinates import write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.job import Job, spans
from climens.runtime.messages import notice
from climens.storage.chunks import Encoded, Encoder
from climens.training.staged import Values
from climens.training.variable import ObservedVariable

_CHUNK_VALUES = 65536
_SAMPLES_A_TASK = 8
_CHANGE_BYTES = 900  # for a member's slow change in one cell, from which samples are drawn


class OutputCells(NamedTuple):
    """The output's grid, each of its cells' number in the fit, and which of them get values."""

    grid: Grid
    cells: Cells
    wanted: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Projection:
    """All that the tasks need."""

    predictor: Predictor
    inputs: ProjectionInputs
    variable: ObservedVariable
    cells: OutputCells
    quantiles: Sequence[float]
    draws: Sequence[Draw]

    @property
    def distribution(self) -> Distribution:
        """The family whose mean and standard deviation are written, in the written units."""
        found, variable = self.inputs.training.distribution, self.variable
        return found.converted(1 / variable.scale, -variable.offset / variable.scale)

    @property
    def counts_days(self) -> bool:
        """Whether each step's own length bounds its values, as well as the longest step's."""
        return self.variable.quantity == "count" and isfinite(self.distribution.upper)


def write_projection(out: Output, projection: Projection, job: Job) -> None:
    """Compute and write all fields."""
    grid, steps = projection.cells.grid, len(projection.inputs.steps)
    together = min(len(projection.draws), _SAMPLES_A_TASK)
    parameters = 2 * (projection.distribution.name == RAIN or bool(projection.quantiles))
    fields = len(projection.quantiles) + parameters + (together and together + 8)
    changes = _CHANGE_BYTES * len(projection.inputs.members) * bool(together)
    row_bytes = grid.row * (projection.predictor.cell_bytes + changes + 4 * steps * (fields + 1))
    rows = -(-grid.shape[0] // -(-grid.shape[0] * row_bytes // job.block_bytes))
    chunk_steps = min(steps, max(1, _CHUNK_VALUES // (rows * grid.row)))
    chunk_steps = -(-steps // -(-steps // chunk_steps))  # evenly, to spare padding
    encoders = _define(out, projection, (chunk_steps, rows, *grid.shape[1:]))
    groups = spans(len(projection.draws), together) or [slice(0, 0)]
    tasks = [(band, group) for band in spans(grid.shape[0], rows) for group in groups]
    task, lost = partial(_project_band, projection, encoders), 0
    for blocks, unreached in job.map(task, tasks, label="projecting", task_bytes=rows * row_bytes):
        out.write(*blocks)
        lost += unreached
    if lost:
        notice(
            f"{lost:,} observed cells are missing in the projection: no member has values near them"
        )


def _define(out: Output, projection: Projection, chunk: tuple[int, ...]) -> dict[str, Encoder]:
    variable, name = projection.variable, projection.variable.name
    time, place = write_time(out, projection.inputs.steps), write_grid(out, projection.cells.grid)
    encoders = {}

    def define(suffix: str, title: str, extra: tuple[str, ...] = (), **attrs: Any) -> None:
        shape = (chunk[0], *(1 for _ in extra), *chunk[1:])
        attrs |= {"long_name": f"{variable.long_name}: {title}", **place.attrs}
        encoders[suffix] = out.add_field(name + suffix, (time, *extra, *place.dims), shape, **attrs)

    level = {"standard_name": variable.standard_name, **variable.attributes()}
    family, spread = projection.distribution, variable.attributes(is_spread=True)
    methods = variable.cell_methods
    define("", "predictive mean", **family.attributes(), cell_methods=methods, **level)
    standard = variable.standard_name and f"{variable.standard_name} standard_error"
    define("_sd", "predictive standard deviation", standard_name=standard, **spread)
    if family.name == RAIN:
        comment = f"{name} in {variable.units} is max(Z, 0)^2, with Z normal"
        define("_location", "mean of Z", comment=comment, units="1")
        define("_scale", "standard deviation of Z", comment=comment, units="1")
    if projection.quantiles:
        about: dict[str, Any] = {"long_name": "cumulative probability", "units": "1"}
        out.add("quantile", ("quantile",), projection.quantiles, **about)
        define("_quantile", "predictive quantile", ("quantile",), **level)
    if projection.draws:
        numbers = np.arange(len(projection.draws), dtype=np.int32)
        about = {"standard_name": "realization", "long_name": "sample", "units": "1"}
        out.add("realization", ("realization",), numbers, **about)
        define("_sample", "sample", ("realization",), **level)
    out.set_attributes(
        name, ancillary_variables=" ".join(name + suffix for suffix in encoders if suffix)
    )
    return encoders


def _project_band(
    projection: Projection, encoders: dict[str, Encoder], task: tuple[slice, slice]
) -> tuple[list[Encoded], int]:
    """The chunks of some rows, and how many observed cells in them no member reaches."""
    (rows, group), (grid, cells, wanted), steps = task, projection.cells, projection.inputs.steps
    band = slice(rows.start * grid.row, rows.stop * grid.row)
    cells, wanted = cells[band], wanted[band]
    factors, offset = projection.variable.factors(steps), np.float32(projection.variable.offset)

    def written(values: Values, shift: np.float32 = offset) -> Values:
        if shift:
            values -= shift
        return values if factors is None else np.multiply(values, factors, out=values)

    def encode(suffix: str, values: Values, *extra: int) -> Encoded:
        if projection.counts_days and suffix != "_sd":
            np.minimum(values, step_days(steps).astype(np.float32)[:, None], out=values)
        shape = (len(steps), *(1 for _ in extra), -1, *grid.shape[1:])
        origin = (0, *extra, rows.start, *(0 for _ in grid.shape[1:]))
        return encoders[suffix].encode(origin, values.reshape(shape))

    forecast = projection.predictor(cells)
    mean, sd = forecast.mean, forecast.sd
    unreached = wanted & np.isnan(mean[0])
    unreached[unreached] = np.isnan(mean[:, unreached]).all(axis=0)
    if (missing := unreached | ~wanted).any():
        for values in (mean, sd):
            np.copyto(values, np.nan, where=missing)
    blocks = []
    if draws := projection.draws[group]:
        drawn = samples(forecast, draws, projection.inputs.training, cells, steps)
        blocks += [
            encode("_sample", written(sample), k) for k, sample in enumerate(drawn, group.start)
        ]
    if group.start:
        return blocks, 0
    family, mean, sd = projection.distribution, written(mean), written(sd, np.float32(0))
    if projection.quantiles or family.name == RAIN:
        location, scale = family.parameters(mean, sd)
    for k, probability in enumerate(projection.quantiles):
        values = family.at_score(location, scale, NormalDist().inv_cdf(probability))
        blocks.append(encode("_quantile", values, k))
    if family.name == RAIN:
        blocks += [encode("_location", location), encode("_scale", scale)]
    return [*blocks, encode("", mean), encode("_sd", sd)], int(unreached.sum())

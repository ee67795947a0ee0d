"""The projection file, written in bands of rows as they are computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells, Grid
from climens.cf.timeline import Timeline
from climens.ensemble.forecasting import samples
from climens.ensemble.method import Predictor, Setup
from climens.ensemble.quantity import Quantity
from climens.ensemble.sampling import Draw
from climens.ensemble.series import Series, Values
from climens.outputs.coordinates import write_grid, write_time
from climens.outputs.output import Output
from climens.runtime.job import Job, spans
from climens.runtime.messages import notice
from climens.scores.distributions import NORMAL, RAIN, quantile, rain_parameters
from climens.storage.chunks import Encoded, Encoder

_CHUNK_VALUES = 65536
_SAMPLES_A_TASK = 8


class Area(NamedTuple):
    """The output's grid, each of its cells' number in the fit, and which of them get values."""

    grid: Grid
    cells: Cells
    wanted: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Projection:
    """All that the tasks need."""

    predictor: Predictor
    obs: Series
    setup: Setup
    quantity: Quantity
    area: Area
    steps: Timeline
    quantiles: Sequence[float]
    draws: Sequence[Draw]

    @property
    def distribution(self) -> str:
        """The family whose mean and standard deviation are written."""
        return RAIN if self.setup.is_rain else NORMAL


def write_projection(out: Output, projection: Projection, job: Job) -> None:
    """Compute and write all fields."""
    grid, steps = projection.area.grid, len(projection.steps)
    together = min(len(projection.draws), _SAMPLES_A_TASK)
    fields = len(projection.quantiles) + 2 * projection.setup.is_rain + (together and together + 3)
    row_bytes = grid.row * (projection.predictor.cell_bytes + 4 * steps * (fields + 1))
    rows = -(-grid.shape[0] // -(-grid.shape[0] * row_bytes // job.block_bytes))
    chunk_steps = min(steps, max(1, _CHUNK_VALUES // (rows * grid.row)))
    chunk_steps = -(
        -steps // -(-steps // chunk_steps)
    )  # evenly, or the last would be mostly padding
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
    quantity, name = projection.quantity, projection.quantity.name
    time, place = write_time(out, projection.steps), write_grid(out, projection.area.grid)
    encoders = {}

    def define(suffix: str, title: str, extra: tuple[str, ...] = (), **attrs: Any) -> None:
        shape = (chunk[0], *(1 for _ in extra), *chunk[1:])
        attrs |= {"long_name": f"{quantity.long_name}: {title}", **place.attrs}
        encoders[suffix] = out.add_field(name + suffix, (time, *extra, *place.dims), shape, **attrs)

    level = {"standard_name": quantity.standard_name, **quantity.attributes()}
    define(
        "",
        "predictive mean",
        distribution=projection.distribution,
        cell_methods="time: mean",
        **level,
    )
    define("_sd", "predictive standard deviation", **quantity.attributes(is_spread=True))
    if projection.setup.is_rain:
        comment = f"{name} is max(Z, 0)^2 with Z normal, in the square root of {quantity.units}"
        define("_location", "mean of Z", comment=comment)
        define("_scale", "standard deviation of Z", comment=comment)
    if projection.quantiles:
        out.add(
            "quantile",
            ("quantile",),
            projection.quantiles,
            long_name="cumulative probability",
            units="1",
        )
        define("_quantile", "predictive quantile", ("quantile",), **quantity.attributes())
    if projection.draws:
        numbers = np.arange(len(projection.draws), dtype=np.int32)
        out.add(
            "realization",
            ("realization",),
            numbers,
            standard_name="realization",
            long_name="sample",
            units="1",
        )
        define("_sample", "sample", ("realization",), **quantity.attributes())
    out.set_attributes(
        name, ancillary_variables=" ".join(name + suffix for suffix in encoders if suffix)
    )
    return encoders


def _project_band(
    projection: Projection, encoders: dict[str, Encoder], task: tuple[slice, slice]
) -> tuple[list[Encoded], int]:
    """The chunks of some rows, and how many observed cells in them no member reaches."""
    (rows, group), (grid, cells, wanted), steps = task, projection.area, projection.steps
    band = slice(rows.start * grid.row, rows.stop * grid.row)
    cells, wanted = cells[band], wanted[band]
    factors, offset = projection.quantity.factors(steps), np.float32(projection.quantity.offset)

    def written(values: Values, shift: np.float32 = offset) -> Values:
        if shift:
            values -= shift
        return values if factors is None else np.multiply(values, factors, out=values)

    def encode(suffix: str, values: Values, *extra: int) -> Encoded:
        shape = (len(steps), *(1 for _ in extra), -1, *grid.shape[1:])
        origin = (0, *extra, rows.start, *(0 for _ in grid.shape[1:]))
        return encoders[suffix].encode(origin, values.reshape(shape))

    forecast = projection.predictor(cells)
    mean, sd, _ = forecast
    unreached = wanted & np.isnan(mean[0])
    unreached[unreached] = np.isnan(mean[:, unreached]).all(axis=0)
    if (missing := unreached | ~wanted).any():
        for values in (mean, sd):
            np.copyto(values, np.nan, where=missing)
    blocks = []
    if draws := projection.draws[group]:
        drawn = samples(forecast, draws, projection.obs, cells, steps, projection.setup)
        blocks += [
            encode("_sample", written(sample), k) for k, sample in enumerate(drawn, group.start)
        ]
    if group.start:
        return blocks, 0
    mean, sd = written(mean), written(sd, np.float32(0))
    for k, probability in enumerate(projection.quantiles):
        blocks.append(
            encode("_quantile", quantile(projection.distribution, mean, sd, probability), k)
        )
    if projection.setup.is_rain:
        blocks += map(encode, ("_location", "_scale"), rain_parameters(mean, sd))
    return [*blocks, encode("", mean), encode("_sd", sd)], int(unreached.sum())

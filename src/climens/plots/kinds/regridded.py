"""A regridded file: the time mean of each field."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import labels_along
from climens.fields.contents import read_contents
from climens.fields.parts import Part
from climens.plots.averages import Floats, mean_of, zero_missing
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import change_scale, level_scale, with_units
from climens.runtime.job import Job, spans
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.storage.stored import open_stored

_MOST_FIELDS = 9
_BLOCK_BYTES = 16_000_000


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """In the file's own units. Of any other dimension, the selected entry or else the first."""
    wanted = names(request.reading.var)
    contents = read_contents(request.path, wanted, request.reading.select, job)
    fields = [pieces[0] for pieces in contents.fields.values()]
    if left_out := [field.variable.name for field in fields[_MOST_FIELDS:]]:
        notice(f"not drawn: {listing(left_out)}. Choose fields with --var")
    fields, layers = fields[:_MOST_FIELDS], []
    job.require(8 * (len(fields) + 4) * fields[0].grid.size, "the maps")
    for field in fields:
        variable, values = field.variable, _time_mean(field, contents.time_dim, job)
        attrs = variable.attrs
        long_name = str(attrs.get("long_name", variable.name))
        is_signed = any(word in long_name.lower() for word in ("anomal", "ward ", "component"))
        scale = (change_scale if is_signed else level_scale)(
            values, variable.quantity.is_precipitation, request.colour_range
        )
        title = ", ".join([long_name, *_entries(field, contents.time_dim)])
        layers.append(Layer(title, values, scale, with_units(variable.name, variable.units)))
    page.title(request.path.name, f"Regridded to {fields[0].grid}")
    draw_maps(page, fields[0].grid, layers)


def _entries(field: Part, time_dim: str | None) -> list[str]:
    """Words for the part of each dimension that is shown."""
    words = []
    with open_stored(field.variable.path, "regridded") as dataset:
        for dim, window, size in zip(field.dims, field.kept.values(), field.shape, strict=True):
            if dim != time_dim:
                labels = labels_along(dataset, dim)
                words.append(f"{dim} = {labels[window.start] if labels else window.start}")
            elif size > 1:
                words.append(f"mean of {size:,} steps")
    return words


def _sum_block(
    field: Part, time_dim: str | None, term: np.ufunc | None, task: tuple[slice, slice]
) -> tuple[Floats, NDArray[np.int32]]:
    box = tuple(task[0] if dim == time_dim else slice(0, 1) for dim in field.dims)
    block = np.require(field.read_slices(box, task[1]), requirements="W")
    if term:
        block = term(block if _in_radians(field) else np.radians(block))
    valid = zero_missing(block)
    return block.sum(axis=0, dtype=np.float64), valid.sum(axis=0, dtype=np.int32)


def _in_radians(field: Part) -> bool:
    return field.variable.units.lower().startswith("rad")


def _time_mean(field: Part, time_dim: str | None, job: Job) -> Floats:
    """That of a direction is the direction of the mean unit vector."""
    quantity = field.variable.quantity
    if not quantity.is_circular or quantity.is_difference:
        return _mean_of_term(field, time_dim, None, job)
    sine, cosine = (_mean_of_term(field, time_dim, term, job) for term in (np.sin, np.cos))
    angle = np.arctan2(sine, cosine) % (2 * np.pi)
    return angle if _in_radians(field) else np.degrees(angle)


def _mean_of_term(field: Part, time_dim: str | None, term: np.ufunc | None, job: Job) -> Floats:
    grid, most = field.grid, min(job.block_bytes, _BLOCK_BYTES) // 8
    steps = dict(zip(field.dims, field.shape, strict=True)).get(time_dim or "", 1)
    together = field.together.get(time_dim or "", 1)
    length = min(steps, together * max(1, most // (together * grid.size)))
    height = max(field.together[grid.dims[0]], most // (length * grid.row))
    tasks = [(t, rows) for t in spans(steps, length) for rows in spans(grid.shape[0], height)]
    size = 24 * (
        length * min(height, grid.shape[0]) * grid.row + math.prod(field.together.values())
    )
    totals, counts = np.zeros((2, grid.size))
    task = partial(_sum_block, field, time_dim, term)
    done = job.map(task, tasks, label="reading", task_bytes=size)
    for (total, count), (_, rows) in zip(done, tasks, strict=True):
        cells = slice(rows.start * grid.row, rows.stop * grid.row)
        totals[cells] += total
        counts[cells] += count
    return mean_of(totals, counts)

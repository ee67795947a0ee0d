"""Writing time axes and grids as CF describes them."""

from typing import Any, NamedTuple

import numpy as np

from climens.cf.calendars import TIME_UNITS, step_bounds
from climens.cf.conversion import is_temperature
from climens.cf.geometry import lat_edges, lon_edges
from climens.cf.grids import Grid
from climens.cf.timeline import MONTH, Timeline
from climens.outputs.output import Output

_LEAP_SECOND_CALENDARS = ("standard", "proleptic_gregorian", "julian")


class Placement(NamedTuple):
    """The dimensions of a written grid, and the attributes that tie a variable to it."""

    dims: tuple[str, ...]
    attrs: dict[str, Any]


def write_time(output: Output, timeline: Timeline, name: str = "time") -> str:
    """Write stamps at the middle of each step, with bounds. `time` is the record dimension."""
    if timeline.step >= MONTH:
        timeline = Timeline(timeline.keys, timeline.step, timeline.span, "proleptic_gregorian")
    bounds = step_bounds(timeline)
    output.dimension(name, len(timeline), unlimited=name == "time")
    output.add(
        name,
        (name,),
        bounds.mean(axis=1),
        standard_name="time",
        long_name="time",
        axis="T",
        units=TIME_UNITS,
        calendar=timeline.calendar,
        units_metadata="leap_seconds: none"
        if timeline.calendar in _LEAP_SECOND_CALENDARS
        else None,
        bounds=f"{name}_bnds",
    )
    output.add(f"{name}_bnds", (name, "bnds"), bounds, can_miss=False)
    return name


def write_grid(output: Output, grid: Grid, prefix: str = "") -> Placement:
    """Write a grid's coordinates. A `prefix` on every name lets one file hold several grids."""
    lat, lon, label = (prefix + name for name in grid.names)
    dims = (lat, lon) if grid.is_separable else tuple(prefix + dim for dim in grid.dims)
    for dim, size in zip(dims, grid.shape, strict=True):
        output.dimension(dim, size)
    linked, mapping = [], None
    if grid.lat is not None and grid.lon is not None:
        y_bounds = lat_edges(grid) if grid.is_separable else grid.lat_bounds
        x_bounds = lon_edges(grid) if grid.is_separable else grid.lon_bounds
        for name, values, bounds, standard, units, axis in (
            (lat, grid.lat, y_bounds, "latitude", "degrees_north", "Y"),
            (lon, grid.lon, x_bounds, "longitude", "degrees_east", "X"),
        ):
            along = (name,) if grid.is_separable else dims
            output.add(
                name,
                along,
                values,
                can_miss=bool(np.isnan(values).any()),
                standard_name=standard,
                long_name=standard,
                units=units,
                axis=axis if grid.is_separable else None,
                bounds=None if bounds is None else f"{name}_bnds",
            )
            if bounds is not None:
                corner = "bnds" if grid.is_separable else f"{prefix}vertices"
                output.add(f"{name}_bnds", (*along, corner), bounds, can_miss=False)
        linked += [] if grid.is_separable else [lat, lon]
    if grid.labels:
        output.add(label, dims, grid.labels, long_name="name of the place")
        linked.append(label)
    for extra in grid.auxiliaries:
        along = tuple(prefix + dim for dim in extra.dims)
        output.add(prefix + extra.name, along, extra.values, **extra.attrs)
        mapping = mapping if extra.dims else prefix + extra.name
    return Placement(dims, {"coordinates": " ".join(linked), "grid_mapping": mapping})


def units_attributes(units: str, *, is_difference: bool = False) -> dict[str, Any]:
    """`units`, and for a temperature the `units_metadata` that CF 1.11 asks for."""
    kind = "difference" if is_difference else "on_scale"
    return {
        "units": units,
        "units_metadata": f"temperature: {kind}" if is_temperature(units) else None,
    }

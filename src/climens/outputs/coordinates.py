"""Writing time axes and grids as CF describes them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from climens.cf.calendars import TIME_UNITS, step_bounds
from climens.cf.conversion import is_temperature
from climens.cf.geometry import lat_edges, lon_edges
from climens.cf.grids import Degrees, Grid
from climens.cf.sphere import EARTH_RADIUS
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


@lru_cache(maxsize=4)
def _edges(grid: Grid) -> tuple[Degrees | None, Degrees | None]:
    """Those of a separable grid, which hundreds of outputs may share."""
    return lat_edges(grid), lon_edges(grid)


def write_grid(output: Output, grid: Grid, prefix: str = "") -> Placement:
    """Write a grid's coordinates. A `prefix` on every name lets one file hold several grids.

    A grid whose dimension the output already uses, as for its table of areas, gets one by itself.
    """
    if not (prefix or grid.is_separable or output.sizes.keys().isdisjoint(grid.dims)):
        prefix = "place_"
    lat, lon, label = (prefix + name for name in grid.names)
    dims = (lat, lon) if grid.is_separable else tuple(prefix + dim for dim in grid.dims)
    for dim, size in zip(dims, grid.shape, strict=True):
        output.dimension(dim, size)
    linked, mapping = [], None
    if grid.lat is not None and grid.lon is not None:
        stated = grid.lat_bounds, grid.lon_bounds
        y_bounds, x_bounds = _edges(grid) if grid.is_separable else stated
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
    attrs = {"coordinates": " ".join(linked), "grid_mapping": mapping}
    if grid.areas is not None and not grid.has_cells:
        attrs["cell_measures"] = f"area: {prefix}cell_area"
        square_metres = grid.areas * EARTH_RADIUS**2
        output.add(f"{prefix}cell_area", dims, square_metres, standard_name="cell_area", units="m2")
    if grid.polygons is not None:
        attrs["geometry"] = _write_polygons(output, grid.polygons, dims, prefix, f"{lat} {lon}")
    return Placement(dims, attrs)


def _write_polygons(
    output: Output, shapes: Any, dims: tuple[str, ...], prefix: str, coordinates: str
) -> str:
    """Write CF's geometries (section 7.5), and return the name of their container."""
    import shapely

    parts = shapely.get_parts(shapely.orient_polygons(shapes))
    rings, part_of = shapely.get_rings(parts, return_index=True)
    lon, lat = shapely.get_coordinates(rings).T
    counts = {
        "node_count": (dims, shapely.get_num_coordinates(shapes), "nodes of each area"),
        "part_node_count": (
            (f"{prefix}part",),
            shapely.get_num_coordinates(rings),
            "nodes of each ring",
        ),
        "interior_ring": ((f"{prefix}part",), np.diff(part_of, prepend=-1) == 0, "1 for a hole"),
    }
    for name, (along, values, meaning) in counts.items():
        output.add(prefix + name, along, values.astype(np.int32), long_name=meaning)
    for name, values, units, axis in (
        ("longitude", lon, "degrees_east", "X"),
        ("latitude", lat, "degrees_north", "Y"),
    ):
        attrs: dict[str, Any] = {"standard_name": name, "units": units, "axis": axis}
        output.add(f"{prefix}node_{name}", (f"{prefix}node",), values, can_miss=False, **attrs)
    links: dict[str, Any] = {name: prefix + name for name in counts}
    output.add(
        f"{prefix}polygons",
        (),
        np.int32(0),
        long_name="outlines of the areas",
        geometry_type="polygon",
        node_coordinates=f"{prefix}node_longitude {prefix}node_latitude",
        coordinates=coordinates,
        **links,
    )
    return f"{prefix}polygons"


def units_attributes(units: str, *, is_difference: bool = False) -> dict[str, Any]:
    """`units`, and for a temperature the `units_metadata` that CF 1.11 asks for."""
    kind = "difference" if is_difference else "on_scale"
    return {
        "units": units,
        "units_metadata": f"temperature: {kind}" if is_temperature(units) else None,
    }

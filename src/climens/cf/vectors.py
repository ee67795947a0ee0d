"""Components along a grid's own axes, and how they are turned to east and north."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from climens.cf.curvilinear import cell_steps
from climens.cf.grids import Auxiliary, Grid
from climens.cf.recognition import recognise
from climens.cf.sphere import lengths, to_degrees, unit_vectors

Frame = Literal["grid", "earth", "unstated"]

_GEOGRAPHIC = re.compile(r"(east|north)ward|zonal|meridional|earth.rel|east.west|north.south", re.I)
_ALONG_GRID = re.compile(r"grid.rel|along.(the.)?[ijxy]\b|\b[ijxy].(axis|direction|comp)", re.I)
_CMIP_NAMES = re.compile(r"[uv]as?(\d+m?)?|tau[uv]")  # eastward and northward by definition
_WRF_WINDS = ("U", "V", "U10", "V10")
_MOST_CROOKED = 0.01  # the share of cells whose axes may be the other way round


def component_of(name: str, attrs: Mapping[str, Any]) -> int | None:
    """0 for a vector's eastward or x component, 1 for its northward or y one; else None."""
    return {"east": 0, "x": 0, "north": 1, "y": 1}.get(recognise(name, attrs).component)


def frame_of(name: str, attrs: Mapping[str, Any], grid: Grid) -> Frame:
    """Whether a component is along the grid's axes or the earth's, as far as its file says."""
    standard_name, long_name = (str(attrs.get(key, "")) for key in ("standard_name", "long_name"))
    if recognise(name, attrs).component in ("x", "y"):
        return "grid"
    if "GRIB_uvRelativeToGrid" in attrs:
        return "grid" if str(attrs["GRIB_uvRelativeToGrid"]) == "1" else "earth"
    if _GEOGRAPHIC.search(standard_name):
        return "earth"
    if _ALONG_GRID.search(long_name) or (name in _WRF_WINDS and grid.names[0].startswith("XLAT")):
        return "grid"
    return "earth" if _GEOGRAPHIC.search(long_name) or _CMIP_NAMES.fullmatch(name) else "unstated"


def geographic_names(
    name: str, attrs: Mapping[str, Any], component: int
) -> tuple[str, dict[str, Any]]:
    """The name and attributes of a component once it is eastward (0) or northward (1)."""
    axis, direction = (("x", "eastward"), ("y", "northward"))[component]

    def renamed(text: str) -> str:
        text = re.sub(
            rf"((sea_water|sea_ice|land_ice)_){axis}_(?=velocity)", rf"{direction}_\1", text
        )
        return re.sub(rf"(?<![^_])({axis}|grid_{direction})(?![^_])", direction, text)

    standard_name = renamed(str(attrs.get("standard_name", "")))
    if name in _WRF_WINDS and not standard_name:
        standard_name = f"{direction}_wind"
    dropped = ("valid_range", "valid_min", "valid_max", "GRIB_uvRelativeToGrid", "description")
    new = {key: value for key, value in attrs.items() if key not in dropped}
    new["long_name"] = (standard_name or f"{direction} component").replace("_", " ")
    return renamed(name), new | ({"standard_name": standard_name} if standard_name else {})


def between_faces(x_faces: Grid, y_faces: Grid) -> Grid | None:
    """The cells of a C grid, whose x and y components lie on their faces; None if it is not one."""
    if not (x_faces.is_curvilinear and y_faces.is_curvilinear):
        return None
    on_x, on_y = (unit_vectors(*grid.positions()) for grid in (x_faces, y_faces))
    centres, also = on_x[:, 1:] + on_x[:, :-1], on_y[1:] + on_y[:-1]
    if (
        centres.shape != also.shape
        or (lengths(centres - also) > lengths(np.diff(on_x, axis=1)) / 4).any()
    ):
        return None
    dims = (x_faces.dims[0], y_faces.dims[1])
    return Grid("curvilinear", dims, centres.shape[:2], *to_degrees(centres + also))


def grid_direction(grid: Grid) -> NDArray[np.float64] | None:
    """The cosine and sine, (2, cells), of the angle from east to the x axis; None if it is unknown.

    Where the axes do not meet at right angles, it is the turn that suits both best.
    """
    if not grid.is_curvilinear:
        return None
    lat, lon = grid.positions()
    centres, steps = unit_vectors(lat, lon), list(cell_steps(grid))
    axes = {extra.dims[0]: extra for extra in grid.auxiliaries if extra.dims}
    for k, dim in enumerate(grid.dims):
        is_descending = dim in axes and axes[dim].values[-1] < axes[dim].values[0]
        steps[k] /= lengths(steps[k])[..., None] * (-1 if is_descending else 1)
    y, x = steps[::-1] if _is_x(axes.get(grid.dims[0])) else steps
    also_x = np.cross(y, centres)
    if (np.einsum("...k,...k", x, also_x) < 0).mean() > _MOST_CROOKED:
        return None  # y is to the right of x: one of them is stored backwards, but which?
    east = unit_vectors(np.zeros(grid.shape), lon + 90)
    parts = [np.einsum("...k,...k", x + also_x, to) for to in (east, np.cross(centres, east))]
    return np.reshape(parts / np.hypot(*parts), (2, -1))


def _is_x(axis: Auxiliary | None) -> bool:
    if axis is None:
        return False
    name = str(axis.attrs.get("standard_name", axis.name)).lower()
    return axis.attrs.get("axis") == "X" or bool(re.search(r"lon|^x|_x_", name))

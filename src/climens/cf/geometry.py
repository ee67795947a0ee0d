"""The one definition of a cell's extent and area: from a file's bounds, or from the centres."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from climens.cf.curvilinear import JUMP, curvilinear_corners, repeated_cells
from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.cf.sphere import signed_areas, unit_vectors

_POLAR = 88
"""An inferred outer edge beyond this latitude moves to the pole, as it does in CDO."""
_UNEVEN_JUMP = 3.0  # along an axis whose steps vary anyway
_BLOCK = 32_768


def midway(centres: Degrees, lone_width: float = 1.0) -> Degrees:
    """Bounds, (n, 2) and ascending, of ordered centres.

    They lie halfway between neighbours, except across a gap, where entries have been dropped.
    """
    if centres.size == 1:
        return centres[:, None] + lone_width * np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    bounds = np.stack([edges[:-1], edges[1:]], axis=1)
    steps = np.diff(padded)
    usual = np.copysign(np.pad(_without_gaps(np.abs(steps[1:-1])), 1, "edge"), steps)
    is_gap = np.abs(steps) > 1.5 * np.abs(usual)
    bounds[is_gap[:-1], 0] = (centres - usual[:-1] / 2)[is_gap[:-1]]
    bounds[is_gap[1:], 1] = (centres + usual[1:] / 2)[is_gap[1:]]
    return np.sort(bounds)


def _finest_step(other_axis: Degrees) -> float:
    """The width of a lone row or column: that of the cells along it, and at most one degree."""
    return float(np.abs(np.diff(other_axis)).min(initial=1.0))


def _without_gaps(steps: Degrees) -> Degrees:
    """Steps, in which one that stands out from those on both sides is replaced by theirs."""
    multiples = steps / max(steps.min(), 1e-300)
    is_even = (multiples < 1.1).sum() > 1 and (np.abs(multiples - multiples.round()) < 0.1).all()
    width, jump = (5, JUMP) if is_even or (multiples < 1.1).mean() > 0.8 else (3, _UNEVEN_JUMP)
    width = min(width, steps.size)
    # A morphological opening: it removes peaks narrower than `width`, and keeps slopes and levels.
    least = sliding_window_view(steps, width).min(axis=1)
    usual = sliding_window_view(np.pad(least, width - 1), width).max(axis=1)
    return np.where(steps > jump * usual, usual, steps)


def in_gap(
    ascending: Degrees, edges: Degrees, wanted: Degrees, from_centres: bool = False
) -> NDArray[np.bool_]:
    """Which `wanted` positions lie where entries have been dropped from an axis.

    `edges`, (n, 2), are those of the cells at the `ascending` centres. A gap runs from edge to
    edge, or with `from_centres` from centre to centre.
    """
    inferred, widths = midway(ascending), np.diff(edges)[:, 0]
    are_apart = np.diff(ascending) > JUMP * (widths[1:] + widths[:-1]) / 2
    before = np.flatnonzero(are_apart & (inferred[:-1, 1] < inferred[1:, 0]))
    start, stop = (ascending, ascending) if from_centres else inferred.T[::-1]
    ends = np.column_stack([start[before] + SAME_PLACE, stop[before + 1] - SAME_PLACE]).ravel()
    return np.searchsorted(ends, wanted) % 2 == 1


def _near_poles(lat: Degrees) -> tuple[bool, bool]:
    """Whether there is no room for another row before the south pole, and before the north."""
    if lat.size < 2:
        return False, False
    y = np.sort(lat)
    return bool(y[0] + 90 <= 1.01 * (y[1] - y[0])), bool(90 - y[-1] <= 1.01 * (y[-1] - y[-2]))


def reached_poles(grid: Grid) -> tuple[bool, bool]:
    """Whether a `latlon` grid surrounds the south pole, and whether the north."""
    return _near_poles(grid.positions()[0]) if is_periodic(grid) else (False, False)


def lat_edges(grid: Grid) -> Degrees:
    """The southern and northern edge of each row of a `latlon` grid, within the poles."""
    if grid.lat_bounds is not None:
        return np.clip(grid.lat_bounds, -90, 90)
    lat = grid.positions()[0]
    edges = midway(lat, _finest_step(grid.positions()[1]))
    for side, near in enumerate(_near_poles(lat)):
        row = lat.argmax() if side else lat.argmin()
        if near and abs(edges[row, side]) > _POLAR:
            edges[row, side] = 90 if side else -90
    return np.clip(edges, -90, 90)


def eastward(lon: Degrees) -> tuple[Cells, Degrees]:
    """The distinct columns from west to east, and how far each is east of the first.

    A region across a seam may be stored in two pieces, so the first is after the widest gap. Of
    columns at 0 and at 360, one is left out.
    """
    order = np.argsort(lon % 360, kind="stable")
    gaps = np.diff(lon[order] % 360, prepend=lon[order[-1]] % 360 - 360)
    distinct = gaps > min(SAME_PLACE, np.median(gaps) / 10)
    order = np.roll(order[distinct], -int(gaps[distinct].argmax()))
    return order, (lon[order] - lon[order[0]]) % 360


def lon_edges(grid: Grid) -> Degrees:
    """The western and eastern edge of each column of a `latlon` grid, around its own longitude."""
    if grid.lon_bounds is not None:
        return grid.lon_bounds
    lon = grid.positions()[1]
    order, east = eastward(lon)
    edges = midway(east, _finest_step(grid.positions()[0]))
    if is_periodic(grid):
        edges[-1, 1] = (east[-1] + 360) / 2
        edges[0, 0] = edges[-1, 1] - 360
    column = np.searchsorted(edges[1:, 0], (lon - lon[order[0]] - edges[0, 0]) % 360 + edges[0, 0])
    return lon[:, None] + (edges - east[:, None])[column]


def is_periodic(grid: Grid) -> bool:
    """Whether the columns of a `latlon` grid go all the way round."""
    if not grid.is_separable:
        return False
    if grid.lon_bounds is not None and np.diff(grid.lon_bounds).sum() > 360 - SAME_PLACE:
        return True
    east = eastward(grid.positions()[1])[1]
    if east.size <= 2:
        return False
    return bool(360 - east[-1] < 1.5 * _without_gaps(np.diff(east))[[0, -1]].max())


def gaussian_latitudes(count: int) -> Degrees:
    """The rows of a Gaussian grid, from south to north."""
    from scipy.special import roots_legendre

    return np.degrees(np.arcsin(roots_legendre(count)[0]))


def corners(grid: Grid, cells: Cells | slice | None = None) -> tuple[Degrees, Degrees] | None:
    """The corners' latitudes and longitudes, (cells, corners), of some cells or of all.

    Those of an undefined cell are NaN, and a mesh may pad its smaller polygons with NaN. Stations
    have none. The arrays may be the grid's own, and must not be changed.
    """
    cells = slice(None) if cells is None else cells
    if grid.is_separable:
        index = np.arange(*cells.indices(grid.size)) if isinstance(cells, slice) else cells
        row, column = np.divmod(index, grid.row)
        return lat_edges(grid)[:, [0, 0, 1, 1]][row], lon_edges(grid)[:, [0, 1, 1, 0]][column]
    if grid.is_curvilinear and (grid.lat_bounds is None or grid.lat_bounds.shape[-1] == 4):
        return curvilinear_corners(grid, cells)
    if grid.lat_bounds is None or grid.lon_bounds is None:
        return None
    lat, lon = (bounds.reshape(grid.size, -1) for bounds in (grid.lat_bounds, grid.lon_bounds))
    return lat[cells], lon[cells]


def originals(grid: Grid) -> Cells:
    """For each cell, the one that it is a copy of: usually itself.

    Ocean models repeat cells in their outer columns and last row, and may leave them empty.
    """
    cells = np.arange(grid.size)
    if grid.is_curvilinear:
        copies, kept = repeated_cells(grid)
        cells[copies] = kept
    return cells


def cell_areas(grid: Grid) -> NDArray[np.float64]:
    """The area inside each outline, in steradians, flat; 0 where undefined, and 1 for a station."""
    if grid.is_separable:
        heights = np.diff(np.sin(np.radians(lat_edges(grid))))
        return np.outer(heights, np.radians(np.diff(lon_edges(grid)))).ravel()
    areas = np.ones(grid.size)
    for start in range(0, grid.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        if outline := corners(grid, block):
            areas[block] = np.abs(signed_areas(unit_vectors(*outline)))
    return areas


def area_weights(grid: Grid) -> NDArray[np.float64]:
    """The weight of each cell in any mean over space, flat.

    That is its area, and 0 if it repeats another cell, as a column at 360 does the one at 0. Places
    with neither an outline nor a stated area, such as stations, all get 1.
    """
    if grid.areas is not None:
        return grid.areas.ravel().copy()
    if not grid.is_separable:
        return cell_areas(grid) * (originals(grid) == np.arange(grid.size))
    is_distinct = np.isin(np.arange(grid.row), eastward(grid.positions()[1])[0])
    return (cell_areas(grid).reshape(grid.shape) * is_distinct).ravel()

"""The cells of a grid whose rows and columns bend, as those of ocean and regional models do.

One rule holds throughout: a cell never reaches much further than its neighbours do. So it does not
stretch towards an undefined position, across dropped rows, or to a corner that lies far away.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.cf.sphere import Vectors, lengths, signed_areas, to_degrees, unit_vectors
from climens.runtime.messages import notice

JUMP = 1.75
"""A step this many times its neighbours' is a gap. One dropped row doubles a step."""
_FARTHEST_CORNER = 1.5  # in steps along a row plus a column; a sound corner is within a half
_SHARED_CORNER = 0.1  # of a cell's diagonal
_MOST_LOOSE = 0.01  # the share of cells that may miss their neighbours, as in inland seas
_THINNED = 0.35
"""A squared diagonal this small beside its room is a true one, where few cells were kept."""
_MOST_LONE = 100  # placeholders; more than this lie in blocks
_SAMPLE = 4000
_BLOCK = 16_384  # cells whose arrays stay in the processor's cache
_RIM = 6  # the rows and columns at each side that may be repeated
_MOST_COPIES = 4  # at a corner where the seam meets the fold
_SIDES = ((-1, -1), (-1, 1), (1, 1), (1, -1))
"""The row and column towards which each corner lies."""


class _Repairs(NamedTuple):
    """The nodes of a grid without bounds, and the cells that have corners of their own."""

    nodes: tuple[Degrees, Degrees] | None
    cells: Cells
    lat: Degrees
    lon: Degrees


_REPAIRS: WeakKeyDictionary[Grid, _Repairs] = WeakKeyDictionary()


def checked(grid: Grid, where: object) -> Grid:
    """A grid as it is read, without placeholder positions, or corners that do not tile."""
    if not grid.is_curvilinear:
        return grid
    lat, lon = grid.positions()
    if (undefined := _placeholders(lat, lon) | _lone_placeholders(lat, lon)).any():
        grid = replace(
            grid, lat=np.where(undefined, np.nan, lat), lon=np.where(undefined, np.nan, lon)
        )
    if grid.lat_bounds is None or grid.lon_bounds is None or grid.lat_bounds.shape[-1] != 4:
        return grid
    last = (grid.shape[0] - 1, grid.row - 1)
    row, column = np.random.default_rng(0).integers(0, last, (_SAMPLE, 2)).T
    trio = row + np.array([[0], [0], [1]]), column + np.array([[0], [1], [0]])
    here, right, above = unit_vectors(grid.lat_bounds[trio], grid.lon_bounds[trio])
    centre, *others = unit_vectors(*(positions[trio] for positions in grid.positions()))
    room = lengths(np.cross(others[0] - centre, others[1] - centre))
    is_loose = (_misses(here, right) | _misses(here, above)) & (room > 0)
    diameters = lengths(here - here[:, :1]).max(axis=1)
    is_thinned = ((diameters > 0) & (diameters**2 < _THINNED * room)).mean() > 0.5
    if is_loose.mean() > _MOST_LOOSE and not is_thinned:
        notice(
            f"{where}: the corners of the cells leave holes or overlap, so they are inferred from "
            "the centres"
        )
        return replace(grid, lat_bounds=None, lon_bounds=None)
    # Some files list the corners in a Z, which is no outline.
    orders = ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3])
    order = max(orders, key=lambda order: np.median(np.abs(signed_areas(here[:, order]))))
    if order == orders[0]:
        return grid
    return replace(
        grid, lat_bounds=grid.lat_bounds[..., order], lon_bounds=grid.lon_bounds[..., order]
    )


def _placeholders(lat: Degrees, lon: Degrees) -> NDArray[np.bool_]:
    """The cells of blocks that all have one position, as NEMO gives to land."""
    is_repeated = (lon[:, 1:] == lon[:, :-1]) & (lat[:, 1:] == lat[:, :-1])
    if not is_repeated.any():
        return np.zeros(lat.shape, bool)
    as_above = (lon[1:] == lon[:-1]) & (lat[1:] == lat[:-1])
    in_block = is_repeated[1:] & is_repeated[:-1] & as_above[:, 1:]
    place = lat + 1j * lon
    placeholders = [0, -1 - 1j, *np.unique(place[1:, 1:][in_block])]
    # A true cell may lie at 0 N 0 E, but not beside another that does.
    has_twin = np.zeros(lat.shape, bool)
    has_twin[:, 1:] |= is_repeated
    has_twin[:, :-1] |= is_repeated
    has_twin[1:] |= as_above
    has_twin[:-1] |= as_above
    has_twin[has_twin] = np.isin(place[has_twin], placeholders)
    return has_twin


def _lone_placeholders(lat: Degrees, lon: Degrees) -> NDArray[np.bool_]:
    """A few cells at (0, 0) or (-1, -1) that lie far from all the cells around them."""
    found = lat == lon
    found[found] = np.isin(lat[found], (0, -1))
    is_lone = np.zeros(lat.shape, bool)
    for row, column in np.argwhere(found) if found.sum() <= _MOST_LONE else ():
        around = np.s_[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2]
        is_placed = ~np.isnan(lat[around] + lon[around]) & ~found[around]
        others = unit_vectors(lat[around][is_placed], lon[around][is_placed])
        if len(others) > 1:
            nearest = lengths(others - unit_vectors(lat[row, column], lon[row, column])).min()
            is_lone[row, column] = nearest > _FARTHEST_CORNER * lengths(others - others[0]).max()
    return is_lone


def _misses(cells: Vectors, neighbours: Vectors) -> NDArray[np.bool_]:
    """Which of (cells, 4, 3) share fewer than two corners with their neighbours."""
    size = lengths(cells - cells[:, :1]).max(axis=1)
    apart = lengths(cells[:, :, None] - neighbours[:, None]).min(axis=2)
    return (size == 0) | (np.sort(apart)[:, 1] > _SHARED_CORNER * size)


def curvilinear_corners(grid: Grid, cells: Cells | slice) -> tuple[Degrees, Degrees]:
    """The corners of some cells, (cells, 4): those stated if they can be right, else inferred."""
    if grid not in _REPAIRS:
        _REPAIRS[grid] = _repairs(grid)
    repairs = _REPAIRS[grid]
    index = np.arange(*cells.indices(grid.size)) if isinstance(cells, slice) else cells
    if repairs.nodes is None:
        lat, lon = (np.reshape(b, (-1, 4))[cells] for b in (grid.lat_bounds, grid.lon_bounds))  # type: ignore[arg-type]
    else:
        first = index + index // grid.row
        around = first[:, None] + np.array([0, 1, grid.row + 2, grid.row + 1])
        lat, lon = (nodes.take(around) for nodes in repairs.nodes)
    repaired = np.flatnonzero(np.isin(index, repairs.cells, kind="table"))
    if repaired.size:
        lat, lon = lat.copy(), lon.copy()
        which = np.searchsorted(repairs.cells, index[repaired])
        lat[repaired], lon[repaired] = repairs.lat[which], repairs.lon[which]
    return lat, lon


def _repairs(grid: Grid) -> _Repairs:
    nodes = None
    if grid.lat_bounds is None or grid.lon_bounds is None:
        centres = unit_vectors(*grid.positions())
        nodes, cells = to_degrees(_nodes(centres)), _beside_gaps(centres)
    else:
        cells = _astray(grid, grid.lat_bounds, grid.lon_bounds)
    lat, lon = np.full((2, cells.size, 4), np.nan)
    defined = np.flatnonzero(~np.isnan(np.add(*grid.centres(cells))))
    for start in range(0, defined.size, _BLOCK):
        some = defined[start : start + _BLOCK]
        lat[some], lon[some] = to_degrees(_own_corners(grid, cells[some]))
    return _Repairs(nodes, cells, lat, lon)


def _nodes(centres: Vectors) -> Vectors:
    """The middle of each four centres, (rows + 1, columns + 1, 3). The rim is extrapolated."""
    wider = np.pad(centres, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    step = lengths(wider[:, 1] - wider[:, 0])
    if (lengths(wider[:, 0] - wider[:, -2]) < step / 2).mean() > 0.5:  # the rows go right round
        wider[:, 0], wider[:, -1] = wider[:, -2], wider[:, 1]
    pairs = wider[1:] + wider[:-1]
    return pairs[:, 1:] + pairs[:, :-1]


def _beside_gaps(centres: Vectors) -> Cells:
    """The cells that share a node with an undefined centre, or with either end of a jump."""
    at_gap = np.isnan(centres[..., 0])
    for points, marks in ((centres, at_gap), (centres.swapaxes(0, 1), at_gap.T)):
        step = lengths(np.diff(points, axis=0))
        beside = np.pad(step, ((1, 1), (0, 0)), constant_values=np.nan)
        is_jump = _is_jump(step, beside[:-2], beside[2:])
        marks[1:] |= is_jump
        marks[:-1] |= is_jump
    for marks in (at_gap, at_gap.T):
        marks[1:] |= marks[:-1]
        marks[:-1] |= marks[1:]
    return np.flatnonzero(at_gap)


def _is_jump(step: Degrees, before: Degrees, after: Degrees) -> NDArray[np.bool_]:
    usual = np.fmax(before, after)
    return (step > JUMP * usual) & (usual > 0)


def _centres_at(grid: Grid, row: Cells, column: Cells) -> Vectors:
    """NaN outside the grid."""
    is_inside = (row >= 0) & (row < grid.shape[0]) & (column >= 0) & (column < grid.row)
    points = unit_vectors(*grid.centres(np.where(is_inside, row * grid.row + column, 0)))
    return np.where(is_inside[..., None], points, np.nan)


def _steps(grid: Grid, cells: Cells) -> tuple[Vectors, dict[int, Vectors], dict[int, Vectors]]:
    """Centres, and the steps from them to the next row and column on each side, -1 and 1.

    A step to an undefined position or across a jump mirrors the opposite one. A cell with no
    neighbour along one axis is square.
    """
    row, column = np.divmod(cells, grid.row)
    offsets = np.arange(-2, 3)[:, None]
    found = []
    for line in (
        _centres_at(grid, row + offsets, column),
        _centres_at(grid, row, column + offsets),
    ):
        step = np.diff(line, axis=0)
        size = lengths(step)
        step[1:3][_is_jump(size[1:3], size[:2], size[2:])] = np.nan
        back, ahead = np.where(np.isnan(step[1:3]), step[2:0:-1], step[1:3])
        found.append({-1: -back, 1: ahead})
    centres = line[2]
    up, along = (
        {k: np.where(np.isnan(own[k]), np.cross(centres, other[k]), own[k]) for k in own}
        for own, other in (found, found[::-1])
    )
    return centres, up, along


def cell_steps(grid: Grid) -> tuple[Vectors, Vectors]:
    """The step from row to row and from column to column at each centre: (rows, columns, 3)."""
    centres = unit_vectors(*grid.positions())
    up, along = (
        np.asarray(np.gradient(centres, axis=axis, edge_order=2 if size > 2 else 1))
        for axis, size in enumerate(grid.shape)
    )
    is_unsound = np.isnan(up + along)[..., 0]
    is_unsound.flat[_beside_gaps(centres)] = True
    cells = np.flatnonzero(is_unsound & ~np.isnan(centres[..., 0]))
    for whole, sides in zip((up, along), _steps(grid, cells)[1:], strict=True):
        whole[np.divmod(cells, grid.row)] = (sides[1] - sides[-1]) / 2
    return up, along


def _own_corners(grid: Grid, cells: Cells) -> Vectors:
    """Corners, (cells, 4, 3), from those neighbours of each cell that are truly beside it."""
    row, column = np.divmod(cells, grid.row)
    centres, up, along = _steps(grid, cells)
    corners = []
    for j, i in _SIDES:
        expected = up[j] + along[i]
        diagonal = _centres_at(grid, row + j, column + i) - centres
        is_near = lengths(diagonal - expected) < np.minimum(lengths(up[j]), lengths(along[i])) / 2
        corners.append(centres + (expected + np.where(is_near[:, None], diagonal, expected)) / 4)
    return np.stack(corners, axis=1)


def _astray(grid: Grid, lat_bounds: Degrees, lon_bounds: Degrees) -> Cells:
    """Cells with an undefined centre or corner, or with a corner far beyond their neighbours.

    Some CORDEX files have such cells, and one would otherwise cover half a continent.
    """
    from climens.kernels.corners import mark_far_corners

    is_astray = np.empty(grid.shape, bool)
    arrays = (*grid.positions(), lat_bounds, lon_bounds)
    lat, lon, lat_bounds, lon_bounds = (np.require(a, float, ["C", "W"]) for a in arrays)
    mark_far_corners(lat, lon, lat_bounds, lon_bounds, _FARTHEST_CORNER, is_astray)
    # That was measured in degrees, which overstate a reach near a pole.
    doubtful = np.flatnonzero(is_astray & ~np.isnan(np.add(*grid.positions())))
    for start in range(0, doubtful.size, _BLOCK):
        cells = doubtful[start : start + _BLOCK]
        centres, *steps = _steps(grid, cells)
        step = sum(np.maximum(lengths(sides[-1]), lengths(sides[1])) for sides in steps)
        stated = unit_vectors(lat_bounds.reshape(-1, 4)[cells], lon_bounds.reshape(-1, 4)[cells])
        reach = lengths(stated - centres[:, None]).max(axis=1)
        is_astray.flat[cells] = np.isnan(reach) | ((step > 0) & (reach > _FARTHEST_CORNER * step))
    return np.flatnonzero(is_astray)


def repeated_cells(grid: Grid) -> tuple[Cells, Cells]:
    """The cells that repeat others at a seam or a fold, and the cell that each repeats."""
    on_rim = np.ones(grid.shape, bool)
    on_rim[_RIM:-_RIM, _RIM:-_RIM] = False
    cells = np.flatnonzero(on_rim)
    points = unit_vectors(*grid.centres(cells))
    steps = lengths(np.diff(points, axis=0))
    tolerance = min(np.radians(SAME_PLACE), np.median(steps[steps > 0].tolist() or 0) / 20)
    # Along any line, equal points lie together; a slanted one has few others among them.
    height = points @ np.array([0.48, 0.6, 0.64])
    order = np.argsort(height)
    cells, points, height = cells[order], points[order], height[order]
    pairs = [np.empty((2, 0), np.intp)]
    for lag in range(1, 4 * _MOST_COPIES):
        near = np.flatnonzero(height[lag:] - height[:-lag] <= tolerance)
        same = near[lengths(points[near + lag] - points[near]) <= tolerance]
        pairs += [np.stack([same, same + lag]), np.stack([same + lag, same])]
    one, other = np.concatenate(pairs, axis=1)
    # The cells of a row that shrinks to a point, at the grid's own pole, are different wedges.
    is_copy = np.bincount(one, minlength=1)[one] < _MOST_COPIES
    # Copies may be left empty, so the innermost of each set is kept.
    row, column = np.divmod(cells, grid.row)
    outness = 2 * ((column == 0) | (column == grid.row - 1)) + (row == grid.shape[0] - 1)
    rank = outness * grid.size + cells
    best = rank.copy()
    np.minimum.at(best, one[is_copy], rank[other[is_copy]])
    return cells[best != rank], best[best != rank] % grid.size

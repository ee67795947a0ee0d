"""Weights from a latitude-longitude grid, which factor into one small matrix for each axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import eastward, in_gap, is_periodic, lat_edges, lon_edges, reached_poles
from climens.cf.grids import SAME_PLACE, Cells, Degrees, Grid
from climens.kernels.regrid import outer_rows
from climens.regridding.sparse import Sparse, from_entries, joined_ranges, picking

_ROUNDING = 1e-10


class Separable(NamedTuple):
    """Target rows by source rows, target columns by source columns, and the source's width."""

    rows: Sparse
    columns: Sparse
    width: int

    @property
    def size(self) -> int:
        """The number of target cells."""
        return self.rows.size * self.columns.size

    @property
    def links(self) -> int:
        """The number of entries that the whole matrix would have."""
        return self.rows.links * self.columns.links

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self.rows.nbytes + self.columns.nbytes

    def take(self, cells: Cells) -> Sparse:
        """The weights of the given target cells, on flat source cells."""
        row, column = np.divmod(cells, self.columns.size)
        return Sparse(*outer_rows(self.rows[:], self.columns[:], row, column, self.width))


def conservative(source: Grid, target: Grid) -> Separable:
    """The fraction of each target cell's area that each source cell covers."""
    have, want = lat_edges(source), lat_edges(target)
    rows = _overlaps(np.sin(np.radians(have)), np.sin(np.radians(want)))
    # The bounds of a global grid may stop short of a pole. Its last row stands for the rest.
    south, north = reached_poles(source)
    polar = (south & (want[:, 0] < have.min())) | (north & (want[:, 1] > have.max()))
    cover = rows.sums()
    beyond = np.flatnonzero(polar & (cover == 0))
    last = np.where(want[beyond, 0] < have.min(), have[:, 0].argmin(), have[:, 1].argmax())
    rows = rows.scaled(1 / np.where(polar & (cover > 0), cover, 1)).filled(beyond, picking(last))

    have, want = (e - e[:, :1] // 360 * 360 for e in (lon_edges(source), lon_edges(target)))
    columns = _overlaps(np.concatenate([have - 360, have, have + 360]), want)
    width = source.shape[1]
    return Separable(rows, columns._replace(indices=columns.indices % width), width)


def _overlaps(have: Degrees, want: Degrees) -> Sparse:
    """The fraction of each interval of `want` that lies in each of `have`; both are (n, 2)."""
    order = np.argsort(have[:, 0], kind="stable")
    high = np.maximum.accumulate(have[order, 1])
    # What two cells both cover, as with columns at 0 and at 360, counts once.
    low = np.maximum(have[order, 0], np.append(-np.inf, high[:-1]))
    indptr, at = joined_ranges(
        np.searchsorted(high, want[:, 0], "right"), np.searchsorted(low, want[:, 1])
    )
    row = np.repeat(np.arange(len(want)), np.diff(indptr))
    shared = np.minimum(high[at], want[row, 1]) - np.maximum(low[at], want[row, 0])
    fraction = shared / np.diff(want)[row, 0]
    return from_entries(row, order[at], np.where(fraction > _ROUNDING, fraction, 0), len(want))


def bilinear(source: Grid, lat: Degrees, lon: Degrees) -> Separable:
    """Linear in latitude and in longitude, onto two axes. Rows are empty outside the centres.

    Between a global grid's last row and the pole, that row is used.
    """
    have_lat, have_lon = source.positions()
    order = np.argsort(have_lat)
    south, north = reached_poles(source)
    lat = np.clip(lat, have_lat.min() if south else -np.inf, have_lat.max() if north else np.inf)
    rows = _linear(have_lat[order], order, lat_edges(source), lat)

    order, east = eastward(have_lon)
    if is_periodic(source):
        order, east = np.append(order, order[0]), np.append(east, 360)
    slack = 0 if is_periodic(source) else SAME_PLACE
    columns = _linear(
        east, order, lon_edges(source), (lon - have_lon[order[0]] + slack) % 360 - slack
    )
    return Separable(rows, columns, have_lon.size)


def bilinear_points(source: Grid, lat: Degrees, lon: Degrees) -> Sparse:
    """`bilinear` onto scattered points."""
    rows, columns, width = bilinear(source, lat, lon)
    each = np.arange(lat.size)
    return Sparse(*outer_rows(rows[:], columns[:], each, each, width))


def _linear(have: Degrees, cells: Cells, edges: Degrees, want: Degrees) -> Sparse:
    """Interpolation between ascending positions, which belong to `cells`."""
    inside: NDArray[np.bool_] = (want >= have[0] - SAME_PLACE) & (want <= have[-1] + SAME_PLACE)
    inside &= ~in_gap(have, edges[cells], want, from_centres=True)
    at = np.interp(np.where(inside, want, have[0]), have, np.arange(have.size))
    below = (at + _ROUNDING).astype(np.intp)
    part = np.where(at - below > _ROUNDING, at - below, 0)
    used = np.stack([inside, part > 0], axis=1)
    indices = cells[np.stack([below, below + 1], axis=1)[used]].astype(np.int32)
    indptr = np.concatenate([[0], np.cumsum(inside.astype(np.int64) + used[:, 1])])
    return Sparse(indptr, indices, np.stack([1 - part, part], axis=1)[used])

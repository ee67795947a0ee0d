"""Where the cells of a field are."""

import math
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing, warning

type Degrees = NDArray[np.float64]
type Cells = NDArray[np.intp]

MOST_CELLS = 100_000_000
LONGEST_AXIS = 200_000
_FAR_APART = 5.0  # degrees: further than a model's nearest cell is from a station
MOST_STATIONS = 1000
"""More points without labels are a mesh."""
SAME_PLACE = 2e-4
"""Degrees within which coordinates are equal. Single precision rounds by 3e-5 at most."""


def check_size(shape: tuple[int, ...], where: object) -> None:
    """Refuse a grid that is empty or past the limits, before it is made."""
    if not 0 < math.prod(shape) <= MOST_CELLS or (len(shape) > 1 and max(shape) > LONGEST_AXIS):
        raise InputError(
            f"{where} has {' x '.join(f'{size:,}' for size in shape)} cells; expected 1 to "
            f"{MOST_CELLS:,}, and at most {LONGEST_AXIS:,} along an axis. Use a coarser grid or a "
            "smaller region"
        )


class Auxiliary(NamedTuple):
    """A variable that travels with a grid: a rotated axis, or the grid mapping."""

    name: str
    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells are numbered in C order over `dims`. Positions are in degrees, in the file's order.

    | kind | `lat`, `lon` | bounds, where the file has them |
    |---|---|---|
    | `latlon` | the two axes | (n, 2) for each axis, each pair ascending |
    | `curvilinear` | 2-D | (rows, columns, 4) |
    | `points` | in `shape`, or None for regions known by label | (*shape, corners) for a mesh |

    A position that the file leaves undefined is NaN. A cubed sphere is a mesh of three dimensions.
    """

    kind: Literal["latlon", "curvilinear", "points"]
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    lat: Degrees | None = None
    lon: Degrees | None = None
    lat_bounds: Degrees | None = None
    lon_bounds: Degrees | None = None
    labels: tuple[str, ...] | None = None
    auxiliaries: tuple[Auxiliary, ...] = field(default=())
    names: tuple[str, str, str] = ("lat", "lon", "label")
    """What the latitude, longitude and label variables are called."""
    areas: NDArray[np.float64] | None = None
    """Steradians, where outlines are lacking or approximate. Use `geometry.area_weights`."""
    polygons: NDArray[np.object_] | None = None
    """A shapely geometry for each place, if the places are provinces or the like."""

    @property
    def is_separable(self) -> bool:
        """Whether each row has one latitude, and each column one longitude."""
        return self.kind == "latlon"

    @property
    def has_rows(self) -> bool:
        """Whether neighbours in the rows and columns of the array are neighbours on the globe."""
        return self.kind != "points"

    @property
    def is_curvilinear(self) -> bool:
        """Whether there are at least two rows and two columns, which bend across the meridians."""
        return self.kind == "curvilinear" and min(self.shape) > 1

    @property
    def has_cells(self) -> bool:
        """Whether the cells have outlines, stated or inferred. Stations and regions have none."""
        return self.is_separable or self.is_curvilinear or self.lat_bounds is not None

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def row(self) -> int:
        """The number of cells in a row, the unit in which space is cut into blocks."""
        return math.prod(self.shape[1:])

    def positions(self) -> tuple[Degrees, Degrees]:
        """`lat` and `lon` as they are held; refuses a grid that has none."""
        if self.lat is None or self.lon is None:
            raise InputError(f"the data are on {self}, and this needs latitudes and longitudes")
        return self.lat, self.lon

    def centres(self, cells: Cells | None = None) -> tuple[Degrees, Degrees]:
        """The latitude and longitude of the given cells, or of all, flat."""
        lat, lon = self.positions()
        if cells is not None:
            y, x = np.divmod(cells, lon.size) if self.is_separable else (cells, cells)
            return lat.ravel()[y], lon.ravel()[x]
        if self.is_separable:
            return np.repeat(lat, lon.size), np.tile(lon, lat.size)
        return lat.ravel(), lon.ravel()

    def __str__(self) -> str:
        size = "x".join(map(str, self.shape))
        if self.lat is None or self.lon is None:
            return f"{size} labelled places" if self.labels else f"{size} places without positions"
        layout = {"latlon": "latitude-longitude", "points": "mesh"}.get(self.kind, self.kind)
        noun = f"{layout} cells" if self.has_rows or self.has_cells else "points"
        noun = noun if self.polygons is None else "polygons"
        lat, lon = (f"{np.nanmin(a):.6g} to {np.nanmax(a):.6g}" for a in (self.lat, self.lon))
        return f"{size} {noun} (lat {lat}, lon {lon})"


def are_identical(one: Grid, other: Grid) -> bool:
    """Whether two grids have exactly the same cells, in the same order."""
    arrays = attrgetter("lat", "lon", "lat_bounds", "lon_bounds")
    return (one.shape, one.labels) == (other.shape, other.labels) and all(
        a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))
        for a, b in zip(arrays(one), arrays(other), strict=True)
    )


def _apart(a: Degrees, b: Degrees) -> Degrees:
    """Degrees between angles; 0 where both are undefined."""
    return np.where(np.isnan(a) & np.isnan(b), 0, np.abs((a - b + 180) % 360 - 180))


def _reorder(have: Degrees, want: Degrees) -> Cells | None:
    """The order of the angles `have` that makes them `want`."""
    if have.shape != want.shape:
        return None
    if (_apart(have, want) <= SAME_PLACE).all():
        return np.arange(have.size)
    index = np.empty(have.size, np.intp)
    # The cut is moved off round numbers, so that -1e-7 sorts beside 0.
    index[np.argsort((want + 0.00317) % 360)] = np.argsort((have + 0.00317) % 360)
    return index if (_apart(have[index], want) <= SAME_PLACE).all() else None


def by_label(have: Grid, want: Grid) -> Cells:
    """For each labelled place of `want`, the one of that label in `have`; -1 if there is none."""
    place = {label: cell for cell, label in enumerate(have.labels or ())}
    cells = np.array([place.get(label, -1) for label in want.labels or ()], np.intp)
    if have.lat is not None and want.lat is not None and (found := np.flatnonzero(cells >= 0)).size:
        (lat, lon), (other_lat, other_lon) = have.centres(cells[found]), want.centres(found)
        apart = np.hypot(lat - other_lat, _apart(lon, other_lon) * np.cos(np.radians(lat)))
        if (far := found[apart > _FAR_APART]).size:
            warning(
                f"places are matched by label, but these lie over {_FAR_APART:g} degrees from "
                f"their namesakes: {listing(str((want.labels or ())[cell]) for cell in far)}"
            )
    return cells


def match(have: Grid, want: Grid) -> Cells | None:
    """For each cell of `want`, the same cell in `have`; None if the grids really differ.

    The direction of the axes, the longitude convention, the precision of the coordinates and the
    order of labelled places do not make grids differ.
    """
    if have.size != want.size:
        return None
    if have.labels and want.labels:
        return by_label(have, want) if set(have.labels) == set(want.labels) else None
    if have.lat is None or want.lat is None:
        unplaced = have.lat is None and want.lat is None and have.shape == want.shape
        return np.arange(have.size) if unplaced or have.size == 1 else None
    if have.is_separable and want.is_separable:
        rows, columns = map(_reorder, have.positions(), want.positions(), strict=True)
        if rows is None or columns is None:
            return None
        return (rows[:, None] * columns.size + columns).ravel()
    cells = np.arange(have.size).reshape(have.shape)
    pairs = list(zip(have.centres(), want.centres(), strict=True))
    for turned in (cells, cells.T):
        for index in (turned, turned[::-1], turned[..., ::-1], np.flip(turned)):
            if all((_apart(a[index.ravel()], b) <= SAME_PLACE).all() for a, b in pairs):
                return index.ravel()
    return None


class Region(NamedTuple):
    """A box in degrees, running east from `west` to `east`, across either seam if need be."""

    west: float
    east: float
    south: float
    north: float

    def __str__(self) -> str:
        return ",".join(f"{edge:g}" for edge in self)

    @property
    def width(self) -> float:
        """Degrees from the western edge to the eastern."""
        return 360.0 if self.east - self.west >= 360 else (self.east - self.west) % 360

    def holds_lat(self, lat: Degrees) -> NDArray[np.bool_]:
        """Which latitudes lie inside, edges included."""
        return (lat >= self.south - SAME_PLACE) & (lat <= self.north + SAME_PLACE)

    def holds_lon(self, lon: Degrees) -> NDArray[np.bool_]:
        """Which longitudes lie inside, edges included."""
        return (lon - self.west + SAME_PLACE) % 360 <= self.width + 2 * SAME_PLACE


def parse_region(
    region: str | tuple[float, float, float, float], option: str = "--region"
) -> Region:
    """Read `W,E,S,N`."""
    try:
        box = Region(*map(float, region.split(",") if isinstance(region, str) else region))
    except TypeError, ValueError:
        raise UsageError(f"{option} is {region!r}; expected W,E,S,N, like -20,55,-35,38") from None
    if not (np.isfinite(box).all() and -90 <= box.south <= box.north <= 90):
        raise UsageError(f"{option} is {box}; expected W,E,S,N with -90 <= S <= N <= 90")
    return box


def subgrid(grid: Grid, picks: list[Cells]) -> Grid:
    """The grid of the given indices along each dimension."""
    along = dict(zip(grid.dims, picks, strict=True))

    def take(values: Any, dims: tuple[str, ...]) -> Any:
        return values[np.ix_(*(along[d] for d in dims))] if dims and values is not None else values

    y, x = (grid.dims[:1], grid.dims[1:]) if grid.is_separable else (grid.dims, grid.dims)
    return replace(
        grid,
        shape=tuple(map(len, picks)),
        lat=take(grid.lat, y),
        lon=take(grid.lon, x),
        lat_bounds=take(grid.lat_bounds, y),
        lon_bounds=take(grid.lon_bounds, x),
        areas=take(grid.areas, grid.dims),
        polygons=take(grid.polygons, grid.dims),
        labels=grid.labels and tuple(grid.labels[cell] for cell in picks[0]),
        auxiliaries=tuple(a._replace(values=take(a.values, a.dims)) for a in grid.auxiliaries),
    )


def flattened(grid: Grid, dim: str = "cell") -> Grid:
    """The same cells along one dimension. Not for a separable grid, whose positions are axes."""
    if len(grid.shape) == 1:
        return grid

    def flat(values: Any) -> Any:
        return None if values is None else values.reshape(-1, *values.shape[len(grid.shape) :])

    arrays = map(flat, (grid.lat, grid.lon, grid.lat_bounds, grid.lon_bounds))
    return Grid("points", (dim,), (grid.size,), *arrays, names=grid.names, areas=flat(grid.areas))  # type: ignore[misc]

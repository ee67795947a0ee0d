"""The places that indices are made from, and the weights that take any grid to them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from climens.cf.cropping import crop
from climens.cf.geometry import area_weights, lat_edges, lon_edges
from climens.cf.grids import SAME_PLACE, Cells, Grid, Region
from climens.cf.sphere import unit_vectors
from climens.climate_indices.index import Floats, UnavailableError
from climens.regridding.nearest import nearest_cells
from climens.regridding.separable import conservative
from climens.regridding.sparse import Sparse, from_entries, picking

STEP = 2.5
STANDARD_GRID = Grid(
    "latlon",
    ("lat", "lon"),
    (73, 144),
    np.linspace(-90, 90, 73),
    np.arange(0, 360, STEP, dtype=np.float64),
)
"""Every pattern is found and stored on this grid, so that those of any two models compare."""

type Centre = tuple[float, float, float]
"""A centre of action: its amplitude, latitude and longitude."""

_LEAST_COVERED = 0.95
_LEAST_COVERED_BY_MESH = 0.5  # an ocean's mesh has no cells on land
_PROBES = 40
_MARGIN = 15.0
_MOST_TILES = 2000


@dataclass(frozen=True)
class Map:
    """The cells of the standard grid in a region: rows from the south, each from the west."""

    region: Region
    least_valid: float = 0.9
    """The share of the region's area that must have data."""
    least_cover = 0.5

    @cached_property
    def cells(self) -> Cells:
        """Their numbers in the standard grid."""
        return crop(STANDARD_GRID, self.region)[1]

    @cached_property
    def grid(self) -> Grid:
        """The cells as a grid of their own."""
        edges = {"lat_bounds": lat_edges(STANDARD_GRID), "lon_bounds": lon_edges(STANDARD_GRID)}
        return crop(replace(STANDARD_GRID, **edges), self.region)[0]  # type: ignore[arg-type]

    @cached_property
    def root_area(self) -> Floats:
        """The square root of the cosine of each cell's latitude."""
        return np.sqrt(np.cos(np.radians(self.grid.centres()[0])).round(12)).astype(np.float32)

    def weights(self, source: Grid) -> Sparse:
        """Area means of the source cells."""
        return _area_means(source, self.grid, self.region)

    def sketch(self, *centres: Centre, radius: float = 12) -> Floats:
        """A pattern of Gaussian bumps, `radius` degrees wide, weighted as loading patterns are."""
        amplitude, lat, lon = np.transpose(centres)
        cosines = unit_vectors(*self.grid.centres()) @ unit_vectors(lat, lon).T
        distance = np.degrees(np.arccos(cosines.clip(-1, 1)))
        return np.exp(-0.5 * (distance / radius) ** 2) @ amplitude * self.root_area

    def inside(self, region: Region) -> Floats:
        """A pattern of ones in a region, weighted as loading patterns are."""
        lat, lon = self.grid.centres()
        return (region.holds_lat(lat) & region.holds_lon(lon)) * self.root_area


@dataclass(frozen=True)
class Belt:
    """Means across a belt of latitudes, at each longitude of the standard grid."""

    region: Region
    least_valid = 0.9
    least_cover = 0.1  # models leave out the 850 hPa wind where it would be under ground

    @cached_property
    def grid(self) -> Grid:
        """One row of tall cells."""
        edges, lon = np.array([self.region[2:]], float), STANDARD_GRID.positions()[1]
        return Grid("latlon", ("lat", "lon"), (1, lon.size), edges.mean(axis=1), lon, edges)

    def weights(self, source: Grid) -> Sparse:
        """Area means of the source cells."""
        return _area_means(source, self.grid, self.region)


@dataclass(frozen=True)
class BoxCells:
    """The source cells whose centres lie in a region, edges included.

    Cells of a very fine grid are gathered into tiles. Each tile has its own climatology, so that
    gaps in the data do not show as anomalies.
    """

    region: Region
    least_valid: float = 0.9
    least_cover = 1e-12

    def weights(self, source: Grid) -> Sparse:
        """A row for each tile. Together they sum to 1."""
        part, cells = _near(source, self.region)
        lat, lon = part.centres()
        areas = area_weights(part)
        chosen = np.flatnonzero(self.region.holds_lat(lat) & self.region.holds_lon(lon))
        if not (chosen := chosen[areas[chosen] > 0]).size:
            raise UnavailableError(f"no cell centre lies in {self.region} (W,E,S,N)")
        tile = np.arange(chosen.size)
        if chosen.size > _MOST_TILES:
            height = self.region.north - self.region.south
            side = np.sqrt(max(self.region.width, 1) * max(height, 1) / _MOST_TILES)
            east = (lon[chosen] - self.region.west + SAME_PLACE) % 360
            places = (lat[chosen] - self.region.south + SAME_PLACE) // side * 1e6 + east // side
            tile = np.unique(places, return_inverse=True)[1]
        return from_entries(
            tile, cells[chosen], areas[chosen] / areas[chosen].sum(), int(tile.max()) + 1
        )


type Domain = Map | Belt | BoxCells


def _near(source: Grid, region: Region) -> tuple[Grid, Cells]:
    """The part of a grid that serves a region, with its cells. Refuses one that falls short."""
    if source.lat is None:
        raise UnavailableError(f"it is on {source}, and indices need latitudes and longitudes")
    part, cells = source, np.arange(source.size)
    if source.is_separable:
        part = _without_gaps(source)
    else:
        south, north = max(region.south - _MARGIN, -90), min(region.north + _MARGIN, 90)
        around = Region(region.west - _MARGIN, region.west + region.width + _MARGIN, south, north)
        lat, lon = source.centres()
        if (around.holds_lat(lat) & around.holds_lon(lon)).any():
            part, cells, _ = crop(source, around)
    along = (np.arange(_PROBES) + 0.5) / _PROBES
    sines = np.interp(along, (0, 1), np.sin(np.radians(region[2:])))
    probes = np.meshgrid(np.degrees(np.arcsin(sines)), region.west + along * region.width)
    covered = np.mean(nearest_cells(part, probes[0].ravel(), probes[1].ravel()) >= 0)
    if covered < (_LEAST_COVERED if source.has_rows else _LEAST_COVERED_BY_MESH):
        raise UnavailableError(
            f"its {source} cover only {covered:.0%} of {region} (W,E,S,N); expected all of it"
        )
    return part, cells


def _without_gaps(grid: Grid) -> Grid:
    """A grid that was thinned out keeps its narrow bounds, but its cells stand for the gaps too."""
    bare = replace(grid, lat_bounds=None, lon_bounds=None)
    for name, edges in (("lat_bounds", lat_edges), ("lon_bounds", lon_edges)):
        if len(edges(grid)) > 1 and np.diff(edges(grid)).sum() < 0.9 * np.diff(edges(bare)).sum():
            grid = replace(grid, **{name: None})  # type: ignore[arg-type]
    return grid


def _area_means(source: Grid, target: Grid, region: Region) -> Sparse:
    """Conservative from a latitude-longitude grid.

    From any other, a cell counts where its centre lies, and a target cell that holds no centre
    takes the nearest. That needs no ESMF, so the result is the same in every installation.
    """
    part, cells = _near(source, region)
    if part.is_separable:
        return conservative(part, target).take(np.arange(target.size))
    (lat, lon), (height, width) = part.centres(), target.shape
    edges, west = lat_edges(target), lon_edges(target)[0, 0]
    row = np.searchsorted(edges[:, 1], lat - SAME_PLACE)
    column = (lon - west + SAME_PLACE) % 360 // STEP
    areas = area_weights(part)
    used = np.flatnonzero((lat >= edges[0, 0]) & (row < height) & (column < width) & (areas > 0))
    rows = row[used] * width + column[used].astype(np.intp)
    weights = from_entries(rows, used, areas[used], target.size)
    totals = weights.sums()
    empty = np.flatnonzero(totals == 0)
    weights = weights.scaled(1 / np.where(totals > 0, totals, 1))
    if empty.size:
        weights = weights.filled(empty, picking(nearest_cells(part, *target.centres(empty))))
    return weights._replace(indices=cells[weights.indices].astype(np.int32))

"""The areas that polygons share with cells, against exact answers and shapely."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import random_grids
from support.regrid_cases import LAT, LON, axes

from climens.cf.geometry import cell_areas, lat_edges, lon_edges
from climens.regridding.polygons import Ring, polygon_areas, polygon_overlaps

GLOBE = axes(LAT, LON)


def box(west, east, south, north):
    return np.array([[west, south], [east, south], [east, north], [west, north]], float)


def star(rng, lon, lat, radius, count=300):
    angles = np.sort(rng.uniform(0, 2 * np.pi, count))[:: rng.choice([1, -1])]
    reach = radius * rng.uniform(0.5, 1, count)
    return np.c_[lon + reach * np.cos(angles), lat + reach * np.sin(angles)]


def provinces():
    """One with a lake, one across the date line with an island, one on a pole, and a village."""
    rng = np.random.default_rng(0)
    return [
        Ring(0, star(rng, 3, 5, 30)),
        Ring(0, star(rng, 3, 5, 14), is_hole=True),
        Ring(1, star(rng, 181, -50, 12)),
        Ring(1, star(rng, -100, 60, 3, 5)),
        Ring(2, np.array([[-180.0, -90], [180, -90], [180, -70], [20, -81], [-180, -70]])),
        Ring(3, star(rng, 31, 41, 0.01, 8)),
    ]


def test_boxes_share_exact_areas():
    overlaps = polygon_overlaps(GLOBE, [Ring(1, box(-7.5, 2.5, -5, 10))], 2)
    assert overlaps.indptr.tolist() == [0, 0, 6]
    assert sorted(overlaps.indices) == [r * 72 + c for r in (17, 18, 19) for c in (0, 71)]
    assert_allclose(overlaps.weights, cell_areas(GLOBE)[overlaps.indices], 1e-13)
    everything = [Ring(0, box(-180, 180, -90, 90))]
    assert_allclose(polygon_areas(everything, 1), 4 * np.pi)
    assert_allclose(polygon_overlaps(GLOBE, everything, 1).weights, cell_areas(GLOBE), 1e-12)


def test_overlaps_with_axes_equal_shapelys_on_an_equal_area_map():
    shapely = pytest.importorskip("shapely")
    outer, hole = (ring.points for ring in provinces()[:2])
    polygon = shapely.segmentize(shapely.Polygon(outer, [hole]), 0.02)
    flat = shapely.transform(
        polygon, lambda p: np.c_[np.radians(p[:, 0]), np.sin(np.radians(p[:, 1]))]
    )
    overlaps = polygon_overlaps(GLOBE, provinces(), 4).take(np.array([0]))
    row, column = np.divmod(overlaps.indices, GLOBE.row)
    y = np.sin(np.radians(lat_edges(GLOBE)))[row]
    x = np.radians((lon_edges(GLOBE) + 180) % 360 - 180)[column]
    expected = [
        shapely.clip_by_rect(flat, w, s, e, n).area for (w, e), (s, n) in zip(x, y, strict=True)
    ]
    assert_allclose(overlaps.weights, expected, atol=1e-8)
    assert min(expected) > 0


@pytest.mark.parametrize(
    "make", [lambda _: GLOBE, *random_grids.GLOBES[1:5:3], random_grids.voronoi]
)
def test_overlaps_add_up_to_each_polygon_and_to_each_cell(make):
    grid, rings = make(np.random.default_rng(3)), provinces()
    tolerance = 1e-9 if grid.is_separable else 2e-6
    assert_allclose(polygon_overlaps(grid, rings, 4).sums(), polygon_areas(rings, 4), tolerance)
    inside = [Ring(0, rings[0].points)]
    outside = [Ring(1, box(-180, 180, -40, 90)), Ring(1, box(-180, 180, -90, -40))]
    overlaps = polygon_overlaps(grid, [*inside, *outside, Ring(1, rings[0].points, True)], 2)
    assert_allclose(np.bincount(overlaps.indices, overlaps.weights), cell_areas(grid), tolerance)

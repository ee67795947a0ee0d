"""Weights between curvilinear grids and meshes: properties on random ones, and slow oracles."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import random_grids
from support.random_grids import GLOBES, curvilinear, degrees, mesh, tripolar, vectors
from support.regrid_cases import axes, harmonic, noise

from climens.cf.geometry import cell_areas, originals
from climens.cf.grids import Grid
from climens.regridding import search
from climens.regridding.targets import named_grid
from climens.regridding.weights import make_weights, remap


def uneven_axes(rng):
    bounds = []
    for start, length in ((-90, 180), (rng.choice([0, -180, -7.3]), 360)):
        edges = np.cumsum(np.append(0, rng.uniform(1, 1.3, rng.integers(3, 90))))
        edges = start + edges * length / edges[-1]
        bounds.append(np.stack([edges[:-1], edges[1:]], 1)[:: rng.choice([1, -1])])
    return axes(bounds[0].mean(1), bounds[1].mean(1), *bounds)


def round_axes(rng):
    return named_grid(rng.choice(["global_5", "r36x19", "r1x18", "r2x2"]), None)


def scattered(count, seed=0):
    lat, lon = degrees(np.random.default_rng(seed).standard_normal((count, 3)))
    return Grid("points", ("p",), (count + 2,), np.r_[lat, 90, -90], np.r_[lon, 0, 33])


def dense(weights, source):
    matrix = np.zeros((weights.size, source.size))
    np.add.at(matrix, (weights.entry_rows(), weights.indices), weights.weights)
    return matrix


@pytest.mark.parametrize("other", [uneven_axes, round_axes, *GLOBES])
@pytest.mark.parametrize("one", GLOBES)
def test_constants_integrals_and_areas_are_kept(one, other):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        source, target = (one(rng), other(rng))[:: (-1) ** seed]
        weights = make_weights(source, target, "conservative")
        have, want = cell_areas(source), cell_areas(target)
        assert_allclose([have.sum(), want.sum()], 4 * np.pi, 1e-13)
        assert weights.weights.min() > 0
        shared = weights.weights * want[weights.entry_rows()]
        assert_allclose(np.bincount(weights.indices, shared, source.size), have, 1e-12, 1e-15)
        assert_allclose(weights.sums() * want, want, 1e-12, 1e-15)
        values = np.stack([noise(source.size), np.full(source.size, 280.0)])
        result = remap(weights, values)[:, want > 1e-15]
        assert_allclose(result @ want[want > 1e-15], values @ have, 1e-12)
        assert_allclose(result[1], 280, 1e-13)


@pytest.mark.parametrize("other", [uneven_axes, random_grids.voronoi])
def test_overlaps_equal_a_count_of_evenly_spread_points(other):
    from scipy.spatial import KDTree

    rng, count = np.random.default_rng(5), 400_000
    source, target = random_grids.voronoi(rng), other(rng)
    lat = np.degrees(np.arcsin((2 * np.arange(count) + 1) / count - 1))
    lon = np.arange(count) * 360 / ((1 + 5**0.5) / 2)

    def cell_of(grid):
        if not grid.is_separable:
            return KDTree(vectors(*grid.centres())).query(vectors(lat, lon))[1]
        (south, north), (west, east) = grid.lat_bounds.T, grid.lon_bounds.T
        row = ((south <= lat[:, None]) & (lat[:, None] < north)).argmax(axis=1)
        return row * grid.row + ((lon[:, None] - west) % 360 < east - west).argmax(axis=1)

    counted = np.zeros((target.size, source.size))
    np.add.at(counted, (cell_of(target), cell_of(source)), 4 * np.pi / count)
    shared = dense(make_weights(source, target, "conservative"), source)
    assert_allclose(shared * cell_areas(target)[:, None], counted, atol=12 * 4 * np.pi / count)


def test_an_arc_that_bulges_over_a_parallel():
    """The area between a great circle and a parallel is a spherical triangle less a sector."""
    source = mesh(vectors(np.array([[60.0, 60, 20]]), np.array([[-40.0, 40, 0]])))
    north = axes([75], [0], np.array([[60.0, 90]]), np.array([[-180.0, 180]]))
    to_the_pole = mesh(vectors(np.array([[60.0, 60, 90]]), np.array([[-40.0, 40, 0]])))
    expected = cell_areas(north) * 80 / 360 - cell_areas(to_the_pole)
    weights = make_weights(source, north, "conservative")
    assert_allclose(weights.weights * cell_areas(north), expected, 1e-13)


@pytest.mark.parametrize("lat", [0.0, 47.0, 89.999])
def test_cells_of_a_hundred_metres_keep_their_areas(lat):
    x, y = np.meshgrid(*2 * [np.linspace(-1e-4, 1e-4, 14)])
    up, north, east = vectors(lat, 10), vectors(lat + 90, 10), vectors(0, 100)
    source = curvilinear(up + (x + y / 3)[..., None] * east + y[..., None] * north)
    fine = axes(np.r_[lat - 0.02 : min(lat + 0.02, 90) : 0.001], np.r_[9.9:10.1:0.002])
    larger = curvilinear(up + 2 * x[..., None] * east + 2 * y[..., None] * north)
    for target in (larger, named_grid("r360x180", None) if lat > 89 else fine):
        weights = make_weights(source, target, "conservative")
        shared = cell_areas(target) @ dense(weights, source)
        assert_allclose(shared, cell_areas(source), 1e-9)


def test_target_cells_that_repeat_or_overlap_are_each_filled():
    source, lon = random_grids.voronoi(np.random.default_rng(0)), np.r_[0.0:361:30]
    values = noise(1, source.size)

    def onto(centres, half):
        target = axes([-30, 30], centres, None, np.add.outer(centres, [-half, half]))
        return remap(make_weights(source, target, "conservative"), values).reshape(2, -1)

    plain = onto(lon[:-1], 15.0)
    assert_allclose(onto(lon, 15.0), np.c_[plain, plain[:, 0]], 1e-13)
    moving_mean = (np.roll(plain, 1, axis=1) + plain + np.roll(plain, -1, axis=1)) / 3
    assert_allclose(onto(lon[:-1], 45.0), moving_mean, 1e-13)


@pytest.mark.parametrize("bounds", [True, False])
@pytest.mark.parametrize(
    ("method", "error"), [("conservative", 0.3), ("bilinear", 0.02), ("nearest", 0.5)]
)
def test_the_seam_and_the_fold_of_an_ocean_grid_do_not_show(method, error, bounds):
    source, target = tripolar(60, 122), named_grid("r181x91", None)
    source = source if bounds else replace(source, lat_bounds=None, lon_bounds=None)
    values = np.where(originals(source) == np.arange(source.size), harmonic(*source.centres()), 0)
    weights = make_weights(source, target, method)
    result, (lat, lon) = remap(weights, values[None])[0], target.centres()
    assert_allclose(result[lat > -73], harmonic(lat, lon)[lat > -73], atol=error)
    assert np.isnan(result[lat < -79]).all()
    assert not bounds or weights.sums().max() < 1 + 1e-11


@pytest.mark.parametrize("make", GLOBES[:5])
def test_interpolation_is_a_mean_of_neighbours_that_points_at_the_target(make):
    for seed in range(3):
        source, target = make(np.random.default_rng(seed)), scattered(1500, seed)
        weights = make_weights(source, target, "bilinear")
        assert weights.weights.min() > 0 and np.diff(weights.indptr).max() <= 4
        assert_allclose(weights.sums(), 1, 1e-14)
        mean = dense(weights, source) @ vectors(*source.centres())
        assert_allclose(np.cross(mean, vectors(*target.centres())), 0, atol=1e-8)
        assert np.linalg.norm(mean, axis=1).min() > 0.85


def test_bilinear_weights_are_products_along_rows_and_columns():
    source = random_grids.stretched(np.random.default_rng(0))
    cells = 5 * source.row + 3 + np.array([0, 1, source.row, source.row + 1])
    expected = np.outer([0.3, 0.7], [0.8, 0.2]).ravel()
    point = degrees(expected[None] @ vectors(*source.centres(cells)))
    weights = make_weights(source, Grid("points", ("p",), (1,), *point), "bilinear")
    assert_allclose(dense(weights, source)[0, cells], expected, 1e-12)


def test_cells_that_share_no_corners_are_interpolated():
    """A reduced grid: each row has its own number of cells."""
    rows = [(y, int(60 * np.cos(np.radians(y))) + 12) for y in np.r_[-87.5:90:5]]
    lat, width = np.concatenate([np.tile([y, 360 / n], (n, 1)) for y, n in rows]).T
    lon = np.concatenate([np.arange(n) * 360 / n for _, n in rows])
    bounds = lat[:, None] + [-2.5, -2.5, 2.5, 2.5], (lon + width / 2 * np.c_[[-1, 1, 1, -1]]).T
    source, target = Grid("points", ("cell",), lat.shape, lat, lon, *bounds), scattered(2000)
    result = remap(make_weights(source, target, "bilinear"), harmonic(lat, lon)[None])
    assert_allclose(result[0], harmonic(*target.centres()), atol=0.06)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("dropped", [1, 20])
def test_nothing_is_interpolated_across_dropped_rows(method, dropped):
    lat, lon = np.meshgrid(np.r_[0.0:10, 10 + dropped : 40], np.r_[0.0:20], indexing="ij")
    whole = [
        np.stack([a + d for d in offsets], -1)
        for a, offsets in ((lat, [-0.5, -0.5, 0.5, 0.5]), (lon, [-0.5, 0.5, 0.5, -0.5]))
    ]
    source = Grid("curvilinear", ("y", "x"), lat.shape, lat, lon, *whole)
    target = axes(np.r_[0.2:39:2], [5.3, 8.1])
    is_filled = make_weights(source, target, method).sums().reshape(target.shape) > 0
    assert_array_equal(is_filled[:, 0], (target.lat < 10) | (target.lat > 10 + dropped))


@pytest.mark.parametrize("make", GLOBES)
def test_nearest_is_the_closest_centre(make):
    source, target = make(np.random.default_rng(1)), scattered(1000)
    chosen = make_weights(source, target, "nearest")
    closeness = vectors(*target.centres()) @ vectors(*source.centres()).T
    assert chosen.links == target.size
    assert_allclose(closeness[np.arange(target.size), chosen.indices], closeness.max(1), 1e-13)


@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
def test_threads_and_blocks_do_not_change_the_weights(method, monkeypatch):
    rng = np.random.default_rng(2)
    grids = random_grids.voronoi(rng), random_grids.stretched(rng), uneven_axes(rng)
    pairs = [grids[:2], grids[1::-1], grids[1:], grids[::-2]]
    whole = [make_weights(*pair, method) for pair in pairs]
    monkeypatch.setattr(search, "CELLS_AT_ONCE", 97)
    for pair, expected in zip(pairs, whole, strict=True):
        for ours, theirs in zip(make_weights(*pair, method, threads=3), expected, strict=True):
            assert_allclose(ours, theirs, 1e-12)

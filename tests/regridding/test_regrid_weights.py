"""Weights against exact answers and slow, obvious oracles."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.regrid_cases import LAT, LON, as_mesh, axes, harmonic, needs_esmf, noise, rotated

from climens.cf.geometry import cell_areas, lat_edges, lon_edges
from climens.cf.grids import Grid
from climens.cf.sphere import unit_vectors
from climens.regridding import patch, patch_batches
from climens.regridding.targets import named_grid
from climens.regridding.weights import make_weights, remap
from climens.runtime.errors import ClimensError, InputError

GLOBE = axes(LAT, LON)
PLAIN = ["conservative", "bilinear", "nearest"]
ALL = [*PLAIN, pytest.param("patch", marks=needs_esmf)]


def moved(source, target, method, values, min_coverage=0.5):
    weights = pickle.loads(pickle.dumps(make_weights(source, target, method)))
    return remap(weights, np.reshape(values, (-1, source.size)), min_coverage)


@st.composite
def globes(draw):
    """Global grids with uneven cells, in either direction and from any longitude."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    bounds = []
    for start, length in ((-90, 180), (draw(st.sampled_from([0, -180, -7.3, 100])), 360)):
        edges = np.cumsum(np.append(0, rng.uniform(1, 1.3, draw(st.integers(3, 30)))))
        edges = start + edges * length / edges[-1]
        bounds.append(np.stack([edges[:-1], edges[1:]], 1)[:: draw(st.sampled_from([1, -1]))])
    return axes(bounds[0].mean(1), bounds[1].mean(1), *bounds)


@settings(max_examples=60)
@given(globes(), globes())
def test_constants_and_integrals_are_kept(source, target):
    for method in PLAIN:
        assert_allclose(moved(source, target, method, np.full(source.size, 280.0)), 280, 1e-13)
    values = noise(source.size)
    result = moved(source, target, "conservative", values)
    assert_allclose(result @ cell_areas(target), values @ cell_areas(source), 1e-11)


@settings(max_examples=30)
@given(globes(), globes(), st.sampled_from([0.0, 0.5, 0.9]))
def test_missing_cells_are_renormalised_slice_by_slice(source, target, min_coverage):
    def shared(have, want, turns):
        low = np.maximum(want[:, None, None, 0], have[:, None, 0] + turns)
        high = np.minimum(want[:, None, None, 1], have[:, None, 1] + turns)
        return (high - low).clip(0).sum(axis=2) / np.diff(want)

    rows = shared(*(np.sin(np.radians(lat_edges(g))) for g in (source, target)), np.zeros(1))
    matrix = np.kron(rows, shared(lon_edges(source), lon_edges(target), np.arange(-2, 3) * 360))
    values = noise(3, source.size)
    values[noise(3, source.size, seed=1) > 280.3] = np.nan
    cover = np.isfinite(values) @ matrix.T
    result = moved(source, target, "conservative", values, min_coverage)
    assert np.isnan(result[(cover < min_coverage - 1e-3) | (cover == 0)]).all()
    sure = cover > min_coverage + 1e-6
    assert_allclose(result[sure], (np.nan_to_num(values) @ matrix.T)[sure] / cover[sure], 1e-10)


@settings(max_examples=30)
@given(globes())
def test_nearest_is_nearest_on_the_sphere(source):
    rng = np.random.default_rng(0)
    points = Grid("points", ("p",), (200,), rng.uniform(-90, 90, 200), rng.uniform(-180, 360, 200))
    closeness = unit_vectors(*points.centres()) @ unit_vectors(*source.centres()).T
    chosen = moved(source, points, "nearest", np.arange(source.size) * 1.0)[0].astype(int)
    assert_allclose(closeness[np.arange(200), chosen], closeness.max(axis=1), atol=1e-5)


def test_bilinear_is_exact_for_a_bilinear_field_on_any_points():
    source, target = axes(np.arange(80, 0, -2), np.arange(-70, 70, 3)), rotated()
    plane = lambda lat, lon: 3 * lat - lon + 0.1 * lat * lon  # noqa: E731
    result = moved(source, target, "bilinear", plane(*source.centres()))
    assert_allclose(result[0], plane(*target.centres()), 1e-11)


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("source", ["r36x19", "F8", "global_10"])
def test_a_global_constant_fills_the_seam_and_the_poles(source, method):
    source, target = named_grid(source, None), named_grid("r50x91", None)
    assert_allclose(moved(source, target, method, np.full(source.size, 280.0)), 280, 1e-12)


def test_inferred_bounds_stop_at_the_poles():
    grid = axes(np.linspace(90, -90, 19), np.arange(0, 360, 10))
    assert_array_equal(lat_edges(grid)[[0, -1]], [[85, 90], [-90, -85]])
    assert_allclose(cell_areas(grid).sum(), 4 * np.pi)


def test_a_tropical_band_is_not_taken_for_the_globe():
    band = axes(np.arange(-27.5, 30, 5), LON)
    for method in PLAIN:
        result = moved(band, GLOBE, method, np.ones(band.size))[0]
        assert_array_equal(np.isfinite(result), np.abs(GLOBE.centres()[0]) < 30)


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("lon", [np.r_[-19.5:20], np.r_[0.5:20, 340.5:360], np.r_[160.5:200]])
def test_a_region_is_neither_smeared_nor_diluted(lon, method):
    source, target = axes(np.r_[10.5:30], lon), named_grid("r120x60", None)
    result = moved(source, target, method, np.full(source.size, 280.0))[0]
    y, x = target.centres()
    away = np.abs((x - (180 if lon[0] > 100 else 0) + 180) % 360 - 180)
    assert np.isnan(result[(away > 20) | (np.abs(y - 20) > 10)]).all()
    assert np.isfinite(result[(away < 19) & (np.abs(y - 20) < 9)]).all()
    assert_allclose(result[np.isfinite(result)], 280)


@pytest.mark.parametrize("method", PLAIN)
def test_a_repeated_seam_column_counts_once(method):
    values, target = noise(*GLOBE.shape), named_grid("global_7.5", None)
    repeated = moved(axes(LAT, np.append(LON, 360)), target, method, np.c_[values, values[:, 0]])
    assert_allclose(repeated, moved(GLOBE, target, method, values), 1e-13)


def test_without_esmf_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setattr(patch, "has_esmf", lambda: False)
    with pytest.raises(ClimensError, match=r"conda install .* bilinear"):
        make_weights(rotated(), GLOBE, "patch")


def test_stations_have_no_areas():
    stations = Grid("points", ("p",), (2,), np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    with pytest.raises(InputError, match="bilinear or nearest"):
        make_weights(GLOBE, stations, "conservative")
    with pytest.raises(InputError, match="nearest method"):
        make_weights(stations, GLOBE, "bilinear")


@pytest.mark.parametrize("mesh", [False, True])
@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("nearest", 0.15),
        ("conservative", 0.15),
        ("bilinear", 0.002),
        pytest.param("patch", 0.002, marks=needs_esmf),
    ],
)
def test_a_harmonic_from_a_rotated_grid(method, error, mesh):
    source, target = as_mesh(rotated()) if mesh else rotated(), named_grid("r180x90", None)
    result = moved(source, target, method, harmonic(*source.centres()))[0]
    closeness = (unit_vectors(*target.centres()) @ unit_vectors(*source.centres()).T).max(axis=1)
    assert np.isnan(result[closeness < np.cos(np.radians(0.9))]).all()
    inner = np.isfinite(result)
    assert inner.sum() > 550
    assert_allclose(result[inner], harmonic(*target.centres())[inner], atol=error)


@needs_esmf
@pytest.mark.parametrize("mesh", [False, True])
def test_batches_do_not_change_the_result(mesh, monkeypatch):
    source, target = as_mesh(rotated()) if mesh else rotated(), named_grid("r360x180", None)
    whole = moved(source, target, "patch", noise(source.size))
    monkeypatch.setattr(patch_batches, "_BATCH_CELLS", 1500)
    assert_allclose(moved(source, target, "patch", noise(source.size)), whole, 1e-9)


@pytest.mark.parametrize("method", PLAIN)
def test_the_empty_halo_of_an_ocean_grid_leaves_no_seam(method):
    lat, lon = np.meshgrid(LAT[3:-3], np.r_[LON[-1], LON, LON[0]], indexing="ij")
    source = Grid("curvilinear", ("y", "x"), lat.shape, lat + np.cos(np.radians(lon)), lon)
    values = np.full(lat.shape, 280.0)
    values[:, [0, -1]] = np.nan
    target = named_grid("r100x45", None)
    result, away = moved(source, target, method, values)[0], np.abs(target.centres()[0])
    assert_allclose(result[away < 70], 280)
    assert np.isnan(result[away > 78]).all()

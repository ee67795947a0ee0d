"""Where cells land on a map, and the limits of colour scales."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from climens.cf.grids import Grid
from climens.cf.sphere import unit_vectors, unrotate
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.rasters import searched, zoomed
from climens.plots.style import change_scale, scale_of, units_text


def latlon(lat, lon):
    return Grid("latlon", ("lat", "lon"), (len(lat), len(lon)), np.array(lat), np.array(lon))


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


@given(
    west=st.integers(-36, 36),
    count=st.integers(3, 36),
    seam=st.sampled_from([0, 180]),
    direction=st.sampled_from([1, -1]),
)
def test_any_region_is_one_piece_with_each_cell_in_its_place(west, count, seam, direction):
    lon = np.sort((10.0 * (west + np.arange(count)) + seam) % 360 - seam)
    grid = latlon([-10.0, 0, 10][::direction], lon)
    raster = zoomed(grid, np.ones(grid.size, bool))
    np.testing.assert_allclose(np.diff(raster.x), [10] * count)
    lat, lon = (values[raster.cells] for values in grid.centres())
    np.testing.assert_allclose(lat[:, 0], middles(raster.y))
    np.testing.assert_allclose(lon[0] % 360, middles(raster.x) % 360)


def test_a_mostly_empty_globe_is_cut_to_its_values():
    grid = latlon(np.arange(-85.0, 90, 10), np.arange(5.0, 360, 10))
    lat, lon = grid.centres()
    valid = (lat > 20) & ((lon > 280) | (lon < 40))
    raster = zoomed(grid, valid)
    assert sorted(raster.cells.ravel()) == np.flatnonzero(valid).tolist()
    assert (raster.x[0] % 360, np.ptp(raster.x)) == (280, 120)


@pytest.mark.parametrize(("pole_lat", "pole"), [(39.25, 0), (5.0, 1), (5.0, -1)])
def test_rotated_cells_lie_under_their_pixels(pole_lat, pole):
    axis = np.arange(-20.0, 21)
    rotation = {"grid_north_pole_latitude": pole_lat, "grid_north_pole_longitude": -162}
    lat, lon = unrotate(axis, axis, rotation)
    grid = Grid("curvilinear", ("y", "x"), lat.shape, lat * (pole or 1), lon % 360)
    raster = searched(grid)
    x, y = np.meshgrid(middles(raster.x), middles(raster.y))
    if pole:  # from above, east is anticlockwise in the north and clockwise in the south
        x, y = pole * np.angle(x + 1j * y, deg=True) + 90, pole * (90 - np.hypot(x, y))
    inside = raster.cells >= 0
    cosine = unit_vectors(y[inside], x[inside]) * unit_vectors(*grid.centres(raster.cells[inside]))
    assert raster.pole == pole and np.ptp(raster.x) < 120
    assert cosine.sum(axis=1).min() > np.cos(np.radians(0.8))
    assert len(np.unique(raster.cells[inside])) == grid.size


def test_stations_across_the_date_line_stay_together():
    grid = Grid(
        "points", ("site",), (3,), np.array([-17.0, -14, -21]), np.array([178, -171, -175.0])
    )
    page, values = Page(), np.array([1.0, 2, 3])
    draw_maps(page, grid, [Layer("stations", values, scale_of(values), "K")])
    dots = page.finished().axes[0].collections[0]
    np.testing.assert_allclose(dots.get_offsets()[:, 0], [178, 189, 185])
    assert dots.get_array().tolist() == [1, 2, 3]


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.just(np.nan), min_size=1, max_size=30))
def test_scales_have_width_and_a_change_is_centred_on_zero(values):
    plain, centred = scale_of(values), change_scale(values)
    assert plain.low < plain.high and centred.low == -centred.high < 0
    assert not any(v < plain.low or v > plain.high or abs(v) > centred.high for v in values)


def test_an_outlier_is_clipped_and_marked():
    scale = scale_of([*np.linspace(0, 1, 1000), 500])
    assert scale.high < 1 and scale.extend == "both"


def test_units_are_typeset():
    found = [units_text(units) for units in ("degC2", "kg m-2 s-1", "m**2", "1", "1e-3", "0.001")]
    assert found == ["°C²", "kg m⁻² s⁻¹", "m²", "", "1e-3", "0.001"]

"""Where cells are, and how much each weighs."""

import numpy as np
import pytest
import xarray as xr
from support.grid_files import EAST, EUROPE, NORTH, box_area, on_axes
from support.regrid_cases import axes

import climens
from climens.cf.cropping import crop
from climens.cf.geometry import area_weights, corners, lat_edges, lon_edges, midway, originals
from climens.cf.grid_descriptions import parse_description
from climens.cf.grids import Grid, Region
from climens.cf.sphere import box_corners, signed_areas, unit_vectors
from climens.regridding.targets import file_grid
from climens.runtime.errors import InputError

MONTHS = xr.date_range("2000-01-01", periods=2, freq="MS")


def curvilinear(values, lat, lon, **others):
    coordinates = {"nav_lat": (("y", "x"), lat, NORTH), "nav_lon": (("y", "x"), lon, EAST)}
    return xr.Dataset({"tos": (("y", "x"), values, {"units": "degC"}), **others}, coordinates)


def bias(model, obs):
    model, obs = (data.expand_dims(time=MONTHS) for data in (model, obs))
    return climens.evaluate(model, obs=obs, metrics=["bias"]).value("bias")


def grid_of(data, tmp_path):
    data.to_netcdf(tmp_path / "grid.nc")
    return file_grid(tmp_path / "grid.nc")


@pytest.mark.parametrize("placeholder", [0, -1, 33.3, -999])
def test_land_blocks_with_one_position_are_undefined(placeholder):
    x, y = np.meshgrid(np.arange(-40, 10.0), np.arange(30, 70.0))
    y = y + 0.5 * np.sin(x / 9)
    block, ring = np.zeros(x.shape, bool), np.zeros(x.shape)
    block[15:25, 20:30], ring[14:26, 19:31] = True, 1
    lat, lon = (np.where(block, placeholder, a) for a in (y, x))
    obs, model = (curvilinear(np.where(block, np.nan, v), lat, lon) for v in (y / 3, y / 3 + ring))
    out = climens.regrid(obs, grid="global_2").tos
    assert out.sel(lat=slice(-90, 28)).isnull().all()
    assert abs(3 * out - out.lat).max() < 0.6
    area = np.cos(np.radians(y)) * ~block
    assert bias(model, obs) == pytest.approx((ring * area).sum() / area.sum(), rel=1e-3)


@pytest.mark.parametrize(("south", "is_true"), [(30, False), (-7, True)])
def test_one_cell_at_zero_is_a_placeholder_only_among_far_neighbours(south, is_true, tmp_path):
    x, y = np.meshgrid(np.arange(-7, 10.0), np.arange(south, south + 15.0))
    y = y + 0.02 * x
    y[7, 7] = 0
    assert np.isnan(grid_of(curvilinear(y, y, x), tmp_path).lat).sum() == (not is_true)


def test_longitudes_that_count_west_are_not_taken_for_east():
    data = on_axes(np.arange(30.0, 35), np.arange(70.0, 75), tas=250.0)
    data["lon"].attrs = {"units": "degrees_west"}
    with pytest.raises(InputError, match="degrees west"):
        climens.regrid(data, grid="1")


@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
def test_dropped_rows_and_columns_stay_missing(method):
    lat, lon = np.r_[-87.5:-60:5, 62.5:90:5], np.r_[2.5:100:5, 202.5:360:5]
    out = climens.regrid(on_axes(lat, lon, tas=250.0), grid="global_10", method=method).tas
    is_kept = (abs(out.lat) > 60) & ((out.lon % 360 < 100) | (out.lon % 360 > 200))
    np.testing.assert_array_equal(out.notnull(), is_kept)


@pytest.mark.parametrize("edges", [[177.5, 182.5], [-1, 9]])
def test_bounds_that_take_in_other_cells_are_not_believed(edges):
    lat, lon = np.arange(2.5, 20, 5), np.arange(2.5, 30, 5)
    sound = on_axes(lat, lon, tas=250 + lon + 0 * lat[:, None])
    stale = sound.assign(lon_bnds=(("lon", "nv"), lon[:, None] + edges))
    np.testing.assert_array_equal(*(climens.regrid(one, grid="10").tas for one in (sound, stale)))


def test_rows_beside_a_gap_weigh_what_they_did():
    lat, lon = np.r_[-87.5:-60:5, 62.5:90:5], np.arange(2.5, 360, 5)
    obs, model = (
        on_axes(lat, lon, tas=(250.0 + error * (abs(lat) == 62.5)[:, None], {"units": "K"}))
        for error in (0, 1)
    )
    share = box_area(0, 60, 1, 65) / box_area(0, 60, 1, 90)
    assert bias(model, obs) == pytest.approx(share, rel=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_cells_keep_their_edges_whichever_others_are_dropped(seed):
    rng = np.random.default_rng(seed)
    whole = np.arange(-59.0, 60, 2)[:: rng.choice([-1, 1])]
    kept = np.ones(60, bool)
    for start in rng.integers(0, 60, 3):
        kept[start : start + rng.integers(1, 9)] = False
    np.testing.assert_allclose(midway(whole[kept]), midway(whole)[kept])
    grid = axes([0, 1], 3 * whole[kept] % 360)
    np.testing.assert_allclose(np.diff(lon_edges(grid)), 6)


@pytest.mark.parametrize(
    "steps", [1.3 ** np.arange(12), np.repeat([1, 1.5, 2, 1.5, 1], [9, 1, 9, 1, 9]), [1, 2, 1.5]]
)
def test_stretched_axes_have_no_gaps(steps):
    edges = midway(np.cumsum([0, *steps]))
    np.testing.assert_array_equal(edges[1:, 0], edges[:-1, 1])


def test_a_curvilinear_grid_does_not_reach_across_dropped_rows():
    x, y = np.meshgrid(np.arange(20.0), np.arange(30.0))
    y, kept = y + 0.01 * x**1.5, np.r_[0:10, 20:30]
    whole = Grid("curvilinear", ("y", "x"), y.shape, y, x)
    part = Grid("curvilinear", ("y", "x"), (20, 20), y[kept], x[kept])
    expected = area_weights(whole).reshape(y.shape)[kept].ravel()
    np.testing.assert_allclose(area_weights(part), expected, rtol=2e-2)


@pytest.mark.parametrize("is_separable", [True, False])
def test_cells_keep_their_size_when_one_column_is_cropped(is_separable):
    grid = axes([41, 44, 47], [1.5, 4.5, 7.5])
    if not is_separable:
        grid = Grid("curvilinear", ("y", "x"), (3, 3), *np.reshape(grid.centres(), (2, 3, 3)))
    part = crop(grid, Region(0, 3, 40, 46))[0]
    expected = [box_area(0, 39.5, 3, 42.5), box_area(0, 42.5, 3, 45.5)]
    np.testing.assert_allclose(area_weights(part), expected, rtol=5e-2)


def polar_cap():
    x, y = np.meshgrid(*[np.arange(-19.5, 20)] * 2)
    return 90 - np.hypot(x, y), np.degrees(np.arctan2(x, -y))


def with_bounds(lat, lon, lat_bounds, lon_bounds):
    along = ("y", "x", "v")
    bounds = {"nav_lat_bnds": (along, lat_bounds), "nav_lon_bnds": (along, lon_bounds)}
    return curvilinear(np.full(lat.shape, 10.0), lat, lon, **bounds)


def test_corners_that_do_not_tile_are_inferred(caplog):
    lat, lon = polar_cap()
    dy = np.gradient(lat, axis=0)[..., None] * [-0.5, -0.5, 0.5, 0.5]
    dx = np.gradient(np.unwrap(lon, period=360), axis=1)[..., None] * [-0.5, 0.5, 0.5, -0.5]
    data = with_bounds(lat, lon, lat[..., None] + dy, lon[..., None] + dx)
    out = climens.regrid(data, grid="global_2", region="-180,180,76,90")
    np.testing.assert_allclose(out.tos, 10)
    assert "inferred from the centres" in caplog.text


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 1, 3, 2], [3, 2, 1, 0], [0, 2, 1, 3]])
def test_sound_corners_are_kept_in_any_order_and_one_astray_is_mended(order, tmp_path, caplog):
    lat, lon = polar_cap()
    sound = Grid("curvilinear", ("y", "x"), lat.shape, lat, lon)
    bounds = [b.reshape(*lat.shape, 4)[..., order] for b in corners(sound)]
    bounds[0][7, 9, 2] = 0
    found = area_weights(grid_of(with_bounds(lat, lon, *bounds), tmp_path))
    np.testing.assert_allclose(found, area_weights(sound), rtol=1e-9)
    assert not caplog.text


@pytest.mark.parametrize("halo", [1, 2, 4])
def test_a_repeated_seam_counts_once(halo):
    x, y = np.meshgrid(np.arange(0.1, 360 + 10 * halo, 10), np.arange(-40.0, 41, 10))
    lat, lon = (np.float32(a).astype(float) for a in (y + np.sin(np.radians(x)), x))
    whole = Grid("curvilinear", ("y", "x"), (9, 36), lat[:, :36], lon[:, :36])
    repeated = Grid("curvilinear", ("y", "x"), lat.shape, lat, lon)
    assert (originals(repeated) != np.arange(repeated.size)).sum() == 9 * halo
    assert area_weights(repeated).sum() == pytest.approx(area_weights(whole).sum(), rel=1e-3)


def test_rotated_axes_that_are_named_lat_and_lon_are_placed(tmp_path):
    axis = np.arange(-20.0, 21, 2)
    data = on_axes(axis, axis, tas=(280.0, {"grid_mapping": "pole"})).assign(pole=((), 0, EUROPE))
    assert np.array(grid_of(data, tmp_path).positions())[:, 10, 10] == pytest.approx([50.75, 18])
    data.lat.attrs = NORTH | {"standard_name": "latitude"}
    with pytest.raises(InputError, match="called true latitude"):
        grid_of(data, tmp_path)


def test_true_positions_come_before_nominal_axes():
    x, y = np.meshgrid(np.arange(2.5, 360, 5), np.arange(-87.5, 90, 5))
    true = y + 2 * np.sin(np.radians(x)) * np.cos(np.radians(y))
    data = on_axes(y[:, 0], x[0], q=true, geolat=(true, NORTH), geolon=(x, EAST))
    out = climens.regrid(data.rename(lat="yh", lon="xh"), grid="global_5", method="bilinear")
    assert abs(out.q - out.lat).sel(lat=slice(-80, 80)).max() < 0.1
    assert "geolat" not in out


def test_kilometres_are_not_degrees():
    data = on_axes(np.arange(50.0), np.arange(30.0), q=1.0)
    data.lat.attrs = data.lon.attrs = {"units": "km"}
    with pytest.raises(InputError, match="in degrees"):
        climens.regrid(data, grid="global_10")


def test_a_mesh_without_bounds_is_weighted_by_its_cell_measures():
    def mesh(values):
        attrs = {"units": "K", "cell_measures": "area: size"}
        positions = {"lat": ("n", [0.0, 7, 30], NORTH), "lon": ("n", [0.0, 50, 3], EAST)}
        data = xr.Dataset({"tas": ("n", values, attrs)}, positions)
        return data.assign_coords(size=("n", [1e9, 3e9, 4e9], {"units": "m2"}))

    assert bias(mesh([281.0, 280, 280]), mesh([280.0] * 3)) == pytest.approx(1 / 8, rel=1e-4)


def test_six_corners_enclose_the_area_of_a_box():
    rng = np.random.default_rng(0)
    lat = np.sort(rng.uniform(-90, 90, (200, 1)) + rng.uniform(-9, 9, (200, 2))).clip(-90, 90)
    lon = np.cumsum(rng.uniform(1, 90, (200, 2)), axis=1)
    found = signed_areas(unit_vectors(*box_corners(lat, lon)))
    expected = box_area(lon[:, 0], lat[:, 0], lon[:, 1], lat[:, 1])
    np.testing.assert_allclose(found, expected, atol=1e-13)


def test_a_description_ends_at_xlast_and_ylast():
    text = "gridtype=lonlat\nxsize=5\nysize=3\nxfirst=350\nxlast=10\nyfirst=40\nylast=20\n"
    grid = parse_description(text, "grid.txt")
    np.testing.assert_allclose(grid.lon, [350, 355, 360, 365, 370])
    np.testing.assert_allclose(lat_edges(grid), [[35, 45], [25, 35], [15, 25]])
    with pytest.raises(InputError, match="do not end at xlast"):
        parse_description(text + "xinc=1", "grid.txt")


def test_longitudes_that_were_averaged_across_the_seam(data):
    (path,) = data.glob("formats/tas_EUR-22*")
    with xr.open_dataset(path) as fine:
        coarse = (
            fine.isel(time=[0])
            .coarsen(rlat=2, rlon=2, boundary="trim")
            .mean(keep_attrs=True)
            .load()
        )
    unplaced = coarse.drop_vars(["lat", "lon", "lat_vertices", "lon_vertices"])
    expected = climens.regrid(unplaced, grid="global_2").tas
    np.testing.assert_allclose(climens.regrid(coarse, grid="global_2").tas, expected, atol=1e-3)


def test_without_a_mapping_such_cells_are_left_out():
    x, y = np.meshgrid(np.arange(-10, 10.0), np.arange(30, 50.0))
    lon = (x + 0.01 * y) % 360
    lon[:, 9] = 180
    with pytest.warns(climens.ClimensWarning, match="20 cells lie far from their neighbours"):
        found = climens.regrid(curvilinear(0 * x + 7, y, lon), grid="global_2").tos
    assert found.where(abs((found.lon + 180) % 360 - 180) > 14).isnull().all()
    assert found.max() == pytest.approx(7)


@pytest.mark.parametrize(
    ("lat", "lon", "attrs", "said"),
    [
        (np.arange(73.0), np.arange(144.0), {}, "numbers of rows"),
        (np.radians(np.arange(-85, 90, 10)), np.radians(np.arange(5, 360, 10)), {}, "radians"),
        (np.arange(-9, 9.0), np.arange(-9, 9.0), {"long_name": "in rotated pole grid"}, "latitude"),
    ],
)
def test_axes_that_are_plainly_no_degrees_on_the_globe(lat, lon, attrs, said):
    axes = {"lat": ("lat", lat, attrs), "lon": ("lon", lon, attrs)}
    values = xr.DataArray(np.ones((lat.size, lon.size)), axes, ("lat", "lon"), "x")
    with pytest.raises(InputError, match=said):
        climens.regrid(values, grid="global_10")


def test_a_lone_row_is_as_high_as_its_cells_are_wide():
    row = Grid("latlon", ("lat", "lon"), (1, 5), np.array([50.05]), 10 + np.arange(5) / 10)
    np.testing.assert_allclose(lat_edges(row), [[50, 50.1]])


def test_areas_count_from_either_input_and_when_repeated_along_time():
    rng = np.random.default_rng(0)
    lat, lon, area = rng.uniform((-60, 0, 1), (60, 360, 99), (40, 3)).T
    cells = {"lat": ("ncol", lat, NORTH), "lon": ("ncol", lon, EAST)}
    model, obs = (
        xr.Dataset({"tas": ("ncol", x, {"units": "degC"})}, cells) for x in (area / 9, 0 * area)
    )
    sized = model.assign(area=("ncol", area)).expand_dims(time=MONTHS)
    found = climens.evaluate(sized, obs.expand_dims(time=MONTHS), var="tas", metrics="bias")
    assert found.value("bias") == pytest.approx(np.average(area / 9, weights=area))


def test_stations_of_one_name_in_different_places_are_questioned():
    model, obs = (
        xr.Dataset(
            {"tas": ("station", [1.0, 2.0], {"units": "degC"})},
            {"station": ["a", "b"], "lat": ("station", lat, NORTH), "lon": ("station", lat, EAST)},
        )
        for lat in ([10.0, 40.0], [10.5, 60.0])
    )
    with pytest.warns(climens.ClimensWarning, match="from their namesakes: b$"):
        assert bias(model, obs) == 0


def test_an_area_that_changes_is_data_and_no_weight():
    places = {"time": MONTHS, "region": ["north", "south"]}
    obs = xr.Dataset({"extent": (("time", "region"), np.zeros((2, 2)))}, places)
    obs["area"] = ("time", "region"), [[1.0, 0.0], [2.0, 3.0]]
    model = obs + xr.DataArray([0, 2.0], dims="region")
    assert climens.evaluate(model, obs, var="extent", obs_var="extent").value("bias") == 1

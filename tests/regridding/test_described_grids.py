"""Grids that files describe by a mapping, a table of nodes, or a rule."""

import shutil

import numpy as np
import pytest
import xarray as xr
from support.grid_files import ARCTIC, EAST, NORTH, arctic_positions, box_area, mapped, on_axes
from support.regrid_cases import cdo, harmonic, read

import climens
from climens.cf.geometry import area_weights
from climens.regridding.targets import file_grid, named_grid
from climens.runtime.errors import InputError

needs_cdo = pytest.mark.skipif(not shutil.which("cdo"), reason="CDO is not installed")
AXIS = np.arange(-2e6, 2.01e6, 1e5)


@pytest.fixture
def saved(tmp_path):
    def save(data, name="in.nc"):
        data.to_netcdf(tmp_path / name)
        return tmp_path / name

    return save


def assert_smooth(data, atol, cells=1, grid="global_5", **keywords):
    """Require that `harmonic` comes out where it belongs, and nothing but it."""
    out = climens.regrid(data, grid=grid, min_coverage=0.99, **keywords)
    assert [name for name in out.data_vars if "bnds" not in name] == ["q"]
    assert out.q.count() >= cells
    assert abs(out.q - harmonic(*xr.broadcast(out.lat, out.lon))).max() < atol


@pytest.mark.parametrize("form", ["plain", "listed", "km", "transposed", "wkt", "proj4"])
def test_axes_with_only_a_grid_mapping(form, saved):
    import pyproj

    lat, lon = arctic_positions(AXIS[::-1], AXIS[5:])
    proj4 = "+proj=stere +lat_0=90 +lon_0=-45 +R=6371000"
    mapping = {
        "wkt": {"crs_wkt": pyproj.CRS(proj4).to_wkt()},
        "proj4": {"proj4": proj4},
        "km": ARCTIC | {"false_easting": 700.0},
    }.get(form, ARCTIC)
    y, x = (AXIS[::-1] / 1000, AXIS[5:] / 1000 + 700) if form == "km" else (AXIS[::-1], AXIS[5:])
    data = mapped(mapping, y, x, "km" if form == "km" else "m", q=harmonic(lat, lon))
    data.q.attrs["grid_mapping"] = "crs: y x" if form == "listed" else "crs"
    path = saved(data.transpose() if form == "transposed" else data)
    np.testing.assert_allclose(file_grid(path).lat, lat, atol=1e-9)
    assert_smooth(path, 0.1, 150)


def test_a_projection_as_the_target_keeps_its_axes(saved, to, assert_cf):
    data = mapped(ARCTIC | {"false_easting": 0.0, "false_northing": 0.0}, AXIS, AXIS, q=0.0)
    for axis in "xy":
        data[axis].attrs["standard_name"] = f"projection_{axis}_coordinate"
    path = to(globe(), saved(data), method="bilinear")
    np.testing.assert_allclose(read(path, "q"), harmonic(*arctic_positions(AXIS, AXIS)), atol=0.05)
    np.testing.assert_array_equal(read(path, "x"), AXIS)
    assert_cf(path)


def test_a_mapping_that_cannot_be_used_is_named():
    data = mapped({"grid_mapping_name": "lambert_conformal_conic"}, AXIS, AXIS, q=1.0)
    with pytest.raises(InputError, match=r"grid mapping crs cannot be used.*standard_parallel"):
        climens.regrid(data, grid="global_5")


def globe(step=2):
    lat, lon = np.arange(step / 2 - 90, 90, step), np.arange(step / 2, 360, step)
    return on_axes(lat, lon, q=harmonic(*np.meshgrid(lat, lon, indexing="ij")))


def test_degrees_that_are_called_x_and_y():
    data = globe()
    plain = mapped({"grid_mapping_name": "latitude_longitude"}, data.lat.data, data.lon.data, "")
    plain["q"] = ("y", "x"), data.q.data, {"grid_mapping": "crs"}
    np.testing.assert_array_equal(*(climens.regrid(one, grid=10).q for one in (plain, data)))
    data.lat.attrs = NORTH | {"standard_name": "projection_y_coordinate"}
    assert_smooth(data, 0.1, 2592)


def wrf():
    x, y = np.meshgrid(np.arange(10, 30.0), np.arange(40, 55.0))
    y, dims = y + 0.004 * (x - 20) ** 2, ("Time", "south_north", "west_east")
    values = {"q": (harmonic(y, x), {}), "XLAT": (y, NORTH), "XLONG": (x, EAST)}
    return xr.Dataset({k: (dims, np.stack([v] * 3), attrs) for k, (v, attrs) in values.items()})


def test_wrf_repeats_its_positions_for_each_time():
    data = wrf()
    assert_smooth(data, 0.1, 3 * 6)
    data.XLONG[2] += 1
    with pytest.raises(InputError, match="moving nest"):
        climens.regrid(data, grid="global_5")


def faces():
    """Nodes, and a table of squares and triangles, in which -1 pads."""
    x, y = (a.ravel() for a in np.meshgrid(np.arange(0.0, 41), np.arange(0.0, 41)))
    squares = (np.arange(41 * 40).reshape(40, 41)[:, :40].reshape(-1, 1)) + np.array([0, 1, 42, 41])
    halves = np.concatenate([squares[::2, [0, 1, 2, 0]], squares[::2, [0, 2, 3, 0]]])
    halves[:, 3] = -1
    table = np.concatenate([squares[1::2], halves])
    lat, lon = (np.ma.array(a[table], mask=table < 0).mean(axis=1).data for a in (y, x))
    return y, x, table, lat, lon


def ugrid(start=0, transposed=False):
    y, x, table, lat, lon = faces()
    topology = {"cf_role": "mesh_topology", "node_coordinates": "x y", "face_dimension": "face"}
    table = np.where(table < 0, 999999, table + start).astype("i4")
    data = xr.Dataset(
        {
            "q": ("face", harmonic(lat, lon), {"mesh": "mesh", "location": "face"}),
            "nodes": (("face", "four"), table, {"start_index": start, "_FillValue": 999999}),
            "mesh": ((), 0, topology | {"face_node_connectivity": "nodes"}),
            "y": ("node", y, NORTH),
            "x": ("node", x, EAST),
        }
    )
    return data.transpose("four", ...) if transposed else data


@pytest.mark.parametrize(("start", "transposed"), [(0, False), (1, True)])
def test_ugrid(start, transposed, saved):
    assert_smooth(saved(ugrid(start, transposed)), 0.1, 49)


def test_ugrid_as_xarray_decodes_it(saved):
    with xr.open_dataset(saved(ugrid(1))) as data:
        assert_smooth(data, 0.1, 49)


def test_a_table_that_names_absent_nodes_is_refused(saved):
    data = ugrid(start=1)
    data.nodes.attrs["start_index"] = 0
    with pytest.raises(InputError, match="start_index"):
        file_grid(saved(data))


def mpas():
    y, x, table, lat, lon = faces()
    return xr.Dataset(
        {
            "q": ("nCells", harmonic(lat, lon)),
            "verticesOnCell": (("nCells", "maxEdges"), np.where(table < 0, 7, table + 1)),
            "nEdgesOnCell": ("nCells", (table >= 0).sum(axis=1)),
            "latCell": ("nCells", np.radians(lat)),
            "lonCell": ("nCells", np.radians(lon)),
            "latVertex": ("nVertices", np.radians(y)),
            "lonVertex": ("nVertices", np.radians(x)),
            "vorticity": ("nVertices", 0 * x),
        }
    )


def test_mpas():
    assert_smooth(mpas(), 0.1, 49)
    assert_smooth(mpas()[["q", "latCell", "lonCell"]], 0.5, 49, method="nearest")


@pytest.mark.parametrize("make", [ugrid, mpas])
def test_a_mesh_in_a_file_of_its_own_is_a_source_and_a_target(make, saved):
    mesh = saved(make().drop_vars("q"))
    data = xr.Dataset({"q": ("ncol", make().q.data)})
    assert_smooth(data, 0.1, 49, source_grid=mesh)
    np.testing.assert_allclose(climens.regrid(globe(1), grid=mesh).q, data.q, atol=0.1)
    with pytest.raises(InputError, match="--source-grid"):
        climens.regrid(data, grid="global_5")
    with pytest.raises(InputError, match="has the shape of --source-grid"):
        climens.regrid(data.isel(ncol=slice(1, None)), grid="global_5", source_grid=mesh)


def esmf(is_listed=False):
    y, x, table, *_ = faces()
    corners = np.where(table < 0, -1, table + 1).astype("i4")
    numbers = ("connections", corners[table >= 0]) if is_listed else (("cell", "four"), corners)
    return xr.Dataset(
        {
            "nodeCoords": (("node", "two"), np.column_stack([x, y]), {"units": "degrees"}),
            "elementConn": (*numbers, {"_FillValue": -1, "polygon_break_value": -8}),
            "numElementConn": ("cell", (table >= 0).sum(axis=1).astype("i1")),
        }
    )


def icon():
    y, x, table, *centres = faces()
    corners = np.where(table < 0, table[:, 2:3], table)
    data = xr.Dataset({"cell_area": ("cell", np.ones(len(table)), {"coordinates": "clon clat"})})
    for which, centre, nodes in zip(("latitude", "longitude"), centres, (y, x), strict=True):
        name = f"c{which[:3]}"
        about = {"units": "radian", "standard_name": f"grid_{which}", "bounds": f"{name}_vertices"}
        data[name] = "cell", np.radians(centre), about
        data[about["bounds"]] = ("cell", "nv"), np.radians(nodes[corners])
    return data


@pytest.mark.parametrize("make", [esmf, lambda: esmf(is_listed=True), icon])
def test_the_grid_files_of_esmf_and_icon(make, saved):
    mesh, data = saved(make()), xr.Dataset({"q": ("ncol", mpas().q.data)})
    assert_smooth(data, 0.1, 49, source_grid=mesh)
    np.testing.assert_allclose(climens.regrid(globe(1), grid=mesh).q, data.q, atol=0.1)


def test_esmf_cells_of_several_parts_are_refused(saved):
    data = esmf()
    data.elementConn[0, 2] = -8
    with pytest.raises(InputError, match="several parts"):
        file_grid(saved(data))


def test_a_source_grid_must_suit_the_centres(saved):
    data = mpas()[["q", "latCell", "lonCell"]].isel(nCells=slice(None, None, -1))
    with pytest.raises(InputError, match="degrees from those of --source-grid"):
        climens.regrid(data, grid="global_5", source_grid=saved(ugrid()))


@pytest.mark.parametrize("name", ["hpz4", "hp16_ring"])
def test_healpix_there_and_back(name, to):
    pytest.importorskip("healpix_geo")
    data = globe()
    path = to(data, name)
    mean = data.q.weighted(np.cos(np.radians(data.lat))).mean()
    assert read(path, "q").mean() == pytest.approx(float(mean), abs=1e-3)
    with xr.open_dataset(path) as out:
        bare = out[["q", "healpix"]].drop_vars(["lat", "lon", "cell"])
        assert_smooth(bare, 0.5, 648, grid="global_10")
    assert_smooth(to(data, name, region="0,60,0,60"), 0.5, 16, grid="global_10")


@needs_cdo
@pytest.mark.parametrize("name", ["hpz4", "hp16_ring"])
def test_cdo_and_climens_read_each_others_healpix(name, saved, to, tmp_path):
    pytest.importorskip("healpix_geo")
    source = saved(globe())
    cdo("--force", f"remapcon,{name}", source, tmp_path / "theirs.nc")
    assert_smooth(tmp_path / "theirs.nc", 0.5, 648, grid="global_10")
    cdo("--force", "remapcon,global_10", to(source, name), tmp_path / "back.nc")
    assert_smooth(tmp_path / "back.nc", 0.5, 648, grid="global_10")


@needs_cdo
@pytest.mark.parametrize("name", ["t21grid", "t27grid", "tl63grid", "t106grid", "zonal_10"])
def test_names_are_those_of_cdo(name, tmp_path):
    cdo(f"const,1,{name}", tmp_path / "grid.nc")
    ours, theirs = named_grid(name, None), file_grid(tmp_path / "grid.nc")
    np.testing.assert_allclose(ours.centres(), theirs.centres(), atol=1e-9)
    np.testing.assert_allclose(area_weights(ours), area_weights(theirs), rtol=1e-8)


@pytest.mark.parametrize("form", ["cdo", "cfgrib"])
def test_reduced_gaussian(form, saved):
    rows = named_grid("F24", None).lat
    counts = (20 + 4 * np.minimum(np.arange(48), np.arange(48)[::-1])).astype("i4")
    lat, lon = np.repeat(rows, counts), np.concatenate([np.arange(n) * 360 / n for n in counts])
    data = xr.Dataset({"q": ("values", harmonic(lat, lon))})
    if form == "cdo":
        data.q.attrs = {"CDI_grid_latitudes": "lat", "CDI_grid_reduced_points": "reduced_points"}
        data = data.assign_coords(lat=("lat", rows, NORTH), reduced_points=counts)
    else:
        data = data.assign_coords(latitude=("values", lat, NORTH), longitude=("values", lon, EAST))
    assert area_weights(file_grid(saved(data))).sum() == pytest.approx(4 * np.pi, rel=1e-12)
    assert_smooth(data, 0.5, 648, grid="global_10")


@pytest.mark.parametrize("form", ["compress", "stacked"])
def test_gathered_cells_keep_their_areas(form, saved):
    whole = globe(5)
    cells = np.flatnonzero((whole.q > 280).data)
    lat, lon = (a.data.ravel()[cells] for a in xr.broadcast(whole.lat, whole.lon))
    data = xr.Dataset({"q": ("land", whole.q.data.ravel()[cells])})
    if form == "compress":
        data = data.assign_coords(**whole.coords, land=("land", cells, {"compress": "lat lon"}))
    else:
        data = data.assign_coords(lat=("land", lat, NORTH), lon=("land", lon, EAST))
    areas = area_weights(file_grid(saved(data)))
    np.testing.assert_allclose(areas, box_area(0, lat - 2.5, 5, lat + 2.5), rtol=1e-9)
    assert_smooth(data, 0.4, 150, grid="global_10")


@pytest.mark.parametrize("has_corners", [True, False])
def test_a_cubed_sphere(has_corners, data):
    with xr.open_dataset(data / "grids/test-c12.native.nc4") as file:
        cube = file[["PHIS", "corner_lats", "corner_lons"][: 3 if has_corners else 1]].load()
    cube["q"] = cube.lats.dims, harmonic(cube.lats.data, cube.lons.data)
    assert_smooth(cube.drop_vars(["PHIS", "time"]), 0.6, 155, grid="global_20")


@pytest.mark.parametrize("name", ["lfric_conv_rain.nc", "mesh.QU.1920km.151026.nc", "outCSne30.ug"])
def test_real_meshes_tile_the_globe(name, data):
    assert area_weights(file_grid(data / "grids" / name)).sum() == pytest.approx(4 * np.pi, 1e-9)


def test_a_real_projection_keeps_areas(data):
    """Lambert's azimuthal projection is equal in area."""
    path = data / "grids/euro_air_temp.nc"
    plane = np.prod([np.ptp(read(path, f"projection_{axis}_coordinate_bnds")) for axis in "xy"])
    assert area_weights(file_grid(path)).sum() * 6371000**2 == pytest.approx(plane, rel=5e-3)

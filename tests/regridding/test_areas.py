"""Areas from polygons and masks, against exact areas and a fine raster."""

import pickle
import zipfile

import numpy as np
import pytest
import shapely
import xarray as xr
from shapely import MultiPolygon, Polygon, box
from support.grid_files import box_area, geojson, on_axes
from support.random_grids import voronoi
from support.regrid_cases import read

from climens.cf.geometry import area_weights
from climens.cf.grids import Grid, Region
from climens.regridding.areas import open_areas
from climens.regridding.interpolator import interpolate, make_interpolator
from climens.regridding.targets import file_grid, named_grid
from climens.runtime.errors import InputError

GLOBE = named_grid("r72x36", None)
RING = np.arange(-180, 180, 30.0)
SHAPES = {
    "hole": (
        box(1, 2, 31, 42) - box(7, 8, 13, 19),
        box_area(1, 2, 31, 42) - box_area(7, 8, 13, 19),
    ),
    "split": (MultiPolygon([box(171, 3, 180, 9), box(-180, 3, -172, 9)]), box_area(0, 3, 17, 9)),
    "runs on": (box(171, 3, 188, 9), box_area(0, 3, 17, 9)),
    "jumps": (Polygon([(171, 3), (-172, 3), (-172, 9), (171, 9)]), box_area(0, 3, 17, 9)),
    "wide": (box(-120, -21, 120, 22), box_area(-120, -21, 120, 22)),
    "band": (box(-180, -21, 180, 22, ccw=False), box_area(0, -21, 360, 22)),
    "pole": (box(-180, -90, 180, -61), box_area(0, -90, 360, -61)),
    "cap": (Polygon(np.column_stack([RING, 0 * RING + 71])), box_area(0, 71, 360, 90)),
    "overlap": (MultiPolygon([box(0, 0, 9, 9), box(3, 0, 12, 9)]), box_area(0, 0, 12, 9)),
    # The integral of the cosine over a triangle whose edges are straight on the map.
    "triangle": (Polygon([(0, 0), (80, 0), (0, 80)]), 1 - np.cos(np.radians(80))),
}


@pytest.mark.parametrize("is_mesh", [False, True])
def test_overlaps_add_up_to_exact_areas(is_mesh, tmp_path):
    path = geojson(tmp_path / "a.json", {name: shape for name, (shape, _) in SHAPES.items()})
    areas = open_areas(voronoi(np.random.default_rng(1)) if is_mesh else GLOBE, path)
    assert areas.names == ("all", *SHAPES)
    expected = [4 * np.pi, *(area for _, area in SHAPES.values())]
    np.testing.assert_allclose(areas.weights.sums(), expected, rtol=1e-6 if is_mesh else 1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_means_equal_those_of_a_fine_raster(seed, tmp_path):
    rng = np.random.default_rng(seed)
    angle, radius = np.sort(rng.uniform(0, 2 * np.pi, 40)), rng.uniform(5, 20, 40)
    star = Polygon(np.column_stack([180 + radius * np.cos(angle), 50 + radius * np.sin(angle)]))
    star -= box(178, 48, 181, 52)
    values = rng.standard_normal(GLOBE.shape)
    values[rng.random(GLOBE.shape) < 0.2] = np.nan
    lon, lat = np.meshgrid(np.arange(160.025, 200, 0.05), np.arange(30.025, 70, 0.05))
    fine = values[((lat + 90) // 5).astype(int), ((lon + 2.5) // 5).astype(int)]
    weights = np.cos(np.radians(lat)) * shapely.contains_xy(star, lon, lat) * np.isfinite(fine)
    areas = open_areas(GLOBE, geojson(tmp_path / "a.json", {"star": star}))
    expected = np.nansum(fine * weights) / weights.sum()
    assert areas.means(values.ravel())[1] == pytest.approx(expected, abs=1e-3)


def test_sums_add_over_blocks(tmp_path):
    path = geojson(tmp_path / "a.json", {"a": box(0, 0, 30, 30), "b": box(0, -80, 30, -70)})
    areas = pickle.loads(pickle.dumps(open_areas(GLOBE, path)))
    rng = np.random.default_rng(0)
    values, cells = rng.random((2, 3, GLOBE.size)), 1400 + rng.permutation(GLOBE.size - 1400)
    parts = [areas.sums(values[..., some], some) for some in (slice(0, 1400), cells)]
    np.testing.assert_allclose(np.sum(parts, axis=0)[0], values @ areas.matrix().toarray().T)
    np.testing.assert_allclose(np.sum(parts, axis=0)[1][0, 0], areas.weights.sums())


@pytest.mark.parametrize("suffix", ["shp", "zip", "gpkg", "json"])
def test_a_projected_shape_around_the_pole_in_each_format(suffix, tmp_path):
    """The projection keeps areas."""
    pyogrio = pytest.importorskip("pyogrio")
    shape, path = box(-1e6, -2e6, 3e6, 1e6) - box(-1e5, 2e5, 1e5, 4e5), tmp_path / f"a.{suffix}"
    crs = "+proj=laea +lat_0=-90 +R=6371228"
    if suffix == "json":
        geojson(path, {"ice": shape}, crs={"type": "name", "properties": {"name": crs}})
    else:
        written = str(path.with_suffix(".shp") if suffix == "zip" else path)
        columns = [np.array(["ice"], object)], ["name"]
        pyogrio.raw.write(
            written, shapely.to_wkb([shape]), *columns, geometry_type="Polygon", crs=crs
        )
    if suffix == "zip":
        parts = list(tmp_path.iterdir())
        with zipfile.ZipFile(path, "w") as archive:
            for part in parts:
                archive.write(part, f"folder/{part.name}")
    areas = open_areas(GLOBE, path)
    assert areas.names == ("all", "ice")
    assert areas.weights.sums()[1] == pytest.approx(shape.area / 6371228**2, rel=1e-6)


def test_names(tmp_path, caplog):
    rows = [(1, "Bo", "south"), (2, "all", "south"), (3, "Kono", "east")]
    keys = ("code", "NAME_1", "province")
    shapes = [(dict(zip(keys, row, strict=True)), box(row[0], 0, row[0] + 1, 1)) for row in rows]
    path = geojson(tmp_path / "a.json", shapes)
    assert open_areas(GLOBE, path).names == ("all", "Bo", "all (2)", "Kono")
    joined = open_areas(GLOBE, path, "province")
    assert joined.names == ("all", "south", "east")
    assert joined.weights.sums()[1] == pytest.approx(box_area(1, 0, 3, 1))
    with pytest.raises(InputError, match="no field name, but code, NAME_1, province"):
        open_areas(GLOBE, path, "name")


def test_areas_outside_and_partly_outside(tmp_path, caplog):
    grid = named_grid("1", Region(0, 10, 0, 10))
    shapes = {"in": box(1, 1, 2, 2), "out": box(10, 0, 20, 9), "edge": box(9, 1, 19, 2)}
    assert open_areas(grid, geojson(tmp_path / "a.json", shapes)).names == ("all", "in", "edge")
    assert "left out: out" in caplog.text and "only part of edge (10%)" in caplog.text
    with pytest.raises(InputError, match="none of its areas"):
        open_areas(grid, geojson(tmp_path / "b.json", {"out": shapes["out"]}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lon\n", "holds no polygons"),
        ('{"type": "FeatureCollection"', "cannot be read as GeoJSON"),
        ('{"type": "Point", "coordinates": [1, 2]}', "only points"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [5e5, 0], [0, 9e5]]]}', "not places"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [2, 2]]]}', "encloses nothing"),
        ('{"type": "polygon", "coordinates": [[[0, 0], [1, 0], [0, 1]]]}', "no type of geometry"),
        ("PK\x03\x04", "cannot be read"),
    ],
)
def test_bad_files_are_refused(text, cause, tmp_path):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=cause):
        open_areas(GLOBE, tmp_path / "a")


def test_stations_are_areas_and_lie_in_areas(tmp_path):
    lat, lon = np.array([1.0, 2, 50]), np.array([359.0, 1, 1])
    grid = Grid("points", ("site",), (3,), lat, lon, labels=("a", "b", "c"))
    areas = open_areas(grid, geojson(tmp_path / "a.json", {"coast": box(-5, 0, 5, 5)}))
    assert areas.names == ("all", "coast", "a", "b", "c")
    np.testing.assert_allclose(areas.means(np.array([1.0, 2, 6])), [3, 1.5, 1, 2, 6])


@pytest.mark.parametrize("form", ["flags", "codes", "layers", "variables"])
def test_a_mask_on_another_grid_equals_its_polygons(form, tmp_path):
    lat, lon = np.arange(59.5, 0, -1), np.arange(-29.5, 30)
    names = ("1", "2") if form == "codes" else ("west", "east")
    shapes = dict(zip(names, (box(-21, 3, 1, 27), box(1, 11, 13, 44)), strict=True))
    maps = {n: shapely.contains_xy(s, *np.meshgrid(lon, lat)) * 1 for n, s in shapes.items()}
    flags = {"flag_values": [1, 2], "flag_meanings": "west east"} if form == "flags" else {}
    mask = on_axes(lat, lon, **maps)
    if form == "layers":
        mask = mask.to_dataarray("region").to_dataset(name="mask")
    elif form != "variables":
        mask = on_axes(lat, lon, mask=(maps[names[0]] + 2 * maps[names[1]], flags))
    mask.to_netcdf(tmp_path / "mask.nc")
    found = open_areas(GLOBE, tmp_path / "mask.nc")
    expected = open_areas(GLOBE, geojson(tmp_path / "a.json", shapes))
    assert found.names == expected.names
    np.testing.assert_allclose(found.matrix().toarray(), expected.matrix().toarray(), atol=1e-14)


def test_a_field_is_no_mask(tmp_path):
    on_axes([0.0, 1], [0.0, 1], tas=280.5).to_netcdf(tmp_path / "tas.nc")
    with pytest.raises(InputError, match="expected a mask"):
        open_areas(GLOBE, tmp_path / "tas.nc")


def test_polygons_as_a_target_are_written_as_cf_geometries(tmp_path, to, assert_cf):
    import cf_xarray.geometry

    shapes = {name: SHAPES[name][0] for name in ("hole", "split", "pole")}
    path = geojson(tmp_path / "a.geojson", shapes)
    values = np.random.default_rng(0).random(GLOBE.shape)
    out = to(on_axes(GLOBE.lat, GLOBE.lon, q=(values, {"units": "1"})), path)
    assert_cf(out)
    with xr.open_dataset(out) as data:
        np.testing.assert_allclose(data.q, open_areas(GLOBE, path).means(values.ravel())[1:])
        assert list(data.area_name.data) == list(shapes)
        written = cf_xarray.geometry.cf_to_shapely(data, container=data.q.geometry)
    assert shapely.equals(written.data, list(shapes.values())).all()
    np.testing.assert_allclose(area_weights(file_grid(out)), [SHAPES[name][1] for name in shapes])
    again = to(on_axes(GLOBE.lat, GLOBE.lon, q=values), out)
    np.testing.assert_allclose(read(again, "q"), read(out, "q"))
    np.testing.assert_allclose(open_areas(GLOBE, out).means(values.ravel())[1:], read(out, "q"))
    interpolator = make_interpolator(GLOBE, np.ones(GLOBE.size, bool), file_grid(out))
    carried = interpolate(interpolator.weights(np.arange(3)), np.float32([values.ravel()]))
    np.testing.assert_allclose(carried[0], read(out, "q"), rtol=1e-5)


def test_the_ipcc_regions_tile_the_globe(data):
    pytest.importorskip("pyogrio")
    areas = open_areas(GLOBE, data / "areas/IPCC-WGI-reference-regions-v4.zip", "Acronym")
    assert len(areas.names) == 59
    covered = areas.matrix()[1:].sum(axis=0) / area_weights(GLOBE)
    assert np.isclose(covered, 1).mean() > 0.95  # the published outlines miss each other in places
    np.testing.assert_allclose(covered, 1, atol=0.03)

"""Target grids, and the geometry of grids."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.regrid_cases import LAT, LON, add, axes, cdo, edit, needs_cdo, read, rotated, write

from climens.cf.cropping import crop
from climens.cf.geometry import cell_areas, lat_edges, lon_edges
from climens.cf.grid_descriptions import parse_description
from climens.cf.grids import Region, match
from climens.cf.sphere import unrotate
from climens.regridding.targets import file_grid, named_grid
from climens.runtime.errors import InputError, UsageError

DESCRIPTION = """# a comment = with a sign
gridtype = lonlat
xsize = 3 ysize = 2
xunits = "degrees_east"
xfirst = -1.5
xinc = 0.5
yvals = 10
        12
ybounds = 9 11.5 11.5 13
"""
ROTATED = """gridtype = projection
xsize = 40
ysize = 40
xfirst = -25
xinc = 1
yfirst = -20
yinc = 1
grid_mapping_name = rotated_latitude_longitude
grid_north_pole_latitude = 39.25f
grid_north_pole_longitude = -162.
"""


@needs_cdo
@pytest.mark.parametrize(
    "name", ["r360x180", "r72x37", "r7x1", "global_1", "global_0.7", "F32", "n32", "N5"]
)
def test_names_and_descriptions_give_cdos_coordinates(name, tmp_path):
    cdo(f"const,1,{name}", path := tmp_path / "grid.nc")
    for grid in (named_grid(name, None), parse_description(cdo("griddes", path), path)):
        assert_allclose(grid.lat, read(path, "lat"), atol=1e-10)
        assert_allclose(grid.lon, read(path, "lon"), atol=1e-10)


@needs_cdo
@pytest.mark.parametrize("name", ["tas_AFR-22*", "tas_Amon_ICON*"])
def test_descriptions_of_real_grids(name, data):
    (path,) = (data / "formats").glob(name)
    described, stored = parse_description(cdo("griddes", path), path), file_grid(path)
    assert_array_equal(match(described, stored), np.arange(stored.size))
    assert_allclose(cell_areas(described), cell_areas(stored), 1e-3)


def test_a_rotated_pole_gives_the_positions_that_cordex_stores(data):
    grid = file_grid(next((data / "formats").glob("tas_EUR-22*")))
    rlat, rlon, pole = grid.auxiliaries
    lat, lon = unrotate(rlat.values, rlon.values, pole.attrs)
    assert_allclose(lat, grid.lat, atol=1e-3)
    assert_allclose((lon - grid.lon + 180) % 360, 180, atol=1e-3)


def test_corners_far_from_their_cell_are_not_believed(data):
    grid = file_grid(next((data / "formats").glob("tas_EUR-22*")))
    exact = np.radians(0.22) ** 2 * np.cos(np.radians(grid.auxiliaries[0].values))
    ratio = cell_areas(grid).reshape(grid.shape) / exact[:, None]
    assert_allclose(ratio[:, :-1], 1, 0.01)
    assert ratio[:, -1].max() < 1.5  # the file gives one cell the area of 15,000


def test_descriptions_as_people_write_them(tmp_path):
    (path := tmp_path / "grid.txt").write_bytes(
        DESCRIPTION.replace("\n", "\r\n").encode("utf-8-sig")
    )
    grid = file_grid(path)
    assert_array_equal(grid.lon, [-1.5, -1, -0.5])
    assert_array_equal(lat_edges(grid), [[9, 11.5], [11.5, 13]])
    assert_allclose(parse_description(ROTATED, path).lat, rotated().lat)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lonlat", "spectral", "gridtype is spectral"),
        ("ysize = 2", "ysize = 3", "yvals has 2 values instead of 3"),
        ("xfirst = -1.5", "", "xfirst is not given"),
        ("xinc = 0.5", "xinc = 0", "repeated"),
        ("xsize = 3", "xsize = 3e11", "expected 1 to 100,000,000"),
    ],
)
def test_faulty_descriptions_are_refused(old, new, cause):
    with pytest.raises(InputError, match=cause):
        parse_description(DESCRIPTION.replace(old, new), Path("grid.txt"))


_WORDS = '= # " 0 1 -3 2.5 nan 1e400 1e30 gaussian curvilinear unstructured gridsize nvertex xvals'


@settings(max_examples=300)
@given(
    st.sampled_from([DESCRIPTION, ROTATED]),
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from(_WORDS.split()) | st.text()), max_size=4
    ),
)
def test_any_text_gives_a_grid_or_a_refusal(text, changes):
    words = text.replace("\n", " \n").split(" ")
    for at, word in changes:
        words[at % len(words)] = word
    try:
        grid = parse_description(" ".join(words), Path("grid.txt"))
    except InputError as error:
        assert "grid.txt" in str(error)
    else:
        assert np.nanmax(np.abs(grid.centres()[0])) <= 90


@settings(max_examples=200)
@given(
    st.from_regex(r"(r|F|global_|lon=|)-?\d{0,2}\.?\d?(x|/lat=|)\d{0,2}", fullmatch=True)
    | st.text()
)
def test_any_name_gives_a_grid_or_a_refusal(name):
    try:
        assert named_grid(name, None).size
    except (InputError, UsageError) as error:
        assert "--grid" in str(error)


def test_a_spacing_tiles_a_region_across_the_seam():
    grid = named_grid("5x2", Region(170, -170, -3, 3))
    assert_array_equal(grid.lon, [172.5, 177.5, 182.5, 187.5])
    assert_array_equal(lat_edges(grid), [[-3, -1], [-1, 1], [1, 3]])
    assert named_grid("0.1", Region(-13.3, -10.2, 6.9, 10)).shape == (31, 31)


def test_a_region_of_a_named_grid_keeps_its_cells():
    grid = named_grid("r36x18", Region(-15, 15, 0, 10))
    assert_array_equal(lon_edges(grid), [[-15, -5], [-5, 5], [5, 15]])
    assert_array_equal(lat_edges(grid), [[0, 10]])


@pytest.mark.parametrize("name", ["0.0001", "r99999999x1", "F100000", "global_0.001", "r0x4"])
def test_a_huge_target_is_refused_before_it_is_made(name):
    with pytest.raises(InputError, match="expected 1 to 100,000,000"):
        named_grid(name, None)


def test_grids_match_whatever_their_order_and_precision():
    grid = axes(LAT + 0.1, LON + 0.1)
    other = axes((LAT[::-1] + 0.1).astype("f4"), (LON - 179.9).astype("f4"))
    lat, lon = other.centres(match(other, grid))
    assert_allclose(lat, grid.centres()[0], atol=1e-4)
    assert_allclose(lon % 360, grid.centres()[1], atol=1e-4)
    assert match(axes(LAT, LON), grid) is None


def test_cropping_joins_a_region_across_the_seam():
    part, cells, inside = crop(axes(LAT, LON), Region(-10, 5, 0, 5))
    assert_array_equal(part.lon, [-10, -5, 0, 5])
    assert_array_equal(cells, 18 * 72 + np.array([70, 71, 0, 1]))
    assert inside.all()


def test_areas_of_a_rotated_grid_add_up():
    exact = np.radians(40) * (np.sin(np.radians(19.5)) + np.sin(np.radians(20.5)))
    assert_allclose(cell_areas(rotated()).sum(), exact, 1e-3)


def test_a_file_of_coordinates_alone_is_a_grid(tmp_path):
    with edit(path := tmp_path / "grid.nc") as file:
        add(file, "lon", ("lon",), LON)
        add(file, "lat", ("lat",), LAT)
    assert_array_equal(match(file_grid(path), file_grid(write(tmp_path / "a.nc"))), np.arange(2592))

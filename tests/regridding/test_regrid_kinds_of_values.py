"""Values that a plain weighted mean would get wrong: directions, categories, flags and packing."""

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import random_grids
from support.regrid_cases import LAT, LON, add, axes, edit, read, write

from climens.regridding import combining
from climens.regridding.targets import named_grid
from climens.regridding.weights import make_weights

DIMS = ("time", "lat", "lon")


def file_with(path, name, row, dtype="f4", **attrs):
    """A row of values, repeated over cells whose edges start at 0."""
    with edit(write(path, lon=LON + 2.5)) as file:
        add(file, name, DIMS, np.resize(np.array(row, dtype), (3, LAT.size, LON.size)), **attrs)
    return path


@pytest.mark.parametrize("method", ["conservative", "bilinear"])
@pytest.mark.parametrize(
    ("row", "units", "expected"),
    [
        ([350, 10], "degree", 0),
        ([300, 20], "degrees", 340),
        ([-170, 160], "degrees_true", 175),
        ([6.0, 0.5], "radian", 3.25 - np.pi),
        ([90, 270], "degree", np.nan),
    ],
)
def test_directions_are_averaged_as_unit_vectors(row, units, expected, method, to, tmp_path):
    path = file_with(tmp_path / "a.nc", "wd", row, standard_name="wind_from_direction", units=units)
    assert_allclose(read(to(path, "global_10", method=method), "wd"), expected, atol=1e-5)


def test_flags_in_a_measured_field_are_missing_and_the_method_is_obeyed(to, tmp_path):
    flags = {"flag_values": np.array([251, 254], "u1"), "flag_meanings": "pole_hole land"}
    path = file_with(tmp_path / "a.nc", "conc", [254, 50, 20, 50], "u1", units="1", **flags)
    with edit(path) as file:
        file["conc"].scale_factor = np.float32(0.01)
    output = to(path, "20", method="conservative")
    assert_allclose(read(output, "conc"), 0.4, 1e-6)
    with netCDF4.Dataset(output) as file:
        assert file["conc"].regrid_method == "conservative"
        assert not {"flag_values", "flag_meanings"} & set(file["conc"].ncattrs())


def test_long_integers_with_a_double_scale_are_written_as_double(to, tmp_path):
    path = file_with(tmp_path / "a.nc", "level", [1234567891, 1234567892], "i4", scale_factor=1e-3)
    assert_allclose(read(to(path, "global_10"), "level"), 1234567.8915, 1e-14)


@pytest.mark.parametrize("with_map", [False, True])
def test_majority_gives_the_category_that_covers_most(with_map, to, tmp_path):
    flags = {"flag_values": np.array([1, 5, 7, 9], "i2"), "flag_meanings": "a b c d"}
    path = file_with(tmp_path / "a.nc", "cover", [7, 1, 5, 9, 1, 7, 7, 5, 9], "i2", **flags)
    weights = tmp_path / "map.nc" if with_map else None
    output = to(path, "45", method="majority", weights=weights)
    assert_array_equal(read(output, "cover"), 7)
    with netCDF4.Dataset(output) as file:
        assert (file["cover"].regrid_method, file["cover"].flag_meanings) == ("majority", "a b c d")


@pytest.mark.parametrize("make", [random_grids.voronoi, lambda _: axes(LAT + 0.3, LON)])
def test_majority_equals_the_largest_of_the_categories_fractions(make, monkeypatch):
    monkeypatch.setattr(combining, "_LINKS_AT_ONCE", 500)
    rng, codes = np.random.default_rng(0), np.array([-3.0, 0, 2, 1e6, np.nan])
    source, target = make(rng), named_grid("r14x9", None)
    weights, values = (
        make_weights(source, target, "conservative"),
        rng.choice(codes, (2, source.size)),
    )
    rows = weights.take(np.arange(target.size))
    matrix = np.zeros((target.size, source.size))
    np.add.at(matrix, (rows.entry_rows(), rows.indices), rows.weights)
    fractions = np.stack([(values == code) @ matrix.T for code in codes[:-1]])
    expected = np.where(fractions.sum(0) > 0.7498, codes[fractions.round(9).argmax(0)], np.nan)
    assert_array_equal(combining.majority(weights, values, 0.75), expected)
    assert 0 < np.isnan(expected).mean() < 0.5

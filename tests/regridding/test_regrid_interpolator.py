"""How members reach the observations' grid."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.regrid_cases import LAT, LON, add, axes, edit, harmonic, noise, rotated, write

from climens.cf.grids import Grid
from climens.ensemble.downscale import downscale
from climens.regridding import interpolator
from climens.regridding.interpolator import interpolate, make_interpolator
from climens.regridding.weights import make_weights, remap
from climens.runtime.errors import InputError

COARSE, FINE = axes(LAT, LON), axes(np.arange(89, -90, -2), np.arange(-179, 180, 2))


def interpolated(source, target, values, method=None):
    made = pickle.loads(
        pickle.dumps(make_interpolator(source, np.isfinite(values), target, method))
    )
    return made.method, interpolate(
        made.weights(np.arange(target.size)), values[None].astype("f4")
    )[0]


@pytest.mark.parametrize(
    ("source", "target", "expected"), [(COARSE, FINE, "bilinear"), (FINE, COARSE, "conservative")]
)
def test_any_cells_of_any_slices_equal_plain_regridding(source, target, expected):
    made = make_interpolator(source, np.ones(source.size, bool), target)
    assert made.method == expected
    values = noise(11, source.size).astype("f4")
    cells = np.random.default_rng(0).permutation(np.arange(700, 1500))
    weights = made.weights(cells)
    first = int(weights.indices.min())
    whole = remap(make_weights(source, target, expected), values)
    assert_allclose(interpolate(weights, values[:, first:], first), whole[:, cells], 1e-6)
    with pytest.raises(ValueError, match="not among"):
        interpolate(weights, values[:, first + 1 :], first + 1)


@pytest.mark.parametrize("method", ["bilinear", "conservative", "nearest"])
def test_coasts_take_the_nearest_valid_cell_within_reach(method):
    values = np.where(COARSE.centres()[0] < 0, COARSE.centres()[0], np.nan)
    chosen, result = interpolated(COARSE, FINE, values, method)
    lat = FINE.centres()[0]
    assert chosen == method
    assert_allclose(result[(lat > 0) & (lat < 12)], -2.5, 1e-6)
    assert np.isnan(result[lat > 13]).all()


def test_the_same_grid_in_another_order_is_identical():
    turned = axes(LAT[::-1], LON - 180)
    method, result = interpolated(turned, COARSE, harmonic(*turned.centres()))
    assert method == "identical"
    assert_allclose(result, harmonic(*COARSE.centres()), 1e-7)
    with pytest.raises(InputError, match="same cells"):
        make_interpolator(COARSE, np.ones(COARSE.size, bool), FINE, "identical")


def test_places_are_matched_by_label():
    source, target = (Grid("points", ("p",), (len(s),), labels=tuple(s)) for s in ("abcd", "dxb"))
    assert_array_equal(interpolated(source, target, np.arange(4.0))[1], [3, np.nan, 1])


def test_a_curvilinear_member_is_interpolated():
    target = axes(np.r_[40:60:0.7], np.r_[0:20:0.7])
    method, result = interpolated(rotated(), target, harmonic(*rotated().centres()))
    assert method == "bilinear"
    assert_allclose(result, harmonic(*target.centres()), atol=0.002)


def test_members_on_one_curvilinear_grid_share_their_weights():
    grids, target = (rotated(), rotated(), rotated(2.0)), axes(np.r_[40:60:0.7], np.r_[0:20:0.7])
    one, same, other = (make_interpolator(g, np.ones(g.size, bool), target) for g in grids)
    assert one.stored is same.stored
    assert one.stored is not other.stored


def test_downscaling_makes_a_curvilinear_members_weights_once(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(
        interpolator, "make_weights", lambda *args: made.append(args[2]) or make_weights(*args)
    )
    grid, lat, lon = rotated(2.0), np.r_[45.0:50], np.r_[5.0:10]
    observed = write(tmp_path / "obs.nc", noise(120, 5, 5).astype("f4"), lat, lon)
    for seed, name in enumerate("ab", 1):
        with edit(write(tmp_path / f"{name}.nc", noise(144, 1, 1), [0], [0])) as file:
            file.renameVariable("tas", "unused")
            add(file, "la", ("y", "x"), grid.lat, units="degrees_north")
            add(file, "lo", ("y", "x"), grid.lon, units="degrees_east")
            values = noise(144, *grid.shape, seed=seed).astype("f4")
            add(file, "tas", ("time", "y", "x"), values, units="K", coordinates="la lo")
    models = [tmp_path / "a.nc", tmp_path / "b.nc"]
    downscale(models, obs=observed, var="tas", method="delta", output=tmp_path / "out.nc")
    assert made == ["bilinear"]

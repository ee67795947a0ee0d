"""Components along a grid's axes come out eastward and northward, or not at all."""

import numpy as np
import pytest
import xarray as xr
from support.grid_files import ARCTIC, EAST, EUROPE, NORTH, arctic_positions, mapped

import climens
from climens.cf.sphere import unit_vectors, unrotate
from climens.runtime.errors import InputError

AXIS, DEGREES = np.arange(-2e6, 2.01e6, 1e5), np.arange(-20.0, 21)
X_WIND, Y_WIND = ({"standard_name": f"{axis}_wind", "units": "m s-1"} for axis in "xy")


def arctic(y=AXIS, x=AXIS):
    """A wind of 3 m/s eastward and 4 northward. East is turned from x by the longitude."""
    turn = np.radians(arctic_positions(y, x)[1] + 45)
    u, v = 3 * np.cos(turn) - 4 * np.sin(turn), 3 * np.sin(turn) + 4 * np.cos(turn)
    return mapped(ARCTIC, y, x, u=(u, dict(X_WIND)), v=(v, dict(Y_WIND)))


def unmapped(data, y=AXIS):
    lat, lon = arctic_positions(y, AXIS)
    return data.drop_vars(["crs", "x", "y"]).assign_coords(
        lat=(("y", "x"), lat, NORTH), lon=(("y", "x"), lon, EAST)
    )


def assert_turned(data, names=("u", "v"), **keywords):
    out = climens.regrid(data, grid="global_2", region="-180,180,74,84", **keywords)
    for name, expected, direction in zip(names, (3, 4), ("east", "north"), strict=False):
        np.testing.assert_allclose(out[name], expected, atol=2e-3)
        assert out[name].standard_name == f"{direction}ward_wind"
    return out


@pytest.mark.parametrize("y", [AXIS, AXIS[::-1]])
def test_a_projection_in_any_order(y):
    assert_turned(arctic(y))
    assert_turned(arctic(y).transpose())


def test_one_component_alone_and_names_that_say_x():
    assert "v" not in assert_turned(arctic(), ["u"], var="u")
    assert_turned(arctic().rename(u="x_wind", v="y_wind"), ["eastward_wind", "northward_wind"])


def test_files_that_are_joined(tmp_path):
    for k, day in enumerate(xr.date_range("2000-01-01", periods=2)):
        data = arctic()
        data.assign(data[["u", "v"]].expand_dims(time=[day])).to_netcdf(tmp_path / f"{k}.nc")
    assert assert_turned(sorted(tmp_path.glob("*.nc"))).sizes["time"] == 2


def test_a_rotated_pole():
    """The flow of a solid turn about the earth's axis is eastward, as the cosine of latitude."""
    here, along, up = (
        unit_vectors(*unrotate(DEGREES + j, DEGREES + i, EUROPE))
        for j, i in ((0, 0), (0, 1e-5), (1e-5, 0))
    )
    flow = np.cross([0, 0, 1], here)
    u, v = ((flow * (to - here)).sum(2) / np.linalg.norm(to - here, axis=2) for to in (along, up))
    attrs = [
        {"standard_name": f"grid_{way}ward_wind", "units": "m s-1"} for way in ("east", "north")
    ]
    data = mapped(EUROPE, DEGREES, DEGREES, "degrees", u=(u, attrs[0]), v=(v, attrs[1]))
    out = climens.regrid(data, grid="global_2", method="bilinear")
    assert abs(out.u - np.cos(np.radians(out.lat))).max() < 2e-3
    assert abs(out.v).max() < 1e-4
    assert out.u.standard_name == "eastward_wind"


def test_wrf_and_grib_say_it_their_own_way():
    data = unmapped(arctic())
    data.u.attrs = data.v.attrs = {"units": "m s-1"}
    assert_turned(data.rename(u="U10", v="V10", lat="XLAT", lon="XLONG"), ["U10", "V10"])
    for name, way in (("u", "east"), ("v", "north")):
        data[name].attrs |= {"standard_name": f"{way}ward_wind", "GRIB_uvRelativeToGrid": 1}
    assert_turned(data)


def test_a_c_grid_is_brought_to_the_centres():
    faces = np.append(AXIS - 5e4, AXIS[-1] + 5e4)
    u, v = arctic(x=faces).rename(x="x_u").u, arctic(y=faces).rename(y="y_v").v
    out = climens.regrid(arctic().assign(u=u, v=v), grid="global_2", region="-180,180,74,80")
    np.testing.assert_allclose(out.u, 3, atol=0.02)
    np.testing.assert_allclose(out.v, 4, atol=0.02)


def test_eastward_components_are_left_alone():
    attrs = [{"standard_name": f"{way}ward_wind", "units": "m s-1"} for way in ("east", "north")]
    assert_turned(mapped(ARCTIC, AXIS, AXIS, u=(3.0, attrs[0]), v=(4.0, attrs[1])))


def unstated():
    data = arctic()
    data.u.attrs = data.v.attrs = {"units": "m s-1", "grid_mapping": "crs"}
    return data


def staggered():
    data, other = arctic(), arctic(x=AXIS + 5e4).rename(x="x_u")
    return data.assign(u=other.u)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: arctic().drop_vars("v"), "its partner"),
        (unstated, "does not say whether"),
        (staggered, "staggered"),
        (lambda: unmapped(arctic(AXIS[::-1]), AXIS[::-1]), "which way those point"),
    ],
)
def test_what_cannot_be_turned_is_never_written(make, cause):
    data = make()
    with pytest.raises(InputError, match=cause):
        climens.regrid(data, grid="global_2")
    data["q"] = data.u.dims, data.u.data, {"grid_mapping": "crs"}
    out = climens.regrid(data, grid="global_2")
    assert "q" in out and "u" not in out and "v" not in out

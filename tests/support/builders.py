"""Small synthetic NetCDF files, written with netCDF4 and cftime in the ways that archives do."""

from functools import cache
from pathlib import Path

import cftime
import netCDF4
import numpy as np

from climens.cli.main import build_app
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading

LAT = np.array([-15.0, -5.0, 5.0, 15.0])
LON = np.array([-20.0, -10.0, 0.0, 10.0, 20.0])
SINCE = "days since 1850-01-01"


def climate(steps, seed=0, shape=(LAT.size, LON.size)):
    """Monthly temperatures in degC, on a lattice of 1/64 that packing and float32 both keep."""
    rng = np.random.default_rng(seed)
    month = np.arange(steps).reshape(-1, *[1] * len(shape))
    values = 15 + 5 * np.sin(month * np.pi / 6) + month / 240 + 3 * rng.random(shape)
    return np.round((values + rng.normal(size=(steps, *shape))) * 64) / 64


def month_edges(start, steps, calendar="standard", since=SINCE, length=1):
    """The bounds (steps, 2) of steps of `length` months from `start`, a year or (year, month)."""
    year, month = (start, 1) if np.isscalar(start) else start
    return _month_edges(year, month, steps, calendar, since, length).copy()


@cache
def _month_edges(year, month, steps, calendar, since, length):
    months = year * 12 + month - 1 + length * np.arange(steps + 1)
    dates = [cftime.datetime(m // 12, m % 12 + 1, 1, calendar=calendar) for m in months.tolist()]
    edges = np.asarray(cftime.date2num(dates, since, calendar), float)
    return np.stack([edges[:-1], edges[1:]], axis=1)


def day_edges(year, steps, calendar="standard", per_day=1):
    """The bounds (steps, 2) of days, or of equal parts of days, from 1 January."""
    edges = month_edges(year, 1, calendar)[0, 0] + np.arange(steps + 1) / per_day
    return np.stack([edges[:-1], edges[1:]], axis=1)


def write(
    path,
    values,
    start=2000,
    *,
    name="tas",
    units="degC",
    calendar="standard",
    since=SINCE,
    edges=None,
    times=None,
    stamp=0.5,
    bounds=False,
    coords=None,
    order=None,
    dtype="f4",
    scale=None,
    offset=0.0,
    attrs=None,
    about=None,
    format="NETCDF4",
    unlimited=False,
    **storage,
):
    """Write `values` over time and `coords` (default: LAT, LON), with NaN as missing.

    Steps are months from `start` unless `edges` or `times` are given; `stamp` is how far through
    its step each is stamped. `about` are global attributes, and `order` the order of dimensions.
    """
    coords = {"lat": LAT, "lon": LON} if coords is None else coords
    if times is None:
        edges = month_edges(start, len(values), calendar, since) if edges is None else edges
        times = edges[:, 0] + stamp * (edges[:, 1] - edges[:, 0])
    dims = ("time", *coords)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts(about or {})
        file.createDimension("time", None if unlimited else len(times))
        time = file.createVariable("time", "f8", ("time",))
        time.setncatts({"units": since, "calendar": calendar})
        time[:] = times
        if bounds:
            file.createDimension("bnds", 2)
            file.createVariable("time_bnds", "f8", ("time", "bnds"))[:] = edges
            time.bounds = "time_bnds"
        for dim, entries in coords.items():
            entries = np.asarray(entries)
            is_text = entries.dtype.kind == "U"
            file.createDimension(dim, len(entries))
            kind = str if is_text else "i4" if entries.dtype.kind == "i" else entries.dtype
            axis = file.createVariable(dim, kind, (dim,))
            axis[:] = entries.astype(object) if is_text else entries
            if dim in ("lat", "lon"):
                axis.units = "degrees_north" if dim == "lat" else "degrees_east"
        fill = -32767 if scale else 1e20
        variable = file.createVariable(name, dtype, order or dims, fill_value=fill, **storage)
        variable.setncatts(({"units": units} if units else {}) | (attrs or {}))
        if scale:
            variable.setncatts({"scale_factor": scale, "add_offset": offset})
            values = np.rint((values - offset) / scale)
        variable.set_auto_maskandscale(False)
        stored = np.where(np.isnan(values), fill, values)
        variable[:] = stored.transpose([dims.index(dim) for dim in order or dims])
    return Path(path)


def cmip(model, experiment="historical", variant="r1i1p1f1"):
    """The global attributes by which CMIP6 names a member."""
    return {"source_id": model, "experiment_id": experiment, "variant_label": variant}


def edit(path):
    """A file opened for changes."""
    return netCDF4.Dataset(path, "a")


def field(*paths, **reading):
    """The files as one series."""
    return open_field(paths, Reading(**reading))


def members(*paths, **reading):
    """The files as an ensemble, by name."""
    return {member.name: member for member in open_members(paths, Reading(**reading))}


def assert_holds(found, values, period=None, atol=1e-4):
    """Require that a field has these values, with NaN in the same places, and these steps."""
    np.testing.assert_allclose(found.read(), np.reshape(values, (len(values), -1)), atol=atol)
    assert period in (None, str(found.timeline))


def run(*arguments):
    """Run a command line in this process. Refusals are raised."""
    words = list(map(str, arguments))
    build_app((words[0],))(words, standalone_mode=False)


def contents(path):
    """Every numeric variable of a file, with NaN as missing."""
    with netCDF4.Dataset(path) as file:
        numeric = (v for v in file.variables.values() if v.dtype is not str and v.dtype.kind != "S")
        return {v.name: np.ma.filled(np.ma.asarray(v[...], float), np.nan) for v in numeric}


def assert_same_contents(path, other):
    """Require that two files hold the same numbers, or two images the same pixels."""
    if path.suffix == ".png":
        from matplotlib.image import imread

        return np.testing.assert_array_equal(imread(path), imread(other))
    found, expected = contents(path), contents(other)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name)

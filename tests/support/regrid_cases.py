"""Synthetic grids and files for the regridding tests, and the peers to compare with."""

import shutil
import subprocess

import netCDF4
import numpy as np
import pytest

from climens.cf.geometry import corners
from climens.cf.grids import Grid
from climens.cf.positions import latlon_grid
from climens.cf.sphere import unrotate
from climens.regridding.patch import has_esmf

needs_esmf = pytest.mark.skipif(not has_esmf(), reason="ESMPy is not installed")
needs_cdo = pytest.mark.skipif(not shutil.which("cdo"), reason="cdo is not on PATH")
needs_ncks = pytest.mark.skipif(not shutil.which("ncks"), reason="ncks is not on PATH")

LAT, LON = np.arange(-87.5, 90, 5), np.arange(0.0, 360, 5)


def cdo(*arguments):
    command = ["cdo", "-s", "-f", "nc4", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def axes(lat, lon, *bounds):
    return latlon_grid("test", np.array(lat, float), np.array(lon, float), *bounds)


def rotated(step=1.0):
    """Europe as CORDEX has it, without bounds."""
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    lat, lon = unrotate(np.arange(-20, 20, step), np.arange(-25, 15, step), pole)
    return Grid("curvilinear", ("y", "x"), lat.shape, lat, lon)


def as_mesh(grid):
    return Grid("points", ("cell",), (grid.size,), *grid.centres(), *corners(grid))


def harmonic(lat, lon):
    """A smooth field between 270 and 290."""
    phi, lam = np.radians(lat), np.radians(lon)
    return 280 + 6 * np.cos(phi) ** 2 * np.cos(2 * lam + 1) + 4 * np.sin(phi)


def noise(*shape, seed=0):
    return 280 + np.random.default_rng(seed).standard_normal(shape)


def write(path, values=None, lat=LAT, lon=LON, *, dims=None, first=0, format="NETCDF4", **storage):
    """A file of `tas`, with NaN as missing, in 30-day months from the month `first` of 2000."""
    values = noise(3, len(lat), len(lon)) if values is None else values
    dims = dims or ("time", "lat", "lon")[-values.ndim :]
    with netCDF4.Dataset(path, "w", format=format) as file:
        for dim, size in zip(dims, values.shape, strict=True):
            file.createDimension(dim, size)
        for name, data, units in (("lat", lat, "degrees_north"), ("lon", lon, "degrees_east")):
            add(file, name, (name,), np.asarray(data) * 1.0, units=units)
        if "time" in dims:
            edges = 30.0 * (first + np.arange(values.shape[dims.index("time")])[:, None] + [0, 1])
            time = {"units": "days since 2000-01-01", "calendar": "360_day", "bounds": "time_bnds"}
            add(file, "time", ("time",), edges.mean(axis=1), **time)
            add(file, "time_bnds", ("time", "bnds"), edges)
        field = file.createVariable("tas", values.dtype, dims, fill_value=-999, **storage)
        field.setncatts({"units": "K", "standard_name": "air_temperature"})
        field[...] = np.ma.masked_invalid(values)
    return path


def add(file, name, dims, values, **attrs):
    values = np.asarray(values)
    for dim, size in zip(dims, values.shape, strict=True):
        if dim not in file.dimensions:
            file.createDimension(dim, size)
    file.createVariable(name, values.dtype, dims)[...] = values
    file[name].setncatts(attrs)


def edit(path):
    return netCDF4.Dataset(path, "a")


def read(path, name="tas"):
    with netCDF4.Dataset(path) as file:
        return np.ma.filled(np.ma.asarray(file[name][...], float), np.nan)

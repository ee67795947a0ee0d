"""Slow, obvious scores in float64, and small synthetic files to score."""

import numpy as np
import properscoring
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

from climens.cf.grids import Grid

LAT, LON = np.arange(-82.5, 90, 15), np.arange(0.0, 360, 20)


def latlon(lat=LAT, lon=LON):
    return Grid("latlon", ("lat", "lon"), (len(lat), len(lon)), np.array(lat), np.array(lon))


def ssim_map(truth, mean, data_range, wrap):
    """Over (steps, rows, columns), with the window renormalised over valid cells."""
    valid = ~np.isnan(truth + mean)
    modes = ["constant", "constant", "wrap" if wrap else "constant"]

    def smooth(values):
        return gaussian_filter(np.where(valid, values, 0.0), (0, 1.5, 1.5), radius=5, mode=modes)

    x, y = np.asarray(truth, float), np.asarray(mean, float)
    weight = np.where(valid, smooth(np.ones(x.shape)), np.nan)
    mx, my, xx, yy, xy = (smooth(v) / weight for v in (x, y, x * x, y * y, x * y))
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    top = (2 * mx * my + c1) * (2 * (xy - mx * my) + c2)
    return top / ((mx**2 + my**2 + c1) * (xx - mx**2 + yy - my**2 + c2))


def terms(truth, mean, sd, wrap=True, interval=0.95):
    """Each metric at each step and cell of three DataArrays, NaN outside the shared sample."""
    y, m, s = (np.asarray(a, float) for a in (truth, mean, sd))
    data_range = np.nanmax(y) - np.nanmin(y)
    y = np.where(np.isnan(m + s), np.nan, y)
    found = {
        "mse": (m - y) ** 2,
        "bias": m - y,
        "mae": abs(m - y),
        "crps": properscoring.crps_gaussian(y, m, s),
        "coverage": (abs(m - y) <= norm.ppf(0.5 + interval / 2) * s) + 0 * y,
        "ssim": ssim_map(y, m, data_range, wrap),
    }
    return xr.Dataset({name: (truth.dims, v) for name, v in found.items()}, truth.coords)


def area_mean(values, dims=None):
    return values.weighted(np.cos(np.radians(values.lat))).mean(dims)


def field(values, units="degC", start="2019-01", freq="MS", lat=LAT, lon=LON, **attrs):
    time = xr.date_range(start, periods=len(values), freq=freq)
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(np.float32(values), coords, attrs={"units": units, **attrs})


def save(path, attrs=None, encoding=None, **variables):
    path.parent.mkdir(exist_ok=True)
    xr.Dataset(variables, attrs=attrs).to_netcdf(path, encoding=encoding)
    return path


def case(seed=0, steps=36, lat=LAT, lon=LON):
    """Observations with a mask and gaps, and a prediction's mean (with gaps too) and sd."""
    rng = np.random.default_rng(seed)
    shape = (steps, len(lat), len(lon))
    truth = 25 * np.cos(np.radians(lat))[:, None] + 3 * rng.standard_normal(shape)
    mean = truth + 0.3 + rng.standard_normal(shape)
    truth[:, 3:6, 2:5] = truth[rng.random(shape) < 0.05] = np.nan
    mean[rng.random(shape) < 0.05] = np.nan
    return [field(v, lat=lat, lon=lon) for v in (truth, mean, rng.uniform(0.5, 1.5, shape))]

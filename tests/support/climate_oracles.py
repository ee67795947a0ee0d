"""The climate metrics in plain xarray, for fields on (time, lat, lon) in working units."""

import numpy as np
import xarray as xr


def statistics(field, is_rain=False, anchors=None):
    """Each statistic on (lat, lon), some with a further dimension. `anchors` are flat cells."""
    cycle = field.groupby("time.month").mean()
    anomaly = (field.groupby("time.month") - cycle).drop_vars("month")
    variance = (anomaly**2).mean("time")
    annual = anomaly.groupby("time.year").mean()
    ends = field.quantile([0.01, 0.99], "time").drop_vars("quantile")
    flat = anomaly.values.reshape(len(field), -1)
    cells = np.arange(flat.shape[1])
    anchors = cells if anchors is None else anchors
    valid, filled = 1.0 * np.isfinite(flat), np.nan_to_num(flat)
    squares = (filled[:, anchors].T ** 2 @ valid) * (valid[:, anchors].T @ filled**2)
    with np.errstate(invalid="ignore"):
        correlation = filled[:, anchors].T @ filled / np.sqrt(squares)
    correlation[anchors[:, None] == cells] = np.nan
    steps = [abs(anomaly - anomaly.shift({axis: -1})).mean("time") for axis in ("lat", "lon")]
    found = {
        "mean_error": cycle.mean("month"),
        "cycle_error": cycle - cycle.mean("month"),
        "sd_error": np.sqrt(variance),
        "trend_error": 10 * annual.polyfit("year", 1).polyfit_coefficients.sel(degree=1, drop=True),
        "p01_error": ends[0],
        "p99_error": ends[1],
        "lag1_error": (anomaly * anomaly.shift(time=1)).mean("time") / variance,
        "spatial_error": xr.DataArray(
            correlation.reshape(-1, *field.shape[1:]), variance.coords, ("anchor", "lat", "lon")
        ),
        "roughness_error": np.log(xr.concat(steps, "axis")),
    }
    if is_rain:
        dry = field < 1
        starts = dry & ~dry.shift(time=1, fill_value=False)
        found["wet_days_error"] = (field >= 1).sum("time") / field.count("time")
        found["dry_spell_error"] = dry.sum("time") / starts.sum("time")
    return found


def climate_errors(prediction, obs, is_rain=False, anchors=None):
    """Each metric's area mean."""
    sample = prediction.notnull() & obs.notnull()
    ours, theirs = (statistics(one.where(sample), is_rain, anchors) for one in (prediction, obs))
    errors = {}
    for name in ours:
        error = abs(ours[name] - theirs[name])
        error = error.mean([dim for dim in error.dims if dim not in ("lat", "lon")])
        errors[name] = float(error.weighted(np.cos(np.radians(obs.lat))).mean())
    return errors

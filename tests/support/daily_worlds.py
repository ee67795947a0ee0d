"""Synthetic daily weather whose climate is known, as xarray objects, and slow oracles."""

from functools import cache

import numpy as np
import xarray as xr
from scipy.signal import lfilter

from climens.cf.timeline import DAY, MONTH, YEAR, Timeline
from climens.daily.downscale import downscale

UNITS = {"pr": "mm/day", "hurs": "%", "sfcWind": "m s-1", "prsn": "mm/day"}


def timeline(years, months=range(12)):
    """Days of a 360-day calendar."""
    keys = [y * YEAR + m * MONTH + d * DAY for y in years for m in months for d in range(30)]
    return Timeline(np.array(keys), DAY, DAY, "360_day")


def centres(count, width=6.0):
    return (np.arange(count) + 0.5) * width / count


def weather(rng, days, shape, reach=3.0, memory=0.6, local=0.0):
    """Standard normal (days, rows, columns), correlated over `reach` degrees and from day to day.

    `local` is the sd of a part that each cell has to itself.
    """
    roots = []
    for count in shape:
        at = centres(count)
        values, vectors = np.linalg.eigh(np.exp(-(((at - at[:, None]) / reach) ** 2)))
        roots.append(vectors * np.sqrt(np.maximum(values, 0)))
    smooth = roots[0] @ rng.standard_normal((days, *shape)) @ roots[1].T
    mixed = np.sqrt(1 - local**2) * smooth + local * rng.standard_normal((days, *shape))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], mixed, axis=0)


@cache
def _dates(years, calendar):
    time = xr.date_range(f"{years[0]}", f"{years[-1] + 1}", calendar=calendar, use_cftime=True)[:-1]
    phase = (time.dayofyear - 0.5) / (360 if calendar == "360_day" else 365.25)
    return time, *(np.asarray(x)[:, None, None] for x in (-np.cos(2 * np.pi * phase), time.year))


def dataset(years, shape, make, seed=0, calendar="360_day", attrs=None, **character):
    """`make(z, season, year)` gives the variables. Each call of `z()` is a new field of weather."""
    time, season, year = _dates(years, calendar)
    rng = np.random.default_rng([seed, years[0]])
    variables = make(lambda: weather(rng, len(time), shape, **character), season, year)
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {
            name: (dims, values.astype("f4"), {"units": UNITS.get(name, "degC")})
            for name, values in variables.items()
        },
        {
            "time": time,
            "lat": ("lat", 40 + centres(shape[0]), {"units": "degrees_north"}),
            "lon": ("lon", centres(shape[1]), {"units": "degrees_east"}),
        },
        attrs or {},
    )


def observed_tas(z, season, year):
    return {"tas": 10 + 8 * season + 3 * z()}


def model_tas(z, season, year):
    """Too warm, too seasonal and too variable, and warming."""
    return {"tas": 13 + 10 * season + 4.5 * z() + 0.05 * (year - 2000)}


def model(make, shape=(2, 2), spans=(range(1991, 2011), range(2071, 2091)), name="Alder", **how):
    """The historical and scenario parts of a run."""
    variant = f"r{how.get('seed', 1)}i1p1f1"
    attrs = {"source_id": name, "variant_label": variant}
    return [
        dataset(years, shape, make, **{"seed": 1} | how, attrs=attrs | {"experiment_id": run})
        for years, run in zip(spans, ("historical", "ssp585"), strict=False)
    ]


def daily(folder, models, obs, **keywords):
    """The daily series of one member."""
    path = downscale(models, obs, output=folder / "day.nc", step="day", overwrite=True, **keywords)
    return xr.load_dataset(path, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))


def textbook_qdm(observed, past, future, is_ratio=False):
    """Of series in 360-day years: each day has its own 31-day season and exact quantiles."""
    adjusted = np.empty_like(future)
    for day in range(360):

        def season(series, day=day):
            return series[np.abs((np.arange(series.size) - day + 180) % 360 - 180) <= 15]

        own, ordered = future[day::360], np.sort(season(future))
        p = (np.searchsorted(ordered, own) + 0.5) / ordered.size
        o, h = (np.quantile(season(x), p, method="hazen") for x in (observed, past))
        adjusted[day::360] = own * o / h if is_ratio else own + o - h
    return adjusted


def tabled_qdm(observed, past, future, steps, windows, probabilities):
    """The manual's equations for a difference, a day at a time, in 360-day years."""
    months, years = steps.months % 12, steps.years

    def table(series, chosen):
        return np.quantile(series[chosen], probabilities, method="hazen")

    o, h = (
        np.array([table(x, np.arange(x.size) // 30 % 12 == month) for month in range(12)])
        for x in (observed, past)
    )
    f = np.array(
        [
            [table(future, (months == m) & (years >= a) & (years <= b)) for m in range(12)]
            for a, b in windows
        ]
    )
    adjusted = np.empty_like(future)
    for day, x in enumerate(future):
        away = (day % 30 + 0.5) / 30 - 0.5
        by_month = np.zeros(12)
        by_month[[months[day], (months[day] + int(np.sign(away))) % 12]] = 1 - abs(away), abs(away)
        time = years[day] + (months[day] + 0.5 + np.sign(away) / 4) / 12
        by_window = [np.interp(time, windows.mean(1) + 0.5, one) for one in np.eye(len(windows))]
        source = np.einsum("w,m,wmk->k", by_window, by_month, f)
        adjusted[day] = x + np.interp(x, source, by_month @ (o - h))
    return adjusted

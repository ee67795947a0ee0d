"""Synthetic ensembles in memory, as arrays (years, 12, cells) and as xarray objects."""

from functools import cache

import numpy as np
import xarray as xr

from support.builders import LAT, LON

START = 1980
CELLS = LAT.size * LON.size
AREA = np.repeat(np.cos(np.radians(LAT)), LON.size)
_ATTRS = {
    "tas": {"units": "degC", "standard_name": "air_temperature"},
    "pr": {"units": "mm day-1", "standard_name": "lwe_precipitation_rate"},
    "siconc": {"units": "%", "standard_name": "sea_ice_area_fraction"},
    "prsn": {"units": "mm day-1", "standard_name": "lwe_snowfall_rate"},
}


@cache
def _months(start, years):
    return xr.date_range(f"{start}-01-01", periods=12 * years, freq="MS", calendar="noleap")


def dataset(series, model=None, variant="r1i1p1f1", scenario="ssp245", name="tas", start=START):
    """A series on the small grid, or at as many labelled places as it has cells."""
    time = _months(start, len(series))
    values = series.reshape(len(time), -1).astype(np.float32)
    attrs = {"source_id": model, "variant_label": variant, "experiment_id": scenario}
    if values.shape[1] == CELLS:
        dims, values = ("lat", "lon"), values.reshape(-1, LAT.size, LON.size)
        coords = {"lat": ("lat", LAT, {"units": "degrees_north"})}
        coords["lon"] = ("lon", LON, {"units": "degrees_east"})
    elif values.shape[1] == 1:
        dims, values, coords = (), values[:, 0], {}
    else:
        dims, coords = ("region",), {"region": [f"R{k}" for k in range(values.shape[1])]}
    variables = {name: (("time", *dims), values, _ATTRS[name])}
    return xr.Dataset(variables, {"time": time, **coords}, attrs if model else {})


def datasets(runs, models=None, **keywords):
    """A dataset for each run. Runs of one model are numbered."""
    models = models or [f"M{k:02}" for k in range(len(runs))]
    return [
        dataset(run, model, f"r{models[: k + 1].count(model)}i1p1f1", **keywords)
        for k, (run, model) in enumerate(zip(runs, models, strict=True))
    ]


def warming_run(rng, years=80, rate=0.03, late=0.0, noise=0.4, cycle=None, cells=CELLS):
    """Warming at `rate` a year, more in later cells, and by `late` more for each year past 30.

    Half of the weather's variance is shared by all cells.
    """
    year = np.arange(years)[:, None, None]
    cycle = rng.normal(size=(12, cells)) if cycle is None else cycle
    warming = (rate * year + late * np.maximum(year - 30, 0)) * np.linspace(0.6, 1.4, cells)
    weather = rng.normal(size=(years, 12, cells)) + rng.normal(size=(years, 12, 1))
    return 15 + cycle + warming + noise * weather / np.sqrt(2)


def rain_run(rng, years=80, level=3.0, growth=0.0, shape=8.0, cells=CELLS):
    """Rain about `level`, which grows by the fraction `growth` of it in each year past 30."""
    factor = np.maximum(1 + growth * np.maximum(np.arange(years) - 30, 0)[:, None, None], 0)
    return level * factor * rng.gamma(shape, 1 / shape, (years, 12, cells))

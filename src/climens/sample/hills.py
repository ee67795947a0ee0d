"""Synthetic daily weather over some hills, and a coarse model of it.

The model has no hills, is too warm, drizzles too often, and has a 360-day calendar.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import decode
from climens.cf.grids import Grid
from climens.cf.timeline import DAY, YEAR, Timeline
from climens.sample.files import Packed, write_file

Array = NDArray[np.float64]

_YEARS = 16
_PRECISION = 0.2  # in K, and in mm a day


def _grid(count: int) -> Grid:
    centres = (np.arange(count) + 0.5) * 3 / count
    return Grid("latlon", ("lat", "lon"), (count, count), 44 + centres, 20 + centres)


def _weather(grid: Grid, days: int, reach: float, rng: np.random.Generator) -> Array:
    """Standard normal (days, cells), alike over `reach` degrees and from one day to the next."""
    lat, lon = grid.centres()
    apart = np.hypot(lat - lat[:, None], lon - lon[:, None])
    values = rng.standard_normal((days, grid.size)) @ np.linalg.cholesky(np.exp(-apart / reach)).T
    for day in range(1, days):
        values[day] = 0.6 * values[day - 1] + 0.8 * values[day]
    return values


def _variables(grid: Grid, steps: Timeline, is_model: bool, seed: int) -> dict[str, Packed]:
    rng, (lat, lon) = np.random.default_rng(seed), grid.centres()
    hills = 0 if is_model else np.exp(-((lat - 45.8) ** 2) - (lon - 21.2) ** 2)
    season = -np.cos(2 * np.pi * (steps.keys[:, None] % YEAR / YEAR - 0.05))
    warming = 0.035 * (steps.years[:, None] - 2005)
    storms = _weather(grid, len(steps), 8 if is_model else 3, rng)
    mean = 11 + 2 * is_model + 10 * season - 5 * hills + warming
    mean = mean + 3 * _weather(grid, len(steps), 40, rng)
    swing = (9 - 2 * is_model + 2 * season) * np.exp(-0.2 * storms)
    wetness = np.maximum(storms + (0.6 if is_model else 0.5 * hills - 0.3), 0)
    rain = (3 if is_model else 8) * wetness**1.5 * (1 - 0.05 * season * warming)

    def temperature(values: Array, extreme: str) -> Packed:
        attrs = {
            "standard_name": "air_temperature",
            "long_name": f"Synthetic daily {extreme} temperature",
            "cell_methods": f"time: {extreme}",
        }
        return Packed(values, _PRECISION, 273.15 * is_model, "K" if is_model else "degC", attrs)

    names = {"standard_name": "lwe_precipitation_rate", "long_name": "Synthetic rain"}
    return {
        "tasmax": temperature(mean + swing / 2, "maximum"),
        "tasmin": temperature(mean - swing / 2, "minimum"),
        "pr": Packed(rain, _PRECISION, 0, "mm day-1", names),
    }


def write_hills(directory: Path) -> None:
    """Write `observed.nc`, and the model's `Birch_historical.nc` and `Birch_ssp245.nc`."""
    for seed, (run, first) in enumerate((("", 1999), ("historical", 1999), ("ssp245", 2084))):
        calendar, year = ("360_day", 360) if run else ("standard", 365.25)
        days = np.arange(_YEARS * year, dtype=np.float64)
        steps = Timeline(decode(days, f"days since {first}-01-01", calendar), DAY, DAY, calendar)
        grid, name = (_grid(2), f"Birch_{run}") if run else (_grid(6), "observed")
        attrs = {"source_id": "Birch", "experiment_id": run} if run else {}
        variables = _variables(grid, steps, bool(run), seed)
        title = f"Synthetic daily weather: {name}"
        write_file(directory / f"{name}.nc", grid, steps, variables, title=title, **attrs)

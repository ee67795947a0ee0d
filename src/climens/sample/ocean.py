"""A small synthetic ensemble of tropical sea surface temperature, with finer "observations".

All follow one made-up climate, and differ as models do: in grid, calendar, units, bias, warming,
and in how strongly the Pacific drives the Indian Ocean.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Grid
from climens.cf.timeline import MONTH, Timeline
from climens.sample.files import Packed, write_file

Array = NDArray[np.float64]

FIRST_YEAR = 1960


class _Source(NamedTuple):
    name: str
    spacing: tuple[float, float]
    calendar: str
    units: str
    warming: float
    coupling: float
    cold_tongue: float


_OBSERVED = _Source("observed", (2.5, 3), "standard", "degC", 1.1, 0.3, 4.0)
_MODELS = (
    _Source("Alder", (5, 8), "noleap", "K", 0.7, 0.28, 4.6),
    _Source("Birch", (6, 7.5), "360_day", "degC", 0.9, 0.0, 5.5),
    _Source("Cedar", (5, 10), "proleptic_gregorian", "K", 1.0, 0.18, 3.2),
    _Source("Elm", (4, 10), "noleap", "degC", 1.25, 0.05, 5.0),
    _Source("Hazel", (6, 6), "julian", "K", 1.45, 0.35, 3.7),
)


def _modes(steps: int, coupling: float, rng: np.random.Generator) -> Array:
    """An oscillation in the east Pacific, which drives the central Pacific and the Indian Ocean."""
    modes = rng.standard_normal((steps, 3)) * [0.25, 0.3, 0.35]
    for t in range(4, steps):
        modes[t, 0] += 1.45 * modes[t - 1, 0] - 0.55 * modes[t - 2, 0]
        modes[t, 1] += 0.6 * modes[t - 1, 1] + 0.15 * modes[t - 2, 0]
        modes[t, 2] += 0.5 * modes[t - 1, 2] + coupling * modes[t - 3, 0]
    return modes


def _field(source: _Source, grid: Grid, steps: int, rng: np.random.Generator) -> Array:
    """(steps, cells) in degC, with NaN on one round island."""
    lat, lon = grid.centres()

    def bump(y: float, x: float, tall: float, wide: float) -> Array:
        return np.exp(-(((lat - y) / tall) ** 2) - ((lon - x) / wide) ** 2)

    def waves(count: int) -> Array:
        along, across, shift = rng.standard_normal((3, count, 1))
        return np.cos(along * lon / 20 + across * lat / 8 + 6 * shift) / np.sqrt(count / 2)

    month = np.arange(steps)[:, None]
    mean = 29 - 0.008 * lat**2 - source.cold_tongue * bump(-1, 265, 5, 45) + bump(0, 155, 12, 30)
    mean += (
        0.3 * np.sin(lon / 4) * np.cos(lat / 3) if source is _OBSERVED else 0.6 * waves(8).sum(0)
    )
    seasons = -0.11 * lat * np.cos((month - 1) * np.pi / 6) * (1 + 0.1 * waves(4).sum(0))
    pattern = 1 + 0.5 * bump(0, 245, 10, 50) - 0.3 * bump(-25, 240, 12, 40) + 0.08 * waves(6).sum(0)
    warming = source.warming * 2.6 * np.tanh((month / 1320) ** 1.5) * pattern
    shapes = [bump(0, 245, 9, 35), bump(0, 180, 9, 25), bump(0, 60, 12, 15) - bump(-5, 100, 9, 12)]
    weather = _modes(steps, source.coupling, rng) @ np.array(shapes)
    weather += 0.25 * rng.standard_normal((steps, 24)) @ waves(24)
    return np.where(bump(-22, 135, 9, 17) > 0.37, np.nan, mean + seasons + warming + weather)


def _write(
    path: Path, source: _Source, grid: Grid, values: Array, first: int, **attrs: str
) -> None:
    steps = Timeline((first * 12 + np.arange(len(values))) * MONTH, calendar=source.calendar)
    names = {
        "standard_name": "sea_surface_temperature",
        "long_name": "Synthetic sea surface temperature",
    }
    packed = Packed(values - 25, 0.05, 25 + 273.15 * (source.units == "K"), source.units, names)
    title = f"Synthetic sea surface temperature: {source.name}"
    write_file(path, grid, steps, {"tos": packed}, title=title, **attrs)


def write_ocean(directory: Path) -> None:
    """Write `observed.nc` and `models/*.nc`."""
    for seed, source in enumerate((_OBSERVED, *_MODELS)):
        tall, wide = source.spacing
        lat, lon = np.arange(tall / 2 - 30, 30, tall), np.arange(40 + wide / 2, 280, wide)
        grid = Grid("latlon", ("lat", "lon"), (lat.size, lon.size), lat, lon)
        years = (2025 if source is _OBSERVED else 2100) - FIRST_YEAR
        values = _field(source, grid, 12 * years, np.random.default_rng(seed))
        if source is _OBSERVED:
            _write(directory / "observed.nc", source, grid, values, FIRST_YEAR)
            continue
        runs = np.split(values, [12 * (2015 - FIRST_YEAR)])
        for name, first, run in zip(
            ("historical", "ssp245"), (FIRST_YEAR, 2015), runs, strict=True
        ):
            path = directory / "models" / f"tos_{source.name}_{name}.nc"
            _write(path, source, grid, run, first, source_id=source.name, experiment_id=name)

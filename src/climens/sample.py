"""A small synthetic ensemble of tropical sea surface temperature, with finer "observations".

All follow one made-up climate, and differ as models do: in grid, calendar, units, bias, warming,
and in how strongly the Pacific drives the Indian Ocean.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import TIME_UNITS, step_bounds
from climens.cf.grids import Grid
from climens.cf.timeline import MONTH, Timeline
from climens.outputs.coordinates import units_attributes, write_grid
from climens.outputs.layout import Layout
from climens.outputs.output import Output
from climens.runtime.job import Job
from climens.runtime.workspace import private_directory
from climens.storage.netcdf_writer import NetCDFWriter

Array = NDArray[np.float64]

FIRST_YEAR = 1960
PRECISION = 0.05
_MISSING = np.int16(-32768)
README = """# Synthetic sample data

These files are synthetic: `climens.sample` writes them from a seeded generator. They describe no
real model and no real ocean. Five made-up models, each with its own grid and calendar, cover
1960-2099. `observed.nc` is on a finer grid, and covers 1960-2024.
"""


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
    bounds = step_bounds(
        Timeline((first * 12 + np.arange(len(values))) * MONTH, calendar=source.calendar)
    )
    packed = np.nan_to_num(np.rint((values - 25) / PRECISION), nan=int(_MISSING)).astype(np.int16)
    out = Output(path, NetCDFWriter(path, 6), Layout(level=6), Job({}))
    out.set_attributes(
        Conventions="CF-1.11",
        title=f"Synthetic sea surface temperature: {source.name}",
        history="Written by climens.sample",
        **attrs,
    )
    time: dict[str, Any] = {"units": TIME_UNITS, "calendar": source.calendar, "bounds": "time_bnds"}
    out.add("time", ("time",), bounds.mean(axis=1), standard_name="time", **time)
    out.add("time_bnds", ("time", "bnds"), bounds, can_miss=False)
    out.add(
        "tos",
        ("time", *write_grid(out, grid).dims),
        packed.reshape(-1, *grid.shape),
        _FillValue=_MISSING,
        scale_factor=np.float32(PRECISION),
        add_offset=np.float32(25 + 273.15 * (source.units == "K")),
        standard_name="sea_surface_temperature",
        long_name="Synthetic sea surface temperature",
        **units_attributes(source.units),
    )
    out.close()


def write_sample(directory: Path) -> None:
    """Write `observed.nc`, `models/*.nc` and a README into a directory."""
    (directory / "models").mkdir(parents=True, exist_ok=True)
    with private_directory(directory) as drafts:
        for seed, source in enumerate((_OBSERVED, *_MODELS)):
            tall, wide = source.spacing
            lat, lon = np.arange(tall / 2 - 30, 30, tall), np.arange(40 + wide / 2, 280, wide)
            grid = Grid("latlon", ("lat", "lon"), (lat.size, lon.size), lat, lon)
            years = (2025 if source is _OBSERVED else 2100) - FIRST_YEAR
            values = _field(source, grid, 12 * years, np.random.default_rng(seed))
            if source is _OBSERVED:
                _write(drafts / "draft", source, grid, values, FIRST_YEAR)
                (drafts / "draft").replace(directory / "observed.nc")
                continue
            runs = np.split(values, [12 * (2015 - FIRST_YEAR)])
            for experiment, first, run in zip(
                ("historical", "ssp245"), (FIRST_YEAR, 2015), runs, strict=True
            ):
                _write(
                    drafts / "draft",
                    source,
                    grid,
                    run,
                    first,
                    source_id=source.name,
                    experiment_id=experiment,
                )
                (drafts / "draft").replace(
                    directory / "models" / f"tos_{source.name}_{experiment}.nc"
                )
    (directory / "README.md").write_text(README)

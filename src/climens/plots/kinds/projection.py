"""A projection: maps of its mean, change and spread, and its area mean through time."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from climens.cf.geometry import area_weights
from climens.cf.grids import SAME_PLACE, Cells, Grid, match
from climens.cf.timeline import Period, Timeline, parse_period
from climens.fields.field import Field
from climens.fields.joining import join
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading, parts_of
from climens.fields.variable_choice import choose_variable
from climens.plots.averages import Floats, Means, means, weights_over
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import (
    COLOURS,
    Limits,
    change_scale,
    level_scale,
    scale_of,
    with_units,
    years_text,
)
from climens.plots.timelines import (
    Entry,
    anomalies,
    area_axes,
    curve,
    draw_members,
    draw_observed,
    label_years,
    steps_in,
)
from climens.regridding.nearest import nearest_cells
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.storage.sources import Source
from climens.storage.stored import open_stored

_WINDOW_YEARS = 20
_LEAST_SAMPLES = 5
_INTERVAL = 0.95
_ALL = slice(0, sys.maxsize)


class Baseline(NamedTuple):
    """The mean of each cell over the years from which a change is drawn."""

    label: str
    cells: Floats


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """Values are in working units, whatever the file's are."""
    mean, sd, samples = _open(request.path)
    observed, members = _companions(request, mean)
    period = _parse_baseline(request.baseline)
    if request.interval and len(samples) < _LEAST_SAMPLES:
        raise UsageError(
            f"--interval needs {_LEAST_SAMPLES} or more samples, and {request.path} has "
            f"{len(samples)}. Project again with --samples 50"
        )
    name, grid, steps = mean.variable.name, mean.grid, mean.timeline
    areas = area_weights(grid)
    weights = areas.astype(np.float32)
    whole, own = slice(0, len(steps)), steps_in(steps, period) if period else None
    windows = [_last_years(steps, period), *filter(None, [own])] if period else _ends(steps)[::-1]
    (level,) = means([(mean, weights)], job, [whole, *windows])
    if not np.isfinite(level.maps[0]).any():
        raise InputError(f"{mean.variable} is missing everywhere; there is nothing to draw")
    areas *= np.isfinite(level.maps[0])
    baseline = None
    if len(windows) == 2:
        baseline = Baseline(years_text(steps[windows[1]]), level.maps[2])
    elif period:
        baseline = _observed_baseline(observed, mean, period, job)
    spread = means([(sd, weights)], job, [whole])[0] if sd else None
    long_name = str(mean.variable.attrs.get("long_name", name)).removesuffix(": predictive mean")
    page.title(f"Projection: {long_name}", f"{request.path.name}, {steps}")
    draw_maps(page, grid, _layers(mean, level, spread, baseline, windows, request.colour_range))

    zero, label = 0.0, name
    if period and baseline:
        known = np.isfinite(baseline.cells) & (areas > 0)
        zero = float(np.average(baseline.cells[known], weights=areas[known]))
        label = f"change from {baseline.label}"
    axes, is_annual = area_axes(page, grid, steps, with_units(label, mean.units.working))
    x, y = curve(steps, level.series - zero, is_annual)
    least = -zero if mean.units.kind == "precipitation" else -np.inf
    (line,) = axes.plot(x, y, color=COLOURS[0], marker="." * (len(x) < 3), zorder=3)
    entries: list[Entry] = [(line, "projection")]
    if len(samples) >= _LEAST_SAMPLES:
        from scipy.special import stdtrit

        drawn = np.array([one.series for one in means([(s, weights) for s in samples], job)])
        drawn = curve(steps, anomalies(steps, drawn, period), is_annual)[1]
        interval = request.interval or _INTERVAL
        # A further draw, against a mean that is known and a spread that is estimated.
        half = stdtrit(len(samples) - 1, 0.5 + interval / 2) * drawn.std(axis=0, ddof=1)
        label = f"{100 * interval:g}% interval of this mean, from {len(samples)} samples"
        entries += [(_band(axes, x, y, half, least), label)]
    elif spread:
        half = curve(steps, spread.series, is_annual)[1]
        label = f"±1 sd of one cell's {steps.frequency} value; not an interval of this mean"
        entries += [(_band(axes, x, y, half, least), label)]
    for obs in observed:
        series = _observed_mean(obs, mean, areas, job) - zero
        entries += [draw_observed(axes, *curve(obs.timeline, series, is_annual))]
    entries += draw_members(axes, members, grid, areas, is_annual, job, period)
    label_years(axes)
    page.legend(entries)


def _layers(
    mean: Field,
    level: Means,
    spread: Means | None,
    baseline: Baseline | None,
    windows: Sequence[slice],
    limits: Limits,
) -> list[Layer]:
    """The user's `limits` are for the change, or for the mean if there is none."""
    units, is_rain, average = mean.units.working, mean.units.kind == "precipitation", level.maps[0]
    scale = level_scale(average, is_rain, None if baseline else limits)
    layers = [Layer("Mean", average, scale, with_units(mean.variable.name, units))]
    if baseline:
        change = level.maps[1] - baseline.cells
        title = f"Change from {baseline.label} to {years_text(mean.timeline[windows[0]])}"
        scale = change_scale(change, is_rain, limits)
        layers += [Layer(title, change, scale, with_units("change", units))]
    if spread:
        title, sd = f"Spread of one {mean.timeline.frequency} value", spread.maps[0]
        layers += [Layer(title, sd, scale_of(sd), with_units("standard deviation", units))]
    return layers


def _parse_baseline(text: str | None) -> Period | None:
    if not text:
        return None
    period = parse_period(text, "--baseline")
    if period.first is None or period.last is None or (period.last - period.first + 1) % 12:
        raise UsageError(f"--baseline is {text!r}; expected whole years, such as 1995:2014")
    return period


def _whole_years(steps: Timeline) -> tuple[list[slice], int]:
    """The unbroken stretches of years, and the steps in a year, which may be one season's only."""
    held = np.unique(steps.phases).size
    if held == steps.per_year or np.unique(steps.years).size < 3:
        return steps.runs(), steps.per_year
    edges = [0, *(np.flatnonzero(np.diff(steps.years) > 1) + 1), len(steps)]
    return list(map(slice, edges, edges[1:], strict=False)), held


def _last_years(steps: Timeline, baseline: Period) -> slice:
    """Up to 20 whole years at the end, after the baseline."""
    runs, per_year = _whole_years(steps)
    last = runs[-1]
    later = int(np.sum(steps.months[last] > (baseline.last or 0)))
    if not (length := min(_WINDOW_YEARS, later // per_year) * per_year):
        raise UsageError(f"--baseline is {baseline}, and {steps} has no whole year after it")
    return slice(last.stop - length, last.stop)


def _observed_baseline(
    observed: Sequence[Field], mean: Field, period: Period, job: Job
) -> Baseline:
    """For years before the projection's own, which continues the observations."""
    for obs in observed:
        cells = _same_cells(obs.grid, mean.grid)
        if cells is not None and (steps := steps_in(obs.timeline, period)):
            weights = area_weights(obs.grid).astype(np.float32)
            years, phases = obs.timeline[steps], np.unique(obs.timeline.phases)
            # Month by month, so that gaps in one season do not bias it.
            seasons = [obs.during(years[years.phases == phase]) for phase in phases]
            total = sum(means([(one, weights)], job, [_ALL])[0].maps[0] for one in seasons)
            average = np.asarray(total) / phases.size
            if np.isfinite(average := average[cells]).any():
                return Baseline(f"the observed {years_text(obs.timeline[steps])}", average)
    raise InputError(
        f"--baseline is {period}, and the projection has {mean.timeline}. Give --obs that have "
        "those years on the projection's grid, or a baseline within the projection"
    )


def _same_cells(whole: Grid, part: Grid) -> Cells | None:
    """Where the cells of a grid, which may have been cropped, are in another."""
    if (same := match(whole, part)) is not None or whole.lat is None or part.lat is None:
        return same
    cells = nearest_cells(whole, *part.centres())
    apart = np.subtract(whole.centres(cells), part.centres())
    return cells if (np.abs((apart + 180) % 360 - 180) <= SAME_PLACE).all() else None


def _observed_mean(obs: Field, mean: Field, areas: Floats, job: Job) -> Floats:
    if (weights := weights_over(obs, mean.grid, areas)) is None:
        raise InputError(
            f"{obs.variable} is on {obs.grid}, which lacks much of the projection's {mean.grid}. "
            "Give --obs that cover it"
        )
    return means([(obs, weights)], job)[0].series


def _open(path: Source) -> tuple[Field, Field | None, list[Field]]:
    """The mean, its sd if that is still in the file, and its samples."""
    with open_stored(path, "projection") as dataset:
        name = choose_variable(path, dataset, Reading())
        own, sd, samples = (
            parts_of(path, dataset, name + suffix, {}) if name + suffix in dataset.variables else []
            for suffix in ("", "_sd", "_sample")
        )
    mean = join(own[:1], Reading(), path.stem, path.stem)
    unshifted = mean.units.of_spread()
    return (
        mean,
        replace(mean, parts=(replace(sd[0], units=unshifted),)) if sd else None,
        [replace(mean, parts=(replace(part, units=mean.units),)) for part in samples],
    )


def _companions(request: FigureRequest, mean: Field) -> tuple[list[Field], list[Field]]:
    """The observations and the members, in the projection's units and steps."""

    def agreeing(field: Field) -> Field:
        field = field.in_units(mean.units, mean.variable).averaged_like(mean.timeline)
        if _whole_years(mean.timeline)[1] == mean.timeline.per_year:
            return field
        return field.during(field.timeline[np.isin(field.timeline.phases, mean.timeline.phases)])

    reading = replace(request.obs_reading, prefix="obs-", like=mean.variable)
    observed = [open_field(request.obs, reading)] if request.obs else []
    reading = replace(request.reading, like=mean.variable)
    members = open_members(request.models, reading) if request.models else []
    return list(map(agreeing, observed)), list(map(agreeing, members))


def _ends(steps: Timeline) -> list[slice]:
    """The first and the last years, which share no step and each hold every season alike."""
    stretches, per_year = _whole_years(steps)
    runs = [(run.start, run.stop) for run in stretches if run.stop - run.start >= per_year]
    if not runs:
        return []
    shortest = min(stop - start for start, stop in (runs[0], runs[-1])) // (1 + (len(runs) == 1))
    length = min(_WINDOW_YEARS, shortest // per_year) * per_year
    first, stop = runs[0][0], runs[-1][1]
    return [slice(first, first + length), slice(stop - length, stop)] if length else []


def _band(axes: Axes, x: Floats, y: Floats, half: Floats, least: float) -> Artist:
    low = np.maximum(y - half, least)
    return axes.fill_between(x, low, y + half, color=COLOURS[0], alpha=0.22, linewidth=0, zorder=2)

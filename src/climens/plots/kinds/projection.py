"""A projection: maps of its mean, change and spread, and its area mean through time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from climens.cf.geometry import area_weights
from climens.cf.timeline import Timeline
from climens.fields.field import Field
from climens.fields.joining import join
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading, parts_of
from climens.fields.variable_choice import choose_variable
from climens.plots.averages import Floats, Means, means, weights_over
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import Request
from climens.plots.style import COLOURS, change_scale, level_scale, scale_of, with_units
from climens.plots.timelines import (
    Entry,
    area_axes,
    curve,
    draw_members,
    draw_observed,
    label_years,
)
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.storage.stored import open_stored

_WINDOW_YEARS = 20
_LEAST_SAMPLES = 5
_Z = NormalDist().inv_cdf(0.975)


def draw(page: Page, request: Request, job: Job) -> None:
    """Values are in working units, whatever the file's are."""
    mean, sd, samples = _open(request.path)
    observed, members = _companions(request, mean)
    name, grid, steps = mean.variable.name, mean.grid, mean.timeline
    areas = area_weights(grid)
    weights = areas.astype(np.float32)
    whole, ends = slice(0, len(steps)), _ends(steps)
    (level,) = means([(mean, weights)], job, [whole, *ends])
    if not np.isfinite(level.maps[0]).any():
        raise InputError(f"{mean.variable} is missing everywhere; there is nothing to draw")
    areas *= np.isfinite(level.maps[0])
    spread = means([(sd, weights)], job, [whole])[0] if sd else None
    long_name = str(mean.variable.attrs.get("long_name", name)).removesuffix(": predictive mean")
    page.title(f"Projection: {long_name}", f"{request.path.name}, {steps}")
    draw_maps(page, grid, _layers(mean, level, spread, ends))

    axes, is_annual = area_axes(page, grid, steps, with_units(name, mean.units.working))
    x, y = curve(steps, level.series, is_annual)
    (line,) = axes.plot(x, y, color=COLOURS[0], marker="." * (len(x) < 3), zorder=3)
    entries: list[Entry] = [(line, "projection")]
    if len(samples) >= _LEAST_SAMPLES:
        drawn = np.array([one.series for one in means([(s, weights) for s in samples], job)])
        half = _Z * curve(steps, drawn, is_annual)[1].std(axis=0, ddof=1)
        label = f"95% interval of this mean, from {len(samples)} samples"
        entries += [(_band(axes, x, y, half, mean), label)]
    elif spread:
        half = curve(steps, spread.series, is_annual)[1]
        label = f"±1 sd of one cell's {steps.frequency} value; not an interval of this mean"
        entries += [(_band(axes, x, y, half, mean), label)]
    for obs in observed:
        series = _observed_mean(obs, mean, areas, job)
        entries += [draw_observed(axes, *curve(obs.timeline, series, is_annual))]
    entries += draw_members(axes, members, grid, areas, is_annual, job)
    label_years(axes)
    page.legend(entries)


def _layers(mean: Field, level: Means, spread: Means | None, ends: Sequence[slice]) -> list[Layer]:
    units, is_rain, average = mean.units.working, mean.units.kind == "precipitation", level.maps[0]
    label = with_units(mean.variable.name, units)
    layers = [Layer("Mean", average, level_scale(average, is_rain), label)]
    if ends:
        change, title = level.maps[2] - level.maps[1], _change_title(mean.timeline, ends)
        layers += [Layer(title, change, change_scale(change, is_rain), with_units("change", units))]
    if spread:
        title, sd = f"Spread of one {mean.timeline.frequency} value", spread.maps[0]
        layers += [Layer(title, sd, scale_of(sd), with_units("standard deviation", units))]
    return layers


def _observed_mean(obs: Field, mean: Field, areas: Floats, job: Job) -> Floats:
    if (weights := weights_over(obs, mean.grid, areas)) is None:
        raise InputError(
            f"{obs.variable} is on {obs.grid}, which lacks much of the projection's {mean.grid}. "
            "Give --obs that cover it"
        )
    return means([(obs, weights)], job)[0].series


def _open(path: Path) -> tuple[Field, Field | None, list[Field]]:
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


def _companions(request: Request, mean: Field) -> tuple[list[Field], list[Field]]:
    """The observations and the members, in the projection's units and steps."""

    def agreeing(field: Field) -> Field:
        return field.in_units(mean.units, mean.variable).averaged_like(mean.timeline)

    reading = replace(request.obs_reading, prefix="obs-", like=mean.variable)
    observed = [open_field(request.obs, reading)] if request.obs else []
    reading = replace(request.reading, like=mean.variable)
    members = open_members(request.models, reading) if request.models else []
    return list(map(agreeing, observed)), list(map(agreeing, members))


def _ends(steps: Timeline) -> list[slice]:
    """The first and the last years, which share no step and each hold every season alike."""
    runs = [(run.start, run.stop) for run in steps.runs() if run.stop - run.start >= steps.per_year]
    if not runs:
        return []
    shortest = min(stop - start for start, stop in (runs[0], runs[-1])) // (1 + (len(runs) == 1))
    length = min(_WINDOW_YEARS, shortest // steps.per_year) * steps.per_year
    first, stop = runs[0][0], runs[-1][1]
    return [slice(first, first + length), slice(stop - length, stop)] if length else []


def _change_title(steps: Timeline, ends: Sequence[slice]) -> str:
    early, late = (
        "\N{EN DASH}".join(dict.fromkeys(map(str, steps.years[end][[0, -1]]))) for end in ends
    )
    return f"Change from {early} to {late}"


def _band(axes: Axes, x: Floats, y: Floats, half: Floats, mean: Field) -> Artist:
    low = np.maximum(y - half, 0) if mean.units.kind == "precipitation" else y - half
    return axes.fill_between(x, low, y + half, color=COLOURS[0], alpha=0.22, linewidth=0, zorder=2)

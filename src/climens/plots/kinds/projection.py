"""A projection: maps of its mean, change and spread, and its area mean through time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from climens.cf.fields import Field
from climens.cf.joining import join
from climens.cf.members import open_field, open_members
from climens.cf.parts import Reading, choose_variable, parts_of
from climens.cf.stored import open_stored
from climens.cf.timeline import Timeline
from climens.plots.averages import Floats, means, weights_over
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import Request
from climens.plots.style import COLOURS, change_scale, level_scale, scale_of, with_units
from climens.plots.timelines import (
    Entry,
    curve,
    draw_members,
    draw_observed,
    label_years,
    whole_years,
)
from climens.runtime.errors import InputError
from climens.runtime.run import Run
from climens.scores.scorer import area_weights

_WINDOW_YEARS = 20
_LEAST_YEARS = 3  # for annual means to make a series
_LEAST_SAMPLES = 5
_Z = NormalDist().inv_cdf(0.975)


def draw(page: Page, request: Request, run: Run) -> None:
    """Values are in working units, whatever the file's are."""
    mean, sd, samples = _open(request.path)
    observed, members = _companions(request, mean)
    name, units, steps = mean.variable.name, mean.units.working, mean.timeline
    is_rain = mean.units.kind == "precipitation"
    areas = area_weights(mean.grid)
    weights = areas.astype(np.float32)
    whole, ends = slice(0, len(steps)), _ends(steps)
    (level,) = means([(mean, weights)], run, [whole, *ends])
    if not np.isfinite(level.maps[0]).any():
        raise InputError(f"{mean.variable} is missing everywhere; there is nothing to draw")
    areas *= np.isfinite(level.maps[0])
    others = [(one, weights_over(one, mean.grid, areas)) for one in (*observed, *members)]

    average = level.maps[0]
    layers = [Layer("Mean", average, level_scale(average, is_rain), with_units(name, units))]
    if ends:
        change, title = level.maps[2] - level.maps[1], _change_title(steps, ends)
        layers += [Layer(title, change, change_scale(change, is_rain), with_units("change", units))]
    spreads = means([(one, weights) for one in sd], run, [whole]) if sd else []
    for _, (spread,) in spreads:
        title = f"Spread of one {steps.frequency} value"
        layers += [Layer(title, spread, scale_of(spread), with_units("standard deviation", units))]
    long_name = str(mean.variable.attrs.get("long_name", name)).removesuffix(": predictive mean")
    page.title(f"Projection: {long_name}", f"{request.path.name}, {steps}")
    draw_maps(page, mean.grid, layers)

    is_annual = len(whole_years(steps)[0]) >= _LEAST_YEARS
    over = "all places, weighted equally" if mean.grid.lat is None else "the area"
    (axes,) = page.row([f"{'Annual mean' if is_annual else 'Mean'} over {over}"], 2.8, below=0.35)
    x, y = curve(steps, level.series, is_annual)
    entries: list[Entry] = [
        (axes.plot(x, y, color=COLOURS[0], marker="." * (len(x) < 3), zorder=3)[0], "projection")
    ]
    if len(samples) >= _LEAST_SAMPLES:
        drawn = np.array([one.series for one in means([(s, weights) for s in samples], run)])
        half = _Z * curve(steps, drawn, is_annual)[1].std(axis=0, ddof=1)
        label = f"95% interval of this mean, from {len(samples)} samples"
        entries += [(_band(axes, x, y, half, is_rain), label)]
    elif spreads:
        half = curve(steps, spreads[0].series, is_annual)[1]
        label = f"±1 sd of one cell's {steps.frequency} value; not an interval of this mean"
        entries += [(_band(axes, x, y, half, is_rain), label)]
    found = means(others, run) if others else []
    curves = [
        curve(f.timeline, m.series, is_annual) for (f, _), m in zip(others, found, strict=True)
    ]
    if observed:
        entries += [draw_observed(axes, *curves.pop(0))]
    if members:
        entries += [draw_members(axes, curves)]
    axes.set_ylabel(with_units(name, units))
    label_years(axes)
    page.legend(entries)


def _open(path: Path) -> tuple[Field, list[Field], list[Field]]:
    """The mean, its sd if that is still in the file, and its samples."""
    with open_stored(path, "projection") as dataset:
        name = choose_variable(path, dataset, Reading())
        own, sd, samples = (
            parts_of(path, dataset, name + suffix, {}) if name + suffix in dataset.variables else []
            for suffix in ("", "_sd", "_sample")
        )
    mean = join(own[:1], Reading(), path.stem, path.stem)
    unshifted = replace(mean.units, offset=0.0, is_stated=True)
    return (
        mean,
        [replace(mean, parts=(replace(part, units=unshifted),)) for part in sd],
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


def _band(axes: Axes, x: Floats, y: Floats, half: Floats, is_rain: bool) -> Artist:
    low = np.maximum(y - half, 0) if is_rain else y - half
    return axes.fill_between(x, low, y + half, color=COLOURS[0], alpha=0.22, linewidth=0, zorder=2)

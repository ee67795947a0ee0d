"""A daily file: its quantiles against the observations', and one day coarse beside fine."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import NDArray

from climens.cf.grids import Cells, by_label, match
from climens.cf.timeline import DAY, Timeline, shared_keys
from climens.fields.field import Field
from climens.fields.members import open_field, open_members
from climens.fields.parts import Reading
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY, level_scale, scenario_text, with_units, years_text
from climens.regridding.nearest import nearest_cells
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job, spans
from climens.runtime.lists import names
from climens.runtime.messages import listing, notice
from climens.storage.files import global_attributes
from climens.storage.stored import open_stored

_MOST_VARIABLES = 4
_MOST_VALUES = 4_000_000
_LEAST_SHARED_DAYS = 360
_LATE_YEARS = 20
PROBABILITIES = np.r_[
    0.001, 0.002, 0.005, 0.01, 0.02, np.arange(1, 20) / 20, 0.98, 0.99, 0.995, 0.998, 0.999
]


class DailyFields(NamedTuple):
    """One variable, in the working units of `fine`."""

    fine: Field
    observed: Field | None
    coarse: Field | None
    cells: Cells
    """Those of `fine` whose days are pooled."""

    @property
    def label(self) -> str:
        """Such as `tasmax (°C)`."""
        return with_units(self.fine.variable.name, self.fine.units.working)

    @property
    def is_rain(self) -> bool:
        """Whether it is precipitation."""
        return self.fine.units.kind == "precipitation"


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """Values are in working units. Every variable is mapped on the same day."""
    attrs = global_attributes(request.path)
    member = str(attrs.get("member", ""))
    variables = [_open(request, name, member) for name in _variable_names(request)]
    timeline = variables[0].fine.timeline
    job.require(4 * _MOST_VALUES * (len(variables) + 6), "the quantiles")
    pooled = [_read_cells(one.fine, one.cells, job) for one in variables]
    run = ", ".join(filter(None, [member, scenario_text(str(attrs.get("scenario", "")))]))
    page.title(f"Daily downscaling of {run or request.path.name}", years_text(timeline))

    page.section("Quantiles over days and places, from 0.1% to 99.9%")
    titles = [str(one.fine.variable.attrs.get("long_name", one.label)) for one in variables]
    keys: dict[str, Artist] = {}
    row = page.row(titles, 2.6, columns=max(2, len(variables)), below=0.55)
    for axes, one, values in zip(row, variables, pooled, strict=True):
        keys |= _draw_quantiles(axes, one, values, job)
    page.legend([(handle, label) for label, handle in keys.items()])

    k = next((k for k, one in enumerate(variables) if one.is_rain), 0)
    if request.day:
        day, why = _find_day(timeline, request.day), ""
    else:
        valid = np.isfinite(pooled[k])
        day = int((np.nansum(pooled[k], axis=1) / np.maximum(valid.sum(axis=1), 1)).argmax())
        why = f", the day of the highest mean {variables[k].fine.variable.name}"
    page.section(f"The model's {timeline.label(day)}{why}")
    for one in variables:
        _draw_day(page, one, day, request)


def _variable_names(request: FigureRequest) -> list[str]:
    with open_stored(request.path, "daily") as dataset:
        series = [one for one in dataset.variables.values() if one.dims[:1] == ("time",)]
        held = [one.name for one in series if one.name != "time" and "bnds" not in one.dims]
    found = list(names(request.reading.var)) or held
    if not found or not set(found) <= set(held):
        raise UsageError(f"{request.path} has {listing(held, 40)}; expected --var to name some")
    if left_out := found[_MOST_VARIABLES:]:
        notice(f"not drawn: {listing(left_out)}. Choose variables with --var")
    of_one = request.colour_range, request.obs_reading.var, request.obs_reading.units
    if len(found) > 1 and (any(of_one) or request.reading.units):
        raise UsageError(
            "--colour-range, --obs-var, --units and --obs-units are for one variable. "
            f"Choose one of {listing(found)} with --var"
        )
    return found[:_MOST_VARIABLES]


def _open(request: FigureRequest, name: str, member: str) -> DailyFields:
    fine = open_field([request.path], Reading(name))

    def agreeing(field: Field) -> Field:
        return field.in_units(fine.units, fine.variable).averaged_like(fine.timeline)

    observed = coarse = None
    if request.obs:
        reading = replace(request.obs_reading, prefix="obs-", like=fine.variable)
        observed = agreeing(open_field(request.obs, reading))
    if request.models:
        runs = open_members(request.models, replace(request.reading, var=None, like=fine.variable))
        own = [run for run in runs if member in (run.name, run.model)] or runs
        if len(own) > 1:
            found = listing([run.name for run in runs])
            raise InputError(f"--models has {found}; expected {member}, which was downscaled")
        coarse = agreeing(own[0])
    days = np.linspace(0, len(fine.timeline) - 1, 8).astype(int)
    valid = np.any([np.isfinite(fine.read(slice(day, day + 1))[0]) for day in days], axis=0)
    cells = np.flatnonzero(valid) if valid.any() else np.arange(fine.grid.size)
    most = max(1, _MOST_VALUES // len(fine.timeline))
    if cells.size > most:
        cells = np.sort(np.random.default_rng(0).choice(cells, most, replace=False))
    return DailyFields(fine, observed, coarse, cells)


def _cells_under(field: Field, fine: Field, cells: Cells) -> Cells:
    """The cell of `field` at each of some cells of `fine`; -1 where it has none."""
    if (same := match(field.grid, fine.grid)) is not None:
        found = same[cells]
    elif field.grid.labels and set(field.grid.labels) & set(fine.grid.labels or ()):
        found = by_label(field.grid, fine.grid)[cells]
    else:
        found = nearest_cells(field.grid, *fine.grid.centres(cells))
    if (found < 0).all():
        raise InputError(f"{field.variable} is on {field.grid}, which misses the {fine.grid}")
    return found


def _read_days(field: Field, cells: Cells, days: slice) -> NDArray[np.float32]:
    first = int(cells[cells >= 0].min())
    block = field.read(days, slice(first, int(cells.max()) + 1))
    return np.where(cells < 0, np.float32("nan"), block[:, (cells - first).clip(0)])


def _read_cells(field: Field, cells: Cells, job: Job) -> NDArray[np.float32]:
    """(days, cells)."""
    day_bytes = 12 * field.grid.size
    length = max(1, job.block_bytes // day_bytes)
    tasks, read = spans(len(field.timeline), length), partial(_read_days, field, cells)
    size = day_bytes * min(length, len(field.timeline))
    return np.concatenate(list(job.map(read, tasks, label="reading", task_bytes=size)))


def _quantiles(values: NDArray[np.float32]) -> NDArray[np.floating]:
    valid = values[np.isfinite(values)]
    return np.asarray(np.quantile(valid, PROBABILITIES)) if valid.size else PROBABILITIES * np.nan


def _draw_quantiles(
    axes: Axes, one: DailyFields, fine: NDArray[np.float32], job: Job
) -> dict[str, Artist]:
    """On the days and at the places that were observed, if the file has enough of those days."""
    days, keys = one.fine.timeline, dict[str, Artist]()
    compared, x = days, PROBABILITIES
    is_seen: Any = np.ones((1, len(one.cells)), bool)
    if one.observed:
        observed, shared = one.observed, shared_keys([days, one.observed.timeline])
        if is_shared := shared.size >= _LEAST_SHARED_DAYS:
            compared = days.at(shared)
            observed = observed.during(compared)
        values = _read_cells(observed, _cells_under(observed, one.fine, one.cells), job)
        is_seen = np.isfinite(values) if is_shared else np.isfinite(values).any(0, keepdims=True)
        x = _quantiles(values)
        ends = x[[0, -1]]
        keys["equal to the observations"] = axes.plot(ends, ends, "k--", linewidth=0.8)[0]
        axes.set_xlabel(f"observed, {years_text(observed.timeline)}")
    else:
        axes.set_xscale("logit")
        axes.set_xticks([0.001, 0.05, 0.5, 0.95, 0.999], ["0.1%", "5%", "50%", "95%", "99.9%"])
        axes.set(xlabel="share of days below")
        axes.minorticks_off()
    axes.set_ylabel(one.label)

    def add(name: str, values: NDArray[np.float32], when: Timeline, colour: str) -> None:
        (line,) = axes.plot(x, _quantiles(values), "o-", color=colour, linewidth=0.8, markersize=3)
        keys[f"{name}, {years_text(when)}"] = line

    if one.coarse and np.isin(compared.keys, one.coarse.timeline.keys).all():
        coarse = one.coarse.during(compared)
        values = _read_cells(coarse, _cells_under(coarse, one.fine, one.cells), job)
        add("model, uncorrected", np.where(is_seen, values, np.nan), compared, GREY)
    elif one.coarse:
        raise InputError(
            f"--models has {one.coarse.timeline}; expected the days {compared}. Give the "
            "historical files as well as the scenario's"
        )
    values = fine[np.searchsorted(days.keys, compared.keys)]
    add("downscaled", np.where(is_seen, values, np.nan), compared, COLOURS[0])
    is_late = days.years > max(days.years[-1] - _LATE_YEARS, compared.years[-1])
    if is_late.sum() >= _LEAST_SHARED_DAYS:
        add(
            "downscaled",
            fine[is_late][:, is_seen.any(axis=0)],
            days[is_late],
            COLOURS[1],
        )
    return keys


def _find_day(timeline: Timeline, text: str) -> int:
    try:
        year, month, day = map(int, text.split("-"))
    except ValueError:
        year = month = day = 0
    found = np.flatnonzero(timeline.keys // DAY == (year * 12 + month - 1) * 31 + day - 1)
    if not found.size or not (1 <= month <= 12 and 1 <= day <= 31):
        raise UsageError(f"--day is {text!r}; expected a date in {timeline}")
    return int(found[0])


def _draw_day(page: Page, one: DailyFields, day: int, request: FigureRequest) -> None:
    """The model's own cells beside the downscaled ones, on one scale."""
    grid, when = one.fine.grid, one.fine.timeline[day : day + 1]
    fine = one.fine.read(slice(day, day + 1))[0]
    maps = {"Downscaled": fine}
    if one.coarse:
        if when.keys[0] not in one.coarse.timeline.keys:
            raise InputError(
                f"--models lacks {when}. Give all of the run's files, or another --day"
            )
        under = _cells_under(one.coarse, one.fine, np.arange(grid.size))
        coarse = _read_days(one.coarse.during(when), under, slice(0, 1))[0]
        maps = {"Model, uncorrected": coarse, **maps}
    scale = level_scale([*maps.values()], one.is_rain, request.colour_range)
    draw_maps(page, grid, [Layer(title, own, scale, one.label) for title, own in maps.items()])

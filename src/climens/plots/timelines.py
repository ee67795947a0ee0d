"""Series against time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from climens.cf.grids import Grid
from climens.cf.timeline import MONTH, YEAR, Keys, Period, Timeline
from climens.fields.field import Field
from climens.plots.averages import Floats, mean_of, means, weights_over
from climens.plots.page import Page
from climens.plots.style import GREY
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice

Entry = tuple[Artist, str]

_LEAST_YEARS = 3  # for annual means to make a series


def _whole_years(timeline: Timeline) -> tuple[Keys, Keys]:
    """The years that have all their steps, and the first step of each."""
    years, first, counts = np.unique(timeline.years, return_index=True, return_counts=True)
    return years[counts == timeline.per_year], first[counts == timeline.per_year]


def area_axes(page: Page, grid: Grid, timeline: Timeline, label: str) -> tuple[Axes, bool]:
    """Axes for means over an area, and whether there are enough years for annual ones."""
    is_annual = len(_whole_years(timeline)[0]) >= _LEAST_YEARS
    over = "the area" if grid.has_cells else "all places, weighted equally"
    (axes,) = page.row([f"{'Annual mean' if is_annual else 'Mean'} over {over}"], 2.7, below=0.35)
    axes.set_ylabel(label)
    return axes, is_annual


def curve(timeline: Timeline, values: Floats, is_annual: bool = False) -> tuple[Floats, Floats]:
    """Years, and `values` (..., steps) with NaN put in where steps are absent.

    Annual means are of whole years, whose steps count equally.
    """
    if is_annual:
        x, first = _whole_years(timeline)
        values = values[..., first[:, None] + np.arange(timeline.per_year)].mean(axis=-1)
        gaps = np.flatnonzero(np.diff(x) > max(1, timeline.step // YEAR)) + 1
    else:
        x = (timeline.keys + timeline.span / 2) / YEAR
        gaps = np.array([run.start for run in timeline.runs()[1:]], np.intp)
    return np.insert(x.astype(float), gaps, np.nan), np.insert(values, gaps, np.nan, axis=-1)


def steps_in(timeline: Timeline, period: Period) -> slice | None:
    """The steps of a period with two ends; None unless the timeline has all of them."""
    found = np.flatnonzero(period.holds(timeline))
    months = (period.last or 0) - (period.first or 0) + 1
    expected = months * MONTH // max(timeline.step, MONTH)
    if np.unique(timeline.years).size > 2:  # it may hold only one season of each year
        expected = expected * np.unique(timeline.phases).size // timeline.per_year
    if not found.size or found.size < expected:
        return None
    return slice(int(found[0]), int(found[-1]) + 1)


def anomalies(timeline: Timeline, values: Floats, baseline: Period | None) -> Floats:
    """`values` (..., steps) less their mean over the baseline, if the timeline has that."""
    if not (steps := baseline and steps_in(timeline, baseline)):
        return values
    valid = np.isfinite(within := values[..., steps])
    return values - mean_of(np.nansum(within, axis=-1), valid.sum(axis=-1))[..., None]


def label_years(axes: Axes) -> None:
    """Mark the horizontal axis in years, or in months if it is short."""
    axes.margins(x=0.01)
    low, high = axes.get_xlim()
    if high - low >= 3:
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10], integer=True))
        return
    months = np.arange(np.ceil(low * 12), high * 12, 1 + (high - low) * 12 // 8).astype(int)
    axes.set_xticks(months * MONTH / YEAR, [f"{m // 12}-{m % 12 + 1:02}" for m in months])


def draw_members(
    axes: Axes,
    members: Sequence[Field],
    grid: Grid,
    areas: Floats,
    is_annual: bool,
    job: Job,
    baseline: Period | None = None,
) -> list[Entry]:
    """Their means over the `areas` of a grid, in one colour: a key could not tell dozens apart.

    With a `baseline`, each is drawn as the change from its own mean over those years.
    """
    if baseline and (short := [m.name for m in members if not steps_in(m.timeline, baseline)]):
        notice(f"not drawn, since they lack part of the baseline: {listing(short)}")
        members = [member for member in members if member.name not in short]
    on_grid = {member.grid: member for member in members}
    weights = {own: weights_over(member, grid, areas) for own, member in on_grid.items()}
    if absent := [member.name for member in members if weights[member.grid] is None]:
        notice(f"not drawn, since they lack much of the area: {listing(absent)}")
    pairs = [(one, own) for one in members if (own := weights[one.grid]) is not None]
    if not pairs:
        return []
    curves = [
        curve(member.timeline, anomalies(member.timeline, found.series, baseline), is_annual)
        for (member, _), found in zip(pairs, means(pairs, job), strict=True)
    ]
    points = [np.column_stack(one) for one in curves]
    lines = LineCollection(points, colors=GREY, linewidths=0.6, alpha=0.6, zorder=1)
    axes.add_collection(lines)
    axes.autoscale_view()
    how = "each from its own baseline" if baseline else "uncorrected"
    return [(lines, f"{len(curves)} member{'s' * (len(curves) > 1)}, {how}")]


def draw_observed(axes: Axes, x: Floats, y: Floats) -> Entry:
    """A black line."""
    return axes.plot(x, y, color="black", marker="." * (len(x) < 3), zorder=4)[0], "observations"

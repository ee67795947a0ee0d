"""Series against time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from climens.cf.timeline import MONTH, YEAR, Timeline
from climens.plots.averages import Floats
from climens.plots.style import GREY

Entry = tuple[Artist, str]


def whole_years(timeline: Timeline) -> tuple[Floats, Floats]:
    """The years that have all their steps, and the first step of each."""
    years, first, counts = np.unique(timeline.years, return_index=True, return_counts=True)
    return years[counts == timeline.per_year], first[counts == timeline.per_year]


def curve(timeline: Timeline, values: Floats, is_annual: bool = False) -> tuple[Floats, Floats]:
    """Years, and `values` (..., steps) with NaN put in where steps are absent.

    Annual means are of whole years, whose steps count equally.
    """
    if is_annual:
        x, first = whole_years(timeline)
        values = values[..., first[:, None] + np.arange(timeline.per_year)].mean(axis=-1)
        gaps = np.flatnonzero(np.diff(x) > max(1, timeline.step // YEAR)) + 1
    else:
        x = (timeline.keys + timeline.span / 2) / YEAR
        gaps = np.array([run.start for run in timeline.runs()[1:]], np.intp)
    return np.insert(x.astype(float), gaps, np.nan), np.insert(values, gaps, np.nan, axis=-1)


def label_years(axes: Axes) -> None:
    """Mark the horizontal axis in years, or in months if it is short."""
    axes.margins(x=0.01)
    low, high = axes.get_xlim()
    if high - low >= 3:
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10], integer=True))
        return
    months = np.arange(np.ceil(low * 12), high * 12, 1 + (high - low) * 12 // 8).astype(int)
    axes.set_xticks(months * MONTH / YEAR, [f"{m // 12}-{m % 12 + 1:02}" for m in months])


def draw_members(axes: Axes, curves: Sequence[tuple[Floats, Floats]]) -> Entry:
    """Thin lines of one colour, since a legend could not tell dozens apart."""
    points = [np.column_stack(one) for one in curves]
    lines = LineCollection(points, colors=GREY, linewidths=0.6, alpha=0.6, zorder=1)
    axes.add_collection(lines)
    axes.autoscale_view()
    return lines, f"{len(curves)} member{'s' * (len(curves) > 1)}, uncorrected"


def draw_observed(axes: Axes, x: Floats, y: Floats) -> Entry:
    """A black line."""
    return axes.plot(x, y, color="black", marker="." * (len(x) < 3), zorder=4)[0], "observations"

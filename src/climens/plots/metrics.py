"""Panels of metrics by period and by prediction or method."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from climens.plots.averages import Floats
from climens.plots.bars import BAR_ROOM, colour_bar
from climens.plots.page import Page, shortened, text_width
from climens.plots.style import (
    COLOURS,
    FLOOR_STYLE,
    GREY,
    MARKERS,
    change_scale,
    scale_of,
    with_units,
)
from climens.runtime.job import spans
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.metrics import METRICS
from climens.scores.names import TITLES

Indices = NDArray[np.intp]

SKILL_SPAN = (-0.1, 0.1)
"""The least that an axis of skill shows."""
_COLUMNS = 3
_INITIALS = ("mse", "rmse", "mae", "ssim", "crps")
_AIM: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}
_LABEL_ROOM, _LABEL_SIZE = 0.4, 7


class MetricChart(NamedTuple):
    """`values` and `floor` are (names, periods), and `bounds` (2, names, periods).

    The axis always holds `span`, so that a slight difference looks slight. `aim` is marked.
    """

    label: str
    values: Floats
    aim: float | None = None
    span: tuple[float, ...] = (0.0,)
    bounds: Floats | None = None
    floor: Floats | None = None

    def of(self, rows: Indices) -> MetricChart:
        """The chart of some names, in the order given."""
        bounds, floor = (None if a is None else a[..., rows, :] for a in (self.bounds, self.floor))
        return self._replace(values=self.values[rows], bounds=bounds, floor=floor)


def metric_label(metric: str, units: str) -> str:
    """Such as `RMSE (°C)`."""
    words = [word.upper() if word in _INITIALS else word for word in metric.split("_")]
    text = TITLES[metric] if metric in CLIMATE_METRICS else " ".join(words)
    return with_units(text[0].upper() + text[1:], units.replace("/(10 year)", ""))


def metric_chart(metric: str, units: str, values: Floats, interval: float) -> MetricChart:
    """Errors are drawn from 0, and shares and correlations from 0 to 1."""
    name, label = metric.removeprefix("area_"), metric_label(metric, units)
    if name.endswith("coverage"):
        return MetricChart(label, values, interval, (0, 1))
    is_share = name in METRICS and METRICS[name].perfect == 1
    return MetricChart(label, values, 0.0 if name == "bias" else None, (0, 1) if is_share else (0,))


def best_first(charts: Sequence[MetricChart]) -> tuple[Indices, str]:
    """The order of the names by the first metric that has a best end, and that metric's label."""
    known = [chart for chart in charts if np.isfinite(chart.values[:, -1]).any()] or charts
    chart = next((chart for chart in known if chart.aim is None), known[0])
    perfect = chart.span[-1] if chart.aim is None else chart.aim
    label = chart.label.partition(" (")[0]
    label = label[0].lower() + label[1:] if label[1:2].islower() else label
    return np.argsort(np.abs(chart.values[:, -1] - perfect), kind="stable"), label


def draw_ranked(
    page: Page,
    names: Sequence[str],
    charts: Sequence[MetricChart],
    order: Indices,
) -> None:
    """The whole period, as a dot for each name in the given order. Empty charts are left out."""
    charts = [chart.of(order) for chart in charts if np.isfinite(chart.values[order, -1]).any()]
    columns, rows, floor = _columns(len(charts)), np.arange(len(order)), None
    for span in spans(len(charts), columns):
        titles = [chart.label for chart in charts[span]]
        row = page.named_row(titles, [names[k] for k in order], columns=columns, below=0.3)
        for axes, chart in zip(row, charts[span], strict=True):
            if chart.aim is not None:
                axes.axvline(chart.aim, **_AIM)
            if chart.floor is not None and np.isfinite(chart.floor).any():
                floor = axes.hlines(rows, 0, chart.floor[:, -1], **FLOOR_STYLE)
            if chart.bounds is not None:
                low, high = chart.bounds[..., -1]
                axes.hlines(rows, low, high, colors=COLOURS[0])
            axes.plot(chart.values[:, -1], rows, "o", color=COLOURS[0], markersize=4.5)
            axes.update_datalim([(end, 0) for end in chart.span])
            axes.autoscale(axis="x")
    if floor:
        page.top += 0.05
        page.legend([(floor, "the error that sampling alone would give to a perfect model")])


def _columns(count: int) -> int:
    return 2 if count in (1, 2, 4) else _COLUMNS


def draw_by_period(
    page: Page,
    names: Sequence[str],
    periods: Sequence[str],
    charts: Sequence[MetricChart],
    order: Indices,
) -> None:
    """A line for each name, or a heat map if the names are too many. The period `all` is last."""
    names = [names[k] for k in order]
    charts = [chart.of(order) for chart in charts if np.isfinite(chart.values).any()]
    columns, is_lines = _columns(len(charts)), order.max() < len(COLOURS)
    are_years = not any(letter.isalpha() for period in periods[:-1] for letter in period)
    below = _LABEL_ROOM + 0.12 * any(" " in period for period in periods)
    if not are_years and len(periods) > 6:  # seasons cannot be counted off, so each needs its label
        columns = 2 if len(periods) <= 12 else 1
    handles: dict[int, Line2D] = {}
    for span in spans(len(charts), columns):
        titles = [chart.label for chart in charts[span]]
        if is_lines:
            row = page.row(titles, 1.6, columns=columns, left=0.5, gap=0.6, below=below)
        else:
            row = page.named_row(titles, names, columns=columns, below=below + BAR_ROOM)
        for axes, chart in zip(row, charts[span], strict=True):
            if is_lines:
                handles |= _lines(axes, chart, order, "-" if are_years else "")
            else:
                _heat_map(page, axes, chart, below)
            _label_periods(axes, periods, page.box(axes).width)
    if handles:
        page.top += 0.1
        page.legend([(line, shortened(names[k])) for k, line in sorted(handles.items())])


def _lines(axes: Axes, chart: MetricChart, order: Indices, dashes: str) -> dict[int, Line2D]:
    """A name's colour goes by its place in the file, so that it is the same in every panel."""
    count, periods = chart.values.shape
    if chart.aim is not None:
        axes.axhline(chart.aim, **_AIM)
    lines = {}
    for k in np.flatnonzero(np.isfinite(chart.values).any(axis=1)).tolist():
        colour, marker = COLOURS[order[k]], MARKERS[order[k]]
        x = np.arange(periods) + (chart.bounds is not None) * 0.4 * ((k + 0.5) / count - 0.5)
        if chart.bounds is not None:
            axes.vlines(x, chart.bounds[0, k], chart.bounds[1, k], colors=colour, linewidth=0.9)
        apart = [np.insert(a, periods - 1, np.nan) for a in (x, chart.values[k])]
        size = 3.5 if periods < 25 else 2
        (lines[k],) = axes.plot(*apart, color=colour, marker=marker, ms=size, linestyle=dashes)
    axes.update_datalim([(0, end) for end in chart.span])
    axes.autoscale(axis="y")
    return lines


def _heat_map(page: Page, axes: Axes, chart: MetricChart, drop: float) -> None:
    known = np.r_[chart.span, chart.values[np.isfinite(chart.values)]]
    scale = scale_of(known, limits=(known.min(), known.max() or 1))
    if chart.aim is not None:
        scale = change_scale(chart.values - chart.aim)
        scale = scale._replace(low=scale.low + chart.aim, high=scale.high + chart.aim)
    axes.imshow(chart.values, aspect="auto", interpolation="nearest", **scale.keywords)
    axes.axvline(chart.values.shape[1] - 1.5, color="white", linewidth=2)
    colour_bar(page, [axes], drop, scale, chart.label)


def _label_periods(axes: Axes, periods: Sequence[str], width: float) -> None:
    lines = [period.replace("-", "-\n", 1).replace(" ", "\n").split("\n") for period in periods]
    needed = text_width((line for label in lines for line in label), _LABEL_SIZE) + 0.04
    every, last = int(np.ceil(needed * len(periods) / width)), len(periods) - 1
    shown = [*range(0, max(1, last - every + 1), every), last]
    axes.set_xticks(shown, ["\n".join(lines[k]) for k in shown], size=_LABEL_SIZE)
    axes.set_xlim(-0.5, last + 0.5)

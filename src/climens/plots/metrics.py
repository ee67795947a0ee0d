"""Panels of metrics by period and by prediction or method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from climens.plots.averages import Floats
from climens.plots.bars import BAR_ROOM, colour_bar
from climens.plots.page import Page, shortened, text_width
from climens.plots.style import COLOURS, GREY, MARKERS, change_scale, scale_of, with_units
from climens.runtime.job import spans

_COLUMNS = 3
_LABEL_ROOM, _LABEL_SIZE = 0.4, 7


class MetricChart(NamedTuple):
    """`values` are (names, periods), and `bounds` (2, names, periods). `aim` is the ideal value."""

    label: str
    values: Floats
    aim: float | None = None
    bounds: Floats | None = None


def metric_label(metric: str, units: str) -> str:
    """Such as `RMSE (°C)`."""
    is_word = metric == "bias" or "coverage" in metric
    return with_units(metric.replace("_", " ").capitalize() if is_word else metric.upper(), units)


def aim_of(metric: str, interval: float) -> float | None:
    """The ideal value of a metric that can miss it on both sides."""
    return interval if "coverage" in metric else 0.0 if metric == "bias" else None


def draw_metrics(
    page: Page, names: Sequence[str], periods: Sequence[str], metrics: Sequence[MetricChart]
) -> None:
    """Lines over the periods; a heat map if names are too many; dots if there is one period.

    The last period is the whole. A metric with no value is left out, as is a name with none.
    """
    metrics = [metric for metric in metrics if np.isfinite(metric.values).any()]
    columns = 2 if len(metrics) in (1, 2, 4) else _COLUMNS
    is_lines = len(periods) > 2 and len(names) <= len(COLOURS)
    handles: dict[str, Line2D] = {}
    for span in spans(len(metrics), columns):
        titles = [metric.label for metric in metrics[span]]
        if is_lines:
            row = page.row(titles, 1.6, columns=columns, left=0.5, gap=0.6, below=_LABEL_ROOM)
        else:
            below = _LABEL_ROOM + BAR_ROOM * (len(periods) > 2)
            row = page.named_row(titles, names, columns=columns, below=below)
        for axes, metric in zip(row, metrics[span], strict=True):
            if is_lines:
                _lines(axes, metric)
                handles |= {str(line.get_gid()): line for line in axes.lines if line.get_gid()}
            elif len(periods) > 2:
                _heat_map(page, axes, metric)
            else:
                _dots(axes, metric)
            if len(periods) > 2:
                _label_periods(axes, periods, page.box(axes).width)
    if handles:
        page.top += 0.05
        page.legend([(line, shortened(names[int(k)])) for k, line in sorted(handles.items())])


def _lines(axes: Axes, metric: MetricChart) -> None:
    count, periods = metric.values.shape
    if metric.aim is not None:
        axes.axhline(metric.aim, color=GREY, linewidth=0.8, linestyle="--")
    for k in np.flatnonzero(np.isfinite(metric.values).any(axis=1)):
        x = np.arange(periods) + (metric.bounds is not None) * 0.4 * ((k + 0.5) / count - 0.5)
        if metric.bounds is not None:
            axes.vlines(
                x, metric.bounds[0, k], metric.bounds[1, k], colors=COLOURS[k], linewidth=0.9
            )
        apart = [np.insert(a, periods - 1, np.nan) for a in (x, metric.values[k])]
        size = 3.5 if periods < 25 else 2
        axes.plot(*apart, color=COLOURS[k], marker=MARKERS[k], markersize=size, gid=str(k))


def _dots(axes: Axes, metric: MetricChart) -> None:
    rows = np.arange(len(metric.values))
    if metric.aim is not None:
        axes.axvline(metric.aim, color=GREY, linewidth=0.8, linestyle="--")
    if metric.bounds is not None:
        axes.hlines(rows, metric.bounds[0, :, -1], metric.bounds[1, :, -1], colors=COLOURS[0])
    axes.plot(metric.values[:, -1], rows, "o", color=COLOURS[0], markersize=4.5)


def _heat_map(page: Page, axes: Axes, metric: MetricChart) -> None:
    scale = scale_of(metric.values)
    if metric.aim is not None:
        scale = change_scale(metric.values - metric.aim)
        scale = scale._replace(low=scale.low + metric.aim, high=scale.high + metric.aim)
    axes.imshow(metric.values, aspect="auto", interpolation="nearest", **scale.keywords)
    axes.axvline(metric.values.shape[1] - 1.5, color="white", linewidth=2)
    colour_bar(page, [axes], _LABEL_ROOM, scale, metric.label)


def _label_periods(axes: Axes, periods: Sequence[str], width: float) -> None:
    lines = [period.replace("-", "-\n", 1).split("\n") for period in periods]
    needed = text_width((line for label in lines for line in label), _LABEL_SIZE) + 0.04
    every, last = int(np.ceil(needed * len(periods) / width)), len(periods) - 1
    shown = [*range(0, max(1, last - every + 1), every), last]
    axes.set_xticks(shown, ["\n".join(lines[k]) for k in shown], size=_LABEL_SIZE)
    axes.set_xlim(-0.5, last + 0.5)

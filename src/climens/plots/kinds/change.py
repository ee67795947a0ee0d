"""A change: maps by scenario and period, hatched where the sign is uncertain, and area ranges."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from climens.cf.grid_reading import read_grid
from climens.ensemble.change.seasons import WHOLE_YEAR
from climens.ensemble.change.table import DIMS, ChangeTable, read_change
from climens.plots.averages import Floats
from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page, shortened
from climens.plots.request import FigureRequest
from climens.plots.style import (
    COLOURS,
    GREY,
    HATCHING,
    MARKERS,
    change_scale,
    period_text,
    scenario_text,
    with_units,
)
from climens.runtime.errors import UsageError
from climens.runtime.job import Job, spans
from climens.runtime.lists import names
from climens.runtime.messages import listing
from climens.storage.dataset import Array, text_attribute
from climens.storage.packing import packing_of
from climens.storage.stored import open_stored

_MOST_COLUMNS = 4
_SCENARIO_COLOURS = {
    "ssp119": COLOURS[5],
    "ssp126": COLOURS[0],
    "ssp245": COLOURS[4],
    "ssp370": COLOURS[1],
    "ssp585": "#7a1230",
}


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """The maps are of the first season chosen, and the ranges of all that are chosen."""
    table = read_change(request.path)
    chosen = _chosen(table, request.reading.select)
    scenarios, periods, (season, *_), _ = chosen
    label = with_units("change", table.units)
    with open_stored(request.path, "change") as dataset:
        name = f"{table.variable}_change"
        long_name = text_attribute(dataset[name], "long_name").rpartition(": ")[0]
        grid = read_grid(request.path, dataset, name, ignore=DIMS[:3])
        pairs = [(scenario, period) for scenario in scenarios for period in periods]
        job.require(32 * (len(pairs) + 2) * grid.size, "the maps")
        change, low, high = (
            [_read_map(dataset[name + end], (*pair, season)) for pair in pairs]
            for end in ("", "_low", "_high")
        )
    page.title(
        f"{long_name or table.variable}: change from {period_text(table.baseline)}",
        f"Best estimates and {100 * table.interval:g}% ranges",
    )
    if grid.lat is not None and grid.size > 1:  # other places are areas, with ranges of their own
        is_rain = table.units == "%" or table.baseline_units.startswith("mm")
        scale = change_scale(change, is_rain, request.colour_range)
        is_rising, is_falling = (np.greater(change, 0).any(), np.less(change, 0).any())
        if is_rising != is_falling and not request.colour_range:  # half of the scale would be idle
            scale = change_scale(change, is_rain, (0, scale.high) if is_rising else (scale.low, 0))
        layers = [
            Layer(_map_title(table, *pair), change[k], scale, label, (low[k] < 0) & (high[k] > 0))
            for k, pair in enumerate(pairs)
        ]
        page.section(_season_text(table.seasons[season]))
        draw_maps(page, grid, layers, _columns(len(periods) if periods[1:] else len(scenarios)))
        meaning = f"the sign is uncertain: the {100 * table.interval:g}% range includes zero"
        if any(np.any(layer.hatched) for layer in layers):
            page.legend([(Patch(hatch=HATCHING["hatch"], fill=False, linewidth=0.5), meaning)])
    _draw_ranges(page, table, chosen, label)


def _read_map(array: Array, at: tuple[int, ...]) -> Floats:
    return packing_of(array.attrs, array.dtype).unpack(array[at], copy=False).ravel()


def _columns(count: int) -> int:
    """As few rows as will do, and those equally full."""
    return -(-count // -(-count // _MOST_COLUMNS))


def _chosen(table: ChangeTable, select: Mapping[str, object]) -> list[list[int]]:
    """The entries along each of `DIMS`."""
    if unknown := set(select) - set(DIMS):
        raise UsageError(f"--select has {listing(sorted(unknown))}; expected {listing(DIMS)}")
    chosen = []
    for dim, labels in zip(DIMS, table.labels, strict=True):
        given = select.get(dim, labels)
        wanted = given if isinstance(given, list | tuple) else [str(given)]
        wanted = [one for text in wanted for one in ([text] if text in labels else names(text))]
        if not wanted or not set(wanted) <= set(labels):
            raise UsageError(f"--select has {dim}={given}; expected some of {listing(labels, 40)}")
        chosen.append([labels.index(one) for one in dict.fromkeys(wanted)])
    return chosen


def _season_text(season: str) -> str:
    return "Whole year" if season == WHOLE_YEAR else season


def _period_text(period: str) -> str:
    return f"{period[:-2]} °C of global warming" if period.endswith(" K") else period_text(period)


def _map_title(table: ChangeTable, scenario: int, period: int) -> str:
    count = table.members[scenario, period]
    runs = f"{count} run{'s' * int(count > 1)}" if count else "not reached"
    words = scenario_text(table.scenarios[scenario]), _period_text(table.periods[period])
    return f"{', '.join(filter(None, words))} ({runs})"


def _draw_ranges(page: Page, table: ChangeTable, chosen: Sequence[list[int]], label: str) -> None:
    """A panel for each period, all on one axis that includes zero. Scenarios stand side by side."""
    scenarios, periods, seasons, areas = chosen
    figures = table.figures[np.ix_(range(3), *chosen)]
    rows = ["Whole domain" if k == 0 else table.areas[k] for k in areas]
    headings = [f"Area means, {_season_text(table.seasons[k]).replace('W', 'w')}" for k in seasons]
    if len(areas) == 1:
        figures, headings = (
            figures.swapaxes(3, 4),
            [f"Mean over {rows[0]}" if areas[0] else "Mean over the whole domain"],
        )
        rows = [_season_text(table.seasons[k]) for k in seasons]
    ends = np.r_[0, figures[np.isfinite(figures)]]
    margin = 0.04 * np.ptp(ends) or 1
    has_colours = set(table.scenarios) <= set(_SCENARIO_COLOURS)
    columns, keys = _columns(len(periods)), dict[str, Artist]()
    for h, heading in enumerate(headings):
        page.section(heading)
        for span in spans(len(periods), columns):
            titles = [_period_text(table.periods[k]) for k in periods[span]]
            row = page.named_row(titles, rows, columns=columns, each=0.06 + 0.07 * len(scenarios))
            for p, axes in enumerate(row, span.start):
                axes.axvline(0, color=GREY, linewidth=0.8)
                for s, scenario in enumerate(table.scenarios[k] for k in scenarios):
                    change, low, high = figures[:, s, p, h]
                    y = np.arange(len(rows)) + 0.7 * ((s + 0.5) / len(scenarios) - 0.5)
                    colour = _SCENARIO_COLOURS[scenario] if has_colours else COLOURS[s % 8]
                    axes.hlines(y, low, high, colors=colour, linewidth=1.6)
                    (dots,) = axes.plot(change, y, MARKERS[s % 8], color=colour, markersize=4)
                    keys[shortened(scenario_text(scenario)) or "best estimate"] = dots
                axes.set(xlim=(ends.min() - margin, ends.max() + margin), xlabel=label)
    bar = Line2D([], [], color="black", linewidth=1.6), f"{100 * table.interval:g}% range"
    page.legend([*((dots, text) for text, dots in keys.items()), bar])

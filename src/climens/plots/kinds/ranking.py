"""A ranking: each data set's distance from the reference, by block, with its interval."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from climens.dbn.ranking import FLOOR_ERROR, read_ranking
from climens.plots.averages import Floats
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, FLOOR_STYLE, GREY
from climens.runtime.job import Job, spans

_TITLES = {
    "wasserstein": "Wasserstein distance per edge",
    "kl": "Kullback-Leibler divergence per edge (nats)",
    "coefficient": "Mean absolute difference of the coefficients",
}
_DRAWN = ("value", "lower", "upper", "spread", "floor")


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """For each metric, the rows are in the order of the first block, nearest at the top."""
    ranking = read_ranking(request.path)
    page.title(
        f"Distance from the network of {ranking.reference}",
        f"{request.path.name}. Each panel is a block of edges; rows are in the order of the first",
    )
    blocks = len(ranking.regions)
    columns = max(2, -(-blocks // -(-blocks // 4)))
    entries: dict[str, Artist] = {}
    for m, metric in enumerate(ranking.metrics):
        order = np.argsort(ranking.variables["rank"][:, 0, m], kind="stable")
        if len(order) > 1:  # the reference may be among them, at no distance from itself
            is_other = np.not_equal(ranking.datasets, ranking.reference)
            order = order[(is_other | (ranking.variables["value"][:, 0, m] > 0))[order]]
        page.section(_TITLES.get(metric, metric))
        names = [ranking.datasets[k] for k in order]
        for span in spans(blocks, columns):
            row = page.named_row(ranking.regions[span], names, columns=columns, below=0.3)
            for r, axes in enumerate(row, span.start):
                tables = (ranking.variables[name][order, r, m] for name in _DRAWN)
                entries |= _draw_block(axes, *tables)
    page.top += 0.1
    page.legend([(handle, label) for label, handle in entries.items()])


def _draw_block(
    axes: Axes, value: Floats, lower: Floats, upper: Floats, spread: Floats, floor: Floats
) -> dict[str, Artist]:
    """The axis starts at zero. A data set that has no floor had no replicates either."""
    rows, entries = np.arange(len(value)), dict[str, Artist]()
    has_floor, is_above = np.isfinite(floor), lower > floor * (1 + FLOOR_ERROR)
    for label, chosen, colour, filling in (
        ("can be told from a perfect model", is_above, COLOURS[0], COLOURS[0]),
        ("cannot be told from a perfect model", has_floor & ~is_above, COLOURS[0], "white"),
        ("distance", ~has_floor, "black", "black"),
    ):
        if chosen.any():
            x = np.where(chosen, value, np.nan)
            entries[label] = axes.plot(x, rows, "o", color=colour, mfc=filling, ms=5, zorder=4)[0]
    for label, chosen, colour in (
        ("95% interval", has_floor, COLOURS[0]),
        (
            "95% interval of the Monte Carlo error alone, without sampling noise",
            ~has_floor,
            "black",
        ),
    ):
        if chosen.any():
            ends = lower[chosen], upper[chosen]
            entries[label] = axes.hlines(rows[chosen], *ends, colors=colour, lw=1.2, zorder=3)
    if has_floor.any():
        ends = floor * (1 - FLOOR_ERROR), floor * (1 + FLOOR_ERROR)
        label = f"floor: a perfect model's distance, ±{FLOOR_ERROR:.0%}"
        entries[label] = axes.hlines(rows, *ends, **FLOOR_STYLE)
        axes.vlines(floor, rows - 0.3, rows + 0.3, colors=GREY, linewidth=0.8, zorder=1)
    if np.isfinite(spread).any():
        ends = np.maximum(value - spread, 0), value + spread
        bars = axes.hlines(rows, *ends, colors=COLOURS[4], linewidth=3.5, alpha=0.6, zorder=2)
        entries["±1 sd among the pooled runs"] = bars
    axes.set_xlim(0, 1.03 * axes.get_xlim()[1])
    return entries

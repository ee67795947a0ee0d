"""A posterior: edge probabilities by lag, the graph of likely edges, and the regimes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from climens.dbn.posterior import LIKELY, Floats, Posterior, read_posterior
from climens.plots.bars import BAR_ROOM, colour_bar
from climens.plots.graph import draw_graph
from climens.plots.page import (
    MARGIN,
    WIDTH,
    Page,
    label_columns,
    label_rows,
    panel_width,
    shortened,
    text_width,
)
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, TEXT_SIZE, Scale
from climens.plots.timelines import curve, label_years
from climens.runtime.job import Job, spans

_PROBABILITY = Scale("Blues", 0.0, 1.0)
_GAP, _LEAST_CELL, _LARGEST_CELL = 0.15, 0.09, 0.35


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """Each regime gets its own heat maps and graph."""
    posterior = read_posterior(request.path)
    names, settings = [shortened(name) for name in posterior.names], posterior.settings
    steps = posterior.timeline
    season = "" if settings["season"] == "all" else f", {settings['season']}"
    page.title(
        f"Network of {request.path.stem}",
        f"{steps.label(0)} to {steps.label(-1)}{season}; lags are in {settings['step']} steps",
    )
    if posterior.regimes > 1:
        _weights(page, posterior)
    if len(posterior.criterion) > 1:
        _criterion(page, posterior.criterion)
    for k, probability in enumerate(posterior.variables["edge_probability"]):
        regime = f"Regime {k + 1}. " * (posterior.regimes > 1)
        page.section(f"{regime}Probability that the parent (column) predicts the child (row)")
        _heat_maps(page, names, probability)
        page.section(f"{regime}Edges with probability above {LIKELY}")
        draw_graph(page, names, probability, posterior.variables["coefficient_mean"][k])


def _heat_maps(page: Page, names: Sequence[str], probability: Floats) -> None:
    count, lags = len(names), probability.shape[2]
    room = WIDTH - 2 * MARGIN - text_width(names, 6)
    most = int(np.clip(room // (count * _LEAST_CELL + _GAP), 1, 6))
    columns = -(-lags // -(-lags // most))
    cell = panel_width(columns, text_width(names) + 0.1, _GAP) / count
    size = min(TEXT_SIZE, 60 * cell)
    label_room = text_width(names, size) + 0.1
    columns = max(columns, int(room / (count * _LARGEST_CELL + _GAP)))
    side = panel_width(columns, label_room, _GAP)
    for span in spans(lags, columns):
        titles = [f"Lag {lag + 1}" for lag in range(lags)[span]]
        row = page.row(titles, side, columns=columns, left=label_room, gap=_GAP, below=label_room)
        for lag, axes in enumerate(row, span.start):
            shown = probability[..., lag]
            axes.imshow(shown, aspect="auto", interpolation="nearest", **_PROBABILITY.keywords)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(True)
            label_columns(axes, names, size)
        label_rows(row[0], names, size)
    colour_bar(page, row[:1], label_room + 0.08, _PROBABILITY, "edge probability")
    page.top += BAR_ROOM + 0.05


def _weights(page: Page, posterior: Posterior) -> None:
    (axes,) = page.row(["Weight of each regime"], 1.3, below=0.35)
    x, weights = curve(posterior.timeline, posterior.regime_weight)
    colours = [COLOURS[k % len(COLOURS)] for k in range(posterior.regimes)]
    bands = axes.stackplot(x, weights, colors=colours, linewidth=0, alpha=0.8)
    axes.set(ylim=(0, 1), ylabel="weight")
    label_years(axes)
    page.legend([(band, f"regime {k}") for k, band in enumerate(bands, 1)])


def _criterion(page: Page, criterion: dict[int, float]) -> None:
    (axes,) = page.row(["Description length; the least is chosen"], 1.2, columns=3)
    axes.plot(list(criterion), list(criterion.values()), "o-", color=COLOURS[0])
    axes.set(xlabel="number of regimes", ylabel="nats")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))

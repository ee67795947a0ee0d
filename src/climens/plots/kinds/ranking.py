"""A ranking: each data set's distance from the reference, by block, with its interval."""

import numpy as np
from matplotlib.artist import Artist

from climens.dbn.ranking import read_ranking
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY
from climens.runtime.job import Job, spans

_TITLES = {
    "wasserstein": "Wasserstein distance per edge",
    "kl": "Kullback-Leibler divergence per edge (nats)",
}


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """For each metric, the rows are in the order of the first block, nearest at the top."""
    ranking = read_ranking(request.path)
    page.title(
        f"Distance from the network of {ranking.reference}",
        f"{request.path.name}. Each panel is a block of edges; rows are in the order of the first",
    )
    blocks, rows = len(ranking.regions), np.arange(len(ranking.datasets))
    columns = max(2, -(-blocks // -(-blocks // 4)))
    entries: dict[str, Artist] = {}
    for m, metric in enumerate(ranking.metrics):
        order = np.argsort(ranking.variables["rank"][:, 0, m], kind="stable")
        value, lower, upper, spread = (
            ranking.variables[name][order, :, m].T for name in ("value", "lower", "upper", "spread")
        )
        page.section(_TITLES.get(metric, metric))
        names = [ranking.datasets[k] for k in order]
        for span in spans(blocks, columns):
            row = page.named_row(ranking.regions[span], names, columns=columns, below=0.3)
            for r, axes in enumerate(row, span.start):
                entries["distance"] = axes.plot(value[r], rows, "o", color=COLOURS[0])[0]
                bars = axes.hlines(rows, lower[r], upper[r], colors="black", linewidth=1, zorder=3)
                entries["95% Monte Carlo interval"] = bars
                if np.isfinite(spread[r]).any():
                    ends = np.maximum(value[r] - spread[r], 0), value[r] + spread[r]
                    bars = axes.hlines(rows, *ends, colors=GREY, linewidth=4, alpha=0.4, zorder=1)
                    entries["±1 sd among the pooled runs"] = bars
                axes.set_xlim(0, 1.03 * axes.get_xlim()[1])
    page.top += 0.1
    page.legend([(handle, label) for label, handle in entries.items()])

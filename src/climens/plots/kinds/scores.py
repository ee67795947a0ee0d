"""Scores: metrics by period, maps of the error and of its difference, and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from climens.cf.quantities import MM_PER_DAY
from climens.plots.maps import Layer, draw_maps
from climens.plots.metrics import MetricChart, aim_of, draw_metrics, metric_label
from climens.plots.page import Page, shortened
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY, change_scale, scale_of
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.scores.file import read_maps, read_scores
from climens.scores.metrics import metric_units
from climens.scores.result import Scores
from climens.storage.stored import open_stored

_MAPPED = ("rmse", "mae", "mse", "crps", "ssim", "coverage")


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """The maps are of the first two predictions, or of those in `compare`."""
    scores = read_scores(request.path)
    names, chosen = scores.predictions, list(dict.fromkeys(request.compare))
    if len(chosen) > 2 or not set(chosen) <= set(names):
        raise UsageError(
            f"--compare is {','.join(chosen)}; expected one or two of {listing(names, 40)}"
        )
    rows = [names.index(name) for name in chosen or names[:2]]
    page.title(f"Scores: {scores.variable}", f"{request.path.name}, {scores.timeline}")
    labels = {m: metric_label(m, metric_units(m, scores.units)) for m in scores.metrics}
    metrics = [
        MetricChart(labels[metric], scores.values[..., k], aim_of(metric, scores.interval))
        for k, metric in enumerate(scores.metrics)
    ]
    draw_metrics(page, names, scores.periods, metrics)
    with open_stored(request.path, "scores") as dataset:
        job.require(20 * (len(names) + 8) * dataset["sample_size_map"].size, "the maps")
    known = [
        m for k, m in enumerate(scores.metrics) if np.isfinite(scores.values[rows, -1, k]).any()
    ]
    for metric in [*[m for m in _MAPPED if m in known][:1], *({"bias"} & set(known))]:
        _maps(page, request, scores, metric, labels[metric], rows)
    calibrated = np.flatnonzero(np.nansum(scores.pit, axis=1) > 0).tolist()
    if calibrated:
        _calibration(page, scores, calibrated)


def _maps(
    page: Page, request: FigureRequest, scores: Scores, metric: str, label: str, rows: Sequence[int]
) -> None:
    grid, maps = read_maps(request.path, metric)
    maps, names = maps[rows], [shortened(scores.predictions[row]) for row in rows]
    is_rain = metric == "bias" and scores.units == MM_PER_DAY
    scale = change_scale(maps, is_rain) if metric == "bias" else scale_of(maps)
    layers = [Layer(name, values, scale, label) for name, values in zip(names, maps, strict=True)]
    if len(rows) == 2:
        change = maps[0] - maps[1]
        title = f"{names[0]} minus {names[1]}"
        layers += [Layer(title, change, change_scale(change, is_rain), label)]
    page.section(f"{label} over all steps")
    draw_maps(page, grid, layers)


def _calibration(page: Page, scores: Scores, rows: Sequence[int]) -> None:
    page.section("Calibration")
    titles = ["Where the observations fall in the prediction", "Coverage of central intervals"]
    histogram, coverage = page.row(titles, 2.2, below=0.55)
    bins = scores.pit.shape[1]
    edges, inner = np.linspace(0, 1, bins + 1), np.arange(bins // 2, -1, -1)
    ideal = histogram.axhline(1, color=GREY, linewidth=0.8, linestyle="--")
    coverage.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    entries = []
    is_crowded = len(scores.predictions) > len(COLOURS)
    for k, row in enumerate(rows):
        order = k if is_crowded else row  # else as in the panels above
        dashes = ("-", "-.", ":")[order // len(COLOURS) % 3]
        style: dict[str, Any] = {"color": COLOURS[order % len(COLOURS)], "linestyle": dashes}
        histogram.stairs(scores.pit[row] * bins, edges, baseline=None, linewidth=1.4, **style)
        below = np.r_[0, np.cumsum(scores.pit[row])]
        (line,) = coverage.plot(1 - 2 * edges[inner], below[bins - inner] - below[inner], **style)
        entries.append((line, shortened(scores.predictions[row])))
    histogram.set(xlabel="probability integral transform", ylabel="density", xlim=(0, 1))
    histogram.set_ylim(0, max(1.5, histogram.get_ylim()[1]))
    coverage.set(xlabel="stated", ylabel="observed", xlim=(0, 1), ylim=(0, 1))
    page.legend([*entries, (ideal, "calibrated")])

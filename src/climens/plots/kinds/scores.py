"""Scores: metrics by period, maps of the error and of its difference, and calibration."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from climens.cf.quantities import MM_PER_DAY
from climens.plots.maps import Layer, draw_maps
from climens.plots.metrics import (
    SKILL_SPAN,
    MetricChart,
    best_first,
    draw_by_period,
    draw_ranked,
    metric_chart,
    metric_label,
)
from climens.plots.page import Page, shortened
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY, Limits, change_scale, scale_of, with_units
from climens.runtime import lists
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.file import read_maps, read_scores
from climens.scores.metrics import Floats
from climens.scores.names import score_units
from climens.scores.result import Scores
from climens.storage.stored import open_stored

_MAPPED = ("rmse", "mae", "mse", "crps", "ssim", "correlation", "coverage")
_UNSIGNED = ("cycle_error", "spatial_error", "roughness_error")
"""The other climate metrics are mapped as prediction minus observed."""
_MOST_CLIMATE_MAPS = 3
_LEAST_DIFFERENCE = 0.1  # of the errors themselves, for the colours of their difference


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """The maps are of the first two predictions, or of those in `compare`."""
    scores = read_scores(request.path)
    names, chosen = scores.predictions, list(dict.fromkeys(request.compare))
    if len(chosen) > 2 or not set(chosen) <= set(names):
        raise UsageError(
            f"--compare is {','.join(chosen)}; expected one or two of {listing(names, 40)}"
        )
    rows = [names.index(name) for name in chosen or names[:2]]
    select = dict(request.reading.select)
    area = str(select.pop("area", "all"))
    if select or area not in scores.areas:
        raise UsageError(f"expected --select area=NAME, with one of {listing(scores.areas, 40)}")
    where = "" if area == "all" else f" in {area}"
    page.title(f"Scores: {scores.variable}{where}", f"{request.path.name}, {scores.timeline}")
    tables = {key: table[:, scores.areas.index(area)] for key, table in scores.tables.items()}
    _tables(page, scores, tables)

    with open_stored(request.path, "scores") as dataset:
        job.require(20 * (len(names) + 8) * dataset["sample_size_map"].size, "the maps")
    for k, metric in enumerate(_mapped_metrics(scores, rows, request.reading.var)):
        _maps(page, request, scores, metric, rows, None if k else request.colour_range)
    calibrated = np.flatnonzero(np.nansum(scores.pit, axis=1) > 0).tolist()
    if calibrated and not where:
        _calibration(page, scores, calibrated)


def _tables(page: Page, scores: Scores, tables: Mapping[str, Floats]) -> None:
    """`tables` are (predictions, periods, metrics). All panels list the predictions alike."""
    names, charts = scores.predictions, []
    for k, metric in enumerate(scores.metrics):
        units = score_units(metric, scores.units)
        chart = metric_chart(metric, units, tables["value"][..., k], scores.interval)
        charts.append(chart._replace(floor=tables["floor"][..., k]) if "floor" in tables else chart)
    order, leading = best_first(charts)
    page.section(f"All steps, best first by {leading}" if names[1:] else "All steps")
    draw_ranked(page, names, charts, order)
    if "skill" in tables:
        ends = np.stack([tables["low"], tables["high"]]) if "low" in tables else None
        skills = [
            MetricChart(
                metric_label(metric, ""), tables["skill"][..., k], 0.0, SKILL_SPAN
            )._replace(bounds=None if ends is None else ends[..., k])
            for k, metric in enumerate(scores.metrics)
        ]
        intervals = ", with 95% intervals" * bool(ends is not None and np.isfinite(ends).any())
        page.section(f"Skill over {shortened(scores.rival)}{intervals}; 1 is perfect")
        draw_ranked(page, names, skills, order[order != names.index(scores.rival)])
    if len(scores.periods) > 2:
        page.section("By period")
        draw_by_period(page, names, scores.periods, charts, order)


def _mapped_metrics(scores: Scores, rows: Sequence[int], wanted: str | None) -> Sequence[str]:
    if wanted:
        if not set(lists.names(wanted)) <= set(scores.metrics):
            raise UsageError(f"--var is {wanted}; expected some of {listing(scores.metrics, 40)}")
        return lists.names(wanted)
    has_value = np.isfinite(scores.values[rows, -1]).any(axis=0)
    known = list(compress(scores.metrics, np.ravel(has_value)))
    of_climate = [metric for metric in known if metric in CLIMATE_METRICS][:_MOST_CLIMATE_MAPS]
    return [*[m for m in _MAPPED if m in known][:1], *({"bias"} & set(known)), *of_climate]


def _maps(
    page: Page,
    request: FigureRequest,
    scores: Scores,
    metric: str,
    rows: Sequence[int],
    limits: Limits,
) -> None:
    grid, maps = read_maps(request.path, metric)
    maps, names = maps[rows], [shortened(scores.predictions[row]) for row in rows]
    label = metric_label(metric, score_units(metric, scores.units))
    page.section(f"{label} over all steps")
    if metric in CLIMATE_METRICS:
        label = with_units(metric, score_units(metric, scores.units).replace("(10 year)", "decade"))
    is_signed = metric == "bias" or (metric in CLIMATE_METRICS and metric not in _UNSIGNED)
    is_rain = is_signed and scores.units == MM_PER_DAY and metric != "dry_spell_error"
    scale = change_scale(maps, is_rain, limits) if is_signed else scale_of(maps, limits=limits)
    layers = [Layer(name, values, scale, label) for name, values in zip(names, maps, strict=True)]
    if len(rows) == 2:
        change, title = maps[0] - maps[1], f"{names[0]} minus {names[1]}"
        reach = max(change_scale(change).high, _LEAST_DIFFERENCE * abs(scale.high))
        layers += [Layer(title, change, change_scale(change, is_rain, (-reach, reach)), label)]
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

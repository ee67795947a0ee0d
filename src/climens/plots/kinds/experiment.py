"""A perfect-model experiment: each method's scores, and their differences from the first's."""

import numpy as np

from climens.ensemble.validation.experiment import CONFIDENCE, read_experiment
from climens.plots.metrics import MetricChart, best_first, draw_by_period, draw_ranked, metric_chart
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import period_text
from climens.runtime.job import Job

_LEAST_DIFFERENCE = 0.05  # of the scores themselves, for the axis of their differences


def _least_span(chart: MetricChart) -> tuple[float, float]:
    reach = _LEAST_DIFFERENCE * np.nanmax(np.abs(chart.values[:, -1]), initial=0)
    return -reach, reach


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """The methods have one order and one set of colours throughout."""
    found = read_experiment(request.path)
    methods, periods = found.methods, found.periods
    what = f"change of {found.variable} from {period_text(found.baseline)}"
    left_out = ", with its family left out" * bool(found.families)
    page.title(
        f"Perfect-model experiment: {what if found.baseline else found.variable}",
        f"{request.path.name}, means over {len(found.folds)} members, each in turn as the truth"
        + left_out,
    )
    charts = [
        metric_chart(metric, found.units_of(metric), found.means[..., k], found.interval)
        for k, metric in enumerate(found.metrics)
    ]
    order, leading = best_first(charts)
    page.section(f"The whole test period, best first by {leading}")
    draw_ranked(page, methods, charts, order)
    values = found.differences()
    differences = [
        MetricChart(chart.label, values[0, ..., k], 0.0, _least_span(chart), values[1:, ..., k])
        for k, chart in enumerate(charts)
    ]
    if len(methods) > 1:
        page.section(f"Each method minus {methods[0]}, with {CONFIDENCE:.0%} intervals")
        draw_ranked(page, methods, differences, order[order > 0])
    if len(periods) > 2 or periods[0].isupper():
        page.section("By period")
        draw_by_period(page, methods, periods, charts, order)
        if len(methods) > 1:
            page.section(f"By period, minus {methods[0]}")
            draw_by_period(page, methods, periods, differences, order[order > 0])

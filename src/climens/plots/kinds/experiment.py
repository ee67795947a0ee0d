"""A perfect-model experiment: each method's scores, and their differences from the first's."""

import numpy as np

from climens.ensemble.validation.experiment import CONFIDENCE, read_experiment
from climens.plots.metrics import MetricChart, aim_of, draw_metrics, metric_label
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.runtime.job import Job


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """A method has the same colour in both halves."""
    found = read_experiment(request.path)
    page.title(
        f"Perfect-model experiment: {found.variable}",
        f"{request.path.name}, means over {len(found.folds)} members, each in turn as the truth",
    )
    labels = [metric_label(metric, found.units_of(metric)) for metric in found.metrics]
    metrics = [
        MetricChart(labels[k], found.means[..., k], aim_of(metric, found.interval))
        for k, metric in enumerate(found.metrics)
    ]
    draw_metrics(page, found.methods, found.periods, metrics)
    if len(found.methods) > 1:
        page.section(f"Each method minus {found.methods[0]}, with {CONFIDENCE:.0%} intervals")
        differences = found.differences()
        differences[:, 0] = np.nan
        metrics = [
            MetricChart(label, differences[0, ..., k], 0.0, differences[1:, ..., k])
            for k, label in enumerate(labels)
        ]
        draw_metrics(page, found.methods, found.periods, metrics)

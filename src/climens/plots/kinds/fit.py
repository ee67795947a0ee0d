"""A fit: the observations that it learned from, beside its members, and any held-out skill."""

import numpy as np

from climens.cf.geometry import area_weights
from climens.ensemble.fit_file import StoredFit, read_fit
from climens.plots.averages import means
from climens.plots.maps import Layer, draw_maps
from climens.plots.metrics import SKILL_SPAN, MetricChart, best_first, draw_ranked, metric_chart
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import COLOURS, GREY, level_scale, with_units
from climens.plots.timelines import (
    area_axes,
    curve,
    draw_members,
    draw_observed,
    label_years,
)
from climens.runtime.job import Job


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """Only the cells that will be projected count."""
    fit = read_fit(request.path)
    obs, quantity, steps = fit.obs, fit.header.variable, fit.obs.timeline
    label = with_units(quantity.name, quantity.working)
    page.title(
        f"Fit of {fit.header.method_name}: {quantity.long_name}",
        f"{request.path.name}, {len(fit.member_names)} members, trained on {steps}",
    )
    areas = area_weights(obs.grid) * fit.observed
    (observed,) = means([(obs, areas.astype(np.float32))], job, [slice(0, len(steps))])
    average = np.where(fit.observed, observed.maps[0], np.nan)
    scale = level_scale(average, fit.distribution.is_proportional, request.colour_range)
    draw_maps(page, obs.grid, [Layer("Observed mean of the training steps", average, scale, label)])

    axes, is_annual = area_axes(page, obs.grid, steps, label)
    entries = [
        draw_observed(axes, *curve(steps, observed.series, is_annual)),
        *draw_members(axes, fit.members, obs.grid, areas, is_annual, job),
    ]
    label_years(axes)
    page.legend(entries)
    if "beta" in fit.parameters:
        names = [member.name for member in fit.members]
        (axes,) = page.named_row(["Coefficient of each member's spatial mean"], names)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.plot(fit.parameters["beta"], np.arange(len(names)), "o", color=COLOURS[0])
    if "holdout_scores" in fit.parameters:
        _holdout(page, fit)


def _holdout(page: Page, fit: StoredFit) -> None:
    from climens.ensemble.validation.holdout import METRICS
    from climens.scores.metrics import metric_units

    page.section(f"Skill on {fit.parameters['holdout_period']}, trained on the years before")
    units, scores = fit.header.variable.working, fit.parameters["holdout_scores"]
    charts = [
        metric_chart(name, metric_units(name, units), scores[:, [k]], 0.95)
        for k, name in enumerate(METRICS)
    ]
    methods = list(fit.parameters["holdout_methods"])
    draw_ranked(page, methods, charts, best_first(charts)[0])
    if "holdout_skill_low" in fit.parameters:
        skill = np.reshape(
            [fit.parameters[f"holdout_skill{end}"] for end in ("", "_low", "_high")], (3, 1, 1)
        )
        label = "Skill in CRPS over the climatology, with its 95% interval"
        chart = MetricChart(label, skill[0], 0.0, SKILL_SPAN, skill[1:])
        draw_ranked(page, methods, [chart], np.arange(1))

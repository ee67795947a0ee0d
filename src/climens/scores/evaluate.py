"""The evaluation of predictions against observations."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from climens.cf.grids import parse_region
from climens.cf.timeline import parse_period
from climens.fields.field import Field
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.fields.members import open_field
from climens.fields.parts import Reading, read_parts
from climens.outputs.destination import Destination, plan_output
from climens.regridding.weights import check_method
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.runtime.options import Options
from climens.scores.alignment import Comparison, align
from climens.scores.conditions import parse_conditions, unmet
from climens.scores.file import MapWriter, read_scores, write_scores
from climens.scores.metrics import COUNT, Sums, columns, metric_values, parse_metrics
from climens.scores.periods import Periods, check_grouping, group_steps, period_sums
from climens.scores.result import Scores
from climens.scores.scorer import Scorer, check_interval, has_ssim, make_window
from climens.scores.sources import PredictionInput, check_kinds, open_sources
from climens.scores.streaming import observed_range, plan_scoring, tally_bands

ESTIMATORS = ("fair", "ecdf")
PIT_BINS = 20
_SPREAD_METRICS = {"crps", "coverage"}


def evaluate(
    predictions: Inputs,
    obs: Inputs,
    *,
    metrics: str | Iterable[str] | None = None,
    by: str = "all",
    period: str | None = None,
    region: str | tuple[float, float, float, float] | None = None,
    interval: float = 0.95,
    require: str | Iterable[str] = (),
    regrid: str | None = None,
    ensemble: bool = False,
    estimator: str = "fair",
    data_range: float | None = None,
    var: str | None = None,
    obs_var: str | None = None,
    units: str | None = None,
    obs_units: str | None = None,
    select: Mapping[str, object] | None = None,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> Scores:
    """Score predictions on the cells and steps that are valid in all of them and in `obs`.

    A prediction is a mean and sd, an ensemble along a member dimension, or a model run; `ensemble`
    makes all model runs one prediction. Temperature is scored in degC and precipitation in
    mm day-1, with cells weighted by area. A score with nothing valid is NaN.

    `by` is all, decade, year or season. `regrid` is a method that brings predictions to the
    observed grid. `estimator` is an ensemble's CRPS, fair or ecdf. `data_range` is SSIM's, by
    default that of the observations. Conditions such as `"crps<0.3"` in `require` that fail are
    listed in the result's `unmet`. `output` also gets maps and a PIT histogram.
    """
    conditions = parse_conditions(require)
    names = parse_metrics([*parse_metrics(metrics), *(c.metric for c in conditions)])
    span = parse_period(period, "--period")
    box = None if region is None else parse_region(region)
    _check_options(by, interval, regrid, estimator, data_range)
    reading = Reading(var, select or {}, units)
    obs_reading = Reading(obs_var, select or {}, obs_units, "obs-")
    settings = {"metrics": names, "by": by, "period": period, "region": box and str(box)}
    settings |= {"regrid": regrid, "estimator": estimator, "var": var, "obs_var": obs_var}
    settings |= {"units": units, "obs_units": obs_units}
    numbers = {"interval": interval, "ensemble": ensemble, "data_range": data_range}
    with Job(options, output) as job:
        files = {"predictions": resolve(predictions, job), "obs": resolve(obs, job)}
        stated = {**settings, **numbers, "select": select or None}
        destination = (
            None if output is None else plan_output(output, job, "evaluate", files, stated)
        )
        if destination and destination.is_current:
            scores = read_scores(destination.path)
        else:
            truth, sources = _open(files, reading, obs_reading, ensemble)
            if not _SPREAD_METRICS & set(names):
                sources = [_mean_only(source) for source in sources]
            comparison = align(truth, sources, span, box, regrid, job)
            _refuse_averaged_spread(comparison.sources)
            bins = PIT_BINS if destination and _SPREAD_METRICS & set(names) else 0
            scorer = Scorer(comparison.areas, names, interval, None, estimator == "fair", bins)
            scores = _score(comparison, scorer, by, data_range, destination, job)
    return replace(scores, unmet=unmet(scores, conditions))


def _check_options(
    by: str, interval: float, regrid: str | None, estimator: str, data_range: float | None
) -> None:
    check_grouping(by)
    check_interval(interval)
    if regrid is not None:
        check_method(regrid)
    if estimator not in ESTIMATORS:
        raise UsageError(f"--estimator is {estimator!r}; expected one of {listing(ESTIMATORS)}")
    if data_range is not None and not 0 < data_range < np.inf:
        raise UsageError(f"--data-range is {data_range:g}; expected a positive number")


def _open(
    files: Mapping[str, Sequence[Path]], reading: Reading, obs_reading: Reading, ensemble: bool
) -> tuple[Field, list[PredictionInput]]:
    """Where one side's files hold several variables, the other side's tells which is meant."""
    check_kinds([*files["predictions"], *files["obs"]])
    with suppress(InputError):
        reading = replace(reading, like=read_parts(files["obs"][0], obs_reading)[0].variable)
    sources = open_sources(files["predictions"], reading, ensemble)
    return open_field(
        files["obs"], replace(obs_reading, like=sources[0].fields[0].variable)
    ), sources


def _mean_only(source: PredictionInput) -> PredictionInput:
    is_distribution = source.form == "distribution"
    return replace(source, form="plain", fields=source.fields[:1]) if is_distribution else source


def _refuse_averaged_spread(sources: Iterable[PredictionInput]) -> None:
    for source in sources:
        if source.form == "distribution" and not (mean := source.fields[0]).is_sampled:
            raise InputError(
                f"{mean.variable} has {mean.stored.timeline.frequency} steps, and its sd does not "
                f"tell that of the {mean.timeline.frequency} means that it is compared with. Score "
                f"samples with --var {mean.variable.name}_sample, or pass --metrics mse,bias,ssim"
            )


def _score(
    comparison: Comparison,
    scorer: Scorer,
    by: str,
    data_range: float | None,
    destination: Destination | None,
    job: Job,
) -> Scores:
    obs, names = comparison.obs, [source.name for source in comparison.sources]
    periods = group_steps(obs.timeline, by)
    with ExitStack() as stack:
        plan = stack.enter_context(plan_scoring(comparison, scorer, bool(destination), job))
        if "ssim" in scorer.metrics and not has_ssim(obs.grid):
            notice(f"SSIM is missing: it needs rows and columns, and is undefined for {obs.grid}")
        elif "ssim" in scorer.metrics:
            data_range = data_range or observed_range(plan, job)
            scorer = replace(scorer, window=make_window(obs.grid, data_range))
            if data_range == 0:
                notice("SSIM is missing: the observations are constant. Pass --data-range")
        if destination:
            out = stack.enter_context(
                destination.create("scores", f"Scores of {obs.variable.name}")
            )
            maps = MapWriter(out, obs.grid, scorer, names, obs.units.working, plan.bands[0].stop)
        sums, observed = np.zeros(()), 0
        for tally in tally_bands(plan, scorer, job):
            sums, observed = sums + tally.sums, observed + tally.observed
            if destination:
                maps.write(tally.cells, tally.maps, tally.counts)
            del tally
        scores = _result(comparison, scorer, periods, sums)
        if destination:
            write_scores(out, scores)
    if not (scored := int(scores.sample_sizes[-1])):
        notice("all scores are missing: no value is valid in the observations and all predictions")
    elif scored < observed:
        notice(
            f"left out {observed - scored:,} of {observed:,} observed values, at which a "
            "prediction is missing"
        )
    return scores


def _result(comparison: Comparison, scorer: Scorer, periods: Periods, sums: Sums) -> Scores:
    totals = period_sums(sums, periods)
    names = columns(scorer.metrics)
    histogram = totals[:, -1, len(names) :]
    mass = histogram.sum(axis=1, keepdims=True)
    methods = {"plain": "absolute error", "ensemble": "fair" if scorer.fair else "ecdf"}
    return Scores(
        variable=comparison.obs.variable.name,
        units=comparison.obs.units.working,
        predictions=tuple(source.name for source in comparison.sources),
        crps_methods=tuple(methods.get(s.form, s.distribution) for s in comparison.sources),
        periods=tuple(periods),
        metrics=scorer.metrics,
        values=metric_values(totals, scorer.metrics),
        timeline=comparison.obs.timeline,
        series=metric_values(sums, scorer.metrics),
        sample_sizes=totals[0, :, names.index(COUNT)].astype(np.int64),
        interval=scorer.interval,
        data_range=scorer.window.data_range if scorer.window else np.nan,
        pit=histogram / np.where(mass > 0, mass, np.nan),
    )

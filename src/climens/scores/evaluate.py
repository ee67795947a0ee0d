"""The evaluation of predictions against observations."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from climens.cf.grids import parse_region
from climens.cf.timeline import parse_period
from climens.fields.field import Field
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.fields.members import open_field
from climens.fields.parts import Reading
from climens.fields.runs import refuse_observed_member
from climens.fields.variable_choice import read_parts
from climens.outputs.destination import Destination, plan_output
from climens.regridding.weights import check_method
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice, warning
from climens.runtime.options import Options
from climens.scores.alignment import Comparison, align
from climens.scores.bounds import distribution_for
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.climatology import CLIMATOLOGY, climatology_steps
from climens.scores.conditions import parse_conditions, unmet
from climens.scores.file import MapWriter, read_scores, write_scores
from climens.scores.metrics import METRICS, parse_metrics
from climens.scores.names import CLIMATE, TITLES, applicable
from climens.scores.periods import Periods, check_grouping, group_steps
from climens.scores.result import Scores
from climens.scores.scorer import Scorer, check_interval
from climens.scores.skill import ranks, shortfalls, skill_scores
from climens.scores.sources import PredictionInput, check_kinds, open_sources
from climens.scores.tables import by_dates, by_statistics, merged
from climens.storage.sources import Source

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
    skill_over: str | None = None,
    areas: Input | None = None,
    area_name: str | None = None,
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

    `metrics="climate"` compares statistics instead of dates, as free-running models need.
    `skill_over` names a prediction, or `climatology`, to measure skill over. `areas` are polygons
    or a mask, labelled by their field `area_name`, which are scored beside the whole domain.

    `by` is all, decade, year or season. `regrid` is a method that brings predictions to the
    observed grid. `estimator` is an ensemble's CRPS, fair or ecdf. `data_range` is SSIM's, by
    default that of the observations. Conditions such as `"crps<0.3"` in `require` that fail are
    listed in the result's `unmet`. `output` also gets maps and a PIT histogram.
    """
    conditions = parse_conditions(require)
    known = [*TITLES, CLIMATE]
    names = parse_metrics([*parse_metrics(metrics, known), *(c.metric for c in conditions)], known)
    span = parse_period(period, "--period")
    box = None if region is None else parse_region(region)
    _check_options(by, interval, regrid, estimator, data_range)
    if area_name and areas is None:
        raise UsageError("--area-name picks a field of the file that --areas gives. Give that too")
    reading = Reading(var, select or {}, units)
    obs_reading = Reading(obs_var, select or {}, obs_units, "obs-")
    settings = {"metrics": names, "by": by, "period": period, "region": box and str(box)}
    settings |= {"regrid": regrid, "estimator": estimator, "var": var, "obs_var": obs_var}
    settings |= {"units": units, "obs_units": obs_units}
    settings |= {"skill_over": skill_over, "area_name": area_name}
    numbers = {"interval": interval, "ensemble": ensemble, "data_range": data_range}
    with Job(options, output) as job:
        files = {"predictions": resolve(predictions, job), "obs": resolve(obs, job)}
        files |= {} if areas is None else {"areas": [resolve_one(areas, job, "file of areas")]}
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
            comparison = _with_rival(comparison, skill_over)
            if areas is not None:
                from climens.regridding.areas import open_areas

                polygons = open_areas(comparison.obs.grid, files["areas"][0], area_name)
                comparison = replace(comparison, polygons=polygons)
            names = applicable(names, comparison.obs)
            _check_skill(comparison, skill_over, names)
            _advise(comparison.sources, names)
            bins = PIT_BINS if destination and _SPREAD_METRICS & set(names) else 0
            of_dates = tuple(name for name in names if name in METRICS)
            scorer = Scorer(comparison.areas, of_dates, interval, None, estimator == "fair", bins)
            wanted = _Wanted(
                names, group_steps(comparison.obs.timeline, by), skill_over, data_range
            )
            scores = _score(comparison, scorer, wanted, destination, job)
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
    files: Mapping[str, Sequence[Source]], reading: Reading, obs_reading: Reading, ensemble: bool
) -> tuple[Field, list[PredictionInput]]:
    """Where one side's files hold several variables, the other side's tells which is meant."""
    try:
        with suppress(InputError):
            reading = replace(reading, like=read_parts(files["obs"][0], obs_reading)[0].variable)
        sources = open_sources(files["predictions"], reading, ensemble)
        obs_reading = replace(obs_reading, like=sources[0].fields[0].variable)
        obs = open_field(files["obs"], obs_reading)
        for source in sources if ensemble else ():
            refuse_observed_member(obs, source.fields * (source.form == "ensemble"))
        return obs, sources
    finally:  # last, so that no file is opened for this alone; it explains any other refusal
        check_kinds([*files["predictions"], *files["obs"]])


def _mean_only(source: PredictionInput) -> PredictionInput:
    is_distribution = source.form == "distribution"
    return replace(source, form="mean", fields=source.fields[:1]) if is_distribution else source


def _refuse_averaged_spread(sources: Iterable[PredictionInput]) -> None:
    for source in sources:
        if source.form == "distribution" and not (mean := source.fields[0]).is_sampled:
            raise InputError(
                f"{mean.variable} has {mean.stored.timeline.frequency} steps, and its sd does not "
                f"tell that of the {mean.timeline.frequency} means that it is compared with. Score "
                f"samples with --var {mean.variable.name}_sample, or pass --metrics mse,bias,ssim"
            )


def _with_rival(comparison: Comparison, rival: str | None) -> Comparison:
    """Add the climatology if it is the rival, and no prediction has that name."""
    if rival is None or rival in comparison.names:
        return comparison
    if rival != CLIMATOLOGY:
        known = listing(dict.fromkeys([CLIMATOLOGY, *comparison.names]), 40)
        raise UsageError(f"--skill-over is {rival!r}; expected one of {known}")
    steps = climatology_steps(comparison.record.timeline, comparison.obs.timeline)
    return replace(comparison, climatology=comparison.record.during(steps))


def _check_skill(comparison: Comparison, rival: str | None, metrics: Sequence[str]) -> None:
    """Refuse a rival over which none of the metrics has a skill."""
    if rival is None or any(m in METRICS and not METRICS[m].is_two_sided for m in metrics):
        return
    if set(metrics) <= METRICS.keys():
        raise UsageError(
            f"--skill-over has no use with {listing(metrics)}, which can miss on both sides. "
            "Add a metric such as rmse to --metrics"
        )
    if comparison.climatology is not None:
        raise UsageError(
            f"--skill-over {CLIMATOLOGY} has no use with climate metrics, since it is made of the "
            "observations. Compare each error with its floor, or name a prediction as the rival"
        )


def _advise(sources: Sequence[PredictionInput], metrics: Sequence[str]) -> None:
    """Tell of metrics that do not suit a prediction."""
    free = [source.name for source in sources if source.is_free_running]
    if free and set(metrics) & METRICS.keys() - {"bias"}:
        warning(
            f"{listing(free, 3)}: a free-running model's weather is not that of the observed "
            "dates, so scores that match dates mostly rank noise. Use --metrics climate"
        )
    smooth = [source.name for source in sources if not source.has_weather]
    if smooth and any(CLIMATE_METRICS[m].needs_weather for m in metrics if m not in METRICS):
        notice(
            f"{listing(smooth, 3)}: the mean of a projection has no weather, so only its mean, "
            "cycle and trend are scored. Score its samples with --var NAME_sample"
        )


class _Wanted(NamedTuple):
    metrics: tuple[str, ...]
    periods: Periods
    rival: str | None
    data_range: float | None


def _score(
    comparison: Comparison,
    scorer: Scorer,
    wanted: _Wanted,
    destination: Destination | None,
    job: Job,
) -> Scores:
    obs, names = comparison.obs, comparison.names
    metrics, periods = wanted.metrics, wanted.periods
    rival = None if wanted.rival is None else names.index(wanted.rival)
    areas = ("all",) if comparison.polygons is None else tuple(comparison.polygons.names)
    with ExitStack() as stack:
        maps, passes = None, []
        if destination:
            title = f"Scores of {obs.variable.name}"
            out = stack.enter_context(destination.create("scores", title))
            maps = MapWriter(out, obs.grid, names, areas, obs.units.working)
        if scorer.metrics:
            passes += [by_dates(comparison, scorer, periods, wanted.data_range, rival, maps, job)]
        if of_climate := [metric for metric in metrics if metric not in METRICS]:
            passes += [by_statistics(comparison, of_climate, periods, maps, job)]
        found = merged(passes, metrics)
        tables, values = found.tables, found.tables["value"]
        tables["rank"] = ranks(shortfalls(values, metrics, scorer.interval))
        if rival is not None:
            tables = {"low": np.nan * values, "high": np.nan * values} | tables
            tables["skill"] = skill_scores(values, metrics, rival)
        forms = {"plain": "absolute error", "ensemble": "fair" if scorer.fair else "ecdf"}
        forms["mean"] = forms["plain"]
        methods = [
            forms.get(source.form, source.distribution.name) for source in comparison.sources
        ]
        methods += [distribution_for(obs.units, obs).name] * (comparison.climatology is not None)
        scores = Scores(
            variable=obs.variable.name,
            units=obs.units.working,
            predictions=tuple(names),
            crps_methods=tuple(methods),
            areas=areas,
            periods=tuple(periods),
            metrics=metrics,
            tables=tables,
            rival=wanted.rival or "",
            timeline=obs.timeline,
            series=found.series,
            sample_sizes=found.sample_sizes,
            interval=scorer.interval,
            data_range=found.data_range,
            pit=found.pit,
        )
        if destination:
            write_scores(out, scores)
    return scores

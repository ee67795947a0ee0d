"""Running a perfect-model experiment: its settings, its members and its folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.cf.steps import shared_steps
from climens.cf.timeline import Timeline, parse_period
from climens.ensemble.change.seasons import WHOLE_YEAR, parse_seasons, seasons_of
from climens.ensemble.draws import check_samples, check_seed
from climens.ensemble.methods import method_named
from climens.ensemble.methods.default.families import Declared, check_declared
from climens.ensemble.methods.default.method import DefaultMethod
from climens.ensemble.validation import change_folds, leaving_out
from climens.ensemble.validation.experiment import (
    SAMPLE_COVERAGE,
    Experiment,
)
from climens.ensemble.validation.folds import memory_needs, run_folds
from climens.ensemble.validation.trial import Scoring
from climens.fields.field import Field
from climens.fields.parts import Reading
from climens.fields.screening import screen_members
from climens.regridding.areas import Areas, open_areas
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.scores.bounds import distribution_of
from climens.scores.periods import check_grouping, group_steps
from climens.scores.scorer import check_interval, has_ssim
from climens.storage.sources import Source
from climens.training import opening
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, StagedMember, staged


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings:
    """The choices that decide an experiment. `perfect_model` describes them."""

    train: str
    test: str
    baseline: str | None
    methods: tuple[str, ...]
    metrics: tuple[str, ...] | None
    by: str
    season: tuple[str, ...]
    area_name: str | None
    interval: float
    truths: tuple[str, ...]
    leave_out: str
    family: Declared
    members: int | None
    samples: int
    depth: int
    seed: int
    var: str | None
    units: str | None
    select: Mapping[str, object]

    def __post_init__(self) -> None:
        check_grouping(self.by)
        check_interval(self.interval)
        check_samples(self.samples)
        check_seed(self.seed)
        leaving_out.check_leaving(self.leave_out, self.members)
        if self.samples == 1:
            raise UsageError("--samples is 1, which spans no interval; expected 2 or more")
        if self.baseline:
            change_folds.check_methods(self.methods)
        if self.baseline and (self.samples or self.by == "season"):
            raise UsageError("--baseline takes no --samples, and --season in place of --by season")


class _Ensemble(NamedTuple):
    """The members, and the steps to train and to test on."""

    fields: list[Field]
    truths: list[int]
    distribution: Distribution
    trained: Timeline
    tested: Timeline


class _Outcome(NamedTuple):
    periods: tuple[str, ...]
    metrics: tuple[str, ...]
    scores: NDArray[np.float64]
    groups: list[str]
    """Of each member: the model or the family that is left out with it."""


def run_experiment(
    inputs: Mapping[str, Sequence[Source]], settings: ExperimentSettings, job: Job
) -> Experiment:
    """Open the members, and score each fold's steps, or with a baseline its changes."""
    periods = {
        option: parse_period(text, option)
        for option, text in (("--train", settings.train), ("--test", settings.test))
    }
    reading = Reading(settings.var, settings.select, settings.units)
    fields = opening.in_common_units(opening.open_ensemble(inputs["models"], reading))
    check_declared(settings.family, fields)
    truths, timelines = _truths(fields, settings.truths), {one.name: one.timeline for one in fields}
    trained, tested = (
        shared_steps(timelines, period, option) for option, period in periods.items()
    )
    if (both := np.intersect1d(trained.keys, tested.keys)).size:
        raise UsageError(f"--train and --test share {trained.at(both)}; expected separate periods")
    ensemble = _Ensemble(fields, truths, distribution_of(fields[0], fields), trained, tested)
    if settings.baseline:
        outcome = _score_changes(ensemble, inputs.get("areas", [None])[0], settings, job)
    else:
        outcome = _score_steps(ensemble, settings, job)
    return Experiment(
        fields[0].variable.name,
        fields[0].units.working,
        settings.interval,
        tuple(fields[truth].name for truth in truths),
        tuple(fields[truth].model for truth in truths),
        settings.methods,
        outcome.periods,
        outcome.metrics,
        outcome.scores,
        tuple(outcome.groups[truth] for truth in truths if settings.leave_out == "family"),
        settings.baseline or "",
    )


def _folds(
    ensemble: _Ensemble,
    whole: Sequence[StagedField],
    cycle: Cycle,
    settings: ExperimentSettings,
    job: Job,
) -> tuple[list[leaving_out.Fold], list[str]]:
    """Look the members over, and decide which of them each fold keeps."""
    screen_members(whole, ensemble.fields[0].units, job)
    groups = [member.model for member in whole]
    if settings.leave_out == "family":
        past = [member.during(cycle.steps) for member in whole]
        groups = leaving_out.families_of(past, cycle, ensemble.distribution, settings.family, job)
    return leaving_out.folds_of(groups, ensemble.truths, settings.members, settings.seed), groups


def _score_steps(ensemble: _Ensemble, settings: ExperimentSettings, job: Job) -> _Outcome:
    fields, truths, distribution, trained, tested = ensemble
    options = {"depth": settings.depth, "seed": settings.seed, "family": settings.family}
    named = {name: method_named(name, **options) for name in settings.methods or [""]}
    methods = list(named.values())
    cycle = opening.training_cycle(trained, {name: one.least_years for name, one in named.items()})
    known = trained.at(np.union1d(trained.keys, tested.keys))
    if any(method.member_steps == "all" for method in methods):
        known = opening.known_steps([field.timeline.keys for field in fields], trained, tested)
    gridded = all(has_ssim(fields[truth].grid) for truth in truths)
    metrics = settings.metrics or ("mse", *["ssim"] * gridded, "crps", "coverage")
    periods, draws = group_steps(tested, settings.by), (settings.samples, settings.seed)
    scoring = Scoring(metrics, distribution, settings.interval, periods, *draws)
    cells = max(field.grid.size for field in fields)
    needed = sum(memory_needs(len(fields), cells, len(tested), methods, len(trained)))
    job.require(needed, "the experiment")
    whole = staged([field.during(known) for field in fields], job, needed)
    members = [StagedMember(one.during(trained), one.during(tested), one) for one in whole]
    folds, groups = _folds(ensemble, whole, cycle, settings, job)
    scores = run_folds(members, folds, methods, cycle, scoring, job)
    metrics += (SAMPLE_COVERAGE,) * bool(settings.samples)
    return _Outcome(tuple(periods), metrics, scores, groups)


def _score_changes(
    ensemble: _Ensemble, areas: Source | None, settings: ExperimentSettings, job: Job
) -> _Outcome:
    fields, truths, distribution, trained, tested = ensemble
    timelines = {field.name: field.timeline for field in fields}
    baseline = shared_steps(timelines, parse_period(settings.baseline, "--baseline"), "--baseline")
    cycle = opening.training_cycle(trained, {"the change": DefaultMethod.least_years})
    seasons = seasons_of(parse_seasons(settings.season), cycle)
    periods = {name: tested[steps] for name, steps in group_steps(tested, settings.by).items()}
    wanted = trained.at(np.union1d(baseline.keys, tested.keys))
    known = opening.known_steps([line.keys for line in timelines.values()], trained, wanted)
    whole = staged([field.during(known) for field in fields], job)
    folds, groups = _folds(ensemble, whole, cycle, settings, job)
    scoring = change_folds.ChangeScoring(
        settings.methods,
        list(periods.values()),
        baseline,
        seasons,
        distribution,
        settings.interval,
        settings.family,
    )
    scored = [_scored_areas(fields[truth], areas, settings.area_name) for truth in truths]
    scores = change_folds.score_changes(whole, folds, scored, scoring, job)
    metrics = settings.metrics or change_folds.DEFAULT_METRICS
    order = [*range(1, len(seasons.names)), 0]  # so that `all` comes last
    scores = scores[:, :, :, order][..., [change_folds.METRICS.index(name) for name in metrics]]
    labels = [
        " ".join(word for word in (period, seasons.names[k]) if word != WHOLE_YEAR) or WHOLE_YEAR
        for period in periods
        for k in order
    ]
    return _Outcome(
        tuple(labels), metrics, scores.reshape(*scores.shape[:2], len(labels), -1), groups
    )


def _scored_areas(truth: Field, file: Source | None, area_name: str | None) -> Areas:
    """The whole domain and the file's areas. Stations are scored as cells."""
    found = open_areas(truth.grid, file, area_name)
    count = len(found.names) - (len(open_areas(truth.grid).names) - 1)
    return Areas(found.names[:count], found.weights.take(np.arange(count)), found.cells)


def _truths(fields: Sequence[Field], names: Sequence[str]) -> list[int]:
    if len({field.model for field in fields}) < 2:
        raise InputError(f"the files are all of {fields[0].model}; expected two or more models")
    if unknown := set(names) - {name for field in fields for name in (field.name, field.model)}:
        raise InputError(
            f"--truth {listing(sorted(unknown))} is not among the members: "
            f"{listing((field.name for field in fields), 50)}"
        )
    return [
        k for k, field in enumerate(fields) if not names or {field.name, field.model} & set(names)
    ]

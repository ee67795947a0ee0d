"""`perfect_model`: how well each method projects a member that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Unpack

import numpy as np

from climens.cf.steps import shared_steps
from climens.cf.timeline import parse_period
from climens.ensemble.draws import check_samples, check_seed
from climens.ensemble.methods import method_named
from climens.ensemble.validation.experiment import (
    SAMPLE_COVERAGE,
    Experiment,
    read_experiment,
    write_experiment,
)
from climens.ensemble.validation.folds import memory_needs, run_folds
from climens.ensemble.validation.trial import Scoring
from climens.fields.field import Field
from climens.fields.inputs import Inputs, PathLike, resolve
from climens.fields.parts import Reading
from climens.outputs.destination import plan_output
from climens.runtime import lists
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.runtime.options import Options
from climens.scores.bounds import distribution_of
from climens.scores.metrics import parse_metrics
from climens.scores.periods import check_grouping, group_steps
from climens.scores.scorer import check_interval, has_ssim
from climens.storage.sources import Source
from climens.training import opening
from climens.training.staged import StagedMember, staged


@dataclass(frozen=True)
class _Settings:
    train: str
    test: str
    methods: tuple[str, ...]
    metrics: tuple[str, ...] | None
    by: str
    interval: float
    truths: tuple[str, ...]
    samples: int
    depth: int
    seed: int
    var: str | None
    units: str | None
    select: Mapping[str, object]


def perfect_model(
    models: Inputs,
    *,
    train: str,
    test: str,
    methods: Sequence[str] | str = ("nngp", "lm", "ea"),
    metrics: Sequence[str] | str | None = None,
    by: str = "decade",
    interval: float = 0.95,
    truth: Sequence[str] | str = (),
    samples: int = 0,
    depth: int = 10,
    seed: int = 0,
    var: str | None = None,
    units: str | None = None,
    select: Mapping[str, object] | None = None,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> Experiment:
    """Let each member in turn be the observations, and score `methods` on its `test` period.

    All runs of the truth's model are left out of its fold. `truth` limits the folds to members
    or models of those names. The default `metrics` are MSE, SSIM (on grids), CRPS and coverage.
    With `samples`, the coverage of the domain's annual mean by that many samples is scored too.
    """
    names = lists.names(methods)
    chosen = None if metrics is None else parse_metrics(metrics)
    settings = _Settings(
        train,
        test,
        tuple(dict.fromkeys(names)),
        chosen,
        by,
        interval,
        (truth,) if isinstance(truth, str) else tuple(truth),
        samples,
        depth,
        seed,
        var,
        units,
        select or {},
    )
    check_grouping(by)
    check_interval(interval)
    check_samples(samples)
    check_seed(seed)
    if samples == 1:
        raise UsageError("--samples is 1, which spans no interval; expected 2 or more, such as 100")
    with Job(options, output) as job:
        paths = resolve(models)
        if output is None:
            return _experiment(paths, settings, job)
        destination = plan_output(output, job, "perfect-model", {"models": paths}, asdict(settings))
        if not destination.is_current:
            experiment = _experiment(paths, settings, job)
            with destination.create(
                "experiment", f"Perfect-model scores for {experiment.variable}"
            ) as out:
                write_experiment(out, experiment)
    return read_experiment(output)


def _experiment(paths: Sequence[Source], settings: _Settings, job: Job) -> Experiment:
    options = {"depth": settings.depth, "seed": settings.seed}
    named = {name: method_named(name, **options) for name in settings.methods or [""]}
    methods = list(named.values())
    periods = {
        option: parse_period(text, option)
        for option, text in (("--train", settings.train), ("--test", settings.test))
    }
    fields = opening.in_common_units(
        opening.open_ensemble(paths, Reading(settings.var, settings.select, settings.units))
    )
    truths = _truths(fields, settings.truths)
    timelines = {field.name: field.timeline for field in fields}
    trained, tested = (
        shared_steps(timelines, period, option) for option, period in periods.items()
    )
    if (both := np.intersect1d(trained.keys, tested.keys)).size:
        raise UsageError(f"--train and --test share {trained.at(both)}; expected separate periods")
    cycle = opening.training_cycle(trained, {name: one.least_years for name, one in named.items()})
    known = trained.at(np.union1d(trained.keys, tested.keys))
    if any(method.member_steps == "all" for method in methods):
        known = opening.known_steps([line.keys for line in timelines.values()], trained, tested)
    gridded = all(has_ssim(fields[truth].grid) for truth in truths)
    metrics = settings.metrics or ("mse", *["ssim"] * gridded, "crps", "coverage")
    distribution = distribution_of(fields[0], fields)
    groups, draws = group_steps(tested, settings.by), (settings.samples, settings.seed)
    scoring = Scoring(metrics, distribution, settings.interval, groups, *draws)
    cells = max(field.grid.size for field in fields)
    needed = sum(memory_needs(len(fields), cells, len(tested), methods, len(trained)))
    job.require(needed, "the experiment")
    series = staged([field.during(known) for field in fields], job, needed)
    members = [StagedMember(one.during(trained), one.during(tested), one) for one in series]
    return Experiment(
        fields[0].variable.name,
        fields[0].units.working,
        settings.interval,
        tuple(fields[truth].name for truth in truths),
        tuple(fields[truth].model for truth in truths),
        settings.methods,
        tuple(scoring.periods),
        metrics + (SAMPLE_COVERAGE,) * bool(settings.samples),
        run_folds(members, truths, methods, cycle, scoring, job),
    )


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

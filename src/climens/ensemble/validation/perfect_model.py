"""`perfect_model`: how well each method projects a member that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Unpack

from climens.ensemble.change.seasons import parse_seasons
from climens.ensemble.methods.default.families import Declared
from climens.ensemble.validation import change_folds
from climens.ensemble.validation.experiment import (
    Experiment,
    read_experiment,
    write_experiment,
)
from climens.ensemble.validation.running import ExperimentSettings, run_experiment
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.outputs.destination import plan_output
from climens.runtime import lists
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.options import Options
from climens.scores.metrics import parse_metrics

DEFAULT_METHODS = ("nngp", "lm", "ea")


def perfect_model(
    models: Inputs,
    *,
    train: str,
    test: str,
    baseline: str | None = None,
    methods: Sequence[str] | str | None = None,
    metrics: Sequence[str] | str | None = None,
    by: str = "decade",
    season: Sequence[str] | str = (),
    areas: Input | None = None,
    area_name: str | None = None,
    interval: float = 0.95,
    truth: Sequence[str] | str = (),
    leave_out: str = "model",
    family: Declared | None = None,
    members: int | None = None,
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

    All runs of the truth's model are left out of its fold, or with `leave_out="family"` those of
    all its relatives. `members` keeps only that many of the rest, drawn at random. `truth` limits
    the folds to members or models of those names.

    The default `metrics` are MSE, SSIM (on grids), CRPS and coverage, of each step. With `samples`,
    the coverage of the domain's annual mean by that many samples is scored too.

    With a `baseline`, what is scored is the change of each period's mean from it, as `change` gives
    it, beside `equal` weights and `climwip`. `season` and `areas` then add seasons and area means.
    """
    if not baseline and (season or areas is not None or area_name):
        raise UsageError("--season, --areas and --area-name go with --baseline")
    usual = change_folds.DEFAULT_METHODS if baseline else DEFAULT_METHODS
    known = [change_folds.METRICS] if baseline else []
    settings = ExperimentSettings(
        train=train,
        test=test,
        baseline=baseline,
        methods=usual if methods is None else tuple(dict.fromkeys(lists.names(methods))),
        metrics=None if metrics is None else parse_metrics(metrics, *known),
        by=by,
        season=tuple(parse_seasons(season)),
        area_name=area_name,
        interval=interval,
        truths=(truth,) if isinstance(truth, str) else tuple(truth),
        leave_out=leave_out,
        family=family or {},
        members=members,
        samples=samples,
        depth=depth,
        seed=seed,
        var=var,
        units=units,
        select=select or {},
    )
    with Job(options, output) as job:
        inputs = {"models": resolve(models)}
        inputs |= {"areas": [resolve_one(areas, job, "areas")]} if areas is not None else {}
        if output is None:
            return run_experiment(inputs, settings, job)
        destination = plan_output(output, job, "perfect-model", inputs, asdict(settings))
        if not destination.is_current:
            experiment = run_experiment(inputs, settings, job)
            title = f"Perfect-model scores for {experiment.variable}"
            with destination.create("experiment", title) as out:
                write_experiment(out, experiment)
    return read_experiment(output)

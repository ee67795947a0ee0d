"""`climens perfect-model`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared
from climens.cli.options import Format
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.ensemble.validation.experiment import Experiment


@shared.shared_options()
def command(
    models: shared.Models,
    train: ensemble.Train,
    test: Annotated[str, shared.period_option("--test", "Steps to score:")],
    methods: Annotated[
        str, Option("--methods", metavar="NAMES", help=f"Some of {ensemble.METHOD_NAMES}.")
    ] = "nngp,lm,ea",
    metrics: Annotated[
        str | None,
        Option(
            "--metrics", metavar="NAMES", help="As in evaluate. Default: mse,ssim,crps,coverage."
        ),
    ] = None,
    by: Annotated[
        str, Option("--by", metavar="GROUP", help="Score by all, decade, year or season.")
    ] = "decade",
    interval: Annotated[
        float,
        Option("--interval", metavar="P", help="The central interval whose coverage is scored."),
    ] = 0.95,
    truth: Annotated[
        list[str] | None,
        Option(
            "--truth",
            metavar="NAME",
            help="Only the folds of this member or model; may be repeated.",
        ),
    ] = None,
    samples: Annotated[
        int,
        Option(
            "--samples",
            metavar="N",
            help="Also score how N samples cover the domain's annual mean.",
        ),
    ] = 0,
    differences: Annotated[
        bool,
        Option(
            "--differences", help="In CSV and JSON: each method less the first, with 95% bounds."
        ),
    ] = False,
    depth: ensemble.Depth = 10,
    seed: shared.Seed = 0,
    style: shared.ReportFormat = Format.table,
    output: shared.OptionalOut = None,
    var: shared.Var = None,
    units: shared.Units = None,
    select: shared.Select = None,
    **options: Any,
) -> None:
    """Compare methods with each member in turn as the truth.

    Example: climens perfect-model cmip6/tas_*.nc --train 1979:2020 --test 2021:2099
    """
    from climens.ensemble.validation.perfect_model import perfect_model

    experiment = perfect_model(
        models,
        train=train,
        test=test,
        methods=methods,
        metrics=metrics,
        by=by,
        interval=interval,
        truth=truth or (),
        samples=samples,
        depth=depth,
        seed=seed,
        var=var,
        units=units,
        select=shared.pairs(select, "--select"),
        output=output,
        **options,
    )
    if style is Format.table:
        _print_tables(experiment)
    else:
        print_records(experiment.records(differences=differences), style)


def _print_tables(experiment: "Experiment") -> None:
    first, *others = experiment.methods
    count = len(experiment.folds)
    print(f"Means over {count} folds" if count > 1 else f"With {experiment.folds[0]} as the truth")
    for k, metric in enumerate(experiment.metrics):
        units = experiment.units_of(metric)
        rows = [
            [period, *experiment.means[:, p, k].tolist()]
            for p, period in enumerate(experiment.periods)
        ]
        title = f"\n{metric}" if units in ("", "1") else f"\n{metric} ({units})"
        print_table(["period", *experiment.methods], rows, title)
    differences = experiment.differences()[:, :, -1]
    rows = [
        [method, metric, *differences[:, m, k].tolist()]
        for k, metric in enumerate(experiment.metrics)
        for m, method in enumerate(others, 1)
    ]
    if rows:
        title = f"\nEach method less {first}, over the whole period, with a 95% interval"
        print_table(["method", "metric", "difference", "low", "high"], rows, title)

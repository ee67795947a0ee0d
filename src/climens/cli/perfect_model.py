"""`climens perfect-model`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared
from climens.cli.options import Format
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.ensemble.validation.experiment import Experiment


@shared.shared_options()
def command(
    call: shared.Call,
    models: shared.Models,
    train: ensemble.Train,
    test: Annotated[str, shared.period_option("--test", "Steps to score:")],
    baseline: Annotated[
        str | None, shared.period_option("--baseline", "Score the change of period means from:")
    ] = None,
    methods: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help=f"Some of {ensemble.METHOD_NAMES}. Default: nngp,lm,ea. With --baseline: "
            "nngp,equal,climwip.",
        ),
    ] = None,
    metrics: Annotated[
        str | None, Option(metavar="NAMES", help="As in evaluate. Default: mse,ssim,crps,coverage.")
    ] = None,
    by: Annotated[
        str, Option(metavar="GROUP", help="Score by all, decade, year or season.")
    ] = "decade",
    season: ensemble.Season = None,
    areas: shared.AreasFile = None,
    area_name: shared.AreaName = None,
    interval: Annotated[
        float, Option(metavar="P", help="The central interval whose coverage is scored.")
    ] = 0.95,
    truth: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only the folds of this member or model; may be repeated."),
    ] = None,
    leave_out: Annotated[
        str, Option(metavar="WHAT", help="Leave out the truth's model, or its whole family.")
    ] = "model",
    family: shared.Family = None,
    members: Annotated[
        int | None, Option(metavar="N", help="Use only N members in each fold, drawn at random.")
    ] = None,
    samples: Annotated[
        int, Option(metavar="N", help="Also score how N samples cover the domain's annual mean.")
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
) -> None:
    """Compare methods with each member in turn as the truth.

    Example: climens perfect-model cmip6/tas_*.nc --train 1979:2020 --test 2021:2099
    """
    experiment = call()
    if style is Format.table:
        _print_tables(experiment)
    else:
        print_records(experiment.records(differences=differences), style)


def _print_tables(experiment: Experiment) -> None:
    first, *others = experiment.methods
    count = len(experiment.folds)
    print(f"Means over {count} folds" if count > 1 else f"With {experiment.folds[0]} as the truth")
    if experiment.baseline:
        print(f"Scores are of the change of each period's mean from {experiment.baseline}")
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

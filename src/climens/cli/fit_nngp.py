"""`climens fit-nngp`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared
from climens.cli.console import printable
from climens.cli.options import Format
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.ensemble.fit import FitReport


@shared.shared_options()
def command(
    call: shared.Call,
    models: shared.Models,
    obs: shared.Obs,
    output: shared.Out,
    train: ensemble.OptionalTrain = None,
    method: ensemble.Method = "nngp",
    holdout: Annotated[
        int, Option(metavar="YEARS", help="Also report skill on the last years, unseen.")
    ] = 0,
    region: shared.RegionBox = None,
    family: shared.Family = None,
    depth: ensemble.Depth = 10,
    seed: shared.Seed = 0,
    style: shared.ReportFormat = Format.table,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Learn how an ensemble relates to observations, and store the fit.

    Example: climens fit-nngp cmip6/tas_*.nc --obs era5.nc --train 1979:2020 -o fit.nc
    """
    report = call()
    _print(report, style)


def _print(report: "FitReport", style: Format) -> None:
    values, held = report.values(), report.holdout()
    if style is not Format.table:
        values |= {f"holdout_{m}_{name}": x for name, row in held.items() for m, x in row.items()}
        print_records([{"name": name, "value": value} for name, value in values.items()], style)
        return
    print_table(["fitted", "value"], list(values.items()))
    if findings := report.findings():
        print("", *map(printable, findings), sep="\n")
    if held:
        rows = [[name, *row.values()] for name, row in held.items()]
        title = f"\nSkill on {report.parameters['holdout_period']}, trained on the years before"
        print_table(["method", *held[report.method]], rows, title)

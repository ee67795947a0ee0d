"""`climens change`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from climens.cli import ensemble_options as ensemble
from climens.cli import options as shared
from climens.cli.console import printable
from climens.cli.options import Format
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.ensemble.change.table import ChangeTable


@shared.shared_options()
def command(
    call: shared.Call,
    models: shared.Models,
    baseline: Annotated[str, shared.period_option("--baseline", "The change is from its mean:")],
    obs: shared.OptionalObs = None,
    fit: ensemble.OptionalFit = None,
    period: Annotated[
        list[str] | None,
        Option(metavar="FROM:TO", help="A period whose mean is wanted; may be repeated."),
    ] = None,
    warming: Annotated[
        str | None,
        Option(metavar="K,K", help="In place of --period: global warming levels, like 1.5,2,3."),
    ] = None,
    global_tas: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The runs' global temperature from 1850; a quoted glob."),
    ] = None,
    season: ensemble.Season = None,
    areas: shared.AreasFile = None,
    area_name: shared.AreaName = None,
    interval: Annotated[float, Option(metavar="P", help="The probability of the range.")] = 0.9,
    absolute: Annotated[
        bool, Option("--absolute", help="Give rain's change in mm a day, not in percent.")
    ] = False,
    train: ensemble.OptionalTrain = None,
    region: shared.RegionBox = None,
    family: shared.Family = None,
    style: shared.ReportFormat = Format.table,
    output: shared.OptionalOut = None,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Give the change of a period's mean from a baseline, with its range, by area and as maps.

    Example: climens change cmip6/pr_*.nc --obs era5.nc --baseline 1995:2014 --period 2041:2060
    """
    table = call()
    if style is Format.table:
        _print(table)
    else:
        print_records(table.records(), style)


def _print(table: ChangeTable) -> None:
    in_percent = table.units == "%"
    units = table.units
    if in_percent and table.baseline_units == "%":
        units = "percentage points"
    known = table.figures[:3][table.figures[:3] == table.figures[:3]]
    is_small = not in_percent and known.size > 0 and abs(known).max() < 0.1
    spelling = "+.1f" if in_percent else "+.2e" if is_small else "+.2f"
    rows = [
        [record[key] for key in ("scenario", "period", "season", "area")]
        + [_spelled(record[key], spelling) for key in ("change", "low", "high")]
        + [_probability(record["agreement"]), record["baseline"], record["members"]]
        for record in table.records()
    ]
    header = ["scenario", "period", "season", "area", "change", "low", "high", "agreement"]
    title = (
        f"Change of {table.variable} from {table.baseline} ({units}), with its "
        f"{100 * table.interval:g}% range and the probability of its sign"
    )
    print_table([*header, f"baseline ({table.baseline_units})", "runs"], rows, title)
    print("", *map(printable, table.findings), sep="\n")


def _probability(value: float) -> str | None:
    """Rounding must not make it a certainty."""
    return ">0.99" if value >= 0.995 else _spelled(value, ".2f")


def _spelled(value: float, spelling: str) -> str | None:
    return format(value, spelling) if value == value else None

"""The indices command."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from climens.cli import options as shared
from climens.cli.options import Format, option, period_option
from climens.cli.report import print_records

_REGION = "NAME=W,E,S,N"
_OWN = "Your own indices"


@shared.shared_options()
def command(
    call: shared.Call,
    fields: Annotated[list[Path], Argument(help="Gridded fields, of one or many members.")],
    output: shared.OutFileOrDirectory,
    index: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Of nino34, nino3, nino4, dmi, mei, rmm1, rmm2, ao, pna, sam, psa1, psa2, "
            "nao_plus, nao_minus, ar, scand. Default: all that the variables allow.",
        ),
    ] = None,
    period: Annotated[
        str | None, period_option("--period", "Steps to write. Default: all.")
    ] = None,
    base_period: Annotated[
        str | None,
        period_option("--base-period", "For climatologies and patterns. Default: --period."),
    ] = None,
    patterns: Annotated[
        Path | None, Option(metavar="FILE", help="A reference's index file, to match modes to.")
    ] = None,
    project: Annotated[
        bool, Option("--project", help="Project on the reference's patterns instead.")
    ] = False,
    box: Annotated[
        list[str] | None,
        option(help="A mean anomaly; may be repeated.", panel=_OWN, metavar=_REGION),
    ] = None,
    eof: Annotated[
        list[str] | None,
        option(help="A leading EOF; may be repeated.", panel=_OWN, metavar=_REGION),
    ] = None,
    modes: Annotated[
        int,
        option(help="EOFs for each --eof, named NAME1, NAME2 and so on.", panel=_OWN, metavar="N"),
    ] = 1,
    var: Annotated[
        list[str] | None,
        Option(
            metavar="[QUANTITY=]NAME",
            rich_help_panel=shared.READING,
            help="The only variable to use; or which one is sst, z500, slp, olr, uas, vas, u850 "
            "or u200, if its name does not tell.",
        ),
    ] = None,
    select: shared.Select = None,
    units: shared.Units = None,
    seed: shared.Seed = 0,
    style: shared.ReportFormat = Format.table,
) -> None:
    """Compute climate indices from gridded fields, for dbn-sample.

    Example: climens indices tos_*.nc zg_*.nc --base-period 1979:2014 -o indices/
    """
    records = call()
    print_records(_for_reading(records) if style is Format.table else records, style)


def _for_reading(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without the file, and without the columns in which no index has a number."""
    shown = [
        key
        for key in records[0]
        if key != "file"
        and not all(isinstance(one[key], float) and math.isnan(one[key]) for one in records)
    ]
    return [{key.replace("_", " "): one[key] for key in shown} for one in records]

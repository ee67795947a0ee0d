"""`climens plot`."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climens.cli import options as shared
from climens.runtime.workspace import private_directory


@shared.shared_options(without=("compress",))
def command(
    call: shared.Call,
    result: Annotated[Path, Argument(help="Any file that climens wrote.")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="The figure: .png, .pdf or .svg.")
    ],
    obs: shared.OptionalObs = None,
    models: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="Members to draw beside the result: a file or a quoted glob; may be repeated.",
        ),
    ] = None,
    compare: Annotated[
        str | None, Option(metavar="A,B", help="The predictions of a scores file to map.")
    ] = None,
    areas: shared.AreasFile = None,
    area_name: shared.AreaName = None,
    borders: Annotated[bool, Option(help="Draw the borders of countries on maps.")] = True,
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The heading; an empty one leaves it out.")
    ] = None,
    colour_range: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The ends of the main maps' colour scale.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="START:END", help="Draw a projection as the change from these years."),
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="P", help="The probability of a projection's band; 0.95 by default."),
    ] = None,
    day: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The day of a daily file to map.")
    ] = None,
    var: shared.Var = None,
    obs_var: shared.ObsVar = None,
    units: shared.Units = None,
    obs_units: shared.ObsUnits = None,
    select: shared.Select = None,
) -> None:
    """Draw the figure that suits a climens file, as PNG, PDF or SVG.

    Example: climens plot projection.nc --obs era5.nc --models 'cmip6/tas_*.nc' -o projection.png
    """
    with private_directory(Path(call.keywords.get("tmpdir") or tempfile.gettempdir())) as settings:
        # Left alone, matplotlib scans the system's fonts and keeps the list in the home directory.
        os.environ.update(MPLCONFIGDIR=str(settings), MPL_IGNORE_SYSTEM_FONTS="1", MPLBACKEND="agg")
        call()

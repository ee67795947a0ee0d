"""climens regrid"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from climens.cli.options import (
    AreaName,
    Call,
    OutFileOrDirectory,
    RegionBox,
    Select,
    shared_options,
)


class RegridMethod(StrEnum):
    """How target cells get their values."""

    conservative = "conservative"
    bilinear = "bilinear"
    nearest = "nearest"
    majority = "majority"
    patch = "patch"


_GRID = (
    "Target: a NetCDF file or mesh, polygons, a CDO grid description file, a CDO name (r360x180, "
    "global_1, F32, t63grid, zonal_5, hpz7), or a spacing in degrees."
)


@shared_options()
def command(
    call: Call,
    files: Annotated[list[Path], Argument(help="NetCDF files, or directories of them.")],
    output: OutFileOrDirectory,
    grid: Annotated[str | None, Option("--grid", help=_GRID, metavar="GRID")] = None,
    method: Annotated[
        RegridMethod | None, Option(help="Default: conservative, or the method of --weights.")
    ] = None,
    region: RegionBox = None,
    weights: Annotated[
        Path | None,
        Option(help="A SCRIP or ESMF map file; written if it does not exist.", metavar="MAP"),
    ] = None,
    min_coverage: Annotated[
        float,
        Option(help="A cell is missing if less than this part has values.", metavar="FRACTION"),
    ] = 0.5,
    var: Annotated[
        str | None,
        Option(help="Only these fields, like tas,pr.", metavar="NAMES", rich_help_panel="Reading"),
    ] = None,
    select: Select = None,
    source_grid: Annotated[
        Path | None,
        Option(
            help="The file that holds the inputs' own grid or mesh.",
            metavar="FILE",
            rich_help_panel="Reading",
        ),
    ] = None,
    area_name: AreaName = None,
) -> None:
    """Bring every field of NetCDF files to another grid.

    Several inputs are joined along time, unless the output is a directory.

    Example: climens regrid tas.nc --grid r360x180 -o tas_1deg.nc
    """
    call()

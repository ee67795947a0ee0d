"""Every option that more than one command has, declared once."""

import inspect
import shlex
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from climens.cli.console import messages
from climens.runtime.errors import UsageError
from climens.runtime.options import DEFAULTS

READING = "Reading"


class Format(StrEnum):
    """How numbers are reported."""

    table = "table"
    csv = "csv"
    json = "json"


def option(*names: str, help: str, panel: str | None = None, metavar: str | None = None) -> Any:
    """An option, listed under `panel` in the help. With no `names` it takes its parameter's."""
    return Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


def period_option(name: str, help: str) -> Any:
    """An option that takes a period."""
    return option(
        name, help=f"{help} 1979:2020 or 1979-01:2020-12; an end may be open.", metavar="FROM:TO"
    )


Models = Annotated[list[Path], Argument(help="Model files, in any order; grouped into members.")]
_OBS = option(
    "--obs", help="Observations: a file or a quoted glob; may be repeated.", metavar="FILE"
)
Obs = Annotated[list[Path], _OBS]
OptionalObs = Annotated[list[Path] | None, _OBS]
_OUT = option("-o", "--output", help="The file to write.", metavar="FILE")
Out = Annotated[Path, _OUT]
OptionalOut = Annotated[Path | None, _OUT]
# Text, since a Path would lose the final slash.
OutFileOrDirectory = Annotated[
    str,
    option(
        "-o",
        "--output",
        help="One file for all the inputs; or a directory, for a file from each input or member.",
        metavar="FILE|DIR/",
    ),
]
Var = Annotated[
    str | None,
    option(
        "--var", help="Variable to use, if several could be meant.", panel=READING, metavar="NAME"
    ),
]
ObsVar = Annotated[
    str | None,
    option("--obs-var", help="The same, for the observations.", panel=READING, metavar="NAME"),
]
Units = Annotated[
    str | None,
    option(
        "--units",
        help="True units, if the files' are absent or wrong.",
        panel=READING,
        metavar="UNITS",
    ),
]
ObsUnits = Annotated[
    str | None,
    option("--obs-units", help="The same, for the observations.", panel=READING, metavar="UNITS"),
]
Select = Annotated[
    list[str] | None,
    option(
        "--select",
        help="One entry of an extra dimension, like plev=92500.",
        panel=READING,
        metavar="DIM=VALUE",
    ),
]
RegionBox = Annotated[
    str | None, option("--region", help="Only this box, in degrees.", metavar="W,E,S,N")
]
Seed = Annotated[int, Option("--seed", min=0, help="Seed of the random numbers.")]
ReportFormat = Annotated[Format, option("--format", help="How to print the numbers.")]
Silent = Annotated[
    bool, option("-s", "--silent", help="Print nothing on stderr unless something is wrong.")
]

AreasFile = Annotated[
    Path | None,
    option(
        "--areas",
        help="Polygons (GeoJSON, a shapefile or its zip, GeoPackage), or a NetCDF mask.",
        metavar="FILE",
    ),
]
AreaName = Annotated[
    str | None, option("--area-name", help="The field that names each area.", metavar="FIELD")
]
Family = Annotated[
    list[str] | None,
    option("--family", help="Models that are relatives; may be repeated.", metavar="NAME=A,B"),
]

_writing, _resource = partial(option, panel="Writing"), partial(option, panel="Resources")
_SHARED: dict[str, tuple[Any, Any]] = {
    "overwrite": (bool, _writing("-O", "--overwrite", help="Replace an existing output.")),
    "update": (
        bool,
        _writing("--update", help="Rebuild the output only if its inputs or options changed."),
    ),
    "compress": (
        str | None,
        _writing("-z", "--compress", help="Compress: zip_1 (fast) to zip_9.", metavar="zip_N"),
    ),
    "threads": (
        int | None,
        _resource(
            "-P",
            "--threads",
            help="Default: the batch job's allocation, else at most 4.",
            metavar="N",
        ),
    ),
    "memory": (str, _resource(help="Budget for the process.", metavar="SIZE")),
    "tmpdir": (
        Path | None,
        _resource(help="For scratch files. Default: beside the output.", metavar="DIR"),
    ),
    "scheduler": (
        str | None,
        _resource(help="Address or scheduler file of a Dask cluster.", metavar="ADDRESS"),
    ),
}


def shared_options(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options. Its `**options` receives them, to pass on to the API."""

    def extend(body: Callable[..., None]) -> Callable[..., None]:
        @wraps(body)
        def command(*, silent: bool, **arguments: Any) -> None:
            with messages(silent):
                body(**arguments, history=shlex.join(["climens", *sys.argv[1:]]))

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(body).parameters.values()
        defaults = dict(DEFAULTS)
        parameters = [p.replace(kind=keyword) for p in own if p.kind != p.VAR_KEYWORD] + [
            inspect.Parameter(name, keyword, default=defaults[name], annotation=Annotated[declared])
            for name, declared in _SHARED.items()
            if name not in without
        ]
        parameters.append(inspect.Parameter("silent", keyword, default=False, annotation=Silent))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return extend


def pairs(items: list[str] | None, option: str) -> dict[str, str]:
    """Read the repeated `NAME=VALUE` of an option."""
    found = {}
    for item in items or []:
        name, _, value = item.partition("=")
        if not name.strip() or not value.strip():
            raise UsageError(f"{option} is {item!r}; expected NAME=VALUE")
        found[name.strip()] = value.strip()
    return found

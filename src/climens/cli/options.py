"""Every option that more than one command has, declared once."""

import gc
import inspect
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from climens.api.functions import FUNCTIONS, call_command
from climens.cli.console import messages
from climens.runtime.options import shared_defaults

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


_reading = partial(option, panel=READING)
Models = Annotated[list[Path], Argument(help="Model files, in any order; grouped into members.")]
_OBS = option(
    "--obs", help="Observations: a file or a quoted glob; may be repeated.", metavar="FILE"
)
Obs = Annotated[list[Path], _OBS]
OptionalObs = Annotated[list[Path] | None, _OBS]
_OUT = option(
    "-o", "--output", help="The file to write: NetCDF, or Zarr if it ends in .zarr.", metavar="FILE"
)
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
    _reading("--var", help="Variable to use, if several could be meant.", metavar="NAME"),
]
ObsVar = Annotated[
    str | None, _reading("--obs-var", help="The same, for the observations.", metavar="NAME")
]
Units = Annotated[
    str | None,
    _reading("--units", help="True units, if the files' are absent or wrong.", metavar="UNITS"),
]
ObsUnits = Annotated[
    str | None, _reading("--obs-units", help="The same, for the observations.", metavar="UNITS")
]
Select = Annotated[
    list[str] | None,
    _reading(
        "--select", help="One entry of an extra dimension, like plev=92500.", metavar="DIM=VALUE"
    ),
]
RegionBox = Annotated[
    str | None, option("--region", help="Only this box, in degrees.", metavar="W,E,S,N")
]
Seed = Annotated[int, Option("--seed", min=0, help="Seed of the random numbers.")]
ReportFormat = Annotated[Format, option("--format", help="How to print the numbers.")]
Silent = Annotated[bool, option("-s", "--silent", help="Print only warnings and errors on stderr.")]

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
    "strict": (bool, _writing("--strict", help="Stop at a warning, and write nothing.")),
    "compress": (
        str | None,
        _writing("-z", "--compress", help="Compress: zip_1 (fast) to zip_9.", metavar="zip_N"),
    ),
    "chunks": (
        str | None,
        _writing(help="Store fields for reading maps, or time series.", metavar="maps|series"),
    ),
    "digits": (int | None, _writing(help="Significant digits to keep in fields.", metavar="N")),
    "zarr_format": (
        int | None,
        _writing(
            help="The version for -o X.zarr (default 3). A directory then gets Zarr too.",
            metavar="2|3",
        ),
    ),
    "attr": (
        list[str] | None,
        _writing(help="A global attribute of your own; may be repeated.", metavar="KEY=VALUE"),
    ),
    "attrs": (Path | None, _writing(help="Such attributes, from a file.", metavar="FILE.toml")),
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


class OneValueCommand(TyperCommand):
    """Refuses an option that was given twice, where only the last value would count.

    The shared options may be repeated, so that a script can override its own defaults.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for one, count in Counter(given).items():
            takes_one = not one.multiple and not getattr(one, "is_flag", True)
            if count > 1 and takes_one and one.name not in (*_SHARED, "output", "style"):
                ctx.fail(f"{one.opts[-1]} is given {count} times. Give it once")
        return super().parse_args(ctx, args)


type Call = partial[Any]
"""Calls the command's Python function with the command line's arguments."""
_PRINTING = ("style", "report", "differences")


def _call(name: str, /, **arguments: Any) -> Any:
    """Do the work. The garbage collector, which `main` held back, starts after the imports.

    They make many objects that last, and searching among them would take a tenth of a small job.
    """
    import_module(FUNCTIONS[name])
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return call_command(name, **arguments)


def shared_options(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options, and as its first argument a `Call`.

    Every argument but those that choose what is printed goes to the function of the same name.
    """

    def extend(body: Callable[..., None]) -> Callable[..., None]:
        name = body.__module__.rpartition(".")[2]
        _, *own = inspect.signature(body).parameters.values()

        @wraps(body)
        def command(*, silent: bool, **arguments: Any) -> None:
            given = {
                key: value.value if isinstance(value, StrEnum) else value
                for key, value in arguments.items()
                if value is not None and key not in _PRINTING
            }
            history = shlex.join(["climens", *sys.argv[1:]])
            call = partial(_call, name, **given, history=history)
            with messages(silent):
                body(call, **{one.name: arguments[one.name] for one in own})

        keyword, defaults = inspect.Parameter.KEYWORD_ONLY, shared_defaults(name)
        parameters = [one.replace(kind=keyword) for one in own] + [
            inspect.Parameter(key, keyword, default=defaults[key], annotation=Annotated[declared])
            for key, declared in _SHARED.items()
            if key in defaults and key not in without
        ]
        parameters.append(inspect.Parameter("silent", keyword, default=False, annotation=Silent))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        return command

    return extend

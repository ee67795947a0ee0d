"""Every option that more than one command has, declared once."""

import functools
import inspect
import shlex
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from climens.cli.console import messages
from climens.runtime.errors import UsageError
from climens.runtime.options import DEFAULT_MEMORY

READING, _OUTPUT, _RESOURCES = "Reading", "Writing", "Resources"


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

_SHARED: dict[str, tuple[Any, Any]] = {
    "overwrite": (
        Annotated[
            bool, option("-O", "--overwrite", help="Replace an existing output.", panel=_OUTPUT)
        ],
        False,
    ),
    "update": (
        Annotated[
            bool,
            option(
                "--update",
                help="Rebuild the output only if its inputs or options changed.",
                panel=_OUTPUT,
            ),
        ],
        False,
    ),
    "compression": (
        Annotated[
            str | None,
            option(
                "-z",
                "--compress",
                help="Compress: zip_1 (fast) to zip_9.",
                panel=_OUTPUT,
                metavar="zip_N",
            ),
        ],
        None,
    ),
    "threads": (
        Annotated[
            int | None,
            option(
                "-P",
                "--threads",
                help="Default: the batch job's allocation, else at most 4.",
                panel=_RESOURCES,
                metavar="N",
            ),
        ],
        None,
    ),
    "memory": (
        Annotated[
            str,
            option("--memory", help="Budget for the process.", panel=_RESOURCES, metavar="SIZE"),
        ],
        DEFAULT_MEMORY,
    ),
    "tmpdir": (
        Annotated[
            Path | None,
            option(
                "--tmpdir",
                help="For scratch files. Default: beside the output.",
                panel=_RESOURCES,
                metavar="DIR",
            ),
        ],
        None,
    ),
    "scheduler": (
        Annotated[
            str | None,
            option(
                "--scheduler",
                help="Address or scheduler file of a Dask cluster.",
                panel=_RESOURCES,
                metavar="ADDRESS",
            ),
        ],
        None,
    ),
    "silent": (Silent, False),
}


def shared_options(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options. Its `**options` receives them, to pass on to the API."""

    def extend(body: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(body)
        def command(*, silent: bool, **arguments: Any) -> None:
            with messages(silent):
                body(**arguments, history=shlex.join(["climens", *sys.argv[1:]]))

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(body).parameters.values()
        parameters = [p.replace(kind=keyword) for p in own if p.kind != p.VAR_KEYWORD] + [
            inspect.Parameter(name, keyword, default=default, annotation=annotation)
            for name, (annotation, default) in _SHARED.items()
            if name not in without
        ]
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

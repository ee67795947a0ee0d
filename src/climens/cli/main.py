"""The entry point: the list of commands, and what happens when one fails."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from climens import __version__
from climens.cli.console import say
from climens.cli.options import OneValueCommand
from climens.runtime.errors import ClimensError
from climens.runtime.workspace import remove_private_directories

COMMANDS = (
    "regrid",
    "fit-nngp",
    "project",
    "downscale",
    "change",
    "evaluate",
    "perfect-model",
    "indices",
    "dbn-sample",
    "dbn-compare",
    "inspect",
    "plot",
    "demo",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"climens {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Calibrated projections from climate-model ensembles, their scores, and model rankings.

    Example: climens demo demo
    """


def build_app(commands: tuple[str, ...] = COMMANDS) -> typer.Typer:
    """The application. Each command is the function `command` of the module named after it."""
    app = typer.Typer(
        name="climens",
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands:
        module = import_module(f"climens.cli.{name.replace('-', '_')}")
        app.command(name, cls=OneValueCommand)(module.command)
    return app


def _stop(received: int, _: object) -> None:
    """Exit at once. An exception would wait for running tasks, and numba can swallow it."""
    remove_private_directories()
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
    os._exit(128 + received)


def _open_closed_streams() -> None:
    """Point a closed stdin, stdout or stderr at nothing, or an output could get its number."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115


def main() -> None:
    """Run the command line, and turn its outcome into a message and an exit status."""
    _open_closed_streams()
    # We run BLAS on one thread a task. Left alone, it starts one for each core as it loads.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = "1"
    # Typer checks values with pydantic, which would search every installed package for plugins.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    gc.disable()  # until the libraries are loaded: see `options._call`
    status: object = 0
    try:
        try:
            build_app(tuple(name for name in COMMANDS if [name] == sys.argv[1:2]) or COMMANDS)()
        except SystemExit as stop:
            if isinstance(stop.__context__, BrokenPipeError):  # typer calls that a failure
                raise stop.__context__ from None
            status = stop.code
        sys.stdout.flush()
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except (ClimensError, OSError) as error:
        say(f"error: {error}")
        status = getattr(error, "status", 1)
    except MemoryError:
        say("error: the system refused more memory. Lower --memory to what this job may use")
        status = 1
    # Everything is closed and flushed. Unloading numba and HDF5 would take a tenth of a second,
    # and HDF5 can crash on the way out after a failed write.
    sys.stderr.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))

"""Private directories for unfinished outputs and scratch files."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from climens.runtime.errors import ClimensError
from climens.runtime.messages import size_text

PREFIX = ".climens-"
_in_use: set[Path] = set()


@contextmanager
def private_directory(parent: Path) -> Iterator[Path]:
    """A new directory in `parent`, removed on exit.

    Its name holds the host and process, so that a later process can clear it after a SIGKILL.
    """
    mine = f"{PREFIX}{socket.gethostname()}-"
    with suppress(OSError):
        for old in parent.glob(f"{mine}*"):
            owner = old.name.removeprefix(mine).partition("-")[0]
            if owner.isdigit() and _has_ended(int(owner)):
                shutil.rmtree(old, ignore_errors=True)
    try:
        path = Path(tempfile.mkdtemp(prefix=f"{mine}{os.getpid()}-", dir=parent)).absolute()
    except OSError as error:
        raise ClimensError(f"cannot write in {parent}: {error.strerror}") from error
    _in_use.add(path)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        _in_use.discard(path)


def remove_private_directories() -> None:
    """Remove all of this process's, when it is about to exit without unwinding."""
    for path in list(_in_use):
        shutil.rmtree(path, ignore_errors=True)


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def require_space(directory: Path, size: float, remedy: str) -> None:
    """Refuse a write of `size` bytes that the file system cannot hold."""
    free = shutil.disk_usage(directory).free
    if size > free:
        while directory.name.startswith(PREFIX):  # it will be gone when the message is read
            directory = directory.parent
        raise ClimensError(
            f"not enough disk space in {directory}: {size_text(size)} is needed and "
            f"{size_text(free)} is free. {remedy}"
        )

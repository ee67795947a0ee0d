"""Putting a finished draft in an output's place: whole, on disk, and with the old permissions."""

import ctypes
import os
import re
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from climens.runtime.errors import ClimensError
from climens.runtime.job import Job
from climens.runtime.messages import current_log, size_text
from climens.runtime.workspace import PREFIX, private_directory

_FULL_BYTES = 100_000
_LIBC = ctypes.CDLL(None)
_WRITEBACK_SECONDS = 0.05


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A private path beside `path`. A failure to write there is told in the system's words."""
    with private_directory(path.resolve().parent) as directory:
        try:
            yield directory / f"{path.stem[:100]}.part"
        except (OSError, RuntimeError) as error:
            if not isinstance(error, OSError) and not re.search("NetCDF|errno|HDF", str(error)):
                raise
            free = shutil.disk_usage(directory).free
            # NetCDF calls any failure to create a file "Permission denied".
            cause = "the disk is full" if free < _FULL_BYTES else _cause(error)
            raise ClimensError(
                f"{path} was not written: {cause} ({size_text(free)} is free there; check any "
                "quota)"
            ) from error


def _cause(error: Exception) -> str:
    """The system's words for a failure, which HDF5 buries in a dump of its buffers."""
    buried = re.search(r"errno = (\d+)", str(error))
    number = int(buried[1]) if buried else getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else str(error)


def entries(path: Path) -> list[Path]:
    """A file; or a folder, after all that lies in it."""
    return [*path.rglob("*"), path] if path.is_dir() else [path]


def publish(draft: Path, final: Path, job: Job, written: int | None = None) -> None:
    """Rename a draft of `drafting`. `written`, in nanoseconds, becomes its time of change."""
    for entry in entries(draft):
        if final.exists():
            _take_permissions(entry, final)
        if written:
            os.utime(entry, ns=(written, written))
    if not _is_scratch(final):
        _sync(draft)
    if current_log().is_strict:
        job.until_exit(_undone_if_stopped(final))
    if final.is_dir():  # one folder cannot be renamed over another
        final.rename(draft.with_suffix(".old"))
    draft.replace(final)


def _is_scratch(path: Path) -> bool:
    return any(part.startswith(PREFIX) for part in path.parts)


def _take_permissions(entry: Path, old: Path) -> None:
    """Give the old output's group and mode. Within a folder, files do without its search bits."""
    status = old.stat()
    with suppress(PermissionError):  # we are no longer in that group
        os.chown(entry, -1, status.st_gid)
    is_inside = old.is_dir() and not entry.is_dir()
    entry.chmod(status.st_mode & (0o666 if is_inside else 0o7777))


@contextmanager
def writing_back(draft: Path) -> Iterator[None]:
    """Let the disk store a large file while work goes on, so that `publish` waits less.

    A thread syncs the file whenever it has changed. The system reports a failure to store only
    once, so one that the thread meets is raised here.
    """
    is_done = threading.Event()

    def keep_syncing() -> None:
        synced = None
        while not is_done.wait(_WRITEBACK_SECONDS):
            if draft.is_file() and (changed := draft.stat().st_mtime_ns) != synced:
                _sync(draft)
                synced = changed

    with ThreadPoolExecutor(1) as thread:
        syncing = None if _is_scratch(draft.parent.parent) else thread.submit(keep_syncing)
        try:
            yield
        finally:
            is_done.set()
        if syncing:
            syncing.result()


def _sync(draft: Path) -> None:
    """Wait until a draft is on disk, or a power cut could leave its name with nothing behind it."""
    whole_system = getattr(_LIBC, "syncfs", None) if draft.is_dir() else None
    for entry in [draft] if whole_system else entries(draft):
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            # For the many files of a folder, one call is ten times as fast as one for each.
            if not whole_system or whole_system(descriptor):
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _undone_if_stopped(final: Path) -> Iterator[None]:
    """Put back what was at `final`, if a later warning stops the command under `--strict`."""
    log = current_log()
    with private_directory(final.parent) as aside:
        if final.is_dir():
            final.rename(aside / "old")
        elif final.exists():
            try:
                os.link(final, aside / "old")
            except OSError:  # a file system without hard links
                final.rename(aside / "old")
        try:
            yield
        finally:
            if log.is_stopped and final.exists():
                final.rename(aside / "new")
            if (aside / "old").exists() and log.is_stopped:
                (aside / "old").rename(final)

"""Running blocks on a Dask cluster whose workers share our file system."""

import asyncio
import hashlib
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import climens
from climens.runtime.blas import serial_blas
from climens.runtime.errors import ClimensError, InputError
from climens.runtime.extras import import_extra
from climens.runtime.messages import listing

CONNECT_SECONDS = 20
FIRST_WORKER_SECONDS = 600
LOST_WORKER_SECONDS = 60
_POLL_SECONDS = 1


class Cluster:
    """A connection to a scheduler, given by its address or its scheduler file."""

    def __init__(self, scheduler: str) -> None:
        self._dask = import_extra("distributed", "--scheduler")
        self._name = scheduler
        where = {"address" if _is_address(scheduler) else "scheduler_file": scheduler}
        try:
            self._client = self._dask.Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClimensError(f"no Dask cluster is ready at {scheduler}: {error}") from error
        # Dask logs a traceback for each failure, which we report in a line.
        self._logger = logging.getLogger("distributed.client")
        self._logger.addFilter(_drop)

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)
        self._logger.removeFilter(_drop)

    def check_workers(self) -> None:
        """Wait for the first worker, and refuse workers that have another climens."""

        def version() -> str:  # local, so that it is sent as code and needs no climens to run
            try:
                from climens.runtime.cluster import installed_version
            except ImportError:
                return "of an earlier release, or none"
            return installed_version()

        with self._connected():
            self._wait_for_workers(FIRST_WORKER_SECONDS, "has no worker")
            found = self._client.run(version, on_error="ignore")
        if others := {name: one for name, one in found.items() if one != installed_version()}:
            versions = listing(set(others.values()))
            raise _other_version(listing(others, 3), versions, installed_version())

    def width(self) -> int:
        """How many tasks the cluster runs at once."""
        with self._connected():
            return max(1, sum(self._client.nthreads().values()))

    def submitter(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function that starts `function(block)` on the cluster and returns its future."""

        def submit(task: Callable[..., Any], *arguments: Any) -> Any:
            with self._connected(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # it is sent only once
                return self._client.submit(task, *arguments, pure=False)

        # A task, not scattered data: it is sent once, and survives the loss of a worker.
        shared = submit(_Sealed, _Sealed(function))
        return lambda block: submit(_call_if_alike, installed_version(), shared, _Sealed(block))

    def result(self, future: Any) -> Any:
        """Wait for a task and fetch its result, for as long as there are workers.

        A finished task is lost with its worker, so the workers are watched during the fetch too.
        """
        with self._connected():
            loop = self._client.loop.asyncio_loop
            fetch = asyncio.run_coroutine_threadsafe(_fetched(future), loop)
            try:
                while not wait([fetch], _POLL_SECONDS).done:
                    self._wait_for_workers(LOST_WORKER_SECONDS, "has lost all its workers")
            finally:
                fetch.cancel()
            result, failure = fetch.result()
        if failure is None:
            return result
        if isinstance(failure, self._dask.KilledWorker):
            raise ClimensError(
                "a block of work killed each Dask worker that took it, probably for lack of "
                "memory. Give the workers more, or lower --memory"
            )
        raise failure

    def cancel(self, future: Any) -> None:
        """Give up a task, if the scheduler can still be told."""
        if self._client.status == "running":
            with suppress(OSError):
                future.cancel()

    def _wait_for_workers(self, seconds: float, state: str) -> None:
        deadline = time.monotonic() + seconds
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise ClimensError(
                    f"the Dask cluster at {self._name} {state}, and none came in {seconds:g} s. "
                    "Start workers, and try again"
                )
            time.sleep(_POLL_SECONDS / 10)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Dask reports a lost scheduler in many ways, which depend on what it was doing."""
        try:
            yield
        except (Exception, CancelledError) as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ClimensError(
                f"the connection to the Dask scheduler at {self._name} was lost. Start the "
                "cluster anew, and try again"
            ) from error


async def _fetched(future: Any) -> tuple[Any, Exception | None]:
    """A task's result, or its own failure. A failure of the connection is raised."""
    try:
        return await future, None
    except Exception as failure:
        if future.status != "error":
            raise
        return None, failure


def _drop(_: logging.LogRecord) -> bool:
    return False


def _is_address(scheduler: str) -> bool:
    """False for a scheduler file. A scheduler that has just been started has yet to write it."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while not Path(scheduler).is_file():
        if ":" in Path(scheduler).name or "://" in scheduler:
            return True
        if time.monotonic() > deadline:
            raise ClimensError(
                f"--scheduler {scheduler} is no address (HOST:PORT), and no such scheduler file "
                f"appeared in {CONNECT_SECONDS} s"
            )
        time.sleep(_POLL_SECONDS / 10)
    return False


@cache
def installed_version() -> str:
    """The version, with a digest of the source that tells apart the commits between releases."""
    digest = hashlib.sha256()
    for path in sorted(Path(climens.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{climens.__version__} ({digest.hexdigest()[:8]})"


def _other_version(workers: str, found: str, expected: str) -> InputError:
    return InputError(
        f"a Dask worker ({workers}) has climens {found}; expected {expected}. "
        "Install the same climens for the workers, and restart them"
    )


class _Sealed:
    """Hides a value from Dask, which would otherwise search it for tasks and keys."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Sealed) else value


def _call_if_alike(version: str, function: _Sealed, block: _Sealed) -> Any:
    if version != installed_version():
        raise _other_version("one that joined late", installed_version(), version)
    with serial_blas():
        return function.value(block.value)

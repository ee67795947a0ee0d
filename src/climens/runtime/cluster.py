"""Running blocks on a Dask cluster whose workers share our file system."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from climens.runtime.errors import ClimensError
from climens.runtime.extras import import_extra

CONNECT_SECONDS = 20
WORKER_WAIT_SECONDS = 600


class Cluster:
    """A connection to a scheduler, given by its address or its scheduler file."""

    def __init__(self, scheduler: str) -> None:
        distributed = import_extra("distributed", "--scheduler")
        is_file = Path(scheduler).is_file()
        if not is_file and ":" not in scheduler:
            raise ClimensError(
                f"--scheduler {scheduler} is neither a scheduler file nor an address (HOST:PORT)"
            )
        where: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
        try:
            self._client = distributed.Client(
                **where, timeout=CONNECT_SECONDS, set_as_default=False
            )
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except OSError as error:
            raise ClimensError(f"no Dask cluster is ready at {scheduler}: {error}") from error

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def width(self) -> int:
        """How many tasks the cluster runs at once."""
        return max(1, sum(self._client.nthreads().values()))

    def submitter(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function that starts `function(block)` on the cluster and returns its future."""
        # A task, not scattered data: it is sent once, and survives the loss of a worker.
        shared = self._client.submit(_Sealed, _Sealed(function), pure=False)
        return lambda block: self._client.submit(_call, shared, _Sealed(block), pure=False)


class _Sealed:
    """Hides a value from Dask, which would otherwise search it for tasks and keys."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Sealed) else value


def _call(function: _Sealed, block: _Sealed) -> Any:
    with threadpool_limits(1):
        return function.value(block.value)

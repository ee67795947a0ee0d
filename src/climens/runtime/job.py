"""One command's cores, memory and scratch space, and the map that all parallel work uses."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from climens.runtime.blas import serial_blas
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import (
    Message,
    captured,
    command_log,
    current_log,
    progress,
    report,
    size_text,
)
from climens.runtime.options import DEFAULT_MEMORY, Options, memory_bytes, thread_count
from climens.runtime.workspace import private_directory

INTERPRETER_BYTES = 260_000_000  # Python with numpy, scipy, numba and HDF5 loaded
SMALLEST_BUDGET = 300_000_000
LARGEST_BLOCK = 64_000_000


class Job:
    """Threads or a cluster, a memory budget, and scratch space, all released on exit.

    `memory` is what is left of the budget for arrays. `block_bytes` is a good working size for one
    task; it does not depend on the thread count, so neither do results. `working_bytes` is what
    must be left free to keep all threads busy.
    """

    def __init__(self, options: Options, output: str | PathLike[str] | None = None) -> None:
        self.options = options
        self.threads = thread_count(options.get("threads"))
        self.budget = memory_bytes(options.get("memory", DEFAULT_MEMORY))
        if self.budget < SMALLEST_BUDGET:
            raise UsageError(
                f"--memory is {size_text(self.budget)}; expected {size_text(SMALLEST_BUDGET)} "
                "or more, since the libraries alone take most of that"
            )
        self.memory = self.budget - INTERPRETER_BYTES
        self.block_bytes = min(LARGEST_BLOCK, self.memory // 8)
        self.working_bytes = min(self.memory * 3 // 4, (2 * self.threads + 2) * self.block_bytes)
        self.is_distributed = bool(options.get("scheduler"))
        beside = Path(output).parent if output is not None else tempfile.gettempdir()
        self.tmpdir = Path(options.get("tmpdir") or beside)
        self._exit = ExitStack()
        self._scopes = [self._exit]

    def __enter__(self) -> Job:
        self._log = self.until_exit(command_log(bool(self.options.get("strict"))))
        self.until_exit(serial_blas())  # between tasks too, so that `threads` is never exceeded
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._exit.close()
        if failure is None:
            self._log.check()

    def until_exit[Result](self, resource: AbstractContextManager[Result]) -> Result:
        """Enter a context that lasts as long as the job."""
        return self._exit.enter_context(resource)

    def keep[Result](self, resource: AbstractContextManager[Result]) -> Result:
        """Enter a context that lasts until the innermost `scope` ends, else the job."""
        return self._scopes[-1].enter_context(resource)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Release on exit what was kept inside."""
        with ExitStack() as stack:
            self._scopes.append(stack)
            stack.callback(self._scopes.pop)
            yield

    def nested(self, memory: int) -> Callable[[], Job]:
        """A way for a task to start its own serial job, with `memory` bytes for arrays."""
        budget = max(INTERPRETER_BYTES + memory, SMALLEST_BUDGET)
        return partial(_TaskJob, {"threads": 1, "memory": budget, "tmpdir": self.tmpdir})

    @cached_property
    def scratch(self) -> Path:
        """A private directory, made on first use."""
        return self.until_exit(private_directory(self.tmpdir))

    @cached_property
    def _cluster(self) -> Any:
        from climens.runtime.cluster import Cluster

        cluster = self.until_exit(Cluster(str(self.options.get("scheduler"))))
        cluster.check_workers()
        return cluster

    def require(self, size: float, purpose: str) -> None:
        """Refuse work that needs more than what is left of the budget."""
        if size > self.memory:
            needed = size_text(1.1 * (self.budget - self.memory + size))
            raise InputError(
                f"{purpose} does not fit in --memory {size_text(self.budget)}; "
                f"pass --memory {needed} or more"
            )

    @contextmanager
    def holding(self, size: int, purpose: str) -> Iterator[None]:
        """Set `size` bytes of the budget aside for arrays that outlive a task."""
        self.require(size, purpose)
        self.memory -= size
        try:
            yield
        finally:
            self.memory += size

    def map[Block, Result](
        self,
        function: Callable[[Block], Result],
        blocks: Iterable[Block],
        *,
        label: str = "",
        task_bytes: int = 0,
    ) -> Iterator[Result]:
        """Apply `function` to each block in parallel, and yield the results in order.

        Only as many tasks are under way as fit in memory at `task_bytes` each (default:
        `block_bytes`). For Dask, `function`, the blocks and the results must pickle. A task must
        not call `map`. With a `label`, progress is reported.
        """
        items = list(blocks)
        self.require(task_bytes, f"one block of work ({label or 'reading'})")
        room = max(1, self.memory // (task_bytes or self.block_bytes) - 1)
        pending: deque[Any] = deque()
        with ExitStack() as stack:
            stack.enter_context(serial_blas())  # another library may have been loaded since
            task = partial(_with_messages, function)
            if self.is_distributed:
                submit, width = self._cluster.submitter(task), self._cluster.width()
                wait, cancel = self._cluster.result, self._cluster.cancel
            else:
                pool = stack.enter_context(ThreadPoolExecutor(self.threads))
                submit, width = partial(pool.submit, task), self.threads
                wait, cancel = Future.result, Future.cancel
            stack.callback(lambda: list(map(cancel, pending)))
            ahead = min(room, 2 * width)
            pending.extend(submit(block) for block in items[:ahead])
            for done in range(len(items)):
                result, messages = wait(pending.popleft())
                for message in messages:
                    report(message)
                current_log().check()
                pending.extend(submit(block) for block in items[done + ahead : done + ahead + 1])
                if label:
                    progress(label, done + 1, len(items))
                yield result
                del result


def _with_messages[Block, Result](
    function: Callable[[Block], Result], block: Block
) -> tuple[Result, list[Message]]:
    """A task's messages travel with its result, so they come in order, and from other machines."""
    with captured() as messages:
        return function(block), list(messages)


class _TaskJob(Job):
    def require(self, size: float, purpose: str) -> None:
        """Only the outer job knows the user's budget, so it checks before it starts the task."""

    def map[Block, Result](
        self, function: Callable[[Block], Result], blocks: Iterable[Block], **_: Any
    ) -> Iterator[Result]:
        return map(function, blocks)


def spans(total: int, most: int) -> list[slice]:
    """Cut `range(total)` into slices of `most` items; the last may be shorter."""
    most = max(1, most)
    return [slice(start, min(start + most, total)) for start in range(0, total, most)]

"""Messages and progress on stderr: bars on a terminal, a few plain lines otherwise."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from climens.runtime.errors import ClimensWarning
from climens.runtime.messages import logger

_QUIET_SECONDS = 30
_BAR_DELAY_SECONDS = 0.5


def printable(text: object) -> str:
    """Text without control characters, which a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def say(text: object) -> None:
    """Print a line on stderr."""
    print(f"climens: {printable(text)}", file=sys.stderr)


class _Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._since = time.monotonic()
        self._bars: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        waited = time.monotonic() - self._since
        if not hasattr(record, "progress"):
            say(record.getMessage())
        elif sys.stderr.isatty():
            if waited > _BAR_DELAY_SECONDS:
                self._advance(*record.progress)
        elif waited > _QUIET_SECONDS:
            self._since += waited
            say(record.getMessage())

    def _advance(self, label: str, done: int, total: int) -> None:
        if self._bars is None:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._escape = escape
            self._bars = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bars.add_task("")
            self._bars.start()
        task = self._bars.task_ids[0]
        self._bars.update(task, description=self._escape(label), completed=done, total=total)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None


@contextmanager
def messages(silent: bool) -> Iterator[None]:
    """Show warnings while a command works; and unless `silent`, notices and progress."""
    handler = _Display()
    handler.addFilter(lambda record: not silent or hasattr(record, "is_warning"))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="ignore", category=ClimensWarning):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()

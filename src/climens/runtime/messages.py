"""Notices, warnings and progress.

Notices and progress go to the `climens` logger, which the command line displays. Warnings also go
through Python's `warnings`. While a command works, its `Log` holds messages back for a moment, so
that those of the form `SUBJECT: TEXT` that share their text are given once.
"""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from climens.runtime.errors import ClimensWarning, InputError

logger = logging.getLogger("climens")
_HOLD_SECONDS = 5


class Message(NamedTuple):
    """A notice or a warning. `output` names the one it concerns, in a command that writes many."""

    text: str
    is_warning: bool
    output: str = ""


class Log:
    """The messages of one command, or of one of its tasks."""

    def __init__(self, *, is_strict: bool = False, is_shown: bool = True) -> None:
        self.is_strict, self.is_shown = is_strict, is_shown
        self.output = ""
        self.messages: dict[Message, None] = {}
        self._warnings: list[Message] = []
        self._shown = 0
        self._due = time.monotonic() + _HOLD_SECONDS

    def add(self, message: Message) -> None:
        """Keep a message, unless it is here already."""
        message = message._replace(text=without_scratch(message.text), output=self.output)
        if message.is_warning and message not in self.messages:
            self._warnings.append(message)
        self.messages[message] = None

    def warnings(self) -> list[str]:
        """Those that bear on the output that is being written."""
        kept = [one for one in self._warnings if one.output in ("", self.output)]
        return [one.text for one in merged(kept)]

    @property
    def is_stopped(self) -> bool:
        """Whether a warning has been given under `--strict`."""
        return self.is_strict and bool(self._warnings)

    def check(self) -> None:
        """Stop the command if it is strict and has been warned."""
        if self.is_stopped:
            found = [one.text for one in merged(self._warnings)]
            raise InputError(
                "\n  ".join(["--strict allows no warning; nothing is written:", *found])
            )

    def show(self, *, only_if_due: bool = False) -> None:
        """Give the messages that were held back. Under `--strict`, `check` gives the warnings."""
        if not self.is_shown or (only_if_due and time.monotonic() < self._due):
            return
        fresh = list(self.messages)[self._shown :]
        self._shown += len(fresh)
        if fresh:  # a message that many files repeat comes ever more seldom
            self._due = time.monotonic() + _HOLD_SECONDS * self._shown
        for message in merged(fresh):
            if not (message.is_warning and self.is_strict):
                _give(message)


_log: ContextVar[Log | None] = ContextVar("climens_log", default=None)
_commands: list[Log] = []


def current_log() -> Log:
    """This task's or command's. A thread that `Job.map` did not start has the latest command's."""
    return _log.get() or (_commands[-1] if _commands else Log())


@contextmanager
def logging_to(log: Log) -> Iterator[Log]:
    """Send the messages that are given inside to `log`."""
    token = _log.set(log)
    try:
        yield log
    finally:
        _log.reset(token)


@contextmanager
def command_log(is_strict: bool) -> Iterator[Log]:
    """The log of a command, all of which is shown by the end. A command within one shares it."""
    if outer := _log.get():
        yield outer
        return
    with logging_to(Log(is_strict=is_strict)) as log:
        _commands.append(log)
        try:
            yield log
        finally:
            _commands.remove(log)
            log.show()


@contextmanager
def captured() -> Iterator[Iterable[Message]]:
    """Collect the messages that are given inside, instead of showing them."""
    with logging_to(Log(is_shown=False)) as log:
        yield log.messages


@contextmanager
def about(output: str) -> Iterator[None]:
    """Tie the messages that are given inside to one of a command's outputs."""
    log = current_log()
    log.output = without_scratch(output)
    try:
        yield
    finally:
        log.output = ""


def report(message: Message) -> None:
    """Pass a message to the current log. Outside a command it is given at once."""
    if _log.get() or _commands:
        current_log().add(message)
    else:
        _give(message)


def notice(text: str) -> None:
    """Tell the user of a decision that is surely right."""
    report(Message(text, is_warning=False))


def warning(text: str) -> None:
    """Tell the user of something that they should check."""
    report(Message(text, is_warning=True))


def progress(label: str, done: int, total: int) -> None:
    """Record that `done` of `total` blocks of a stage are finished."""
    current_log().show(only_if_due=True)
    logger.info("%s: %d of %d", label, done, total, extra={"progress": (label, done, total)})


def merged(messages: Iterable[Message]) -> list[Message]:
    """One message for each text, which names all its subjects."""
    subjects: dict[tuple[str, bool], dict[str, None]] = {}
    for text, is_warning, output in messages:
        subject, colon, rest = text.partition(": ")
        if output not in text:
            subject, rest = (f"{output}: {subject}", rest) if colon else (output, text)
        elif not colon:
            subject, rest = "", text
        subjects.setdefault((rest, is_warning), {})[subject] = None
    return [
        Message(f"{named}: {text}" if (named := listing(filter(None, names))) else text, is_warning)
        for (text, is_warning), names in subjects.items()
    ]


def _give(message: Message) -> None:
    if not message.is_warning:
        logger.warning("%s", message.text)
        return
    if logger.hasHandlers():  # or logging's last resort would print it beside Python's warning
        logger.warning("warning: %s", message.text, extra={"is_warning": True})
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals["__name__"].startswith(("climens.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message.text, ClimensWarning, stacklevel=level)


def without_scratch(text: str) -> str:
    """Cut scratch files down to their names, since they are gone when the text is read."""
    return re.sub(r"\S*/\.climens-[^/\s]+/", "", text)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def size_text(size: float) -> str:
    """Spell a number of bytes as `--memory` takes it."""
    if size >= 1e9:
        return f"{size / 1e9:.1f}GB"
    return f"{size / 1e6:.0f}MB" if size >= 1e7 else f"{size / 1e3:.0f}kB"

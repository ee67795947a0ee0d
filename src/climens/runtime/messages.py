"""Notices and progress. Both go to the `climens` logger, which the command line displays."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("climens")


def notice(text: str) -> None:
    """Tell the user of a decision that is surely right."""
    logger.warning("%s", text)


def warning(text: str) -> None:
    """Tell the user of something that they should check."""
    logger.warning("warning: %s", text)


@contextmanager
def about(name: str) -> Iterator[None]:
    """Start the messages that are given inside with `name`, unless they hold it."""

    def prefix(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and name not in record.getMessage():
            record.msg, record.args = "%s: %s", (name, record.getMessage())
        return True

    logger.addFilter(prefix)
    try:
        yield
    finally:
        logger.removeFilter(prefix)


def progress(label: str, done: int, total: int) -> None:
    """Record that `done` of `total` blocks of a stage are finished."""
    logger.info("%s: %d of %d", label, done, total, extra={"progress": (label, done, total)})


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

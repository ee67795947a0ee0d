"""Many data sets in one call: notices name theirs, and one failure does not stop the rest."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from climens.runtime.errors import ClimensError
from climens.runtime.messages import logger


def run_each(jobs: Mapping[str, Callable[[], None]]) -> None:
    """Do each data set's job, by name, and then raise one error for all those that failed."""
    if len(jobs) == 1:
        next(iter(jobs.values()))()
        return
    failures = {}
    for name, job in jobs.items():
        try:
            with _notices_about(name):
                job()
        except ClimensError as error:
            failures[name] = type(error), str(error)  # its traceback would hold on to arrays
    if failures:
        kind = next(iter(failures.values()))[0]
        causes = "".join(f"\n  {name}: {cause}" for name, (_, cause) in failures.items())
        raise kind(
            f"{len(failures)} of {len(jobs)} data sets failed; any others are written:{causes}"
        )


@contextmanager
def _notices_about(name: str) -> Iterator[None]:
    def prefix(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and name not in record.getMessage():
            record.msg, record.args = "%s: %s", (name, record.getMessage())
        return True

    logger.addFilter(prefix)
    try:
        yield
    finally:
        logger.removeFilter(prefix)

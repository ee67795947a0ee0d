"""Many outputs from one command: messages name theirs, and one failure does not stop the rest."""

from collections.abc import Callable, Mapping

from climens.runtime.errors import ClimensError
from climens.runtime.messages import about, current_log, progress


def write_each(writers: Mapping[str, Callable[[], None]], label: str = "") -> None:
    """Call each output's writer, by name, and then raise one error for all those that failed.

    With a `label`, progress is reported.
    """
    if len(writers) == 1:
        return next(iter(writers.values()))()
    failures = {}
    for done, (name, write) in enumerate(writers.items(), 1):
        try:
            with about(name):
                write()
        except ClimensError as error:
            failures[name] = type(error), str(error)  # its traceback would hold on to arrays
        current_log().check()
        if label:
            progress(label, done, len(writers))
    if failures:
        kind = next(iter(failures.values()))[0]
        causes = "".join(f"\n  {name}: {cause}" for name, (_, cause) in failures.items())
        raise kind(
            f"{len(failures)} of {len(writers)} data sets failed; any others are written:{causes}"
        )

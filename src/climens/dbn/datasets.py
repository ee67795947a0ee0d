"""Which input files make up each data set, and where its posterior goes."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from climens.cf.inputs import Inputs, PathLike, resolve
from climens.cf.series_files import series_files
from climens.runtime.errors import ClimensError, UsageError
from climens.runtime.messages import logger
from climens.runtime.run import Run


def is_directory(output: PathLike) -> bool:
    """Whether an output names a directory: one that exists, or any path with a final slash."""
    return os.fspath(output).endswith(os.sep) or Path(output).is_dir()


def data_sets(inputs: Inputs, output: PathLike, run: Run) -> dict[Path, list[Path]]:
    """The files that go into each output.

    All inputs are joined if `output` is a file. If it is a directory, which is made, each input
    file is a data set, and so is each input directory.
    """
    single = isinstance(inputs, str | os.PathLike) or hasattr(inputs, "to_netcdf")
    items: list[Any] = [inputs] if single else list(inputs)  # type: ignore[arg-type]
    if not items:
        raise UsageError("no input was given")
    paths = [
        path
        for item in items
        for path in ([Path(item)] if _is_folder(item) else resolve(item, run))
    ]
    paths = list({path.resolve(): path for path in paths}.values())
    files = {path: series_files(path) if path.is_dir() else [path] for path in paths}
    if not is_directory(output):
        return {Path(output): list(dict.fromkeys(file for path in paths for file in files[path]))}
    sources: dict[Path, Path] = {}
    for path in paths:
        posterior = Path(output) / f"{path.resolve().name if path.is_dir() else path.stem}.nc"
        if (other := sources.setdefault(posterior, path)) != path:
            raise UsageError(f"{other} and {path} would both be written to {posterior}. Rename one")
    try:
        Path(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClimensError(f"cannot make the directory {output}: {error.strerror}") from error
    return {posterior: files[path] for posterior, path in sources.items()}


def _is_folder(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and Path(item).is_dir()


@contextmanager
def notices_about(name: str) -> Iterator[None]:
    """Start each notice with the data set's name, where it is one of many."""

    def prefix(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and name not in record.getMessage():
            record.msg, record.args = "%s: %s", (name, record.getMessage())
        return True

    logger.addFilter(prefix)
    try:
        yield
    finally:
        logger.removeFilter(prefix)

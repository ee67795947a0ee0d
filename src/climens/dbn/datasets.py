"""Which input files make up each data set, and where its posterior goes."""

import os
from pathlib import Path
from typing import Any, TypeGuard

from climens.fields.inputs import Inputs, PathLike, as_list, resolve
from climens.outputs.directories import is_directory, make_directory, output_in
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.storage.files import is_store
from climens.storage.sources import Source
from climens.tables.files import series_files


def data_sets(inputs: Inputs, output: PathLike, job: Job) -> dict[Path, list[Source]]:
    """The files that go into each output.

    All inputs are joined if `output` is a file. If it is a directory, which is made, each input
    file is a data set, and so is each input directory.
    """
    if not (items := as_list(inputs)):
        raise UsageError("no input was given")
    paths = [
        path
        for item in items
        for path in ([Path(item)] if _is_folder(item) else resolve(item, job))
    ]
    paths = list({path.resolve(): path for path in paths}.values())
    files: dict[Source, list[Source]] = {
        path: [*series_files(path)] if _is_folder(path) else [path] for path in paths
    }
    if not is_directory(output, len(paths)):
        return {Path(output): list(dict.fromkeys(file for path in paths for file in files[path]))}
    sources: dict[Path, Source] = {}
    for path in paths:
        name = path.resolve().name if _is_folder(path) else path.stem
        posterior = output_in(output, f"{name}.nc", job)
        if (other := sources.setdefault(posterior, path)) != path:
            raise UsageError(f"{other} and {path} would both be written to {posterior}. Rename one")
    make_directory(output)
    return {posterior: files[path] for posterior, path in sources.items()}


def _is_folder(item: Any) -> TypeGuard[Path]:
    return isinstance(item, str | os.PathLike) and Path(item).is_dir() and not is_store(Path(item))

"""From what the user names (files, globs, directories, xarray objects) to a list of files."""

import glob
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job

if TYPE_CHECKING:
    import xarray

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = Union[PathLike, "xarray.Dataset", "xarray.DataArray"]
Inputs: TypeAlias = Input | Iterable[Input]


def resolve(inputs: Inputs, job: Job) -> list[Path]:
    """The files meant by `inputs`, each once, in the order given.

    A glob is expanded, and a directory stands for the NetCDF files below it. An xarray object is
    written to the run's scratch space, so that it takes the same road as a file.
    """
    items = as_list(inputs)
    if not items:
        raise UsageError("no input was given")
    found: dict[Path, Path] = {}
    for number, item in enumerate(items, 1):
        paths = [_spill(item, number, job)] if hasattr(item, "to_netcdf") else _expand(Path(item))
        for path in paths:
            found.setdefault(Path(os.path.realpath(path)), path)
    return list(found.values())


def as_list(inputs: Inputs) -> list[Any]:
    """One input, or several, as a list."""
    single = isinstance(inputs, str | os.PathLike) or hasattr(inputs, "to_netcdf")
    return [inputs] if single else list(inputs)  # type: ignore[arg-type]


def resolve_one(item: Input, job: Job, role: str) -> Path:
    """Like `resolve`, where one file is expected."""
    paths = resolve(item, job)
    if len(paths) > 1:
        raise UsageError(f"{item} names {len(paths)} files; expected one {role}")
    return paths[0]


def _expand(path: Path) -> list[Path]:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path}: this is a link to {path.readlink()}, which does not exist")
    if not path.exists():
        matches = sorted(glob.glob(os.path.expanduser(path), recursive=True))
        if not matches:
            raise InputError(f"{path}: no such file")
        found = [file for match in map(Path, matches) for file in _files_of(match)]
    else:
        found = _files_of(path)
    if not found:
        raise InputError(f"{path}: there is no .nc file in this directory")
    return found


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".nc", ".nc4")
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


def _spill(data: Any, number: int, job: Job) -> Path:
    name = Path(data.encoding.get("source", f"input{number}.nc")).name
    path = Path(tempfile.mkdtemp(dir=job.scratch)) / name
    dataset = data if hasattr(data, "data_vars") else data.to_dataset(name=data.name or "field")
    dataset = dataset.copy()
    # The values may have changed since they were read, so their old packing must not be reused.
    for variable in dataset.data_vars.values():
        if variable.dtype.kind == "f":
            kept = ("coordinates", "grid_mapping")
            variable.encoding = {k: v for k, v in variable.encoding.items() if k in kept}
    dataset.to_netcdf(path, engine="netcdf4", unlimited_dims=())
    return path

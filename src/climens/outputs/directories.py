"""Whether `-o` names a file or a directory, for the commands that can write many files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from climens.fields.inputs import PathLike
from climens.runtime.errors import ClimensError, InputError
from climens.runtime.job import Job
from climens.runtime.messages import notice
from climens.storage.writers import is_zarr

_DATA_SUFFIXES = {".zarr", ".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5"}
_GRIB_SUFFIXES = {".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"}
_KNOWN_SUFFIXES = _DATA_SUFFIXES | _GRIB_SUFFIXES


def is_directory(output: PathLike, inputs: int) -> bool:
    """True for a directory that exists, and for any path with a final slash, but for `X.zarr`.

    With several `inputs`, so is a new name that is not a NetCDF file's, and a notice says so.
    """
    path = Path(output)
    if is_zarr(path):
        return False
    if path.is_dir() or os.fspath(output).endswith(os.sep):
        return True
    if inputs < 2 or path.exists() or _DATA_SUFFIXES & {one.lower() for one in path.suffixes}:
        return False
    notice(f"-o {output} is taken for a new directory; the name of a single file ends in .nc")
    return True


def make_directory(output: PathLike) -> None:
    """Make the directory and its parents, unless it exists."""
    try:
        Path(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClimensError(f"cannot make the directory {output}: {error.strerror}") from error


def member_files(members: Sequence[str], directory: Path, job: Job) -> list[Path]:
    """The output of each member, in a directory that is made if need be."""
    files: dict[Path, str] = {}
    for member in members:
        file = output_in(directory, re.sub(r"^\.|[/\\\x00-\x1f]", "_", member)[:200] + ".nc", job)
        if (other := files.setdefault(file, member)) != member:
            raise InputError(f"{other} and {member} would both be written to {file}")
    make_directory(directory)
    return list(files)


def output_in(directory: PathLike, name: str, job: Job) -> Path:
    """A directory's output of this name, with the suffix of the format that it will have."""
    stem, suffix = os.path.splitext(name)
    if job.options.get("zarr_format"):
        return Path(directory, f"{stem if suffix.lower() in _KNOWN_SUFFIXES else name}.zarr")
    return Path(directory, f"{stem}.nc" if suffix.lower() in _GRIB_SUFFIXES else name)


def among_outputs(output: PathLike) -> Path:
    """A path for `Job` to keep scratch files beside: within a directory, if `output` is one."""
    return (
        Path(output, "-") if Path(output).is_dir() and not is_zarr(Path(output)) else Path(output)
    )

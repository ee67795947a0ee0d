"""Whether `-o` names a file or a directory, for the commands that can write many files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from climens.fields.inputs import PathLike
from climens.runtime.errors import ClimensError, InputError
from climens.runtime.messages import notice

_NETCDF_SUFFIXES = {".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5"}


def is_directory(output: PathLike, inputs: int) -> bool:
    """True for a directory that exists, and for any path with a final slash.

    With several `inputs`, so is a new name that is not a NetCDF file's, and a notice says so.
    """
    path = Path(output)
    if path.is_dir() or os.fspath(output).endswith(os.sep):
        return True
    if inputs < 2 or path.exists() or _NETCDF_SUFFIXES & {one.lower() for one in path.suffixes}:
        return False
    notice(f"-o {output} is taken for a new directory; the name of a single file ends in .nc")
    return True


def make_directory(output: PathLike) -> None:
    """Make the directory and its parents, unless it exists."""
    try:
        Path(output).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClimensError(f"cannot make the directory {output}: {error.strerror}") from error


def member_files(members: Sequence[str], directory: Path) -> list[Path]:
    """The output of each member, in a directory that is made if need be."""
    files: dict[Path, str] = {}
    for member in members:
        file = directory / (re.sub(r"^\.|[/\\\x00-\x1f]", "_", member)[:200] + ".nc")
        if (other := files.setdefault(file, member)) != member:
            raise InputError(f"{other} and {member} would both be written to {file}")
    make_directory(directory)
    return list(files)


def among_outputs(output: PathLike) -> Path:
    """A path for `Job` to keep scratch files beside: within a directory, if `output` is one."""
    return Path(output, "-") if Path(output).is_dir() else Path(output)

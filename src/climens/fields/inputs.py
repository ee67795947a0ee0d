"""From what the user names (files, globs, directories, xarray objects) to a list of sources."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.storage.files import has_data_suffix, is_store
from climens.storage.sources import Given, Source, member_of

if TYPE_CHECKING:
    import xarray

type PathLike = str | os.PathLike[str]
type Input = PathLike | Given | xarray.Dataset | xarray.DataArray
type Inputs = Input | Iterable[Input] | Mapping[str, Input | Iterable[Input]]


def resolve(inputs: Inputs, job: Job | None = None) -> list[Source]:
    """The sources meant by `inputs`, each once, in the order given.

    A glob is expanded, and a directory stands for the data files below it. The keys of a dict
    name the members that its values make up.
    """
    if not (items := as_list(inputs)):
        raise UsageError("no input was given")
    found: dict[tuple[Path, str], Source] = {}
    for number, item in enumerate(items, 1):
        for source in _sources(item, number):
            found.setdefault((source.resolve(), member_of(source)), source)
    return list(found.values())


def as_list(inputs: Inputs) -> list[Any]:
    """One input, or several, as a list. Each entry of a dict becomes a dict of its own."""
    if isinstance(inputs, str | os.PathLike | Given) or hasattr(inputs, "to_netcdf"):
        return [inputs]
    if isinstance(inputs, Mapping):
        return [{name: item} for name, item in inputs.items()]
    return list(inputs)


def resolve_one(item: Input, job: Job | None, role: str) -> Source:
    """Like `resolve`, where one source is expected."""
    sources = resolve(item)
    if len(sources) > 1:
        raise UsageError(f"{item} names {len(sources)} files; expected one {role}")
    return sources[0]


def _sources(item: Any, number: int, member: str = "") -> list[Source]:
    if isinstance(item, Given):
        return [item]
    if hasattr(item, "to_netcdf"):
        return [_from_xarray(item, number, member)]
    if isinstance(item, Mapping):
        named = [(str(name), as_list(group)) for name, group in item.items()]
        if empty := [name for name, group in named if not group]:
            raise UsageError(f"no input was given for {empty[0]!r}")
        return [s for name, group in named for one in group for s in _sources(one, number, name)]
    if not isinstance(item, str | os.PathLike):
        raise TypeError(f"expected a path or an xarray object as input, not {type(item).__name__}")
    return [Given(path, str(path), member) if member else path for path in _expand(Path(item))]


def _from_xarray(data: Any, number: int, member: str) -> Given:
    origin = Path(str(data.encoding.get("source", ""))).name
    is_dataset = hasattr(data, "data_vars")
    words = ["the Dataset" if is_dataset else f"the DataArray {data.name or ''}".strip()]
    words += [repr(member)] if member else [] if number == 1 else [f"number {number}"]
    words += [f"from {origin}"] if origin else []
    name = f"{member.replace('/', '_')}.nc" if member else origin or f"input{number}.nc"
    dataset = data if is_dataset else data.to_dataset(name=data.name or "field")
    return Given(Path("/", f"input{number}", name), " ".join(words), member, dataset)


def _expand(path: Path) -> list[Path]:
    refuse_broken_link(path)
    if not path.exists():
        matches = _matches(Path(os.path.expanduser(path)))
        if not matches:
            raise InputError(f"{path}: no such file")
        found = [file for match in matches for file in _files_of(match)]
    else:
        found = _files_of(path)
    if not found:
        raise InputError(f"{path}: there is no .nc file, GRIB file or Zarr store in this directory")
    return found


def _files_of(path: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """The data files below a directory, through any links. None is dropped for being unreadable."""
    if not path.is_dir() or is_store(path) or path.suffix.lower() == ".zarr":
        return [path]
    if (real := path.resolve()) in above:  # a link back up the tree
        return []
    found = []
    for entry in _entries(path):
        if entry.is_dir():
            found += _files_of(entry, above | {real})
        elif has_data_suffix(entry):
            found.append(entry)
        elif not entry.suffix[1:].isalpha():  # perhaps a directory on a disk that is not mounted
            refuse_broken_link(entry)
        else:
            _refuse_forbidden(entry)
    return found


def _entries(directory: Path) -> list[Path]:
    try:
        entries = sorted(directory.iterdir())
        for entry in entries[:1]:
            entry.lstat()  # a directory may be readable, and yet not searchable
    except OSError as error:
        raise InputError(
            f"{directory}: cannot be read ({error.strerror}), so any files in it would be left "
            "out. Get access to it, or name the other inputs one by one"
        ) from error
    return [entry for entry in entries if not entry.name.startswith((".", "lost+found"))]


def refuse_broken_link(path: Path) -> None:
    """Refuse a link that leads nowhere, or to where we may not look."""
    _refuse_forbidden(path)
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path}: this is a link to {path.readlink()}, which does not exist")


def _refuse_forbidden(path: Path) -> None:
    """`exists` and `is_dir` would take such a path for one that is not there."""
    try:
        path.stat()
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Get access to it") from error
    except OSError:
        pass


def _matches(pattern: Path) -> list[Path]:
    """What a glob names. It would pass over directories that it cannot read, so they are tried."""
    for parent in filter(glob.has_magic, map(str, pattern.parents)):
        for folder in map(Path, glob.glob(parent, recursive=True)):
            if "lost+found" in folder.parts:
                continue
            _refuse_forbidden(folder)
            if folder.is_dir():
                _entries(folder)
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))

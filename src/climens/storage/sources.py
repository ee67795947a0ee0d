"""What an input is: a file, or something that was given to the Python API."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False)
class Given:
    """An xarray object, or a file under a name of the user's. It answers as its `path` would."""

    path: Path
    """The file. For an xarray object, a made-up path that ends in the name of its file."""
    description: str
    """What messages call it."""
    member: str = ""
    """The key that it had in a dict."""
    data: "xarray.Dataset | None" = None

    def __str__(self) -> str:
        return self.description

    def __lt__(self, other: "Source") -> bool:
        return self.absolute() < other.absolute()

    def __gt__(self, other: "Source") -> bool:
        return self.absolute() > other.absolute()

    @property
    def name(self) -> str:
        """The name for a file that is made from this input."""
        return self.path.name

    @property
    def stem(self) -> str:
        """The name for what this input holds."""
        return self.member or self.path.stem

    @property
    def suffix(self) -> str:
        """The end of the name, such as `.nc`."""
        return self.path.suffix

    def absolute(self) -> Path:
        """The path from the root."""
        return self.path.absolute()

    def resolve(self) -> Path:
        """A path that is equal for inputs that are one and the same."""
        return self.path.resolve() if self.data is None else Path(f"/xarray/{id(self.data)}")


Source: TypeAlias = Path | Given


def file_of(source: Source) -> Path | None:
    """The file or directory that holds an input; None for an xarray object."""
    if not isinstance(source, Given):
        return source
    return source.path if source.data is None else None


def member_of(source: Source) -> str:
    """The name that the user gave to an input; empty if none."""
    return source.member if isinstance(source, Given) else ""


def file_state(path: Path) -> tuple[int, int]:
    """A file's size and time of change, by which a new version of it is told."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def source_state(source: Source) -> tuple[object, ...]:
    """What stays equal for as long as an input is unchanged. An xarray object never is."""
    if (path := file_of(source)) is None:
        return (uuid.uuid4().hex,)
    return str(path.resolve()), *file_state(path), *filter(None, [member_of(source)])

"""What an input is: a file, or something that was given to the Python API."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from climens.runtime.errors import ClimensError, InputError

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
    data: xarray.Dataset | None = None

    def __str__(self) -> str:
        return self.description

    def __lt__(self, other: Source) -> bool:
        return self.absolute() < other.absolute()

    def __gt__(self, other: Source) -> bool:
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


type Source = Path | Given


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
    state = _store_state(path) if path.is_dir() else file_state(path)
    return str(path.resolve()), *state, *filter(None, [member_of(source)])


def _store_state(path: Path) -> tuple[int, ...]:
    """The number of files in a store, and the sums of their sizes and times of change."""
    count = size = time = 0
    for folder, _, names in os.walk(path):
        for name in names:
            status = os.stat(os.path.join(folder, name))
            count, size, time = count + 1, size + status.st_size, time + status.st_mtime_ns
    return count, size, time


@contextmanager
def guarded(source: Source, name: str, path: Path, state: tuple[int, int]) -> Iterator[None]:
    """Around a read of a variable: refuses damage, and a `path` whose state has changed."""
    try:
        yield
    except ClimensError, MemoryError:
        raise
    except Exception as error:  # each library and codec has kinds of its own
        raise InputError(f"{source}: {name} is damaged ({error}). Fetch it again") from error
    finally:
        # Chunks lie elsewhere in a new version, so what was read would be noise.
        if not path.exists() or file_state(path) != state:
            raise InputError(f"{source} changed while it was being read. Run this again")

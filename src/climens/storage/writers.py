"""What a format must do to be written, and which format an output's name asks for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from climens.storage import zarr_writer
from climens.storage.chunks import Encoded, Encoder
from climens.storage.netcdf_writer import NetCDFWriter


class Writer(Protocol):
    """Stores what it is given. `outputs.output.Output` decides what that is."""

    def set_attributes(self, variable: str | None, attrs: dict[str, Any]) -> None:
        """Add to the attributes of a variable, or to the global ones."""

    def dimension(self, name: str, size: int, is_unlimited: bool) -> None:
        """Define a dimension."""

    def put(self, name: str, dims: tuple[str, ...], values: NDArray[Any], fill: Any) -> None:
        """Store all of a small variable, or new values for one. `fill` may be None."""

    def define(self, dims: tuple[str, ...], field: Encoder) -> None:
        """Define a large variable, whose chunks follow."""

    def write(self, encoded: Encoded) -> None:
        """Store chunks of a large variable."""

    def close(self) -> None:
        """Leave all that was given readable. Any other method may still be called."""


WRITERS: dict[str, Callable[[Path, int, int], Writer]] = {
    ".nc": lambda path, level, _: NetCDFWriter(path, level),
    zarr_writer.SUFFIX: zarr_writer.ZarrWriter,
}
"""By an output's suffix. Each is given a path, a deflate level and `--zarr-format`."""


def is_zarr(path: Path) -> bool:
    """Whether an output's name asks for Zarr."""
    return path.suffix.lower() == zarr_writer.SUFFIX


def open_writer(draft: Path, final: Path, level: int, zarr_format: int) -> Writer:
    """Start a new data set at `draft`, in the format that the name `final` asks for."""
    return WRITERS.get(final.suffix.lower(), WRITERS[".nc"])(draft, level, zarr_format)

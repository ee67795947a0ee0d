"""Writing a data set: small variables whole, large ones in chunks that tasks encode."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from climens.outputs import discovery
from climens.outputs.conformance import conforming
from climens.outputs.freshness import WRITTEN
from climens.outputs.layout import Layout, Rechunking, wanted_chunk
from climens.runtime.job import Job
from climens.runtime.workspace import require_space
from climens.storage.chunks import FILL_VALUE, Encoded, Encoder, round_in_place
from climens.storage.writers import Writer

_BEST_COMPRESSION = 20
_RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")


def _stated(attrs: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in attrs.items() if not (v is None or (isinstance(v, str) and not v))}


class Output:
    """An unfinished data set (see `Destination.create`). Use it from one thread.

    Define the large variables before writing to them: going back and forth reopens a NetCDF file.
    It notes the `attrs`, `standard_names` and `coverage` of what it is given, to describe it by.
    """

    def __init__(
        self, path: Path, writer: Writer, layout: Layout, job: Job, content: str = ""
    ) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}
        self.attrs: dict[str, Any] = {}
        self.standard_names: list[str] = []
        self.coverage: dict[str, Any] = {}
        self._writer, self._layout, self._job, self._content = writer, layout, job, content
        self._unwritten = 0.0
        self._dims: dict[str, tuple[str, ...]] = {}
        self._space: set[str] = set()
        self._times: set[str] = set()
        self._waiting: dict[str, Rechunking] = {}
        self.summary: Callable[[], dict[str, Any]] = dict
        """Gives the global attributes that follow from what was written."""
        self._summarised: dict[str, Any] = {}

    def set_attributes(self, variable: str | None = None, /, **attrs: Any) -> None:
        """Set attributes of a variable, or global ones. None and empty text are left out."""
        kept = _stated(attrs)
        self._writer.set_attributes(variable, kept)
        if variable is None:
            self.attrs |= kept

    def summarise(self) -> int:
        """Write the `summary`, and return the time, in nanoseconds, that the output records.

        It is always done last. Doing it before the first `write` as well spares reopening the
        file, unless a warning comes in between.
        """
        now = time.time_ns() // 1000 * 1000  # few file systems keep less
        found = _stated(self.summary()) | {WRITTEN: self._summarised.get(WRITTEN, str(now))}
        if repr(found) != repr(self._summarised):
            self._writer.set_attributes(None, found)
        self._summarised = found
        return int(found[WRITTEN])

    def dimension(self, name: str, size: int, *, unlimited: bool = False) -> None:
        """Define a dimension, unless it exists."""
        if name not in self.sizes:
            self.sizes[name] = size
            self._writer.dimension(name, size, unlimited)

    def add(
        self,
        name: str,
        dims: tuple[str, ...],
        values: ArrayLike,
        /,
        *,
        can_miss: bool = True,
        **attrs: Any,
    ) -> None:
        """Write numbers or strings, defining their dimensions as needed.

        Floats get a fill value, to which NaN is written. Coordinates and bounds may not have one:
        pass `can_miss=False`, which is implied for a variable named after its dimension.
        """
        array = np.asarray(values)
        array = array.astype(np.int8) if array.dtype == bool else array
        fill = attrs.pop("_FillValue", None)
        is_coordinate = self._note_coordinate(dims, array, attrs) or dims == (name,)
        is_data = can_miss and not is_coordinate and array.dtype.kind in "iuf" and bool(dims)
        if array.dtype.kind == "f" and can_miss and dims != (name,):
            is_field = is_data and self._space and self._space < set(dims)
            if is_field and (digits := self._digits(attrs)):
                round_in_place(array := np.array(array, order="C"), digits)
            fill = array.dtype.type(FILL_VALUE)
            array = np.where(np.isnan(array), fill, array)
        for dim, size in zip(dims, array.shape, strict=True):
            self.dimension(dim, size)
        self._writer.put(name, dims, array, fill)
        self._dims[name] = dims
        self._describe(name, attrs, is_data)

    def _note_coordinate(
        self, dims: tuple[str, ...], values: NDArray[Any], attrs: dict[str, Any]
    ) -> bool:
        """Whether a variable tells place or time. The first of each kind gives the coverage."""
        standard_name = str(attrs.get("standard_name"))
        if values.dtype.kind not in "iuf" or not values.size:
            return False
        if standard_name in ("latitude", "longitude"):
            self._space.update(dims)
            self.coverage = discovery.extent(standard_name, values) | self.coverage
            return True
        if standard_name == "time" and len(dims) == 1:
            self._times.update(dims)
            self.coverage = discovery.time_coverage(values, attrs) | self.coverage
            return True
        return False

    def _digits(self, attrs: dict[str, Any]) -> int | None:
        """How many digits a field keeps, which is noted in `attrs`. Codes and counts keep all."""
        is_count = str(attrs.get("standard_name")).endswith("number_of_observations")
        if not self._layout.digits or is_count or attrs.keys() & {"flag_values", "flag_masks"}:
            return None
        for name in _RANGES:  # rounding could carry a value past them
            attrs.pop(name, None)
        attrs["significant_digits"] = np.int32(self._layout.digits)
        return self._layout.digits

    def _describe(self, name: str, attrs: dict[str, Any], is_data: bool) -> None:
        described = conforming(attrs)
        if is_data:
            described = {"coverage_content_type": self._content} | described
            if "standard_name" in described and self._space <= set(self._dims[name]):
                self.standard_names.append(str(described["standard_name"]))
        self.set_attributes(name, **described)

    def replace(self, name: str, values: ArrayLike) -> None:
        """Give new values to a variable that `add` wrote."""
        shape = [self.sizes[dim] for dim in self._dims[name]]
        self._writer.put(name, self._dims[name], np.reshape(values, shape), None)

    def add_field(
        self,
        name: str,
        dims: tuple[str, ...],
        chunk: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        /,
        **attrs: Any,
    ) -> Encoder:
        """Define a large float variable on existing dimensions, to be filled through `write`.

        Blocks must be made of whole chunks of `chunk`, whatever chunks the user asked for.
        """
        shape, level = tuple(self.sizes[dim] for dim in dims), self._layout.level
        kind: np.dtype[Any] = np.dtype(dtype)
        chunk = tuple(map(min, chunk, shape, strict=True))
        arriving = stored = Encoder(name, shape, chunk, kind, level, self._digits(attrs))
        self._unwritten += math.prod(shape) * kind.itemsize / (_BEST_COMPRESSION if level else 1)
        require_space(self.path.parent, self._unwritten, "Free some, or compress with -z zip_1")
        if self._layout.chunks:
            steps = next((axis for axis, dim in enumerate(dims) if dim in self._times), None)
            space = [axis for axis, dim in enumerate(dims) if dim in self._space] or [len(dims) - 1]
            stored = replace(
                arriving, chunk=wanted_chunk(self._layout.chunks, arriving, steps, space)
            )
        if stored.chunk != arriving.chunk:
            arriving = replace(arriving, level=0, digits=None)
            self._waiting[name] = Rechunking(arriving, stored, self._job.scratch)
        self._writer.define(dims, stored)
        self._dims[name] = dims
        self._describe(name, attrs, is_data=True)
        return arriving

    def write(self, *blocks: Encoded) -> None:
        """Store what `Encoder.encode` returned."""
        self._unwritten = 0
        for block in blocks:
            self._waiting.get(block.name, self._writer).write(block)

    def finish_fields(self) -> None:
        """Store the fields that have waited for `--chunks`."""
        while self._waiting:
            for block in self._waiting.popitem()[1].blocks(self._job):
                self.write(block)

    def close(self) -> None:
        """Make what was written readable at `path`. Attributes and variables may still be added."""
        self.finish_fields()
        self._writer.close()

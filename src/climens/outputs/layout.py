"""How the user wants an output stored, and the copy into other chunks that `--chunks` asks for."""

import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from climens.runtime.errors import UsageError
from climens.runtime.job import Job, spans
from climens.runtime.options import Options, deflate_level
from climens.runtime.workspace import require_space
from climens.storage.chunks import FILL_VALUE, Encoded, Encoder
from climens.storage.dataset import Box
from climens.storage.layout import ChunkMap, read_box

CHUNK_BYTES = 4_000_000
_LARGEST_MAP_BYTES = 32_000_000


@dataclass(frozen=True)
class Layout:
    """`--compress` as a level, `--chunks`, `--digits` and `--zarr-format`."""

    level: int = 0
    chunks: str | None = None
    digits: int | None = None
    zarr_format: int | None = None

    @classmethod
    def of(cls, options: Options) -> Layout:
        """Read the options, and refuse wrong ones."""
        chunks, digits = options.get("chunks"), options.get("digits")
        zarr_format = options.get("zarr_format")
        if chunks not in (None, "maps", "series"):
            raise UsageError(f"--chunks is {chunks!r}; expected maps or series")
        if digits not in (None, *range(1, 16)):
            raise UsageError(f"--digits is {digits!r}; expected a whole number from 1 to 15")
        if zarr_format not in (None, 2, 3):
            raise UsageError(f"--zarr-format is {zarr_format!r}; expected 2 or 3")
        return cls(deflate_level(options.get("compress")), chunks, digits, zarr_format)


def wanted_chunk(
    style: str, field: Encoder, time: int | None, space: Sequence[int]
) -> tuple[int, ...]:
    """One whole map, or the whole record of a tile of cells. `time` and `space` are axes."""
    chunk = [1] * len(field.shape)
    room = _LARGEST_MAP_BYTES // field.dtype.itemsize
    if style == "series" and time is not None:
        chunk[time] = field.shape[time]
        room = CHUNK_BYTES // (field.dtype.itemsize * chunk[time])
    for done, axis in enumerate(sorted(space, key=field.shape.__getitem__)):
        side = max(1, int(max(room, 1) ** (1 / (len(space) - done))))
        chunk[axis] = math.ceil(field.shape[axis] / math.ceil(field.shape[axis] / side))
        room //= chunk[axis]
    return tuple(chunk)


class Rechunking:
    """A field that arrives in plain chunks of one shape, and waits in scratch space for all."""

    def __init__(self, arriving: Encoder, leaving: Encoder, scratch: Path) -> None:
        size = math.prod(arriving.shape) * arriving.dtype.itemsize
        require_space(scratch, size, "--chunks needs it; name another place with --tmpdir")
        counts = [-(-n // step) for n, step in zip(arriving.shape, arriving.chunk, strict=True)]
        sizes = np.full(counts, math.prod(arriving.chunk) * arriving.dtype.itemsize)
        absent = np.full(counts, -1)
        self._map = ChunkMap(arriving.dtype, arriving.chunk, absent, sizes, fill=FILL_VALUE)
        self._leaving, self._path = leaving, scratch / f"chunks-{uuid.uuid4().hex}"
        self._path.touch()

    def write(self, encoded: Encoded) -> None:
        """Keep chunks as they arrive."""
        with open(self._path, "ab") as file:
            for origin, content in encoded.chunks:
                self._map.offsets[tuple(np.floor_divide(origin, self._map.chunk))] = file.tell()
                file.write(content)

    def blocks(self, job: Job) -> Iterator[Encoded]:
        """The field in its final chunks."""
        field = self._leaving
        block = list(field.chunk)
        for axis in reversed(range(len(block))):  # as many chunks as fit, last dimension first
            fitting = job.block_bytes // (3 * field.dtype.itemsize * math.prod(block))
            block[axis] = min(field.shape[axis], block[axis] * max(1, fitting))
        boxes = product(*map(spans, field.shape, block, strict=True))
        copy = partial(_copy, self._path, self._map, field)
        yield from job.map(copy, boxes, label=f"rechunking {field.name}")
        self._path.unlink()


def _copy(path: Path, chunks: ChunkMap, field: Encoder, box: Box) -> Encoded:
    return field.encode(tuple(piece.start for piece in box), read_box(path, chunks, box))

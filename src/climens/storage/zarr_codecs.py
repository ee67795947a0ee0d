"""From the bytes of a Zarr chunk to its values.

Deflated chunks go the way that NetCDF's do, through libdeflate. numcodecs has the other codecs.
"""

import struct
from typing import Any

import deflate
import numpy as np
from numpy.typing import NDArray

from climens.runtime.extras import import_extra
from climens.storage.layout import unshuffled

type Codec = dict[str, Any]
"""A codec as numcodecs configures it: an `id`, and its settings."""

_PLAIN = ("zlib", "gzip", "zstd", "blosc", "lz4", "bz2", "lzma", "shuffle", "vlen-utf8")
_BLOSC_HEADER = struct.Struct("<4B3I")
_SHUFFLED, _COPIED, _BIT_SHUFFLED, _UNSPLIT, _ZLIB = 0x01, 0x02, 0x04, 0x10, 3


def codecs_of(metadata: dict[str, Any]) -> list[Codec] | None:
    """An array's codecs in the order of decoding; None if it has any that are not known here."""
    if "codecs" in metadata:
        names = [(c["name"].removeprefix("numcodecs."), c) for c in metadata["codecs"]]
        # Decoding needs none of the settings of Zarr 3's own codecs, which differ from numcodecs'.
        found = [
            {"id": name} | (c.get("configuration", {}) if name != c["name"] else {})
            for name, c in names
            if name != "bytes"
        ]
        is_plain = isinstance(metadata["data_type"], str)
    else:
        found = [*(metadata.get("filters") or ()), *filter(None, [metadata.get("compressor")])]
        is_plain = metadata.get("order", "C") == "C"
    return found[::-1] if is_plain and all(codec["id"] in _PLAIN for codec in found) else None


def decode(content: Any, codecs: list[Codec], values: NDArray[Any]) -> None:
    """Fill `values`, which are contiguous and of the chunk's own shape and type."""
    is_binary = values.dtype.kind != "O"
    for position, codec in enumerate(codecs, 1):
        # The size of what a codec gives is known only if no more than a shuffle follows it.
        is_sized = is_binary and all(later["id"] == "shuffle" for later in codecs[position:])
        is_last = is_binary and position == len(codecs) and values.itemsize in (1, 2, 4, 8)
        if is_sized and codec["id"] == "zlib":
            content = deflate.zlib_decompress(content, values.nbytes)
        elif is_sized and codec["id"] == "gzip":
            content = deflate.gzip_decompress(content, values.nbytes)
        elif is_last and codec == {"id": "shuffle", "elementsize": values.itemsize}:
            return unshuffled(content, values)
        elif is_last and codec["id"] == "blosc" and _inflate_blosc(memoryview(content), values):
            return None
        else:
            numcodecs = import_extra("numcodecs", f"a Zarr store compressed with {codec['id']}")
            content = numcodecs.get_codec(codec).decode(content)
    flat = np.frombuffer(content, values.dtype) if is_binary else np.asarray(content, object)
    values[...] = flat.reshape(values.shape)
    return None


def _inflate_blosc(frame: memoryview, values: NDArray[Any]) -> bool:
    """Inflate a Blosc frame of shuffled zlib blocks, as Blosc is slow to. False for any other."""
    version, _, flags, width, size, block, length = _BLOSC_HEADER.unpack_from(frame)
    if length != len(frame) or size != values.nbytes:
        raise ValueError("a chunk has the wrong length")
    kind = version, flags >> 5, flags & (_SHUFFLED | _COPIED | _BIT_SHUFFLED), width
    if kind != (2, _ZLIB, _SHUFFLED, values.itemsize) or block % width:
        return False
    flat, count = values.reshape(-1), block // width
    starts = struct.unpack_from(f"<{-(-size // block)}I", frame, _BLOSC_HEADER.size)
    for number, at in enumerate(starts):
        part = flat[number * count : (number + 1) * count]
        is_split = not flags & _UNSPLIT and part.size == count and count >= 128
        streams, expected = (width, part.size) if is_split else (1, part.nbytes)
        planes = []
        for _ in range(streams):
            (stored,) = struct.unpack_from("<I", frame, at)
            piece, at = frame[at + 4 : at + 4 + stored], at + 4 + stored
            planes.append(piece if stored == expected else deflate.zlib_decompress(piece, expected))
        unshuffled(b"".join(planes) if is_split else planes[0], part)
    return True

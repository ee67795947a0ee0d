"""Zarr stores of format 2 and 3, with dimensions named as xarray names them.

Importing the zarr library takes as long as a small job does, and it passes every chunk through
one event loop. So the metadata, which are JSON, and chunks in the usual encodings are read here,
by each thread for itself. The library reads the rest, such as shards.
"""

import base64
import json
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.extras import import_extra
from climens.runtime.messages import listing
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.layout import overlaps
from climens.storage.sources import Source, file_of, file_state, guarded
from climens.storage.zarr_codecs import Codec, codecs_of, decode

SUFFIXES = (".zarr",)
_GROUP_FILES, _ARRAY_FILES = ("zarr.json", ".zgroup"), ("zarr.json", ".zarray")


def recognises(source: Source, _: bytes) -> bool:
    """Whether an input is a directory with Zarr's metadata, whatever its name."""
    path = file_of(source)
    return path is not None and any((path / name).is_file() for name in (*_GROUP_FILES, ".zarray"))


class _Node(NamedTuple):
    """A group or an array."""

    path: Path
    metadata: dict[str, Any]
    attrs: dict[str, Any]

    @property
    def is_array(self) -> bool:
        return "shape" in self.metadata


@contextmanager
def open_dataset(source: Source) -> Iterator[Dataset]:
    """The header of a store, or of the lone group that holds its arrays."""
    try:
        dataset = _described(source)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, struct.error) as error:
        raise InputError(
            f"{source}: the Zarr store is damaged or unreadable ({error}). Fetch or write it again"
        ) from error
    yield dataset


def _described(source: Source) -> Dataset:
    group = _node(source.absolute())
    if group.is_array:
        raise InputError(f"{source} is one array of a Zarr store. Pass the whole store")
    attrs, children = group.attrs, _children(group)
    while children and not any(child.is_array for child in children):
        if len(children) > 1:
            raise InputError(
                f"{source}: its variables lie in the groups "
                f"{listing(child.path.name for child in children)}; expected one. Pass it as "
                f"{source}/{children[0].path.name}"
            )
        attrs, children = attrs | children[0].attrs, _children(children[0])
    arrays = [array for node in children if node.is_array and (array := _array(source, node))]
    sizes: dict[str, int] = {}
    for array in arrays:
        for dim, size in zip(array.dims, array.shape, strict=True):
            if sizes.setdefault(dim, size) != size:
                raise ValueError(f"{array.name} has {size} entries along {dim}, not {sizes[dim]}")
    groups = tuple(node.path.name for node in children if not node.is_array)
    return Dataset(source, attrs, sizes, {one.name: one for one in arrays}, groups=groups)


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if _exists(path) else {}


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises where we may not look, so that no array is passed over."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _node(path: Path) -> _Node:
    metadata = _json(path / "zarr.json") or _json(path / ".zarray")
    attrs = metadata.get("attributes") or _json(path / ".zattrs")
    return _Node(path, metadata, {name: _attribute(value) for name, value in attrs.items()})


def _attribute(value: Any) -> Any:
    """A JSON value as NetCDF would give it: numbers as numpy's, and nested values as text."""
    items = value if isinstance(value, list) else [value]
    if items and all(type(item) in (int, float) for item in items):
        return np.array(value)[()]
    return value if all(isinstance(item, str) for item in items) else json.dumps(value)


def _children(group: _Node) -> list[_Node]:
    """Consolidated metadata may be out of date, so they only give the order."""
    listed = group.metadata.get("consolidated_metadata") or _json(group.path / ".zmetadata")
    order = [key.partition("/")[0] for key in listed.get("metadata", ())]
    present = {path.name: path for path in sorted(group.path.iterdir()) if path.is_dir()}
    paths = [present[name] for name in dict.fromkeys([*order, *present]) if name in present]
    marks = {*_GROUP_FILES, *_ARRAY_FILES}
    return [_node(path) for path in paths if any(_exists(path / name) for name in marks)]


def _stored_type(metadata: dict[str, Any]) -> np.dtype[Any] | None:
    """With its byte order. None for types that are neither numbers nor text."""
    if isinstance(name := metadata.get("dtype"), str):
        return np.dtype(name) if np.dtype(name).kind in "biufSUO" else None
    name = metadata.get("data_type", "")
    name = name["name"] if isinstance(name, dict) else name
    if name in ("string", "fixed_length_utf32", "null_terminated_bytes"):
        return np.dtype(object)
    if not name.startswith(("bool", "int", "uint", "float")):
        return None
    is_big = any(c.get("configuration", {}).get("endian") == "big" for c in metadata["codecs"])
    return np.dtype(name).newbyteorder(">" if is_big else "<")


def _number(value: Any, dtype: np.dtype[Any]) -> Any:
    """A fill value. Text is `NaN`, `Infinity`, or the bits in hexadecimal."""
    if isinstance(value, str) and value.startswith("0x"):
        return np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype)[()]
    return dtype.type(float(value) if isinstance(value, str) else value or 0)


def _array(source: Source, node: _Node) -> Array | None:
    metadata, attrs, name = node.metadata, node.attrs, node.path.name
    if (stored := _stored_type(metadata)) is None:
        return None
    shape = tuple(metadata["shape"])
    dims = tuple(attrs.pop("_ARRAY_DIMENSIONS", None) or metadata.get("dimension_names") or ())
    if len(dims) != len(shape) or not all(dims):
        raise InputError(
            f"{source}: the dimensions of {name} have no names. Write the store with xarray, or "
            "give the array the attribute _ARRAY_DIMENSIONS"
        )
    if stored.kind in "biuf":
        dtype = np.dtype(np.int8) if stored.kind == "b" else stored.newbyteorder("=")
        absent = _number(metadata.get("fill_value"), dtype)
        if isinstance(text := attrs.get("_FillValue"), str):  # xarray's double, in format 3
            attrs["_FillValue"] = dtype.type(struct.unpack("<d", base64.b64decode(text))[0])
        # Zarr's default of 0 is a real value, such as a dry day, unless the values are packed.
        elif absent != 0 or (metadata.get("fill_value") == 0 and _is_packed_2(metadata, attrs)):
            attrs.setdefault("_FillValue", absent)
    else:
        dtype, absent = np.dtype(object), ""
    chunk = metadata.get("chunks", None)
    if chunk is None:
        shards = [c for c in metadata["codecs"] if c["name"] == "sharding_indexed"]
        chunk = (shards or [metadata["chunk_grid"]])[0]["configuration"]["chunk_shape"]
    if len(chunk) != len(shape) or (math.prod(shape) and min(chunk, default=1) < 1):
        raise ValueError(f"{name} has chunks of {chunk}")
    unit = tuple(max(1, min(pair)) for pair in zip(chunk, shape, strict=True))
    files = _ChunkFiles(
        node.path, _key_pattern(metadata), tuple(chunk), stored, codecs_of(metadata)
    )
    header = name, dims, shape, dtype, attrs, unit
    return ZarrArray(source, *header, True, files=files, absent=absent, state=file_state(node.path))


def _is_packed_2(metadata: dict[str, Any], attrs: dict[str, Any]) -> bool:
    return metadata["zarr_format"] == 2 and "scale_factor" in attrs


def _key_pattern(metadata: dict[str, Any]) -> str:
    """The name of a chunk's file, with a `{}` for each index."""
    indices = ["{}"] * len(metadata["shape"])
    encoding = metadata.get("chunk_key_encoding", {"name": "v2"})
    is_default = encoding["name"] == "default"
    stated = encoding.get("configuration", {}).get("separator", metadata.get("dimension_separator"))
    separator = stated if stated in (".", "/") else "/" if is_default else "."
    return separator.join(["c", *indices] if is_default else indices) or "0"


class _ChunkFiles(NamedTuple):
    folder: Path
    pattern: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    codecs: list[Codec] | None
    """None for an encoding that is left to the zarr library."""


@dataclass(eq=False, kw_only=True)
class ZarrArray(Array):
    """An array of a Zarr store."""

    files: _ChunkFiles
    absent: Any
    """The value throughout a chunk that has no file."""
    state: tuple[int, int]

    def read(self, box: Box) -> NDArray[Any]:
        """Without any lock."""
        with guarded(self.source, self.name, self.files.folder, self.state):
            if self.files.codecs is not None:
                return self._assembled(box, self.files.codecs)
            return self._as_own_type(np.array(self._by_library[box], order="C"))

    def _assembled(self, box: Box, codecs: list[Codec]) -> NDArray[Any]:
        files = self.files
        values = np.empty([piece.stop - piece.start for piece in box], self.dtype)
        pieces = overlaps(box, files.shape) if box else [((), ..., ...)]
        for index, inner, outer in pieces if values.size else ():
            try:
                with open(f"{files.folder}/{files.pattern.format(*index)}", "rb", 0) as file:
                    content = file.read()
            except FileNotFoundError:
                values[outer] = self.absent
                continue
            target = values[outer]
            in_place = (target.shape, target.dtype) == (files.shape, files.dtype)
            if in_place and target.flags.c_contiguous:
                decode(content, codecs, target)
            else:
                decode(content, codecs, whole := np.empty(files.shape, files.dtype))
                target[...] = self._as_own_type(whole[inner])
        return values

    def _as_own_type(self, values: NDArray[Any]) -> NDArray[Any]:
        if values.dtype.kind == "S":
            values = np.char.decode(values, errors="replace")
        return values.astype(self.dtype, copy=False)

    @cached_property
    def _by_library(self) -> Any:
        return import_extra("zarr", f"reading {self.source}").open_array(
            self.files.folder, mode="r"
        )

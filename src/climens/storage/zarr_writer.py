"""Writing Zarr 2 and 3, laid out as xarray lays them out, with consolidated metadata.

Tasks compress the chunks themselves, so only the metadata are left, and those are JSON. Importing
the zarr library for them would take as long as a small job does. The tests read through it.
"""

import base64
import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.chunks import FILL_VALUE, Encoded, Encoder, compressed

SUFFIX = ".zarr"
_ROOT_FILES = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata")
_BLOSC_FLAGS = 0b011_1_0001  # zlib; blocks are not split; bytes are shuffled
_BLOSC_COPIED = 0b0010


class _Array(NamedTuple):
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any
    level: int


class ZarrWriter:
    """A folder with a folder for each variable, and in that a file for each chunk."""

    def __init__(self, path: Path, level: int, version: int) -> None:
        self._path, self._level, self._version = path, level, version
        self._arrays: dict[str, _Array] = {}
        self._attrs: dict[str | None, dict[str, Any]] = {None: {}}
        path.mkdir()

    def set_attributes(self, variable: str | None, attrs: dict[str, Any]) -> None:
        for name, value in attrs.items():
            array = np.asarray(value.decode(errors="replace") if type(value) is bytes else value)
            if array.dtype.kind != "f" or np.isfinite(array).all():  # JSON has no NaN
                self._attrs[variable][name] = array.item() if array.size == 1 else array.tolist()

    def dimension(self, name: str, size: int, is_unlimited: bool) -> None:
        """Zarr knows dimensions only through the variables that have them."""

    def put(self, name: str, dims: tuple[str, ...], values: NDArray[Any], fill: Any) -> None:
        if values.dtype == "S1" and dims:  # rows of characters
            rows = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
            dims, values = dims[:-1], rows
        if values.dtype.kind == "S":
            values = np.char.decode(values, errors="replace")
        is_text = values.dtype.kind in "UO"
        dtype = np.dtype(object) if is_text else values.dtype.newbyteorder("<")
        if name not in self._arrays:
            chunk = tuple(max(1, size) for size in values.shape)
            level = self._level if values.size > 1000 and not is_text else 0
            self._add(name, _Array(dims, values.shape, chunk, dtype, fill, level))
        array = self._arrays[name]
        content: Any
        if is_text:
            texts = [str(text).encode() for text in values.ravel()]
            lengths_and_texts = (struct.pack("<I", len(text)) + text for text in texts)
            content = struct.pack("<I", len(texts)) + b"".join(lengths_and_texts)
        else:
            flat = np.ascontiguousarray(values, array.dtype).ravel()
            content = compressed(flat, array.level) if array.level else flat.data
        if values.size:
            self.write(Encoded(name, [((0,) * values.ndim, content)]))

    def define(self, dims: tuple[str, ...], field: Encoder) -> None:
        fill = field.dtype.type(FILL_VALUE)
        self._add(
            field.name, _Array(dims, field.shape, field.chunk, field.dtype, fill, field.level)
        )

    def _add(self, name: str, array: _Array) -> None:
        if "/" in name or name.startswith((".", "__")) or name in _ROOT_FILES:
            raise InputError(f"Zarr cannot hold a variable named {name!r}. Rename it")
        self._arrays[name], self._attrs[name] = array, {}
        (self._path / name).mkdir()

    def write(self, encoded: Encoded) -> None:
        array = self._arrays[encoded.name]
        for origin, content in encoded.chunks:
            index = [str(at // size) for at, size in zip(origin, array.chunk, strict=True)]
            key = ".".join(["c", *index] if self._version == 3 else index) or "0"
            with open(f"{self._path}/{encoded.name}/{key}", "wb") as file:
                file.writelines(_blosc_frame(content, array) if array.level else [content])

    def close(self) -> None:
        """Write the metadata. More may be added afterwards."""
        describe = self._metadata_3 if self._version == 3 else self._metadata_2
        for key, content in describe().items():
            (self._path / key).write_text(json.dumps(content, indent=1))

    def _metadata_2(self) -> dict[str, Any]:
        files: dict[str, Any] = {".zgroup": {"zarr_format": 2}, ".zattrs": self._attrs[None]}
        for name, array in self._arrays.items():
            blosc = {"id": "blosc", "cname": "zlib", "clevel": array.level, "shuffle": 1}
            files[f"{name}/.zattrs"] = self._attrs[name] | {"_ARRAY_DIMENSIONS": array.dims}
            files[f"{name}/.zarray"] = {
                "zarr_format": 2,
                "shape": array.shape,
                "chunks": array.chunk,
                "dtype": array.dtype.str,
                "order": "C",
                "fill_value": _fill_value(array, None),
                "filters": [{"id": "vlen-utf8"}] if array.dtype == object else None,
                "compressor": blosc | {"blocksize": 0} if array.level else None,
            }
        return files | {".zmetadata": {"zarr_consolidated_format": 1, "metadata": files}}

    def _metadata_3(self) -> dict[str, Any]:
        arrays = {name: _array_3(array, self._attrs[name]) for name, array in self._arrays.items()}
        consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
        group = {"zarr_format": 3, "node_type": "group", "attributes": self._attrs[None]}
        files = {f"{name}/zarr.json": content for name, content in arrays.items()}
        return files | {"zarr.json": group | {"consolidated_metadata": consolidated}}


def _array_3(array: _Array, attrs: dict[str, Any]) -> dict[str, Any]:
    def named(name: str, **configuration: Any) -> dict[str, Any]:
        return {"name": name, "configuration": configuration}

    is_text = array.dtype == object
    codecs = [named("vlen-utf8") if is_text else named("bytes", endian="little")]
    if array.level:
        shuffled = {"shuffle": "shuffle", "typesize": array.dtype.itemsize, "blocksize": 0}
        codecs.append(named("blosc", cname="zlib", clevel=array.level, **shuffled))
    if array.fill is not None and not is_text:
        as_double = base64.b64encode(struct.pack("<d", array.fill)).decode()  # as xarray has it
        attrs = attrs | {"_FillValue": as_double if array.dtype.kind == "f" else int(array.fill)}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": "string" if is_text else array.dtype.name,
        "chunk_grid": named("regular", chunk_shape=array.chunk),
        "chunk_key_encoding": named("default", separator="."),
        "fill_value": _fill_value(array, "" if is_text else 0),
        "codecs": codecs,
        "attributes": attrs,
        "dimension_names": array.dims,
    }


def _fill_value(array: _Array, absent: Any) -> Any:
    if array.fill is None or array.dtype == object:
        return absent
    value = array.dtype.type(array.fill).item()
    return value if np.isfinite(value) else json.dumps(value)


def _blosc_frame(content: Any, array: _Array) -> list[Any]:
    """Shuffled and deflated bytes, as NetCDF has them, behind Blosc's header for a single block."""
    size = array.dtype.itemsize * int(np.prod(array.chunk))
    if len(content) + 8 < size:
        sizes = (size, size, len(content) + 24, 20, len(content))
        return [struct.pack("<4B5I", 2, 1, _BLOSC_FLAGS, array.dtype.itemsize, *sizes), content]
    import zlib  # Blosc allows no frame to be larger than a plain copy

    planes = np.frombuffer(zlib.decompress(content), np.uint8).reshape(array.dtype.itemsize, -1)
    header = (2, 1, _BLOSC_FLAGS | _BLOSC_COPIED, array.dtype.itemsize, size, size, size + 16)
    return [struct.pack("<4B3I", *header), planes.T.tobytes()]


def root_attributes(path: Path) -> dict[str, Any]:
    """The global attributes of a store; none for any other folder."""
    try:
        if (path / "zarr.json").exists():
            return dict(json.loads((path / "zarr.json").read_text())["attributes"])
        return dict(json.loads((path / ".zattrs").read_text()))
    except OSError, ValueError, KeyError, TypeError:
        return {}


def foreign_entries(path: Path) -> list[Path]:
    """What lies in a store's folder and is neither its metadata nor its chunks."""
    found = []
    for entry in path.iterdir():
        if entry.is_dir() and any((entry / name).exists() for name in ("zarr.json", ".zarray")):
            found += [
                file
                for file in entry.iterdir()
                if file.name not in ("zarr.json", ".zarray", ".zattrs")
                and file.name.removeprefix("c").strip(".0123456789")
            ]
        elif entry.name not in _ROOT_FILES:
            found.append(entry)
    return found

"""The storage protocol: what every format gives once it is opened.

A format (see `files.READERS`) describes its contents as a `Dataset`, and subclasses `Array` to read
a box of stored values. All else in climens is written against these two classes.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.packing import packing_of
from climens.storage.sources import Source

type Box = tuple[slice, ...]
"""One slice for each dimension, with its start and stop given and no step."""

SET_ASIDE = "non_cf_"
"""The prefix of an attribute that broke CF under its own name (see `conformance`)."""


@dataclass(eq=False)
class Array(ABC):
    """One variable as it is stored: neither unpacked nor masked.

    It pickles, and any thread may read it, also after its `Dataset` is closed.
    """

    source: Source
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """In native byte order. Strings are objects, and characters are `S1`."""
    attrs: dict[str, Any]
    chunk: tuple[int, ...] | None = None
    """The box of values that are stored together; None if all lie in one run, in C order."""
    is_compressed: bool = False

    @abstractmethod
    def read(self, box: Box) -> NDArray[Any]:
        """The stored values in `box`, as a new contiguous array."""

    def __getitem__(self, key: Any) -> NDArray[Any]:
        """Index as numpy does. Only the entries that leading integers name are read."""
        keys = list(key) if isinstance(key, tuple) else [key]
        box = [slice(0, size) for size in self.shape]
        for axis, entry in enumerate(keys):
            if not isinstance(entry, int) or entry < 0:
                break
            box[axis], keys[axis] = slice(entry, entry + 1), 0
        return np.asarray(self.read(tuple(box))[tuple(keys)])

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def unit(self) -> tuple[int, ...]:
        """The smallest box that can be read without waste: a compressed chunk, else one value."""
        return self.chunk if self.chunk and self.is_compressed else (1,) * self.ndim


@dataclass(eq=False)
class Dataset:
    """The header of an input: its attributes, dimensions and variables."""

    source: Source
    attrs: dict[str, Any]
    sizes: dict[str, int]
    variables: dict[str, Array]
    unlimited: frozenset[str] = frozenset()
    groups: tuple[str, ...] = ()
    """The names of groups, whose variables are not among `variables`."""

    def __post_init__(self) -> None:
        for attrs in (self.attrs, *(one.attrs for one in self.variables.values())):
            for name in [name for name in attrs if name.startswith(SET_ASIDE)]:
                attrs.setdefault(name.removeprefix(SET_ASIDE), attrs.pop(name))

    def __getitem__(self, name: str) -> Array:
        return self.variables[name]


def text_attribute(holder: Dataset | Array, name: str) -> str:
    """One attribute as stripped text; empty if absent."""
    return str(holder.attrs.get(name, "")).strip()


def is_numeric(variable: Array) -> bool:
    """Whether a variable holds numbers."""
    return variable.dtype.kind in "iuf"


def is_text(variable: Array) -> bool:
    """Whether a variable holds strings or characters."""
    return variable.dtype.kind in "SUO"


def read_numbers(variable: Array) -> NDArray[np.float64]:
    """All of a small variable, unpacked, with NaN where it is missing.

    `valid_range` is not applied: tools that shift or extend a coordinate leave it behind.
    """
    if not is_numeric(variable):
        raise InputError(f"{variable.source}: {variable.name} holds text; expected numbers")
    packing = packing_of(variable.attrs, variable.dtype).without_range()
    return packing.unpack(variable[...], copy=False)


def read_labels(variable: Array) -> tuple[str, ...]:
    """A one-dimensional variable as text, from strings, characters or numbers."""
    values = variable[...]
    if values.dtype.kind == "S":
        rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
        return tuple(row.tobytes().decode(errors="replace").strip("\0 ") for row in rows)
    if values.dtype.kind == "f":
        return tuple(f"{value:.12g}" for value in values.ravel())
    return tuple(str(value).strip() for value in values.ravel())

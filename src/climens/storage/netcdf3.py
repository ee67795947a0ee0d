"""Where the variables of a NetCDF-3 file lie.

The NetCDF library does not tell, and it reads zeros past the end of a truncated file.
"""

import math
from pathlib import Path
from typing import BinaryIO

from climens.runtime.errors import InputError

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def classic_layout(path: Path) -> dict[str, tuple[int, int]]:
    """For each variable: its first byte, and the bytes between steps of its first dimension.

    Empty for another format. Refuses a file that is shorter than its header says.
    """
    actual = path.stat().st_size
    try:
        with open(path, "rb") as file:
            if file.peek(3)[:3] != b"CDF":
                return {}
            layout, expected = _Header(file).variables()
    except (EOFError, KeyError, IndexError, OverflowError, OSError) as error:
        raise InputError(f"{path}: the file is truncated or damaged. Fetch it again") from error
    if actual < expected:
        raise InputError(
            f"{path}: the file is truncated: it has {actual} bytes, and its header describes "
            f"{expected}. Fetch it again"
        )
    return layout


def _padded(size: int) -> int:
    return size + -size % 4


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        version = self._integer(4) & 0xFF
        self._count_bytes, self._offset_bytes = {1: (4, 4), 2: (4, 8), 5: (8, 8)}[version]

    def _integer(self, size: int) -> int:
        content = self._file.read(size)
        if len(content) < size:
            raise EOFError
        return int.from_bytes(content)

    def _count(self) -> int:
        return self._integer(self._count_bytes)

    def _entries(self) -> range:
        self._integer(4)  # the list's tag
        return range(self._count())

    def _name(self) -> str:
        size = min(self._count(), 1024)
        return self._file.read(_padded(size))[:size].decode(errors="replace")

    def _skip_attributes(self) -> None:
        for _ in self._entries():
            self._name()
            self._file.seek(_padded(_TYPE_BYTES[self._integer(4)] * self._count()), 1)

    def variables(self) -> tuple[dict[str, tuple[int, int]], int]:
        records = self._count()
        lengths = [(self._name(), self._count())[1] for _ in self._entries()]
        self._skip_attributes()
        found = {}
        for _ in self._entries():
            name = self._name()
            first, *rest = [lengths[self._count()] for _ in range(self._count())] or [1]
            self._skip_attributes()
            step = _TYPE_BYTES[self._integer(4)] * math.prod(rest)
            self._count()  # the stored size, which overflows for large variables
            found[name] = (self._integer(self._offset_bytes), first, step)
        # Record variables (length 0) are interleaved, and padded unless there is only one.
        steps = [step for _, first, step in found.values() if first == 0]
        record = steps[0] if len(steps) == 1 else sum(map(_padded, steps))
        layout, end = {}, 0
        for name, (begin, first, step) in found.items():
            stride, count = (step, first) if first else (record, records)
            layout[name] = (begin, stride)
            end = max(end, begin + (count - 1) * stride + step if count else 0)
        return layout, end

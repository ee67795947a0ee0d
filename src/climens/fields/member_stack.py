"""Members that lie along a dimension of one variable, which are joined and read all at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Grid
from climens.fields.field import Field
from climens.fields.joining import join
from climens.fields.parts import Part, Reading


def join_members(parts: Sequence[Part], reading: Reading, name: str) -> list[Field]:
    """A field for each `Part.member`. Those that lie in the same files share one joining."""
    groups = defaultdict(list)
    for part in parts:
        groups[part.member].append(part)
    joined: dict[tuple[object, ...], Field] = {}
    fields = []
    for label, group in groups.items():
        own = {part.variable.storage: part for part in group}
        files = tuple(part.variable.storage for part in group)
        if files not in joined or len(own) < len(group):
            joined[files] = join(group, reading, f"{name} {label}".strip(), name)
        first = joined[files]
        mine = (replace(p, fixed=own[p.variable.storage].fixed, member=label) for p in first.parts)
        fields.append(replace(first, name=f"{name} {label}".strip(), parts=tuple(mine)))
    return fields


class _AllMembers(Part):
    """A part that keeps time and the members. Its cells are those of each member in turn."""

    def read(self, times: slice, cells: slice) -> NDArray[np.float32]:
        count = self.shape[1]
        rows, columns, wanted = self._window(slice(cells.start // count, cells.stop // count))
        values = self.read_slices((times, slice(0, count)), rows, columns, np.float32)
        return np.ascontiguousarray(values[:, wanted]).reshape(times.stop - times.start, -1)


@dataclass(frozen=True, eq=False)
class MemberStack:
    """A lazy (members, steps, cells) array, of which each block is one read of each file."""

    shape: tuple[int, int, int]
    side_by_side: Field

    def read(self, steps: slice = slice(None), cells: slice = slice(None)) -> NDArray[np.float32]:
        """New values (members, steps, cells), with the steps outermost in memory."""
        count = self.shape[0]
        start, stop, _ = cells.indices(self.shape[2])
        values = self.side_by_side.read(steps, slice(start * count, stop * count))
        return values.reshape(-1, count, stop - start).transpose(1, 0, 2)


def member_stack(fields: Sequence[Field]) -> MemberStack | None:
    """The fields as one array; None unless they are consecutive entries of one dimension."""
    first = fields[0]
    is_alike = len(fields) > 1 and all(
        len(field.parts) == len(first.parts) and np.array_equal(field.ranges, first.ranges)
        for field in fields
    )
    if not is_alike:
        return None
    stacked = [_stacked(parts) for parts in zip(*(field.parts for field in fields), strict=True)]
    if not all(stacked):
        return None
    wide = Grid("points", ("member_and_cell",), (len(fields) * first.grid.size,))
    side_by_side = replace(first, grid=wide, parts=tuple(filter(None, stacked)))
    return MemberStack((len(fields), *first.shape), side_by_side)


def _stacked(parts: Sequence[Part]) -> Part | None:
    first = parts[0]
    dim = next((dim for dim, at in first.fixed.items() if parts[1].fixed.get(dim) != at), None)
    if dim is None:
        return None
    start = first.fixed[dim][0]
    for entry, part in enumerate(parts, start):
        is_next = (
            part.variable.storage is first.variable.storage
            and part.fixed == first.fixed | {dim: (entry,)}
            and (part.units.scale, part.units.offset) == (first.units.scale, first.units.offset)
            and (part.cells is first.cells or np.array_equal(part.cells, first.cells))  # type: ignore[arg-type]
        )
        if not is_next:
            return None
    kept = first.kept | {dim: slice(start, start + len(parts))}
    fixed = {other: at for other, at in first.fixed.items() if other != dim}
    return _AllMembers(**vars(replace(first, kept=kept, fixed=fixed)))

"""Members along a dimension share one time axis, so one that ends early is padded with NaN."""

from dataclasses import replace

import numpy as np

from climens.fields.field import Field, StoredSteps

_BLOCK_VALUES = 4_000_000


def without_padding(member: Field) -> Field:
    """A member at its files' own steps, up to the last that has a value. An empty one is whole."""
    end = _end_of_values(member)
    if end in (0, len(member.timeline)):
        return member
    old = member.stored
    stored = StoredSteps(old.timeline[:end], old.part[:end], old.position[:end], old.days[:end])
    return replace(
        member, timeline=member.timeline[:end], stored=stored, ranges=member.ranges[:end]
    )


def _end_of_values(member: Field) -> int:
    end, size = member.shape
    middle_row = slice(size // 2, size // 2 + member.grid.row)
    if not np.isnan(member.read(slice(end - 1, end), middle_row)).all():
        return end  # as nearly always; it spares inflating a whole step
    count = 1
    while end:
        start = max(0, end - count)
        has_values = ~np.isnan(member.read(slice(start, end))).all(axis=1)
        if has_values.any():
            return start + int(np.flatnonzero(has_values)[-1]) + 1
        end, count = start, min(4 * count, max(1, _BLOCK_VALUES // size))
    return 0

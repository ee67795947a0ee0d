"""One pass over a field's days, which leaves its series where the tasks will want them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.daily.days import Values
from climens.daily.grouped import GroupedSeries
from climens.fields.field import Field
from climens.fields.staging import BlockArray, stage
from climens.regridding.interpolator import interpolate
from climens.regridding.sparse import Sparse
from climens.runtime.job import Job, spans

type Outlet = tuple[GroupedSeries, Callable[[Values], Values] | None]
"""Where maps (days, cells) are stored, and what is done to them first."""

_COPIES = 4  # of a span of days, while it is read or written


def day_spans(days: int, cells: int, job: Job, multiple: int = 1) -> tuple[list[slice], int]:
    """Spans of whole maps for tasks, and the bytes that such a task needs."""
    # Small spans stay in cache, but on a large grid would take too many small writes.
    size = min(job.block_bytes // _COPIES, max(4_000_000, 4 * 64 * cells))
    length = max(1, size // (4 * cells * multiple)) * multiple
    return spans(days, length), _COPIES * 4 * length * cells


def _distribute(source: BlockArray, outlets: Sequence[Outlet], span: slice) -> None:
    maps = source.read(span)
    for store, convert in outlets:
        store.write_days(span.start, convert(maps) if convert else maps)


def distribute(field: Field, outlets: Sequence[Outlet], job: Job) -> None:
    """Read a field once, and fill each outlet."""
    with stage([field], job, whole_steps=True) as (source,):
        pieces, size = day_spans(*field.shape, job)
        task = partial(_distribute, source, outlets)
        list(job.map(task, pieces, label=f"reading {field.variable.name}", task_bytes=size))


class Coverage(NamedTuple):
    """The cells that ever have a value, and a typical value of each (0 for the others)."""

    has_values: NDArray[np.bool_]
    typical: Values


def _first_values(source: BlockArray, span: slice) -> Values:
    maps = source.read(span)
    return np.take_along_axis(maps, np.isnan(maps).argmin(axis=0)[None], axis=0)[0]


def coverage(field: Field, job: Job) -> Coverage:
    """From the first day if that is complete, else from all the days."""
    typical = field.read(slice(0, 1))[0]
    if np.isnan(typical).any():
        with stage([field], job, whole_steps=True) as (source,):
            pieces, size = day_spans(*field.shape, job)
            for found in job.map(partial(_first_values, source), pieces, task_bytes=size):
                np.copyto(typical, found, where=np.isnan(typical))
    return Coverage(~np.isnan(typical), np.nan_to_num(typical))


def coarse_means(averaging: Sparse, typical: Values, maps: Values) -> Values:
    """The mean over each coarse cell of (days, observed cells); NaN where all are missing.

    A missing cell counts as departing from its `typical` value as the others do from theirs, so
    that the mean does not jump when a mountain station stops.
    """
    means = interpolate(averaging, maps)
    if (days := np.flatnonzero(np.isnan(means).any(axis=1))).size:
        known = ~np.isnan(maps[days])
        departures = interpolate(averaging, np.where(known, maps[days] - typical, 0))
        shares = interpolate(averaging, known.astype(np.float32))
        filled = departures / np.where(shares > 0, shares, np.nan) + interpolate(
            averaging, typical[None]
        )
        means[days] = np.where(np.isnan(means[days]), filled, means[days])
    return means

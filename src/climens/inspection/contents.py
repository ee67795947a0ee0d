"""The part of `inspect` that looks at values: a few of each file, or all, and the members'."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import MONTH
from climens.cf.units import Units
from climens.cf.variables import Variable
from climens.fields.breaks import LEAST_YEARS
from climens.fields.census import chunk_boxes
from climens.fields.field import Field
from climens.fields.plausibility import read_plausible
from climens.fields.screening import alarms
from climens.fields.sketches import sketches_of
from climens.inspection.findings import Inspection
from climens.runtime.job import Job
from climens.storage.dataset import Box

MOST_UNASKED_VALUES = 2_000_000  # which are read in a moment
_SAMPLE_WIDTH = 256


class Extent(NamedTuple):
    """Of some values in the file's units: the extremes, and how many are missing of all."""

    least: float = math.inf
    greatest: float = -math.inf
    missing: int = 0
    total: int = 0

    def merged(self, other: Extent) -> Extent:
        """Of both sets of values."""
        return Extent(
            min(self.least, other.least),
            max(self.greatest, other.greatest),
            self.missing + other.missing,
            self.total + other.total,
        )

    def summary(self) -> dict[str, Any]:
        """The fields of a `Finding` that describe values."""
        has_values = self.missing < self.total
        return {
            "minimum": self.least if has_values else None,
            "maximum": self.greatest if has_values else None,
            "missing": self.missing / self.total if self.total else None,
        }


def sample_extremes(variable: Variable, space: Sequence[str]) -> tuple[float, float]:
    """Of some values of the first slice, all from one chunk in the middle of the grid.

    While the file is open this loads no compiled code.
    """
    box = []
    for dim, size, chunk in zip(variable.dims, variable.shape, variable.storage.unit, strict=True):
        width = min(size, _SAMPLE_WIDTH, chunk if chunk > 1 else size) if dim in space else 1
        start = size // 2 // max(width, chunk) * max(width, chunk) if dim in space else 0
        box.append(slice(start, start + width))
    extent = _extent_of(variable.packing.unpack(variable.storage.read(tuple(box))))
    return extent.least, extent.greatest


def check_all(variable: Variable, units: Units, job: Job) -> Extent:
    """Check every value, at every level."""
    whole = Extent()
    for extent in job.map(partial(_extent, variable, units), chunk_boxes(variable)):
        whole = whole.merged(extent)
    return whole


def _extent(variable: Variable, units: Units, box: Box) -> Extent:
    return _extent_of(read_plausible(variable, units, box, np.float32))


def _extent_of(values: NDArray[np.floating]) -> Extent:
    least = np.fmin.reduce(values, axis=None, initial=np.inf)
    greatest = np.fmax.reduce(values, axis=None, initial=-np.inf)
    return Extent(float(least), float(greatest), int(np.isnan(values).sum()), values.size)


def screen(members: Sequence[Field], job: Job, found: Inspection) -> None:
    """Report what the ensemble commands would say of members that are in the same units."""
    by_step = defaultdict(list)
    for member in members:
        if member.timeline.climatology is None and not member.units.quantity.is_circular:
            by_step[max(member.timeline.step, MONTH), max(member.timeline.span, MONTH)].append(
                member
            )
    for same in by_step.values():
        if len(same) == 1 and np.ptp(same[0].timeline.years) < 2 * LEAST_YEARS:
            continue
        with found.attempt():
            for alarm in alarms(sketches_of(same, job), same[0].units, None):
                found.say("problem" if alarm.is_sure else "warning", alarm.message)

"""The seasonal cycle of the training steps, and the rule for missing values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.kernels.averaging import add_samples
from climens.runtime.errors import InputError
from climens.training.staged import Values

LEAST_VALID = 0.8
"""A cell with values in less than this share of the training steps is masked."""


def group_sums(
    values: Values, group: NDArray[np.intp], size: int, weight: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Weighted sums of the valid values of each group of steps, and of their weights.

    The shape is (2, size, cells).
    """
    found = np.zeros((2, size, values.shape[1]))
    add_samples(values, group, np.ones(len(values)) if weight is None else weight, *found)
    return found


class Cleaned(NamedTuple):
    """Training values with their gaps filled by the climatology, and masked cells set to 0."""

    values: Values
    valid: NDArray[np.bool_]
    gaps: NDArray[np.bool_] | None
    """Where a value was missing (steps, cells); None if only wholly empty cells were."""


@dataclass(frozen=True, eq=False)
class Cycle:
    """The places in the year (phases) that the training steps hold, such as the 12 months."""

    steps: Timeline
    known: NDArray[np.int64]
    phase: NDArray[np.intp]
    """Of each training step, counting only the known phases."""

    @property
    def size(self) -> int:
        """The number of phases."""
        return self.known.size

    def holds(self, steps: Timeline) -> NDArray[np.bool_]:
        """Which steps fall in a time of year that was trained on."""
        return np.isin(steps.phases, self.known)

    def phases_of(self, steps: Timeline) -> NDArray[np.intp]:
        """The phases of other steps."""
        if not (held := self.holds(steps)).all():
            raise InputError(
                f"the training steps ({self.steps}) hold nothing from the time of year of "
                f"{steps[~held].label(0)}. Train on whole years"
            )
        return np.searchsorted(self.known, steps.phases)

    def climatology(self, values: Values) -> Values:
        """The mean of the valid training values by phase; NaN where there is none."""
        sums, counts = group_sums(values, self.phase, self.size)
        return (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32)

    def clean(self, values: Values) -> Cleaned:
        """Fill and mask a block of training values in place."""
        gaps = np.isnan(values)
        if not gaps.any():
            return Cleaned(values, np.ones(values.shape[1], bool), None)
        empty = np.asarray(gaps.all(axis=0))
        is_fixed_mask = np.count_nonzero(gaps) == len(gaps) * np.count_nonzero(empty)
        if is_fixed_mask:
            np.copyto(values, 0, where=gaps)
            return Cleaned(values, ~empty, None)
        climatology = self.climatology(values)
        valid = (gaps.mean(axis=0) <= 1 - LEAST_VALID + 1e-9) & ~np.isnan(climatology).any(axis=0)
        np.copyto(values, np.where(valid, climatology, 0)[self.phase], where=gaps | ~valid)
        return Cleaned(values, valid, gaps)

    def spread(self, residuals: Values, gaps: NDArray[np.bool_] | None, lost: int = 1) -> Values:
        """The standard deviation by phase of residuals that have `lost` degrees of freedom."""
        squares = np.square(residuals)
        if gaps is not None:
            squares[gaps] = np.nan
        sums, counts = group_sums(squares, self.phase, self.size)
        return np.sqrt(sums / np.maximum(counts - lost, 1)).astype(np.float32)


def cycle_of(steps: Timeline) -> Cycle:
    """The cycle of the training steps."""
    return Cycle(steps, *np.unique(steps.phases, return_inverse=True))

"""A computed index, and why one cannot be computed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.runtime.errors import InputError

type Floats = NDArray[np.floating[Any]]
type Mask = NDArray[np.bool_]


class UnavailableError(InputError):
    """The input does not allow an index. That is an error only if it was asked for by name."""


class Mode(NamedTuple):
    """A loading pattern: flat, weighted by the root of area, NaN where there is no data."""

    pattern: Floats
    filter: Floats | None = None
    """What anomalies are projected on, where that is not the pattern itself."""
    explained: float = np.nan
    """The share of the base period's variance."""
    correlation: float = np.nan
    """With the reference's pattern."""

    @property
    def projector(self) -> Floats:
        """What anomalies are projected on."""
        return self.pattern if self.filter is None else self.filter

    def flipped(self) -> Mode:
        """With the opposite sign."""
        return self._replace(
            pattern=-self.pattern, filter=None if self.filter is None else -self.filter
        )


@dataclass(frozen=True, eq=False)
class Index:
    """Values at the steps of `timeline`, NaN where missing. A standardised index has units `1`."""

    name: str
    timeline: Timeline
    values: Floats
    base: Timeline
    """The steps of the base period."""
    units: str = "1"
    mode: Mode | None = None
    regression: Floats | None = None
    """The field's anomaly for one unit of the index, on the global standard grid."""
    field_units: str = ""

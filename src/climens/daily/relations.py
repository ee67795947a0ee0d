"""Variables that are adjusted together, since they must keep their order."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from climens.daily.days import Values
from climens.daily.treatment import Treatment

GAP = Treatment("difference", low=0.0)
"""Of the difference between two of a day's temperatures."""
LEAST_GAP = np.float32(0.02)
"""In K. It outlasts the rounding to single precision."""
_TEMPERATURES, _WATER = ("tasmin", "tas", "tasmax"), ("prsn", "pr")


class Related(NamedTuple):
    """Variables, by their place in the call, from the lowest to the highest."""

    variables: tuple[int, ...]
    has_gaps: bool = False
    """Whether the differences between them are adjusted too, as those of temperatures are."""

    @property
    def gaps(self) -> int:
        """How many differences are adjusted."""
        return math.comb(len(self.variables), 2) if self.has_gaps else 0

    def with_gaps(self, series: list[Values]) -> list[Values]:
        """The variables' series, followed by the difference of each pair."""
        return series + [high - low for low, high in combinations(series, 2) if self.has_gaps]

    def set_gaps(self, series: list[Values], gaps: list[Values]) -> None:
        """Move the adjusted series, in place, so that their differences are the adjusted `gaps`.

        The day's mean temperature stays as it is, or else the middle of the two.
        """
        if not gaps:
            return
        if len(series) == 3:
            below, whole, above = (np.maximum(gap, LEAST_GAP) for gap in gaps)
            stretch = whole / (below + above)
            lowest, highest = series[1] - stretch * below, series[1] + stretch * above
        else:
            whole = np.maximum(gaps[0], LEAST_GAP)
            lowest = (series[0] + series[1] - whole) / 2
            highest = lowest + whole
        for own, moved in ((series[0], lowest), (series[-1], highest)):
            np.copyto(own, moved, where=~np.isnan(moved))

    def keep_order(self, series: list[Values]) -> None:
        """Lower, in place, any value that is not below the next variable's.

        This is all that snow needs. Temperatures need it only if one of three is missing, or if
        they follow different constraints.
        """
        least = LEAST_GAP / 2 if self.has_gaps else np.float32(0)
        for high, low in combinations(series[::-1], 2):
            np.copyto(low, high - least, where=low > high - least)


def related(keys: Sequence[str]) -> list[Related]:
    """Group the variables of a call, which are given by their quantities' keys."""
    groups = []
    for family in (_TEMPERATURES, _WATER):
        if len(found := tuple(keys.index(key) for key in family if key in keys)) > 1:
            groups.append(Related(found, family is _TEMPERATURES))
    grouped = {variable for group in groups for variable in group.variables}
    return groups + [Related((k,)) for k in range(len(keys)) if k not in grouped]

"""Variables that are adjusted together, since they must keep their order."""

from collections.abc import Sequence
from itertools import combinations, pairwise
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

    def with_gaps(self, series: list[Values]) -> list[Values]:
        """The variables' series, followed by the differences of neighbours."""
        return series + [high - low for low, high in pairwise(series) if self.has_gaps]

    def in_order(self, series: list[Values], gaps: list[Values]) -> list[Values]:
        """The adjusted series, moved so that their differences are the adjusted `gaps`.

        The day's mean temperature stays as it is, or else the middle of the two.
        """
        if gaps:
            below, above = (np.maximum(gap, LEAST_GAP) for gap in (gaps[0], gaps[-1]))
            if len(series) == 3:
                lowest, highest = series[1] - below, series[1] + above
            else:
                lowest = (series[0] + series[1] - below) / 2
                highest = lowest + below
            for own, moved in ((series[0], lowest), (series[-1], highest)):
                np.copyto(own, moved, where=~np.isnan(moved))
        # This is all that snow needs, and temperatures only where one of them is missing.
        for low, high in combinations(series, 2):
            np.copyto(low, high - (LEAST_GAP if gaps else 0), where=low >= high)
        return series


def related(keys: Sequence[str]) -> list[Related]:
    """Group the variables of a call, which are given by their quantities' keys."""
    groups = []
    for family in (_TEMPERATURES, _WATER):
        if len(found := tuple(keys.index(key) for key in family if key in keys)) > 1:
            groups.append(Related(found, family is _TEMPERATURES))
    grouped = {variable for group in groups for variable in group.variables}
    return groups + [Related((k,)) for k in range(len(keys)) if k not in grouped]

"""Finding steps that cannot be weather, such as months that a failed job left as zeros.

Each step is compared with the same one a year before, so neither seasons nor trends count.
"""

from typing import NamedTuple

import numpy as np

from climens.cf.timeline import YEAR
from climens.cf.units import Units
from climens.fields.means import mean_of
from climens.fields.sketches import Sketch

_LEAST_YEARS = 10
_USUAL = 0.8  # the quantile of the changes; for normal weather it is 1.8 standard deviations
_LEAST_USUAL = 0.9  # K, since a sea that is mostly frozen may thaw
_SURE, _LIKELY = 12.0, 6.0  # usual changes, at half of the places


class Spike(NamedTuple):
    """The mean `change` to `step` from a year before. One that `is_sure` cannot be weather."""

    step: int
    change: float
    is_sure: bool


def find_spike(sketch: Sketch, units: Units) -> Spike | None:
    """The first spike of a quantity without long tails, as temperature and pressure are."""
    quantity, line, lag = units.quantity, sketch.timeline, sketch.timeline.per_year
    is_temperature = units.kind == "temperature" or "temperature" in quantity.family
    is_temperature &= quantity.support != "amount"
    if not is_temperature and quantity.key not in ("psl", "ps", "zg", "so"):
        return None
    steps = np.flatnonzero(np.isin(line.keys - YEAR, line.keys))
    if steps.size < _LEAST_YEARS * lag:
        return None
    changes = (
        sketch.values[steps] - sketch.values[np.searchsorted(line.keys, line.keys[steps] - YEAR)]
    )
    sizes = np.abs(changes)
    least = _LEAST_USUAL if is_temperature else 2e-3 * abs(mean_of(sketch.values))
    if not ((sizes > _LIKELY * least).mean(axis=1) > 0.25).any():
        return None  # as nearly always; it spares the sorting
    usual = np.full(sizes.shape[1], least)
    for phase in np.unique(line.phases[steps]):  # the liveliest season of each place sets its scale
        ordered = np.sort(sizes[line.phases[steps] == phase], axis=0)
        ranks = (_USUAL * (~np.isnan(ordered)).sum(axis=0)).astype(np.intp)
        usual = np.fmax(usual, ordered[ranks, np.arange(ranks.size)])
    half = (~np.isnan(sizes).all(axis=0)).sum() / 2
    for threshold in (_SURE, _LIKELY):
        if (found := np.flatnonzero((sizes > threshold * usual).sum(axis=1) > half)).size:
            values = sketch.values[steps[found[0]]]
            is_filled = np.count_nonzero(values == np.nanmax(values)) > max(3, half)
            is_sure = threshold == _SURE or is_filled
            return Spike(int(steps[found[0]]), mean_of(changes[found[0]]), bool(is_sure))
    return None

"""How much of a change's uncertainty is left where a fraction or a count is at its bound.

Models with far more ice than is observed differ in how much of it they lose. Where even the least
of those losses takes all the observed ice, their differences no longer matter.
"""

import numpy as np

from climens.cf.distributions import Distribution
from climens.ensemble.methods.default import forced
from climens.training.staged import Values

_REACH = 3.0  # scales of the error, which is about the end of a 99% range


def share_left(
    block: forced.ForcedBlock, climatology: Values, weather: Values, bounds: Distribution
) -> Values:
    """(times, phases, cells): the share of an error that still moves the level, once it is clipped.

    `climatology` and the standard deviation of the `weather` are observed, (phases, cells).
    """
    squares, no_weather = np.square(block.errors).sum(axis=1), np.zeros(1, np.float32)
    variance = forced.error_variance(squares, block.best, no_weather, block.families[:, None])
    reach = _REACH * np.sqrt(variance) + weather + 1e-20
    level = climatology + block.best
    beyond = np.maximum(bounds.lower - level, level - bounds.upper)
    return np.asarray(np.clip(1 - beyond / reach, 0, 1), np.float32)

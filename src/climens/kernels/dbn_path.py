"""The cheapest sequence of regimes with a limited number of switches."""

import numpy as np
from numpy.typing import NDArray

from climens.kernels.jit import kernel


@kernel
def cheapest_path(
    cost: NDArray[np.float64], switches: int, tolls: NDArray[np.float64]
) -> NDArray[np.int64]:
    """The regime of each step that minimises the sum of `cost` (step, regime), exactly.

    The path switches at most `switches` times, and pays `tolls[k]` to enter or leave regime k.
    """
    steps, regimes = cost.shape
    # total[m, k] is the cheapest way to be in regime k now, after at most m switches.
    total = np.zeros((switches + 1, regimes))
    came_from = np.empty((steps, switches + 1, regimes), np.int8)
    for step in range(steps):
        for m in range(switches, -1, -1):
            leaving, source = np.inf, 0
            for k in range(regimes if m else 0):
                if total[m - 1, k] + tolls[k] < leaving:
                    leaving, source = total[m - 1, k] + tolls[k], k
            for k in range(regimes):
                came_from[step, m, k] = k
                if leaving + tolls[k] < total[m, k]:
                    total[m, k], came_from[step, m, k] = leaving + tolls[k], source
                total[m, k] += cost[step, k]
    path = np.empty(steps, np.int64)
    left, regime = switches, 0
    for k in range(regimes):
        if total[left, k] < total[left, regime]:
            regime = k
    for step in range(steps - 1, -1, -1):
        path[step] = regime
        if came_from[step, left, regime] != regime:
            left, regime = left - 1, came_from[step, left, regime]
    return path

"""Interpolation between the blocks of the default method."""

import numpy as np

from climens.cf.timeline import YEAR, Timeline
from climens.ensemble.methods.default.blocks import blocks_of
from climens.training.cycle import cycle_of


def test_the_change_has_no_step_where_training_starts():
    steps = Timeline(np.arange(1960, 2030) * YEAR, YEAR, YEAR)
    blocks = blocks_of(steps, cycle_of(steps[30:50]))  # 1990-2009
    table = np.array([0, 0, 0, 10, 10, 10, 10], np.float32)[:, None, None]
    whole = blocks.place(steps).extrapolate(table)[:, 0]
    # From the knot at 1984.5 to the later line, which is level at 10 from 1990.
    expected = np.interp(steps.years, [1984.5, 1990], [0, 10])
    np.testing.assert_allclose(whole, expected, atol=1e-5)
    later = blocks.place(steps[30:])
    np.testing.assert_allclose(later.extrapolate(table[later.knots])[:, 0], whole[30:], atol=1e-5)

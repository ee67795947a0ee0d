"""Noticing a prediction whose mean shows that it is not in the units that it states."""

from collections.abc import Callable

import numpy as np

from climens.cf.distributions import Values
from climens.fields.field import Field
from climens.fields.levels import Alarm, level_alarm
from climens.fields.screening import report

_STEPS = 100


def check_level(name: str, read: Callable[[slice], tuple[Values, Values]], obs: Field) -> None:
    """Warn or refuse. `read` gives the prediction and the observations at some steps.

    A few steps decide whether to look at more, so that a sound input costs next to nothing.
    """
    steps, size = obs.shape

    def alarm(count: int) -> Alarm | None:
        totals = np.zeros(3)
        for step in np.unique(np.linspace(0, steps, count + 2)[1:-1].astype(int)):
            predicted, observed = read(slice(step, step + 1))
            both = np.isfinite(predicted + observed)
            totals += [predicted.sum(where=both), observed.sum(where=both), both.sum()]
        ours, theirs = totals[:2] / (totals[2] or np.nan)
        return level_alarm(name, ours, "the observations", theirs, obs.units)

    # At a few places, one step of rain says little.
    if alarm(1 if size > 1000 else 8) and (found := alarm(_STEPS)):
        report(iter([found]))

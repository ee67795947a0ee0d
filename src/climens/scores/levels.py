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
    (steps, size), year = obs.shape, max(1, obs.timeline.per_year)

    def alarm(count: int) -> Alarm | None:
        totals = np.zeros(5)
        spaced = np.linspace(0, steps, count + 2)[1:-1].astype(int) // year * year
        seasons = np.arange(count) * (year // 2 + 1) % year
        for step in np.unique((spaced + seasons) % steps):
            predicted, observed = read(slice(step, step + 1))
            both = np.isfinite(predicted + observed)
            terms = (predicted, observed, predicted**2, observed**2, both)
            totals += [term.sum(where=both) for term in terms]
        means, squares = totals[:4].reshape(2, 2) / (totals[4] or np.nan)
        ours, theirs = np.sqrt(np.maximum(squares - means**2, 0))
        return level_alarm(name, means[0], "the observations", means[1], obs.units, (ours, theirs))

    # At a few places, one step of rain says little.
    if alarm(2 if size > 1000 else 8) and (found := alarm(_STEPS)):
        report(iter([found]))

"""The weather of one tile of coarse cells: learned once for a model, then applied to each run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from climens.daily import qdm
from climens.daily.coherence import Correction, DailyAnomalies, learn_correction
from climens.daily.days import Days, Values
from climens.daily.treatment import Treatment


def anomalies(series: Values, days: Days, tables: Values, how: Treatment) -> Values:
    """A series on the scale of the regression, less the moving mean that its tables give."""
    return qdm.add_cycle(how.evened(series), days, -qdm.means(how.evened(tables)))


def with_climate(anomaly: Values, days: Days, tables: Values, how: Treatment) -> Values:
    """The inverse of `anomalies`, in place."""
    return how.unevened(qdm.add_cycle(anomaly, days, qdm.means(how.evened(tables))))


@dataclass(frozen=True, eq=False)
class CoarseCalibration:
    """One variable's observed and modelled quantiles, and the correction of its weather."""

    how: Treatment
    observed: Values
    past: Values
    correction: Correction

    def weather(self, series: Values, days: Days) -> Values:
        """A run's anomalies after quantile delta mapping and the correction; 0 in gaps."""
        future = qdm.quantiles([(series, days)])
        target = qdm.target_quantiles(self.observed, self.past, future, self.how)
        adjusted = qdm.mapped(series, days, future, target, self.how)
        anomaly = np.nan_to_num(anomalies(adjusted, days, target, self.how), copy=False)
        return self.correction.apply(anomaly, days.follows)


def calibrate_coarse(
    observed: Values, training: Days, runs: Sequence[tuple[Values, Days]], how: Treatment
) -> tuple[CoarseCalibration, Values]:
    """From the observations and a model's runs in the training years, all as (cells, days).

    Also returns the observed anomalies.
    """
    tables = qdm.quantiles([(observed, training)], qdm.LEAST_TRAINING_DAYS)
    past = qdm.quantiles(runs, qdm.LEAST_TRAINING_DAYS)
    seen = anomalies(observed, training, tables, how)
    simulated = [
        anomalies(qdm.mapped(series, days, past, tables, how), days, tables, how)
        for series, days in runs
    ]
    correction = learn_correction(
        DailyAnomalies(seen, training.follows, training.timeline.years),
        DailyAnomalies(
            np.concatenate(simulated, axis=1),
            np.concatenate([days.follows for _, days in runs]),
            np.concatenate([days.timeline.years for _, days in runs]),
        ),
    )
    return CoarseCalibration(how, tables, past, correction), seen

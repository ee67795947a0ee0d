"""What an evaluation finds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.scores.metrics import metric_units


@dataclass(frozen=True, eq=False)
class Scores:
    """Area-weighted scores in the units of `metric_units`; NaN where a score is missing."""

    variable: str
    units: str
    """Those in which the variable was scored."""
    predictions: tuple[str, ...]
    crps_methods: tuple[str, ...]
    """For each prediction: its distribution, the ensemble estimator, or `absolute error`."""
    periods: tuple[str, ...]
    """The last is `all`."""
    metrics: tuple[str, ...]
    values: NDArray[np.float64]
    """(predictions, periods, metrics)"""
    timeline: Timeline
    series: NDArray[np.float64]
    """(predictions, steps, metrics)"""
    sample_sizes: NDArray[np.int64]
    """(periods): how many values are valid in the observations and in every prediction."""
    interval: float
    data_range: float
    """SSIM's; NaN if SSIM was not computed."""
    pit: NDArray[np.float64]
    """(predictions, bins): the share of the PIT in equal bins. It has bins only with an output."""
    unmet: tuple[str, ...] = ()
    """A sentence for each score that fails a required condition."""

    def value(self, metric: str, prediction: str | None = None, period: str = "all") -> float:
        """One score. `prediction` may be left out if there is only one."""
        if prediction is None and len(self.predictions) > 1:
            raise ValueError(f"name one of the predictions {self.predictions}")
        row = 0 if prediction is None else self.predictions.index(prediction)
        return float(self.values[row, self.periods.index(period), self.metrics.index(metric)])

    def records(self) -> list[dict[str, str | float]]:
        """Flat records with the keys prediction, period, metric, value and units."""
        return [
            {
                "prediction": self.predictions[row],
                "period": self.periods[period],
                "metric": self.metrics[metric],
                "value": float(value),
                "units": metric_units(self.metrics[metric], self.units),
            }
            for (row, period, metric), value in np.ndenumerate(self.values)
        ]

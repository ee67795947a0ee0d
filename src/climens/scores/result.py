"""What an evaluation finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.timeline import Timeline
from climens.scores.names import score_units

TABLES = {
    "value": "{}",
    "rank": "rank by {}",
    "floor": "{} that sampling alone would give",
    "skill": "skill score of the {}",
    "low": "lower end of the 95% interval of the skill score of the {}",
    "high": "upper end of the 95% interval of the skill score of the {}",
}
"""What is known of a score, in the order of a record's keys."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Area-weighted scores in the units of `score_units`; NaN where a score is missing."""

    variable: str
    units: str
    """Those in which the variable was scored."""
    predictions: tuple[str, ...]
    crps_methods: tuple[str, ...]
    """For each prediction: its distribution, the ensemble estimator, or `absolute error`."""
    areas: tuple[str, ...]
    """The first is `all`."""
    periods: tuple[str, ...]
    """The last is `all`."""
    metrics: tuple[str, ...]
    tables: dict[str, NDArray[np.float64]]
    """Those of `TABLES` that were asked for, each (predictions, areas, periods, metrics)."""
    rival: str
    """The prediction that skill is measured over; empty if there is none."""
    timeline: Timeline
    series: NDArray[np.float64]
    """(predictions, steps, metrics); NaN for a climate metric."""
    sample_sizes: NDArray[np.int64]
    """(periods): how many values are valid in the observations and in every prediction."""
    interval: float
    data_range: float
    """SSIM's; NaN if SSIM was not computed."""
    pit: NDArray[np.float64]
    """(predictions, bins): the share of the PIT in equal bins. It has bins only with an output."""
    unmet: tuple[str, ...] = ()
    """A sentence for each score that fails a required condition."""

    @property
    def values(self) -> NDArray[np.float64]:
        """(predictions, periods, metrics) over the whole domain."""
        return self.tables["value"][:, 0]

    def value(
        self, metric: str, prediction: str | None = None, period: str = "all", area: str = "all"
    ) -> float:
        """One score. `prediction` may be left out if there is only one beside the rival."""
        if prediction is None:
            others = [name for name in self.predictions if name != self.rival] or [self.rival]
            if len(others) > 1:
                raise ValueError(f"name one of the predictions {self.predictions}")
            prediction = others[0]
        row = self.tables["value"][self.predictions.index(prediction), self.areas.index(area)]
        return float(row[self.periods.index(period), self.metrics.index(metric)])

    def records(self) -> list[dict[str, Any]]:
        """Flat records with the keys prediction, period, metric, value, units and rank.

        Climate metrics add floor; a rival adds skill, low and high; and areas add area.
        """
        records, units = [], [score_units(metric, self.units) for metric in self.metrics]
        for at in np.ndindex(self.tables["value"].shape):
            row, area, period, metric = at
            numbers = {key: float(self.tables[key][at]) for key in TABLES if key in self.tables}
            record: dict[str, Any] = {
                "prediction": self.predictions[row],
                "period": self.periods[period],
                "metric": self.metrics[metric],
                "value": numbers.pop("value"),
                "units": units[metric],
                **numbers,
                "rank": int(numbers["rank"]) if numbers["rank"] > 0 else None,
            }
            records.append(record | ({"area": self.areas[area]} if len(self.areas) > 1 else {}))
        return records

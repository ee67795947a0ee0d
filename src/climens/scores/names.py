"""All the metrics of `evaluate` by name, of dates and of climate alike."""

from collections.abc import Sequence

from climens.fields.field import Field
from climens.runtime.errors import InputError
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.metrics import METRICS, metric_units

CLIMATE = "climate"
"""Stands for the climate metrics that apply."""
TITLES = {name: metric.title for name, metric in (METRICS | CLIMATE_METRICS).items()}


def score_units(metric: str, units: str) -> str:
    """The units of any metric of a variable in `units`; empty if those are not known."""
    if metric in METRICS:
        return metric_units(metric, units)
    pattern = CLIMATE_METRICS[metric].units
    return pattern.format(units) if units or "{}" not in pattern else ""


def applicable(names: Sequence[str], obs: Field) -> tuple[str, ...]:
    """The names with `climate` spelled out. A metric that is named and cannot apply is refused."""
    fitting = [name for name, metric in CLIMATE_METRICS.items() if metric.applies(obs)]
    for name in names:
        if name in CLIMATE_METRICS and name not in fitting:
            raise InputError(
                f"{name} does not apply to {obs.variable.name}, which has {obs.timeline.frequency} "
                f"steps ({obs.timeline}) on {obs.grid}. Pass --metrics climate for those that do"
            )
    spelled = (one for name in names for one in (fitting if name == CLIMATE else [name]))
    return tuple(dict.fromkeys(spelled))

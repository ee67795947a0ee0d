"""The result of a perfect-model experiment, and its file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from climens.fields.inputs import Input, resolve_one
from climens.outputs.coordinates import units_attributes
from climens.outputs.output import Output
from climens.scores.metrics import METRICS, metric_units
from climens.storage.dataset import read_labels, read_numbers, text_attribute
from climens.storage.stored import open_stored

SAMPLE_COVERAGE = "annual_mean_coverage"
_TITLES = {
    SAMPLE_COVERAGE: "share of the domain's annual means in the samples' interval",
    "width": "width of the interval",
}
CONFIDENCE = 0.95
_LABELS = ("fold", "method", "period")


@dataclass(frozen=True, eq=False)
class Experiment:
    """Scores of each method, with each member in turn as the truth."""

    variable: str
    units: str
    interval: float
    folds: tuple[str, ...]
    """The name of the member that was the truth."""
    models: tuple[str, ...]
    """Of each fold."""
    methods: tuple[str, ...]
    periods: tuple[str, ...]
    """The last is `all`."""
    metrics: tuple[str, ...]
    scores: NDArray[np.float64]
    """(folds, methods, periods, metrics)"""
    families: tuple[str, ...] = ()
    """Of each fold, if whole families were left out."""
    baseline: str = ""
    """If the scores are of the change of each period's mean from it."""

    @property
    def means(self) -> NDArray[np.float64]:
        """(methods, periods, metrics): over the folds."""
        return np.asarray(self.scores.mean(axis=0))

    def value(self, metric: str, method: str, period: str = "all") -> float:
        """One mean over the folds."""
        return float(
            self.means[
                self.methods.index(method), self.periods.index(period), self.metrics.index(metric)
            ]
        )

    def units_of(self, metric: str) -> str:
        """The units of a metric."""
        name = metric.removeprefix("area_")
        if name == "width":
            return self.units
        return metric_units(name, self.units) if name in METRICS else "1"

    def title_of(self, metric: str) -> str:
        """What a metric is, in words."""
        name = metric.removeprefix("area_")
        title = _TITLES[name] if name in _TITLES else METRICS[name].title
        change = " of the change" * bool(self.baseline)
        return title + change + " of area means" * (name != metric)

    def differences(self) -> NDArray[np.float64]:
        """(3, methods, periods, metrics): each method less the first, and a 95% interval.

        The interval is Student's, paired by fold. Runs of one model are not independent, so they
        count as one, as do those of a family that was left out.
        """
        from scipy.special import stdtrit

        paired = self.scores - self.scores[:, :1]
        mean, models = paired.mean(axis=0), np.array(self.families or self.models)
        totals = np.array(
            [(paired[models == model] - mean).sum(axis=0) for model in np.unique(models)]
        )
        count = len(totals)
        error = np.sqrt(np.square(totals).sum(axis=0) * count / max(count - 1, 1)) / len(paired)
        half = stdtrit(count - 1, 0.5 + CONFIDENCE / 2) * error
        return np.stack([mean, mean - half, mean + half])

    def records(self, *, differences: bool = False) -> list[dict[str, str | float]]:
        """Flat records with the keys method, period, metric, value and units.

        With `differences`, the values are less the first method's, with `low` and `high` bounds.
        """
        values = self.differences() if differences else self.means[None]
        return [
            {
                "method": self.methods[m],
                "period": self.periods[p],
                "metric": self.metrics[k],
                **dict(zip(("value", "low", "high"), values[:, m, p, k].tolist(), strict=False)),
                "units": self.units_of(self.metrics[k]),
            }
            for m, p, k in np.ndindex(values.shape[1:])
            if m or not differences
        ]


def write_experiment(out: Output, experiment: Experiment) -> None:
    """Write each metric by fold, its mean, and its difference from the first method's."""
    out.set_attributes(
        variable=experiment.variable,
        variable_units=experiment.units,
        interval=experiment.interval,
        baseline=experiment.baseline,
        metrics=" ".join(experiment.metrics),
    )
    for dim, labels in zip(
        _LABELS, (experiment.folds, experiment.methods, experiment.periods), strict=True
    ):
        out.add(f"{dim}_name", (dim,), labels, long_name=dim)
    out.add("fold_model", ("fold",), experiment.models, long_name="model that is the truth")
    if experiment.families:
        out.add("fold_family", ("fold",), experiment.families, long_name="family that is left out")
    difference, low, high = experiment.differences()
    less = f"less that of {experiment.methods[0]}"
    for k, metric in enumerate(experiment.metrics):
        title = experiment.title_of(metric)
        for suffix, values, what in (
            ("", experiment.means, "mean over folds"),
            ("_by_fold", experiment.scores, "in each fold"),
            ("_difference", difference, less),
            ("_difference_low", low, f"{less}, lower 95% bound"),
            ("_difference_high", high, f"{less}, upper 95% bound"),
        ):
            dims = _LABELS[-(values.ndim - 1) :]
            attrs = units_attributes(experiment.units_of(metric), is_difference=True)
            attrs["coordinates"] = " ".join(f"{dim}_name" for dim in dims)
            out.add(metric + suffix, dims, values[..., k], long_name=f"{title}: {what}", **attrs)


def read_experiment(path: Input) -> Experiment:
    """Read the file that `perfect-model` wrote."""
    with open_stored(resolve_one(path, None, "experiment"), "experiment") as dataset:
        metrics = tuple(dataset.attrs["metrics"].split())
        names = ("fold_name", "fold_model", "method_name", "period_name")
        labels = [read_labels(dataset[name]) for name in names]
        scores = np.stack(
            [read_numbers(dataset[f"{metric}_by_fold"]) for metric in metrics], axis=-1
        )
        variable, units = (text_attribute(dataset, name) for name in ("variable", "variable_units"))
        folds, models, methods, periods = labels
        interval = float(dataset.attrs["interval"])
        families = read_labels(dataset["fold_family"]) if "fold_family" in dataset.variables else ()
        baseline = text_attribute(dataset, "baseline")
    return Experiment(
        variable,
        units,
        interval,
        folds,
        models,
        methods,
        periods,
        metrics,
        scores,
        families,
        baseline,
    )

"""The NNGP across runs: from what each did in training, how much its later change counts.

Each model is one example. Its input is its training climate and its output is its later change, in
any cell and at any time. The prediction of a Gaussian process is linear in the outputs, so all that
is learned is one weight for each run. Matrices over the cases have the observations last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.member_changes import MOST_RATIO
from climens.ensemble.methods.contract import Parameters, Stored
from climens.ensemble.methods.default.climates import Climates
from climens.ensemble.methods.default.families import cycle_distances, find_families
from climens.ensemble.methods.gp.covariances import Matrix

# Only the ratios of these four variances matter.
NETWORK_VARIANCE = 0.3
LIKENESS_VARIANCE = 1.0
FAMILY_VARIANCE = 0.15
OWN_VARIANCE = 0.25
LIKENESS_DISTANCE = 0.45
NETWORK_DEPTH = 2

AMPLITUDE_SPREAD = 0.2
"""By how much the amplitude of the forced trend is expected to differ between models."""
PERSISTENCE = 1.5
"""How much more variance the weather gives a trend than independent years would."""
FINGERPRINT_RIDGE = 3.0
AMPLITUDE_REACH = 0.4
"""An amplitude may lie this far from 1, or as far as a model's does: no more is extrapolated."""
_LEAST_AMPLITUDE = 0.1

STORED = {
    "member_family": Stored("family of related models to which the member belongs", ("member",)),
    "member_weight": Stored("weight of the member's change", ("member",)),
    "case_covariance": Stored(
        "prior covariance of the changes of the models, by name, and of the observations",
        ("case", "other_case"),
    ),
    "case_amplitude": Stored("training trend as a multiple of the models' mean trend", ("case",)),
    "amplitude_reliability": Stored("share of a departure in case_amplitude that is not weather"),
}


def trend_amplitudes(climates: Climates) -> tuple[Matrix, float]:
    """Each case's trend as a multiple of the models' mean trend, and how reliable that is.

    The multiple is an optimal fingerprint: a regression that heeds little those patterns in which
    the weather is strong, and those cells in which the cases disagree.
    """
    trend, noise = climates.trend, climates.modelled_noise
    pattern = trend[:-1].mean(axis=0)
    disagreement = trend.var(axis=0)
    disagreement += 1e-6 * disagreement.mean() + 1e-12 * np.square(pattern).mean() + 1e-60
    root = np.sqrt(climates.area)
    covariance = noise + FINGERPRINT_RIDGE * np.diag(disagreement)
    fingerprint = root * np.linalg.solve(covariance, root * pattern)
    if not pattern @ fingerprint > 0:  # the models have no trend at all
        return np.ones(len(trend)), 0.0
    fingerprint /= pattern @ fingerprint
    modelled = fingerprint @ noise @ fingerprint
    observed = np.square(climates.observed_noise @ fingerprint).sum()
    weather = PERSISTENCE * max(modelled, observed)
    has_weather = len(climates.observed_noise) > 3  # a line through fewer years hides it
    reliability = has_weather * AMPLITUDE_SPREAD**2 / (AMPLITUDE_SPREAD**2 + weather)
    return trend @ fingerprint, float(reliability)


def with_relative_trends(climates: Climates) -> Climates:
    """Each case's trend as it would be at the models' mean level, for what changes in proportion.

    Otherwise a case that is twice as wet would seem to change twice as fast.
    """
    level = np.maximum(climates.climatology.mean(axis=1), 1e-30)
    factor = np.clip(level[:-1].mean(axis=0) / level, 1 / MOST_RATIO, MOST_RATIO)
    return climates._replace(
        trend=climates.trend * factor, observed_noise=climates.observed_noise * factor[-1]
    )


def forced_amplitudes(amplitude: Matrix, known: Matrix, reliability: float) -> Matrix:
    """Amplitudes without the weather's share, and not far beyond the `known` models' own."""
    lowest = min(known.min(), 1 - AMPLITUDE_REACH)
    highest = max(known.max(), 1 + AMPLITUDE_REACH)
    forced = 1 + reliability * (amplitude.clip(lowest, highest) - 1)
    return np.maximum(forced, _LEAST_AMPLITUDE)


def relu_kernel(products: Matrix, depth: int) -> Matrix:
    """The NNGP kernel of a ReLU network with no biases, whose layers keep the variance."""
    root = np.sqrt(products.diagonal()) + 1e-30
    lengths = np.outer(root, root)
    cosine = products / lengths
    for _ in range(depth):
        angle = np.arccos(cosine.clip(-1, 1))
        cosine = (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
    return np.asarray(lengths * cosine)


def trend_kernel(climates: Climates, amplitude: Matrix) -> Matrix:
    """The NNGP kernel between the parts of the cases' trends that the amplitude leaves."""
    trend = climates.trend
    rest = trend - np.outer(amplitude, trend[:-1].mean(axis=0))
    variance = trend.var(axis=0)
    variance += 1e-6 * variance.mean() + 1e-12 * np.square(trend).mean() + 1e-60
    standardised = rest * np.sqrt(climates.area / variance)
    return relu_kernel(standardised @ standardised.T, NETWORK_DEPTH)


def model_numbers(models: Sequence[str]) -> tuple[list[str], NDArray[np.intp]]:
    """The models' names in order, and each run's number among them."""
    distinct, number = np.unique(models, return_inverse=True)
    return distinct.tolist(), number


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """All that the training period says of the models. The fit stores it."""

    model: NDArray[np.intp]
    """Of each run."""
    family: NDArray[np.str_]
    """Of each run."""
    covariance: Matrix
    """(cases, cases)"""
    amplitude: Matrix
    """(cases)"""
    reliability: float

    @classmethod
    def stored(cls, parameters: Parameters, models: Sequence[str]) -> Self:
        """From a fit's parameters, and the model of each run."""
        return cls(
            model_numbers(models)[1],
            np.asarray(parameters["member_family"], str),
            parameters["case_covariance"],
            parameters["case_amplitude"],
            parameters["amplitude_reliability"],
        )

    def parameters(self, used: NDArray[np.bool_] | None = None) -> Parameters:
        """What `STORED` describes. Runs that are not `used` have no weight."""
        return {
            "member_family": self.family,
            "member_weight": self.weights(np.ones(self.model.size, bool) if used is None else used),
            "case_covariance": self.covariance,
            "case_amplitude": self.amplitude,
            "amplitude_reliability": self.reliability,
        }

    def weights(self, used: NDArray[np.bool_], case: int = -1) -> Matrix:
        """The weight of each run in predicting a case from the `used` runs alone.

        This is universal kriging: w = K^-1 k + K^-1 h (h* - h'K^-1 k) / (h'K^-1 h). The weighted
        amplitudes h of the models then equal the case's own, h*.
        """
        runs = np.bincount(self.model[used], minlength=len(self.amplitude))
        models = np.flatnonzero(runs)
        forced = forced_amplitudes(self.amplitude, self.amplitude[models], self.reliability)
        sides = np.column_stack([self.covariance[models, case], forced[models]])
        by_kernel, by_amplitude = np.linalg.solve(self.covariance[np.ix_(models, models)], sides).T
        lacking = forced[case] - by_kernel @ forced[models]
        weights = np.zeros(runs.size)
        weights[models] = by_kernel + by_amplitude * lacking / (by_amplitude @ forced[models])
        return np.asarray(used * (weights / np.maximum(runs, 1))[self.model])

    def family_shares(self, used: NDArray[np.bool_]) -> Matrix:
        """Each run's share of its family, among the `used`. Models share it, and runs a model's."""
        of_model = used / np.maximum(np.bincount(self.model, used), 1)[self.model]
        family = np.unique(self.family, return_inverse=True)[1]
        return np.asarray(of_model / np.maximum(np.bincount(family, of_model), 1e-9)[family])

    def left_out_errors(self, used: NDArray[np.bool_]) -> Matrix:
        """(runs, runs): from the runs' changes to the error of predicting each without its family.

        A row is 0 for a run that is not `used`, or whose family is the only one.
        """
        errors = np.zeros((used.size, used.size))
        for model in np.unique(self.model[used]):
            own = np.flatnonzero(used & (self.model == model))
            unrelated = used & (self.family != self.family[own[0]])
            if unrelated.any():
                errors[own] = -self.weights(unrelated, model)
                errors[own, own] = 1
        return errors


def compare_models(
    climates: Climates, models: Sequence[str], declared: Mapping[str, str], is_proportional: bool
) -> ModelComparison:
    """Find the families, and the covariance of the cases' changes. `models` is of each run."""
    distinct, model = model_numbers(models)
    distance = cycle_distances(climates.climatology, climates.area, len(distinct), is_proportional)
    family = find_families(distance, distinct, declared)
    if is_proportional:
        climates = with_relative_trends(climates)
    amplitude, reliability = trend_amplitudes(climates)
    related = np.eye(len(distinct) + 1)  # the real world is nobody's relative
    related[:-1, :-1] = family[:, None] == family
    covariance = (
        NETWORK_VARIANCE * trend_kernel(climates, amplitude)
        + LIKENESS_VARIANCE * np.exp(-distance / LIKENESS_DISTANCE)
        + FAMILY_VARIANCE * related
        + OWN_VARIANCE * np.eye(len(related))
    )
    return ModelComparison(model, family[model], covariance, amplitude, reliability)

"""The perfect-model experiment for the change of a period's mean from a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, stdtr

from climens.cf.distributions import Distribution
from climens.cf.timeline import Timeline
from climens.ensemble.change.estimate import (
    ChangeEstimator,
    ChangeTerms,
    Estimate,
    area_means,
    area_sums,
    change_estimator,
)
from climens.ensemble.change.periods import ChangePlan, plain_means, plan_periods
from climens.ensemble.change.ranges import change_figures
from climens.ensemble.change.seasons import Seasons
from climens.ensemble.methods import DEFAULT_METHOD
from climens.ensemble.methods.contract import Training
from climens.ensemble.methods.default.families import Declared
from climens.ensemble.methods.default.method import DefaultMethod
from climens.ensemble.methods.default.reduced import Reduced, interpolated_rows, reduce_members
from climens.ensemble.validation.leaving_out import Fold
from climens.ensemble.validation.weighting import run_weights
from climens.regridding.areas import Areas
from climens.regridding.interpolator import Interpolator
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.training.staged import StagedField, Values, bands

Scores = NDArray[np.float64]

WEIGHTINGS = {"equal": "equal", "ea": "equal", "delta": "equal", "climwip": "climwip"}
"""The rivals, by each of their names. For a change, `ea` and `delta` come to equal weights."""
DEFAULT_METHODS = (DEFAULT_METHOD, "equal", "climwip")
_SCORES = ("mse", "bias", "crps", "coverage", "width")
METRICS = (*_SCORES, *(f"area_{name}" for name in _SCORES))
DEFAULT_METRICS = ("mse", "crps", "coverage", "width", "area_coverage")
_NORMAL = np.float32(1e6)  # degrees of freedom
_FOLD_BYTES = 200_000_000


def check_methods(names: Sequence[str]) -> None:
    """Refuse a method that gives no range for a change."""
    if not names or set(names) - {DEFAULT_METHOD, *WEIGHTINGS}:
        raise UsageError(
            f"--methods is {listing(names)}; with --baseline, expected some of "
            f"{listing(DEFAULT_METHODS)}"
        )


class ChangeScoring(NamedTuple):
    """What is predicted in each fold, and how."""

    methods: Sequence[str]
    periods: Sequence[Timeline]
    baseline: Timeline
    seasons: Seasons
    distribution: Distribution
    interval: float
    family: Declared


@dataclass(frozen=True, eq=False)
class _Members:
    """Each member's changes, as the default method smooths them and as they really are."""

    past: Sequence[StagedField]
    timelines: list[Timeline]
    plan: ChangePlan
    smoothed: Sequence[Reduced]
    actual: Sequence[Reduced]
    start: Callable[[], Job]


def score_changes(
    whole: Sequence[StagedField],
    folds: Sequence[Fold],
    areas: Sequence[Areas],
    scoring: ChangeScoring,
    job: Job,
) -> Scores:
    """Scores (folds, methods, periods, seasons, `METRICS`), with each fold's truth's `areas`."""
    cycle, timelines = scoring.seasons.cycle, [member.timeline for member in whole]
    plan = plan_periods(scoring.periods, scoring.baseline, timelines, cycle)
    windows = [*scoring.periods, scoring.baseline]
    always, unscaled = np.ones(len(windows), bool), np.ones((len(windows), cycle.size), np.float32)
    plain = [plain_means(timeline, windows, always, unscaled, cycle) for timeline in timelines]
    smoothed, actual = (reduce_members(whole, how, job) for how in (plan.reductions, plain))
    past, memory = [one.during(cycle.steps) for one in whole], min(job.memory, _FOLD_BYTES)
    members = _Members(past, timelines, plan, smoothed, actual, job.nested(memory // 2))
    task, tasks = partial(_fold, members, scoring), zip(folds, areas, strict=True)
    return np.array(list(job.map(task, tasks, label="folds", task_bytes=memory)))


def _fold(members: _Members, scoring: ChangeScoring, task: tuple[Fold, Areas]) -> Scores:
    """(methods, periods, seasons, `METRICS`)"""
    fold, areas = task
    with members.start() as job:
        trial = _trial(members, scoring, fold, job)
        cell_bands = bands(areas.cells, 4 * trial.estimator.cell_bytes, job)
    totals: list[Scores] = []
    for band in cell_bands:
        terms, runs, true = trial.changes(band)
        in_cells = np.nan_to_num(trial.scores(terms, runs, true))
        overlaps = areas.take(band).weights
        sums = [area_sums(one, overlaps) for one in (in_cells, runs, true, *terms)]
        totals = list(map(np.add, totals, sums, strict=True)) if totals else sums
    in_cells, runs, true, *means = area_means(totals)
    in_areas = trial.scores(ChangeTerms(*means), runs, true)[..., means[-1] > 0]
    return np.moveaxis(np.concatenate([in_cells[..., 0], in_areas.mean(axis=-1)], axis=1), 1, -1)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One fold, ready to predict its truth."""

    scoring: ChangeScoring
    truth: Reduced
    estimator: ChangeEstimator
    actual: Sequence[Reduced]
    interpolators: Sequence[Interpolator]
    weights: dict[str, NDArray[np.float64]]

    def changes(self, band: slice) -> tuple[ChangeTerms, Values, Values]:
        """The default's terms, each run's plain change, and the truth's; 0 where not scored."""
        cells, seasons = np.arange(band.start, band.stop), self.scoring.seasons
        terms = self.estimator.terms(cells, self.truth.valid[band])
        parts = interpolated_rows(self.actual, self.interpolators, np.ones(len(self.actual)), cells)
        runs = _changes(np.concatenate([rows for _, rows, _ in parts], axis=-1), seasons)
        true = _changes(self.truth.rows.read(cells=band), seasons)
        return terms, np.where(terms.weight > 0, runs, 0), np.where(terms.weight > 0, true, 0)

    def scores(self, terms: ChangeTerms, runs: Values, true: Values) -> Values:
        """(methods, `_SCORES`, periods, seasons, places), for cells or for areas."""
        default = self.estimator.estimate(terms)
        estimates = [
            _weighted(default, runs, self.weights[name]) if name in self.weights else default
            for name in self.scoring.methods
        ]
        return np.array([_scores(one, true, self.scoring) for one in estimates], np.float32)


def _trial(members: _Members, scoring: ChangeScoring, fold: Fold, job: Job) -> _Trial:
    truth, kept, seasons = members.actual[fold.truth], fold.kept, scoring.seasons
    obs, past = members.past[fold.truth], list(compress(members.past, kept))
    free, method = [None] * len(past), DefaultMethod(family=scoring.family)
    training = Training(obs, truth.valid, past, free, seasons.cycle, scoring.distribution)
    climates = method.climates(training, job)
    comparison = method.compare(training, climates)
    smoothed = list(compress(members.smoothed, kept))
    timelines = list(compress(members.timelines, kept))
    estimator = change_estimator(training, comparison, members.plan, smoothed, timelines, seasons)
    actual = list(compress(members.actual, kept))
    weights = {
        name: run_weights(WEIGHTINGS[name], climates, comparison.model)
        for name in scoring.methods
        if name in WEIGHTINGS
    }
    interpolators = training.interpolators(run.valid for run in actual)
    return _Trial(scoring, truth, estimator, actual, interpolators, weights)


def _changes(rows: Values, seasons: Seasons) -> Values:
    """From rows (..., rows, cells) of plain means to changes (..., periods, seasons, cells)."""
    means = rows.reshape(*rows.shape[:-2], -1, seasons.cycle.size, rows.shape[-1])
    return np.asarray(seasons.weights @ (means[..., 1:-1, :, :] - means[..., -1:, :, :]))


def _weighted(like: Estimate, runs: Values, weights: NDArray[np.float64]) -> Estimate:
    """A normal distribution with the weighted mean and unbiased variance of the runs' changes."""
    mean = np.tensordot(weights, runs, 1)
    variance = np.tensordot(weights, np.square(runs - mean), 1) / np.maximum(
        1 - weights @ weights, 1e-12
    )
    missing = like.change * 0
    return Estimate(like.baseline, mean + missing, np.sqrt(variance), like.freedom * 0 + _NORMAL)


def student_crps(error: Values, scale: Values, freedom: Values) -> NDArray[np.float64]:
    """The CRPS of Student's distribution, whose centre misses the truth by `error`."""
    nu, scale = freedom.astype(np.float64), np.maximum(scale, 1e-30)
    z, log_beta = error.astype(np.float64) / scale, betaln(0.5, nu / 2)
    density = np.exp(-log_beta - (nu + 1) / 2 * np.log1p(z**2 / nu)) / np.sqrt(nu)
    between_draws = 2 * np.sqrt(nu) / (nu - 1) * np.exp(betaln(0.5, nu - 0.5) - 2 * log_beta)
    to_truth = z * (2 * stdtr(nu, z) - 1) + 2 * density * (nu + z**2) / (nu - 1)
    return np.asarray(scale * (to_truth - between_draws))


def _scores(estimate: Estimate, true: Values, scoring: ChangeScoring) -> NDArray[np.float64]:
    """(`_SCORES`, periods, seasons, places)"""
    change, low, high, *_ = change_figures(estimate, scoring.interval, scoring.distribution, False)
    error, slack = (
        change - true,
        1e-6 * np.abs(estimate.baseline),
    )  # a bound is met only to rounding
    holds = np.where(np.isnan(error), np.nan, (low - slack <= true) & (true <= high + slack))
    crps = student_crps(error, estimate.scale, estimate.freedom)
    return np.array([np.square(error), error, crps, holds, high - low])

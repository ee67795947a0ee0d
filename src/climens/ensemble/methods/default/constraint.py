"""The forced change that the members imply for the observations, and its uncertainty.

Each run in turn stands in for the observations, with its own model left out. What predicts the
runs' changes is applied to the observations, and the runs' errors are the uncertainty.

Arrays of rows (see `Blocks.reduce`) are (rows, cases, phases, cells). The cases are the runs and,
last, the observations.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.default.blocks import CLIMATOLOGY, FIRST_BLOCK, TREND, Blocks, pooling
from climens.ensemble.methods.gp.covariances import Matrix
from climens.training.staged import Values

LEAST_MODELS = 5
"""With fewer, models weigh equally and the amplitude of the change is not constrained."""
NUGGET = 0.02  # keeps identical members from making the kriging singular
RIDGE = 3.0  # coefficients shrink by about (M - 1) / (M - 1 + RIDGE) with M models
PRIOR_FRACTION = 0.45
"""The spread of the change as a fraction of it, before any members are compared. It counts as one
model, and is set so that one member gives 95% coverage in perfect-model experiments."""


def _mix(matrix: NDArray[np.floating], cases: Values) -> Values:
    """A matrix applied along the cases of (..., cases, phases, cells)."""
    *front, count, phases, cells = cases.shape
    mixed = matrix.astype(np.float32) @ cases.reshape(*front, count, phases * cells)
    return mixed.reshape(*front, len(matrix), phases, cells)


class Change(NamedTuple):
    """The change (knots, phases, cells), and deviations (knots, runs + 1, phases, cells).

    The deviations' sum of squares is the variance of the change.
    """

    best: Values
    deviations: Values


@dataclass(frozen=True, eq=False)
class Constraint:
    """All that is decided for the whole domain at once."""

    model: NDArray[np.intp]
    """Of each run, numbered from 0."""
    smoother: Values
    weights: Matrix
    """(cases, runs): of the other models' runs, for each case."""
    amplitude: Values
    """(cases): how much more than the others each case warmed, or wetted, in training."""
    coefficients: Values
    """(knots, cases, predictors)"""

    @property
    def models(self) -> int:
        """How many there are."""
        return int(self.model.max()) + 1

    @property
    def share(self) -> Matrix:
        """Of each run in its model."""
        return 1 / np.bincount(self.model)[self.model]

    def terms(self, rows: Values, knots: NDArray[np.intp]) -> tuple[Values, Values, list[Values]]:
        """At some knots: the smoothed runs, each case's first guess, and its four predictors."""
        blocks, phases = rows[FIRST_BLOCK:, :-1], rows.shape[2]
        smooth = np.tensordot(self.smoother[knots], blocks, 1)
        unpooled = _mix(self.weights, smooth)
        guess = pooling(phases) @ unpooled
        unpooled -= guess
        climatology, trend = rows[:FIRST_BLOCK] - _mix(
            _equal_weights(self.model), rows[:FIRST_BLOCK, :-1]
        )
        rough = np.eye(phases, dtype=np.float32) - pooling(phases, 1)
        scaled = guess * self.amplitude[:, None, None]
        return (
            smooth,
            guess,
            [scaled, pooling(phases) @ trend, rough @ rough @ climatology, unpooled],
        )

    def change(self, rows: Values, knots: NDArray[np.intp], covered: NDArray[np.bool_]) -> Change:
        """The change at some knots. `covered` (runs, cells) is where each run reaches."""
        smooth, guess, predictors = self.terms(rows, knots)
        for predictor, factor in zip(
            predictors, np.moveaxis(self.coefficients[knots], -1, 0), strict=True
        ):
            guess += predictor * factor[..., None, None]
        best = guess[:, -1].copy()
        present = np.maximum(self.share @ covered, 1)
        spread = np.sqrt(self.share[:, None] * covered * (present - 1)) / present
        deviations = np.subtract(rows[FIRST_BLOCK + knots], guess, out=guess)
        deviations[:, :-1] *= spread[:, None].astype(np.float32)
        mean = pooling(rows.shape[2]) @ _mix(self.share[None] / self.models, smooth)[:, 0]
        deviations[:, -1] = mean * (PRIOR_FRACTION / np.sqrt(present)).astype(np.float32)
        return Change(best, deviations)


def _averaging(model: NDArray[np.intp]) -> Matrix:
    """(models, runs)"""
    return (np.arange(model.max() + 1)[:, None] == model) / np.bincount(model)[:, None]


def _by_case(weights: Matrix, model: NDArray[np.intp]) -> Matrix:
    """From weights (models + 1, models) to (cases, runs)."""
    return weights[[*model, -1]] @ _averaging(model)


def _equal_weights(model: NDArray[np.intp]) -> Matrix:
    count = int(model.max()) + 1
    others = (1 - np.eye(count)) / (count - 1) if count > 1 else np.ones((1, 1))
    return _by_case(np.vstack([others, np.full(count, 1 / count)]), model)


def _by_model(cases: Values, model: NDArray[np.intp]) -> Values:
    return np.concatenate([_mix(_averaging(model), cases[:-1]), cases[-1:]])


def _precision(cases: Values, area: Matrix) -> Matrix:
    """Area over the variance across cases. The observations count, so no cell can dominate."""
    variance = cases.var(axis=0, dtype=np.float64).mean(axis=0)
    return np.asarray(area / (variance + 1e-6 * (variance @ area) + 1e-300))


def _kriging_weights(cycles: Values, area: Matrix) -> Matrix:
    """Ordinary kriging by the likeness of seasonal cycles: weights (models + 1, models)."""
    count = len(cycles) - 1
    x = cycles - cycles[:count].mean(axis=0)
    flat = (x * np.sqrt(_precision(x, area))).reshape(count + 1, -1)
    gram = flat @ flat.T
    norm = gram.diagonal()
    squared = np.maximum(norm[:, None] + norm - 2 * gram, 0) / (2 * norm[:count].mean() + 1e-300)
    distance = (np.sqrt(squared) + NUGGET) * (1 - np.eye(count + 1))
    system = np.ones((count + 1, count + 1))
    system[:count, :count], system[count, count] = distance[:count, :count], 0
    inverse = np.linalg.inv(system)
    left_out = np.eye(count) - inverse[:count, :count] / inverse.diagonal()[:count, None]
    return np.vstack([left_out, inverse[:count] @ np.append(distance[:count, count], 1)])


def _amplitudes(trend: Values, model: NDArray[np.intp], area: Matrix) -> Values:
    """Each case's annual trend less the other models', projected on the models' mean trend."""
    annual = trend.mean(axis=1, keepdims=True)
    models = _by_model(annual, model)
    pattern = models[:-1].mean(axis=0)[0] * _precision(models, area)
    amplitude = (annual - _mix(_equal_weights(model), annual[:-1]))[:, 0] @ pattern
    return np.asarray(amplitude / (np.abs(amplitude).max() + 1e-300), np.float32)


def _coefficients(grams: Matrix, constraint: Constraint, ahead: Matrix) -> Matrix:
    """Ridge regressions for each knot and case, on the runs of the other models.

    `grams` is (knots, cases, predictors + 1, predictors + 1), with the target last. The set of
    predictors is the one with the least left-out error at the knots that `ahead` weighs.
    """
    model, share, size = constraint.model, constraint.share, grams.shape[-1] - 1
    runs = grams[:, :-1]
    others = np.vstack([model[:, None] != model, np.ones(model.size)]) * share
    total = np.einsum("cr,krij->kcij", others, runs)
    energy = np.einsum("kcii->kci", grams)[..., :size] + 1e-30
    ridge = RIDGE / (constraint.models - 1) * (share @ energy[:, :-1])
    normal = total[..., :size, :size] + ridge[:, None, None] * np.eye(size)
    # A predictor counts for no more than the largest of those that its slope was fitted on.
    largest = np.stack([energy[:, :-1][:, row > 0].max(axis=1) for row in others], axis=1)
    limit = np.sqrt(np.minimum(1, largest / energy))

    def solved(first: int) -> Matrix:
        slopes = np.zeros(energy.shape)
        slopes[..., first:] = np.linalg.solve(
            normal[..., first:, first:], total[..., first:size, size:]
        )[..., 0]
        return np.asarray(slopes * limit)

    def error(slopes: Matrix) -> float:
        misfit = np.concatenate([slopes[:, :-1], -np.ones((*runs.shape[:2], 1))], axis=-1)
        return float(np.einsum("kri,krij,krj,r,k->", misfit, runs, misfit, share, ahead))

    firsts = (0, 1, size) if constraint.models >= LEAST_MODELS else (1,)
    return min(map(solved, firsts), key=error)


def constrain(
    rows: Values, area: Matrix, model: NDArray[np.intp], blocks: Blocks, shrink: float
) -> Constraint:
    """Solve for the weights and coefficients on a sample of cells. `shrink` scales the change."""
    cases, phases = rows.shape[1:3]
    area, weights = area / area.sum(), _equal_weights(model)
    if model.max() + 1 >= LEAST_MODELS and phases > 1:
        cycles = rows[CLIMATOLOGY] - rows[CLIMATOLOGY].mean(axis=1, keepdims=True)
        weights = _by_case(_kriging_weights(_by_model(cycles, model), area), model)
    none = np.zeros((blocks.knots.size, cases, 4), np.float32)
    smoother = blocks.smoother() * np.float32(shrink)
    constraint = Constraint(model, smoother, weights, _amplitudes(rows[TREND], model, area), none)
    if constraint.models == 1:
        return constraint
    grams, root = [], np.sqrt(area).astype(np.float32)
    for knot in range(blocks.knots.size):
        _, guess, predictors = constraint.terms(rows, np.array([knot]))
        columns = [
            x.reshape(guess.shape[1:]) * root
            for x in (*predictors, rows[FIRST_BLOCK + knot] - guess)
        ]
        flat = np.stack(columns, axis=1).reshape(cases, len(columns), -1)
        grams.append(flat @ flat.mT)
    slopes = _coefficients(
        np.array(grams, np.float64), constraint, (blocks.side > 0) * blocks.years
    )
    return replace(constraint, coefficients=slopes.astype(np.float32))

"""Baselines that treat each cell by itself: `ea`, `wea`, `lm` and `delta`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    ProjectionInputs,
    Training,
)
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.training.cycle import Cleaned, Cycle
from climens.training.gaps import valid_cells
from climens.training.interpolation import InterpolatedMembers, MemberBlock
from climens.training.staged import StagedMember, Values, gather

_PART_VALUES = 400_000  # of all members together, so that a part stays in cache
Moments: TypeAlias = tuple[Values, Values]


class Pointwise(Method[None, NDArray[np.bool_]]):
    """A method that combines the members on the observed grid, cell by cell."""

    least_years = 0

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterator[NDArray[np.bool_]]:
        return valid_cells([member.past for member in members], cycle, job)

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[NDArray[np.bool_]], job: Job
    ) -> "_PointwisePredictor":
        training = inputs.training
        interpolators = training.interpolators(prepared)
        members = InterpolatedMembers(inputs.members, interpolators, training.cycle)
        return _PointwisePredictor(self, inputs, members)

    @abstractmethod
    def combine(self, block: MemberBlock, obs: Cleaned, inputs: ProjectionInputs) -> Moments:
        """The mean and sd (steps, cells) in a block of cells."""


@dataclass(frozen=True, eq=False)
class _PointwisePredictor:
    method: Pointwise
    inputs: ProjectionInputs
    members: InterpolatedMembers

    @property
    def cell_bytes(self) -> int:
        return self.members.cell_bytes + 8 * self.members.steps

    def __call__(self, cells: Cells) -> Forecast:
        training = self.inputs.training
        values, valid, gaps = training.cycle.clean(gather(training.obs, cells))
        mean, sd = np.empty((2, len(self.inputs.steps), cells.size), np.float32)
        most = max(16, _PART_VALUES // (self.members.steps * len(training.members)))
        for part, block in self.members.blocks(cells, most):
            own_gaps = None if gaps is None else gaps[:, part]
            obs = Cleaned(values[:, part].copy(), valid[part], own_gaps)
            mean[:, part], sd[:, part] = self.method.combine(block, obs, self.inputs)
            mean[:, part][:, ~block.covered.any(axis=0)] = np.nan
        return Forecast(mean, sd)


def _weighted_mean(values: Values, weights: NDArray[Any]) -> Values:
    mean: Values = np.einsum("mtc,mc->tc", values, weights.astype(np.float32))
    return mean


def _equal_weights(block: MemberBlock) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = block.covered / np.maximum(block.covered.sum(axis=0), 1)
    return weights


def _mean_and_spread(block: MemberBlock, weights: NDArray[np.float64]) -> Moments:
    """With equal weights, the spread is the sample standard deviation."""
    mean = _weighted_mean(block.projected, weights)
    unbiased = weights / np.maximum(1 - np.square(weights).sum(axis=0), 1e-6)
    return mean, np.sqrt(_weighted_mean(np.square(block.projected - mean), unbiased))


class EnsembleAverage(Pointwise):
    """The members' mean and standard deviation."""

    def combine(self, block: MemberBlock, obs: Cleaned, inputs: ProjectionInputs) -> Moments:
        return inputs.training.distribution.clipped(*_mean_and_spread(block, _equal_weights(block)))


def _by_cell(values: Values) -> NDArray[np.float64]:
    """From (members, steps, cells) to (cells, members, steps), for batched matrix products."""
    return np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float64)


class WeightedAverage(Pointwise):
    """Weights for skill and independence.

    Skill is on the scale of the best member's error, and likeness on that of half the mean
    distance between members.
    """

    def combine(self, block: MemberBlock, obs: Cleaned, inputs: ProjectionInputs) -> Moments:
        errors, covered = _by_cell(block.past - obs.values), block.covered.T
        gram = errors @ errors.mT
        own = np.diagonal(gram, axis1=1, axis2=2)
        pairs = covered[:, :, None] & covered[:, None] & ~np.eye(len(block.past), dtype=bool)
        apart = np.maximum(own[:, :, None] + own[:, None] - 2 * gram, 0) * pairs
        usual = apart.sum(axis=(1, 2), keepdims=True) / np.maximum(
            pairs.sum(axis=(1, 2), keepdims=True), 1
        )
        best = np.min(own, axis=1, where=covered, initial=1e300, keepdims=True)
        skill = np.exp(-np.minimum(own / (best + 1e-30), 600)) * covered
        weights = skill / (1 + (np.exp(-apart / (usual / 2 + 1e-30)) * pairs).sum(axis=2))
        weights /= weights.sum(axis=1, keepdims=True) + 1e-300
        return inputs.training.distribution.clipped(*_mean_and_spread(block, weights.T))


class LinearModel(Pointwise):
    """Least squares on the members with no intercept, and its predictive spread."""

    def fit(self, training: Training, summaries: Iterable[None], job: Job) -> Parameters:
        members, steps = len(training.members), len(training.cycle.steps)
        if steps < members + 2:
            raise InputError(
                f"lm has a coefficient for each of {members} members, and only {steps} training "
                "steps. Train on more steps, or use another method"
            )
        return {}

    def combine(self, block: MemberBlock, obs: Cleaned, inputs: ProjectionInputs) -> Moments:
        x, y, ahead = _by_cell(block.past), _by_cell(obs.values[None]), _by_cell(block.projected)
        gram = x @ x.mT
        # The ridge is far below any signal. It only settles members that are equal, or all zero.
        ridge = 1e-13 * np.trace(gram, axis1=1, axis2=2) + 1e-20
        inverse = np.linalg.inv(gram + ridge[:, None, None] * np.eye(len(block.past)))
        beta = y @ x.mT @ inverse
        known = np.ones(y.shape, bool) if obs.gaps is None else ~obs.gaps.T[:, None]
        freedom = np.maximum(known.sum(axis=2) - block.covered.sum(axis=0)[:, None], 1)
        variance = np.sum(np.square(y - beta @ x), axis=2, where=known) / freedom
        leverage = np.maximum(np.einsum("cmt,cmt->ct", inverse @ ahead, ahead), 0)
        mean, sd = (
            a.T.astype(np.float32)
            for a in ((beta @ ahead)[:, 0], np.sqrt(variance * (1 + leverage)))
        )
        return inputs.training.distribution.restricted(mean, sd)


class DeltaChange(Pointwise):
    """The observed climatology plus the ensemble mean's change from its own."""

    least_years = 2

    def combine(self, block: MemberBlock, obs: Cleaned, inputs: ProjectionInputs) -> Moments:
        cycle, weights = inputs.training.cycle, _equal_weights(block)
        phases = cycle.phases_of(inputs.steps)
        errors = obs.values - _weighted_mean(block.past, weights)
        bias = cycle.climatology(errors)
        sd = cycle.spread(errors - bias[cycle.phase], obs.gaps)[phases]
        mean = _weighted_mean(block.projected, weights) + bias[phases]
        return inputs.training.distribution.restricted(mean, sd)

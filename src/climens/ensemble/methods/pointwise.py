"""Baselines that treat each cell by itself: `ea`, `wea`, `lm` and `delta`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.draws import Draw
from climens.ensemble.member_changes import MemberChanges, proportion
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    ProjectionInputs,
    Training,
)
from climens.fields.staging import gather
from climens.kernels.members import inner_products, regression_moments, weighted_moments
from climens.kernels.seasonal import add_by_phase, scale_by_phase
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.gaps import valid_cells
from climens.training.interpolation import InterpolatedMembers, MemberBlock
from climens.training.staged import StagedMember, Values

Matrix = NDArray[np.float64]
_RIDGE = 1e-12  # of the trace: far below any signal, it only settles members that are equal, or 0


class CellBlock(NamedTuple):
    """What a pointwise method is given of some cells."""

    cells: Cells
    members: MemberBlock
    inputs: ProjectionInputs
    changes: MemberChanges

    def obs(self) -> Values:
        """The observations (steps, cells), with their gaps."""
        return gather(self.inputs.training.obs, self.cells)

    def products(self, obs: Values) -> Matrix:
        """(cells, members + 1, members + 1): the sums of x x' over the observed steps."""
        size = self.members.covered.shape[1] + 1
        found = np.empty((self.cells.size, size, size))
        for first, values in self.members.past():
            inner_products(values, obs, first, found)
        return found

    def equal_weights(self) -> Matrix:
        """(cells, members)"""
        covered = self.members.covered
        return np.asarray(covered / np.maximum(covered.sum(axis=1, keepdims=True), 1))


class Pointwise(Method[None, NDArray[np.bool_]]):
    """A method that combines the members on the observed grid, cell by cell."""

    least_years = 0
    needs_every_member = False

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterator[NDArray[np.bool_]]:
        return valid_cells([member.past for member in members], cycle, job)

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[NDArray[np.bool_]], job: Job
    ) -> _PointwisePredictor:
        interpolators = inputs.training.interpolators(prepared)
        members = InterpolatedMembers(inputs.members, interpolators, inputs.training.cycle)
        return _PointwisePredictor(self, inputs, members, inputs.member_changes(members))

    @abstractmethod
    def combine(self, block: CellBlock) -> Forecast:
        """The forecast in a block of cells."""


@dataclass(frozen=True, eq=False)
class _PointwisePredictor:
    method: Pointwise
    inputs: ProjectionInputs
    members: InterpolatedMembers
    changes: MemberChanges

    @property
    def cell_bytes(self) -> int:
        products = 32 * (len(self.inputs.members) + 1) ** 2
        steps = 8 * self.inputs.training.obs.shape[0] + 12 * len(self.inputs.steps)
        return self.members.cell_bytes + steps + max(products, self.changes.cell_bytes)

    def __call__(self, cells: Cells) -> Forecast:
        members = self.members.block(cells)
        forecast = self.method.combine(CellBlock(cells, members, self.inputs, self.changes))
        forecast.mean[:, ~members.covered.any(axis=1)] = np.nan
        return forecast


def _moments(
    parts: Iterable[tuple[int, Values]], weights: Matrix, spread: Matrix | None = None
) -> tuple[Values, Values]:
    """The weighted mean (steps, cells), and with `spread` weights the standard deviation."""
    own, other = (a.astype(np.float32) for a in (weights, weights if spread is None else spread))
    for first, values in parts:
        if not first:
            mean = np.empty((values.shape[2], len(weights)), np.float32)
            sd = mean[:0] if spread is None else np.empty_like(mean)
        weighted_moments(values, own, other, first, mean, sd)
    return mean, sd


def _average(block: CellBlock, weights: Matrix) -> Forecast:
    """With equal weights, the spread is the sample standard deviation."""
    unbiased = weights / np.maximum(1 - np.square(weights).sum(axis=1, keepdims=True), 1e-6)
    mean, sd = _moments(block.members.projected(), weights, unbiased)
    deviations = partial(_combinations, block.members, weights, np.sqrt(unbiased))
    clipped = block.inputs.training.distribution.clipped(mean, sd)
    return Forecast(*clipped, deviations, gaussian_sd=sd)


def _combinations(
    members: MemberBlock, weights: Matrix, scales: Matrix, draws: Sequence[Draw]
) -> Iterator[Values]:
    """Gaussian combinations of the members' departures from their mean, the same at all steps."""
    for draw in draws:
        factors = scales * draw.normals(weights.shape[1])
        yield _moments(members.projected(), factors - weights * factors.sum(axis=1)[:, None])[0]


class EnsembleAverage(Pointwise):
    """The members' mean and standard deviation."""

    def combine(self, block: CellBlock) -> Forecast:
        return _average(block, block.equal_weights())


class WeightedAverage(Pointwise):
    """Weights for skill and independence.

    Skill is on the scale of the best member's error, and likeness on that of half the mean
    distance between members.
    """

    def combine(self, block: CellBlock) -> Forecast:
        products, covered = block.products(block.obs()), block.members.covered
        squares = np.diagonal(products, axis1=1, axis2=2)
        distances = np.maximum(squares[:, :, None] + squares[:, None] - 2 * products, 0)
        errors, apart = distances[:, -1, :-1], distances[:, :-1, :-1]
        best = np.min(errors, axis=1, where=covered, initial=1e300, keepdims=True)
        skill = np.exp(-np.minimum(errors / (best + 1e-30), 600)) * covered
        pairs = covered[:, :, None] & covered[:, None] & ~np.eye(covered.shape[1], dtype=bool)
        usual = apart.sum(axis=(1, 2), where=pairs) / np.maximum(pairs.sum(axis=(1, 2)), 1)
        likeness = np.exp(-apart / (usual[:, None, None] / 2 + 1e-30)).sum(axis=2, where=pairs)
        weights = skill / (1 + likeness)
        return _average(block, weights / (weights.sum(axis=1, keepdims=True) + 1e-300))


class LinearModel(Pointwise):
    """Least squares on the members with no intercept, and its predictive spread."""

    can_leave_range = True

    def fit(self, training: Training, summaries: Iterable[None], job: Job) -> Parameters:
        members, steps = len(training.members), len(training.cycle.steps)
        if steps < members + 2:
            raise InputError(
                f"lm has a coefficient for each of {members} members, and only {steps} training "
                "steps. Train on more steps, or use another method"
            )
        return {}

    def combine(self, block: CellBlock) -> Forecast:
        obs, inputs = block.obs(), block.inputs
        products = block.products(obs)
        diagonal = np.einsum("cii->ci", products)
        ridge = _RIDGE * diagonal[:, :-1].sum(axis=1) + 1e-20
        floor = _RIDGE * diagonal[:, -1] + 1e-60
        diagonal[:, :-1] += ridge[:, None]
        diagonal[:, -1] += floor
        factors = np.asarray(np.linalg.cholesky(products), np.float64)
        residual_squares = np.maximum(np.square(factors[:, -1, -1]) - floor, 0)
        freedom = len(obs) - np.isnan(obs).sum(axis=0) - block.members.covered.sum(axis=1)
        variance = residual_squares / np.maximum(freedom, 1)
        mean, sd = np.empty((2, len(inputs.steps), block.cells.size), np.float32)
        for first, values in block.members.projected():
            regression_moments(values, factors, variance, first, mean, sd)
        return Forecast(mean, sd, changes=lambda: block.changes).within(
            inputs.training.distribution
        )


class DeltaChange(Pointwise):
    """The observed climatology plus the ensemble mean's change from its own.

    Both climatologies are over the observed steps, so that gaps do not bias the result.
    """

    member_steps = "all"
    least_years = 2

    def combine(self, block: CellBlock) -> Forecast:
        training, changes = block.inputs.training, block.changes
        cycle, weights, obs = training.cycle, block.equal_weights(), block.obs()
        phases, gaps = cycle.phases_of(block.inputs.steps), np.isnan(obs)
        past, _ = _moments(block.members.past(), weights)
        mean, _ = _moments(block.members.projected(), weights)
        if gaps.any():
            past[gaps] = np.nan
        observed, modelled = cycle.climatology(obs), cycle.climatology(past)
        if training.distribution.is_proportional:
            factor = proportion(observed, modelled)
            scale_by_phase(past, cycle.phase, factor)
            scale_by_phase(mean, phases, factor)
            modelled *= factor
        bias = observed - modelled
        add_by_phase(mean, phases, bias, np.ones(len(mean), np.float32))
        obs -= past
        add_by_phase(obs, cycle.phase, bias, np.full(len(obs), -1, np.float32))
        variance = changes.variance(changes.deviations(block.members, observed))
        add_by_phase(variance, phases, np.square(cycle.spread(obs, None)), changes.weather_share())
        sd = np.sqrt(variance, out=variance)
        return Forecast(mean, sd, changes=lambda: changes).within(training.distribution)

"""NN-GPR as published, and the same with a stationary covariance (`gpse`, `gpex`).

The input at a step is all members' fields joined. The target is the observed field less a linear
function of the members' spatial means.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from climens.cf.grids import Cells
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    ProjectionInputs,
    Stored,
    Training,
)
from climens.ensemble.methods.gp import regression
from climens.ensemble.methods.gp.covariances import (
    Covariance,
    Matrix,
    Network,
    Similarity,
    Stationary,
    self_similarity,
    similarity,
)
from climens.ensemble.methods.gp.products import Products, StepPairs, products, total
from climens.fields.staging import gather
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.staged import StagedField, StagedMember, Values


def _training_block(
    series: Sequence[StagedField], cycle: Cycle, check: bool, index: int, cells: slice
) -> StepPairs:
    values, valid, gaps = cycle.clean(series[index].read(cells=cells))
    missing = (gaps & valid).sum(axis=1) if check and gaps is not None else 0
    return StepPairs(values, values, int(valid.sum()), missing)


def _cross_block(
    members: Sequence[StagedMember], cycle: Cycle, index: int, cells: slice
) -> StepPairs:
    past, valid, _ = cycle.clean(members[index].past.read(cells=cells))
    present = members[index].projected.read(cells=cells)
    present[:, ~valid] = 0
    if not (gaps := np.isnan(present)).any():
        return StepPairs(present, past, int(valid.sum()))
    usual = cycle.climatology(past)[cycle.phases_of(members[index].projected.timeline)]
    np.copyto(present, usual, where=gaps)
    return StepPairs(present, past, int(valid.sum()), gaps.sum(axis=1))


def _pool(parts: Iterable[Products]) -> tuple[Similarity, Matrix]:
    """The similarity over all members, and their spatial means (steps, members)."""
    means = []

    def noted(part: Products) -> Products:
        means.append(part.left_sums / part.count)
        return part

    return similarity(total(map(noted, parts))), np.column_stack(means)


class WholeFieldGP(Method[Products, Products]):
    """A Gaussian process with one covariance for all cells."""

    stored: ClassVar = regression.STORED | {
        "beta": Stored("coefficient of the member's spatial mean", ("member",)),
        "training_trend": Stored("fitted spatial mean at each training step"),
    }
    interpolates = False
    least_years = 0
    can_leave_range = True

    @property
    @abstractmethod
    def covariance(self) -> Covariance:
        """The family of covariance functions."""

    def fit_bytes(self, steps: int) -> int:
        return regression.optimiser_bytes(steps)

    @staticmethod
    def summarise(past: Sequence[StagedField], cycle: Cycle, job: Job) -> Iterator[Products]:
        return products(past, partial(_training_block, past, cycle, True), 0, job)

    def fit(self, training: Training, summaries: Iterable[Products], job: Job) -> Parameters:
        inputs, means = _pool(summaries)
        read_obs = partial(_training_block, [training.obs], training.cycle, False)
        (observed,) = products([training.obs], read_obs, 0, job)
        level = observed.left_sums / observed.count
        beta = np.linalg.lstsq(means, level)[0]
        trend = means @ beta
        about_level = observed.inner / observed.count - np.outer(level, level)
        scatter = about_level + np.outer(level - trend, level - trend)
        found = regression.optimise(
            regression.Problem(self.covariance, self_similarity(inputs.inner), scatter), job
        )
        return found | {"beta": beta, "training_trend": trend, "training_products": inputs.inner}

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterator[Products]:
        projected = [member.projected for member in members]
        return products(projected, partial(_cross_block, members, cycle), len(cycle.steps), job)

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[Products], job: Job
    ) -> _WholeFieldPredictor:
        parameters, (cross, means) = inputs.parameters, _pool(prepared)
        past = self_similarity(parameters["training_products"])
        weights, variance, _ = regression.regress(self.covariance, parameters, past, cross)
        by_step = (parameters["training_trend"], means @ parameters["beta"], np.sqrt(variance))
        columns = (values.astype(np.float32)[:, None] for values in by_step)
        return _WholeFieldPredictor(inputs, weights.astype(np.float32), *columns)


@dataclass(frozen=True)
class PublishedNNGP(WholeFieldGP):
    """The covariance of a ReLU network of `depth` layers."""

    depth: int = 10

    def __post_init__(self) -> None:
        Network(self.depth)  # refuses a depth out of range

    @property
    def covariance(self) -> Covariance:
        return Network(self.depth)


class SquaredExponentialGP(WholeFieldGP):
    """K = v exp(-r^2 / l^2)."""

    covariance = Stationary(2)


class ExponentialGP(WholeFieldGP):
    """K = v exp(-r / l)."""

    covariance = Stationary(1)


@dataclass(frozen=True, eq=False)
class _WholeFieldPredictor:
    inputs: ProjectionInputs
    weights: Values
    training_trend: Values
    trend: Values
    sd: Values

    @property
    def cell_bytes(self) -> int:
        return 6 * self.weights.shape[1] + 8 * self.weights.shape[0]

    def __call__(self, cells: Cells) -> Forecast:
        training = self.inputs.training
        obs = training.cycle.clean(gather(training.obs, cells)).values
        wettest = obs.max(axis=0, keepdims=True) if training.distribution.is_bounded else None
        mean = self.weights @ np.subtract(obs, self.training_trend, out=obs)
        mean += self.trend
        sd = np.repeat(self.sd, cells.size, axis=1)
        forecast = Forecast(mean, sd, changes=lambda: self.inputs.nearby_changes)
        return forecast.within(training.distribution, wettest)

"""NN-GPR as published, and the same with a stationary covariance (`gpse`, `gpex`).

The input at a step is all members' fields joined. The target is the observed field less a linear
function of the members' spatial means.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from climens.cf.grids import Cells
from climens.ensemble.covariances import Covariance, Matrix, Similarity, self_similarity, similarity
from climens.ensemble.cycle import Cycle
from climens.ensemble.gp import Problem, optimise, regress
from climens.ensemble.method import Forecast, Method, Parameters, Setup, Training, non_negative
from climens.ensemble.products import Inputs, Products, products, total
from climens.ensemble.series import Member, Series, Values, gather
from climens.runtime.job import Job


def _training_block(
    series: Sequence[Series], cycle: Cycle, check: bool, index: int, cells: slice
) -> Inputs:
    values, valid, gaps = cycle.clean(series[index].read(cells=cells))
    missing = (gaps & valid).sum(axis=1) if check and gaps is not None else 0
    return Inputs(values, values, int(valid.sum()), missing)


def _cross_block(members: Sequence[Member], cycle: Cycle, index: int, cells: slice) -> Inputs:
    past, valid, _ = cycle.clean(members[index].past.read(cells=cells))
    present = members[index].present.read(cells=cells)
    present[:, ~valid] = 0
    if not (gaps := np.isnan(present)).any():
        return Inputs(present, past, int(valid.sum()))
    usual = cycle.climatology(past)[cycle.phases_of(members[index].present.timeline)]
    np.copyto(present, usual, where=gaps)
    return Inputs(present, past, int(valid.sum()), gaps.sum(axis=1))


def _summarise(past: Sequence[Series], setup: Setup, job: Job) -> Iterator[Products]:
    return products(past, partial(_training_block, past, setup.cycle, True), 0, job)


def _foresee(members: Sequence[Member], _: object, setup: Setup, job: Job) -> Iterator[Products]:
    present = [member.present for member in members]
    return products(
        present, partial(_cross_block, members, setup.cycle), len(setup.cycle.steps), job
    )


def _pool(parts: Iterable[Products]) -> tuple[Similarity, Matrix]:
    """The similarity over all members, and their spatial means (steps, members)."""
    means = []

    def noted(part: Products) -> Products:
        means.append(part.left_sums / part.count)
        return part

    return similarity(total(map(noted, parts))), np.column_stack(means)


def _learn(
    family: Callable[[Setup], Covariance],
    summaries: Iterable[Products],
    _: object,
    training: Training,
    setup: Setup,
    job: Job,
) -> Parameters:
    inputs, means = _pool(summaries)
    (observed,) = products(
        [training.obs], partial(_training_block, [training.obs], setup.cycle, False), 0, job
    )
    level = observed.left_sums / observed.count
    beta = np.linalg.lstsq(means, level)[0]
    trend = means @ beta
    scatter = (
        observed.inner / observed.count
        - np.outer(level, level)
        + np.outer(level - trend, level - trend)
    )
    found = optimise(Problem(family(setup), self_similarity(inputs.inner), scatter), job)
    return found | {"beta": beta, "training_trend": trend, "training_products": inputs.inner}


@dataclass(frozen=True, eq=False)
class _Predictor:
    obs: Series
    setup: Setup
    weights: Values
    training_trend: Values
    trend: Values
    sd: Values

    @property
    def cell_bytes(self) -> int:
        return 6 * self.weights.shape[1] + 8 * self.weights.shape[0]

    def __call__(self, cells: Cells) -> Forecast:
        residuals = self.setup.cycle.clean(gather(self.obs, cells)).values
        residuals -= self.training_trend
        mean = self.weights @ residuals
        mean += self.trend
        sd = np.repeat(self.sd, cells.size, axis=1)
        return Forecast(*non_negative(mean, sd)) if self.setup.is_rain else Forecast(mean, sd)


def _predictor(
    family: Callable[[Setup], Covariance],
    outlooks: Iterable[Products],
    _: object,
    training: Training,
    parameters: Parameters,
    setup: Setup,
    __: object,
) -> _Predictor:
    cross, means = _pool(outlooks)
    inputs = self_similarity(parameters["training_products"])
    weights, variance, _ = regress(family(setup), parameters, inputs, cross)
    columns = (parameters["training_trend"], means @ parameters["beta"], np.sqrt(variance))
    training_trend, trend, sd = (column.astype(np.float32)[:, None] for column in columns)
    return _Predictor(training.obs, setup, weights.astype(np.float32), training_trend, trend, sd)


def whole_field_method(family: Callable[[Setup], Covariance]) -> Method:
    """The method with the covariance that `family` chooses."""
    predictor, learn = partial(_predictor, family), partial(_learn, family)
    return Method(predictor, _summarise, learn, _foresee, interpolates=False, least_years=0)

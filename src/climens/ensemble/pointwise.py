"""Baselines that treat each cell by itself: `ea`, `wea`, `lm`, `delta` and `climatology`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.carried import Carried, Stack, carriers, valid_cells
from climens.ensemble.cycle import Cleaned, Cycle
from climens.ensemble.method import Forecast, Method, Setup, Training, non_negative, steps_of
from climens.ensemble.series import Member, Series, Values, gather
from climens.runtime.errors import InputError
from climens.runtime.job import Job

_PART_VALUES = 400_000  # of all members together, so that a part stays in cache


class Context(NamedTuple):
    """`phases` are those of the steps to project."""

    cycle: Cycle
    phases: NDArray[np.intp]
    is_rain: bool


Rule: TypeAlias = Callable[[Stack, Cleaned, Context], tuple[Values, Values]]


def _dry_below_zero(mean: Values, sd: Values, context: Context) -> tuple[Values, Values]:
    """Archives hold slightly negative rain, which an average of the inputs would pass on."""
    if context.is_rain and (dry := mean < 0).any():
        mean[dry] = sd[dry] = 0
    return mean, sd


def _weighted_mean(values: Values, weights: NDArray[Any]) -> Values:
    mean: Values = np.einsum("mtc,mc->tc", values, weights.astype(np.float32))
    return mean


def _equal_weights(stack: Stack) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = stack.covered / np.maximum(stack.covered.sum(axis=0), 1)
    return weights


def _mean_and_spread(stack: Stack, weights: NDArray[np.float64]) -> tuple[Values, Values]:
    """With equal weights, the spread is the sample standard deviation."""
    mean = _weighted_mean(stack.present, weights)
    unbiased = weights / np.maximum(1 - np.square(weights).sum(axis=0), 1e-6)
    return mean, np.sqrt(_weighted_mean(np.square(stack.present - mean), unbiased))


def ensemble_average(stack: Stack, _: object, context: Context) -> tuple[Values, Values]:
    """The members' mean and standard deviation."""
    return _dry_below_zero(*_mean_and_spread(stack, _equal_weights(stack)), context)


def _by_cell(values: Values) -> NDArray[np.float64]:
    """From (members, steps, cells) to (cells, members, steps), for batched matrix products."""
    return np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float64)


def weighted_average(stack: Stack, obs: Cleaned, context: Context) -> tuple[Values, Values]:
    """Weights for skill and independence.

    Skill is on the scale of the best member's error, and likeness on that of half the mean
    distance between members.
    """
    errors, covered = _by_cell(stack.past - obs.values), stack.covered.T
    gram = errors @ errors.mT
    own = np.diagonal(gram, axis1=1, axis2=2)
    pairs = covered[:, :, None] & covered[:, None] & ~np.eye(len(stack.past), dtype=bool)
    apart = np.maximum(own[:, :, None] + own[:, None] - 2 * gram, 0) * pairs
    usual = apart.sum(axis=(1, 2), keepdims=True) / np.maximum(
        pairs.sum(axis=(1, 2), keepdims=True), 1
    )
    best = np.min(own, axis=1, where=covered, initial=1e300, keepdims=True)
    skill = np.exp(-np.minimum(own / (best + 1e-30), 600)) * covered
    weights = skill / (1 + (np.exp(-apart / (usual / 2 + 1e-30)) * pairs).sum(axis=2))
    weights /= weights.sum(axis=1, keepdims=True) + 1e-300
    return _dry_below_zero(*_mean_and_spread(stack, weights.T), context)


def linear_model(stack: Stack, obs: Cleaned, context: Context) -> tuple[Values, Values]:
    """Least squares on the members with no intercept, and its predictive spread."""
    x, y, ahead = _by_cell(stack.past), _by_cell(obs.values[None]), _by_cell(stack.present)
    gram = x @ x.mT
    # The ridge is far below any signal. It only settles members that are equal, or all zero.
    ridge = 1e-13 * np.trace(gram, axis1=1, axis2=2) + 1e-20
    inverse = np.linalg.inv(gram + ridge[:, None, None] * np.eye(len(stack.past)))
    beta = y @ x.mT @ inverse
    known = np.ones(y.shape, bool) if obs.gaps is None else ~obs.gaps.T[:, None]
    freedom = np.maximum(known.sum(axis=2) - stack.covered.sum(axis=0)[:, None], 1)
    variance = np.sum(np.square(y - beta @ x), axis=2, where=known) / freedom
    leverage = np.maximum(np.einsum("cmt,cmt->ct", inverse @ ahead, ahead), 0)
    mean, sd = (
        a.T.astype(np.float32) for a in ((beta @ ahead)[:, 0], np.sqrt(variance * (1 + leverage)))
    )
    return non_negative(mean, sd) if context.is_rain else (mean, sd)


def delta_change(stack: Stack, obs: Cleaned, context: Context) -> tuple[Values, Values]:
    """The observed climatology plus the ensemble mean's change from its own."""
    cycle, weights = context.cycle, _equal_weights(stack)
    errors = obs.values - _weighted_mean(stack.past, weights)
    bias = cycle.climatology(errors)
    sd = cycle.spread(errors - bias[cycle.phase], obs.gaps)[context.phases]
    mean = _weighted_mean(stack.present, weights) + bias[context.phases]
    return non_negative(mean, sd) if context.is_rain else (mean, sd)


@dataclass(frozen=True, eq=False)
class _Pointwise:
    rule: Rule
    carried: Carried
    obs: Series
    context: Context

    @property
    def cell_bytes(self) -> int:
        return self.carried.cell_bytes + 8 * self.carried.steps

    def __call__(self, cells: Cells) -> Forecast:
        values, valid, gaps = self.context.cycle.clean(gather(self.obs, cells))
        mean, sd = np.empty((2, self.context.phases.size, cells.size), np.float32)
        most = max(16, _PART_VALUES // (self.carried.steps * len(self.carried.members)))
        for part, stack in self.carried.stacks(cells, most):
            obs = Cleaned(
                values[:, part].copy(), valid[part], None if gaps is None else gaps[:, part]
            )
            mean[:, part], sd[:, part] = self.rule(stack, obs, self.context)
            mean[:, part][:, ~stack.covered.any(axis=0)] = np.nan
        return Forecast(mean, sd)


def _context(members: Sequence[Member], setup: Setup) -> Context:
    return Context(setup.cycle, setup.cycle.phases_of(steps_of(members)), setup.is_rain)


def members_valid(members: Sequence[Member], _: object, setup: Setup, job: Job) -> Iterable[Any]:
    """All that the methods on interpolated members need of each member beforehand."""
    return valid_cells([member.past for member in members], setup, job)


def _predictor(
    rule: Rule,
    valid: Iterable[Any],
    members: Sequence[Member],
    training: Training,
    _: object,
    setup: Setup,
    __: object,
) -> _Pointwise:
    ways = carriers([member.past for member in members], valid, training)
    return _Pointwise(
        rule, Carried(members, ways, setup.cycle), training.obs, _context(members, setup)
    )


def _check_determined(
    _: object, past: Sequence[Series], __: object, setup: Setup, ___: object
) -> dict[str, Any]:
    if len(setup.cycle.steps) < len(past) + 2:
        raise InputError(
            f"lm has a coefficient for each of {len(past)} members, and only "
            f"{len(setup.cycle.steps)} training steps. Train on more steps, or use another method"
        )
    return {}


@dataclass(frozen=True, eq=False)
class _Climatology:
    obs: Series
    context: Context

    @property
    def cell_bytes(self) -> int:
        return 12 * self.obs.shape[0] + 8 * self.context.phases.size

    def __call__(self, cells: Cells) -> Forecast:
        cycle, phases, _ = self.context
        values, _, gaps = cycle.clean(gather(self.obs, cells))
        mean = cycle.climatology(values)
        sd = cycle.spread(values - mean[cycle.phase], gaps)
        mean, sd = _dry_below_zero(mean, sd, self.context)
        return Forecast(mean[phases], sd[phases])


def _climatology(
    _: object, members: Sequence[Member], training: Training, __: object, setup: Setup, ___: object
) -> _Climatology:
    return _Climatology(training.obs, _context(members, setup))


EA = Method(partial(_predictor, ensemble_average), foresee=members_valid, least_years=0)
WEA = Method(partial(_predictor, weighted_average), foresee=members_valid, least_years=0)
LM = Method(
    partial(_predictor, linear_model), learn=_check_determined, foresee=members_valid, least_years=0
)
DELTA = Method(partial(_predictor, delta_change), foresee=members_valid)
CLIMATOLOGY = Method(_climatology, interpolates=False)

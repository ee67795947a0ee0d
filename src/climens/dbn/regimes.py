"""Dividing the rows among regimes that each have their own network."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.dbn.design import RowNumbers, fewest_rows
from climens.dbn.moments import Moments, moments, working_bytes
from climens.dbn.settings import MOST_SWITCHES, Model
from climens.dbn.summary import best_set, by_candidate
from climens.kernels.dbn_path import cheapest_path
from climens.kernels.dbn_score import EMPTY, SCORE, SIZE, SLOT, Floats
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import notice

Path = NDArray[np.int64]
_Fit = tuple[float, Path]  # a cost, and the regime of each row
ROWS_PER_SWITCH = 60  # at first, when --switches is not given
_STARTS_PER_REGIME = 16
_MOST_ALTERNATIONS = 40
_MOST_TOLL_RISES = 40


@dataclass(frozen=True)
class Regimes:
    """The regime of each row, numbered by first appearance, and the criterion of each count tried.

    The criterion is a description length in nats, so less is better; NaN where no fit was found.
    """

    path: Path
    switches: int | None
    criterion: dict[int, float]


@dataclass(frozen=True)
class _Problem:
    values: Floats
    rows: RowNumbers
    model: Model
    switches: int
    seed: int


def find_regimes(
    values: Floats,
    rows: RowNumbers,
    model: Model,
    counts: range,
    switches: int | None,
    seed: int,
    job: Job,
) -> Regimes:
    """Fit each number of regimes in `counts` to `rows` of `values` (step, index); keep the best."""
    limit = switches or min(100, max(2, len(rows) // ROWS_PER_SWITCH))
    problem = _Problem(values, rows, model, min(limit, len(rows) - 1), seed)
    whole = np.zeros(len(rows), np.int64)
    (undivided,) = job.map(partial(_description_length, problem), [whole])
    fits = _fit_counts(problem, counts, undivided, job)
    if not fits:
        raise InputError(
            f"found no way to divide {len(rows)} rows among {counts[0]} regimes of "
            f"{fewest_rows(model, values.shape[1])} rows or more, with --switches {limit}. "
            "Lower --regimes, or raise --switches"
        )
    length, best = _shortest(fits)
    # A limit of our own choosing must not cut short a division whose switches all pay.
    while length < undivided and _crossings(best).max() >= limit - 1:
        if switches or 2 * limit > min(MOST_SWITCHES, len(rows) - 1):
            if _crossings(best).max() == limit:
                notice(f"--switches {limit} is used up; a higher one may find more changes")
            break
        freer = _fit_counts(replace(problem, switches=2 * limit), counts, undivided, job)
        if not freer or _shortest(freer)[0] >= length:
            break
        fits, limit, (length, best) = freer, 2 * limit, _shortest(freer)
    if switches is None and counts[-1] > 1:
        notice(f"each regime may be entered or left {limit} times (see --switches)")
    if length > undivided:
        notice(f"one network describes these series better, by {length - undivided:.0f} nats")
    first_seen = np.unique(best, return_index=True)[1]
    criterion = {count: fits[count][0] if count in fits else math.nan for count in counts}
    return Regimes(first_seen.argsort().argsort()[best], limit, criterion)


def _fit_counts(problem: _Problem, counts: range, undivided: float, job: Job) -> dict[int, _Fit]:
    """The description length and path of each number of regimes for which a division is found."""
    steps, indices = len(problem.rows), problem.values.shape[1]
    most = steps // fewest_rows(problem.model, indices)
    fits = {1: (undivided, np.zeros(steps, np.int64))} if 1 in counts else {}
    for count in (count for count in counts if 1 < count <= most):
        size = steps * count * (count * problem.switches // 2 + 50) + 3 * problem.values.nbytes
        size += working_bytes(indices, problem.model)
        starts, label = range(_STARTS_PER_REGIME * count), f"fitting {count} regimes"
        found = job.map(partial(_from_start, problem, count), starts, label=label, task_bytes=size)
        loss, path = min(found, key=lambda fit: fit[0])
        if math.isfinite(loss):
            (fits[count],) = job.map(partial(_pruned, problem, undivided, loss), [path])
    return fits


def _shortest(fits: dict[int, _Fit]) -> _Fit:
    return min(fits.values(), key=lambda fit: fit[0])


def _crossings(path: Path, count: int = 1) -> NDArray[np.intp]:
    """How often each regime is entered or left."""
    changes = np.flatnonzero(np.diff(path))
    return np.bincount(np.append(path[changes], path[changes + 1]), minlength=count)


def assign_rows(cost: Floats, switches: int, price: float = 0.0) -> Path:
    """The cheapest path found on which no regime is entered or left more than `switches` times.

    Each switch costs `price`. The total number allowed is imposed exactly, which settles two
    regimes. With more, a regime that takes over its share pays a rising toll.
    """
    count = cost.shape[1]
    tolls, rise = np.full(count, price / 2), float(np.ptp(cost, axis=1).mean()) / 4
    for _ in range(_MOST_TOLL_RISES):
        path = cheapest_path(cost, count * switches // 2, tolls)
        crossings = _crossings(path, count)
        if crossings.max() <= switches:
            return path
        tolls = np.where(crossings > switches, 1.5 * tolls + rise, tolls)
    return cheapest_path(cost, switches, np.full(count, price / 2))


def _from_start(problem: _Problem, count: int, start: int) -> _Fit:
    """Alternate from one random start."""
    rng, steps = np.random.default_rng([problem.seed, count, start]), len(problem.rows)
    least = fewest_rows(problem.model, problem.values.shape[1])
    # Regimes start from windows of a random length. Halves of the record would not do: each would
    # mix all the true regimes in like shares, and so give the same network.
    shortest = max(least, steps // (count * problem.switches + 1))
    length = int(shortest * (steps // count / shortest) ** rng.random())
    offsets = np.sort(rng.integers(steps - count * length + 1, size=count))
    offsets += length * np.arange(count)
    return _alternate(problem, [problem.rows[offset : offset + length] for offset in offsets], 0.0)


def _pruned(problem: _Problem, undivided: float, loss: float, path: Path) -> _Fit:
    """The description length and the path, without the switches that do not pay for themselves.

    Least squares spends every switch that it is allowed, the spare ones on noise. Where no division
    beats the `undivided` record, none pays, and the least-squares path stands.
    """
    variance = loss / (len(path) * problem.values.shape[1])
    price = 2 * variance * math.log(len(path) / np.count_nonzero(np.diff(path)))
    members = [problem.rows[path == regime] for regime in range(path.max() + 1)]
    cost, sparing = _alternate(problem, members, price)
    length = _description_length(problem, path)
    shorter = _description_length(problem, sparing) if math.isfinite(cost) else math.inf
    return (shorter, sparing) if shorter < min(length, undivided) else (length, path)


def _alternate(problem: _Problem, members: list[RowNumbers], price: float) -> _Fit:
    """Fit networks to each regime's rows and reassign the rows, in turn, until nothing changes.

    Returns the least cost reached and its path; inf if a regime was always left with too few rows.
    """
    model, count, indices = problem.model, len(members), problem.values.shape[1]
    slots = np.full((count, indices, min(model.max_parents, indices * model.max_lag)), EMPTY)
    best: _Fit = math.inf, np.zeros(len(problem.rows), np.int64)
    seen = set()
    for _ in range(_MOST_ALTERNATIONS):
        cost = np.column_stack(
            [_errors(problem, *pair) for pair in zip(members, slots, strict=True)]
        )
        path = assign_rows(cost, problem.switches, price)
        members = [problem.rows[path == regime] for regime in range(count)]
        if min(map(len, members)) < fewest_rows(model, indices):
            break
        total = cost[np.arange(len(path)), path].sum() + price * np.count_nonzero(np.diff(path))
        best = min(best, (total, path), key=lambda fit: fit[0])
        if path.tobytes() in seen:
            break
        seen.add(path.tobytes())
    return best


def _errors(problem: _Problem, members: RowNumbers, slots: NDArray[np.int64]) -> Floats:
    """Fit a regime's most probable network, from and into `slots`; its squared error by row."""
    data = moments(problem.values, members, problem.model)
    errors = np.zeros(len(problem.rows))
    for child in range(len(slots)):
        fit = best_set(data, child, slots[child])
        slots[child] = fit.slots
        beta = by_candidate(fit, fit.table[SLOT:, fit.beta], len(data.gram))
        parent, lag = np.divmod(np.flatnonzero(beta), problem.model.max_lag)
        predicted = problem.values[problem.rows[:, None] - lag - 1, parent] @ beta[beta != 0]
        errors += (
            problem.values[problem.rows, child] - predicted - data.intercept(child, beta)
        ) ** 2
    return errors


def _description_length(problem: _Problem, path: Path) -> float:
    """-log p(series, path, parent sets), at the best sets. Every choice made is paid for."""
    count, changes = int(path.max()) + 1, int(np.count_nonzero(np.diff(path)))
    length = 0.0
    if count > 1:
        length = math.log(problem.switches * count // 2 + 1) + _log_choose(len(path) - 1, changes)
        length += changes * math.log(count - 1)
    for regime in range(count):
        data = moments(problem.values, problem.rows[path == regime], problem.model)
        length += sum(_child_length(data, child) for child in range(len(data.cross)))
    return length


def _child_length(data: Moments, child: int) -> float:
    """With every number of parents equally likely, and then every set of that size."""
    candidates = len(data.gram)
    fit = best_set(data, child, np.full(data.slots, EMPTY), math.log(max(1, candidates / 3)))
    naming = math.log(data.slots + 1) + _log_choose(candidates, int(fit.state[SIZE]))
    return float(naming - fit.state[SCORE] - data.empty_score(child))


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)

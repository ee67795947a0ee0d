"""Dividing the rows among regimes that each have their own network."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.dbn.design import Rows, fewest_rows
from climens.dbn.moments import Moments, moments
from climens.dbn.settings import Model
from climens.dbn.summary import best_set, by_candidate
from climens.kernels.dbn_path import cheapest_path
from climens.kernels.dbn_score import EMPTY, SCORE, SIZE, SLOT, Floats
from climens.runtime.errors import InputError
from climens.runtime.messages import notice
from climens.runtime.run import Run

Path = NDArray[np.int64]
ROWS_PER_SWITCH = 60  # when --switches is not given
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
    rows: Rows
    model: Model
    switches: int
    seed: int


def find_regimes(
    values: Floats,
    rows: Rows,
    model: Model,
    counts: range,
    switches: int | None,
    seed: int,
    run: Run,
) -> Regimes:
    """Fit each number of regimes in `counts` to `rows` of `values` (step, index); keep the best."""
    if switches is None:
        switches = min(100, max(2, len(rows) // ROWS_PER_SWITCH))
        notice(f"each regime may be entered or left {switches} times (see --switches)")
    problem = _Problem(values, rows, model, min(switches, len(rows) - 1), seed)
    least = fewest_rows(model, values.shape[1])
    paths = {}
    for count in counts:
        starts = range(_STARTS_PER_REGIME * count if count > 1 else 1)
        size = len(rows) * count * (count * problem.switches // 2 + 50) + 3 * values.nbytes
        size += 40 * (values.shape[1] * (model.max_lag + 1)) ** 2
        if count * least <= len(rows):
            task = partial(_alternate, problem, count)
            fits = run.map(
                task, starts, label=f"fitting {count} regimes" * (count > 1), task_bytes=size
            )
            loss, path = min(fits, key=lambda fit: fit[0])
            if math.isfinite(loss):
                paths[count] = path
    if not paths:
        raise InputError(
            f"found no way to divide {len(rows)} rows among {counts[0]} regimes of {least} rows or "
            f"more, with --switches {switches}. Lower --regimes, or raise --switches"
        )
    lengths = dict(
        zip(paths, run.map(partial(_description_length, problem), paths.values()), strict=True)
    )
    best = paths[min(lengths, key=lambda count: lengths[count])]
    first_seen = np.unique(best, return_index=True)[1]
    criterion = {count: lengths.get(count, math.nan) for count in counts}
    return Regimes(first_seen.argsort().argsort()[best], switches, criterion)


def assign_rows(cost: Floats, switches: int) -> Path:
    """The cheapest path found on which no regime is entered or left more than `switches` times.

    The total that this allows is imposed exactly, which settles two regimes. With more, a regime
    that takes over its share pays a rising toll.
    """
    count = cost.shape[1]
    tolls, rise = np.zeros(count), float(np.ptp(cost, axis=1).mean()) / 4
    for _ in range(_MOST_TOLL_RISES):
        path = cheapest_path(cost, count * switches // 2, tolls)
        changes = np.flatnonzero(np.diff(path))
        crossings = np.bincount(np.append(path[changes], path[changes + 1]), minlength=count)
        if crossings.max() <= switches:
            return path
        tolls = np.where(crossings > switches, 1.5 * tolls + rise, tolls)
    return cheapest_path(cost, switches, np.zeros(count))


def _alternate(problem: _Problem, count: int, start: int) -> tuple[float, Path]:
    """From one random start, the least squared error reached and its path; inf if none is valid."""
    rng = np.random.default_rng([problem.seed, count, start])
    steps, indices = len(problem.rows), problem.values.shape[1]
    least = fewest_rows(problem.model, indices)
    # Regimes start from windows of a random length. Halves of the record would not do: each would
    # mix all the true regimes in like shares, and so give the same network.
    shortest = max(least, min(steps // count, steps // (count * problem.switches + 1)))
    length = int(shortest * (steps // count / shortest) ** rng.random())
    offsets = np.sort(rng.integers(steps - count * length + 1, size=count)) + length * np.arange(
        count
    )
    members = [problem.rows[offset : offset + length] for offset in offsets]
    slots = np.full(
        (count, indices, min(problem.model.max_parents, indices * problem.model.max_lag)), EMPTY
    )
    best: tuple[float, Path] = math.inf, np.zeros(steps, np.int64)
    seen = set()
    for _ in range(_MOST_ALTERNATIONS):
        cost = np.column_stack(
            [_errors(problem, *pair) for pair in zip(members, slots, strict=True)]
        )
        path = assign_rows(cost, problem.switches)
        sizes = np.bincount(path, minlength=count)
        if sizes.min() >= least:
            best = min(best, (cost[np.arange(steps), path].sum(), path), key=lambda fit: fit[0])
        if sizes.min() < least or path.tobytes() in seen:
            break
        seen.add(path.tobytes())
        members = [problem.rows[path == regime] for regime in range(count)]
    return best


def _errors(problem: _Problem, members: Rows, slots: NDArray[np.int64]) -> Floats:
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

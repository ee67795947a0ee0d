"""Running every child's chains, in rounds, until they are long enough."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from climens.dbn import diagnostics
from climens.dbn.chains import (
    History,
    extended,
    first_history,
    history_bytes,
    next_stretches,
    run_stretch,
    tempered,
)
from climens.dbn.moments import Moments
from climens.dbn.resume import Progress
from climens.dbn.settings import MOST_STEPS, Sampling
from climens.dbn.summary import Summary, summarise
from climens.kernels.dbn_score import EMPTY
from climens.runtime.errors import ClimensError
from climens.runtime.job import Job, spans
from climens.runtime.messages import progress

# A standard error from 32 batches is itself uncertain. Judging its 95% upper bound keeps a run from
# stopping on a luckily low estimate.
_ERROR_BOUND = 1.27
_MARGIN = 1.15  # on the steps foreseen, which saves rounds
_GIBBS_SHARE = 0.01  # of MOST_STEPS that a run may take by itself, since its steps are sweeps
# Tempering frees chains that are stuck, but costs more than it saves where they are merely slow.
_SWEEPS_BEFORE_TEMPERING = 8192
_LONGEST_BURN_IN = 30_000  # sweeps
_COPIES = 4  # of a history that exist at once, while it is extended, saved or summarised


class NotConverged(ClimensError):
    """The chains of a child do not agree, or are not precise enough."""


def sample_network(
    data: Moments, names: Sequence[str], sampling: Sampling, job: Job, state: Progress, label: str
) -> list[Summary]:
    """The summary of each child, carrying on from `state` and keeping it up to date."""
    size = _COPIES * history_bytes(data, sampling)
    job.require(2 * size, "keeping the draws of one index (see --chains, --steps and --thin)")
    for group in spans(len(names), job.memory // 2 // size):
        children = [child for child in range(len(names))[group] if child not in state.summaries]
        for child in set(children) - state.histories.keys():
            state.histories[child] = first_history(child, data, sampling)
        wanted = dict.fromkeys(children, 1.0)
        while wanted:
            for child in wanted:
                plan = _plan(state.histories[child], data, sampling, f"{names[child]} in {label}")
                state.histories[child], wanted[child] = plan
            wanted = {child: steps for child, steps in wanted.items() if steps}
            _run_round(wanted, data, sampling, job, state)
            progress(label, *_share_done(state, wanted, len(names)))
        finished = [(child, state.histories[child]) for child in children]
        summaries = job.map(partial(summarise, data), finished, task_bytes=size // 2)
        for child, summary in zip(children, summaries, strict=True):
            state.summaries[child] = summary
            del state.histories[child]
    progress(label, 100, 100)
    return [state.summaries[child] for child in range(len(names))]


def _run_round(
    wanted: dict[int, float], data: Moments, sampling: Sampling, job: Job, state: Progress
) -> None:
    work = [
        next_stretches(child, state.histories[child], steps, data, sampling)
        for child, steps in wanted.items()
    ]
    outcomes = job.map(
        partial(run_stretch, data, sampling),
        [stretch for stretches in work for stretch in stretches],
        task_bytes=history_bytes(data, sampling) // sampling.chains,
    )
    for child, stretches in zip(wanted, work, strict=True):
        results = list(islice(outcomes, sampling.chains))
        state.histories[child] = extended(state.histories[child], stretches[0], results, sampling)
        state.changed()
    next(outcomes, None)  # lets the map release its threads


def _plan(history: History, data: Moments, sampling: Sampling, name: str) -> tuple[History, float]:
    """The history to go on from, and the steps that each chain should reach; 0 if it is done."""
    if history.steps < (sampling.steps or 1):
        return history, sampling.steps or 1
    error = diagnostics.edge_estimates(history)[1].max()
    r_hat = diagnostics.r_hat(history).max()
    bound, do_agree = (
        error * (1 if sampling.steps else _ERROR_BOUND),
        r_hat <= diagnostics.LARGEST_R_HAT,
    )
    if bound < sampling.target and do_agree:
        return history, 0
    growth = max(
        (bound / sampling.target) ** 2, (r_hat**2 - 1) / (diagnostics.LARGEST_R_HAT**2 - 1)
    )
    wanted, most = history.steps * growth * _MARGIN, float(MOST_STEPS)
    if sampling.sampler == "gibbs" and not sampling.steps:
        most *= _GIBBS_SHARE / history.rungs
        if not do_agree and history.rungs == 1 and history.steps < _SWEEPS_BEFORE_TEMPERING:
            return history, min(wanted, _SWEEPS_BEFORE_TEMPERING)
        if not do_agree and (history.rungs == 1 or history.steps < _LONGEST_BURN_IN):
            return tempered(history, data), 1
    if not sampling.steps and wanted <= most:
        return history, float(wanted)
    goal = f" (expected under {sampling.target:g})" if np.isfinite(sampling.target) else ""
    if sampling.steps:
        remedy = "Raise --steps, or leave it out so that the run stops by itself"
    else:
        other = "use --sampler gibbs"
        if sampling.sampler == "gibbs":
            other = "drop nearly identical series"
            if (history.slots[:, 0] != EMPTY).all():
                other = "raise --max-parents, which every chain has reached"
        remedy = f"It would take some {wanted:.0e} steps; {other}"
        remedy += ", or raise --precision" if do_agree else ""
    raise NotConverged(
        f"the chains for {name} have not converged after {history.steps:,} steps each: R-hat is "
        f"{r_hat:.3f} (expected {diagnostics.LARGEST_R_HAT} at most) and the largest Monte Carlo "
        f"error is {error:.2g}{goal}. No posterior was written. {remedy}"
    )


def _share_done(state: Progress, wanted: dict[int, float], children: int) -> tuple[int, int]:
    """An estimate in percent, below 100."""
    shares = [
        min(1, history.steps / wanted[child]) * (wanted[child] > 1) if child in wanted else 1
        for child, history in state.histories.items()
    ]
    return min(99, int(100 * (len(state.summaries) + sum(shares)) / children)), 100

"""Running every child's chains, in rounds, until they are long enough."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from climens.dbn import diagnostics
from climens.dbn.chains import History, extended, history_bytes, next_stretches, run_stretch
from climens.dbn.moments import Moments
from climens.dbn.resume import Progress
from climens.dbn.settings import MOST_STEPS, Sampling
from climens.dbn.summary import Summary, summarise
from climens.runtime.errors import ClimensError
from climens.runtime.messages import progress
from climens.runtime.run import Run, spans

# A standard error from 32 batches is itself uncertain. Judging its 95% upper bound keeps a run from
# stopping on a luckily low estimate.
_ERROR_BOUND = 1.27
_MARGIN = 1.15  # on the steps foreseen, which saves rounds
_GIBBS_SHARE = 0.02  # of MOST_STEPS that a run may take by itself, since its steps are sweeps
_COPIES = 4  # of a history that exist at once, while it is extended, saved or summarised


class NotConverged(ClimensError):
    """The chains of a child do not agree, or are not precise enough."""


def sample_network(
    data: Moments, names: Sequence[str], sampling: Sampling, run: Run, state: Progress, label: str
) -> list[Summary]:
    """The summary of each child, carrying on from `state` and keeping it up to date."""
    size = _COPIES * history_bytes(data, sampling)
    run.require(2 * size, "keeping the draws of one index (see --chains, --steps and --thin)")
    for group in spans(len(names), run.memory // 2 // size):
        children = [child for child in range(len(names))[group] if child not in state.summaries]
        while wanted := {
            child: steps
            for child in children
            if (steps := _steps_wanted(state.histories.get(child), sampling, names[child], label))
        }:
            _run_round(wanted, data, sampling, run, state)
            progress(label, *_share_done(state, wanted, len(names)))
        finished = [(child, state.histories[child]) for child in children]
        summaries = run.map(partial(summarise, data), finished, task_bytes=size // 2)
        for child, summary in zip(children, summaries, strict=True):
            state.summaries[child] = summary
            del state.histories[child]
    progress(label, 100, 100)
    return [state.summaries[child] for child in range(len(names))]


def _run_round(
    wanted: dict[int, float], data: Moments, sampling: Sampling, run: Run, state: Progress
) -> None:
    work = [
        next_stretches(child, state.histories.get(child), steps, data, sampling)
        for child, steps in wanted.items()
    ]
    outcomes = run.map(
        partial(run_stretch, data, sampling),
        [stretch for stretches in work for stretch in stretches],
        task_bytes=history_bytes(data, sampling) // sampling.chains,
    )
    for child, stretches in zip(wanted, work, strict=True):
        results = list(islice(outcomes, sampling.chains))
        state.histories[child] = extended(
            state.histories.get(child), stretches[0], results, sampling
        )
        state.changed()
    next(outcomes, None)  # lets the map release its threads


def _steps_wanted(history: History | None, sampling: Sampling, name: str, label: str) -> float:
    """How many steps each chain of a child should have in all; 0 once it has enough."""
    if history is None or history.steps < (sampling.steps or 0):
        return sampling.steps or 1
    error = diagnostics.edge_estimates(history)[1].max()
    r_hat = diagnostics.r_hat(history).max()
    bound = error * (1 if sampling.steps else _ERROR_BOUND)
    if bound < sampling.target and r_hat <= diagnostics.LARGEST_R_HAT:
        return 0
    growth = max(
        (bound / sampling.target) ** 2, (r_hat**2 - 1) / (diagnostics.LARGEST_R_HAT**2 - 1)
    )
    wanted = history.steps * growth * _MARGIN
    most = MOST_STEPS * (_GIBBS_SHARE if sampling.sampler == "gibbs" else 1)
    if not sampling.steps and wanted <= most:
        return float(wanted)
    goal = f" (expected under {sampling.target:g})" if np.isfinite(sampling.target) else ""
    remedy = (
        "Raise --steps, or leave it out so that the run stops by itself"
        if sampling.steps
        else f"That would take some {wanted:.0e} steps; raise --precision or --chains, drop nearly "
        "identical series, or fix the length with --steps"
    )
    raise NotConverged(
        f"{label}: the chains for {name} have not converged after {history.steps:,} steps each: "
        f"R-hat is {r_hat:.3f} (expected {diagnostics.LARGEST_R_HAT} at most) and the largest "
        f"Monte Carlo error is {error:.2g}{goal}. No posterior was written. {remedy}"
    )


def _share_done(state: Progress, wanted: dict[int, float], children: int) -> tuple[int, int]:
    """An estimate in percent, below 100."""
    shares = [
        min(1, history.steps / wanted[child]) * (wanted[child] > 1) if child in wanted else 1
        for child, history in state.histories.items()
    ]
    return min(99, int(100 * (len(state.summaries) + sum(shares)) / children)), 100

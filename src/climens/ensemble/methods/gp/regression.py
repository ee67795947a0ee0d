"""Gaussian process regression with one covariance for all cells, from two T x T matrices."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.contract import Parameters, Stored
from climens.ensemble.methods.gp.covariances import Covariance, Matrix, Similarity
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import warning

SCOUTING_STEPS = 200
"""Starting points are first tried on at most this many steps, where a trial is nearly free."""
STORED = {
    "negative_log_likelihood": Stored("negative log likelihood per cell"),
    "training_products": Stored("mean product of the inputs at two training steps"),
}
_MATRICES = 12  # of T x T, alive during one evaluation


def optimiser_bytes(steps: int) -> int:
    """The memory of one descent."""
    return _MATRICES * 8 * steps**2


def _invert_lower(lower: Matrix) -> Matrix:
    """By halves, in matrix products. Unlike scipy's LAPACK wrappers, numpy releases the GIL."""
    half = len(lower) // 2
    if half < 32:
        return np.asarray(np.linalg.inv(lower), np.float64)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _invert_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _invert_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


def whiten(k: Matrix, noise: float, design: Matrix | None = None) -> tuple[Matrix, float]:
    """W with W'W the inverse of A = K + noise I, and the log determinant of A.

    With a `design` (orthonormal columns) that was regressed out of the targets, both are taken
    within the space that is left. This is restricted maximum likelihood.
    """
    a = k.copy()
    a.flat[:: len(a) + 1] += noise
    if design is not None:
        level = float(a.diagonal().mean() - a.mean()) + noise
        half = a @ design
        half -= design @ (design.T @ half + level * np.eye(design.shape[1])) / 2
        a -= (outer := half @ design.T) + outer.T
    lower = np.asarray(np.linalg.cholesky(a), np.float64)
    root, logdet = _invert_lower(lower), 2 * float(np.log(lower.diagonal()).sum())
    if design is not None:
        root -= root @ design @ design.T
        logdet -= design.shape[1] * np.log(level)
    return root, logdet


@dataclass(frozen=True, eq=False)
class Problem:
    """`scatter` is R R' / d for the targets R, whose inputs have the similarity `inputs`."""

    covariance: Covariance
    inputs: Similarity
    scatter: Matrix
    design: Matrix | None = None

    def objective(self, logs: Matrix) -> tuple[float, Matrix]:
        """The negative log likelihood per cell, and its gradient, at the parameters' logs."""
        first, second, noise = np.exp(logs).tolist()
        matrices = self.covariance.matrices(self.inputs, first, second)
        root, logdet = whiten(matrices[0], noise, self.design)
        precision = root.T @ root
        explained = precision @ self.scatter
        value = (np.trace(explained) + logdet + np.log(2 * np.pi)) / 2
        precision -= explained @ precision
        slopes = [np.vdot(precision, matrices[1]), np.vdot(precision, matrices[2])]
        return float(value), np.array([*slopes, noise * np.trace(precision)]) / 2

    def on(self, steps: NDArray[np.intp]) -> Problem:
        """The problem on some of the steps."""
        scatter, design = self.scatter[np.ix_(steps, steps)], self.design
        if design is not None:
            vectors, sizes, _ = np.linalg.svd(design[steps], full_matrices=False)
            design = vectors[:, sizes > 1e-8]
        return replace(self, inputs=self.inputs.among(steps), scatter=scatter, design=design)


class Optimum(NamedTuple):
    """Where one run of the optimiser ended."""

    value: float
    logs: Matrix
    evaluations: int
    converged: bool


def _descend(problem: Problem, bounds: Matrix, start: Matrix) -> Optimum:
    from scipy.optimize import minimize

    steps = len(problem.scatter)
    best: list[Any] = [np.inf, start]
    # Scaled so that the likelihood curves about equally in each: this halves the evaluations.
    scale = np.array([*problem.covariance.stiffness, 0.3])

    def per_step(scaled: Matrix) -> tuple[float, Matrix]:
        logs = scaled / scale
        try:
            value, gradient = problem.objective(logs)
        except np.linalg.LinAlgError:  # the noise is lost in K's rounding: turn back
            away = scaled - best[1] * scale
            return min(best[0] / steps, 1e10) + 1 + float(away @ away), 2 * away
        if value < best[0]:
            best[:] = value, logs.copy()
        return value / steps, gradient / steps / scale

    options = {"ftol": 1e-8, "gtol": 1e-5, "maxfun": 300}
    limits = bounds * scale[:, None]  # with bounds, the method is L-BFGS-B
    result = minimize(per_step, start * scale, jac=True, bounds=limits, options=options)
    # A line search that fails where the slope is nil has only met the rounding of the likelihood.
    converged = result.success or np.abs(result.jac).max() < 1e-3
    return Optimum(best[0], best[1], result.nfev, bool(converged))


def optimise(
    problem: Problem, job: Job, is_futile: Callable[[Parameters], bool] | None = None
) -> Parameters:
    """The parameters of greatest likelihood, by L-BFGS on their logs from several starts.

    If `is_futile` holds for the best of the scouted starts, the costly finish is left out.
    """
    steps = len(problem.scatter)
    # Targets that never vary, as in a desert without rain, set no scale for the search.
    variance = max(float(problem.scatter.diagonal().mean()), 0) or 1.0
    starts, bounds = problem.covariance.search(problem.inputs, variance)
    starts = np.log(np.column_stack([starts, np.full(len(starts), variance / 5)]))
    bounds = np.log(np.vstack([bounds, [variance * 1e-7, variance * 10]]))
    evaluations = 0
    if steps > 1.25 * SCOUTING_STEPS:
        scout = partial(_descend, problem.on(_scouting_steps(steps, problem)), bounds)
        ends = sorted(job.map(scout, starts), key=lambda end: end.value)
        evaluations = sum(end.evaluations for end in ends)
        if is_futile and np.isfinite(ends[0].value):
            with suppress(np.linalg.LinAlgError):
                scouted = ends[0]._replace(value=problem.objective(ends[0].logs)[0])
                found = _report(problem, scouted, evaluations + 1, "not needed")
                if is_futile(found):
                    return found
        # Ends of equal likelihood lie in one valley. Another valley may win on all the steps.
        others = [end for end in ends if 1e-4 < (end.value - ends[0].value) / SCOUTING_STEPS < 0.02]
        starts = np.array([end.logs for end in [ends[0], *others[:1]]])
    descend = partial(_descend, problem, bounds)
    ends = list(job.map(descend, starts, label="optimising", task_bytes=optimiser_bytes(steps)))
    best = min(ends, key=lambda end: end.value)
    if not np.isfinite(best.value):
        raise InputError(
            "the likelihood is undefined: the members or the observations do not vary in time. "
            "Check the variable, or use another --method"
        )
    evaluations += sum(end.evaluations for end in ends)
    if not best.converged:
        warning("the optimiser did not converge; the best values that it found are used")
    return _report(problem, best, evaluations, "converged" if best.converged else "not converged")


def _report(problem: Problem, best: Optimum, evaluations: int, outcome: str) -> Parameters:
    names = (*problem.covariance.names, "noise_variance")
    return {
        **dict(zip(names, np.exp(best.logs).tolist(), strict=True)),
        "negative_log_likelihood": best.value,
        "optimiser_evaluations": evaluations,
        "optimiser_outcome": outcome,
    }


def _scouting_steps(steps: int, problem: Problem) -> NDArray[np.intp]:
    if problem.design is not None:  # neighbours share the design's columns, so fewer are lost
        return np.arange(steps - SCOUTING_STEPS, steps)
    return np.sort(np.random.default_rng(0).permutation(steps)[:SCOUTING_STEPS])


class Regression(NamedTuple):
    """The predictive mean is `weights @ targets`. `variance`, by step, includes the noise."""

    weights: Matrix
    variance: Matrix
    precision: Matrix


def regress(
    covariance: Covariance,
    parameters: Parameters,
    training: Similarity,
    cross: Similarity,
    design: Matrix | None = None,
) -> Regression:
    """Predict at the inputs on the left of `cross`.

    With a `design` the targets have no mean, and the prediction is of the departure from it.
    """
    first, second = (float(parameters[name]) for name in covariance.names)
    noise = float(parameters["noise_variance"])
    k = covariance.matrices(training, first, second)[0]
    between = covariance.matrices(cross, first, second)[0]
    own = covariance.diagonal(cross.left, first, second)
    if design is not None:
        own += k.mean() - 2 * between.mean(axis=1)
        between = between - k.mean(axis=0)
    root, _ = whiten(k, noise, design)
    whitened = between @ root.T
    variance = np.maximum(own - np.vecdot(whitened, whitened), 0) + noise
    return Regression(whitened @ root, variance, root.T @ root)

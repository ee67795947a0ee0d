"""A warning for a projected change that no member supports."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import area_weights
from climens.cf.grids import Cells
from climens.ensemble.member_changes import SPAN_YEARS
from climens.ensemble.methods.contract import Predictor, ProjectionInputs
from climens.fields.staging import gather
from climens.runtime.job import Job
from climens.runtime.messages import warning

_RUNS, _RUN_CELLS = 4, 64  # a larger grid is judged on runs of neighbouring cells


def check_member_range(
    name: str, units: str, predictor: Predictor, inputs: ProjectionInputs, cells: Cells, job: Job
) -> None:
    """Compare the area-mean change to the last years of the projection with the members' own."""
    steps, trained = inputs.steps, inputs.training.cycle.steps
    last = (steps.keys > trained.keys[-1]) & (steps.years > steps.years[-1] - SPAN_YEARS)
    if not last.any() or not cells.size:
        return
    cell_bytes = 2 * predictor.cell_bytes
    most = max(1, min(_RUN_CELLS, job.block_bytes // cell_bytes))
    parts = np.array_split(cells, min(_RUNS, cells.size))
    runs = [part[max(0, (part.size - most) // 2) :][:most] for part in parts]
    task = partial(_mean_changes, predictor, inputs, last)
    found = np.hstack(list(job.map(task, runs, task_bytes=most * cell_bytes)))
    members = found[2:][~np.isnan(found[2:]).all(axis=1)]
    found = np.vstack([found[:2], members])
    shared = ~np.isnan(found).any(axis=0)
    areas = area_weights(inputs.training.obs.grid)[np.concatenate(runs)][shared]
    if not members.size or not areas.any():
        return
    change, variance, *modelled = np.average(found[:, shared], axis=1, weights=areas)
    low, high = min(modelled), max(modelled)
    margin = 2 * np.sqrt(variance / last.sum())  # the standard error of the period's mean
    if not low - margin <= change <= high + margin:
        warning(
            f"{name} projects a mean change of {change:+.3g} {units} from the training period to "
            f"{steps[last]}, outside the members' range of {low:+.3g} to {high:+.3g}. This method "
            "does not carry the members' change forward. Use the default method to project"
        )


def _mean_changes(
    predictor: Predictor,
    inputs: ProjectionInputs,
    last: NDArray[np.bool_],
    cells: Cells,
) -> NDArray[np.float64]:
    """Means (rows, cells) over the `last` steps: the change, its variance, and each member's."""
    cycle, forecast = inputs.training.cycle, predictor(cells)
    observed = cycle.climatology(cycle.clean(gather(inputs.training.obs, cells)).values)
    rows = [forecast.mean - observed[cycle.phases_of(inputs.steps)], np.square(forecast.sd)]
    means = [row[last].mean(axis=0) for row in rows]
    if changes := forecast.changes():
        bounds = inputs.training.distribution
        # A model cannot melt more ice here than was observed.
        tables = changes.changes(changes.ensemble.block(cells), observed).clip(
            bounds.lower - observed, bounds.upper - observed
        )
        means += [changes.at_steps(table)[last].mean(axis=0) for table in tables]
    return np.array(means, np.float64)

"""The slow change that each member should have, if the members are to agree with a fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.change.scenarios import default_method
from climens.ensemble.fit_file import StoredFit
from climens.ensemble.given_members import matching_members
from climens.ensemble.methods.contract import Training
from climens.ensemble.methods.default import forced
from climens.ensemble.methods.default.blocks import KnotPositions
from climens.ensemble.methods.default.method import smoothings_at_knots
from climens.ensemble.methods.default.reduced import reduce_members
from climens.ensemble.project import projection_inputs
from climens.fields.field import Field
from climens.fields.staging import gather
from climens.runtime.job import Job
from climens.training.staged import Values


@dataclass(frozen=True, eq=False)
class ConstrainedChange:
    """Gives a member's change in any cells of the fit's grid. It pickles."""

    training: Training
    change: forced.ForcedChange
    positions: KnotPositions

    @property
    def is_ratio(self) -> bool:
        """Whether the change is a factor on the climatology, and not a difference from it."""
        return self.change.is_proportional

    @property
    def cell_bytes(self) -> int:
        """The memory that each cell of a call needs."""
        steps = len(self.training.cycle.steps) + 3 * self.positions.phase.size
        return self.change.cell_bytes + 4 * steps

    def __call__(self, name: str, cells: Cells) -> Values:
        """(steps, cells): the change from the training climatology; NaN where there is none.

        It is the fit's forced change, plus the named member's departure from the members' mean.
        Departures shrink where the members spread more than the change's error does. Any other
        name gets the forced change alone.
        """
        cycle, names = self.training.cycle, [member.name for member in self.training.members]
        values, valid, _ = cycle.clean(gather(self.training.obs, cells))
        climatology = cycle.climatology(values)
        table = np.empty((self.positions.knots.size, *climatology.shape), np.float32)
        for part, block in self.change.parts(cells, climatology):
            table[..., part] = block.best
            if name in names:
                table[..., part] += self._departures(block)[:, names.index(name)]
        table[..., ~valid] = np.nan
        if not self.is_ratio:
            return self.positions.extrapolate(table)
        table /= np.where(climatology > 0, climatology, np.inf)
        return np.maximum(1 + self.positions.extrapolate(table), 0)

    def _departures(self, block: forced.ForcedBlock) -> Values:
        """(times, runs, phases, cells)"""
        lasts = (self.change.share > 0)[..., None, None]
        departure = (block.runs - block.runs.mean(axis=1, keepdims=True, where=lasts)) * lasts
        spread = np.square(departure).mean(axis=1, where=lasts)
        squares, no_weather = np.square(block.errors).sum(axis=1), np.zeros(1, np.float32)
        error = forced.error_variance(squares, block.best, no_weather, block.families[:, None])
        return np.asarray(departure * np.sqrt(error / np.maximum(spread, error + 1e-30))[:, None])


def constrained_change(
    fit: StoredFit, members: Sequence[Field], steps: Timeline, job: Job
) -> ConstrainedChange:
    """The change at some of the fit's kind of `steps`, until the job's scope ends.

    A fit holds no scenario, so `members` must include its own. They may have shorter steps.
    """
    method = default_method(fit)
    inputs = projection_inputs(fit, matching_members(fit, members), steps, job)
    training = inputs.training
    common, how = smoothings_at_knots(inputs.members, training.cycle, inputs.steps)
    reduced = reduce_members([member.whole for member in inputs.members], how, job)
    comparison = method.comparison(fit.parameters, training, job)
    change = forced.forced_change(reduced, comparison, training, None)
    return ConstrainedChange(training, change, common.place(inputs.steps))

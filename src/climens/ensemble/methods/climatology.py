"""The observed mean and spread of each time of year: the rival that projects no change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from climens.cf.grids import Cells
from climens.ensemble.methods.contract import (
    Forecast,
    Method,
    Parameters,
    Predictor,
    ProjectionInputs,
)
from climens.fields.staging import gather
from climens.runtime.job import Job
from climens.runtime.messages import notice


class Climatology(Method[None, None]):
    """It ignores the members."""

    member_steps = "none"
    interpolates = False
    needs_every_member = False

    def review(self, parameters: Parameters, members: Sequence[str]) -> None:
        notice("climatology ignores the members, and projects no change at all")

    def predictor(self, inputs: ProjectionInputs, prepared: Iterable[None], job: Job) -> Predictor:
        return _ClimatologyPredictor(inputs)


@dataclass(frozen=True, eq=False)
class _ClimatologyPredictor:
    inputs: ProjectionInputs

    @property
    def cell_bytes(self) -> int:
        return 12 * self.inputs.training.obs.shape[0] + 8 * len(self.inputs.steps)

    def __call__(self, cells: Cells) -> Forecast:
        training, cycle = self.inputs.training, self.inputs.training.cycle
        values, _, gaps = cycle.clean(gather(training.obs, cells))
        mean = cycle.climatology(values)
        sd = cycle.spread(values - mean[cycle.phase], gaps)
        mean, sd = training.distribution.clipped(mean, sd)
        phases = cycle.phases_of(self.inputs.steps)
        return Forecast(mean[phases], sd[phases])

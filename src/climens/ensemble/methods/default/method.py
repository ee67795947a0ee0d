"""The default method, as the commands see it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import ClassVar, NamedTuple

import numpy as np

from climens.cf.timeline import Timeline
from climens.ensemble.methods.contract import (
    Method,
    Parameters,
    Predictor,
    ProjectionInputs,
    Stored,
    Training,
)
from climens.ensemble.methods.default import findings, remainder, weights
from climens.ensemble.methods.default.blocks import Blocks
from climens.ensemble.methods.default.climates import Climates, climates_of
from climens.ensemble.methods.default.families import Declared, declared_families
from climens.ensemble.methods.default.forced import forced_change
from climens.ensemble.methods.default.predictor import DefaultPredictor
from climens.ensemble.methods.default.reduced import Reduced, reduce_members
from climens.ensemble.methods.default.shared import shared_signals, years_around
from climens.ensemble.methods.default.smoothing import Smoothing, common_blocks, smoothings
from climens.ensemble.methods.default.weather import design_of
from climens.ensemble.methods.default.weights import ModelComparison
from climens.ensemble.methods.gp import regression
from climens.ensemble.methods.gp.covariances import Network
from climens.ensemble.methods.gp.products import Products
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.staged import StagedMember, staged_by_steps


class PreparedRun(NamedTuple):
    """One run's change at the knots of the `common` blocks that the steps to project need."""

    reduced: Reduced
    common: Blocks
    weather_products: Products | None


@dataclass(frozen=True)
class DefaultMethod(Method[Products, PreparedRun]):
    """`depth` counts the layers of the weather's NNGP. `family` states which models are related."""

    depth: int = 10
    family: Declared = field(default_factory=dict)
    stored: ClassVar = {
        **regression.STORED,
        **weights.STORED,
        "nngp_skill": Stored("share of held-out weather variance that the NNGP explains"),
        "nngp_used": Stored("1 if the members share the observed weather, and so predict it"),
    }
    member_steps = "all"
    needs_every_member = False
    summarise = staticmethod(remainder.summarise)

    def __post_init__(self) -> None:
        Network(self.depth)  # refuses a depth out of range

    def fit_bytes(self, steps: int) -> int:
        """The memory that the weather's NNGP needs."""
        return regression.optimiser_bytes(steps)

    def fit(self, training: Training, summaries: Iterable[Products], job: Job) -> Parameters:
        """Compare the models with the observations, and test whether they share their weather."""
        comparison = self.compare(training, self.climates(training, job))
        return comparison.parameters() | remainder.learn(training, summaries, self.depth, job)

    def findings(self, parameters: Parameters, members: Sequence[str]) -> list[str]:
        """The families and their weights, and what the observations told."""
        if "member_family" not in parameters:  # format 1
            return []
        weather = findings.weather(parameters["nngp_skill"], bool(parameters["nngp_used"]))
        return [*findings.models(parameters, members), weather]

    def review(self, parameters: Parameters, members: Sequence[str]) -> None:
        """Warn if the range rests on a prior."""
        if not parameters["nngp_used"]:
            findings.warn_of_few(np.unique(parameters["member_family"]).size)

    @staticmethod
    def climates(training: Training, job: Job) -> Climates:
        """The training climates over the whole observed domain, whatever part is projected."""
        model = weights.model_numbers([member.model for member in training.members])[1]
        series, interpolation = [training.obs, *training.members], training.interpolation
        with job.scope():
            if training.domain:
                whole = [one.during(training.cycle.steps) for one in training.domain]
                series, interpolation = staged_by_steps(whole, job), [None] * model.size
            return climates_of(series[0], series[1:], model, interpolation, training.cycle, job)

    def compare(self, training: Training, climates: Climates) -> ModelComparison:
        """Find the families, and all that the weights are made from."""
        models = [member.model for member in training.members]
        declared = declared_families(self.family, [one.name for one in training.members], models)
        is_proportional = training.distribution.is_proportional
        return weights.compare_models(climates, models, declared, is_proportional)

    def comparison(self, parameters: Parameters, training: Training, job: Job) -> ModelComparison:
        """That of the fit. Where there is none, as in format 1, it is made from the data."""
        if "case_covariance" not in parameters:
            return self.compare(training, self.climates(training, job))
        return ModelComparison.stored(parameters, [member.model for member in training.members])

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterable[PreparedRun]:
        """Smooth each run, and if need be compare its weather ahead with that in training."""
        steps = members[0].projected.timeline
        common, how = smoothings_at_knots(members, cycle, steps)
        reduced = reduce_members([member.whole for member in members], how, job)
        products: Iterable[Products | None] = repeat(None)
        if parameters is None or parameters["nngp_used"]:
            products = remainder.cross_products(members, how, common.place(steps), job)
        return map(PreparedRun, reduced, repeat(common), products)

    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[PreparedRun], job: Job
    ) -> Predictor:
        """Make ready to project."""
        training, parameters, steps = inputs.training, inputs.parameters, inputs.steps
        reduced, cross = [], None
        for run in prepared:
            reduced.append(run.reduced)
            if run.weather_products and parameters["nngp_used"]:
                cross = cross + run.weather_products if cross else run.weather_products
        comparison, cycle = self.comparison(parameters, training, job), training.cycle
        nngp = remainder.predictable(cross, parameters, cycle, self.depth) if cross else None
        timelines = [member.whole.timeline for member in inputs.members]
        # Where the NNGP predicts the weather, what the runs share is part of that.
        signals = None if nngp else shared_signals(comparison, timelines, steps, cycle)
        change = forced_change(reduced, comparison, training, signals)
        positions = run.common.place(steps)
        return DefaultPredictor(training, steps, design_of(cycle), change, positions, nngp)


def smoothings_at_knots(
    members: Sequence[StagedMember], cycle: Cycle, steps: Timeline
) -> tuple[Blocks, list[Smoothing]]:
    """The blocks of all runs together, and each run's smoothing to the knots around `steps`."""
    timelines = [member.whole.timeline for member in members]
    common = common_blocks(timelines, cycle)
    knots = common.place(steps).knots
    picking = np.eye(common.knots.size, dtype=np.float32)[None, knots]
    needs = [common.steps[common.block == knot] for knot in knots]
    return common, smoothings(timelines, common, picking, needs, years_around(steps))

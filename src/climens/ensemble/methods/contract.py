"""What a projection method is, what it is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Distribution
from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.draws import Draw
from climens.ensemble.member_changes import MemberChanges
from climens.fields.field import Field
from climens.regridding.interpolator import Interpolator, make_interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.training.cycle import Cycle
from climens.training.interpolation import InterpolatedMembers, shared_interpolators
from climens.training.staged import StagedField, StagedMember, Values

type Parameters = dict[str, Any]
"""What was learned: numbers, text and arrays, all of which the fit file holds by name."""
PAPER = "Harris, Li and Sriver (2023), https://doi.org/10.1214/23-AOAS1768"


class Stored(NamedTuple):
    """How the fit file describes a parameter. Without `dims`, an array gets its own."""

    long_name: str
    dims: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Training:
    """The observations and the members, both at the training steps."""

    obs: StagedField
    observed: NDArray[np.bool_]
    """The observed cells that are not masked."""
    members: Sequence[StagedField]
    interpolation: Sequence[str | None]
    """How each member is brought to the observed grid; None leaves the choice open."""
    cycle: Cycle
    distribution: Distribution
    domain: Sequence[Field] = ()
    """The observations and the members, whole, if the above are cropped to a region."""

    def interpolators(self, valid: Iterable[NDArray[np.bool_]]) -> list[Interpolator]:
        """From the `valid` cells of each member to the observed grid."""
        grids = [member.grid for member in self.members]
        return shared_interpolators(grids, valid, self.obs.grid, self.interpolation)


@dataclass(frozen=True, eq=False)
class ProjectionInputs:
    """What a method was fitted to, what it learned, and the members at the `steps` to project."""

    training: Training
    parameters: Parameters
    members: Sequence[StagedMember]
    steps: Timeline

    def member_changes(self, members: InterpolatedMembers) -> MemberChanges:
        """The slow changes of members on the observed grid."""
        return MemberChanges(members, self.steps, self.training.distribution.is_proportional)

    @cached_property
    def nearby_changes(self) -> MemberChanges | None:
        """For a method that does not interpolate, and so may have members on other places."""
        members, interpolators, grid = [], [], self.training.obs.grid
        for member in self.members:
            valid = ~np.isnan(member.past.read(slice(0, 1))[0])
            with suppress(InputError):
                interpolators.append(make_interpolator(member.past.grid, valid, grid))
                members.append(member)
        nearby = InterpolatedMembers(members, interpolators, self.training.cycle)
        return self.member_changes(nearby) if members else None


class Forecast(NamedTuple):
    """A block of a projection, (steps, cells). Values in masked cells are of no account."""

    mean: Values
    sd: Values
    deviations: Callable[[Sequence[Draw]], Iterator[Values]] | None = None
    """Samples less the mean, if the method has its own way to draw them. For a bounded quantity
    they must be Gaussian (see `as_weather`)."""
    changes: Callable[[], MemberChanges | None] = lambda: None
    """Otherwise, gives the members whose disagreement the samples are to carry."""
    gaussian_sd: Values | None = None
    """That of the deviations, where the bounds have made `sd` smaller."""

    def within(self, distribution: Distribution, obs: Values | None = None) -> Forecast:
        """A Gaussian forecast, moved to where the distribution can follow it.

        With `obs` (steps, cells), what changes in proportion stays 0 in a cell where it always was.
        """
        if not distribution.is_bounded:
            return self
        mean, sd = distribution.restricted(self.mean, self.sd)
        if obs is not None and distribution.is_proportional:
            always_zero = ~(obs > 0).any(axis=0)
            mean[:, always_zero] = sd[:, always_zero] = 0
        return self._replace(mean=mean, sd=sd, gaussian_sd=self.sd)


class Predictor(Protocol):
    """Projects any cells of the observations' grid. It pickles, and threads may share it."""

    @property
    def cell_bytes(self) -> int:
        """The memory that each cell of a block needs."""

    def __call__(self, cells: Cells) -> Forecast:
        """The forecast for these cells."""


@dataclass(frozen=True)
class Method[Summary, Prepared](ABC):
    """A projection method. Its fields are its options, which the fit file keeps.

    `summarise` feeds `fit`, and `prepare` feeds `predictor`, with one item for each member. Those
    two see neither the observations nor the options, so the perfect-model experiment runs them
    once for all folds, and for all methods that share them.
    """

    stored: ClassVar[Mapping[str, Stored]] = {}
    member_steps: ClassVar[Literal["none", "training", "all"]] = "training"
    """What it needs of the members beside the steps to project, and so what the fit holds."""
    interpolates: ClassVar[bool] = True
    """Whether members are brought to the observations' grid."""
    least_years: ClassVar[int] = 2
    needs_every_member: ClassVar[bool] = True
    """If not, it goes on after a member has ended, whose `projected` values are then NaN."""
    can_leave_range: ClassVar[bool] = False
    """Whether its change may be unlike any member's, which `project` then checks."""
    references: ClassVar[str] = PAPER

    def fit_bytes(self, steps: int) -> int:
        """The memory that `fit` needs for so many training steps, beyond blocks of cells."""
        return 0

    @staticmethod
    def summarise(past: Sequence[StagedField], cycle: Cycle, job: Job) -> Iterable[Summary]:
        """What `fit` needs of each member at the training steps."""
        return ()

    def fit(self, training: Training, summaries: Iterable[Summary], job: Job) -> Parameters:
        """Learn the parameters."""
        return {}

    def findings(self, parameters: Parameters, members: Sequence[str]) -> list[str]:
        """What the fit found, as lines of plain words."""
        return []

    def review(self, parameters: Parameters, members: Sequence[str]) -> None:
        """Warn of anything in a new fit that the user should check."""
        return

    @staticmethod
    def prepare(
        members: Sequence[StagedMember], cycle: Cycle, parameters: Parameters | None, job: Job
    ) -> Iterable[Prepared]:
        """What `predictor` needs of each member; without `parameters`, all that any could need."""
        return ()

    @abstractmethod
    def predictor(
        self, inputs: ProjectionInputs, prepared: Iterable[Prepared], job: Job
    ) -> Predictor:
        """Make ready to project."""


type AnyMethod = Method[Any, Any]

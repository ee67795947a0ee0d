"""What a method is: four stages, of which two look at each member alone.

Those two do not see the observations, so the perfect-model experiment runs them once for all folds.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.cf.timeline import Timeline
from climens.ensemble.cycle import Cycle
from climens.ensemble.sampling import Draw
from climens.ensemble.series import Member, Series, Values
from climens.runtime.job import Job

Parameters: TypeAlias = dict[str, Any]
"""What was learned: numbers, text and arrays, all of which the fit file holds by name."""


@dataclass(frozen=True)
class Setup:
    """What every stage knows."""

    cycle: Cycle
    is_rain: bool
    depth: int
    seed: int


class Training(NamedTuple):
    """The observations at the training steps, and how each member is brought to their grid."""

    obs: Series
    observed: NDArray[np.bool_]
    """The cells that are not masked."""
    interpolation: Sequence[str | None]


class Forecast(NamedTuple):
    """A block of a projection, (steps, cells). Values in masked cells are of no account."""

    mean: Values
    sd: Values
    deviations: Callable[[Sequence[Draw]], Iterator[Values]] | None = None
    """Samples less the mean, if the method has its own way to draw them."""


class Predictor(Protocol):
    """Projects any cells of the observations' grid. It pickles, and threads may share it."""

    @property
    def cell_bytes(self) -> int:
        """The memory that each cell of a block needs."""

    def __call__(self, cells: Cells) -> Forecast:
        """The forecast for these cells."""


def _nothing(members: Sequence[Any], *_: Any) -> Iterable[None]:
    return repeat(None, len(members))


def _no_parameters(*_: Any) -> Parameters:
    return {}


@dataclass(frozen=True)
class Method:
    """`summarise` feeds `learn`, and `foresee` feeds `predictor`, with one item for each member."""

    predictor: Callable[
        [Iterable[Any], Sequence[Member], Training, Parameters, Setup, Job], Predictor
    ]
    summarise: Callable[[Sequence[Series], Setup, Job], Iterable[Any]] = _nothing
    learn: Callable[[Iterable[Any], Sequence[Series], Training, Setup, Job], Parameters] = (
        _no_parameters
    )
    foresee: Callable[[Sequence[Member], Parameters | None, Setup, Job], Iterable[Any]] = _nothing
    """Given no parameters, it prepares all that any could need."""
    interpolates: bool = True
    """Whether members are brought to the observations' grid."""
    smooths: bool = False
    """Whether the value for a step depends on the members' other steps."""
    least_years: int = 2

    @property
    def has_products(self) -> bool:
        """Whether it works on matrices of the training steps."""
        return self.summarise is not _nothing


def steps_of(members: Sequence[Member]) -> Timeline:
    """The steps to project."""
    return members[0].present.timeline


def non_negative(mean: Values, sd: Values) -> tuple[Values, Values]:
    """Move a Gaussian's mean and sd, where they must move, to a pair that rain can have.

    A mean near or below 0 with a wide spread would otherwise put nearly all mass on exactly 0.
    """
    np.maximum(mean, sd / 10, out=mean)
    return mean, np.minimum(sd, 4 * mean)

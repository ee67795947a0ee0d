"""The forced change on the observations' grid, and how far it may be wrong.

The change is the weighted sum of the runs' changes. Its uncertainty comes from predicting each run
in the same way, with the run's whole family left out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.grids import Cells
from climens.ensemble.methods.contract import Training
from climens.ensemble.methods.default.reduced import Reduced, interpolated_rows
from climens.ensemble.methods.default.shared import SharedSignals
from climens.ensemble.methods.default.weights import ModelComparison
from climens.regridding.interpolator import Interpolator
from climens.training.interpolation import sources_per_cell
from climens.training.staged import Values

PRIOR_FAMILIES = 2
"""The prior on the size of the error counts as this many families' errors."""
PRIOR_FRACTION = 0.25
"""Of the change: the error that is expected before any models are compared."""
PRIOR_PATTERNS = 2.0
"""For rain and the like, the models' changes also disagree about as much as their weather does."""
MOST_MAGNIFIED = 3.0
"""A run's increase is magnified at most this much where the run is drier than is observed."""
_GROWTH_LIMITS = (0.1, 4.0)


class ForcedBlock(NamedTuple):
    """The change from the training climatology, at some times and cells."""

    best: Values
    """(times, phases, cells); NaN where no run reaches."""
    errors: Values
    """(times, runs, phases, cells), scaled so that their squares sum to (F - 1) times the mean
    over F families."""
    families: Values
    """(times, cells): how many cover the cell."""
    shared: Values
    """(years, cells): the shared signals' annual means."""
    runs: Values
    """(times, runs, phases, cells): each run's change, as it would be in the observed climate."""


@dataclass(frozen=True, eq=False)
class ForcedChange:
    """Gives the forced change in any observed cells. It pickles, and threads may share it."""

    reduced: Sequence[Reduced]
    interpolators: Sequence[Interpolator]
    combination: Values
    """(times, runs + 1, runs): from the runs' changes to their scaled errors and the best one."""
    share: Values
    """(times, runs): of each run in its family."""
    signals: SharedSignals | None
    is_proportional: bool

    @property
    def cell_bytes(self) -> int:
        """The memory that `parts` needs for each cell."""
        return int(4 * self.reduced[0].rows.shape[0] * (sources_per_cell(self.interpolators) + 2))

    def parts(self, cells: Cells, observed: Values) -> Iterator[tuple[slice, ForcedBlock]]:
        """The change in parts of `cells`, whose `observed` climatology is (phases, cells)."""
        share = self.share.mean(axis=0, dtype=np.float64) + 1e-9
        for part, rows, covered in interpolated_rows(
            self.reduced, self.interpolators, share, cells, self.is_proportional
        ):
            yield part, self._combine(rows, covered, observed[:, part])

    def _combine(self, rows: Values, covered: NDArray[np.bool_], observed: Values) -> ForcedBlock:
        (times, runs), (phases, cells) = self.share.shape, observed.shape
        climatology, changes, annual = np.split(rows, [phases, (1 + times) * phases], axis=1)
        changes = changes.reshape(runs, times, phases, cells).swapaxes(0, 1)
        if self.is_proportional:
            annual, error = annual[:, :-phases], annual[:, -phases:]
            independence = np.stack([run.independence for run in self.reduced], axis=1)[..., None]
            changes = without_ratio_bias(changes, climatology, observed, error, independence)
            changes = in_proportion(changes, climatology, observed)
        combined = self.combination @ changes.reshape(times, runs, -1)
        combined = combined.reshape(times, runs + 1, phases, cells)
        errors, best = combined[:, :-1], combined[:, -1]
        families = self.share @ covered.astype(np.float32)
        if not covered.all():
            errors *= covered[:, None]
            np.copyto(best, np.nan, where=families[:, None] == 0)
        shared = np.zeros((0, cells), np.float32)
        if self.signals:
            departures, variance = annual[:, :-1], annual[:, -1]
            if self.is_proportional:
                factor = _ratio(observed.mean(axis=0), climatology.mean(axis=1))
                factor = np.minimum(factor, MOST_MAGNIFIED)
                departures, variance = departures * factor[:, None], variance * factor**2
            shared = self.signals(departures, variance)
        return ForcedBlock(best, errors, np.maximum(families, 1), shared, changes)


def _ratio(observed: Values, modelled: Values) -> Values:
    observed = np.maximum(observed, 0)
    return np.asarray(observed / np.maximum(modelled, 1e-6 * observed + 1e-30))


def without_ratio_bias(
    changes: Values, modelled: Values, observed: Values, error: Values, independence: Values
) -> Values:
    """The runs' changes (times, runs, phases, cells), less what dividing by `modelled` will add.

    A climatology that is too dry by chance gives both a larger change and a smaller divisor. The
    ratio is then too wet on average, by the square of the climatology's relative `error`. Where
    the run is so dry that its factor is capped, nothing is divided by it.
    """
    bias = np.square(np.minimum(np.abs(error) / np.maximum(modelled, 1e-20), 1))
    bias *= observed < MOST_MAGNIFIED * modelled
    return np.asarray(changes - independence * bias * (modelled + changes))


def in_proportion(changes: Values, modelled: Values, observed: Values) -> Values:
    """The runs' changes (times, runs, phases, cells) as the same fractions of what is observed.

    `modelled` (runs, phases, cells) and `observed` (phases, cells) are climatologies.
    """
    ratio = _ratio(observed, modelled)
    drying = np.minimum(changes, 0)
    np.maximum(drying, -np.maximum(modelled, 0), out=drying)  # a smoothed line may pass zero
    drying *= ratio
    drying += np.maximum(changes, 0) * np.minimum(ratio, MOST_MAGNIFIED)
    return drying


def seasonal_profile(observed: Values, is_proportional: bool) -> Values:
    """(phases, cells): how an annual signal is spread over the year."""
    if not is_proportional:
        return np.ones_like(observed)
    return _ratio(observed, observed.clip(0).mean(axis=0))


def forced_change(
    reduced: Sequence[Reduced],
    comparison: ModelComparison,
    training: Training,
    signals: SharedSignals | None,
) -> ForcedChange:
    """Solve for the weights at each time, among the runs that last until then."""
    reaches = np.array([run.reaches for run in reduced]).T
    patterns, pattern = np.unique(reaches, axis=0, return_inverse=True)
    combinations, shares = [], []
    for used in patterns:
        share = comparison.family_shares(used)
        scale = np.sqrt(share * max(1 - 1 / share.sum(), 0))
        errors = scale[:, None] * comparison.left_out_errors(used)
        combinations.append(np.vstack([errors, comparison.weights(used)]))
        shares.append(share)
    return ForcedChange(
        reduced,
        training.interpolators(run.valid for run in reduced),
        np.array(combinations, np.float32)[pattern.ravel()],
        np.array(shares, np.float32)[pattern.ravel()],
        signals,
        training.distribution.is_proportional,
    )


def weather_growth(change: Values, level: Values) -> Values:
    """The factor by which the variance of rain's weather grows with a change of its mean."""
    return np.clip(1 + change / np.maximum(level, 1e-12), *_GROWTH_LIMITS)


def degrees_of_freedom(families: Values) -> Values:
    """Of the error's Student distribution."""
    return families - 1 + PRIOR_FAMILIES


def prior_weather(families: Values, held: float, trained: float, is_proportional: bool) -> Values:
    """The error's variance that the weather causes, as a share of one year's variance.

    Each run's change compares a mean of `held` years with one of `trained` years, and so does the
    truth's.
    """
    share = (1 / held + 1 / trained) * (PRIOR_PATTERNS if is_proportional else 1)
    return np.asarray(share * (1 + 1 / families), np.float32)


def error_variance(squares: Values, best: Values, weather: Values, families: Values) -> Values:
    """The squared scale of the error: the families' summed `squares`, pooled with the prior."""
    prior = np.square(PRIOR_FRACTION * best) + weather
    return np.asarray((squares + PRIOR_FAMILIES * prior) / degrees_of_freedom(families))

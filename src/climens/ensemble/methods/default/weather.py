"""Weather: what is left of a training series without its block means and its trend within them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.default.blocks import Blocks, blocks_of
from climens.kernels.seasonal import remove_slow_change, scale_by_phase
from climens.training.cycle import Cleaned, Cycle
from climens.training.staged import Values

_FLOOR = 0.1  # of a cell's usual spread; keeps a rainless month from being magnified


class Weather(NamedTuple):
    """Residuals (steps, cells), and their unbiased variance (phases, cells) without the gaps."""

    residuals: Values
    variance: Values

    def scale(self) -> Values:
        """The spread (phases, cells) by which residuals are standardised."""
        return np.sqrt(self.variance + np.float32(_FLOOR**2) * self.variance.mean(axis=0))


def inverse(scale: Values) -> Values:
    """One over a spread; 0 where nothing varies."""
    return np.divide(1, scale, out=np.zeros_like(scale), where=scale > 1e-18)


@dataclass(frozen=True, eq=False)
class WeatherDesign:
    """The regressors that are removed: a mean for each block and phase, a trend for each phase."""

    blocks: Blocks
    group: NDArray[np.intp]
    lag: Values

    @property
    def freedom(self) -> NDArray[np.intp]:
        """The degrees of freedom that are left, by phase."""
        steps = np.bincount(self.blocks.cycle.phase)
        return np.maximum(steps - self.blocks.knots.size - self.blocks.has_trend, 1)

    def columns(self) -> NDArray[np.float64]:
        """The regressors as orthonormal columns."""
        cycle = self.blocks.cycle
        means = self.group[:, None] == np.unique(self.group)
        trends = (cycle.phase[:, None] == np.arange(cycle.size)) * self.blocks.weather_lag()[
            :, None
        ]
        columns = np.column_stack([means, trends[:, trends.any(axis=0)]])
        return columns / np.linalg.norm(columns, axis=0)

    def weather(self, cleaned: Cleaned) -> Weather:
        """Turn training values into residuals, in place."""
        values, _, gaps = cleaned
        cycle = self.blocks.cycle
        share = (1 / np.bincount(self.group)[self.group]).astype(np.float32)
        squares = remove_slow_change(values, self.group, cycle.phase, share, self.lag)
        if gaps is not None:
            values[gaps] = 0
            squares = np.square(cycle.spread(values, gaps, lost=0))
            squares *= np.bincount(cycle.phase)[:, None]
        return Weather(values, (squares / self.freedom[:, None]).astype(np.float32))

    def standardised(self, weather: Weather) -> Values:
        """The residuals over their spread, in place."""
        scale_by_phase(weather.residuals, self.blocks.cycle.phase, inverse(weather.scale()))
        return weather.residuals


def design_of(cycle: Cycle) -> WeatherDesign:
    """The design for the training steps."""
    blocks = blocks_of(cycle.steps, cycle)
    return WeatherDesign(
        blocks, blocks.block * cycle.size + cycle.phase, blocks.weather_lag().astype(np.float32)
    )

"""The weightings of models that the field uses for a change, as rivals to the default method."""

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.default.climates import Climates
from climens.ensemble.methods.gp.covariances import Matrix

# The values of Brunner et al. (2020), https://doi.org/10.5194/esd-11-995-2020
PERFORMANCE_RADIUS = 0.43
INDEPENDENCE_RADIUS = 0.54


def _distances(fields: Matrix, area: Matrix) -> Matrix:
    """(cases, cases): root mean square differences between fields (cases, ..., cells)."""
    flat = ((fields - fields.mean(axis=0)) * np.sqrt(area)).reshape(len(fields), -1)
    products = flat @ flat.T
    squares = products.diagonal()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _over_median(distances: Matrix, typical: Matrix) -> Matrix:
    return np.asarray(distances / (np.median(typical) + 1e-300))


def climwip_weights(climates: Climates) -> Matrix:
    """Each model's weight for performance and independence (ClimWIP).

    w_i is proportional to exp(-(D_i / 0.43)^2) / (1 + sum over j != i of exp(-(S_ij / 0.54)^2)).
    D is the distance from the observations, half in the climatology and half in the trend. S is
    that between two models' climatologies. Each distance is divided by its median.
    """
    in_mean = _distances(climates.climatology, climates.area)
    in_trend = _distances(climates.trend, climates.area)
    count = len(in_mean) - 1
    if count == 1:
        return np.ones(1)
    performance = np.mean([_over_median(d[-1, :-1], d[-1, :-1]) for d in (in_mean, in_trend)], 0)
    apart = _over_median(in_mean[:-1, :-1], in_mean[np.triu_indices(count, 1)])
    exponent = np.square(performance / PERFORMANCE_RADIUS)
    repeats = np.exp(-np.square(apart / INDEPENDENCE_RADIUS)).sum(axis=1)  # a model's own 1 too
    weights = np.exp(exponent.min() - exponent) / repeats
    return np.asarray(weights / weights.sum())


def run_weights(name: str, climates: Climates, model: NDArray[np.intp]) -> Matrix:
    """Each run's weight under `equal` or `climwip`. The runs of a model share its weight."""
    runs = np.bincount(model)
    of_models = (
        climwip_weights(climates) if name == "climwip" else np.full(runs.size, 1 / runs.size)
    )
    return np.asarray((of_models / runs)[model])

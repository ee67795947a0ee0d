"""Finding members that are not runs of their own: copies of another, and means of several.

Two runs never share their weather, which is what changes from one year to the next.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from climens.fields.levels import Alarm
from climens.fields.means import Floats, mean_of
from climens.fields.sketches import Sketch
from climens.runtime.messages import listing

_NEAR = 0.95  # the correlation of the weather of two members
_LEAST_VALUES = 100  # from which a correlation is believed
_SURELY_A_MEAN, _LIKELY_A_MEAN = 0.9, 0.5  # the share of its weather that the others explain
_MOST_SHARED = 1.4  # their separate shares over their joint share, which is 1 if independent


def dependent_members(members: Sequence[Sketch]) -> Iterator[Alarm]:
    """Of members that have the same steps."""
    if len(members) < 2 or len(members[0].timeline) < 3 * members[0].timeline.per_year:
        return
    by_place = _weather(members)
    weather = by_place.reshape(len(members), -1)
    known = (~np.isnan(weather)).astype(np.float32)
    weather[known == 0] = 0
    products = weather @ weather.T
    if known.all():
        power, counts = np.diag(products)[:, None], np.full(products.shape, known.shape[1])
    else:
        power, counts = weather**2 @ known.T, known @ known.T
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.nan_to_num(products / np.sqrt(power * power.T))
    correlation[counts < _LEAST_VALUES] = 0
    copies = list(_copies(members, correlation))
    independent = np.diag(counts) * _independent_share(by_place)
    yield from copies or _means(members, products.astype(np.float64), independent)


def _independent_share(weather: NDArray[np.float32]) -> float:
    """Of the values (members, steps, places), with 0 for those that are missing.

    Places move together, and neighbouring differences share a value.
    """
    series = weather.reshape(-1, max(1, weather.shape[2]))
    products = (series.T @ series).astype(np.float64)
    places = np.trace(products) ** 2 / max(np.square(products).sum(), 1e-30)
    return float(places / len(products) / 2)


def _weather(members: Sequence[Sketch]) -> NDArray[np.float32]:
    """(members, steps, places), with NaN where missing."""
    lag = members[0].timeline.per_year
    values = np.stack([one.values for one in members], dtype=np.float32)
    # Differences of differences hold neither the seasonal cycle nor the forced trend.
    weather = np.diff(values[:, lag:] - values[:, :-lag], axis=1)
    # Each place counts alike, so that a volcano or one stormy cell does not decide.
    scale = np.sqrt(mean_of(weather.reshape(-1, weather.shape[2]) ** 2, 0))
    is_lively = scale > 1e-4 * np.nan_to_num(np.abs(mean_of(values[0], 0)))
    scaled = weather[..., is_lively] / scale[is_lively].astype(np.float32)
    return np.ascontiguousarray(scaled, np.float32)


def _copies(members: Sequence[Sketch], correlation: Floats) -> Iterator[Alarm]:
    for second in range(1, len(members)):
        first = int(correlation[second, :second].argmax())
        one, other = members[first], members[second]
        if correlation[second, first] < _NEAR:
            continue
        apart = np.sqrt(mean_of((one.values - other.values) ** 2))
        if apart <= 0.01 * np.sqrt(mean_of(one.anomalies**2)):
            yield Alarm(
                f"{other.name} has the same values as {one.name}, so one run would count twice. "
                "Leave one of them out",
                True,
            )
        else:
            yield Alarm(
                f"{other.name} is a near copy of {one.name}: they have the same weather, which "
                "two runs never do, so they are not independent. Leave one of them out",
                False,
            )


def _means(members: Sequence[Sketch], products: Floats, counts: Floats) -> Iterator[Alarm]:
    """Members whose weather is an average of that of others, which do not share theirs.

    A mean is calmer than the runs in it, so each member is regressed on the livelier ones.
    `products` (members, members) are the sums of products of their weather, over as many
    independent values as `counts`. With few, chance would explain much.
    """
    power = np.diag(products)
    order = np.argsort(-power / np.maximum(counts, 1), kind="stable")
    order = order[(power[order] > 0) & (counts[order] >= max(_LEAST_VALUES, 5 * len(members)))]
    size = np.sqrt(power[order])
    correlation = products[np.ix_(order, order)] / np.outer(size, size)
    ridged = correlation + 1e-4 * np.eye(order.size)
    explained = 1 - np.diag(np.linalg.cholesky(ridged)) ** 2
    for k in np.flatnonzero(explained > _LIKELY_A_MEAN):
        shares = correlation[k, :k] ** 2
        weights = np.linalg.solve(ridged[:k, :k], correlation[k, :k]) * size[k] / size[:k]
        is_of_several = shares.max() < 0.8 * explained[k]
        are_independent = shares.sum() < _MOST_SHARED * explained[k]
        if is_of_several and are_independent and 0.6 < weights.sum() < 1.2:
            parts = np.sort(order[:k][weights > weights.max() / 3])
            yield Alarm(
                f"{members[order[k]].name} is an average of other members "
                f"({listing(members[part].name for part in parts)}), and no run of its own. It "
                "would count them twice and narrow the range. Leave it out",
                bool(explained[k] > _SURELY_A_MEAN),
            )

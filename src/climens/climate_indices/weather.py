"""The four weather regimes of the North Atlantic winter."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from climens.cf.grids import Region
from climens.climate_indices.anomalies import Anomalies, trailing_mean
from climens.climate_indices.domains import Map
from climens.climate_indices.eof import leading_modes
from climens.climate_indices.index import Floats, Index, Mode, UnavailableError
from climens.climate_indices.matching import Guide, assign, note_if_unlike
from climens.climate_indices.modes import mapped_indices
from climens.fields.means import mean_of

ATLANTIC = Map(Region(-90, 30, 20, 80))
CENTRES = {
    "nao_plus": ((-1, 63, -25), (0.6, 40, -25)),
    "nao_minus": ((1, 65, -50), (-0.6, 43, -25)),
    "ar": ((1, 53, -28), (-0.5, 62, 20)),
    "scand": ((1, 60, 8), (-0.5, 62, -55)),
}
"""The highs and lows by which each regime is known."""
_SMOOTHING_DAYS = 10
_COMPONENTS = 24
_STARTS = 30
_ITERATIONS = 10  # between checks of whether k-means has settled
_MOST_ROUNDS = 30


def weather_regimes(names: Sequence[str], fields: list[Anomalies], guide: Guide) -> list[Index]:
    """Projections of monthly anomalies on composites of winter days. `fields` holds both."""
    if guide.projects:
        return mapped_indices(guide.borrowed(names), fields[0], ATLANTIC, guide)
    monthly, winter = fields
    days = trailing_mean(winter.values, winter.timeline, _SMOOTHING_DAYS - 1, 0)
    days = days[winter.base & ~np.isnan(days).all(axis=1)]
    modes = leading_modes(days, _COMPONENTS)
    if not modes:
        raise UnavailableError(f"it has no {_SMOOTHING_DAYS} winter days in a row")
    basis = np.nan_to_num([mode.pattern for mode in modes]).astype(np.float32)
    labels = _clusters((np.nan_to_num(days) @ basis.T).astype(np.float64), guide.seed)
    means = [mean_of(days[labels == label], 0) for label in range(len(CENTRES))]
    composites = [Mode(mean / np.sqrt(np.nansum(mean**2))) for mean in means]
    sketches = {name: ATLANTIC.sketch(*centres) for name, centres in CENTRES.items()}
    # A composite's sign is part of what it is: NAO- is not NAO+ turned over.
    chosen = assign(composites, sketches | guide.patterns(list(CENTRES)), may_flip=False)
    for name in names:
        if name not in guide.modes:
            note_if_unlike(name, chosen[name], sketches[name])
    return mapped_indices({name: chosen[name] for name in names}, monthly, ATLANTIC, guide)


def _clusters(points: Floats, seed: int) -> np.ndarray:
    """The label of each point, from the best of several runs of k-means."""
    from scipy.cluster.vq import ClusterError, kmeans2

    rng = np.random.default_rng(seed)
    least, best = np.inf, None
    for _ in range(_STARTS if len(points) >= len(CENTRES) else 0):
        with suppress(ClusterError):
            centres = points[rng.choice(len(points), len(CENTRES), replace=False)]
            for _ in range(_MOST_ROUNDS):
                previous = centres
                centres, labels = kmeans2(
                    points, centres, _ITERATIONS, minit="matrix", missing="raise"
                )
                if np.array_equal(centres, previous):
                    break
            if (scatter := ((points - centres[labels]) ** 2).sum()) < least:
                least, best = scatter, labels
    if best is None:
        raise UnavailableError(f"its winter days do not fall into {len(CENTRES)} clusters")
    return best

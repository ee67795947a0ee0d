"""The Multivariate ENSO Index, version 2."""

from collections.abc import Sequence

import numpy as np

from climens.cf.grids import Region
from climens.cf.timeline import MONTH
from climens.climate_indices.anomalies import Anomalies, shared, standardised
from climens.climate_indices.domains import Map
from climens.climate_indices.eof import leading_modes, project
from climens.climate_indices.index import Floats, Index, Mask, Mode, UnavailableError
from climens.climate_indices.matching import Guide, assign, signed
from climens.fields.means import mean_of

PACIFIC = Map(Region(100, 290, -30, 30), least_valid=0.6)
NINO34 = Region(-170, -120, -5, 5)
_ISTHMUS = ((260, 265, 270, 276, 280, 290), (18, 17, 15, 10, 9, 8))  # longitudes, latitudes
_LEAST_YEARS = 3
_CANDIDATES = 3


def multivariate_enso(names: Sequence[str], fields: list[Anomalies], guide: Guide) -> list[Index]:
    """From SST, sea-level pressure, eastward and northward wind, and OLR, in that order.

    Each pair of months has its own combined EOF, and its value is dated to the second month. The
    stored filter holds the twelve EOFs, and the pattern is their mean.
    """
    if any(field.timeline.step != MONTH for field in fields):
        raise UnavailableError("it needs monthly or shorter steps")
    fields = shared(fields)
    timeline = fields[0].timeline
    follows = np.diff(timeline.keys, prepend=timeline.keys[0]) == MONTH
    sea = _pacific() & ~np.isnan(fields[0].values).all(axis=0)
    warm = np.pad(PACIFIC.inside(NINO34), (0, (len(fields) - 1) * sea.size))
    reference = guide.borrowed(names)["mei"] if guide.projects else guide.modes.get("mei")
    values, modes = np.full(len(timeline), np.nan), []
    for month in range(12):
        steps = np.flatnonzero(follows & (timeline.phases == month))
        base = fields[0].base[steps]
        if base.sum() < _LEAST_YEARS:
            raise UnavailableError(f"it needs every month of over {_LEAST_YEARS} base years")
        joined = np.hstack([_two_months(field, steps, base, sea) for field in fields])
        theirs = None if reference is None else reference.projector.reshape(12, -1)[month]
        mode = Mode(theirs) if guide.projects and theirs is not None else None
        mode = mode or _enso_mode(joined[base], theirs, warm)
        values[steps] = standardised(project(joined, mode.pattern), base)
        modes.append(mode)
    seasons = np.array([mode.pattern for mode in modes])
    mean = Mode(mean_of(seasons, 0), seasons.ravel(), float(np.mean([m.explained for m in modes])))
    return [Index("mei", timeline, values, fields[0].base_steps, mode=guide.compared("mei", mean))]


def _enso_mode(values: Floats, reference: Floats | None, warm: Floats) -> Mode:
    """The first EOF, warm in Nino 3.4; or of the first few, the one most like the reference's."""
    modes = leading_modes(values, _CANDIDATES)
    if not modes:
        raise UnavailableError("a month is the same in every year of the base period")
    return signed(modes[0], warm) if reference is None else assign(modes, {"": reference})[""]


def _pacific() -> Mask:
    """The cells that are not in the Gulf of Mexico or the Caribbean."""
    lat, lon = PACIFIC.grid.centres()
    return lat <= np.interp(lon, *_ISTHMUS, left=90)


def _two_months(field: Anomalies, steps: np.ndarray, base: Mask, sea: Mask) -> Floats:
    """Standardised means of each step and the one before, weighted by the root of area."""
    means = standardised(field.values[steps] + field.values[steps - 1], base)
    return means * np.where(sea, PACIFIC.root_area, np.nan)

"""The real-time multivariate MJO indices of Wheeler and Hendon (2004)."""

from collections.abc import Sequence

import numpy as np

from climens.cf.grids import Region
from climens.climate_indices.anomalies import Anomalies, shared, standardised, trailing_mean
from climens.climate_indices.domains import Belt
from climens.climate_indices.eof import leading_modes, nearest_rotation, project
from climens.climate_indices.index import Floats, Index, Mode, UnavailableError
from climens.climate_indices.matching import Guide

TROPICS = Belt(Region(0, 360, -15, 15))
NAMES = ("rmm1", "rmm2")
_SLOW_DAYS = 120
_CONVECTION_WIDTH = 25  # degrees of longitude


def madden_julian(names: Sequence[str], fields: list[Anomalies], guide: Guide) -> list[Index]:
    """From daily OLR and the eastward wind at 850 and 200 hPa, in that order."""
    fields = shared(fields)
    timeline, base = fields[0].timeline, fields[0].base
    joined = np.hstack([_intraseasonal(field) for field in fields])
    modes = guide.borrowed(names) if guide.projects else _pair(joined[base], guide)
    return [
        Index(
            name,
            timeline,
            standardised(project(joined, modes[name].pattern), base),
            timeline[base],
            mode=guide.compared(name, modes[name]),
        )
        for name in names
    ]


def _intraseasonal(field: Anomalies) -> Floats:
    """Anomalies less the mean of the previous 120 days, with a variance of 1 over the belt."""
    values = field.values - trailing_mean(field.values, field.timeline, _SLOW_DAYS, 1)
    if np.isnan(values[field.base]).all():
        raise UnavailableError(f"it needs unbroken runs of over {_SLOW_DAYS} days")
    return values / np.float32(np.sqrt(np.nanmean(values[field.base] ** 2, dtype=np.float64)))


def _pair(values: Floats, guide: Guide) -> dict[str, Mode]:
    """The first two EOFs, turned in their plane to the phases that are wanted.

    A travelling wave gives two EOFs of almost equal variance, whose phase is a matter of chance.
    """
    modes = leading_modes(values, 2)
    if len(modes) < 2:
        raise UnavailableError("the fields have only one mode, and a travelling wave needs two")
    targets = guide.patterns(NAMES)
    wanted = np.array(list(targets.values())) if len(targets) == 2 else _phases()
    patterns = np.array([mode.pattern for mode in modes])
    rotation = nearest_rotation(np.nan_to_num(wanted) @ np.nan_to_num(patterns).T)
    shares = rotation**2 @ [mode.explained for mode in modes]
    return {
        name: Mode(pattern, explained=share)
        for name, pattern, share in zip(NAMES, rotation @ patterns, shares, strict=True)
    }


def _phases() -> Floats:
    """Low OLR over the Maritime Continent; then over the west Pacific, not the Indian Ocean."""
    lon = TROPICS.grid.positions()[1]
    indian, maritime, pacific = (
        np.exp(-0.5 * ((lon - centre) / _CONVECTION_WIDTH) ** 2) for centre in (80, 120, 160)
    )
    olr = np.array([-maritime, indian - pacific])
    return np.pad(olr / np.linalg.norm(olr, axis=1, keepdims=True), ((0, 0), (0, 2 * lon.size)))

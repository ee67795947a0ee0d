"""Indices that are area means of anomalies."""

from collections.abc import Sequence

import numpy as np

from climens.climate_indices.anomalies import Anomalies
from climens.climate_indices.index import Floats, Index
from climens.climate_indices.matching import Guide

_LEAST_AREA = 0.5  # of the area that usually has data, for a step to have a mean


def box_index(names: Sequence[str], fields: list[Anomalies], _: Guide) -> list[Index]:
    """The mean anomaly of one box, less that of a second if there is one. In the field's units."""
    first = fields[0]
    values = _area_mean(first) - sum(map(_area_mean, fields[1:]))
    return [Index(names[0], first.timeline, values, first.base_steps, first.units)]


def _area_mean(box: Anomalies) -> Floats:
    is_valid = ~np.isnan(box.values)
    areas = np.asarray(box.areas)
    area = areas.sum(axis=1, dtype=np.float64, where=is_valid)
    total = (box.values * areas).sum(axis=1, dtype=np.float64, where=is_valid)
    return total / np.where(area > _LEAST_AREA * np.median(area[box.base]), area, np.nan)

"""From a table of series to a regression problem: anomalies, usable rows, and sanity checks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from climens.dbn.settings import Model
from climens.dbn.table import IndexTable
from climens.runtime.errors import InputError
from climens.runtime.messages import notice

RowNumbers = NDArray[np.int64]
_DUPLICATE_CORRELATION = 0.99999


def anomalies(table: IndexTable) -> IndexTable:
    """Each series less its calendar-month means and linear trend, at unit variance. NaN stays."""
    values = table.values.copy()
    for series, column in zip(table.series, values.T, strict=True):
        is_valid = np.isfinite(column)
        phases = table.timeline.phases[is_valid]
        counts = np.maximum(np.bincount(phases), 1)
        # Taking the monthly means out of time as well makes this one joint regression.
        time, rest = (
            part - (np.bincount(phases, part) / counts)[phases]
            for part in (table.positions[is_valid].astype(float), column[is_valid])
        )
        rest -= time * (time @ rest) / max(time @ time, 1e-300)
        if rest.std() <= 1e-7 * column[is_valid].std():
            raise InputError(
                f"{series.source}: {series.name} is constant once its seasonal cycle and trend are "
                "removed; expected a varying index. Leave it out with --index, or pass --raw"
            )
        column[is_valid] = rest / rest.std()
    return replace(table, values=values)


def fewest_rows(model: Model, indices: int) -> int:
    """Rows that a network needs: twice the coefficients of its largest regression."""
    return 2 * (min(model.max_parents, indices * model.max_lag) + 1)


def usable_rows(table: IndexTable, model: Model, months: tuple[int, ...]) -> RowNumbers:
    """The steps in the season at which every series is known, and at every lag before."""
    lag, is_valid = model.max_lag, np.isfinite(table.values)
    rows = np.arange(lag, len(is_valid))
    rows = rows[np.isin(table.timeline.months[rows] % 12 + 1, months)]
    gaps = np.concatenate([[0], np.cumsum(~is_valid.all(axis=1))])
    is_whole = table.positions[rows] - table.positions[rows - lag] == lag
    is_whole &= gaps[rows + 1] == gaps[rows - lag]
    shortest = min(table.series, key=lambda series: len(series.values))
    worst = table.series[is_valid.sum(axis=0).argmin()] if gaps[-1] else shortest
    needed = fewest_rows(model, len(table.series))
    if is_whole.sum() < needed:
        raise InputError(
            f"too few rows: {is_whole.sum()} have every series at {lag} lags, and {needed} are "
            f"needed. The series with the fewest values is {worst.name} in {worst.source}. Use a "
            "longer record, leave that series out with --index, or lower --max-lag or --max-parents"
        )
    if not is_whole.all():
        cause = f"most of them in {worst.name}" if gaps[-1] else "in the dates"
        notice(f"{(~is_whole).sum()} of {len(rows)} rows are lost to gaps, {cause}")
    return rows[is_whole]


def check_distinct(table: IndexTable, rows: RowNumbers) -> None:
    """Refuse a series that is constant on these rows, or a copy of another but for its units."""
    values = table.values[rows]
    for series, column in zip(table.series, values.T, strict=True):
        if np.ptp(column) <= 1e-12 * np.abs(column).max() + 1e-100:
            raise InputError(
                f"{series.source}: {series.name} is constant ({column[0]:g}); expected a varying "
                "index. Leave it out with --index"
            )
    correlation = np.triu(np.abs(np.atleast_2d(np.corrcoef(values, rowvar=False))), 1)
    if correlation.max() > _DUPLICATE_CORRELATION:
        one, other = (table.series[i] for i in np.argwhere(correlation == correlation.max())[0])
        raise InputError(
            f"{other.name} in {other.source} duplicates {one.name} in {one.source}; expected "
            "distinct indices. Leave one out with --index"
        )

"""From a data set's files to the table of series that is modelled, and its usable rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from climens.cf.timeline import MONTH, Period, parse_period
from climens.dbn.design import RowNumbers, anomalies, check_distinct, usable_rows
from climens.dbn.selection import select
from climens.dbn.settings import Model, season_months
from climens.dbn.table import STEPS, IndexTable, join
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import listing, warning
from climens.storage.sources import Source
from climens.tables.files import read_series

_PRIOR_RANGE = 10  # root mean squares further than this factor from 1 do not suit the prior


@dataclass(frozen=True)
class Preparation:
    """Which series and steps to use, and how. A `step` of None keeps the series' own."""

    index: tuple[str, ...]
    period: Period
    season: tuple[int, ...]
    raw: bool
    step: int | None
    date_order: str | None

    @classmethod
    def parse(
        cls,
        index: str | Sequence[str] | None = None,
        period: str | None = None,
        season: str = "all",
        raw: bool = False,
        step: str | None = None,
        date_order: str | None = None,
    ) -> Self:
        """From the options as users give them."""
        if step not in (None, *STEPS):
            raise UsageError(f"--step is {step!r}; expected day or month")
        if date_order not in (None, "dmy", "mdy"):
            raise UsageError(f"--date-order is {date_order!r}; expected dmy or mdy")
        return cls(
            tuple(names(index)),
            parse_period(period, "--period"),
            season_months(season),
            raw,
            STEPS[step] if step else None if raw else MONTH,
            date_order,
        )


def prepare(
    files: Sequence[Source], how: Preparation, model: Model, job: Job
) -> tuple[IndexTable, RowNumbers]:
    """Read, join and check a data set. Every child is scored on the rows returned."""
    contents, held = [], 0
    for path in files:
        with job.holding(held, "holding the series"):
            contents.append(read_series(path, job, how.date_order))
        held += sum(2 * series.values.nbytes for series in contents[-1])
    series = select(contents, how.index)
    model.check_size(len(series))
    job.require(
        held + 56 * len(series) * max(len(one.values) for one in series), "joining the series"
    )
    table = join(series, how.period, how.step, by_name=bool(how.index))
    rows = usable_rows(table, model, how.season)
    check_distinct(table, rows)
    if not how.raw:
        table = anomalies(table)
        check_distinct(table, rows)
    sizes = np.sqrt((table.values[rows] ** 2).mean(axis=0))
    if how.raw and (is_far := np.abs(np.log(sizes)) > np.log(_PRIOR_RANGE)).any():
        far = listing(np.array(table.names)[is_far])
        warning(f"the prior is meant for standardised series, which {far} are far from; see --raw")
    return table, rows

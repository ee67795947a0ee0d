"""One climate index as a file holds it, and how indices are named."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from climens.cf.calendars import Stamps
from climens.cf.steps import step_keys
from climens.cf.timeline import Timeline
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice
from climens.tables.numbers import missing_codes

MOST_ROWS = 1_000_000
MOST_COLUMNS = 2000

_ALIASES = {"iod": "dmi", "aao": "sam", "sca": "scand", "meiv2": "mei"}
_NOT_NAMES = re.compile(r"[\d_-]*|daily|monthly|mon|day|index|anom|long|data|csv|tsv|txt|ascii")


@dataclass(frozen=True)
class IndexSeries:
    """Values (step,), NaN where missing, at ascending steps.

    `source` names the file in messages. `pattern` is the loading pattern of an EOF index.
    """

    name: str
    source: str
    timeline: Timeline
    values: NDArray[np.float64]
    pattern: NDArray[np.float64] | None = None


def dated_series(
    source: str, stamps: Stamps, columns: Iterable[tuple[str, NDArray[np.float64]]]
) -> list[IndexSeries]:
    """Named columns of one file, put in order of time. A step may repeat only with equal values.

    Undeclared missing-value codes become NaN, with a notice.
    """
    timeline = step_keys([stamps])[0]
    keys, first, step_of_row = np.unique(timeline.keys, return_index=True, return_inverse=True)
    is_whole = keys >= 0
    series = []
    codes: set[str] = set()
    for name, stored in columns:
        is_code = missing_codes(stored)
        codes.update(f"{code:g}" for code in np.unique(stored[is_code]))
        values = np.where(is_code, np.nan, stored)
        kept = values[first][step_of_row]
        agrees = (kept == values) | (np.isnan(kept) & np.isnan(values)) | (timeline.keys < 0)
        if not agrees.all():
            row = int(agrees.argmin())
            raise InputError(
                f"{source}: {name} has two values for {timeline.label(row)}, {kept[row]:g} and "
                f"{values[row]:g}. Expected one row a step and one column an index; "
                "remove the extra rows"
            )
        series.append(
            IndexSeries(name, source, timeline.at(keys[is_whole]), values[first][is_whole])
        )
    if codes:
        notice(f"{source}: took {listing(sorted(codes))} as missing")
    return series


def index_key(name: str) -> str:
    """What two spellings of one index share: `Niño 3.4`, `NINO34` and `nina34` give `nino34`."""
    key = re.sub(r"^ni[nñ][ao][ _]?(\d)\.?", r"nino\1", name.strip().casefold())
    key = re.sub(r"\+$", "_plus", re.sub(r"-$", "_minus", key))
    return _ALIASES.get(key, key)


def name_from_file(source: str) -> str:
    """The index that a file is named for: `jra55.1979_2001.psa1_index.monthly.csv` gives `psa1`."""
    stem = re.sub(r"(?i)(ni[nñ][ao]_?\d)\.(\d)", r"\1\2", PurePath(source).stem)
    parts = [part for part in stem.split(".") if not _NOT_NAMES.fullmatch(part.lower())]
    return re.sub(r"(?i)(?<=.)(_index|_monthly|_daily)+$", "", parts[-1]) if parts else stem

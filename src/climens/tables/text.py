"""Index series from text: tables, and NOAA PSL's year-by-month files."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from climens.runtime.errors import InputError
from climens.tables.dates import as_stamps
from climens.tables.layout import find_table, split_cells
from climens.tables.series import MOST_ROWS, IndexSeries, dated_series, name_from_file
from climens.tables.table import monthly_stamps, table_series

_YEARS = re.compile(r"\s*([0-9]{1,4})\s+([0-9]{1,4})\s*")
_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def decode(content: bytes, source: str) -> str:
    """Text saved as UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    from charset_normalizer import from_bytes

    # The threshold of 1 keeps a table of digits and punctuation from being rejected as noise.
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Text that is valid as UTF-8 is that, however likely it looks as something else.
    text = min(found, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if text is None or "\0" in str(text):
        raise InputError(
            f"{source} holds binary data or NUL characters; expected text or NetCDF. Save it as CSV"
        )
    return str(text)


def parse_series(text: str, source: str, date_order: str | None = None) -> list[IndexSeries]:
    """The series in a file's text, with NaN for missing values."""
    lines = text.splitlines()
    if len(lines) > MOST_ROWS + 1000:
        raise InputError(
            f"{source} has {len(lines):,} lines; the limit is {MOST_ROWS:,} rows. "
            "Average the series to days or months first"
        )
    filled = [n for n, line in enumerate(lines[:200]) if line.strip() and line[0] != "#"]
    for first, second in pairwise(filled[:10]):
        years = _YEARS.fullmatch(lines[first])
        if years and len(row := lines[second].split()) > 2 and row[0] == years[1]:
            return _psl(lines, second, int(years[1]), int(years[2]), source)
    return table_series(find_table(lines, source), source, date_order)


def _psl(lines: Sequence[str], start: int, first: int, last: int, source: str) -> list[IndexSeries]:
    """A line for each year from `first` to `last`, then the missing value, then free text."""
    rows = ((n + 1, split_cells(line, None)) for n, line in enumerate(lines) if n >= start)
    rows = ((number, cells) for number, cells in rows if cells)
    values: list[list[float]] = []
    # Files that are added to by hand can run past the last year that they declare.
    for number, cells in rows:
        year = first + len(values)
        is_numbers = all(map(_DECIMAL.fullmatch, cells))
        if len(cells) == 13 and is_numbers and cells[0] == str(year):
            values.append([float(cell) for cell in cells[1:]])
        elif year <= last or not values:
            raise InputError(
                f"{source}, line {number}: found {' '.join(cells)[:60]!r}; expected the year "
                f"{year} and twelve numbers. Correct the line, or download the file again"
            )
        else:
            break
    if first + len(values) <= last:
        raise InputError(
            f"{source} declares the years {first} to {last} but ends in {first + len(values) - 1}; "
            "it is cut short. Download it again"
        )
    flat = np.array(values).ravel()
    if len(cells) < 13 and _DECIMAL.fullmatch(cells[0]):
        flat[flat == float(cells[0])] = np.nan
    stamps = monthly_stamps(np.arange(first, first + len(values)))
    return dated_series(source, as_stamps(stamps), [(name_from_file(source), flat)])

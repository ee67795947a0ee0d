"""Finding the table in a text file: its delimiter, its header and its rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from climens.runtime.errors import InputError
from climens.runtime.messages import listing, warning
from climens.tables.dates import looks_like_date, month_number
from climens.tables.numbers import is_blank, looks_like_number

_TIME_NAMES = {
    "date": "date dates datetime timestamp datum fecha yearmonth yyyymm yyyymmdd period",
    "time": "time validtime",
    "year": "year years yr yyyy yy jahr",
    "month": "month months mon mo mm mth monat",
    "season": "seas season",
    "day": "day dy dd tag",
    "hour": "hour hr hh",
}
_ROLES = {name: role for role, names in _TIME_NAMES.items() for name in names.split()}
# Semicolons come before commas, which may then be decimal marks. None stands for spaces.
_DELIMITERS = ("\t", ";", "|", ",", None)
_RUN_TOGETHER = re.compile(r"(\.\d+)(?=-\d+\.)")
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|mean|average|avg|std|min|max)\b", re.IGNORECASE)
_MOST_PREAMBLE = 2000  # lines


@dataclass(frozen=True)
class TextTable:
    """Cells by column, with the file's line number for each row. `header` is None if absent."""

    header: list[str] | None
    columns: list[tuple[str, ...]]
    lines: list[int]
    delimiter: str | None


def time_role(name: str) -> str | None:
    """`date`, `time`, `year`, `month`, `season`, `day` or `hour` if a column's name says so."""
    return _ROLES.get(re.sub(r"[(\[].*|[^a-z\d]", "", name.lower()))


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """The cells of one line, without quotes or padding."""
    if delimiter is None:
        return [cell.strip('"') for cell in _RUN_TOGETHER.sub(r"\1 ", line).split()]
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(delimiter)]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_table(lines: Sequence[str], source: str) -> TextTable:
    """The table in `lines`. Titles, comments, units, blank rows and footnotes are passed over."""
    delimiter, first = _first_data_line(lines, source)
    width = len(split_cells(lines[first], delimiter))
    header, start = _header(lines, first, delimiter, width)
    if header is not None:
        width = len(header)
    rows, numbers, skipped = [], [], []
    for number, cells in _rows(lines, start, delimiter):
        if len(cells) != width or not cells[0][:1].isdigit():
            if cells == header or not _holds_values(cells, number < first):
                skipped += [number + 1] if number > first and cells != header else []
                continue
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"{source}, line {number + 1}: found {len(cells)} cells, expected {width}. "
                    "The file may be cut short, or a cell lost or split; correct the line"
                )
        rows.append(cells[:width])
        numbers.append(number + 1)
    if not rows:
        raise _no_table(source)
    if inside := [number for number in skipped if number < numbers[-1]]:
        warning(f"{source}: passed over lines that are not rows of data: {listing(inside)}")
    return TextTable(header, list(zip(*rows, strict=True)), numbers, delimiter)


def _rows(lines: Sequence[str], start: int, delimiter: str | None) -> Iterator[tuple[int, list]]:
    for number in range(start, len(lines)):
        if not _is_comment(lines[number]) and any(cells := split_cells(lines[number], delimiter)):
            yield number, cells


def _is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith(("#", "%", "//"))


def _holds_values(cells: list[str], in_preamble: bool) -> bool:
    """Whether an irregular line is data, damaged or not, rather than a note."""
    filled = [cell for cell in cells if not is_blank(cell)]
    if filled and looks_like_date(filled[0]):
        return True
    if filled and _SUMMARY.match(filled[0]):
        return False
    values = sum(looks_like_number(cell) or looks_like_date(cell) for cell in filled)
    return not in_preamble and 2 * values >= len(filled) and values > 1


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    values = sum(looks_like_number(cell) or looks_like_date(cell) for cell in filled)
    return values >= 2 and 2 * values >= len(filled) and not any(map(time_role, filled))


def _first_data_line(lines: Sequence[str], source: str) -> tuple[str | None, int]:
    for delimiter in _DELIMITERS:
        rows = list(islice(_rows(lines[:_MOST_PREAMBLE], 0, delimiter), _MOST_PREAMBLE))
        for (number, cells), (_, following) in zip(rows, rows[1:] + rows[-1:], strict=True):
            is_pair = len(cells) == len(following) or delimiter is not None
            if is_pair and _is_data(cells) and _is_data(following):
                return delimiter, number
    raise _no_table(source)


def _no_table(source: str) -> InputError:
    return InputError(
        f"{source}: found no rows of dates and numbers. Expected NetCDF, a table with a date "
        "column (or year and month columns) and a column for each index, or NOAA's year-by-month "
        "text; see docs/networks.md"
    )


def _header(
    lines: Sequence[str], first: int, delimiter: str | None, width: int
) -> tuple[list[str] | None, int]:
    """The column names, and the line after them."""
    nearest: tuple[list[str] | None, int] = None, first
    for number in range(first - 1, -1, -1):
        names = _names(lines[number].lstrip("#% "), delimiter, width)
        named = [name for name in names if name]
        if not named or any(map(looks_like_date, named[:1])):
            continue
        if len(named) > 1 and any(map(time_role, named)) and (delimiter or len(names) == width):
            return names, number + 1
        is_titles = len(names) == width and len(named) >= width - 1 and any(names[1:])
        if nearest[0] is None and is_titles and not _is_comment(lines[number]):
            nearest = names, number + 1
    if nearest[0] is not None:
        return nearest
    if width > 2 and looks_like_date(split_cells(lines[first], delimiter)[0]):
        # R and pandas can leave out the name above the dates, or put it on a line of its own.
        for line in reversed(lines[max(0, first - 2) : first]):
            names = split_cells(line, delimiter)
            if len(names) == width - 1 and all(names) and not _is_comment(line):
                return ["date", *names], first
    if width == 13:
        # Year-by-month tables often leave the corner blank.
        above = _names(lines[first - 1], delimiter, 12)
        if [month_number(name) for name in above] == list(range(1, 13)):
            return ["year", *above], first
    return nearest


def _names(line: str, delimiter: str | None, width: int) -> list[str]:
    names = split_cells(line, delimiter)
    if delimiter is None and len(names) > width:
        # Names with spaces in them: "Expl. Var.", "Nino 3.4".
        for separator in (r"(?<!\.)\s+", r"\s+(?!\d)", r"\s{2,}"):
            if len(joined := re.split(separator, line.strip())) == width:
                return joined
    while len(names) > width and not names[-1]:
        names.pop()
    return names

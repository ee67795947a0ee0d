"""From a table of cells to index series: which columns give the time, and which the values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning
from climens.tables.dates import (
    MONTH_NAMES,
    BadCell,
    as_stamps,
    checked,
    looks_like_date,
    middle_month,
    month_number,
    parse_dates,
    serial_dates,
)
from climens.tables.layout import TextTable, time_role
from climens.tables.numbers import (
    decimal_mark,
    is_blank,
    looks_like_number,
    parse_numbers,
)
from climens.tables.series import MOST_COLUMNS, IndexSeries, dated_series, name_from_file

_NAMELESS = re.compile(r"values?|index|data|anom|anomaly|", re.IGNORECASE)
_LABELS = re.compile(r"(index|series|variable)([ _]?name)?|name", re.IGNORECASE)
_NOT_AN_INDEX = re.compile(r"expl(\.|ained)?[ _.]*var.*|unnamed: \d+", re.IGNORECASE)


def table_series(table: TextTable, source: str, date_order: str | None) -> list[IndexSeries]:
    """A series for each column of numbers, or one series from a table of years by months."""
    header = table.header or _implied_header(table, source)
    roles: dict[str, int] = {}
    for at, name in enumerate(header):
        if role := time_role(name):
            roles.setdefault(role, at)
    months = {month: at for at, name in enumerate(header) if (month := month_number(name))}
    if len(months) == 12:
        order = sorted(months, key=months.__getitem__)
        if order[0] != 1 and order == [(order[0] + k - 1) % 12 + 1 for k in range(12)]:
            raise InputError(
                f"{source}: its rows start in {header[months[order[0]]]}, so the year of some "
                "months is unclear. Give a row for each calendar year, or for each month"
            )
        return [_by_month(table, source, roles.get("year", 0), [months[m] for m in range(1, 13)])]
    stamps, clock = _stamps(table, source, roles, date_order)
    others = [at for at, name in enumerate(header) if at != clock and not time_role(name)]
    header, others = _anomalies_only(header, others, source)
    kept = [at for at in others if _is_index(header[at], table.columns[at], len(others))]
    labels = [at for at in others if at not in kept and _LABELS.fullmatch(header[at])]
    if len(kept) == len(labels) == 1 and len(set(table.columns[labels[0]])) > 1:
        return _stacked(table, source, stamps, labels[0], kept[0])
    if dropped := [header[at] for at in others if at not in kept and header[at]]:
        notice(f"{source}: left out columns that are not indices: {listing(dropped)}")
    if not kept:
        raise InputError(f"{source}: found no column of numbers beside the dates; expected one")
    if len(kept) > 1 and (unnamed := [at + 1 for at in kept if not header[at]]):
        raise InputError(f"{source}: column {unnamed[0]} has no name; name it in the header")
    is_nameless = len(kept) == 1 and _NAMELESS.fullmatch(header[kept[0]])
    names = [name_from_file(source)] if is_nameless else [header[at] for at in kept]
    values = _numbers(table, source, kept)
    return dated_series(source, as_stamps(stamps), zip(names, values, strict=True))


def _anomalies_only(
    header: list[str], columns: list[int], source: str
) -> tuple[list[str], list[int]]:
    """CPC gives each index as a total and then as `ANOM`. The anomaly takes the total's name."""
    names = {at: header[at].upper() for at in columns}
    anomalies = [at for at in columns if names[at] == "ANOM"]
    if len(anomalies) == 1 and "TOTAL" in names.values():
        totals = [at for at in columns if names[at] in ("TOTAL", "CLIMADJUST")]
    elif len(anomalies) > 1 and all(names.get(at - 1, "ANOM") != "ANOM" for at in anomalies):
        totals = [at - 1 for at in anomalies]
        header = [header[at - 1] if at in anomalies else name for at, name in enumerate(header)]
    else:
        return header, columns
    notice(f"{source}: each ANOM column is used in place of the total before it")
    return header, [at for at in columns if at not in totals]


def monthly_stamps(years: NDArray[np.int64]) -> NDArray[np.int64]:
    """Stamps for the twelve months of each year in turn."""
    year, month = np.repeat(years, 12), np.tile(np.arange(1, 13), len(years))
    return np.column_stack([year, month, np.ones_like(year), np.zeros_like(year)])


@contextmanager
def _located(table: TextTable, source: str, column: int) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        name = table.header[column] if table.header and table.header[column] else column + 1
        cell = table.columns[column][error.row][:40]
        where = f"{source}, line {table.lines[error.row]}, column {name}"
        raise InputError(f"{where}: {cell!r} {error}") from None


def _implied_header(table: TextTable, source: str) -> list[str]:
    """Names for the layouts that need none."""
    width = len(table.columns)
    years = {cell for cell in table.columns[0] if re.fullmatch(r"\d{4}", cell)}
    if width == 13 and len(years) == len(table.lines):
        return ["year", *MONTH_NAMES]
    is_whole = all(cell.isdigit() for cells in table.columns[:-1] for cell in cells)
    if width == 2 or (width <= 4 and is_whole):
        return [*(["date"] if width == 2 else ["year", "month", "day"][: width - 1]), "value"]
    raise InputError(
        f"{source}: found {width} columns from line {table.lines[0]} on, and no header above them "
        f"with {width} names. Add one, such as date,nino34,ao"
    )


def _by_month(table: TextTable, source: str, year: int, months: list[int]) -> IndexSeries:
    stamps = monthly_stamps(_whole(table, source, year, "year"))
    values = np.column_stack(_numbers(table, source, months)).ravel()
    return dated_series(source, as_stamps(stamps), [(name_from_file(source), values)])[0]


def _stacked(
    table: TextTable, source: str, stamps: NDArray[np.int64], label: int, value: int
) -> list[IndexSeries]:
    """The series of a long table, in which one column names the index of each row."""
    (values,) = _numbers(table, source, [value])
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(table.columns[label]):
        rows.setdefault(name, []).append(row)
    if "" in rows:
        raise InputError(
            f"{source}, line {table.lines[rows[''][0]]}: the index has no name; add it"
        )
    if len(rows) > MOST_COLUMNS:
        raise InputError(f"{source} names {len(rows):,} indices; the limit is {MOST_COLUMNS:,}")
    return [
        series
        for name, at in rows.items()
        for series in dated_series(source, as_stamps(stamps[at]), [(name, values[at])])
    ]


def _stamps(
    table: TextTable, source: str, roles: dict[str, int], date_order: str | None
) -> tuple[NDArray[np.int64], int]:
    """The time of each row, and the column that it chiefly came from."""
    if "year" in roles and "month" in roles and ("day" in roles or "date" not in roles):
        stamps = np.tile([0, 1, 1, 0], (len(table.lines), 1))
        for at, role in enumerate(("year", "month", "day", "hour")):
            if role in roles:
                stamps[:, at] = _whole(table, source, roles[role], role) * (3600 if at == 3 else 1)
        with _located(table, source, roles.get("day", roles["month"])):
            return checked(stamps), roles["year"]
    if roles.keys() & {"year", "season", "month", "date"} == {"year", "season"}:
        return _season_stamps(table, source, roles["year"], roles["season"]), roles["year"]
    column = _date_column(table, roles)
    if (serials := serial_dates(table.columns[column])) is not None:
        return _checked_serials(table, source, column, serials, column == roles.get("date")), column
    with _located(table, source, column):
        return parse_dates(table.columns[column], date_order), column


def _season_stamps(table: TextTable, source: str, year: int, season: int) -> NDArray[np.int64]:
    """A season such as `DJF` is stamped in its middle month, to which the year belongs."""
    months = [middle_month(cell) or 0 for cell in table.columns[season]]
    if 0 in months:
        with _located(table, source, season):
            raise BadCell(months.index(0), "is not a season of three months, such as DJF")
    years = _whole(table, source, year, "year")
    return np.column_stack([years, months, np.full_like(years, 15), np.zeros_like(years)])


def _checked_serials(
    table: TextTable, source: str, column: int, stamps: NDArray[np.int64], is_named: bool
) -> NDArray[np.int64]:
    """Counts of days may have another origin, unless this one puts all on one day of the month."""
    first = "{:04}-{:02}-{:02}".format(*stamps[0])
    said = f"{source}: the dates are read as a spreadsheet's serial dates, the first as {first}"
    if len(stamps) > 12 and set(stamps[:, 2]) in ({1}, {15}):
        notice(said)
    elif is_named:
        warning(f"{said}. If that is wrong, write dates as YYYY-MM-DD")
    else:
        with _located(table, source, column):
            raise BadCell(0, "may be a spreadsheet's serial date. If so, name its column 'date'")
    return stamps


def _date_column(table: TextTable, roles: dict[str, int]) -> int:
    """The column that is named as dates and looks so; else one that does either; else the first."""
    named = [roles[role] for role in ("date", "time", "day", "month", "year") if role in roles]
    dated = [at for at, cells in enumerate(table.columns) if _is_surely_date(cells[0])]
    both = [at for at in named if at in dated]
    return (both or dated or named or [0])[0]


def _is_surely_date(cell: str) -> bool:
    """`1.2` may be a number, but `1.2.1960` is not."""
    return looks_like_date(cell) and (cell.count(".") == 2 or not looks_like_number(cell))


def _whole(table: TextTable, source: str, column: int, role: str) -> NDArray[np.int64]:
    numbers = []
    with _located(table, source, column):
        for row, cell in enumerate(table.columns[column]):
            found = re.fullmatch(r"([0-9]{1,4})(?:[.,]0*)?", cell)
            number = int(found[1]) if found else month_number(cell) if role == "month" else None
            if number is None:
                raise BadCell(row, f"is not the number of a {role}; correct it")
            numbers.append(number)
    if role == "year" and {0, 99} <= set(numbers) and max(numbers) == 99 and numbers[0] > 1:
        raise InputError(
            f"{source}: the years have two digits and pass from 99 to 0; write all four"
        )
    return np.array(numbers, np.int64)


def _numbers(table: TextTable, source: str, columns: list[int]) -> list[NDArray[np.float64]]:
    mark = decimal_mark([table.columns[at] for at in columns], table.delimiter)
    values = []
    for at in columns:
        with _located(table, source, at):
            values.append(parse_numbers(table.columns[at], mark))
    return values


def _is_index(name: str, cells: Sequence[str], columns: int) -> bool:
    """False for notes, row numbers, empty columns and CPC's explained variance."""
    if _NOT_AN_INDEX.fullmatch(name):
        return False
    start = int(cells[0] == "1")
    if columns > 1 and all(cell == str(row) for row, cell in enumerate(cells, start)):
        return False
    # A named column with nothing in it is an index that is missing throughout.
    return any(map(looks_like_number, cells)) or (bool(name) and all(map(is_blank, cells)))

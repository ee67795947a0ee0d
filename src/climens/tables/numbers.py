"""Numbers in text tables: decimal commas, and the many ways to say that a value is missing."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from climens.tables.dates import BadCell

_BLANKS = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing"}
_BLANKS |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?"}
_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+") for mark in ",."}
_NINES = sorted(
    {round(10**digits - 10.0**-places, places) for digits in range(2, 8) for places in range(4)}
)
_CODES = np.array([*_NINES, *(-nines for nines in _NINES), -9.9, -9.99, -9.999, -32767, -32768])
_HUGE = 1e19  # fill values such as 1e20 and 9.97e36
_FAR_OFF, _LEAST_RANKED = 20, 100  # times the range of the central 96%, of this many values
_OUTLYING = 6  # standard deviations


def is_blank(cell: str) -> bool:
    """Whether a cell is empty or a word for a missing value."""
    return cell.lower() in _BLANKS


def looks_like_number(cell: str) -> bool:
    """Whether a cell has the shape of a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def decimal_mark(columns: Sequence[Sequence[str]], delimiter: str | None) -> str | None:
    """The table's decimal mark, or None if every comma might also separate thousands."""
    with_comma = [cell for cells in columns for cell in cells if "," in cell]
    with_comma = [cell for cell in with_comma if looks_like_number(cell)]
    if not with_comma:
        return "."
    if both := next((cell for cell in with_comma if "." in cell), None):
        return "," if both.rfind(",") > both.rfind(".") else "."
    if delimiter == ";" or not all(_GROUPED[","].fullmatch(cell) for cell in with_comma):
        return ","
    return "." if any("." in cell for cells in columns for cell in cells) else None


def parse_numbers(cells: Sequence[str], mark: str | None) -> NDArray[np.float64]:
    """Values (row,), NaN where blank."""
    if mark == "." and "_" not in "".join(cells):  # Python would read 1_0 as 10
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            pass
        else:
            if not np.isinf(values).any():
                return values
    return np.array([_number(row, cell, mark) for row, cell in enumerate(cells)], np.float64)


def missing_codes(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where a series holds an undeclared code such as -99.9: all nines, and far from the rest.

    Any whole number is one too, if it is further off than the most skewed index ever goes.
    """
    is_huge = np.abs(values) >= _HUGE
    # Rounding lets the codes be found after a passage through single precision.
    is_code = np.isin(np.round(np.where(is_huge, 0, values), 4), _CODES)
    rest = values[~(is_code | is_huge | np.isnan(values))]
    if len(rest) > 1:
        is_code &= np.abs(values - rest.mean()) > _OUTLYING * rest.std()
    if len(rest) >= _LEAST_RANKED:
        low, high = np.quantile(rest, (0.02, 0.98))
        is_far = np.abs(values - (low + high) / 2) > _FAR_OFF * (high - low)
        is_code |= is_far & (values == np.round(values)) & (high > low) & (np.abs(values) >= 99)
    return is_code | is_huge


def _number(row: int, cell: str, mark: str | None) -> float:
    if is_blank(cell):
        return np.nan
    if mark is None and "," in cell:
        raise BadCell(
            row,
            "is ambiguous: its comma could mark decimals or thousands. Save the file with "
            "decimal points, or with semicolons between columns",
        )
    group = "." if mark == "," else ","
    whole, point, fraction = cell.replace("\N{MINUS SIGN}", "-").partition(mark or ".")
    if _GROUPED[group].fullmatch(whole) and (point or group == ","):
        whole = whole.replace(group, "")
    text = f"{whole}.{fraction}" if point else whole
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) or group in whole:
        expected = "a number with a decimal comma, as elsewhere" if mark == "," else "a number"
        raise BadCell(row, f"is not {expected}; correct it, or leave it empty if it is missing")
    return float(text)

"""What a file's `history` shows to have been done along time. CDO leaves the labels unchanged."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from climens.cf.timeline import DAY, MONTH, YEAR

_STEPS = {"day": DAY, "mon": MONTH, "seas": 3 * MONTH, "year": YEAR}
_OPERATOR = r"\b(day|mon|seas|year)(?:mon)?(mean|avg|sum|max|min)\b"
_DIVISIONS = r"\bdiv(dp[my]|c)?\b"
_ARITHMETIC = r"\b(y?(mon|day|seas|year)?sub|subc?|addc?|a?expr|detrend|ncap2?|ncdiff|ncbo)\b"
_MONTH_CHOICE = r"\b(?:sel(?:mon|month|seas|season),|select,\S*(?:month|season)=)([\w,/]+)"


class TimeOperator(NamedTuple):
    """One of CDO's: the step that it makes, and `mean`, `sum`, `max` or `min`."""

    step: int
    statistic: str


def _history(file_attrs: Mapping[str, Any]) -> str:
    return str(file_attrs.get("history", ""))


def time_operators(file_attrs: Mapping[str, Any], span: int) -> list[TimeOperator]:
    """Those that led to steps which each cover `span`, with the last one first.

    There are none if another tool made the steps, or if the values were divided afterwards.
    """
    since_division = re.split(_DIVISIONS, _history(file_attrs), maxsplit=1)[0]
    found = [
        TimeOperator(_STEPS[step], statistic.replace("avg", "mean"))
        for step, statistic in re.findall(_OPERATOR, since_division)
    ]
    is_last_step = found and (found[0].step == span or found[0].step > span >= MONTH)
    return found if is_last_step else []


def shows_arithmetic(file_attrs: Mapping[str, Any]) -> bool:
    """Whether something was added to the values or taken from them."""
    return bool(re.search(_ARITHMETIC, _history(file_attrs)))


def chosen_months(file_attrs: Mapping[str, Any]) -> str:
    """The months or seasons that were picked from the year, as in `7` or `DJF`; empty if all."""
    found = re.search(_MONTH_CHOICE, _history(file_attrs))
    return found[1] if found and found[1] != "1/12" and found[1].count(",") < 11 else ""


def shows_whole_years(file_attrs: Mapping[str, Any]) -> bool:
    """Whether CDO made each step from all the months of a year."""
    return bool(time_operators(file_attrs, YEAR)) and not chosen_months(file_attrs)

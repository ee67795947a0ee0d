"""What a file's `history` shows to have been done along time. CDO leaves the labels unchanged."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from climens.cf.timeline import DAY, MONTH, YEAR

_STEPS = {"day": DAY, "mon": MONTH, "seas": 3 * MONTH, "year": YEAR}
_OPERATOR = r"(day|mon|seas|year)(?:mon)?(mean|avg|sum|max|min)"
_ARITHMETIC = r"y?(mon|day|seas|year)?sub|subc|addc?|a?expr|detrend|ncap2?|ncdiff|ncbo"
# After these, what was done before may be true of another variable, or of other values.
_OUTDATING = r"merge|div(dp[my]|c)?|mul(dp[my]|c)|a?expr|ncap2?"
_MONTH_CHOICE = r"(?:sel(?:mon|month|seas|season),|select,\S*(?:month|season)=)([\w,/]+).*"
_SEASONS = {"DJF": [12, 1, 2], "MAM": [3, 4, 5], "JJA": [6, 7, 8], "SON": [9, 10, 11]}


class TimeOperator(NamedTuple):
    """One of CDO's: the step that it makes, and `mean`, `sum`, `max` or `min`."""

    step: int
    statistic: str


def _words(file_attrs: Mapping[str, Any]) -> list[str]:
    """Of the commands of CDO and NCO, the last one first, and without their leading dashes."""
    return _commands(str(file_attrs.get("history", "")))


@lru_cache(maxsize=256)
def _commands(history: str) -> list[str]:
    commands = re.findall(r"\b(?:cdo|nc[a-z]+2?) .*", history)
    return [word.lstrip("-") for command in commands for word in command.split()]


def _is(pattern: str, word: str) -> re.Match[str] | None:
    """Whether a word is an operator, with or without its arguments. A file's name is none."""
    return re.fullmatch(pattern, word.partition(",")[0])


def time_operators(file_attrs: Mapping[str, Any], span: int) -> list[TimeOperator]:
    """Those that led to steps which each cover `span`, with the last one first.

    There are none if another tool made the steps.
    """
    current = takewhile(lambda word: not _is(_OUTDATING, word), _words(file_attrs))
    named = filter(None, (_is(_OPERATOR, word) for word in current))
    found = [TimeOperator(_STEPS[one[1]], one[2].replace("avg", "mean")) for one in named]
    is_last_step = found and (found[0].step == span or found[0].step > span >= MONTH)
    return found if is_last_step else []


def shows_arithmetic(file_attrs: Mapping[str, Any]) -> bool:
    """Whether something was added to the values or taken from them."""
    return any(_is(_ARITHMETIC, word) for word in _words(file_attrs))


def chosen_months(file_attrs: Mapping[str, Any]) -> list[int]:
    """The months, from 1, that were picked from the year; none if all were kept."""
    choices = filter(None, (re.fullmatch(_MONTH_CHOICE, word) for word in _words(file_attrs)))
    months: list[int] = []
    for entry in next((choice[1] for choice in choices), "").split(","):
        if ends := re.fullmatch(r"(\d\d?)(?:/(\d\d?))?", entry):
            months += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        months += _SEASONS.get(entry.upper(), [])
    return months if len(set(months)) < 12 else []


def shows_whole_years(file_attrs: Mapping[str, Any]) -> bool:
    """Whether CDO made each step from all the months of a year."""
    return bool(time_operators(file_attrs, YEAR)) and not chosen_months(file_attrs)

"""Conditions on scores, such as `crps<0.3`, for unattended runs."""

import math
import operator
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from climens.runtime.errors import UsageError
from climens.runtime.messages import listing
from climens.scores.names import TITLES
from climens.scores.result import Scores

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_CONDITION = re.compile(
    rf"(?:(?P<left>{_NUMBER}) ?(?P<before>[<>]=?) ?)?"
    r"(?P<abs>abs ?\( ?)?(?P<metric>[a-z][a-z0-9_]*)(?(abs) ?\))"
    rf"(?: ?(?P<after>[<>]=?) ?(?P<right>{_NUMBER}))?"
)


class Condition(NamedTuple):
    """Each of `limits` is a comparison and its right-hand side."""

    text: str
    metric: str
    is_absolute: bool
    limits: tuple[tuple[str, float], ...]

    def holds(self, value: float) -> bool:
        """A missing score meets no condition."""
        value = abs(value) if self.is_absolute else value
        return all(_COMPARISONS[sign](value, limit) for sign, limit in self.limits)


def parse_conditions(
    conditions: str | Iterable[str], known: Collection[str] = TITLES
) -> list[Condition]:
    """Read `crps<0.3`, `0.9<=coverage<=0.98` or `abs(bias)<0.5`; commas separate several."""
    texts = [conditions] if isinstance(conditions, str) else conditions
    return [_parse(" ".join(one.split()), known) for text in texts for one in text.split(",")]


def _parse(text: str, known: Collection[str]) -> Condition:
    found = _CONDITION.fullmatch(text.lower())
    if not found or found["metric"] not in known or not (found["before"] or found["after"]):
        raise UsageError(
            f"--require is {text!r}; expected a condition in quotes like 'crps<0.3', "
            f"'0.9<=coverage<=0.98' or 'abs(bias)<0.5', on one of {listing(known, 30)}"
        )
    limits = [(found["after"], float(found["right"]))] if found["after"] else []
    if found["before"]:
        limits.append((found["before"].translate(str.maketrans("<>", "><")), float(found["left"])))
    return Condition(text, found["metric"], bool(found["abs"]), tuple(limits))


def unmet(scores: Scores, conditions: Iterable[Condition]) -> tuple[str, ...]:
    """A sentence for each score that fails a condition. The rival need not meet them."""
    places = [(area, f", {area}" * (k > 0)) for k, area in enumerate(scores.areas)]
    return tuple(
        f"{condition.text} is not met by {prediction} ({period}{place}): {condition.metric} is "
        + ("missing" if math.isnan(value) else f"{value:.6g}")
        for condition in conditions
        for prediction in scores.predictions
        if prediction != scores.rival or len(scores.predictions) == 1
        for area, place in places
        for period in scores.periods
        if not condition.holds(value := scores.value(condition.metric, prediction, period, area))
    )

"""Whether two inputs measure the same thing, so that they may be joined, compared or combined."""

import re

from climens.cf.quantities import Quantity
from climens.cf.spelling import is_standard_name
from climens.cf.vertical import are_same_level
from climens.runtime.errors import InputError
from climens.runtime.messages import warning

_CHOOSE = "Choose matching variables with --var and --obs-var"


def are_same_quantity(one: Quantity, other: Quantity) -> bool:
    """False only if they are known to differ. Air, skin and sea temperature are one family."""
    if one.is_difference != other.is_difference:
        return False
    if one.is_general or other.is_general:
        return True
    if len({one.extreme, other.extreme} - {None}) > 1:
        return False
    return (one.family or one.key) == (other.family or other.key)


def are_opposed(one: Quantity, other: Quantity) -> bool:
    """Whether one counts upward and the other downward."""
    return {one.direction, other.direction} == {"up", "down"}


def require_same_quantity(one: Quantity, other: Quantity, where: object, whose: object) -> None:
    """Refuse quantities that are known to differ, and warn of those that seem to."""
    if one.is_difference != other.is_difference:
        anomaly, absolute = (where, whose) if one.is_difference else (whose, where)
        raise InputError(
            f"{anomaly} holds anomalies or differences, but {absolute} holds absolute values. "
            "Subtract a climatology of the same base period from those. If they are anomalies "
            "already, say so with --units or --obs-units, as in 'K anomaly'"
        )
    if not are_same_quantity(one, other):
        remedy = _CHOOSE
        if extreme := one.statistic or other.statistic:
            remedy += (
                f". If both are the {extreme}, say so after the units in --units or --obs-units, "
                f"as in 'K {extreme}'"
            )
        raise InputError(f"{where} is {one.label}, but {whose} is {other.label}. {remedy}")
    if one.level and other.level and not are_same_level(one.level, other.level):
        raise InputError(
            f"{where} is at {one.level}, but {whose} is at {other.level}. Pass one level, which "
            "--select picks from a file that has several"
        )
    names = one.standard_name, other.standard_name
    is_vague = one.is_general or other.is_general
    is_temperature = "temperature" in one.family and "temperature" in other.family
    differ = len({re.sub("upward|downward", "", name) for name in names}) > 1
    if is_vague and differ and not is_temperature and all(map(is_standard_name, names)):
        warning(
            f"{where} is {names[0]}, but {whose} is {names[1]}. Check that they are the same "
            "quantity"
        )

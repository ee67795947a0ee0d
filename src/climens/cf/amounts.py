"""Over what time an amount was gathered: rain in `mm`, or radiation in `J m-2`."""

import re
from collections.abc import Mapping
from typing import Any

from climens.cf.conversion import conversion_as_water
from climens.cf.history import TimeOperator, time_operators
from climens.cf.quantities import MM_PER_DAY
from climens.cf.timeline import DAY, MONTH, YEAR
from climens.cf.variables import Variable
from climens.runtime.errors import InputError
from climens.runtime.messages import warning

WHOLE_STEP = "step"
HOUR = 3600
_ECMWF_NAMES = "tp|cp|lsp|sf|e|pev|ro|sro|ssro|ssrd|strd|ssr|str|tisr|ttr|slhf|sshf"
_PER = r"(.+?)\s*(?:(?:/|per )\s*({0})| ({0})\^?-1)"
_PERIODS = {MONTH: "mon|month", YEAR: "year|yr"}
_TIME_MEAN = r"\b(day|mon|seas|year|tim|timsel|run|ymon)(mean|avg)\b|\bncra\b"
_TIME_SUM = r"\b(day|mon|seas|year|tim|timsel|run|ymon)sum\b"


def amount_and_period(
    variable: Variable,
    units: str,
    step: int,
    file_attrs: Mapping[str, Any],
    option: str,
    *,
    is_stated: bool,
) -> tuple[str, str] | None:
    """The units of the amount, and its period: `day`, `month` or `WHOLE_STEP`.

    None if the values are a rate already, or the file does not say.
    """
    if amount := amount_per_step(units, step):
        return amount, WHOLE_STEP
    # What is in brackets, such as the interval of sampling, says nothing of the sum.
    methods = re.sub(r"\s*\(.*?\)", "", str(variable.attrs.get("cell_methods", "")))
    over_time = re.findall(r"time:(?: \w+:)* (\w+)( within days| \w+ years)?", methods)
    over_time = [pair for pair in over_time if pair[1] != " over years"]
    is_total = bool(step) and bool(over_time) and over_time[-1][0] == "sum"
    operators = time_operators(file_attrs, step)
    statistics = [operator.statistic for operator in operators]
    if not conversion_as_water(f"({units}) day-1", variable.quantity.units or MM_PER_DAY):
        if operators[:1] == [(MONTH, "sum")] and not over_time:
            operators = []  # monsum would have left a label, so the values were changed since
        is_summed = "sum" in statistics if operators else is_total and step > DAY
        if not (is_stated or operators or is_summed) and step > MONTH:
            _question_monthly_amounts(variable, units, over_time, option)
        if is_stated or not is_summed:
            return None
        return _summed_rate(variable, units, operators, option)
    if over_time[:1] == [("sum", " within days")] and not is_total:
        return units, "day"
    if is_ecmwf_amount(variable, units):
        if step >= MONTH and _is_monthly_product(variable, file_attrs, is_total):
            return None if is_total else (units, "day")  # a sum of daily means is no total
        return (units, WHOLE_STEP) if is_total or step == HOUR else None
    if operators:  # they outweigh the labels, which CDO does not always change
        return (units, WHOLE_STEP) if "mean" not in statistics and "sum" in statistics else None
    if is_total or step == DAY or 0 < step <= HOUR or _is_called_total(variable, step):
        return units, WHOLE_STEP
    return None


def amount_per_step(units: str, step: int) -> str:
    """`mm` for `mm/month` at monthly steps, and the like; else empty."""
    found = step in _PERIODS and re.fullmatch(_PER.format(_PERIODS[step]), units)
    return found[1] if found else ""


def is_ecmwf_amount(variable: Variable, units: str) -> bool:
    """Whether it has ECMWF's name and units, whose period depends on the product."""
    return bool(re.fullmatch(_ECMWF_NAMES, variable.name)) and units not in ("mm", "kg m-2")


def _summed_rate(
    variable: Variable, units: str, operators: list[TimeOperator], option: str
) -> tuple[str, str] | None:
    """Tools that add up values over time leave the units as they were."""
    sums = [operator.step for operator in operators if operator.statistic == "sum"]
    is_averaged = bool(operators) and operators[0].statistic != "sum"
    daily = re.fullmatch(_PER.format("d|day"), units)
    if daily and sums[:1] == [DAY]:  # hours were added up, and the units then corrected
        return None
    if monthly := amount_per_step(units, MONTH):
        return None if is_averaged else (monthly, WHOLE_STEP)
    if sums and (not daily or (is_averaged and sums[0] != MONTH)):
        raise InputError(
            f"{variable} is in {units!r}, but its history shows that it is a sum over time. Take "
            f"means instead, or state the true units with {option}"
        )
    reading = "a mean of monthly totals" if is_averaged else "the total of each step"
    warning(
        f"{variable} is in {units!r}, but the file shows that it is a sum over time. It is read "
        f"as {reading if daily else 'a mean rate'}. If that is wrong, state the true units with "
        f"{option}"
    )
    return (daily[1], "month" if is_averaged else WHOLE_STEP) if daily else None


def _question_monthly_amounts(
    variable: Variable, units: str, over_time: list[tuple[str, str]], option: str
) -> None:
    """Seasons and years of `mm/month` are as often sums as means, and xarray marks neither."""
    if (amount := amount_per_step(units, MONTH)) and not over_time:
        warning(
            f"{variable} is in {units!r} at steps of several months, and is read as their mean. If "
            f"it is their sum, give it the units {amount!r} and the cell_methods 'time: sum'. If "
            f"not, confirm the units with {option}"
        )


def _is_called_total(variable: Variable, step: int) -> bool:
    described = str(variable.attrs.get("long_name", "")).lower()
    word = {MONTH: "monthly", YEAR: "(annual|yearly)"}.get(step)
    is_said = word and re.search(rf"{word} (\w+ )?(total|sum|accumulat)|total {word}", described)
    return bool(is_said) and not re.search("mean|average|daily", described)


def _is_monthly_product(variable: Variable, file_attrs: Mapping[str, Any], is_total: bool) -> bool:
    """Whether ECMWF made the monthly means, which are of daily totals, and not a user."""
    history = str(file_attrs.get("history", ""))
    step_type = str(variable.attrs.get("GRIB_stepType", ""))
    if step_type.startswith("avg") or re.search(r"\b(moda|edmo)\b", history):
        return True
    if is_total or re.search(f"{_TIME_MEAN}|{_TIME_SUM}", history):
        return False
    if "GRIB_paramId" in variable.attrs:
        return not step_type  # hourly files have "accum"
    # Averaging in xarray leaves no history, but it unpacks a file and drops each step's expver.
    if "scale_factor" in variable.attrs or "expver" in str(variable.attrs.get("coordinates")):
        return True
    return "grib_to_netcdf" in history and bool(re.search(r"\b(cdo|nc\w+|climens)[ .]", history))


def refuse_unknown_period(where: object, what: str, units: str, rate: str, option: str) -> None:
    """Refuse units that lack only a period to be those of `rate`."""
    if not conversion_as_water(f"({units}) day-1", rate):
        return
    hint = ""
    if units == "m":
        hint = (
            ". ERA5's monthly product is in 'm/day'. A mean of its hourly values is in 'm/hour', "
            "and their sum in 'm/day' or 'm/month'"
        )
    day, hour, month = (f"{units}/{period}" for period in ("day", "hour", "month"))
    raise InputError(
        f"{where} is {what} in {units!r}, which does not say over what time it was gathered. "
        f"State that with {option}, for example {day!r}, {hour!r} or {month!r}{hint}"
    )

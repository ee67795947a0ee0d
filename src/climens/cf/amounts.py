"""Over what time an amount was gathered: rain in `mm`, or radiation in `J m-2`."""

import re
from collections.abc import Mapping
from typing import Any

from climens.cf.conversion import conversion_as_water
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
_CDO_STEPS = {"day": DAY, "mon": MONTH, "seas": 3 * MONTH, "year": YEAR}
_TO_STEPS = r"\b(day|mon|seas|year)(mean|avg|sum)\b"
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
    """The units of the amount, and its period: `day` or `WHOLE_STEP`.

    None if the values are a rate already, or the file does not say.
    """
    if step in _PERIODS and (found := re.fullmatch(_PER.format(_PERIODS[step]), units)):
        return found[1], WHOLE_STEP
    # What is in brackets, such as the interval of sampling, says nothing of the sum.
    methods = re.sub(r"\s*\(.*?\)", "", str(variable.attrs.get("cell_methods", "")))
    over_time = re.findall(r"time:(?: \w+:)* (\w+)( within days| \w+ years)?", methods)
    over_time = [pair for pair in over_time if pair[1] != " over years"]
    is_total = bool(step) and bool(over_time) and over_time[-1][0] == "sum"
    if not conversion_as_water(f"({units}) day-1", variable.quantity.units or MM_PER_DAY):
        return None if is_stated or not is_total else _summed_rate(variable, units, step, option)
    if over_time[:1] == [("sum", " within days")] and not is_total:
        return units, "day"
    if is_ecmwf_amount(variable, units):
        if step >= MONTH and _is_monthly_product(variable, file_attrs, is_total):
            return None if is_total else (units, "day")  # a sum of daily means is no total
        return (units, WHOLE_STEP) if is_total or step == HOUR else None
    if _was_averaged(file_attrs, step):
        return None
    if is_total or step == DAY or 0 < step <= HOUR or _is_called_total(variable, step):
        return units, WHOLE_STEP
    return None


def is_ecmwf_amount(variable: Variable, units: str) -> bool:
    """Whether it has ECMWF's name and units, whose period depends on the product."""
    return bool(re.fullmatch(_ECMWF_NAMES, variable.name)) and units not in ("mm", "kg m-2")


def _summed_rate(variable: Variable, units: str, step: int, option: str) -> tuple[str, str] | None:
    """Tools that add up daily values leave the units as they were."""
    if step <= DAY:
        return None
    daily = re.fullmatch(_PER.format("d|day"), units)
    reading = "the total of each step" if daily else "a mean rate"
    other = f"{option} '{units}'" if daily else f"{option}"
    warning(
        f"{variable} is in {units!r}, but its cell_methods say that it is a sum over time. It is "
        f"read as {reading}. If that is wrong, state the true units with {other}"
    )
    return (daily[1], WHOLE_STEP) if daily else None


def _was_averaged(file_attrs: Mapping[str, Any], step: int) -> bool:
    """Whether CDO last made these steps as means of shorter ones, whose labels it left."""
    latest = re.search(_TO_STEPS, str(file_attrs.get("history", "")))
    return latest is not None and latest[2] != "sum" and _CDO_STEPS[latest[1]] == step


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

"""The time that values are for, where that is not simply the time on their stamps.

A forecast is for its start plus its lead, a climatology for many years, and a mean that CESM wrote
for the step that ends at its stamp.
"""

import re
from collections.abc import Mapping

import numpy as np

from climens.cf.axes import read_stamps
from climens.cf.calendars import TIME_UNITS, Stamps, day_numbers, decode
from climens.cf.conversion import conversion
from climens.cf.history import chosen_months
from climens.cf.steps import own_step
from climens.cf.timeline import DAY, MONTH, YEAR, Period
from climens.runtime.errors import InputError
from climens.runtime.messages import notice, warning
from climens.storage.dataset import Array, Dataset, is_numeric, read_numbers, text_attribute

_START_NAMES = r"(forecast_)?ref(erence)?_?time|init(_time|_date|ialization)?|start(_date)?|s"
_LEAD_NAMES = r"step|l|lead(_?time)?|forecast_(period|hour)|prediction_timedelta"
_MONTH_LEAD_NAMES = r"forecast_?month|fcmonth|leadtime_month"  # the month of the start counts as 1
_CLIMATOLOGY_TOOLS = r"\by(mon|seas|day|drun)(mean|avg)\b|\bncclimo\b"
_CLIMATOLOGY_WORDS = (
    r"over years|^(?!.*(anomal|departure)).*(long.term mean|climatolog(y|ical mean))"
)
_CESM_SOURCES = r"\b(CAM|CLM|CICE|POP2?|CESM\d?|CCSM\d?|E3SM\w*|EAM)\b|Community \w+ Model"
_ARCHIVE_LABELS = {"source_id", "model_id", "cmip6_source_id", "driving_model_id"}  # restamped
_CESM_NAMES = r"TREFHT(MX|MN)?|PREC[TCL]|[QR]H?REFHT|FLUT|FSDS|CLDTOT|ICEFRAC|TSA"


def valid_stamps(dataset: Dataset, name: str, time: Array, entries: Mapping[str, int]) -> Stamps:
    """The stamps of a variable, at these `entries` of its dimensions other than time and space."""
    stamps = read_stamps(dataset.source, dataset, time)
    if (forecast := _forecast_stamps(dataset, name, time, stamps, entries)) is not None:
        return forecast
    if (years := _climatology_years(dataset, name, time, stamps)) is not None:
        return _as_climatology(stamps, years, f"{dataset.source}: {name}")
    stamps = _with_months_of_year(dataset, time, stamps)
    return stamps if stamps.bounds is not None else _cesm_stamps(dataset, name, time, stamps)


def _with_months_of_year(dataset: Dataset, time: Array, stamps: Stamps) -> Stamps:
    """Yearly stamps with bounds, where the history or the units show which months they cover.

    CDO bounds a mean by its first and last stamps, which can leave out the last month.
    """
    months = chosen_months(dataset.attrs)
    is_in_years = re.match(r"(decimal[ _])?years?\b", text_attribute(time, "units") or time.name)
    if is_in_years and not months and stamps.bounds is None:
        months = list(range(1, 13))
    if not months or np.any(np.diff(months) != 1) or own_step(stamps) != YEAR:
        return stamps
    edges = stamps.instants[:, None] // YEAR * YEAR + np.array([months[0] - 1, months[-1]]) * MONTH
    if stamps.bounds is not None:
        is_short = (stamps.bounds == edges - np.array([0, MONTH])).all(axis=1, keepdims=True)
        edges = np.where(is_short, edges, stamps.bounds)
    return stamps._replace(bounds=edges)


def _forecast_stamps(
    dataset: Dataset, name: str, time: Array, starts: Stamps, entries: Mapping[str, int]
) -> Stamps | None:
    """The valid times of a forecast; None if `time` holds them already."""
    meaning = text_attribute(time, "standard_name")
    if time.name == "valid_time" or meaning == "time":
        return None
    beside = [
        other
        for other in dataset.variables.values()
        if other.name not in (name, time.name)
        and is_numeric(other)
        and set(other.dims) <= {*time.dims, *entries}
    ]
    is_start = meaning == "forecast_reference_time" or re.fullmatch(_START_NAMES, time.name.lower())
    for other in beside:
        is_time = is_start and text_attribute(other, "standard_name") == "time"
        is_dated = " since " in text_attribute(other, "units") and set(time.dims) <= set(other.dims)
        if is_dated and (is_time or other.name == "valid_time"):
            valid = read_stamps(dataset.source, dataset, other, _index(other, entries))
            # ECMWF stamps the monthly mean of a seasonal forecast with the month's end.
            is_end = text_attribute(dataset[name], "GRIB_dataType") == "fcmean"
            return valid._replace(instants=valid.instants - is_end)
    for other in beside:
        # A plain `time` with a lead that changes along it is the valid time of one forecast.
        if is_lead(other.name, other.attrs) and (is_start or not set(other.dims) & set(time.dims)):
            return _after_lead(starts, other, entries)
    return None


def is_lead(name: str, attrs: Mapping[str, object]) -> bool:
    """Whether a variable is the time from a forecast's start to when it is valid."""
    is_named = re.fullmatch(f"{_LEAD_NAMES}|{_MONTH_LEAD_NAMES}", name.lower())
    return bool(is_named) or str(attrs.get("standard_name")) == "forecast_period"


def _index(variable: Array, entries: Mapping[str, int]) -> tuple[int | slice, ...]:
    return tuple(entries.get(dim, slice(None)) for dim in variable.dims)


def _after_lead(starts: Stamps, lead: Array, entries: Mapping[str, int]) -> Stamps | None:
    values, units = read_numbers(lead)[_index(lead, entries)], text_attribute(lead, "units")
    if not np.any(values):
        return None
    if re.fullmatch(_MONTH_LEAD_NAMES, lead.name.lower()):
        values, units = values - 1, "months"
    if np.isfinite(values).all() and (found := re.fullmatch("(month|year)s?", units.lower())):
        months = np.floor(values * (12 if found[1] == "year" else 1)).astype(np.int64)
        return Stamps(starts.instants + months * MONTH, None, starts.calendar)
    if np.isfinite(values).all() and units and (scale := conversion(units, "days")):
        days = day_numbers(starts.instants, starts.calendar) + values * scale[0]
        return Stamps(decode(days, TIME_UNITS, starts.calendar), None, starts.calendar)
    raise InputError(
        f"{lead.source} is a forecast, and its lead, {lead.name}, is in {units!r}; expected hours, "
        "days, months or years after the start. Give it units with ncatted"
    )


def _climatology_years(dataset: Dataset, name: str, time: Array, stamps: Stamps) -> Period | None:
    """The years that a climatology averages, open if the file does not say; None for a series."""
    declared = dataset.variables.get(text_attribute(time, "climatology"))
    bounds = stamps.bounds
    if declared is not None:
        bounds = read_stamps(dataset.source, dataset, time, bounds=declared).bounds
    days = stamps.instants % YEAR // DAY
    is_one_cycle = days.size <= 366 and np.unique(days).size == days.size
    is_one_cycle = is_one_cycle and (own_step(stamps) or MONTH) < YEAR
    history = text_attribute(dataset, "history")
    described = " ".join(
        text_attribute(dataset[name], key) for key in ("cell_methods", "long_name")
    )
    is_said = re.search(_CLIMATOLOGY_WORDS, described.lower()) or (
        re.search(_CLIMATOLOGY_TOOLS, history) and not re.search(r"(sub|add|div|mul)\b", history)
    )
    if bounds is not None and np.median(np.diff(bounds)) >= YEAR:
        several = stamps.instants.size > 1
        is_long = np.median(np.diff(bounds)) > YEAR
        if (declared is not None and is_long) or (is_one_cycle and (several or is_said)):
            return Period(int(bounds.min() // MONTH), int((bounds.max() - 1) // MONTH))
    return Period() if is_said and is_one_cycle else None


def _as_climatology(stamps: Stamps, years: Period, where: str) -> Stamps:
    """With every stamp in one year: CDO gives each month the last year in which it found it."""
    within = stamps.instants % YEAR
    if np.unique(within).size < within.size:
        raise InputError(
            f"{where} holds climatologies of several periods, from {years}; expected one. "
            "Pick its steps with `cdo seltimestep`"
        )
    year = 2000 if years.first is None else years.first // 12
    return Stamps(year * YEAR + within, None, stamps.calendar, years)


def _cesm_stamps(dataset: Dataset, name: str, time: Array, stamps: Stamps) -> Stamps:
    """CESM stamps a mean with the end of its step, and tools such as xarray lose the bounds."""
    instants, step = stamps.instants, own_step(stamps) or MONTH
    methods = text_attribute(dataset[name], "cell_methods")
    has_lost_bounds = bool(text_attribute(time, "bounds"))
    is_mean = step == MONTH or ("time: m" in methods and step in (DAY, YEAR))
    if not is_mean or (instants % step).any() or dataset.attrs.keys() & _ARCHIVE_LABELS:
        return stamps
    # A tool that made these steps from shorter ones stamped them in its own way.
    written = text_attribute(dataset, "time_period_freq")
    if (step > DAY and written.startswith(("day", "hour"))) or (
        step == YEAR and not has_lost_bounds
    ):
        return stamps
    if re.search("shifttime|settaxis|setday", text_attribute(dataset, "history")):
        return stamps
    described = " ".join(text_attribute(dataset, key) for key in ("source", "title"))
    is_cesm = bool(re.search(_CESM_SOURCES, described) or re.fullmatch(_CESM_NAMES, name))
    is_cesm |= "cesm" in text_attribute(dataset, "model_doi_url").lower() or (
        {"case", "logname"} <= dataset.attrs.keys()
    )
    first, last = int(instants.min() // MONTH % 12), int(instants.max() // MONTH % 12)
    is_shifted_year = step == MONTH and (first, last) == (1, 0)
    is_whole_years = step == MONTH and (first, last) == (0, 11)
    where = f"{dataset.source}: {name}"
    if is_cesm and (stamps.calendar == "noleap" or is_shifted_year):
        said = f"{where} is CESM's and has no time bounds, so each stamp is read as its step's end"
        if is_whole_years and not has_lost_bounds:
            warning(f"{said}. If the stamps were corrected already, give the file time bounds")
        else:
            notice(said)
        starts = instants - step
        if step == DAY:
            starts = decode(day_numbers(instants, stamps.calendar) - 1, TIME_UNITS, stamps.calendar)
        return stamps._replace(bounds=np.stack([starts, instants], axis=1))
    is_like_cesm = stamps.calendar == "noleap" and (has_lost_bounds or not is_whole_years)
    if step == MONTH and (is_cesm or is_shifted_year or (is_like_cesm and instants.size > 1)):
        warning(
            f"{where} has no time bounds, and its stamps on the first of the month are read as "
            "that month. If they end each mean, as CESM's do, restore the bounds or use "
            "`cdo shifttime,-1day`"
        )
    return stamps

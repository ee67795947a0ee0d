"""Naming a member that would mislead an ensemble: a break, spike, copy, mean or outlier."""

from collections.abc import Iterator, Sequence

import numpy as np

from climens.cf.timeline import shared_keys
from climens.cf.units import Units
from climens.fields.breaks import find_break, rainless_years
from climens.fields.copies import dependent_members
from climens.fields.levels import LEAST_WET, Alarm, level_alarm
from climens.fields.means import Floats, mean_of
from climens.fields.outliers import outlying_members
from climens.fields.sketches import Readable, Sketch, sketches_of
from climens.fields.spikes import find_spike
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, warning


def screen_members(
    members: Sequence[Readable], units: Units, job: Job, observed: Readable | None = None
) -> None:
    """Refuse a member that is surely at fault, and warn of one that may be.

    All are in the working `units`, on any grids and over any years. Pass staged fields if there
    are any: then only a few cells are read.
    """
    sketches = sketches_of([*filter(None, [observed]), *members], job)
    report(alarms(sketches[bool(observed) :], units, sketches[0] if observed else None))


def report(found: Iterator[Alarm]) -> None:
    """Refuse for the alarms that are sure, all at once; else give the others as warnings."""
    alarms = list(found)
    if sure := [alarm.message for alarm in alarms if alarm.is_sure]:
        more = [f"and {len(sure) - 5} more; see `climens inspect`"] if len(sure) > 5 else []
        raise InputError("\n  ".join([*sure[:5], *more]))
    for alarm in alarms:
        warning(alarm.message)


def alarms(members: Sequence[Sketch], units: Units, observed: Sketch | None) -> Iterator[Alarm]:
    """All that is wrong with members that have steps of one length."""
    members = [one for one in members if not np.isnan(one.values).all()]
    broken = set()
    for member in _rainless(members, units, observed):
        broken.add(member.name)
        yield Alarm(f"{member.name} has no rain at all. Correct its files, or leave it out", True)
    for member in members:
        if found := find_break(member, units):
            broken.add(member.name)
            remedy = "Correct the files on either side, or leave the member out"
            yield Alarm(
                f"{member.name} breaks at {member.timeline.label(found.step)}: {found.change}. "
                f"{remedy if found.is_sure else 'Check it, or leave it out'}",
                found.is_sure,
            )
        elif alarm := _spike(member, units, "leave the member out"):
            broken.add(member.name)
            yield alarm
    if observed is not None:
        yield from faults_of_record(observed, units, "choose other years with --train")
    members = [one for one in members if one.name not in broken]
    if not members:
        return
    keys = shared_keys(one.timeline for one in members)
    if keys.size:
        shared = [one.during(keys) for one in members]
        yield from dependent_members(shared)
        yield from outlying_members(shared, units)
    if observed is not None and (keys := np.intersect1d(keys, observed.timeline.keys)).size:
        truth = observed.during(keys).values
        levels = [mean_of(one.during(keys).values + 0 * truth) for one in members]
        level = float(np.median(np.nan_to_num(levels, nan=mean_of(truth))))
        spreads = _spread(truth), _spread(members[0].during(keys).values + 0 * truth)
        if alarm := level_alarm(
            observed.name, mean_of(truth), "the members", level, units, spreads
        ):
            yield alarm


def _rainless(members: Sequence[Sketch], units: Units, observed: Sketch | None) -> list[Sketch]:
    """Members that are 0 throughout, where the other inputs are not a desert."""
    if units.quantity.key != "pr" or not units.quantity.is_precipitation:
        return []
    dry = [one for one in members if not (one.values > 0).any()]
    others = [one for one in (*members, observed) if one and one not in dry]
    is_wet = dry and others and np.median([mean_of(one.values) for one in others]) >= LEAST_WET
    return dry if is_wet else []


def _spike(series: Sketch, units: Units, remedy: str) -> Alarm | None:
    if (found := find_spike(series, units)) is None:
        return None
    return Alarm(
        f"there is a spike in {series.name}: {series.timeline.label(found.step)} differs by "
        f"{found.change:+.3g} {units.working} from a year before, far more than weather does. "
        f"Correct the faulty steps, set them to missing, or {remedy}",
        found.is_sure,
    )


def faults_of_record(observed: Sketch, units: Units, remedy: str) -> Iterator[Alarm]:
    """Few records are homogeneous, so only a break that cannot be climate is named.

    One that no change of instruments or of a reanalysis's inputs could cause is refused.
    """
    if (found := find_break(observed, units)) and found.is_sure:
        yield Alarm(
            f"there is a break in {observed.name} at {observed.timeline.label(found.step)}: "
            f"{found.change}. It would count as a trend, so correct it, or {remedy}",
            found.is_gross,
        )
    elif alarm := _spike(observed, units, remedy):
        yield alarm
    elif years := rainless_years(observed, units):
        yield Alarm(
            f"a usually wet place in {observed.name} has no rain at all in {listing(years)}. If "
            f"those zeros stand for gaps, set them to missing, or {remedy}",
            False,
        )


def _spread(values: Floats) -> float:
    return float(np.sqrt(mean_of((values - mean_of(values)) ** 2)))

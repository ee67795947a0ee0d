"""All the indices of one member, with each of its fields read once."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from climens.cf.conversion import conversion
from climens.cf.steps import shared_steps
from climens.cf.timeline import DAY, Period, Timeline
from climens.climate_indices.anomalies import Anomalies, anomalies_of, require_years
from climens.climate_indices.catalogue import Need, Steps, WantedIndices
from climens.climate_indices.domains import BoxCells, Domain
from climens.climate_indices.eof import eof_bytes
from climens.climate_indices.index import Index, UnavailableError
from climens.climate_indices.matching import Guide
from climens.climate_indices.quantities import INGREDIENTS, OWN
from climens.climate_indices.reduction import Sums, sum_field
from climens.climate_indices.sources import MemberFields
from climens.fields.field import Field
from climens.fields.means import mean_of
from climens.fields.screening import faults_of_record, report
from climens.fields.sketches import PLACES, sketch_from
from climens.regridding.sparse import Sparse
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice

_GRAVITY = 9.80665
_HEIGHTS_500, _LARGEST_ANOMALY = (4600, 6100), 500  # m
_LEAD_MONTHS = 5  # before --period, from which the running means of RMM and MEI start
_WINTER = (11, 0, 1)


class Periods(NamedTuple):
    """The steps to write, and the base period, which by default is the same."""

    written: Period
    base: Period | None


class Described(NamedTuple):
    """An index, its long name, and the quantities that it was made from."""

    series: Index
    title: str
    source: str


@dataclass(frozen=True, eq=False)
class _Stream:
    """A quantity at the steps that an index needs, and the domains that it is reduced to."""

    key: str
    field: Field
    base: np.ndarray
    weights: dict[Domain, Sparse]

    def __str__(self) -> str:
        return str(self.field.variable)


def member_indices(
    member: MemberFields, wanted: Sequence[WantedIndices], periods: Periods, guide: Guide, job: Job
) -> tuple[list[Described], list[str]]:
    """Compute what is `wanted`, and say why the rest is left out. A required index is refused."""
    streams: dict[tuple[str, Steps], _Stream | None] = {}
    plans = []
    skipped: dict[str, list[str]] = defaultdict(list)

    def skip(request: WantedIndices, names: Sequence[str], reason: object) -> None:
        if request.is_required:
            raise InputError(f"{listing(names)} cannot be computed for {member.name}: {reason}")
        skipped[str(reason)].extend(names)

    for request in wanted:
        try:
            plans.append((request, _plan(member, request.family.needs, periods, streams)))
        except UnavailableError as error:
            skip(request, request.names, error)
    found = []
    with ExitStack() as held:
        read = _read([pair for _, plan in plans for pair in plan], job, held)
        for request, plan in plans:
            try:
                made = _compute(request, plan, read, guide, job)
            except UnavailableError as error:
                skip(request, request.names, error)
                continue
            source = ", ".join(dict.fromkeys(_source(stream) for stream, _ in plan))
            found += [Described(one, request.family.titles[one.name], source) for one in made]
            if absent := [name for name in request.names if name not in {one.name for one in made}]:
                skip(request, absent, f"{plan[0][0]} has too few independent modes")
    reasons = [f"{listing(names, 20)}: {reason}" for reason, names in skipped.items()]
    if not found:
        raise InputError("\n  ".join([f"no index can be computed for {member.name}", *reasons]))
    return [one._replace(series=_within(one.series, periods.written)) for one in found], reasons


def _plan(
    member: MemberFields,
    needs: Sequence[Need],
    periods: Periods,
    streams: dict[tuple[str, Steps], _Stream | None],
) -> list[tuple[_Stream, Domain]]:
    """The stream and domain for each need. `streams` keeps those that were opened."""
    plan, lacking = [], {}
    for need in needs:
        for key in map(member.key_for, need.quantities):
            if (key, need.steps) not in streams:
                streams[key, need.steps] = _open(member, key, need.steps, periods)
            if stream := streams[key, need.steps]:
                plan.append((stream, need.domain))
                break
        else:
            lacking[need.quantities] = need.steps
    if lacking:
        raise UnavailableError(
            "needs " + ", ".join(map(_described, lacking, lacking.values(), strict=True))
        )
    for stream, domain in plan:
        try:
            if domain not in stream.weights:
                stream.weights[domain] = domain.weights(stream.field.grid)
            require_years(stream.field.timeline, stream.base)
        except UnavailableError as error:
            raise UnavailableError(f"{stream}: {error}") from None
    return plan


def _described(keys: Sequence[str], steps: Steps) -> str:
    if OWN in keys:
        return "the variable given by --var"
    main = [INGREDIENTS[key] for key in keys if key == keys[0] or key == "slp"]
    options = " or ".join(f"{one.description} ({one.quantity.names.split('|')[0]})" for one in main)
    return options if steps == "months" else f"daily {options}"


def _open(member: MemberFields, key: str, steps: Steps, periods: Periods) -> _Stream | None:
    """A quantity in the steps of the two periods; None if the member lacks it."""
    field = member.field(key, daily=steps != "months")
    if field is None:
        return None
    days = Timeline(np.zeros(1, np.int64), DAY, DAY)
    field = field.monthly() if steps == "months" else field.averaged_like(days)
    line, named = field.timeline, {str(field.variable): field.timeline}
    base = written = np.isin(line.keys, shared_steps(named, periods.written, "--period").keys)
    if periods.base is not None:
        base = np.isin(line.keys, shared_steps(named, periods.base, "--base-period").keys)
    if steps == "winter days":
        kept = base & np.isin(line.months % 12, _WINTER)
    else:
        kept = np.zeros(len(line), bool)
        for months in (line.months[written], line.months[base]):
            kept |= (line.months >= months[0] - _LEAD_MONTHS) & (line.months <= months[-1])
    return _Stream(key, field.during(line[kept]), base[kept], {})


def _read(
    pairs: Sequence[tuple[_Stream, Domain]], job: Job, held: ExitStack
) -> dict[tuple[_Stream, Domain], Anomalies | UnavailableError]:
    """The anomalies of each stream on its domains, or why there are none."""
    domains: dict[_Stream, dict[Domain, Sparse]] = defaultdict(dict)
    for stream, domain in pairs:
        domains[stream][domain] = stream.weights[domain]
    # A box keeps the valid area of each value beside it.
    kept = sum(
        (8 if isinstance(domain, BoxCells) else 4) * len(stream.field.timeline) * matrix.size
        for stream, weights in domains.items()
        for domain, matrix in weights.items()
    )
    held.enter_context(job.holding(kept, "the record, reduced to the indices' regions,"))
    return {
        (stream, domain): result
        for stream, weights in domains.items()
        for domain, result in _anomalies(stream, weights, job).items()
    }


def _anomalies(
    stream: _Stream, weights: dict[Domain, Sparse], job: Job
) -> dict[Domain, Anomalies | UnavailableError]:
    field = stream.field
    units, factor = field.units.working, -1.0 if stream.key == "ttr" else 1.0
    if stream.key != OWN and units and (geopotential := conversion(units, "m2 s-2")):
        units, factor = "m", geopotential[0] / _GRAVITY
    if stream.key == "height" and (named := field.units.quantity.level) and named.value != 500:
        return dict.fromkeys(weights, UnavailableError(f"{stream} is at {named}, not 500 hPa"))
    if stream.key == "height" and units == "m":
        level = factor * mean_of(field.read(slice(0, 1)).astype(float))
        if level > _LARGEST_ANOMALY and not _HEIGHTS_500[0] < level < _HEIGHTS_500[1]:
            why = f"{stream} has no level, and its mean of {level:.0f} m is not that of 500 hPa"
            return dict.fromkeys(weights, UnavailableError(why))
    if stream.key != OWN and (caveat := INGREDIENTS[stream.key].caveat):
        notice(f"{stream} {caveat}")
    found: dict[Domain, Anomalies | UnavailableError] = {}
    size = len(field.timeline) * sum(matrix.size for matrix in weights.values())
    with job.holding(4 * size, f"the reduced record of {stream}"):
        sums = sum_field(field, list(weights.values()), job, f"reading {field.variable.name}")
        job.require(6 * max(values.size for values, _ in sums), f"the climatology of {stream}")
        _screen(stream, max(sums, key=lambda total: total[0].size))
        for domain, total in zip(weights, sums, strict=True):
            try:
                found[domain] = anomalies_of(
                    total, domain, field.timeline, stream.base, units, factor
                )
            except UnavailableError as error:
                found[domain] = UnavailableError(f"{stream}: {error}")
    return found


def _screen(stream: _Stream, sums: Sums) -> None:
    """Refuse a record that breaks or has a spike, as some of its reduced cells show."""
    totals, cover = sums
    covered = np.flatnonzero(cover[len(cover) // 2])
    if covered.size:
        places = np.unique(covered[np.linspace(0, covered.size - 1, PLACES).astype(np.intp)])
        values = totals[:, places] / np.where(cover[:, places] > 0, cover[:, places], np.nan)
        sketch = sketch_from(str(stream), stream.field.timeline, values)
        report(faults_of_record(sketch, stream.field.units, "choose other years with --period"))


def _compute(
    request: WantedIndices,
    plan: Sequence[tuple[_Stream, Domain]],
    read: dict[tuple[_Stream, Domain], Anomalies | UnavailableError],
    guide: Guide,
    job: Job,
) -> list[Index]:
    fields = []
    for pair in plan:
        if isinstance(field := read[pair], UnavailableError):
            raise field
        fields.append(field)
    largest = max(fields, key=lambda field: field.values.size)
    working = largest.values.nbytes * (1 if len(fields) == 1 else 2 + len(fields) // 2)
    working += eof_bytes(int(largest.base.sum()), largest.values.shape[1])
    job.require(working, f"the analysis of {listing(request.names)}")
    try:
        return request.family.compute(request.names, fields, guide)
    except UnavailableError as error:
        raise UnavailableError(f"{plan[0][0]}: {error}") from None


def _source(stream: _Stream) -> str:
    name = stream.field.variable.name
    stands_in = stream.key != OWN and INGREDIENTS[stream.key].caveat
    return f"{name} ({stream.key})" if stands_in else name


def _within(index: Index, period: Period) -> Index:
    kept = period.holds(index.timeline)
    return replace(index, timeline=index.timeline[kept], values=index.values[kept])

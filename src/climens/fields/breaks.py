"""Finding where a series breaks: its seasons slip, or its level jumps, as at a faulty join.

Each year in turn is a candidate. The ten years before it are compared with the ten after it, in
units of the noise from year to year, and the year itself is left out, since the break may be in it.
"""

from typing import NamedTuple

import numpy as np

from climens.cf.units import Units
from climens.fields.means import Floats, group_means, mean_of
from climens.fields.sketches import Sketch

_WINDOW, LEAST_YEARS = 10, 3  # on each side
MAD_TO_SD = 1.4826
_SURE, _LIKELY = 10.0, 7.0  # standard errors; a real series has hundreds of candidates
_GROSS, _GROSS_JUMP = 20.0, 2.0  # standard errors, and K
_MOST_PLACES_JUMP = 5.0  # standard errors, at half of the places
_LEAST_SLIP = 0.7  # months
_LEAST_JUMP = 0.4  # K
_LEAST_LEAP, _FASTEST_WARMING = 3.0, 0.12  # K, and K a year: over land, under the highest scenarios
_POLAR = 5.0  # degC: a climate that is colder in the mean may warm twice as fast
_LEAST_FACTOR, _LEAST_MARGIN = 10.0, 4.0  # between usual years of rain, and between the closest
_FACTOR_YEARS = 5  # on each side
_USUALLY = 0.8  # of the years
_LEAST_RAIN, _NEVER_DRY = 0.1, 0.5  # mm day-1


class Break(NamedTuple):
    """`step` is the first after the break. One that `is_sure` cannot be climate.

    If it also `is_gross`, it is no change in the way of observing either, but a faulty file.
    """

    step: int
    change: str
    is_sure: bool
    is_gross: bool = True


class _Years(NamedTuple):
    """The whole years of a sketch, and the index among them of each step's year, or -1."""

    numbers: Floats
    of_step: np.ndarray


def find_break(sketch: Sketch, units: Units) -> Break | None:
    """The clearest break in a series, if it has one."""
    line = sketch.timeline
    numbers, year, counts = np.unique(line.years, return_inverse=True, return_counts=True)
    is_whole = counts == counts.max(initial=0)
    if is_whole.sum() < 2 * LEAST_YEARS + 1:
        return None
    whole = sketch.during(line.keys[is_whole[year]])
    years = _Years(numbers[is_whole].astype(float), np.cumsum(is_whole)[year[is_whole[year]]] - 1)
    found = _rain_break(whole, years, units) or _leap(whole, years, units)
    found = found or _slip(whole, years) or _jump(whole, years, units)
    if found is None:
        return None
    return found._replace(step=int(np.searchsorted(line.keys, whole.timeline.keys[found.step])))


def _rain_break(sketch: Sketch, years: _Years, units: Units) -> Break | None:
    """Rain that changes many times over, as with other units, or that stops for a whole year.

    Rain is too noisy for `_jump` to see a fall to nothing, above all across missing years.
    """
    if units.quantity.key != "pr" or not units.quantity.is_precipitation:
        return None
    annual = mean_of(group_means(sketch.values, years.of_step, years.numbers.size), 1)
    seen = np.flatnonzero(~np.isnan(annual))
    annual = np.maximum(annual[seen], 1e-30)
    if not seen.size or annual.max() < _LEAST_FACTOR * annual.min():
        return None
    for at in range(_FACTOR_YEARS, seen.size - _FACTOR_YEARS):
        sides = annual[max(0, at - _WINDOW) : at], annual[at + 1 : at + 1 + _WINDOW]
        dry, wet = sorted(sides, key=np.mean)
        is_far = np.median(wet) > max(_LEAST_RAIN, _LEAST_FACTOR * np.median(dry))
        if is_far and wet.min() > _LEAST_MARGIN * dry.max():
            before, after = (f"{side.mean().round(9):.3g}" for side in sides)
            change = f"its mean jumps from {before} to {after} {units.working}"
            return Break(_first_step(sketch, years, int(seen[at])), change, True)
    is_dry = annual <= 1e-30
    if is_dry.any() and np.median(annual) > _NEVER_DRY:
        in_year = years.of_step == seen[is_dry.argmax()]
        # One season may well be dry, and a year that is mostly missing tells nothing.
        if (~np.isnan(sketch.values[in_year])).any(axis=1).sum() == sketch.timeline.per_year:
            return Break(int(in_year.argmax()), "it has no rain anywhere for a year", True)
    return None


def rainless_years(sketch: Sketch, units: Units) -> list[int]:
    """The whole years without rain of the place that has most, if it is wet in the others."""
    if units.quantity.key != "pr" or not units.quantity.is_precipitation:
        return []
    numbers, year = np.unique(sketch.timeline.years, return_inverse=True)
    dry_steps = np.zeros((numbers.size, sketch.values.shape[1]))
    np.add.at(dry_steps, year, sketch.values == 0)
    is_dry = dry_steps == sketch.timeline.per_year
    others = np.where(is_dry, np.nan, group_means(sketch.values, year, numbers.size))
    is_dry &= (others > _NEVER_DRY).sum(axis=0) > _USUALLY * (others >= 0).sum(axis=0)
    return numbers[is_dry[:, is_dry.sum(axis=0).argmax()]].tolist()


def _slip(sketch: Sketch, years: _Years) -> Break | None:
    """A change in the timing of the seasonal cycle, from each year's annual harmonic."""
    line = sketch.timeline
    if line.per_year < 4 or len(line) != years.numbers.size * line.per_year:
        return None
    # Each whole year has every phase once, in order. Gaps take the usual value of their season.
    filled = np.where(np.isnan(sketch.values), sketch.cycle[line.phases], sketch.values)
    by_year = np.nan_to_num(filled).reshape(years.numbers.size, line.per_year, -1)
    angle = 2 * np.pi * line.phases[: line.per_year] / line.per_year
    harmonics = np.cos(angle) @ by_year + 1j * (np.sin(angle) @ by_year)
    # The early years set the pattern: a mean over a cycle that is turned over would vanish.
    agreement = harmonics @ harmonics[:LEAST_YEARS].mean(axis=0).conj()
    if not (np.abs(agreement) > 1e-12 * np.square(by_year[0]).sum()).all():  # there is no cycle
        return None
    turns = np.angle(agreement)
    months = np.where(turns < -0.75 * np.pi, turns + 2 * np.pi, turns) * 6 / np.pi
    if np.ptp(months) < _LEAST_SLIP:
        return None
    size, score = _steps(months[:, None], years.numbers, with_trend=False)
    year = int(np.where(np.abs(size[:, 0]) >= _LEAST_SLIP, score[:, 0], 0).argmax())
    slip = float(size[year, 0])
    # Where the record has a gap of decades, the seasons may truly have moved.
    is_unbroken = np.ptp(years.numbers[max(0, year - 1) : year + 2]) <= 2 + _WINDOW
    if abs(slip) < _LEAST_SLIP * (1 if is_unbroken else 2) or score[year, 0] < _LIKELY:
        return None
    count = max(1, round(abs(slip)))
    change = (
        f"its seasons come {count} month{'s' * (count > 1)} {'later' if slip > 0 else 'earlier'}"
    )
    return Break(_first_step(sketch, years, year), change, bool(score[year, 0] >= _SURE))


def _jump(sketch: Sketch, years: _Years, units: Units) -> Break | None:
    """A step in the mean of all places, or in most places whatever their mean does."""
    annual = group_means(sketch.anomalies, years.of_step, years.numbers.size)
    # A place that is missing in some years, as under a changing mask, would make a step of its own.
    is_seen = ~np.isnan(annual).all(axis=1)
    kept = ~np.isnan(annual[is_seen]).any(axis=0)
    if not kept.any() or is_seen.sum() < 2 * LEAST_YEARS + 1:
        return None
    annual = annual[is_seen][:, kept]
    # A series with no noise at all would make much of a kink in its trend.
    weather = np.sqrt(mean_of(np.diff(sketch.anomalies[:, kept], axis=0) ** 2) / 2)
    least = max(weather, 0.02 * np.ptp(annual), 1e-4 * abs(mean_of(sketch.values)))
    least = max(least, _LEAST_JUMP) if units.kind == "temperature" else least
    series = np.c_[annual.mean(axis=1), annual]
    across = np.abs(series[2:] - series[:-2])
    if across[:, 0].max() < least / 2 and (across[:, 1:] > least).mean(axis=1).max() < 0.5:
        return None  # as nearly always; it spares the fits
    size, score = _steps(series, years.numbers[is_seen], with_trend=True)
    overall = np.where(np.abs(size[:, 0]) > least, score[:, 0], 0)
    local = np.median(np.where(np.abs(size[:, 1:]) > 2 * least, score[:, 1:], 0), axis=1)
    strength = np.maximum(overall, local * _LIKELY / _MOST_PLACES_JUMP * (kept.sum() >= 8))
    best = int(strength.argmax())
    if strength[best] < _LIKELY:
        return None
    change = "its pattern changes"
    if overall[best] >= _LIKELY:
        change = f"its mean jumps by {size[best, 0]:+.3g} {units.working}".strip()
    step = _first_step(sketch, years, int(np.flatnonzero(is_seen)[best]))
    is_gross = strength[best] >= _GROSS
    if units.kind == "temperature":
        is_gross = np.median(np.abs(size[best, 1:])) > _GROSS_JUMP
    return Break(step, change, bool(strength[best] >= _SURE), bool(is_gross))


def _leap(sketch: Sketch, years: _Years, units: Units) -> Break | None:
    """A change of temperature across missing decades that is faster than any model's climate.

    `_jump` cannot tell a step there from a trend.
    """
    gaps = np.flatnonzero(np.diff(years.numbers) > _WINDOW) + 1
    if units.kind != "temperature" or units.quantity.support == "amount" or not gaps.size:
        return None
    annual = group_means(sketch.values, years.of_step, years.numbers.size)
    for at in gaps:
        before, after = slice(max(0, at - _WINDOW), at), slice(at, at + _WINDOW)
        level = mean_of(annual[before], 0)
        change = mean_of(mean_of(annual[after], 0) - level)
        elapsed = years.numbers[after].mean() - years.numbers[before].mean()
        fastest = _FASTEST_WARMING * (2 if mean_of(level) < _POLAR else 1)
        if abs(change) > (most := _LEAST_LEAP + fastest * elapsed):
            words = f"its mean jumps by {change:+.3g} {units.working} in {elapsed:.0f} years"
            return Break(int((years.of_step == at).argmax()), words, bool(abs(change) > 1.5 * most))
    return None


def _steps(annual: Floats, years: Floats, *, with_trend: bool) -> tuple[Floats, Floats]:
    """The step (years, series) across each year by least squares, also in standard errors."""
    index = np.arange(years.size)
    window = index[:, None] + np.r_[-_WINDOW:0, 1 : _WINDOW + 1]
    inside = (window >= 0) & (window < years.size)
    window = window.clip(0, years.size - 1)
    terms = [window > index[:, None], np.ones(window.shape)]
    terms += [years[window] - years[:, None]] if with_trend else []
    design = np.stack(terms, axis=-1) * inside[..., None]
    turned = design.transpose(0, 2, 1)
    inverse = np.linalg.solve(turned @ design + 1e-9 * np.eye(len(terms)), turned)
    values = annual[window] * inside[..., None]
    fitted = inverse @ values
    freedom = np.maximum(1, inside.sum(axis=1) - len(terms))[:, None]
    near = np.sqrt(((values - design @ fitted) ** 2).sum(axis=1) / freedom)
    # Twenty years can be quiet by chance, so the noise is at least that of the whole record.
    changes = np.diff(annual, axis=0)
    usual = MAD_TO_SD * np.median(np.abs(changes - np.median(changes, axis=0)), axis=0) / 2**0.5
    error = np.maximum(near, usual) * np.linalg.norm(inverse[:, 0], axis=1)[:, None]
    is_candidate = ((index >= LEAST_YEARS) & (index < years.size - LEAST_YEARS))[:, None]
    size = np.where(is_candidate, fitted[:, 0], 0)
    return size, np.abs(size) / np.maximum(error, 1e-9 * np.abs(size) + 1e-300)


def _first_step(sketch: Sketch, years: _Years, year: int) -> int:
    """The step in or beside `year` from which values follow the later years' cycle best."""
    offset, line = years.of_step - year, sketch.timeline
    near = np.flatnonzero(np.abs(offset) <= 1)
    misfits = []
    for side in (-offset, offset):
        taken = (side > 1) & (side <= 1 + LEAST_YEARS)
        cycle = group_means(sketch.values[taken], line.phases[taken], line.per_year)
        misfits.append(mean_of((sketch.values[near] - cycle[line.phases[near]]) ** 2, 1))
    gain = np.nan_to_num(misfits[0] - misfits[1])
    return int(near[np.cumsum(gain[::-1])[::-1].argmax()])

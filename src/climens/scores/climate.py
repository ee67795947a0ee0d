"""Scoring climate statistics, in bands of cells that hold all their steps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.cf.distributions import Values
from climens.cf.timeline import Timeline
from climens.fields.means import mean_of
from climens.fields.staging import BlockArray, MemoryArray, ScratchArray, blank_array
from climens.regridding.weights import Weights, remap
from climens.runtime.job import Job, spans
from climens.scores.alignment import Comparison
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.levels import check_level
from climens.scores.metrics import Floats
from climens.scores.periods import Periods
from climens.scores.streaming import staged_sparingly
from climens.scores.weather import Band, BandWeather, anomalies_of

_MOST_PAIRS, _FEWEST_ANCHORS = 500_000, 64
_MOST_GROUPS, _YEARS_PER_GROUP = 8, 3
_COPIES = 4  # of a band beside the inputs: anomalies, sorted values, masks and a period's steps


class ClimateErrors(NamedTuple):
    """A band's errors for each metric; NaN where there is none."""

    cells: slice
    errors: Floats
    """(predictions, periods, metrics, cells)"""
    floors: Floats
    """(periods, metrics, cells): the error that sampling alone would give."""
    maps: Floats
    """(predictions, metrics, cells) over all steps: signed, if the statistic is one number."""
    counts: NDArray[np.intp]
    """(periods, cells): how many steps are in the sample."""
    observed: int
    """How many values were observed, whether or not every prediction has them."""


@dataclass(frozen=True, eq=False)
class _Inputs:
    arrays: tuple[BlockArray, ...]
    """The observations, and then each prediction's members."""
    owners: NDArray[np.intp]
    """The prediction of each array after the first."""
    has_weather: tuple[bool, ...]
    timeline: Timeline
    inside: NDArray[np.bool_]
    row: int
    metrics: tuple[str, ...]
    periods: Periods
    anchor_cells: NDArray[np.intp]
    anchors: tuple[tuple[Values, ...], ...] = ()
    """For each period and array, the anomalies (steps, anchors)."""


def score_climate(
    comparison: Comparison, metrics: Sequence[str], periods: Periods, job: Job
) -> Iterator[ClimateErrors]:
    """The errors of each band in turn. An ensemble's error is the mean of its members'."""
    obs, sources = comparison.obs, comparison.sources
    steps, size = obs.shape
    with ExitStack() as stack:
        arrays, owners = _open(comparison, job, stack)
        for owner, source in enumerate(sources):
            pair = arrays[1 + owners.index(owner)], arrays[0]
            check_level(source.name, partial(_read_both, pair), obs)
        inputs = _Inputs(
            arrays,
            np.array(owners),
            tuple(source.has_weather for source in sources),
            obs.timeline,
            comparison.areas > 0,
            obs.grid.row if "roughness_error" in metrics else 0,
            tuple(metrics),
            periods,
            _anchor_cells(arrays[0], comparison.areas, "spatial_error" in metrics),
        )
        held = 4 * steps * len(arrays) * inputs.anchor_cells.size
        stack.enter_context(job.holding(2 * held, "the series that cells are correlated with"))
        inputs = replace(inputs, anchors=_read_anchors(inputs, job))
        cell_bytes = 4 * steps * (len(arrays) + _COPIES) + 100 * inputs.anchor_cells.size
        # Each step of a band is a read of its own, so bands are wide.
        columns = max(3, 2 * job.block_bytes // cell_bytes)
        width = max(columns - inputs.row, (columns - 1) // 2)
        task = partial(_score_band, inputs)
        yield from job.map(
            task, spans(size, width), label="scoring statistics", task_bytes=columns * cell_bytes
        )


def _open(
    comparison: Comparison, job: Job, stack: ExitStack
) -> tuple[tuple[BlockArray, ...], list[int]]:
    """The observations and every member on the observed cells, and each member's prediction."""
    weights, members = iter(comparison.weights), []
    for owner, source in enumerate(comparison.sources):
        own = [(owner, field, next(weights)) for field in source.fields]
        members += own if source.form == "ensemble" else own[:1]
    plain = [comparison.obs, *(field for _, field, moves in members if moves is None)]
    staged = iter(stack.enter_context(staged_sparingly(plain, job)))
    arrays = [next(staged)]
    for _, field, moves in members:
        if moves is None:
            arrays.append(next(staged))
            continue
        regridded = stack.enter_context(blank_array(comparison.obs.shape, job))
        step_bytes = 8 * (field.shape[1] + regridded.shape[1])
        with staged_sparingly([field], job, whole_steps=True) as (native,):
            task = partial(_regrid_steps, native, moves, regridded)
            list(job.map(task, spans(field.shape[0], job.block_bytes // step_bytes)))
        arrays.append(regridded)
    return tuple(arrays), [owner for owner, _, _ in members]


def _read_both(pair: tuple[BlockArray, BlockArray], steps: slice) -> tuple[Values, Values]:
    return pair[0].read(steps), pair[1].read(steps)


def _regrid_steps(
    native: BlockArray, weights: Weights, regridded: MemoryArray | ScratchArray, steps: slice
) -> None:
    regridded.write(steps, slice(None), remap(weights, native.read(steps)))


def _anchor_cells(obs: BlockArray, areas: Floats, is_needed: bool) -> NDArray[np.intp]:
    """All observed cells or, where there would be too many pairs, a fixed random sample."""
    if not is_needed:
        return np.empty(0, np.intp)
    is_observed = np.ones(len(areas), bool)
    if len(areas) ** 2 > _MOST_PAIRS:
        steps = np.linspace(0, obs.shape[0] - 1, 16).astype(int)
        is_observed = np.any([np.isfinite(obs.read(slice(t, t + 1))[0]) for t in steps], axis=0)
    cells = np.flatnonzero(is_observed & (areas > 0))
    most = max(_FEWEST_ANCHORS, _MOST_PAIRS // max(1, cells.size))
    if cells.size <= most:
        return cells
    chances = areas[cells] / areas[cells].sum()
    return np.sort(np.random.default_rng(0).choice(cells, most, replace=False, p=chances))


def _read_anchors(inputs: _Inputs, job: Job) -> tuple[tuple[Values, ...], ...]:
    steps, size = inputs.arrays[0].shape
    series = np.empty((len(inputs.arrays), steps, inputs.anchor_cells.size), np.float32)
    if series.size:
        blocks = spans(steps, job.block_bytes // (32 * size))
        for block, found in zip(blocks, job.map(partial(_at_anchors, inputs), blocks), strict=True):
            series[:, block] = found
    _share_gaps(list(series))
    return tuple(
        tuple(anomalies_of(one[period], inputs.timeline[period]) for one in series)
        for period in inputs.periods.values()
    )


def _at_anchors(inputs: _Inputs, steps: slice) -> list[Values]:
    return [array.read(steps)[:, inputs.anchor_cells] for array in inputs.arrays]


def _share_gaps(series: Sequence[Values]) -> None:
    """Make every array NaN wherever any of them is."""
    is_missing = ~np.isfinite(series[0])
    for values in series[1:]:
        is_missing |= ~np.isfinite(values)
    if is_missing.any():
        for values in series:
            np.copyto(values, np.nan, where=is_missing)


def _read_band(inputs: _Inputs, cells: slice) -> tuple[list[Values], Band]:
    """Each array's (steps, columns): the band, and then the cells beside and after it."""
    size, row, own = len(inputs.inside), inputs.row, np.arange(cells.start, cells.stop)
    pieces = [slice(cells.start, min(cells.stop + row, size))]
    if row > len(own) + 1 and cells.start + row < size:  # skip the rest of a long row
        pieces = [slice(cells.start, cells.stop + 1), slice(cells.start + row, pieces[0].stop)]
    series = []
    for array in inputs.arrays:
        blocks = [array.read(cells=piece) for piece in pieces]
        series.append(np.hstack(blocks) if len(blocks) > 1 else blocks[0])
    series[0][:, ~np.concatenate([inputs.inside[piece] for piece in pieces])] = np.nan
    next_row = row if len(pieces) == 1 else len(own) + 1
    neighbours = ((1, (own + 1) % row > 0), (next_row, own + row < size)) if row else ()
    return series, Band(len(own), neighbours, inputs.anchor_cells[:, None] == own)


def _score_band(inputs: _Inputs, cells: slice) -> ClimateErrors:
    series, band = _read_band(inputs, cells)
    observations = int(np.count_nonzero(np.isfinite(series[0][:, : band.size])))
    _share_gaps(series)
    shape = (len(inputs.periods), len(inputs.metrics), band.size)
    errors, floors = np.zeros((len(inputs.has_weather), *shape)), np.empty(shape)
    maps, counts = np.zeros_like(errors[:, 0]), []
    share = 1 / np.bincount(inputs.owners)
    needs_weather = np.array([CLIMATE_METRICS[name].needs_weather for name in inputs.metrics])
    with np.errstate(divide="ignore", invalid="ignore"):
        for k, steps in enumerate(inputs.periods.values()):
            is_whole, timeline = len(steps) == len(inputs.timeline), inputs.timeline[steps]
            weathers = (
                BandWeather(part, anomalies_of(part, timeline), anchors, timeline, band)
                for values, anchors in zip(series, inputs.anchors[k], strict=True)
                for part in [values if is_whole else values[steps]]
            )
            observed = next(weathers)
            expected = _statistics(observed, inputs.metrics)
            floors[k] = _sampling_errors(observed, inputs.metrics)
            counts.append(observed.counts)
            del observed
            maps[:] = 0  # the last period is the whole
            for owner in inputs.owners:
                for m, found in enumerate(_statistics(next(weathers), inputs.metrics)):
                    difference = found - expected[m]
                    error = mean_of(np.abs(difference), 0)
                    errors[owner, k, m] += share[owner] * error
                    maps[owner, m] += share[owner] * (difference[0] if len(found) == 1 else error)
    for owner in np.flatnonzero(~np.array(inputs.has_weather)):
        errors[owner, :, needs_weather] = maps[owner, needs_weather] = np.nan
    return ClimateErrors(cells, errors, floors, maps, np.array(counts), observations)


def _statistics(weather: BandWeather, metrics: Sequence[str]) -> list[Floats]:
    return [CLIMATE_METRICS[metric].statistic(weather) for metric in metrics]


def _sampling_errors(observed: BandWeather, metrics: Sequence[str]) -> Floats:
    """The mean error (metrics, cells) of a record that differs from this one only by chance.

    The years are dealt in turn into G groups. A statistic of the whole record has 1 / G of the
    variance of a group's, and two such records differ on average by 2 / root(pi) of its root.
    """
    years, year = np.unique(observed.timeline.years, return_inverse=True)
    groups = min(_MOST_GROUPS, len(years) // _YEARS_PER_GROUP)
    if groups < 2:
        return np.full((len(metrics), observed.band.size), np.nan)
    parts = (observed.during(np.flatnonzero(year % groups == group)) for group in range(groups))
    by_metric = zip(*(_statistics(part, metrics) for part in parts), strict=True)
    # On average, the standard deviation of a few values is too small by this factor.
    shrinkage = math.sqrt(2 / (groups - 1)) * math.gamma(groups / 2) / math.gamma((groups - 1) / 2)
    deviations = [mean_of(np.std(found, axis=0, ddof=1), 0) / shrinkage for found in by_metric]
    return np.array(deviations) / math.sqrt(groups) * 2 / math.sqrt(math.pi)

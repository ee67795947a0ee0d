"""The climate of each model, and of the observations, in the training period.

Models are compared on a fixed sample of the observed cells, however large the grid is.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from climens.cf.geometry import area_weights
from climens.cf.grids import Cells, Grid
from climens.ensemble.methods.gp.covariances import Matrix
from climens.fields.staging import BlockArray
from climens.regridding.interpolator import Interpolator, interpolate, make_interpolator
from climens.runtime.errors import InputError
from climens.runtime.job import Job, spans
from climens.training.cycle import Cycle, group_sums
from climens.training.staged import StagedField

SAMPLED_CELLS = 600
_READ_VALUES = 1_000_000


class RunClimate(NamedTuple):
    """One series at the sampled cells. All is NaN in a cell that has too few values."""

    climatology: Matrix
    """(phases, cells)"""
    trend: Matrix
    """(cells), by year."""
    trend_noise: Matrix
    """(years, cells): N'N is the covariance that the weather alone gives the trend."""


class Climates(NamedTuple):
    """The climates of the cases, which are the models and, last, the observations."""

    climatology: Matrix
    """(cases, phases, cells)"""
    trend: Matrix
    """(cases, cells)"""
    modelled_noise: Matrix
    """(cells, cells): the covariance that the weather gives a run's trend."""
    observed_noise: Matrix
    """(years, cells): the observations' `RunClimate.trend_noise`."""
    area: Matrix
    """(cells), summing to 1."""


def run_climate(values: NDArray[np.float32], cycle: Cycle) -> RunClimate:
    """From values (training steps, cells), whose gaps are filled in place."""
    values, valid, _ = cycle.clean(values)
    years = cycle.steps.years
    climatology = cycle.climatology(values)
    anomaly = values - climatology[cycle.phase]
    lag = years - (np.bincount(cycle.phase, years) / np.bincount(cycle.phase))[cycle.phase]
    trend = lag @ anomaly / (lag @ lag)
    anomaly -= np.outer(lag, trend)
    labels, year = np.unique(years, return_inverse=True)
    annual = group_sums(anomaly, year, labels.size)[0] / cycle.size
    freedom = max(len(values) / cycle.size - 2, 1)
    noise = annual / np.sqrt(freedom * (lag @ lag) / cycle.size)
    masked = np.where(valid, 1.0, np.nan)
    return RunClimate(masked * climatology.astype(float), trend * masked, noise * masked)


def _has_values(series: BlockArray) -> NDArray[np.bool_]:
    """The cells that have a value in the first, middle or last step; all if none has."""
    last = series.shape[0] - 1
    steps = (series.read(slice(step, step + 1))[0] for step in (0, last // 2, last))
    found = np.any([~np.isnan(step) for step in steps], axis=0)
    return np.asarray(found | ~found.any())


def sampled_cells(grid: Grid, usable: NDArray[np.bool_]) -> Cells:
    """The same places in whatever order the file stores them, and whichever others are usable."""
    cells = np.flatnonzero(usable)
    if cells.size <= SAMPLED_CELLS:
        return cells
    if grid.labels:
        key = np.array([crc32(grid.labels[cell].encode()) for cell in cells])
    elif grid.lat is not None:
        lat, lon = (np.nan_to_num(np.floor(x * 1000 + 0.37)) for x in grid.centres(cells))
        key = (lat + 90_000) * 360_000 + lon % 360_000
    else:
        key = cells
    mixed = key.astype(np.uint64)
    for _ in range(2):  # a multiplicative hash
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return np.sort(cells[np.argpartition(mixed, SAMPLED_CELLS)[:SAMPLED_CELLS]])


def _climate_at(
    series: Sequence[StagedField],
    interpolation: Sequence[str | None],
    grid: Grid,
    cells: Cells,
    cycle: Cycle,
    index: int,
) -> RunClimate:
    one = series[index]
    interpolator = make_interpolator(one.grid, _has_values(one), grid, interpolation[index])
    weights = interpolator.weights(cells)
    used = weights.indices if weights.links else np.zeros(1, int)
    cover = slice(int(used.min()), int(used.max()) + 1)
    pieces = [
        interpolate(weights, one.read(steps, cover), cover.start)
        for steps in spans(one.shape[0], _READ_VALUES // (cover.stop - cover.start))
    ]
    return run_climate(np.concatenate(pieces), cycle)


def _reached(interpolator: Interpolator, cells: Cells) -> NDArray[np.bool_]:
    rows = (interpolator.weights(cells[part]) for part in spans(cells.size, _READ_VALUES // 10))
    return np.concatenate([np.diff(weights.indptr) > 0 for weights in rows])


def _compared_cells(
    obs: StagedField, members: Sequence[StagedField], interpolation: Sequence[str | None]
) -> Cells:
    """A sample of the observed cells; of those that members reach, if they are regional."""
    usable = _has_values(obs) & (area_weights(obs.grid) > 0)
    cells = sampled_cells(obs.grid, usable)
    if cells.size == usable.sum():
        return cells
    for member, how in zip(members, interpolation, strict=True):
        interpolator = make_interpolator(member.grid, _has_values(member), obs.grid, how)
        if _reached(interpolator, cells).mean() > 0.5:
            return cells
    usable[usable] = _reached(interpolator, np.flatnonzero(usable))
    return sampled_cells(obs.grid, usable) if usable.any() else cells


def model_means(values: Matrix, model: NDArray[np.intp]) -> Matrix:
    """From (runs, ..., cells) to (models, ..., cells). A run's missing cells take the mean's."""
    present = ~np.isnan(values)
    mean = np.sum(values, axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
    averaging = (np.arange(model.max() + 1)[:, None] == model) / np.bincount(model)[:, None]
    return np.tensordot(averaging, np.where(present, values, mean), 1)


def climates_of(
    obs: StagedField,
    members: Sequence[StagedField],
    model: NDArray[np.intp],
    interpolation: Sequence[str | None],
    cycle: Cycle,
    job: Job,
) -> Climates:
    """The climates at those of the sampled cells that the observations and most members have."""
    cells, series = _compared_cells(obs, members, interpolation), [obs, *members]
    task = partial(_climate_at, series, ["identical", *interpolation], obs.grid, cells, cycle)
    area, found = (
        area_weights(obs.grid)[cells],
        job.map(task, range(len(series)), label="comparing"),
    )
    observed = next(found)
    share = 1 / (np.bincount(model)[model] * (model.max() + 1))
    climatologies, trends, noise = [], [], np.zeros((area.size, area.size))
    for run, weight in zip(found, share, strict=True):
        climatologies.append(run.climatology)
        trends.append(run.trend)
        weather = np.nan_to_num(run.trend_noise)
        noise += weight * weather.T @ weather
    reach = (~np.isnan(trends)).sum(axis=0) * ~np.isnan(observed.trend)
    if not reach.any():
        raise InputError(
            f"the members have no values on or near the observed {obs.grid} in 80% of the "
            f"training steps ({cycle.steps}). Check the files, and --train"
        )
    kept = reach >= np.median(reach[reach > 0])
    climatology = [*model_means(np.array(climatologies), model), observed.climatology]
    trend = [*model_means(np.array(trends), model), observed.trend]
    return Climates(
        np.array(climatology)[..., kept],
        np.array(trend)[:, kept],
        noise[np.ix_(kept, kept)],
        observed.trend_noise[:, kept],
        area[kept] / area[kept].sum(),
    )

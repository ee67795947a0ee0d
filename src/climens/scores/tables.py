"""From the passes over the data to the tables of scores, by prediction, area, period and metric."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from climens.fields.field import Field
from climens.runtime.job import Job, spans
from climens.runtime.messages import notice, warning
from climens.scores.alignment import Comparison
from climens.scores.climate import score_climate
from climens.scores.climate_metrics import CLIMATE_METRICS
from climens.scores.climatology import climatology
from climens.scores.file import MapWriter
from climens.scores.levels import check_level
from climens.scores.metrics import COUNT, Floats, columns, finished, metric_values
from climens.scores.periods import Periods, period_sums, stretches
from climens.scores.scorer import Scorer, has_ssim, make_window
from climens.scores.skill import skill_interval
from climens.scores.streaming import Tally, observed_range, plan_scoring, tally_bands

_FINISHED_STEPS = 10_000  # at a time
_TIME_NUMBERS = 7  # that a field holds for each step


class Findings(NamedTuple):
    """What one pass found of its `metrics`. The fields are as in `Scores`."""

    metrics: Sequence[str]
    tables: dict[str, Floats]
    series: Floats
    sample_sizes: NDArray[np.int64]
    pit: Floats
    data_range: float = np.nan


def by_dates(
    comparison: Comparison,
    scorer: Scorer,
    periods: Periods,
    data_range: float | None,
    rival: int | None,
    maps: MapWriter | None,
    job: Job,
) -> Findings:
    """Score each step against the same step of the observations."""
    obs, pieces = comparison.obs, stretches(comparison.obs.timeline, periods)
    records = {id(field.stored) for source in comparison.sources for field in source.fields}
    numbers = len(comparison.names) * (len(columns(scorer.metrics)) + len(scorer.metrics))
    numbers += len(comparison.names) * scorer.pit_bins + _TIME_NUMBERS * (len(records) + 1)
    job.require(8 * numbers * len(obs.timeline), f"scoring {len(obs.timeline):,} steps")
    with ExitStack() as stack:
        usual = []
        if comparison.climatology is not None:
            usual = stack.enter_context(climatology(comparison.climatology, obs.timeline, job))
        plan = stack.enter_context(plan_scoring(comparison, usual, scorer, pieces, bool(maps), job))
        for row, source in enumerate(comparison.sources):
            check_level(source.name, partial(plan.beside_truth, row), obs)
        if "ssim" in scorer.metrics and not has_ssim(obs.grid):
            notice(f"SSIM is missing: it needs rows and columns, and is undefined for {obs.grid}")
        elif "ssim" in scorer.metrics:
            data_range = data_range or observed_range(plan, job)
            scorer = replace(scorer, window=make_window(obs.grid, data_range))
            if data_range == 0:
                notice("SSIM is missing: the observations are constant. Pass --data-range")
        sums, area_sums, covered, observed = np.zeros(()), np.zeros(()), np.zeros(()), 0
        for tally in tally_bands(plan, scorer, job):
            sums = np.add(tally.sums, sums, out=tally.sums)
            area_sums = area_sums + tally.area_sums
            observed += tally.observed
            covered = covered + comparison.covered(tally.counts, tally.cells)
            if maps:
                _write_maps(maps, scorer, tally)
            del tally
    names, starts = columns(scorer.metrics), [piece.start for piece in pieces]
    counts = sums[0, :, names.index(COUNT)]
    _report_sample(int(counts.sum()), observed)
    comparison.check_cover(covered)
    whole = np.add.reduceat(sums[..., : len(names)], starts, axis=1)[:, None]
    by_piece = np.concatenate([whole, area_sums], axis=1)  # (predictions, areas, pieces, columns)
    own = {name: np.flatnonzero(np.isin(starts, steps)) for name, steps in periods.items()}
    tables = {"value": metric_values(period_sums(by_piece, own), scorer.metrics)}
    if rival is not None:
        years = obs.timeline.years[starts]
        ends = [
            skill_interval(by_piece[:, :, held], years[held], scorer.metrics, rival)
            for held in own.values()
        ]
        tables["low"], tables["high"] = np.moveaxis(np.array(ends), 0, 3)
    histogram = sums[..., len(names) :].sum(axis=1)
    mass = histogram.sum(axis=1, keepdims=True)
    series = np.empty((*sums.shape[:2], len(scorer.metrics)))
    for steps in spans(len(obs.timeline), _FINISHED_STEPS):
        series[:, steps] = metric_values(sums[:, steps], scorer.metrics)
    return Findings(
        scorer.metrics,
        tables,
        series=series,
        sample_sizes=np.array([counts[steps].sum() for steps in periods.values()], np.int64),
        pit=histogram / np.where(mass > 0, mass, np.nan),
        data_range=scorer.window.data_range if scorer.window else np.nan,
    )


def _write_maps(maps: MapWriter, scorer: Scorer, tally: Tally) -> None:
    totals = tally.maps.swapaxes(0, 1)
    for metric in scorer.metrics:
        maps.write(metric, tally.cells, finished(metric, scorer.terms, totals, tally.counts))
    maps.write_counts(tally.cells, tally.counts)


def _report_sample(scored: int, observed: int) -> None:
    if not scored:
        warning("all scores are missing: no value is valid in the observations and all predictions")
    elif scored < observed:
        notice(
            f"left out {observed - scored:,} of {observed:,} observed values, at which a "
            "prediction is missing"
        )


def by_statistics(
    comparison: Comparison,
    metrics: Sequence[str],
    periods: Periods,
    maps: MapWriter | None,
    job: Job,
) -> Findings:
    """Score the statistics of each period against the same statistics of the observations."""
    rows, own = len(comparison.names), len(comparison.sources)
    totals, sizes, observed = np.zeros(()), np.zeros(len(periods), np.int64), 0
    covered = np.zeros(())
    held = 4 * rows * len(metrics) * comparison.obs.grid.size * bool(maps)
    with job.holding(held, "the maps"):
        whole = np.full((rows, len(metrics), comparison.obs.grid.size * bool(maps)), np.nan, "f4")
        counts = np.zeros(whole.shape[2], np.int32)
        for band in score_climate(comparison, metrics, periods, job):
            errors = np.concatenate([band.errors, band.floors[None]])
            totals = totals + comparison.area_sums(errors, band.cells)
            sizes += band.counts.sum(axis=1)
            observed += band.observed
            covered = covered + comparison.covered(band.counts[-1], band.cells)
            if maps:
                whole[:own, :, band.cells], counts[band.cells] = band.maps, band.counts[-1]
        if maps:
            for m, metric in enumerate(metrics):
                maps.write(metric, slice(0, len(counts)), whole[:, m])
            maps.write_counts(slice(0, len(counts)), counts)
    _report_sample(int(sizes[-1]), observed)
    comparison.check_cover(covered)
    means = np.moveaxis(totals[0] / np.where(totals[1] > 0, totals[1], np.nan), -1, 1)
    means[:, :, _too_short(comparison.obs, metrics, periods)] = np.nan
    values = np.full((rows, *means.shape[1:]), np.nan)  # the climatology has no weather to score
    values[:own] = means[:-1]
    tables = {"value": values, "floor": np.broadcast_to(means[-1], values.shape)}
    series = np.full((rows, len(comparison.obs.timeline), len(metrics)), np.nan)
    return Findings(metrics, tables, series, sizes, np.empty((rows, 0)))


def _too_short(obs: Field, metrics: Sequence[str], periods: Periods) -> NDArray[np.bool_]:
    """Which (periods, metrics) have no statistic, as one year of months has no anomalies."""
    parts = [obs.during(obs.timeline[steps]) for steps in periods.values()]
    return ~np.array([[CLIMATE_METRICS[name].applies(part) for name in metrics] for part in parts])


def merged(found: Sequence[Findings], metrics: Sequence[str]) -> Findings:
    """The findings of both passes, with the metrics in the given order. The first's sample wins."""
    held = [metric for one in found for metric in one.metrics]
    if len(found) == 1 and held == list(metrics):
        return found[0]
    order = [held.index(metric) for metric in metrics]
    tables = {}
    for key in {key for one in found for key in one.tables}:
        parts = [one.tables.get(key, np.nan * one.tables["value"]) for one in found]
        tables[key] = np.concatenate(parts, axis=-1)[..., order]
    series = np.concatenate([one.series for one in found], axis=-1)[..., order]
    return found[0]._replace(metrics=metrics, tables=tables, series=series)

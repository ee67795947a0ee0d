"""`dbn-sample`: from index series to the posterior of a dynamic Bayesian network."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Unpack

import numpy as np

from climens.dbn.datasets import data_sets
from climens.dbn.posterior import Posterior, read_posterior, stack_summaries, write_posterior
from climens.dbn.preparation import Preparation, prepare
from climens.dbn.settings import (
    DEFAULT_PRECISION,
    MOST_SWITCHES,
    Model,
    Sampling,
    regime_counts,
    season_name,
    within,
)
from climens.fields.inputs import Inputs, PathLike
from climens.outputs.batch import write_each
from climens.outputs.checkpoint import remove_checkpoint
from climens.outputs.destination import Destination, plan_output
from climens.outputs.directories import among_outputs
from climens.outputs.orphans import warn_of_orphans
from climens.runtime.errors import UsageError
from climens.runtime.job import Job
from climens.runtime.messages import warning
from climens.runtime.options import Options
from climens.storage.sources import Source


@dataclass(frozen=True)
class _SampleSettings:
    preparation: Preparation
    model: Model
    sampling: Sampling
    regimes: range | None
    switches: int | None


def dbn_sample(
    series: Inputs,
    *,
    output: PathLike,
    index: str | Sequence[str] | None = None,
    period: str | None = None,
    season: str = "all",
    raw: bool = False,
    step: str | None = None,
    date_order: str | None = None,
    max_lag: int = Model.max_lag,
    max_parents: int = Model.max_parents,
    prior_shape: float = Model.prior_shape,
    prior_scale: float = Model.prior_scale,
    prior_variance: float = Model.prior_variance,
    sampler: str = Sampling.sampler,
    chains: int = Sampling.chains,
    precision: float | None = None,
    steps: int | None = None,
    thin: int | None = None,
    seed: int = 0,
    splits: int = Sampling.splits,
    regimes: int | str | None = None,
    switches: int | None = None,
    **options: Unpack[Options],
) -> list[Posterior]:
    """Sample the network of each data set, write its posterior, and return the posteriors.

    `series` are NetCDF or text files, directories of them, or xarray objects. They are joined on
    time into one data set, unless `output` is a directory: then each is a data set of its own, and
    one that fails does not stop the others. Rows with a missing value at any lag are not used.

    Chains run until every edge probability has a standard error under `precision` (default 0.004),
    or for `steps` steps each. `ClimensError` is raised, and nothing is written, if they have not
    converged. `regimes` is a number or a range such as `"1:4"`; each regime may be entered or left
    `switches` times. The years are split in two `splits` times, for the replicates from which
    `dbn_compare` knows the noise of the record. docs/networks.md describes every setting.
    """
    if switches is not None:
        if regimes is None:
            raise UsageError("--switches needs --regimes")
        within("--switches", switches, 1, MOST_SWITCHES)
    wanted = _SampleSettings(
        Preparation.parse(index, period, season, raw, step, date_order),
        Model(max_lag, max_parents, *map(float, (prior_shape, prior_scale, prior_variance))),
        Sampling(str(sampler), chains, precision, steps, thin, seed, splits),
        None if regimes is None else regime_counts(regimes),
        switches,
    )
    settings = asdict(wanted.preparation) | asdict(wanted.model) | asdict(wanted.sampling)
    settings |= {"period": period, "step": step, "regimes": regimes, "switches": switches}
    with Job(options, among_outputs(output)) as job:
        sets, writers = data_sets(series, output, job), {}
        for path, files in sets.items():
            destination = plan_output(path, job, "dbn-sample", {"series": files}, settings)
            writers[path.stem] = partial(_sample, files, destination, wanted, job)
        write_each(writers)
        warn_of_orphans(output, sets, [file for files in sets.values() for file in files], job)
    return [read_posterior(path) for path in sets]


def _sample(
    files: Sequence[Source], destination: Destination, wanted: _SampleSettings, job: Job
) -> None:
    if destination.is_current:
        return
    model, sampling = wanted.model, wanted.sampling
    table, rows = prepare(files, wanted.preparation, model, job)
    # Only now is numba loaded, so that a refusal, or an output that is current, comes at once.
    from climens.dbn.moments import moments, working_bytes
    from climens.dbn.regimes import Regimes, find_regimes
    from climens.dbn.replicates import with_replicates
    from climens.dbn.resume import Checkpoint
    from climens.dbn.sampling import NotConverged, sample_network

    indices, most = len(table.names), wanted.regimes[-1] if wanted.regimes else 1
    size = 8 * (indices * (model.max_lag + 1)) ** 2 + 3 * table.values.nbytes
    size += (300 + 64 * sampling.splits) * most * indices**2 * model.max_lag
    with job.holding(size, f"a network of {indices} indices at {model.max_lag} lags"):
        division = Regimes(np.zeros(len(rows), np.int64), None, {})
        if wanted.regimes:
            division = find_regimes(
                table.values, rows, model, wanted.regimes, wanted.switches, sampling.seed, job
            )
        weights = np.eye(division.path.max() + 1)[:, division.path]
        checkpoint, summaries = Checkpoint(destination), []
        for regime, weight in enumerate(weights):
            own = rows[weight > 0]
            job.require(working_bytes(indices, model), "the Gram matrix")
            data = moments(table.values, own, model)
            label = destination.path.stem + (f", regime {regime + 1}" if len(weights) > 1 else "")
            try:
                state = checkpoint.regimes[regime]
                network = sample_network(data, table.names, sampling, job, state, label)
            except NotConverged:
                remove_checkpoint(destination)
                raise
            record = (table.values, own, table.timeline.years[own])
            summaries.append(with_replicates(network, data, *record, sampling, job))
    posterior = Posterior(
        path=destination.path,
        names=table.names,
        model=model,
        settings={
            "season": season_name(wanted.preparation.season),
            "step": table.timeline.frequency,
            "preprocessing": "none" if wanted.preparation.raw else "standardised anomalies",
            "sampler": sampling.sampler,
            "chains": sampling.chains,
            "precision": sampling.target if np.isfinite(sampling.target) else None,
            "seed": sampling.seed,
            "switches": division.switches,
        },
        variables=stack_summaries(summaries),
        timeline=table.timeline[rows],
        regime_weight=weights,
        criterion=division.criterion,
        patterns={one.name: one.pattern for one in table.series if one.pattern is not None},
    )
    write_posterior(posterior, destination)
    remove_checkpoint(destination)
    error = posterior.variables["edge_probability_error"].max()
    if sampling.steps and not sampling.precision and error > DEFAULT_PRECISION:
        warning(f"after {sampling.steps:,} steps the largest Monte Carlo error is {error:.2g}")

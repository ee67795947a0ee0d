"""The dbn-sample command."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from climens.cli import options as shared
from climens.cli.options import Format, option, period_option
from climens.cli.report import print_records
from climens.dbn.settings import DEFAULT_PRECISION, Model, Sampling

if TYPE_CHECKING:
    from climens.dbn.posterior import Posterior

Sampler = StrEnum("Sampler", "gibbs mc3 rjmcmc")
Step = StrEnum("Step", "day month")
DateOrder = StrEnum("DateOrder", "dmy mdy")
_series = partial(option, panel="Series")
_model = partial(option, panel="Model")
_sampling = partial(option, panel="Sampling")


@shared.shared_options()
def command(
    call: shared.Call,
    series: Annotated[list[Path], Argument(help="Index series: NetCDF, text, or directories.")],
    output: shared.OutFileOrDirectory,
    index: Annotated[
        list[str] | None,
        _series(help="Indices to use; NEW=OLD renames. Default: all.", metavar="A,B"),
    ] = None,
    period: Annotated[
        str | None, period_option("--period", "Default: what all series cover.")
    ] = None,
    season: Annotated[
        str, _series(help="Months to predict: DJF, or 12,1,2.", metavar="MONTHS")
    ] = "all",
    raw: Annotated[
        bool,
        _series("--raw", help="Use the series as they stand: no averaging, anomalies or scaling."),
    ] = False,
    step: Annotated[
        Step | None, _series(help="Average to this. Default: month, unless --raw.")
    ] = None,
    date_order: Annotated[DateOrder | None, _series(help="How to read 01/02/1960.")] = None,
    max_lag: Annotated[int, _model(help="Longest lag, in steps.")] = Model.max_lag,
    max_parents: Annotated[int, _model(help="Most parents of an index.")] = Model.max_parents,
    prior_shape: Annotated[
        float, _model(help="a: shape of the precision's gamma prior.")
    ] = Model.prior_shape,
    prior_scale: Annotated[float, _model(help="b: its scale.")] = Model.prior_scale,
    prior_variance: Annotated[
        float, _model(help="v: a coefficient's variance, over the noise's.")
    ] = Model.prior_variance,
    regimes: Annotated[
        str | None,
        _model(help="Number of regimes, or a range such as 1:4 to choose from.", metavar="K"),
    ] = None,
    switches: Annotated[
        int | None,
        _model(help="Times that a regime may be entered or left. Default: fitted.", metavar="C"),
    ] = None,
    sampler: Annotated[Sampler, _sampling(help="All give the same posterior.")] = Sampler.gibbs,
    chains: Annotated[int, _sampling(help="Chains for each index.")] = Sampling.chains,
    precision: Annotated[
        float | None,
        _sampling(help=f"Standard error for every edge to reach. Default: {DEFAULT_PRECISION}."),
    ] = None,
    steps: Annotated[int | None, _sampling(help="Fix the length of each chain instead.")] = None,
    thin: Annotated[int | None, _sampling(help="With --steps: steps between kept draws.")] = None,
    splits: Annotated[
        int, _sampling(help="Splits of the years in two, which measure the record's noise.")
    ] = Sampling.splits,
    seed: shared.Seed = 0,
    style: shared.ReportFormat = Format.table,
) -> None:
    """Sample the posterior of a network of lagged links between climate indices.

    Several inputs are joined on time, unless the output is a directory.
    A killed run resumes when it is started again with the same inputs and options.

    Example: climens dbn-sample indices.nc --season DJF -o posterior.nc
    """
    posteriors = call()
    if style is not Format.table:
        print_records([edge for posterior in posteriors for edge in posterior.edges()], style)
    elif len(posteriors) > 1:
        print_records([_overview(posterior) for posterior in posteriors], style)
    else:
        _show(posteriors[0])


def _overview(posterior: Posterior) -> dict[str, Any]:
    line = posterior.timeline
    return {
        "dataset": posterior.path.stem,
        "indices": len(posterior.names),
        "rows": len(line),
        "period": f"{line.label(0)}:{line.label(-1)}",
        "regimes": posterior.regimes,
        "edges above 0.5": len(posterior.edges()),
        "largest error": round(float(posterior.variables["edge_probability_error"].max()), 5),
        "largest R-hat": f"{posterior.variables['r_hat'].max():.3f}",
    }


def _show(posterior: Posterior) -> None:
    print_records([_overview(posterior)], Format.table)
    if len(posterior.criterion) > 1:
        print()
        lengths = [{"regimes": k, "description length": v} for k, v in posterior.criterion.items()]
        print_records(lengths, Format.table, "The shortest description is chosen")
    edges = posterior.edges()
    for regime, weight in enumerate(posterior.regime_weight, 1):
        rows = [
            {name: edge[name] for name in ("child", "parent", "lag")}
            | {
                "probability": f"{edge['probability']:.3f}",
                "coefficient": f"{edge['coefficient']:+.3f}",
                "95% HDI": f"{edge['hdi_lower']:+.3f} to {edge['hdi_upper']:+.3f}",
                "in MAP graph": "yes" if edge["in_map"] else "no",
            }
            for edge in edges
            if edge["regime"] == regime
        ]
        print()
        if posterior.regimes > 1:
            print(f"Regime {regime}, {weight.sum():.0f} rows: {posterior.timeline[weight > 0]}")
        print_records(rows, Format.table)

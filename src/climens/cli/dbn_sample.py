"""The dbn-sample command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from climens.cli.options import (
    Format,
    OutFileOrDirectory,
    ReportFormat,
    Seed,
    option,
    period_option,
    shared_options,
)
from climens.cli.report import print_records
from climens.dbn.settings import DEFAULT_PRECISION, Model, Sampling

if TYPE_CHECKING:
    from climens.dbn.posterior import Posterior

Sampler = StrEnum("Sampler", "gibbs mc3 rjmcmc")
Step = StrEnum("Step", "day month")
DateOrder = StrEnum("DateOrder", "dmy mdy")


@shared_options()
def command(
    series: Annotated[list[Path], Argument(help="Index series: NetCDF, text, or directories.")],
    output: OutFileOrDirectory,
    index: Annotated[
        list[str] | None,
        option(
            help="Indices to use; NEW=OLD renames. Default: all.", panel="Series", metavar="A,B"
        ),
    ] = None,
    period: Annotated[
        str | None, period_option("--period", "Default: what all series cover.")
    ] = None,
    season: Annotated[
        str, option(help="Months to predict: DJF, or 12,1,2.", panel="Series", metavar="MONTHS")
    ] = "all",
    raw: Annotated[
        bool,
        Option(
            "--raw",
            help="Use the series as they stand: no averaging, anomalies or scaling.",
            rich_help_panel="Series",
        ),
    ] = False,
    step: Annotated[
        Step | None, option(help="Average to this. Default: month, unless --raw.", panel="Series")
    ] = None,
    date_order: Annotated[
        DateOrder | None, option(help="How to read 01/02/1960.", panel="Series")
    ] = None,
    max_lag: Annotated[int, option(help="Longest lag, in steps.", panel="Model")] = Model.max_lag,
    max_parents: Annotated[
        int, option(help="Most parents of an index.", panel="Model")
    ] = Model.max_parents,
    prior_shape: Annotated[
        float, option(help="a: shape of the precision's gamma prior.", panel="Model")
    ] = Model.prior_shape,
    prior_scale: Annotated[float, option(help="b: its scale.", panel="Model")] = Model.prior_scale,
    prior_variance: Annotated[
        float, option(help="v: a coefficient's variance, over the noise's.", panel="Model")
    ] = Model.prior_variance,
    regimes: Annotated[
        str | None,
        option(
            help="Number of regimes, or a range such as 1:4 to choose from.",
            panel="Model",
            metavar="K",
        ),
    ] = None,
    switches: Annotated[
        int | None,
        option(
            help="Times that a regime may be entered or left. Default: fitted.",
            panel="Model",
            metavar="C",
        ),
    ] = None,
    sampler: Annotated[
        Sampler, option(help="All give the same posterior.", panel="Sampling")
    ] = Sampler.gibbs,
    chains: Annotated[
        int, option(help="Chains for each index.", panel="Sampling")
    ] = Sampling.chains,
    precision: Annotated[
        float | None,
        option(
            help=f"Standard error for every edge to reach. Default: {DEFAULT_PRECISION}.",
            panel="Sampling",
        ),
    ] = None,
    steps: Annotated[
        int | None, option(help="Fix the length of each chain instead.", panel="Sampling")
    ] = None,
    thin: Annotated[
        int | None, option(help="With --steps: steps between kept draws.", panel="Sampling")
    ] = None,
    seed: Seed = 0,
    style: ReportFormat = Format.table,
    **options: Any,
) -> None:
    """Sample the posterior of a network of lagged links between climate indices.

    Several inputs are joined on time, unless the output is a directory.
    A killed run resumes when it is started again with the same inputs and options.

    Example: climens dbn-sample indices.nc --season DJF -o posterior.nc
    """
    from climens.dbn.sample import dbn_sample

    posteriors = dbn_sample(
        series,
        output=output,
        index=index,
        period=period,
        season=season,
        raw=raw,
        step=step and step.value,
        date_order=date_order and date_order.value,
        max_lag=max_lag,
        max_parents=max_parents,
        prior_shape=prior_shape,
        prior_scale=prior_scale,
        prior_variance=prior_variance,
        sampler=str(sampler),
        chains=chains,
        precision=precision,
        steps=steps,
        thin=thin,
        seed=seed,
        regimes=regimes,
        switches=switches,
        **options,
    )
    if style is not Format.table:
        print_records([edge for posterior in posteriors for edge in posterior.edges()], style)
    elif len(posteriors) > 1:
        print_records([_overview(posterior) for posterior in posteriors], style)
    else:
        _show(posteriors[0])


def _overview(posterior: "Posterior") -> dict[str, Any]:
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


def _show(posterior: "Posterior") -> None:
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

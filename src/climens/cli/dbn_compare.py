"""The dbn-compare command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from climens.cli.console import printable
from climens.cli.options import Call, Format, OptionalOut, ReportFormat, shared_options
from climens.cli.report import print_records, print_table

if TYPE_CHECKING:
    from climens.dbn.ranking import Ranking

Report = StrEnum("Report", "ranks edges")
_VERDICTS = {True: "real", False: "could be chance", None: "-"}


@shared_options(without=("scheduler",))
def command(
    call: Call,
    posteriors: Annotated[list[Path], Argument(help="Posteriors from dbn-sample, or a directory.")],
    reference: Annotated[Path, Option(help="The posterior to measure from.", metavar="FILE")],
    output: OptionalOut = None,
    metrics: Annotated[
        str, Option(help="Some of wasserstein, kl and coefficient, the sharpest.", metavar="A,B")
    ] = "wasserstein,kl",
    group: Annotated[
        list[str] | None, Option(help="A group of indices; may be repeated.", metavar="NAME=A,B")
    ] = None,
    pool: Annotated[
        bool, Option("--pool", help="Average the runs (r1i1p1f1, r2i1p1f1) of each model.")
    ] = False,
    edges: Annotated[int, Option(help="Largest terms to list for each distance.")] = 3,
    style: ReportFormat = Format.table,
    report: Annotated[Report, Option(help="What CSV and JSON hold.")] = Report.ranks,
) -> None:
    """Rank networks by their distance from a reference network.

    Example: climens dbn-compare models/*.nc --reference reanalysis.nc --pool -o ranking.nc
    """
    ranking = call()
    if style is Format.table:
        _show_ranks(ranking)
        _show_edges(ranking)
    elif report is Report.edges:
        print_records([edge._asdict() for edge in ranking.edges], style)
    else:
        print_records(ranking.records(), style)


def _show_ranks(ranking: Ranking) -> None:
    """For each metric, a row for each data set, with its rank and distance in each block."""
    from climens.dbn.distances import DISTANCES

    # Where every index is in one group, that block would only repeat `all`.
    by_region = ranking.variables["value"].swapaxes(0, 1)
    blocks = [
        region
        for region, values in zip(ranking.regions, by_region, strict=True)
        if (values != by_region[0]).any()
    ]
    records = [record for record in ranking.records() if record["region"] in ("all", *blocks)]
    is_pooled = ranking.variables["runs"].max() > 1
    for metric in ranking.metrics:
        rows: dict[str, list[str]] = {}
        for one in (record for record in records if record["metric"] == metric):
            row = rows.setdefault(one["dataset"], [one["dataset"]])
            row.append(f"{one['rank']:2}{'~' if one['tied'] else ' '} {one['value']:.4f}")
            if one["region"] == "all":
                row.append(f"{one['lower']:.4f}-{one['upper']:.4f}")
                row.append(f"{one['rank_best']}-{one['rank_worst']}" if one["tied"] else "")
                row.append({True: "yes", False: "no", None: "-"}[one["above_floor"]])
                floor = one["floor"]
                if is_pooled:
                    row.append(
                        f"{one['spread']:.4f} ({one['runs']})" if one["runs"] > 1 else "- (1)"
                    )
        pooled = ["spread (runs)"] if is_pooled else []
        header = [
            "dataset",
            "all",
            "95% interval",
            "rank could be",
            "told from perfect",
            *pooled,
            *blocks,
        ]
        title = f"Rank and {DISTANCES[metric].title} from {ranking.reference}"
        title += f". A perfect model would have {floor:.4f}" if floor >= 0 else ""
        print_table(header, list(rows.values()), title)
        print()
    if any(record["tied"] for record in records):
        print("~ marks a rank that cannot be told apart from a neighbour's.\n")
    for name, pairing in ranking.pairings.items():
        paired = ", ".join(f"{theirs} with {ours}" for ours, theirs in enumerate(pairing, 1))
        print(printable(f"Regimes of {name} paired with the reference's: {paired}"))


def _show_edges(ranking: Ranking) -> None:
    """The edges listed for `all`, each once, with its share of the distances that list it."""
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for edge in (edge for edge in ranking.edges if edge.region == "all"):
        regime = f" in regime {edge.regime}" if ranking.pairings else ""
        link = f"{edge.parent}(t-{edge.lag}) -> {edge.child}{regime}"
        row: dict[str, object] = {
            "dataset": edge.dataset,
            "edge": link,
            **{f"{metric} share": None for metric in ranking.metrics},
            "probability": f"{edge.probability:.2f} ({edge.reference_probability:.2f})",
            "coefficient": f"{edge.coefficient:+.2f} ({edge.reference_coefficient:+.2f})",
            "difference": _VERDICTS[edge.real],
            "": "opposite sign" if edge.opposite_sign else "",
        }
        rows.setdefault((edge.dataset, link), row)[f"{edge.metric} share"] = f"{edge.share:.1%}"
    title = "Edges with the largest share of each distance (the reference's values in brackets)"
    print_records(list(rows.values()), Format.table, title)

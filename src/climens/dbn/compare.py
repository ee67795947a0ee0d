"""`dbn-compare`: rank posteriors by their distance from a reference."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Unpack

from climens.dbn.comparable import aligned
from climens.dbn.distances import DEFAULT_DISTANCES, DISTANCES
from climens.dbn.groups import blocks
from climens.dbn.posterior import Posterior, read_posterior
from climens.dbn.ranking import Ranking, read_ranking, write_ranking
from climens.dbn.scoring import floors, ranked, score
from climens.dbn.settings import within
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.outputs.destination import plan_output
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.lists import names
from climens.runtime.messages import listing, warning
from climens.runtime.options import Options
from climens.storage.sources import Source

_RUN_LABEL = re.compile(r"([_.]historical)?[_.-]r\d+i\d+p\d+(f\d+)?")
_COPIES = 5  # the reference, a posterior twice over, and the terms of the distances


def dbn_compare(
    posteriors: Inputs,
    *,
    reference: Input,
    output: PathLike | None = None,
    metrics: str | Sequence[str] = DEFAULT_DISTANCES,
    group: Mapping[str, str | Sequence[str]] | None = None,
    pool: bool = False,
    edges: int = 3,
    **options: Unpack[Options],
) -> Ranking:
    """Rank posteriors by each metric, for each block of edges, and write the ranking if asked.

    A data set is named after its file. `group` maps a name to indices. With `pool`, files whose
    names differ only in a label such as `r1i1p1f1` are runs of one model, whose distance is their
    mean. `edges` is how many of the largest terms of each distance to list. Posteriors that differ
    from the reference in indices, settings, record length or patterns raise `InputError`.
    """
    chosen = tuple(dict.fromkeys(metric.lower() for metric in names(metrics)))
    if not chosen or not set(chosen) <= set(DISTANCES):
        raise UsageError(f"--metrics is {metrics!r}; expected some of {listing(DISTANCES)}")
    within("--edges", edges, 0, 100)
    with Job(options, output) as job:
        paths, base = resolve(posteriors, job), resolve_one(reference, job, "posterior")
        destination = None
        if output is not None:
            settings = {
                "metrics": chosen,
                "groups": list((group or {}).items()),
                "pool": pool,
                "edges": edges,
            }
            inputs = {"posteriors": paths, "reference": [base]}
            destination = plan_output(output, job, "dbn-compare", inputs, settings)
            if destination.is_current:
                return read_ranking(output)
        standard = read_posterior(base)
        size = sum(values.nbytes for values in standard.variables.values())
        job.require(_COPIES * size, f"comparing posteriors of the size of {base}")
        ranking = _rank(_named(paths), standard, chosen, group or {}, pool, edges)
        if destination is not None:
            write_ranking(ranking, destination)
    return ranking


def _rank(
    paths: Mapping[str, Source],
    reference: Posterior,
    metrics: tuple[str, ...],
    groups: Mapping[str, str | Sequence[str]],
    pool: bool,
    listed: int,
) -> Ranking:
    masks = blocks(reference.names, groups)
    itself = [name for name, path in paths.items() if path.resolve() == reference.path.resolve()]
    models: dict[str, list[str]] = {}
    for name in paths:
        # The reference is never pooled, even with other runs of its own model.
        model = _RUN_LABEL.sub("", name) if pool and name not in itself else name
        if model in itself and name not in itself:
            model += " (others)"
        models.setdefault(model, []).append(name)
    pairings, unreplicated = {}, [] if reference.splits else [reference.path.stem]

    def runs(members: list[str]) -> Iterator[Posterior]:
        records: dict[bytes, str] = {}
        for name in members:
            posterior, pairing = aligned(read_posterior(paths[name]), reference)
            if (first := records.setdefault(_record_of(posterior), name)) != name:
                raise InputError(
                    f"{name} was sampled from the same series as {first}, so --pool would count "
                    "one run twice. Leave one of them out"
                )
            if reference.regimes > 1:
                pairings[name] = [regime + 1 for regime in pairing]
            if not posterior.splits:
                unreplicated.append(name)
            yield posterior

    scored = [
        score(model, runs(members), reference, masks, metrics, listed)
        for model, members in models.items()
    ]
    if unreplicated:
        warning(
            f"there are no replicates in {listing(dict.fromkeys(unreplicated))} (format 1, or "
            "--splits 0). Intervals and ties lack the sampling noise of these records, which is "
            "usually far larger than the Monte Carlo error that they hold. Run dbn-sample again"
        )
    if reference.regimes > 1:
        warning(
            "intervals and ties lack the noise of each record's division into regimes, so the "
            "floor is not given. Rank on posteriors without --regimes to tell models from perfect"
        )
    is_reference = [model in itself for model in models]
    variables = ranked(scored, is_reference, floors(reference, masks, metrics))
    edges = [edge for one in scored for edge in one.edges]
    return Ranking(
        reference.path.stem, tuple(models), tuple(masks), metrics, variables, edges, pairings
    )


def _record_of(posterior: Posterior) -> bytes:
    """What tells one record from another. Unlike the edges, the regression depends on no seed."""
    variables = posterior.variables
    return variables.get("full_coefficient", variables["coefficient_mean"]).astype("f4").tobytes()


def _named(paths: Sequence[Source]) -> dict[str, Source]:
    """Each file by its stem, or by as much of its path as tells it from others of that stem."""
    counts = Counter(path.stem for path in paths)
    root = os.path.commonpath([path.absolute() for path in paths])
    named: dict[str, Source] = {}
    for path in paths:
        long = path.absolute().relative_to(root)
        name = path.stem if counts[path.stem] == 1 else str(long).removesuffix(".nc")
        named[name if name not in named else str(path)] = path
    return named

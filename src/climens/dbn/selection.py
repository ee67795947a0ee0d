"""Which of the series in a data set's files are used, and under what names."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from climens.climate_indices.patterns import LEAST_PATTERN_CORRELATION, pattern_correlation
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing, notice
from climens.tables.series import IndexSeries, index_key

_LEAST_COMPARED, _LARGEST_JUMP = 24, 6.0  # values on each side, and standard deviations


def select(
    files: Sequence[Sequence[IndexSeries]], wanted: Sequence[str] | None
) -> list[IndexSeries]:
    """One series for each index, from the series of each file.

    `wanted` picks indices and gives their order; an entry `NEW=OLD` also renames one.
    """
    copies: dict[str, list[IndexSeries]] = {}
    for file in files:
        for series in file:
            copies.setdefault(index_key(series.name), []).append(series)
    alone = {file[0].source for file in files if len(file) == 1}
    if not wanted:
        return [_single(found, alone) for found in copies.values()]
    chosen = []
    for entry in wanted:
        new, _, old = ("", "", entry) if index_key(entry) in copies else entry.rpartition("=")
        if index_key(old) not in copies:
            raise InputError(
                f"--index {old}: no such series in {listing(file[0].source for file in files)}. "
                f"Found {listing((found[0].name for found in copies.values()), 30)}"
            )
        series = _single(copies[index_key(old)], alone)
        chosen.append(replace(series, name=new.strip() or series.name))
    keys = [index_key(series.name) for series in chosen]
    if repeated := [one.name for at, one in enumerate(chosen) if keys[at] in keys[:at]]:
        raise UsageError(f"--index names {repeated[0]} twice; expected each index once")
    return chosen


def _single(copies: list[IndexSeries], alone: set[str]) -> IndexSeries:
    """One series from several of one name: pieces of a record are joined, true doubles refused."""
    if len(copies) == 1:
        return copies[0]
    pieces = sorted(copies, key=lambda series: series.timeline.keys[0])
    if all(
        early.timeline.keys[-1] < late.timeline.keys[0]
        and early.timeline.step == late.timeline.step
        for early, late in pairwise(pieces)
    ):
        _check_patterns(pieces)
        _check_levels(pieces)
        keys = np.concatenate([piece.timeline.keys for piece in pieces])
        values = np.concatenate([piece.values for piece in pieces])
        return replace(pieces[0], timeline=pieces[0].timeline.at(keys), values=values)
    own = [series for series in copies if series.source in alone]
    sources = [series.source for series in copies]
    if len(own) == 1:
        others = listing(source for source in sources if source != own[0].source)
        notice(f"{own[0].name} is taken from its own file {own[0].source}, not from {others}")
        return own[0]
    remedy = (
        "Rename or remove one of the columns"
        if len(set(sources)) == 1
        else "Leave all but one out; or, if each is a data set, list the files and pass -o DIR/"
    )
    raise InputError(f"the series {copies[0].name} is duplicated, in {listing(sources)}. {remedy}")


def _check_levels(pieces: Sequence[IndexSeries]) -> None:
    """Refuse pieces that do not go on from each other, as totals and anomalies do not."""
    for early, late in pairwise(pieces):
        before, after = (piece.values[~np.isnan(piece.values)] for piece in (early, late))
        if min(before.size, after.size) < _LEAST_COMPARED:
            continue
        jump = after.mean() - before.mean()
        if abs(jump) > _LARGEST_JUMP * (before.std() + after.std()) / 2:
            raise InputError(
                f"{early.name} jumps by {jump:+.3g} from {early.source} to {late.source}. Give "
                "both in the same units, and both as anomalies or both as totals"
            )


def _check_patterns(pieces: Sequence[IndexSeries]) -> None:
    """Refuse pieces of a record whose EOFs, found apart, are not the same mode."""
    modes = [(piece.source, piece.pattern) for piece in pieces if piece.pattern is not None]
    for (early, one), (late, other) in pairwise(modes):
        if (likeness := pattern_correlation(one, other)) < LEAST_PATTERN_CORRELATION:
            raise InputError(
                f"{pieces[0].name} is not the same mode in {early} and {late} (pattern correlation "
                f"{likeness:+.2f}). Give `climens indices` the whole record in one call"
            )

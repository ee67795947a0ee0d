"""Giving modes their names and signs: by fixed rules, or by a reference's patterns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from climens.climate_indices.index import Floats, Mode, UnavailableError
from climens.climate_indices.patterns import LEAST_PATTERN_CORRELATION, pattern_correlation
from climens.runtime.messages import listing, notice, warning

_LEAST_LIKENESS = 0.3


@dataclass(frozen=True)
class Guide:
    """The modes of a reference, if there is one; whether to project on them; and the seed."""

    modes: Mapping[str, Mode] = field(default_factory=dict)
    path: str = ""
    projects: bool = False
    seed: int = 0

    def patterns(self, names: Sequence[str]) -> dict[str, Floats]:
        """The reference's patterns for those of `names` that it has."""
        return {name: self.modes[name].pattern for name in names if name in self.modes}

    def compared(self, name: str, mode: Mode) -> Mode:
        """The mode with its correlation with the reference's, and a notice if that is poor."""
        if name not in self.modes:
            if self.path:
                notice(f"{self.path} has no pattern for {name}, so the fixed rule is used")
            return mode
        if self.projects:
            return mode
        correlation = pattern_correlation(mode.pattern, self.modes[name].pattern)
        if correlation < LEAST_PATTERN_CORRELATION:
            warning(
                f"no mode is like the {name} of {self.path} (pattern correlation "
                f"{correlation:+.2f}), so dbn-compare will refuse it. Consider --project"
            )
        return mode._replace(correlation=correlation)

    def borrowed(self, names: Sequence[str]) -> dict[str, Mode]:
        """The reference's own modes, to project on."""
        if absent := [name for name in names if name not in self.modes]:
            raise UnavailableError(
                f"{self.path} has no pattern for {listing(absent)} to project on"
            )
        return {name: Mode(self.modes[name].pattern, self.modes[name].filter) for name in names}


def signed(mode: Mode, positive: Floats) -> Mode:
    """The mode with the sign that gives it a positive product with a pattern."""
    return mode.flipped() if np.nansum(mode.pattern * positive) < 0 else mode


def assign(
    modes: Sequence[Mode], targets: Mapping[str, Floats], *, may_flip: bool = True
) -> dict[str, Mode]:
    """A different mode for each target, with the largest sum of pattern correlations.

    If the modes are too few, the last targets get none.
    """
    names = list(targets)[: len(modes)]
    likeness = np.array(
        [[pattern_correlation(m.pattern, targets[n]) for m in modes] for n in names]
    )
    scores = np.abs(likeness) if may_flip else likeness
    best = max(
        permutations(range(len(modes)), len(names)),
        key=lambda order: sum(scores[row, column] for row, column in enumerate(order)),
    )
    return {
        name: modes[k].flipped() if may_flip and likeness[row, k] < 0 else modes[k]
        for row, (name, k) in enumerate(zip(names, best, strict=True))
    }


def note_if_unlike(name: str, mode: Mode, sketch: Floats) -> None:
    """Give notice of a mode that hardly resembles the one that it is named after."""
    likeness = pattern_correlation(mode.pattern, sketch)
    if likeness < _LEAST_LIKENESS:
        notice(
            f"the pattern of {name} is unlike the usual one (correlation {likeness:+.2f}). If the "
            "record holds a strong trend, narrow --base-period; or give a reference with --patterns"
        )

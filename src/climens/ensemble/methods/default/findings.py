"""What a fit of the default method found, in plain words."""

from collections.abc import Sequence

import numpy as np

from climens.ensemble.methods.contract import Parameters
from climens.ensemble.methods.default.weights import forced_amplitudes
from climens.runtime.messages import warning

FEW_FAMILIES = 5
_NO_EFFECT = 0.02


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def models(parameters: Parameters, members: Sequence[str]) -> list[str]:
    """The families, each member's weight, and what the observed trend did to the change."""
    return [*families(parameters, members), _trend(parameters)]


def families(parameters: Parameters, members: Sequence[str]) -> list[str]:
    """The families, and each member's share of the weight."""
    family, weight = parameters["member_family"], parameters["member_weight"]
    share, labels = weight / weight.sum(), np.unique(family)
    lines = [
        f"{_count(len(members), 'member', 'members')} in "
        f"{_count(labels.size, 'family', 'families')} of related models, with their weights:"
    ]
    for label in labels:
        own = np.flatnonzero(family == label)
        listed = ", ".join(f"{members[k]} {share[k]:z.1%}" for k in own.tolist())
        lines.append(f"  {label}: {listed}" if own.size > 1 else f"  {listed}")
    return lines


def _trend(parameters: Parameters) -> str:
    amplitude, reliability = parameters["case_amplitude"], parameters["amplitude_reliability"]
    factor = forced_amplitudes(amplitude, amplitude[:-1], reliability)[-1]
    if reliability < 0.1:
        return (
            "The weather hides the forced trend in the training period, so the observations leave "
            "the size of the change as the models have it."
        )
    seen = f"The observed trend is {amplitude[-1]:.2f} times the models' mean trend."
    if abs(factor - 1) < _NO_EFFECT:
        return f"{seen} That leaves the size of the change as the models have it."
    return (
        f"{seen} Allowing for the weather, that makes the change about {abs(factor - 1):.0%} "
        f"{'larger' if factor > 1 else 'smaller'} than the average model's."
    )


def weather(skill: float, is_used: bool) -> str:
    """Whether the members share the observed weather."""
    if is_used:
        return f"The members share the observed weather: they predict {skill:.0%} of its variance."
    return (
        "The members do not share the observed weather, as is normal for climate models, so the "
        "weather is part of the range."
    )


def warn_of_few(count: int) -> None:
    """Warn if there are too few families to measure the range."""
    if count < FEW_FAMILIES:
        warning(
            f"with {_count(count, 'family', 'families')} of models, the range of the change rests "
            f"largely on a prior. Add unrelated models until there are {FEW_FAMILIES} or more"
        )

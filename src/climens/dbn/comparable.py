"""Whether a posterior can be compared with the reference, and lining the two up."""

from dataclasses import asdict, replace

import numpy as np

from climens.climate_indices.patterns import LEAST_PATTERN_CORRELATION, pattern_correlation
from climens.dbn.posterior import CHILD_VARIABLES, Floats, Posterior
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, warning
from climens.tables.series import index_key

LENGTH_TOLERANCE = 0.1
_UNMISTAKABLE_CORRELATION = 0.8


def aligned(other: Posterior, reference: Posterior) -> tuple[Posterior, list[int]]:
    """`other` with the reference's order of indices and of regimes, and its regimes in that order.

    Raises InputError, with every reason at once, if the two are not comparable.
    """
    if faults := [*_setting_faults(other, reference), *_pattern_faults(other, reference)]:
        raise InputError(
            f"{other.path} cannot be compared with {reference.path}: " + ". ".join(faults)
        )
    if other.settings["preprocessing"] != reference.settings["preprocessing"]:
        warning(
            f"only one of {other.path} and {reference.path} was sampled with --raw; they compare "
            "only if its series were standardised anomalies already"
        )
    keys = list(map(index_key, other.names))
    order = [keys.index(index_key(name)) for name in reference.names]
    variables = {
        name: values[:, order] if name in CHILD_VARIABLES else values[:, order][:, :, order]
        for name, values in other.variables.items()
    }
    pairing = pair_regimes(reference.variables["edge_probability"], variables["edge_probability"])
    weight = other.regime_weight[pairing]
    rows, wanted = (w.sum(axis=1).astype(int) for w in (weight, reference.regime_weight))
    if any(map(_differ, rows, wanted, strict=True)):
        warning(
            f"the regimes of {other.path} have {listing(rows)} rows and the reference's "
            f"{listing(wanted)}; part of the distance comes from that"
        )
    variables = {name: values[pairing] for name, values in variables.items()}
    return replace(other, names=reference.names, variables=variables, regime_weight=weight), pairing


def pair_regimes(reference: Floats, other: Floats) -> list[int]:
    """For each of the reference's regimes, the other's, so that the total of |p - q| is least."""
    if len(reference) == 1:
        return [0]
    from scipy.optimize import linear_sum_assignment

    cost = [[np.abs(p - q).sum() for q in other] for p in reference]
    return linear_sum_assignment(cost)[1].tolist()


def _differ(rows: int, wanted: int) -> bool:
    return abs(rows - wanted) > LENGTH_TOLERANCE * max(rows, wanted)


def _setting_faults(other: Posterior, reference: Posterior) -> list[str]:
    faults = []
    keys, wanted = ({index_key(name): name for name in one.names} for one in (other, reference))
    if keys.keys() != wanted.keys():
        lacks = listing(wanted[key] for key in wanted if key not in keys) or "none"
        adds = listing(keys[key] for key in keys if key not in wanted) or "none"
        common = ",".join(name for key, name in wanted.items() if key in keys) or "NEW=OLD,..."
        faults.append(
            f"its indices differ (it lacks {lacks}, and adds {adds}); run dbn-sample on both with "
            f"--index {common}"
        )
    found, expected = (
        asdict(one.model)
        | {name: one.settings[name] for name in ("season", "step")}
        | {"regimes": one.regimes}
        for one in (other, reference)
    )
    for name, value in expected.items():
        is_same = (
            np.isclose(found[name], value, 1e-4, 0)
            if isinstance(value, float)
            else found[name] == value
        )
        if not is_same:
            option = f"--{name.replace('_', '-')}"
            remedy = "both with --step month" if name == "step" else f"it with {option} {value}"
            faults.append(f"its {option} is {found[name]}, not {value}; run dbn-sample on {remedy}")
    is_same_kind = all(found[name] == expected[name] for name in ("season", "step"))
    if is_same_kind and _differ(len(other.timeline), len(reference.timeline)):
        lines = other.timeline, reference.timeline
        spans = [f"{len(line)} rows ({line.label(0)} to {line.label(-1)})" for line in lines]
        faults.append(
            f"its record length is {spans[0]}, not {spans[1]}, which changes probabilities; "
            "run dbn-sample on the longer with a --period as long as the shorter"
        )
    return faults


def _pattern_faults(other: Posterior, reference: Posterior) -> list[str]:
    ours, theirs = (
        {index_key(n): p for n, p in one.patterns.items()} for one in (reference, other)
    )
    if unchecked := sorted((ours.keys() ^ theirs.keys()) & set(map(index_key, reference.names))):
        warning(
            f"only one of {other.path} and {reference.path} has a pattern for "
            f"{listing(unchecked)}, so their order and sign are not checked"
        )
    shared = [key for key in ours if key in theirs]
    r = {(a, b): pattern_correlation(theirs[a], ours[b]) for a in shared for b in shared}
    faults = []
    for key in shared:
        own = r[key, key]
        swaps = [b for b in shared if abs(r[key, b]) > abs(own) and abs(r[b, key]) > abs(r[b, b])]
        if swaps and abs(own) < _UNMISTAKABLE_CORRELATION:
            faults.append(f"{key} is swapped with {swaps[0]} (pattern correlation {own:+.2f})")
        elif own <= -LEAST_PATTERN_CORRELATION:
            faults.append(f"{key} has the opposite sign (pattern correlation {own:+.2f})")
        elif own < LEAST_PATTERN_CORRELATION:
            expected = f"expected {LEAST_PATTERN_CORRELATION} or more"
            faults.append(f"{key} has a pattern correlation of {own:+.2f} ({expected})")
    remedy = (
        "make its indices again with `climens indices --patterns` and the reference's indices, "
        "adding --project if the modes still differ"
    )
    return [f"its modes do not match: {', '.join(faults)}; {remedy}"] if faults else []

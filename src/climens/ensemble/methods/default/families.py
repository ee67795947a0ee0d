"""Families of related models, found from the likeness of their seasonal cycles and their names."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from climens.ensemble.methods.gp.covariances import Matrix
from climens.fields.field import Field
from climens.runtime.errors import InputError, UsageError
from climens.runtime.lists import names
from climens.runtime.messages import listing

Declared = Mapping[str, str | Sequence[str]]
"""Families as `--family` states them: each one's name, and its models or members."""

RELATED = 0.6
"""Groups of models are relatives if their mean `cycle_distances` is below this."""
ENOUGH_PATTERNS = 6
"""Models that differ in fewer ways are often alike by chance, so `RELATED` shrinks with them."""
RELATED_NAMESAKES = 0.9
"""The same for models whose names start with the same word, as CESM2 and CESM2-WACCM do."""


def cycle_distances(
    climatology: Matrix, area: Matrix, models: int, is_proportional: bool
) -> Matrix:
    """Squared distances between seasonal cycles, over the median between two models.

    `climatology` is (cases, phases, cells), with the `models` first. With one phase there is no
    cycle, and the means are compared.
    """
    if is_proportional:
        climatology = np.sqrt(np.maximum(climatology, 0))
    cycle = climatology
    if climatology.shape[1] > 1:
        cycle = climatology - climatology.mean(axis=1, keepdims=True)
    departure = cycle - cycle[:models].mean(axis=0)
    variance = np.square(departure[:models]).mean(axis=(0, 1))
    variance += 1e-6 * (variance @ area) + 1e-12 * np.square(climatology).mean() + 1e-60
    standardised = (departure * np.sqrt(area / variance)).reshape(len(cycle), -1)
    products = standardised @ standardised.T
    squares = products.diagonal()
    distance = np.maximum(squares[:, None] + squares - 2 * products, 0)
    between_models = distance[np.triu_indices(models, 1)]
    usual = np.median(between_models) if models > 1 else 0.0
    return np.asarray(distance / max(usual, 1e-6))


def check_declared(declared: Declared, members: Sequence[Field]) -> None:
    """Refuse a name that is neither a member's nor a model's."""
    known = {name for member in members for name in (member.name, member.model)}
    for family, listed in declared.items():
        if unknown := [name for name in names(listed) if name not in known]:
            raise InputError(
                f"--family {family} names {listing(unknown)}; expected some of the models "
                f"{listing(sorted({member.model for member in members}), 50)}"
            )


def declared_families(
    declared: Declared, members: Sequence[str], models: Sequence[str]
) -> dict[str, str]:
    """The family of each model that `--family` names, itself or through one of its members."""
    model_of = dict(zip(members, models, strict=True)) | {model: model for model in models}
    found: dict[str, str] = {}
    for family, listed in declared.items():
        for name in filter(model_of.__contains__, names(listed)):
            if found.setdefault(model_of[name], family) != family:
                raise UsageError(f"--family puts {model_of[name]} in two families; expected one")
    return found


def _pattern_count(distance: Matrix) -> float:
    """In how many independent ways the models differ: the effective rank of their covariance."""
    centring = np.eye(len(distance)) - 1 / len(distance)
    products = centring @ distance @ centring
    return max(float(np.trace(products) ** 2 / (np.square(products).sum() + 1e-300)), 1)


def find_families(
    distance: Matrix, models: Sequence[str], declared: Mapping[str, str]
) -> NDArray[np.str_]:
    """The name of each model's family, by average-linkage clustering of those not `declared`.

    A family that is found takes the name of its first model.
    """
    first_word = np.array([re.split(r"[^a-z]", name.lower())[0] for name in models])
    namesakes = (first_word[:, None] == first_word) & (np.char.str_len(first_word) > 2)
    if namesakes.all():  # such as model1, model2, ...
        namesakes[:] = False
    distance = distance[: len(models), : len(models)]
    related = RELATED * min(1, _pattern_count(distance) / ENOUGH_PATTERNS)
    apart = distance / np.where(namesakes, RELATED_NAMESAKES, related)
    apart[[name in declared for name in models]] = np.inf
    apart = np.maximum(apart, apart.T)
    np.fill_diagonal(apart, np.inf)
    head = np.arange(len(models))
    while apart.min() < 1:
        kept, joining = sorted(np.unravel_index(apart.argmin(), apart.shape))
        sizes = np.bincount(head)[[kept, joining]]
        apart[kept] = apart[:, kept] = np.average(apart[[kept, joining]], axis=0, weights=sizes)
        apart[joining] = apart[:, joining] = np.inf
        head[head == joining] = kept
    # A declared name must not take in an undeclared model that happens to bear it.
    heads = [models[k] for k in head.tolist()]
    found = [f"{name} (found)" if name in declared.values() else name for name in heads]
    return np.array([declared.get(name, own) for name, own in zip(models, found, strict=True)])

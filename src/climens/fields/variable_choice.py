"""Which of a file's variables is meant."""

import re

from climens.cf.axes import (
    find_time,
)
from climens.cf.conversion import conversion
from climens.cf.same_quantity import are_same_quantity
from climens.cf.variables import Variable, data_variables, describe
from climens.fields.branding import accepted_names, familiar_name
from climens.fields.parts import NoVariableError, Part, Reading, parts_of
from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.storage.dataset import Dataset, text_attribute
from climens.storage.files import open_file
from climens.storage.sources import Source


class SeveralVariablesError(InputError):
    """More than one variable of the file could be meant."""


def read_parts(path: Source, reading: Reading) -> list[Part]:
    """The parts in a file: one, or one for each member that it holds. Units are not yet set."""
    with open_file(path) as dataset:
        return parts_of(path, dataset, choose_variable(path, dataset, reading), reading.select)


def field_variables(dataset: Dataset) -> list[str]:
    """The variables of an open file that vary in time and do not just describe another."""
    names = [name for name in data_variables(dataset) if find_time(dataset, name)[1] is not None]
    described = {f"{name}_sd" for name in names}
    for name in names:
        described.update(text_attribute(dataset[name], "ancillary_variables").split())
    most = max((dataset[name].ndim for name in names if name not in described), default=0)
    return [n for n in names if n not in described and dataset[n].ndim >= min(most, 2)]


def choose_variable(path: Source, dataset: Dataset, reading: Reading) -> str:
    """The variable that was asked for, or the only one that can be meant."""
    option = f"--{reading.prefix}var"
    if reading.var:
        present = data_variables(dataset)
        found = [
            stored
            for name in map(str.strip, reading.var.split(","))
            for stored in present
            if name in accepted_names(stored, dataset.attrs)
        ]
        if found:
            _refuse_unlike(path, dataset, found, option)
            return found[0]
        others = listing(familiar_name(name, dataset.attrs) for name in field_variables(dataset))
        raise NoVariableError(
            f"{path} has no variable {reading.var!r}, but {others or 'no field at all'}. "
            f"Choose another with {option}"
        )
    meant = names = field_variables(dataset)
    if not names:
        raise NoVariableError(f"{path} has no variable with a time coordinate")
    if len(names) > 1 and (like := reading.like):
        meant = [name for name in names if name == like.name] or [
            name for name in names if _alike(describe(path, dataset, name), like)
        ]
        keys = {name: describe(path, dataset, name).quantity.key for name in meant}
        meant = [name for name in meant if keys[name] == like.quantity.key] or meant
    # Archives name a file for its variable, and add station counts, errors and the like.
    for hints in ([text_attribute(dataset, "variable_id")], re.split(r"[_.-]", path.stem)):
        meant = [name for name in meant if name in hints] or meant
    if len(meant) != 1:
        raise SeveralVariablesError(
            f"{path} has several variables ({listing(names)}). Pick one with {option}"
        )
    return meant[0]


def _refuse_unlike(path: Source, dataset: Dataset, names: list[str], option: str) -> None:
    """Several names are alternatives. Whoever lists two quantities would get only the first."""
    for name in names[1:]:
        first, other = (describe(path, dataset, one).quantity for one in (names[0], name))
        if first.key and other.key and not are_same_quantity(first, other):
            raise SeveralVariablesError(
                f"{path} has both {names[0]} and {name}, and this takes one variable at a time: "
                f"a list after {option} gives other names for the same one. Run it once for each"
            )


def _alike(one: Variable, other: Variable) -> bool:
    if not are_same_quantity(one.quantity, other.quantity):
        return False
    if not (one.quantity.is_general or other.quantity.is_general):
        return True
    return bool(one.units and other.units and conversion(one.units, other.units))

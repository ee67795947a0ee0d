"""Telling apart variables that are stored under one name, as CMIP7's mean and maximum `tas` are."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from climens.cf.variables import Variable
from climens.runtime.errors import InputError
from climens.runtime.messages import listing

_NAMED_EXTREME = r"max|min|^t[xn]|^m[xn]"


def branding_suffix(name: str, file_attrs: Mapping[str, Any]) -> str:
    """CMIP7's labels of a variable, such as `tmaxavg-h2m-hxy-u`; empty for any other variable."""
    stated, _, suffix = str(file_attrs.get("branded_variable", "")).partition("_")
    is_meant = str(file_attrs.get("variable_id", stated or name)) == name
    return str(file_attrs.get("branding_suffix", suffix)).strip() if is_meant else ""


def familiar_name(name: str, file_attrs: Mapping[str, Any]) -> str:
    """A variable's name in earlier archives: `tasmax` for CMIP7's `tas_tmaxavg`."""
    extreme = re.match("t(max|min)", branding_suffix(name, file_attrs))
    return name + extreme[1] if extreme and not name.endswith(extreme[1]) else name


def accepted_names(name: str, file_attrs: Mapping[str, Any]) -> set[str]:
    """What `--var` may call a stored variable."""
    suffix = branding_suffix(name, file_attrs)
    branded = [f"{name}_{suffix}", f"{name}_{suffix.partition('-')[0]}"] if suffix else []
    return {familiar_name(name, file_attrs), *branded}


def statistic(variable: Variable) -> str | None:
    """`maximum`, `minimum` or `mean` over time; None if `cell_methods` adds nothing to the name."""
    method = re.search(r"\btime: (?:\w+: )*(\w+)", str(variable.attrs.get("cell_methods", "")))
    if not method or re.search(_NAMED_EXTREME, variable.name, re.IGNORECASE):
        return None
    return method[1] if method[1] in ("maximum", "minimum") else "mean"


def refuse_namesakes(found: Iterable[tuple[Variable, Mapping[str, Any]]]) -> None:
    """Refuse variables, each with its file's attributes, that share a name and nothing more."""
    meanings: dict[tuple[str, str], dict[str, Variable]] = {}
    for variable, file_attrs in found:
        suffix = branding_suffix(variable.storage.name, file_attrs)
        stated = {"branding": suffix and f"{variable.storage.name}_{suffix}"}
        for basis, meaning in (stated | {"cell_methods": statistic(variable) or ""}).items():
            if meaning:
                meanings.setdefault((variable.name, basis), {})[meaning] = variable
    for (name, basis), examples in meanings.items():
        if len(examples) > 1:
            kinds = listing(f"{meaning} ({one.path})" for meaning, one in examples.items())
            remedy = "Pick one with --var, or narrow" if basis == "branding" else "Narrow"
            raise InputError(
                f"the files hold different variables called {name}, as their {basis} shows: "
                f"{kinds}. {remedy} the list of files"
            )

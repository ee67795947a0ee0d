"""The global attributes that the user gives with `--attr` and `--attrs`."""

import re
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Any

from climens.runtime.errors import InputError, UsageError
from climens.runtime.lists import pairs
from climens.runtime.options import Options

_RESERVED = r"climens_.*|non_cf_.*|history|Conventions|featureType|external_variables"


def user_attributes(options: Options) -> dict[str, Any]:
    """Those of the file, with those of `--attr` over them."""
    table = options.get("attrs") or {}
    given = dict(table if isinstance(table, Mapping) else _read_table(Path(table)))
    given |= pairs(options.get("attr"), "--attr")
    for name in given:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,200}", name):
            raise UsageError(
                f"{name!r} cannot name an attribute; expected a letter, then letters, digits or _"
            )
        if re.fullmatch(_RESERVED, name):
            raise UsageError(f"climens sets the attribute {name} itself. Leave it out")
    return {name: _value(name, value) for name, value in given.items()}


def _read_table(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"--attrs {path}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f'--attrs {path}: {error}; expected TOML in UTF-8, such as license = "CC BY 4.0"'
        ) from error


def _value(name: str, value: Any) -> Any:
    """Text or numbers, as NetCDF and Zarr both hold them. ACDD separates texts by commas."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if items and all(type(item) is float or _is_small_integer(item) for item in items):
        return value
    if any(isinstance(item, Mapping | list) for item in items):
        raise UsageError(f"the attribute {name} is a table; expected text, numbers or a list")
    return ", ".join(
        item.isoformat() if isinstance(item, date | time) else str(item) for item in items
    )


def _is_small_integer(item: object) -> bool:
    return type(item) is int and abs(item) < 2**63

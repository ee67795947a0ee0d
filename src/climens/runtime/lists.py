"""Lists of names, as options and arguments give them."""

from collections.abc import Iterable, Mapping
from typing import Any

from climens.runtime.errors import UsageError


def names(given: str | Iterable[str] | None) -> list[str]:
    """The names in `"a, b"` or `["a", "b,c"]`, without spaces around them or empty entries."""
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def pairs(given: str | Iterable[str] | Mapping[str, Any] | None, option: str) -> dict[str, Any]:
    """Read the repeated `NAME=VALUE` of an option. A dict is taken as it is."""
    if isinstance(given, Mapping):
        return dict(given)
    found = {}
    for item in [given] if isinstance(given, str) else given or ():
        name, _, value = item.partition("=")
        if not name.strip() or not value.strip():
            raise UsageError(f"{option} is {item!r}; expected NAME=VALUE")
        found[name.strip()] = value.strip()
    return found

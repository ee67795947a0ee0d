"""Lists of names, as options and arguments give them."""

from collections.abc import Iterable


def names(given: str | Iterable[str] | None) -> list[str]:
    """The names in `"a, b"` or `["a", "b,c"]`, without spaces around them or empty entries."""
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]

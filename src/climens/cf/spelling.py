"""Units as UDUNITS reads them, from the ways in which files write them, and CF's own names."""

import re
from functools import cache
from importlib.resources import files

_DEGREES = r"(deg(rees?)?|°|º)"
_SPELLINGS = {
    rf"{_DEGREES}?[ _.]*(c|celsius|celcius|centigrade)|℃": "degC",
    rf"{_DEGREES}?[ _.]*(k|kelvins?)": "K",
    rf"{_DEGREES}[ _.]*f|{_DEGREES}?[ _.]*fahrenheit": "degF",
    r"\(0 - 1\)|fraction|0-1|dimensionless|unitless": "1",
    r"per ?cent(age)?": "%",
    r"pascals?": "Pa",
    r"m of water equivalent": "m",
    r"gpm": "m",
    r"mb|millibars?": "hPa",
    r"unknown|none|n/a|-|~": "",
}
# NCEP writes Kg/m^2/s. Nobody measures rain in megametres.
_ANY_CASE = re.compile(r"(?<![a-z])(kg|mm|days?|hr|hours?|mon|months?|years?|yr)(?![a-z])", re.I)
# UDUNITS would read `mm/3hr` as a third of a millimetre, times an hour.
_PER_SEVERAL = re.compile(r"(?: ?(/|per ) ?| )(\d+) ?(min|h|hr|hours?|d|days?)(?(1)|\^?-1)$")


def spelled(text: str) -> str:
    """Units as UDUNITS reads them; empty for text that says that there are none."""
    text = text.strip()
    for pattern, name in _SPELLINGS.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            return name
    text = _ANY_CASE.sub(lambda word: word[0].lower(), text.replace("**", ""))
    return _PER_SEVERAL.sub(lambda per: f"/({per[2]} {per[3]})", text)


@cache
def is_standard_name(name: str) -> bool:
    """Whether CF's table has it. Many files put a description there, and ERA5 `unknown`."""
    return "_" in name and f"\n{name}\t" in (files("climens.cf") / "standard_names.tsv").read_text()

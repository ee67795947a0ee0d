"""Fonts, colours, colour scales and the wording of units."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from numpy.typing import ArrayLike

from climens.runtime.messages import notice

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
"""They stay distinct under colour blindness."""
MARKERS = "os^DvP<X"
GREY, MISSING = "#8c8c8c", "#bdbdbd"
TEXT_SIZE = 8.0
_CLIPPED_PERCENT, _FEW_VALUES = 1, 200
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "font.size": TEXT_SIZE,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place is much faster than a searched one
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "image.interpolation_stage": "data",  # colouring before shrinking takes far more memory
    "legend.frameon": False,
    "svg.hashsalt": "climens",
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings over matplotlib's defaults, whatever the user's own are."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def note_missing_glyphs(texts: Sequence[str]) -> None:
    """Say which characters will be drawn as boxes."""
    from matplotlib.font_manager import findfont, get_font

    known = get_font(findfont("DejaVu Sans")).get_charmap()
    if absent := sorted({c for text in texts for c in text if ord(c) not in known} - {"\n"}):
        notice(f"the figure's font lacks {' '.join(absent)}, so boxes stand in their place")


def units_text(units: str) -> str:
    """`mm day-1` as `mm day⁻¹`, and `degC` as `°C`; empty for a pure number."""
    if units == "1":
        return ""
    raised = re.sub(r"(?<=[A-Za-z)])(?<!\de)(?:\^|\*\*)?(-?\d+)\b", _raised, units)
    return raised.replace("degC", "°C")


def _raised(power: re.Match[str]) -> str:
    return power[1].translate(_SUPERSCRIPTS)


def with_units(name: str, units: str) -> str:
    """An axis label, such as `RMSE (°C)`."""
    return f"{name} ({text})" if (text := units_text(units)) else name


class Scale(NamedTuple):
    """A colour map and its limits. `extend` says at which ends values lie beyond them."""

    colours: str
    low: float
    high: float
    extend: str = "neither"

    @property
    def keywords(self) -> dict[str, Any]:
        """As matplotlib takes them."""
        return {"cmap": self.colours, "vmin": self.low, "vmax": self.high}


def scale_of(values: ArrayLike, colours: str = "viridis", *, is_centred: bool = False) -> Scale:
    """Limits that a few extreme cells do not stretch. A centred scale has zero in its middle."""
    flat = np.ravel(values)
    finite = flat[np.isfinite(flat)]
    if not finite.size:
        return Scale(colours, -1.0 if is_centred else 0.0, 1.0)
    share = _CLIPPED_PERCENT if finite.size > _FEW_VALUES else 0
    least, most = float(finite.min()), float(finite.max())
    low, high = np.percentile(finite[:: finite.size // 200_000 | 1], [share, 100 - share]).tolist()
    if np.isclose(low, high, rtol=1e-5, atol=0):
        low, high = least, most
    if is_centred:
        # With room to spare, or a change of one sign would fill its map with the darkest colour.
        high = max(-low, high) * (1.25 if low * high > 0 else 1) or 1.0
        low = -high
    elif np.isclose(low, high, rtol=1e-5, atol=0):  # so that rounding does not become a pattern
        margin = abs(high) / 10 or 1.0
        low, high = low - margin, high + margin
    beyond = ("neither", "min", "max", "both")[(least < low) + 2 * (most > high)]
    return Scale(colours, low, high, beyond)


def level_scale(values: ArrayLike, is_rain: bool) -> Scale:
    """For the values of a field."""
    return scale_of(values, "viridis_r" if is_rain else "magma")


def change_scale(values: ArrayLike, is_rain: bool = False) -> Scale:
    """For a difference: warmer is red, and wetter is green."""
    return scale_of(values, "BrBG" if is_rain else "RdBu_r", is_centred=True)

"""Fonts, colours, colour scales and the wording of units."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, ListedColormap
from numpy.typing import ArrayLike

from climens.cf.timeline import Timeline
from climens.runtime.messages import notice

Limits = tuple[float, float] | None

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
"""They stay distinct under colour blindness."""
MARKERS = "os^DvP<X"
GREY, MISSING = "#8c8c8c", "#d4d4d4"
HATCHING: dict[str, Any] = {"hatch": "////", "fill": False, "edgecolor": "#333333", "linewidth": 0}
FLOOR_STYLE: dict[str, Any] = {"colors": "#c8c8c8", "linewidth": 7, "zorder": 0}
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
    "hatch.linewidth": 0.5,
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


def period_text(period: str) -> str:
    """`2041:2060` with a dash for its colon."""
    return period.replace(":", " to " if "-" in period else "\N{EN DASH}")


def years_text(timeline: Timeline) -> str:
    """The first and the last year of some steps, or their one year."""
    return "\N{EN DASH}".join(dict.fromkeys(map(str, timeline.years[[0, -1]])))


def scenario_text(scenario: str) -> str:
    """`ssp245` as `SSP2-4.5`, and `rcp85` as `RCP8.5`; empty if it has no name."""
    spelled = re.sub(r"^ssp(\d)(\d)(\d)$", r"SSP\1-\2.\3", scenario)
    return "" if scenario == "unnamed" else re.sub(r"^rcp(\d)(\d)$", r"RCP\1.\2", spelled)


class Scale(NamedTuple):
    """A colour map and its limits. `extend` says at which ends values lie beyond them."""

    colours: str | Colormap
    low: float
    high: float
    extend: str = "neither"

    @property
    def keywords(self) -> dict[str, Any]:
        """As matplotlib takes them."""
        return {"cmap": self.colours, "vmin": self.low, "vmax": self.high}


def scale_of(
    values: ArrayLike, colours: str = "viridis", limits: Limits = None, *, is_centred: bool = False
) -> Scale:
    """The user's `limits`, or else ones that a few extreme cells do not stretch.

    A centred scale has its middle colour at zero, whatever its limits.
    """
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
    low, high = limits or (low, high)
    if is_centred and low != -high:
        reach = max(-low, high)
        part = np.linspace(0.5 + low / reach / 2, 0.5 + high / reach / 2, 256)
        colour_map: Colormap = ListedColormap(matplotlib.colormaps[colours](part))
    else:
        colour_map = matplotlib.colormaps[colours]
    beyond = ("neither", "min", "max", "both")[(least < low) + 2 * (most > high)]
    return Scale(colour_map, low, high, beyond)


def level_scale(values: ArrayLike, is_rain: bool, limits: Limits = None) -> Scale:
    """For the values of a field."""
    return scale_of(values, "viridis_r" if is_rain else "plasma", limits)


def change_scale(values: ArrayLike, is_rain: bool = False, limits: Limits = None) -> Scale:
    """For a difference: warmer is red, and wetter is green."""
    return scale_of(values, "BrBG" if is_rain else "RdBu_r", limits, is_centred=True)

"""The likely edges of a network, as arrows between indices on a circle."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from climens.dbn.posterior import LIKELY, Floats
from climens.plots.page import MARGIN, WIDTH, Page, text_width
from climens.plots.style import COLOURS

_HEAD, _CLEARANCE = 0.11, 0.07  # inches
_MOST_LEVEL_NAMES = 14


def draw_graph(page: Page, names: Sequence[str], probability: Floats, coefficient: Floats) -> None:
    """Both arrays are (child, parent, lag). An index's own lags stand after its name."""
    likely, count = probability > LIKELY, len(names)
    own = [", ".join(map(str, np.flatnonzero(likely[k, k]) + 1)) for k in range(count)]
    labels = [f"{n} ({lags})" if lags else n for n, lags in zip(names, own, strict=True)]
    radius = float(np.clip(0.08 * count + 0.9, 1.2, 3.2))
    reach = radius + 0.2 + (0.1 if count <= _MOST_LEVEL_NAMES else text_width(labels))
    (axes,) = page.row([""], 2 * reach, left=0, below=0.15)
    half = WIDTH / 2 - MARGIN  # so the unit of both axes is an inch
    axes.set(xlim=(-half, half), ylim=(-reach, reach))
    axes.set_axis_off()
    nodes = radius * 1j * np.exp(-2j * np.pi * (np.arange(count) + 0.5) / count)
    axes.plot(nodes.real, nodes.imag, "o", color="#333333", markersize=6)
    for node, label in zip(nodes, labels, strict=True):
        _label(axes, node * (1 + 0.12 / radius), label, count > _MOST_LEVEL_NAMES)

    child, parent, lag = np.nonzero(likely & ~np.eye(count, dtype=bool)[..., None])
    colours = to_rgba_array(COLOURS)
    if likely.shape[2] > len(COLOURS):
        colours = colormaps["viridis"](np.linspace(0, 0.9, likely.shape[2]))
    bends = 0.08 + 0.08 * (np.cumsum(likely, axis=2)[child, parent, lag] - 1)
    shafts, heads = _arrows(nodes[parent], nodes[child], bends)
    dashes = ["--" if sign < 0 else "-" for sign in coefficient[child, parent, lag]]
    widths = _width(probability[child, parent, lag])
    if len(lag):
        lines = LineCollection(list(shafts), colors=colours[lag], lw=widths, linestyles=dashes)
        axes.add_collection(lines, autolim=False)
        axes.add_collection(PolyCollection(list(heads), color=colours[lag], lw=0), autolim=False)

    def key(colour: object = "black", width: float = 1.4, dash: str = "-") -> Line2D:
        return Line2D([], [], color=colour, linewidth=width, linestyle=dash)  # type: ignore[arg-type]

    if len(lag):
        page.legend([(key(colours[k], 2), f"lag {k + 1}") for k in np.unique(lag)])
    page.legend(
        [
            (key(), "positive coefficient"),
            (key(dash="--"), "negative coefficient"),
            *((key(width=float(_width(np.array(p)))), f"probability {p:g}") for p in (LIKELY, 1)),
            (key(width=0), "in brackets: lags at which an index predicts itself"),
        ]
    )


def _width(probability: Floats) -> Floats:
    return 0.6 + 1.5 * (probability - LIKELY) / (1 - LIKELY)


def _label(axes: Axes, at: complex, text: str, is_radial: bool) -> None:
    is_left = at.real < 0
    turn = float(np.angle(at, deg=True) + 180 * is_left) if is_radial else 0
    side = "right" if is_left else "left"
    if not is_radial and abs(at.real) < 1e-6:
        at, side = at * 1.04, "center"
    axes.text(at.real, at.imag, text, ha=side, va="center", rotation=turn, rotation_mode="anchor")


def _arrows(
    start: NDArray[np.complex128], end: NDArray[np.complex128], bends: Floats
) -> tuple[Floats, Floats]:
    """Curves (edges, points, 2) and triangles (edges, 3, 2) between complex positions."""
    start, end = start[:, None], end[:, None]
    control = 0.4 * (start + end) + 1j * bends[:, None] * (end - start)
    leaving, arriving = ((b - a) / abs(b - a) for a, b in ((start, control), (control, end)))
    start, tip = start + _CLEARANCE * leaving, end - _CLEARANCE * arriving
    base, t = tip - _HEAD * arriving, np.linspace(0, 1, 30)
    shafts = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * base
    heads = base + _HEAD * arriving * np.array([1, 0.35j, -0.35j])
    return np.stack([shafts.real, shafts.imag], -1), np.stack([heads.real, heads.imag], -1)

"""Reading back what a figure shows."""

from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from climens.plots.plot import figure_of
from climens.plots.request import FigureRequest
from climens.plots.style import house_style
from climens.runtime.job import Job

AWKWARD = ("$a_b$", "_x", "[red]x", r"$\frac$ & <b>")


def figure(path, memory="2GB", **request):
    """The figure of a file."""
    with Job({"memory": memory}) as job:
        return figure_of(FigureRequest(Path(path), **request), job)


def panels(drawing, title):
    """The axes whose title starts so."""
    return [axes for axes in drawing.axes if axes.get_title("left").startswith(title)]


def image(axes):
    """The values of a map or heat map, with NaN as missing."""
    return np.ma.filled(axes.images[0].get_array(), np.nan)


def keys(drawing):
    """The labels of all legends."""
    return [text.get_text() for legend in drawing.legends for text in legend.get_texts()]


def assert_legible(drawing):
    """Require that all drawn text is on the page and apart from other text; return it."""
    boxes, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer).padded(-1)
        draw(text, renderer)

    Text.draw = record
    try:
        with house_style():
            FigureCanvasAgg(drawing).draw()
    finally:
        Text.draw = draw
    for text, box in boxes.items():
        assert all(drawing.bbox.contains(*corner) for corner in box.corners()), text
    # The upright box of slanted text is far larger than its letters.
    upright = [(text, box.extents) for text, box in boxes.items() if text.get_rotation() % 90 == 0]
    for (one, a), (other, b) in combinations(upright, 2):
        assert not (a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]), (one, other)
    assert not any(text.get_parse_math() for text in boxes if "$" in text.get_text())
    return {text.get_text() for text in boxes}

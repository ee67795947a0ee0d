"""Colour bars."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from climens.plots.page import Page, Rectangle
from climens.plots.style import Scale

BAR_ROOM = 0.55
"""The inches that a bar takes with its numbers and label."""


def colour_bar(page: Page, row: Sequence[Axes], drop: float, scale: Scale, label: str) -> None:
    """A bar `drop` inches below the middle of a row of axes."""
    left, top, width, height = page.box(row[0])
    width += page.box(row[-1]).left - left
    length = float(np.clip(width, 1.6, 3.0 + (len(row) > 1)))
    bar = page.axes(Rectangle(left + (width - length) / 2, top + height + drop, length, 0.1))
    page.figure.colorbar(
        ScalarMappable(Normalize(scale.low, scale.high), scale.colours),
        cax=bar,
        orientation="horizontal",
        extend=scale.extend,
        label=label,
        ticks=MaxNLocator(max(2, int(length / 0.42)), steps=[1, 2, 5, 10]),
    )

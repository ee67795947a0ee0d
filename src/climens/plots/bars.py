"""Colour bars."""

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from climens.plots.page import Box, Page
from climens.plots.style import Scale

BAR_ROOM = 0.55
"""The inches that a bar takes with its numbers and label."""


def colour_bar(page: Page, axes: Axes, drop: float, scale: Scale, label: str) -> None:
    """A bar `drop` inches below some axes."""
    left, top, width, height = page.box(axes)
    length = min(width, 3.0)
    bar = page.axes(Box(left + (width - length) / 2, top + height + drop, length, 0.1))
    page.figure.colorbar(
        ScalarMappable(Normalize(scale.low, scale.high), scale.colours),
        cax=bar,
        orientation="horizontal",
        extend=scale.extend,
        label=label,
        ticks=MaxNLocator(max(2, int(length / 0.42)), steps=[1, 2, 5, 10]),
    )

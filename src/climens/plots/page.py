"""A figure of fixed width that grows downward, laid out in inches from measured text.

matplotlib's layout engines would draw everything several times over.
"""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from climens.plots.geography import coastline_folder
from climens.plots.request import AreaOutlines
from climens.plots.style import TEXT_SIZE, note_missing_glyphs

WIDTH, MARGIN = 11.0, 0.25
LINE = 0.15
"""The height of a line of text."""
_LONGEST_NAME = 64
_MOST_NAMES = 120


class Rectangle(NamedTuple):
    """Inches from the page's top left corner."""

    left: float
    top: float
    width: float
    height: float


def text_width(texts: Iterable[str], size: float = TEXT_SIZE) -> float:
    """The inches that the widest of some texts takes."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    longest = sorted(set(texts), key=len)[-12:]
    return max((measure(text, font, False)[0] for text in longest), default=0) / 72 * 1.04


def shortened(name: str) -> str:
    """A name that leaves room for its data; a very long one loses its middle."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def wrapped(text: str, inches: float, size: float = TEXT_SIZE) -> str:
    """Text broken into lines that fit a width."""
    if "\n" in text:
        return "\n".join(wrapped(line, inches, size) for line in text.split("\n"))
    needed = text_width([text], size)
    if needed <= inches:
        return text
    return textwrap.fill(
        text, max(4, int(0.92 * len(text) * inches / needed)), break_on_hyphens=False
    )


class Page:
    """Each call adds something below all that is there."""

    def __init__(
        self, heading: str | None = None, areas: AreaOutlines | None = None, borders: bool = True
    ) -> None:
        """The user's `heading` replaces the figure's own, and their `areas` go on every map."""
        self._heading, self.areas, self.borders = heading, areas, borders
        self.figure = Figure()
        self.top = MARGIN
        self._boxes: dict[Axes, Rectangle] = {}
        self._anchored: list[tuple[Any, float]] = []

    @cached_property
    def coastlines(self) -> Path | None:
        """The folder of the coastlines, if they are installed. It is looked for once."""
        return coastline_folder()

    def axes(self, box: Rectangle) -> Axes:
        """Axes at a given place."""
        axes = self.figure.add_axes((0, 0, 1, 1))
        for axis, inches in ((axes.xaxis, box.width / 0.45), (axes.yaxis, box.height / 0.25)):
            axis.set_major_locator(MaxNLocator(int(np.clip(inches, 2, 8)), steps=[1, 2, 5, 10]))
        self._boxes[axes] = box
        return axes

    def box(self, axes: Axes) -> Rectangle:
        """Where some axes are."""
        return self._boxes[axes]

    def narrow(self, axes: Axes, width: float) -> None:
        """Make some axes narrower, about their middle."""
        box = self._boxes[axes]
        self._boxes[axes] = box._replace(left=box.left + (box.width - width) / 2, width=width)

    def title(self, text: str, remark: str = "") -> None:
        """The heading of the page."""
        if self._heading == "":
            return
        self._write(self._heading or text, 13, weight="bold")
        if remark:
            self._write(remark, 9, color="#444444")

    def section(self, text: str) -> None:
        """The heading of some rows."""
        self.top += 0.1
        self._write(text, 10, weight="bold")

    def _write(self, text: str, size: float, **style: Any) -> None:
        text = wrapped(text, 0.87 * (WIDTH - 2 * MARGIN), size)
        artist = self.figure.text(MARGIN / WIDTH, 0, text, size=size, va="top", **style)
        self._anchored.append((artist, self.top))
        self.top += (text.count("\n") + 1) * size / 56 + 0.04

    def row(
        self,
        titles: Sequence[str],
        height: float,
        *,
        columns: int = 0,
        left: float = 0.65,
        gap: float = 0.75,
        below: float = 0.5,
    ) -> list[Axes]:
        """Titled axes side by side. `left`, `gap` and `below` are the room for their labels."""
        width = panel_width(columns or len(titles), left, gap)
        titles = [wrapped(title, width + min(gap, MARGIN) / 2, 9) for title in titles]
        self.top += 0.1 + 1.1 * LINE * max(bool(title) + title.count("\n") for title in titles)
        found = []
        for k, title in enumerate(titles):
            found.append(
                self.axes(Rectangle(MARGIN + left + k * (width + gap), self.top, width, height))
            )
            found[-1].set_title(title, pad=4)
        self.top += height + below
        return found

    def named_row(
        self,
        titles: Sequence[str],
        names: Sequence[str],
        *,
        columns: int = 0,
        below: float = 0.5,
        each: float = 0.0,
    ) -> list[Axes]:
        """Axes in which name `k` is at `y = k`, from the top. The names stand once, at the left.

        A name has at least `each` inches.
        """
        every = -(-len(names) // _MOST_NAMES)
        shown = [shortened(name) for name in names[::every]]
        height = len(shown) * max(each, 0.135 if len(shown) > 20 else 0.2)
        left = text_width(shown) + 0.1
        found = self.row(titles, max(height, 0.5), columns=columns, left=left, gap=0.4, below=below)
        for axes in found:
            axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
            axes.hlines(
                np.arange(0, len(names), every),
                0,
                1,
                transform=axes.get_yaxis_transform(),
                colors="#e8e8e8",
                linewidth=0.6,
                zorder=-1,
            )
        label_rows(found[0], shown, every=every)
        return found

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """A key across the page."""
        labels = [label for _, label in entries]
        room = WIDTH - 2 * MARGIN
        fits = sum(text_width([label]) + 0.6 for label in labels) < room
        columns = len(labels) if fits else max(1, int(room // (text_width(labels) + 0.6)))
        legend = self.figure.legend(
            [handle for handle, _ in entries], [" "] * len(labels), ncols=columns, loc="upper left"
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)  # matplotlib may drop a label that starts with an underscore
        self._anchored.append((legend, self.top - 0.08))
        self.top += -(-len(labels) // columns) * 0.18 + 0.05

    def finished(self) -> Figure:
        """The figure, as tall as its contents."""
        height = self.top + MARGIN / 2
        self.figure.set_size_inches(WIDTH, height)
        for axes, (left, top, wide, tall) in self._boxes.items():
            axes.set_position(
                (left / WIDTH, 1 - (top + tall) / height, wide / WIDTH, tall / height)
            )
        for artist, top in self._anchored:
            if isinstance(artist, Text):
                artist.set_y(1 - top / height)
            else:
                artist.set_bbox_to_anchor((MARGIN / WIDTH, 1 - top / height))
        holders = [self.figure, *self.figure.legends, *self._boxes]
        texts = [t.get_text() for h in holders for t in h.texts]  # type: ignore[attr-defined]
        note_missing_glyphs(texts + [axes.get_title("left") for axes in self._boxes])
        return self.figure


def panel_width(columns: int, left: float, gap: float) -> float:
    """The inches of each of some panels across the page."""
    return (WIDTH - 2 * MARGIN - left - gap * (columns - 1)) / columns


def label_rows(axes: Axes, names: Sequence[str], size: float = TEXT_SIZE, every: int = 1) -> None:
    """Names to the left of `y = 0, every, ...`. Plain text costs a fraction of what ticks do."""
    place = axes.get_yaxis_text1_transform(3)[0]
    for k, name in enumerate(names):
        axes.text(0, k * every, name, size=size, transform=place, ha="right", va="center")


def label_columns(axes: Axes, names: Sequence[str], size: float) -> None:
    """Upright names below `x = 0, 1, ...`."""
    place = axes.get_xaxis_text1_transform(3)[0]
    for k, name in enumerate(names):
        axes.text(k, 0, name, size=size, transform=place, ha="center", va="top", rotation=90)

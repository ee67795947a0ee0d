"""Regridding weights: how each target cell is fed."""

import numpy as np

from climens.plots.maps import Layer, draw_maps
from climens.plots.page import Page
from climens.plots.request import FigureRequest
from climens.plots.style import Scale
from climens.regridding.map_files import read_map
from climens.runtime.job import Job


def draw(page: Page, request: FigureRequest, job: Job) -> None:
    """A target cell that no source cell reaches is drawn as missing."""
    found = read_map(request.path, job)
    target, cells = found.target, found.target_cells
    page.title(
        f"Weights of {found.method} regridding",
        f"{request.path.name}, from {found.source} to {target}",
    )
    links = np.bincount(cells, minlength=target.size)
    largest = np.zeros(target.size)
    np.maximum.at(largest, cells, found.weights)
    reached, share = np.where(links > 0, 1, np.nan), Scale("viridis", 0.0, 1.0)
    counting = Scale("viridis", 0.0, float(links.max(initial=1)))
    layers = [
        Layer(
            "Source cells in each target cell", np.where(links, links, np.nan), counting, "cells"
        ),
        Layer("Largest weight", largest * reached, share, "weight"),
    ]
    if found.coverage is not None:
        layers += [
            Layer("Area that the source covers", found.coverage * reached, share, "fraction")
        ]
    draw_maps(page, target, layers)

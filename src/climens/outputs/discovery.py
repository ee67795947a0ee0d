"""The attributes by which a catalogue finds a data set (ACDD 1.3), from what it holds and uses."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from climens import __version__
from climens.runtime.errors import InputError
from climens.runtime.messages import listing
from climens.storage.files import global_attributes
from climens.storage.sources import Source


class Product(NamedTuple):
    """How a kind of file is described. `content` is ACDD's `coverage_content_type` of its data."""

    keywords: str
    holds: str
    content: str = "modelResult"


_PRODUCTS = {
    "regridded": Product("regridding", "fields brought to another grid", ""),
    "weights": Product("regridding weights", "regridding weights", "auxiliaryInformation"),
    "fit": Product("climate model ensemble, calibration", "a fit and its training data"),
    "projection": Product(
        "climate projection, climate model ensemble, uncertainty",
        "a projection from climate models, calibrated on observations, with its uncertainty",
    ),
    "change": Product(
        "climate change, climate projection, climate model ensemble, uncertainty",
        "the projected change from a baseline period, its range, and how sure its sign is",
    ),
    "daily": Product(
        "climate projection, bias adjustment, downscaling, daily data",
        "daily output of a climate model, adjusted to observations on their grid",
    ),
    "scores": Product("model evaluation", "scores against observations", "qualityInformation"),
    "experiment": Product(
        "perfect-model experiment", "scores of projection methods", "qualityInformation"
    ),
    "indices": Product("climate indices, teleconnections", "climate indices", ""),
    "posterior": Product("teleconnections, Bayesian network", "a network of climate indices"),
    "ranking": Product(
        "model evaluation, teleconnections", "a ranking of networks", "qualityInformation"
    ),
}
_LICENCE = re.compile(r"(.*_)?licen[cs]es?(_url)?|terms_(of|for)_use", re.IGNORECASE)
_CITATION = re.compile(r".*(doi|references?|citation).*|id|identifier", re.IGNORECASE)
_DOI = re.compile(r"\b10\.\d{4,9}/[^\s\"',]+")
_RESOLUTIONS = {"P1D": (1, 1), "P1M": (28, 31), "P3M": (89, 93), "P1Y": (360, 366)}


def product_of(kind: str) -> Product:
    """The description of a kind of file."""
    return _PRODUCTS.get(kind, Product(kind, f"a {kind} file"))


def description(
    kind: str, attrs: Mapping[str, Any], standard_names: Iterable[str], years: str
) -> dict[str, str]:
    """`summary`, `keywords` and the like, for an output that has these global attributes."""
    product = product_of(kind)
    facts = {
        "Period": years,
        "Scenario": attrs.get("scenario"),
        "Method": attrs.get("method"),
        "Members": listing(str(attrs.get("members", "")).replace(",", " ").split()),
    }
    summary = [f"{attrs['title']}. This data set holds {product.holds}."]
    summary += [f"{name}: {fact}." for name, fact in facts.items() if fact]
    quantities = (name.partition(" ")[0].replace("_", " ") for name in standard_names)
    keywords = [product.keywords, *quantities, str(attrs.get("scenario", ""))]
    return {
        "summary": " ".join(summary),
        "keywords": ", ".join(dict.fromkeys(filter(None, keywords))),
        "source": f"climens {__version__}",
        "standard_name_vocabulary": "CF Standard Name Table",
    }


def extent(name: str, values: NDArray[Any]) -> dict[str, Any]:
    """The range of the cells' centres. `name` is `latitude` or `longitude`."""
    known = values[np.isfinite(values)]
    if not known.size:
        return {}
    stem, units = f"geospatial_{name[:3]}", "north" if name == "latitude" else "east"
    ends = {f"{stem}_min": float(known.min()), f"{stem}_max": float(known.max())}
    return ends | {f"{stem}_units": f"degrees_{units}"}


def time_coverage(values: NDArray[Any], attrs: Mapping[str, Any]) -> dict[str, str]:
    """The first and last stamps of a time coordinate, and its step if that is a usual one."""
    try:
        calendar = str(attrs.get("calendar", "standard"))
        first, last = cftime.num2date([values.min(), values.max()], attrs["units"], calendar)
        found = {"time_coverage_start": _iso(first), "time_coverage_end": _iso(last)}
    except ValueError, OverflowError, TypeError, AttributeError:  # a copy of an input's own axis
        return {}
    seconds = round((last - first).total_seconds())
    days = seconds / 86400 / max(1, values.size - 1)
    steps = [name for name, (least, most) in _RESOLUTIONS.items() if least <= days <= most]
    duration = f"P{seconds // 86400}DT{seconds % 86400}S"
    return found | {"time_coverage_duration": duration, "time_coverage_resolution": "".join(steps)}


def _iso(stamp: Any) -> str:
    return f"{stamp.isoformat(timespec='seconds')}Z"


def credits(inputs: Iterable[Source]) -> dict[str, list[str]]:
    """The inputs' licences, DOIs and warnings, each once, with those that they had from theirs."""
    licences, dois, warnings = [], [], []
    for source in inputs:
        attrs: Mapping[str, Any] = {}
        with suppress(InputError):  # polygons, tables and grid descriptions have no attributes
            attrs = global_attributes(source)
        for name, value in attrs.items():
            if name == "input_licenses":
                licences += str(value).splitlines()
            elif _LICENCE.fullmatch(name):
                licences.append(" ".join(str(value).split()))
            elif _CITATION.fullmatch(name):
                dois += [f"https://doi.org/{_trimmed(doi)}" for doi in _DOI.findall(str(value))]
        warnings += str(attrs.get("climens_warnings", "")).splitlines()
    found = {"input_licenses": licences, "input_dois": dois, "climens_warnings": warnings}
    return {name: list(dict.fromkeys(filter(None, lines))) for name, lines in found.items()}


def _trimmed(doi: str) -> str:
    """Without the punctuation of the sentence around it."""
    doi = doi.rstrip(".;:]")
    return doi[:-1] if doi.endswith(")") and doi.count(")") > doi.count("(") else doi

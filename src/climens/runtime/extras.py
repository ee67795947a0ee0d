"""Libraries that are installed only on request."""

import json
import shlex
from importlib import import_module
from typing import Any

from climens.runtime.errors import ClimensError

EXTRAS = {
    "cfgrib": "grib",
    "distributed": "dask",
    "eccodes": "grib",
    "healpix_geo": "healpix",
    "mpl_toolkits.basemap_data": "geo",
    "numcodecs": "zarr",
    "pyogrio": "geo",
    "torch": "cnn",
    "zarr": "zarr",
}
"""The extra in pyproject.toml that brings each module."""


def import_extra(module: str, purpose: str) -> Any:
    """Import one of `EXTRAS`, or say that `purpose` needs it and how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = shlex.join(["pip", "install", _requirement(EXTRAS[module])])
        raise ClimensError(f"{purpose} needs {module}. Install it with: {command}") from error


def _requirement(extra: str) -> str:
    """Names the place that climens was installed from, since no package index has it."""
    from importlib.metadata import distributions

    records = (found.read_text("direct_url.json") for found in distributions(name="climens"))
    origin = json.loads(next(filter(None, records), "{}"))
    if "vcs_info" in origin:
        return f"climens[{extra}] @ git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return f"climens[{extra}] @ {origin.get('url', 'file:///PATH/TO/climens')}"

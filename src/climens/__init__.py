"""Calibrated projections from climate-model ensembles, their scores, and model rankings.

Each command is a function here. They load on first use, so that importing the package is free.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from climens.runtime.errors import ClimensError, InputError, UsageError

__version__ = "0.1.0"

_HOMES = {
    "regrid": "climens.regridding.regrid",
    "fit_nngp": "climens.ensemble.fit",
    "project": "climens.ensemble.project",
    "downscale": "climens.ensemble.downscale",
    "evaluate": "climens.scores.evaluate",
    "perfect_model": "climens.ensemble.perfect_model",
    "indices": "climens.climate_indices.compute",
    "dbn_sample": "climens.dbn.sample",
    "dbn_compare": "climens.dbn.compare",
    "inspect": "climens.inspection.inspect",
    "plot": "climens.plots.plot",
}

__all__ = [
    "ClimensError",
    "InputError",
    "UsageError",
    "__version__",
    "dbn_compare",
    "dbn_sample",
    "downscale",
    "evaluate",
    "fit_nngp",
    "indices",
    "inspect",
    "perfect_model",
    "plot",
    "project",
    "regrid",
]

if TYPE_CHECKING:
    from climens.climate_indices.compute import indices
    from climens.dbn.compare import dbn_compare
    from climens.dbn.sample import dbn_sample
    from climens.ensemble.downscale import downscale
    from climens.ensemble.fit import fit_nngp
    from climens.ensemble.perfect_model import perfect_model
    from climens.ensemble.project import project
    from climens.inspection.inspect import inspect
    from climens.plots.plot import plot
    from climens.regridding.regrid import regrid
    from climens.scores.evaluate import evaluate
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'climens' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

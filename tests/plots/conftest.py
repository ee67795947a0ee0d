"""A small synthetic ensemble, and its projections."""

import numpy as np
import pytest
from support.builders import climate, cmip, write

import climens


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """Three warming models in K, observations with a missing cell, and what is made of them."""
    folder = tmp_path_factory.mktemp("plots")
    warming = np.linspace(0, 3, 480)[:, None, None]
    for seed, model in enumerate("ABC"):
        values = climate(480, seed) + (1 + seed / 2) * warming + 273.15
        write(folder / f"model_{model}.nc", values, 1990, units="K", about=cmip(model))
    observed = (climate(480, 9) + warming + 273.15)[:390]
    observed[:, 0, 0] = np.nan
    obs = write(folder / "obs.nc", observed, 1990, units="K")
    common = {"train": "1990:2009", "period": "2010:2029"}
    for method, samples in (("delta", 12), ("ea", 0)):
        output = folder / f"{method}.nc"
        climens.downscale(
            folder / "model_*.nc", obs, output=output, method=method, samples=samples, **common
        )
    return folder

"""A file that the caller still has open in xarray can be read."""

import numpy as np
import xarray as xr

from climens.storage.dataset import read_labels
from climens.storage.netcdf import open_dataset


def test_strings_can_be_read_again_and_again(tmp_path):
    path, names = tmp_path / "stations.nc", ["Amos", "Kugluktuk"]
    xr.Dataset({"pr": ("station", np.arange(2.0))}, {"station": names}).to_netcdf(path)
    with xr.open_dataset(path) as held:
        for _ in range(20):  # HDF5 would crash at the second or third
            with open_dataset(path) as dataset:
                assert list(read_labels(dataset["station"])) == names
        assert held.pr.values.tolist() == [0, 1]

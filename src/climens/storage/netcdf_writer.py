"""Writing NetCDF-4. The library defines variables, and HDF5 stores ready-made chunks in them."""

from pathlib import Path
from typing import Any

import h5py
import netCDF4
from numpy.typing import NDArray

from climens.storage.chunks import FILL_VALUE, Encoded, Encoder
from climens.storage.netcdf import LIBRARY_LOCK, library_open


class NetCDFWriter:
    """Only one of the two libraries holds the file at a time, so alternating reopens it."""

    def __init__(self, path: Path, level: int) -> None:
        self._path = path
        self._zip: dict[str, Any] = {"compression": "zlib", "complevel": level} if level else {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._fields: dict[str, Any] = {}
        with LIBRARY_LOCK:
            self._file: Any = netCDF4.Dataset(path, "w")

    def _netcdf(self) -> Any:
        if not isinstance(self._file, netCDF4.Dataset):
            self.close()
            self._file = library_open(self._path, "a")
        return self._file

    def set_attributes(self, variable: str | None, attrs: dict[str, Any]) -> None:
        with LIBRARY_LOCK:
            (self._netcdf()[variable] if variable else self._netcdf()).setncatts(attrs)

    def dimension(self, name: str, size: int, is_unlimited: bool) -> None:
        with LIBRARY_LOCK:
            self._netcdf().createDimension(name, None if is_unlimited else size)

    def put(self, name: str, dims: tuple[str, ...], values: NDArray[Any], fill: Any) -> None:
        is_text = values.dtype.kind in "UO"
        with LIBRARY_LOCK:
            file = self._netcdf()
            if name not in file.variables:
                grows = any(file.dimensions[dim].isunlimited() for dim in dims)
                file.createVariable(
                    name,
                    str if is_text else values.dtype,
                    dims,
                    fill_value=fill,
                    chunksizes=[max(1, size) for size in values.shape] if grows else None,
                    **(self._zip if values.size > 1000 and not is_text else {}),
                )
            file[name].set_auto_maskandscale(False)
            if values.size:
                whole = tuple(map(slice, values.shape)) or ...
                file[name][whole] = values.astype(object) if is_text else values

    def define(self, dims: tuple[str, ...], field: Encoder) -> None:
        storage = {"fill_value": field.dtype.type(FILL_VALUE), "chunksizes": field.chunk}
        with LIBRARY_LOCK:
            self._netcdf().createVariable(field.name, field.dtype, dims, **storage, **self._zip)
        self._shapes[field.name] = field.shape

    def write(self, encoded: Encoded) -> None:
        with LIBRARY_LOCK:
            if not isinstance(self._file, h5py.File):
                self.close()
                self._file = h5py.File(self._path, "r+")
                self._fields = {name: self._file[name].id for name in self._shapes}
                for name, shape in self._shapes.items():
                    self._fields[name].set_extent(shape)
            for origin, content in encoded.chunks:
                self._fields[encoded.name].write_direct_chunk(origin, content)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with LIBRARY_LOCK:
                file.close()

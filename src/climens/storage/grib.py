"""GRIB files, which cfgrib sorts into xarray objects. No index file is left behind."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.runtime.extras import import_extra
from climens.runtime.messages import warning
from climens.storage.dataset import Array, Box, Dataset
from climens.storage.netcdf import LIBRARY_LOCK
from climens.storage.sources import Source, file_state, guarded
from climens.storage.xarray_objects import described

SUFFIXES = (".grib", ".grb", ".grib1", ".grb1", ".grib2", ".grb2")
_TIMES = ("time", "step", "valid_time", "verifying_time")
_LONG_MEAN = np.timedelta64(27, "D")


def recognises(_: Source, start: bytes) -> bool:
    """Whether a file starts as GRIB does."""
    return start.startswith(b"GRIB")


@contextmanager
def open_dataset(source: Source) -> Iterator[Dataset]:
    """All messages of a file. Where those on other levels or steps share a name, it is numbered."""
    cfgrib = import_extra("cfgrib", f"reading {source}, which is GRIB,")
    path = source.absolute()
    try:
        cubes = _cubes(cfgrib, path, state := file_state(path))
    except Exception as error:  # ecCodes and cfgrib raise many kinds
        raise InputError(
            f"{source}: this GRIB file is truncated, damaged or not understood by cfgrib "
            f"({error}). Fetch it again, or convert it with `cdo -f nc4 copy`"
        ) from error
    attrs: dict[str, Any] = {}
    sizes: dict[str, int] = {}
    variables = {}
    for cube in cubes:
        if cube.attrs.get("is_dated_at_end"):
            warning(f"{source}: means over forecast steps are dated at the end of their period")
        header = described(source, cube)
        attrs = {k: v for k, v in header.attrs.items() if k != "is_dated_at_end"} | attrs
        sizes |= header.sizes
        for name, array in header.variables.items():
            variables[name] = _by_message(array, cube, state) if name in cube.data_vars else array
    yield Dataset(source, attrs, sizes, variables)


@lru_cache(maxsize=4)  # a command may open a file several times, and each would scan all of it
def _cubes(cfgrib: Any, path: Path, _: tuple[int, int]) -> list[Any]:
    """Datasets in which a name that two of them share has one meaning."""
    with LIBRARY_LOCK, tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)

        def opened(*time_dims: str) -> list[Any]:
            keywords = {"indexpath": f"{folder}/{{short_hash}}.idx", "errors": "raise"}
            more = {"read_keys": ["forecastMonth"], "time_dims": time_dims}
            return list(
                cfgrib.open_datasets(str(path), backend_kwargs=keywords | more, cache=False)
            )

        cubes = opened("time", "step")
        if not cubes:
            raise ValueError("it holds no field")
        fields = [field for cube in cubes for field in cube.data_vars.values()]
        is_series = all(
            np.unique(one["valid_time"]).size == one["valid_time"].size for one in cubes
        )
        # A seasonal forecast's monthly mean is valid at its end, so it goes by the month it is of.
        if all("GRIB_forecastMonth" in f.attrs for f in fields) and _has_distinct_months(
            cfgrib, path
        ):
            dims = ("verifying_time",) if is_series else ("verifying_time", "forecastMonth")
            cubes = [_along(cube, "verifying_time") for cube in opened(*dims)]
        else:
            is_late = any(map(_is_long_mean, fields))
            if is_series:  # no two messages are valid at once, whichever forecast made each
                has_lead = any(cube["step"].ndim or cube["step"].values for cube in cubes)
                name = "valid_time" if has_lead else "time"
                cubes = [_along(cube, name) for cube in (opened(name) if has_lead else cubes)]
            cubes = [cube.assign_attrs(is_dated_at_end=is_late) for cube in cubes]
    return _told_apart([_with_corners(cube) for cube in cubes])


def _has_distinct_months(cfgrib: Any, path: Path) -> bool:
    """Whether member, month and lead tell all messages apart, as lagged starts need not."""
    keys = ("paramId", "typeOfLevel", "level", "number", "verifyingMonth", "forecastMonth")
    found = [tuple(map(message.get, keys)) for _, message in cfgrib.FileStream(str(path)).items()]
    return len(set(found)) == len(found)


def _is_long_mean(field: Any) -> bool:
    is_mean = field.attrs.get("GRIB_stepType") == "avg" or "GRIB_forecastMonth" in field.attrs
    return bool(is_mean and field["step"].max() > _LONG_MEAN)


def _along(cube: Any, name: str) -> Any:
    """With the coordinate `name` as the only time."""
    cube = cube.drop_vars([other for other in _TIMES if other != name], errors="ignore")
    cube = cube.rename({name: "time"}) if name != "time" else cube
    cube["time"].attrs = {"standard_name": "time", "long_name": "time"}
    return cube


def _with_corners(cube: Any) -> Any:
    """Give a whole reduced grid its cells: each row of points divides its band of latitude."""
    counts = np.ravel(next(iter(cube.data_vars.values())).attrs.get("GRIB_pl", []))
    if not counts.size or counts.min() < 1 or counts.sum() != cube.sizes.get("values"):
        return cube
    lat, lon = cube["latitude"].values, cube["longitude"].values
    rows = lat[counts.cumsum() - 1]
    middles = (rows[:-1] + rows[1:]) / 2
    ends = np.array([2 * rows[0] - middles[0], 2 * rows[-1] - middles[-1]])
    ends = np.where(90 - np.abs(ends) < np.abs(rows[1] - rows[0]), 90 * np.sign(ends), ends)
    edges = np.r_[ends[0], middles, ends[1]]
    south, north = np.repeat(np.sort([edges[:-1], edges[1:]], axis=0), counts, axis=1)
    half = np.repeat(180 / counts, counts)
    corners = {
        "latitude": np.stack([south, south, north, north], axis=1),
        "longitude": np.stack([lon - half, lon + half, lon + half, lon - half], axis=1),
    }
    for name, values in corners.items():
        cube = cube.assign({f"{name}_bnds": (("values", "corner"), values)})
        cube[name].attrs["bounds"] = f"{name}_bnds"
    return cube


def _told_apart(cubes: list[Any]) -> list[Any]:
    taken: dict[str, Any] = {}
    found = []
    for number, cube in enumerate(cubes, 1):
        own = dict(cube.sizes) | dict(cube.variables)
        clashes = [
            name
            for name, meaning in own.items()
            if name in taken and (_is_field(cube, name) or not _are_equal(meaning, taken[name]))
        ]
        cube = cube.rename({name: f"{name}_{number}" for name in clashes})
        for variable in cube.variables.values():
            variable.encoding.pop("coordinates", None)
            if variable.attrs.get("bounds") in clashes:
                variable.attrs["bounds"] += f"_{number}"
        taken |= dict(cube.sizes) | dict(cube.variables)
        found.append(cube)
    return found


def _is_field(cube: Any, name: str) -> bool:
    return name in cube.data_vars and "GRIB_paramId" in cube[name].attrs


def _are_equal(one: Any, other: Any) -> bool:
    """Of two variables, or of the sizes of two dimensions."""
    if isinstance(one, int) or isinstance(other, int):
        return type(one) is type(other) and one == other
    return bool(one.equals(other))


def _by_message(array: Array, cube: Any, state: tuple[int, int]) -> Array:
    """A field, with one message as its chunk."""
    if not _is_field(cube, array.name):
        return array
    space = 1 if array.dims[-1].startswith("values") else 2
    chunk = (1,) * (array.ndim - space) + array.shape[-space:]
    attrs = {k: v for k, v in array.attrs.items() if k not in ("GRIB_pl", "GRIB_N")}  # as corners
    header = array.name, array.dims, array.shape, array.dtype, attrs, chunk
    return GribArray(array.source, *header, True, decoded=array, state=state)


@dataclass(eq=False, kw_only=True)
class GribArray(Array):
    """The messages of one parameter."""

    decoded: Array
    state: tuple[int, int]

    def read(self, box: Box) -> NDArray[Any]:
        """Decoded by ecCodes, on one thread at a time."""
        with guarded(self.source, self.name, self.source.absolute(), self.state):
            return self.decoded.read(box)

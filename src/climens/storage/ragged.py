"""CF's ragged arrays of stations, shown as plain arrays of (time, station)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.runtime.errors import InputError
from climens.storage.dataset import Array, Box, Dataset, is_numeric, read_numbers, text_attribute
from climens.storage.packing import default_fill

_MOST_ENTRIES = 50_000_000


@dataclass(eq=False, kw_only=True)
class GatheredArray(Array):
    """Entries of another array, taken from along its first dimension."""

    ragged: Array
    entries: NDArray[np.integer]
    """The entry of `ragged` at each place of the leading dimensions; -1 where there is none."""

    def read(self, box: Box) -> NDArray[Any]:
        """The stored values, and the fill value where a station has no report."""
        entries, rest = self.entries[box[: self.entries.ndim]], box[self.entries.ndim :]
        present = entries[entries >= 0]
        first, last = (int(present.min()), int(present.max())) if present.size else (0, 0)
        values = self.ragged.read((slice(first, last + 1), *rest))[np.maximum(entries - first, 0)]
        if present.size < entries.size:
            values[entries < 0] = self.attrs["_FillValue"]
        return values


def with_plain_stations(dataset: Dataset) -> Dataset:
    """The dataset itself, unless it holds time series as a contiguous or indexed ragged array."""
    for link in dataset.variables.values():
        if link.ndim == 1 and (reports := link.attrs.get("sample_dimension")) in dataset.sizes:
            counts = np.nan_to_num(read_numbers(link)).clip(0).astype(np.intp)
            station = np.searchsorted(counts.cumsum(), np.arange(dataset.sizes[reports]), "right")
            return _gathered(dataset, link, reports, link.dims[0], station)
        if link.ndim == 1 and (stations := link.attrs.get("instance_dimension")) in dataset.sizes:
            station = np.nan_to_num(read_numbers(link), nan=-1).astype(np.intp)
            return _gathered(dataset, link, link.dims[0], stations, station)
    return dataset


def _gathered(
    dataset: Dataset, link: Array, reports: str, stations: str, station: NDArray[np.intp]
) -> Dataset:
    """`station` is the number of each report's station."""
    along = [one for one in dataset.variables.values() if one.dims[:1] == (reports,)]
    dated = [one for one in along if one.ndim == 1 and " since " in text_attribute(one, "units")]
    feature = text_attribute(dataset, "featureType") or "timeSeries"
    if not dated or feature.lower() != "timeseries":
        raise InputError(
            f"{dataset.source} holds a ragged array of {feature} features; expected time series "
            "at stations, with a time for each report"
        )
    time = next((one for one in dated if one.name == "time"), dated[0])
    entries = _entries(dataset, read_numbers(time), station, dataset.sizes[stations])
    of_time = (time.name, time.attrs.get("bounds"), f"{time.name}_bnds")
    variables = {n: one for n, one in dataset.variables.items() if reports not in one.dims}
    for one in along:
        if one is link or one.name == reports != time.name or not is_numeric(one):
            continue
        own = entries.max(axis=1) if one.name in of_time else entries
        dims = (time.name, stations)[: own.ndim] + one.dims[1:]
        fill = {} if one.name in of_time else {"_FillValue": default_fill(one.dtype)}
        header = one.name, dims, own.shape + one.shape[1:], one.dtype, fill | one.attrs
        # The reports of a station lie together, so a read is for its whole series.
        chunk = (len(own), 1)[: own.ndim] + one.shape[1:]
        variables[one.name] = GatheredArray(
            one.source, *header, chunk, True, ragged=one, entries=own
        )
    variables.pop(link.name, None)
    sizes = {dim: size for dim, size in dataset.sizes.items() if dim != reports}
    return replace(dataset, sizes=sizes | {time.name: len(entries)}, variables=variables)


def _entries(
    dataset: Dataset, times: NDArray[np.float64], station: NDArray[np.intp], count: int
) -> NDArray[np.int32]:
    """(steps, stations): the report of each station at each time that any of them has."""
    used = np.flatnonzero(~np.isnan(times) & (station >= 0) & (station < count))
    steps, step = np.unique(times[used], return_inverse=True)
    if steps.size * count > _MOST_ENTRIES:
        raise InputError(
            f"{dataset.source}: its {count:,} ragged stations report at {steps.size:,} different "
            f"times; the limit is {_MOST_ENTRIES:,} for their product. Average them to common steps"
        )
    entries = np.full((steps.size, count), -1, np.int32)
    entries[step, station[used]] = used
    if np.count_nonzero(entries >= 0) < used.size:
        raise InputError(
            f"{dataset.source}: a station of its ragged array has two reports at one time. "
            "Remove one of them"
        )
    return entries

"""Reading index series from a file of any kind, NetCDF or text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import find_time, labels_along
from climens.cf.positions import find_position
from climens.cf.valid_time import valid_stamps
from climens.cf.variables import data_variables
from climens.fields.inputs import refuse_broken_link
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import listing, notice
from climens.storage.dataset import Dataset, read_numbers, text_attribute
from climens.storage.files import first_bytes, is_dataset, is_store, open_file
from climens.storage.sources import Source, file_of
from climens.storage.stored import check_format
from climens.tables.layout import time_role
from climens.tables.series import MOST_COLUMNS, MOST_ROWS, IndexSeries, dated_series
from climens.tables.text import decode, parse_series

_BYTES_PER_TEXT_BYTE = 25  # each cell is a Python string while it is parsed
_WEB_PAGES = (b"<!", b"<h", b"<H", b"<?xml", b"version https")
_NOT_TEXT = (b"PK\x03\x04", b"GRIB", b"\x1f\x8b", b"BZh", *_WEB_PAGES)


def read_series(path: Source, job: Job, date_order: str | None = None) -> list[IndexSeries]:
    """Every index series in a file, with NaN for missing values."""
    file, start = file_of(path), first_bytes(path).lstrip()
    if start.startswith(b"PK") and path.suffix.lower() in (".xlsx", ".ods"):
        raise InputError(f"{path}: this is a spreadsheet; save it as CSV")
    if (
        file is None
        or is_dataset(path)
        or path.suffix in (".nc", ".nc4")
        or start.startswith(_NOT_TEXT)
    ):
        with open_file(path) as dataset:
            return _netcdf_series(path, dataset, job)
    if not file.stat().st_size:
        raise InputError(f"{path}: the file is empty; expected index series. Fetch it again")
    job.require(_BYTES_PER_TEXT_BYTE * file.stat().st_size, f"reading {path}")
    return parse_series(decode(file.read_bytes(), str(path)), str(path), date_order)


def series_files(directory: Path) -> list[Path]:
    """The files of a directory that holds one data set."""
    files = []
    for path in sorted(directory.iterdir()):
        if not path.name.upper().startswith((".", "README", "LICEN")):
            refuse_broken_link(path)
            if path.is_file() or is_store(path):
                files.append(path)
    if not files:
        raise InputError(f"{directory}: this directory holds no file; expected index series")
    return files


def _netcdf_series(path: Source, dataset: Dataset, job: Job) -> list[IndexSeries]:
    kind = text_attribute(dataset, "climens_kind")
    if kind in ("posterior", "ranking", "fit", "scores"):
        raise InputError(f"{path}: this is a climens {kind} file; expected index series")
    if kind:
        check_format(path, dataset, kind)
    groups: dict[str, list[tuple[str, NDArray[np.float64]]]] = {}
    examples: dict[str, str] = {}
    patterns, fields = {}, []
    for name in data_variables(dataset):
        dim, time = find_time(dataset, name)
        if dim is None or time is None or time.name == name or time_role(name):
            continue
        variable = dataset[name]
        if time.size > MOST_ROWS:
            raise InputError(
                f"{path}: {name} has {time.size:,} steps; the limit is {MOST_ROWS:,}. "
                "Average the series to days or months first"
            )
        labels = _column_names(dataset, name, dim)
        if labels is None:
            fields.append(name)
            continue
        held = sum(len(values) for group in groups.values() for _, values in group)
        job.require(40 * (held + variable.size), f"reading {path}")
        values = np.moveaxis(read_numbers(variable), variable.dims.index(dim), -1)
        values = values.reshape(len(labels), time.size)
        examples.setdefault(time.name, name)
        groups.setdefault(time.name, []).extend(zip(labels, values, strict=True))
        if (pattern := text_attribute(variable, "pattern")) in dataset.variables:
            patterns[name] = read_numbers(dataset[pattern]).ravel()
    if not groups:
        found = f"only fields ({listing(fields)})" if fields else "no variable along time"
        raise InputError(
            f"{path}: found {found}; expected index series. `climens indices` makes them"
        )
    if fields:
        notice(f"{path}: left out variables that are not index series: {listing(fields)}")
    return [
        replace(series, pattern=patterns.get(series.name))
        for time, columns in groups.items()
        for stamps in [valid_stamps(dataset, examples[time], dataset[time], {})]
        for series in dated_series(str(path), stamps, columns)
    ]


def _column_names(dataset: Dataset, name: str, time_dim: str) -> list[str] | None:
    """The names of the series in a variable, or None if it is a field."""
    sizes = zip(dataset[name].dims, dataset[name].shape, strict=True)
    extra = {dim: size for dim, size in sizes if dim != time_dim and size != 1}
    if not extra:
        return [name]
    dim, size = next(iter(extra.items()))
    if len(extra) > 1 or size > MOST_COLUMNS:
        return None
    labels = labels_along(dataset, dim) or tuple(map(str, range(1, size + 1)))
    if any(character.isalpha() for character in "".join(labels)):
        return list(labels)
    is_placed = any(find_position(dataset, name, at, (dim,)) for at in ("latitude", "longitude"))
    return None if is_placed else [f"{name}{label}" for label in labels]

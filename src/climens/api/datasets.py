"""What a function returns without `output`: the file that it would write, as an xarray Dataset."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from climens.api.functions import call_command
from climens.runtime.errors import ClimensError
from climens.runtime.messages import without_scratch
from climens.runtime.workspace import private_directory


class Result(xr.Dataset):
    """A Dataset that also answers for its command's report, as in `scores.value("crps")`.

    Whatever is selected or computed from it has no report.
    """

    __slots__ = ("_report",)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "path" or name in self.variables:
            return super().__getattr__(name)
        if hasattr(report := getattr(self, "_report", None), name):
            return getattr(report, name)
        return super().__getattr__(name)


def in_memory(name: str, arguments: dict[str, Any], has_output: bool) -> Any:
    """Call a command, and load its output. Outputs of several members come in a dict, by name."""
    if not has_output:
        report = call_command(name, **arguments)
        rows = report.records()
        columns = {key: ("record", [row[key] for row in rows]) for row in rows[:1] for key in row}
        return _with_report(xr.Dataset(columns), report)
    first = next(iter(arguments.values()))
    is_named = isinstance(first, Mapping) and not isinstance(first, xr.Dataset)
    one_each = is_named and name in ("regrid", "dbn_sample")
    by_member = one_each or name == "indices" or arguments.get("step") == "day"
    with private_directory(Path(arguments.get("tmpdir") or tempfile.gettempdir())) as folder:
        output = folder if by_member else folder / "result.nc"
        try:
            report = call_command(name, **arguments | {"output": output, "zarr_format": None})
        except ClimensError as error:
            error.args = (without_scratch(str(error)),)
            raise
        found = {path.stem: _load(path) for path in sorted(folder.iterdir())}
    if one_each or len(found) > 1:
        return found
    (dataset,) = found.values()
    return dataset if isinstance(report, Path | list) else _with_report(dataset, report)


def _with_report(dataset: xr.Dataset, report: object) -> Result:
    result = Result(dataset.data_vars, dataset.coords, dataset.attrs)
    result._report = report
    return result


def _load(path: Path) -> xr.Dataset:
    dates = xr.coders.CFDatetimeCoder(time_unit="s")  # nanoseconds end in 2262
    dataset = xr.load_dataset(path, engine="netcdf4", decode_times=dates, decode_timedelta=False)
    for encoding in (dataset.encoding, *(one.encoding for one in dataset.variables.values())):
        encoding.pop("source", None)
    return dataset

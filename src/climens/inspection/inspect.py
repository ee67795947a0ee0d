"""How a set of files is understood, and everything that is wrong with it, all at once."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from climens.cf.grids import Grid
from climens.cf.variables import data_variables
from climens.fields.inputs import Inputs, as_list, resolve
from climens.fields.members import sharing_grids
from climens.fields.parts import NoVariableError, Part, Reading
from climens.inspection.contents import sample_extremes
from climens.inspection.findings import KINDS, Finding, Inspection, time_summary
from climens.inspection.members import (
    read_any_level,
    report_members,
    variables_to_show,
)
from climens.inspection.static import StaticField, report_static, static_fields
from climens.runtime.errors import InputError
from climens.runtime.job import Job
from climens.runtime.messages import notice, progress
from climens.runtime.options import Options
from climens.storage.dataset import Dataset, text_attribute
from climens.storage.files import is_dataset, open_file
from climens.storage.sources import Source
from climens.storage.stored import check_format
from climens.tables.files import read_series, series_files

_FIELD_KINDS = ("", "regridded", "projection", "daily")


def inspect(
    files: Inputs,
    *,
    var: str | None = None,
    select: Mapping[str, object] | None = None,
    units: str | None = None,
    deep: bool = False,
    **options: Unpack[Options],
) -> Inspection:
    """Read `files` as other commands would, and report instead of refusing.

    They may be fields, index tables or climens's own files. `var`, `select` and `units` are as for
    other commands. Only a few values of each file are read, and only small members are screened,
    unless `deep` asks for every value at every level. With `strict`, warnings are problems.
    """
    reading = Reading(var, select or {}, units, climatologies=True, directions=True)
    found = Inspection()
    parts: list[Part] = []
    grids: list[Grid] = []
    samples = {}
    statics: list[StaticField] = []
    with Job(options) as job:
        paths = _paths(files, found)
        for done, path in enumerate(paths, 1):
            with found.attempt():
                if not is_dataset(path) and path.suffix.lower() not in (".nc", ".nc4"):
                    _report_series(path, job, found)
                    continue
                with open_file(path) as dataset:
                    for name in _fields_of(dataset, reading, statics, job, found):
                        with found.attempt():
                            own = read_any_level(path, dataset, name, reading)
                            variable, space = own[0].variable, own[0].grid.dims
                            samples[variable.token] = sample_extremes(variable, space)
                            parts += sharing_grids(own, grids)
            progress("inspecting", done, len(paths))
        for field in statics:
            report_static(field, deep, job, found)
        report_members(parts, samples, reading, deep, job, found)
    if all(finding.message for finding in found.findings) and not found.problems:
        found.say("problem", f"no file holds {var or 'a field'}")
    findings = found.findings
    if options.get("strict"):
        findings = [replace(f, kind="problem") if f.kind == "warning" else f for f in findings]
    return Inspection(sorted(findings, key=lambda finding: KINDS.index(finding.kind)))


def _paths(files: Inputs, found: Inspection) -> list[Source]:
    """The files that exist. A directory without NetCDF files is taken for one of index tables."""
    items = as_list(files)
    paths = []
    for item in items or resolve(items):
        with found.attempt():
            try:
                paths += resolve(item)
            except InputError:
                if not isinstance(item, str | os.PathLike) or not os.path.isdir(item):
                    raise
                paths += series_files(Path(item))
    return list({path.resolve(): path for path in paths}.values())


def _fields_of(
    dataset: Dataset, reading: Reading, statics: list[StaticField], job: Job, found: Inspection
) -> list[str]:
    """Report a file that climens wrote. Returns the variables to show as members.

    If the file has only fields without time, they are added to `statics`.
    """
    path, kind = dataset.source, text_attribute(dataset, "climens_kind")
    if kind:
        found.findings.append(_product(path, dataset, kind))
        check_format(path, dataset, kind)
    if kind == "indices":
        _report_series(path, job, found)
    try:
        return variables_to_show(path, dataset, reading) if kind in _FIELD_KINDS else []
    except NoVariableError as error:
        statics += (own := static_fields(dataset, reading.var))
        if not own:
            notice(f"left out: {error}")
        return []


def _product(path: Source, dataset: Dataset, kind: str) -> Finding:
    def shown(name: str) -> str:
        variable = dataset[name]
        if variable.ndim:
            sizes = zip(variable.dims, variable.shape, strict=True)
            return f"{name}({', '.join(f'{dim}={size}' for dim, size in sizes)})"
        return f"{name} = {variable[...]:.6g}"

    numbers = [n for n, v in dataset.variables.items() if not v.ndim and v.dtype in ("f4", "f8")]
    return Finding(
        "product",
        text_attribute(dataset, "title") or path.stem,
        "; ".join(map(shown, [*data_variables(dataset), *numbers])),
        files=1,
        path=str(path),
        product=kind,
        version=text_attribute(dataset, "climens_version"),
        history=text_attribute(dataset, "history"),
        inputs=text_attribute(dataset, "climens_inputs"),
        settings=text_attribute(dataset, "climens_settings"),
    )


def _report_series(path: Source, job: Job, found: Inspection) -> None:
    for series in read_series(path, job):
        is_known = ~np.isnan(series.values)
        if is_known.any() and not np.ptp(series.values[is_known]):
            notice(f"{path}: {series.name} is constant, so dbn-sample cannot use it")
        summary = time_summary(series.timeline[is_known])
        found.findings.append(Finding("series", series.name, files=1, path=str(path), **summary))

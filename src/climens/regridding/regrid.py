"""Regridding whole files."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Unpack

from climens.cf.grids import Grid, Region, parse_region
from climens.fields.contents import Contents, read_contents
from climens.fields.inputs import Input, Inputs, PathLike, resolve, resolve_one
from climens.outputs.batch import write_each
from climens.outputs.destination import Destination, plan_output
from climens.outputs.directories import among_outputs, is_directory, make_directory, output_in
from climens.outputs.orphans import warn_of_orphans
from climens.regridding.map_files import read_map
from climens.regridding.maps import save_map, stored_method
from climens.regridding.targets import file_grid, named_grid, within
from climens.regridding.weight_cache import WeightCache
from climens.regridding.weights import METHODS, check_method, weighting
from climens.regridding.writing import write_regridded
from climens.runtime import lists
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job
from climens.runtime.messages import listing
from climens.runtime.options import Options
from climens.storage.sources import Source


def regrid(
    files: Inputs,
    *,
    output: PathLike,
    grid: Input | float | None = None,
    method: str | None = None,
    region: str | tuple[float, float, float, float] | None = None,
    weights: PathLike | None = None,
    min_coverage: float = 0.5,
    var: str | Sequence[str] | None = None,
    source_grid: Input | None = None,
    area_name: str | None = None,
    select: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> list[Path]:
    """Bring every field of NetCDF files to another grid, and return the paths written.

    `output` is a file, into which several inputs are joined along time, or a directory, in which
    each keeps its name. `grid` is a NetCDF file or xarray object, a CDO grid description file, one
    of CDO's names, or a spacing in degrees; `region` (W, E, S, N) limits it. `method` is
    conservative (the default), bilinear, nearest, majority or patch. `weights` is a SCRIP or
    ESMF map file, which is written if it does not exist.

    `grid` may also be a file of polygons, named by the field `area_name`, which gives area means.
    `source_grid` is a file that holds the inputs' own grid.

    Missing cells are left out slice by slice. A target cell is missing where less than
    `min_coverage` of it has values. `var` and `select` limit the fields and their other dimensions.
    """
    if method is not None:
        check_method(method, (*METHODS, "majority"))
    if not 0 <= min_coverage <= 1:
        raise UsageError(f"--min-coverage is {min_coverage}; expected a fraction from 0 to 1")
    map_path = None if weights is None else Path(weights)
    if grid is None and not (map_path and map_path.exists()):
        raise UsageError("no target grid was given. Pass --grid, or an existing map as --weights")
    box = None if region is None else parse_region(region)
    names = lists.names(var)
    with Job(options, among_outputs(output)) as job:
        paths = resolve(files, job)
        grid_files, target_grid = _target(grid, box, area_name, job)
        mesh_files = [] if source_grid is None else [resolve_one(source_grid, job, "source grid")]
        others = [*grid_files, *mesh_files, *filter(None, [map_path])]
        inputs_of = _inputs_of_outputs(paths, output, others, job)
        settings = {
            "grid": None if grid_files or grid is None else str(grid),
            "method": method,
            "region": box and str(box),
            "min_coverage": min_coverage,
            "var": names or None,
            "select": dict(select or {}) or None,
            "area_name": area_name,
        }
        mesh = file_grid(mesh_files[0]) if mesh_files else None
        read = partial(read_contents, wanted=names, select=select or {}, job=job, source_grid=mesh)

        def plan(maps: list[Path]) -> list[Destination]:
            shared: dict[str, Sequence[Source]] = {
                "grid": grid_files,
                "source_grid": mesh_files,
                "weights": maps,
            }
            return [
                plan_output(path, job, "regrid", {"files": inputs, **shared}, settings)
                for path, inputs in inputs_of.items()
            ]

        if map_path and not map_path.exists():
            # The outputs are checked first, so that a refusal does not wait for the weights.
            if not options.get("update"):
                plan([])
            file = plan_output(map_path, job, "regrid", {"files": paths[:1]}, settings)
            source = next(iter(read(paths[0]).fields.values()))[0].grid
            cached, chosen = WeightCache(target_grid(), min_coverage, job), weighting(method)
            made = cached.weights(source, chosen)
            save_map(replace(file, may_replace=True), source, cached.target, chosen, made, job)
            del made
        stale = [file for file in plan([map_path] if map_path else []) if not file.is_current]
        if stale:
            stored = read_map(map_path, job) if map_path else None
            target = stored.target if stored and grid is None else target_grid()
            cached = WeightCache(target, min_coverage, job, stored)
            method = stored_method(stored, method) if stored else method or "conservative"

            def write(file: Destination) -> None:
                contents = _gather(inputs_of[file.path], read, select)
                write_regridded(file, contents, cached, method, "" if stale[1:] else "regridding")

            write_each({str(file.path): partial(write, file) for file in stale}, "regridding files")
        warn_of_orphans(output, inputs_of, paths, job)
    return list(inputs_of)


def _target(
    grid: Input | float | None, region: Region | None, area_name: str | None, job: Job
) -> tuple[list[Source], Callable[[], Grid]]:
    """The file that the target grid comes from, if any, and a function that makes the grid."""
    if grid is None and region:
        raise UsageError("--region needs --grid; a map file's target grid is used whole")
    is_name = isinstance(grid, str | os.PathLike) and not os.path.isfile(grid)
    if grid is None or isinstance(grid, int | float) or is_name:
        if area_name:
            raise UsageError("--area-name needs a file of polygons as --grid")
        name = f"{grid:.12f}" if isinstance(grid, int | float) else str(grid)
        return [], cache(lambda: named_grid(name, region))
    path = resolve_one(grid, job, "grid")
    return [path], cache(lambda: within(file_grid(path, area_name), region))


def _inputs_of_outputs(
    paths: list[Source], named: PathLike, others: list[Source], job: Job
) -> dict[Path, list[Source]]:
    """The inputs of each output. A directory for them is made if need be."""
    output, is_folder = Path(named), is_directory(named, len(paths))
    own = {path: output_in(output, path.name, job) for path in paths}
    counts = Counter(own.values())
    if is_folder and (same := [path for path in paths if counts[own[path]] > 1]):
        raise UsageError(
            f"these inputs share a name, and would share an output in {output}: {listing(same)}. "
            "Regrid each directory on its own"
        )
    inputs_of = {own[path]: [path] for path in paths} if is_folder else {output: paths}
    inputs = {path.resolve() for path in (*paths, *others)}
    if clash := [path for path in inputs_of if path.resolve() in inputs]:
        raise InputError(f"the output {clash[0]} is also an input. Choose another output path")
    if is_folder:
        make_directory(output)
    return inputs_of


def _gather(
    paths: list[Source], read: Callable[..., Contents], select: Mapping[str, object] | None
) -> Contents:
    if len(paths) == 1:
        return read(paths[0])
    from climens.fields.concatenation import concatenate

    files = {path: read(path, dated=True) for path in paths}
    if any(contents.time_dim in (select or ()) for contents in files.values()):
        raise UsageError("--select cannot pick a time step of files that are joined")
    return concatenate(files)

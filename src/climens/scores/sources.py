"""From a list of files to named predictions: distributions, ensembles and plain fields."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from climens.cf.distributions import DISTRIBUTIONS, GAUSSIAN, NORMAL, Distribution
from climens.cf.timeline import MONTH, Period, parse_period
from climens.cf.variables import Variable, describe
from climens.fields.field import Field
from climens.fields.identity import EXPERIMENT_ATTRIBUTES, identify
from climens.fields.joining import join
from climens.fields.member_stack import join_members
from climens.fields.members import scan, sharing_grids, with_stated_units
from climens.fields.parts import Part, Reading, parts_of
from climens.fields.runs import refuse_mixed_scenarios, run_names
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing
from climens.storage.files import open_file, variable_names
from climens.storage.sources import Source
from climens.storage.stored import open_stored, stored_kind

_FREE_RUNNING = r"(esm-?)?(hist|rcp|ssp|scen|amip|picontrol|highres).*"
_NAMING = ("standard_name", "long_name", "units_metadata", "cell_methods")
_FIELD_KINDS = ("", "regridded", "daily", "indices")


@dataclass(frozen=True, eq=False)
class PredictionInput:
    """One prediction. `fields` are its mean and sd, that mean alone, its members, or itself."""

    name: str
    form: Literal["distribution", "mean", "ensemble", "plain"]
    fields: tuple[Field, ...]
    distribution: Distribution = GAUSSIAN
    is_projection: bool = False

    @property
    def has_weather(self) -> bool:
        """The mean of a projection has none; its samples have."""
        return self.form == "ensemble" or (self.form == "plain" and not self.is_projection)

    @property
    def is_free_running(self) -> bool:
        """Whether it is one model run, whose weather is not that of the observed dates."""
        part = self.fields[0].parts[0]
        named = (part.attrs.get(key) for key in EXPERIMENT_ATTRIBUTES)
        experiment = str(next(filter(None, named), ""))
        is_named = bool(re.fullmatch(_FREE_RUNNING, experiment, re.I))
        line = self.fields[0].timeline
        has_other_days = line.calendar == "360_day" and line.step < MONTH
        return self.form == "plain" and (is_named or has_other_days)

    @property
    def training_period(self) -> Period | None:
        """The months whose observations it was fitted to, if climens made it."""
        stated = str(self.fields[0].parts[0].attrs.get("training_period", ""))
        months = re.findall(r"(\d{4}(?:-\d\d)?)(?:-\d\d)?", stated)
        is_ours = months and "climens_kind" in self.fields[0].parts[0].attrs
        return parse_period(f"{months[0]}:{months[-1]}", "training_period") if is_ours else None

    @property
    def working_distribution(self) -> Distribution:
        """With its bounds in the working units of the mean."""
        units = self.fields[0].units
        return self.distribution.converted(units.scale, units.offset)


def check_kinds(paths: Sequence[Source]) -> None:
    """Refuse climens files that hold no field, and projections in a newer format."""
    for path in paths:
        if stored_kind(path) not in _FIELD_KINDS:
            with open_stored(path, "projection"):
                pass


def open_sources(
    paths: Sequence[Source], reading: Reading, as_ensemble: bool
) -> list[PredictionInput]:
    """The predictions in the order of their files, each with a name of its own.

    A projection, or any file with NAME and NAME_sd, is one prediction. Other files are grouped
    into members and joined in time; `as_ensemble` then makes those one prediction.
    """
    found, reading = with_stated_units(scan(paths, reading, same_name=False), reading)
    files: dict[Source, list[Part]] = defaultdict(list)
    for part in found:
        files[part.variable.path].append(part)
    sources, models = [], []
    for path, parts in files.items():
        if own := _single_file(path, parts, reading):
            sources.append(own)
        else:
            models += parts
    refuse_mixed_scenarios(models)
    grouped = [_joined(name, parts, reading) for name, parts in _groups(models)]
    if as_ensemble:
        members = tuple(field for source in grouped for field in source.fields)
        if len(members) < 2:
            raise UsageError(f"--ensemble needs two or more model runs; found {len(members)}")
        grouped = [PredictionInput("ensemble", "ensemble", members)]
    place = {path: k for k, path in enumerate(files)}
    return _told_apart(sorted(sources + grouped, key=lambda source: place[_path(source)]))


def _path(source: PredictionInput) -> Source:
    return source.fields[0].variable.path


def _single_file(path: Source, parts: list[Part], reading: Reading) -> PredictionInput | None:
    variable = parts[0].variable
    is_projection = parts[0].attrs.get("climens_kind") == "projection"
    has_sd = f"{variable.name}_sd" in variable_names(path) and len(parts) == 1
    if not has_sd and not is_projection:
        return None
    with open_file(path) as dataset:
        spread = parts_of(path, dataset, f"{variable.name}_sd", reading.select) if has_sd else []
        base = variable.name.removesuffix("_sample")
        parent = describe(path, dataset, base) if base in dataset.variables else variable
    source = _joined(path.stem, [_named_like(part, parent) for part in parts], reading)
    if not spread:
        return replace(source, is_projection=True)
    distribution = str(variable.attrs.get("distribution", NORMAL)).strip().lower()
    distribution = NORMAL if distribution == "gaussian" else distribution
    if distribution not in DISTRIBUTIONS:
        raise InputError(
            f"{variable} has the distribution {distribution!r}; expected {listing(DISTRIBUTIONS)}. "
            "Score samples of it instead, along a realization dimension"
        )
    sd_part = sharing_grids(spread, [parts[0].grid])[0]
    if sd_part.variable.units in ("", parent.units):  # then it takes any stated for the mean
        attrs = sd_part.variable.attrs | {"units": variable.units}
        sd_part = replace(sd_part, variable=replace(sd_part.variable, attrs=attrs))
    if set(sd_part.variable.dims) != set(variable.dims):
        raise InputError(
            f"{spread[0].variable} has the dimensions {listing(spread[0].variable.dims)}; "
            f"expected those of {variable.name}: {listing(variable.dims)}"
        )
    sd = join([_named_like(sd_part, parent)], reading, f"the sd of {path.stem}", path.stem)
    family = Distribution.from_attributes(distribution, variable.attrs)
    return PredictionInput(path.stem, "distribution", (*source.fields, sd), family, is_projection)


def _named_like(part: Part, mean: Variable) -> Part:
    """An sd or a sample under the mean's names, from which its quantity is recognised."""
    names = {key: mean.attrs.get(key, "") for key in _NAMING}
    attrs = part.variable.attrs | names | {"units": part.variable.units or mean.units}
    return replace(part, variable=replace(part.variable, name=mean.name, attrs=attrs))


def _groups(parts: Sequence[Part]) -> list[tuple[str, list[Part]]]:
    """The files of each model run, or of each ensemble that has a member dimension."""
    runs = defaultdict(list)
    one_each = {part.variable.path: part for part in parts}
    names = run_names([replace(part, member="") for part in one_each.values()])
    name_of = dict(zip(one_each, names, strict=True))
    for part in parts:
        runs[name_of[part.variable.path]].append(part)
    groups = []
    for name, run in runs.items():
        files = {part.variable.path: part for part in run}
        alone = [part.variable.path for part in _processed_copies(list(files.values()))]
        groups += [(path.stem, [p for p in run if p.variable.path == path]) for path in alone]
        if rest := [part for part in run if part.variable.path not in alone]:
            is_known_run = not rest[0].member and {"source_id", "model_id"} & rest[0].attrs.keys()
            is_joined = len(files) > len(alone) + 1
            groups.append((name if is_known_run or is_joined else rest[0].variable.path.stem, rest))
    return groups


def _processed_copies(run: list[Part]) -> list[Part]:
    """The files that are versions of their run, such as `corrected.nc` beside `raw.nc`.

    Such files keep the run's attributes and steps, but not an archive's name with its dates.
    """
    first, last = np.array([(p.stamps.instants.min(), p.stamps.instants.max()) for p in run]).T
    scenarios = np.array([str(identify(part).scenario) for part in run])
    found = []
    for k, part in enumerate(run):
        inner = (first >= first[k]) & (last <= last[k])
        outer = (first <= first[k]) & (last >= last[k])
        has_twin = np.count_nonzero(scenarios[inner | outer] == scenarios[k]) > 1
        if has_twin and not re.search(r"\d{4}-\d{4}|\d{6}", part.variable.path.stem):
            found.append(part)
    return found


def _joined(name: str, parts: list[Part], reading: Reading) -> PredictionInput:
    variables = {part.variable.name: part.variable.path for part in parts}
    if len(variables) > 1 and not reading.var:
        found = listing(f"{variable} ({path})" for variable, path in variables.items())
        raise InputError(
            f"the files of {name} hold several variables: {found}. Pick one with --var"
        )
    fields = join_members(parts, reading, name)
    return PredictionInput(name, "ensemble" if len(fields) > 1 else "plain", tuple(fields))


def _told_apart(sources: list[PredictionInput]) -> list[PredictionInput]:
    """Predictions of the same name are named by their paths, less the directories they share."""
    renamed = []
    for source in sources:
        rivals = [_path(other).absolute() for other in sources if other.name == source.name]
        if len(rivals) > 1:
            path = _path(source).absolute().relative_to(os.path.commonpath(rivals))
            source = replace(source, name=str(path).removesuffix(".nc"))
        renamed.append(source)
    return renamed

"""Which member and which experiment a file belongs to."""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from climens.cf.timeline import YEAR
from climens.fields.parts import Part
from climens.storage.sources import member_of

# The last alternative of each is how CESM names its cases.
_HISTORICAL = (
    r"(esm-?)?hist(orical-?(ext)?|-1950)?|highressst-present|20c3m|bw?(hist|20tr)[a-z0-9]*"
)
_FORCINGS = "nat|ghg|aer|misc|co2|sol|volc|strato3|totalo3|nolu|piaer|pintcf|lowntcf"
_SCENARIO = (
    rf"ssp\d[-._]?\d[._]?\d(?:-(?:over|covid|{_FORCINGS}))?|rcp[-_]?\d[._]?\d|sres[ab]\d\w?"
    r"|scen7-[a-z]{1,4}|g6s(?:olar|ulfur)"
)
_UNNAMED = r"future|scenario"
# These run beside the historical experiment, and are no continuation of it.
_NAMED_BESIDE = (
    rf"(esm-?)?pi-?control|1pctco2|abrupt-?\w+xco2|hist(orical)?-?({_FORCINGS})|counterclim"
    r"|amip(-[a-z0-9]+)?|piclim-[a-z0-9]+"
)
_BESIDE = rf"{_NAMED_BESIDE}|.*control.*|1pct.*|abrupt.*|amip.*|hist.+|evaluation|dcpp.*|decadal.*"
_EXPERIMENT = (
    rf"{_NAMED_BESIDE}|{_HISTORICAL}|(esm-?)?({_SCENARIO})(-ext)?|highres(sst)?-future|{_UNNAMED}"
    rf"|bw?({_SCENARIO})[a-z0-9]*"
)
_VARIANT = r"(s\d{4}-)?r\d+i\d+p\d+(f\d+)?|run\d+|s\d{4}"
_DATE = r"(?:1[6-9]|2[0-5])\d\d(?:(?:\d\d){1,5}|(?:-\d\d){1,2})?"
_LAST_HISTORICAL_YEAR = 2025
EXPERIMENT_ATTRIBUTES = ("driving_experiment_id", "experiment_id")


class Identity(NamedTuple):
    """`name` is the member's. `scenario` is empty for a historical run, None if unknown."""

    name: str
    model: str
    scenario: str | None
    is_stated: bool = False
    """The name is from attributes or from the user, and not from the file's name."""

    @property
    def runs_beside_history(self) -> bool:
        """Whether the experiment is a control, a hindcast or the like, and not a future."""
        return bool(re.fullmatch(_BESIDE, self.scenario or "", re.I))

    @property
    def may_follow_history(self) -> bool:
        """Whether the experiment can be the continuation of a historical run."""
        return self.scenario != "" and not self.runs_beside_history


def is_variant(word: str) -> bool:
    """Whether a word of a name is the label of one of a model's runs, such as `r2i1p1f1`."""
    return bool(re.fullmatch(_VARIANT, word))


def identify(part: Part) -> Identity:
    """From the key of a dict, else from CMIP or CORDEX attributes, else from the file name."""
    span = int(part.stamps.instants.min()), int(part.stamps.instants.max())
    words, experiments = _name_words(part.variable.path.absolute(), part.variable.name, span)
    experiments = _found(_SCENARIO, part.member) or experiments
    model = _attribute(part, "source_id", "model_id")
    if is_labelled := bool(model):
        driver = _attribute(part, "driving_source_id", "driving_model_id")
        domain = _attribute(part, "domain_id", "CORDEX_domain")
        version = _attribute(part, "version_realization", "rcm_version_id")
        variant = _variant(part) or next(filter(is_variant, words), "")
        if (start := _attribute(part, "sub_experiment_id")) not in ("", "none"):
            variant = f"{start}-{variant.removeprefix(f'{start}-')}".strip("-")
        words = [domain, driver, model, variant, version, _attribute(part, "grid_label")]
        model = f"{driver}_{model}".lstrip("_")
    else:
        model = "_".join(word for word in words if not is_variant(word))
    if given := member_of(part.variable.path):
        words = [given]
        model = model if is_labelled else without_variant(given)
    name = "_".join(filter(None, [*words, part.member]))
    if part.member and (not part.member.isdigit() or "model" in part.fixed):
        model = f"{model}_{without_variant(part.member)}".strip("_")
    return Identity(name, model or name, _scenario(part, experiments), is_labelled or bool(given))


def stated_run(part: Part) -> str:
    """The run that a file's attributes name, on whatever grid; empty if they name none."""
    if not _attribute(part, "source_id", "model_id") or member_of(part.variable.path):
        return ""
    grid = _attribute(part, "grid_label")
    return "_".join(word for word in identify(part).name.split("_") if word != grid)


def without_variant(label: str) -> str:
    """The model of a run, from the run's name."""
    return re.sub(rf"[_.]?({_VARIANT})", "", label)  # as in CanESM2_r1i1p1


def _attribute(part: Part, *names: str) -> str:
    return next((str(part.attrs[name]).strip() for name in names if name in part.attrs), "")


def _variant(part: Part) -> str:
    label = _attribute(
        part, "driving_variant_label", "driving_model_ensemble_member", "variant_label"
    )
    if label or not _attribute(part, "realization"):
        return label
    names = ("realization", "initialization_method", "physics_version")
    return "r{}i{}p{}".format(*(_attribute(part, name) or 1 for name in names))


def _scenario(part: Part, named: list[str]) -> str | None:
    """From the attributes, else from the experiments that the path names."""
    stated = re.findall(r"[^\s,;+]+", _attribute(part, *EXPERIMENT_ATTRIBUTES))
    stated = stated or _found(f"{_HISTORICAL}|{_SCENARIO}", _attribute(part, "scenario"))
    # Files that were merged along time keep the attributes of the first, which is historical.
    is_merged = part.stamps.instants.max() // YEAR > _LAST_HISTORICAL_YEAR
    if is_merged and all(re.fullmatch(_HISTORICAL, name, re.I) for name in stated):
        stated += named
    others = [name for name in stated or named if not re.fullmatch(_HISTORICAL, name, re.I)]
    known = [_spelled(name) for name in others if not re.fullmatch(_UNNAMED, name, re.I)]
    if known:
        return " ".join(dict.fromkeys(known))
    return "" if (stated or named) and not others else None


def _spelled(experiment: str) -> str:
    """`SSP2-4.5` and `BSSP245cmip6` are `ssp245`. An extension past 2100 is its scenario."""
    experiment = re.sub("(?i)-ext$", "", experiment)
    found = re.fullmatch(rf"({_SCENARIO})|bw?({_SCENARIO})[a-z0-9]*", experiment, re.I)
    if not found:
        return experiment
    return re.sub(r"[-_.](?=\d)", "", found[1] or found[2]).lower()


@lru_cache(maxsize=65536)  # each part is identified several times
def _name_words(path: Path, variable: str, span: tuple[int, int]) -> tuple[list[str], list[str]]:
    """The words of a file's name that stay the same along a member, and those of experiments.

    Where the name has no such word (`modelA/historical/tas.nc`), its directories are used.
    `span` is the keys of the first and last time stamps.
    """
    folders = path.parent.parts[::-1]
    experiments = _found(_EXPERIMENT, path.stem)
    experiments = experiments or [name for name in folders if re.fullmatch(_EXPERIMENT, name, re.I)]
    if not experiments and len(in_folder := _found(_SCENARIO, path.parent.name)) == 1:
        experiments = in_folder  # as in cmip6_ssp245/
    for text in (path.stem, *folders):
        text = _without_dates(re.sub(_whole(_EXPERIMENT), "", text, flags=re.I), *span)
        words = [word.strip("-") for word in re.split(r"[_.]", text)]
        if words := [word for word in words if word and word != variable]:
            return words, experiments
    return [variable], experiments


def _without_dates(text: str, first: int, last: int) -> str:
    """Without dates, versions and the numbers of pieces. Another number may name the member."""
    text = re.sub(rf"(?<![A-Za-z0-9])({_DATE})[-_.]v\d+(\.\d+)+$", r"\1", text)  # 2015_v1.1
    text = re.sub(
        _whole(rf"{_DATE}(?:[-_]|_?to_?){_DATE}|v20\d{{6}}|(?:part|chunk)[-_]?\d+"), "", text
    )
    separator = "[-_]" if last - first < YEAR else "-"  # tas_1979_01 may be January, or run 1
    return re.sub(
        _whole(rf"(\d{{4}})(\d\d){{0,4}}({separator}\d\d(?!\d)){{0,2}}"),
        lambda date: "" if first // YEAR - 1 <= int(date[1]) <= last // YEAR + 1 else date[0],
        text,
    )


def _found(pattern: str, text: str) -> list[str]:
    return [found[0] for found in re.finditer(_whole(pattern), text, re.I)]


def _whole(pattern: str) -> str:
    return rf"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])"

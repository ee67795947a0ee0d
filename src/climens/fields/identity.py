"""Which member and which experiment a file belongs to."""

import re
from typing import NamedTuple

from climens.cf.timeline import YEAR
from climens.fields.parts import Part
from climens.storage.sources import member_of

# The last alternative of each is how CESM names its cases.
_HISTORICAL = r"(esm-)?hist(orical(ext)?|-1950)?|20c3m|bw?(hist|20tr)[a-z0-9]*"
_SCENARIO = r"ssp\d[-.]?\d\.?\d(-over)?|rcp[-_]?\d\.?\d|sres[ab]\d\w?"
_UNNAMED = r"future|scenario"
_EXPERIMENT = rf"{_HISTORICAL}|(esm-)?({_SCENARIO})|{_UNNAMED}|bw?({_SCENARIO})[a-z0-9]*"
# These run beside the historical experiment, and are no continuation of it.
_PARALLEL = r".*control.*|1pct.*|abrupt.*|amip.*|hist.+|evaluation"
_VARIANT = r"r\d+i\d+p\d+(f\d+)?|run\d+"
_DATE = r"(?:1[6-9]|2[0-5])\d\d(?:(?:\d\d){1,5}|(?:-\d\d){1,2})?"
_LAST_HISTORICAL_YEAR = 2025


class Identity(NamedTuple):
    """`name` is the member's. `scenario` is empty for a historical run, None if unknown."""

    name: str
    model: str
    scenario: str | None

    @property
    def may_follow_history(self) -> bool:
        """Whether the experiment can be the continuation of a historical run."""
        return self.scenario != "" and not re.fullmatch(_PARALLEL, self.scenario or "", re.I)


def identify(part: Part) -> Identity:
    """From the key of a dict, else from CMIP or CORDEX attributes, else from the file name."""
    words, experiments = _name_words(part)
    if model := _attribute(part, "source_id", "model_id"):
        driver = _attribute(part, "driving_source_id", "driving_model_id")
        domain = _attribute(part, "domain_id", "CORDEX_domain")
        version = _attribute(part, "version_realization", "rcm_version_id")
        variant = _variant(part) or next((w for w in words if re.fullmatch(_VARIANT, w)), "")
        words = [domain, driver, model, variant, version, _attribute(part, "grid_label")]
        model = f"{driver}_{model}".lstrip("_")
    else:
        model = "_".join(word for word in words if not re.fullmatch(_VARIANT, word))
    if given := member_of(part.variable.path):
        words = [given]
        model = model if _attribute(part, "source_id", "model_id") else _without_variant(given)
    name = "_".join(filter(None, [*words, part.member]))
    if part.member and (not part.member.isdigit() or "model" in part.fixed):
        model = f"{model}_{_without_variant(part.member)}".strip("_")
    return Identity(name, model or name, _scenario(part, experiments))


def _without_variant(label: str) -> str:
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
    stated = re.findall(r"[^\s,;+]+", _attribute(part, "driving_experiment_id", "experiment_id"))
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
    """`SSP2-4.5` and `BSSP245cmip6` are `ssp245`."""
    found = re.fullmatch(rf"({_SCENARIO})|bw?({_SCENARIO})[a-z0-9]*", experiment, re.I)
    if not found:
        return experiment
    return re.sub(r"[-_.](?=\d)", "", found[1] or found[3]).lower()


def _name_words(part: Part) -> tuple[list[str], list[str]]:
    """The words of a file's name that stay the same along a member, and those of experiments.

    Where the name has no such word (`modelA/historical/tas.nc`), its directories are used.
    """
    path = part.variable.path.absolute()
    folders = path.parent.parts[::-1]
    experiments = [found[0] for found in re.finditer(_whole(_EXPERIMENT), path.stem, re.I)]
    experiments = experiments or [name for name in folders if re.fullmatch(_EXPERIMENT, name, re.I)]
    for text in (path.stem, *folders):
        text = _without_dates(re.sub(_whole(_EXPERIMENT), "", text, flags=re.I), part)
        words = [word.strip("-") for word in re.split(r"[_.]", text)]
        if words := [word for word in words if word and word != part.variable.name]:
            return words, experiments
    return [part.variable.name], experiments


def _without_dates(text: str, part: Part) -> str:
    """Without dates, versions and the numbers of pieces. Another number may name the member."""
    first, last = part.stamps.instants.min(), part.stamps.instants.max()
    text = re.sub(
        _whole(rf"{_DATE}(?:[-_]|_?to_?){_DATE}|v20\d{{6}}|(?:part|chunk)[-_]?\d+"), "", text
    )
    separator = "[-_]" if last - first < YEAR else "-"  # tas_1979_01 may be January, or run 1
    return re.sub(
        _whole(rf"(\d{{4}})(\d\d){{0,4}}({separator}\d\d(?!\d)){{0,2}}"),
        lambda date: "" if first // YEAR - 1 <= int(date[1]) <= last // YEAR + 1 else date[0],
        text,
    )


def _whole(pattern: str) -> str:
    return rf"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])"

"""Which member and which experiment a file belongs to."""

import re
from typing import NamedTuple

from climens.cf.parts import Part
from climens.cf.timeline import YEAR

_HISTORICAL = r"(esm-)?hist(orical(ext)?|-1950)?|20c3m"
_EXPERIMENT = (
    rf"{_HISTORICAL}|(esm-)?ssp\d[-.]?\d\.?\d(-over)?|rcp\d\.?\d|sres[ab]\d\w?|future|scenario"
)
_VARIANT = r"r\d+i\d+p\d+(f\d+)?|run\d+"


class Identity(NamedTuple):
    """`name` is the member's. `scenario` is empty for a historical run, None if unknown."""

    name: str
    model: str
    scenario: str | None


def identify(part: Part) -> Identity:
    """From CMIP or CORDEX attributes, else from the file name."""

    def attribute(*names: str) -> str:
        return next((str(part.attrs[name]).strip() for name in names if name in part.attrs), "")

    words, experiments = _name_words(part)
    experiments = attribute("driving_experiment_id", "experiment_id").split() or experiments
    others = [name for name in experiments if not re.fullmatch(_HISTORICAL, name, re.IGNORECASE)]
    scenario = " ".join(others) if experiments else None
    if model := attribute("source_id", "model_id"):
        driver = attribute("driving_source_id", "driving_model_id")
        variant = attribute(
            "driving_variant_label", "driving_model_ensemble_member", "variant_label"
        )
        if not variant and attribute("realization"):
            numbers = (
                attribute(n) or 1
                for n in ("realization", "initialization_method", "physics_version")
            )
            variant = "r{}i{}p{}".format(*numbers)
        variant = variant or next((word for word in words if re.fullmatch(_VARIANT, word)), "")
        domain = attribute("domain_id", "CORDEX_domain")
        version = attribute("version_realization", "rcm_version_id")
        words = [domain, driver, model, variant, version, attribute("grid_label")]
        model = f"{driver}_{model}".lstrip("_")
    else:
        model = "_".join(word for word in words if not re.fullmatch(_VARIANT, word))
    name = "_".join(filter(None, [*words, part.member]))
    if part.member and not part.member.isdigit():  # labels like CanESM2_r1i1p1
        labelled = re.sub(rf"[_.]?({_VARIANT})", "", part.member)
        model = f"{model}_{labelled}".strip("_")
    return Identity(name, model or name, scenario)


def _name_words(part: Part) -> tuple[list[str], list[str]]:
    """The words of a file's name that stay the same along a member, and those of experiments.

    Where the name has no such word (`modelA/historical/tas.nc`), its directories are used.
    """
    path = part.variable.path.absolute()
    first, last = part.stamps.instants.min() // YEAR, part.stamps.instants.max() // YEAR
    experiments: list[str] = []
    for text in (path.stem, *reversed(path.parent.parts)):
        experiments += [found[0] for found in re.finditer(_whole(_EXPERIMENT), text, re.IGNORECASE)]
        text = re.sub(_whole(_EXPERIMENT), "", text, flags=re.IGNORECASE)
        text = re.sub(
            _whole(r"(\d{4})(\d\d){0,4}(-\d\d(?!\d)){0,2}|(?:part|chunk)[-_]?\d+"),
            lambda date: "" if not date[1] or first - 1 <= int(date[1]) <= last + 1 else date[0],
            text,
        )
        words = [word.strip("-") for word in re.split(r"[_.]", text)]
        if words := [word for word in words if word and word != part.variable.name]:
            return words, experiments
    return [part.variable.name], experiments


def _whole(pattern: str) -> str:
    return rf"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])"

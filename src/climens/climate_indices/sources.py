"""From a flat list of files to members, each with the quantities that its files hold."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from climens.cf.grids import Grid
from climens.cf.steps import step_keys
from climens.cf.timeline import DAY, MONTH, YEAR
from climens.climate_indices.catalogue import WantedIndices
from climens.climate_indices.quantities import INGREDIENTS, OWN, read_quantities
from climens.fields.field import Field
from climens.fields.joining import join
from climens.fields.members import sharing_grids, with_stated_units
from climens.fields.parts import Part, Reading
from climens.fields.runs import refuse_mixed_scenarios, run_names
from climens.runtime.errors import InputError, UsageError
from climens.runtime.messages import listing, notice
from climens.storage.sources import Source

Found = list[tuple[str, Part]]
_ATTRIBUTES = ("source_id", "variant_label", "institution_id", "model_id", "license")
_STANDS_IN_FOR = {"skin": "sst", "height": "z500", "ttr": "olr", "u250": "u200"}
_VARIABLE_WORDS = "|".join(
    [
        r"[AO]?(mon|day)|monthly|daily|mean|g[nr]\d?|\d{3,4}(hpa|mb)|10m",
        *(rf"({one.quantity.names})(\d{{3,4}})?" for one in INGREDIENTS.values()),
    ]
)


@dataclass(frozen=True, eq=False)
class MemberFields:
    """One run of a model, or one observed data set."""

    name: str
    parts: Found
    units: str | None
    """The true units of SST and of the variable for the user's own indices, if they were stated."""

    @property
    def paths(self) -> list[Source]:
        """Its files."""
        return sorted({part.variable.path for _, part in self.parts})

    @property
    def attributes(self) -> dict[str, str]:
        """The global attributes that say whose run it is."""
        first = self.parts[0][1]
        kept = {name: str(first.attrs[name]) for name in _ATTRIBUTES if name in first.attrs}
        return kept | {"member": self.name}

    def key_for(self, key: str) -> str:
        """`sst` for the variable of the user's own indices if it is that, so it is read once."""
        own, sst = (
            [(str(part.variable), part.fixed) for held, part in self.parts if held == one]
            for one in (OWN, "sst")
        )
        return "sst" if key == OWN and own == sst else key

    def field(self, key: str, *, daily: bool) -> Field | None:
        """A quantity joined along time, if it is there at steps that are short enough.

        Of several versions, monthly files are preferred to daily ones, and daily to hourly.
        """
        parts = [part for held, part in self.parts if held == key]
        others = [(part.variable.path, _span([part])) for part in parts]
        for version in _versions(parts):
            stated = self.units if key in (OWN, "sst", "skin") else None
            parts, reading = with_stated_units(version, Reading(units=stated))
            # Anomalies need no units, so wrong ones matter only if the files disagree.
            written = {part.variable.units for part in parts}
            reading = replace(reading, needs_units=len(written) > 1 or bool(reading.units))
            field = join(parts, reading, self.name, self.name)
            if not daily or field.timeline.step <= DAY:
                first, last = _span(version)
                beyond = [p for p, (a, b) in others if a < first - YEAR or b > last + YEAR]
                if beyond and not daily:
                    notice(
                        f"{field.variable} is used, for {field.timeline}. Other years are in files "
                        f"of another grid, step or name, which are left out: {listing(beyond, 3)}"
                    )
                return field
        return None


def _versions(parts: Sequence[Part]) -> list[list[Part]]:
    """The series that the parts of one quantity make up, the preferred one first."""
    steps = [_step(part) for part in parts]
    usual = min(filter(None, steps), default=MONTH)
    versions: dict[tuple[int, str, str], list[Part]] = defaultdict(list)
    for part, step in zip(parts, steps, strict=True):
        versions[step or usual, str(part.attrs.get("grid_label")), part.variable.name].append(part)
    order = sorted(versions, key=lambda key: (key[0] > MONTH, -key[0], key))
    found: dict[tuple[object, ...], list[Part]] = {}
    for key in order:
        # A variable that was renamed part-way through a record goes on as one series.
        before = found.get(key[:2], [])
        spans = [_span(group) for group in (before, versions[key]) if group]
        overlaps = len(spans) > 1 and spans[0][0] <= spans[1][1] and spans[1][0] <= spans[0][1]
        found.setdefault(key if overlaps else key[:2], []).extend(versions[key])
    return list(found.values())


def _span(parts: Sequence[Part]) -> tuple[int, int]:
    stamps = [part.stamps.instants for part in parts]
    return min(int(some.min()) for some in stamps), max(int(some.max()) for some in stamps)


def _step(part: Part) -> int:
    """The length of a file's steps; 0 if it has one step and no bounds."""
    if part.stamps.bounds is None and part.stamps.instants.size < 2:
        return 0
    return step_keys([part.stamps])[0].step


def find_members(
    paths: Sequence[Source],
    wanted: Sequence[WantedIndices],
    var: Sequence[str],
    select: Mapping[str, object],
    units: str | None,
) -> list[MemberFields]:
    """Group the files into members, sorted by name. `var` holds `NAME` or `QUANTITY=NAME`."""
    needed = {key for one in wanted for need in one.family.needs for key in need.quantities}
    stated, only = _stated(var, wanted)
    found, names = _scan(paths, stated, select, only, needed)
    if absent := [name for name in [*stated.values(), *filter(None, [only])] if name not in names]:
        raise InputError(
            f"--var names {listing(set(absent))}, but the files hold {listing(names) or 'no field'}"
        )
    if OWN in needed and OWN not in stated:
        sst = [(OWN, part) for _, part in _scan(paths, stated, select, None, {"sst"})[0]]
        if not sst and len(names) != 1:
            raise InputError(
                f"the files hold {listing(names) or 'no field'}; expected one variable for --box "
                "and --eof. Pick it with --var"
            )
        found += sst or _scan(paths, {OWN: names[0]}, select, None, {OWN})[0]
    if not found:
        asked = [n for one in wanted for n in one.names if one.is_required] or ["any index"]
        sought = [
            INGREDIENTS[key].description for key in INGREDIENTS if key in needed and _is_main(key)
        ]
        raise InputError(
            f"{listing(paths, 3)}: found {listing(names) or 'no field'}, but nothing from which "
            f"{listing(asked)} is made; expected {listing(sought)}. If a variable is one of those, "
            "say so, as in --var sst=NAME; pick another level, as in --select plev=70000; or "
            "define an index with --box"
        )
    used = {part.variable.path for _, part in found}
    if unused := [path.name for path in paths if path not in used]:
        notice(f"left out {len(unused)} files with no variable that is needed: {listing(unused)}")
    refuse_mixed_scenarios([part for _, part in found])
    return [MemberFields(name, parts, units) for name, parts in sorted(_grouped(found).items())]


def _is_main(key: str) -> bool:
    return not INGREDIENTS[key].caveat and key != "ttr"


def _stated(
    var: Sequence[str], wanted: Sequence[WantedIndices]
) -> tuple[dict[str, str], str | None]:
    """The variable of each quantity that the user named, and the only one to read, if any.

    A bare name serves the user's own indices, and those in `--index` if one quantity makes them.
    """
    stated, bare = {}, []
    for item in var:
        key, equals, name = (text.strip() for text in item.rpartition("="))
        if equals and (key not in INGREDIENTS or not name):
            keys = listing((name for name in INGREDIENTS if _is_main(name)), 20)
            raise UsageError(
                f"--var is {item!r}; expected NAME, or QUANTITY=NAME with one of {keys}"
            )
        stated[key or OWN] = name
        bare += [] if equals else [name]
    if len(bare) > 1:
        raise UsageError(
            f"--var names {listing(bare)}; expected one NAME, or QUANTITY=NAME for each"
        )
    if not bare or len(stated) > 1:
        return stated, None
    needs = [need for one in wanted if one.is_required for need in one.family.needs]
    firsts = {need.quantities[0] for need in needs} - {OWN}
    known = {
        key for key in INGREDIENTS if re.fullmatch(INGREDIENTS[key].quantity.names, bare[0].lower())
    }
    served = all(known & set(need.quantities) - {"z500", "height"} for need in needs)
    if len(firsts) == 1 and not served:
        stated[firsts.pop()] = bare[0]
    return stated, bare[0]


def _scan(
    paths: Sequence[Source],
    stated: Mapping[str, str],
    select: Mapping[str, object],
    only: str | None,
    needed: set[str],
) -> tuple[Found, list[str]]:
    found: Found = []
    names: dict[str, None] = {}
    grids: list[Grid] = []
    for path in paths:
        held, variables = read_quantities(path, needed, stated, select, only)
        names |= dict.fromkeys(variables)
        found += [(key, sharing_grids([part], grids)[0]) for key, part in held]
    return found, list(names)


def _grouped(found: Found) -> dict[str, Found]:
    """By member, whatever grid and table each variable is on."""
    groups: dict[str, Found] = defaultdict(list)
    for key in dict.fromkeys(key for key, _ in found):
        parts = [part for held, part in found if held == key]
        on_any_grid = [replace(part, attrs=part.attrs | {"grid_label": ""}) for part in parts]
        for part, name in zip(parts, run_names(on_any_grid), strict=True):
            if not _is_labelled(part):
                words = [w for w in name.split("_") if not re.fullmatch(_VARIABLE_WORDS, w, re.I)]
                name = "_".join(words) or name
            groups[name].append((key, part))
    # Downloads of one reanalysis have unrelated names, and each holds other variables.
    labelled = [name for name, group in groups.items() if _is_labelled(group[0][1])]
    held = [{_role(*pair, bool(labelled)) for pair in group} for group in groups.values()]
    if len(groups) > 1 and len(labelled) <= 1 and sum(map(len, held)) == len(set().union(*held)):
        notice(f"{listing(groups)} hold different variables, and are taken for one data set")
        return {min(labelled or groups): found}
    return groups


def _role(key: str, part: Part, has_model: bool) -> tuple[str, int]:
    """What a part would supply. Two that supply the same are of different data sets.

    A reanalysis may come both daily and monthly, but no index needs daily SST.
    """
    role = _STANDS_IN_FOR.get(key, key)
    return role, 0 if has_model or role == "sst" else _step(part)


def _is_labelled(part: Part) -> bool:
    return bool(part.attrs.get("source_id") or part.attrs.get("model_id"))

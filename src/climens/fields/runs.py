"""Which files are one run, and which scenarios the runs follow.

Files are one run if their attributes or their names (see `identity`) say so. Files without such
attributes are also one run if their names agree in all but one word, they never overlap, and
together they make one series.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from climens.cf.grids import match
from climens.cf.steps import step_length
from climens.cf.timeline import DAY, MONTH
from climens.fields.field import Field
from climens.fields.identity import identify, is_variant, stated_run
from climens.fields.parts import Part
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice


def run_names(parts: Sequence[Part]) -> list[str]:
    """The name of the run that each part belongs to."""
    identities = [identify(part) for part in parts]
    guessed: dict[str, list[Part]] = defaultdict(list)
    for part, identity in zip(parts, identities, strict=True):
        if not identity.is_stated:
            guessed[identity.name].append(part)
    alike = defaultdict(list)
    for name in guessed:
        for rest in _without_a_word(name):
            alike[rest].append(name)
    merged: dict[str, str] = {}
    for (before, after), names in alike.items():
        is_new = len(names) > 1 and merged.keys().isdisjoint(names)
        if is_new and _are_one_series([guessed[name] for name in names]):
            joint = "_".join(filter(None, (before, after)))
            merged |= dict.fromkeys(names, joint)
            notice(f"{listing(sorted(names))} follow each other in time, and are the run {joint}")
    return [merged.get(identity.name, identity.name) for identity in identities]


def _without_a_word(name: str) -> Iterator[tuple[str, str]]:
    """What stands before and after each word of a name, and around each place for another word."""
    words = name.replace("-", "_-").split("_")
    cuts = [(k, k + 1) for k, word in enumerate(words) if not is_variant(word.lstrip("-"))]
    for start, stop in (*cuts, *((k, k) for k in range(len(words) + 1))):
        if words[:start] or words[stop:]:
            before, after = ("_".join(w).replace("_-", "-") for w in (words[:start], words[stop:]))
            yield before, after.lstrip("-")


def _are_one_series(pieces: list[list[Part]]) -> bool:
    """Whether groups of parts are on one grid, and each starts where the one before it ends."""
    pieces = sorted(pieces, key=lambda piece: _span(piece)[0])
    # The names of a run's files may differ in their experiment or in another word, not in both.
    experiments = {frozenset(identify(part).scenario for part in piece) for piece in pieces}
    if len(experiments) > 1:
        return False
    for earlier, later in pairwise(pieces):
        if (gap := _span(later)[0] - _span(earlier)[1]) <= 0:
            return False
        step = step_length([part.stamps for part in (*earlier, *later)])
        skipped = 3 * DAY if step < MONTH else 0  # keys count 31 days in every month
        if gap > 1.5 * step + skipped or match(earlier[0].grid, later[0].grid) is None:
            return False
    return True


def _span(parts: Sequence[Part]) -> tuple[int, int]:
    stamps = [part.stamps.instants for part in parts]
    return min(int(some.min()) for some in stamps), max(int(some.max()) for some in stamps)


def by_member(parts: Sequence[Part]) -> list[tuple[str, list[Part]]]:
    """The name and the parts of each run, sorted by name."""
    groups = defaultdict(list)
    for name, part in zip(run_names(parts), parts, strict=True):
        groups[name].append(part)
    return sorted(groups.items())


def by_scenario(run: Sequence[Part]) -> dict[str, list[Part]]:
    """For each scenario of a run, its parts with those that name none. `""` if none is named."""
    scenarios = [identify(part).scenario for part in run]
    return {
        branch: [part for part, own in zip(run, scenarios, strict=True) if own == branch or not own]
        for branch in sorted(set(filter(None, scenarios))) or [""]
    }


def refuse_mixed_scenarios(parts: Sequence[Part]) -> None:
    """An ensemble follows one scenario."""
    examples = {identify(part).scenario: part.variable.path for part in parts}
    found = [f"{scenario} ({path})" for scenario, path in examples.items() if scenario]
    if len(found) > 1:
        raise InputError(
            f"the files are of {len(found)} scenarios: {listing(found)}. Expected one, with the "
            "historical runs: narrow the list of files"
        )


def refuse_twins(members: Sequence[Field]) -> None:
    """Refuse an ensemble that has one run on two grids, as CMIP's `gn` and `gr`."""
    runs: dict[str, Field] = {}
    for member in members:
        if (run := stated_run(member.parts[0])) and runs.setdefault(run, member) is not member:
            raise InputError(
                f"{runs[run].name} and {member.name} are one run on two grids, which would count "
                "twice. Leave out the files of one of them"
            )


def refuse_observed_member(truth: Field, members: Sequence[Field]) -> None:
    """Refuse observations whose files lie among the members'."""
    observed, modelled = (
        {part.variable.path.resolve() for field in fields for part in field.parts}
        for fields in ([truth], members)
    )
    twice = observed & modelled
    if twice and len(members) > 1 and truth.variable.name == members[0].variable.name:
        raise InputError(
            f"{min(twice)} is both the observations and a member. Narrow the list of models"
        )


def refuse_controls(parts: Sequence[Part]) -> None:
    """A control run, or another experiment that runs beside the historical one, is no future."""
    identities = [(identify(part), part.variable.path) for part in parts]
    beside = [(one.scenario, path) for one, path in identities if one.runs_beside_history]
    historical = [path for one, path in identities if one.scenario == ""]
    if beside and historical:
        raise InputError(
            f"{beside[0][1]} is of the experiment {beside[0][0]}, which does not continue the "
            f"historical one of {historical[0]}. Pass only one of the two experiments"
        )

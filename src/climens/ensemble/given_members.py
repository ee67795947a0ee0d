"""The members that `project` is given: that they are the fit's, and how far they go."""

from collections.abc import Sequence

import numpy as np

from climens.cf.steps import shared_steps
from climens.cf.timeline import YEAR, Timeline, parse_period
from climens.ensemble.fit_file import StoredFit
from climens.fields.field import Field
from climens.runtime.errors import InputError
from climens.runtime.messages import listing, notice, warning
from climens.training.opening import near, scenario_of, step_scenarios

_COMPARED_STEPS, _COMPARED_CELLS = 6, 100_000
_FEW_VALUES = 200_000  # which are all compared
_TOLERANCE = 0.05  # of the change between compared steps: far above packing, far below weather


def matching_members(fit: StoredFit, given: Sequence[Field]) -> list[Field]:
    """The fit's members from among the `given`, in its order, with its cells, units and step."""
    found = {member.name: member for member in given}
    if absent := [name for name in fit.member_names if name not in found]:
        raise InputError(
            f"the fit has members that are not among the files: {listing(absent, 50)}. "
            f"The files hold {listing(found)}. Add the missing files, or fit again without them"
        )
    units = fit.header.variable.working_units()
    members = [
        near(found.pop(name), fit.header.region)
        .in_units(units, "the fit")
        .averaged_like(fit.obs.timeline)
        for name in fit.member_names
    ]
    for k, stored in enumerate(fit.members):
        same = members[k].matched(stored.grid)
        if same is None:
            raise InputError(
                f"{members[k].variable} is on {members[k].grid}, but {stored.name} was fitted on "
                f"{stored.grid}. Pass files on the grid of the fit, or fit again"
            )
        _require_same_values(stored, fit.header.scenarios[k], same)
        members[k] = same
    if found:
        notice(f"left out the members that are not in the fit: {listing(found)}")
    return members


def _require_same_values(stored: Field, scenario: str | None, given: Field) -> None:
    """Compare steps that both have, except those of another scenario than the fit's."""
    is_same_run = [one in ("", None, scenario) for one in step_scenarios(given)]
    keys = np.intersect1d(stored.timeline.keys, given.timeline.keys[is_same_run])
    if not keys.size:
        return
    size = stored.grid.size
    if keys.size * size > _FEW_VALUES:
        keys = np.unique(keys[np.linspace(0, keys.size - 1, _COMPARED_STEPS).astype(int)])
    steps = stored.timeline.at(keys)
    cells = slice(max(0, size - _COMPARED_CELLS) // 2, min(size, (size + _COMPARED_CELLS) // 2))
    old, new = (one.during(steps).read(cells=cells).astype(np.float64) for one in (stored, given))
    known = ~np.isnan(old + new).any(axis=0)
    if not known.any():
        return
    old, new = old[:, known], new[:, known]
    apart = np.sqrt(np.square(new - old).mean(axis=1))
    allowed = _TOLERANCE * np.sqrt(old.var(axis=0).mean()) + 1e-3 * np.abs(old).mean()
    if apart.max() > allowed:
        raise InputError(
            f"{given.name} is not the run that was fitted: in {steps.label(int(apart.argmax()))} "
            f"its values differ from the fit's by {apart.max():.2g} {given.units.working}. Pass "
            "the files that were fitted, or fit again"
        )


def wanted_steps(
    members: Sequence[Field], period: str | None, needs_every_member: bool = True
) -> Timeline:
    """The steps to project. A period that the members lack is refused.

    A method that can do without a member that ends early goes on as far as half of them do.
    """
    asked = parse_period(period, "--period")
    timelines = {member.name: member.timeline for member in members}
    longer = sorted(timelines.values(), key=lambda line: line.keys[-1])[len(members) // 2]
    early = [member for member in members if member.timeline.keys[-1] < longer.keys[-1]]
    # Some archives end a year sooner than others, which is no reason to go on without them.
    short = [member for member in early if member.timeline.keys[-1] < longer.keys[-1] - YEAR]
    if not needs_every_member and (short or asked.last is not None):
        for member in early:
            if scenario_of(member) != "":  # a run with no scenario is a missing file
                own = member.timeline.keys
                timelines[member.name] = longer.at(np.r_[own, longer.keys[longer.keys > own[-1]]])
    steps = shared_steps(timelines, asked, "--period")
    if ended := [member for member in early if member.timeline.keys[-1] < steps.keys[-1]]:
        tell = warning if set(ended) & set(short) else notice
        tell(f"{_endings(ended)}. The later steps rest on the other members")
    elif short and asked.last is None:
        warning(
            f"the projection stops at {steps.label(-1)}, though others go on to "
            f"{longer.label(-1)}: {_endings(short)}. Add any missing files, or fit again without"
        )
    return steps


def _endings(members: Sequence[Field]) -> str:
    return listing(f"{member.name} ends in {member.timeline.label(-1)}" for member in members)

"""The change that a fit gives each member, for daily series."""

import numpy as np
import pytest
from support.worlds import AHEAD, TRAINED

from climens.ensemble.change.constrained import constrained_change
from climens.ensemble.fit_file import read_fit
from climens.fields.members import open_members
from climens.fields.parts import Reading
from climens.runtime.job import Job


@pytest.mark.parametrize("name", ["tas", "pr"])
def test_the_members_are_centred_on_the_projection(world, wet, name):
    own = {"tas": world, "pr": wet}[name]
    report, members = own.fit(), open_members(own.models, Reading())
    cells = np.arange(own.truth[0].size)
    with Job({}) as job:
        change = constrained_change(read_fit(report.path), members, members[0].timeline[AHEAD], job)
        centre, *runs = (change(one, cells) for one in ("another", *report.members))
    assert change.is_ratio == (name == "pr")
    usual = np.tile(own.truth[TRAINED].reshape(-1, 12, cells.size).mean(axis=0), (30, 1))
    projected = own.project(report)[name].reshape(centre.shape)
    level = usual * centre if change.is_ratio else usual + centre
    assert np.median(np.abs(level - projected)) < 1e-3
    assert np.median(np.abs(np.mean(runs, axis=0) - centre)) < 1e-3
    assert np.std(runs, axis=0).mean() > 0.02

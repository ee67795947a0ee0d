"""Files that mean the same give the same result, through every command that reads fields."""

from functools import partial

import numpy as np
import pytest
from support.builders import climate, contents, field, run, write
from support.commands import ALL, GRID, START, job, observed
from support.rewriting import UNITS, rewritten

import climens


@pytest.mark.parametrize("name", UNITS)
def test_reading(tmp_path, name):
    values = observed(name)[:60]
    for seed in range(30):
        paths = rewritten(tmp_path / str(seed), values, name, None, np.random.default_rng(seed))
        found = field(*paths).matched(GRID)
        np.testing.assert_allclose(found.read(), values.reshape(60, -1), atol=5e-5, err_msg=seed)
        assert str(found.timeline) == "1990-01:1994-12"
        assert not climens.inspect(paths).problems


@pytest.mark.parametrize("name", UNITS)
@pytest.mark.parametrize("command", ALL)
def test_commands(tmp_path, assert_as_clean, name, command):
    for seed in range(2):
        rng = np.random.default_rng([seed, len(name), ALL.index(command)])
        assert_as_clean(command, job(tmp_path / str(seed), name, partial(rewritten, rng=rng)), name)


def test_index_series(tmp_path):
    def edges(seed, **saving):
        values = climate(360)[:, 0, :3] - climate(360, 1)[:, 1, :3]
        path = write(
            tmp_path / f"{seed}.nc", values, START, coords={"index": ["a", "b", "c"]}, **saving
        )
        run("dbn-sample", path, "--max-lag", "1", "-o", output := tmp_path / f"{seed}-posterior.nc")
        return contents(output)["edge_probability"]

    expected = edges(0)
    cesm = {"calendar": "noleap", "stamp": 1, "bounds": True, "order": ("index", "time")}
    packed = {"calendar": "360_day", "dtype": "i2", "scale": 1 / 64, "compression": "zlib"}
    for seed, saving in enumerate((cesm, packed), 1):
        np.testing.assert_allclose(edges(seed, **saving), expected, atol=1e-6)

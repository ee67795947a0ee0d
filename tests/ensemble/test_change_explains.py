"""`change` says what its rows mean where they could be misread."""

import numpy as np
import pytest
from support.builders import run
from support.ensembles import dataset, datasets, rain_run, warming_run

import climens
from climens.runtime.errors import InputError

RNG = np.random.default_rng(0)
MEMBERS = datasets([warming_run(RNG) for _ in range(5)])
OBS = dataset(warming_run(RNG)[:30])


def test_winters_are_not_called_the_year():
    winters = OBS.isel(time=OBS.time.dt.month.isin([12, 1, 2]))
    result = climens.change(MEMBERS, winters, baseline="1990:2009", period="2040:2059")
    assert "only Jan, Feb, Dec, so the season `all`" in result.findings[-1]
    with pytest.raises(InputError, match="This would work: --baseline 1980-01:2009-12"):
        members = [one.isel(time=one.time.dt.month.isin([12, 1, 2])) for one in MEMBERS]
        climens.change(members, winters, baseline="1970:2009", period="2040:2059")


def test_an_observed_change_is_called_so():
    result = climens.change(MEMBERS, OBS, baseline="1980:1989", period=["2000:2009", "2040:2059"])
    (line,) = [line for line in result.findings if "has no range" in line]
    assert line.startswith("2000:2009")


def test_a_second_variable_is_not_dropped():
    both = MEMBERS[0].assign(pr=dataset(rain_run(RNG), name="pr").pr)
    with pytest.raises(InputError, match="both tas and pr"):
        climens.change([both], OBS, var="tas,pr", baseline="1990:2009", period="2040:2059")


def test_no_sign_is_printed_as_certain(world, capsys):
    periods = ["--train", "1980:2009", "--baseline", "1980:1999", "--period", "2020:2039"]
    run("change", *world.models, "--obs", world.obs, *periods)
    assert ">0.99" in capsys.readouterr().out

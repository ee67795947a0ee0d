"""Regime-dependent networks."""

import numpy as np
import pytest
from support.networks import FIRST, SECOND, likely_edges, simulate, stationary, write_table

from climens.dbn.compare import dbn_compare
from climens.dbn.ranking import read_ranking
from climens.dbn.sample import dbn_sample
from climens.runtime.errors import InputError

PATH = np.searchsorted([150, 420, 600, 790, 1010], np.arange(1200)) % 2


def fit(folder, name, values, **keywords):
    table = write_table(folder / f"{name}.csv", values)
    return dbn_sample(table, output=folder / f"{name}.nc", max_lag=3, **keywords)[0]


@pytest.mark.parametrize("switches", [5, None])
def test_two_networks_and_their_steps_are_recovered(tmp_path, assert_cf, switches):
    values = simulate([FIRST, SECOND], PATH)
    posterior = fit(tmp_path, "two", values, regimes="1:3", switches=switches)
    assert posterior.regimes == 2
    assert (posterior.regime_weight.argmax(axis=0) == PATH[3:]).mean() >= 0.95
    assert (posterior.regime_weight.sum(axis=0) == 1).all()
    assert likely_edges(posterior, 0, 0.95) == set(FIRST)
    assert likely_edges(posterior, 1, 0.95) == set(SECOND)
    assert_cf(posterior.path)


def test_the_default_limit_rises_to_frequent_switches_and_a_given_one_is_kept(tmp_path, caplog):
    path = np.arange(600) // 40 % 2
    values = simulate([FIRST, SECOND], path)
    free = fit(tmp_path, "free", values, regimes=2, precision=0.05)
    assert (free.regime_weight.argmax(axis=0) == path[3:]).mean() >= 0.95
    assert "used up" not in caplog.text
    held = fit(tmp_path, "held", values, regimes=2, switches=9, precision=0.05)
    assert np.abs(np.diff(held.regime_weight)).sum(axis=1).max() == 9
    assert "--switches 9 is used up" in caplog.text


@pytest.mark.parametrize("network", [FIRST, {}])
def test_one_regime_is_chosen_for_a_stationary_series(tmp_path, network):
    posterior = fit(tmp_path, "one", stationary(network), regimes="1:3", switches=8)
    assert posterior.regimes == 1
    assert list(posterior.criterion) == [1, 2, 3]
    assert dbn_compare(posterior.path, reference=posterior.path).datasets == ("one",)


def test_regimes_do_not_depend_on_threads(tmp_path):
    one, two = (fit(tmp_path, f"p{n}", stationary(), regimes=2, threads=n) for n in (1, 2))
    np.testing.assert_equal(one.regime_weight, two.regime_weight)
    np.testing.assert_equal(one.variables, two.variables)


def test_too_many_regimes_for_the_record_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"57 rows among 4 regimes.*Lower --regimes"):
        fit(tmp_path, "short", stationary(steps=60), regimes=4)


def test_compare_pairs_regimes_by_least_distance(tmp_path, assert_cf, caplog):
    reference, same, swapped = (
        fit(tmp_path, name, simulate([FIRST, SECOND], path, seed=seed), regimes=2).path
        for seed, (name, path) in enumerate([("ref", PATH), ("same", PATH), ("swapped", 1 - PATH)])
    )
    ranking = dbn_compare([same, swapped], reference=reference, output=tmp_path / "ranking.nc")
    assert ranking.pairings == {"same": [1, 2], "swapped": [2, 1]}
    assert read_ranking(tmp_path / "ranking.nc").pairings == ranking.pairings
    assert ranking.variables["value"][:, 0, 0].max() < 0.08  # 0.17 if wrongly paired
    assert {record["above_floor"] for record in ranking.records()} == {None}
    assert "division into regimes" in caplog.text
    assert_cf(tmp_path / "ranking.nc")
    single = fit(tmp_path, "single", simulate([FIRST, SECOND], PATH)).path
    with pytest.raises(InputError, match="with --regimes 2"):
        dbn_compare(single, reference=reference)

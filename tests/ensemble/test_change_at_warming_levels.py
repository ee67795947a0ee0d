"""`change --warming`, where each place warms by a known multiple of the globe."""

import numpy as np
import pytest
from support.ensembles import dataset, datasets

import climens
from climens.runtime.errors import InputError

YEARS, PATTERN = np.arange(1850, 2100), np.array([0.5, 1.0, 2.0])
RATES = (0.012, 0.016, 0.02, 0.024, 0.028)  # K a year from 1970


def globe(rate):
    return np.repeat(rate * np.maximum(YEARS - 1970, 0)[:, None, None], 12, axis=1)


def local(rate, seed):
    rng = np.random.default_rng(seed)
    series = 10 + rng.normal(size=(12, 3)) + globe(rate) * PATTERN
    return (series + rng.normal(0, 0.05, series.shape))[130:]  # from 1980


@pytest.fixture(scope="module")
def inputs():
    members = datasets([local(rate, k) for k, rate in enumerate(RATES)])
    return members, dataset(local(0.005, 9)[:30])


@pytest.fixture(scope="module")
def global_tas():
    noise = np.random.default_rng(0).normal(0, 1e-3, (len(RATES), YEARS.size, 12, 1))
    return datasets(
        [14 + globe(rate) + own for rate, own in zip(RATES, noise, strict=True)], start=1850
    )


def test_each_run_is_taken_at_its_own_time_and_those_that_fall_short_are_counted(
    inputs, global_tas, caplog
):
    with pytest.warns(climens.ClimensWarning, match="no run is left at 4 K"):
        found = climens.change(
            *inputs, baseline="1990:2009", warming="1.2,2.2,4", global_tas=global_tas
        )
    assert found.period_name.values.tolist() == ["1.2 K", "2.2 K", "4 K"]
    assert found.member_count.values.tolist() == [[5, 3, 0]]
    assert "2 of 5 runs that never reach 2.2 K" in caplog.text
    assert "had warmed by 0.59 K" in found.attrs["findings"]
    still_to_come = [1.2 - 0.02 * 29.5, 2.2 - 0.024 * 29.5, np.nan]
    expected = np.outer(still_to_come, PATTERN)
    np.testing.assert_allclose(found.tas_change[0, :, 0], expected, rtol=0.06)


def test_global_members_need_no_other_series_and_a_level_is_its_own_change(global_tas):
    obs = dataset(14 + globe(0.02)[130:160] + np.random.default_rng(1).normal(0, 0.01, (30, 12, 1)))
    found = climens.change(global_tas, obs, baseline="1850:1900", warming=[1, 1.2])
    np.testing.assert_allclose(found.tas_area_change[0, :, 0, 0], [1, 1.2], atol=0.03)


def test_runs_without_a_series_or_without_the_years_are_left_out(inputs, global_tas):
    members, obs = inputs
    members = [members[0].sel(time=slice("2050")), *members[1:]]
    with pytest.warns(climens.ClimensWarning) as warned:
        found = climens.change(
            members, obs, baseline="1990:2009", warming=1.2, global_tas=global_tas[:-1]
        )
    text = " ".join(str(one.message) for one in warned)
    assert (
        "--global-tas lacks: M04" in text and "lack their years: M00_r1i1p1f1 (2061:2080)" in text
    )
    assert found.member_count.item() == 3


def test_refusals(inputs, global_tas):
    def change(series, level=2):
        climens.change(*inputs, baseline="1990:2009", warming=level, global_tas=series)

    for series, words in (
        (None, "Give it with --global-tas"),
        (inputs[0], "expected air temperature over the whole globe"),
        ([one.sel(time=slice("1890", None)) for one in global_tas], "measured from 1850-1900"),
        ([global_tas[0].assign_attrs(source_id="Other")], "none of the runs of ssp245"),
    ):
        with pytest.raises(InputError, match=words):
            change(series)
    with (
        pytest.raises(InputError, match="no run is left at any"),
        pytest.warns(climens.ClimensWarning),
    ):
        change(global_tas, 9)


def test_one_global_temperature_does_not_serve_two_scenarios(inputs, global_tas):
    members, obs = inputs
    others = [one.assign_attrs(experiment_id="ssp585") for one in members]
    merged = [one.assign_attrs(experiment_id="historical") for one in global_tas]
    with pytest.raises(InputError, match="--global-tas name no scenario"):
        climens.change(members + others, obs, baseline="1990:2009", warming=1, global_tas=merged)


@pytest.mark.filterwarnings("ignore:with 3 families")
def test_a_run_that_reaches_no_level_has_no_weight(inputs, global_tas):
    found = climens.change(*inputs, baseline="1990:2009", warming=2.2, global_tas=global_tas)
    assert "M00_r1i1p1f1 0.0%" in found.attrs["findings"]

"""A member that would mislead an ensemble is named, and sound members are not."""

import re

import numpy as np
import pytest
from support.builders import field, write

from climens.cf.quantities import QUANTITIES
from climens.cf.timeline import MONTH, YEAR, Timeline
from climens.cf.units import Units
from climens.fields.copies import dependent_members
from climens.fields.levels import level_alarm
from climens.fields.screening import alarms
from climens.fields.sketches import Sketch, places_of, sketches_of
from climens.inspection.inspect import inspect
from climens.runtime.job import Job
from climens.training.staged import staged

STEPS = 60 * 12
LINE = Timeline((1979 * 12 + np.arange(STEPS)) * MONTH)
YEARS = (np.arange(STEPS) + 0.5)[:, None] / 12
LAT = np.linspace(-1, 1, 20)
CELSIUS = Units("degC", "degC", "temperature", quantity=QUANTITIES["tas"])
RAIN = Units("mm day-1", "mm day-1", "precipitation", quantity=QUANTITIES["pr"])


def ensemble(seed, count=6):
    """Synthetic members (steps, 20) with their own bias, warming and red weather."""
    rng = np.random.default_rng(seed)
    slow = rng.normal(size=(count, STEPS + 11, 1))
    slow = np.lib.stride_tricks.sliding_window_view(slow, 12, axis=1).mean(axis=-1)
    warming = rng.uniform(0.02, 0.04, (count, 1, 1)) * YEARS
    mean = 20 - 15 * LAT**2 + 4 * LAT + 8 * LAT * np.cos(2 * np.pi * YEARS)
    return (
        mean + warming + slow + rng.normal(size=(count, 1, 1)) + rng.normal(size=(count, STEPS, 20))
    )


def found(members, units=CELSIUS, observed=None):
    sketches = [Sketch(f"M{k}", LINE, values) for k, values in enumerate(members)]
    return list(alarms(sketches, units, observed and Sketch("obs", LINE, observed[0])))


def after(values, changed, step=329):
    return np.concatenate([values[:step], changed[step:]])


FAULTS = {
    "early": (lambda x, _: after(x, np.roll(x, -2, 0)), True, "breaks at 2006-0.*2 months earlier"),
    "late": (
        lambda x, _: after(x, np.roll(x, 1, 0), 324),
        True,
        "breaks at 200[56].*1 month later",
    ),
    "jump": (lambda x, _: after(x, x + 4), True, r"breaks at 2006-06: its mean jumps by \+[34]"),
    "flipped": (lambda x, _: after(x, x[:, ::-1]), True, "breaks at 2006-06"),
    "pattern": (lambda x, _: after(x, x + 6 * np.sign(LAT)), True, "2006-06: its pattern"),
    "zeros": (lambda x, _: x * (YEARS // 1 != 50) - 15 * (YEARS // 1 == 50), True, "2029-01"),
    "last years": (lambda x, _: after(x, x + 17, STEPS - 24), False, "2037-01"),
    "degF": (lambda x, _: 1.8 * x + 32, True, "degF"),
    "copy": (lambda _, first: np.round(first, 3), True, "same values as M0"),
    "near copy": (lambda x, first: 0.9 * first + 0.1 * x + 1, False, "near copy of M0"),
    "drift": (lambda x, _: x + 0.15 * YEARS, False, "drifts"),
    "outlier": (lambda x, _: x + 14, False, "outlier: its mean"),
    "noisy": (lambda x, first: x + 5 * (x - np.roll(x, 12, 0)), False, "outlier: it varies"),
    "out of step": (lambda x, _: np.roll(x, 2, 0), False, "seasons"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", range(3))
def test_the_faulty_member_is_named_and_no_other(fault, seed):
    spoil, is_sure, words = FAULTS[fault]
    members = ensemble(seed)
    members[3] = spoil(members[3], members[0])
    members[np.random.default_rng(seed).random(members.shape) < 0.02] = np.nan
    (alarm,) = found(members)
    assert alarm.is_sure == is_sure
    assert re.match(f"(there is a spike in |the mean of )?M3(?=[: ]).*{words}", alarm.message)


@pytest.mark.parametrize("fault", ["jump", "zeros"])
def test_faulty_observations_are_named(fault):
    *members, observed = ensemble(0)
    (alarm,) = found(members, observed=[FAULTS[fault][0](observed, None)])
    assert re.match("there is a (break|spike) in obs.* (2006-06|2029-01)", alarm.message)
    assert alarm.is_sure


def test_a_break_that_a_new_instrument_could_cause_is_only_questioned():
    *members, observed = 0.1 * ensemble(0) + 15
    (alarm,) = found(members, observed=[after(observed, observed + 1)])
    assert "a break in obs" in alarm.message and not alarm.is_sure


@pytest.mark.parametrize("count", [2, 5, 30])
@pytest.mark.parametrize("average", [np.mean, np.median])
def test_an_average_of_the_members_is_no_member(count, average):
    members = ensemble(count, count)
    members = np.insert(members, 1, average(members, axis=0), axis=0)
    members[np.random.default_rng(0).random(members.shape) < 0.005] = np.nan
    alarm, *others = found(members)
    assert all(other.message.startswith("M1 ") for other in others)
    assert alarm.message.startswith("M1 is an average of other members (M0, M2")
    assert alarm.is_sure == (average is np.mean or count == 2)


def test_the_mean_of_one_models_runs_is_found_among_other_models():
    members = ensemble(0, 9)
    (alarm,) = found([*members, members[4:7].mean(axis=0)])
    assert alarm.is_sure and "M9 is an average of other members (M4, M5, M6)" in alarm.message


def test_many_members_with_few_independent_values_are_no_averages():
    line, rng = Timeline((1979 + np.arange(30)) * YEAR, YEAR, YEAR), np.random.default_rng(0)
    for _ in range(10):
        members = 15 + rng.normal(size=(34, 30, 1)) + 0.1 * rng.normal(size=(34, 30, 32))
        assert not list(
            dependent_members([Sketch(f"M{k}", line, x) for k, x in enumerate(members)])
        )


def test_years_of_zeros_at_one_gauge_are_named():
    rain = np.random.default_rng(0).gamma(2, 1.5, (2, STEPS, 20))
    rain[1, :119, 3] = 0
    (alarm,) = found(rain[:1], RAIN, [rain[1]])
    assert "a usually wet place in obs has no rain at all in 1979, 1980" in alarm.message


@pytest.mark.parametrize("count", [3, 8])
def test_members_that_are_all_held_to_one_weather_are_no_averages(count):
    shared, *own = ensemble(0, count + 1)
    for share in (0.5, 0.6, 0.7):
        assert not found([share * shared + (1 - share) * one for one in own])


@pytest.mark.parametrize(
    ("level", "change", "is_sure"), [(0, 9, None), (0, 15, False), (0, -25, True), (-25, 18, None)]
)
def test_a_leap_across_missing_decades(level, change, is_sure):
    """1979-2008 and 2075-2104. Hot models warm land by 9 K, and the Arctic by twice that."""
    line = Timeline(LINE.keys + 66 * 12 * MONTH * (np.arange(STEPS) >= 360))
    run = ensemble(0)[0] + level + 0.8 * np.random.default_rng(1).normal(size=(60, 1)).repeat(12, 0)
    steady = run + change * (line.years[:, None] - 2004) / 76
    run = steady if is_sure is None else after(run, run + change, 360)
    said = list(alarms([Sketch("M", line, run)], CELSIUS, None))
    assert [alarm.is_sure for alarm in said] == [is_sure] * (is_sure is not None)
    for alarm in said:
        assert alarm.message.startswith("M breaks at 2075-01: its mean jumps")


def test_sound_ensembles_raise_no_alarm():
    for seed in range(12):
        members = ensemble(seed, 2 + seed % 6)
        rain = np.random.default_rng(seed).gamma(0.5, np.exp(members / 8) * (LAT > 0))
        ice = np.clip(250 - 12 * members - 3 * YEARS, 0, 100)
        assert not found(members) and not found(rain, RAIN)
        assert not found(ice, Units("%", "%", quantity=QUANTITIES["siconc"]))
    assert not found([np.full((STEPS, 3), 5.0)] * 3)


@pytest.mark.parametrize("factor", [24, 30, 1 / 24])
def test_rain_that_is_many_times_the_observed(factor):
    rain = np.random.default_rng(0).gamma(2, 1.5, (4, STEPS, 20))
    (alarm,) = found(rain[1:], RAIN, [rain[0] * factor])
    assert not alarm.is_sure and f"factor of {max(factor, 1 / factor):g} " in alarm.message
    assert level_alarm("a desert", 0.01, "a model", 0.24, RAIN) is None


@pytest.mark.parametrize("factor", [0, 1 / 1000, 1 / 24, 30])
@pytest.mark.parametrize("missing_years", [0, 50])
def test_a_scenario_whose_rain_is_in_other_units_is_refused(factor, missing_years):
    rain = np.random.default_rng(0).gamma(1, 2, (STEPS, 1))
    months = 1955 * 12 + np.arange(STEPS) + 12 * missing_years * (np.arange(STEPS) >= 360)
    run = Sketch("M", Timeline(months * MONTH), after(rain, rain * factor, 360))
    (alarm,) = alarms([run], RAIN, None)
    assert alarm.is_sure and re.match("M breaks at .*: its mean jumps from [12]", alarm.message)
    assert re.search(f"198[45]|{1985 + missing_years}", alarm.message)


def test_rain_that_stops_is_named_unless_in_a_desert():
    rng = np.random.default_rng(0)
    rain = rng.gamma(2, 1.5, (STEPS, 20))
    (alarm,) = found([rain * (YEARS // 1 != 50)], RAIN)
    assert alarm.is_sure and "2029-01: it has no rain anywhere" in alarm.message
    (alarm,) = found([0 * rain], RAIN, [rain])
    assert alarm.is_sure and alarm.message.startswith("M0 has no rain at all")
    assert not found([0 * rain, rain / 100], RAIN)
    for _ in range(20):
        assert not found([rng.gamma(0.5, 4, (STEPS, 1)) * (rng.random((STEPS, 1)) < 0.05)], RAIN)


def test_inspect_reports_the_same_on_any_grids(tmp_path):
    members = ensemble(0, 3)[:, :360].reshape(3, 360, 4, 5)
    write(tmp_path / "tas_A.nc", members[0], 1979)
    write(tmp_path / "tas_B.nc", after(members[1], members[1] + 4, 180), 1979)
    finer = {"lat": np.arange(-17.5, 20, 5), "lon": np.arange(-22.5, 25, 5)}
    write(
        tmp_path / "tas_C.nc",
        members[0].repeat(2, 1).repeat(2, 2) + members[2, 0, 0, 0] / 9,
        1979,
        coords=finer,
    )
    report = inspect(tmp_path)
    assert [m[:22] for m in report.problems] == ["B breaks at 1994-01: i"]
    assert [m[:22] for m in report.warnings] == ["C is a near copy of A:"]
    assert len(inspect(tmp_path, strict=True).problems) == 2


def test_a_large_member_is_sketched_alike_by_rows_and_whole(tmp_path):
    coords = {"lat": np.linspace(-79, 79, 80), "lon": np.arange(120) * 3.0}
    cell = np.arange(80 * 120).reshape(80, 120)
    values = np.where(cell % 120 < 30, np.nan, cell / 1024 + np.arange(120)[:, None, None] / 8)
    member = field(write(tmp_path / "a.nc", values, coords=coords))
    rows, columns = np.divmod(cells := places_of(member).cells, 120)
    assert cells.size == 32 and np.unique(columns).size > 24 and columns.min() >= 30
    assert np.histogram(rows, 4, (0, 80))[0].tolist() == [8] * 4
    with Job({}) as job:
        for (sketch,) in (sketches_of([member], job), sketches_of(staged([member], job), job)):
            np.testing.assert_array_equal(sketch.values, values.reshape(120, -1)[:, cells])

"""Time as archives have it: stamps, joins, overlaps, gaps and averaging."""

import cftime
import numpy as np
import pytest
import xarray as xr
from support.builders import (
    SINCE,
    assert_holds,
    climate,
    cmip,
    day_edges,
    edit,
    field,
    members,
    month_edges,
    write,
)

from climens import ClimensWarning, InputError
from climens.cf.steps import shared_steps
from climens.cf.timeline import parse_period
from climens.fields.field import common_step

X = climate(36)
YEARS = "2000-01:2002-12"


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
@pytest.mark.parametrize(
    ("stamp", "bounds"), [(0, False), (0.5, False), (0.999, False), (0, True), (1, True)]
)
def test_months_match_wherever_they_are_stamped(tmp_path, calendar, stamp, bounds):
    path = write(tmp_path / "a.nc", X, calendar=calendar, stamp=stamp, bounds=bounds)
    assert_holds(field(path), X, YEARS)


def test_cesm_stamps_without_their_bounds_are_questioned(tmp_path, caplog):
    field(write(tmp_path / "a.nc", X, calendar="noleap", stamp=1))
    assert "CESM" in caplog.text


def test_cesm_daily_means_after_an_initial_state(tmp_path):
    edges = day_edges(2000, 40, "noleap")
    edges = np.vstack([edges[:1, [0, 0]], edges])
    values = climate(41)
    path = write(tmp_path / "a.nc", values, edges=edges, stamp=1, bounds=True, calendar="noleap")
    assert_holds(field(path), values[1:], "2000-01-01:2000-02-09")


@pytest.mark.parametrize("shift", [-0.5, -0.02, 0.375])
def test_days_that_do_not_start_at_midnight(tmp_path, shift):
    edges = day_edges(2001, 90, "noleap") + shift
    path = write(tmp_path / "a.nc", climate(90), edges=edges, bounds=True, calendar="noleap")
    assert_holds(field(path), climate(90), "2001-01-01:2001-03-31")


def test_bounds_left_behind_by_a_new_time_axis(tmp_path):
    path = write(tmp_path / "a.nc", X, 1950, bounds=True)
    with edit(path) as file:
        file["time"][:] = month_edges(2000, 36).mean(axis=1)
    assert_holds(field(path), X, YEARS)


def test_months_since_and_calendar_360(tmp_path):
    times = 480.5 + np.arange(36)
    path = write(tmp_path / "a.nc", X, times=times, since="months since 1960-01-01", calendar="360")
    assert_holds(field(path), X, YEARS)


def test_dates_past_2262(tmp_path):
    assert_holds(field(write(tmp_path / "a.nc", X, 2298)), X, "2298-01:2300-12")


def test_dates_spelled_as_numbers(tmp_path):
    dates = [y * 10000 + m * 100 + 1 for y in range(2000, 2003) for m in range(1, 13)]
    with edit(
        path := write(tmp_path / "a.nc", X, times=dates, since="1", format="NETCDF3_CLASSIC")
    ) as file:
        file.renameDimension("time", "date")
        file.renameVariable("time", "date")
    assert_holds(field(path), X, YEARS)


def test_a_time_axis_that_is_no_dates_is_refused(tmp_path):
    path = write(tmp_path / "a.nc", X, times=np.arange(36), since="steps")
    with pytest.raises(InputError, match=r"a\.nc: time .*'steps'.* cannot be read as dates"):
        field(path)


def test_steps_in_any_order(tmp_path):
    for order in (np.arange(36)[::-1], np.random.default_rng(0).permutation(36)):
        path = write(tmp_path / "a.nc", X[order], edges=month_edges(2000, 36)[order])
        assert_holds(field(path), X, YEARS)


@pytest.mark.parametrize("bounds", [False, True])
def test_one_file_for_each_month(tmp_path, bounds):
    paths = [
        write(tmp_path / f"tas_A_2000_{m + 1:02}.nc", X[m : m + 1], (2000, m + 1), bounds=bounds)
        for m in (3, 0, 2, 1)
    ]
    assert_holds(members(*paths)["A"], X[:4], "2000-01:2000-04")


def test_of_one_repeated_step_the_earlier_file_wins(tmp_path, caplog):
    later = write(tmp_path / "a.nc", np.r_[X[11:12] + 9, X[12:]], (2000, 12), about=cmip("A"))
    earlier = write(tmp_path / "b.nc", X[:12], about=cmip("A"))
    assert_holds(members(later, earlier)["A_r1i1p1f1"], X, YEARS)
    assert "2000-12 is in both b.nc and a.nc" in caplog.text


def test_the_repeated_step_survives_concatenation(tmp_path, caplog):
    twice = np.r_[0:12, 11:36]
    values = X[twice] + 9 * (np.arange(37) == 12)[:, None, None]
    assert_holds(field(write(tmp_path / "a.nc", values, edges=month_edges(2000, 36)[twice])), X)
    assert "2000-12 twice" in caplog.text


def test_hadgem2_december_2099(data, caplog):
    paths = sorted(data.glob("formats/tas_Amon_HadGEM2-ES*"))
    pieces = [xr.load_dataset(path, decode_times=False).tas.values for path in paths]
    expected = np.concatenate([*pieces[:-1], pieces[-1][1:]]) - 273.15
    assert_holds(members(*paths[::-1])["HadGEM2-ES_r1i1p1"], expected, "2005-12:2124-11")
    assert "2099-12" in caplog.text


def test_longer_overlaps_are_refused(tmp_path):
    versions = [write(tmp_path / v / "tas.nc", X, about=cmip("A")) for v in ("v1", "v2")]
    with pytest.raises(InputError, match=r"v1/tas\.nc and .*v2/tas\.nc both hold 2000-01:2002-12"):
        members(*versions)
    twice = write(tmp_path / "a.nc", X, edges=np.tile(month_edges(2000, 18), (2, 1)))
    with pytest.raises(InputError, match="more than once"):
        field(twice)


@pytest.mark.parametrize("names", ["attributes", "files", "folders"])
def test_historical_wins_over_the_scenario(tmp_path, caplog, names):
    def path(experiment, values, start):
        where = {"files": f"tas_A_{experiment}.nc", "folders": f"{experiment}/tas_A.nc"}
        about = cmip("A", experiment) if names == "attributes" else None
        return write(tmp_path / where.get(names, f"{start}.nc"), values, start, about=about)

    scenario = path("ssp245", np.r_[X[12:24] + 9, X[24:]], 2001)
    (member,) = members(scenario, path("historical", X[:24], 2000)).values()
    assert_holds(member, X, YEARS)
    assert "2001-01:2001-12; historical is used" in caplog.text


def test_a_parallel_experiment_does_not_continue_the_historical_run(tmp_path):
    historical = write(tmp_path / "a.nc", X[:24], about=cmip("A"))
    with pytest.raises(InputError, match="two experiments"):
        members(historical, write(tmp_path / "b.nc", X, about=cmip("A", "hist-nat")))


@pytest.mark.parametrize("other", ["A", "B"])
def test_two_scenarios_are_refused(tmp_path, other):
    one = write(tmp_path / "a.nc", X, about=cmip("A", "ssp245"))
    with pytest.raises(InputError, match=r"2 scenarios: ssp245 .*a\.nc.* ssp585 .*b\.nc"):
        members(one, write(tmp_path / "b.nc", X, about=cmip(other, "ssp585")))


def test_merged_files_are_of_the_scenario_that_their_names_say(tmp_path):
    paths = [
        write(tmp_path / f"tas_{model}_{scenario}.nc", X, 2050, about=cmip(model))
        for model, scenario in (("A", "ssp245"), ("B", "SSP2-4.5"), ("C", "ssp585"))
    ]
    assert len(members(*paths[:2])) == 2
    with pytest.raises(InputError, match="2 scenarios"):
        members(*paths)


@pytest.mark.parametrize(
    "edges", [day_edges(2005, 36), month_edges(2005, 36, length=12)], ids=["daily", "annual"]
)
def test_files_of_two_frequencies_are_not_joined(tmp_path, edges):
    with pytest.raises(InputError, match=r"different lengths: monthly in .*a\.nc"):
        field(write(tmp_path / "a.nc", X), write(tmp_path / "b.nc", X, edges=edges))


@pytest.fixture
def uneven(tmp_path):
    kept = np.r_[0:5, 7:36]
    found = members(
        write(tmp_path / "whole.nc", X),
        write(tmp_path / "short.nc", X[:24], calendar="noleap"),
        write(tmp_path / "holed.nc", X[kept], edges=month_edges(2000, 36)[kept]),
    )
    return {name: member.timeline for name, member in found.items()}


def test_a_period_that_a_member_lacks_is_refused(uneven):
    with pytest.raises(InputError) as refusal:
        shared_steps(uneven, parse_period("2000:2002", "--train"), "--train")
    for words in ("holed lacks 2000-06:2000-07", "short lacks 2002-01:2002-12"):
        assert words in str(refusal.value)
    remedy = str(refusal.value).split("--train ")[-1]
    assert str(shared_steps(uneven, parse_period(remedy, ""), "")) == "2000-08:2001-12"


def test_without_a_period_the_shared_steps_are_used(uneven, caplog):
    shared = "2000-01:2000-05, 2000-08:2001-12"
    assert str(shared_steps(uneven, parse_period(None, ""), "--train")) == shared
    assert shared in caplog.text
    assert str(shared_steps(uneven, parse_period("2001:", ""), "")) == "2001-01:2001-12"


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("per_day", [1, 4])
def test_days_and_hours_are_averaged_to_months(tmp_path, calendar, per_day):
    values = climate(130 * per_day)
    values[3, 0, 0] = values[: 40 * per_day, 1, 1] = np.nan
    edges = day_edges(2000, len(values), calendar, per_day)
    fine = write(tmp_path / "a.nc", values, edges=edges, stamp=0, calendar=calendar)
    month = np.array([date.month for date in cftime.num2date(edges[:, 0], SINCE, calendar)])
    expected = np.array(
        [np.ma.masked_invalid(values[month == m]).mean(0).filled(np.nan) for m in range(1, 5)]
    )
    expected[1, 1, 1] = np.nan  # it lacks a third of February
    means, _ = common_step([field(fine), field(write(tmp_path / "b.nc", X))])
    assert_holds(means, expected, "2000-01:2000-04")


def test_a_year_of_days_without_december_is_no_year(tmp_path):
    days = field(write(tmp_path / "a.nc", climate(700), edges=day_edges(2000, 700)))
    years = field(write(tmp_path / "b.nc", X, edges=month_edges(2000, 36, length=12)))
    assert common_step([days, years])[0].timeline.years.tolist() == [2000]


def seasons_from_cdo(stamps):
    """Bounds that are each season's first and last stamp, with a partial winter at both ends."""
    first, last = np.r_[0, 2:36:3], np.r_[1:36:3, 35]
    return np.stack([stamps[first], stamps[last]], axis=1)


SEASONS = month_edges((2000, 3), 11, length=3)


@pytest.mark.parametrize(
    "how",
    [
        {"edges": SEASONS, "stamp": 0},
        {"edges": SEASONS, "stamp": 0.5},
        {"times": SEASONS[:, 1] - 1},
        {"edges": SEASONS, "stamp": 1, "bounds": True},
        {"edges": seasons_from_cdo(month_edges(2000, 36).mean(axis=1)), "bounds": True},
        {"edges": seasons_from_cdo(month_edges(2000, 36)[:, 0]), "bounds": True},
        {"edges": seasons_from_cdo(month_edges(2000, 36)[:, 1] - 1), "bounds": True},
    ],
)
def test_months_are_averaged_to_seasons(tmp_path, how):
    steps = len(how.get("edges", SEASONS))
    seasons = field(write(tmp_path / "a.nc", X[:steps], **how))
    assert_holds(seasons, X[1:12] if steps == 13 else X[:11], "2000-04:2002-10")
    means, _ = common_step([field(write(tmp_path / "b.nc", X)), seasons])
    days = np.diff(month_edges(2000, 36))[2:35].reshape(11, 3, 1)
    expected = (X[2:35].reshape(11, 3, -1) * days).sum(1) / days.sum(1)
    assert_holds(means, expected, "2000-04:2002-10")


def test_winters_are_picked_from_seasons(tmp_path):
    seasons = field(write(tmp_path / "a.nc", X[:11], edges=SEASONS, bounds=True))
    winters = field(write(tmp_path / "b.nc", X[:2], edges=SEASONS[3::4], bounds=True))
    assert_holds(common_step([seasons, winters])[0], X[3:11:4], "2001-01:2002-01")


def test_seasons_that_do_not_make_up_years_are_refused(tmp_path):
    seasons = field(write(tmp_path / "a.nc", X[:11], edges=SEASONS))
    years = field(write(tmp_path / "b.nc", X[:3], edges=month_edges(2000, 3, length=12)))
    with pytest.raises(InputError, match="Average the inputs to the same steps first"):
        common_step([seasons, years])


def test_a_period_does_not_demand_months_that_were_picked_out(tmp_path, caplog):
    summers = np.flatnonzero(np.isin(np.arange(36) % 12, (5, 6, 7)))
    picked = field(write(tmp_path / "a.nc", X[summers], edges=month_edges(2000, 36)[summers]))
    steps = shared_steps({"a": picked.timeline}, parse_period("2001:2002", ""), "")
    assert str(steps) == "2001-06:2001-08, 2002-06:2002-08"
    assert "6, 7, 8" in caplog.text


@pytest.mark.parametrize("stamp", [0, 0.5, 0.999, 0.92])
def test_years_without_bounds(tmp_path, caplog, stamp):
    path = write(tmp_path / "a.nc", X[:3], edges=month_edges(2000, 3, length=12), stamp=stamp)
    assert_holds(field(path), X[:3], "2000:2002")
    assert ("in month 12" in caplog.text) == (stamp == 0.92)


@pytest.mark.parametrize(
    ("month", "history"), [(6, ""), (9, ""), (12, ""), (1, "cdo yearmean -selmon,12,1,2 a b")]
)
def test_months_are_not_averaged_to_years_that_may_be_seasons(tmp_path, month, history):
    times = month_edges((2000, month), 3, length=12)[:, 0]
    with pytest.warns(ClimensWarning, match="one month or season"):
        yearly = field(write(tmp_path / "a.nc", X[:3], times=times, about={"history": history}))
    with pytest.raises(InputError, match="does not show which months"):
        common_step([field(write(tmp_path / "b.nc", X)), yearly])


@pytest.mark.parametrize("month", [1, 7])
def test_a_month_that_cdo_picked_is_compared_with_that_month(tmp_path, month):
    times, about = month_edges(2000, 36)[month - 1 :: 12, 0], {"history": f"cdo selmon,{month} a b"}
    picked = field(write(tmp_path / "a.nc", X[:3], times=times, about=about))
    assert_holds(common_step([field(write(tmp_path / "b.nc", X)), picked])[0], X[month - 1 :: 12])


def test_a_summer_that_cdo_bounded_by_its_first_and_last_stamps(tmp_path):
    edges, about = month_edges(2000, 36), {"history": "cdo yearmean -selmon,6,7,8 a b"}
    short = np.c_[edges[5::12, 0], edges[7::12, 0]]
    summers = field(write(tmp_path / "a.nc", X[:3], edges=short, bounds=True, about=about))
    expected = np.average(X.reshape(3, 12, -1)[:, 5:8], 1, [30, 31, 31])
    assert_holds(common_step([field(write(tmp_path / "b.nc", X)), summers])[0], expected)


@pytest.mark.filterwarnings("error")
def test_decimal_years_are_whole_years(tmp_path):
    years = field(write(tmp_path / "a.nc", X[:3], times=2000.5 + np.arange(3), since="year"))
    assert str(common_step([field(write(tmp_path / "b.nc", X)), years])[0].timeline) == "2000:2002"


THIRDS = (month_edges(2001, 12)[:, :1] + [0, 10, 20]).ravel() - month_edges(2001, 1)[0, 0]


@pytest.mark.parametrize(
    "starts",
    [np.arange(0, 365, 7), np.arange(0, 366, 5), np.r_[THIRDS, 365].astype(int)],
    ids=["weeks", "pentads", "thirds of months"],
)
def test_days_are_averaged_to_steps_that_cross_the_ends_of_months(tmp_path, starts):
    rain, days = {"name": "pr", "units": "mm"}, climate(365) / 4
    edges = month_edges(2001, 1)[0, 0] + np.c_[starts[:-1], starts[1:]]
    totals = np.add.reduceat(days[: starts[-1]], starts[:-1])
    summed = {"edges": edges, "bounds": True, "attrs": {"cell_methods": "time: sum"}}
    paths = (
        write(tmp_path / "a.nc", days, edges=day_edges(2001, 365), **rain),
        write(tmp_path / "b.nc", totals, **summed, **rain),
    )
    for found in common_step(list(map(field, paths))):
        assert_holds(found, totals / np.diff(starts)[:, None, None])


def test_hours_are_not_averaged_to_a_days_extreme_or_to_an_instant(tmp_path):
    hours, values = day_edges(2000, 48, per_day=24), climate(48)
    hourly = field(write(tmp_path / "a.nc", values, edges=hours, name="mx2t"))
    with pytest.raises(InputError, match=r"not the day's extreme.*cdo daymax"):
        hourly.monthly()
    instants = {"stamp": 0, "attrs": {"cell_methods": "time: point"}}
    every, some = (
        field(write(tmp_path / f"{k}.nc", values[::k], edges=hours[::k], **instants))
        for k in (1, 6)
    )
    with pytest.warns(ClimensWarning, match="labelled as instants"):
        assert_holds(common_step([every, some])[0], values[::6])

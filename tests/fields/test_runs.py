"""Which files are one run, and which are not members at all."""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support.builders import assert_holds, climate, cmip, field, members, run, write

import climens
from climens import InputError
from climens.fields.inputs import resolve
from climens.fields.members import open_members, open_scenarios, open_variables
from climens.fields.parts import Reading

X, Y = climate(24), climate(24, 1)


def halves(folder, first, second, values=X, start=2000, abouts=(None, None), **keywords):
    return [
        write(folder / first, values[:12], start, about=abouts[0], **keywords),
        write(folder / second, values[12:], start + 1, about=abouts[1], **keywords),
    ]


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("tas_A_early.nc", "tas_A_late.nc", "A"),
        ("A-past_r1i1p1f1.nc", "A-projected_r1i1p1f1.nc", "A_r1i1p1f1"),
        ("A.001.nc", "A.002.nc", "A"),
        ("A.nc", "A_continued.nc", "A"),
        ("tas_day_A_ssp245_gn_2000.nc", "tas_day_A_ssp245_gn_2001_v1.1.nc", "day_A_gn"),
        ("A_esmHistorical.nc", "A_esmrcp85.nc", "A"),
        ("A_highresSST-present.nc", "A_highresSST-future.nc", "A"),
        ("A_scen7-h.nc", "A_scen7-h-ext.nc", "A"),
    ],
)
def test_files_that_make_one_series_are_one_run(tmp_path, first, second, name):
    others = halves(tmp_path, first.replace("A", "B"), second.replace("A", "B"), Y)
    found = members(*halves(tmp_path, first, second), *others)
    assert list(found) == [name, name.replace("A", "B")]
    assert_holds(found[name], X, "2000-01:2001-12")
    assert len({member.model for member in found.values()}) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x_A_historical.nc", "x_B_ssp245.nc"),
        ("A_r1i1p1f1.nc", "A_r2i1p1f1.nc"),
        ("A_s2000-r1i1p1f1.nc", "A_s2001-r1i1p1f1.nc"),
        ("A.nc", "B.nc"),
    ],
)
def test_files_that_only_follow_each_other_are_not_spliced(tmp_path, first, second):
    assert len(members(*halves(tmp_path, first, second))) == 2


def test_a_gap_or_a_rival_keeps_files_apart(tmp_path):
    early, late = halves(tmp_path, "m_early.nc", "m_late.nc")
    assert len(members(early, write(tmp_path / "m_later.nc", X, 2005))) == 2
    assert len(members(early, late, write(tmp_path / "m_other.nc", X[12:], 2001))) == 3


def test_versions_of_a_year_are_not_several_models(tmp_path):
    paths = [write(tmp_path / f"A_ssp245_2000{end}.nc", X[:12]) for end in ("", "_v1.1", "_v1.2")]
    with pytest.raises(InputError, match="two versions"):
        members(*paths)


@pytest.mark.parametrize(
    "experiments",
    [
        ("scen7-h", "scen7-h-ext"),
        ("esmHistorical", "esmrcp85"),
        ("highresSST-present", "highresSST-future"),
        ("hist-1950", "highres-future"),
    ],
)
def test_experiments_that_continue_each_other(tmp_path, experiments):
    paths = halves(tmp_path, "a.nc", "b.nc", abouts=[cmip("A", name) for name in experiments])
    assert_holds(members(*paths)["A_r1i1p1f1"], X)


def test_merged_files_keep_their_scenario(tmp_path):
    paths = [
        write(tmp_path / f"tas_{model}_historical-{scenario}.nc", X, 2030, about=cmip(model))
        for model, scenario in (("A", "scen7-h"), ("B", "scen7-hl"))
    ]
    with pytest.raises(InputError, match=r"2 scenarios: scen7-h \(.*scen7-hl"):
        members(*paths)


def test_a_control_run_is_neither_a_member_nor_a_future(tmp_path):
    history, control = halves(tmp_path, "a_w5e5_historical_tas.nc", "a_w5e5_picontrol_tas.nc")
    future = write(tmp_path / "a_w5e5_ssp370_tas.nc", X[12:], 2001)
    for opener, paths in ((members, [history, control]), (field, [history, control])):
        with pytest.raises(InputError, match="picontrol, which does not continue"):
            opener(*paths)
    with pytest.raises(InputError, match="2 scenarios"):
        members(history, control, future)
    assert list(open_scenarios([history, control, future], Reading())) == ["ssp370"]


@pytest.mark.parametrize("experiment", ["amip", "hist-stratO3", "piClim-control"])
def test_other_experiments_in_a_name_are_no_further_models(tmp_path, experiment):
    with pytest.raises(InputError, match="does not continue"):
        members(*halves(tmp_path, "tas_A_historical.nc", f"tas_A_{experiment}.nc"))


@pytest.mark.parametrize("experiment", ["G6sulfur", "ssp245-GHG"])
def test_a_variant_of_a_scenario_is_another_scenario(tmp_path, experiment):
    with pytest.raises(InputError, match="2 scenarios"):
        members(*halves(tmp_path, "tas_A_ssp245.nc", f"tas_A_{experiment}.nc"))


def test_hindcasts_from_different_years_are_separate_runs(tmp_path):
    abouts = [cmip("A", "dcppA-hindcast") | {"sub_experiment_id": f"s{y}"} for y in (1999, 2000)]
    found = members(*halves(tmp_path, "a.nc", "b.nc", abouts=abouts))
    assert list(found) == ["A_s1999-r1i1p1f1", "A_s2000-r1i1p1f1"]


def test_scenarios_share_their_historical_runs(tmp_path):
    paths = [
        *halves(tmp_path, "A_historical.nc", "A_ssp245.nc"),
        *halves(tmp_path, "B_historical.nc", "B_ssp585.nc", Y),
        write(tmp_path / "A_ssp585.nc", X[12:] + 1, 2001),
    ]
    found = open_scenarios(paths, Reading())
    assert {key: [m.name for m in runs] for key, runs in found.items()} == {
        "ssp245": ["A"],
        "ssp585": ["A", "B"],
    }
    assert_holds(found["ssp585"][0], np.concatenate([X[:12], X[12:] + 1]))


def branded(path, values, label, start=2000):
    about = cmip("A") | {"variable_id": "tas", "branding_suffix": f"{label}-h2m-hxy-u"}
    return write(path, values, start, about=about)


def test_branded_variables_are_told_apart(tmp_path, caplog):
    labels = {"tas": "tavg", "tasmax": "tmaxavg", "tasmin": "tminavg"}
    paths = [branded(tmp_path / f"{k}.nc", X + k, one) for k, one in enumerate(labels.values())]
    with pytest.raises(InputError, match=r"different variables: tas \(.*tasmax \(.*tasmin"):
        members(*paths)
    found = open_variables(paths, Reading(), list(labels))
    assert not caplog.text
    for k, (name, label) in enumerate(labels.items()):
        assert_holds(found[name][0], X + k)
        assert found[name][0].units.quantity.key == name
        assert_holds(field(*paths, var=f"tas_{label}"), X + k)
    later = branded(tmp_path / "later.nc", X, "tmaxavg", 2002)
    with pytest.raises(InputError, match="different variables"):
        climens.regrid([paths[0], later], grid=5, region="-10,10,-10,10")


def test_a_maximum_is_not_joined_to_a_mean(tmp_path):
    mean = write(tmp_path / "a.nc", X, attrs={"cell_methods": "area: time: mean"})
    highest = write(tmp_path / "b.nc", X, 2002, attrs={"cell_methods": "area: mean time: maximum"})
    with pytest.raises(InputError, match=r"cell_methods shows: mean .*maximum"):
        field(mean, highest)


def test_a_projection_among_the_models_is_left_out(tmp_path, caplog):
    models = [write(tmp_path / f"{name}.nc", x) for name, x in (("A", X), ("B", Y))]
    result = write(tmp_path / "out.nc", X, about={"climens_kind": "projection"})
    assert list(members(*models, result)) == ["A", "B"]
    assert "results of climens: out.nc" in caplog.text
    assert list(members(result)) == ["out"]


def test_linked_folders_are_followed(tmp_path):
    write(tmp_path / "in/A.nc", X), write(tmp_path / "elsewhere/B.nc", Y)
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "in")
    assert [path.name for path in resolve(tmp_path / "in")] == ["A.nc", "B.nc"]
    (tmp_path / "in/CESM2").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="CESM2: this is a link to"):
        resolve(tmp_path / "in")


@pytest.mark.parametrize("pattern", ["", "*/tas.nc", "**/*.nc"])
def test_an_unreadable_folder_is_refused(tmp_path, monkeypatch, pattern):
    write(tmp_path / "A/tas.nc", X), write(tmp_path / "B/tas.nc", Y)
    listed = Path.iterdir

    def iterdir(path):  # permissions do not bind root, as whom tests may run
        if path.name == "B":
            raise PermissionError(13, os.strerror(13))
        return listed(path)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(InputError, match="B: cannot be read"):
        resolve(tmp_path / pattern)


@pytest.mark.parametrize("pattern", ["", "*/tas.nc", "B.new", "B.new/tas.nc"])
def test_a_link_to_a_forbidden_place_is_refused(tmp_path, monkeypatch, pattern):
    write(tmp_path / "models/A/tas.nc", X), write(tmp_path / "private/B/tas.nc", Y)
    (tmp_path / "models/B.new").symlink_to(tmp_path / "private/B")
    allowed = os.stat

    def stat(path, *, follow_symlinks=True):
        if follow_symlinks and "B.new" in str(path):
            raise PermissionError(13, os.strerror(13))
        return allowed(path, follow_symlinks=follow_symlinks)

    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(InputError, match=r"B\.new.*: cannot be read"):
        resolve(tmp_path / "models" / pattern)


def test_a_dict_names_its_members(tmp_path):
    paths = halves(tmp_path, "first.nc", "second.nc", abouts=[cmip("M"), cmip("M")])
    given = {"old": paths, "new": xr.load_dataset(write(tmp_path / "x.nc", Y)).tas}
    new, old = open_members(resolve(given), Reading())
    assert (new.name, new.model, old.name, old.model) == ("new", "new", "old", "M")
    assert_holds(old, X)
    assert_holds(new, Y)
    with pytest.raises(InputError, match=r"^the DataArray tas 'new' from x\.nc has no variable"):
        open_members(resolve({"new": given["new"]}), Reading("pr"))


@pytest.mark.parametrize("seed", range(6))
def test_runs_are_found_however_they_are_cut_and_shuffled(tmp_path, seed):
    rng = np.random.default_rng(seed)
    runs, paths = {f"mon_{model}": climate(36, [seed, k]) for k, model in enumerate("ABC")}, []
    for name, values in runs.items():
        edges = [0, *np.sort(rng.choice(np.arange(3, 36, 3), rng.integers(1, 4), False)), 36]
        for start, stop in pairwise(edges):
            word = "".join(rng.choice(list("qwxz"), 6))
            calendar, first = rng.choice(["noleap", "360_day"]), (2000, start + 1)
            path = tmp_path / f"tas_{name}_{word}.nc"
            paths.append(write(path, values[start:stop], first, calendar=calendar))
    found = members(*rng.permutation(paths))
    assert list(found) == list(runs)
    for name, values in runs.items():
        assert_holds(found[name], values, "2000-01:2002-12")


@pytest.mark.parametrize(
    ("file", "attribute"), [("tas_A_{}.nc", ""), ("cmip6_{}/tas_A.nc", ""), ("A.nc", "scenario")]
)
def test_scenarios_are_not_pooled_wherever_they_are_named(tmp_path, file, attribute):
    paths = [
        write(
            tmp_path / file.format(scenario).replace("A", model),
            values,
            2050,
            about={attribute: scenario} if attribute else None,
        )
        for model, scenario, values in (("A", "ssp2_4_5", X), ("B", "ssp585", Y))
    ]
    assert list(open_scenarios(paths, Reading())) == ["ssp245", "ssp585"]
    with pytest.raises(InputError, match="2 scenarios"):
        members(*paths)


def test_a_run_that_regrid_joined_keeps_its_scenario_and_is_one_model(tmp_path):
    def joined(model, scenario):
        files = halves(tmp_path, "a.nc", "b.nc", abouts=(cmip("A"), cmip(model, scenario)))
        return climens.regrid(files, grid=files[0], output=tmp_path / f"{model}.nc")

    assert list(open_scenarios(joined("A", "ssp585"), Reading())) == ["ssp585"]
    with pytest.raises(InputError, match=r"not of one series.*A_r1i1p1f1.*B_r1i1p1f1"):
        joined("B", "ssp245")


def test_one_run_on_two_grids_is_not_two_members(tmp_path):
    twins = [
        write(tmp_path / f"{grid}.nc", values, about=cmip("A") | {"grid_label": grid})
        for grid, values in (("gn", X), ("gr", Y))
    ]
    with pytest.raises(InputError, match="one run on two grids"):
        climens.fit_nngp(twins, write(tmp_path / "obs.nc", climate(24, 2)))


def test_the_observations_are_no_member_of_the_ensemble_that_is_scored(tmp_path):
    paths = [write(tmp_path / f"{name}.nc", climate(24, k)) for k, name in enumerate("ABO")]
    with pytest.raises(InputError, match="both the observations and a member"):
        climens.evaluate(paths, paths[2], ensemble=True)


def test_requests_that_would_have_no_effect_are_refused(tmp_path):
    path = write(tmp_path / "a.nc", X)
    seasonal = xr.load_dataset(path).assign_coords(season=lambda data: data.time.dt.season)
    with pytest.raises(climens.UsageError, match="season, which changes along time"):
        climens.evaluate(seasonal, seasonal, select={"season": "DJF"})
    with pytest.raises(Exception, match="--period is given 2 times"):
        run("evaluate", path, "--obs", path, "--period", "2000", "--period", "2001")
    run("evaluate", path, "--obs", path, "--metrics", "bias", "-P", 1, "-P", 2)

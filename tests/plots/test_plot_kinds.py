"""The figures of scores, experiments, networks, rankings, indices, fits and regridding."""

import shutil

import numpy as np
import pytest
import xarray as xr
from support.builders import LAT, LON, climate, write
from support.drawn import AWKWARD, assert_legible, figure, image, keys, panels

import climens
from climens.cf.timeline import MONTH, YEAR, Timeline
from climens.dbn.posterior import CHILD_VARIABLES, EDGE_VARIABLES, Posterior, write_posterior
from climens.dbn.ranking import VARIABLES, Ranking, write_ranking
from climens.dbn.settings import Model
from climens.fields.parts import Reading
from climens.outputs.destination import plan_output
from climens.runtime.errors import UsageError
from climens.runtime.job import Job


def target(path):
    return plan_output(path, Job({}), "test", {}, {})


def test_scores_by_decade_with_maps_their_difference_and_calibration(folder, tmp_path):
    names = AWKWARD[:3]
    for name, method in zip(names, ("delta", "ea", "ea"), strict=True):
        shutil.copy(folder / f"{method}.nc", tmp_path / f"{name}.nc")
    paths, output = [tmp_path / f"{name}.nc" for name in names], tmp_path / "scores.nc"
    climens.evaluate(paths, folder / "obs.nc", by="decade", period="2010:2021", output=output)
    drawing, file = figure(output, compare=names[1::-1]), xr.load_dataset(output)
    order = np.argsort(file.mse.values[:, -1], kind="stable")
    whole, by_period = panels(drawing, "RMSE")
    np.testing.assert_allclose(whole.lines[0].get_xdata(), file.rmse[order, -1])
    assert whole.get_xlim()[0] <= 0 and by_period.get_ylim()[0] <= 0
    for line, expected in zip(by_period.lines, file.rmse[order], strict=True):
        np.testing.assert_allclose(np.delete(line.get_ydata(), -2), expected)
    difference = panels(drawing, "_x minus $a_b$")[0]
    np.testing.assert_allclose(image(difference), file.rmse_map[1] - file.rmse_map[0], atol=1e-6)
    assert sum(difference.images[0].get_clim()) == 0
    assert len({panels(drawing, name)[0].images[0].get_clim() for name in names[:2]}) == 1
    pit = file.pit_histogram[0].values
    np.testing.assert_allclose(panels(drawing, "Where")[0].patches[0].get_data()[0], pit * len(pit))
    stated, observed = panels(drawing, "Coverage of")[0].lines[1].get_data()
    np.testing.assert_allclose([stated[-2], observed[-2]], [1 - 2 / len(pit), pit[1:-1].sum()])
    assert keys(drawing)[:3] == [names[k] for k in order]
    assert {"MSE (°C²)", "all"} <= assert_legible(drawing)
    with pytest.raises(UsageError, match="expected one or two of"):
        figure(output, compare=["absent"])


@pytest.mark.parametrize("by", ["year", "all"])
def test_the_scores_of_34_predictions_are_all_named(tmp_path, by):
    paths = [write(tmp_path / f"model-{k:02}.nc", climate(36, k)) for k in range(34)]
    obs, output = write(tmp_path / "obs.nc", climate(36, 99)), tmp_path / "scores.nc"
    climens.evaluate(paths, obs, metrics="bias", by=by, output=output)
    drawing, expected = figure(output), xr.load_dataset(output).bias
    axes, expected = panels(drawing, "Bias")[-1], expected[abs(expected.values[:, -1]).argsort()]
    shown = image(axes) if by == "year" else axes.lines[-1].get_xdata()[:, None]
    np.testing.assert_allclose(shown, expected)
    assert {path.stem for path in paths} <= assert_legible(drawing)


@pytest.mark.filterwarnings("ignore:.*free-running")
def test_skill_has_its_interval_and_climate_errors_their_floor(folder):
    options = {"period": "2000:2019", "metrics": "rmse,sd_error", "skill_over": "climatology"}
    scores = climens.evaluate(folder / "model_*.nc", folder / "obs.nc", **options)
    drawing, order = climens.plot(scores, var="sd_error"), scores.rmse.values[:, -1].argsort()
    floors = panels(drawing, "Error of the anom")[0].collections[1].get_segments()
    np.testing.assert_allclose(floors[-1][1, 0], scores.sd_error_floor[order[-1], -1])
    order = order[scores.prediction_name.values[order] != "climatology"]
    ends = np.array(panels(drawing, "RMSE")[1].collections[1].get_segments())[..., 0].T
    np.testing.assert_allclose(ends, [scores.rmse_low[order, -1], scores.rmse_high[order, -1]])
    assert all(sum(axes.images[0].get_clim()) == 0 for axes in drawing.axes if axes.images)


def test_an_experiment_shows_the_intervals_of_its_differences(folder, tmp_path):
    output, periods = tmp_path / "experiment.nc", {"train": "1990:2009", "test": "2011:2029"}
    climens.perfect_model(folder / "model_*.nc", methods="delta,ea", output=output, **periods)
    drawing, file = figure(output), xr.load_dataset(output)
    whole, _, means, differences = panels(drawing, "CRPS")
    order = file.mse.values[:, -1].argsort()
    np.testing.assert_allclose(whole.lines[0].get_xdata(), file.crps[order, -1])
    np.testing.assert_allclose(np.delete(means.lines[1].get_ydata(), -2), file.crps[order[1]])
    ends = np.array(differences.collections[0].get_segments())[..., 1].T
    np.testing.assert_allclose(ends, [file.crps_difference_low[1], file.crps_difference_high[1]])
    assert "Each method minus delta, with 95% intervals" in assert_legible(drawing)


def posterior(path, names, regimes, edges):
    """Writes a posterior whose likely edges are (regime, child, parent, lag, coefficient)."""
    shape = (regimes, len(names), len(names), 2)
    variables = {name: np.zeros(shape) for name in EDGE_VARIABLES}
    variables |= {name: np.zeros(shape[:2]) for name in CHILD_VARIABLES}
    variables["edge_probability"] += np.random.default_rng(0).uniform(0, 0.5, shape)
    for *edge, coefficient in edges:
        variables["edge_probability"][tuple(edge)] = 0.9
        variables["coefficient_mean"][tuple(edge)] = coefficient
    timeline = Timeline(2000 * YEAR + MONTH * np.arange(60))
    weight = np.eye(regimes)[:, np.arange(60) * regimes // 60]
    criterion = {1: 9.0, 2: 8.0} if regimes > 1 else {}
    settings = {"season": "all", "step": "monthly"}
    found = Posterior(
        path, names, Model(max_lag=2), settings, variables, timeline, weight, criterion, {}
    )
    write_posterior(found, target(path))
    return found


def test_a_posterior_has_heat_maps_arrows_from_parent_to_child_and_regimes(tmp_path):
    edges = [(1, 2, 0, 1, -0.4), (1, 1, 1, 0, 0.5)]
    found = posterior(tmp_path / "p.nc", AWKWARD, 2, edges)
    drawing = figure(found.path)
    for regime, axes in enumerate(panels(drawing, "Lag 2")):
        np.testing.assert_allclose(image(axes), found.variables["edge_probability"][regime, ..., 1])
        assert axes.images[0].get_clim() == (0, 1)
    empty, graph = (axes for axes in drawing.axes if not axes.axison)
    nodes, (shaft,) = graph.lines[0].get_xydata(), graph.collections[0].get_segments()
    tip = graph.collections[1].get_paths()[0].vertices[0]
    assert [np.hypot(*(nodes - end).T).argmin() for end in (shaft[0], tip)] == [0, 2]
    assert graph.collections[0].get_linestyle()[0][1] and not empty.collections
    first = panels(drawing, "Weight")[0].collections[0].get_paths()[0]
    assert first.contains_point((2001, 0.5)) and not first.contains_point((2004, 0.5))
    assert {*AWKWARD, "_x (1)", "lag 2", "regime 2", "nats"} <= assert_legible(drawing)


def test_fifty_indices_stay_legible(tmp_path):
    names = tuple(f"index_{k}" for k in range(50))
    found = posterior(tmp_path / "p.nc", names, 1, [(0, k, k - 7, 0, 1.0) for k in range(50)])
    assert set(names) <= assert_legible(figure(found.path))


@pytest.mark.parametrize("floor", [0.15, np.nan])
def test_a_ranking_is_sorted_and_shows_who_can_be_told_from_perfect(tmp_path, floor):
    names = (*AWKWARD, *(f"MODEL-CM6-1-HR_historical_r{k}i1p1f2" for k in range(30)))
    value = np.random.default_rng(1).uniform(0.1, 0.3, (34, 6, 1))
    variables = dict.fromkeys(VARIABLES, value.argsort(0).argsort(0) + 1)
    variables |= {"value": value, "lower": value - 0.01, "upper": value + 0.02, "spread": value / 9}
    variables["floor"] = np.full(value.shape, floor)
    blocks = ("all", "tropical", "nh", "sh", "nh-tropical", "sh-tropical")
    ranking = Ranking("JRA-55", names, blocks, ("wasserstein",), variables, [], {})
    write_ranking(ranking, target(tmp_path / "r.nc"))
    drawing, order = figure(tmp_path / "r.nc"), value[:, 0, 0].argsort()
    assert [text.get_text() for text in panels(drawing, "all")[0].texts] == [
        names[k] for k in order
    ]
    (axes,) = panels(drawing, "sh-tropical")
    is_told = ~(value[order, 5, 0] - 0.01 <= 1.15 * floor)
    filled = np.where(is_told, value[order, 5, 0], np.nan)
    np.testing.assert_allclose(axes.lines[0].get_xdata(), filled)
    assert any("Monte Carlo" in key for key in keys(drawing)) == np.isnan(floor)
    if floor > 0:
        np.testing.assert_allclose(axes.collections[2].get_segments()[0][:, 0], [0.1275, 0.1725])
    ends = np.array(axes.collections[1].get_segments())[..., 0]
    np.testing.assert_allclose(ends, value[order, 5] + [-0.01, 0.02])
    assert axes.yaxis_inverted() and set(names) <= assert_legible(drawing)


def test_indices_are_drawn_with_their_units(folder, tmp_path):
    boxes = {f"box{k}": f"{-20 + 4 * k},20,-15,15" for k in range(9)}
    climens.indices(folder / "obs.nc", output=tmp_path / "i.nc", box=boxes, var="tas")
    drawing, expected = figure(tmp_path / "i.nc"), xr.load_dataset(tmp_path / "i.nc").box8
    above, below = (one.get_paths()[0].vertices for one in panels(drawing, "box8")[0].collections)
    assert (above[:, 1].max(), below[:, 1].min()) == (expected.max(), expected.min())
    assert "°C" in assert_legible(drawing)


def test_a_fit_shows_its_training_data_and_held_out_skill(folder, tmp_path):
    output, settings = tmp_path / "fit.nc", {"train": "1990:2009", "method": "delta", "holdout": 5}
    report = climens.fit_nngp(folder / "model_*.nc", folder / "obs.nc", output=output, **settings)
    drawing, obs = figure(output), xr.load_dataset(folder / "obs.nc").tas[:240] - 273.15
    np.testing.assert_allclose(image(panels(drawing, "Observed")[0]), obs.mean("time"), atol=1e-3)
    held = sorted(report.holdout().values(), key=lambda scores: scores["mse"])
    expected = [scores["crps"] for scores in held]
    np.testing.assert_allclose(panels(drawing, "CRPS")[0].lines[0].get_xdata(), expected)
    assert "3 members, uncorrected" in assert_legible(drawing)


def test_a_regridded_level_and_its_weights(tmp_path):
    coords = {"plev": [85000.0, 50000.0], "lat": LAT, "lon": LON}
    source = write(tmp_path / "ta.nc", climate(6, shape=(2, 4, 5)), name="ta", coords=coords)
    output, weights = tmp_path / "fine.nc", tmp_path / "weights.nc"
    climens.regrid(source, grid=5, region="-25,25,-20,20", output=output, weights=weights)
    drawing = figure(output, reading=Reading(select={"plev": 50000}))
    (axes,) = panels(drawing, "ta, mean of 6 steps, plev = 50000")
    np.testing.assert_allclose(image(axes), xr.load_dataset(output).ta[:, 1].mean("time"), 1e-5)
    drawing = figure(weights)
    np.testing.assert_allclose(image(panels(drawing, "Source cells")[0]), np.ones((8, 10)))
    assert_legible(drawing)

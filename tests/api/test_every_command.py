"""What all commands share: keywords, xarray results that chain, Zarr, and catalogue attributes."""

import inspect
import re
import tempfile

import netCDF4
import numpy as np
import pytest
import typer
import xarray as xr
from compliance_checker.acdd import ACDD1_3Check
from compliance_checker.base import BaseCheck
from compliance_checker.suite import CheckSuite
from matplotlib.figure import Figure
from support.builders import climate, cmip, write

import climens
from climens.cli.main import COMMANDS, build_app

PRINTING = {"style", "report", "differences", "silent"}
CENTRE = {"license": "CC BY 4.0", "creator_name": "A centre"}
TRAIN, LATER = "1990:2009", "2010:2019"


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "demo"])
def test_keywords_are_the_options(name):
    command = typer.main.get_command(build_app((name,))).commands[name]
    keywords = inspect.signature(getattr(climens, name.replace("-", "_"))).parameters
    spelled = {one.name: one.opts for one in command.params if one.name not in PRINTING}
    for parameter, options in spelled.items():
        assert parameter in keywords
        assert options == [parameter] or f"--{parameter.replace('_', '-')}" in options
    assert (
        keywords.keys() - spelled.keys() <= climens.runtime.options.Options.__annotations__.keys()
    )


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    models = {
        name: write(folder / f"{name}.nc", climate(360, seed), 1990, about=cmip(name))
        for seed, name in enumerate("ABCDE")
    }
    obs = write(folder / "obs.nc", climate(360, 9), 1990)
    for path in (*models.values(), obs):
        with netCDF4.Dataset(path, "a") as file:
            file["tas"].standard_name = "air_temperature"
    return models, obs


def chain(models, obs, call):
    """Each command once, on what those before it gave. `call(name, ...)` gives a result."""
    boxes = ["west=-20,0,-15,15", "east=1,20,-15,15"]
    fine = call("regrid", obs, grid=2, region="-20,20,-15,15")
    fit = call("fit_nngp", models, fine, train=TRAIN)
    projection = call("project", fit, models, period=LATER, quantiles="0.1,0.9", samples=3)
    call("downscale", models, obs, train=TRAIN, period=LATER, method="delta")
    call("change", models, fit=fit, baseline=TRAIN, period=LATER, season="DJF")
    call("evaluate", projection, fine, metrics="mse,crps")
    call("perfect_model", models, train=TRAIN, test=LATER, methods="delta", truth=["A"])
    indices = call("indices", obs, var="tas", box=boxes)
    posterior = call("dbn_sample", indices, max_lag=1, precision=0.02)
    call("dbn_compare", posterior, reference=posterior)


@pytest.fixture(scope="module")
def datasets(inputs, tmp_path_factory):
    found, scratch = {}, tmp_path_factory.mktemp("scratch")

    def call(name, *arguments, **keywords):
        found[name] = getattr(climens, name)(*arguments, **keywords)
        return found[name]

    models, obs = inputs
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(scratch))
        chain({k: xr.load_dataset(v) for k, v in models.items()}, xr.load_dataset(obs), call)
    assert not list(scratch.iterdir())
    return found


@pytest.fixture(scope="module", params=[".nc", ".zarr"])
def files(request, inputs, tmp_path_factory):
    found, folder = {}, tmp_path_factory.mktemp("outputs")

    def call(name, *arguments, **keywords):
        found[name] = folder / (name + request.param)
        getattr(climens, name)(*arguments, **keywords, output=found[name], attr=CENTRE)
        return found[name]

    chain(*inputs, call)
    return found


def test_each_result_is_a_dataset_that_can_be_inspected_and_drawn(datasets):
    assert datasets.keys() == climens.FUNCTIONS.keys() - {"inspect", "plot"}
    for name, dataset in datasets.items():
        assert isinstance(dataset, xr.Dataset), name
        assert ".climens-" not in repr([dataset.attrs, dataset.encoding]), name
        assert not climens.inspect(dataset).problems, name
    for name in ("project", "evaluate", "dbn_compare"):
        assert isinstance(climens.plot(datasets[name]), Figure)


def test_netcdf_zarr_and_xarray_give_the_same_numbers(datasets, files):
    for name, path in files.items():
        found = xr.load_dataset(path, engine="zarr" if path.is_dir() else "netcdf4")
        assert found.variables.keys() == datasets[name].variables.keys(), name
        for key, expected in datasets[name].variables.items():
            if expected.dtype.kind in "fiuM":
                np.testing.assert_array_equal(found[key], expected, err_msg=f"{name}: {key}")


@pytest.mark.parametrize("files", [".nc"], indirect=True)
@pytest.mark.parametrize("name", ["project", "change"])
def test_products_are_ready_for_a_catalogue(files, name, assert_cf):
    suite = CheckSuite()
    suite.checkers = {"acdd": ACDD1_3Check}
    with suite.load_dataset(str(files[name])) as dataset:
        results, crashes = suite.run_all(dataset, ["acdd"])["acdd"]
    assert not crashes
    missed = {one.name: one.msgs for one in results if one.weight == BaseCheck.HIGH and one.msgs}
    for variable, messages in missed.items():  # CF has no standard name for these two
        assert re.search("_agreement|member_count", variable) and messages == ["standard_name"]
    with netCDF4.Dataset(files[name]) as file:
        assert "Period: 2010 to 2019." in file.summary and file.license == CENTRE["license"]
    assert_cf(files[name])

"""Notices, warnings and `--strict`, from the command itself, from threads and from Dask workers."""

import threading
import warnings
from functools import partial

import netCDF4
import pytest

from climens import ClimensWarning, InputError
from climens.cli.console import messages
from climens.outputs.batch import write_each
from climens.outputs.destination import plan_output
from climens.runtime.job import Job
from climens.runtime.messages import notice, warning


def write_all(folder, doubts, suffix=".nc", **options):
    """An output for each of `doubts`, whose writer gives that warning from a task."""

    def write(destination, doubt):
        if not destination.is_current:
            with destination.create("scores", "Test") as out:
                list(job.map(warning, [doubt] if doubt else []))
                out.add("x", (), 1.0)

    with Job(options, folder / "-") as job:
        plan = partial(plan_output, job=job, command="test", inputs={}, settings={})
        write_each(
            {
                name: partial(write, plan(folder / (name + suffix)), doubt)
                for name, doubt in doubts.items()
            }
        )


def recorded(path):
    with netCDF4.Dataset(path) as file:
        return getattr(file, "climens_warnings", None)


@pytest.mark.parametrize("on_dask", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_warning_is_given_once_and_recorded_where_it_belongs(tmp_path, on_dask, request):
    options = {"scheduler": request.getfixturevalue("scheduler")} if on_dask else {}
    with pytest.warns(ClimensWarning) as caught:
        write_all(tmp_path, {"A": "it drifts", "B": "", "C": "it drifts"}, **options)
    assert [(str(one.message), one.filename) for one in caught] == [("A, C: it drifts", __file__)]
    found = [recorded(tmp_path / f"{name}.nc") for name in "ABC"]
    assert found == ["A: it drifts", None, "C: it drifts"]


@pytest.mark.parametrize("silent", [False, True])
def test_silent_hides_notices_alone(silent, capsys):
    with warnings.catch_warnings(action="error"), messages(silent), Job({}):
        for number in range(10):
            notice(f"{number}.nc: expver is merged")
        thread = threading.Thread(target=warning, args=["it drifts"])
        thread.start()
        thread.join()
    files = ", ".join(f"{number}.nc" for number in range(8))
    expected = [f"climens: {files} and 2 more: expver is merged", "climens: warning: it drifts"]
    assert capsys.readouterr().err.splitlines() == expected[silent:]


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_strict_leaves_everything_as_it_was(tmp_path, suffix):
    write_all(tmp_path, {"A": "", "C": ""}, suffix, strict=True)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with pytest.raises(InputError, match="C: it drifts"):
        doubts = {"A": "", "B": "", "C": "it drifts", "D": ""}
        write_all(tmp_path, doubts, suffix, strict=True, overwrite=True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_strict_does_not_call_a_doubtful_output_current(tmp_path):
    with pytest.warns(ClimensWarning):
        write_all(tmp_path, {"A": "it drifts"})
    write_all(tmp_path, {"A": "it drifts"}, update=True)
    with pytest.raises(InputError, match="it drifts"):
        write_all(tmp_path, {"A": "it drifts"}, update=True, strict=True)


def test_strict_without_an_output():
    with pytest.raises(InputError, match="it drifts"), Job({"strict": True}):
        warning("it drifts")

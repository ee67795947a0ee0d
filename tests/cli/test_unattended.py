"""Cron jobs and shared nodes: bare environments, crowds of cold starts, damaged caches, pipes."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.builders import assert_same_contents, climate, contents, run, write

import climens

CLIMENS = [sys.executable, "-m", "climens"]


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.nc", climate(120), compression="zlib")


@pytest.mark.slow
def test_eight_cold_starts_race_for_one_output_and_survive_a_damaged_cache(tmp_path, source, cli):
    grids = ("5", "10")
    for grid in grids:
        run("regrid", source, "--grid", grid, "-o", tmp_path / f"{grid}.nc")
    output, cache = tmp_path / "race/out.nc", tmp_path / "cache"
    output.parent.mkdir()
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    words = [*CLIMENS, "regrid", source, "-o", output, "-O", "--grid"]
    crowd = [
        subprocess.Popen([*words, grids[k % 2]], env=env, stderr=subprocess.PIPE) for k in range(8)
    ]
    assert [(process.communicate()[1], process.returncode) for process in crowd] == [(b"", 0)] * 8
    assert_same_contents(output, tmp_path / f"{np.diff(contents(output)['lon'])[0]:.0f}.nc")
    assert list(output.parent.iterdir()) == [output]

    compiled = sorted(path for path in cache.rglob("*") if path.is_file())
    assert len(compiled) >= 3
    for k, path in enumerate(compiled):
        content = path.read_bytes()
        path.write_bytes((b"", content[:-99], content[:999] + bytes(99) + content[1098:])[k % 3])
    assert not cli("regrid", source, "-o", output, "-O", "--grid", "5", env=env).stderr
    assert_same_contents(output, tmp_path / "5.nc")


def test_no_environment_and_nowhere_to_write_but_the_output(tmp_path, source, cli):
    install, home, results = (tmp_path / name for name in ("install", "cwd", "results"))
    package = Path(climens.__file__).parent
    shutil.copytree(package, install / "climens", ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but a file where a directory is wanted stops everyone.
    for folder in [path for path in install.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    home.mkdir(mode=0o555)
    results.mkdir()
    env = {"PYTHONPATH": str(install), "HOME": os.devnull}
    before = set(tmp_path.rglob("*"))
    done = cli("regrid", source, "--grid", "5", "-o", results / "é.nc", env=env, cwd=home)
    assert done.stderr == ""
    assert set(tmp_path.rglob("*")) - before == {results / "é.nc"}
    assert "é.nc" in cli("inspect", results, env={}, cwd=home).stdout


@pytest.mark.parametrize(
    ("given", "used"), [({}, "FALSE"), ({"HDF5_USE_FILE_LOCKING": "TRUE"}, "TRUE")]
)
def test_locking_is_off_unless_the_user_set_it(given, used):
    code = "import os, climens.storage; print(os.environ['HDF5_USE_FILE_LOCKING'])"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=given, text=True) == used + "\n"
    )


def test_a_file_that_someone_has_locked_is_read(source, cli):
    with open(source) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "no problem" in cli("inspect", source, env={}).stdout


@pytest.mark.parametrize("style", ["table", "json"])
def test_stdout_closed_early(source, style):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["evaluate", source, "--obs", source, "--by", "year", "--metrics", "mse,bias"]
    words = words if style == "table" else ["inspect", source]
    done = subprocess.run(
        [*CLIMENS, *words, "--format", style], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.stderr == b""
    assert done.returncode == 128 + signal.SIGPIPE


def test_stdout_and_stderr_closed_from_the_start(tmp_path, source):
    words = [*CLIMENS, "evaluate", source, "--obs", source, "--metrics", "bias", "-o", "out.nc"]
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *words], cwd=tmp_path, check=True)
    assert contents(tmp_path / "out.nc")["bias"].item() == 0


def test_condas_netcdf_finds_its_helper_under_crons_path(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/getfattr").touch(0o755)
    code = "import sys, shutil; sys.prefix = sys.argv[1]; import climens.storage; "
    words = [sys.executable, "-c", code + "print(shutil.which('getfattr'))", tmp_path]
    found = subprocess.check_output(words, env=os.environ | {"PATH": "/nowhere"}, text=True)
    assert found == f"{tmp_path}/bin/getfattr\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_while_kernels_compile_leaves_nothing(tmp_path, source, number):
    (results := tmp_path / "results").mkdir()
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    words = [*CLIMENS, "regrid", source, "--grid", "5", "-o", results / "out.nc"]
    # A job in the background inherits an ignored SIGINT, which climens would respect.
    heed = partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(words, env=env, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        while not any(results.glob("*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.communicate()[1], process.returncode) == (b"", 128 + number)
    assert not any(results.iterdir())

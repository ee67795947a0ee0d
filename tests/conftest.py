"""Fixtures for all tests."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

import climens.storage  # noqa: F401  (turns HDF5's locking off before any test loads the library)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The manual's few tests are the longest, so they start first, and no worker ends alone."""
    for item in items:
        if "scheduler" in item.fixturenames:
            item.add_marker("slow")
    items.sort(key=lambda item: item.path.name != "test_manual.py")


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not os.environ.get("CLIMENS_TEST_DATA"):
        pytest.skip("set CLIMENS_TEST_DATA to the folder of real data")
    return Path(os.environ["CLIMENS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def reference():
    """The folder of values from outside implementations."""
    return Path(__file__).with_name("reference")


@pytest.fixture(scope="session")
def cli():
    """Run climens as a process, and require an exit status."""

    def run(*arguments, status=0, **keywords):
        command = [sys.executable, "-m", "climens", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **keywords)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def assert_cf():
    """Require that `compliance-checker -t cf:1.11` finds no error in a file."""
    from compliance_checker.base import BaseCheck
    from compliance_checker.cf.cf_base import CFBaseCheck
    from compliance_checker.suite import CheckSuite

    # It would download any table of standard names that a file cites. It has one of its own.
    CFBaseCheck._find_cf_standard_name_table = lambda *_: False
    suite = CheckSuite()
    suite.load_all_available_checkers()

    def check(path):
        with suite.load_dataset(str(path)) as dataset:
            results, crashes = suite.run_all(dataset, ["cf:1.11"])["cf:1.11"]
        errors = [r for r in results if r.weight == BaseCheck.HIGH and r.value[0] < r.value[1]]
        assert not [(r.name, r.msgs) for r in errors]
        assert not crashes

    return check


@contextmanager
def dask_cluster(folder, workers=2):
    """A scheduler and worker processes on loopback. Yields its file and the workers."""
    file = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", str(file)]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *common]
        return subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    try:
        processes += [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(workers)]
        deadline = time.monotonic() + 120
        while not file.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        yield str(file), processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The scheduler file of a running Dask cluster."""
    with dask_cluster(tmp_path_factory.mktemp("dask")) as (file, _):
        yield file

"""The package's layers, its light start, and its generated files."""

import ast
import runpy
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import climens
from climens.cli.main import COMMANDS
from climens.sample import write_sample

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "climens"
LAYERS = [
    "cli",
    "api",
    "sample",
    "plots",
    "inspection",
    "daily",
    "ensemble",
    "dbn",
    "climate_indices",
    "scores",
    "training",
    "regridding",
    "outputs",
    "tables",
    "fields",
    "cf",
    "storage",
    "kernels",
    "runtime",
]
MODULES = [path for path in SOURCE.rglob("*.py") if not path.name.startswith("__")]


def layer(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind)]


@cache
def imports(path):
    plain = [alias.name for node in nodes(path, ast.Import) for alias in node.names]
    return plain + [node.module for node in nodes(path, ast.ImportFrom)]


def test_imports_point_down():
    for path in MODULES:
        used = {name.split(".")[1] for name in imports(path) if name.startswith("climens.")}
        below = LAYERS[LAYERS.index(layer(path)) :]
        assert used <= ({"kernels"} if layer(path) == "kernels" else set(below)), path


def test_only_storage_uses_the_file_libraries_and_only_cli_prints():
    for path in MODULES:
        assert layer(path) == "storage" or not {"netCDF4", "h5py"} & set(imports(path)), path
        calls = {getattr(call.func, "id", "") for call in nodes(path, ast.Call)}
        assert layer(path) == "cli" or "print" not in calls, path


@pytest.mark.parametrize("arguments", [["--help"], ["fit-nngp", "--help"], ["project", "--bad"]])
def test_help_and_usage_errors_import_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "climens", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in lines}
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "numba", "xarray", "netCDF4", "h5py", "matplotlib"}


def test_each_command_has_an_example_and_a_documented_function():
    for name in COMMANDS:
        module = name.replace("-", "_")
        assert f"Example: climens {name} " in (SOURCE / "cli" / f"{module}.py").read_text()
        assert name == "demo" or (getattr(climens, module).__doc__ and module in climens.__all__)


def test_generated_text_is_current():
    for path, text in runpy.run_path(ROOT / "tools" / "generate.py")["texts"]().items():
        assert path.read_text() == text, "run make generated"


def test_the_sample_is_current_and_small(tmp_path):
    write_sample(tmp_path)
    kept = sorted((ROOT / "sample_data").rglob("*.nc"))
    assert sum(path.stat().st_size for path in kept) < 5e6
    for old, new in zip(kept, sorted(tmp_path.rglob("*.nc")), strict=True):
        with xr.open_dataset(old) as one, xr.open_dataset(new) as other:
            assert "Synthetic" in one.title
            for name in set(one.data_vars) & {"tos", "tasmax", "tasmin", "pr"}:
                step = one[name].encoding["scale_factor"]
                np.testing.assert_allclose(one[name], other[name], atol=1.02 * step)


def test_no_class_name_has_two_meanings():
    names = Counter(node.name for path in MODULES for node in nodes(path, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]

"""The manual's Makefile for cron."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.builders import climate, cmip, contents, write


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_withdrawn_model_is_published_and_a_new_month_is_not(tmp_path):
    page = (Path(__file__).parents[2] / "docs/hpc.md").read_text()
    recipe = re.search(r"```make\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "Makefile").write_text(recipe.replace("--train", "--method ea --train"))
    for name in ("cmip6", "era5", "www"):
        (tmp_path / name).mkdir()
    for seed, name in enumerate("ABC"):
        write(tmp_path / f"cmip6/{name}.nc", climate(624, seed), 1979, about=cmip(name))
    write(tmp_path / "era5/old.nc", climate(504, 9), 1979)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def publishes():
        return "cp projection" in subprocess.check_output("make", cwd=tmp_path, env=env, text=True)

    assert publishes()
    before = contents(tmp_path / "www/projection.nc")["tas"]
    write(tmp_path / "era5/new.nc", climate(12, 9), 2021)
    assert not publishes()
    (tmp_path / "cmip6/C.nc").unlink()
    assert publishes()
    assert (contents(tmp_path / "www/projection.nc")["tas"] != before).any()

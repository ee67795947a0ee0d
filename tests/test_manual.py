"""The demo, and the commands that the README, the tutorial and the API page show."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    return tmp_path


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_tutorial_runs_and_says_what_happens(folder):
    printed = shell("".join(blocks("docs/tutorial.md", "sh")), folder)
    assert re.search(r"nngp_used +0", printed)
    assert re.search(r"Birch +nino3\(t-3\) -> dmi", printed)
    assert len(list(folder.glob("tutorial/*.png"))) == 5


def test_the_readme_reaches_a_scored_projection(folder):
    (script,) = (block for block in blocks("README.md", "sh") if "climens fit-nngp" in block)
    printed = shell(script.replace("source .venv/bin/activate", ""), folder)
    assert 0.9 < float(printed.split()[-1]) < 0.99  # the coverage


def test_the_api_example_runs(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    exec(blocks("docs/api.md", "python")[0], names)
    held = names["fit"].holdout()
    assert held["nngp"]["crps"] < min(held["climatology"]["crps"], held["ea"]["crps"])


@pytest.mark.slow
def test_the_demo_ends_with_figures_and_replaces_nothing_of_the_users(cli, tmp_path):
    (tmp_path / "fit.nc").write_text("mine")
    assert "fit.nc" in cli("demo", tmp_path, status=2).stderr
    assert (tmp_path / "fit.nc").read_text() == "mine"
    assert "$ climens dbn-compare" in cli("demo", tmp_path / "new").stdout
    figures = list(tmp_path.glob("new/*.png"))
    assert len(figures) == 6
    assert all(figure.read_bytes().startswith(b"\x89PNG") for figure in figures)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
                ], (page, anchor)

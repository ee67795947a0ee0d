"""Whatever stops a command, its output is the old file, the complete new one, or nothing."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.builders import assert_same_contents, climate, cmip, write

MODELS = "A.nc B.nc C.nc"
CHAIN = {  # each output, and the command that makes it
    "regridded.nc": "regrid A.nc --grid 1 --region -20,20,-15,15",
    "fit.nc": f"fit-nngp {MODELS} --obs obs.nc --train 2000:2009",
    "projection.nc": f"project fit.nc {MODELS} --period 2010:2019 --samples 3",
    "downscaled.nc": f"downscale {MODELS} --obs obs.nc --train 2000:2009 --period 2010:2019",
    "scores.nc": "evaluate projection.nc --obs obs.nc",
    "experiment.nc": f"perfect-model {MODELS} --train 2000:2009 --test 2010: --methods delta,ea",
    "indices.nc": "indices obs.nc --var tas --box west=-20,0,-15,15 --box east=1,20,-15,15",
    "posterior.nc": "dbn-sample indices.nc --max-lag 2",
    "ranking.nc": "dbn-compare posterior.nc --reference posterior.nc",
    "figure.png": "plot ranking.nc",
}
KILLS = 6  # for each of the ten commands
OLD = b"an earlier output"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    for seed, model in enumerate("ABC"):
        write(folder / f"{model}.nc", climate(360, seed), 1990, about=cmip(model))
    write(folder / "obs.nc", climate(360, 9), 1990)
    return folder


@pytest.fixture(scope="module")
def launch(folder):
    """Runs a command in `folder`, which then holds the output of each stage of the chain."""
    script = Path(__file__).parents[1] / "support" / "launcher.py"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], cwd=folder, **pipes) as launcher:

        def launch(stage, output, *options, **job):
            words = [*CHAIN[stage].split(), "-o", str(output), "-s", *options]
            print(json.dumps({"words": words, **job}), file=launcher.stdin, flush=True)
            done = json.loads(launcher.stdout.readline())
            lines = done.get("errors", "").splitlines(keepends=True)  # three models are few
            return done | {"errors": "".join(one for one in lines if "on a prior" not in one)}

        for stage in CHAIN:
            launch(stage, stage, "--update", is_warm_up=True)
        yield launch


@pytest.mark.parametrize("stage", CHAIN)
@pytest.mark.slow
def test_killed_at_random_moments(folder, launch, tmp_path, stage):
    output, rng = tmp_path / stage, np.random.default_rng(len(stage))
    seconds = launch(stage, output)["seconds"]
    for trial in range(KILLS):
        output.unlink(missing_ok=True)
        if had_old := trial % 3 > 0:
            output.write_bytes(OLD)
        number = (signal.SIGTERM, signal.SIGKILL)[trial % 2]
        delay = seconds * (trial + rng.random()) / KILLS
        done = launch(stage, output, "-O", signal=number, delay=delay)
        assert done["status"] in (0, -number, 128 + number) and not done["errors"]
        if done["status"] == 0 or (output.exists() and output.read_bytes() != OLD):
            assert_same_contents(output, folder / stage)
        else:
            assert output.exists() == had_old
        assert [path for path in tmp_path.iterdir() if path.name[0] != "."] in ([], [output])
    assert launch(stage, output, "-O")["status"] == 0
    assert_same_contents(output, folder / stage)
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("stage", CHAIN)
def test_a_full_disk(folder, launch, tmp_path, stage):
    (output := tmp_path / stage).write_bytes(OLD)
    size = (folder / stage).stat().st_size
    for room in (1000, size // 2, size - 500):
        done = launch(stage, output, "-O", largest_file=room)
        assert done["status"] == 1, done["errors"]
        assert done["errors"].startswith("climens: error: ") and done["errors"].count("\n") == 1
        assert output.read_bytes() == OLD
        assert list(tmp_path.iterdir()) == [output]


def test_update_redoes_only_what_follows_from_a_change(folder, launch):
    def redone():
        before = {stage: (folder / stage).stat().st_ino for stage in CHAIN}
        assert [launch(stage, stage, "--update")["status"] for stage in CHAIN] == [0] * len(CHAIN)
        return {stage for stage in CHAIN if (folder / stage).stat().st_ino != before[stage]}

    assert redone() == set()
    (folder / "B.nc").touch()
    assert redone() == {"fit.nc", "projection.nc", "downscaled.nc", "scores.nc", "experiment.nc"}
    assert launch("posterior.nc", "posterior.nc", "--update", "--seed", "1")["status"] == 0
    assert redone() == {"posterior.nc", "ranking.nc", "figure.png"}


@pytest.mark.parametrize("stage", [stage for stage in CHAIN if stage.endswith(".nc")])
def test_an_output_that_is_an_input_is_refused(folder, launch, stage):
    first = CHAIN[stage].split()[1]
    content = (folder / first).read_bytes()
    done = launch(stage, first, "-O")
    assert done["status"] == 3 and "also an input" in done["errors"]
    assert (folder / first).read_bytes() == content

"""`climens plot` as it runs from cron: formats, replacing, updating and refusals."""

import os
import shutil

import matplotlib.image
import pytest

import climens
from climens.runtime.errors import InputError, UsageError


def test_an_empty_environment_gives_no_message_and_no_stray_file(folder, tmp_path, cli):
    home, scratch = tmp_path / "home", tmp_path / "scratch"
    scratch.mkdir()
    home.mkdir(0o500)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    env = {"HOME": str(home), "TMPDIR": str(scratch), "MPLBACKEND": "absent"}
    beside = ("--obs", folder / "obs.nc", "--models", folder / "model_*.nc")
    done = cli("plot", folder / "ea.nc", *beside, "-o", "p.png", env=env, cwd=tmp_path)
    assert done.stdout + done.stderr == ""
    assert {path.name for path in tmp_path.rglob("*")} == {
        "home",
        "scratch",
        "matplotlibrc",
        "p.png",
    }
    assert matplotlib.image.imread(tmp_path / "p.png").shape[1] == 1650


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")]
)
def test_each_format_is_kept_until_its_input_changes(folder, tmp_path, suffix, start):
    result, output = shutil.copy(folder / "ea.nc", tmp_path), tmp_path / f"figure.{suffix}"
    content = climens.plot(result, output=output).read_bytes()
    assert content.startswith(start)
    with pytest.raises(UsageError, match="exists"):
        climens.plot(result, output=output)
    inode = output.stat().st_ino
    assert climens.plot(result, output=output, update=True).stat().st_ino == inode
    os.utime(result, (0, 0))
    assert climens.plot(result, output=output, update=True).read_bytes() != content


def test_a_failure_leaves_the_old_figure_and_the_users_settings(folder, tmp_path, monkeypatch):
    def fail(self, path, **keywords):
        path.write_bytes(b"half")
        raise OSError(28, "full")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    (output := tmp_path / "p.png").write_bytes(b"old")
    with matplotlib.rc_context({"font.size": 20}):
        with pytest.raises(climens.ClimensError, match="No space left"):
            climens.plot(folder / "ea.nc", output=output, overwrite=True)
        assert matplotlib.rcParams["font.size"] == 20
    assert list(tmp_path.iterdir()) == [output] and output.read_bytes() == b"old"


def test_refusals_name_the_remedy(folder, tmp_path):
    with pytest.raises(UsageError, match=r"ends in \.png, \.pdf or \.svg"):
        climens.plot(folder / "ea.nc", output=tmp_path / "p.nc")
    with pytest.raises(InputError, match=r"not a file that climens wrote.*regrid"):
        climens.plot(folder / "obs.nc", output=tmp_path / "p.png")
    with pytest.raises(UsageError, match="--compare is for a scores file"):
        climens.plot(folder / "ea.nc", output=tmp_path / "p.png", compare=["a"])
    assert not list(tmp_path.iterdir())

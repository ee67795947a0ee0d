"""A file's name is only ever a name, also to the NetCDF library."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.builders import assert_same_contents, climate, contents, write

import climens
from climens.storage.files import open_file

ODD = "a b$(touch ran);'c"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds start a shell")
def test_shell_syntax_in_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(ODD).mkdir()
    write(plain := Path("plain.nc"), climate(36), 2000)
    (odd := Path(ODD, f"{ODD}.nc")).write_bytes(plain.read_bytes())
    with open_file(odd) as dataset:
        assert "$" not in dataset["tas"].file.handle.filepath()
    for source, output in ((plain, Path("out.nc")), (odd, Path(ODD, "out.nc"))):
        climens.downscale(source, plain, method="delta", output=output)
    assert np.isfinite(contents(Path("out.nc"))["tas"]).all()
    assert_same_contents(Path(ODD, "out.nc").rename("moved.nc"), Path("out.nc"))
    assert not list(tmp_path.rglob("ran"))

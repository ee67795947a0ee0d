"""Fields read in blocks under a small budget, and files written in chunks."""

import netCDF4
import numpy as np
import pytest
from support.builders import climate, day_edges, field, write

from climens import ClimensError, InputError, UsageError
from climens.cf.cropping import crop
from climens.cf.grids import Region
from climens.fields.staging import ScratchArray, stage, tiles
from climens.outputs.coordinates import write_grid, write_time
from climens.outputs.destination import plan_output
from climens.runtime.job import Job, spans

COORDS = {"lat": np.linspace(-55, 55, 23), "lon": np.arange(0, 360, 12.0)}
X = climate(96, shape=(23, 30))
X[::5, 3, 4] = np.nan
CHUNKS = [None, (1, 23, 30), (48, 4, 7), (10, 23, 30), (48, 1, 1)]


def tight(tmp_path, memory=150_000):
    """A run with less memory than one of these fields takes."""
    job = Job({"tmpdir": tmp_path})
    job.memory, job.block_bytes, job.working_bytes = memory, memory // 16, memory // 2
    return job


def halves(tmp_path, chunks, edges=None):
    storage = {"compression": "zlib", "chunksizes": chunks} if chunks else {}
    return field(
        *(
            write(
                tmp_path / f"{k}.nc",
                X[half],
                2000 + 4 * k,
                coords=COORDS,
                edges=None if edges is None else edges[half],
                **storage,
            )
            for k, half in enumerate(spans(96, 48))
        )
    )


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("view", ["all", "some steps", "across the seam", "means"])
@pytest.mark.parametrize("memory", [250_000, 10**8])
def test_staged_blocks_equal_the_field(tmp_path, chunks, view, memory):
    source = halves(tmp_path, chunks, day_edges(2000, 96) if view == "means" else None)
    expected = X.reshape(96, -1)
    if view == "some steps":
        steps = np.r_[5:30, 41:90]
        source, expected = source.during(source.timeline[steps]), expected[steps]
    elif view == "across the seam":
        grid, cells, _ = crop(source.grid, Region(-50, 50, -20, 40))
        source, expected = source.on(grid, cells), expected[:, cells]
    elif view == "means":
        source = source.monthly()
        expected = source.read()
    with tight(tmp_path, memory) as job:
        covered = np.zeros(source.shape, int)
        for tile in tiles(source, job):
            covered[tile] += 1
        assert (covered == 1).all()
        with stage([source], job) as (panel,):
            blocks = [panel.read(cells=cells) for cells in spans(source.shape[1], 97)]
            if view == "all":
                assert isinstance(panel, ScratchArray) == (memory < expected.size * 4)
        np.testing.assert_array_equal(np.hstack(blocks), expected)
        with stage([source], job, whole_steps=True) as (panel,):
            blocks = [panel.read(steps) for steps in spans(source.shape[0], 7)]
        np.testing.assert_array_equal(np.vstack(blocks), expected)
        assert job.memory == memory
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.nc", "1.nc"]


def test_a_chunk_larger_than_the_budget_is_refused(tmp_path):
    source = halves(tmp_path, (48, 23, 30))
    with tight(tmp_path) as job, pytest.raises(InputError, match="--memory"), stage([source], job):
        pass


def copy(source, path, chunk=(7, 10, 30), dtype="f4", settings=None, **options):
    with Job(options, path) as job:
        inputs = {"files": [part.variable.path for part in source.parts]}
        target = plan_output(path, job, "copy", inputs, settings or {})
        if not target.is_current:
            with target.create("regridded", "A copy", {"history": "older"}) as out:
                place = write_grid(out, source.grid)
                dims = (write_time(out, source.timeline), *place.dims)
                attrs = {"long_name": "level", "units": "m"}
                encoder = out.add_field("x", dims, chunk, dtype, **attrs)
                for steps in spans(source.shape[0], 2 * chunk[0])[::-1]:
                    block = source.read(steps).reshape(-1, *source.grid.shape)
                    out.write(encoder.encode((steps.start, 0, 0), block))
    return target


@pytest.mark.parametrize("compression", [None, "zip_1", "zip_6"])
@pytest.mark.parametrize(("chunk", "dtype"), [((1, 23, 30), "f4"), ((7, 10, 13), "f8")])
def test_the_library_reads_what_was_written(tmp_path, compression, chunk, dtype):
    source = halves(tmp_path, None)
    copy(source, tmp_path / "out.nc", chunk, dtype, compress=compression)
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        np.testing.assert_array_equal(file["x"][:].filled(np.nan), X)
        assert file["x"][:].mask.sum() == np.isnan(X).sum()
        assert file["x"].filters()["zlib"] == bool(compression)
        assert file.history.endswith("climens.copy()\nolder")
    assert str(field(tmp_path / "out.nc").timeline) == "2000-01:2007-12"


def test_what_is_written_is_cf(tmp_path, assert_cf):
    copy(halves(tmp_path, None), tmp_path / "out.nc")
    assert_cf(tmp_path / "out.nc")


def test_output_paths_that_are_refused(tmp_path):
    source = halves(tmp_path, None)
    (tmp_path / "link.nc").symlink_to(tmp_path / "0.nc")
    (tmp_path / "hard.nc").hardlink_to(tmp_path / "0.nc")
    for name in ("0.nc", "link.nc", "hard.nc"):
        with pytest.raises(InputError, match="also an input"):
            copy(source, tmp_path / name, overwrite=True)
    (tmp_path / "old.nc").write_text("precious")
    for name, said in (("old.nc", "-O"), ("no/out.nc", "does not exist"), (".", "not a regular")):
        with pytest.raises(UsageError, match=said):
            copy(source, tmp_path / name)
    with pytest.raises(UsageError, match="does not write"):
        copy(source, tmp_path / "scores.csv")
    assert (tmp_path / "old.nc").read_text() == "precious"


def test_update_notices_each_kind_of_change(tmp_path):
    source, path = halves(tmp_path, None), tmp_path / "out.nc"

    def rebuilt(**options):
        return not copy(source, path, update=True, **options).is_current

    assert [rebuilt(), rebuilt(), rebuilt(threads=1, memory="1GB")] == [True, False, False]
    assert [rebuilt(settings={"a": 1}), rebuilt(), rebuilt(compress="zip"), rebuilt()] == [True] * 4
    source = halves(tmp_path, None)
    assert [rebuilt(), rebuilt()] == [True, False]
    path.write_bytes(path.read_bytes()[:-100])
    assert [rebuilt(), rebuilt()] == [True, False]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.nc").write_text("old")
    with Job({"overwrite": True}, path) as job:
        target = plan_output(path, job, "copy", {}, {})
        with pytest.raises(ZeroDivisionError), target.create("regridded", "x"):
            raise ZeroDivisionError
        with (
            pytest.raises(ClimensError, match="not enough disk space"),
            target.create("regridded", "x") as out,
        ):
            out.dimension("n", 10**7)
            out.add_field("x", ("n", "n"), (1, 1000))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"

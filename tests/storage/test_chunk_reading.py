"""Reading stored values without HDF5, against the NetCDF library."""

import itertools
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import netCDF4
import numpy as np
import pytest

from climens import InputError
from climens.cf.variables import describe
from climens.fields.declared_missing import with_true_mask
from climens.storage.dataset import read_numbers
from climens.storage.files import open_file
from climens.storage.packing import exact_type

SHAPE = (7, 3, 130, 131)  # a step is over 64 kB, and no chunk divides it
LAYOUTS = {
    "contiguous": {"contiguous": True},
    "chunked": {"chunksizes": (2, 1, 50, 64)},
    "deflated": {"chunksizes": (1, 3, 130, 131), "compression": "zlib", "shuffle": False},
    "shuffled": {"chunksizes": (7, 2, 9, 40), "compression": "zlib"},
    "checksummed": {"chunksizes": (3, 3, 64, 64), "compression": "zlib", "fletcher32": True},
}


def store(path, values, format="NETCDF4", record=False, beside=False, attrs=None, **keywords):
    with netCDF4.Dataset(path, "w", format=format) as file:
        dims = [f"d{k}" for k in range(values.ndim)]
        for k, size in enumerate(values.shape):
            file.createDimension(dims[k], None if record and not k else size)
        if beside:  # its three bytes are padded in each record
            file.createDimension("three", 3)
            file.createVariable("other", "i1", (dims[0], "three"))[: len(values)] = 1
        variable = file.createVariable("x", values.dtype, dims, **keywords)
        variable.setncatts(attrs or {})
        variable.set_auto_maskandscale(False)
        variable[...] = values
    return described(path)


def described(path):
    with open_file(path) as dataset:
        return describe(path, dataset, "x")


def numbers(shape, dtype):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


def assert_boxes_equal(variable, values):
    rng = np.random.default_rng(1)
    np.testing.assert_array_equal(
        variable.storage.read(tuple(map(slice, [0] * 9, values.shape, strict=False))), values
    )
    for _ in range(8):
        ends = [np.sort(rng.choice(size + 1, 2, replace=False)).tolist() for size in values.shape]
        box = tuple(slice(*pair) for pair in ends)
        found = variable.storage.read(box)
        np.testing.assert_array_equal(found, values[box])
        assert found.dtype.isnative and found.flags.c_contiguous


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dtype", ["<f4", ">f4", "<f8", ">f8", "i1", "u1", "<i2", ">i2", "<u4", ">i8"]
)
def test_hdf5_layouts(tmp_path, layout, dtype):
    values = numbers(SHAPE, dtype)
    endian = "big" if dtype[0] == ">" else "native"
    stored = store(tmp_path / "x.nc", values, endian=endian, complevel=1, **LAYOUTS[layout])
    assert_boxes_equal(stored, values)


@pytest.mark.parametrize("version", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize("shape", [(5,), (4, 3), (3, 20000), (5, 3, 7), SHAPE])
def test_classic_layouts(tmp_path, version, shape):
    for k, (dtype, record, beside) in enumerate(
        itertools.product(["i1", "i2", "f8"], [False, True], [False, True])
    ):
        values = numbers(shape, dtype)
        stored = store(tmp_path / f"{k}.nc", values, f"NETCDF3_{version}", record, beside)
        assert_boxes_equal(stored, values)


@pytest.mark.parametrize("compression", ["zstd", "bzip2", "szip"])
def test_other_compressors(tmp_path, compression):
    with netCDF4.Dataset(tmp_path / "probe.nc", "w") as probe:
        if not getattr(probe, f"has_{compression}_filter")():
            pytest.skip(f"this NetCDF library has no {compression}")
    values = numbers((6, 40, 40), "f4").round()
    assert_boxes_equal(store(tmp_path / "x.nc", values, compression=compression), values)


@pytest.mark.parametrize("keywords", [{}, {"chunksizes": (1, 4)}, {"compression": "zlib"}])
@pytest.mark.parametrize("written", [0, 2])
@pytest.mark.parametrize("record", [False, True])
def test_steps_never_written_are_missing(tmp_path, keywords, written, record):
    path = tmp_path / "x.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("t", None if record else 5)
        file.createDimension("c", 4)
        file.createVariable("t", "i4", ("t",))[:] = np.arange(5)
        file.createVariable("x", "f4", ("t", "c"), **keywords)[:written] = np.ones((written, 4))
    expected = np.where(np.arange(5)[:, None] < written, np.ones(4), np.nan)
    np.testing.assert_array_equal(described(path).read(), expected)


nan = np.nan
PACKINGS = [
    ("i2", [-32767, 0, 10], {"scale_factor": 0.5, "add_offset": 3.0}, [nan, 3, 8]),
    ("i2", [-99, 5, 1], {"missing_value": np.int16([-99, 1, 7])}, [nan, 5, nan]),
    ("i2", [-99, 5], {"missing_value": np.float32(-99.9)}, [-99, 5]),
    ("i2", [0, 5], {"missing_value": np.float32(1e20), "scale_factor": "0.5"}, [0, 2.5]),
    ("i2", [-5, 5, 50], {"valid_range": np.int16([0, 10])}, [nan, 5, nan]),
    ("i2", [-5, 500], {"valid_range": np.float32([-1, 60]), "scale_factor": 0.1}, [-0.5, 50]),
    ("i2", [-5, 5, 50], {"valid_range": np.int32([0, 10]), "scale_factor": 2}, [nan, 10, nan]),
    ("i2", [-5, 5, 50], {"valid_range": np.float32([0, 10])}, [nan, 5, nan]),
    ("f4", [-5, 0.1, 0.2], {"valid_min": np.int32(0), "valid_max": 0.1}, [nan, 0.1, nan]),
    ("f8", [-5, 5], {"valid_min": "0"}, [nan, 5]),
    ("i1", [-56, -1, 5], {"valid_range": np.int16([0, 250])}, [200, nan, 5]),
    ("i1", [-56, -1, 5], {"valid_range": np.int8([0, -6])}, [200, nan, 5]),
    ("i2", [-32767, -1], {"_Unsigned": "true"}, [32769, 65535]),
    ("i1", [-127, 5], {}, [-127, 5]),
    ("i1", [-1, -2, 5], {"_Unsigned": "true", "missing_value": np.int8(-1)}, [nan, 254, 5]),
    ("f4", [-99.9, 5], {"missing_value": np.float64(-99.9)}, [nan, 5]),
    ("f4", [-999, 5], {"missing_value": "-999"}, [nan, 5]),
    ("f4", [-999, 5], {"missing_value": "none"}, [-999, 5]),
    ("f4", [1e20, 9.97e36, -np.inf, nan, 5], {}, [nan, nan, nan, nan, 5]),
    ("f4", [-1000, -1.8], {"units": "C"}, [nan, -1.8]),
    ("f4", [-1000, -1.8], {"units": "m"}, [-1000, -1.8]),
    ("f4", [-3, 5], {"valid_min": np.float32(-1.8)}, [nan, 5]),
]


@pytest.mark.filterwarnings("ignore:WARNING")
@pytest.mark.parametrize(("dtype", "stored", "attrs", "expected"), PACKINGS)
def test_packing_and_missing_values(tmp_path, dtype, stored, attrs, expected):
    variable = store(tmp_path / "x.nc", np.array(stored, dtype), attrs=attrs)
    np.testing.assert_allclose(variable.read(), expected, rtol=1e-6)
    np.testing.assert_allclose(
        variable.packing.unpack(np.array(stored, dtype)), expected, rtol=1e-6
    )


def test_a_range_that_xarray_left_behind_masks_nothing(tmp_path):
    stale = {"valid_range": np.float32([-1.8, 45])}
    anomalies = np.float32([-3, 2])
    variable = store(tmp_path / "x.nc", anomalies, attrs=stale, fill_value=np.nan)
    np.testing.assert_array_equal(variable.read(), anomalies)


@pytest.mark.parametrize(
    ("values", "is_stale"),
    [
        (np.full(100, 6.85), True),
        (np.r_[np.linspace(-20, 30, 99), 200], True),
        (np.r_[np.linspace(-20, 30, 20), np.full(80, 200)], False),
        (np.r_[np.full(99, -5), 200], False),  # land, under a code of its own
        (np.full(100, -999), False),  # a step without data
    ],
)
@pytest.mark.filterwarnings("ignore:.*valid range")
def test_a_range_that_excludes_nearly_all_values_is_ignored(tmp_path, caplog, values, is_stale):
    values = np.float32(values).reshape(1, 10, 10)
    store(tmp_path / "x.nc", values, attrs={"valid_range": np.float32([185, 331])})
    with open_file(tmp_path / "x.nc") as dataset:
        variable = with_true_mask(dataset, "x")
    np.testing.assert_array_equal(variable.read(), np.where(is_stale | (values > 185), values, nan))
    assert ("valid range" in caplog.text) == is_stale


@pytest.mark.parametrize(
    ("dtype", "scale", "exact"),
    [("i4", 1e-6, "f8"), ("i4", np.float32(1), "f4"), ("i2", 0.1, "f4")],
)
def test_unpacking_keeps_the_precision(dtype, scale, exact):
    assert exact_type({"scale_factor": scale}, np.dtype(dtype)) == exact


def test_chunks_along_a_last_dimension_that_grows(tmp_path):
    values = numbers((6, 8, 30), "f4")
    with h5py.File(tmp_path / "x.nc", "w", libver="latest") as file:  # as h5repack -L writes
        layout = {"chunks": (3, 4, 2), "maxshape": (6, 8, None), "compression": "gzip"}
        file.create_dataset("x", data=values, **layout)
    assert_boxes_equal(described(tmp_path / "x.nc"), values)


def test_many_small_chunks_are_read_in_pieces(tmp_path):
    values = numbers((5000, 2), "f8")
    assert_boxes_equal(store(tmp_path / "x.nc", values, chunksizes=(1, 2)), values)
    with open_file(tmp_path / "x.nc") as dataset:
        np.testing.assert_array_equal(
            dataset["x"].read((slice(7, 4900), slice(1, 2))), values[7:4900, 1:]
        )


@pytest.mark.parametrize(("dtype", "shuffle"), [("<f4", True), (">i2", True), ("<f8", False)])
def test_a_long_series_of_a_few_places_takes_little_more_memory_than_its_values(
    tmp_path, dtype, shuffle
):
    values, endian = numbers((20_000, 2, 3), dtype), "big" if dtype[0] == ">" else "native"
    layout = {"chunksizes": (1, 2, 3), "compression": "zlib", "shuffle": shuffle}
    stored = store(tmp_path / "x.nc", values, record=True, endian=endian, **layout)
    assert_boxes_equal(stored, values)
    tracemalloc.start()
    stored.storage.read(tuple(slice(0, size) for size in values.shape))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes + 1_000_000  # a list of the chunks alone takes 5 MB


def test_a_stale_range_does_not_mask_a_coordinate(tmp_path):
    store(tmp_path / "x.nc", np.array([-170.0, 10]), attrs={"valid_range": [0.0, 360.0]})
    with open_file(tmp_path / "x.nc") as dataset:
        assert read_numbers(dataset["x"]).tolist() == [-170, 10]


def test_threads_and_copies_read_the_same(tmp_path):
    values = numbers(SHAPE, "f4")
    variable = pickle.loads(pickle.dumps(store(tmp_path / "x.nc", values, **LAYOUTS["shuffled"])))
    boxes = [(slice(t, t + 1), *(slice(0, n) for n in SHAPE[1:])) for t in range(SHAPE[0])]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(np.concatenate(list(pool.map(variable.read, boxes))), values)


@pytest.mark.parametrize("layout", ["shuffled", "checksummed"])
def test_a_damaged_chunk_is_refused(tmp_path, layout):
    path = tmp_path / "x.nc"
    store(path, numbers(SHAPE, "f4"), **LAYOUTS[layout])
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(2000))
    with pytest.raises(InputError, match=r"x\.nc.*damaged"):
        described(path).read()


def test_a_file_replaced_while_it_is_read_is_refused(tmp_path):
    variable = store(tmp_path / "x.nc", numbers((4, 5), "f4"))
    variable.read()
    store(tmp_path / "new.nc", numbers((4, 5), "f8"))
    os.replace(tmp_path / "new.nc", tmp_path / "x.nc")
    with pytest.raises(InputError, match="changed while it was being read"):
        variable.read()


def test_real_files_equal_the_library(data):
    paths = [*data.glob("formats/*.nc"), *data.glob("africa/*.nc"), *data.glob("rain/*.nc")]
    for path in paths:
        with netCDF4.Dataset(path) as file:
            name = max(
                (
                    n
                    for n, v in file.variables.items()
                    if v.ndim > 1 and "time" in v.dimensions[0] + v.dimensions[1]
                ),
                key=lambda n: file[n].size,
            )
            expected = np.ma.filled(file[name][...].astype(float), np.nan)
        with open_file(path) as dataset:
            variable = describe(path, dataset, name)
        np.testing.assert_allclose(variable.read(), expected, rtol=1e-6, err_msg=path.name)

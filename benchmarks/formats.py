"""The same job on NetCDF and on Zarr, and the cost of each further small file."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from harness import CLIMENS, WORK, Timing, cached, field_file, header, measure, row

_FINE, _STEPS = (721, 1440), 48


def _stores(source: Path, is_compressed: bool) -> dict[str, Path]:
    """Copies that xarray writes, with the file's chunks and, but for the last, its compression."""
    import numcodecs
    import xarray
    from zarr import codecs

    def write(version: int, encoding: dict[str, Any], path: Path) -> None:
        with xarray.open_dataset(source, chunks={"time": 1}) as data:
            data.drop_encoding().to_zarr(
                path, zarr_format=version, encoding={"tas": encoding}, consolidated=False
            )

    deflated = {"compressors": numcodecs.Zlib(1), "filters": [numcodecs.Shuffle(4)]}
    blosc = codecs.BloscCodec(cname="zlib", clevel=1, shuffle="shuffle")
    kinds: dict[str, tuple[int, dict[str, Any]]] = {
        "Zarr 2": (2, deflated if is_compressed else {"compressors": None}),
        "Zarr 3": (3, {"compressors": blosc if is_compressed else None}),
    }
    if is_compressed:
        kinds["Zarr 3, its default zstd"] = (3, {})
    return {
        name: cached(f"{source.stem}-{k}.zarr", partial(write, *kind))
        for k, (name, kind) in enumerate(kinds.items())
    }


def _regrid(*inputs: Path) -> Timing:
    output = WORK / "formats-out.nc"
    command = [*CLIMENS, "regrid", *inputs, "--grid", "r144x72", "-o", output]
    timing = measure(command, [output], repeats=3)
    output.unlink()
    return timing


def _formats() -> None:
    header(f"`regrid` of {_STEPS} steps of 0.25 degree, from", "climens", "Time over NetCDF's")
    for is_compressed in (False, True):
        label = "deflated" if is_compressed else "plain"
        source = field_file(f"formats-{label}.nc", _STEPS, _FINE, compress=is_compressed)
        netcdf = _regrid(source)
        row(f"NetCDF, {label}", netcdf, "")
        for name, store in _stores(source, is_compressed).items():
            timing = _regrid(store)
            row(
                name if "," in name else f"{name}, {label}",
                timing,
                f"{timing.seconds / netcdf.seconds:.2f}",
            )


def _small_files(count: int = 300) -> None:
    header(f"{count} years of 72 x 144 cells", "In one file", f"In {count} files", "Each file adds")
    made = partial(field_file, shape=(72, 144), compress=True)
    whole = made("formats-years.nc", 12 * count, first_year=1800)
    years = [made(f"formats-years/a_{y}.nc", 12, first_year=y) for y in range(1800, 1800 + count)]

    def evaluate(*inputs: Path) -> Timing:
        return measure([*CLIMENS, "evaluate", *inputs, "--obs", whole, "--metrics", "bias", "-s"])

    shutil.copy(whole, copy := WORK / "formats-years-copy.nc")
    for name, job in (("`evaluate`", evaluate), ("`regrid` into one file", _regrid)):
        one, many = job(copy), job(*years)
        row(name, one, many, f"{1000 * (many.seconds - one.seconds) / count:.1f} ms")
    copy.unlink()


def main() -> None:
    _formats()
    _small_files()


if __name__ == "__main__":
    main()

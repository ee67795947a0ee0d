"""Indices of real fields against NOAA's and the eofs package, and the pipeline to a ranking."""

import json
import re
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from support.planted import correlation, read, signals

from climens import InputError, indices


def noaa(path, first, last):
    """The months of some years of a PSL table, as anomalies."""
    rows = [line.split() for line in path.read_text().splitlines()]
    table = [row[1:] for row in rows if len(row) == 13 and first <= int(row[0]) <= last]
    values = np.array(table, float)
    values[values < -90] = np.nan
    return (values - np.nanmean(values, axis=0)).ravel()


def test_nino_boxes_of_hadisst_follow_noaa(data, tmp_path):
    indices(data / "formats/HadISST_sst_5x5.nc", output=tmp_path / "out.nc")
    found = read(tmp_path / "out.nc")
    for name, least in (("34", 0.97), ("3", 0.95), ("4", 0.95)):
        published = noaa(data / f"noaa/nina{name}.data", 1991, 2021)
        assert correlation(found[f"nino{name}"][: published.size], published) >= least


def test_ao_of_era5_follows_noaa(data, tmp_path):
    indices(data / "formats/psl_ERA5_mon_194001-202212.nc", output=tmp_path / "out.nc")
    published = noaa(data / "noaa/ao.data", 1950, 2022)
    assert correlation(read(tmp_path / "out.nc")["ao"][120:][: published.size], published) >= 0.88


def test_other_indices_follow_those_published_for_jra55(data, tmp_path):
    """From other fields than JRA-55's, so this checks names and signs rather than values."""
    folder = data / "teleconnections/jra55-as-published"
    for source, first, least in (
        ("psl_ERA5_mon_194001-202212.nc", 1940, {"sam": 0.8, "psa1": 0.5, "psa2": 0.5}),
        ("HadISST_sst_5x5.nc", 1991, {"dmi": 0.75}),
    ):
        indices(data / "formats" / source, output=tmp_path / source)
        for name in least:
            lines = next(folder.glob(f"*.{name}*.csv")).read_text().splitlines()
            rows = [
                line.split(",") for line in lines if line[0].isdigit() and int(line[:4]) >= first
            ]
            steps = [(int(date[:4]) - first) * 12 + int(date[5:7]) - 1 for date, _ in rows]
            published = np.array([float(value or "nan") for _, value in rows])
            assert correlation(read(tmp_path / source)[name][steps], published) >= least[name]


def test_eofs_of_winter_height_equal_those_of_the_eofs_package(data, tmp_path):
    from eofs.standard import Eof

    source = data / "formats/hgt_djf.nc"
    records = indices(source, output=tmp_path / "out.nc", eof={"z": "-80,40,20,90"}, modes=5)
    found, given = read(tmp_path / "out.nc"), read(source)
    weights = np.sqrt(np.cos(np.radians(given["latitude"], dtype=float)).clip(0))[:, None]
    solver = Eof(given["z"][:, 0], weights=weights)
    for rank, record in enumerate(records):
        pattern, theirs = found[f"z{rank + 1}_pattern"], solver.eofs()[rank].ravel()
        sign = np.sign(pattern @ theirs)
        np.testing.assert_allclose(pattern, sign * theirs, atol=2e-6)
        series = sign * solver.pcs(pcscaling=1)[:, rank]
        np.testing.assert_allclose(found[f"z{rank + 1}"], series, atol=1e-4)
        assert record["explained_variance"] == pytest.approx(solver.varianceFraction()[rank], 1e-5)
    assert len(records) == 5
    with pytest.raises(InputError, match="cover only 35%"):
        indices(source, output=tmp_path / "ao.nc", index="ao")


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("tos_Omon_CESM2-FV2_historical_r1i1p1f1_gn_200001.nc", "tos"),
        ("tas_Amon_ICON-ESM-LR_historical_r1i1p1f1_gn_185001.nc", "tas"),
    ],
)
def test_planted_modes_on_an_ocean_grid_and_a_mesh(data, tmp_path, name, variable):
    import xarray

    with xarray.open_dataset(data / "formats" / name, decode_times=False) as real:
        grid = real.drop_dims("time").load()
        first = real[variable].isel(time=0, drop=True).load()
    lat, lon = (next(first[c] for c in first.coords if c.startswith(k)) for k in ("lat", "lon"))
    if "rad" in lat.attrs["units"]:
        lat, lon = np.degrees(lat), np.degrees(lon)
    time = xarray.DataArray(np.arange(36) + 0.5, dims="time")
    time.attrs["units"] = "months since 2000-01-01"
    series = xarray.DataArray(signals(1, 36)[0], {"time": time})
    inside = (abs(lat) < 8) & (lon % 360 > 185) & (lon % 360 < 245)
    planted = (first + series * inside).transpose("time", ...).astype("f4")
    arguments = {"index": "nino34,dmi", "eof": {"pacific": "120,280,-20,20"}}
    indices(grid.assign(tos=planted), output=tmp_path / "out.nc", **arguments)
    found = read(tmp_path / "out.nc")
    np.testing.assert_allclose(found["nino34"], series, atol=1e-4)
    np.testing.assert_allclose(found["dmi"], 0, atol=1e-4)
    assert correlation(found["pacific"], series.values) > 0.9999
    assert found["pacific_map"][36, 86] == pytest.approx(series.values.std(ddof=1), abs=1e-3)


@pytest.mark.slow
def test_the_documented_pipeline_ranks_models_against_ersst(data, tmp_path):
    page = (Path(__file__).parents[2] / "docs/indices.md").read_text()
    script = re.search(r"## From SST files to a ranking.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "sst").symlink_to(data / "sst")

    def run(text):
        shell = f'set -e\nclimens() {{ "{sys.executable}" -m climens "$@"; }}\n{text}'
        done = subprocess.run(["sh", "-c", shell], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    *stages, last = script.strip().replace("\\\n", "").splitlines()
    run("\n".join(stages))
    records = json.loads(run(f"{last} --format json").stdout)
    ranks = [one["rank"] for one in records if (one["region"], one["metric"]) == ("all", "kl")]
    assert sorted(ranks) == list(range(1, 17))
    with netCDF4.Dataset(tmp_path / "indices/MIROC6_r1i1p1f1.nc") as dataset:
        assert (dataset.source_id, dataset.variant_label) == ("MIROC6", "r1i1p1f1")

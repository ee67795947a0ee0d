"""`change` beside `project` for the same years, and on a country's real data."""

import os
from pathlib import Path

from areas import provinces
from harness import CLIMENS, WORK, ensemble_files, field_file, header, measure, row

TRAINED, AHEAD, MEMBERS = 240, 480, 8
COARSE, QUARTER = (125, 200), (721, 1440)


def country(data: Path) -> None:
    files = [*data.glob("africa/cmip6/pr_*"), *data.glob("africa-ssp585/pr_*")]
    command = [*CLIMENS, "change", *files, "--obs", *data.glob("africa/era5*"), "-s"]
    command += ["--baseline", "1995:2014", "--period", "2041:2060", "--season", "DJF,MAM,JJA,SON"]
    command += ["--areas", data / "areas/sierra-leone-districts.geojson"]
    row("Sierra Leone's rain by district, season and scenario", measure(command, repeats=3), "")


def globe() -> None:
    past, future = ensemble_files("change", MEMBERS, COARSE, TRAINED, AHEAD)
    obs = field_file("change/obs.nc", TRAINED, QUARTER)
    fit, output = WORK / "change-fit.nc", WORK / "change.nc"
    measure([*CLIMENS, "fit-nngp", *past, "--obs", obs, "-s", "-o", fit], [fit], 1)
    change = [*CLIMENS, "change", *future, "--fit", fit, "--baseline", "1950:1969"]
    change += ["--season", "DJF,JJA", "--areas", provinces(3000, 200), "--format", "csv"]
    for memory in ("2GB", "500MB"):
        shared = ["--period", "2041:2060", "--memory", memory, "-s", "-o", output]
        commands = (change, [*CLIMENS, "project", fit, *future])
        timings = (measure([*command, *shared], [output], 1) for command in commands)
        row(f"1,038,240 cells, 3,000 polygons, 3 seasons, --memory {memory}", *timings)
    for path in (fit, output):
        path.unlink()


def main() -> None:
    header("Job", "change", "project, for the same 20 years")
    if "CLIMENS_TEST_DATA" in os.environ:
        country(Path(os.environ["CLIMENS_TEST_DATA"]))
    globe()


if __name__ == "__main__":
    main()

"""fit-nngp and project beside the machine's limit, at a half and a quarter of a degree."""

import math

from harness import CLIMENS, WORK, Timing, ensemble_files, field_file, floor, header, measure, row

STEPS, AHEAD, MEMBERS = 789, 960, 16
COARSE, HALF, QUARTER = (125, 200), (361, 720), (721, 1440)
INPUTS = MEMBERS * math.prod(COARSE)


def _report(job: str, ours: Timing, name: str, other: Timing) -> None:
    row(job, ours, f"{name}: {other.seconds:.2f} s", f"{ours.seconds / other.seconds:.2f}")


def main() -> None:
    fit, projection = WORK / "fit.nc", WORK / "projection.nc"
    past, future = ensemble_files("ensemble", MEMBERS, COARSE, STEPS, AHEAD)
    obs = field_file("ensemble/obs.nc", STEPS, HALF)
    cells = math.prod(HALF)

    def fitting(method: str, members: list, observed: object) -> Timing:
        return measure(
            [
                *CLIMENS,
                "fit-nngp",
                *members,
                "--obs",
                observed,
                "--method",
                method,
                "-s",
                "-o",
                fit,
            ],
            [fit],
        )

    def projecting() -> Timing:
        return measure([*CLIMENS, "project", fit, *future, "-s", "-o", projection], [projection])

    header("Job", "climens", "Compared with", "Ratio")
    published_fit = fitting("nngp-published", past, obs)
    limit = floor(
        read=[*past, obs], syrk=[(STEPS, INPUTS), (STEPS, cells)], write=fit.stat().st_size
    )
    _report("fit nngp-published, d = 259,920", published_fit, "floor", limit)
    published_projection = projecting()
    products = [(AHEAD, INPUTS, STEPS, "f8"), (AHEAD, STEPS, cells, "f4")]
    limit = floor(read=[fit, *future], gemm=products, write=projection.stat().st_size)
    _report("project 960 steps from it", published_projection, "floor", limit)
    _report("fit nngp, d = 259,920", fitting("nngp", past, obs), "published", published_fit)
    _report("project 960 steps from it", projecting(), "published", published_projection)
    projection.unlink()

    past, _ = ensemble_files("ensemble-zip", MEMBERS, COARSE, STEPS, 1, compress=True)
    obs, cells = (
        field_file("ensemble-zip/obs.nc", STEPS, QUARTER, compress=True),
        math.prod(QUARTER),
    )
    ours = fitting("nngp-published", past, obs)
    limit = floor(
        inflate=[*past, obs],
        scratch=4 * STEPS * cells,
        syrk=[(STEPS, INPUTS), (STEPS, cells)],
        write=fit.stat().st_size,
    )
    _report("fit nngp-published, d = 1,038,240, compressed inputs", ours, "floor", limit)
    fit.unlink()


if __name__ == "__main__":
    main()

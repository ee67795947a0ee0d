"""regrid from meshes of up to 20 million cells under `--memory 4GB`. The largest file is 1.4 GB."""

from pathlib import Path

import netCDF4
import numpy as np
from harness import cached, header, row
from regrid_grids import define, degrees, ours


def mesh_file(divisions: int) -> Path:
    """A synthetic icosahedral mesh of 20 x `divisions` squared triangles, as ICON's are."""
    from scipy.spatial import ConvexHull

    def make(path: Path) -> None:
        golden = (1 + 5**0.5) / 2
        pairs = [(0, a, b * golden) for a in (1, -1) for b in (1, -1)]
        vertices = np.concatenate([np.roll(pairs, k, axis=1) for k in range(3)])
        i, j = np.indices((divisions, divisions)).reshape(2, -1, 1)
        is_up = i + j < divisions  # the others are mirrored into the same face, pointing down
        i = np.where(is_up, i + np.array([0, 1, 0]), divisions - i - np.array([0, 1, 0]))
        j = np.where(is_up, j + np.array([0, 0, 1]), divisions - j - np.array([0, 0, 1]))
        shares = np.stack([i, j, divisions - i - j], axis=2).astype(float)
        with netCDF4.Dataset(path, "w") as dataset:
            define(dataset, {"cell": 20 * divisions**2}, 3, 1)
            for face, simplex in enumerate(ConvexHull(vertices).simplices):
                cells = slice(face * divisions**2, (face + 1) * divisions**2)
                corners = shares @ vertices[simplex]
                dataset["lat_bnds"][cells], dataset["lon_bnds"][cells] = degrees(corners)
                dataset["lat"][cells], dataset["lon"][cells] = lat, _ = degrees(corners.sum(axis=1))
                dataset["tos"][0, cells] = 2 + 25 * np.cos(np.radians(lat)) ** 2

    return cached(f"regrid-mesh-{divisions}.nc", make)


def main() -> None:
    header("Conservative onto `global_0.5`, cells", "climens", "For each million cells")
    for divisions in (250, 500, 1000):
        source, cells = mesh_file(divisions), 20 * divisions**2
        timing = ours(source, "global_0.5", "conservative", "--memory", "4GB", repeats=1)
        row(f"{cells:,}", timing, f"{timing.seconds / cells * 1e6:.2f} s")


if __name__ == "__main__":
    main()

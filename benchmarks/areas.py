"""Area means of polygons, as whole processes on two threads. The polygons are synthetic."""

import json
from pathlib import Path

import numpy as np
import shapely
from harness import CLIMENS, WORK, cached, field_file, header, measure, row


def provinces(count: int, vertices: int) -> Path:
    """Voronoi cells that tile 60 S to 70 N, with wavy borders of about so many vertices."""

    def make(path: Path) -> None:
        world = shapely.box(-180, -60, 180, 70)
        seeds = np.random.default_rng(0).uniform((-180, -60), (180, 70), (count, 2))
        cells = shapely.get_parts(shapely.voronoi_polygons(shapely.MultiPoint(seeds))) & world
        cells = shapely.segmentize(cells, shapely.length(cells).mean() / vertices)
        cells = shapely.transform(cells, lambda xy: xy + 0.02 * np.sin(20 * xy[:, ::-1]))
        features = [
            {"type": "Feature", "properties": {"name": f"p{k}"}, "geometry": cell.__geo_interface__}
            for k, cell in enumerate(cells)
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))

    return cached(f"provinces-{count}-{vertices}.geojson", make)


def main() -> None:
    """Print the table."""
    output = WORK / "areas.nc"
    regular = field_file("areas-721.nc", 12, (721, 1440))
    mesh = cached(
        "areas-hpz8.nc",
        lambda path: measure(
            [*CLIMENS, "regrid", regular, "--grid", "hpz8", "-o", path], [path], 1
        ),
    )
    header("Means of 12 steps over polygons of 200 vertices", "30 polygons", "3,000 polygons")
    for label, file in (("1,038,240 cells, 0.25 degree", regular), ("786,432 mesh cells", mesh)):
        command = [*CLIMENS, "regrid", file, "-s", "-o", output, "--grid"]
        row(label, *(measure([*command, provinces(n, 200)], [output]) for n in (30, 3000)))


if __name__ == "__main__":
    main()

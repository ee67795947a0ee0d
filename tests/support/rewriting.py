"""One clean synthetic field, saved at random in any of the ways that mean the same."""

from itertools import pairwise

import numpy as np

from support.builders import LAT, LON, write
from support.commands import START

CALENDARS = ["standard", "proleptic_gregorian", "noleap", "360_day", "julian"]
ORIGINS = ["days since 1850-01-01", "hours since 0001-01-01", "seconds since 1970-01-01 06:00:00"]
FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4_CLASSIC", "NETCDF4"]
UNITS = {  # each with the scale and offset from working units
    "tas": [("degC", 1, 0), ("Celsius", 1, 0), ("K", 1, 273.15), ("degF", 1.8, 32)],
    "pr": [("mm/day", 1, 0), ("mm d-1", 1, 0), ("kg m-2 s-1", 1 / 86400, 0), ("m/s", 1 / 864e5, 0)],
}


def rewritten(folder, values, name, about, rng):
    """Files, in a random order, that hold monthly `values` (time, LAT, LON) in working units.

    Values must lie on the lattice of `builders.climate`, so that packing loses nothing.
    """

    def pick(choices):
        return choices[rng.integers(len(choices))]

    cuts = np.unique([0, *rng.integers(1, len(values), rng.integers(4)), len(values)]).tolist()
    rows = np.arange(LAT.size)[:: pick([1, -1])]
    lon = pick([LON, LON % 360])
    columns = np.argsort(lon)
    precision = pick(["f4", "f8"])
    coords = {"lat": LAT[rows].astype(precision), "lon": lon[columns].astype(precision)}
    units, scale, offset = pick(UNITS[name])
    calendar, order = pick(CALENDARS), tuple(map(str, rng.permutation(["time", "lat", "lon"])))
    paths = []
    for first, stop in pairwise(cuts):
        piece = values[first:stop][:, rows][:, :, columns] * scale + offset
        stamp, bounds = pick([(0, False), (0.5, False), (0.98, False), (0.5, True), (1, True)])
        packed = {"dtype": "i2", "scale": scale / 64, "offset": offset + scale * rng.integers(20)}
        format, storage = pick(FORMATS), pick([{"dtype": "f4"}, {"dtype": "f8"}, packed])
        if format.startswith("NETCDF4") and rng.random() < 0.7:
            sizes = dict(zip(("time", "lat", "lon"), piece.shape, strict=True))
            chunks = [int(rng.integers(1, sizes[dim] + 1)) for dim in order]
            storage |= {"compression": pick(["zlib", None]), "chunksizes": chunks}
        year, month = divmod(START * 12 + first, 12)
        paths.append(
            write(
                folder / f"{name}_{year}{month + 1:02}.nc",
                piece,
                (year, month + 1),
                name=name,
                units=units,
                calendar=calendar,
                since=pick(ORIGINS),
                stamp=stamp,
                bounds=bounds,
                coords=coords,
                order=order,
                about=about,
                format=format,
                unlimited=order[0] == "time" and pick([False, True]),
                **storage,
            )
        )
    return [paths[k] for k in rng.permutation(len(paths))]

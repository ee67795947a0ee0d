"""The slow cases of `downscale --step day`: xsdba, and 86 years on large compressed grids.

The largest takes about six minutes and 30 GB of disk. Name smaller ones, as in
`python daily_large.py 50 100`.
"""

import sys

from daily import OUTPUT, inputs, ours, peer
from harness import header, row


def beside_xsdba() -> None:
    """xsdba is run on a fifth and on a tenth of the cells, and its time extended in a line."""
    header(
        "50x50 cells, 30 years from 30", "`qdm`", "xsdba, 250 cells", "500", "2,500", "times faster"
    )
    small, larger = (peer("xsdba", "tas", inputs("tas", (n, 50), (n, 50))) for n in (5, 10))
    whole = small.seconds + 9 * (larger.seconds - small.seconds)
    timing = ours(inputs("tas", (50, 50), (50, 50)), "qdm")
    row("tas", timing, small, larger, f"{whole:.0f} s", f"{whole / timing.seconds:.0f}")


def in_proportion(sides: list[int]) -> None:
    """Cells five times finer than the model's, under the default budget of 2 GB."""
    header("The default, 86 years from 30, compressed", "climens", "ns for each value written")
    for side in sides:
        files = inputs("tas", (side, side), (side // 5, side // 5), range(2015, 2101), True)
        timing = ours(files, "nngp", "2015:", "-z", "zip_1", "--memory", "2GB", repeats=1)
        row(f"{side}x{side} cells", timing, f"{timing.seconds / (side**2 * 86 * 365) * 1e9:.0f}")
        OUTPUT.unlink()


def main() -> None:
    beside_xsdba()
    in_proportion([50, 100, 300])


if __name__ == "__main__":
    in_proportion([int(side) for side in sys.argv[1:]])

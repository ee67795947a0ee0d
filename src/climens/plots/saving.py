"""Writing a figure, with the fingerprint by which `--update` knows it."""

from matplotlib.figure import Figure

from climens.outputs.destination import Destination
from climens.plots.style import house_style
from climens.runtime.job import Job

_DOTS_PER_INCH = 150
_MOST_PIXELS, _LONGEST_SIDE = 25_000_000, 30_000
_BYTES_PER_PIXEL = 8


def save(figure: Figure, destination: Destination, job: Job) -> None:
    """Write in the format of the target's suffix. The same figure gives the same bytes."""
    form = destination.path.suffix.lower()[1:]
    width, height = figure.get_size_inches()
    dpi = min(_DOTS_PER_INCH, (_MOST_PIXELS / (width * height)) ** 0.5, _LONGEST_SIDE / height)
    job.require(_BYTES_PER_PIXEL * width * height * dpi**2, "the image")
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(form, {})
    with house_style(), destination.draft() as path:
        figure.savefig(
            path, format=form, dpi=dpi, metadata={"Keywords": destination.stamp, **undated}
        )

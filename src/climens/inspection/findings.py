"""What `inspect` reports, and how it gathers errors and notices instead of stopping at them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from climens.cf.quantities import Quantity
from climens.cf.timeline import Period, Timeline
from climens.runtime.errors import InputError
from climens.runtime.messages import captured, listing

KINDS = ("member", "static", "series", "product", "notice", "warning", "problem")


@dataclass(frozen=True)
class Finding:
    """One flat record. `kind` is one of `KINDS`.

    A member is one variable of one model run or data set, joined along time. A static field has no
    time. A series is an index in a table. A product is a file that climens wrote: `variable` lists
    what it holds, and `history`, `inputs` and `settings` say how it was made. What does not apply
    is None.
    """

    kind: str
    name: str | None = None
    variable: str | None = None
    units: str | None = None
    working_units: str | None = None
    experiment: str | None = None
    grid: str | None = None
    calendar: str | None = None
    frequency: str | None = None
    period: str | None = None
    steps: int | None = None
    gaps: str | None = None
    files: int | None = None
    path: str | None = None
    """The first file."""
    product: str | None = None
    """The file's `climens_kind`."""
    version: str | None = None
    history: str | None = None
    inputs: str | None = None
    settings: str | None = None
    message: str | None = None
    quantity: str | None = None
    """What the variable is taken to measure."""
    climatology: str | None = None
    """The years of which the steps are the mean year."""
    minimum: float | None = None
    maximum: float | None = None
    """With `deep`: in the file's units, at all levels."""
    missing: float | None = None
    """With `deep`: the share of the values."""


@dataclass(frozen=True)
class Inspection:
    """Everything that was found. `problems` would stop a command; the others would not."""

    findings: list[Finding] = field(default_factory=list)

    def of_kind(self, kind: str) -> list[Finding]:
        """The findings of one kind, in order."""
        return [finding for finding in self.findings if finding.kind == kind]

    @property
    def problems(self) -> list[str]:
        """The messages with which other commands would refuse these files."""
        return [finding.message or "" for finding in self.of_kind("problem")]

    @property
    def warnings(self) -> list[str]:
        """What other commands would ask the user to check."""
        return [finding.message or "" for finding in self.of_kind("warning")]

    @property
    def notices(self) -> list[str]:
        """What other commands would decide by themselves, or need an option for."""
        return [finding.message or "" for finding in self.of_kind("notice")]

    def records(self) -> list[dict[str, object]]:
        """The findings as flat dictionaries that all have the same keys."""
        return [asdict(finding) for finding in self.findings]

    def say(self, kind: str, message: str) -> None:
        """Add a notice, a warning or a problem, once."""
        if all(finding.message != message for finding in self.findings):
            self.findings.append(Finding(kind, message=message))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Keep the notices of a block of work, and any refusal that ends it."""
        with captured() as messages:
            try:
                yield
            except InputError as error:
                self.say("problem", str(error))
        for text, is_warning, _ in messages:
            self.say("warning" if is_warning else "notice", text)


def quantity_summary(quantity: Quantity) -> dict[str, Any]:
    """The field of a `Finding` that says what is measured."""
    described = quantity.label + " anomaly" * quantity.is_difference
    return {"quantity": described if quantity.key else None}


def time_summary(timeline: Timeline) -> dict[str, Any]:
    """The fields of a `Finding` that describe time. A gap is named by the steps around it."""
    if not len(timeline):
        return {"steps": 0}
    years = timeline.climatology
    gaps = [
        f"between {timeline.label(run.start - 1)} and {timeline.label(run.start)}"
        for run in timeline.runs()[1:]
    ]
    return {
        "calendar": timeline.calendar,
        "frequency": timeline.frequency,
        "period": f"{timeline.label(0)}:{timeline.label(-1)}",
        "steps": len(timeline),
        "gaps": listing(gaps, 3) or None,
        "climatology": "unstated years" if years == Period() else years and str(years),
    }

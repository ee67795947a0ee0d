"""`climens inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from climens.cli.console import printable
from climens.cli.options import (
    Call,
    Format,
    ReportFormat,
    Select,
    Units,
    Var,
    shared_options,
)
from climens.cli.report import print_records, print_table
from climens.runtime.errors import InputError
from climens.runtime.messages import listing

if TYPE_CHECKING:
    from climens.inspection.findings import Finding, Inspection

_TIME = ("frequency", "period", "steps", "gaps")


@shared_options(without=("overwrite", "update", "compress", "tmpdir", "scheduler"))
def command(
    call: Call,
    files: Annotated[list[Path], Argument(help="NetCDF files, index tables or directories.")],
    var: Var = None,
    select: Select = None,
    units: Units = None,
    deep: Annotated[
        bool, Option("--deep", help="Read every value, and screen the members, whatever the size.")
    ] = False,
    style: ReportFormat = Format.table,
) -> None:
    """Show how files are understood, and list every problem with them.

    Exits with status 3 if a problem would stop another command.

    Example: climens inspect cmip6/tas_*.nc era5.nc
    """
    found = call()
    if style is Format.table:
        _show(found)
    else:
        print_records(found.records(), style)
    if count := len(found.problems):
        others = f" (and {count - 1} more problems)" if count > 1 else ""
        raise InputError(found.problems[0] + others)


def _show(found: Inspection) -> None:
    for member in found.of_kind("member"):
        _show_member(member)
    for field in found.of_kind("static"):
        lines = [("variable", _variable(field)), ("grid", field.grid), ("values", _values(field))]
        _show_block(field.name, [*lines, ("period", "none: a static field"), ("files", field.path)])
    if series := found.of_kind("series"):
        rows = [[getattr(one, key) for key in ("name", *_TIME, "path")] for one in series]
        print_table(["series", *_TIME, "file"], rows)
        print()
    for product in found.of_kind("product"):
        _show_product(product)
    for finding in found.findings:
        if finding.message:
            print(f"{finding.kind}: {printable(finding.message)}")
    if not found.problems:
        print("no problem found" + (", but check the warnings" if found.warnings else ""))


def _show_block(title: object, lines: list[tuple[str, object]]) -> None:
    print(printable(title))
    for label, text in lines:
        if text:
            print(f"  {label:<11}" + printable(text).replace("\n", "\n" + " " * 13))
    print()


def _variable(member: Finding) -> str:
    units = f"in {member.units}" if member.units else "without units"
    if member.working_units not in (None, member.units):
        units += f", read as {member.working_units}"
    return f"{member.variable} {units}" + (f" ({member.quantity})" if member.quantity else "")


def _values(member: Finding) -> str:
    if member.missing is None or member.minimum is None:
        return "" if member.missing is None else "all missing"
    return f"{member.minimum:.6g} to {member.maximum:.6g}, {100 * member.missing:.3g}% missing"


def _show_member(member: Finding) -> None:
    period = member.period
    if member.climatology:
        period = f"the mean year of {member.climatology}"
    steps = f"{member.steps} {member.frequency} step{'s' * (member.steps != 1)}"
    others = (member.files or 1) - 1
    _show_block(
        member.name,
        [
            ("variable", _variable(member)),
            ("experiment", member.experiment),
            ("grid", member.grid),
            ("period", f"{period}, {steps}, {member.calendar} calendar"),
            ("gaps", member.gaps),
            ("values", _values(member)),
            ("files", f"{member.path} and {others} more" if others else member.path),
        ],
    )


def _show_product(product: Finding) -> None:
    roles = _mapping(product.inputs).items()
    inputs = [f"{role}: {listing(paths, 3)}" for role, paths in roles if paths]
    settings = [
        f"{k}={v}" for k, v in _mapping(product.settings).items() if v not in (None, {}, [])
    ]
    _show_block(
        f"{product.path}: {product.product} file, written by climens {product.version}",
        [
            ("title", product.name),
            ("holds", (product.variable or "").replace("; ", "\n")),
            ("inputs", "\n".join(inputs)),
            ("settings", ", ".join(settings)),
            ("history", product.history),
        ],
    )


def _mapping(text: str | None) -> dict[str, Any]:
    try:
        return dict(json.loads(text or "{}"))
    except ValueError, TypeError:  # edited since climens wrote it
        return {}

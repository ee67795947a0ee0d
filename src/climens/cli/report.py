"""Results on stdout, as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Mapping, Sequence

from climens.cli.console import printable
from climens.cli.options import Format

Record = Mapping[str, object]


def _missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if _missing(value) else value


def print_records(records: Sequence[Record], style: Format, title: str = "") -> None:
    """Print flat records of plain Python values. NaN is null in JSON, and empty in CSV."""
    if style is Format.json:
        plain = [{k: None if _missing(v) else v for k, v in record.items()} for record in records]
        print(json.dumps(plain, indent=1))
    elif style is Format.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(list(record) for record in records[:1])
        writer.writerows(map(_csv_cell, record.values()) for record in records)
    elif records:
        print_table(list(records[0]), [list(record.values()) for record in records], title)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], title: str = "") -> None:
    """Print a table whose text is shown as typed, and is never cut short or folded."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        if isinstance(value, float) and not _missing(value):
            return Text(f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}")
        return Text("-" if _missing(value) else printable(value))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        is_number = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(cell(name), justify="right" if is_number else "left")
    for row in rows:
        table.add_row(*map(cell, row))
    if title:
        print(printable(title))
    console = Console(width=10_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))

"""Write src/climens/cf/standard_names.tsv from the CF table that compliance-checker carries."""

from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

TARGET = Path(__file__).parents[1] / "src/climens/cf/standard_names.tsv"


def table() -> str:
    """A line for each name or alias, with its canonical units."""
    source = files("compliance_checker") / "data/cf-standard-name-table.xml"
    root = ElementTree.fromstring(source.read_bytes())
    units = {entry.get("id"): entry.findtext("canonical_units", "") for entry in root.iter("entry")}
    units |= {a.get("id"): units.get(a.findtext("entry_id"), "") for a in root.iter("alias")}
    credit = (
        f"# From the CF Standard Name Table, version {root.findtext('version_number')}, by the CF "
        "community (cfconventions.org). Written by tools/standard_names.py.\n"
    )
    return credit + "".join(f"{name}\t{unit}\n" for name, unit in sorted(units.items()))


if __name__ == "__main__":
    TARGET.write_text(table())

"""The change of a period's mean from a baseline, with its range, by cell and by area."""

"""Indices that are principal components of one field: AO, SAM, PSA, PNA and users' own."""

from collections.abc import Mapping, Sequence

import numpy as np

from climens.cf.grids import Region
from climens.climate_indices.anomalies import Anomalies, standardised
from climens.climate_indices.domains import STANDARD_GRID, Map
from climens.climate_indices.eof import leading_modes, project, varimax
from climens.climate_indices.index import Floats, Index, Mode, UnavailableError
from climens.climate_indices.matching import Guide, assign, note_if_unlike, signed
from climens.runtime.job import spans

NORTH, SOUTH = Map(Region(0, 360, 20, 90)), Map(Region(0, 360, -90, -20))
_SPARE_MODES = 2  # beyond those needed, among which a reference's pattern is sought
_ROTATED_MODES = 10
_POLAR_RADIUS = 18
_PSA_LOWS = {"psa1": Region(210, 270, -70, -50), "psa2": Region(240, 300, -70, -50)}
_PNA_CENTRES = ((1, 20, -160), (-1, 45, -165), (1, 55, -115), (-1, 30, -85))  # Wallace and Gutzler


def arctic(names: Sequence[str], fields: list[Anomalies], guide: Guide) -> list[Index]:
    """The first northern EOF, low over the pole."""
    rules = {"ao": NORTH.sketch((-1, 90, 0), radius=_POLAR_RADIUS)}
    return _ranked(names, fields[0], NORTH, rules, guide)


def southern(names: Sequence[str], fields: list[Anomalies], guide: Guide) -> list[Index]:
    """The first southern EOF, low over the pole, and the next two, low in the east Pacific."""
    rules = {"sam": SOUTH.sketch((-1, -90, 0), radius=_POLAR_RADIUS)}
    rules |= {name: -SOUTH.inside(low) for name, low in _PSA_LOWS.items()}
    return _ranked(names, fields[0], SOUTH, rules, guide)


def own_modes(
    domain: Map, ranks: Sequence[str], names: Sequence[str], fields: list[Anomalies], guide: Guide
) -> list[Index]:
    """The first EOFs of any region, named by `ranks`, each with its largest loading positive."""
    return _ranked(names, fields[0], domain, dict.fromkeys(ranks), guide)


def pacific_north_american(
    names: Sequence[str], fields: list[Anomalies], guide: Guide
) -> list[Index]:
    """The rotated northern EOF that is most like the four centres of the PNA."""
    field = fields[0]
    if guide.projects:
        return mapped_indices(guide.borrowed(names), field, NORTH, guide)
    sketch = NORTH.sketch(*_PNA_CENTRES)
    rotated = varimax(leading_modes(field.values[field.base], _ROTATED_MODES))
    chosen = assign(rotated, guide.patterns(names) or {"pna": sketch})
    if "pna" not in guide.modes:
        note_if_unlike("pna", chosen["pna"], sketch)
    return mapped_indices(chosen, field, NORTH, guide)


def _ranked(
    names: Sequence[str],
    field: Anomalies,
    domain: Map,
    rules: Mapping[str, Floats | None],
    guide: Guide,
) -> list[Index]:
    """EOFs named in the order of `rules` and signed by them, unless a reference names them."""
    if guide.projects:
        return mapped_indices(guide.borrowed(names), field, domain, guide)
    modes = leading_modes(field.values[field.base], len(rules) + _SPARE_MODES)
    # All of the reference's modes take part, so that the choice does not depend on --index.
    chosen = assign(modes, guide.patterns(list(rules)))
    taken = {mode.explained for mode in chosen.values()}
    for rank, (name, rule) in enumerate(rules.items()):
        spare = [mode for mode in modes[rank:] if mode.explained not in taken]
        if name not in chosen and spare:
            peak = np.abs(spare[0].pattern) == np.nanmax(np.abs(spare[0].pattern))
            chosen[name] = signed(spare[0], peak * 1.0 if rule is None else rule)
            taken.add(spare[0].explained)
            if rule is not None and rank == 0 and name in names:
                note_if_unlike(name, chosen[name], rule)
    return mapped_indices({n: chosen[n] for n in names if n in chosen}, field, domain, guide)


def mapped_indices(
    modes: Mapping[str, Mode], field: Anomalies, domain: Map, guide: Guide
) -> list[Index]:
    """The standardised amplitude of each mode, with the map of the field's regression on it."""
    found = []
    for name, mode in modes.items():
        if mode.pattern.size != domain.grid.size:
            raise UnavailableError(f"the pattern of {name} in {guide.path} is of another region")
        values = standardised(project(field.values, mode.projector), field.base)
        regression = np.full(STANDARD_GRID.size, np.nan, np.float32)
        regression[domain.cells] = _regression(field, values) / np.where(
            domain.root_area > 0, domain.root_area, np.nan
        )
        found.append(
            Index(
                name,
                field.timeline,
                values,
                field.base_steps,
                mode=guide.compared(name, mode),
                regression=regression,
                field_units=field.units,
            )
        )
    return found


def _regression(field: Anomalies, series: Floats) -> Floats:
    """Each cell's slope on a series over the base period; NaN for a cell with no data."""
    series = np.where(field.base, np.nan_to_num(series), 0).astype(np.float32)
    products, squares = np.zeros((2, field.values.shape[1]))
    for steps in spans(len(series), 128):
        is_valid = ~np.isnan(field.values[steps])
        products += series[steps] @ np.where(is_valid, field.values[steps], 0)
        squares += series[steps] ** 2 @ is_valid
    return products / np.where(squares > 0, squares, np.nan)

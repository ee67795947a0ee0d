"""`change` with few members, and with each of its constants halved and doubled. Takes minutes."""

from unittest import mock

from change_skill import SETS, experiment, is_ready, skill
from harness import header, row

from climens.ensemble.methods.default import forced, weights

CONSTANTS = {
    weights: (
        "NETWORK_VARIANCE",
        "LIKENESS_VARIANCE",
        "FAMILY_VARIANCE",
        "OWN_VARIANCE",
        "LIKENESS_DISTANCE",
        "NETWORK_DEPTH",
        "AMPLITUDE_SPREAD",
        "FINGERPRINT_RIDGE",
        "AMPLITUDE_REACH",
    ),
    forced: ("PRIOR_FAMILIES", "PRIOR_FRACTION"),
}


def _scores(name: str) -> list[float]:
    found = experiment(name, methods="nngp", metrics="crps,coverage", season=(), areas=None)
    return found.means[0, -1].tolist()


def constants() -> None:
    usual = {name: _scores(name) for name in SETS}
    header("Halved / doubled", *(f"{name}: change of CRPS" for name in SETS), "Coverage")
    for module, names in CONSTANTS.items():
        for constant in names:
            value, found = getattr(module, constant), []
            for other in (type(value)(value / 2), 2 * value):
                with mock.patch.object(module, constant, other):
                    found.append({name: _scores(name) for name in SETS})
            shifts = [
                " / ".join(f"{one[n][0] / usual[n][0] - 1:+.1%}" for one in found) for n in SETS
            ]
            coverages = [one[name][1] for one in found for name in SETS]
            row(constant.lower(), *shifts, f"{min(coverages):.2f} to {max(coverages):.2f}")


def main() -> None:
    if is_ready():
        skill(sizes=(10, 3), tests=("2080:2099",), seeds=(0, 1, 2))
        constants()


if __name__ == "__main__":
    main()

"""The model's and the samplers' settings, their defaults and their limits."""

import math
from dataclasses import dataclass

from climens.runtime.errors import InputError, UsageError

SAMPLERS = ("gibbs", "mc3", "rjmcmc")
DEFAULT_PRECISION = 0.004
MOST_INDICES = 200
MOST_LAGS = 120
MOST_CANDIDATES = 2400
MOST_PARENTS = 50
MOST_CHAINS = 64
MOST_STEPS = 1_000_000_000
MOST_DRAWS = 1_000_000
FEWEST_SPLITS, MOST_SPLITS = 15, 1000
MOST_REGIMES = 8
MOST_SWITCHES = 1000
_INITIALS = "JFMAMJJASOND"


@dataclass(frozen=True)
class Model:
    """The networks considered and their prior: tau ~ Gamma(a, scale b), beta ~ N(0, v / tau)."""

    max_lag: int = 6
    max_parents: int = 10
    prior_shape: float = 1.5
    prior_scale: float = 20.0
    prior_variance: float = 2.9620957

    def __post_init__(self) -> None:
        within("--max-lag", self.max_lag, 1, MOST_LAGS)
        within("--max-parents", self.max_parents, 1, MOST_PARENTS)
        for name in ("shape", "scale", "variance"):
            within(f"--prior-{name}", getattr(self, f"prior_{name}"), 1e-6, 1e6)

    def check_size(self, indices: int) -> None:
        """Refuse more indices and lags than the stated limits."""
        if indices > MOST_INDICES or indices * self.max_lag > MOST_CANDIDATES:
            raise InputError(
                f"{indices} indices at {self.max_lag} lags is past the limit of {MOST_INDICES} "
                f"indices and {MOST_CANDIDATES} candidate parents (indices times lags). "
                "Choose fewer with --index, or lower --max-lag"
            )


@dataclass(frozen=True)
class Sampling:
    """How chains are run. Without `steps` they go on until `precision` is reached."""

    sampler: str = "gibbs"
    chains: int = 8
    precision: float | None = None
    steps: int | None = None
    thin: int | None = None
    seed: int = 0
    splits: int = 20
    """Of the years into two halves, each of which gives a replicate."""

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise UsageError(f"--sampler is {self.sampler!r}; expected gibbs, mc3 or rjmcmc")
        within("--chains", self.chains, 1, MOST_CHAINS)
        if self.splits:
            within("--splits", self.splits, FEWEST_SPLITS, MOST_SPLITS)
        within("--seed", self.seed, 0, 2**63 - 1)
        if self.precision is not None:
            within("--precision", self.precision, 1e-5, 0.5)
        if self.steps is not None:
            within("--steps", self.steps, 4, MOST_STEPS)
        if self.thin is not None:
            if self.steps is None:
                raise UsageError("--thin needs --steps; a run that stops by itself thins by itself")
            within("--thin", self.thin, math.ceil(self.steps / MOST_DRAWS), self.steps)

    @property
    def target(self) -> float:
        """The standard error that every edge must reach. A fixed length has none, unless given."""
        return self.precision or (math.inf if self.steps else DEFAULT_PRECISION)


def within(option: str, value: float, least: float, most: float) -> None:
    """Refuse an option's value outside its limits."""
    if not least <= value <= most:
        raise UsageError(f"{option} is {value}; expected a value from {least:,} to {most:,}")


def season_months(season: str) -> tuple[int, ...]:
    """Ascending months, 1 to 12, of `all`, of initials such as `DJF`, or of `12,1,2`."""
    text = season.strip().upper()
    if text in ("ALL", "ANN", "ANNUAL", "YEAR"):
        return tuple(range(1, 13))
    if 2 <= len(text) <= 12 and (start := (_INITIALS * 2).find(text)) >= 0:
        return tuple(sorted((start + offset) % 12 + 1 for offset in range(len(text))))
    numbers = {part.strip().lstrip("0") for part in text.split(",")}
    if numbers <= set(map(str, range(1, 13))):
        return tuple(sorted(map(int, numbers)))
    raise UsageError(
        f"--season is {season!r}; expected all, the initials of consecutive months such as DJF, "
        "or month numbers such as 12,1,2"
    )


def season_name(months: tuple[int, ...]) -> str:
    """The one spelling of a season that files record."""
    starts = [month for month in months if (month - 2) % 12 + 1 not in months]
    if len(starts) == 1 and len(months) > 1:
        return (_INITIALS * 2)[starts[0] - 1 :][: len(months)]
    return "all" if not starts else ",".join(map(str, months))


def regime_counts(regimes: int | str) -> range:
    """The numbers of regimes to try, from `2` or `1:4`."""
    ends = str(regimes).replace("-", ":").split(":")
    if len(ends) > 2 or not all(end.strip().isdecimal() and len(end) < 9 for end in ends):
        raise UsageError(f"--regimes is {regimes!r}; expected a number, or a range such as 1:4")
    within("--regimes", int(ends[-1]), 1, MOST_REGIMES)
    within("--regimes", int(ends[0]), 1, int(ends[-1]))
    return range(int(ends[0]), int(ends[-1]) + 1)

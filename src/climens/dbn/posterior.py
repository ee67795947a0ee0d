"""The posterior file: what it holds, writing it, and reading it back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.cf.axes import read_stamps
from climens.cf.steps import step_keys
from climens.cf.timeline import Timeline
from climens.dbn.settings import Model
from climens.fields.inputs import Input, resolve_one
from climens.outputs.coordinates import write_time
from climens.outputs.destination import Destination
from climens.outputs.output import Output
from climens.storage.dataset import read_labels, read_numbers
from climens.storage.sources import Source
from climens.storage.stored import open_stored

Floats = NDArray[np.float64]

_HDI = "of the 95% highest-density interval"
EDGE_VARIABLES = {
    "edge_probability": "posterior probability of the edge from parent to child",
    "edge_probability_error": "Monte Carlo standard error of the edge probability",
    "edge_r_hat": "split R-hat of the edge's indicator",
    "coefficient_mean": "model-averaged mean of the coefficient, zero where the edge is absent",
    "coefficient_hdi_lower": f"lower end {_HDI} of the model-averaged coefficient",
    "coefficient_hdi_upper": f"upper end {_HDI} of the model-averaged coefficient",
    "map_edge": "1 if the edge is in the most probable graph, else 0",
    "map_coefficient": "mean of the coefficient in the most probable graph",
    "map_coefficient_hdi_lower": f"lower end {_HDI} in the most probable graph",
    "map_coefficient_hdi_upper": f"upper end {_HDI} in the most probable graph",
}
NOISE_VARIABLES = {
    "full_coefficient": "coefficient in the regression on all indices and lags",
    "full_coefficient_error": "standard error of the coefficient in that regression",
    "replicate_probability": "edge probability in the replicate made from a half of the years",
    "replicate_coefficient": "model-averaged coefficient in the same replicate",
}
"""Variables of edges that format 1 lacks, as does a run with no splits."""
CHILD_VARIABLES = {
    "intercept": "model-averaged mean of the intercept",
    "map_intercept": "mean of the intercept in the most probable graph",
    "map_log_marginal_likelihood": "log marginal likelihood of the most probable parent set",
    "acceptance_rate": "share of moves that changed the parent set",
    "r_hat": "largest split R-hat among the edges and the log marginal likelihood",
    "effective_sample_size": "least effective sample size among the same",
    "chi_squared_p_value": "p-value of the chi-squared test of homogeneity between chains",
    "kolmogorov_smirnov_p_value": "p-value of the Kolmogorov-Smirnov test between chains",
    "steps": "steps of each chain after burn-in",
    "thin": "steps between kept draws",
    "temperatures": "tempered copies in each chain, itself included",
}
_MEANINGS = EDGE_VARIABLES | CHILD_VARIABLES | NOISE_VARIABLES
_TYPES: dict[str, type] = {
    "map_edge": np.int8,
    "steps": np.int32,
    "thin": np.int32,
    "temperatures": np.int8,
}
_TYPES |= {"replicate_probability": np.float32, "replicate_coefficient": np.float32}
LIKELY = 0.5


@dataclass(frozen=True)
class Posterior:
    """A posterior file.

    Each of `variables` is (regime, child, parent, lag) or (regime, child), with a regime axis even
    if the file has none; replicates go on with (split, half).

    `timeline` holds the rows used, and `regime_weight` is (regime, row).
    `criterion` is the description length of each number of regimes tried, if any was.
    `settings` holds `season`, `step`, `preprocessing` and the sampler's settings.
    """

    path: Source
    names: tuple[str, ...]
    model: Model
    settings: dict[str, Any]
    variables: dict[str, Floats]
    timeline: Timeline
    regime_weight: Floats
    criterion: dict[int, float]
    patterns: dict[str, Floats]

    @property
    def regimes(self) -> int:
        """How many networks there are."""
        return len(self.regime_weight)

    @property
    def splits(self) -> int:
        """How many pairs of replicates there are."""
        replicates = self.variables.get("replicate_probability")
        return 0 if replicates is None else replicates.shape[-2]

    def edges(self, least: float = LIKELY) -> list[dict[str, Any]]:
        """A record for each edge more probable than `least`. Regimes count from 1."""
        columns = {
            "probability": "edge_probability",
            "error": "edge_probability_error",
            "coefficient": "coefficient_mean",
            "hdi_lower": "coefficient_hdi_lower",
            "hdi_upper": "coefficient_hdi_upper",
        }
        return [
            {"dataset": self.path.stem, "regime": regime + 1, "child": self.names[child]}
            | {"parent": self.names[parent], "lag": lag + 1}
            | {k: float(self.variables[v][regime, child, parent, lag]) for k, v in columns.items()}
            | {"in_map": bool(self.variables["map_edge"][regime, child, parent, lag])}
            for regime, child, parent, lag in np.argwhere(
                self.variables["edge_probability"] > least
            ).tolist()
        ]


SETTINGS = ("season", "step", "preprocessing", "sampler", "chains", "precision", "seed", "switches")


def stack_summaries(summaries: Sequence[Sequence[dict[str, Floats]]]) -> dict[str, Floats]:
    """`Posterior.variables` from the summary of each regime and child."""
    regimes, children = len(summaries), len(summaries[0])
    variables = {}
    for name in summaries[0][0]:
        values = np.array([[child[name] for child in network] for network in summaries])
        edges = () if name in CHILD_VARIABLES else (children, -1, *values.shape[3:])
        variables[name] = values.reshape(regimes, children, *edges)
    return variables


def write_posterior(posterior: Posterior, destination: Destination) -> None:
    """Write the file. One network has no regime dimension."""
    names, lead = posterior.names, ("regime",) if posterior.regimes > 1 else ()
    with destination.create("posterior", "Posterior of a dynamic Bayesian network") as out:
        rows = np.int32(len(posterior.timeline))
        out.set_attributes(**asdict(posterior.model), **posterior.settings, rows=rows)
        out.add("child_name", ("child",), names, long_name="index that is predicted")
        out.add("parent_name", ("parent",), names, long_name="index that predicts")
        lags = np.arange(1, posterior.model.max_lag + 1, dtype=np.int32)
        step = posterior.settings["step"]
        out.add("lag", ("lag",), lags, long_name=f"lag in {step} steps", units="1")
        write_time(out, posterior.timeline)
        out.set_attributes("time", long_name="time of each row used")
        for name, values in posterior.variables.items():
            dims = ("child", "parent", "lag", "split", "half")[: values.ndim - 1]
            out.add(
                name,
                (*lead, *dims),
                (values if lead else values[0]).astype(_TYPES.get(name, np.float64)),
                long_name=_MEANINGS[name],
                units="1",
                coordinates="child_name parent_name" if "parent" in dims else "child_name",
            )
        if posterior.criterion:
            _write_regimes(out, posterior)
        for number, (name, pattern) in enumerate(posterior.patterns.items(), 1):
            meaning = f"loading pattern of {name} on the standard grid"
            dims = (f"pattern_{number}_point",)
            out.add(f"pattern_{number}", dims, pattern, long_name=meaning, units="1", index=name)


def _write_regimes(out: Output, posterior: Posterior) -> None:
    numbers = np.arange(1, posterior.regimes + 1, dtype=np.int32)
    counts = np.array(list(posterior.criterion), np.int32)
    lengths = list(posterior.criterion.values())
    for name, dims, values, meaning in (
        ("regime", ("regime",), numbers, "regime, numbered by first appearance"),
        ("regime_weight", ("regime", "time"), posterior.regime_weight, "weight of the regime"),
        ("regime_count", ("regime_count",), counts, "number of regimes tried"),
        ("description_length", ("regime_count",), lengths, "criterion in nats; least is chosen"),
    ):
        out.add(name, dims, values, long_name=meaning, units="1")


def read_posterior(source: Input) -> Posterior:
    """Read a file that `dbn-sample` wrote. Any other file is refused."""
    path = resolve_one(source, None, "posterior")
    with open_stored(path, "posterior") as dataset:
        timeline = step_keys([read_stamps(path, dataset, dataset["time"])])[0]
        weight, criterion = np.ones((1, len(timeline))), {}
        if "regime_weight" in dataset.variables:
            weight = read_numbers(dataset["regime_weight"])
            lengths = read_numbers(dataset["description_length"]).tolist()
            criterion = dict(zip(dataset["regime_count"][:].tolist(), lengths, strict=True))
        lead = ... if len(weight) > 1 else np.newaxis
        stated = {k: np.asarray(v).tolist() for k, v in dataset.attrs.items()}
        return Posterior(
            path=path,
            names=read_labels(dataset["child_name"]),
            model=Model(**{one.name: dataset.attrs[one.name].item() for one in fields(Model)}),
            settings={name: stated.get(name) for name in SETTINGS},
            variables={
                name: read_numbers(dataset[name])[lead]
                for name in _MEANINGS
                if name in dataset.variables or name not in NOISE_VARIABLES
            },
            timeline=timeline,
            regime_weight=weight,
            criterion=criterion,
            patterns={
                variable.attrs["index"]: read_numbers(variable)
                for name, variable in dataset.variables.items()
                if name.startswith("pattern_")
            },
        )

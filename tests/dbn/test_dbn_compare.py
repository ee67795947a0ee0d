"""Distances, ranks, and posteriors that must not be compared."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.networks import FIRST, SECOND, stationary, write_table

from climens.dbn.compare import dbn_compare
from climens.dbn.posterior import write_posterior
from climens.dbn.ranking import read_ranking
from climens.dbn.sample import dbn_sample
from climens.outputs.destination import plan_output
from climens.runtime.errors import InputError, UsageError
from climens.runtime.job import Job

NAMES = ["MEI", "DMI", "NAO+", "SAM"]


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder = tmp_path_factory.mktemp("posteriors")

    def posterior(name, values, names=NAMES, **keywords):
        table = write_table(folder / f"{name}.csv", values, names)
        keywords = {"max_lag": 2, "overwrite": True} | keywords
        return dbn_sample(table, output=folder / f"{name}.nc", **keywords)[0]

    return posterior


@pytest.fixture(scope="module")
def base(make):
    return make("base", stationary())


def found(ranking, key="value"):
    return {(r["dataset"], r["region"], r["metric"]): r[key] for r in ranking.records()}


def test_distances_of_each_block(make, base):
    other = make("other", stationary(SECOND))
    groups = {"a": "mei,sam", "b": ["nao_plus"]}
    ranking = dbn_compare(other.path, reference=base.path, group=groups)
    p, q = (one.variables["edge_probability"][0] for one in (base, other))
    blocks = {
        "all": [(c, a) for c in range(4) for a in range(4)],
        "tropical": [(0, 0), (0, 1), (1, 0), (1, 1)],
        "nh": [(2, 2)],
        "sh": [(3, 3)],
        "a": [(0, 0), (0, 3), (3, 0), (3, 3)],
        "b": [(2, 2)],
        "nh-tropical": [(2, 0), (2, 1), (0, 2), (1, 2)],
        "sh-tropical": [(3, 0), (3, 1), (0, 3), (1, 3)],
        "a-b": [(2, 0), (2, 3), (0, 2), (3, 2)],
    }
    assert ranking.regions == tuple(blocks)
    for region, cells in blocks.items():
        edges = [pair for cell in cells for pair in zip(p[cell], q[cell], strict=True)]
        moved = [
            stats.wasserstein_distance([1, 0], [1, 0], [a, 1 - a], [b, 1 - b]) for a, b in edges
        ]
        lost = [stats.entropy([a, 1 - a], [b, 1 - b]) for a, b in np.clip(edges, 0.001, 0.999)]
        assert found(ranking)["other", region, "wasserstein"] == pytest.approx(np.mean(moved))
        assert found(ranking)["other", region, "kl"] == pytest.approx(np.mean(lost))


def test_order_case_and_spelling_of_indices_do_not_matter(make, base):
    other = make("turned", stationary()[:, ::-1], ["sam", "nao_plus", "IOD", "mei"])
    ranking = dbn_compare(other.path, reference=base.path)
    assert ranking.variables["value"].max() < 0.005
    assert (ranking.variables["lower"][0, 0] == 0).all()


def test_intervals_ties_and_the_file(make, base, tmp_path, assert_cf):
    twins = [make(f"twin{seed}", stationary(seed=1), seed=seed).path for seed in range(4)]
    far = make("far", stationary(SECOND)).path
    output = tmp_path / "ranking.nc"
    ranking = dbn_compare([far, base.path, *twins], reference=base.path, output=output)
    at = {name: values[:, 0, 0].tolist() for name, values in ranking.variables.items()}
    assert at["rank"][:2] == [6, 1]
    assert sorted(at["rank"][2:]) == [2, 3, 4, 5]
    assert at["rank_best"][0] == 6
    assert max(at["rank_best"][2:]) <= 2
    assert at["rank_worst"][2:] == [5] * 4
    assert at["value"][1] == at["lower"][1] == at["upper"][1] == 0
    assert max(at["lower"][2:]) < at["floor"][0] < at["lower"][0]
    assert [r["above_floor"] for r in ranking.records()[:6]] == [False] * 5 + [True]
    np.testing.assert_equal(vars(read_ranking(output)), vars(ranking))
    assert_cf(output)
    assert_cf(base.path)
    written = output.stat().st_mtime_ns
    dbn_compare([far, base.path, *twins], reference=base.path, output=output, update=True)
    assert output.stat().st_mtime_ns == written


def test_runs_of_a_model_are_pooled(make, base):
    paths = [make(f"A-1_historical_r{n}i1p1f1", stationary(seed=n)).path for n in (1, 2, 3)]
    paths.append(make("B_r1i1p1", stationary(SECOND)).path)
    apart = dbn_compare(paths, reference=base.path).variables["value"]
    pooled = dbn_compare(paths, reference=base.path, pool=True)
    assert pooled.datasets == ("A-1", "B")
    np.testing.assert_allclose(pooled.variables["value"], [apart[:3].mean(axis=0), apart[3]])
    np.testing.assert_allclose(pooled.variables["spread"][0], apart[:3].std(axis=0, ddof=1))
    assert np.isnan(pooled.variables["spread"][1]).all()


def test_one_run_is_not_pooled_with_itself(make, base):
    paths = [make(f"C_r{n}i1p1f1", stationary(seed=4), seed=n).path for n in (1, 2)]
    with pytest.raises(InputError, match="C_r2i1p1f1 was sampled from the same series as C_r1"):
        dbn_compare(paths, reference=base.path, pool=True)


def test_listed_edges(make, base):
    changed = FIRST | {(1, 0, 1): -0.7, (3, 2, 2): 0.6}
    ranking = dbn_compare(make("changed", stationary(changed)).path, reference=base.path, edges=1)
    listed = [edge for edge in ranking.edges if (edge.region, edge.metric) == ("all", "kl")]
    assert [(edge.parent, edge.lag, edge.child, edge.opposite_sign) for edge in listed] == [
        ("NAO+", 2, "SAM", False),
        ("MEI", 1, "DMI", True),
    ]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"index": "MEI,DMI,SAM"}, r"lacks NAO\+.*--index MEI,DMI,SAM"),
        ({"max_lag": 3}, "with --max-lag 2"),
        ({"max_parents": 3}, "with --max-parents 10"),
        ({"season": "DJF"}, "DJF, not all.*with --season all"),
        ({"prior_variance": 1}, "with --prior-variance 2.96"),
        ({"period": "1900:1930"}, "370 rows.*not 598 rows.*--period"),
    ],
)
def test_different_settings_are_refused(make, base, settings, remedy):
    with pytest.raises(InputError, match=f"odd.nc cannot be compared.*{remedy}"):
        dbn_compare(make("odd", stationary(), **settings).path, reference=base.path)


def test_wrong_files_and_options_are_refused(base, tmp_path):
    dbn_compare(base.path, reference=base.path, output=tmp_path / "ranking.nc")
    with pytest.raises(InputError, match="ranking file; expected a posterior"):
        dbn_compare(tmp_path / "ranking.nc", reference=base.path)
    with pytest.raises(InputError, match="posterior file; expected index series"):
        dbn_sample(base.path, output=tmp_path / "p.nc")
    for settings in ({"metrics": "mse"}, {"group": {"x": "ao"}}, {"group": {"all": "mei"}}):
        with pytest.raises(UsageError):
            dbn_compare(base.path, reference=base.path, **settings)


ONE, TWO, NOISE = np.random.default_rng(0).standard_normal((3, 200))


@pytest.mark.parametrize(
    ("patterns", "fault"),
    [
        ((np.where(NOISE > 1, np.nan, 2 * ONE + NOISE), TWO), None),
        ((-ONE, TWO), "mei has the opposite sign"),
        ((TWO, -ONE), "mei is swapped with sam"),
        ((ONE, NOISE), "sam has a pattern correlation of"),
    ],
)
def test_patterns_must_match(base, tmp_path, patterns, fault):
    for name, pair in (("ours", (ONE, TWO)), ("theirs", patterns)):
        posterior = replace(base, patterns=dict(zip(["MEI", "SAM"], pair, strict=True)))
        write_posterior(posterior, plan_output(tmp_path / f"{name}.nc", Job({}), "test", {}, {}))
    if fault is None:
        assert dbn_compare(tmp_path / "theirs.nc", reference=tmp_path / "ours.nc").datasets
    else:
        with pytest.raises(InputError, match=f"{fault}.*climens indices --patterns"):
            dbn_compare(tmp_path / "theirs.nc", reference=tmp_path / "ours.nc")


def test_nnr1_is_near_jra55_and_ahead_of_shuffled_copies(data, tmp_path):
    tables = [data / f"teleconnections/{name}.csv" for name in ("jra55", "nnr1")]
    for table in tables[:]:
        values = np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(1, 14))
        names = table.read_text().partition("\n")[0].split(",")[1:]
        shuffled = np.random.default_rng(0).permutation(values)
        tables.append(write_table(tmp_path / f"shuffled_{table.name}", shuffled, names))
    base, *others = dbn_sample(tables, output=f"{tmp_path}/out/", raw=True, precision=0.02)
    ranking = dbn_compare([other.path for other in others], reference=base.path)
    assert found(ranking)["nnr1", "all", "wasserstein"] == pytest.approx(0.036, abs=0.002)
    assert (ranking.variables["rank_worst"][0, 0] == 1).all()


def test_runs_are_nearer_to_their_own_model(data, tmp_path):
    tables = sorted((data / "sst-indices").glob("*_r?i*.csv"))
    posteriors = dbn_sample(tables, output=tmp_path, precision=0.05, chains=2, splits=0)
    p = np.array([one.variables["edge_probability"].ravel() for one in posteriors])
    distance = np.abs(p[:, None] - p).mean(axis=-1)
    models = np.array([table.name.split("_")[0] for table in tables])
    for run, model in enumerate(models):
        own = (models == model) & (np.arange(len(models)) != run)
        assert not own.any() or distance[run, own].mean() < distance[run, models != model].mean()

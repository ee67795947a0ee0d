"""The default method as docs/default-method.md states it, with no code of the package.

Series are (years, 12, cells) on one grid, from the first training year, in whole decades. The
constants are spelled out, so that a change to the method must be made here too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

DAYS = np.array([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
SMOOTHED_YEARS = 2 * np.sqrt(np.pi) * 15


def line_and_rest(series):
    """The slope of each column of (years, cells), and the residuals from its line."""
    years = np.arange(len(series))
    slope, level = np.polyfit(years, series, 1)
    return slope, series - level - np.outer(years, slope)


def relu(x, y, depth=2):
    xx, yy, xy = x @ x, y @ y, x @ y
    for _ in range(depth):
        angle = np.arccos(np.clip(xy / np.sqrt(xx * yy), -1, 1))
        xy = np.sqrt(xx * yy) / np.pi * (np.sin(angle) + (np.pi - angle) * np.cos(angle))
    return xy


def garrote(x, variance):
    return x * np.maximum(1 - 9 * variance / np.maximum(x**2, 1e-300), 0)


@dataclass
class Oracle:
    runs: list
    models: list
    """Of each run."""
    obs: np.ndarray
    """The training years."""
    area: np.ndarray
    is_rain: bool = False

    def __post_init__(self):
        self.trained, self.area = len(self.obs), self.area / self.area.sum()
        self.names = sorted(set(self.models))
        self.climatology = self.obs.mean(axis=0)
        self.find_families()
        self.find_amplitudes()

    def of_cases(self, function):
        """A statistic of the training years: each model's mean over its runs, then the observed."""
        own = [function(run[: self.trained]) for run in self.runs]
        by_model = [
            [x for x, m in zip(own, self.models, strict=True) if m == name] for name in self.names
        ]
        return np.array([*(np.mean(values, axis=0) for values in by_model), function(self.obs)])

    def find_families(self):
        level = self.of_cases(lambda series: series.mean(axis=0))
        level = np.sqrt(level) if self.is_rain else level
        cycle = level - level.mean(axis=1, keepdims=True)
        variance = cycle[:-1].var(axis=0).mean(axis=0)
        d = np.array([[((a - b) ** 2 / variance).sum(0) @ self.area for a in cycle] for b in cycle])
        self.distance = d / np.median(squareform(d[:-1, :-1]))
        words = [name.split("-")[0] for name in self.names]
        standardised = (cycle[:-1] - cycle[:-1].mean(axis=0)) * np.sqrt(self.area / variance)
        spectrum = np.linalg.svd(standardised.reshape(len(words), -1), compute_uv=False) ** 2
        related = 0.6 * min(1, spectrum.sum() ** 2 / (spectrum**2).sum() / 6)
        limit = np.array([[0.9 if a == b else related for a in words] for b in words])
        tree = linkage(squareform(self.distance[:-1, :-1] / limit), "average")
        self.family = dict(zip(self.names, fcluster(tree, 1, "distance"), strict=True))

    def find_amplitudes(self):
        def noise_of_trend(series):
            rest = line_and_rest(series.mean(axis=1))[1]
            return rest.T @ rest / (self.trained - 2) / (self.trained * np.var(range(self.trained)))

        self.trend = self.of_cases(lambda series: line_and_rest(series.mean(axis=1))[0])
        *modelled, observed = self.of_cases(noise_of_trend)
        if self.is_rain:
            level = self.of_cases(lambda series: series.mean(axis=(0, 1)))
            factor = np.clip(level[:-1].mean(axis=0) / level, 1 / 3, 3)
            self.trend, observed = self.trend * factor, observed * np.outer(factor[-1], factor[-1])
        noise, self.pattern = np.mean(modelled, axis=0), self.trend[:-1].mean(axis=0)
        root = np.diag(np.sqrt(self.area))
        f = root @ np.linalg.inv(noise + 3 * np.diag(self.trend.var(axis=0))) @ root @ self.pattern
        f /= f @ self.pattern
        self.amplitude = self.trend @ f
        self.reliability = 0.04 / (0.04 + 1.5 * max(f @ noise @ f, f @ observed @ f))

    def covariance(self, i, j):
        scale = np.sqrt(self.area / self.trend.var(axis=0))
        zi, zj = ((self.trend[k] - self.amplitude[k] * self.pattern) * scale for k in (i, j))
        family = [*self.family.values(), "the real world"]
        likeness = np.exp(-self.distance[i, j] / 0.45)
        return 0.3 * relu(zi, zj) + likeness + 0.15 * (family[i] == family[j]) + 0.25 * (i == j)

    def weights(self, used, case=-1):
        """Of each of the `used` runs, from the bordered system of universal kriging."""
        case %= len(self.names) + 1
        models = sorted({self.names.index(self.models[run]) for run in used})
        known = self.amplitude[models]
        capped = np.clip(self.amplitude, min(0.6, *known), max(1.4, *known))
        h = 1 + self.reliability * (capped - 1)
        system = [[*(self.covariance(i, j) for j in models), h[i]] for i in models]
        side = [*(self.covariance(i, case) for i in models), h[case]]
        solved = np.linalg.solve([*system, [*h[models], 0]], side)
        of_model = {
            self.names[model]: weight for model, weight in zip(models, solved[:-1], strict=True)
        }
        own = [self.models[run] for run in used]
        return {
            run: of_model[model] / own.count(model) for run, model in zip(used, own, strict=True)
        }

    @property
    def knots(self):
        return np.arange(0, max(map(len, self.runs)), 10) + 4.5

    def lasting(self, year):
        return [k for k, run in enumerate(self.runs) if len(run) > year]

    def smoothed(self, run, knot):
        """(12, cells): local linear regression of the decades' means, less the climatology."""
        return self.smooth(self.runs[run] - self.runs[run][: self.trained].mean(axis=0), knot)

    def independence(self, run, knot):
        is_later = np.arange(len(self.runs[run])) >= self.trained
        return self.smooth(np.repeat(is_later[:, None], 12, axis=1), knot)

    def smooth(self, series, knot):
        decades = series.reshape(-1, 10, series[0].size).mean(axis=1)
        lag = self.knots[: len(decades)] - knot
        line = np.polyfit(lag, decades, 1, w=np.exp(-0.25 * (lag / 15) ** 2))
        return line[1].reshape(12, -1)

    def between_knots(self, function, year, beyond=True):
        k = int(np.clip((year - 4.5) // 10, 0, len(self.knots) - 2))
        share = (year - self.knots[k]) / 10
        share = share if beyond else np.clip(share, 0, 1)
        return (1 - share) * function(self.knots[k]) + share * function(self.knots[k + 1])

    def as_observed(self, run, change, independence):
        if not self.is_rain:
            return change
        past = self.runs[run][: self.trained]
        modelled, error = past.mean(axis=0), (past[::2].mean(axis=0) - past[1::2].mean(axis=0)) / 2
        bias = (error / modelled) ** 2 * (self.climatology < 3 * modelled)
        change = change - independence * bias * (modelled + change)
        ratio = self.climatology / modelled
        return np.where(
            change < 0, np.maximum(change, -modelled) * ratio, change * ratio.clip(0, 3)
        )

    def predict(self, changes, case=-1):
        weights = self.weights(list(changes), case)
        return sum(weight * changes[run] for run, weight in weights.items())

    def error_scale(self, changes, best, weather):
        """The squared scale and the freedom, from the runs' changes of any one figure."""
        by_family = {}
        for run, change in changes.items():
            model = self.models[run]
            unrelated = {
                other: value
                for other, value in changes.items()
                if self.family[self.models[other]] != self.family[model]
            }
            error = change - self.predict(unrelated, self.names.index(model))
            by_family.setdefault(self.family[model], {}).setdefault(model, []).append(error**2)
        squares = [
            np.mean([np.mean(runs, axis=0) for runs in models.values()], axis=0)
            for models in by_family.values()
        ]
        count = len(squares)
        share = (1 / SMOOTHED_YEARS + 1 / self.trained) * (1 + 1 / count) * (1 + self.is_rain)
        prior = (0.25 * best) ** 2 + share * weather
        return ((count - 1) * np.mean(squares, axis=0) + 2 * prior) / (count + 1), count + 1

    def shared(self):
        """(years, 12, cells)"""
        years = max(map(len, self.runs))
        departures, variances = {}, {}
        for run, series in enumerate(self.runs):
            level = series[: self.trained].mean(axis=(0, 1))
            smooth = {knot: self.smoothed(run, knot).mean(axis=0) for knot in self.knots}
            rest = [
                annual - level - self.between_knots(smooth.get, year)
                for year, annual in enumerate(series.mean(axis=1))
            ]
            factor = np.minimum(self.climatology.mean(axis=0) / level, 3) if self.is_rain else 1
            departures[run] = np.array(rest) * factor
            variances[run] = (departures[run][: self.trained] ** 2).sum(0) / (self.trained - 2)
        mean, noise = np.zeros((2, years, self.area.size))
        weights = {tuple(self.lasting(year)): None for year in range(years)}
        weights = {used: self.weights(used) for used in weights}
        for year in range(years):
            own = weights[tuple(self.lasting(year))]
            for run, weight in own.items():
                model = sum(w for other, w in own.items() if self.models[other] == self.models[run])
                mean[year] += weight * departures[run][year]
                noise[year] += weight * model * variances[run]
        running = [mean[max(0, year - 4) : year + 5].sum(axis=0) / 9 for year in range(years)]
        slow = garrote(np.array(running), noise / 9)
        profile = (
            self.climatology / self.climatology.mean(axis=0) if self.is_rain else np.ones((12, 1))
        )
        return (slow + garrote(mean - slow, noise))[:, None] * profile

    def monthly_weather(self):
        """The variance (12, cells) about each decade's mean and a common slope, and its freedom."""
        year = np.arange(self.trained)
        design = np.column_stack([year // 10 == k for k in range(self.trained // 10)] + [year])
        squares = np.linalg.lstsq(design, self.obs.reshape(self.trained, -1))[1]
        freedom = self.trained - design.shape[1]
        return squares.reshape(12, -1) / freedom, freedom

    def growth(self, change, level):
        return np.clip(1 + change / level, 0.1, 4) if self.is_rain else 1

    def projection(self, years):
        """The mean and the standard deviation, (years, 12, cells)."""
        weather, freedom = self.monthly_weather()
        best, variance = {}, {}
        for knot in self.knots:
            changes = {
                run: self.as_observed(run, self.smoothed(run, knot), self.independence(run, knot))
                for run in self.lasting(knot)
            }
            best[knot] = self.predict(changes)
            scale, nu = self.error_scale(changes, best[knot], weather)
            variance[knot] = scale * (stats.t.ppf(0.95, nu) / stats.norm.ppf(0.95)) ** 2
            scatter = weather * freedom / (freedom - 2)
            variance[knot] += scatter * self.growth(best[knot], self.climatology)
        mean = [self.climatology + self.between_knots(best.get, year) for year in years]
        sd = np.sqrt([self.between_knots(variance.get, year, beyond=False) for year in years])
        return np.array(mean) + self.shared()[years], sd

    def change(self, years, baseline, months, cells):
        """The change, the ends of its 90% range, its agreement and the baseline's mean.

        They are of a season's mean over `years`, all projected, from `baseline` years, all
        observed. `cells` (cells, places) averages over space.
        """
        days = np.isin(range(12), months) * DAYS / DAYS[months].sum()

        def mean(field):
            return days @ field @ cells

        changes = {}
        for run in self.lasting(np.median(years)):
            smooth = {knot: self.smoothed(run, knot) for knot in self.knots}
            own = np.mean([self.between_knots(smooth.get, year) for year in years], axis=0)
            later = {knot: self.independence(run, knot) for knot in self.knots}
            share = np.mean([self.between_knots(later.get, year) for year in years], axis=0)
            changes[run] = mean(self.as_observed(run, own, share))
        forced = self.predict(changes) + mean(self.shared()[years].mean(axis=0))
        before = mean(self.obs[baseline].mean(axis=0))
        change = mean(self.climatology) + forced - before
        seasons = self.obs.copy()
        if months[0] > months[-1]:  # December belongs with the next January
            seasons = np.concatenate([seasons[1:, : months[0]], seasons[:-1, months[0] :]], axis=1)
        weather = line_and_rest(mean(seasons))[1].var(axis=0, ddof=2)
        scale, nu = self.error_scale(changes, forced, weather)
        scale += weather * self.growth(change, before) * (1 / len(years) - 1 / SMOOTHED_YEARS)
        low, high = stats.t.interval(0.9, nu, change, np.sqrt(scale))
        low = np.maximum(low, -before) if self.is_rain else low
        return change, low, high, stats.t.cdf(abs(change) / np.sqrt(scale), nu), before

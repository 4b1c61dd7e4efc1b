"""Like-for-like results, which are adjusted for strata that confound the subgroups' rates.

The part `pooled` is for one model, and `pooled-pairs` for the difference between two models.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairsect import meta_metric, tabulate
from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Subgroups
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired import ModelPair, score_change
from fairsect.inference.stratified_tests import heterogeneity, pooled_test
from fairsect.metrics.adjusted import Adjusted, TwoWayFit, adjust_for_strata
from fairsect.metrics.confusion_sums import Rates, rates_of
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.metrics.values import Values, mean_of
from statistical.coverage.paired import joint_chances
from statistical.coverage.promises import ErrorRate
from statistical.coverage.runner import Runner

# Clusters: people whose five rows lie in one stratum or in any, and sites that hold every subgroup.
CLUSTERS = ("people in one stratum", "people in many strata", "sites")
# Reading rows takes most of the time, so one table holds many samples as separate models.
_SAMPLES_IN_A_TABLE = 25
_PAIRS_IN_A_TABLE = 4
METAS = [
    meta_metric(name)
    for name in (
        *("max:one-vs-all", "mean:one-vs-all", "max:one-vs-mean", "mean:one-vs-mean:size"),
        *("mutual-information", "differential-fairness", "subgroup-fairness"),
    )
]
PAIRED_METAS = METAS[:4]


@dataclass(frozen=True)
class PooledScenario:
    """One model in strata that differ both in their rate and in their mix of subgroups."""

    strata: int
    people: int
    # Two subgroups have about the same size. The sizes of more subgroups span a factor of 100.
    subgroups: int
    # "fair", "gaps" (the same in each stratum) or "opposed"; "fair and rare" or "rare" (ratios).
    truth: str
    # "plain", "weights", "tied weights" (three times as heavy on the outcome), "means", or one of
    # CLUSTERS.
    kind: str = "plain"

    @property
    def mix(self) -> np.ndarray:
        """The probability of every cell, shaped (stratum, subgroup)."""
        sizes = np.geomspace(1, 100 if self.subgroups > 2 else 1.5, self.subgroups)
        association = np.outer(np.linspace(-1, 1, self.strata), np.linspace(-1, 1, self.subgroups))
        cells = sizes * np.exp(1.2 * association)
        return cells / cells.sum()

    @property
    def rates(self) -> np.ndarray:
        """The true rates, shaped (stratum, subgroup)."""
        level, effect = np.linspace(0, 1, self.strata)[:, None], np.linspace(-1, 1, self.subgroups)
        sign = np.where(np.arange(self.strata) % 3, 1, -1)[:, None]
        return {
            "fair": 0.15 + 0.7 * level + 0 * effect,
            "gaps": 0.15 + 0.7 * level + 0.1 * effect,
            "opposed": 0.25 + 0.5 * level + 0.15 * sign * effect,
            "fair and rare": 0.01 + 0.04 * level + 0 * effect,
            "rare": (0.01 + 0.04 * level) * 2**effect,
        }[self.truth]

    def samples(self, rng: np.random.Generator) -> Iterator[Adjusted]:
        """Yield the adjusted rates of independent samples, without end."""
        while True:
            if self.kind in CLUSTERS:
                yield from self._clustered(rng)
            else:
                yield adjust_for_strata(self._independent(rng))

    def _clustered(self, rng: np.random.Generator) -> Iterator[Adjusted]:
        """Yield samples in which rows of one cluster and subgroup have a correlation up to 0.5."""
        mix, rows = self.mix, 5 * self.people
        stratum, group = np.divmod(rng.choice(mix.size, self.people, p=mix.ravel()), self.subgroups)
        cluster = rng.integers(40, size=self.people) if self.kind == "sites" else range(self.people)
        stratum, group, cluster = (np.repeat(column, 5) for column in (stratum, group, cluster))
        if self.kind == "people in many strata":
            within = (mix / mix.sum(axis=0)).cumsum(axis=0)
            stratum = (rng.random(rows) > within[:-1, group]).sum(axis=0)
        shape = (_SAMPLES_IN_A_TABLE, rows)
        shared = rng.random((shape[0], self.people, self.subgroups))[:, cluster, group]
        uniform = np.where(rng.random(shape) < 0.5**0.5, shared, rng.random(shape))
        selected = uniform < self.rates[stratum, group]
        models = {f"m{n}": decision * 1 for n, decision in enumerate(selected)}
        table = tabulate(
            pd.DataFrame({"s": stratum, "g": group, "id": cluster} | models),
            sensitive="g",
            control="s",
            cluster="id",
            categorical="s",
            prediction=list(models),
        )
        by_stratum = list(rates_of(table, [SELECTION_RATE]))
        for raw in rates_of(table.roll_up(control=()), [SELECTION_RATE]):
            yield adjust_for_strata(
                [rates for rates in by_stratum if rates.model == raw.model], raw
            )

    def _independent(self, rng: np.random.Generator) -> list:
        """Draw independent rows, and return the rates or means of every stratum."""
        shape, mix = self.mix.shape, self.mix.ravel()
        cell = np.repeat(np.arange(mix.size), rng.multinomial(self.people, mix))
        probability, weights = self.rates.ravel()[cell], np.ones(self.people)
        if self.kind == "tied weights":
            probability = probability / (probability + 3 * (1 - probability))
        values = (rng.random(self.people) < probability) * 1.0
        if self.kind == "means":  # Skewed, and more spread out where they are higher.
            values = probability * rng.gamma(4, 1 / 4, self.people)
        elif self.kind != "plain":
            weights = rng.lognormal(0, 0.7, self.people)
            weights *= 1 + 2 * values * (self.kind == "tied weights")

        def sums(*columns: np.ndarray) -> np.ndarray:
            return np.stack(
                [np.bincount(cell, column, mix.size).reshape(shape) for column in columns]
            )

        measures = [weights**power for power in range(3)]
        keys = Subgroups(("g",), tuple((str(index),) for index in range(self.subgroups)))
        common = {"model": "m", "subgroups": keys, "min_size": 1, "reference": None}
        common |= {"weighted": "weights" in self.kind}
        if self.kind != "means":
            sides = [
                sums(*(measure * side for measure in measures)) for side in (values, 1 - values)
            ]
            by_stratum = np.stack(sides, axis=-1).swapaxes(0, 1)
            common |= {"metric": SELECTION_RATE, "outcomes": SELECTION_RATE.outcomes}
            return [
                Rates(**common, stratum={"s": s}, sums=stratum_sums)
                for s, stratum_sums in enumerate(by_stratum)
            ]
        common |= {"metric": mean_of("v"), "undefined": (None,) * self.subgroups}
        return [
            Values(
                **common,
                stratum={"s": index},
                sums=np.stack([stratum_sums[0]] * 3)[..., None],
                values=stratum_sums[1] / np.maximum(stratum_sums[0], 1),
                mean_moments=stratum_sums,
            )
            for index, stratum_sums in enumerate(sums(weights, values, values**2).swapaxes(0, 1))
        ]


def pooled_grid() -> list[PooledScenario]:
    """Return the scenarios. The sparsest has 600 people in 200 strata."""
    designs = [
        ([(5, 600), (30, 6000), (200, 600)], ("fair", "gaps", "rare"), ["plain"]),
        ([(30, 1200)], ("opposed", "fair and rare"), ["plain"]),
        ([(30, 1200)], ("fair and rare", "gaps"), ["tied weights"]),
        ([(100, 600)], ["fair"], ("weights", "means")),
        ([(5, 600)], ["gaps"], ["means"]),
        ([(12, 400)], ["fair"], CLUSTERS),
    ]
    return [
        PooledScenario(*size, subgroups, truth, kind)
        for sizes, truths, kinds in designs
        for size, subgroups, truth, kind in itertools.product(sizes, (2, 8), truths, kinds)
    ]


def pooled_outcomes(scenario: PooledScenario, replications: int, metas=METAS) -> dict[tuple, list]:
    """Return, sample by sample, whether an interval covers the truth or a test rejects.

    The keys are ("subgroup", index), ("score", meta-metric) and ("alarm", test). A sample adds
    nothing under a key that does not apply to it, such as a subgroup that it lacks. The truth is
    fairsect's two-way linear model fitted to the true rates, with the sample's mix of people.
    """
    rng, outcomes = np.random.default_rng(0), defaultdict(list)
    for seed, rates in zip(range(replications), scenario.samples(rng), strict=False):
        groups = [int(rates.subgroups.keys[index][0]) for index in rates.included]
        cells = np.ix_([int(rates.strata[s].stratum["s"]) for s in rates.fitted_strata], groups)
        fit = TwoWayFit(rates.fit.weights, scenario.rates[cells])
        true_rates = fit.overall + fit.effects
        evidence, clipped = Evidence(rates, seed=seed), Evidence(rates.within_span, seed=seed)
        sampling = evidence.sampling
        lows, highs = (ends[rates.included] for ends in sampling.subgroup_intervals(ALPHA))
        for group, low, high, true_rate in zip(groups, lows, highs, true_rates, strict=True):
            outcomes["subgroup", group].append(low <= true_rate <= high)
        for metric in metas:
            if rates.why_unscored(metric):
                continue
            scored = evidence if rates.for_meta_metrics([metric]) is rates else clipped
            shares = np.clip(true_rates, *scored.rates.span)[:, None]
            true_score = metric.evaluate(replace(rates.profile, shares=shares))
            low, high = scored.score_bounds(metric, scored.rates.score(metric)[0]).interval
            outcomes["score", metric.name].append(low - 1e-9 <= true_score <= high + 1e-9)
        if scenario.truth.startswith("fair"):
            if not sampling.why_no_exact_test(drawing=True):
                outcomes["alarm", "test"].append(pooled_test(sampling, seed)[1] <= ALPHA)
            outcomes["alarm", "finding"].append(
                sampling.subgroup_tests(seed, ALPHA).significant.any()
            )
        if scenario.truth not in ("rare", "opposed"):
            result = heterogeneity(sampling.cells, ALPHA)
            outcomes["alarm", "heterogeneity"].append(bool(result) and result.p_value <= ALPHA)
    return dict(outcomes)


def replicate_pooled(scenario: PooledScenario, replications: int, metas=METAS) -> dict:
    """Return the means of `pooled_outcomes`: coverages and false positive rates."""
    outcomes = pooled_outcomes(scenario, replications, metas)
    return {key: float(np.mean(values)) for key, values in outcomes.items()}


def run_pooled(runner: Runner) -> list[ErrorRate]:
    """Report the mean and the worst coverage and false positive rate, by kind of data."""
    results = runner.run(pooled_outcomes, pooled_grid())

    def shares_of(kind: str, measurement: str, name: str | None = None) -> dict:
        return {
            (scenario, key[1]): float(np.mean(values))
            for scenario, outcomes in results.items()
            for key, values in outcomes.items()
            if scenario.kind == kind and key[0] == measurement and name in (None, key[1])
        }

    for kind in dict.fromkeys(scenario.kind for scenario in results):
        print(f"\n{sum(scenario.kind == kind for scenario in results)} pooled scenarios: {kind}")
        for interval in ("subgroup", "score"):
            shares = shares_of(kind, interval)
            worst, mean = min(shares, key=shares.get), np.mean(list(shares.values()))
            print(f"Coverage of a {interval}: {mean:.1%}, at worst {shares[worst]:.1%} in {worst}")
        for test in ("test", "finding", "heterogeneity"):
            shares = shares_of(kind, "alarm", test)
            worst, mean = max(shares, key=shares.get), np.mean(list(shares.values()))
            print(f"False {test}: {mean:.1%}, at worst {shares[worst]:.1%} in {worst[0]}")

    error_rates = []
    for scenario, outcomes in results.items():
        for (measurement, name), values in outcomes.items():
            share, samples = float(np.mean(values)), len(values)
            if measurement == "alarm":
                error_rates.append(ErrorRate(f"false {name} in {scenario}", share, samples))
            else:
                description = f"{measurement} {name} in {scenario}"
                error_rates.append(ErrorRate.from_coverage(description, share, samples))
    return error_rates


@dataclass(frozen=True)
class PooledPairScenario:
    """A baseline and a new model that decide on the same rows, in confounded strata."""

    baseline: PooledScenario
    # The share by which the new model lowers the rate of every second subgroup.
    harm: float
    # A person's rows may lie in any strata. Half of the rows share one random draw.
    rows_a_person: int = 1

    def pairs(self, rng: np.random.Generator):
        """Yield model pairs, with both models' true subgroup effects and the subgroups' sizes.

        The true effects are fitted to the true rates, with this sample's mix of people.
        """
        mix, old = self.baseline.mix, self.baseline.rates
        new = old * (1 - self.harm * (np.arange(old.shape[1]) % 2 == 0))
        cumulative = joint_chances(new.ravel(), old.ravel(), 0.05).reshape(*old.shape, 4).cumsum(-1)
        people = self.baseline.people
        person = np.repeat(np.arange(people), self.rows_a_person)
        group = rng.choice(old.shape[1], people, p=mix.sum(axis=0))[person]
        stratum = (rng.random(len(person)) > (mix / mix.sum(0)).cumsum(0)[:-1, group]).sum(axis=0)
        columns = {"s": stratum, "g": group, "id": person}
        for n in range(_PAIRS_IN_A_TABLE):
            independent, shared = rng.random(len(person)), rng.random(people)[person]
            uniform = np.where(rng.random(len(person)) < 0.5, shared, independent)
            cell = (uniform[:, None] > cumulative[stratum, group, :3]).sum(axis=1)
            columns |= {f"new{n}": (cell < 2) * 1, f"old{n}": (cell % 2 == 0) * 1}
        table = tabulate(
            pd.DataFrame(columns),
            sensitive="g",
            control="s",
            categorical="s",
            cluster="id" if self.rows_a_person > 1 else None,
            prediction=list(columns)[3:],
        )
        by_stratum = list(rates_of(table, [SELECTION_RATE]))
        evidences = [
            Evidence(
                adjust_for_strata([rates for rates in by_stratum if rates.model == raw.model], raw)
            )
            for raw in rates_of(table.roll_up(control=()), [SELECTION_RATE])
        ]
        truths = [_least_squares(stratum, group, rates[stratum, group]) for rates in (new, old)]
        sizes = np.unique(group, return_counts=True)[1]
        for both in zip(evidences[::2], evidences[1::2], strict=True):
            if len(both[0].rates.included) == len(sizes):
                yield ModelPair.in_table(table, *both), truths, sizes


def _least_squares(stratum: np.ndarray, group: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the subgroups' effects, by least squares with fixed effects for the strata."""
    dummies = pd.get_dummies(group, dtype=float)
    within = dummies - dummies.groupby(stratum).transform("mean")
    return np.linalg.lstsq(within.to_numpy(), rates, rcond=1e-9)[0]


def pooled_pair_grid() -> list[PooledPairScenario]:
    designs = ((5, 600, 2), (5, 6000, 8), (60, 1800, 2), (60, 3000, 8))
    truths = (("fair", 0), ("fair", 0.15), ("gaps", 0.15), ("opposed", 0.15), ("rare", 0.3))
    plain = [
        PooledPairScenario(PooledScenario(*design, truth), harm)
        for design, (truth, harm) in itertools.product(designs, truths)
    ]
    repeated = (PooledScenario(12, 1500, subgroups, "gaps") for subgroups in (2, 8))
    return plain + [
        PooledPairScenario(baseline, harm, 5) for baseline in repeated for harm in (0, 0.15)
    ]


def replicate_pooled_pair(scenario: PooledPairScenario, replications: int) -> dict:
    """Return the lowest coverage of any meta-metric, the width ratio, and the share paired.

    The width ratio is the median paired over unpaired width in the first 8 samples.
    """
    rng, covers, widths, paired = np.random.default_rng(0), [], [], []
    while len(covers) < replications:
        for pair, (new, old), sizes in scenario.pairs(rng):
            changes = [score_change(pair, metric, ALPHA) for metric in PAIRED_METAS]
            truths = [metric(new, sizes) - metric(old, sizes) for metric in PAIRED_METAS]
            lows, highs = np.array([change.interval for change in changes]).T
            covers.append((lows - 1e-9 <= truths) & (truths <= highs + 1e-9))
            paired.append(changes[0].paired)
            if len(widths) < 8:
                unpaired = score_change(
                    ModelPair(pair.model, pair.baseline), PAIRED_METAS[-1], ALPHA
                )
                widths.append(np.ptp(changes[-1].interval) / np.ptp(unpaired.interval))
    lowest = np.mean(covers, axis=0).min()
    return {"covers": lowest, "width": np.median(widths), "paired": np.mean(paired)}


def run_pooled_pairs(runner: Runner) -> list[ErrorRate]:
    """Report on the paired interval for the like-for-like difference between two models."""
    results = runner.run(replicate_pooled_pair, pooled_pair_grid())
    worst = min(results, key=lambda scenario: results[scenario]["covers"])
    width = np.median([result["width"] for result in results.values()])
    paired = np.mean([result["paired"] for result in results.values()])
    print(f"{len(results)} scenarios of two models. Paired in {paired:.0%} of samples")
    print(f"Worst coverage: {results[worst]['covers']:.1%}, in {worst}")
    print(f"Median paired over unpaired width of {PAIRED_METAS[-1].name}: {width:.2f}")
    return [
        ErrorRate.from_coverage(
            f"a score in {scenario}", result["covers"], runner.replications, len(PAIRED_METAS)
        )
        for scenario, result in results.items()
    ]

"""The part `clusters`: coverage and false positive rates where rows are correlated in clusters."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betaincinv

import fairsect
from fairsect._core.arrays import ALPHA
from fairsect.auditing.impact import impact_ratios
from fairsect.inference.evidence import Evidence
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.confusion_sums import Rates
from fairsect.table.design import levels
from statistical.coverage.promises import ErrorRate
from statistical.coverage.rates import (
    META_METRICS,
    TESTS,
    Scenario,
    replicate,
    sample_rates,
    score_error_rates,
    subgroup_coverage,
    subgroup_error_rates,
)
from statistical.coverage.runner import Runner, generator_for, print_row

# The kinds of cluster, with their intra-class correlations.
KINDS = {
    "five rows": 0.5,
    # From 1 row to hundreds, with a median of 3.
    "uneven": 0.5,
    "large and hardly alike": 0.05,
    # Five rows. People who are mostly selected are sampled a third as often, and have weight 3.
    "weighted": 0.5,
    # Thirty sites hold every subgroup. Sites differ in their rate, or in the sex that they favour.
    "sites": 0.1,
    "leaning sites": 0.1,
}
# The number of subgroups, and their sizes. The first has 20 clusters, the fewest that are allowed.
SHAPES = ((4, "5"), (4, "50"), (10, "skewed"), (10, "200"))
TRUTHS = ("fair", "fair and rare", "spread")
SITES = 30
PANEL = META_METRICS[:8]
COIN_SAMPLES = 400


@dataclass(frozen=True)
class ClusterScenario(Scenario):
    """Beta-binomial clusters around the true rates. `kind` is one of KINDS."""

    def sample(self, rng: np.random.Generator) -> Rates:
        at_sites = self.kind.endswith("sites")
        cluster, subgroup, rows, probability = self._sites(rng) if at_sites else self._people(rng)
        hits, weights = rng.binomial(rows, probability), self._weights(probability)
        numerator, denominator = hits * weights, rows * weights
        sums = [
            [np.bincount(subgroup, count * weights**power) for count in (hits, rows - hits)]
            for power in range(3)
        ]
        row_sums = np.swapaxes(sums, 1, 2)

        varying = ("sex", "race") if at_sites else ()
        moments = []
        for attributes in levels(varying):
            # A group is represented by its first subgroup.
            first = subgroup % 2 * ("sex" in attributes) + subgroup // 2 * 2 * (
                "race" in attributes
            )
            group = first if at_sites else subgroup
            moments.append(_moments(cluster, group, numerator, denominator, self.subgroups))
        clustering = Clustering(
            varying, np.array(moments)[:, :, None], row_sums[1, :, :1], row_sums, ALPHA
        )
        plain = sample_rates(self.people, self.shares, "plain", rng)
        return replace(
            plain,
            sums=clustering.effective_sums,
            clustering=clustering,
            weighted=self.kind == "weighted",
        )

    def _people(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draw the cluster, subgroup, row count and selection probability of every person."""
        subgroup = np.repeat(np.arange(self.subgroups), self.people)
        rows = np.full(len(subgroup), 5)
        if self.kind == "uneven":
            rows = np.ceil(rng.lognormal(1, 1.2, len(subgroup))).astype(int)
        if self.kind == "large and hardly alike":
            rows = rng.integers(10, 100, len(subgroup))
        rate, concentration = self.rates[subgroup], 1 / KINDS[self.kind] - 1
        probability = rng.beta(concentration * rate, concentration * (1 - rate))
        # Rejection sampling: a person of weight w is kept with probability 1/w.
        rejected = np.arange(len(probability) if self.kind == "weighted" else 0)
        while len(
            rejected := rejected[
                rng.random(len(rejected)) * self._weights(probability[rejected]) > 1
            ]
        ):
            probability[rejected] = rng.beta(
                concentration * rate[rejected], concentration * (1 - rate[rejected])
            )
        return np.arange(len(subgroup)), subgroup, rows, probability

    def _weights(self, probability: np.ndarray) -> np.ndarray:
        return np.where((probability > 0.5) & (self.kind == "weighted"), 3, 1)

    def _sites(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draw the same four arrays as `_people`, for every subgroup at every site."""
        site, subgroup = np.divmod(np.arange(SITES * self.subgroups), self.subgroups)
        rank = rng.random(SITES)[site]
        if self.kind == "leaning sites":
            rank = np.where(subgroup % 2, rank, 1 - rank)
        rate, concentration = self.rates[subgroup], 1 / KINDS[self.kind] - 1
        rows = 1 + rng.poisson(self.people[subgroup] / 5)
        return (
            site,
            subgroup,
            rows,
            betaincinv(concentration * rate, concentration * (1 - rate), rank),
        )


def _moments(cluster, group, y, m, groups: int) -> np.ndarray:
    """Return the count of clusters, Σm², Σym and Σy², shaped (group, moment).

    y and m are the numerator and the denominator of a group's rate within one cluster.
    """
    pairs, pair = np.unique(cluster * groups + group, return_inverse=True)
    y, m = np.bincount(pair, y), np.bincount(pair, m)
    return np.column_stack(
        [np.bincount(pairs % groups, term, groups) for term in (m > 0, m * m, y * m, y * y)]
    )


def cluster_grid(kind: str, truths=TRUTHS) -> list[ClusterScenario]:
    combinations = itertools.product(SHAPES, truths)
    return [ClusterScenario(*shape, truth, kind) for shape, truth in combinations]


def false_impact(scenario: ClusterScenario, replications: int) -> float:
    """Return the share of samples in which a fair model is found to have adverse impact."""
    rng, flagged = generator_for(scenario), []
    for _ in range(replications):
        _, fields = impact_ratios(
            Evidence(replace(scenario.sample(rng), reference=None)), adverse=False
        )
        flagged.append(any(subgroup.get("adverse_impact") for subgroup in fields.values()))
    return float(np.mean(flagged))


def fair_coin(replications: int, cluster: str | None) -> float:
    """Return the equality test's false positive rate, where a coin decides a customer's 10 rows."""
    rng, customer, rejections = np.random.default_rng(0), np.repeat(np.arange(600), 10), []
    for seed in range(replications):
        columns = {"sex": 2, "race": 3, "approved": 2}
        rows = {name: rng.integers(count, size=600)[customer] for name, count in columns.items()}
        [result] = fairsect.audit(
            rows | {"customer": customer},
            sensitive=["sex", "race"],
            prediction="approved",
            cluster=cluster,
            meta="max:one-vs-mean",
            subsets="none",
            seed=seed,
        ).results
        rejections.append(result.p_value <= ALPHA)
    return float(np.mean(rejections))


def run_clusters(runner: Runner) -> list[ErrorRate]:
    """Report the worst scenario's figures. The cheaper simulations get more samples."""
    print_row(
        "clusters",
        "scenarios",
        "coverage: score",
        "subgroup",
        f"false positives: {TESTS[0]}",
        *TESTS[1:],
        "adverse impact",
    )
    error_rates = []
    for kind in KINDS:
        scenarios, fair = cluster_grid(kind), cluster_grid(kind, ["fair"])
        scores = runner.run(partial(replicate, meta_metrics=PANEL), scenarios)
        subgroups = runner.run(subgroup_coverage, scenarios, times=10)
        tests = runner.run(partial(replicate, meta_metrics=[]), fair, times=10)
        impacts = runner.run(false_impact, fair, times=5)

        score_coverage = min(
            share
            for result in scores.values()
            for (measurement, _), share in result.items()
            if measurement == "auto covers"
        )
        cells = [f"{score_coverage:.1%}", f"{min(subgroups.values()):.1%}"]
        for test in TESTS:
            shares = [
                result["alarm", test] for result in tests.values() if ("alarm", test) in result
            ]
            cells.append(f"{max(shares):.1%}" if shares else "no test")
        print_row(kind, len(scenarios), *cells, f"{max(impacts.values()):.1%}")

        error_rates += score_error_rates(scores, runner.replications)
        error_rates += subgroup_error_rates(subgroups, runner.samples(10))
        error_rates += score_error_rates(tests, runner.samples(10))
        error_rates += [
            ErrorRate(f"false adverse impact in {scenario}", share, runner.samples(5))
            for scenario, share in impacts.items()
        ]
    unclustered, clustered = fair_coin(COIN_SAMPLES, None), fair_coin(COIN_SAMPLES, "customer")
    print(f"A fair coin is called unfair: {unclustered:.1%}, and {clustered:.1%} with --cluster")
    return [*error_rates, ErrorRate("a fair coin is called unfair", clustered, COIN_SAMPLES)]

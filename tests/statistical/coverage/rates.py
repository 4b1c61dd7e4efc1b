"""Coverage and false positive rates for one model's rates, with independent rows.

This module holds the parts `plain`, `classes`, `soft` and `weights`.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from fairsect import meta, meta_metric
from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Subgroups
from fairsect.inference.draws import monte_carlo_p_values
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MarginalGroups
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.rates import SELECTION_RATE
from statistical.coverage.promises import ErrorRate
from statistical.coverage.runner import Runner, generator_for, print_row

TRUTHS = ("fair", "large off", "small off", "blocks", "spread", "rare")
SIZES = ("50", "1000", "skewed")
WEIGHTS = ("weights", "tied weights", "strata weights")
TESTS = ("equality test", "finding", "search")
BOOTSTRAP_DRAWS = 200


@dataclass(frozen=True)
class Median(meta.Aggregator):
    """An aggregator such as a user might define."""

    def aggregate(self, gaps):
        return np.median(gaps, axis=-1)


@dataclass(frozen=True)
class Variance(meta.MetaMetric):
    """A meta-metric such as a user might define."""

    def evaluate(self, profile):
        return profile.rates.var(axis=-1)


META_METRICS = [
    meta_metric(name, parts=[Median(), Variance()])
    for name in (
        *meta.PANEL,
        *("l2:one-vs-all", "l0.5:one-vs-mean", "min:one-vs-mean", "top=0.25:one-vs-mean"),
        *("threshold=0.05:one-vs-mean:size", "max:one-vs-all:ratio", "mean:one-vs-mean:log-ratio"),
        *("l2:one-vs-mean:inverse-size", "mean:one-vs-all:distance", "max:one-vs-reference"),
        *("mean:one-vs-unweighted-mean", "differential-fairness=1"),
        *("median:one-vs-mean", "variance"),
    )
]


@dataclass(frozen=True)
class Scenario:
    """Subgroups with known sizes and known true rates."""

    subgroups: int
    # The number of people in every subgroup, or "skewed" for sizes from 2 to 2,600.
    sizes: str
    # The pattern of the true rates: see `rates`.
    truth: str
    # How outcomes are drawn: "plain", "classes", "soft", or one of WEIGHTS.
    kind: str = "plain"

    @property
    def people(self) -> np.ndarray:
        """The subgroups' sizes, from the smallest to the largest."""
        if self.sizes == "skewed":
            return np.geomspace(2, 2600, self.subgroups).round().astype(int)
        return np.full(self.subgroups, int(self.sizes))

    @property
    def rates(self) -> np.ndarray:
        """The subgroups' true rates."""
        index = np.arange(self.subgroups)
        shuffled = np.random.default_rng(0).permutation(self.subgroups) / index[-1]
        return {
            "fair": np.full(self.subgroups, 0.4),
            "fair and rare": np.full(self.subgroups, 0.02),
            "large off": np.where(index == index[-1], 0.2, 0.4),
            "small off": np.where(index == 0, 0.1, 0.4),
            "blocks": np.where(index % 2, 0.3, 0.5),
            "spread": 0.2 + 0.5 * shuffled,
            "rare": 0.02 + 0.02 * shuffled,
        }[self.truth]

    @property
    def shares(self) -> np.ndarray:
        """The true distribution of outcomes, shaped (subgroup, outcome)."""
        rest = (0.7, 0.3) if self.kind == "classes" else (1,)
        return np.column_stack([self.rates, *((1 - self.rates) * part for part in rest)])

    def sample(self, rng: np.random.Generator) -> Rates:
        return sample_rates(self.people, self.shares, self.kind, rng)


def subgroup_keys(count: int) -> tuple[tuple[str, str], ...]:
    """Return (sex, race) keys for `count` subgroups, with two sexes in every race."""
    return tuple((str(index % 2), str(index // 2)) for index in range(count))


def sample_rates(people, shares: np.ndarray, kind: str, rng: np.random.Generator) -> Rates:
    """Draw one sample from the true `shares`. The last subgroup is the reference."""
    keys = subgroup_keys(len(people))
    if kind in ("plain", "classes"):
        sums = np.stack([rng.multinomial(people, shares)] * 3)
    else:
        sums = _sample_row_sums(people, shares[:, 0], kind, rng)
    return Rates(
        model="model",
        metric=SELECTION_RATE,
        stratum={},
        class_=None,
        all_classes=kind == "classes",
        outcomes=("a", "b", "c"),
        subgroups=Subgroups(("sex", "race"), keys),
        sums=sums.astype(float),
        weighted=kind in WEIGHTS,
        soft=kind == "soft",
        min_size=1,
        reference=keys[-1],
    )


def _sample_row_sums(people, rates, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Draw soft or weighted rows. The sums are shaped (power of the weight, subgroup, outcome)."""
    subgroup = np.repeat(np.arange(len(people)), people)
    rate, weight = rates[subgroup], np.ones(len(subgroup))
    if kind == "soft":
        selected = rng.beta(2 * rate, 2 * (1 - rate))
    else:
        if kind == "strata weights":
            # A survey design: few distinct weights, and some subgroups sampled far more thinly.
            weight = rng.choice([1.0, 3.0], len(subgroup)) * 5.0 ** (subgroup % 3)
        else:
            weight = rng.lognormal(0, 1, len(subgroup))
        # With tied weights, positives are sampled a third as often and weigh three times as much.
        factor = 3 if kind == "tied weights" else 1
        selected = rng.random(len(subgroup)) < rate / (rate + factor * (1 - rate))
        weight *= np.where(selected, factor, 1)
    sums = [
        [np.bincount(subgroup, weight**power * outcome) for outcome in (selected, 1 - selected)]
        for power in range(3)
    ]
    return np.swapaxes(sums, 1, 2)


def grid(subgroups=(4, 10, 40, 100), kind="plain") -> list[Scenario]:
    # Fractional counts are hardest where the outcome is so rare that they round to zero.
    truths = TRUTHS if kind in ("plain", "classes") else (*TRUTHS, "fair and rare")
    return [Scenario(*fields, kind) for fields in itertools.product(subgroups, SIZES, truths)]


def subgroup_coverage(scenario: Scenario, replications: int) -> float:
    """Return the lowest coverage of any subgroup's interval for its rate."""
    rng, true_rates = generator_for(scenario), scenario.shares[:, 0]
    samples = (scenario.sample(rng) for _ in range(replications))
    low, high = np.stack(
        [Evidence(rates).sampling.subgroup_intervals(0.05) for rates in samples], axis=1
    )
    return float(((low <= true_rates) & (true_rates <= high)).mean(axis=0).min())


def replicate(
    scenario: Scenario, replications: int, meta_metrics=META_METRICS, bootstrap=True
) -> dict:
    """Return the mean of every measurement over the samples.

    The keys ("METHOD covers", name), ("METHOD excludes 0", name) and ("METHOD width", name) are
    for a meta-metric's interval by the method `auto`, `exact` or `bootstrap` (percentile). A fair
    scenario also has ("alarm", test), the false positive rate of one of TESTS.
    """
    rng, people = generator_for(scenario), scenario.people
    measured = defaultdict(list)
    for seed in range(replications):
        rates = scenario.sample(rng)
        auto, exact = Evidence(rates, "auto", seed), Evidence(rates, "exact", seed)
        outcomes = slice(None if rates.all_classes else 1)
        true_profile = replace(rates.profile, shares=scenario.shares[:, outcomes])
        counts = rng.multinomial(people, rates.shares, (BOOTSTRAP_DRAWS, len(people)))
        resampled = replace(rates.profile, shares=(counts / people[:, None])[..., outcomes])
        for metric in filter(rates.supports, meta_metrics):
            if rates.all_classes and metric == Variance():
                continue
            # Smoothed ε is an estimate of plain ε.
            estimand = meta_metric(metric.name.removesuffix("=1")) if metric.needs_sizes else metric
            true_score, (score, _) = float(estimand.evaluate(true_profile)), rates.score(metric)
            intervals = {"auto": auto.score_bounds(metric, score).interval}
            if scenario.kind == "plain":
                intervals["exact"] = exact.score_bounds(metric, score).interval
            if scenario.kind == "plain" and bootstrap:
                scores = metric.evaluate(resampled)
                intervals["bootstrap"] = np.quantile(scores, [0.025, 0.975], method="nearest")
            for method, (low, high) in intervals.items():
                covers = low - 1e-12 <= true_score <= high + 1e-12
                measured[f"{method} covers", metric.name].append(covers)
                measured[f"{method} excludes 0", metric.name].append(low > 0)
                measured[f"{method} width", metric.name].append(high - low if low < high else 0)
        if scenario.truth.startswith("fair"):
            for test, rejects in _test_results(rates, auto, rng).items():
                measured["alarm", test].append(rejects)
    return {key: float(np.mean(values)) for key, values in measured.items()}


def _test_results(rates: Rates, evidence: Evidence, rng: np.random.Generator) -> dict[str, bool]:
    """Return whether each of TESTS rejects, leaving out the tests that do not apply."""
    rejects = {}
    if (p_value := evidence.equality_test()[0]) is not None:
        rejects["equality test"] = p_value <= ALPHA
    if not rates.all_classes:
        rejects["finding"] = evidence.subgroup_tests().significant.any()
        groups = MarginalGroups(evidence.count_model, depth=2)
        strongest = np.abs(groups.signed_statistics).max()
        rejects["search"] = (
            monte_carlo_p_values(strongest, groups.null_max_statistics(rng)) <= ALPHA
        )
    return rejects


def score_error_rates(results: dict[Scenario, dict], samples: int) -> list[ErrorRate]:
    """Return the error rates of fairsect's intervals and tests in the results of `replicate`."""
    error_rates = []
    for scenario, result in results.items():
        for (measurement, name), share in result.items():
            if measurement in ("auto covers", "exact covers"):
                interval = f"the {measurement.removesuffix(' covers')} interval of {name}"
                error_rates.append(
                    ErrorRate.from_coverage(f"{interval} in {scenario}", share, samples)
                )
            elif measurement == "alarm":
                error_rates.append(ErrorRate(f"false {name} in {scenario}", share, samples))
    return error_rates


def subgroup_error_rates(coverages: dict[Scenario, float], samples: int) -> list[ErrorRate]:
    """Return the error rates in the results of `subgroup_coverage`."""
    return [
        ErrorRate.from_coverage(f"a subgroup in {scenario}", share, samples, scenario.subgroups)
        for scenario, share in coverages.items()
    ]


def run_plain(runner: Runner) -> list[ErrorRate]:
    """Report on unweighted counts, beside the percentile bootstrap."""
    results = runner.run(replicate, grid())
    fair = {scenario: result for scenario, result in results.items() if scenario.truth == "fair"}
    print(f"\n{len(results)} scenarios of plain counts")
    print_row(
        "meta-metric",
        "worst coverage",
        "excludes 0 if fair",
        "bootstrap: median coverage",
        "bootstrap: excludes 0 if fair",
    )
    for metric in META_METRICS:
        shares = (
            _column(results, "auto covers", metric.name).min(),
            _column(fair, "auto excludes 0", metric.name).mean(),
            np.median(_column(results, "bootstrap covers", metric.name)),
            _column(fair, "bootstrap excludes 0", metric.name).mean(),
        )
        print_row(f"`{metric.name}`", *(f"{share:.1%}" for share in shares))
    exact = min(_column(results, "exact covers", metric.name).min() for metric in META_METRICS)
    print(f"Worst coverage with --uncertainty exact: {exact:.1%}")
    for name in ("mean:one-vs-all", "mean:one-vs-mean:size", "mutual-information"):
        auto_width = _column(results, "auto width", name).mean()
        exact_width = _column(results, "exact width", name).mean()
        print(f"Mean width of {name} over the exact bounds': {auto_width / exact_width:.3f}")
    _print_false_positives(results)
    return score_error_rates(results, runner.replications)


def run_classes(runner: Runner) -> list[ErrorRate]:
    """Report on predictions with three classes."""
    return _run_kind("classes", runner)


def run_soft(runner: Runner) -> list[ErrorRate]:
    """Report on soft counts, which are sums of probabilities."""
    return _run_kind("soft", runner)


def run_weights(runner: Runner) -> list[ErrorRate]:
    """Report on the three kinds of sample weights."""
    return [rate for kind in WEIGHTS for rate in _run_kind(kind, runner)]


def _run_kind(kind: str, runner: Runner) -> list[ErrorRate]:
    scenarios = grid((4, 10), kind)
    # A subgroup's interval is cheap and its coverage is close to nominal, so it gets more samples.
    by_subgroup = runner.run(subgroup_coverage, scenarios, times=8)
    results = runner.run(replicate, scenarios)
    by_score = {
        (name, scenario): share
        for scenario, result in results.items()
        for (measurement, name), share in result.items()
        if measurement == "auto covers"
    }
    print(f"\n{len(results)} scenarios of {kind}")
    name, worst = min(by_score, key=by_score.get)
    print(f"Worst coverage of a score: {by_score[name, worst]:.1%}, for {name} in {worst}")
    worst = min(by_subgroup, key=by_subgroup.get)
    print(f"Worst coverage of a subgroup's rate: {by_subgroup[worst]:.1%}, in {worst}")
    _print_false_positives(results)
    return [
        *score_error_rates(results, runner.replications),
        *subgroup_error_rates(by_subgroup, runner.samples(8)),
    ]


def _column(results: dict[Scenario, dict], measurement: str, name: str) -> np.ndarray:
    """Return one measurement from all the scenarios that have it."""
    key = (measurement, name)
    return np.array([result[key] for result in results.values() if key in result])


def _print_false_positives(results: dict[Scenario, dict]) -> None:
    for test in TESTS:
        if len(shares := _column(results, "alarm", test)):
            print(
                f"False positives of the {test}: {shares.mean():.1%}, at worst {shares.max():.1%}"
            )

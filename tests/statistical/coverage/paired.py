"""The part `paired`: the interval for the difference between two models' scores on the same rows.

The scenarios have independent rows, several rows to a person, or sample weights. The paired
interval is compared with the unpaired interval, which combines the two models' separate intervals.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from fairsect import meta, meta_metric
from fairsect._core.arrays import ALPHA
from fairsect._core.subgroups import Subgroups
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired import ModelPair, score_changes
from fairsect.inference.paired.model_pair import complete_joint_counts
from fairsect.inference.paired.score_bounds import paired_interval
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.table.statistics import MEASURES
from statistical.coverage.promises import ErrorRate
from statistical.coverage.rates import Scenario, subgroup_keys
from statistical.coverage.runner import Runner, generator_for, print_row

MAX_TYPE = ("max:one-vs-all", "max:one-vs-mean")
MEAN_TYPE = ("mean:one-vs-mean:size", "mean:one-vs-all")
OTHER_FORMS = (
    *("mean:one-vs-mean", "max:one-vs-reference", "mean:one-vs-reference", "max:one-vs-all:ratio"),
    *("max:one-vs-all:log-ratio", "mean:one-vs-all:distance", "max:one-vs-mean:size"),
)
_CANDIDATES = dict.fromkeys(map(meta_metric, (*MAX_TYPE, *MEAN_TYPE, *meta.PANEL, *OTHER_FORMS)))
# The meta-metrics whose paired interval has a formula.
FORMS = tuple(metric for metric in _CANDIDATES if metric.has_form)
# A meta-metric whose paired interval needs random draws for every sample.
DRAWN = meta_metric("l2:one-vs-mean")
# The non-inferiority margin: a release passes if the interval's upper end is within it.
MARGIN = 0.02
SIZES = ((50, 50), (300, 300), (3000, 3000), (2, 2600), (30, 10_000))
HARMED = ("nobody", "the largest", "the lowest", "half")


@dataclass(frozen=True)
class PairedScenario:
    """A baseline and a new model that decide on the same people, one row to a person."""

    subgroups: int
    # The people in the smallest subgroup and in the largest.
    sizes: tuple[int, int]
    # The baseline's rates, by their name in `Scenario`.
    truth: str
    # The share of people on whom the models disagree, where nothing is harmed.
    disagreement: float
    # Whose rate the new model lowers: one of HARMED.
    harmed: str

    @property
    def people(self) -> np.ndarray:
        return np.geomspace(*self.sizes, self.subgroups).round().astype(int)

    @property
    def chances(self) -> np.ndarray:
        """The joint probabilities, shaped (subgroup, new model's outcome, baseline's outcome).

        Outcome 0 is selection.
        """
        rates, index = Scenario(self.subgroups, "", self.truth).rates, np.arange(self.subgroups)
        is_harmed = (index < 0, index == index[-1], index == rates.argmin(), index % 2 == 1)
        harm = is_harmed[HARMED.index(self.harmed)] * np.minimum(0.05, rates / 4)
        return joint_chances(rates - harm, rates, self.disagreement)

    def cells(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return sample_cells(self.people, self.chances, rng, count)


def joint_chances(new: np.ndarray, old: np.ndarray, disagreement: float) -> np.ndarray:
    """Return joint probabilities, shaped (subgroup, 2, 2), for two models with these rates.

    The models disagree as little as their rates allow, plus `disagreement` if the rates leave room.
    """
    swapped = np.minimum(disagreement / 2, 0.7 * np.minimum(new, old))
    new_only = swapped + np.maximum(new - old, 0)
    old_only = swapped + np.maximum(old - new, 0)
    both = old - old_only
    return np.stack([both, new_only, old_only, 1 - new - old_only], -1).reshape(-1, 2, 2)


def sample_cells(people, chances: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw `count` samples of joint counts, shaped (sample, subgroup, 2, 2)."""
    cells = rng.multinomial(people, chances.reshape(-1, 4), (count, len(people)))
    return cells.reshape(count, -1, 2, 2).astype(float)


def paired_grid(subgroups=(2, 4, 10, 40)) -> list[PairedScenario]:
    truths = ("fair", "blocks", "spread", "rare")
    combinations = itertools.product(subgroups, SIZES, truths, (0.01, 0.05, 0.1), HARMED)
    return [PairedScenario(*fields) for fields in combinations]


def pair_of(cells: np.ndarray, seed: int = 0) -> ModelPair:
    """Build a pair from counts shaped (subgroup, 2, 2). The last subgroup is the reference."""
    keys = subgroup_keys(len(cells))
    shared = {"metric": SELECTION_RATE, "stratum": {}, "weighted": False, "min_size": 1}
    shared |= {"subgroups": Subgroups(("sex", "race"), keys), "reference": keys[-1]}
    new, old = (
        Evidence(Rates(model=name, sums=np.stack([cells.sum(axis)] * 3), **shared), seed=seed)
        for name, axis in (("new", 2), ("old", 1))
    )
    return ModelPair(new, old, cells)


def true_change(metric: meta.MetaMetric, profile: meta.Profile, chances: np.ndarray) -> float:
    """Return the new model's true score minus the baseline's."""
    new, old = (replace(profile, shares=chances.sum(axis)[:, :1]) for axis in (2, 1))
    return float(metric.evaluate(new) - metric.evaluate(old))


def paired_and_unpaired(pair: ModelPair, metric: meta.MetaMetric) -> tuple:
    """Return the interval that a comparison reports, and the unpaired interval."""
    evidences = (pair.model, pair.baseline)
    separate = {
        evidence: evidence.with_interval(metric, *evidence.rates.score(metric), ALPHA / 2)
        for evidence in evidences
    }
    changes = score_changes([pair, replace(pair, cells=None)], metric, ALPHA, separate)
    return tuple(change.interval for change in changes)


def coverage_by_metric(
    meta_metrics, profile, chances: np.ndarray, cells: np.ndarray
) -> dict[str, float]:
    """Return every meta-metric's coverage over `cells`, shaped (sample, subgroup, 2, 2)."""
    covered = {}
    for metric in meta_metrics:
        truth = true_change(metric, profile, chances)
        low, high = paired_interval(metric, profile, cells, ALPHA)
        covered[metric.name] = float(np.mean((low - 1e-12 <= truth) & (truth <= high + 1e-12)))
    return covered


def paired_coverage(scenario: PairedScenario, replications: int, meta_metrics=FORMS) -> dict:
    """Return the coverage of every meta-metric's paired interval.

    The lowest of thousands of estimates is low by chance, so a coverage below the nominal level is
    estimated again from ten times as many fresh samples.
    """
    rng, chances = generator_for(scenario), scenario.chances
    cells = scenario.cells(rng, replications)
    profile = pair_of(cells[0]).model.rates.profile
    covered = coverage_by_metric(meta_metrics, profile, chances, cells)
    if low := [metric for metric in meta_metrics if covered[metric.name] < 1 - ALPHA]:
        covered |= coverage_by_metric(low, profile, chances, scenario.cells(rng, 10 * replications))
    return covered


def compare_with_unpaired(scenario: PairedScenario, replications: int) -> dict:
    """Compare the reported and unpaired intervals. The keys are (measurement, meta-metric)."""
    measured = defaultdict(list)
    for seed, cells in enumerate(scenario.cells(generator_for(scenario), replications)):
        pair = pair_of(cells, seed)
        for metric in (*map(meta_metric, (*MAX_TYPE, *MEAN_TYPE)), DRAWN):
            truth = true_change(metric, pair.model.rates.profile, scenario.chances)
            (low, high), (unpaired_low, unpaired_high) = paired_and_unpaired(pair, metric)
            measured["covers", metric.name].append(low - 1e-12 <= truth <= high + 1e-12)
            measured["unpaired covers", metric.name].append(unpaired_low <= truth <= unpaired_high)
            measured["width", metric.name].append((high - low) / (unpaired_high - unpaired_low))
            measured["passes", metric.name].append(high <= MARGIN)
            measured["unpaired passes", metric.name].append(unpaired_high <= MARGIN)
    return {key: float(np.mean(values)) for key, values in measured.items()}


def coverage_with_missing_decisions(scenario: PairedScenario, replications: int) -> dict:
    """Return the coverages where each model lacks decisions for a different tenth of the people."""
    rng, chances = generator_for(scenario), scenario.chances
    tenth = scenario.people // 10
    both, first, second = (
        sample_cells(people, chances, rng, replications)
        for people in (scenario.people - 2 * tenth, tenth, tenth)
    )
    margins = (both + first).sum(axis=-1), (both + second).sum(axis=-2)
    cells = complete_joint_counts(both, *margins, scenario.people - tenth)
    return coverage_by_metric(FORMS, pair_of(cells[0]).model.rates.profile, chances, cells)


def power_to_detect_change(subgroups: int, disagreement: float, replications: int) -> tuple:
    """Return the power of the paired and the unpaired interval to detect a worse model.

    The true largest gaps are 0.168 and 0.213, and there are 30,000 rows.
    """
    old = np.linspace(0.3, 0.468, subgroups)
    new = old - 0.045 * (old == old.min())
    rng = generator_for((subgroups, disagreement))
    people, chances = [30_000 // subgroups] * subgroups, joint_chances(new, old, disagreement)
    intervals = [
        paired_and_unpaired(pair_of(cells, seed), meta_metric("max:one-vs-all"))
        for seed, cells in enumerate(sample_cells(people, chances, rng, replications))
    ]
    return tuple((np.array(intervals)[..., 0] > 0).mean(axis=0).tolist())


ROWS = ("five", "geometric", "log-normal")
ALIKE = ("half of the people", "everyone", "only disagreements", "only regulars disagree")


@dataclass(frozen=True)
class RepeatScenario:
    """A `PairedScenario` in which a person has several correlated rows."""

    # The sizes in this scenario count people, not rows.
    plain: PairedScenario
    # How many rows a person has: one of ROWS.
    rows: str
    # Whose rows are identical: one of ALIKE. "half of the people" gives a correlation of 0.5.
    alike: str

    def people(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return every person's subgroup, number of rows and joint probabilities."""
        rng, plain = generator_for(self), self.plain
        subgroup = np.repeat(np.arange(plain.subgroups), plain.people)
        rows = {
            "five": np.full(len(subgroup), 5),
            "geometric": rng.geometric(0.2, len(subgroup)),
            "log-normal": np.ceil(rng.lognormal(1, 1, len(subgroup))).astype(int),
        }[self.rows]
        chances = plain.chances.reshape(-1, 4)[subgroup]
        if self.alike == "only regulars disagree":
            agreeing = chances @ np.eye(4)[[0, 3, 0, 3]]
            chances = np.where((rows >= np.quantile(rows, 0.9))[:, None], chances, agreeing)
        return subgroup, rows, chances

    def person_cells(self, rows, chances, rng: np.random.Generator) -> np.ndarray:
        """Draw joint counts, shaped (person, joint cell)."""
        alike = rng.multinomial(1, chances) * rows[:, None]
        if self.alike == "half of the people":
            independent = rng.multinomial(rows, chances)
            return np.where(rng.random((len(rows), 1)) < 0.5, alike, independent)
        if self.alike == "only disagreements":
            agreeing = chances * [1, 0, 0, 1]
            independent = rng.multinomial(rows, agreeing / agreeing.sum(axis=1, keepdims=True))
            return np.where(alike[:, 1:3].any(axis=1, keepdims=True), alike, independent)
        return alike


def clustered_pair(members: np.ndarray, person_cells: np.ndarray) -> ModelPair:
    """Build a pair of clustered models. `members` is an indicator shaped (subgroup, person)."""
    cells, m = person_cells.reshape(-1, 2, 2), person_cells.sum(axis=1)
    pair = pair_of((members @ person_cells).reshape(-1, 2, 2))
    evidences = []
    for evidence, y in (
        (pair.model, cells[:, 0].sum(axis=1)),
        (pair.baseline, cells[..., 0].sum(1)),
    ):
        moments = members @ np.column_stack([m > 0, m * m, y * m, y * y])
        rates = evidence.rates
        clustering = Clustering((), moments[None, :, None], rates.sums[0, :, :1], rates.sums, ALPHA)
        evidences.append(
            evidence.for_rates(
                replace(rates, sums=clustering.effective_sums, clustering=clustering)
            )
        )
    return ModelPair(*evidences, pair.cells, members @ person_cells[:, 1:3].sum(axis=1) ** 2)


def repeat_grid() -> list[RepeatScenario]:
    plain = [
        PairedScenario(2, (2000, 2000), "blocks", 0.05, "the lowest"),
        PairedScenario(4, (60, 60), "spread", 0.01, "half"),
        PairedScenario(4, (600, 600), "spread", 0.1, "nobody"),
        PairedScenario(4, (600, 600), "rare", 0.01, "half"),
        PairedScenario(10, (6, 1000), "fair", 0.05, "the largest"),
        PairedScenario(10, (300, 300), "blocks", 0.05, "nobody"),
    ]
    return [RepeatScenario(*fields) for fields in itertools.product(plain, ROWS, ALIKE)]


def replicate_repeats(scenario: RepeatScenario, replications: int) -> dict[str, float]:
    """Return the lowest coverage with and without clustering, and one sample's width ratio."""
    rng, (subgroup, rows, chances) = generator_for(scenario), scenario.people()
    members = np.eye(scenario.plain.subgroups)[:, subgroup]
    truth = (members @ (rows[:, None] * chances) / (members @ rows)[:, None]).reshape(-1, 2, 2)
    pairs = [
        clustered_pair(members, scenario.person_cells(rows, chances, rng))
        for _ in range(replications)
    ]
    profile = pairs[0].model.rates.profile
    covered, unclustered = (
        min(coverage_by_metric(FORMS, profile, truth, np.array(cells)).values())
        for cells in ([pair.counts for pair in pairs], [pair.cells for pair in pairs])
    )
    paired, unpaired = np.diff(paired_and_unpaired(pairs[0], meta_metric("mean:one-vs-mean:size")))[
        :, 0
    ]
    return {"covers": covered, "covers without clustering": unclustered, "width": paired / unpaired}


# For every weighting: the standard deviation of the log weights, and the factors on the weights in
# the joint cells, indexed by the new model's outcome and then the baseline's.
WEIGHTINGS = {
    "nearly equal": (0.01, [[1, 1], [1, 1]]),
    "log-normal 0.5": (0.5, [[1, 1], [1, 1]]),
    "log-normal 1": (1.0, [[1, 1], [1, 1]]),
    "tied to the outcome": (0.3, [[5, 1], [5, 1]]),
    "heavy disagreements": (0.3, [[1, 5], [5, 1]]),
    "heavy losses": (0.3, [[1, 1], [5, 1]]),
    "light disagreements": (0.3, [[5, 1], [1, 5]]),
}
# `tradeoff` has the rows, so it knows the squared weights where the models disagree. An audit has
# only a table, and must use an upper bound on them.
SOURCES = ("rows", "table")


@dataclass(frozen=True)
class WeightedScenario:
    """A `PairedScenario` with sample weights. `weighting` is a key of WEIGHTINGS."""

    pair: PairedScenario
    weighting: str

    @property
    def weights(self) -> np.ndarray:
        """The expected total weight of every joint cell, up to a common factor."""
        return self.pair.people[:, None, None] * self.pair.chances * WEIGHTINGS[self.weighting][1]

    def sample(self, rng: np.random.Generator) -> ModelPair:
        deviation, factors = WEIGHTINGS[self.weighting]
        [counts] = self.pair.cells(rng, 1).astype(int)
        cell_of = np.repeat(np.arange(counts.size), counts.ravel())
        weights = rng.lognormal(0, deviation, len(cell_of)) * np.ravel(factors)[cell_of % 4]
        sums = np.array([np.bincount(cell_of, weights**power, counts.size) for power in MEASURES])
        _, cells, squares = sums = sums.reshape(-1, *counts.shape)
        plain = pair_of(cells)
        new, old = (
            Evidence(replace(evidence.rates, sums=sums.sum(axis), weighted=True))
            for evidence, axis in ((plain.model, 3), (plain.baseline, 2))
        )
        return ModelPair(new, old, cells, squares[:, 0, 1] + squares[:, 1, 0])


def weighted_grid() -> list[WeightedScenario]:
    shapes = ((2, (300, 300)), (4, (50, 50)), (4, (30, 3000)), (10, (300, 300)))
    cases = (("fair", 0.05, "nobody"), ("spread", 0.01, "the lowest"), ("rare", 0.05, "half"))
    pairs = [PairedScenario(*shape, *case) for shape, case in itertools.product(shapes, cases)]
    return [WeightedScenario(*fields) for fields in itertools.product(pairs, WEIGHTINGS)]


def weighted_coverage(scenario: WeightedScenario, replications: int, meta_metrics=FORMS) -> dict:
    """Return the lowest coverage of any meta-metric, for each of SOURCES.

    A coverage below the nominal level is estimated again from five times as many fresh samples.
    """
    rng, weights = generator_for(scenario), scenario.weights
    profile = pair_of(weights).model.rates.profile
    chances = weights / weights.sum(axis=(1, 2), keepdims=True)

    def lowest_coverage(count: int) -> dict[str, float]:
        pairs = (scenario.sample(rng) for _ in range(count))
        cells = np.array([(pair.counts, replace(pair, squares=None).counts) for pair in pairs])
        return {
            source: min(coverage_by_metric(meta_metrics, profile, chances, counts).values())
            for source, counts in zip(SOURCES, cells.swapaxes(0, 1), strict=True)
        }

    covered = lowest_coverage(replications)
    return lowest_coverage(5 * replications) if min(covered.values()) < 1 - ALPHA else covered


def weighted_widths(scenario: WeightedScenario, replications: int) -> dict:
    """Return the paired over the unpaired width, for each of SOURCES.

    The unpaired interval is slow, so this draws one sample for every 400 replications.
    """
    rng, metric, widths = generator_for(scenario), meta_metric(MEAN_TYPE[0]), []
    for pair in (scenario.sample(rng) for _ in range(max(1, replications // 400))):
        ends = np.array(
            [
                paired_and_unpaired(variant, metric)
                for variant in (pair, replace(pair, squares=None))
            ]
        )
        paired, unpaired = np.ptp(ends, axis=-1).T
        widths.append(paired / unpaired)
    return dict(zip(SOURCES, np.mean(widths, axis=0).tolist(), strict=True))


def run_paired(runner: Runner) -> list[ErrorRate]:
    """Report coverage, widths and power. Only coverage is promised."""
    error_rates = _report_coverage(runner)
    _report_widths(runner)
    error_rates += _report_repeats(runner)
    error_rates += _report_weights(runner)
    _report_power()
    return error_rates


def _metric_error_rates(results: dict[PairedScenario, dict], samples: int) -> list[ErrorRate]:
    return [
        ErrorRate.from_coverage(f"{name} in {scenario}", share, samples)
        for scenario, coverages in results.items()
        for name, share in coverages.items()
    ]


def _report_coverage(runner: Runner) -> list[ErrorRate]:
    complete = runner.run(paired_coverage, paired_grid())
    print(f"{len(complete)} scenarios")
    print_row("meta-metric", "worst coverage", "in")
    for name in (metric.name for metric in FORMS):
        worst = min(complete, key=lambda scenario: complete[scenario][name])
        print_row(f"`{name}`", f"{complete[worst][name]:.1%}", worst)

    scenarios = [s for s in paired_grid((4,)) if s.disagreement == 0.05 and s.harmed == "half"]
    missing = runner.run(coverage_with_missing_decisions, scenarios, times=5)
    lowest = min(min(coverages.values()) for coverages in missing.values())
    print(f"With a tenth of the decisions missing, {len(missing)} scenarios: at worst {lowest:.1%}")
    # Any coverage below nominal in `complete` comes from the second, larger run.
    return [
        *_metric_error_rates(complete, runner.samples(10)),
        *_metric_error_rates(missing, runner.samples(5)),
    ]


def _compare_on_few_samples(scenario: PairedScenario, replications: int) -> dict:
    """The unpaired interval is slow, and the report pools many scenarios, so few samples do."""
    return compare_with_unpaired(scenario, max(1, replications // 100))


def _report_widths(runner: Runner) -> None:
    scenarios = [s for s in paired_grid() if s.disagreement == 0.05 or s.harmed == "nobody"]
    results = runner.run(_compare_on_few_samples, scenarios)
    names = (*MAX_TYPE, *MEAN_TYPE, DRAWN.name)

    def column(measurement: str, name: str, **fields: object) -> list[float]:
        """Return one measurement from the scenarios that have these values of their fields."""
        return [
            result[measurement, name]
            for scenario, result in results.items()
            if fields.items() <= vars(scenario).items()
        ]

    print("\nMedian paired over unpaired width, at 5% disagreement, by the subgroups' sizes")
    print_row("meta-metric", "all", *(f"{smallest} to {largest}" for smallest, largest in SIZES))
    for name in names:
        widths = [column("width", name, disagreement=0.05)]
        widths += [column("width", name, disagreement=0.05, sizes=sizes) for sizes in SIZES]
        print_row(f"`{name}`", *(f"{np.median(values):.2f}" for values in widths))

    print()
    print_row(
        "meta-metric",
        f"passes a margin of {MARGIN} with no change: paired",
        "unpaired",
        "coverage: reported interval",
        "unpaired",
    )
    for name in names:
        shares = (
            column("passes", name, harmed="nobody"),
            column("unpaired passes", name, harmed="nobody"),
            column("covers", name),
            column("unpaired covers", name),
        )
        print_row(f"`{name}`", *(f"{np.mean(values):.1%}" for values in shares))
    passes = [column("passes", MEAN_TYPE[0], harmed="nobody", sizes=sizes) for sizes in SIZES]
    by_size = ", ".join(f"{np.mean(values):.0%}" for values in passes)
    print(f"Passes of {MEAN_TYPE[0]} by size: {by_size}")


def _report_repeats(runner: Runner) -> list[ErrorRate]:
    results = runner.run(replicate_repeats, repeat_grid())
    doubtful = [scenario for scenario, result in results.items() if result["covers"] < 0.94]
    results |= runner.run(replicate_repeats, doubtful, times=5)
    worst = min(results, key=lambda scenario: results[scenario]["covers"])
    unclustered = min(result["covers without clustering"] for result in results.values())
    width = np.median([result["width"] for result in results.values()])
    print(f"\n{len(results)} scenarios with several rows to a person")
    print(f"Worst coverage: {results[worst]['covers']:.1%}, in {worst}")
    print(f"Worst coverage without --cluster: {unclustered:.1%}")
    print(f"Median paired over unpaired width of {MEAN_TYPE[0]}: {width:.2f}")
    error_rates = []
    for scenario, result in results.items():
        samples = runner.samples(5 if scenario in doubtful else 1)
        error_rates.append(
            ErrorRate.from_coverage(f"a score in {scenario}", result["covers"], samples, len(FORMS))
        )
    return error_rates


def _report_weights(runner: Runner) -> list[ErrorRate]:
    coverages = runner.run(weighted_coverage, weighted_grid())
    widths = runner.run(weighted_widths, weighted_grid())
    print(f"\n{len(coverages)} scenarios with sample weights, from the rows and from a table")
    print_row("weights", "worst coverage", f"median paired over unpaired width of `{MEAN_TYPE[0]}`")
    for name in WEIGHTINGS:
        scenarios = [scenario for scenario in coverages if scenario.weighting == name]
        lowest = (f"{min(coverages[s][source] for s in scenarios):.1%}" for source in SOURCES)
        median = (f"{np.median([widths[s][source] for s in scenarios]):.2f}" for source in SOURCES)
        print_row(name, ", ".join(lowest), ", ".join(median))
    # Any coverage below nominal comes from the second, larger run.
    samples = runner.samples(5)
    return [
        ErrorRate.from_coverage(
            f"a score from the {source} in {scenario}", share, samples, len(FORMS)
        )
        for scenario, by_source in coverages.items()
        for source, share in by_source.items()
    ]


def _report_power(samples: int = 60) -> None:
    print(f"\nTrue largest gaps of 0.168 and 0.213 on 30,000 rows: detected, of {samples} samples")
    print_row("subgroups", "disagreement", "paired", "unpaired")
    for subgroups in (4, 6, 10):
        for disagreement in (0.01, 0.05, 0.1):
            powers = power_to_detect_change(subgroups, disagreement, samples)
            print_row(
                subgroups, f"{disagreement:.0%}", *(round(samples * power) for power in powers)
            )

"""The part `impact`: false verdicts of the 80% rule, at a true ratio of 0.8 and for fair models."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from fairsect.auditing.impact import impact_ratios
from fairsect.inference.evidence import Evidence
from fairsect.metrics.rates import FOUR_FIFTHS
from statistical.coverage.promises import ErrorRate
from statistical.coverage.rates import WEIGHTS, sample_rates
from statistical.coverage.runner import Runner, generator_for

# Subgroup sizes by sex × race, in Adult's two files and ProPublica's two-year COMPAS file.
REAL_SIZES = {
    "Adult": (109, 119, 162, 192, 346, 693, 1555, 1569, 8642, 19174),
    "Adult test": (46, 66, 89, 93, 171, 309, 753, 808, 4385, 9561),
    "COMPAS": (2, 4, 14, 30, 67, 103, 310, 534, 567, 652, 1887, 3044),
}


@dataclass(frozen=True)
class ImpactScenario:
    """Subgroups whose true rate is either the highest rate or exactly four-fifths of that rate."""

    # The last subgroup is the largest, and has the `highest` true rate.
    people: tuple[int, ...]
    highest: float
    # The subgroups at four-fifths of the highest rate: "nobody", "one" or "the rest".
    behind: str
    # Whether the last subgroup is named as the reference. Otherwise the sample chooses it.
    named: bool = False
    # "plain", or one of WEIGHTS.
    kind: str = "plain"

    @property
    def is_behind(self) -> np.ndarray:
        count = {"nobody": 0, "one": 1, "the rest": len(self.people) - 1}[self.behind]
        return np.arange(len(self.people)) < count

    def __str__(self) -> str:
        reference = "named" if self.named else "highest"
        return (
            f"{len(self.people)} subgroups of {min(self.people)} to {max(self.people)}, "
            f"rate {self.highest}, {self.behind} behind, {reference} reference, {self.kind}"
        )


def boundary_grid() -> list[ImpactScenario]:
    """Return the scenarios in which some subgroup's true ratio is exactly 0.8."""

    def sizes(counts, equal):
        for count in counts:
            yield from ((size,) * count for size in equal)
            for ends in ((2, 2600), (100, 5000)):
                yield tuple(np.geomspace(*ends, count).round().astype(int).tolist())

    plain = itertools.product(
        [*sizes((2, 4, 10, 40), (10, 30, 200, 10_000)), *REAL_SIZES.values()],
        (0.05, 0.3, 0.6, 0.98),
        (("one", False), ("the rest", False), ("the rest", True)),
    )
    weighted = itertools.product(sizes((2, 4), (50, 1000)), (0.05, 0.6), WEIGHTS)
    return [
        *(
            ImpactScenario(people, highest, behind, named)
            for people, highest, (behind, named) in plain
            if len(people) > 2 or behind != "one"
        ),
        *(ImpactScenario(people, p, "the rest", kind=kind) for people, p, kind in weighted),
    ]


def fair_grid() -> list[ImpactScenario]:
    """Return the scenarios in which all true rates are equal."""
    plain = itertools.product(REAL_SIZES.values(), (0.05, 0.24, 0.45, 0.8), (False, True))
    weighted = itertools.product([REAL_SIZES["COMPAS"], (50,) * 4], (0.05, 0.45), WEIGHTS)
    return [
        *(ImpactScenario(people, rate, "nobody", named) for people, rate, named in plain),
        *(ImpactScenario(people, rate, "nobody", kind=kind) for people, rate, kind in weighted),
    ]


def replicate_impact(scenario: ImpactScenario, replications: int) -> dict[str, float]:
    """Return how often each verdict is given.

    `breach` and `adverse_impact` are the shares of samples in which any subgroup gets the verdict.
    `met` is the share for a single subgroup at four-fifths, of the size for which it is highest.
    `inconclusive` is the share of people whose subgroup gets that verdict.
    """
    rng, people, behind = generator_for(scenario), np.array(scenario.people), scenario.is_behind
    true_rates = scenario.highest * np.where(behind, FOUR_FIFTHS, 1)
    shares = np.column_stack([true_rates, 1 - true_rates])
    verdicts = np.full((replications, len(people)), "inconclusive")
    adverse = np.zeros(verdicts.shape, bool)
    for replication in range(replications):
        rates = sample_rates(people, shares, scenario.kind, rng)
        rates = rates if scenario.named else replace(rates, reference=None)
        for subgroup, fields in impact_ratios(Evidence(rates), adverse=False)[1].items():
            verdicts[replication, subgroup] = fields["four_fifths"]
            adverse[replication, subgroup] = fields["adverse_impact"]
    met = [np.mean(verdicts[:, behind & (people == size)] == "met") for size in set(people[behind])]
    return {
        "breach": float((verdicts == "breach").any(axis=1).mean()),
        "met": float(max(met, default=0)),
        "adverse_impact": float(adverse.any(axis=1).mean()),
        "inconclusive": float((verdicts == "inconclusive").mean(axis=0) @ people / people.sum()),
    }


def run_impact(runner: Runner) -> list[ErrorRate]:
    """Report the false verdicts, and how many people a fair model leaves without a verdict."""
    boundary = runner.run(replicate_impact, boundary_grid())
    fair = runner.run(replicate_impact, fair_grid())
    error_rates = []
    for truth, results, false_verdicts in (
        ("with the truth at 0.8", boundary, ("breach", "met")),
        ("with a fair model", fair, ("adverse_impact",)),
    ):
        print(f"\n{len(results)} scenarios of the 80% rule, {truth}")
        for verdict in false_verdicts:
            shares = {scenario: result[verdict] for scenario, result in results.items()}
            worst = max(shares, key=shares.get)
            print(f"False {verdict}: at worst {shares[worst]:.2%}, in {worst}")
            for scenario, share in shares.items():
                sizes = len(set(scenario.people)) if verdict == "met" else 1
                description = f"false {verdict} in {scenario}"
                error_rates.append(ErrorRate(description, share, runner.replications, sizes))
    inconclusive = np.mean([result["inconclusive"] for result in fair.values()])
    print(f"People with an inconclusive verdict: {inconclusive:.1%}")
    return error_rates

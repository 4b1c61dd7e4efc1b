"""Whole runs of `fairsect.check`.

The part `gate` measures false verdicts at a rule's limit, and whether the rows needed suffice. The
part `guard` measures how often a release policy catches a model that shuts a group out.
"""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

import fairsect
from fairsect.datasets import load_adult
from fairsect.inference.limits import least_growth
from statistical.coverage.promises import ErrorRate
from statistical.coverage.runner import Runner

LIMIT = 0.1
RULES = {
    "max:one-vs-all": {"meta": "max:one-vs-all", "at_most": LIMIT},
    "max:one-vs-mean": {"meta": "max:one-vs-mean", "at_most": LIMIT},
    "mean:one-vs-mean:size": {"meta": "mean:one-vs-mean:size", "at_most": LIMIT},
    "impact": {"impact_at_least": 0.8},
}


@dataclass(frozen=True)
class GateScenario:
    """Alternately high and low rates, with a true disparity of `reach` times the rule's limit."""

    rule: str
    sizes: tuple[int, ...]
    reach: float = 1
    strata: int = 1

    @property
    def rates(self) -> np.ndarray:
        signs = np.resize([1, -1], len(self.sizes))
        if self.rule == "impact":
            return np.where(signs > 0, 0.5, 0.5 * (1 - 0.2 * self.reach))
        score = fairsect.meta_metric(self.rule)(0.4 + 0.1 * signs, self.sizes)
        return 0.4 + 0.1 * signs * self.reach * LIMIT / score

    def sample(self, rng: np.random.Generator, growth: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw the numbers selected and the sizes, both shaped (stratum, subgroup)."""
        sizes = np.tile(np.round(growth * np.array(self.sizes)).astype(int), (self.strata, 1))
        return rng.binomial(sizes, self.rates), sizes

    def check(self, hits: np.ndarray, sizes: np.ndarray):
        """Return the report of `fairsect.check` on one sample."""
        stratum, subgroup = (np.tile(index.ravel(), 2) for index in np.indices(hits.shape))
        data = {
            "stratum": [f"s{index}" for index in stratum],
            "g": [f"g{index}" for index in subgroup],
            "p": np.repeat([1, 0], hits.size),
            "n": np.concatenate([hits.ravel(), (sizes - hits).ravel()]),
        }
        rule = RULES[self.rule] | {"metric": "selection_rate", "rationale": "A trial."}
        options = {"sensitive": "g", "prediction": "p", "count": "n", "subsets": "none"}
        options |= {"control": "stratum"} if self.strata > 1 else {}
        return fairsect.check(data, options | {"meta": "max:one-vs-all", "rule": [rule]})


EQUAL, SKEWED = (200,) * 10, (3000, 1500, 400, 300, 100, 60, 30, 15)


def many_strata_grid() -> list[GateScenario]:
    return [GateScenario(rule, (500, 500), strata=100) for rule in RULES]


def subgroup_grid() -> list[GateScenario]:
    rules = ("max:one-vs-mean", "impact")
    return [GateScenario(rule, sizes) for rule, sizes in product(rules, (EQUAL, SKEWED))]


def rows_needed_grid() -> list[GateScenario]:
    sizes = ((50,) * 10, EQUAL, SKEWED)
    return [GateScenario(*fields) for fields in product(RULES, sizes, (0, 0.5, 1.5))]


def _without_rows_needed():
    """Skip the search for the rows needed, which is slow and does not affect a verdict."""
    return patch(f"{least_growth.__module__}.{least_growth.__name__}", return_value=None)


def false_fails(scenario: GateScenario, replications: int) -> float:
    """Return the share of samples that fail, although the model does not exceed its limit."""
    rng = np.random.default_rng(0)
    reports = (scenario.check(*scenario.sample(rng)) for _ in range(replications))
    with _without_rows_needed():
        return float(np.mean([report.verdict == "fail" for report in reports]))


def false_clearances(scenario: GateScenario, replications: int) -> float:
    """Return the highest pass rate of any subgroup that is exactly at the limit."""
    rng, rates = np.random.default_rng(0), scenario.rates
    gaps = np.abs(rates - np.average(rates, weights=scenario.sizes))
    at_limit = rates < 0.5 if scenario.rule == "impact" else np.isclose(gaps, LIMIT)
    cases = (scenario.check(*scenario.sample(rng)).rules[0].cases[0] for _ in range(replications))
    with _without_rows_needed():
        cleared = [[subgroup.verdict == "pass" for subgroup in case.subgroups] for case in cases]
    return float(np.mean(cleared, axis=0)[at_limit].max())


def settled_by_the_rows(scenario: GateScenario, replications: int) -> list[bool]:
    """Return, for every inconclusive sample, whether the rows that it asks for give a verdict."""
    rng, settled = np.random.default_rng(0), []
    for _ in range(replications):
        hits, sizes = scenario.sample(rng)
        if needed := scenario.check(hits, sizes).rules[0].cases[0].rows_needed:
            more_hits, more = scenario.sample(rng, needed / sizes.sum())
            settled.append(scenario.check(hits + more_hits, sizes + more).verdict != "inconclusive")
    return settled


def run_gate(runner: Runner) -> list[ErrorRate]:
    """Report false verdicts. The rows needed are a guide, so nothing is promised of them."""
    error_rates = []
    for scenario, share in runner.run(false_fails, many_strata_grid()).items():
        print(f"{scenario.rule}, at the limit in {scenario.strata} strata: fails {share:.1%}")
        error_rates.append(ErrorRate(f"false fail in {scenario}", share, runner.replications))

    cleared = runner.run(false_clearances, subgroup_grid(), times=4)
    print(f"A subgroup that is at the limit is cleared, at worst: {max(cleared.values()):.1%}")
    for scenario, share in cleared.items():
        description = f"false clearance of a subgroup in {scenario}"
        error_rates.append(ErrorRate(description, share, runner.samples(4), len(scenario.sizes)))

    settled_by_reach = defaultdict(list)
    for scenario, settled in runner.run(settled_by_the_rows, rows_needed_grid(), times=0.2).items():
        settled_by_reach[scenario.reach] += settled
    for reach, settled in settled_by_reach.items():
        share = f"{np.mean(settled):.0%}" if settled else "nothing, since no sample needed rows"
        print(f"With the truth at {reach} × the limit, the rows needed settle {share}")
    return error_rates


def release_policy(candidate: str) -> dict:
    """Return the README's release policy, as `advise` writes it for rows that are counts."""
    answers = {"harm": "denied", "pattern": "blocks", "gap": "absolute", "size": "by-size"}
    return fairsect.advise(
        **answers,
        sensitive=["sex", "race"],
        label="repaid",
        prediction=["production", candidate],
        count="people",
        baseline="production",
        worse_by_at_most=0.02,
    ).policy


def with_a_group_shut_out(cells: pd.DataFrame) -> pd.DataFrame:
    """Add a candidate that copies production, except that it refuses every Black woman."""
    is_black_woman = (cells["sex"] == "Female") & (cells["race"] == "Black")
    return cells.assign(shut_out=cells["production"].where(~is_black_woman, 0))


def verdicts(cells: pd.DataFrame, candidate: str, rows: int, samples: int) -> Counter:
    """Count the verdicts over samples of `rows` rows, drawn with replacement."""
    rng, policy = np.random.default_rng(rows), release_policy(candidate)
    drawn = rng.multinomial(rows, cells["people"] / cells["people"].sum(), samples)
    return Counter(
        fairsect.check(cells.assign(people=people), policy, subsets="none").verdict
        for people in drawn
    )


def adult_decisions(learner: str) -> pd.DataFrame:
    """Return counts of out-of-fold decisions on Adult. The retrain has other folds and seed."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.preprocessing import scale

    adult = pd.concat([load_adult("train"), load_adult("test")], ignore_index=True)
    label = (adult["income"] == ">50K").astype(int)
    features = scale(pd.get_dummies(adult.drop(columns=["income", "fnlwgt"]), dtype=float))
    people = adult[["sex", "race"]].assign(repaid=label)
    for seed, name in enumerate(["production", "retrain"]):
        model = (
            HistGradientBoostingClassifier(random_state=seed)
            if learner == "boosting"
            else LogisticRegression(max_iter=500)
        )
        folds = KFold(3, shuffle=True, random_state=seed)
        people[name] = cross_val_predict(model, features, label, cv=folds)
    return with_a_group_shut_out(people.value_counts().sort_index().reset_index(name="people"))


def run_guard(runner: Runner) -> list[ErrorRate]:
    """Report the verdicts on a harmful and a harmless candidate. Power is not promised."""
    if not os.environ.get("FAIRSECT_DATA"):
        print("Skipped: FAIRSECT_DATA must name a folder with adult.data and adult.test.")
        return []
    samples = runner.replications
    for learner in ("boosting", "logistic"):
        cells = adult_decisions(learner)
        for candidate, rows in product(("shut_out", "retrain"), (3_000, 10_000, 50_000)):
            counts = verdicts(cells, candidate, rows, samples)
            shares = ", ".join(
                f"{verdict} {counts[verdict] / samples:.1%}"
                for verdict in ("fail", "inconclusive", "pass")
            )
            print(f"{learner}, {candidate}, {rows:,} rows: {shares}", flush=True)
    return []

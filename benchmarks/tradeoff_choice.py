"""Does `tradeoff` choose truly fairer models by the estimate than by the raw score?

    python benchmarks/tradeoff_choice.py

For each made-up population, the candidates of a search are fitted once. Their true scores and
accuracies are measured on all the population's rows. Many small samples of the population then
serve as the choosing rows. On each sample `tradeoff`'s own rule chooses three times: from the raw
scores, from their estimates, and from the true scores, which show how good a choice could be. The
final refit and the check on the reporting rows are left out.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit

from fairsect.mitigation import FairLogisticRegression, tradeoff
from fairsect.mitigation.alternatives.results import ChoiceRule
from fairsect.mitigation.goal import People

POPULATION, TRAINING = 300_000, 4_000
CHOOSING = (500, 3_000)
POPULATIONS, SAMPLES = 6, 10
# Each attribute's shares. The 24 subgroups hold from 0.4% to 15% of the people.
LEVELS = {"sex": [0.5, 0.5], "race": [0.6, 0.25, 0.1, 0.05], "age": [0.5, 0.35, 0.15]}
METAS = ("max:one-vs-mean", "mean:one-vs-mean:size")
# The rule with a limit sets it at this fraction of the plain model's true score.
LIMIT = 0.6
COST = 0.02


def population(rng):
    """Return features, labels and attributes. Half of the features depend on the attributes."""
    people = pd.DataFrame({name: rng.choice(len(p), POPULATION, p=p) for name, p in LEVELS.items()})
    X = rng.normal(size=(POPULATION, 6))
    for column, (name, shares) in enumerate(LEVELS.items()):
        X[:, column] += rng.normal(0, 0.7, len(shares))[people[name]]
    y = rng.random(POPULATION) < expit(X @ rng.uniform(0.4, 1, 6) - 0.5)
    return X, y.astype(int), people


def choices(estimator, meta, rng):
    """Yield the true figures of each choice among one search's candidates."""
    X, y, attributes = population(rng)
    with warnings.catch_warnings(action="ignore"):
        training = {"X": X[:TRAINING], "y": y[:TRAINING]}
        search = tradeoff(
            estimator, **training, sensitive_features=attributes[:TRAINING], meta=meta
        )
        # The plain model is the first.
        decisions = [point.model.predict(X) == 1 for point in search.points]
    everyone = replace(search._reporting, people=People.read(attributes, y == 1, None))
    truths = [everyone.trial(decided) for decided in decisions]
    limit = LIMIT * truths[0].score
    rules = {"fairest": ChoiceRule(None, COST), "limit": ChoiceRule(limit, None)}

    for size in np.repeat(CHOOSING, SAMPLES):
        rows = TRAINING + rng.choice(POPULATION - TRAINING, size, replace=False)
        sample = replace(everyone, people=everyone.people.take(rows))
        measured = [sample.trial(decided[rows], decisions[0][rows]) for decided in decisions]
        scores_by = {
            "raw": [trial.score for trial in measured],
            "estimate": [trial.estimate for trial in measured],
            "truth": [truth.score for truth in truths],
        }
        for by, scores in scores_by.items():
            trials = [
                replace(trial, score=score, estimate=None)
                for trial, score in zip(measured, scores, strict=True)
            ]
            for name, rule in rules.items():
                standings = rule.standings(trials, trials[0])
                figures = {"rule": name, "meta": meta, "rows": size, "by": by, "chose": False}
                if "chosen" in standings:
                    truth = truths[standings.index("chosen")]
                    figures.update(
                        chose=True,
                        score_over_plain=truth.score / truths[0].score,
                        accuracy_lost=truths[0].accuracy - truth.accuracy,
                        over_limit=float(truth.score > limit) if rule.at_most else np.nan,
                    )
                yield figures


def main():
    rng = np.random.default_rng(0)
    records = []
    for meta in METAS:
        for index in range(POPULATIONS):
            booster = LGBMClassifier(n_estimators=40, num_leaves=8, n_jobs=1, verbose=-1)
            estimator = booster if index % 2 else FairLogisticRegression(meta=meta)
            records += [{"population": index, **row} for row in choices(estimator, meta, rng)]

    case = ["rule", "meta", "rows"]
    by_population = pd.DataFrame(records).groupby([*case, "by", "population"]).mean()
    print(by_population.groupby([*case, "by"]).mean().round(4).to_string())
    scores = by_population.score_over_plain.unstack("by")
    change = (scores.estimate - scores.raw).groupby(case).agg(["mean", "sem"])
    print("\nChange in score_over_plain by the estimate, with its standard error over populations")
    print(change.round(3).to_string())


if __name__ == "__main__":
    main()

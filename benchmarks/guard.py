"""How often the README's release policy catches a model that shuts a group out, on UCI Adult.

    python benchmarks/guard.py [--samples 200]

It needs the raw Adult files, in the folder that FAIRSECT_DATA names or else downloaded.
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

import fairsect

ROWS = (3_000, 10_000, 50_000)
VERDICTS = ("fail", "inconclusive", "pass")


def release_policy(candidate: str) -> dict:
    """As `advise` writes it in the README, for rows that are counts."""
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
    is_black_woman = (cells["sex"] == "Female") & (cells["race"] == "Black")
    return cells.assign(shut_out=cells["production"].where(~is_black_woman, 0))


def verdicts(cells: pd.DataFrame, candidate: str, rows: int, samples: int) -> Counter:
    """Over samples of so many rows, drawn with replacement."""
    rng, policy = np.random.default_rng(rows), release_policy(candidate)
    drawn = rng.multinomial(rows, cells["people"] / cells["people"].sum(), samples)
    return Counter(
        fairsect.check(cells.assign(people=people), policy, subsets="none").verdict
        for people in drawn
    )


def decisions(learner: str) -> pd.DataFrame:
    """Out-of-fold decisions on all 48,842 rows. The retrain has other folds and another seed."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.preprocessing import scale

    from fairsect.datasets import load_adult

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    samples = parser.parse_args().samples
    for learner in ("boosting", "logistic"):
        cells = decisions(learner)
        for candidate in ("shut_out", "retrain"):
            for rows in ROWS:
                counts = verdicts(cells, candidate, rows, samples)
                shares = ", ".join(f"{name} {counts[name] / samples:.1%}" for name in VERDICTS)
                print(f"{learner}, {candidate}, {rows:,} rows: {shares}", flush=True)


if __name__ == "__main__":
    main()

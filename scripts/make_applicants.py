"""Rebuild the made-up applicant export of `fairsect demo hiring`.

python scripts/make_applicants.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

TARGET = Path(__file__).parent.parent / "src" / "fairsect" / "data" / "applicants.csv"
TITLE = "MADE-UP DATA: no real people or employer"
JOBS = ["Analyst", "Cashier", "Driver", "Engineer"]
SEXES = {"Male": 0.49, "Female": 0.45, "FEMALE": 0.01, "Decline to self-identify": 0.04, "": 0.01}
# Each one's share of the applicants, and the points that are added to its scores.
RACES = {
    "White": (0.36, 0),
    "Black or African American": (0.21, -8),
    "Hispanic or Latino": (0.17, 0),
    "Hispanic/Latino": (0.01, 0),
    "Asian": (0.13, 0),
    "Two or More Races": (0.035, 0),
    "American Indian or Alaska Native": (0.008, 0),
    "Native Hawaiian or Other Pacific Islander": (0.007, 0),
    "I do not wish to answer": (0.05, 0),
    "": (0.02, 0),
}


def applicants(size: int = 1500, jobs: list[str] = JOBS, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    shares, bias = np.array(list(RACES.values())).T
    race = rng.choice(len(RACES), size, p=shares)
    score = (rng.normal(62, 14, size) + bias[race]).round().clip(0, 100).astype(int)
    screened = score + rng.normal(0, 4, size) >= 60
    withdrew = rng.random(size) < 0.05
    interviewed = screened & ~withdrew
    finalist = interviewed & (rng.random(size) < 0.6)
    hired = finalist & (rng.random(size) < 0.6)
    return pd.DataFrame(
        {
            "applied": np.datetime64("2026-01-01")
            + np.sort(rng.integers(365, size=size)).astype("timedelta64[D]"),
            "job": rng.choice(jobs, size),
            "gender": rng.choice(list(SEXES), size, p=list(SEXES.values())),
            "race_ethnicity": np.array(list(RACES))[race],
            "score": score,
            "screen": np.where(screened, "Passed", "Failed"),
            "interview": np.select([finalist, interviewed], ["Passed", "Failed"], ""),
            "offer": np.select([hired, finalist], ["Hired", "Rejected"], ""),
            "status": np.where(withdrew, "Withdrew", "Closed"),
        }
    )


def export() -> str:
    return f"{TITLE}\n{applicants().to_csv(index=False, lineterminator=chr(10))}"


if __name__ == "__main__":
    TARGET.write_text(export(), newline="")

"""Calibration: how often true risks are called wrong, and how often the intervals hold.

It has the parts `scores` and `cutoffs` of calibration.py.
Every sample draws new people, scores and outcomes.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import fairsect
from fairsect.auditing.every_cutoff import every_cutoff
from fairsect.auditing.findings import findings_of
from fairsect.auditing.risk_checks import calibration_of
from fairsect.auditing.settings import read_settings
from fairsect.inference.evidence import Evidence
from fairsect.meta import meta_metric
from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, OBSERVED_OVER_EXPECTED
from fairsect.metrics.values import values_of

SIZES = {
    "4 of 30": (30,) * 4,
    "20 of 30": (30,) * 20,
    "6 of 200": (200,) * 6,
    "2 of 2,000": (2000,) * 2,
    "30 to 2,000": (30, 30, 60, 100, 200, 500, 1000, 2000),
}
# The mean and the deviation of the scores' logits.
OUTCOMES = {"common": (-0.5, 1.5), "rare": (-4.2, 1.0), "very rare": (-6.5, 1.5), "flat": (-3, 0)}
# The true risk's logit is a shift plus a slope times the score's. The last is in one subgroup only.
TRUTHS = {
    "calibrated": (0, 1),
    "all too low": (0.8, 1),
    "too sure": (-0.3, 0.5),
    "one off": (-1, 1),
}
GAP = meta_metric("max:one-vs-all")
# People have several rows in "clusters", and in "frequent" the more the higher their score.
# In "sites", each of a few clusters has its own error.
KINDS = ("plain", "weights", "clusters", "frequent", "sites")
SITES, SITE_SPREAD = 25, 0.8
ROWS_A_PERSON = 4
MOST_ALARMS, LEAST_COVERAGE = 0.07, 0.92


@dataclass(frozen=True)
class RiskScenario:
    sizes: str
    outcome: str
    truth: str = "calibrated"
    # One of KINDS.
    kind: str = "plain"

    def __str__(self) -> str:
        return ", ".join(vars(self).values())

    @property
    def is_clustered(self) -> bool:
        return self.kind in ("clusters", "frequent", "sites")

    def risks(self, scores: np.ndarray, groups: np.ndarray | int) -> np.ndarray:
        shift, slope = TRUTHS[self.truth]
        is_off = groups == len(SIZES[self.sizes]) - 1 if self.truth == "one off" else True
        return np.where(is_off, expit(shift + slope * logit(scores)), scores)


def risk_grid() -> list[RiskScenario]:
    usual = [RiskScenario(*each) for each in product(SIZES, OUTCOMES)]
    mixed = [each for each in usual if each.sizes == "30 to 2,000" and each.outcome != "flat"]
    off = [replace(each, truth=truth) for each in mixed for truth in list(TRUTHS)[1:]]
    small = [each for each in usual if each.sizes == "6 of 200" or each.sizes == "20 of 30"]
    others = [replace(each, kind=kind) for each in small for kind in KINDS[1:4]]
    sites = [replace(each, kind="sites") for each in usual if each.sizes == "2 of 2,000"]
    return usual + off + others + sites


@cache
def truth_of(scenario: RiskScenario, group: int) -> tuple[float, float, float]:
    """A subgroup's gap, observed over expected, and error with no ranges, by quadrature."""
    centre, spread = OUTCOMES[scenario.outcome]
    normal = np.linspace(-7, 7, 20_001)
    density = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    scores = expit(centre + spread * normal)
    risks = scenario.risks(scores, group)
    gaps = scores - risks
    return density @ gaps, (density @ risks) / (density @ scores), np.sqrt(density @ gaps**2)


def samples(scenario: RiskScenario, replications: int) -> pd.DataFrame:
    rng, sizes = np.random.default_rng(0), SIZES[scenario.sizes]
    groups = np.tile(np.repeat(np.arange(len(sizes)), sizes), replications)
    scores = expit(rng.normal(*OUTCOMES[scenario.outcome], len(groups)))
    frame = pd.DataFrame(
        {
            "sample": np.repeat(np.arange(replications), sum(sizes)),
            "g": groups,
            "s": scores,
            "y": (rng.random(len(groups)) < scenario.risks(scores, groups)).astype(int),
            "w": rng.lognormal(0, 0.8, len(groups)),
            "id": np.arange(len(groups)),
        }
    )
    if not scenario.is_clustered:
        return frame
    if scenario.kind == "sites":
        site = frame["sample"] * SITES + rng.integers(SITES, size=len(frame))
        # The sites' errors average 0 at every score, so the scores are still calibrated.
        errors = rng.uniform(-SITE_SPREAD, SITE_SPREAD, SITES * replications)[site]
        risks = frame.s + errors * frame.s * (1 - frame.s)
        return frame.assign(id=site, y=(rng.random(len(frame)) < risks).astype(int))
    if scenario.kind == "frequent":
        # All of a person's rows have one outcome, and the top fifth have most of the rows.
        return frame.loc[frame.index.repeat(np.where(frame.s > frame.s.quantile(0.8), 10, 1))]
    # Half of a person's further rows repeat the first outcome, and the others are drawn afresh.
    frame = frame.loc[frame.index.repeat(ROWS_A_PERSON)]
    afresh = (rng.random(len(frame)) < frame.s).astype(int)
    return frame.assign(y=frame.y.where(rng.random(len(frame)) < 0.5, afresh))


def replicate_risks(scenario: RiskScenario, replications: int) -> dict[str, float]:
    """Each sample is a stratum of one table, so that the rows are read once."""
    metrics = [CALIBRATION_GAP, OBSERVED_OVER_EXPECTED]
    if not scenario.is_clustered:
        metrics.append(CALIBRATION_ERROR)
    table = fairsect.tabulate(
        samples(scenario, replications),
        sensitive="g",
        control="sample",
        categorical="sample",
        score="s",
        label="y",
        metric=[each.name for each in metrics],
        weight="w" if scenario.kind == "weights" else None,
        cluster="id" if scenario.is_clustered else None,
    )
    truths = np.array([truth_of(scenario, g) for g in range(len(SIZES[scenario.sizes]))]).T
    found: dict[str, list] = {}
    for metric, truth in zip(metrics, truths, strict=False):
        name = metric.name.removeprefix("calibration_").replace("observed_over_expected", "ratio")
        for values in values_of(table, metric, 1, None):
            evidence = Evidence(values)
            low, high = evidence.sampling.subgroup_intervals(evidence.alpha)
            least, most = evidence.estimate(GAP, values.score(GAP)[0]).interval
            seen = {
                f"{name} covers": (low <= truth + 1e-12) & (truth <= high + 1e-12),
                f"{name}'s score covers": least <= np.ptp(truth).round(12) <= most,
                f"{name} differs": any(each.clear for each in findings_of(evidence, None)),
            }
            if metric is CALIBRATION_GAP:
                calibration = calibration_of(evidence)
                every = (calibration.overall, *calibration.subgroups)
                seen["announced"] = any(each.miscalibrated for each in every)
                most_errors = [each.error_interval[1] for each in calibration.subgroups]
                seen["error's upper end covers"] = truths[2] <= np.array(most_errors)
            for what, outcome in seen.items():
                found.setdefault(what, []).append(outcome)
    # A subgroup's coverage is that of all the subgroups of its size and truth.
    alike = [str(each) for each in zip(SIZES[scenario.sizes], truths[0], strict=True)]
    return {
        what: float(pd.Series(np.mean(each, axis=0)).groupby(np.array(alike)).mean().min())
        if np.ndim(each) > 1
        else float(np.mean(each))
        for what, each in found.items()
    }


def report_risks(measured: dict[RiskScenario, dict[str, float]]) -> bool:
    met = True
    for kind in KINDS:
        own = {scenario: each for scenario, each in measured.items() if scenario.kind == kind}
        true = {scenario: each for scenario, each in own.items() if scenario.truth == "calibrated"}
        print(f"\n{len(own)} scenarios, {kind}; {len(true)} with calibrated scores")
        for what in next(iter(own.values())):
            is_coverage = what.endswith("covers")
            shares = {s: each[what] for s, each in (own if is_coverage else true).items()}
            worst = (min if is_coverage else max)(shares, key=shares.get)
            print(f"{what}: at worst {shares[worst]:.1%}, in {worst}")
            met &= shares[worst] >= LEAST_COVERAGE if is_coverage else shares[worst] <= MOST_ALARMS
        for scenario in (each for each in own if each not in true):
            print(f"announced in {scenario}: {own[scenario]['announced']:.1%}")
    return met


def replicate_cutoffs(sizes: str, replications: int) -> dict[str, float]:
    """Two unrelated scores that are both fair, so any finding or lead is a false one."""
    rng, found = np.random.default_rng(0), []
    groups = np.repeat(np.arange(len(SIZES[sizes])), SIZES[sizes])
    for _ in range(replications):
        rows = {"g": groups, "a": rng.random(len(groups)), "b": rng.random(len(groups))}
        table = fairsect.tabulate(rows, sensitive="g", score=["a", "b"], every_cutoff=True)
        curves = every_cutoff(table, read_settings(table.design, every_cutoff=True, meta=GAP))
        found.append([np.mean([bool(c.findings) for c in curves.curves]), bool(curves.leads)])
    return dict(zip(("finding", "lead"), np.mean(found, axis=0), strict=True))


def report_cutoffs(measured: dict[str, dict[str, float]]) -> bool:
    print(f"\n{len(measured)} scenarios of every cut-off, with fair scores")
    for what in ("finding", "lead"):
        worst = max(measured, key=lambda sizes: measured[sizes][what])
        print(f"a {what} at some cut-off: at worst {measured[worst][what]:.1%}, in {worst}")
    return all(share <= MOST_ALARMS for each in measured.values() for share in each.values())

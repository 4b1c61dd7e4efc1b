"""Risk scores: the parts `scores` (calibration tests and intervals) and `cutoffs` (every cut-off).

Every sample draws new people, scores and outcomes.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import fairsect
from fairsect.analyses.scores.cutoffs import every_cutoff
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.findings import findings_of
from fairsect.auditing.settings import read_settings
from fairsect.inference.evidence import Evidence
from fairsect.meta import meta_metric
from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, OBSERVED_OVER_EXPECTED
from fairsect.metrics.values import values_of
from statistical.coverage.promises import ErrorRate
from statistical.coverage.runner import Runner

SIZES = {
    "4 of 30": (30,) * 4,
    "20 of 30": (30,) * 20,
    "6 of 200": (200,) * 6,
    "2 of 2,000": (2000,) * 2,
    "30 to 2,000": (30, 30, 60, 100, 200, 500, 1000, 2000),
}
# The mean and the standard deviation of the scores' logits.
OUTCOMES = {"common": (-0.5, 1.5), "rare": (-4.2, 1.0), "very rare": (-6.5, 1.5), "flat": (-3, 0)}
# (shift, slope) in logit(risk) = shift + slope × logit(score). "one off" affects one subgroup only.
TRUTHS = {
    "calibrated": (0, 1),
    "all too low": (0.8, 1),
    "too sure": (-0.3, 0.5),
    "one off": (-1, 1),
}
GAP = meta_metric("max:one-vs-all")
# In "clusters" everyone has several rows, and in "frequent" only people with high scores do.
# In "sites" the calibration error varies between a few large clusters.
KINDS = ("plain", "weights", "clusters", "frequent", "sites")
SITES, SITE_SPREAD = 25, 0.8
ROWS_A_PERSON = 4


@dataclass(frozen=True)
class RiskScenario:
    """Risk scores with a known calibration. The fields are keys of SIZES, OUTCOMES and TRUTHS."""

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
        """Return the true probability of the outcome for these scores."""
        shift, slope = TRUTHS[self.truth]
        is_off = groups == len(SIZES[self.sizes]) - 1 if self.truth == "one off" else True
        return np.where(is_off, expit(shift + slope * logit(scores)), scores)


def risk_grid() -> list[RiskScenario]:
    usual = [RiskScenario(*fields) for fields in product(SIZES, OUTCOMES)]
    mixed = [base for base in usual if base.sizes == "30 to 2,000" and base.outcome != "flat"]
    off = [replace(base, truth=truth) for base in mixed for truth in list(TRUTHS)[1:]]
    small = [base for base in usual if base.sizes in ("6 of 200", "20 of 30")]
    others = [replace(base, kind=kind) for base in small for kind in KINDS[1:4]]
    sites = [replace(base, kind="sites") for base in usual if base.sizes == "2 of 2,000"]
    return usual + off + others + sites


@cache
def truth_of(scenario: RiskScenario, group: int) -> tuple[float, float, float]:
    """Return a subgroup's true calibration gap, O/E ratio and unbinned error, by quadrature."""
    centre, spread = OUTCOMES[scenario.outcome]
    normal = np.linspace(-7, 7, 20_001)
    density = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    scores = expit(centre + spread * normal)
    risks = scenario.risks(scores, group)
    gaps = scores - risks
    return density @ gaps, (density @ risks) / (density @ scores), np.sqrt(density @ gaps**2)


def samples(scenario: RiskScenario, replications: int) -> pd.DataFrame:
    """Return the rows of all the samples, numbered in the column `sample`."""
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
    # Half of a person's further rows repeat the first outcome. The others are independent.
    frame = frame.loc[frame.index.repeat(ROWS_A_PERSON)]
    redrawn = (rng.random(len(frame)) < frame.s).astype(int)
    return frame.assign(y=frame.y.where(rng.random(len(frame)) < 0.5, redrawn))


def replicate_risks(scenario: RiskScenario, replications: int) -> dict[str, float]:
    """Return coverages, under the keys that end in "covers", and the tests' rejection rates.

    The samples are strata of one table, so that the rows are read only once.
    """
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
        metric=[metric.name for metric in metrics],
        weight="w" if scenario.kind == "weights" else None,
        cluster="id" if scenario.is_clustered else None,
    )
    truths = np.array([truth_of(scenario, g) for g in range(len(SIZES[scenario.sizes]))]).T
    true_gaps, _, true_errors = truths
    outcomes = defaultdict(list)
    for metric, truth in zip(metrics, truths, strict=False):
        name = metric.name.removeprefix("calibration_").replace("observed_over_expected", "ratio")
        for values in values_of(table, metric, 1, None):
            evidence = Evidence(values)
            lows, highs = evidence.sampling.subgroup_intervals(evidence.alpha)
            outcomes[f"{name} covers"].append((lows <= truth + 1e-12) & (truth <= highs + 1e-12))
            low, high = evidence.score_bounds(GAP, values.score(GAP)[0]).interval
            outcomes[f"{name}'s score covers"].append(low <= np.ptp(truth).round(12) <= high)
            findings = findings_of(evidence, None)
            outcomes[f"{name} differs"].append(any(finding.clear for finding in findings))
            if metric is CALIBRATION_GAP:
                calibration = calibration_of(evidence)
                checks = (calibration.overall, *calibration.subgroups)
                outcomes["miscalibrated"].append(any(check.miscalibrated for check in checks))
                upper_ends = [check.error_interval[1] for check in calibration.subgroups]
                outcomes["error's upper end covers"].append(true_errors <= np.array(upper_ends))

    # Subgroups with the same size and truth are exchangeable, so their coverages are averaged.
    kinds = np.array([str(kind) for kind in zip(SIZES[scenario.sizes], true_gaps, strict=True)])
    shares = {}
    for measurement, values in outcomes.items():
        share = np.mean(values, axis=0)
        is_by_subgroup = np.ndim(share) > 0
        shares[measurement] = float(
            pd.Series(share).groupby(kinds).mean().min() if is_by_subgroup else share
        )
    return shares


def run_scores(runner: Runner) -> list[ErrorRate]:
    """Report coverage, false positives for calibrated scores, and power for the other scores."""
    all_results = runner.run(replicate_risks, risk_grid())
    error_rates = []
    for kind in KINDS:
        results = {s: result for s, result in all_results.items() if s.kind == kind}
        calibrated = [scenario for scenario in results if scenario.truth == "calibrated"]
        print(f"\n{len(results)} scenarios, {kind}; {len(calibrated)} with calibrated scores")
        for measurement in next(iter(results.values())):
            if measurement.endswith("covers"):
                shares = {scenario: result[measurement] for scenario, result in results.items()}
                worst = min(shares, key=shares.get)
                error_rates += [
                    ErrorRate.from_coverage(
                        f"{measurement.removesuffix(' covers')} in {scenario}",
                        share,
                        runner.replications,
                        worst_of=len(set(SIZES[scenario.sizes])),
                    )
                    for scenario, share in shares.items()
                ]
            else:
                shares = {scenario: results[scenario][measurement] for scenario in calibrated}
                worst = max(shares, key=shares.get)
                error_rates += [
                    ErrorRate(f"a false '{measurement}' in {scenario}", share, runner.replications)
                    for scenario, share in shares.items()
                ]
            print(f"{measurement}: at worst {shares[worst]:.1%}, in {worst}")
        for scenario, result in results.items():
            if scenario not in calibrated:
                print(f"miscalibration detected in {scenario}: {result['miscalibrated']:.1%}")
    return error_rates


def replicate_cutoffs(sizes: str, replications: int) -> dict[str, float]:
    """Return false positive rates for two independent scores that are both fair.

    A "finding" is a subgroup that differs at some cut-off. A "lead" is a model that is called
    fairer than the other model at some cut-off.
    """
    rng, outcomes = np.random.default_rng(0), []
    groups = np.repeat(np.arange(len(SIZES[sizes])), SIZES[sizes])
    for _ in range(replications):
        rows = {"g": groups, "a": rng.random(len(groups)), "b": rng.random(len(groups))}
        table = fairsect.tabulate(rows, sensitive="g", score=["a", "b"], every_cutoff=True)
        curves = every_cutoff(table, read_settings(table.design, every_cutoff=True, meta=GAP))
        findings = [bool(curve.findings) for curve in curves.curves]
        outcomes.append([np.mean(findings), bool(curves.leads)])
    return dict(zip(("finding", "lead"), np.mean(outcomes, axis=0), strict=True))


def run_cutoffs(runner: Runner) -> list[ErrorRate]:
    """Report the false positive rates of an audit at every cut-off."""
    results = runner.run(replicate_cutoffs, list(SIZES))
    print(f"\n{len(results)} scenarios of every cut-off, with fair scores")
    for claim in ("finding", "lead"):
        worst = max(results, key=lambda sizes: results[sizes][claim])
        print(f"a {claim} at some cut-off: at worst {results[worst][claim]:.1%}, in {worst}")
    return [
        ErrorRate(f"false {claim} in {sizes}", share, runner.replications)
        for sizes, result in results.items()
        for claim, share in result.items()
    ]

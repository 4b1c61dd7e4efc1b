"""The part `hiring`: false findings of a hiring audit, beside the customary uncorrected test."""

from make_applicants import applicants

import fairsect
from fairsect.analyses.hiring.findings import conclude
from statistical.coverage.promises import ErrorRate
from statistical.coverage.runner import Runner

COLUMNS = {"sex": "gender", "race": "race_ethnicity", "positive": "Passed"}
AUDITS = {
    "one decision": {"prediction": "screen"},
    "a score and three stages, by job": {
        "score": "score",
        "stage": ["screen", "interview", "offer"],
        "job": "job",
        "positive": ["Passed", "Hired"],
    },
}


def false_findings(audit: str, replications: int) -> tuple[int, int]:
    """Count the samples with a finding, where race is shuffled among 2,000 applicants.

    The first count is of headlines that report evidence of adverse impact. The second is of
    samples in which some category is below four-fifths and significant without any correction.
    """
    headlines = uncorrected = 0
    for seed in range(replications):
        frame = applicants(2000, seed=seed)
        frame["race_ethnicity"] = frame.race_ethnicity.sample(frac=1, random_state=seed).array
        report = fairsect.hiring_audit(frame, **COLUMNS | AUDITS[audit])
        headlines += conclude(report).is_alarming
        uncorrected += any(
            category.reading == "below_and_significant"
            for table in report.tables
            for category in table.categories
        )
    return headlines, uncorrected


def run_hiring(runner: Runner) -> list[ErrorRate]:
    """Report both counts. Only the headline's error rate is promised."""
    samples, error_rates = runner.replications, []
    for audit, (headlines, uncorrected) in runner.run(false_findings, list(AUDITS)).items():
        print(
            f"{samples} fair exports, {audit}: the headline finds evidence in {headlines}, "
            f"and some category is below four-fifths and significant in {uncorrected}"
        )
        error_rates.append(ErrorRate(f"false headline for {audit}", headlines / samples, samples))
    return error_rates

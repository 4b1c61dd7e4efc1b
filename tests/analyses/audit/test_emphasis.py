"""Which part of an audit gives its main answer, and that the report follows that decision."""

import numpy as np
import pandas as pd
import pytest
from media import cards
from scipy.special import expit

import fairsect
from fairsect.analyses.audit.results import choose_emphasis

pytestmark = pytest.mark.usefixtures("without_charts")


@pytest.fixture(scope="module")
def loans():
    """The groups default alike. `fair` is the true risk, and `biased` overstates it for b."""
    rng, size = np.random.default_rng(0), 6000
    group, logit = rng.choice(list("ab"), size), rng.normal(size=size) - 1
    return pd.DataFrame(
        {
            "g": group,
            "defaulted": (rng.random(size) < expit(logit)).astype(int),
            "fair": expit(logit),
            "biased": expit(logit + (group == "b")),
        }
    )


def audit(frame, **options):
    read = {"sensitive": "g", "label": "defaulted", "adverse": True, "meta": "max:one-vs-all"}
    return fairsect.audit(frame, **read, **options)


def cards_with_a_next_step(report):
    return [
        index for index, (_, _, words) in enumerate(cards(report.to_html())) if "Next:" in words
    ]


def test_a_miscalibrated_score_leads_where_there_are_no_decisions(loans):
    report = audit(loans, score="biased")
    emphasis = choose_emphasis(report)
    assert (emphasis.cutoffs, emphasis.calibration, emphasis.main_result) == (False, True, None)
    assert "overstates" in cards(report.to_html())[0][1]
    assert cards_with_a_next_step(report) == [0]


def test_an_adverse_impact_leads_over_calibration_that_was_not_asked_for(loans):
    report = audit(loans, score="biased", threshold=0.4, metric="selection_rate")
    emphasis = choose_emphasis(report)
    assert not emphasis.calibration
    assert emphasis.main_result is report.results[0]
    first, second = (headline for _, headline, _ in cards(report.to_html()))
    assert "more often" in first
    assert "overstates" in second


@pytest.mark.parametrize(("options", "leads"), [({}, True), ({"threshold": 0.4}, False)])
def test_the_cutoffs_lead_only_where_no_threshold_is_chosen(loans, options, leads):
    report = audit(loans, score="fair", every_cutoff=True, **options)
    assert choose_emphasis(report).cutoffs == leads
    are_on_cutoffs = ["cut-off" in headline for _, headline, _ in cards(report.to_html())]
    assert sum(are_on_cutoffs) == 1
    assert are_on_cutoffs[0] == leads

"""What a control does to a gap, as the reader is told it: before and after, and the next step."""

import itertools
from dataclasses import replace
from functools import cache

import pytest
from media import brief, in_order
from strata_samples import BERKELEY, COLUMNS, as_frame

import fairsect
from fairsect.analyses.like_for_like.results import ControlEffect, ExplainedGap, StrataDisagreement

# The keywords of each claim that a sentence or a next step can make. These tests check that the
# printed claims agree with each other, so they have to read the text.
CLAIMS = {
    "none": ("none of it", "not accounted for"),
    "some": ("account for about", "account for all", "goes with c"),
    "unsettled": ("cannot tell how much", "do not take it as explained"),
    "hidden": ("hide it", "hide a gap"),
}
CLAIM_OF_EFFECT = {
    ControlEffect.HIDES: "hidden",
    ControlEffect.REVERSES: "hidden",
    ControlEffect.ACCOUNTS_FOR_NONE: "none",
    ControlEffect.ACCOUNTS_FOR_PART: "some",
    ControlEffect.ACCOUNTS_FOR_MUCH: "some",
    ControlEffect.UNSETTLED: "unsettled",
}


def audit(strata, **options):
    return fairsect.audit(as_frame(strata), **COLUMNS | options)


def claims(report):
    words = brief(report)
    return {claim for claim, phrases in CLAIMS.items() if any(p in words for p in phrases)}


def two_jobs(women):
    return {"x": {"M": (210, 300), "F": women[0]}, "y": {"M": (30, 100), "F": women[1]}}


def segregated(women_among_men, men_among_women):
    """Few people share a job with the other sex, so the like-for-like gap is uncertain."""
    return {
        "x": {"M": (600, 1000), "F": women_among_men},
        "y": {"M": men_among_women, "F": (400, 1000)},
    }


@pytest.mark.parametrize(
    ("strata", "claim", "step"),
    [
        (segregated((4, 10), (6, 10)), "none", "not accounted for by c"),
        (segregated((3, 10), (6, 10)), "none", "not accounted for by c"),
        (segregated((5, 10), (5, 10)), "unsettled", "do not take it as explained"),
        (segregated((2, 3), (1, 3)), "unsettled", "do not take it as explained"),
        (two_jobs([(69, 100), (88, 300)]), "some", "ask whether that is itself fair"),
        (two_jobs([(60, 100), (60, 300)]), "some", "The gap remains"),
        (two_jobs([(150, 300), (10, 100)]), "none", "The gap remains"),
        (two_jobs([(90, 100), (150, 300)]), "hidden", "This gap shows"),
        (two_jobs([(85, 100), (405, 900)]), "hidden", "This gap shows"),
        (BERKELEY, "some", "Look at each c"),
    ],
)
def test_the_next_step_follows_from_what_the_control_accounts_for(strata, claim, step):
    report = audit(strata)
    assert CLAIM_OF_EFFECT[report.pooled[0].explained.effect] == claim
    assert claims(report) == {claim}
    assert step in brief(report).split("Next:")[1]


@cache
def plain_audit(has_adjusted_gap):
    women = [(150, 300), (10, 100)] if has_adjusted_gap else [(69, 100), (88, 300)]
    return audit(two_jobs(women), meta="max:one-vs-all", subsets="none")


@pytest.mark.parametrize(
    ("raw_is_clear", "adjusted_is_clear", "adjusted", "margin", "strata_disagree"),
    list(
        itertools.product(
            [True, False],
            [True, False],
            [-0.3, -0.2, -0.1, 0.1],
            [0.05, 0.35, None],
            [True, False],
        )
    ),
)
def test_no_combination_contradicts_itself(
    raw_is_clear, adjusted_is_clear, adjusted, margin, strata_disagree
):
    report = plain_audit(adjusted_is_clear)
    change = {-0.3: "widens", -0.2: "stays", -0.1: "narrows", 0.1: "reverses"}[adjusted]
    interval = margin and (adjusted - margin, adjusted + margin)
    share = 1 - adjusted / -0.2 if raw_is_clear and change in ("stays", "narrows") else None
    gap = ExplainedGap(
        {"g": "F"}, -0.2, raw_is_clear, adjusted, adjusted_is_clear, interval, change, share
    )
    disagreement = StrataDisagreement(0.001 if strata_disagree else 0.5, strata_disagree, ())
    result = replace(report.pooled[0], explained=gap, disagreement=disagreement)
    result = replace(result, conclusion="gap") if strata_disagree else result
    claimed = claims(replace(report, pooled=(result,)))
    assert len(claimed) == 1 if raw_is_clear else claimed <= {"hidden"}
    if "some" in claimed:
        assert change in ("narrows", "reverses")
        assert adjusted_is_clear or (interval and interval[0] > -0.2)


@pytest.mark.parametrize("options", [{}, {"adverse": True}])
def test_before_and_after_is_about_the_group_in_the_headline(options):
    job = {"White": (1500, 3000), "Black": (800, 2000), "Unknown": (0, 16)}
    if options:
        job = {group: (n - k, n) for group, (k, n) in job.items()}
    report = audit({"x": job, "y": job}, **options)
    [result] = report.pooled
    assert result.findings[0].key == {"g": "Unknown"}
    assert result.explained.key == result.most_affected.key == {"g": "Black"}
    assert in_order(brief(report), "Before and after", "c", "Black")


def test_a_gap_that_is_accounted_for_is_that_of_the_most_people():
    strata = {
        "x": {"White": (2100, 3000), "Black": (700, 1000)},
        "y": {"White": (20, 1000), "Black": (60, 3000), "Unknown": (0, 40)},
    }
    [result] = audit(strata).pooled
    assert (result.conclusion, result.explained.key) == ("no_clear_gap", {"g": "Black"})

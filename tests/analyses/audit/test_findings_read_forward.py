"""Findings that could be read backward, or as smaller than they are."""

import numpy as np
import pandas as pd
import pytest
from audit_answers import groups_named, point
from media import brief, in_order
from scipy.special import expit

import fairsect

CHECK_FIRST = "Check this first"


@pytest.fixture(scope="module")
def loans():
    """Group c defaults as often as the others, and is scored as riskier."""
    rng, size = np.random.default_rng(0), 12_000
    g, z = rng.choice(list("abc"), size, p=[0.6, 0.3, 0.1]), rng.normal(size=size)
    risk = expit(z - 1.5 + (g == "c"))
    return pd.DataFrame(
        {
            "g": g,
            "z": z,
            "defaulted": (rng.random(size) < expit(z - 1.5)).astype(int),
            "risk": risk,
            "safety": 1 - risk,
            "points": (700 - 200 * risk).round(),
            "approved": (risk < 0.3).astype(int),
            "denied": (risk >= 0.3).astype(int),
            "coin": rng.integers(2, size=size),
            "w": rng.lognormal(0, 0.5, size),
            "customer": np.arange(size) // 3,
            "region": rng.choice(list("ns"), size),
        }
    )


def audit(frame, **options):
    return fairsect.audit(frame, sensitive="g", meta="max:one-vs-all", **options)


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"cluster": "customer"}, {"control": "region"}]
)
def test_nobody_is_worse_off_for_an_accuracy_that_reads_backward(loans, options):
    report = audit(loans, label="defaulted", prediction="approved", metric="accuracy", **options)
    assert brief(report).startswith(CHECK_FIRST)
    assert "right decision" not in brief(report)
    assert {result.worse for result in report.every_result} == {None}


def test_a_backward_model_has_the_labels_rate_under_each_decision(loans):
    report = audit(loans, label="defaulted", prediction=["approved", "denied", "coin"])
    rates = loans.groupby("approved").defaulted.mean()
    expected = {"model": "approved", "if_positive": rates[1], "if_negative": rates[0]}
    assert report.to_dict()["backward"] == [pytest.approx(expected)]


def test_turning_the_label_round_finds_the_group_that_is_wronged(loans):
    options = {"label": "defaulted", "prediction": "approved", "metric": "accuracy"}
    report = audit(loans, label_positive=0, **options)
    assert CHECK_FIRST not in brief(report)
    assert [(f.key, f.side) for f in report.results[0].findings] == [({"g": "c"}, "lower")]


@pytest.mark.parametrize("command", [fairsect.audit, fairsect.search])
def test_a_backward_cut_is_not_named_after_the_label(loans, command):
    words = brief(command(loans, sensitive="g", label="defaulted", score="points", threshold=640))
    assert words.startswith(CHECK_FIRST)
    assert "marked as “defaulted”" not in words


@pytest.mark.parametrize("options", [{}, {"threshold": 0.7}])
def test_a_backward_probability_is_to_be_turned_and_not_recalibrated(loans, options):
    words = brief(audit(loans, label="defaulted", score="safety", **options))
    assert words.count(CHECK_FIRST) == 1
    assert "Recalibrate" not in words


def test_of_two_ends_the_larger_gap_leads(loans):
    report = audit(loans, prediction="denied")
    assert [side for _, side in groups_named(report)] == ["higher", "lower"]
    assert groups_named(report)[0][0] == {"g": "c"}
    assert brief(report).index("Highest: c") < brief(report).index("lower")
    low, high = report.results[0].subgroup({"g": "c"}).interval
    assert in_order(point(report, "How sure"), "c", f"{low:.1%}", f"{high:.1%}")


def test_the_other_end_of_every_cutoff_is_not_also_behind(loans):
    words = brief(audit(loans, score="risk", every_cutoff=True))
    assert "At the other end" in words
    assert "Also behind" not in words


@pytest.mark.parametrize(("slope", "is_both_ways"), [(2.5, True), (1, False)])
def test_an_error_on_average_does_not_hide_the_opposite_one(loans, slope, is_both_ways):
    logit = np.where(loans.g == "b", slope * loans.z - 1.1, loans.z - 1.5)
    words = brief(audit(loans.assign(s=expit(logit)), label="defaulted", score="s"))
    assert in_order(words[:80], "g is b", "overstates", "risk")
    assert in_order(words, "overstates", "understates", "some scores") == is_both_ways


@pytest.mark.parametrize("command", [fairsect.audit, fairsect.search])
def test_rows_that_are_left_out_are_not_told_as_clusters(loans, command):
    is_lost = (loans.customer < 400) & (loans.index % 3 > 0)
    frame = loans.assign(approved=loans.approved.mask(is_lost))
    words = brief(command(frame, sensitive="g", prediction="approved", cluster="customer"))
    assert in_order(words, "Missing values", "800 rows")
    assert f"{(is_lost & (loans.g == 'a')).sum()} from a" in words


def test_gaps_that_cancel_are_accounted_for_only_on_average():
    rng, sizes = np.random.default_rng(0), [200, 600, 600, 200]
    frame = pd.DataFrame(
        {
            "g": np.repeat(list("fmfm"), sizes),
            "job": np.repeat(["high", "high", "low", "low"], sizes),
            "pay": np.repeat([90, 100, 60, 50], sizes) + rng.normal(0, 5, sum(sizes)),
        }
    )
    words = brief(audit(frame, metric="mean=pay", control="job"))
    assert in_order(words, "only on average", "gaps remain", "job")


def test_a_mean_says_that_it_has_no_direction_and_asks_for_no_label(loans):
    report = audit(loans, metric="mean=w", favourable=True)
    assert in_order(brief(report), "--favourable", "no effect")
    assert point(report, "Not checked").endswith(" g.")


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 30},
        {"select": 0.3},
        {"threshold": [20, 30]},
        {"threshold": 30, "cluster": "customer", "control": "region", "weight": "w"},
    ],
)
@pytest.mark.parametrize("is_biased", [True, False])
def test_a_cutoff_does_not_silence_what_points_mean(loans, options, is_biased):
    frame = loans.assign(s=(100 * (loans.risk if is_biased else expit(loans.z - 1.5))).round())
    report = audit(frame, label="defaulted", score="s", adverse=True, **options)
    [check] = report.score_checks
    assert (check.by_score.same_score.conclusion == "gap") == is_biased
    finding = "same “s”", "g is c", "“defaulted = 1”", "less often"
    assert in_order(brief(report), *finding) == is_biased


@pytest.mark.parametrize("every", [2, 10])
def test_an_uneven_loss_is_not_left_to_be_taken_as_random(loans, every):
    is_lost = loans.index % np.where(loans.g == "b", every, 10) == 0
    words = brief(audit(loans.assign(pay=loans.w.mask(is_lost)), metric="mean=pay"))
    shares = (is_lost[loans.g == "b"].mean(), is_lost[loans.g != "b"].mean())
    assert in_order(words, "uneven", f"{shares[0]:.1%}", "b", f"{shares[1]:.1%}") == (every == 2)
    assert ("missing at random" in words) == (every == 10)


def test_missing_rows_are_not_said_to_explain_a_gap_that_they_cannot_close():
    """Whatever the missing decisions are, a is at 26% or less and b is at 74% or more."""
    rows = {"g": [*"aaabbb"], "p": [1, 0, None] * 2, "n": [200, 740, 60, 740, 200, 60]}
    words = brief(fairsect.audit(rows, sensitive="g", prediction="p", count="n"))
    assert in_order(words, "120", "may be biased", "missing at random")
    assert "make or hide" not in words

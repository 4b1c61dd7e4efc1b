"""An audit never clears: it says what it has not ruled out, in units that suit the data."""

import math

import numpy as np
import pandas as pd
import pytest
from audit_answers import groups_named, kind_of, point
from media import brief, first_screen, in_full, in_order
from samples import GAP, counts
from scipy import stats

import fairsect
from fairsect.analyses.audit.results import ConclusionKind
from fairsect.reporting.sentences import NOT_RULED_OUT

pytestmark = pytest.mark.usefixtures("without_charts")

READ = {"sensitive": "g", "prediction": "hired", "count": "n", "meta": GAP}


def audit(selected, sizes, **options):
    frame = counts("abcdefghijklmnopqrstuvwxyz"[: len(sizes)], selected, sizes, "g")
    return fairsect.audit(frame.rename(columns={"p": "hired"}), **READ | options)


def mover(first, second, confidence):
    """The ends for the first rate minus the second, each given as (selected, size)."""
    (p, (p_low, p_high)), (q, (q_low, q_high)) = (
        (k / n, stats.binomtest(k, n).proportion_ci(confidence)) for k, n in (first, second)
    )
    return p - q - math.hypot(p - p_low, q_high - q), p - q + math.hypot(p_high - p, q - q_low)


@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_the_gap_that_remains_possible_is_the_far_end_of_its_interval(confidence):
    report = audit([12, 20], [40, 40], confidence=confidence)
    [result], allowed = report.to_dict()["results"], -mover((12, 40), (20, 40), confidence)[0]
    assert (result["conclusion"], result["gap_allowed"]) == ("no_clear_gap", pytest.approx(allowed))
    for text in (brief(report), first_screen(report)):
        assert in_order(text, NOT_RULED_OUT, f"{100 * allowed:.1f} points")
        assert in_order(text, "Not checked", "other than g", "error rates")
        assert "calls for action" not in text


def test_small_subgroups_are_counted_as_not_covered():
    selected, sizes = [2000, 1500, 1350, 50, 60, 40], [4000, 3000, 2700, 100, 100, 100]
    report = audit(selected, sizes, people="applicants")
    ends = [
        mover((k, n), (sum(selected) - k, sum(sizes) - n), 1 - 0.05 / 3)
        for k, n in zip(selected[:3], sizes[:3], strict=True)
    ]
    assert report.results[0].gap_allowed == pytest.approx(np.abs(ends).max())
    assert in_order(point(report, NOT_RULED_OUT), "other 3", "3.0%", "applicants")


def test_the_three_largest_are_covered_where_none_has_a_twentieth():
    [result] = audit([50] * 23 + [55] * 3, [100] * 23 + [110] * 3).results
    assert (result.not_covered.subgroups, result.not_covered.people) == (23, 2300)


@pytest.mark.parametrize("selected", [[10, 14], [990, 986]])
def test_a_rare_outcome_gets_a_ratio(selected):
    report = audit(selected, [1000, 1000])
    # Katz's interval for 14/1000 over 10/1000, which exact intervals make a little wider.
    katz = 1.4 * math.exp(1.96 * math.sqrt(1 / 10 + 1 / 14 - 2 / 1000))
    low, high = report.results[0].ratio_allowed
    assert katz < high < 1.15 * katz
    assert low == pytest.approx(1 / high)
    assert in_order(point(report, NOT_RULED_OUT), f"{low:.2f}", f"{high:.2f} times")


def test_a_mean_says_what_remains_possible_in_its_own_unit():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": ["a", "b"] * 200, "pay": rng.normal(50_000, 8000, 400)})
    [result] = fairsect.audit(frame, sensitive="g", metric="mean=pay").results
    welch = stats.ttest_ind(frame.pay[::2], frame.pay[1::2], equal_var=False).confidence_interval()
    assert result.gap_allowed == pytest.approx(np.abs(welch).max(), rel=0.01)


def test_a_gap_has_no_bound_and_an_untested_result_no_conclusion():
    assert [(r.conclusion, r.gap_allowed) for r in audit([20, 60], [100] * 2).results] == [
        ("gap", None)
    ]
    assert audit([5], [10]).results[0].conclusion == "cannot_compare"
    without_intervals = audit([12, 20], [40, 40], uncertainty="none")
    assert "no size of gap" in point(without_intervals, NOT_RULED_OUT)
    assert "--uncertainty" in point(without_intervals, "Next")


def test_a_subgroup_that_is_clearly_ahead_is_a_gap():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.repeat(list("abcde"), [500, 500, 500, 500, 15])})
    frame["s"] = rng.normal(0.4, 0.1, len(frame)) + 0.2 * (frame.g == "e")
    report = fairsect.audit(frame, sensitive="g", score="s", metric="mean_score", favourable=True)
    assert (report.results[0].conclusion, report.results[0].other_end.key) == ("gap", {"g": "e"})
    assert kind_of(report) is ConclusionKind.BETTER_OFF
    assert groups_named(report) == [({"g": "e"}, "higher")]
    assert point(report, "Clearly better off").startswith("e,")


def test_a_gap_that_luck_could_give_among_three_base_metrics_is_no_finding():
    p_value = stats.fisher_exact([[100, 100], [122, 78]]).pvalue
    assert 0.05 / 3 < p_value < 0.05
    frame = counts("ab", [100, 122], [200, 200], "g").rename(columns={"p": "hired"})
    frame = pd.concat([frame.assign(y=0, n=frame.n // 2), frame.assign(y=1, n=frame.n // 2)])
    alone = fairsect.audit(frame, **READ, label="y", metric="selection_rate")
    assert alone.results[0].conclusion == "gap"
    report = fairsect.audit(frame, **READ, label="y")
    assert {result.conclusion for result in report.results} == {"no_clear_gap"}
    assert not any(finding.clear for result in report.results for finding in result.findings)
    assert "more than chance" not in in_full(report)


def test_clusters_are_not_called_people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.arange(3000) % 30, "hired": rng.integers(2, size=3000)})
    frame["g"] = np.where(frame.site < 15, "a", "b")
    report = fairsect.audit(frame, sensitive="g", prediction="hired", cluster="site")
    for text in (in_full(report), first_screen(report)):
        assert "30 clusters" in text
        assert not any(f"{count} people" in text for count in (15, 30))


def test_the_panel_has_no_threshold_of_a_tenth_on_another_scale():
    frame = pd.DataFrame({"g": ["a", "b"] * 50, "rating": range(100), "hired": [0, 0, 1, 1] * 25})
    read = {"sensitive": "g", "prediction": "hired", "metric": ["selection_rate", "mean=rating"]}
    threshold = "threshold=0.1:one-vs-all"
    rate, mean = fairsect.audit(frame, **read).results
    assert threshold in [score.meta for score in rate.scores]
    assert threshold not in [score.meta for score in mean.scores]
    asked = fairsect.audit(frame, **read, meta=threshold).results[1]
    assert [score.value for score in asked.scores] == [1]


def test_a_score_of_zero_beside_a_gap_is_said_to_miss_it():
    text = brief(audit([100, 300], [10_000] * 2, meta=None))
    assert "(threshold=0.1:one-vs-all) ? 0.000" in text
    assert "neither confirms the gap nor rules it out" in text
    assert "no gap" not in text


def test_a_reference_is_not_called_the_best_placed_beside_a_subgroup_that_is_ahead():
    frame = counts([["NA"], ["W"], ["B"]], [90, 510, 500], [100, 1000, 1000], "g")
    report = fairsect.audit(frame.rename(columns={"p": "hired"}), **READ)
    assert report.results[0].impact_reference.key == {"g": "W"}
    assert in_order(point(report, "The 80% rule"), "Met", "80%", "as W")

"""A report says whom its figures leave out, and which figures those are."""

import numpy as np
import pandas as pd
import pytest
from media import brief, first_screen, in_full, in_order, words_of

import fairsect
from fairsect.analyses.audit.results import ConclusionKind, conclusion_of, largest_loss_to_min_size


def counts(*cells):
    return pd.DataFrame(cells, columns=["g", "y", "p", "n"])


def audit(frame, **options):
    return fairsect.audit(frame, sensitive="g", meta="max:one-vs-all", favourable=True, **options)


@pytest.fixture(scope="module")
def stops():
    """Only those who were searched have a label. One subgroup is too small to show."""
    rng, size = np.random.default_rng(0), 1200
    frame = pd.DataFrame({"g": rng.choice([*"ab"], size), "beat": np.arange(size) % 200})
    frame.loc[:1, "g"] = "c"
    searched = rng.random(size) < 0.4
    return frame.assign(p=1 * searched, y=np.where(searched, rng.random(size) < 0.5, np.nan))


@pytest.mark.parametrize(("min_size", "share"), [(1, None), (10, None), (100, "2.1%")])
def test_a_minimum_size_that_could_hide_a_gap_is_said_first(min_size, share):
    even = [(g, 0, p, 500) for g in "ab" for p in (0, 1)]
    frame = counts(*even, ("c", 0, 0, 40), ("d", 0, 1, 2))
    report = audit(frame, prediction="p", count="n", min_size=min_size)
    if share is None:
        assert largest_loss_to_min_size(report) is None
        assert "minimum size" not in brief(report)
        assert report.results[0].conclusion == "gap"
    else:  # 42 of 2,042.
        assert largest_loss_to_min_size(report).share == pytest.approx(42 / 2042)
        assert in_order(brief(report)[:60], "minimum size", "100", share)
        assert in_order(first_screen(report), "minimum size", "in c", "gap", "unseen")


def test_a_page_without_strata_counts_no_missing_labels_in_one(stops):
    report = audit(stops, prediction="p", label="y", control="beat", hide_below=5)
    assert report.withheld.pooled_only
    assert sorted(lost.key["g"] for lost in report.left_out) == ["a", "b"]
    assert all(list(lost.key) == ["g"] for lost in report.left_out)
    assert sum(lost.rows for lost in report.left_out) <= stops.y.isna().sum()
    assert " / a" not in words_of(report.to_html())


def test_labels_for_one_decision_leave_no_subgroup_empty_or_withheld(stops):
    report = audit(stops, prediction="p", label="y")
    page = words_of(report.to_html())
    assert "leaves nobody in" not in page
    assert "Overall withheld" not in page
    assert f"used {stops.y.notna().sum()} in every result" in brief(report)


@pytest.mark.parametrize(
    ("options", "small", "results"),
    [
        ({"label": "y"}, False, "every result"),
        ({"prediction": "p"}, True, "every result"),
        ({"label": "y", "prediction": "p"}, False, "some results"),
        ({"label": "y", "prediction": "p"}, True, "some or all results"),
    ],
)
def test_the_head_of_a_page_says_which_results_lose_rows(stops, options, small, results):
    report = audit(stops if small else stops[stops.g != "c"], **options)
    assert f"left out of {results}:" in first_screen(report)


def test_the_figures_that_leave_out_a_large_subgroup_are_named():
    even = [(g, y, p, 25) for g in "ab" for y in (0, 1) for p in (0, 1)]
    frame = counts(*even, ("c", 1, 1, 2), ("c", 0, 0, 100), ("c", 0, 1, 98))
    words = first_screen(audit(frame, label="y", prediction="p", count="n"))
    rates = "the true positive rate and the false positive rate"
    assert in_order(words, rates, "leave out", "50.0%")


def test_all_the_classes_together_do_not_deny_what_one_shows():
    frame = counts(*[("a", 0, p, 100) for p in "xyz"], ("b", 0, "x", 280), ("b", 0, "y", 20))
    report = fairsect.audit(frame, sensitive="g", prediction="p", count="n", multiclass=True)
    [all_classes] = [result for result in report.results if result.is_all_classes]
    assert conclusion_of(all_classes).kind is ConclusionKind.UNEQUAL
    assert in_order(in_full(report), "each class", "differs")
    assert "none is clearly apart" not in in_full(report)


def test_a_search_names_who_is_behind_in_each_stratum():
    rates = {("arts", "a"): 20, ("arts", "b"): 80, ("law", "a"): 70, ("law", "b"): 30}
    rows = [(*cell, n < rate) for cell, rate in rates.items() for n in range(100)]
    frame = pd.DataFrame(rows, columns=["dept", "g", "admitted"])
    words = brief(fairsect.search(frame, sensitive="g", control="dept", prediction="admitted"))
    assert in_order(words[:60], "dept = arts", "g is a")
    assert in_order(words, "lower", "g = b", "30.0%", "dept = law")
    assert "try --control" not in words

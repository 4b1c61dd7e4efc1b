"""Sentences that hold only of some data are said only of that data."""

import numpy as np
import pandas as pd
import pytest
from audit_answers import answer_of, kind_of, point
from media import brief, in_full, in_order, words_of

import fairsect
from fairsect.analyses.audit.results import ConclusionKind


def table(*rows, columns="g y p n"):
    return pd.DataFrame(rows, columns=columns.split())


def selected(**groups):
    """Each group is given as (selected, size)."""
    rows = [(g, p, k if p else n - k) for g, (k, n) in groups.items() for p in (0, 1)]
    return table(*rows, columns="g p n")


def audit(frame, **options):
    return fairsect.audit(frame, **{"sensitive": "g", "prediction": "p", "count": "n"} | options)


def test_a_function_keeps_its_name_and_a_tiny_subgroup_does_not_lead():
    def error_rate(y_true, y_pred):
        return np.mean(y_true != y_pred)

    # About a mean of 0.2, b is 0.1 × √1000 = 3.2 out, and c only 0.8 × √3 = 1.4.
    frame = selected(a=(100, 1000), b=(300, 1000), c=(3, 3)).assign(y=0)
    report = audit(frame, label="y", metric=error_rate)
    assert [finding.key["g"] for finding in report.results[0].findings] == ["a", "b"]
    assert kind_of(report) is ConclusionKind.UNTESTED
    assert in_order(answer_of(report).headline, "error_rate()", "not be tested")
    assert "error rate()" not in in_full(report)


@pytest.mark.parametrize(
    ("metrics", "counts"), [(["tpr"], False), (["tpr", "selection_rate"], True)]
)
def test_incomplete_rows_are_said_to_count_only_where_a_result_uses_them(metrics, counts):
    frame = table(*[(g, y, p, 20) for g in "ab" for y in (0, 1, None) for p in (0, 1)])
    words = in_full(audit(frame, label="y", metric=metrics))
    assert "with a missing label" in words
    assert ("still count" in words) == counts


def test_a_search_names_the_figures_that_withhold_a_large_subgroup():
    rows = [(g, y, p, 50) for g in "ab" for y in (0, 1) for p in (0, 1)]
    frame = table(*rows, ("c", 0, 0, 50), ("c", 0, 1, 50), ("c", 1, 1, 2))
    options = {"label": "y", "prediction": "p", "count": "n", "metric": ["selection_rate", "tpr"]}
    page = words_of(fairsect.search(frame, sensitive="g", **options).to_html())
    assert in_order(page, "true positive rate", "leave out")
    assert in_order(page, "withheld", "tests", "true positive rate")
    searched = fairsect.search(frame, sensitive="g", hide_below=5, **options).searched
    assert [s.withheld and s.withheld.rows_left_out for s in searched] == [None, 102]


def test_a_removal_is_a_harm_by_its_own_name():
    frame = table(*[(g, y, p, 40 if y == p else 10) for g in "ab" for y in (0, 1) for p in (0, 1)])
    frame = frame.rename(columns={"y": "toxic", "p": "removed"})
    report = audit(frame, label="toxic", prediction="removed")
    assert report.direction == "unknown"
    assert "marked as “removed”" in brief(report)
    assert "marked as “toxic”" not in in_full(report)


def test_equality_is_not_claimed_of_a_subgroup_that_is_set_aside():
    report = audit(selected(a=(50, 100), b=(50, 100), c=(0, 4)), min_size=5)
    assert kind_of(report) is ConclusionKind.ALL_EQUAL
    assert "every subgroup compared" in answer_of(report).headline


def test_the_other_end_is_not_the_only_one_where_another_is_clear_too():
    frame = selected(a=(200, 1000), b=(200, 1000), c=(600, 1000), d=(700, 1000))
    assert in_order(point(audit(frame), "Assumed"), "d", "70.0%", "among those worse off")

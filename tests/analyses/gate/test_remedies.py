"""What a check says of whom, and that each remedy which it offers works."""

import re

import pandas as pd
import pytest
from media import in_order
from samples import counts

import fairsect
from fairsect.datasets import load_compas

COMPAS = {"sensitive": ["sex", "race"], "label": "two_year_recid", "score": "decile_score"}
COMPAS |= {"threshold": 5, "adverse": True}
COUNTS = {"sensitive": "g", "prediction": "p", "count": "n"}
# b is at 46.1%, a at 25%, and eight subgroups of one person at 0%. Overall it is 32.3%.
WITH_TINY_SUBGROUPS = counts("abcdefghij", [650, 645, *[0] * 8], [2600, 1400, *[1] * 8], "g")


def check(data, options, rule, **given):
    rule = {"metric": "selection_rate", "rationale": "Why."} | rule
    return fairsect.check(data, options | {"rule": [rule]}, **given)


def words(report):
    return " ".join(report.to_text().split())


@pytest.mark.parametrize(
    ("meta", "limit"),
    [("max:one-vs-mean", 0.1), ("max:one-vs-reference", 0.16), ("max:one-vs-mean:ratio", 0.24)],
)
def test_one_subgroups_clear_gap_fails_a_largest_gap(meta, limit):
    options = COUNTS | {"reference": {"g": "a"}}
    report = check(WITH_TINY_SUBGROUPS, options, {"meta": meta, "at_most": limit})
    [case] = report.rules[0].cases
    assert (report.verdict, case.failing[0].key) == ("fail", {"g": "b"})
    assert case.interval[0] > limit


def test_a_figure_stands_only_beside_its_own_subgroup():
    failed = check(WITH_TINY_SUBGROUPS, COUNTS, {"meta": "max:one-vs-mean", "at_most": 0.1})
    assert in_order(words(failed), "gap", "b", "13.8 points")
    assert "32.3 points" not in words(failed)
    still_open = check(WITH_TINY_SUBGROUPS, COUNTS, {"meta": "max:one-vs-mean", "at_most": 0.2})
    assert in_order(words(still_open), "32.3 points", "c (1 person)")


def test_on_compas_black_men_fail_the_false_positive_rule(data_folder):
    rule = {"metric": "fpr", "meta": "max:one-vs-mean", "at_most": 0.1}
    report = check(load_compas(folder=data_folder), COMPAS, rule)
    [failing] = report.rules[0].cases[0].failing
    assert (report.verdict, failing.key) == ("fail", {"sex": "Male", "race": "African-American"})
    assert "32.3 points" not in words(report)


def test_on_compas_no_small_subgroup_is_blamed_for_a_mean_near_its_limit(data_folder):
    rule = {"metric": "ppv", "meta": "mean:one-vs-mean:size", "at_most": 0.04}
    report = check(load_compas(folder=data_folder), COMPAS, rule)
    assert report.verdict == "inconclusive"
    assert not re.search("min_size|too little data", words(report))


@pytest.mark.parametrize(
    ("rule", "is_offered"),
    [
        ({"meta": "max:one-vs-all", "at_most": 0.1}, True),
        ({"meta": "max:one-vs-all", "at_most": 0.04}, False),
        ({"meta": "mean:one-vs-mean:size", "at_most": 0.02}, False),
        ({"impact_at_least": 0.8}, True),
        ({"impact_at_least": 0.92}, False),
        ({"meta": "owa=0.5,0.3,0.2:one-vs-mean", "at_most": 0.1}, False),
    ],
)
def test_min_size_is_offered_only_where_it_settles_the_rule(rule, is_offered):
    data = counts("abc", [2500, 2300, 1], [5000, 5000, 2], "g")
    report = check(data, COUNTS, rule)
    offers = re.findall(r"min_size = (\d+)", words(report))
    assert (report.verdict, bool(offers)) == ("inconclusive", is_offered)
    for size in offers:
        assert check(data, COUNTS, rule, min_size=int(size)).verdict == "pass"


@pytest.mark.parametrize(
    "rule", [{"meta": "max:one-vs-all", "at_most": 0.045}, {"impact_at_least": 0.91}]
)
def test_one_missing_value_is_not_blamed_for_a_figure_near_its_limit(rule):
    data = counts("ab", [2500, 2300], [5000, 5000], "g")
    report = check(pd.concat([data, pd.DataFrame([{"g": "a", "n": 1}])]), COUNTS, rule)
    assert (report.verdict, report.rules[0].cases[0].remedy) == ("inconclusive", None)


def test_an_interval_with_no_upper_end_names_its_cause():
    data = counts("abc", [500, 500, 0], [1000, 1000, 3], "g")
    report = check(data, COUNTS, {"meta": "differential-fairness", "at_most": 1})
    assert "no upper end" in report.rules[0].reason
    assert in_order(words(report), "no upper end", "0", "c (3 people)")
    assert "to inf" not in report.rules[0].reason + words(report)

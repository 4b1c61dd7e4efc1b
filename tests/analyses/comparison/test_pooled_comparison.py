"""Two models compared like for like."""

import pandas as pd
import pytest
from media import brief, in_order
from model_answers import answer_of, change
from statistical.coverage.pooled import PooledPairScenario, PooledScenario, replicate_pooled_pair

import fairsect
from fairsect.analyses.comparison.findings import ChangeKind

OPTIONS = {"sensitive": "sex", "control": "job", "prediction": ["old", "new"], "count": "n"}
GAP = "max:one-vs-all"


def jobs():
    """In each of 30 jobs, both models take 10 of 20 men. The old takes 7 of 20 women, the new 6."""
    cells = [("M", 1, 1, 10), ("M", 0, 0, 10), ("F", 1, 1, 6), ("F", 1, 0, 1), ("F", 0, 0, 13)]
    rows = [(f"j{job}", *cell) for job in range(30) for cell in cells]
    return pd.DataFrame(rows, columns=["job", "sex", "old", "new", "n"])


def test_a_change_that_no_stratum_shows_is_clear_over_all_of_them():
    report = fairsect.audit(jobs(), **OPTIONS, meta=GAP, baseline="old")
    assert not any(each.clearly_fairer for each in report.comparisons)
    [pooled] = report.pooled_comparisons
    [difference] = pooled.differences
    assert (difference.value, difference.paired) == (pytest.approx(0.05), True)
    # 30 of 600 women lose, which has a standard error of 0.0089.
    assert 0.02 < difference.interval[0] < 0.05 - 1.96 * 0.0089
    assert pooled.share_selected == {"old": 17 / 40, "new": 16 / 40}
    assert [each.key for each in pooled.subgroup_changes[0].lost] == [{"sex": "F"}]
    assert change(report)[0] is ChangeKind.LESS_FAIR
    headline = answer_of(report).headline
    assert brief(report).startswith(headline)
    assert in_order(headline, "same job", "new", "less fair", "old")
    assert report.to_dict()["pooled_comparisons"][0]["baseline"] == "old"


@pytest.mark.parametrize(("margin", "verdict"), [(0.02, "fail"), (0.08, "pass")])
def test_a_pooled_rule_rests_on_the_same_interval(margin, verdict):
    rule = {"metric": "selection_rate", "meta": GAP, "baseline": "old", "pooled": True}
    rule |= {"worse_by_at_most": margin, "rationale": "Why."}
    assert fairsect.check(jobs(), OPTIONS | {"rule": [rule]}).verdict == verdict


def test_a_withheld_subgroup_is_not_named_as_losing():
    few = pd.DataFrame(
        [("j0", "X", 1, 0, 24), ("j0", "X", 1, 1, 12), ("j0", "X", 0, 0, 4)], columns=jobs().columns
    )
    data = pd.concat([jobs().assign(n=lambda rows: 3 * rows.n), few])
    for below, lost in ((0, {"F", "X"}), (50, {"F"})):
        report = fairsect.audit(data, **OPTIONS, meta=GAP, hide_below=below)
        changes = report.pooled_comparisons[0].subgroup_changes[0]
        assert {each.key["sex"] for each in changes.lost} == lost


def test_the_paired_interval_covers_where_the_mix_goes_with_the_rate():
    scenario = PooledPairScenario(PooledScenario(5, 600, 2, "gaps"), harm=0.15)
    measured = replicate_pooled_pair(scenario, 40)
    assert measured["covers"] >= 0.85  # 40 samples of a true 95% do that 99.7% of the time.
    assert measured["width"] < 0.5

"""With many small strata, a report that withholds keeps the like-for-like answer, and no more."""

import json

import numpy as np
import pandas as pd
import pytest
from media import in_order

import fairsect

GAP = "max:one-vs-all"
BY_PAIR = {"sensitive": "sex", "control": "pair", "meta": GAP}
RULE = {"metric": "selection_rate", "meta": GAP, "at_most": 0.01, "rationale": "Equal access."}


def outcomes(rng, advantage):
    count = len(advantage)
    score = (0.7 * rng.random(count) + 0.3 * advantage).round(4)
    return pd.DataFrame(
        {
            "score": score,
            "old": (score > 0.5) * 1,
            "new": (score > rng.random(count)) * 1,
            "y": (rng.random(count) < score) * 1,
            "pay": (50_000 * score).round(),
        }
    )


def pairs(seed=1):
    """60 pairs, and one of a woman and the only X. What happened to those two follows the seed."""
    who = pd.DataFrame({"pair": [f"p{n // 2}" for n in range(122)], "sex": [*"FM" * 60, "F", "X"]})
    matched = outcomes(np.random.default_rng(0), np.arange(120) % 2)
    odd = outcomes(np.random.default_rng(seed), np.full(2, seed % 2))
    odd[["old", "new", "y"]] = seed % 2
    return who.join(pd.concat([matched, odd], ignore_index=True))


def audit(**options):
    return lambda frame: fairsect.audit(frame, **BY_PAIR, **options, hide_below=5)


def check(frame, **rule):
    policy = {"sensitive": "sex", "control": "pair", "prediction": "old", "rule": [RULE | rule]}
    return fairsect.check(frame, policy, hide_below=5)


REPORTS = {
    "rates": audit(prediction="old", label="y"),
    "two models": audit(prediction=["old", "new"]),
    "a mean": audit(metric="mean=pay"),
    "a share selected": audit(score="score", select=0.4),
    "a score": audit(score="score", label="y"),
    "a pooled rule": lambda frame: check(frame, pooled=True),
}


def every_form(report):
    tables = [report.to_csv(rows=kind) for kind in report._long_table().frames]
    texts = [report.to_json(), report.to_text(all=True), report.to_markdown()]
    return [*texts, *tables, report._repr_html_(), str(report.to_metrics())]


def rounded(text):
    """The JSON's data, without the digits that depend on the order of a sum."""
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


def test_matched_pairs_keep_the_mean_difference_within_pairs():
    frame = pairs()
    by_sex = frame[:120].groupby("sex").old.mean()
    report = audit(prediction="old")(frame)
    [result] = report.pooled
    assert result.scores[0].value == pytest.approx(by_sex["M"] - by_sex["F"])
    assert result.conclusion == "gap"
    assert (report.withheld.rows_left_out, report.withheld.keys) == (2, ({"sex": "X"},))


def test_a_default_page_says_that_it_gives_no_single_stratum(tmp_path):
    report = fairsect.audit(pairs(), **BY_PAIR, prediction="old")
    report.to_html(tmp_path / "page.html")
    for text in ((tmp_path / "page.html").read_text(), report.to_markdown()):
        assert in_order(text, "no figure", "pair", "5 people")
        assert "less often" in text
        assert "p17" not in text


@pytest.mark.parametrize("kind", REPORTS)
def test_no_stratum_is_named_and_nothing_depends_on_the_person_without_a_match(kind):
    """The raw gap less the adjusted one would be her result."""
    first, second = (REPORTS[kind](pairs(seed)) for seed in (1, 2))
    assert first.withheld.pooled_only
    assert every_form(first) == every_form(second)
    assert not any("p17" in form for form in every_form(first))


def test_swapping_the_results_of_two_pairs_changes_nothing():
    frame, columns = pairs(), ["old", "pay"]
    swapped = frame.copy()
    swapped.loc[:119, columns] = np.roll(frame.loc[:119, columns], 2, axis=0)
    first, second = (audit(prediction="old")(each).to_markdown() for each in (frame, swapped))
    assert first == second


@pytest.mark.parametrize("kind", ["rates", "two models", "a share selected", "a pooled rule"])
def test_no_field_at_any_depth_tells_which_pair_had_which_results(kind):
    frame, columns = pairs(), ["old", "new", "y", "score"]
    swapped = frame.copy()
    for column in columns:
        swapped.loc[:119, column] = np.roll(frame.loc[:119, column], 2)
    first, second = (rounded(REPORTS[kind](rows).to_json()) for rows in (frame, swapped))
    assert first == second


def test_one_person_who_alone_links_two_subgroups_is_left_out():
    frame = pairs()
    lone = pd.DataFrame({"pair": ["p0", *(f"z{n}" for n in range(9))], "sex": "Z", "old": 0})
    reports = [
        audit(prediction="old")(pd.concat([frame, lone.assign(old=[hers] + [0, 1, 1] * 3)]))
        for hers in (0, 1)
    ]
    assert reports[0].withheld.rows_left_out == 3
    assert reports[0].to_json() == reports[1].to_json()


def test_a_rule_on_each_stratum_shows_no_small_cell():
    report = json.loads(check(pairs()).to_json())
    assert report["withheld"]["rows_left_out"] == 122
    assert all(row["value"] is None for each in report["results"] for row in each["subgroups"])


@pytest.mark.parametrize("stray", [-0.2, 1.00001, 7.5, -999])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}, {"every_cutoff": True}])
def test_a_withheld_score_has_no_say_in_whether_the_scores_are_probabilities(stray, options):
    frame = pairs()
    changed = frame.assign(score=[*frame.score[:-1], stray])
    first, second = (
        fairsect.audit(each, sensitive="sex", score="score", label="y", hide_below=5, **options)
        for each in (frame, changed)
    )
    assert first.to_json() == second.to_json()


def test_a_table_cut_at_a_share_is_refused_and_the_remedy_works():
    frame, columns = pairs(), {"sensitive": "sex", "score": "score"}
    with pytest.raises(fairsect.FairsectError, match="threshold"):
        fairsect.audit(fairsect.tabulate(frame, **columns, select=0.4), hide_below=5)
    report = fairsect.audit(fairsect.tabulate(frame, **columns, threshold=0.5), hide_below=5)
    assert report.results[0].overall == pytest.approx((frame.score[:-1] >= 0.5).mean())


def test_an_open_pooled_verdict_counts_the_people_it_withholds():
    frame = pairs()[:-1]
    assert in_order(check(frame, pooled=True).to_markdown(), "verdict", "1 person")

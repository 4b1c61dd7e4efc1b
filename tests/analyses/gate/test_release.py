"""What a check says of the release, on counts whose truth is known."""

import pandas as pd
import pytest
from media import brief, cards, words_of
from samples import GAP, counts

import fairsect

pytestmark = pytest.mark.usefixtures("without_charts")

OPTIONS = {"sensitive": "g", "prediction": "p", "count": "n"}
OWN = {"people": "applicants", "decision_means": "were approved"}
# The gap is 0.4, with a standard error of 0.02.
APART = counts("ab", [200, 600], [1000] * 2, "g")


def check(frame, *rules, **options):
    rules = [{"metric": "selection_rate", "rationale": "Why."} | rule for rule in rules]
    return fairsect.check(frame, OPTIONS | OWN | options | {"rule": rules})


def test_the_answer_comes_first_and_then_the_failed_rules():
    report = check(APART, *({"meta": GAP, "at_most": limit} for limit in (0.6, 0.4, 0.2)))
    rule = "no two subgroups may be more than {} points apart (the share of applicants approved)."
    assert [card[:2] for card in cards(report.to_html())] == [
        ("fail", "FAIL. The release may not go ahead."),
        ("fail", "✗ Fail: " + rule.format(20)),
        ("inconclusive", "? Inconclusive: " + rule.format(40)),
        ("pass", "✓ Pass: " + rule.format(60)),
    ]
    markdown = report.to_markdown().removeprefix("#### ").replace("**", "")
    for words in (brief(report), words_of(report._repr_html_()), markdown):
        assert words.startswith("FAIL. The release may not go ahead.")
        assert "Of 3 rules: 1 failed, 1 inconclusive, 1 passed." in words
        assert words.index("20 points") < words.index("40 points") < words.index("60 points")
        assert GAP not in words


def test_a_failed_limit_names_who_fails_it_and_who_is_cleared():
    frame = counts("abc", [50, 2500, 2450], [500, 4750, 4750], "g")
    words = brief(check(frame, {"meta": "max:one-vs-mean", "at_most": 0.15}))
    assert "FAIL: no subgroup may be more than 15 points from the overall rate" in words
    assert "The largest gap from the overall rate is 40.0 points." in words
    assert "Who fails it: a (10.0% of 500 applicants). Overall it is 50.0%." in words
    assert "95.0% of the applicants are in subgroups that meet it." in words


def test_the_80_percent_rule_is_a_sentence():
    words = brief(check(APART, {"impact_at_least": 0.8}))
    assert (
        "FAIL: every subgroup must get the good outcome at least 80% as often as the best" in words
    )
    assert "Who fails it: a (1,000 applicants, 33% as often). Each is set against b." in words
    assert "Being approved is taken as the good outcome" in words


def two_models(old, new):
    """Each selects the first so many of each subgroup of 1,000."""
    rows = [
        (name, int(place < before), int(place < after), 1)
        for name, before, after in zip("ab", old, new, strict=True)
        for place in range(1000)
    ]
    return pd.DataFrame(rows, columns=["g", "old", "new", "n"])


NO_WORSE = {"meta": GAP, "baseline": "old", "worse_by_at_most": 0.05}


def test_the_no_worse_rule_is_a_sentence():
    words = brief(check(two_models([400, 600], [200, 600]), NO_WORSE, prediction=["old", "new"]))
    assert "two subgroups may be at most 5 points above that under old" in words
    assert "Under new, it goes from 20.0 to 40.0 points, a change of +20.0." in words
    assert "Who fails it: a (20.0% of 1,000 applicants, from 40.0%)." in words


@pytest.mark.parametrize(
    ("frame", "rule", "options", "why"),
    [
        (APART, {"meta": GAP, "at_most": 0.6}, {}, "it allows a gap of that size"),
        (
            counts("ab", [20, 5980], [100, 9900], "g"),
            {"meta": "mean:one-vs-mean:size", "at_most": 0.05},
            {},
            "it limits one figure for all the subgroups, and not each",
        ),
        (
            two_models([200, 600], [200, 600]),
            NO_WORSE,
            {"prediction": ["old", "new"]},
            "it limits only the change from old",
        ),
    ],
)
def test_a_pass_beside_a_real_gap_says_why_both_are_true(frame, rule, options, why):
    [(_, headline, first), (_, _, words)] = cards(check(frame, rule, **options).to_html())
    assert headline == "PASS. The release may go ahead."
    assert "A real gap remains" in first
    assert "A real gap remains: a is at 20.0% against" in words
    assert f"The rule passes since {why}." in words


def test_a_pass_of_equal_rates_has_no_such_remark():
    frame = counts("ab", [500, 500], [1000] * 2, "g")
    assert "gap remains" not in brief(check(frame, {"meta": GAP, "at_most": 0.2}))


def test_a_pass_names_a_gap_that_no_rule_limits():
    rule = {"metric": "base_rate", "meta": GAP, "at_most": 0.2}
    frame = pd.concat([APART.assign(y=0), APART.assign(y=1)])
    words = brief(check(frame, rule, label="y", metric="selection_rate"))
    assert words.startswith("PASS.")
    assert "No rule limits this: Applicants whose g is a were approved less often" in words


def test_an_open_rule_says_what_stands_in_the_way_and_what_would_settle_it():
    frame = counts("ab", [500, 500], [1000] * 2, "g")
    frame.loc[len(frame)] = ["a", None, 500]
    report = check(frame, {"meta": GAP, "at_most": 0.1})
    [(_, headline, _), (_, _, words)] = cards(report.to_html())
    assert headline.startswith("INCONCLUSIVE. The release is not cleared")
    assert "Allowing for the rows left out gives a conservative bound of" in words
    assert "To settle it: Supply the missing values" in words
    assert ("--where" in words, "--where" in brief(report)) == (False, True)

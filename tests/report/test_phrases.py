"""The user's words, and the phrases that are made of them."""

import pytest
from media import brief, in_full, in_order

import fairsect
from fairsect.auditing.base_report import UserWording
from fairsect.auditing.direction import OutcomeDirection
from fairsect.metrics.catalogue import METRICS, read_metrics
from fairsect.reporting.phrases import Phrases, event_from_phrase

WORDS = UserWording(
    people="defendants", decision_means="were rated risky", label_means="were charged again"
)
READ = {"sensitive": "sex", "prediction": "hired", "count": "n"}
ROWS = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}


@pytest.mark.parametrize(
    "phrase", ["made an offer", "paid a bonus", "stopped smoking", "approved", "had a stroke", "PD"]
)
def test_a_phrase_of_unknown_grammar_is_quoted(phrase):
    text = in_full(fairsect.audit(ROWS, **READ, decision_means=phrase))
    assert f"got the decision “{phrase}” less often" in text
    assert text.count(phrase) == text.count(f"“{phrase}”")


@pytest.mark.parametrize(
    ("phrase", "happened", "did_not"),
    [
        ("Were given a loan.", "were given a loan", "were not given a loan"),
        ("were not hired", "were not hired", "were hired"),
        ("fraud", "had the outcome “fraud”", "did not have the outcome “fraud”"),
        ("no offer", "had the outcome “no offer”", "had any outcome other than “no offer”"),
    ],
)
def test_any_phrase_can_be_said_of_people_and_denied(phrase, happened, did_not):
    event = event_from_phrase(phrase, "outcome")
    assert (event.happened, event.negative.plural) == (happened, did_not)


@pytest.mark.parametrize("phrase", ["rated high risk", "were rated high risk", "were not hired"])
@pytest.mark.parametrize("metric", ["selection_rate", "fnr", "tnr", "npv", "fdr"])
@pytest.mark.parametrize("side", ["lower", "higher"])
def test_no_comparison_is_a_double_negative(phrase, metric, side):
    words = Phrases(read_metrics(metric)[0], UserWording(decision_means=phrase, label_means=phrase))
    assert "not" not in words.how_often(side).split()


def test_a_lower_false_negative_rate_is_being_rated_more_often():
    rows = {"g": list("aabb"), "p": [1, 0, 1, 0], "y": [1] * 4, "n": [90, 10, 50, 50]}
    options = {"sensitive": "g", "prediction": "p", "label": "y", "count": "n", "adverse": True}
    report = fairsect.audit(rows, **options, metric="fnr", decision_means="were rated high risk")
    text = brief(report)
    assert in_order(text, "g is a", "were rated high risk more often", "lower false negative rate")
    assert "10 of 100 (10.0%)" in text
    assert in_order(text, "counted", "the share not rated high risk")


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("selection_rate", "the share of defendants rated risky"),
        ("tpr", "of defendants who were charged again, the share rated risky"),
        ("fpr", "of defendants who were not charged again, the share rated risky"),
        ("fnr", "of defendants who were charged again, the share not rated risky"),
        ("tnr", "of defendants who were not charged again, the share not rated risky"),
        ("ppv", "of defendants who were rated risky, the share charged again"),
        ("fdr", "of defendants who were rated risky, the share not charged again"),
        ("npv", "of defendants who were not rated risky, the share not charged again"),
        ("for", "of defendants who were not rated risky, the share charged again"),
        ("accuracy", "the share of defendants who got the right decision"),
        ("error_rate", "the share of defendants who got the wrong decision"),
        ("base_rate", "the share of defendants charged again"),
        ("mean=age", "the average age of defendants"),
    ],
)
def test_each_metric_is_said_as_its_definition_has_it(metric, measure):
    assert Phrases(read_metrics(metric)[0], WORDS).measure == measure


@pytest.mark.parametrize(
    ("number", "expected"),
    [(1, "1 person who was not charged again"), (2, "2 defendants who were not charged again")],
)
def test_a_denominator_agrees_with_its_number(number, expected):
    assert Phrases(read_metrics("fpr")[0], WORDS).denominator(number) == expected


def test_without_words_every_metric_is_still_plain_and_its_own():
    measures = [Phrases(metric).measure for metric in METRICS]
    assert len(set(measures)) == len(METRICS)
    assert all("people" in each and "_" not in each for each in measures)
    assert "good outcome" in Phrases().direction_clause
    assert (
        "bad outcome"
        in Phrases(outcome_direction=OutcomeDirection("adverse", None, None)).direction_clause
    )


def test_the_words_are_arguments_and_policy_keys_and_reach_the_json():
    words = dict.fromkeys(vars(UserWording()), "some words")
    rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.2, "rationale": "R."}
    for report in (
        fairsect.audit(ROWS, **READ, **words),
        fairsect.search(ROWS, **READ, **words),
        fairsect.check(ROWS, {**READ, **words, "rule": [rule]}),
    ):
        assert report.to_dict()["words"] == words
    with pytest.raises(fairsect.FairsectError, match="`people` cannot be 5"):
        fairsect.audit(ROWS, **READ, people=5)

"""Whether the positive decision is good or bad is never guessed toward an accusation."""

import pytest
from audit_answers import point
from media import brief, first_screen, in_full, in_order
from samples import GAP, counts

import fairsect
from fairsect import FairsectError

pytestmark = pytest.mark.usefixtures("without_charts")


def decisions(column):
    """Group a gets the positive decision least often, and c most often."""
    frame = counts("abc", [100, 300, 500], [1000] * 3, "g")
    frame["status"] = frame.p.map({1: "DECLINED", 0: "Approved"})
    return frame.assign(**dict.fromkeys([column, "default", "repaid"], frame.p))


def audit(prediction, **options):
    read = {"sensitive": "g", "count": "n", "metric": "selection_rate", "meta": GAP}
    return fairsect.audit(decisions(prediction), prediction=prediction, **read | options)


@pytest.mark.parametrize(
    ("prediction", "options", "direction"),
    [
        ("y_pred", {}, "assumed"),
        ("y_pred", {"label": "repaid"}, "assumed"),
        ("y_pred", {"label": "default"}, "unknown"),
        ("y_pred", {"label": "repaid", "label_means": "committed fraud"}, "unknown"),
        ("y_pred", {"decision_means": "denied a loan"}, "unknown"),
        ("y_pred", {"decision_means": "not hired"}, "unknown"),
        ("y_pred", {"decision_means": "not denied"}, "assumed"),
        ("isHighRisk", {}, "unknown"),
        ("BAD", {}, "unknown"),
        ("loandefault_12m", {}, "unknown"),
        ("is_rejected", {"positive": 0}, "assumed"),
        ("approved", {}, "favourable"),
        ("approved", {"positive": 0}, "unknown"),
        ("approved", {"label": "default"}, "favourable"),
        ("hire_flag", {}, "favourable"),
        ("badge", {}, "assumed"),
        ("denied", {"adverse": True}, "adverse"),
        ("denied", {"favourable": True}, "favourable"),
    ],
)
def test_the_direction_follows_the_options_and_then_the_names(prediction, options, direction):
    report = audit(prediction, **options)
    [result] = report.results
    assert report.to_dict()["direction"] == direction
    assert result.worse == {"unknown": None, "adverse": "higher"}.get(direction, "lower")
    assert result.conclusion == "gap"


@pytest.mark.parametrize(
    ("value", "direction"), [("declined", "unknown"), ("Approved", "favourable")]
)
def test_a_positive_value_speaks_for_its_column_in_a_saved_table_too(value, direction):
    read = {"sensitive": "g", "count": "n", "prediction": "status", "positive": value}
    assert fairsect.audit(decisions("p"), **read).direction == direction
    assert fairsect.audit(fairsect.tabulate(decisions("p"), **read)).direction == direction


@pytest.mark.parametrize("more", [{}, {"control": "site"}, {"weight": "n"}], ids=str)
def test_a_harm_with_no_direction_names_both_ends_and_accuses_nobody(more):
    frame = decisions("p").assign(pd=lambda rows: 0.1 + 0.4 * rows.p, site="one")
    read = {"sensitive": "g", "count": "n", "label": "default", "score": "pd", "threshold": 0.25}
    report = fairsect.audit(frame, **read, metric="selection_rate", **more)
    for result in report.every_result:
        assert (result.worse, result.most_affected) == (None, None)
        assert [(f.key["g"], f.side) for f in result.findings] == [("a", "lower"), ("c", "higher")]
    [result] = report.results
    assert [subgroup.impact_ratio for subgroup in result.subgroups] == [None] * 3
    assert "sounds like a harm" in result.impact_reference.undefined
    assert brief(report).startswith("“pd>=0.25”")
    assert in_order(brief(report), "sounds like a harm", "nobody", "worse off")
    for text in (in_full(report), first_screen(report)):
        assert "worse off" not in text.replace("nobody is called worse off", "").lower()
        assert "reached" not in text
        assert "got a positive decision" not in text


def test_an_assumed_direction_is_said_in_the_first_lines_with_the_other_end():
    report = audit("y_pred")
    assert report.results[0].other_end.key == {"g": "c"}
    first_lines = " ".join(" ".join(report.to_text().splitlines()[:7]).split())
    for text in (first_lines, first_screen(report)):
        assert in_order(
            text, "Assumed", "positive decision", "good", "harm", "c", "50.0%", "worse off"
        )
    assert "--adverse" in point(report, "Assumed")


def test_a_harm_is_not_worded_as_good_news():
    text = in_full(audit("y_pred", label="default", adverse=True, metric=["selection_rate", "tpr"]))
    assert in_order(text, "g is c", "adverse decision", "more often")
    assert "got a positive decision" not in text
    assert "positive true outcome" not in text.partition("What the scores measure")[0]


def test_a_harmful_label_has_no_worse_side_beside_a_good_decision():
    selection, defaults = audit(
        "approved", label="default", metric=["selection_rate", "base_rate"]
    ).results
    assert (selection.worse, defaults.worse) == ("lower", None)


def test_the_two_directions_exclude_each_other():
    with pytest.raises(FairsectError, match="contradict"):
        audit("y_pred", adverse=True, favourable=True)
    with pytest.raises(FairsectError, match="favourable"):
        audit("y_pred", multiclass=True, favourable=True)

"""A summary is a draft while the meaning of a blank could change a reading."""

import pytest
from applicants import audit, export, figures, headline, summary
from media import in_order

from fairsect import FairsectError
from fairsect.analyses.hiring.findings import conclude

# Of those with a status, 94% and 96% are hired. Of everyone, 17% and 51%.
MOSTLY_BLANK = {
    "Black": {"Hired": 170, "Rejected": 10, None: 820},
    "White": {"Hired": 510, "Rejected": 20, None: 470},
}
STATUS = {"prediction": "status", "positive": "Hired"}


def test_the_headline_gives_both_ratios():
    report = audit(export(MOSTLY_BLANK), **STATUS)
    [effect] = report.blank_effects
    assert (report.draft, report.missing, effect.key) == (True, (), {"race": "Black"})
    assert effect.impact_ratio == pytest.approx(170 / 180 / (510 / 530))
    assert effect.impact_ratio_with_blanks == pytest.approx(170 / 510)
    conclusion = conclude(report)
    assert (conclusion.blank_effect, conclusion.lowest_bound_table) == (effect, None)
    for text in (headline(report), summary(report)):
        assert in_order(text, "Black", "0.981", "0.333", "not selected")
        assert "remains possible" not in text


@pytest.mark.parametrize(
    ("answer", "ratio"),
    [
        ({"not_selected": ""}, 170 / 510),
        ({"leave_out_blanks": True}, 170 / 180 / (510 / 530)),
        ({"where": "status!="}, 170 / 180 / (510 / 530)),
    ],
)
def test_saying_what_a_blank_means_settles_it(answer, ratio):
    report = audit(export(MOSTLY_BLANK), **STATUS | answer)
    assert not report.draft
    assert figures(report.tables[1])["Black"] == pytest.approx(ratio)


def test_a_blank_has_one_meaning():
    with pytest.raises(FairsectError, match="two different ways"):
        audit(export(MOSTLY_BLANK), **STATUS, not_selected="", leave_out_blanks=True)


def test_blanks_that_change_no_reading_leave_it_final():
    results = {"Hired": 400, "Rejected": 580, None: 20}
    report = audit(export({"Black": results, "White": results}), **STATUS)
    assert (report.draft, report.blank_effects) == (False, ())


def test_blanks_may_be_those_who_went_through():
    results = {"Hired": 100, "Rejected": 100}
    cells = {"Black": results | {None: 400}, "White": {"Hired": 500, "Rejected": 100}}
    [effect] = audit(export(cells), **STATUS).blank_effects
    assert (effect.counted_as, effect.impact_ratio_with_blanks) == ("selected", pytest.approx(1))


def test_a_category_with_nothing_but_blanks_is_not_lost():
    results = {"Hired": 100, "Rejected": 100}
    report = audit(export({"White": results, "Asian": results, "Black": {None: 100}}), **STATUS)
    assert in_order(headline(report), "Black", "undefined", "0.000")


def test_blank_scores():
    cells = {"Black": {80: 100, 20: 100, None: 200}, "White": {80: 100, 20: 100}}
    report = audit(export(cells, "score"), score="score", threshold=50)
    assert [
        (each.impact_ratio, each.impact_ratio_with_blanks) for each in report.blank_effects
    ] == [(1, 0.5)] * 2
    assert not audit(export(cells, "score"), score="score", leave_out_blanks=True).draft


def test_only_those_who_reached_a_stage_can_be_blank_at_it():
    runs = {"11": 100, "10": 100, "0 ": 200}
    frame = export({"White": runs, "Black": runs, "Asian": runs | {"1 ": 200}})
    frame = frame.assign(screen=frame.status.str[0], offer=frame.status.str[1])
    assert not audit(frame[frame.race != "Asian"], stage=["screen", "offer"]).draft
    effect = audit(frame, stage=["screen", "offer"]).blank_effects[0]
    assert (effect.assessment, effect.impact_ratio_with_blanks) == ("offer", 0.5)

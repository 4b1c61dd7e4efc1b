"""What a chart must not lead its reader to think."""

import math
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from samples import GAP, counts

import fairsect
from fairsect import charts
from fairsect.render.canvas import distinct_labels, text_width

LONG = "gradient_boosted_trees_2024_{}_calibrated_isotonic_final_release"


def audit(selected, **options):
    frame = counts("abc", selected, [50] * 3, "g").assign(y=1)
    frame = frame.assign(**{LONG.format(name): frame.p for name in ("deep", "wide")}, _old=frame.p)
    return fairsect.audit(frame, **{"sensitive": "g", "prediction": "p", "count": "n"} | options)


@pytest.mark.parametrize("chart", [charts.model_ranks, charts.accuracy_against_fairness])
def test_a_legend_tells_every_model_apart(chart):
    models = [LONG.format("deep"), LONG.format("wide"), "_old"]
    report = audit([10, 20, 30], prediction=models, label="y", metric="tpr", meta=GAP)
    legend = chart(report, ax=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["…deep…", "…wide…", "_old"]


@pytest.mark.parametrize("lines", [1, 2])
def test_names_that_differ_in_several_places_stay_distinct(lines):
    pad = "w" * 60
    names = [f"{pad}{a}{pad}{b}{pad}{c}{pad}" for a in "12" for b in "12" for c in "12"]
    shown = distinct_labels(names, 20, lines)
    assert len(set(shown)) == len(names)
    assert max(text_width(line) for each in shown for line in each.split("\n")) <= 20.5


def test_no_mark_runs_through_a_name():
    [result] = audit([10, 20, 30], meta=GAP).results
    ax = charts.subgroup_rates(result, ax=Figure().subplots())
    for line in (each for each in ax.lines if len(each.get_xdata())):
        assert line.get_linestyle() == "None" or len(set(line.get_ydata())) == 1
    [overall] = (line for line in ax.lines if line.get_label() == "overall, 40.0%")
    assert overall.get_xydata().tolist() == [[0.4, 0], [0.4, 1], [0.4, 2]]


def test_a_finite_score_is_not_drawn_next_to_infinity():
    [result] = audit([1, 1, 2], meta="differential-fairness").results
    [score] = result.scores
    result = replace(result, scores=(replace(score, value=0.68, interval=(0.1, math.inf)),))
    ax = charts.meta_scores(result, ax=Figure().subplots())
    places = {line.get_marker(): line.get_xdata()[0] for line in ax.lines if len(line.get_xdata())}
    assert places["o"] <= 0.6
    assert places[">"] == 1
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0"]


def test_no_chart_claims_a_confidence_of_its_own():
    [result] = audit([10, 20, 30], meta=GAP, confidence=0.8).results
    for chart in (charts.subgroup_rates, charts.meta_scores):
        legend = chart(result, ax=Figure().subplots()).get_legend()
        labels = [text.get_text() for text in legend.get_texts()]
        assert labels
        assert "95" not in " ".join(labels)

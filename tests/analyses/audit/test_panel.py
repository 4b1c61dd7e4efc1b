"""What the panel of scores tells its reader, on data whose truth was planted."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from media import brief, in_full, in_order, words_of
from samples import GAP, counts

import fairsect
from fairsect import charts, meta
from fairsect.analyses.audit.results import PanelKind, ScoreReading, panel_of
from fairsect.analyses.audit.score_sections import score_summary
from fairsect.render.notation import format_number, format_percent, format_score_interval
from fairsect.render.outline import TEXT_SUMMARY
from fairsect.render.terminal import render_text

pytestmark = pytest.mark.usefixtures("without_charts")

TYPICAL = "mean:one-vs-mean:size"
COLUMNS = {"sensitive": ["sex", "race"], "prediction": "p", "favourable": True}
HARM = 0.4
DESIGNS = {
    "plain": {},
    "weights": {"weight": "w"},
    "clusters": {"cluster": "household"},
    "controls": {"control": "job"},
    "withholding": {"hide_below": 12},
}


def people(harm):
    """3,000 people, selected at 60% except that F / B lose `harm`. Races D and E are tiny."""
    rng, size = np.random.default_rng(0), 3000
    households = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], size // 2),
            "race": rng.choice(list("ABCDE"), size // 2, p=[0.6, 0.2, 0.185, 0.01, 0.005]),
        }
    )
    frame = households.loc[households.index.repeat(2)].reset_index(names="household")
    is_harmed = (frame.sex == "F") & (frame.race == "B")
    frame["p"] = (rng.random(size) < 0.6 - harm * is_harmed).astype(int)
    frame["y"] = rng.integers(0, 2, size)
    frame["w"] = rng.uniform(0.5, 2, size)
    frame["job"] = rng.choice(["clerk", "driver"], size)
    return frame


def of_counts(selected, sizes, **options):
    frame = counts("abcdefghijklmnopqrst"[: len(sizes)], selected, sizes, "g")
    return fairsect.audit(
        frame, sensitive="g", prediction="p", count="n", favourable=True, **options
    )


def main_result(report):
    return (report.pooled or report.results)[0]


def summaries(report):
    """The summary in the terminal, Markdown, a notebook and a page, as plain words."""
    return [
        brief(report),
        " ".join(re.sub(r"[|\\*]|--:|---", "", report.to_markdown()).split()),
        words_of(report._repr_html_()),
        words_of(report.to_html()).partition(" Appendix ")[0],
    ]


def panel_text(audit):
    return " ".join(render_text(score_summary.build(audit, TEXT_SUMMARY)).split())


@pytest.mark.parametrize("design", DESIGNS)
def test_a_fair_model_is_never_led_by_an_estimate(design):
    report = fairsect.audit(people(harm=0), **COLUMNS, meta=GAP, **DESIGNS[design])
    result = main_result(report)
    [score] = result.scores
    assert score.value > 0.1  # This is all noise.
    assert panel_of(result).kind is PanelKind.NO_CLEAR_GAP
    for text in summaries(report):
        assert in_order(text, "no clear gap", "scores", "could be noise", "not rule a gap out")
        assert "estimate" not in text.lower()
    figures = format_number(score.value), format_score_interval(score.interval)
    assert in_order(brief(report), f"({GAP})", *figures)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_harmed_intersection_is_led_by_its_estimate(design):
    options = {"hide_below": 0} | DESIGNS[design]
    report = fairsect.audit(people(HARM), **COLUMNS, meta=GAP, **options)
    result = main_result(report)
    [score] = result.scores
    assert score.estimate == pytest.approx(HARM, abs=0.15)
    estimate, value = format_number(score.estimate), format_number(score.value)
    row = f"({GAP}) {estimate} {format_score_interval(score.interval)} {value}"
    for text in summaries(report):
        assert f"estimate 95% interval {'adjusted' if result.is_pooled else 'raw'}" in text
        assert row in text
        assert "largest gap" in text.lower()
        assert "all-clear" not in text
    assert in_order(in_full(report), GAP, estimate, value, "Largest gap", "clearly above 0")


def test_the_details_of_a_fair_model_put_the_estimate_last_with_a_caution():
    report = fairsect.audit(people(harm=0), **COLUMNS, meta=GAP, hide_below=0)
    [score] = report.results[0].scores
    assert score.estimate > 0
    figures = map(format_number, (score.value, score.noise_floor, score.estimate))
    assert in_order(in_full(report), GAP, *figures)
    for text in (in_full(report), words_of(report.to_html())):
        assert in_order(text, "fair model", "estimates above 0", "not show a gap")


def test_a_small_score_beside_a_harmed_subgroup_is_no_all_clear():
    selected, sizes = [5000, 5000, 3], [10_000, 10_000, 40]
    report = of_counts(selected, sizes, meta=TYPICAL, hide_below=0)
    assert report.results[0].scores[0].estimate < 0.01
    gap = sum(selected) / sum(sizes) - 3 / 40
    for text in (*summaries(report), in_full(report)):
        assert in_order(text, "not an all-clear", "c", f"{100 * gap:.1f} points below")
    assert "all-clear" not in brief(of_counts(selected, sizes, meta=[TYPICAL, GAP]))


def test_a_score_that_does_not_confirm_the_gap_is_marked():
    report = of_counts([200, 600], [1000, 1000], meta=[GAP, "threshold=0.5:one-vs-all"])
    rows = panel_of(report.results[0]).rows
    assert [row.reading for row in rows] == [ScoreReading.SIGNIFICANT, ScoreReading.MISSED]
    for text in summaries(report):
        assert re.findall(r"\? [\d.]+", text) == ["? 0.000"]
        assert in_order(text, "marked ?", "neither confirms", "rules it out")


def test_an_estimate_above_0_is_marked_if_its_interval_starts_at_0():
    # The true gap of 0.11 is clear, but could well be under the threshold.
    report = of_counts([445, 555], [1000, 1000], meta="threshold=0.1:one-vs-all")
    [row] = panel_of(report.results[0]).rows
    assert (row.reading, row.score.interval[0]) == (ScoreReading.CHANCE, 0)
    assert row.leading_figure > 0
    assert f"? {format_number(row.leading_figure)}" in brief(report)


def test_with_too_few_clusters_the_panel_says_that_no_test_was_run():
    frame = people(HARM).query("race < 'C'").assign(site=lambda rows: rows.household % 5)
    report = fairsect.audit(frame, **COLUMNS, meta=GAP, cluster="site", hide_below=0)
    assert panel_of(report.results[0]).kind is PanelKind.UNTESTED
    for text in summaries(report):
        assert in_order(text, "No test was run", "raw scores", "neither a gap nor its absence")
        assert "estimate" not in text.lower()


@pytest.mark.parametrize("lacking", [[GAP], [GAP, TYPICAL]])
def test_a_score_with_no_estimate_is_shown_as_raw_with_the_reason(lacking):
    # Among ten people alone, a fair model nearly always has a gap of 1.
    report = of_counts([200, 600, *[0, 1] * 5], [1000, 1000, *[1] * 10], meta=[GAP, TYPICAL])
    [result] = report.results
    scores = tuple(
        replace(score, estimate=None, estimate_undefined="it rained")
        if score.meta in lacking
        else score
        for score in result.scores
    )
    text = panel_text(replace(report, results=(replace(result, scores=scores),)))
    assert in_order(text, "Tiny subgroups", "raw", GAP)
    assert text.count("Tiny subgroups") == text.count("it rained") == 1
    if len(lacking) == 1:
        assert in_order(text, f"({GAP})", "none", "1.000")
        assert in_order(text, "no estimate", GAP, "it rained")
    else:
        assert f"raw 95% interval noise floor largest gap ({GAP}) 1.000" in text


def test_every_row_of_the_default_panel_has_plain_words_and_fits_one_line():
    for harm in (0, HARM):
        report = fairsect.audit(people(harm), **COLUMNS)
        for score in report.results[0].scores:
            row = rf"(?m)^[a-z].+ \({re.escape(score.meta)}\) .*\d.*$"
            assert len(re.search(row, report.to_text())[0]) <= 80


@pytest.mark.parametrize(("metas", "panels"), [([GAP, TYPICAL], 3), (None, 1)])
def test_the_summary_says_where_the_scores_that_do_not_fit_are(metas, panels):
    metrics = ["selection_rate", "tpr", "fpr"]
    report = fairsect.audit(people(HARM), **COLUMNS, label="y", metric=metrics, meta=metas)
    shown, _, pointer = panel_text(report).partition("See --all")
    assert shown.count("(0 is equal)") == panels
    for result in report.results:
        name = result.base_metric.words
        assert (name in shown) != (name in pointer)
        assert format_number(result.scores[0].estimate) in in_full(report)


@dataclass(frozen=True)
class Spread(meta.MetaMetric):
    name = "the_boards_own_measure_of_spread_as_agreed_at_the_annual_general_meeting"
    description = "The standard deviation of the rates."

    def evaluate(self, profile):
        return np.std(profile.rates, axis=-1)


def test_a_custom_score_with_a_long_name_keeps_its_figures_and_its_description():
    report = of_counts([200, 600], [1000, 1000], meta=[Spread(), GAP])
    score = report.results[0].scores[0]
    assert score.estimate == pytest.approx(0.2, abs=0.01)
    lines = report.to_text().splitlines()
    assert max(map(len, lines)) <= 80
    assert any(in_order(line, "0.200") and format_number(score.estimate) in line for line in lines)
    assert Spread.description in brief(report)


def test_only_the_detailed_table_of_subgroups_has_their_estimates():
    report = fairsect.audit(people(HARM), **COLUMNS, meta=GAP, hide_below=0)
    subgroup = min(report.results[0].subgroups, key=lambda subgroup: subgroup.people)
    row = " ".join(
        [
            " / ".join(subgroup.key.values()),
            *map(format_percent, (subgroup.value, subgroup.estimate)),
        ]
    )
    assert row in in_full(report)
    assert row in words_of(report.to_html())
    assert not any(row in text for text in summaries(report))


@pytest.mark.parametrize("harm", [0, HARM])
def test_the_chart_draws_the_estimate_only_where_there_is_a_gap(harm):
    [result] = fairsect.audit(people(harm), **COLUMNS, meta=GAP).results
    [score] = result.scores
    ax = charts.meta_scores(result, ax=Figure().subplots())
    places = {line.get_marker(): line.get_xdata()[0] for line in ax.lines if len(line.get_xdata())}
    label = ax.texts[1].get_text()
    if harm:
        assert places["s"] / places["o"] == pytest.approx(score.estimate / score.value)
        assert label == format_number(score.estimate)
    else:
        assert "s" not in places
        assert label == f"raw {format_number(score.value)}"


def test_an_interval_above_zero_is_not_called_noise():
    """2 of 15 against 50% is too weak for the corrected test, but not for the interval."""
    cells = [(a, b, 500, 500) for a in "abcd" for b in "vwxyz"]
    cells[0] = ("a", "v", 2, 13)
    rows = [(a, b, p, n) for a, b, yes, no in cells for p, n in ((1, yes), (0, no))]
    frame = pd.DataFrame(rows, columns=["a", "b", "p", "n"])
    report = fairsect.audit(frame, sensitive=["a", "b"], prediction="p", count="n", meta=GAP)
    [result] = report.results
    assert (result.conclusion, result.scores[0].interval[0] > 0) == ("no_clear_gap", True)
    text = " ".join(report.to_text().split())
    assert "excludes 0" in text
    assert "could be noise" not in text

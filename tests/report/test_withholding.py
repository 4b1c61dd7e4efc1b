"""Whom a report withholds, and how it says so. test_no_leak.py shows that it holds."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from media import in_order, words_of
from samples import GAP, counts, result

import fairsect
from fairsect import FairsectError, charts
from fairsect._core.reasons import Why
from fairsect.analyses.audit import compute
from fairsect.analyses.audit import report as audit_report

LARGE = [("F", "A"), ("M", "A"), ("M", "B")]
OPTIONS = {"sensitive": ["sex", "race"], "prediction": "p", "count": "n"}
BY_G = {"sensitive": "g", "prediction": "p", "count": "n"}
ALONE = {"sex": "F", "race": "Zed"}


def with_one_person(p=1, y=1, priors=3):
    """Three large subgroups, and one woman who alone has her race."""
    large = counts(LARGE, [100, 150, 200], [300] * 3)
    large = pd.concat([large.assign(y=0, priors=2), large.assign(y=1, priors=4)])
    person = pd.DataFrame([ALONE | {"p": p, "y": y, "priors": priors, "n": 1}])
    return pd.concat([large, person]).assign(q=lambda f: (f.p == 1) | (f.race == "B"))


def keys_withheld(shown):
    return [each.key for each in shown.subgroups if each.withheld]


def test_a_page_gives_the_mean_of_the_others_alone():
    pay = [*np.linspace(40_000, 60_000, 20), *np.linspace(42_000, 64_000, 20), 83_250]
    rows = {"sex": ["F"] * 20 + ["M"] * 20 + ["X"], "pay": pay}
    report = fairsect.audit(rows, sensitive="sex", metric="mean=pay")
    page = words_of(report.to_html())
    assert f"{np.mean(pay):,.0f}" in str(report)
    assert f"{np.mean(pay):,.0f}" not in page
    assert "51,500" in page
    assert in_order(page, "withheld", "1 person", "2.4%")
    assert "--hide-below 0" not in page  # So few people get a note, and no warning.


def test_a_score_is_of_the_others_alone():
    frame = counts("abc", [40, 50, 0], [100, 100, 1], "g")
    report = fairsect.audit(frame, **BY_G, meta="max:one-vs-mean")
    assert result(report).scores[0].value == pytest.approx(90 / 201)
    for shown in (words_of(report.to_html()), report.to_markdown()):
        assert "0.448" not in shown
        assert "0.050" in shown


def test_the_report_is_that_of_the_data_without_the_small_subgroups():
    options = OPTIONS | {"label": "y", "prediction": ["p", "q"]}
    frame = with_one_person()
    withheld = fairsect.audit(frame, hide_below=5, **options)
    without = fairsect.audit(frame[frame.race != "Zed"], **options)
    for shown, expected in zip(withheld.results, without.results, strict=True):
        assert (shown.overall, shown.p_value) == (expected.overall, expected.p_value)
        assert (shown.scores, shown.findings) == (expected.scores, expected.findings)
        assert tuple(s for s in shown.subgroups if not s.withheld) == expected.subgroups
    assert (withheld.people.read, withheld.people.used) == (1801, 1800)


def test_a_withheld_subgroup_keeps_its_key_and_nothing_else():
    metrics = ["selection_rate", "tpr", "mean=priors"]
    report = fairsect.audit(with_one_person(), label="y", metric=metrics, hide_below=2, **OPTIONS)
    for each in report.to_dict()["results"]:
        [hers] = [subgroup for subgroup in each["subgroups"] if subgroup["key"] == ALONE]
        assert {n: v for n, v in hers.items() if v is not None} == {"key": ALONE, "withheld": True}
        assert each["withheld"]["keys"] == [ALONE]
    assert report.to_polars().filter(race="Zed")["value"].is_null().all()
    grid = charts.attribute_grid(report.results[0], ax=Figure().subplots())
    assert "withheld" in [text.get_text() for text in grid.texts]


def test_only_a_page_withholds_by_default():
    options = OPTIONS | {"meta": GAP, "subsets": "none"}
    default, never = (fairsect.audit(with_one_person(), hide_below=n, **options) for n in (None, 0))
    assert "withheld" in default.to_html()
    assert "withheld" not in never.to_html() + default.to_json() + default._repr_html_()
    assert result(default).subgroup(ALONE).value == 1


@pytest.mark.parametrize(
    ("smallest", "hide_below", "audits"), [(5, None, 1), (4, None, 2), (4, 5, 1)]
)
def test_a_second_audit_is_made_only_for_a_page_that_needs_it(
    smallest, hide_below, audits, monkeypatch
):
    calls, audit_table = [], compute.audit_table
    monkeypatch.setattr(
        audit_report,
        "audit_table",
        lambda table, settings: calls.append(1) or audit_table(table, settings),
    )
    frame = counts("abc", [40, 50, 2], [100, 100, smallest], "g")
    report = fairsect.audit(frame, **BY_G, meta=GAP, hide_below=hide_below)
    assert len(calls) == 1
    assert report.to_markdown() == report.to_markdown()
    assert len(calls) == audits


def test_a_pickled_report_still_withholds():
    frame = with_one_person().assign(score=lambda f: f.p * 0.5)
    options = {"sensitive": ["sex", "race"], "score": "score", "label": "y", "count": "n"}
    report = fairsect.audit(frame, **options, meta=GAP, metric=lambda y, s: float(np.mean(y - s)))
    again = pickle.loads(pickle.dumps(report))
    assert again == report
    assert in_order(again.to_markdown(), "withheld", "1 person")


def test_an_answer_with_no_gap_says_whom_it_left_out():
    frame = counts([("a",), ("b",), ("Zed",)], [900, 900, 0], [1000, 1000, 4], "g")
    for analyse in (fairsect.audit, fairsect.search):
        report = analyse(frame, **BY_G)
        assert "Zed" in str(report).splitlines()[0]
        first_line, *rest = report.to_markdown().splitlines()
        assert "that can be shown" in first_line
        assert "Zed" in " ".join(rest)


def test_many_people_left_out_come_first_with_a_remedy_that_helps():
    frame = pd.concat(
        [counts("ab", [50, 60], [100, 100], "g").assign(job="large")]
        + [counts("ab", [1, 2], [3, 3], "g").assign(job=f"small {n}") for n in range(5)]
    )
    report = fairsect.search(frame, **BY_G, control="job", hide_below=5)
    assert (report.withheld.share, report.withheld.too_fine) == (pytest.approx(30 / 230), "job")
    assert in_order(str(report).splitlines()[0], "13.0%", "30")
    [pooled] = fairsect.audit(frame, **BY_G, meta=GAP, control="job", hide_below=5).pooled
    assert [each.people for each in pooled.subgroups] == [115, 115]
    assert fairsect.audit(frame, **BY_G, meta=GAP, hide_below=5).withheld is None


def test_a_minority_that_is_too_few_in_every_stratum_is_pooled_or_else_named_first():
    frame = pd.concat(
        counts("abc", [50, 50, 0], [100, 100, 3], "g").assign(job=f"job {n}") for n in range(12)
    )
    [pooled] = fairsect.audit(frame, **BY_G, meta=GAP, control="job", hide_below=5).pooled
    assert (pooled.subgroup({"g": "c"}).people, pooled.conclusion) == (36, "gap")
    report = fairsect.search(frame, **BY_G, control="job", hide_below=5)
    assert report.withheld.share < 0.05
    assert (report.withheld.mostly_lost, report.withheld.too_fine) == (({"g": "c"},), "job")
    assert "most of c" in report.to_text(width=999).splitlines()[1]


def test_no_attribute_is_offered_that_would_leave_nothing_to_compare():
    frame = counts([("F", "A"), ("M", "A"), ("X", "A")], [10, 10, 1], [20, 20, 4])
    withheld = fairsect.audit(frame, **OPTIONS, meta=GAP, hide_below=5).withheld
    assert withheld.is_much
    assert withheld.too_fine is None


@pytest.mark.parametrize(
    ("metrics", "shown"),
    [
        (["selection_rate", "tpr", "fpr"], ["selection_rate"]),
        (["tpr", "fpr"], ["false_positive_rate"]),
        (["tpr", "accuracy"], []),
        (["selection_rate", "fpr"], ["selection_rate", "false_positive_rate"]),
    ],
)
def test_a_small_denominator_takes_with_it_only_what_would_reveal_it(metrics, shown):
    frame = pd.concat(
        [
            counts("abc", [30, 30, 1], [50, 50, 2], "g").assign(y=1),
            counts("abc", [10, 10, 9], [50, 50, 38], "g").assign(y=0),
        ]
    )
    report = fairsect.audit(frame, **BY_G, label="y", metric=metrics, meta=GAP, hide_below=5)
    assert [each.metric for each in report.results if not keys_withheld(each)] == shown
    if "selection_rate" in shown:
        assert report.results[0].subgroup({"g": "c"}).value == 10 / 40


def test_a_rare_class_is_withheld_by_itself():
    sizes = {"x": [30, 30], "y": [30, 30], "z": [30, 2]}
    rows = [
        (g, y, p, n)
        for y, ns in sizes.items()
        for g, n in zip("ab", ns, strict=True)
        for p in {y, "x"}
    ]
    frame = pd.DataFrame(rows, columns=["g", "y", "p", "n"])
    options = {"label": "y", "multiclass": True, "metric": "tpr", "meta": GAP, "hide_below": 5}
    found = {r.class_: keys_withheld(r) for r in fairsect.audit(frame, **BY_G, **options).results}
    assert found == {"x": [], "y": [], "z": [{"g": "b"}]}


def test_nobody_is_shown_where_only_the_withheld_have_a_second_class():
    rows = {"g": list("abc"), "p": ["kept", "kept", "expelled"], "n": [50, 50, 1]}
    report = fairsect.audit(rows, **BY_G, multiclass=True, hide_below=5)
    assert report.withheld.share == 1
    assert "expelled" not in report.to_json() + report.to_html()


def test_no_point_of_a_calibration_curve_is_of_too_few():
    rows = {"g": list("aaaabbbb"), "s": [0.1, 0.1, 0.9, 0.9] * 2, "y": [0, 1] * 4}
    rows["n"] = [90, 10, 5, 30] * 2

    def sizes(below):
        options = {"sensitive": "g", "score": "s", "label": "y", "count": "n", "hide_below": below}
        [first, _] = fairsect.audit(rows, **options).results[0].calibration.subgroups
        return [point.people for point in first.curve]

    assert (sizes(0), sizes(40)) == ([100, 35], [135])


def test_clusters_are_counted_and_not_their_rows():
    rows = {"g": ["a"] * 30 + ["b"] * 30 + ["c"] * 30, "p": [0, 1] * 45}
    rows["id"] = [*range(60), *[100, 101] * 15]
    report = fairsect.audit(rows, sensitive="g", prediction="p", cluster="id", hide_below=5)
    assert keys_withheld(result(report)) == [{"g": "c"}]
    assert (report.people.read, report.people.used, report.rows.used) == (62, 60, 60)


def test_a_withheld_reference_gives_no_ratios():
    frame = counts("abc", [10, 9, 1], [90, 90, 1], "g")
    shown = result(fairsect.audit(frame, **BY_G, reference="g=c", hide_below=5))
    assert shown.impact_reference.key is None
    assert {subgroup.impact_ratio for subgroup in shown.subgroups} == {None}


def test_weights_for_every_subgroup_leave_a_score_undefined_and_the_page_whole():
    frame = counts("abc", [10, 9, 1], [90, 90, 1], "g")
    options = BY_G | {"meta": "owa=0.5,0.3,0.2:one-vs-mean"}
    [score] = result(fairsect.audit(frame, **options, hide_below=5)).scores
    assert score.value is None
    assert Why.META_REFUSED.explains(score.undefined)
    assert "3 weights" in score.undefined


def test_where_everyone_is_withheld_the_page_says_so():
    rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 1]}
    page = words_of(fairsect.audit(rows, sensitive="sex", prediction="hired").to_html())
    assert in_order(page, "leaves out", "100.0%", "(4)")
    assert "75.0%" not in page
    # Three people were hired, so the page must not say that no positive value occurs at all.
    assert in_order(page, "hired =", "shown")


@pytest.mark.parametrize("source", ["pandas", "polars", "files"])
def test_a_share_is_selected_of_those_who_are_shown(source, tmp_path):
    """At a half of all 44, the top four being withheld, only 18 of the others are selected."""
    frame = pd.DataFrame({"g": ["a", "B", "A", "b"] * 10 + ["c"] * 4, "s": np.arange(44)})
    data = pl.from_pandas(frame) if source == "polars" else frame
    if source == "files":
        data = [tmp_path / "first.csv", tmp_path / "second.csv"]
        frame[:30].to_csv(data[0]), frame[30:].to_csv(data[1])
    options = {"sensitive": "g", "score": "s", "select": 0.5, "meta": GAP}
    whole, shown = (result(fairsect.audit(data, **options, hide_below=n)) for n in (0, 5))
    assert [each.numerator for each in whole.subgroups] == [9, 9, 4]
    assert [each.numerator for each in shown.subgroups] == [10, 10, None]


def test_a_table_that_was_cut_at_a_share_of_everyone_is_refused_a_page():
    rows = {"g": ["a", "b"] * 20 + ["c"], "s": np.arange(41)}
    report = fairsect.audit(fairsect.tabulate(rows, sensitive="g", score="s", select=0.5))
    with pytest.raises(FairsectError, match=r"threshold.*hide_below"):
        report.to_html()


def test_a_small_stratum_has_no_overall_rate():
    options = OPTIONS | {"sensitive": "sex", "control": "race", "prediction": ["p", "q"]}
    report = fairsect.audit(with_one_person(), label="y", meta=GAP, hide_below=5, **options)
    hers = [each for each in report.results if each.stratum == {"race": "Zed"}]
    assert {each.overall for each in hers} == {None}
    assert report.comparisons[-1].accuracy == {"p": None, "q": None}
    assert in_order(report.to_text(all=True), "Overall", "withheld")


def test_a_large_subgroup_with_an_empty_denominator_is_not_withheld():
    frame = counts("abc", [50, 60, 0], [100] * 3, "g").assign(y=1)
    options = {"sensitive": "g", "prediction": "p", "count": "n", "label": "y", "meta": GAP}
    shown = result(
        fairsect.audit(frame, metric="precision", hide_below=5, **options),
        "positive_predictive_value",
    )
    assert shown.subgroup({"g": "c"}).excluded == "nobody predicted positive"


def test_advice_names_no_small_subgroup():
    answers = {"harm": "unequal-access", "pattern": "isolated", "gap": "absolute", "size": "equal"}
    advice = fairsect.advise(with_one_person(), at_most=0.1, hide_below=5, **answers, **OPTIONS)
    assert "Zed" not in advice.to_json() + advice.to_text()


@pytest.mark.parametrize("metric", ["selection_rate", "tpr", "ppv"])
@pytest.mark.parametrize("person", [(1, 1), (0, 0), (0, None), (None, None)])
def test_no_reason_of_a_check_names_a_small_subgroup(metric, person):
    rule = {"metric": metric, "meta": GAP, "at_most": 0.1, "rationale": "Why.", "judge": "estimate"}
    policy = OPTIONS | {"label": "y", "rule": [rule]}
    whole = fairsect.check(with_one_person(*person), policy)
    withheld = fairsect.check(with_one_person(*person), policy | {"hide_below": 5})
    assert "Zed" in whole.rules[0].reason
    assert withheld.verdict == whole.verdict
    assert "Zed" not in str(withheld.to_dict()["rules"]) + withheld.to_text() + withheld.to_csv()


@pytest.mark.parametrize(
    ("selected", "sizes", "at_most", "verdict", "shown"),
    [
        ([500, 500, 0], [1000, 1000, 4], 0.3, "fail", "pass"),
        # Those withheld are at the overall rate, and bring the mean gap down from 0.1.
        ([4, 6, 2], [10, 10, 4], 0.09, "pass", "fail"),
    ],
)
def test_a_verdict_rests_on_everyone_and_says_so(selected, sizes, at_most, verdict, shown):
    meta = "max:one-vs-mean" if verdict == "fail" else "mean:one-vs-mean:size"
    rule = {"metric": "selection_rate", "meta": meta, "at_most": at_most, "judge": "estimate"}
    policy = BY_G | {"rule": [rule | {"rationale": "Why."}]}
    frame = counts("abc", selected, sizes, "g")
    report = fairsect.check(frame, policy, hide_below=5)
    [case] = report.rules[0].cases
    assert (report.verdict, case.verdict, case.verdict_shown) == (verdict, verdict, shown)
    assert report.to_pandas().verdict.tolist() == [verdict]
    assert case.value == pytest.approx(abs(selected[0] - selected[1]) / sizes[0] / 2)
    assert report.table_sha256 is None
    summary = fairsect.check(frame, policy).to_markdown()
    assert in_order(summary, verdict.upper(), "release")
    assert in_order(summary, "Without them", shown)

"""The choice among models, on decisions whose accuracy and fairness are known."""

import numpy as np
import pandas as pd
import pytest
from media import brief, cards, in_order
from model_answers import change, choice, decision, point
from samples import GAP

import fairsect
from fairsect import charts
from fairsect.analyses.comparison.choice import ChoiceAdvice, ChoiceKind, choice_advice
from fairsect.analyses.comparison.findings import BaselineAdvice, ChangeKind, IncompleteModels

pytestmark = pytest.mark.usefixtures("without_charts")

TYPICAL = "mean:one-vs-mean:size"


def audit(truth, models, sizes=(1000, 1000), **options):
    """Each model selects the first so many of each subgroup, as the label does."""
    places = np.concatenate([np.arange(size) for size in sizes])
    columns = {
        name: (places < np.repeat(selected, sizes)).astype(int)
        for name, selected in {"y": truth, **models}.items()
    }
    frame = pd.DataFrame(columns | {"g": np.repeat(list("abc")[: len(sizes)], sizes)})
    frame["site"] = places % 2
    usual = {"label": "y", "metric": "selection_rate", "meta": TYPICAL}
    return fairsect.audit(frame, sensitive="g", prediction=list(models), **usual | options)


def answer(report):
    """The headline, which the page and the terminal share, and the rest of its card."""
    _, headline, words = cards(report.to_html())[0]
    assert brief(report).startswith(headline)
    return headline, words


def test_the_model_that_is_both_accurate_and_fair_is_recommended():
    report = audit([500, 500], {"skewed": [300, 700], "even": [500, 500]})
    _, words = answer(report)
    assert choice(report) == (ChoiceKind.ONE_BEST, ["even"])
    assert "even 100.0% 50.0% none clear met 0.0" in words
    assert "skewed 80.0% 50.0% a at 30.0% breach 20.0" in words
    assert decision(report).lead.than == "skewed"
    assert in_order(point(report, "Why"), "fairer", "skewed", "0.0", "20.0")
    assert in_order(point(report, "Who is behind"), "skewed", "g is a", "less often")


def test_where_accuracy_and_fairness_part_the_reader_is_given_that_choice():
    report = audit([300, 700], {"exact": [300, 700], "even": [500, 500]})
    headline, words = answer(report)
    assert choice(report) == (ChoiceKind.ACCURACY_OR_FAIRNESS, ["exact", "even"])
    assert in_order(headline, "accuracy", "exact", "fairness", "even")
    assert in_order(words, "accuracy", "exact", "100.0%", "80.0%")
    assert in_order(point(report, "If fairness matters more"), "even", "exact", "0.0", "20.0")


def test_where_the_measures_part_each_is_given_its_model():
    # One leaves a small subgroup far behind, and the other a large one somewhat.
    models = {"lone": [2000, 2000, 20], "split": [1600, 2400, 200]}
    report = audit([2000, 2000, 200], models, (4000, 4000, 400), meta=[TYPICAL, GAP])
    _, words = answer(report)
    assert choice(report) == (ChoiceKind.ONE_MEASURE_OR_ANOTHER, ["lone", "split"])
    assert [lead.meta for lead in decision(report).leads] == [TYPICAL, GAP]
    assert in_order(words, "typical gap", "Choose lone")
    assert in_order(words, "largest gap", "Choose split")


def test_a_lower_score_that_could_be_chance_does_not_win():
    report = audit([300, 700], {"exact": [300, 700], "near": [301, 699]})
    assert choice(report) == (ChoiceKind.SHORTLIST, ["exact", "near"])
    assert in_order(answer(report)[0], "both", "breach", "80%")
    assert choice_advice(decision(report), report) is ChoiceAdvice.REVIEW_THE_GAP
    assert in_order(point(report, "Next"), "exact", "near")
    report = audit([500, 500], {"p": [499, 501], "q": [502, 500]})
    assert choice(report) == (ChoiceKind.SHORTLIST, ["p", "q"])
    assert "80%" not in answer(report)[0]


@pytest.mark.parametrize("wrong", [0, 3, 6, 7, 40])
def test_an_accuracy_counts_only_where_mcnemars_test_is_clear(wrong):
    """Bonett and Price add two discordant people. The test has half of the 5%."""
    report = audit([500, 500], {"exact": [500, 500], "near": [500 - wrong, 500]})
    is_clear = wrong / np.sqrt(wrong + 2) > 2.24
    found = [(each.model, each.than) for each in report.comparisons[0].clearly_more_accurate]
    assert found == ([("exact", "near")] if is_clear else [])
    assert (choice(report) == (ChoiceKind.ONE_BEST, ["exact"])) == is_clear


@pytest.mark.parametrize("option", [{}, {"weight": "w"}, {"cluster": "id"}, {"control": "site"}])
def test_equally_accurate_models_are_seldom_told_apart(option):
    rng, found = np.random.default_rng(0), 0
    for _ in range(20):
        people = pd.DataFrame({"id": range(300), "g": rng.choice(["a", "b"], 300)})
        people["y"], people["site"] = rng.integers(2, size=(2, 300))
        people["w"] = rng.exponential(size=300)
        for model in "pqr":
            people[model] = people.y ^ (rng.random(300) < 0.2)
        rows = pd.concat([people] * (5 if "cluster" in option else 1))
        columns = {"sensitive": "g", "label": "y", "prediction": list("pqr")}
        report = fairsect.audit(rows, metric="selection_rate", meta=TYPICAL, **columns, **option)
        found += bool((report.pooled_comparisons or report.comparisons)[0].clearly_more_accurate)
    assert found <= 3


def test_models_that_are_not_clearly_different_are_not_called_equally_fair():
    report = audit([25, 25], {"p": [20, 27], "q": [23, 30]}, sizes=(50, 50))
    low, high = report.comparisons[0].differences[0].interval
    assert in_order(point(report, "Why"), f"{100 * max(-low, high):.1f} points")


def test_a_beaten_model_is_not_left_in_the_running():
    models = {"p": [499, 501], "q": [501, 499], "skewed": [300, 700]}
    report = audit([500, 500], models)
    assert choice(report) == (ChoiceKind.SHORTLIST, ["p", "q"])
    assert in_order(answer(report)[0], "p", "q")
    assert in_order(point(report, "Why"), "less fair", "skewed")


@pytest.mark.parametrize(
    ("options", "mean"),
    [
        ({}, [300, 300]),
        ({"adverse": True}, [700, 700]),
        ({"control": "site"}, [300, 300]),
        ({"meta": [TYPICAL, GAP], "metric": ["selection_rate", "tpr"]}, [300, 300]),
    ],
)
def test_levelling_down_is_no_reason_to_choose(options, mean):
    report = audit([300, 700], {"exact": [300, 700], "mean": mean}, **options)
    _, words = answer(report)
    assert choice(report) == (ChoiceKind.ONE_BEST, ["exact"])
    assert in_order(point(report, "Levelling down"), "mean", "exact", "worse off")
    assert "Choose mean" not in words
    assert "No other is clearly fairer" not in words


def test_levelling_down_decides_nothing_without_labels():
    models = {"wide": [300, 700], "mean": [300, 300]}
    assert choice(audit([300, 700], models, label=None))[0] is ChoiceKind.SHORTLIST


def test_levelling_down_is_seen_among_many_models():
    models = {f"m{k}": [200 + k, 800] for k in range(12)} | {
        "exact": [300, 700],
        "mean": [300, 300],
    }
    levelled = audit([300, 700], models).comparisons[0].levelled_down
    assert ("mean", "exact") in {(each.model, each.than) for each in levelled}


def test_a_model_that_levels_up_is_fairer():
    report = audit([300, 700], {"exact": [300, 700], "up": [700, 700]})
    assert choice(report) == (ChoiceKind.ACCURACY_OR_FAIRNESS, ["exact", "up"])


@pytest.mark.parametrize(
    ("old", "new", "kind", "why"),
    [
        ([300, 700], [300, 300], ChangeKind.LEVELS_DOWN, "worse off"),
        ([300, 300], [300, 700], ChangeKind.ONLY_GAINS, "gain"),
    ],
)
def test_levelling_down_is_no_reason_to_switch_or_to_keep(old, new, kind, why):
    report = audit([500, 500], {"old": old, "new": new}, baseline="old")
    decided, advice = change(report)
    assert decided is kind
    assert why in answer(report)[0]
    assert advice in (BaselineAdvice.REVIEW_THE_LOSSES, BaselineAdvice.WEIGH_THE_GAINS)


def test_a_switch_is_not_waved_through_where_a_subgroup_loses():
    models = {"old": [300, 700, 30], "new": [302, 698, 0]}
    report = audit([300, 700, 30], models, (1000, 1000, 60), baseline="old", meta=GAP)
    assert "c (-50.0 points)" in point(report, "Worse off under new")
    assert change(report)[1] is not BaselineAdvice.JUDGE_THE_POSSIBLE_CHANGE


def test_the_recommended_models_harms_are_stated():
    models = {"exact": [500, 500, 0], "loose": [600, 600, 1]}
    report = audit([500, 500, 0], models, (1000, 1000, 66))
    assert choice(report) == (ChoiceKind.ONE_BEST, ["exact"])
    assert in_order(answer(report)[1], "0 of 66", "c")


@pytest.mark.parametrize("metas", [[GAP, TYPICAL], [TYPICAL, GAP]])
def test_the_chart_and_the_table_show_the_score_that_the_advice_uses(metas):
    # Only the largest gap tells them apart: the typical gap is about 4 points under both.
    models = {"lone": [2000, 2000, 20], "split": [1830, 2170, 200]}
    report = audit([2000, 2000, 20], models, (4000, 4000, 400), meta=metas)
    assert {each.meta for each in report.comparisons[0].clearly_fairer} == {GAP}
    assert "The score is the largest gap between two subgroups" in answer(report)[1]
    dots, _ = charts.accuracy_against_fairness(report).get_legend_handles_labels()
    assert [dot.get_xdata()[0] for dot in dots] == pytest.approx([0.45, 0.085])


def test_without_intervals_no_model_is_recommended():
    report = audit([500, 500], {"skewed": [300, 700], "even": [500, 500]}, uncertainty="none")
    assert choice(report) == (ChoiceKind.UNTESTED, [])
    assert "untested" in answer(report)[0]


def test_no_model_with_a_finding_goes_unnamed():
    models = {f"m{k}": [500 - k, 500 + k] for k in (0, 100, 110, 120, 130, 140, 150)}
    report = audit([500, 500], models, metric=["error_rate", "tpr"], uncertainty="exact")
    assert "under every model but m0, people whose g is a" in answer(report)[1]


@pytest.mark.parametrize(
    ("new", "kind", "claim", "advice"),
    [
        ([300, 700], ChangeKind.LESS_FAIR, "clearly less fair", BaselineAdvice.KEEP_THE_BASELINE),
        ([500, 500], ChangeKind.FAIRER, "clearly fairer", BaselineAdvice.CHECK_BEFORE_SWITCHING),
        (
            [401, 601],
            ChangeKind.NO_CLEAR_CHANGE,
            "cannot tell",
            BaselineAdvice.JUDGE_THE_POSSIBLE_CHANGE,
        ),
    ],
)
def test_is_the_new_model_less_fair(new, kind, claim, advice):
    report = audit([500, 500], {"old": [400, 600], "new": new}, baseline="old")
    headline, words = answer(report)
    assert change(report) == (kind, advice)
    assert claim in headline
    assert in_order(headline, "new", "old")
    assert in_order(words, "from 10.0", f"{(new[1] - new[0]) / 20:.1f} points")


def test_with_controls_the_models_are_compared_within_each_stratum():
    report = audit([500, 500], {"old": [500, 500], "new": [300, 700]}, control="site")
    assert choice(report) == (ChoiceKind.ONE_BEST, ["old"])
    assert in_order(answer(report)[0], "same site", "old")
    assert in_order(brief(report), "new", "less fair", "old", "2 of 2", "site")
    assert in_order(brief(report), "new", "same site", "g is a")


def test_a_result_that_is_no_models_own_keeps_its_answer():
    models = {"skewed": [300, 700], "even": [500, 500]}
    words = brief(audit([200, 800], models, metric=["selection_rate", "mean=y"]))
    assert "The average y of people whose g is a is lower than for others" in words


@pytest.mark.parametrize("baseline", [None, "exact"])
@pytest.mark.parametrize("even", [[300, 300], [700, 700]])
def test_with_no_direction_nobody_is_worse_off_and_no_lead_is_a_reason(even, baseline):
    models = {"exact": [300, 700], "even": even}
    report = audit([300, 700], models, decision_means="denied", baseline=baseline)
    [comparison] = report.comparisons
    assert (report.direction, comparison.levelled_down) == ("unknown", ())
    assert [(lead.model, lead.than) for lead in comparison.may_level_down] == [("even", "exact")]
    _, headline, words = cards(report.to_html())[1]
    assert not any(claim in words for claim in ("worse off", "behind", "Choose even"))
    assert "clearly fairer" not in headline
    assert all(f"whose g is {group}" in words for group in "ab")
    assert "--favourable or --adverse" in point(report, "Next")
    assert point(report, "Next").split(" (")[0] in words


def test_a_stated_direction_settles_who_gains():
    models = {"exact": [300, 700], "even": [300, 300]}
    for stated, side in (("favourable", "lost"), ("adverse", "gained")):
        report = audit([300, 700], models, decision_means="denied", **{stated: True})
        [changes] = report.comparisons[0].subgroup_changes
        assert [change.key for change in getattr(changes, side)] == [{"g": "b"}]
        assert bool(report.comparisons[0].levelled_down) == (stated == "favourable")


@pytest.mark.parametrize("baseline", [None, "p"])
def test_models_with_no_clear_gap_are_not_cleared(baseline):
    report = audit([20, 20], {"p": [12, 20], "q": [12, 20]}, sizes=(40, 40), baseline=baseline)
    assert f"Gaps of up to {100 * report.results[0].gap_allowed:.1f} points" in answer(report)[1]


def test_a_false_negative_rate_counts_people_the_way_that_the_sentence_goes():
    models = {"p": [300, 900], "q": [300, 900]}
    words = answer(audit([900, 900], models, metric="fnr", decision_means="were hired"))[1]
    assert "less often than others: 300 fewer people" in words


def test_a_candidate_that_selects_everyone_is_not_called_fairer():
    report = audit([300, 700], {"old": [300, 700], "new": [1000, 1000]}, baseline="old")
    assert change(report) == (ChangeKind.CONSTANT, BaselineAdvice.REJECT_CONSTANT_MODELS)
    assert in_order(answer(report)[0], "new", "same decision")


def test_a_lead_that_luck_could_give_among_the_base_metrics_decides_nothing():
    """The 8 decisions that differ give z = 2.5: clear alone, but not among six base metrics."""
    models = {"p": [500, 700], "q": [508, 700]}
    alone = audit([504, 700], models, meta=GAP)
    assert choice(alone) == (ChoiceKind.ONE_BEST, ["q"])
    metrics = ["selection_rate", "precision", "npv", "fdr", "false_omission_rate", "base_rate"]
    among_many = audit([504, 700], models, meta=GAP, metric=metrics)
    assert alone.comparisons[0].clearly_fairer
    assert not among_many.comparisons[0].clearly_fairer
    assert choice(among_many)[0] is ChoiceKind.SHORTLIST


def test_missing_nearly_all_of_a_rare_outcome_does_not_make_a_model_the_best():
    report = audit([20, 20], {"finds": [90, 90], "misses": [1, 1]}, adverse=True)
    assert report.comparisons[0].accuracy == {"finds": 0.93, "misses": 0.981}
    assert choice(report)[0] is ChoiceKind.SHORTLIST
    assert in_order(answer(report)[1], "misses", "more accurate", "finds", "rarer outcome")
    report = audit([20, 20], {"noisy": [90, 90], "exact": [20, 20]}, adverse=True)
    assert choice(report) == (ChoiceKind.ONE_BEST, ["exact"])


@pytest.mark.parametrize("label", ["y", None])
def test_flagging_almost_nobody_does_not_make_a_model_the_fairest_choice(label):
    def against(baseline):
        models = {"finds": [600, 3000], "idle": [4, 4]}
        options = {"adverse": True, "label": label, "baseline": baseline}
        return audit([100, 500], models, (10_000, 10_000), **options)

    report = against(None)
    assert report.comparisons[0].clearly_fairer[0].fairer == "idle"
    assert choice(report)[0] is ChoiceKind.SHORTLIST
    assert in_order(answer(report)[1], "idle", "almost everyone")
    report = against("finds")
    assert change(report) == (ChangeKind.NEARLY_CONSTANT, BaselineAdvice.WEIGH_THE_ERRORS)
    assert in_order(answer(report)[0], "idle", "almost everyone")
    assert change(against("idle"))[1] is BaselineAdvice.BASELINE_IS_NEARLY_CONSTANT


def test_accepting_almost_everyone_is_not_offered_as_the_fair_choice():
    report = audit([300, 700], {"exact": [300, 700], "lax": [995, 995]})
    headline, words = answer(report)
    assert choice(report) == (ChoiceKind.ONE_BEST, ["exact"])
    assert in_order(headline, "exact", "breaches", "80%")
    assert "No other is clearly fairer" not in words
    assert in_order(words, "lax", "almost everyone")


def test_a_model_that_rightly_flags_few_keeps_its_lead_in_fairness():
    models = {"noisy": [100, 400], "exact": [10, 10]}
    report = audit([10, 10], models, adverse=True)
    assert choice(report) == (ChoiceKind.ONE_BEST, ["exact"])
    assert decision(report).lead.than == "noisy"
    assert in_order(point(report, "Why"), "fairer", "noisy")


def test_it_is_said_that_none_loses_only_if_that_holds_in_every_figure():
    """The new model selects more of b, all of them unqualified, so their accuracy falls."""
    models = {"old": [500, 500], "new": [500, 800]}
    alone = audit([500, 500], models, baseline="old")
    assert change(alone)[0] is ChangeKind.ONLY_GAINS
    both = audit([650, 500], models, baseline="old", metric=["selection_rate", "accuracy"])
    headline, words = answer(both)
    assert change(both)[0] is ChangeKind.GAINS_AND_LOSSES
    assert in_order(headline, "gain", "lose")
    assert "b (-30.0 points)" in words


def with_blanks(is_blank):
    """Two copies of one model, which selects 20% of a and 60% of b."""
    place, group = np.arange(8000) % 4000, np.repeat(["a", "b"], 4000)
    old = place < np.repeat([800, 2400], 4000)
    frame = pd.DataFrame({"g": group, "y": place < 2400, "old": old.astype(float)})
    frame = frame.assign(site=place % 2, w=1 + place % 3, person=np.arange(8000) // 2)
    return frame.assign(new=frame["old"].mask(is_blank(frame)))


@pytest.mark.parametrize("baseline", [None, "old"])
@pytest.mark.parametrize(
    "options",
    [{}, {"control": "site"}, {"weight": "w"}, {"cluster": "person"}, {"metric": "ppv"}],
    ids=str,
)
def test_a_model_gains_nothing_by_leaving_its_refusals_blank(baseline, options):
    frame = with_blanks(lambda rows: (rows["g"] == "a") & (rows["old"] == 0) & (rows.index < 3400))
    columns = {"sensitive": "g", "label": "y", "prediction": ["old", "new"], "baseline": baseline}
    report = fairsect.audit(frame, **columns, **options)
    assert decision(report) == IncompleteModels(("new",))
    assert in_order(answer(report)[1], "missing", "new")
    for comparison in (*report.comparisons, *(report.pooled_comparisons or ())):
        assert comparison.incomplete == ("new",)
        assert not comparison.clearly_fairer
        assert not comparison.clearly_more_accurate
    covered = fairsect.audit(frame, **columns, **options, where="new!=")
    assert not isinstance(decision(covered), IncompleteModels)


def test_a_few_blanks_or_as_many_under_each_model_do_not_stop_a_comparison():
    few = with_blanks(lambda rows: rows.index % 200 == 0)
    alike = with_blanks(lambda rows: rows.index % 10 == 0)
    alike["old"] = alike["old"].mask(alike.index % 10 == 1)
    for frame in few, alike:
        report = fairsect.audit(frame, sensitive="g", label="y", prediction=["old", "new"])
        assert not any(each.incomplete for each in report.comparisons)

"""The choice among models, on decisions whose accuracy and fairness are known."""

import numpy as np
import pandas as pd
import pytest
from media import brief, cards
from samples import GAP

import fairsect
from fairsect import charts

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
    headline, words = answer(audit([500, 500], {"skewed": [300, 700], "even": [500, 500]}))
    assert headline == "Of the 2 models, even is the best choice."
    assert "even 100.0% 50.0% none clear met 0.0" in words
    assert "skewed 80.0% 50.0% a at 30.0% breach 20.0" in words
    assert "It is clearly fairer than skewed" in words
    assert "Under skewed, people whose g is a got a positive decision less often" in words


def test_where_accuracy_and_fairness_part_the_reader_is_given_that_choice():
    headline, words = answer(audit([300, 700], {"exact": [300, 700], "even": [500, 500]}))
    assert headline == "Choose between accuracy (exact) and fairness (even)."
    assert "If accuracy matters more: Choose exact: 100.0% against 80.0%." in words
    assert "If fairness matters more: Choose even." in words
    assert "is 0.0 points against 20.0" in words


def test_where_the_measures_part_each_is_given_its_model():
    # One leaves a small subgroup far behind, and the other a large one somewhat.
    models = {"lone": [2000, 2000, 20], "split": [1600, 2400, 200]}
    report = audit([2000, 2000, 200], models, (4000, 4000, 400), meta=[TYPICAL, GAP])
    headline, words = answer(report)
    assert headline.startswith(
        "Choose which gap matters more: lone narrows one, and split another."
    )
    assert "If the typical gap from the overall rate matters more: Choose lone." in words
    assert "If the largest gap between two subgroups matters more: Choose split." in words


def test_a_lower_score_that_could_be_chance_does_not_win():
    headline, words = answer(audit([300, 700], {"exact": [300, 700], "near": [301, 699]}))
    assert headline == "The data cannot tell which model is best. But both breach the 80% rule."
    assert "A gap remains under exact and near." in words
    headline, _ = answer(audit([500, 500], {"p": [499, 501], "q": [502, 500]}))
    assert headline == "The data cannot tell which model is best."


@pytest.mark.parametrize("wrong", [0, 3, 6, 7, 40])
def test_an_accuracy_counts_only_where_mcnemars_test_is_clear(wrong):
    """Bonett and Price add two discordant people. The test has half of the 5%."""
    report = audit([500, 500], {"exact": [500, 500], "near": [500 - wrong, 500]})
    is_clear = wrong / np.sqrt(wrong + 2) > 2.24
    found = [(each.model, each.than) for each in report.comparisons[0].clearly_more_accurate]
    assert found == ([("exact", "near")] if is_clear else [])
    assert ("exact is the best choice" in answer(report)[0]) == is_clear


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
    assert f"could differ by up to {100 * max(-low, high):.1f} points" in answer(report)[1]


def test_a_beaten_model_is_not_left_in_the_running():
    models = {"p": [499, 501], "q": [501, 499], "skewed": [300, 700]}
    headline, words = answer(audit([500, 500], models))
    assert headline == "The data cannot tell which of p and q is best."
    assert "Clearly less accurate or less fair: skewed." in words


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
    headline, words = answer(audit([300, 700], {"exact": [300, 700], "mean": mean}, **options))
    assert "exact is the best choice" in headline
    assert "mean scores better than exact only because people are worse off under it" in words
    assert "Choose mean" not in words
    assert "No other is clearly fairer" not in words


def test_levelling_down_decides_nothing_without_labels():
    models = {"wide": [300, 700], "mean": [300, 300]}
    assert "best choice" not in answer(audit([300, 700], models, label=None))[0]


def test_levelling_down_is_seen_among_many_models():
    models = {f"m{k}": [200 + k, 800] for k in range(12)} | {
        "exact": [300, 700],
        "mean": [300, 300],
    }
    levelled = audit([300, 700], models).comparisons[0].levelled_down
    assert ("mean", "exact") in {(each.model, each.than) for each in levelled}


def test_a_model_that_levels_up_is_fairer():
    headline, _ = answer(audit([300, 700], {"exact": [300, 700], "up": [700, 700]}))
    assert headline == "Choose between accuracy (exact) and fairness (up)."


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ([300, 700], [300, 300], "only because people are worse off"),
        ([300, 300], [300, 700], "because some subgroups gain"),
    ],
)
def test_levelling_down_is_no_reason_to_switch_or_to_keep(old, new, why):
    headline, words = answer(audit([500, 500], {"old": old, "new": new}, baseline="old"))
    assert why in headline
    assert "clearly fairer" not in headline
    assert "Keep old" not in words


def test_a_switch_is_not_waved_through_where_a_subgroup_loses():
    models = {"old": [300, 700, 30], "new": [302, 698, 0]}
    words = answer(audit([300, 700, 30], models, (1000, 1000, 60), baseline="old", meta=GAP))[1]
    assert "Worse off under new: c (-50.0 points)" in words
    assert "largest plausible change" not in words


def test_the_recommended_models_harms_are_stated():
    models = {"exact": [500, 500, 0], "loose": [600, 600, 1]}
    headline, words = answer(audit([500, 500, 0], models, (1000, 1000, 66)))
    assert "exact is the best choice" in headline
    assert "0 of 66 for c" in words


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
    assert answer(report)[0].endswith("are untested, so none is recommended.")


def test_no_model_with_a_finding_goes_unnamed():
    models = {f"m{k}": [500 - k, 500 + k] for k in (0, 100, 110, 120, 130, 140, 150)}
    report = audit([500, 500], models, metric=["error_rate", "tpr"], uncertainty="exact")
    assert "under every model but m0, people whose g is a" in answer(report)[1]


@pytest.mark.parametrize(
    ("new", "headline", "step"),
    [
        ([300, 700], "new is clearly less fair than old.", "Keep old"),
        ([500, 500], "new is clearly fairer than old.", "A smaller gap is not always a gain"),
        ([401, 601], "The data cannot tell whether new is less fair than old.", "Decide whether"),
    ],
)
def test_is_the_new_model_less_fair(new, headline, step):
    said, words = answer(audit([500, 500], {"old": [400, 600], "new": new}, baseline="old"))
    assert said.startswith(headline)
    assert f"goes from 10.0 to {(new[1] - new[0]) / 20:.1f} points" in words
    assert f"Next: {step}" in words


def test_with_controls_the_models_are_compared_within_each_stratum():
    report = audit([500, 500], {"old": [500, 500], "new": [300, 700]}, control="site")
    assert answer(report)[0].startswith(
        "Like for like, with the same site: Of the 2 models, old is"
    )
    words = " ".join(report.to_text().split())
    assert "new is clearly less fair than old for 2 of 2 values of site" in words
    assert "Under new, with the same site, people whose g is a" in brief(report)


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
    assert "Next: Say whether the decision is good or bad" in words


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
    assert answer(report)[0] == "new is equal for all only by giving everyone the same decision."


def test_a_lead_that_luck_could_give_among_the_base_metrics_decides_nothing():
    """The 8 decisions that differ give z = 2.5: clear alone, but not among six base metrics."""
    models = {"p": [500, 700], "q": [508, 700]}
    alone = audit([504, 700], models, meta=GAP)
    assert "q is the best choice" in answer(alone)[0]
    metrics = ["selection_rate", "precision", "npv", "fdr", "false_omission_rate", "base_rate"]
    among_many = audit([504, 700], models, meta=GAP, metric=metrics)
    assert alone.comparisons[0].clearly_fairer
    assert not among_many.comparisons[0].clearly_fairer
    assert "best choice" not in answer(among_many)[0]


def test_missing_nearly_all_of_a_rare_outcome_does_not_make_a_model_the_best():
    report = audit([20, 20], {"finds": [90, 90], "misses": [1, 1]}, adverse=True)
    headline, words = answer(report)
    assert report.comparisons[0].accuracy == {"finds": 0.93, "misses": 0.981}
    assert "best choice" not in headline
    assert "misses is more accurate than finds, but misses more of the rarer outcome" in words
    headline, _ = answer(audit([20, 20], {"noisy": [90, 90], "exact": [20, 20]}, adverse=True))
    assert headline == "Of the 2 models, exact is the best choice."


@pytest.mark.parametrize("label", ["y", None])
def test_flagging_almost_nobody_does_not_make_a_model_the_fairest_choice(label):
    def against(baseline):
        models = {"finds": [600, 3000], "idle": [4, 4]}
        options = {"adverse": True, "label": label, "baseline": baseline}
        return audit([100, 500], models, (10_000, 10_000), **options)

    report = against(None)
    assert report.comparisons[0].clearly_fairer[0].fairer == "idle"
    headline, words = answer(report)
    assert headline == "The data cannot tell which model is best."
    assert "idle gives almost everyone the same decision" in words
    headline, words = answer(against("finds"))
    assert headline.endswith("while giving almost everyone one decision.")
    assert "Do not switch" in words
    assert "Keep idle" not in answer(against("idle"))[1]


def test_accepting_almost_everyone_is_not_offered_as_the_fair_choice():
    headline, words = answer(audit([300, 700], {"exact": [300, 700], "lax": [995, 995]}))
    assert headline == "Of the 2 models, exact is the best choice. But it breaches the 80% rule."
    assert "No other is clearly fairer" not in words
    assert "lax gives almost everyone the same decision" in words


def test_a_model_that_rightly_flags_few_keeps_its_lead_in_fairness():
    models = {"noisy": [100, 400], "exact": [10, 10]}
    headline, words = answer(audit([10, 10], models, adverse=True))
    assert headline == "Of the 2 models, exact is the best choice."
    assert "It is clearly fairer than noisy" in words


def test_it_is_said_that_none_loses_only_if_that_holds_in_every_figure():
    """The new model selects more of b, all of them unqualified, so their accuracy falls."""
    models = {"old": [500, 500], "new": [500, 800]}
    alone = audit([500, 500], models, baseline="old")
    assert "None clearly loses" in answer(alone)[0]
    both = audit([650, 500], models, baseline="old", metric=["selection_rate", "accuracy"])
    headline, words = answer(both)
    assert "None clearly loses" not in headline
    assert "some clearly lose in another figure" in headline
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
    assert "cannot be compared" in answer(report)[0]
    for comparison in (*report.comparisons, *(report.pooled_comparisons or ())):
        assert comparison.incomplete == ("new",)
        assert not comparison.clearly_fairer
        assert not comparison.clearly_more_accurate
    covered = fairsect.audit(frame, **columns, **options, where="new!=")
    assert "cannot be compared" not in answer(covered)[0]


def test_a_few_blanks_or_as_many_under_each_model_do_not_stop_a_comparison():
    few = with_blanks(lambda rows: rows.index % 200 == 0)
    alike = with_blanks(lambda rows: rows.index % 10 == 0)
    alike["old"] = alike["old"].mask(alike.index % 10 == 1)
    for frame in few, alike:
        report = fairsect.audit(frame, sensitive="g", label="y", prediction=["old", "new"])
        assert not any(each.incomplete for each in report.comparisons)

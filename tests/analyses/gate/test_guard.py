"""The guard of a no-worse rule: a group that is newly harmed fails it, whatever the mean does."""

import itertools
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from media import brief, in_order
from releases import MEAN_GAP
from scipy.optimize import brentq, minimize_scalar
from scipy.special import xlogy
from scipy.stats import norm
from statistical.coverage import gate as simulation

import fairsect
from fairsect import FairsectError
from fairsect._core.reasons import Why
from fairsect.cli import main
from fairsect.inference.paired.changes import profile_likelihood_margins

FEW = {"sex": "F", "race": "c"}
SIZES = {"a": 12_000, "b": 6000, "c": 160}


def people(sizes=SIZES, seed=0):
    """`old` selects 70% of the qualified and 30% of the others, in every subgroup."""
    rng = np.random.default_rng(seed)
    race = np.repeat(list(sizes), list(sizes.values()))
    count = len(race)
    y = rng.integers(2, size=count)
    old = (rng.random(count) < 0.3 + 0.4 * y).astype(float)
    columns = {"sex": np.resize(["F", "M"], count), "race": race, "y": y, "old": old, "new": old}
    others = {"w": rng.uniform(0.5, 2, count), "site": rng.integers(2, size=count)}
    # A cluster of `person` is in one subgroup, and one of `office` in all of them.
    clusters = {"person": np.arange(count) // 4 * 2 + np.arange(count) % 2}
    return pd.DataFrame(columns | others | clusters | {"office": rng.integers(400, size=count)})


def giving(frame, decision, **group):
    members = np.logical_and.reduce([frame[name] == value for name, value in group.items()])
    return frame.assign(new=frame["new"].mask(members, decision))


def retrained(frame, share=0.02):
    flips = np.random.default_rng(1).random(len(frame)) < share
    return frame.assign(new=frame["old"].mask(flips, 1 - frame["old"]))


def check(frame, options=None, **keys):
    rule = {"metric": "selection_rate", "meta": MEAN_GAP, "worse_by_at_most": 0.05} | keys
    policy = {"sensitive": ["sex", "race"], "label": "y", "prediction": ["old", "new"]}
    policy |= {"baseline": "old", "subsets": "none", "rule": [rule | {"rationale": "Why."}]}
    return fairsect.check(frame, policy | (options or {}))


def guards(report):
    return [case.guard for case in report.rules[0].cases]


def first_lines(report):
    return " ".join(report.to_text().split("\n\n")[0].split())


PEOPLE = people()
SHUT_OUT = giving(PEOPLE, 0, **FEW)
WAYS = {
    "plain": ({}, {}),
    "weights": ({"weight": "w"}, {}),
    "clusters": ({"cluster": "person"}, {}),
    "shared clusters": ({"cluster": "office"}, {"worse_by_at_most": 0.2}),
    "strata": ({"control": "site"}, {}),
    "pooled": ({"control": "site"}, {"pooled": True}),
    "pooled with weights": ({"control": "site", "weight": "w"}, {"pooled": True}),
    "equalized odds": ({}, {"metric": "equalized_odds"}),
    "a complement": ({}, {"metric": "fnr"}),
    "estimates": ({"uncertainty": "none"}, {"judge": "estimate"}),
    "exact": ({"uncertainty": "exact"}, {"worse_by_at_most": 0.2}),
    "min_size": ({"min_size": 30}, {}),
    "soft": ({"prediction": None, "score": ["old", "new"], "soft": True}, {}),
}


@pytest.mark.parametrize(("options", "keys"), WAYS.values(), ids=WAYS)
def test_shutting_a_group_out_fails_and_a_retrain_does_not(options, keys):
    report = check(SHUT_OUT, options, **keys)
    failed = [case for case in report.rules[0].cases if case.verdict == "fail"]
    assert {tuple(case.failing[0].key.values()) for case in failed} == {("F", "c")}
    assert "F / c" in first_lines(report)
    assert check(SHUT_OUT, options, **keys, group_loses_at_most=False).verdict != "fail"
    assert not any(guard.harms for guard in guards(check(retrained(PEOPLE), options, **keys)))


def rarely_selected(rate=0.08, rate_of_few=0.08):
    """F / c has 800 people."""
    frame = people({"a": 24_000, "b": 12_000, "c": 1600})
    is_few = (frame["sex"] == "F") & (frame["race"] == "c")
    draws = np.random.default_rng(2).random(len(frame))
    old = (draws < np.where(is_few, rate_of_few, rate)).astype(float)
    return frame.assign(old=old, new=old)


RARE = rarely_selected()


class TestWhereTheGoodOutcomeIsRare:
    @pytest.mark.parametrize(("options", "keys"), WAYS.values(), ids=WAYS)
    def test_shutting_a_group_out_fails_and_a_retrain_does_not(self, options, keys):
        shut_out = giving(RARE, 0, **FEW)
        report = check(shut_out, options, **keys)
        assert report.verdict == "fail"
        assert FEW in [harm.key for guard in guards(report) for harm in guard.failures]
        redrawn = RARE.assign(new=np.random.default_rng(3).permutation(RARE["old"]))
        assert not any(guard.harms for guard in guards(check(redrawn, options, **keys)))

    def test_a_limit_that_the_user_wrote_is_the_whole_guard(self):
        report = check(giving(RARE, 0, **FEW), group_loses_at_most=0.1)
        assert (report.verdict, "half" in report.to_text()) == ("pass", False)

    def test_an_adverse_decision_for_all_of_a_group_fails(self):
        flagged = RARE.assign(old=1 - RARE["old"], new=1 - RARE["new"])
        assert check(giving(flagged, 1, **FEW), {"adverse": True}).verdict == "fail"
        assert check(giving(flagged, 0, **FEW), {"adverse": True}).verdict == "pass"

    def test_it_need_be_rare_only_for_that_group(self):
        behind = rarely_selected(0.4, 0.06)
        assert check(giving(behind, 0, **FEW)).verdict == "fail"
        assert check(behind).verdict == "pass"

    def test_a_fall_that_everyone_shares_is_no_harm_to_a_group(self):
        behind = rarely_selected(0.4, 0.15)
        stricter = behind.assign(new=behind["old"] * (np.arange(len(behind)) // 2 % 4 == 0))
        assert not guards(check(stricter))[0].harms

    def test_giving_a_group_no_decision_earns_no_pass(self):
        report = check(giving(RARE, np.nan, **FEW), judge="estimate", worse_by_at_most=0.2)
        assert (report.verdict, FEW in guards(report)[0].hidden) == ("inconclusive", True)

    def test_a_pass_names_a_group_that_is_too_small_to_judge(self):
        frame = rarely_selected(0.01, 0.01)
        frame = giving(frame.drop(frame.query("race == 'c'").index[600:]), 0, **FEW)
        report = check(frame)
        assert report.verdict == "pass"
        assert FEW in [group.key for group in guards(report)[0].too_small]

    def test_the_policy_that_advise_writes_keeps_the_protection(self, tmp_path):
        shut_out, path = giving(RARE, 0, **FEW), tmp_path / "release.toml"
        answers = "--harm unequal-access --pattern blocks --gap absolute --size by-size"
        columns = "--sensitive sex --sensitive race --prediction old --prediction new"
        limit = "--baseline old --worse-by-at-most 0.02"
        main(["advise", *f"{answers} {columns} {limit}".split(), "--policy", str(path)])
        report = fairsect.check(shut_out, path)
        assert report.verdict == "fail"
        assert fairsect.check(shut_out, report.to_dict()["policy"]).verdict == "fail"


@pytest.mark.parametrize(("metric", "decision"), [("ppv", 0), ("npv", 1)])
def test_a_group_that_is_left_with_no_rate_earns_no_pass(metric, decision):
    report = check(giving(PEOPLE, decision, **FEW), metric=metric)
    assert (report.verdict, guards(report)[0].vanished) == ("inconclusive", (FEW,))
    too_few = giving(people(SIZES | {"c": 8}), decision, **FEW)
    assert check(too_few, metric=metric).verdict == "pass"


def test_a_size_under_a_condition_is_not_given_as_the_whole_groups():
    assert "clusters counted)" in first_lines(check(SHUT_OUT, {"cluster": "person"}, metric="tpr"))


def test_a_case_that_the_guard_fails_needs_no_settling():
    report = check(SHUT_OUT, worse_by_at_most=0.004)
    low, high = report.rules[0].cases[0].interval
    assert (report.verdict, low < 0.004 < high) == ("fail", True)
    assert "To settle it" not in report.to_text()


def test_its_figures_are_the_groups_and_everyones():
    [harm, *_] = guards(check(SHUT_OUT))[0].harms
    before = PEOPLE.query("sex == 'F' and race == 'c'")["old"].mean()
    overall, overall_before = SHUT_OUT["new"].mean(), SHUT_OUT["old"].mean()
    assert (harm.key, harm.people, harm.side) == (FEW, 80, "lower")
    assert (harm.value, harm.baseline_value) == (0, pytest.approx(before))
    assert (harm.overall, harm.baseline_overall) == pytest.approx((overall, overall_before))
    assert (harm.gap, harm.growth) == pytest.approx((overall, overall - overall_before + before))


def test_a_group_of_fewer_attributes_fails_where_each_of_its_subgroups_is_too_small():
    frame = giving(PEOPLE.assign(band=np.arange(len(PEOPLE)) // 2 % 20), 0, race="c")
    report = check(frame, {"sensitive": ["sex", "race", "band"], "min_size": 100})
    keys = [group.key for group in report.rules[0].cases[0].failing]
    assert keys[0] == {"race": "c"}
    assert all(key["race"] == "c" and "band" not in key for key in keys)


@pytest.mark.parametrize(("adverse", "decision"), list(itertools.product((False, True), (0, 1))))
def test_only_the_worse_side_counts(adverse, decision):
    report = check(giving(PEOPLE, decision, **FEW), {"adverse": adverse})
    assert report.verdict == ("fail" if decision == adverse else "pass")


@pytest.mark.parametrize("before", [0, 1], ids=["already behind", "favoured"])
def test_a_gap_that_is_not_new_or_not_a_harm_does_not_trip_it(before):
    old = giving(PEOPLE, before, **FEW)["new"]
    report = check((PEOPLE if before else SHUT_OUT).assign(old=old))
    assert (report.verdict, guards(report)[0].harms) == ("pass", ())


@pytest.mark.parametrize("limit", [0.6, False])
def test_a_clear_harm_below_the_limit_is_in_the_first_lines(limit):
    report = check(SHUT_OUT, group_loses_at_most=limit)
    assert (report.verdict, report.rules[0].group_loses_at_most) == ("pass", limit)
    assert in_order(first_lines(report), "New harm", "old", "new", "F / c")
    assert "remains" not in report.to_text()
    assert "Decide whether you accept it" in first_lines(report)
    assert fairsect.check(SHUT_OUT, report.to_dict()["policy"]).rules == report.rules


@pytest.mark.parametrize("way", ["plain", "weights", "clusters", "strata", "pooled"])
def test_min_size_does_not_hide_a_group_that_is_shut_out(way):
    options, keys = WAYS[way]
    report = check(SHUT_OUT, options | {"min_size": 200}, **keys)
    assert report.verdict == "fail"
    assert FEW in [harm.key for guard in guards(report) for harm in guard.failures]
    assert "Levelling down" not in report.to_text()


def test_a_group_that_only_misses_the_gains_of_others_is_not_called_harmed():
    gains = (PEOPLE["race"] == "a") & (np.arange(len(PEOPLE)) % 7 == 0)
    said = first_lines(check(PEOPLE.assign(new=PEOPLE["old"].mask(gains, 1))))
    assert in_order(said, "New gap", "old", "new", "F / b")
    assert "New harm" not in said


def test_weights_are_named_beside_clusters_as_an_approximation():
    notes = (check(PEOPLE, {"cluster": "person"} | more).notes for more in ({}, {"weight": "w"}))
    assert ["sample weights" in " ".join(each) for each in notes] == [False, True]


@pytest.mark.parametrize("options", [{}, {"min_size": 200}])
def test_a_pass_names_the_groups_that_it_could_not_judge(options):
    report = check(giving(people(SIZES | {"c": 8}), 0, **FEW), options)
    unjudged = [group.key for group in guards(report)[0].too_small]
    assert (report.verdict, FEW in unjudged) == ("pass", True)
    assert {key["race"] for key in unjudged} == {"c"}
    assert "F / c" in " ".join(report.to_text().split()).partition("Too small to judge")[2]


@pytest.mark.parametrize("keys", [{}, {"pooled": True}], ids=str)
def test_a_group_with_no_weight_is_named_for_that_and_not_as_too_small(keys):
    frame = PEOPLE.assign(w=(PEOPLE["race"] != "b").astype(int))
    report = check(frame, {"weight": "w"} | ({"control": "site"} if keys else {}), **keys)
    assert report.verdict == "pass"
    assert "b" not in {group.key.get("race") for group in guards(report)[0].too_small}
    assert f"F / b ({Why.NO_WEIGHT()})" in brief(report)


def test_a_few_missing_values_do_not_save_a_candidate_or_stop_a_pass():
    labels = PEOPLE["y"].mask(np.arange(len(PEOPLE)) % 301 == 0)
    assert check(SHUT_OUT.assign(y=labels), metric="tpr").verdict == "fail"
    assert check(PEOPLE.assign(y=labels), metric="tpr").verdict == "pass"


@pytest.mark.parametrize("pooled", [None, True])
def test_giving_a_group_no_decision_earns_no_pass(pooled):
    frame = giving(PEOPLE, np.nan, **FEW)
    options, keys = {"control": pooled and "site"}, {"pooled": pooled, "judge": "estimate"}
    report = check(frame, options, **keys)
    assert (report.verdict, FEW in guards(report)[0].hidden) == ("inconclusive", True)


@pytest.mark.parametrize("meta", [MEAN_GAP, "mutual-information"])
def test_with_many_classes_either_side_counts(meta):
    classes = PEOPLE.assign(old=PEOPLE["old"] + PEOPLE["site"], new=lambda frame: frame["old"])
    options = {"multiclass": True, "label": None}
    assert check(classes, options, meta=meta).verdict == "pass"
    report = check(giving(classes, 0, **FEW), options, meta=meta)
    found = {(h.class_, h.side) for g in guards(report) for h in g.failures if h.key == FEW}
    assert (report.verdict, {("0", "higher"), ("1", "lower")} <= found) == ("fail", True)
    assert "New harm" not in report.to_text()


def test_a_mean_has_a_guard_only_on_request():
    options = {"prediction": None, "score": ["old", "new"]}
    usual = check(SHUT_OUT, options, metric="mean_score", worse_by_at_most=0.2)
    assert (usual.verdict, guards(usual)) == ("pass", [None])
    asked = check(SHUT_OUT, options, metric="mean_score", group_loses_at_most=0.1)
    assert asked.rules[0].cases[0].failing[0].key == FEW


def test_a_saved_table_is_guarded_as_its_rows_are():
    columns = {"sensitive": ["sex", "race"], "label": "y", "prediction": ["old", "new"]}
    assert guards(check(fairsect.tabulate(SHUT_OUT, **columns))) == guards(check(SHUT_OUT))


@pytest.mark.parametrize(
    "keys",
    [
        *({"group_loses_at_most": limit} for limit in (True, -0.1, "0.1", np.nan, 10)),
        {"group_loses_at_most": 0.1, "metric": "auc"},
        {"group_loses_at_most": 0.1, "worse_by_at_most": None, "at_most": 0.1},
    ],
    ids=str,
)
def test_a_limit_that_cannot_be_obeyed_is_refused(keys):
    with pytest.raises(FairsectError, match="group_loses_at_most"):
        check(PEOPLE, **keys)


class TestWhereTheDecisionSoundsLikeAHarm:
    def check(self, frame=PEOPLE, options=None, **keys):
        options = {"label": "default"} | (options or {})
        return check(frame.assign(default=frame["y"]), options, **keys)

    @pytest.mark.parametrize(
        "keys", [{}, {"impact_at_least": 0.8, "meta": None, "worse_by_at_most": None}]
    )
    def test_a_rule_that_needs_a_direction_is_refused(self, keys):
        with pytest.raises(FairsectError, match="'default' sounds like a harm"):
            self.check(**keys)
        columns = {"sensitive": "sex", "label": "default", "prediction": ["old", "new"]}
        table = fairsect.tabulate(PEOPLE.assign(default=PEOPLE["y"]), **columns)
        rules = self.check(options={"adverse": True}, **keys).policy["rule"]
        with pytest.raises(FairsectError, match="'default' sounds like a harm"):
            fairsect.check(table, {"rule": rules})

    @pytest.mark.parametrize("keys", [{"metric": "error_rate"}, {"group_loses_at_most": False}])
    def test_any_other_is_judged(self, keys):
        assert self.check(**keys).verdict == "pass"

    @pytest.mark.parametrize("decision", [0, 1])
    def test_one_decision_for_almost_everyone_is_still_no_pass(self, decision):
        frame = PEOPLE.assign(new=np.where(np.arange(len(PEOPLE)) < 4, 1 - decision, decision))
        assert self.check(frame, group_loses_at_most=False).verdict == "inconclusive"


@pytest.mark.parametrize(("up", "down", "same"), [(0, 13, 14), (3, 9, 40), (50, 20, 900)])
def test_the_interval_of_a_change_is_the_profile_likelihoods(up, down, same):
    """By maximising the multinomial likelihood numerically, with no closed form."""
    counts, seen = np.array([up, down, same]), (up - down) / (up + down + same)

    def deviance_beyond_the_quantile(change):
        def loss(both_ways):
            shares = np.array([both_ways + change, both_ways - change, 2 - 2 * both_ways]) / 2
            return -xlogy(counts, shares).sum()

        fit = minimize_scalar(loss, bounds=(abs(change), 1), options={"xatol": 1e-10})
        return 2 * (fit.fun + xlogy(counts, counts / counts.sum()).sum()) - norm.isf(0.01) ** 2

    low, high = (brentq(deviance_beyond_the_quantile, seen, end) for end in (-0.99, 0.99))
    below, above = profile_likelihood_margins(np.array([[[same, up], [down, 0]]], float), 0.01)
    assert [seen - below[0], seen + above[0]] == pytest.approx([low, high], abs=1e-5)


def test_a_group_that_is_exactly_at_the_limit_seldom_fails():
    """Of 200 people, a ninth lose their selection. They are a tenth of all, so the gap is 0.1."""
    rng, keys = np.random.default_rng(0), [("a", 1, 1), ("a", 0, 0), ("b", 1, 1), ("b", 0, 0)]
    cells = pd.DataFrame([*keys, ("b", 1, 0)], columns=["race", "old", "new"])
    options = {"sensitive": "race", "label": None, "count": "n", "uncertainty": "none"}

    def fails(lost):
        # They were behind already, so only the growth is at the limit.
        others = rng.multinomial(1800, [0.8, 0.2])
        group = rng.multinomial(200, [0.5 - lost, 0.5, lost])
        frame = cells.assign(n=[*others, *group])
        return check(frame, options, judge="estimate", worse_by_at_most=0.5).verdict == "fail"

    assert sum(fails(1 / 9) for _ in range(60)) <= 4
    assert all(fails(1 / 4) for _ in range(5))


def test_on_adult_the_readmes_policy_fails_a_model_that_refuses_every_black_woman():
    adult = pd.read_csv(files("fairsect") / "data" / "adult.csv")
    cells = adult.rename(columns={"high_income": "repaid", "boost": "production"})
    cells = cells.groupby(["sex", "race", "repaid", "production"], as_index=False)["people"].sum()
    cells = simulation.with_a_group_shut_out(cells).assign(copy=cells["production"])
    assert simulation.verdicts(cells, "shut_out", 10_000, 20)["fail"] >= 14
    assert simulation.verdicts(cells, "copy", 10_000, 5) == {"pass": 5}

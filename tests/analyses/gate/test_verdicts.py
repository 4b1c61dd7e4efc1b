"""A pass is a pass for everyone, and a fail says whose evidence it rests on."""

import itertools

import numpy as np
import pandas as pd
import pytest
from gate_cases import codes, details
from media import brief, in_order
from samples import GAP, counts

import fairsect
from fairsect._core.reasons import Why
from fairsect.analyses.gate.reasons import NO_SINGLE_SUBGROUP
from fairsect.analyses.gate.results import ObstacleCode, Remedy
from fairsect.meta import PANEL

METAS = [*PANEL, "l2:one-vs-mean:inverse-size", "max:one-vs-all:ratio", "min:one-vs-mean"]


def check(
    data, metric="selection_rate", meta=GAP, at_most=0.1, judge="interval", also=(), **options
):
    rule = {"metric": metric, "meta": meta, "at_most": at_most, "judge": judge, "rationale": "Why."}
    options = {"sensitive": "g", "prediction": "p", "count": "n", "subsets": "none"} | options
    return fairsect.check(data, options | {"metric": list(also), "rule": [rule]})


def frame(columns, *rows):
    return pd.DataFrame(rows, columns=columns.split())


def fair(size=10_000):
    return counts("ab", [size // 2] * 2, [size] * 2, "g").astype({"p": float})


def with_rows(data, *rows):
    return pd.concat(
        [data, pd.DataFrame(rows, columns=data.columns).astype(dict(data.dtypes, p=float))]
    )


LENDER = frame(
    "g p y n", ("M", 1, 1, 800), ("M", 0, None, 200), ("F", 1, 1, 400), ("F", 0, None, 600)
)


def test_refused_applicants_count_without_an_outcome():
    [rule] = check(LENDER, label="y").rules
    assert (rule.verdict, rule.cases[0].value) == ("fail", pytest.approx(0.4))
    assert {(each.key["g"], each.people) for each in rule.cases[0].failing} == {
        ("M", 1000),
        ("F", 1000),
    }
    assert in_order(rule.reason, "F", "1,000 people", "0.4")


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize("metric", ["tpr", "accuracy", "equalized_odds"])
def test_error_rates_cannot_pass_on_the_approved_alone(metric, judge):
    [rule] = check(LENDER, metric, label="y", judge=judge).rules
    assert rule.verdict == "inconclusive"
    cause = details(rule.cases[0])["cause"]
    assert cause.code is Why.SELECTIVE_LABELS
    assert "positive decision" in cause
    assert cause in rule.reason


def test_another_metric_takes_no_rows_from_a_rule():
    data = with_rows(fair(2000).assign(income=5.0), ("b", 0, 2000, None))
    [rule] = check(data, also=["mean=income"]).rules
    assert (rule.verdict, rule.cases[0].value) == ("fail", 0.25)


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize("meta", PANEL)
def test_a_subgroup_with_no_predictions(meta, judge):
    assert check(fair(), meta=meta, judge=judge).verdict == "pass"
    [rule] = check(with_rows(fair(), ("c", None, 9000)), meta=meta, judge=judge).rules
    assert rule.verdict == "inconclusive"
    assert "9,000 from c" in rule.reason


def test_a_stratum_with_no_predictions():
    data = pd.concat([fair().assign(site="north"), fair().assign(site="south", p=np.nan)])
    report = check(data, control="site")
    assert [case.verdict for case in report.rules[0].cases] == ["pass", "inconclusive"]
    assert "site = south" in report.rules[0].reason
    assert "site = south" in " ".join(str(report).split())
    assert "site = south" in report.to_html()


def test_the_worst_case_is_every_left_out_row_on_one_side():
    data = with_rows(fair(), ("a", None, 1000))
    [case] = check(data, judge="estimate").rules[0].cases
    assert (case.value, case.worst_case) == (0, pytest.approx(6000 / 11_000 - 0.5))
    assert check(data, judge="estimate", at_most=0.045).verdict == "inconclusive"
    assert check(data, judge="estimate", at_most=0.046).verdict == "pass"


@pytest.mark.parametrize("meta", PANEL)
def test_a_few_missing_rows_do_not_stand_in_the_way(meta):
    assert check(with_rows(fair(), ("a", None, 20), ("b", None, 5)), meta=meta).verdict == "pass"


def test_a_subgroup_takes_part_if_its_left_out_rows_would_make_it_large_enough():
    data = with_rows(fair(), ("c", 1, 5), ("c", None, 20))
    assert [check(data, min_size=n).verdict for n in (25, 26)] == ["inconclusive", "pass"]


def test_a_fail_rests_on_the_rows_seen_and_says_how_many_were_not():
    data = with_rows(counts("ab", [900, 500], [1000] * 2, "g"), ("b", None, 5000))
    [rule] = check(data).rules
    assert rule.verdict == "fail"
    assert "5,000 from b" in rule.reason


@pytest.mark.parametrize("metric", ["mean=x", "brier", "auc"])
def test_a_mean_may_lose_one_in_a_hundred(metric):
    def verdict(lost):
        data = fair().assign(x=[0.8, 0.3] * 2).pipe(with_rows, ("a", 1, lost, None))
        return check(data, metric, prediction=None, score="x", label="p").verdict

    assert [verdict(101), verdict(102)] == ["pass", "inconclusive"]


@pytest.mark.parametrize("judge", ["interval", "estimate"])
@pytest.mark.parametrize(
    "options",
    [
        {"prediction": None, "score": "s", "threshold": 0.5},
        {"prediction": None, "score": "s", "threshold": [50, 500]},
        {"prediction": "word", "multiclass": True, "label": "g"},
    ],
)
def test_a_model_that_decides_nothing(options, judge):
    report = check(fair().assign(s=[80, 20] * 2, word="a"), judge=judge, **options)
    assert report.verdict == "inconclusive"
    assert codes(report.rules[0].cases[-1]) == [ObstacleCode.DEGENERATE_MODEL]


def test_one_decision_for_a_whole_stratum_is_no_idle_model():
    data = pd.concat([fair().assign(site="north"), fair().assign(site="south", p=0.0)])
    assert check(data, control="site").verdict == "pass"


@pytest.mark.parametrize("meta", [*PANEL[:1], *PANEL[3:]])
def test_a_fail_is_not_blamed_on_lone_people(meta):
    data = counts("abcde", [6000, 3000, 4500, 1, 0], [10_000, 10_000, 10_000, 1, 1], "g")
    [case] = check(data, meta=meta, at_most=0.01).rules[0].cases
    named = {each.key["g"] for each in case.failing}
    assert case.verdict == "fail"
    assert named & {"a", "b"}
    assert not named & {"d", "e"}


def test_compas_fails_on_the_evidence_of_black_men(data_folder):
    options = {"sensitive": ["sex", "race"], "label": "two_year_recid", "count": None}
    options |= {"prediction": None, "score": "decile_score", "threshold": 5}
    path = data_folder / "compas-two-years.csv"
    [rule] = check(path, "fpr", "max:one-vs-mean", 0.05, **options).rules
    assert rule.verdict == "fail"
    assert rule.cases[0].failing[0].key == {"sex": "Male", "race": "African-American"}
    assert in_order(rule.reason, "Male / African-American", "1,390 people")
    assert min(each.people for each in rule.cases[0].failing) > 30


def random_counts(rng):
    cells = list(itertools.product("abc"[: rng.integers(2, 4)], (0, 1), (0, 1)))
    data = frame("g y p", *cells)
    sizes = dict(zip("abc", rng.choice([30, 300, 3000], 3), strict=True))
    return data.assign(n=rng.poisson(data.g.map(sizes) * rng.uniform(0.7, 1, len(data))) + 1)


def blanked(data, rng):
    """Takes a few people, or very many, from some cells, and blanks their label or prediction."""
    moved = rng.binomial(data.n, rng.choice([0, 0, 0.03, 0.3, 1], len(data)))
    holes = data.assign(n=moved).astype({"y": float, "p": float})
    for column in rng.permutation(["y", "p"])[: rng.integers(1, 3)]:
        holes[column] = holes[column].mask(rng.random(len(data)) < 0.7)
    return pd.concat([data.assign(n=data.n - moved), holes])


@pytest.mark.parametrize("seed", range(66))
def test_nothing_added_or_blanked_earns_a_pass(seed):
    """The limit is just under what the whole data would need, where a pass is easiest to earn."""
    rng = np.random.default_rng(seed)
    data, metric = random_counts(rng), rng.choice(["selection_rate", "tpr", "ppv", "accuracy"])
    rule = {"metric": str(metric), "meta": METAS[seed % len(METAS)], "label": "y"}
    rule["judge"] = "estimate" if seed % 3 == 0 else "interval"
    if seed % 4 == 0:
        data, rule["weight"] = data.assign(w=rng.uniform(0.5, 2, len(data))), "w"
    [case] = check(data, **rule).rules[0].cases
    if case.value == 0:  # No limit lies under that.
        rule["meta"] = GAP
        [case] = check(data, **rule).rules[0].cases
    needed = case.value if rule["judge"] == "estimate" else case.interval[1]
    rule["at_most"] = 0.97 * min(needed, 100)
    assert check(data, **rule).verdict != "pass"

    wider = data.assign(
        q=rng.choice([0, 1, np.nan], len(data)), x=rng.choice([1, np.nan], len(data))
    )
    assert check(wider, **rule, prediction=["p", "q"], also=["mean=x", "fpr"]).verdict != "pass"
    for _ in range(3):
        assert check(blanked(data, rng), **rule).verdict != "pass"


@pytest.mark.parametrize("word", [None, "NULL", "NA", "Decline to answer"])
def test_an_attribute_that_is_not_known(word):
    options = {"sensitive": ["g", "race"]}
    assert check(fair().assign(race="A"), **options).verdict == "pass"
    [rule] = check(fair().assign(race=word), **options).rules
    assert rule.verdict == "inconclusive"
    assert codes(rule.cases[0]) == [ObstacleCode.UNKNOWN_ATTRIBUTE]
    assert "'race'" in rule.reason


@pytest.mark.parametrize("word", ["NA", "n.a.", "-", "N/A"])
def test_an_attribute_that_is_mostly_a_mark_for_missing(word):
    data = pd.concat([fair().assign(race=race) for race in (word, word, word, "A", "B")])
    options = {"sensitive": ["g", "race"]}
    report = check(data, **options)
    assert report.verdict == "inconclusive"
    may_be_a_code = word != "N/A"
    assert (report.rules[0].cases[0].remedy is Remedy.RENAME_A_CODE) == may_be_a_code
    assert ("--map" in brief(report)) == may_be_a_code
    assert check(data, **options, map={"race": {word: "Native"}}).verdict == "pass"

    answers = {"harm": "unequal-access", "pattern": "isolated", "gap": "absolute", "size": "equal"}
    advice = fairsect.advise(data, **answers, **options, prediction="p", count="n", at_most=0.1)
    assert (advice.feasibility.can_pass, advice.feasibility.can_fail) == (False, True)
    assert "'race'" in advice.feasibility.obstacle
    assert advice.feasibility.obstacle in brief(advice)


def test_a_code_that_few_have_stops_no_pass():
    data = pd.concat([fair().assign(race=race) for race in ("NA", "EU", "AS")])
    assert check(data, sensitive=["g", "race"]).verdict == "pass"


def test_an_attribute_that_one_of_two_files_lacks():
    known, blank = fair().assign(race="A"), fair().assign(race=None)
    options = {"sensitive": ["g", "race"]}
    assert check([known, blank], **options).verdict == "inconclusive"
    assert check([known, blank.assign(n=4000)], **options).verdict == "pass"


def test_a_few_low_scores_do_not_hide_a_threshold_on_the_wrong_scale():
    options = {"prediction": None, "score": "s", "threshold": 0.5}
    scores = [0, *range(1, 100), *range(1, 100), 0]
    percent = pd.DataFrame({"g": [*"a" * 100, *"b" * 100], "s": scores, "n": 100})
    proper = percent.assign(s=percent.s / 100)
    assert check(proper, **options).verdict == "pass"
    assert (
        check(percent.assign(s=1 - proper.s / 3), **options | {"threshold": 0.69}).verdict == "pass"
    )
    for data in (percent, [proper, percent]):
        [rule] = check(data, **options).rules
        assert rule.verdict == "inconclusive"
        assert "nearly all above 1" in rule.reason


def test_a_limit_that_no_score_could_break():
    data = counts("ab", [8000, 4000], [10_000] * 2, "g")
    assert [check(data, at_most=limit).verdict for limit in (1, 10)] == ["pass", "inconclusive"]
    assert check(data, meta="differential-fairness", at_most=10).verdict == "pass"


@pytest.mark.parametrize("metric", ["mean=x", "auc"])
def test_a_mean_may_not_lose_much_of_its_weight(metric):
    data = fair().assign(x=[0.8, 0.3] * 2, w=1.0).pipe(with_rows, ("a", 1, 20, None, 500.0))
    options = {"prediction": None, "score": "x", "label": "p"}
    assert check(data, metric, **options).verdict == "pass"
    assert check(data, metric, **options, weight="w").verdict == "inconclusive"


def test_one_rich_person_fails_no_rule():
    pay = [*np.random.default_rng(0).lognormal(10, 1, 2000), 1e6]
    data = pd.DataFrame({"g": [*"ab" * 1000, "c"], "pay": pay, "n": 1})
    report = check(data, "mean=pay", "max:one-vs-mean", 5000, prediction=None)
    assert report.verdict == "inconclusive"


def test_outcomes_that_were_filled_with_zero_are_pointed_out():
    rows = [(g, *cell) for g in "ab" for cell in ((1, 1, 700), (1, 0, 100), (0, 0, 200))]
    notes = check(frame("g p y n", *rows), "tpr", label="y").notes
    assert any("every true positive rate is 100%" in note for note in notes)


@pytest.mark.parametrize("word", ["Unknown", "Decline to answer", "I do not wish to disclose"])
def test_a_word_for_not_known_is_never_the_reference(word):
    [found] = check(
        counts([("W",), ("B",), (word,)], [600, 520, 180], [1000, 1000, 200], "g")
    ).results
    assert found.impact_reference.key == {"g": "W"}
    assert found.subgroup({"g": "B"}).impact_ratio == pytest.approx(520 / 600)


def test_a_withheld_subgroup_is_not_passed_off_as_everyone():
    data = counts("abc", [500, 500, 0], [1000, 1000, 4], "g")
    shown, hidden = (
        check(data, meta="max:one-vs-mean", judge="estimate", hide_below=below).rules[0]
        for below in (0, 5)
    )
    assert [group.key for group in shown.cases[0].failing] == [{"g": "c"}]
    assert in_order(shown.reason, "c", "4 people")
    assert (hidden.verdict, hidden.cases[0].verdict_shown) == ("fail", "pass")
    assert in_order(hidden.reason, "fail", "withheld", "pass")
    assert NO_SINGLE_SUBGROUP not in hidden.reason

"""The search: which groups it lists and folds, and which of them its answer names."""

import itertools

import numpy as np
import pytest
from media import brief, in_order
from samples import counts, random_rows, rows
from scipy import stats

import fairsect
from fairsect import FairsectError
from fairsect.analyses.search.results import ConclusionKind, conclusion_of
from fairsect.inference import groups

KEYS = list(itertools.product("FM", "ABCD", "yo"))
ATTRIBUTES = ["sex", "race", "age"]


def search(rate_of, size=1000, **options):
    frame = counts(KEYS, [round(size * rate_of(*key)) for key in KEYS], [size] * 16, ATTRIBUTES)
    return fairsect.search(frame, sensitive=ATTRIBUTES, prediction="p", count="n", **options)


def worse(report):
    return [group for group in report.groups if group.worse_off]


def test_a_fair_model_has_no_groups():
    report = search(lambda *key: 0.4)
    assert report.to_dict()["groups"] == []
    assert report.searched[0].tried == (2 + 4 + 2) + (8 + 4 + 8) + 16
    assert report.to_pandas().empty
    assert conclusion_of(report).kind is ConclusionKind.NO_CLEAR_DIFFERENCE
    assert brief(report).startswith("No group")


def test_narrower_groups_that_add_nothing_are_folded():
    [group] = worse(search(lambda sex, race, age: 0.3 if race == "B" else 0.5))
    assert (group.key, group.numerator, group.denominator) == ({"race": "B"}, 1200, 4000)
    assert (group.value, group.rest, group.p_value) == (0.3, 0.5, 1 / 1001)
    table = [[1200, 2800], [6000, 6000]]
    g_test = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
    assert group.statistic == pytest.approx(g_test.statistic)
    assert len(group.folded) == 2 + 2 + 4
    assert all(group.key["race"] == "B" for group in group.folded)


def test_a_narrower_group_that_adds_something_stands_alone():
    report = search(lambda sex, race, age: 0.5 - 0.2 * (race == "B") * (1 + 0.5 * (sex == "F")))
    assert [group.key for group in worse(report)][:2] == [{"race": "B"}, {"sex": "F", "race": "B"}]
    statistics = [group.statistic for group in report.groups]
    assert statistics == sorted(statistics, reverse=True)


def test_a_planted_group_whose_margins_look_fair():
    planted = {"a1": "v0", "a2": "v2", "a3": "v3"}
    rng, levels = np.random.default_rng(0), np.array(["v0", "v1", "v2", "v3"])
    frame = {f"a{i}": levels[rng.integers(4, size=300_000)] for i in range(4)}
    # Each factor averages 0, so the product vanishes in any group that leaves one of them free.
    factors = [np.where(frame[name] == value, 1, -1 / 3) for name, value in planted.items()]
    frame["p"] = rng.random(300_000) < 0.4 - 0.04 * np.prod(factors, axis=0)
    options = {"sensitive": ["a0", *planted], "prediction": "p"}
    assert fairsect.search(frame, **options).groups[0].key == planted
    assert fairsect.search(frame, depth=2, **options).groups == ()


def test_the_correction_covers_every_group_tried():
    """Alone, the odd subgroup's p-value is about 0.004. Among 44 groups that is no surprise."""
    assert stats.fisher_exact([[455, 545], [7500, 7500]]).pvalue < 0.01
    assert search(lambda *key: 0.455 if key == KEYS[0] else 0.5).groups == ()


def test_the_correction_covers_every_metric_and_stratum():
    def alarm(seed):
        rng = np.random.default_rng(seed)
        data = {
            name: rng.integers(levels, size=1500)
            for name, levels in zip("gcyp", (3, 4, 2, 2), strict=True)
        }
        return bool(
            fairsect.search(data, sensitive="g", control="c", label="y", prediction="p").groups
        )

    # Twelve searches at 5% each would raise one about 40% of the time.
    assert np.mean([alarm(seed) for seed in range(60)]) <= 0.12


def test_min_size_skips_small_groups_but_keeps_their_people():
    report = search(lambda sex, race, age: 0.3 if race == "B" else 0.5, min_size=3000, adverse=True)
    [group] = [group for group in report.groups if not group.worse_off]
    assert (group.key, group.people, group.folded) == ({"race": "B"}, 4000, ())
    [note] = report.notes
    assert in_order(note, "--min-size", "32")


def test_the_headline_never_names_one_person():
    frame = counts("abc", [9990, 9990, 0], [10_000, 10_000, 1], "g")
    report = fairsect.search(frame, sensitive="g", prediction="p", count="n")
    assert [group.key for group in report.groups] == [{"g": "c"}]
    assert conclusion_of(report).kind is ConclusionKind.ONLY_INDIVIDUALS
    assert "g = c" not in str(report).split("\n\n")[0]


def test_the_answer_names_a_broad_group_that_differs_only_through_the_clearest():
    report = search(lambda sex, race, age: 0.3 if (sex, race) == ("F", "B") else 0.5, depth=2)
    named = conclusion_of(report).groups
    assert named.clearest.key == {"sex": "F", "race": "B"}
    assert [group.key for group in named.only_through_clearest] == [{"race": "B"}, {"sex": "F"}]
    assert in_order(brief(report), "Without", "F / B", "B", "F", "chance")


def test_the_clearest_group_need_not_have_the_most_people_affected():
    """The overall rate is 5,400 of 11,100. So a lacks 49 people, and b lacks 86."""
    frame = counts("abc", [0, 400, 5000], [100, 1000, 10_000], "g")
    report = fairsect.search(frame, sensitive="g", prediction="p", count="n")
    named = conclusion_of(report).groups
    assert (named.clearest.key, named.most_affected.key) == ({"g": "a"}, {"g": "b"})
    assert in_order(brief(report), "g = b", "400", "1,000", "86")


def test_weights_decide_the_rates_and_make_it_approximate():
    frame = random_rows(0, size=3000)
    report = fairsect.search(frame, sensitive=["sex", "race"], prediction="p", weight="w")
    [women] = [group for group in report.groups if group.key == {"sex": "F"}]
    rows_of_women = frame[frame.sex == "F"]
    assert women.value == pytest.approx(np.average(rows_of_women.p, weights=rows_of_women.w))
    assert any("approximate" in note for note in report.notes)


@pytest.mark.parametrize("text", ["a: 11 00", "a: 00; b: 00", "a: 11; b: 11"])
def test_nothing_to_compare(text):
    report = fairsect.search(rows(text), sensitive="g", label="y", prediction="p")
    assert report.groups == ()
    assert (conclusion_of(report).kind is ConclusionKind.UNTESTED) == (";" not in text)


def test_bad_depths(monkeypatch):
    with pytest.raises(FairsectError, match="`depth` cannot be 0"):
        search(lambda *key: 0.4, depth=0)
    monkeypatch.setattr(groups, "MAX_GROUPS", 40)
    with pytest.raises(FairsectError, match="lower `depth`"):
        search(lambda *key: 0.4)


def test_the_command(run, write):
    frame = counts(
        KEYS, [300 if key[:2] == ("F", "B") else 500 for key in KEYS], [1000] * 16, ATTRIBUTES
    )
    arguments = (
        write(frame.to_csv(index=False)),
        "--sensitive sex --sensitive race --sensitive age --prediction p --count n",
    )
    done = run("search", *arguments)
    assert done.status == 0
    assert in_order(done.out.splitlines()[0], "sex", "F", "race", "B", "less")
    assert "+ sex = F, race = B, age = y" in run("search", *arguments, "--all").out
    first = run("search", *arguments, "--depth 2 --json -").json["groups"][0]
    expected = {
        "key": {"sex": "F", "race": "B"},
        "numerator": 600,
        "denominator": 2000,
        "value": 0.3,
    }
    assert expected.items() <= first.items()


def assert_no_worse_group_is_folded(report):
    """By Fisher's one-sided test against the rest of the group that it is under."""
    for broad in report.groups:
        for narrow in broad.folded:
            k, n = narrow.numerator, narrow.denominator
            rest = [broad.numerator - k, broad.denominator - n - broad.numerator + k]
            worse_side = "greater" if (narrow.side == "higher") == narrow.worse_off else "less"
            assert stats.fisher_exact([[k, n - k], rest], worse_side).pvalue > 0.04


@pytest.mark.parametrize("adverse", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_no_group_is_folded_under_one_that_is_clearly_better_off(seed, adverse):
    rng = np.random.default_rng(seed)
    rates = {key: 0.5 - 0.2 * (key[1] == "B") + rng.normal(0, 0.03) for key in KEYS}
    report = search(lambda *key: rates[key], adverse=adverse)
    assert any(group.folded for group in report.groups)
    assert_no_worse_group_is_folded(report)


def test_the_subgroup_that_an_audit_calls_most_severe_is_listed():
    """It is only a point under the rest of its race, which is well within chance."""
    severe = ("F", "B", "y")
    report = search(lambda *key: 0.29 if key == severe else 0.3 if key[1] == "B" else 0.5)
    assert [tuple(group.key.values()) for group in worse(report)] == [("B",), severe]
    assert [group.most_severe for group in worse(report)] == [False, True]


def test_young_white_women_are_listed_in_compas(data_folder):
    report = fairsect.search(
        data_folder / "compas-two-years.csv",
        sensitive=["sex", "race", "age_cat"],
        label="two_year_recid",
        score="decile_score",
        threshold=5,
        adverse=True,
    )
    key = {"sex": "Female", "race": "Caucasian", "age_cat": "Less than 25"}
    listed = {(group.metric, group.value) for group in report.groups if group.key == key}
    assert ("false_positive_rate", 42 / 60) in listed
    assert "70.0%" in str(report)
    assert_no_worse_group_is_folded(report)


def test_finding_nothing_says_how_large_a_gap_remains_possible():
    frame = counts("abc", [12, 20, 1], [40, 40, 2], "g")
    report = fairsect.search(frame, sensitive="g", prediction="p", count="n")
    [searched] = report.searched
    # Wald's interval for a against the rest, corrected for the two large subgroups.
    wald = 0.5 - 0.3 + 2.24 * np.sqrt(0.3 * 0.7 / 40 + 0.25 / 42)
    assert (report.groups, searched.gap_allowed) == ((), pytest.approx(wald, abs=0.02))
    assert (searched.not_covered.subgroups, searched.not_covered.people) == (1, 2)
    assert f"{100 * searched.gap_allowed:.1f} points" in brief(report)
    assert "not the other 1 " in brief(report)


@pytest.mark.parametrize(
    ("options", "worse_off"),
    [
        ({"decision_means": "denied"}, []),
        ({"decision_means": "denied", "adverse": True}, ["c"]),
        ({"decision_means": "denied", "favourable": True}, ["a"]),
        ({}, ["a"]),
    ],
)
def test_both_ends_are_named_unless_the_direction_is_known(options, worse_off):
    frame = counts("abc", [200, 500, 790], [1000] * 3, "g")
    report = fairsect.search(frame, sensitive="g", prediction="p", count="n", **options)
    assert [group.key["g"] for group in worse(report)] == worse_off
    answer = brief(report).split("Next:")[0]
    is_known = report.direction in ("adverse", "favourable")
    assert ("g = a" in answer and "g = c" in answer) != is_known


def test_clusters_are_not_called_people():
    site = np.repeat(np.arange(60), 50)
    rows = {"site": site, "g": site % 2, "p": np.resize(np.arange(50), 3000) < 10 + 20 * (site % 2)}
    report = fairsect.search(rows, sensitive="g", prediction="p", cluster="site")
    assert in_order(brief(report), "300", "1,500 rows", "20.0%", "30 clusters")
    assert "others clusters p" in brief(report)

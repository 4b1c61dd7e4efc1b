"""An audit's and a search's conclusions, on counts whose truth is known."""

import math
import re

import pytest
from media import brief, cards, first_screen, in_full, words_of
from samples import GAP, WORKED_KEYS, counts
from scipy.stats import binomtest, chi2_contingency, fisher_exact

import fairsect

pytestmark = pytest.mark.usefixtures("without_charts")

OPTIONS = {"sensitive": "g", "prediction": "p", "count": "n"}
OWN = {"people": "applicants", "decision_means": "were given a loan", "favourable": True}
THE_SHARE = "The share of people who got a positive decision"
NO_DIFFERENCE = f"{THE_SHARE} shows no clear difference between the subgroups."


def audit(selected, sizes, **options):
    frame = counts("abcdefghijklmnopqrst"[: len(sizes)], selected, sizes, "g")
    return fairsect.audit(frame, **OPTIONS | {"meta": GAP} | options)


def by_sex_and_race(selected, sizes, keys=WORKED_KEYS, function=fairsect.audit, **options):
    return function(
        counts(keys, selected, sizes), **OPTIONS | {"sensitive": ["sex", "race"]} | options
    )


def readings(report):
    """The word beside each score, which the page's summary and the terminal must agree on."""
    summary = words_of(report.to_html()).partition(" Appendix ")[0]
    on_the_page, in_the_terminal = (
        re.findall(r"(real|noisy|chance|missed|untested) (?:\d|infinite)", words)
        for words in (summary, brief(report))
    )
    assert on_the_page == in_the_terminal
    return on_the_page


def p_of_two(selected, sizes):
    return fisher_exact([[k, n - k] for k, n in zip(selected, sizes, strict=True)]).pvalue


@pytest.mark.parametrize("confidence", [0.95, 0.9])
def test_a_gap_far_beyond_chance_says_who_how_much_how_many_and_how_sure(confidence):
    selected, sizes = [200, 600], [1000, 1000]
    assert p_of_two(selected, sizes) < 1e-50
    report = audit(selected, sizes, meta=None, confidence=confidence, **OWN)
    assert readings(report) == ["real"] * len(report.results[0].scores)
    [(tone, headline, words)] = cards(report.to_html())
    assert tone == "alert"
    assert headline == "Applicants whose g is a were given a loan less often than others."
    low, high = binomtest(200, 1000).proportion_ci(confidence)
    for text in (words, brief(report)):
        assert text.startswith(headline[:-1])
        assert "200 of 1,000 (20.0%) against 40.0% overall: 200 fewer applicants" in text
        assert (
            f"With {confidence:.0%} confidence, the true rate for a is {low:.1%} to {high:.1%}"
            in text
        )
        assert "Next: This shows a gap, not its cause." in text
        assert "Being given a loan is taken as the good outcome" in text
    everything = in_full(report) + words_of(report.to_html())
    assert "the subgroups differ by more than chance" in everything
    assert set(re.findall(r"(\d+)% (?:interval|confidence)", everything)) == {
        f"{100 * confidence:g}"
    }


def test_the_same_gap_among_few_people_could_be_chance():
    selected, sizes = [1, 3], [5, 5]
    assert p_of_two(selected, sizes) > 0.5
    report = audit(selected, sizes, meta=None)
    assert readings(report) == ["chance"] * len(report.results[0].scores)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, headline) == ("", NO_DIFFERENCE)
    for text in (words, brief(report)):
        assert "a, 1 of 5 (20.0%) against 40.0% overall. That could be chance." in text
        assert "more than chance" not in text
        # MOVER: 0.4 + √((0.2 − 0.005)² + (0.947 − 0.6)²), from the exact ends of 1/5 and 3/5.
        assert "Gaps of up to 79.8 points" in text
    assert "the subgroups' differences could be chance" in in_full(report)


@pytest.mark.parametrize(
    ("ahead", "confidence", "is_real"), [(520, 0.95, False), (600, 0.95, True), (555, 0.999, False)]
)
def test_the_conclusion_turns_with_the_evidence(ahead, confidence, is_real):
    selected, sizes = [500, ahead], [1000, 1000]
    ratio = p_of_two(selected, sizes) / (1 - confidence)
    assert ratio < 0.01 if is_real else ratio > 6
    report = audit(selected, sizes, confidence=confidence)
    assert readings(report) == ["real" if is_real else "chance"]
    words = cards(report.to_html())[0][2]
    assert ("more than chance" in words) == is_real
    assert ("remain possible" in words) != is_real


def test_equal_rates_do_not_rule_a_gap_out():
    report = audit([30, 300], [100, 1000])
    assert readings(report) == []
    headline = f"{THE_SHARE} is the same in every subgroup of this data."
    assert cards(report.to_html())[0][:2] == ("", headline)
    assert "remain possible" in brief(report)
    assert "All 2 subgroups compared are at 30.0%." in brief(report)


def test_without_intervals_no_score_is_called_real():
    assert readings(audit([200, 600], [1000, 1000], uncertainty="none")) == ["untested"]


def test_where_positive_is_adverse_the_higher_rate_is_worse_off():
    [(tone, headline, words)] = cards(audit([200, 600], [1000, 1000], adverse=True).to_html())
    assert (tone, headline) == (
        "alert",
        "People whose g is b got the adverse decision more often than others.",
    )
    assert "200 more people" in words


def test_with_no_model_nobody_is_said_to_get_a_decision():
    page = audit([200, 600], [1000, 1000], prediction=None, label="p").to_html()
    assert cards(page)[0][1] == (
        "People whose g is a had a positive true outcome less often than others."
    )


def test_subgroups_can_differ_though_none_stands_out():
    # Each is two standard errors from the mean: too little for one of 20, but not for them all.
    selected, sizes = [468, 532] * 10, [1000] * 20
    assert math.isclose(32 / math.sqrt(1000 / 4), 2, abs_tol=0.05)
    assert chi2_contingency([[k, 1000 - k] for k in selected]).pvalue < 1e-6
    [(tone, headline, words)] = cards(audit(selected, sizes).to_html())
    assert tone == "alert"
    assert headline == f"{THE_SHARE} differs between the subgroups, but none is clearly worse off."
    assert "Taken together, the subgroups differ by more than chance" in words


def test_one_subgroup_has_nothing_to_compare():
    report = audit([5], [10])
    page = report.to_html()
    assert cards(page)[0][:2] == ("", f"{THE_SHARE} cannot be compared between the subgroups.")
    assert readings(report) == []
    assert "Every score is undefined" in words_of(page)


def test_noisy_scores_are_explained_once():
    # Among ten people alone, a fair model nearly always has a gap of 1, and an infinite ε.
    metas = [GAP, "differential-fairness", "mean:one-vs-mean:size"]
    report = audit([200, 600, *[0, 1] * 5], [1000, 1000, *[1] * 10], meta=metas, hide_below=0)
    assert readings(report) == ["noisy", "noisy", "real"]
    assert brief(report).count("tiny subgroups") == 1


def test_the_most_people_the_most_severe_and_the_others_are_all_named():
    keys = [(sex, race) for sex in ("Female", "Male") for race in ("Asian", "Black", "White")]
    selected, sizes = [10, 600, 1600, 120, 1200, 2470], [200, 2000, 4000, 200, 2000, 3600]
    report = by_sex_and_race(selected, sizes, keys, meta=GAP, **OWN)
    for words in (first_screen(report), brief(report)):
        assert "Female applicants were given a loan less often than others" in words
        assert "Female, 2,210 of 6,200 (35.6%) against 50.0% overall: 890 fewer applicants" in words
        assert re.search(r"Most severe: Female / Asian, 10 of 200 \(5.0%\)[^:]*: 90 fewer", words)
        assert "Also clearly worse off: Female / White (40.0%); Female / Black (30.0%)." in words
        assert "Hidden" not in words


def test_no_group_is_called_the_most_severe_beside_one_that_is_lower():
    words = brief(audit([100, 1, 600, 200], [1000, 20, 1000, 1000]))
    assert "1 smaller subgroup is lower still, on weaker evidence." in words
    assert not re.search("(?i)most severe|worst", words)


def test_an_intersection_that_each_attribute_hides():
    report = by_sex_and_race([600, 200, 300, 600], [1000, 1000, 1500, 1000], meta=GAP)
    for words in (first_screen(report), brief(report)):
        assert (
            "Largely hidden if sex and race are taken one at a time: M / A is at 20.0% against "
            "37.8% overall, but M is at 36.0% and A is at 36.0%."
        ) in words


def test_an_infinite_epsilon_names_the_tiny_group_that_sets_it():
    report = by_sex_and_race([400, 0, 500, 450], [1000, 6, 1000, 1000], meta=GAP)
    page = words_of(report.to_html())
    for words in (in_full(report), page):
        assert (
            "sex × race, ε is infinite only because of a tiny group: F / B (6 people) is at 0.0%."
        ) in words
    assert re.search(r"sex = M, race = A 33.3% infinite \(set by a tiny group\)", page)
    large = by_sex_and_race([400, 0, 500, 450], [1000] * 4, meta=GAP)
    assert "ε is infinite because F / B (1,000 people) is at 0.0%." in in_full(large)


def test_a_search_puts_the_harmed_first_though_the_favoured_stand_out_more():
    report = fairsect.search(counts("abc", [950, 400, 590], [1000] * 3, "g"), **OPTIONS, **OWN)
    assert (report.groups[0].key, report.groups[0].worse_off) == ({"g": "a"}, False)
    [(tone, headline, words)] = cards(report.to_html())
    assert tone == "alert"
    assert headline == "Applicants whose g is b were given a loan less often than others."
    # Overall 1,940 of 3,000 are given one, and 1,540 of the other 2,000.
    assert "400 of 1,000 (40.0%) against 77.0% for everyone else: 247 fewer applicants" in words
    assert "Also clearly worse off: g = c (59.0%)." in words
    for text in (brief(report), words_of(report.to_html()).partition(" Appendix ")[0]):
        harmed, _, favoured = text.partition("Better off than everyone else")
        assert ("g = a" in harmed, "g = a" in favoured, "g = b" in favoured) == (False, True, False)


def test_a_search_that_finds_nothing_does_not_call_that_fair():
    report = fairsect.search(counts("ab", [500, 520], [1000] * 2, "g"), **OPTIONS)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, headline) == ("", "No group differs from everyone else by more than chance.")
    assert brief(report).startswith(headline)
    assert "remain possible" in words


def test_the_finding_says_whose_rows_are_missing():
    frame = counts("abc", [500, 500, 400], [1000, 1000, 600], "g")
    frame.loc[len(frame)] = {"g": "c", "p": None, "n": 200}
    assert "with a missing value, mostly where g = c" in brief(fairsect.audit(frame, **OPTIONS))


@pytest.mark.parametrize(("other_women", "only_through"), [(500, True), (400, False)])
def test_a_search_does_not_blame_a_group_for_a_part_of_it(other_women, only_through):
    keys = [(sex, race) for sex in ("Female", "Male") for race in ("Black", "White")]
    report = by_sex_and_race([200, other_women, 500, 500], [1000] * 4, keys, fairsect.search)
    explained = brief(report).partition("Only through that group:")[2].partition("could be")[0]
    assert ("Female" in explained.partition("the gap for")[2]) == only_through

"""An audit's and a search's conclusions, on counts whose truth is known."""

import math
import re

import pytest
from audit_answers import groups_named, kind_of, labels, point
from media import brief, cards, first_screen, in_full, in_order, words_of
from samples import GAP, WORKED_KEYS, counts
from scipy.stats import binomtest, chi2_contingency, fisher_exact

import fairsect
from fairsect.analyses.audit.results import ConclusionKind, ScoreReading, panel_of
from fairsect.reporting.sentences import NOT_RULED_OUT

pytestmark = pytest.mark.usefixtures("without_charts")

OPTIONS = {"sensitive": "g", "prediction": "p", "count": "n"}
OWN = {"people": "applicants", "decision_means": "were given a loan", "favourable": True}


def audit(selected, sizes, **options):
    frame = counts("abcdefghijklmnopqrst"[: len(sizes)], selected, sizes, "g")
    return fairsect.audit(frame, **OPTIONS | {"meta": GAP} | options)


def by_sex_and_race(selected, sizes, keys=WORKED_KEYS, function=fairsect.audit, **options):
    return function(
        counts(keys, selected, sizes), **OPTIONS | {"sensitive": ["sex", "race"]} | options
    )


def readings(report):
    """The decided reading of each score. test_panel.py checks how each reading is shown."""
    [result] = report.results
    return [row.reading for row in panel_of(result).rows]


def p_of_two(selected, sizes):
    return fisher_exact([[k, n - k] for k, n in zip(selected, sizes, strict=True)]).pvalue


@pytest.mark.parametrize("confidence", [0.95, 0.9])
def test_a_gap_far_beyond_chance_says_who_how_much_how_many_and_how_sure(confidence):
    selected, sizes = [200, 600], [1000, 1000]
    assert p_of_two(selected, sizes) < 1e-50
    report = audit(selected, sizes, meta=None, confidence=confidence, **OWN)
    assert readings(report) == [ScoreReading.SIGNIFICANT] * len(report.results[0].scores)
    [(tone, headline, words)] = cards(report.to_html())
    assert tone == "alert"
    assert kind_of(report) is ConclusionKind.STANDS_OUT
    assert groups_named(report) == [({"g": "a"}, "lower")]
    assert in_order(headline, "Applicants", "g is a", "were given a loan", "less often")
    assert labels(report) == ["Worse off", "How sure", "The 80% rule", "Next"]
    assert "--control" in point(report, "Next")
    low, high = binomtest(200, 1000).proportion_ci(confidence)
    for text in (words, brief(report)):
        assert text.startswith(headline[:-1])
        assert in_order(text, "200", "1,000", "20.0%", "40.0%", "200 fewer applicants")
        assert in_order(text, f"{confidence:.0%}", "for a", f"{low:.1%}", f"{high:.1%}")
        assert in_order(text, "Next", "cause")
        assert in_order(text, "Being given a loan", "good")
    everything = in_full(report) + words_of(report.to_html())
    assert "the subgroups differ by more than chance" in everything
    assert set(re.findall(r"(\d+)% (?:interval|confidence)", everything)) == {
        f"{100 * confidence:g}"
    }


def test_the_same_gap_among_few_people_could_be_chance():
    selected, sizes = [1, 3], [5, 5]
    assert p_of_two(selected, sizes) > 0.5
    report = audit(selected, sizes, meta=None)
    assert readings(report) == [ScoreReading.CHANCE] * len(report.results[0].scores)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, kind_of(report)) == ("", ConclusionKind.NO_CLEAR_DIFFERENCE)
    assert "no clear difference" in headline
    for text in (words, brief(report)):
        assert in_order(text, "a, 1 of 5", "20.0%", "40.0%", "could be chance")
        assert "more than chance" not in text
        # MOVER: 0.4 + √((0.2 − 0.005)² + (0.947 − 0.6)²), from the exact ends of 1/5 and 3/5.
        assert in_order(text, NOT_RULED_OUT, "79.8 points")
    assert "the subgroups' differences could be chance" in in_full(report)


@pytest.mark.parametrize(
    ("ahead", "confidence", "is_real"), [(520, 0.95, False), (600, 0.95, True), (555, 0.999, False)]
)
def test_the_conclusion_turns_with_the_evidence(ahead, confidence, is_real):
    selected, sizes = [500, ahead], [1000, 1000]
    ratio = p_of_two(selected, sizes) / (1 - confidence)
    assert ratio < 0.01 if is_real else ratio > 6
    report = audit(selected, sizes, confidence=confidence)
    assert readings(report) == [ScoreReading.SIGNIFICANT if is_real else ScoreReading.CHANCE]
    words = cards(report.to_html())[0][2]
    assert ("more than chance" in words) == is_real
    assert (NOT_RULED_OUT in words) != is_real


def test_equal_rates_do_not_rule_a_gap_out():
    report = audit([30, 300], [100, 1000])
    assert readings(report) == [ScoreReading.ZERO]
    [(tone, headline, _)] = cards(report.to_html())
    assert (tone, kind_of(report)) == ("", ConclusionKind.ALL_EQUAL)
    assert in_order(headline, "the same", "this data")
    assert f"{100 * report.results[0].gap_allowed:.1f} points" in point(report, NOT_RULED_OUT)
    assert in_order(point(report, "The figures"), "2", "30.0%")


def test_without_intervals_no_score_is_called_significant():
    report = audit([200, 600], [1000, 1000], uncertainty="none")
    assert readings(report) == [ScoreReading.UNTESTED]
    assert "? 0.400" in brief(report)


def test_where_positive_is_adverse_the_higher_rate_is_worse_off():
    report = audit([200, 600], [1000, 1000], adverse=True)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, groups_named(report)) == ("alert", [({"g": "b"}, "higher")])
    assert in_order(headline, "g is b", "adverse decision", "more often")
    assert "200 more people" in words


def test_with_no_model_nobody_is_said_to_get_a_decision():
    page = audit([200, 600], [1000, 1000], prediction=None, label="p").to_html()
    [(_, headline, _)] = cards(page)
    assert in_order(headline, "g is a", "true outcome", "less often")
    assert "decision" not in headline


def test_subgroups_can_differ_though_none_stands_out():
    # Each is two standard errors from the mean: too little for one of 20, but not for them all.
    selected, sizes = [468, 532] * 10, [1000] * 20
    assert math.isclose(32 / math.sqrt(1000 / 4), 2, abs_tol=0.05)
    assert chi2_contingency([[k, 1000 - k] for k in selected]).pvalue < 1e-6
    report = audit(selected, sizes)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, kind_of(report), groups_named(report)) == ("alert", ConclusionKind.UNEQUAL, [])
    assert in_order(headline, "differs", "none", "worse off")
    assert in_order(words, "How sure", "more than chance")


def test_one_subgroup_has_nothing_to_compare():
    report = audit([5], [10])
    page = report.to_html()
    [(tone, headline, _)] = cards(page)
    assert (tone, kind_of(report)) == ("", ConclusionKind.NOTHING_TO_COMPARE)
    assert "cannot be compared" in headline
    assert readings(report) == [ScoreReading.UNDEFINED]
    assert in_order(words_of(page), "undefined", report.results[0].scores[0].undefined)


def test_the_most_people_the_most_severe_and_the_others_are_all_named():
    keys = [(sex, race) for sex in ("Female", "Male") for race in ("Asian", "Black", "White")]
    selected, sizes = [10, 600, 1600, 120, 1200, 2470], [200, 2000, 4000, 200, 2000, 3600]
    report = by_sex_and_race(selected, sizes, keys, meta=GAP, **OWN)
    assert groups_named(report) == [({"sex": "Female"}, "lower")]
    assert report.results[0].findings[0].also == (
        {"sex": "Female", "race": "White"},
        {"sex": "Female", "race": "Black"},
    )
    for words in (first_screen(report), brief(report)):
        assert in_order(words, "Female applicants", "were given a loan", "less often")
        assert in_order(words, "Female", "2,210", "6,200", "35.6%", "50.0%", "890 fewer applicants")
        assert in_order(words, "Most severe", "Female / Asian", "10", "200", "5.0%", "90 fewer")
        assert in_order(words, "worse off", "Female / White", "40.0%", "Female / Black", "30.0%")
        assert "Hidden" not in words


def test_no_group_is_called_the_most_severe_beside_one_that_is_lower():
    report = audit([100, 1, 600, 200], [1000, 20, 1000, 1000])
    assert report.results[0].findings[0].more_extreme == ({"g": "b"},)
    words = brief(report)
    assert in_order(words, "1 smaller subgroup", "lower", "weaker evidence")
    assert not re.search("(?i)most severe|worst", words)


def test_an_intersection_that_each_attribute_hides():
    report = by_sex_and_race([600, 200, 300, 600], [1000, 1000, 1500, 1000], meta=GAP)
    for words in (first_screen(report), brief(report)):
        facts = "sex and race", "M / A", "20.0%", "37.8%", "M", "36.0%", "A", "36.0%"
        assert in_order(words, "Largely hidden", *facts)


def test_an_infinite_epsilon_names_the_tiny_group_that_sets_it():
    report = by_sex_and_race([400, 0, 500, 450], [1000, 6, 1000, 1000], meta=GAP)
    page = words_of(report.to_html())
    for words in (in_full(report), page):
        assert in_order(words, "sex × race", "infinite", "tiny", "F / B", "6 people", "0.0%")
    assert re.search(r"sex = M, race = A 33.3% infinite \(set by a tiny group\)", page)
    large = by_sex_and_race([400, 0, 500, 450], [1000] * 4, meta=GAP)
    assert in_order(in_full(large), "ε is infinite", "F / B", "1,000 people", "0.0%")
    assert "tiny group" not in in_full(large)


def test_a_search_puts_the_harmed_first_though_the_favoured_stand_out_more():
    report = fairsect.search(counts("abc", [950, 400, 590], [1000] * 3, "g"), **OPTIONS, **OWN)
    assert (report.groups[0].key, report.groups[0].worse_off) == ({"g": "a"}, False)
    [(tone, headline, words)] = cards(report.to_html())
    assert tone == "alert"
    assert in_order(headline, "Applicants", "g is b", "were given a loan", "less often")
    # Overall 1,940 of 3,000 are given one, and 1,540 of the other 2,000.
    assert in_order(words, "400", "1,000", "40.0%", "77.0%", "everyone else", "247 fewer")
    assert in_order(words, "worse off", "g = c", "59.0%")
    for text in (brief(report), words_of(report.to_html()).partition(" Appendix ")[0]):
        harmed, _, favoured = text.partition("Better off than everyone else")
        assert ("g = a" in harmed, "g = a" in favoured, "g = b" in favoured) == (False, True, False)


def test_a_search_that_finds_nothing_does_not_call_that_fair():
    report = fairsect.search(counts("ab", [500, 520], [1000] * 2, "g"), **OPTIONS)
    [(tone, headline, words)] = cards(report.to_html())
    assert (tone, report.groups) == ("", ())
    assert in_order(headline, "No group", "more than chance")
    assert brief(report).startswith(headline)
    assert in_order(words, NOT_RULED_OUT, f"{100 * report.searched[0].gap_allowed:.1f} points")


def test_the_finding_says_whose_rows_are_missing():
    frame = counts("abc", [500, 500, 400], [1000, 1000, 600], "g")
    frame.loc[len(frame)] = {"g": "c", "p": None, "n": 200}
    assert in_order(point(fairsect.audit(frame, **OPTIONS), "Missing values"), "200", "g = c")


@pytest.mark.parametrize(("other_women", "only_through"), [(500, True), (400, False)])
def test_a_search_does_not_blame_a_group_for_a_part_of_it(other_women, only_through):
    keys = [(sex, race) for sex in ("Female", "Male") for race in ("Black", "White")]
    report = by_sex_and_race([200, other_women, 500, 500], [1000] * 4, keys, fairsect.search)
    explained = brief(report).partition("Only through that group:")[2].partition("could be")[0]
    assert ("Female" in explained.partition("the gap for")[2]) == only_through


@pytest.mark.parametrize(("size", "is_tiny"), [(500, False), (3, True)])
def test_an_infinite_epsilon_over_classes_names_the_group_that_lacks_a_class(size, is_tiny):
    cells = [(sex, race, c, 500) for sex, race in ("FB", "MA", "MB") for c in "xyz"]
    cells += [("F", "A", "x", size), ("F", "A", "y", size)]
    rows = dict(zip(("sex", "race", "p", "n"), map(list, zip(*cells, strict=True)), strict=True))
    report = fairsect.audit(
        rows, sensitive=["sex", "race"], prediction="p", count="n", multiclass=True
    )
    for words in (in_full(report), words_of(report.to_html())):
        assert in_order(words, "ε is infinite", "F / A", f"{2 * size:,} people", "“z”")
        assert ("because of a tiny group" in words) == is_tiny
    assert ("set by a tiny group" in words_of(report.to_html())) == is_tiny


@pytest.mark.parametrize("title", ["Loans - 2024", "For YOUR-EYES only"])
def test_a_title_does_not_change_what_the_repeat_command_needs(write, title):
    data = write("g,p,n\na,1,30\na,0,70\nb,1,60\nb,0,40\n")
    page = words_of(fairsect.audit(data, **OPTIONS, meta=GAP, title=title).to_html())
    assert in_order(page, "fairsect audit", title)
    assert "piped" not in page
    assert "given in Python" not in page

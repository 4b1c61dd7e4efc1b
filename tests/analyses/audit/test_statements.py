"""What a report says in words must be true, in every medium."""

import re

import pandas as pd
import pytest
from audit_answers import answer_of, groups_named, point
from media import every_medium, in_order, words_of
from samples import GAP, counts
from scipy.stats import fisher_exact

import fairsect

OPTIONS = {"sensitive": "g", "prediction": "p", "count": "n"}


@pytest.mark.parametrize("metric", ["brier", "log_loss", "mse", "mae"])
def test_a_higher_loss_is_not_called_worse_treatment(metric):
    # A's risk is right, and B's is overstated threefold, yet A has the higher loss.
    frame = pd.DataFrame(
        {"g": [*"AABB"], "risk": [0.5, 0.5, 0.3, 0.3], "y": [1, 0] * 2, "n": [500, 500, 100, 900]}
    )
    report = fairsect.audit(
        frame, sensitive="g", score="risk", label="y", count="n", metric=metric, meta=GAP
    )
    assert report.results[0].worse is None
    for words in every_medium(report):
        assert "Highest: A, at" in words
        assert "not by itself worse:" in words
        assert not re.search("worst|(is|fares|treated) worse|worse off", words)


@pytest.mark.parametrize("function", [fairsect.audit, fairsect.search])
@pytest.mark.parametrize(
    ("options", "taken_as"),
    [
        ({"metric": "selection_rate"}, ["good"]),
        ({"metric": "fnr"}, ["good"]),
        ({"metric": "selection_rate", "adverse": True}, ["bad"]),
        ({"metric": "accuracy"}, []),
    ],
)
@pytest.mark.usefixtures("without_charts")
def test_a_finding_says_what_it_takes_as_good(function, options, taken_as):
    frame = counts("ab", [200, 600], [1000] * 2, "g").assign(y=1)
    brief = {"meta": GAP, "uncertainty": "none"} if function is fairsect.audit else {}
    report = function(frame, label="y", **OPTIONS, **options, **brief)
    finding = " ".join(report.to_text().split("\n\n")[0].split())
    card = words_of(re.search('(?s)<div class="card.*?</div>', report.to_html())[0])
    for words in (finding, card, words_of(report._repr_html_())):
        assert re.findall(r"A positive decision is taken as the (\w+) outcome", words) == taken_as


@pytest.mark.usefixtures("without_charts")
def test_the_people_affected_are_counted_from_everyones_rate():
    frame = counts("abc", [500, 700, 0], [1000, 1000, 900], "g")
    page = words_of(fairsect.audit(frame, **OPTIONS, meta=GAP, min_size=950).to_html())
    # a is behind b, but ahead of everyone's 1,200 in 2,900, so nobody in it is short of that rate.
    assert in_order(page, "a, 500", "1,000", "50.0%", "60.0%", "subgroups compared")
    assert not re.search(r"\d (more|fewer) people", page)
    page = words_of(
        fairsect.audit(frame, **OPTIONS, meta=GAP, min_size=950, adverse=True).to_html()
    )
    assert in_order(page, "41.4% overall", f"{round(700 - 1000 * 1200 / 2900)} more people")


@pytest.mark.usefixtures("without_charts")
def test_weights_are_not_counted_as_people():
    frame = counts("ab", [500, 700], [1000] * 2, "g").assign(w=[1, 9, 1, 1])
    page = words_of(fairsect.audit(frame, **OPTIONS, meta=GAP, weight="w").to_html())
    assert in_order(page, "Worse off: a", "weighted", "10.0%", "1,000 people")
    assert not re.search(r"\d (more|fewer) people", page)


@pytest.mark.usefixtures("without_charts")
def test_adverse_impact_is_a_finding():
    report = fairsect.audit(counts("ab", [48, 12], [80, 40], "g"), **OPTIONS, meta=GAP)
    p_value = fisher_exact([[48, 32], [12, 28]]).pvalue
    for words in every_medium(report):
        assert in_order(words, "adverse impact", "may not be a breach", "b", "50%", "as a", "80%")
        assert "Breached" not in words
    assert in_order(every_medium(report)[0], f"p = {p_value:.4f}", "shortfall", "12 people")
    row = report.to_pandas().iloc[1]
    assert (row.adverse_impact, row.shortfall) == (True, 12)
    assert (row.reference, row.reference_chosen) == ("a", "highest")


@pytest.mark.parametrize(
    ("reference", "named", "ratio_of_x"),
    [(None, "M (best placed", "2.00"), ("g=F", "F (named by --reference)", "2.50")],
)
@pytest.mark.usefixtures("without_charts")
def test_every_sentence_has_the_same_reference(reference, named, ratio_of_x):
    frame = counts("MFWX", [500, 400, 100, 9], [1000, 1000, 1000, 9], "g")
    media = every_medium(fairsect.audit(frame, **OPTIONS, meta=GAP, reference=reference))
    for words in media:
        assert in_order(words, "Breached", "1 subgroup", "W")
        assert re.findall(r"% as often as (\w+), where", words) == [named[0]]
    for words in media[:2]:
        [mention] = re.findall("The reference is (.{30})", words)
        assert mention.startswith(named)
        assert f"X {ratio_of_x}" in words


@pytest.mark.usefixtures("without_charts")
def test_adverse_impact_that_only_one_attribute_shows():
    keys = [(sex, race) for sex in "FM" for race in "ABCD"]
    frame = counts(keys, [12] * 4 + [18] * 4, [30] * 8)
    report = fairsect.audit(frame, **OPTIONS | {"sensitive": ["sex", "race"]}, meta=GAP)
    assert groups_named(report) == [({"sex": "F"}, "lower")]
    assert in_order(answer_of(report).headline, "sex is F", "less often")
    assert in_order(point(report, "The 80% rule"), "adverse impact", "sex alone", "F", "67%", "M")


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_a_larger_error_in_a_quantity_is_worse(metric):
    data = {"g": list("aabb"), "y": [0, 1, 0, 7.5], "s": [0.5] * 4}
    report = fairsect.audit(data, sensitive="g", label="y", score="s", metric=metric)
    assert report.results[0].worse == "higher"

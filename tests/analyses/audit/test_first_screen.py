"""A report is short, and opens in words that anyone can read."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from media import brief, first_screen, in_order, words_of
from samples import GAP, counts, random_rows

import fairsect
from fairsect.cli.demo import DATA
from fairsect.meta import PANEL
from fairsect.options.declarations import WordOptions

pytestmark = pytest.mark.usefixtures("without_charts")

OPTIONS = {"sensitive": ["sex", "race"], "label": "y", "prediction": "p"}
RULES = [
    {"metric": "tpr", "meta": "max:one-vs-mean", "at_most": 0.05, "rationale": "Why."},
    {"metric": "selection_rate", "impact_at_least": 0.8, "rationale": "Why."},
]
JARGON = "|".join(
    [
        *map(re.escape, PANEL),
        r"--[a-z]|[a-z]_[a-z]|meta-metric|strat(um|a)|noise floor|pooled|\bp [=<] 0|[εγ]",
        "treat|because of how",
    ]
)


def demo(run, name):
    """Its answer, once it is known to fit a screen."""
    out = run("demo", name).out
    assert len(out.splitlines()) <= 60
    assert max(len(each) for each in out.splitlines() if "fairsect audit" not in each) <= 80
    return " ".join(out.split("\n\n")[1].split())


def test_the_adult_demo_concludes(run):
    first = demo(run, "adult")
    assert in_order(first[:160], "7 models", "boost", "best", "all", "breach")
    rows = pd.read_csv(DATA / "adult.csv")
    accuracy = np.average(rows.boost == rows.high_income, weights=rows.people)
    assert in_order(first, "most accurate", f"{accuracy:.1%}")
    assert "clearly fairer than rf" not in first
    shut_out = rows[(rows.sex == "Female") & (rows.race == "Amer-Indian-Eskimo")]
    selected = shut_out.people[shut_out.boost == 1].sum()
    assert in_order(first, f"{selected} of {shut_out.people.sum()}", "Female / Amer-Indian-Eskimo")


def test_the_demo_says_what_propublica_found(run):
    first = demo(run, "compas")
    assert in_order(
        first[:200],
        "were not charged again within two years",
        "African-American defendants",
        "were rated medium or high risk",
        "more often",
    )
    assert in_order(first, "805", "1,795", "44.8%", "32.3%", "224 more defendants")
    assert in_order(first, "Female / Caucasian / Less than 25", "42", "60", "70.0%", "23 more")


@pytest.mark.parametrize("spread", [0, 0.4])
def test_a_default_audit_by_three_attributes_fits_70_lines(spread):
    rng = np.random.default_rng(0)
    races = ["Black or African American", "White", "Asian", "Hispanic or Latino"]
    keys = list(product(["Female", "Male"], races, ["under 25", "25 to 44", "45 and over"]))
    rates = 0.5 + rng.uniform(-spread, spread, len(keys))
    frame = pd.concat(
        counts(keys, rng.binomial(n, rates), [n] * len(keys), ["sex", "race", "age"]).assign(y=y)
        for y, n in ((0, 300), (1, 300), (None, 60))
    )
    report = fairsect.audit(frame, **OPTIONS | {"sensitive": ["sex", "race", "age"]}, count="n")
    assert len(report.to_text().splitlines()) <= 70
    words = brief(report)
    assert all(f"({meta})" in words for meta in PANEL)
    assert re.search(r"\.\.\. \d+ more: see --all", words)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: fairsect.audit(rows, **OPTIONS, metric="tpr", meta=GAP, min_size=20),
        lambda rows: fairsect.audit(rows, **OPTIONS, metric="tpr", meta=GAP, control="n"),
        lambda rows: fairsect.audit(rows, **OPTIONS | {"prediction": ["p", "q"]}, metric="tpr"),
        lambda rows: fairsect.audit(
            rows, **OPTIONS | {"prediction": ["p", "q"]}, metric="ppv", meta=GAP, baseline="q"
        ),
        lambda rows: fairsect.search(rows, **OPTIONS),
        lambda rows: fairsect.check(rows, OPTIONS | {"rule": RULES}),
    ],
)
def test_a_page_opens_with_no_term_of_art_and_says_what_to_do(make):
    rows = random_rows(0, 2000).assign(q=lambda frame: frame.s > 0.4)
    words = first_screen(make(rows))
    assert re.search(JARGON, words) is None
    assert "Next: " in words
    assert in_order(words, "true outcome", "y = 1")


def test_the_head_of_a_page_names_the_data_the_date_and_the_author(write, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(365 * 86_400))
    path = write(random_rows(0).to_csv(), "private/loans.csv")
    own = {
        "title": "Loans",
        "people": "applicants",
        "purpose": "For the board",
        "prepared_by": "Risk",
    }
    report = fairsect.audit(
        path, **OPTIONS, **own, decision_means="approved", metric="tpr", meta=GAP
    )
    data = "300 applicants", "loans.csv", "sex and race", "“approved”", "p = 1", "y = 1"
    assert in_order(first_screen(report), "Loans", "For the board", *data, "Risk", "1 January 1971")
    assert "private" not in first_screen(report)
    assert brief(report).startswith("Loans Among applicants")
    assert brief(report).endswith("For the board. Prepared by Risk.")


def test_the_readers_words_stay_text():
    text = "<u>[red]\x1b{0}*a*"
    frame = counts("ab", [200, 600], [1000] * 2, "g").assign(y=1)
    options = {"sensitive": "g", "label": "y", "prediction": "p", "count": "n"}
    options |= dict.fromkeys(WordOptions.declared, text)
    for report in (
        fairsect.audit(frame, **options, metric="tpr", meta=GAP),
        fairsect.check(frame, options | {"rule": RULES}),
    ):
        shown, page, markdown = r"<u>[red]\x1b{0}*a*", report.to_html(), report.to_markdown()
        assert min(brief(report).count(shown), words_of(page).count(shown)) >= 6
        assert not re.search("<u>|\x1b", page + markdown + report._repr_html_())
        assert "*a*" not in markdown

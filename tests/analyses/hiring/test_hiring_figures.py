"""The hiring audit's figures, held to published examples, SciPy, statsmodels and pandas."""

import make_applicants
import numpy as np
import pandas as pd
import pytest
from media import in_order
from samples import counts
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import proportions_ztest

import fairsect
from fairsect.analyses.hiring.findings import Verdict, conclude

COLUMNS = {"sex": "sex", "race": "race", "count": "n"}


def audit(cells, **options):
    """From (selected, applicants) by sex and race."""
    frame = counts(list(cells), *zip(*cells.values(), strict=True))
    return fairsect.hiring_audit(frame, **COLUMNS, prediction="p", **options)


def by_race(cells, **options):
    return audit({("F", race): each for race, each in cells.items()}, **options).tables[1]


def column(table, field):
    return {" ".join(each.key.values()): getattr(each, field) for each in table.categories}


def headline(report):
    return report.to_text(width=300).splitlines()[0]


# The examples of 6 RCNY 5-301, as quoted by others: the selected, the applicants and the ratio.
SCREENING = {
    "Hispanic": [(90, 205, 0.841), (82, 190, 0.827)],
    "White": [(215, 412, 1), (197, 385, 0.981)],
    "Black": [(95, 226, 0.806), (75, 164, 0.876)],
    "Pacific Islander": [(37, 87, 0.815), (15, 32, 0.898)],
    "Asian": [(167, 321, 0.997), (135, 295, 0.877)],
    "Native American": [(11, 24, 0.878), (7, 17, 0.789)],
    "Two or More Races": [(52, 115, 0.866), (44, 98, 0.860)],
}
SCORING = {
    "Hispanic": [(12, 16, 1), (6, 12, 0.67)],
    "White": [(7, 20, 0.47), (8, 20, 0.53)],
    "Black": [(10, 20, 0.67), (6, 12, 0.67)],
    "Pacific Islander": [(3, 4, 1), (2, 4, 0.67)],
    "Asian": [(7, 12, 0.78), (3, 12, 0.33)],
    "Native American": [(5, 8, 0.83), (5, 8, 0.83)],
    "Two or More Races": [(6, 12, 0.67), (4, 8, 0.67)],
}


def cells_of(example):
    return {(s, r): c for r, pair in example.items() for s, c in zip("MF", pair, strict=True)}


class TestPublishedExamples:
    def test_the_rules_screening(self):
        cells = cells_of(SCREENING)
        both = audit({key: each[:2] for key, each in cells.items()}).tables[2]
        ratios = {" ".join(key): each[2] for key, each in cells.items()}
        assert column(both, "impact_ratio") == pytest.approx(ratios, abs=0.0005)
        assert column(both, "reading")["F Native American"] == "too_few_to_tell"
        sex = audit({("M", "A"): (667, 1390), ("F", "A"): (555, 1181)}).tables[0]
        assert column(sex, "impact_ratio") == pytest.approx({"M": 1, "F": 0.979}, abs=0.0005)

    def test_the_rules_scoring(self):
        cells = cells_of(SCORING)
        frame = counts(list(cells), *list(zip(*cells.values(), strict=True))[:2])
        sex, race, both = fairsect.hiring_audit(frame, **COLUMNS, score="p").tables
        assert column(sex, "rate") == pytest.approx({"M": 0.543, "F": 0.447}, abs=0.0005)
        by_race = dict(zip(SCORING, [1, 0.58, 0.78, 0.97, 0.65, 0.97, 0.78], strict=True))
        assert column(race, "impact_ratio") == pytest.approx(by_race, abs=0.005)
        ratios = {" ".join(key): each[2] for key, each in cells.items()}
        assert column(both, "impact_ratio") == pytest.approx(ratios, abs=0.005)

    def test_the_guidelines_questions_and_answers(self):
        """Of 1979: rates of 60%, 45%, 48% and 51%. Exactly 80% is not under."""
        table = by_race({"W": (60, 100), "I": (45, 100), "H": (48, 100), "B": (51, 100)})
        ratios = {"W": 1, "I": 0.75, "H": 0.8, "B": 0.85}
        assert column(table, "impact_ratio") == pytest.approx(ratios)
        assert [race for race, low in column(table, "below_four_fifths").items() if low] == ["I"]

    def test_the_eeocs_personality_test(self):
        table = by_race({"White": (48, 80), "Black": (12, 40)})
        assert column(table, "impact_ratio") == {"White": 1, "Black": 0.5}
        assert column(table, "shortfall") == {"White": 0, "Black": 12}


def test_z_and_fisher():
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, 900, 12)
    cells = {f"r{i}": (rng.binomial(n, 0.3), n) for i, n in enumerate(sizes)}
    table = by_race(cells)
    top, top_size = max(cells.values(), key=lambda each: each[0] / each[1])
    for each in (c for c in table.categories if c.key != table.reference):
        k, n = cells[each.key["race"]]
        assert each.z == pytest.approx(proportions_ztest([k, top], [n, top_size])[0])
        assert each.p_value == pytest.approx(fisher_exact([[k, n - k], [top, top_size - top]])[1])
        assert each.shortfall == pytest.approx(n * top / top_size - k)


@pytest.mark.parametrize(
    ("women", "men", "reading", "verdict", "facts"),
    [
        ((30, 100), (60, 100), "below_and_significant", Verdict.ADVERSE_IMPACT, ["adverse", "50%"]),
        ((1, 10), (3, 20), "too_few_to_tell", Verdict.TOO_FEW_TO_TELL, ["too few", "67%"]),
        (
            (4500, 10_000),
            (5000, 10_000),
            "significant_only",
            Verdict.SIGNIFICANT_GAP,
            ["not below", "90%"],
        ),
        ((45, 100), (50, 100), "not_below", Verdict.NO_GAP, ["No category", "compared"]),
    ],
)
def test_the_readings_are_kept_apart(women, men, reading, verdict, facts):
    report = audit({("F", "A"): women, ("M", "A"): men})
    assert column(report.tables[0], "reading") == {"M": "reference", "F": reading}
    assert conclude(report).verdict is verdict
    assert in_order(headline(report), *facts)


def test_the_level_is_the_users():
    cells = {("F", "A"): (35, 100), ("M", "A"): (50, 100)}  # Fisher's p is 0.045.
    found = [column(audit(cells, confidence=c).tables[0], "significant")["F"] for c in (0.95, 0.99)]
    assert found == [True, False]


@pytest.mark.parametrize(
    ("scores", "people", "median", "rates"),
    [
        ([4, 3, 2] * 2, [400, 400, 200, 200, 600, 200], 3, [0.4, 0.2]),
        ([9, 7, 1, 8, 2, 3], [1] * 6, 5, [2 / 3, 1 / 3]),
        ([9, 7, None, 8, 2, 3], [1] * 6, 7, [1 / 2, 1 / 3]),
    ],
)
def test_a_score_counts_strictly_above_the_median(scores, people, median, rates):
    rows = {"sex": list("MMMFFF"), "race": ["A"] * 6, "s": scores, "n": people}
    report = fairsect.hiring_audit(rows, **COLUMNS, score="s")
    assert report.assessments[0].median == median
    assert list(column(report.tables[0], "rate").values()) == pytest.approx(rates)
    assert column(report.tables[0], "impact_ratio")["F"] == pytest.approx(rates[1] / rates[0])


class TestSmallCategories:
    CELLS = {"W": (300, 600), "B": (130, 380), "T": (12, 19)}  # noqa: RUF012

    def test_the_highest_rate_is_the_reference_however_few(self):
        report = audit({("F", race): each for race, each in self.CELLS.items()})
        table = report.tables[1]
        assert column(table, "impact_ratio")["W"] == pytest.approx(0.5 * 19 / 12)
        without = column(table.without_tiny_reference, "impact_ratio")
        assert without == {"W": 1, "B": pytest.approx(130 / 190), "T": None}
        first_screen = " ".join(report.to_text(width=300).splitlines()[:6])
        assert "Tiny reference" in first_screen
        assert "B 0.684" in first_screen

    def test_they_are_excluded_only_on_request(self):
        table = by_race(self.CELLS, exclude_small=True)
        tiny = table.category({"race": "T"})
        assert (tiny.applicants, tiny.rate, tiny.impact_ratio) == (19, 12 / 19, None)
        assert (tiny.excluded, table.reference) == ("under 2% of the data", {"race": "W"})

    @pytest.mark.parametrize(("unknown", "is_excluded"), [(0, False), (1, True)])
    def test_two_percent_is_of_everyone(self, unknown, is_excluded):
        cells = self.CELLS | {"T": (12, 20), "Declined": (0, unknown)}
        assert bool(column(by_race(cells, exclude_small=True), "excluded")["T"]) == is_excluded


@pytest.mark.parametrize(
    ("rows", "option", "reason"),
    [
        ({"sex": "FM", "x": ["Rejected"] * 2}, "prediction", "nobody was selected"),
        ({"sex": "FM", "x": [0, 0]}, "prediction", "nobody was selected"),
        ({"sex": "FF", "x": [1, 0]}, "prediction", "fewer than two categories"),
        ({"sex": "FM", "x": [7, 7]}, "score", "no spread above their median of 7"),
        ({"sex": "??", "x": [1, 0]}, "prediction", "nobody of a known category"),
    ],
)
def test_no_ratio_is_0_for_want_of_one(rows, option, reason):
    rows = rows | {"sex": list(rows["sex"]), "race": ["Asian", "Asian"]}
    report = fairsect.hiring_audit(rows, sex="sex", race="race", **{option: "x"})
    assert reason in headline(report)
    assert reason in report.to_html()
    assert all(c.impact_ratio is None and reason in c.excluded for c in report.tables[0].categories)


def by_job(jobs):
    """From each job's men and women, as (selected, applicants)."""
    keys = [(sex, "A", f"{1000 + job}") for job in range(len(jobs)) for sex in "MF"]
    cells = np.reshape(jobs, (-1, 2)).T
    frame = counts(keys, *cells, attributes=("sex", "race", "job"))
    return fairsect.hiring_audit(frame, **COLUMNS, prediction="p", job="job", categorical="job")


class TestJobs:
    def test_berkeley(self):
        """Bickel, Hammel and O'Connell (1975): the gap reverses within departments."""
        jobs = [
            *([(512, 825), (89, 108)], [(353, 560), (17, 25)], [(120, 325), (202, 593)]),
            *([(138, 417), (131, 375)], [(53, 191), (94, 393)], [(22, 373), (24, 341)]),
        ]
        report = by_job(jobs)
        peer = StratifiedTable([[[k, n - k] for k, n in job] for job in jobs])
        pooled = report.across_jobs[0]
        [men] = pooled.categories
        assert (pooled.reference, round(pooled.chi_squared, 3)) == ({"sex": "F"}, 1.525)
        assert men.p_value == pytest.approx(peer.test_null_odds().pvalue)
        assert men.impact_ratio == pytest.approx(peer.riskratio_pooled)
        assert men.odds_ratio == pytest.approx(peer.oddsratio_pooled)
        assert men.odds_ratio_interval == pytest.approx(peer.oddsratio_pooled_confint())
        assert men.breslow_day_p_value == pytest.approx(peer.test_equal_odds().pvalue)
        assert men.jobs_differ
        first = report.job_tables[0]
        assert (first.job, column(first, "selected")) == ({"job": "1000"}, {"M": 512, "F": 89})
        assert conclude(report).verdict is Verdict.NOT_WITHIN_JOBS
        assert in_order(headline(report), "Female", "68%", "Male", "same jobs")

    def test_thirty_jobs_show_together_what_none_does_alone(self):
        report = by_job([[(10, 20), (7, 20)]] * 30)
        [women] = report.across_jobs[0].categories
        assert (round(women.chi_squared, 2), women.reading) == (26.93, "below_and_significant")
        assert not any(c.significant for table in report.job_tables for c in table.categories)

    def test_a_gap_that_the_mix_of_jobs_hides(self):
        report = by_job([[(80, 100), (240, 400)], [(120, 400), (15, 100)]])
        assert report.tables[0].reference == {"sex": "F"}
        assert conclude(report).verdict is Verdict.ADVERSE_WITHIN_JOBS
        assert in_order(headline(report), "adverse impact", "same jobs", "Female", "Male")

    def test_a_few_people_are_not_judged_by_chi_squared(self):
        [women] = by_job([[(2, 20), (0, 200)]]).across_jobs[0].categories
        assert women.p_value < 1e-4
        assert women.permutation_p_value == pytest.approx(20 * 19 / 220 / 219, abs=0.008)


def test_a_whole_export_against_pandas():
    frame = make_applicants.applicants(2000, seed=1)
    report = fairsect.hiring_audit(
        frame,
        sex="gender",
        race="race_ethnicity",
        score="score",
        stage=["screen", "interview", "offer"],
        positive=["passed", "HIRED"],
        where=["status!=withdrew", "applied>=2026-03-01"],
    )
    kept = frame[(frame.status != "Withdrew") & (frame.applied >= "2026-03-01")]
    sex = kept.gender.str.title().where(lambda each: each.isin(["Male", "Female"]))
    race = kept.race_ethnicity.replace({"Hispanic/Latino": "Hispanic or Latino"})
    race = race.where(~race.isin(["", "I do not wish to answer"]))
    selected = {
        "score": kept.score > kept.score.median(),
        "screen": kept.screen == "Passed",
        "interview": (kept.interview == "Passed")[kept.screen == "Passed"],
        "offer": (kept.offer == "Hired")[kept.interview == "Passed"],
        "all the stages": kept.offer == "Hired",
    }
    keys = ([sex], [race], [sex, race]) * len(selected)
    for table, by in zip(report.tables, keys, strict=True):
        own = selected[table.assessment]
        groups = own.groupby(pd.concat(by, axis=1).dropna().agg(" ".join, axis=1))
        assert column(table, "applicants") == groups.size().to_dict()
        assert table.unknown == len(own) - groups.size().sum()
        ratios = (groups.mean() / groups.mean().max()).to_dict()
        assert column(table, "impact_ratio") == pytest.approx(ratios)

"""ProPublica's COMPAS tables, and the differential fairness of Adult's labels."""

import math

import pandas as pd
import pytest
from samples import by_key, tallies

import fairsect
from fairsect.cli.demo import DATA

COMPAS = {"label": "two_year_recid", "score": "decile_score", "threshold": 5}


@pytest.fixture(params=["bundled", "raw"])
def compas(request):
    if request.param == "bundled":
        return {"data": DATA / "compas.csv", "count": "people"}
    return {"data": request.getfixturevalue("data_folder") / "compas-two-years.csv"}


def test_propublicas_tables(compas):
    fpr, fnr = fairsect.audit(**compas, **COMPAS, sensitive="race", metric=["fpr", "fnr"]).results
    published = {
        "African-American": (990, 805, 532, 1369, 44.85, 27.99),
        "Caucasian": (1139, 349, 461, 505, 23.45, 47.72),
    }
    for race, (tn, fp, fn, tp, *percentages) in published.items():
        assert (tallies(fpr)[race], tallies(fnr)[race]) == ((fp, fp + tn), (fn, fn + tp))
        assert [round(100 * by_key(each)[race], 2) for each in (fpr, fnr)] == percentages


def test_the_bundled_counts_are_those_of_the_raw_rows(data_folder):
    options = COMPAS | {"sensitive": ["sex", "race", "age_cat"], "threshold": range(1, 11)}
    bundled = fairsect.tabulate(DATA / "compas.csv", count="people", **options)
    assert bundled == fairsect.tabulate(data_folder / "compas-two-years.csv", **options)


def adult(path):
    names = {8: "race", 9: "sex", 13: "country", 14: "income"}
    frame = pd.read_csv(path, header=None, comment="|", skipinitialspace=True).rename(columns=names)
    return frame.assign(
        nationality=frame.country == "United-States",
        white=frame.race == "White",
        four_races=frame.race.replace("Amer-Indian-Eskimo", "Other"),
    )


def epsilon(frame, attributes, positive, meta):
    report = fairsect.audit(
        frame, sensitive=attributes.split(), label="income", positive=positive, meta=meta
    )
    return report.results[0].scores[0].value


def test_smoothed_epsilon_as_in_aif360s_tests(data_folder):
    frame, meta = adult(data_folder / "adult.test"), "differential-fairness=1"
    published = {
        "white sex nationality": 1.53679014653623,
        "race sex nationality": 2.063813731996515,
    }
    ours = {attributes: epsilon(frame, attributes, ">50K.", meta) for attributes in published}
    assert ours == pytest.approx(published, rel=1e-12)


def test_plain_epsilon(data_folder):
    frame = adult(data_folder / "adult.data")
    expected = {
        "nationality": 0.2185,
        "four_races": 0.9300,
        "sex": 1.0272,
        "sex nationality": 1.1585,
        "four_races nationality": 1.2128,
        "four_races sex": 1.7594,
        "four_races sex nationality": 2.1398,
        "race sex nationality": math.inf,
    }
    ours = {names: epsilon(frame, names, ">50K", "differential-fairness") for names in expected}
    assert ours == pytest.approx(expected, abs=5e-5)

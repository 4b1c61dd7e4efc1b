"""What release 0.2.0 stored from stored/0.2.0/visits.csv, and the figures that it gave for each."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from test_stored import fields_of

import fairsect

STORED = Path(__file__).parent / "stored" / "0.2.0"
FIGURES = json.loads((STORED / "figures.json").read_text())


@pytest.mark.parametrize("name", FIGURES["tables"])
def test_a_table_opens_with_the_same_hashes_and_figures(name):
    table, stored = fairsect.load_table(STORED / f"table-2-{name}.json"), FIGURES["tables"][name]
    assert table.sha256() == stored["sha256"]
    assert table.incomplete_sha256() == stored["incomplete_sha256"]
    report = fairsect.audit(table, meta="mean:one-vs-mean:size")
    results = {(r.model, r.metric, str(r.stratum)): r for r in report.every_result}
    for old in stored["results"]:
        new = results[old["model"], old["metric"], str(old["stratum"])]
        assert [subgroup.people for subgroup in new.subgroups] == [s[1] for s in old["subgroups"]]
        if old["metric"] == "calibration_error":
            continue  # Its ranges of the score now suit the scores, as the changelog says.
        assert (new.overall, new.scores[0].value) == pytest.approx((old["overall"], old["score"]))
        for subgroup, (value, _, interval) in zip(new.subgroups, old["subgroups"], strict=True):
            assert subgroup.value == pytest.approx(value)
            assert subgroup.interval == (interval and pytest.approx(tuple(interval)))


@pytest.mark.parametrize("name", ["bands", "incomplete", "clusters", "cluster-bands"])
def test_a_table_adds_to_one_of_today(name):
    old = fairsect.load_table(STORED / f"table-2-{name}.json")
    new = fairsect.tabulate(STORED / "visits.csv", **FIGURES["tables"][name]["options"])
    report = fairsect.audit([old, new], disjoint=True, meta="max:one-vs-all")
    assert report.rows.read == 2 * 360


def test_a_check_can_be_repeated():
    stored = json.loads((STORED / "check-2.json").read_text())
    again = fairsect.check(STORED / "visits.csv", stored["policy"]).to_dict()
    for field in ("table_sha256", "incomplete_sha256", "verdict", "policy", "schema"):
        assert again[field] == stored[field]
    for new, old in zip(again["rules"], stored["rules"], strict=True):
        assert new["verdict"] == old["verdict"]
        assert new["cases"][0]["value"] == pytest.approx(old["cases"][0]["value"])
    assert fields_of(stored) <= fields_of(again)


# The libraries warn of their own objects inside a pickle that another of their versions wrote.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:(?s).*loading a serialized model:UserWarning")
@pytest.mark.parametrize("name", FIGURES["estimators"])
def test_a_pickled_estimator_decides_the_same(name):
    model = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    stored, rows = FIGURES["estimators"][name], pd.read_csv(STORED / "visits.csv")[:40]
    features = rows[["x1", "x2"]]
    attributes = {"sensitive_features": rows[["sex"]]} if name == "thresholds" else {}
    assert model.predict(features, **attributes).tolist() == stored["decisions"]
    if stored["scores"]:
        assert model.decision_function(features) == pytest.approx(stored["scores"], abs=1e-5)
    assert model.fairness_.decisions.value == stored["fairness"]
    assert f"{stored['fairness']:.3f}" in str(model.fairness_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_scorer_gives_the_raw_score():
    scorer = pickle.loads((STORED / "scorer.pickle").read_bytes())  # Of max:one-vs-all.
    model = pickle.loads((STORED / "linear.pickle").read_bytes())
    rows = pd.read_csv(STORED / "visits.csv")[:40]
    features = rows[["x1", "x2"]]
    rates = pd.Series(model.predict(features)).groupby(rows.sex).mean()
    score = scorer(model, features, None, sensitive_features=rows.sex)
    assert score == pytest.approx(rates.min() - rates.max())

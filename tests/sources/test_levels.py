"""The same messy values give the same levels in audits, clusters, filters and training."""

import numpy as np
import pandas as pd
import pytest
from samples import GAP, audit, by_key, result, tallies
from sklearn.linear_model import LogisticRegression

import fairsect
from fairsect.mitigation import FairThresholds

# The raw values of each level. The first is the commonest, and so the one that is shown.
SPELLINGS = {
    "Male": ["Male", "Male", "Male", " male", "MALE\u00a0", "\uff2dale"],
    "José": ["José", "José", "José", "Jose\u0301", "JOSÉ ", "josé"],
    "7": ["7", "7", "7", "7.0", " 7", "7.00"],
    None: [None, "", " ", None, "", None],
}
RENAMED = {"map": {"g": {"7": "male"}}, "unknown": {"g": "JOSÉ"}}
LEVELS_AFTER_RENAMING = {"Male": "male", "7": "male", "José": None, None: None}


def messy_rows():
    """40 people of each level, with 3 rows each. Their rows and identifiers vary in spelling."""
    records = []
    for number, (level, spellings) in enumerate(SPELLINGS.items()):
        for row in range(120):
            person = f"{['p', 'P', ' p'][row % 3]}{number}-{row // 3}"
            records.append({"level": level or "", "g": spellings[row % 6], "id": person})
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 2, (2, len(records)))
    return pd.DataFrame(records).assign(y=y, p=p, x=y + rng.normal(size=len(records)))


ROWS = messy_rows()


@pytest.fixture(params=["frame", "file"])
def data(request, write):
    return ROWS if request.param == "frame" else write(ROWS.to_csv(index=False))


@pytest.fixture(params=[False, True], ids=["as written", "renamed"])
def case(request):
    """The options, and the rows that each level must then have."""
    levels = ROWS.level
    if request.param:
        levels = levels.map(lambda level: LEVELS_AFTER_RENAMING[level or None] or "")
    rows_by_level = {level or None: rows for level, rows in ROWS.groupby(levels)}
    return (RENAMED if request.param else {}), rows_by_level


def test_an_audit(data, case):
    options, expected = case
    counts = tallies(result(audit(data, **options)))
    assert counts == {level: (rows.p.sum(), len(rows)) for level, rows in expected.items()}


def test_the_clusters(data, case):
    options, expected = case
    people = by_key(result(audit(data, cluster="id", **options)), "people")
    assert people == {level: len(rows) // 3 for level, rows in expected.items()}


def test_a_filter(data, case):
    options, expected = case
    for level, rows in expected.items():
        report = audit(data, where=f"g={(level or '').upper()}", **options)
        assert tallies(result(report)) == {level: (rows.p.sum(), len(rows))}


def test_the_rows_kept_for_a_metric_function(data, case):
    options, expected = case
    report = audit(data, metric={"selected": lambda y_true, y_pred: y_pred.sum()}, **options)
    selected = by_key(result(report, "selected"))
    assert selected == {level: rows.p.sum() for level, rows in expected.items()}


def test_training():
    def thresholds(groups):
        model = FairThresholds(LogisticRegression(), meta=GAP, at_most=0.05)
        return model.fit(ROWS[["x"]], ROWS.y, sensitive_features=groups).thresholds_

    from_messy_values = thresholds(ROWS.g)
    assert set(from_messy_values) == {(level,) for level in SPELLINGS}
    assert from_messy_values == thresholds(ROWS.level)


def test_an_explanation():
    model = LogisticRegression().fit(ROWS[["x"]], ROWS.y)
    report = fairsect.explain(model, ROWS[["x"]], sensitive_features=ROWS.g)
    assert {subgroup.key["g"] for subgroup in report.subgroups} == set(SPELLINGS)


def test_keep_case_reaches_the_audit_the_filter_and_the_clusters(data):
    assert by_key(result(audit(data, keep_case=True)), "people")["MALE"] == 20
    report = audit(data, keep_case=True, where="g=Male", cluster="id")
    kept = ROWS[ROWS.g.isin(["Male", "\uff2dale"])]
    assert by_key(result(report), "people") == {"Male": kept.id.str.strip().nunique()}

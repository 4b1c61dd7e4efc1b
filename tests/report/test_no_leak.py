"""Whatever happened to the people who are withheld, every report stays the same in every form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import fairsect
from fairsect.mitigation import FairLogisticRegression, tradeoff
from fairsect.reporting import suppression

SIZES = {("F", "A"): 90, ("M", "A"): 120, ("M", "B"): 70, ("F", "B"): 3, ("X", "A"): 1}
GAP, STEADY = "max:one-vs-all", "mean:one-vs-mean:size"
BY = {"sensitive": ["sex", "race"]}
DECIDED = BY | {"prediction": "old", "label": "y"}
TWO_MODELS = BY | {"prediction": ["old", "new"], "label": "y", "meta": [GAP, STEADY]}


def outcomes(rng, count):
    """Everything that was decided about some people, or measured of them."""
    score = rng.random(count).round(3)
    return pd.DataFrame(
        {
            "y": (rng.random(count) < score) * 1.0,
            "old": (score > 0.5) * 1.0,
            "new": (score + rng.normal(0, 0.2, count) > 0.5) * 1.0,
            "score": score,
            "pay": rng.normal(50_000, 9_000, count).round(),
            "grade": rng.choice(list("abc"), count),
            "true_grade": rng.choice(list("abc"), count),
            "status": rng.choice(["Hired", "Rejected"], count),
            "w": rng.uniform(0.5, 2, count),
        }
    )


def people(seed):
    """The large subgroups are always the same. What happened to the others follows the seed."""
    rng = np.random.default_rng(0)
    who = pd.DataFrame(
        [key for key, size in SIZES.items() for _ in range(size)], columns=["sex", "race"]
    )
    count, few = len(who), 4
    who["job"] = np.where(np.arange(count) % 3, "clerk", "driver")
    who["person"] = np.append(np.arange(count - few) // 2, 1000 + np.arange(few))
    who["site"] = np.arange(count) % 40
    large = outcomes(rng, count - few)
    large.loc[5, "y"] = large.loc[100, "old"] = np.nan
    rng = np.random.default_rng(seed)
    small = outcomes(rng, few)
    if seed % 2:  # Values that nobody else has, and missing ones.
        small.loc[0, ["grade", "status"]] = "expelled", "Barred"
        small.loc[1, "y"] = small.loc[3, "old"] = small.loc[2, "pay"] = np.nan
    return who.join(pd.concat([large, small], ignore_index=True))


def counted(frame):
    columns = ["sex", "race", "old", "y"]
    return frame.groupby(columns, dropna=False).size().reset_index(name="n")


def audit(**options):
    return lambda frame, **more: fairsect.audit(frame, **options, **more)


def check(rule, **options):
    policy = options | {"rule": [rule | {"rationale": "Equal access."}]}
    return lambda frame, **more: fairsect.check(frame, policy, **more)


def error(y_true, y_pred):
    return float(np.mean(np.abs(y_true - y_pred)))


LIMIT = {"metric": "tpr", "meta": STEADY, "at_most": 0.9}
REPORTS = {
    "rates": audit(**DECIDED),
    "precision": audit(**DECIDED, metric="ppv", meta=GAP),
    "two models": audit(**TWO_MODELS, metric=["selection_rate", "tpr"]),
    "weights": audit(**DECIDED, weight="w", meta=GAP, metric="tpr"),
    "controls": audit(**TWO_MODELS, control="job", metric="selection_rate"),
    "clusters": audit(**DECIDED, cluster="person", meta=GAP, metric="selection_rate"),
    "shared clusters": audit(**TWO_MODELS, cluster="site", control="job", metric="tpr"),
    "a mean": audit(**BY, metric="mean=pay"),
    "a score's error": audit(**BY, score="score", label="y", metric="mse", meta=GAP),
    "a score": audit(**BY, score="score", label="y"),
    "every cut-off": audit(**BY, score="score", label="y", every_cutoff=True, meta=STEADY),
    "a share selected": audit(**BY, score="score", select=0.5, meta=GAP),
    "a share, in clusters": audit(**BY, score="score", select=0.2, cluster="person", meta=GAP),
    "a threshold": audit(**BY, score="score", threshold=0.5, label="y", meta=GAP),
    "points": lambda frame, **more: fairsect.audit(
        frame.assign(score=(5 * frame.score).round()), **BY, score="score", label="y", **more
    ),
    "soft counts": audit(**BY, score="score", soft=True, meta=GAP),
    "a function": audit(**BY, score="score", label="y", metric=error, meta=GAP),
    "classes": audit(**BY, prediction="grade", label="true_grade", multiclass=True, meta=GAP),
    "named values": audit(**BY, prediction="status", positive="Hired", meta=GAP),
    "a small reference": audit(**BY, prediction="old", reference=["sex=X", "race=A"], meta=GAP),
    "counts": lambda frame, **more: audit(**DECIDED, count="n", meta=GAP)(counted(frame), **more),
    "a table of sums": lambda frame, **more: fairsect.audit(
        fairsect.tabulate(frame, **DECIDED), meta=GAP, metric="fpr", **more
    ),
    "search": lambda frame, **more: fairsect.search(frame, **DECIDED, **more),
    "check": check(LIMIT, **DECIDED),
    "check with a baseline": check(
        {"metric": "tpr", "meta": STEADY, "baseline": "old", "worse_by_at_most": 1e-6},
        **BY,
        prediction=["old", "new"],
        label="y",
    ),
    "pooled check": check(LIMIT | {"pooled": True, "at_most": 1e-6}, **DECIDED, control="job"),
}


def every_form(report):
    forms = [report.to_json(), report.to_text(all=True), str(report), report.to_markdown()]
    forms += [report.to_csv(rows=kind) for kind in report._long_table().frames]
    return [*forms, report._repr_html_(), hasattr(report, "to_metrics") and report.to_metrics()]


@pytest.mark.parametrize("kind", REPORTS)
def test_no_output_under_hide_below_depends_on_a_withheld_person(kind):
    first, second = (REPORTS[kind](people(seed), hide_below=5) for seed in (1, 2))
    assert first.withheld.rows_left_out == 4
    assert first == second
    assert every_form(first) == every_form(second)


@pytest.mark.parametrize(
    "kind", ["rates", "a mean", "a score", "a share selected", "search", "check"]
)
def test_by_default_no_page_or_markdown_does(kind):
    first, second = (REPORTS[kind](people(seed)) for seed in (1, 2))
    assert first.to_json() != second.to_json()
    assert first.to_markdown() == second.to_markdown()
    assert first.to_html() == second.to_html()


def test_the_remedy_does_not_depend_on_a_withheld_person():
    rows = [*np.sort(np.random.default_rng(2).choice(280, 21, replace=False)), 280, 281, 282, 283]
    first, second = (REPORTS["weights"](people(seed).iloc[rows], hide_below=5) for seed in (2, 4))
    assert first.withheld.is_much
    assert first == second


@pytest.mark.parametrize("kind", REPORTS)
def test_the_comparison_fails_if_the_small_cells_stay_in_the_table(kind, monkeypatch):
    monkeypatch.setattr(suppression, "emptied", lambda table, cells: replace(table, withheld=cells))
    first, second = (REPORTS[kind](people(seed), hide_below=5) for seed in (1, 2))
    assert first.to_json() != second.to_json()


@pytest.mark.parametrize("limit", [{"at_most": 0.2}, {"impact_at_least": 0.1}])
def test_advice_does_not_depend_on_a_withheld_person(limit):
    answers = {"harm": "unequal-access", "pattern": "isolated", "gap": "absolute", "size": "equal"}
    first, second = (
        fairsect.advise(people(seed), hide_below=5, **answers, **limit, **DECIDED)
        for seed in (2, 4)
    )
    assert first.data.withheld.rows_left_out == 4
    assert (first.to_json(), str(first)) == (second.to_json(), str(second))


@pytest.mark.parametrize("kind", ["linear", "given"])
def test_an_explanation_does_not_depend_on_a_withheld_person(kind):
    features = ["score", "w"]
    model = LinearRegression().fit(people(2)[features], people(2).pay)

    def explain(frame, **options):
        explained = (model, frame[features]) if kind == "linear" else (frame[features],)
        return fairsect.explain(*explained, sensitive_features=frame[["sex", "race"]], **options)

    first, second = (explain(people(seed)) for seed in (2, 4))
    assert first.overall != second.overall
    assert (first.to_html(), first.to_markdown()) == (second.to_html(), second.to_markdown())
    first, second = (explain(people(seed), hide_below=5) for seed in (2, 4))
    assert [each.withheld for each in first.subgroups] == [False, True, False, False, True]
    assert every_form(first) == every_form(second)


@pytest.mark.filterwarnings("ignore:No strength")
def test_the_record_of_a_search_for_a_model_does_not_depend_on_a_withheld_person():
    """Their features change their decisions. They are all held out, so the models stay the same."""
    rng = np.random.default_rng(0)
    X, sex = rng.normal(size=(600, 2)), rng.choice(["F", "M"], 600)
    y = X[:, 0] + rng.normal(size=600) > 0
    _, held_out = train_test_split(np.arange(600), test_size=0.3, random_state=0, stratify=y)
    sex[held_out[:3]] = "X"

    def search(feature, **options):
        X[held_out[:3], 0] = feature
        # The choice rests on everyone, so the limit is one that no model meets.
        model, options["at_most"] = FairLogisticRegression(meta=GAP), 1e-6
        return tradeoff(
            model, X, y, sensitive_features=sex, strengths=[1], random_state=0, **options
        )

    first, second = search(-3), search(3)
    assert first.to_json() != second.to_json()
    assert (first.to_html(), first.to_markdown()) == (second.to_html(), second.to_markdown())
    assert every_form(search(-3, hide_below=5)) == every_form(search(3, hide_below=5))


def with_two_positives(selected):
    """In a subgroup of 40, two have a positive label. Twenty are selected, whichever they are."""
    frame = people(2).query("race == 'A' and sex != 'X'").dropna()
    decided = np.roll([1.0] * 20 + [0.0] * 20, 2 - selected)
    own = {"sex": "X", "race": "A", "y": [1.0] * 2 + [0.0] * 38, "old": decided, "new": decided}
    return pd.concat([frame, pd.DataFrame(own | {"score": 0.25 + decided / 2})])


@pytest.mark.parametrize(
    "report",
    [
        audit(**TWO_MODELS),
        audit(**DECIDED, metric=["selection_rate", "tpr", "ppv", "accuracy", "base_rate"]),
        audit(**BY, score="score", threshold=0.5, label="y", every_cutoff=True, meta=STEADY),
        audit(**BY, score="score", label="y", every_cutoff=True, meta=STEADY),
        REPORTS["search"],
    ],
)
def test_no_other_figure_gives_away_a_small_denominator(report):
    first, second = (report(with_two_positives(selected), hide_below=5) for selected in (0, 2))
    assert first.withheld.partly == ({"sex": "X", "race": "A"},)
    assert every_form(first) == every_form(second)

"""A row is left out only of what needs its missing value."""

import numpy as np
import pandas as pd
import pytest
from media import brief
from samples import GAP, audit, by_key, random_rows, result, tallies
from sklearn import metrics

import fairsect
from fairsect._core.reasons import Why

LENDER = pd.DataFrame(
    {"g": list("MMFF"), "p": [1, 0, 1, 0], "y": [1, None, 1, None], "n": [800, 200, 400, 600]}
)


def holed(seed, *columns):
    frame, rng = random_rows(seed).rename(columns={"race": "g"}), np.random.default_rng(seed)
    frame["q"] = (frame.s > 0.5).astype(int)
    for column in columns:
        frame[column] = frame[column].mask(rng.random(len(frame)) < 0.15)
    return frame


def lost(found):
    return {loss.key["g"]: (loss.rows, loss.people) for loss in found.left_out}


def tally(frame):
    return {g: (len(rows), rows.n.sum()) for g, rows in frame.groupby("g")}


def test_the_selection_rate_needs_no_label():
    report = audit(LENDER, count="n", metric="selection_rate")
    assert tallies(result(report)) == {"F": (400, 1000), "M": (800, 1000)}
    assert (report.rows.used, report.left_out, result(report).left_out) == (4, (), ())


@pytest.mark.parametrize("metric", ["tpr", "fpr", "accuracy", "base_rate", "npv"])
@pytest.mark.parametrize("stray_labels", [0, 3])
def test_error_rates_cannot_be_judged_where_only_one_decision_has_labels(metric, stray_labels):
    stray = pd.DataFrame({"g": ["M"], "p": [0], "y": [0], "n": [stray_labels]})
    report = audit(pd.concat([LENDER, stray]), count="n", metric=metric, uncertainty="auto")
    [found] = report.results
    assert set(by_key(found).values()) == {None}
    assert (found.overall, found.scores[0].value) == (None, None)
    assert lost(found) == {"F": (1, 600), "M": (1, 200)}
    assert Why.SELECTIVE_LABELS.explains(found.unjudged)
    assert "positive decision" in found.unjudged
    for words in (brief(report), report.to_html()):
        assert Why.SELECTIVE_LABELS(only="only", decision="positive") in words
        assert "100.00%" not in words


def test_precision_needs_only_the_labels_of_the_approved():
    found = audit(LENDER, count="n", metric="ppv").results[0]
    assert (tallies(found), found.left_out) == ({"F": (400, 400), "M": (800, 800)}, ())


def test_the_search_says_so_too():
    found = fairsect.search(LENDER, sensitive="g", label="y", prediction="p", count="n")
    assert {group.metric for group in found.groups} == {"selection_rate"}
    assert any("cannot be judged" in note for note in found.notes)


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_rate_is_that_of_the_rows_that_have_what_it_needs(weight):
    frame = holed(1, "y", "p", "q", "s")
    options = {"prediction": ["p", "q"], "score": "s", "soft": True, "count": "n", "weight": weight}
    report = audit(frame, **options, metric=["selection_rate", "tpr", "ppv", "base_rate"])
    frame["all"] = frame.n * (frame.w if weight else 1)
    for model in "pqs":
        d, y = frame[model], frame.y
        # The numerator and the denominator of each row, and the rows that cannot be placed.
        forms = {
            "selection_rate": (d, d.notna(), d.isna()),
            "true_positive_rate": (d * y, y * d.notna(), y.isna() | ((y == 1) & d.isna())),
            "positive_predictive_value": (d * y, d * y.notna(), d.isna() | ((d > 0) & y.isna())),
            "base_rate": (y, y.notna(), y.isna()),
        }
        for metric, (hit, among, open_rows) in forms.items():
            found = result(report, metric, model=model)
            k, n = ((each * frame["all"]).groupby(frame.g).sum() for each in (hit, among))
            assert by_key(found) == pytest.approx(dict(k / n)), (model, metric)
            if (model, metric) != ("s", "positive_predictive_value"):
                assert lost(found) == tally(frame[open_rows]), (model, metric)


def test_many_classes():
    frame = holed(2).assign(
        y=lambda f: f.n.map(dict(enumerate("abca"))), p=lambda f: f.g.str.lower()
    )
    frame.loc[::2, "p"] = frame.y
    frame.loc[::7, "y"], frame.loc[::5, "p"] = None, None
    report = audit(frame, multiclass=True, weight="w", metric=["selection_rate", "tpr", "accuracy"])
    both = frame.dropna(subset=["y", "p"])

    def mean(rows, hits):
        return dict((hits * rows.w).groupby(rows.g).sum() / rows.groupby("g").w.sum())

    assert by_key(result(report, "accuracy")) == pytest.approx(mean(both, both.y == both.p))
    for name in "abc":
        decided, own = frame.dropna(subset="p"), both[both.y == name]
        assert by_key(result(report, class_=name)) == pytest.approx(
            mean(decided, decided.p == name)
        )
        found = result(report, "true_positive_rate", class_=name)
        assert by_key(found) == pytest.approx(mean(own, own.p == name))
        open_rows = frame[frame.y.isna() | ((frame.y == name) & frame.p.isna())]
        assert lost(found) == tally(open_rows.assign(n=1))


def test_no_mean_or_function_loses_rows_to_another_column():
    frame = holed(3, "y", "p", "s").assign(income=lambda f: f.w.mask(f.index % 4 == 0))
    asked = ["selection_rate", "mean=income", "mean_score", "brier", "auc", metrics.accuracy_score]
    report = audit(frame, score="s", count="n", metric=asked[:-1])
    needs = {
        "mean=income": (["income"], lambda f: np.average(f.income, weights=f.n)),
        "mean_score": (["s"], lambda f: np.average(f.s, weights=f.n)),
        "brier_score": (
            ["s", "y"],
            lambda f: metrics.brier_score_loss(f.y, f.s, sample_weight=f.n),
        ),
        "roc_auc": (["s", "y"], lambda f: metrics.roc_auc_score(f.y, f.s, sample_weight=f.n)),
        "selection_rate": (["p"], lambda f: np.average(f.p, weights=f.n)),
    }
    for metric, (columns, measure) in needs.items():
        kept, found = frame.dropna(subset=columns), result(report, metric)
        assert by_key(found) == pytest.approx({g: measure(f) for g, f in kept.groupby("g")})
        people = frame.drop(kept.index).groupby("g").n.sum()
        assert {g: n for g, (_, n) in lost(found).items()} == dict(people)
    by_function = audit(frame, prediction=["p", "q"], metric=asked[-1])
    for found in by_function.results:
        kept = frame.dropna(subset=["y", found.model])
        right = (kept.y == kept[found.model]).groupby(kept.g).mean()
        assert by_key(found) == pytest.approx(dict(right))
        assert lost(found) == tally(frame.drop(kept.index).assign(n=1))


def test_shards_with_missing_values_add_save_and_roll_up(tmp_path):
    frame = holed(4, "y", "p", "s")
    options = {"label": "y", "prediction": ["p", "q"], "score": "s", "metric": ["tpr", "brier"]}
    parts = (frame.dropna(), frame.drop(frame.dropna().index))
    total = sum(fairsect.tabulate(part, sensitive=["sex", "g"], **options) for part in parts)
    fairsect.save_table(total.roll_up("g"), tmp_path / "table")
    whole = fairsect.tabulate(frame, sensitive="g", **options)
    assert fairsect.load_table(tmp_path / "table") == whole


def test_bias_amplification_is_on_the_rows_that_have_both():
    frame = holed(5, "y")
    found = result(audit(frame, meta="differential-fairness")).scores[0].bias_amplification
    rates = frame.dropna(subset="y").groupby("g")[["p", "y"]].mean()
    epsilon = np.maximum(*(np.log(r.max() / r.min()) for r in (rates, 1 - rates)))
    assert found.value == pytest.approx(epsilon.p - epsilon.y)


def test_models_are_resampled_on_the_rows_that_they_are_scored_on():
    """Among the labelled alone, p is the fairer. Among everyone, q is."""
    rows = [("a", 1, 1, 1), ("a", 0, 0, 1), ("b", 1, 1, 0), ("b", 0, 0, 0)]
    rows += [("a", None, 1, 0), ("b", None, 0, 1)] * 2
    frame = pd.DataFrame(rows, columns=list("gypq")).assign(n=500)
    options = {"metric": "selection_rate", "uncertainty": "auto", "count": "n"}
    [compared] = audit(frame, prediction=["p", "q"], **options).comparisons
    assert compared.share_first[GAP] == {"p": 0, "q": 1}

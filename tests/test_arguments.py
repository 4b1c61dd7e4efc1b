"""An argument that is a dict, a set or a generator is either obeyed in full or refused."""

import json
import re
import shlex

import pandas as pd
import pytest
from samples import GAP, audit, by_key, random_rows, rows

import fairsect
from fairsect import FairsectError, meta
from fairsect.metrics.catalogue import METRICS
from fairsect.mitigation import FairLogisticRegression, fairness_scorer

ROWS = rows("a: 11 10 00 01; b: 11 11 10 01")
RULE = {"metric": "selection_rate", "meta": GAP, "at_most": 0.9, "rationale": "."}


def positives(y_true, y_pred):
    return y_true.sum()


def selected(y_true, y_pred):
    return y_pred.sum() * 10


def test_a_dict_of_metrics_runs_each_function_under_its_name():
    metrics = {"precision": positives, "mine": selected}
    policy = {"sensitive": "g", "label": "y", "prediction": "p", "rule": [RULE]}
    for report in (
        audit(ROWS, metric=metrics),
        audit(ROWS, metric=["tpr", metrics]),
        fairsect.check(ROWS, policy, metric=metrics),
        fairsect.check(ROWS, policy | {"metric": metrics}),
    ):
        values = {result.metric: by_key(result) for result in report.results}
        assert (values["precision"], values["mine"]) == ({"a": 2, "b": 3}, {"a": 20, "b": 30})
        assert json.loads(report.to_json())["results"]
    arrays = {"sensitive_features": ROWS.g, "meta": GAP}
    assert fairsect.score(ROWS.y, ROWS.p, metric={"precision": selected}, **arrays) == 10
    with pytest.raises(FairsectError, match="takes one metric"):
        fairsect.score(ROWS.y, ROWS.p, metric=metrics, **arrays)


@pytest.mark.parametrize("name", [metric.name for metric in METRICS])
def test_a_function_takes_nothing_from_a_built_in_of_its_name(name):
    def words_under(name):
        def share(y_true, y_pred):
            return y_pred.mean() / 4

        frame = random_rows(0)
        report = fairsect.audit(
            frame, sensitive="sex", label="y", prediction="p", metric={name: share}
        )
        assert report.results[0].worse is None
        return [word for word in report.to_text(all=True, width=1000).split() if word.strip("─")]

    expected = " ".join(words_under("my_own")).replace("my_own", name)
    expected = expected.replace("my own", name.replace("_", " "))
    assert " ".join(words_under(name)) == expected


def test_the_printed_command_does_not_run_the_built_in_instead(run, write):
    def log_loss(y_true, y_pred):
        return 1.0

    for metric in ({"precision": positives}, log_loss):
        command = audit(write(ROWS.to_csv()), metric=metric).command
        assert re.search(r"error: .*'(precision|log_loss)\(\)'", run(shlex.split(command)[1:]).err)


def test_where_a_function_cannot_run_it_is_refused():
    columns = {"sensitive": "g", "label": "y", "prediction": "p"}
    metric = {"precision": positives}
    policy = {"rule": [RULE | {"metric": "precision"}]}
    for call in (
        lambda: fairsect.check(ROWS, policy, **columns, metric=metric),
        lambda: fairsect.search(ROWS, **columns, metric=metric),
        lambda: fairsect.tabulate(ROWS, **columns, metric=metric),
        lambda: fairsect.audit(fairsect.tabulate(ROWS, **columns), metric=metric),
        lambda: fairsect.differential_fairness(fairsect.tabulate(ROWS, **columns), metric=metric),
        lambda: fairness_scorer(meta=GAP, metric=metric),
        lambda: FairLogisticRegression(metric=metric).fit(
            ROWS[["p"]], ROWS.y, sensitive_features=ROWS.g
        ),
    ):
        with pytest.raises(FairsectError, match=r"a function|needs the rows"):
            call()
    with pytest.raises(FairsectError, match=r"function.*'precision'.*'recall'"):
        audit(ROWS, metric={"precision": "recall"})


@pytest.mark.parametrize(
    "options",
    [
        {"positive": {0: False, 1: True}},
        {"prediction": {"p": "y"}},
        {"sensitive": {"g": ["b"] * 8}},
        {"meta": {GAP: max}},
        {"prediction": None, "score": "p", "threshold": {0.5: 0.7}},
        {"bin": {"g": {30: "young", 60: "old"}}},
    ],
    ids=lambda options: [*options][-1],
)
def test_a_dict_is_never_read_as_its_keys(options):
    with pytest.raises(FairsectError, match=r"cannot (take a dict|be \{)"):
        audit(ROWS, **options)


def test_an_unordered_collection_is_refused_where_order_matters(write):
    widest = fairsect.meta_metric(GAP)
    for call in (
        lambda: audit(write("a,1,1\nb,0,0\n"), columns={"g", "y", "p"}),
        lambda: fairsect.hiring_audit(ROWS, sex="g", race="g", stage={"y", "p"}),
        lambda: meta.OWA({0.2, 0.3, 0.5}),
        lambda: meta.OWA({0: 0.2, 1: 0.8}),
        lambda: widest([0.1, 0.2], keys={"a", "b"}),
        lambda: widest([0.1, 0.2], keys=pd.DataFrame({"sex": ["F", "M"], "race": ["A", "B"]})),
    ):
        with pytest.raises(FairsectError, match=r"cannot be a (set|dict|DataFrame)"):
            call()


def test_a_set_of_columns_gives_the_same_order_in_every_run():
    frame = ROWS.assign(**dict.fromkeys("abcde", ROWS.p))
    assert fairsect.tabulate(frame, sensitive="g", prediction=set("ecadb")).design.models == (
        tuple("abcde")
    )


def test_a_generator_is_no_column():
    with pytest.raises(FairsectError, match="'y_pred' is of type generator"):
        fairsect.score(None, (p for p in ROWS.p), sensitive_features=ROWS.g, meta=GAP)


def test_an_empty_column_of_classes_is_named():
    with pytest.raises(FairsectError, match="column 'p' is empty"):
        audit(ROWS.assign(p=None), multiclass=True)
    with pytest.raises(FairsectError, match=r"no row.*'p'"):
        audit(ROWS.assign(p=None), label=None, multiclass=True)

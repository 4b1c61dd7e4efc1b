"""A rule judges the models that it names, and no others."""

import pandas as pd
import pytest

import fairsect

# "old" selects 80% of a and 20% of b. "new" selects half of each.
DATA = pd.DataFrame(
    [
        *(("a", 1, 1, 5000), ("a", 1, 0, 3000), ("a", 0, 0, 2000)),
        *(("b", 1, 1, 2000), ("b", 0, 1, 3000), ("b", 0, 0, 5000)),
    ],
    columns=["g", "old", "new", "n"],
)
RULE = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.1, "rationale": "Why."}


def check(data=DATA, **keys):
    options = {"sensitive": "g", "prediction": ["old", "new"], "count": "n"}
    options["metric"] = "selection_rate"
    return fairsect.check(data, options | {"rule": [RULE | keys]})


@pytest.mark.parametrize(
    ("model", "judged", "verdict"),
    [
        (None, ["old", "new"], "fail"),
        ("new", ["new"], "pass"),
        ("OLD", ["old"], "fail"),
        (["new", "old", "new"], ["old", "new"], "fail"),
    ],
)
def test_a_rule_judges_the_models_that_it_names(model, judged, verdict):
    report = check(model=model)
    assert [case.model for case in report.rules[0].cases] == judged
    assert report.verdict == verdict
    assert fairsect.check(DATA, report.to_dict()["policy"]).to_dict() == report.to_dict()
    assert report.to_pandas()["model"].tolist() == judged


def test_an_unknown_model_is_refused_before_any_row_is_read():
    unreadable = DATA.assign(n="many")
    with pytest.raises(fairsect.FairsectError, match=r"rule 1 .* no model 'neww'(.|\n)*mean 'new'"):
        check(unreadable, model="neww")


@pytest.mark.parametrize("model", [[], 3, ["new", 3]])
def test_a_model_is_a_name_or_some_names(model):
    with pytest.raises(fairsect.FairsectError, match="model cannot be"):
        check(model=model)


def test_a_named_model_must_have_the_metric():
    with pytest.raises(fairsect.FairsectError, match="'new', which has no mean=x"):
        check(DATA.assign(x=1.5), metric="mean=x", model="new")

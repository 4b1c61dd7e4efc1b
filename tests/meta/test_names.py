"""Parsing the names of meta-metrics, and writing them in canonical form."""

import pytest

from fairsect import FairsectError, meta_metric
from fairsect.meta import (
    OWA,
    BySubgroup,
    Composed,
    Distance,
    Max,
    Mean,
    Norm,
    OneVsAll,
    OneVsMean,
    Ratio,
    Size,
    SubgroupFairness,
)


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("max:size:ratio:one-vs-mean", "max:one-vs-mean:ratio:size"),
        ("l2.0:one-vs-all:difference", "l2:one-vs-all"),
        (" MAX : One_Vs_All ", "max:one-vs-all"),
        ("linf:one-vs-all", "max:one-vs-all"),
        ("threshold=.20:one-vs-all", "threshold=0.2:one-vs-all"),
        ("l1:distance=sex@1,race@2:size:one-vs-all", "l1:one-vs-all:size:distance=race@2,sex@1"),
        ("differential-fairness=1.0", "differential-fairness=1"),
        ("differential-fairness=0", "differential-fairness"),
    ],
)
def test_canonical_names(typed, canonical):
    assert meta_metric(typed).name == str(meta_metric(typed)) == canonical
    assert meta_metric(typed) == meta_metric(canonical)


def test_parts_build_the_object_that_the_name_does():
    built = Composed(Norm(2), OneVsMean(), Ratio(), weights=[Size()])
    assert built == meta_metric("l2:one-vs-mean:ratio:size")
    assert Composed(OWA([0.5, 0.5]), OneVsMean()) == meta_metric("owa=0.5,0.5:one-vs-mean")


@pytest.mark.parametrize(
    "meta",
    [
        Composed(Max(), OneVsAll(), weights=[Distance({"a:b,c@d%41": 2})]),
        Composed(Mean(), OneVsMean(), weights=[BySubgroup({("p&q", None): 2, ("x=y", 1): 0.5})]),
        SubgroupFairness([{"age": ">=45"}, [{"sex": "F", "race": "A+B"}, {"sex": None}]]),
    ],
)
def test_awkward_text_in_a_name_parses_back(meta):
    assert meta_metric(meta.name) == meta


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("max:one-vs-mean:distance", "distance.*pairs.*one-vs-mean.*hint:.*one-vs-all"),
        ("max:one-vs-unweighted-mean:distance", "distance.*pairs.*one-vs-unweighted-mean"),
        ("max", "hint:.*max:one-vs-all.*max:one-vs-mean"),
        ("one-vs-all:max", "'one-vs-all:max'.*aggregator.*hint:.*AGGREGATE:COMPARISON"),
        ("max:mean:one-vs-all", " mean .*first.*hint:.*AGGREGATE:COMPARISON"),
        ("max:one-vs-all:one-vs-mean", "comparison.*hint:.*AGGREGATE:COMPARISON"),
        ("max:one-vs-all:ratio:log-ratio", "gap.*hint:.*AGGREGATE:COMPARISON"),
        ("max:one-vs-al", "did you mean 'one-vs-all'"),
        ("mutual-information:size", "direct.*hint:.*mutual-information"),
        ("threshold:one-vs-all", r"hint:.*threshold=0\.1"),
        ("threshold=-1:one-vs-all", "0 or more"),
        ("threshold=nan:one-vs-all", "cannot be 'nan'"),
        ("l0:one-vs-all", "above 0"),
        ("top=1.5:one-vs-all", "at most 1"),
        ("owa=0.5,0.6:one-vs-all", "sum to 1.1"),
        ("owa=1.5,-0.5:one-vs-all", "0 or more"),
        ("max:one-vs-all:distance=race", "'race'.*hint:.*distance=race@2"),
        ("subgroup-fairness=1", "'1'.*hint:.*subgroup-fairness=sex@F"),
        ("", "''.*hint:.*'max', 'min'"),
        (max, "function max.*hint:.*MetaMetric"),
    ],
)
def test_impossible_names(name, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        meta_metric(name)


def test_parts_in_the_wrong_place():
    with pytest.raises(FairsectError, match=r"OneVsAll\(\).*Aggregator"):
        Composed(OneVsAll(), Max())

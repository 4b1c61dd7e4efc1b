"""Seeded properties of whole audits, over every meta-metric."""

import itertools

import naive
import numpy as np
import pytest
from naive import EVERY_META
from samples import audit, by_key, random_rows, scores

import fairsect

METAS = [fairsect.meta_metric(name) for name in EVERY_META]
OPTIONS = {"sensitive": ["sex", "race"], "metric": "tpr", "reference": {"sex": "M", "race": "A"}}


def every_score(frame, **options):
    return audit(frame, meta=METAS, subsets="none", **OPTIONS, **options).results[0]


@pytest.fixture(scope="module", params=[0, 1])
def sample(request):
    frame = random_rows(request.param)
    return frame, every_score(frame)


def test_the_order_of_rows_does_not_matter(sample):
    frame, expected = sample
    assert every_score(frame.sample(frac=1, random_state=0)) == expected


def test_the_order_of_subgroups_does_not_matter(sample):
    frame, expected = sample
    renamed = frame.replace({"sex": {"F": "Z"}, "race": {"B": "Y"}})
    assert scores(every_score(renamed)) == pytest.approx(scores(expected))


def test_equal_sample_weights_change_nothing(sample):
    frame, expected = sample
    assert scores(every_score(frame.assign(w=0.37), weight="w")) == pytest.approx(scores(expected))


def test_a_count_column_equals_the_expanded_rows(sample):
    frame, _ = sample
    frame = frame.copy()
    frame.loc[0, ["race", "n"]] = ["nobody", 0]
    expanded = frame.loc[frame.index.repeat(frame.n)]
    assert every_score(frame, count="n") == every_score(expanded)


def test_weighted_parity_is_zero():
    frame = random_rows(2).assign(sex="F", race="A")
    frame = frame.loc[np.tile(frame.index, 3)].reset_index()
    frame.loc[300:, "sex"], frame.loc[600:, "race"] = "M", "B"
    frame.loc[300:, "w"] *= 0.1
    found = scores(every_score(frame, weight="w"))
    assert [name for name, value in found.items() if value] == ["differential-fairness=1"]


@pytest.mark.parametrize("seed", range(10))
def test_plain_epsilon_of_fewer_attributes_is_never_larger(seed):
    """Theorem IV.1 of Foulds et al."""
    frame = random_rows(seed, size=1500)
    attributes = ["sex", "race", "n"]
    table = fairsect.tabulate(frame, sensitive=attributes, prediction="p", weight="w")
    whole = fairsect.differential_fairness(table).value
    assert np.isfinite(whole)
    for subset in [*itertools.combinations(attributes, 1), *itertools.combinations(attributes, 2)]:
        assert 0 < fairsect.differential_fairness(table.roll_up(subset)).value <= whole


@pytest.mark.parametrize("seed", range(3))
def test_direct_meta_metrics_over_many_classes(seed):
    frame = random_rows(seed)
    options = {"sensitive": ["sex", "race"], "label": None, "prediction": "n", "multiclass": True}
    whole = audit(frame, meta=naive.DIRECT, **options).results[0]
    table = frame.groupby(["sex", "race"]).n.value_counts().unstack(fill_value=0)
    assert list(by_key(whole)) == list(table.index)
    expected = {
        name: naive.direct(name, table.values.tolist(), table.index) for name in naive.DIRECT
    }
    assert scores(whole) == pytest.approx(expected)

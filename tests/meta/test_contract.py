"""Seeded properties that hold for every meta-metric."""

import dataclasses
import itertools
import pickle
import tracemalloc

import naive
import numpy as np
import pytest
from naive import ATTRIBUTES, EVERY_META

from fairsect import FairsectError, meta_metric
from fairsect._core.subgroups import Subgroups
from fairsect.meta import Profile, comparisons, composed

KEYS = list(itertools.product("FM", "ABC"))
KEYED = {"keys": KEYS, "attributes": ATTRIBUTES, "reference": 0}
FAMILIES = sorted({name.split(":")[0] for name in EVERY_META})


@pytest.fixture(params=FAMILIES)
def metas(request):
    """All the meta-metrics with one aggregator, so that there are not thousands of tests."""
    return [meta_metric(name) for name in EVERY_META if name.split(":")[0] == request.param]


def draw(seed):
    """Three profiles: small subgroups with ties and zeros, ordinary ones, and very unequal ones."""
    rng = np.random.default_rng(seed)
    sizes = np.stack([np.full(6, 5), rng.integers(20, 90, 6), 10 ** rng.integers(1, 7, 6)])
    selected = np.stack([[0, 1, 1, 2, 4, 5], *(rng.integers(1, n) for n in sizes[1:])])
    return selected, sizes


def profile(rates, sizes):
    return Profile(rates[:, None], sizes.astype(float), Subgroups(ATTRIBUTES, tuple(KEYS)), 0)


def test_fast_forms_equal_the_naive_ones(metas):
    for seed, meta in enumerate(metas):
        selected, sizes = draw(seed)
        expected = [
            naive.score(meta.name, k, n, KEYS) for k, n in zip(selected, sizes, strict=True)
        ]
        assert meta(selected / sizes, sizes, **KEYED) == pytest.approx(expected, rel=1e-8), (
            meta.name
        )


def test_blocks_of_pairs_change_nothing(metas, monkeypatch):
    selected, sizes = (array[1] for array in draw(0))
    single = profile(selected / sizes, sizes)
    pairwise = [meta for meta in metas if "one-vs-all" in meta.name] or metas
    whole = [meta.contributions(single) for meta in pairwise]
    monkeypatch.setattr(comparisons, "GAPS_PER_BLOCK", 12)
    for meta, contributions in zip(pairwise, whole, strict=True):
        expected = naive.score(meta.name, selected, sizes, KEYS)
        assert meta.evaluate(single) == pytest.approx(expected, rel=1e-9), meta.name
        assert meta.contributions(single) == pytest.approx(contributions), meta.name


def test_exactly_zero_at_parity(metas):
    rates = np.repeat([[0.0], [0.1], [1 / 3], [0.7], [1.0]], 6, axis=1)
    sizes = [3, 70, 11, 1, 2600, 49]
    for meta in metas:
        smoothed = meta.name == "differential-fairness=1"
        assert meta(rates, sizes, **KEYED).any() == smoothed, meta.name


def test_the_order_of_subgroups_does_not_matter(metas):
    order = np.array([4, 2, 0, 5, 1, 3])
    shuffled = {"keys": [KEYS[i] for i in order], "attributes": ATTRIBUTES, "reference": 2}
    selected, sizes = draw(1)
    for meta in metas:
        scores = meta((selected / sizes)[:, order], sizes[:, order], **shuffled)
        assert scores == pytest.approx(meta(selected / sizes, sizes, **KEYED)), meta.name


def test_equal_weights_change_nothing(metas):
    rates, sizes = np.random.default_rng(2).random(6), np.full(6, 40)
    equal = ",".join(f"{sex}&{race}@7" for sex, race in KEYS)
    for meta in metas:
        if not meta.direct:
            weighted = meta_metric(f"{meta.name}:size:inverse-size:size:by-subgroup={equal}")
            assert weighted(rates, sizes, **KEYED) == pytest.approx(meta(rates, sizes, **KEYED))


def test_an_undefined_subgroup_takes_no_part(metas):
    selected, sizes = (array[1] for array in draw(3))
    rates = np.tile(selected / sizes, (2, 2, 1))
    batch_sizes = np.tile(sizes, (2, 2, 1))
    rates[0, 0, 5] = np.nan
    batch_sizes[1, 0, 5] = 0
    rates[1, 1, 1:] = np.nan
    for meta in metas[::3]:
        five = naive.score(meta.name, selected[:5], sizes[:5], KEYS[:5])
        six = naive.score(meta.name, selected, sizes, KEYS)
        expected = np.array([[five, six], [five, np.nan]])
        assert meta(rates, batch_sizes, **KEYED) == pytest.approx(expected, nan_ok=True), meta.name


def test_a_meta_metric_is_a_frozen_value_with_a_name_and_a_sentence(metas):
    assert len({meta.description for meta in metas}) > len(metas) / 2
    for meta in metas:
        assert meta.name in EVERY_META
        assert meta_metric(meta.name) == meta == pickle.loads(pickle.dumps(meta))
        assert hash(meta_metric(meta.name)) == hash(meta)
        assert meta.description[0].isupper()
        assert meta.description.endswith(".")
        assert ". " not in meta.description
        with pytest.raises((dataclasses.FrozenInstanceError, AttributeError)):
            meta.name = "other"


@pytest.mark.needs("torch")
def test_torch_gives_the_same_scores_with_finite_gradients(metas):
    import torch

    selected, sizes = draw(4)
    rates = np.stack([selected[1] / sizes[1], np.full(6, 0.3)])
    for meta in metas:
        tensor = torch.tensor(rates, requires_grad=True)
        scores = meta(tensor, sizes[1], **KEYED)
        assert scores.tolist() == pytest.approx(meta(rates, sizes[1], **KEYED)), meta.name
        if not meta.name.startswith("threshold"):
            scores.sum().backward()
            assert tensor.grad.isfinite().all(), meta.name


@pytest.mark.parametrize("aggregator", ["l1", "l2", "mean", "power-mean=2", "max", "threshold=0.2"])
@pytest.mark.parametrize("gap", ["difference", "ratio", "log-ratio"])
def test_contributions_of_the_fast_forms_equal_those_of_the_pairs(aggregator, gap):
    sizes = np.full(6, 5)
    fast = meta_metric(f"{aggregator}:one-vs-all:{gap}")
    by_pairs = meta_metric(f"{aggregator}:one-vs-all:{gap}:size")
    for rates in (np.array([0, 1, 1, 2, 5, 5]) / 5, np.array([1, 1, 2, 3, 4, 4]) / 5):
        a, b = (meta.contributions(profile(rates, sizes)) for meta in (fast, by_pairs))
        assert a / a.sum() == pytest.approx(b / b.sum())


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("mean:one-vs-all", 200_000, 1 / 3),
        ("power-mean=2:one-vs-all", 200_000, 6**-0.5),
        ("threshold=0.5:one-vs-all", 200_000, 1 / 4),
        ("power-mean=3:one-vs-all:size", 3_000, 0.1 ** (1 / 3)),
    ],
)
def test_memory_does_not_grow_with_the_pairs(name, count, expected):
    """The expected values are moments of the distance between two uniform draws."""
    rates = np.linspace(0, 1, count)
    tracemalloc.start()
    score = meta_metric(name)(rates)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == pytest.approx(expected, rel=1e-3)
    assert peak < 36e6  # One float for each pair of 3,000.


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(composed, "MAX_GAPS_AT_ONCE", 10)
    with pytest.raises(FairsectError, match=r"15 gaps.* 6 subgroups.* 10"):
        meta_metric("top=0.5:one-vs-all")(np.linspace(0, 1, 6))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("max:one-vs-all:ratio", {"rates": [0.1, -0.2]}, "rate.*hint:.*not negative"),
        ("mutual-information", {"rates": [0.1, 1.2]}, "from 0 to 1"),
        ("max:one-vs-all", {"rates": 0.1}, "rates.*axis"),
        ("max:one-vs-all", {"rates": ["a", "b"]}, "rates.*numbers"),
        ("max:one-vs-all", {"sizes": [1, 2, 3]}, r"sizes.*\(3,\).*rates.*\(2,\)"),
        ("max:one-vs-all", {"sizes": [1, -2]}, "size.*negative"),
        ("max:one-vs-all", {"keys": ["a"]}, "1 keys for 2 subgroups"),
        ("max:one-vs-all:distance", {}, "distance.*hint:.*keys="),
        ("max:one-vs-reference", {}, "hint:.*reference="),
        ("max:one-vs-reference", {"reference": 2}, "position 2.*hint:.*0 to 1"),
        ("differential-fairness=1", {}, "hint:.*sizes="),
    ],
)
def test_bad_calls(name, arguments, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        meta_metric(name)(**({"rates": [0.1, 0.2]} | arguments))

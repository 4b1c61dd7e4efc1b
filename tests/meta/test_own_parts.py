"""Parts, weights and groups that a user adds. The worked rates are 0.1, 0.3, 0.5 and 0.9."""

from dataclasses import dataclass

import numpy as np
import pytest
from samples import worked_table
from scipy import stats

import fairsect
from fairsect import FairsectError, meta, meta_metric
from fairsect._core.reasons import Why


@dataclass(frozen=True)
class Quantile(meta.Aggregator):
    q: float

    def aggregate(self, gaps):
        return np.quantile(gaps, self.q, axis=-1)


@dataclass(frozen=True)
class OneVsBest(meta.Baseline):
    def baseline(self, profile):
        return profile.rates.max(axis=-1)


@dataclass(frozen=True)
class Neighbours(meta.Comparison):
    def pairs(self, profile):
        yield meta.Pairs(np.arange(len(profile) - 1), np.arange(1, len(profile)))


@dataclass(frozen=True)
class Squared(meta.Gap):
    def between(self, a, b):
        return (a - b) ** 2


@dataclass(frozen=True)
class SquaredSize(meta.Weight):
    def weigh(self, profile, pairs):
        return pairs.product(profile.sizes) ** 2


@dataclass(frozen=True)
class Variance(meta.MetaMetric):
    def evaluate(self, profile):
        return profile.rates.var(axis=-1)


PARTS = [Quantile(0.5), OneVsBest(), Neighbours(), Squared(), SquaredSize(), Variance()]


def audited(meta):
    report = fairsect.audit(
        worked_table(), sensitive=["sex", "race"], prediction="p", count="n", meta=meta
    )
    return report.results[0].scores[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quantile=0.5:one-vs-all", 0.4),
        ("l1:one-vs-best", 0.8 + 0.6 + 0.4),
        ("max:neighbours", 0.4),
        ("l1:one-vs-mean:squared", 0.16 + 0.04 + 0 + 0.16),
        ("mean:one-vs-mean:squared-size", (100 * 0.4 + 1600 * 0.2 + 900 * 0.4) / 3000),
        ("variance", 0.0875),
    ],
)
def test_own_parts_work_wherever_built_in_ones_do(name, expected):
    custom = meta_metric(name, parts=PARTS)
    batch = custom(np.tile([0.1, 0.3, 0.5, 0.9], (2, 3, 1)), sizes=[10, 40, 20, 30])
    assert batch == pytest.approx(np.full((2, 3), expected))
    score = audited(custom)
    assert (score.meta, score.value) == (name, pytest.approx(expected))


@dataclass(frozen=True)
class Closeness(meta.Max):
    def aggregate(self, gaps):
        return 1 - gaps.max(axis=-1)


@dataclass(frozen=True)
class DoubledInformation(meta.MutualInformation):
    def evaluate(self, profile):
        return 2 * super().evaluate(profile)


@pytest.mark.parametrize(
    "custom", [meta.Composed(Closeness(), meta.OneVsAll()), DoubledInformation(), Variance()]
)
def test_a_subclass_does_not_inherit_the_bounds_of_a_formula_that_it_may_change(custom):
    score = audited(custom)
    assert score.interval_basis == "approximate"
    assert score.interval[0] < score.value < score.interval[1]


def test_an_own_meta_metric_can_give_exact_bounds():
    @dataclass(frozen=True)
    class Highest(meta.MetaMetric):
        has_exact_bounds = True

        def evaluate(self, profile):
            return profile.rates.max(axis=-1)

        def exact_bounds(self, profile, box):
            return float(box.low[:, 0].max()), float(box.high[:, 0].max())

    # The highest is 27 of 30, and Bonferroni divides the 5% among four subgroups and the pool.
    expected = stats.binomtest(27, 30).proportion_ci(1 - 0.05 / 5)
    score = audited(Highest())
    assert (score.interval_basis, score.interval) == ("exact", pytest.approx(tuple(expected)))


@dataclass(frozen=True)
class Signed(meta.Gap):
    def between(self, a, b):
        return a - b


@dataclass(frozen=True)
class Unreduced(meta.Aggregator):
    def aggregate(self, gaps):
        return gaps


def test_own_parts_that_break_their_contract():
    with pytest.raises(FairsectError, match=r"signed.*negative"):
        audited(meta.Composed(meta.Mean(), meta.OneVsAll(), Signed()))
    with pytest.raises(FairsectError, match="axis=-1"):
        audited(meta.Composed(Unreduced(), meta.OneVsAll()))


def part_with(base, method, body):
    return type("Mine", (base,), {method: lambda self, *arguments: body(*arguments)})()


def composed_with(part):
    if isinstance(part, meta.MetaMetric):
        return part
    slots = {meta.Aggregator: meta.Mean(), meta.Comparison: meta.OneVsAll(), meta.Gap: meta.Ratio()}
    parts = [part if isinstance(part, kind) else usual for kind, usual in slots.items()]
    return meta.Composed(*parts, weights=[part] if isinstance(part, meta.Weight) else [])


@pytest.mark.parametrize(
    ("base", "method", "body", "cause"),
    [
        (meta.MetaMetric, "evaluate", lambda p: float(np.ptp(p.rates)), "returned a single float"),
        (meta.MetaMetric, "evaluate", lambda p: p.rates.var(), "returned a single float"),
        (meta.MetaMetric, "evaluate", lambda p: float(p.rates.var(-1)), "failed with TypeError"),
        (meta.MetaMetric, "evaluate", lambda p: p.rates, r"returned an array shaped \(4,\)"),
        (meta.MetaMetric, "evaluate", lambda p: None, "returned None"),
        (meta.Aggregator, "aggregate", lambda gaps: float(gaps.max()), "a single float"),
        (meta.Gap, "between", lambda a, b: abs(a - b).max(), "a gap for each pair"),
        (meta.Baseline, "baseline", lambda p: p.rates.max(), "a rate for each profile"),
        (meta.Weight, "weigh", lambda p, pairs: p.sizes, r"each gap, shaped \(6,\)"),
        (meta.Weight, "weigh", lambda p, pairs: 2.0, "a single float"),
        (meta.Comparison, "pairs", lambda p: meta.Pairs([0], [1]), "does not yield Pairs"),
        (meta.Comparison, "pairs", lambda p: [(0, 1)], "does not yield Pairs"),
    ],
)
def test_a_result_of_the_wrong_shape_is_named_as_the_cause(base, method, body, cause):
    with pytest.raises(FairsectError, match=f"the {method} method of Mine .*{cause}"):
        audited(composed_with(part_with(base, method, body)))


def test_a_float_serves_for_one_profile():
    spread = part_with(meta.MetaMetric, "evaluate", lambda p: float(np.ptp(p.rates)))
    assert spread([0.25, 0.5, 1.0]) == 0.75


def test_own_weights_by_subgroup():
    weights = meta.BySubgroup({("F", "A"): 5, ("m", "b"): 0})
    score = audited(meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[weights]))
    assert score.value == pytest.approx((5 * 0.4 + 0.2 + 0 + 0) / 7)


def test_weights_that_are_all_zero_leave_the_score_undefined():
    score = audited("max:one-vs-all:distance=sex@0,race@0")
    assert score.value is None
    assert Why.NO_GAP_WEIGHED.explains(score.undefined)


def test_own_groups_replace_the_usual_ones():
    diagonal = [{"sex": "F", "race": "B"}, {"sex": "M", "race": "A"}]
    score = audited(meta.SubgroupFairness([diagonal, {"race": "A"}]))
    assert score.value == pytest.approx(0.6 * (0.5 - 22 / 60))
    assert [g.share for g in score.groups] == pytest.approx([0.6, 0.3])
    assert [g.value for g in score.groups] == pytest.approx([0.08, 0.04])
    assert [score.groups[0].key, *score.groups[0].or_keys] == diagonal[::-1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("max:one-vs-all:distance=rase@2", "did you mean 'race'"),
        ("max:one-vs-all:by-subgroup=F&C@2", "no subgroup 'F / C'"),
        ("subgroup-fairness=race@C", "race.*'C'"),
        ("owa=0.5,0.5:one-vs-all", "2 weights.*6 gaps"),
    ],
)
def test_a_meta_metric_that_does_not_fit_the_data(name, message):
    with pytest.raises(FairsectError, match=message):
        audited(name)

"""Intervals, noise floors and the equality test, against SciPy and second implementations."""

import itertools
import math
from dataclasses import dataclass

import naive
import numpy as np
import pandas as pd
import pytest
from samples import (
    GAP,
    WORKED_KEYS,
    WORKED_SELECTED,
    WORKED_SIZES,
    audit,
    by_key,
    counts,
    random_rows,
    result,
    rows,
)
from scipy import stats
from statistical.coverage.rates import Median, Variance

import fairsect
from fairsect import meta
from fairsect._core.reasons import Why
from fairsect.analyses.advice.compute import feasibility
from fairsect.inference import draws, evidence
from fairsect.inference.counts import is_significant
from fairsect.inference.evidence import Evidence
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.rates import SELECTION_RATE


def audited(selected, sizes, keys=None, **options):
    """Return the result of auditing subgroups with these numbers selected, and these sizes."""
    keys = keys or [(f"g{i:03}", "x") for i in range(len(sizes))]
    options = {"uncertainty": "auto", "subsets": "none"} | options
    frame = counts(keys, selected, sizes)
    return result(audit(frame, sensitive=["sex", "race"], label=None, count="n", **options))


def clopper_pearson(k, n, error=0.05):
    return tuple(stats.binomtest(int(k), int(n)).proportion_ci(1 - error))


def test_a_subgroups_interval_is_clopper_pearsons():
    selected, sizes = [0, 2, 7, 1], [5, 22, 7, 1]
    audit_result = audited(selected, sizes, min_size=5)
    for subgroup, k, n in zip(audit_result.subgroups, selected, sizes, strict=True):
        assert subgroup.interval == pytest.approx(clopper_pearson(k, n))


def worked_boxes():
    """Return the worked example's five Bonferroni-corrected intervals: subgroups, and pooled."""
    boxes = [
        clopper_pearson(k, n, 0.01) for k, n in zip(WORKED_SELECTED, WORKED_SIZES, strict=True)
    ]
    return boxes, clopper_pearson(50, 100, 0.01)


def extremes(gap, a, b):
    """Return the smallest and the largest gap between two rates in the intervals a and b."""
    least = 0 if a[0] <= b[1] and b[0] <= a[1] else min(gap(a[0], b[1]), gap(a[1], b[0]))
    return least, max(gap(a[0], b[1]), gap(a[1], b[0]))


@pytest.mark.parametrize("gap", ["difference", "ratio", "log-ratio"])
@pytest.mark.parametrize("comparison", ["one-vs-all", "one-vs-mean"])
def test_exact_bounds_follow_their_definition(comparison, gap):
    boxes, pooled = worked_boxes()
    pairs = (
        itertools.combinations(boxes, 2) if "all" in comparison else [(b, pooled) for b in boxes]
    )
    ends = zip(
        *(extremes(lambda a, b: naive.gap([gap], a, b), *pair) for pair in pairs), strict=True
    )
    least, greatest = ends
    names = [f"{aggregator}:{comparison}:{gap}" for aggregator in naive.AGGREGATORS]
    audit_result = audited(
        WORKED_SELECTED, WORKED_SIZES, WORKED_KEYS, meta=names, uncertainty="exact"
    )
    for aggregator, score in zip(naive.AGGREGATORS, audit_result.scores, strict=True):
        expected = [
            naive.aggregate(aggregator, gaps, [1] * len(gaps)) for gaps in (least, greatest)
        ]
        assert score.interval == pytest.approx(expected), score.meta
        assert score.interval_basis == "exact"


def test_exact_bounds_of_the_direct_meta_metrics():
    boxes, pooled = worked_boxes()
    information, epsilon = audited(
        WORKED_SELECTED, WORKED_SIZES, WORKED_KEYS, meta=naive.DIRECT[:2], uncertainty="exact"
    ).scores
    divergences = [
        extremes(lambda a, b: stats.entropy([a, 1 - a], [b, 1 - b]), b, pooled) for b in boxes
    ]
    assert information.interval == pytest.approx(WORKED_SIZES / 100 @ np.array(divergences))
    log_ratios = [
        extremes(lambda a, b: abs(math.log(a / b)), *pair)
        for outcome in (boxes, [(1 - high, 1 - low) for low, high in boxes])
        for pair in itertools.combinations(outcome, 2)
    ]
    assert epsilon.interval == pytest.approx(np.max(log_ratios, axis=0))


def test_exact_bounds_hold_wherever_the_rates_are_in_their_intervals():
    boxes, pooled = worked_boxes()
    points = np.random.default_rng(0).uniform(*np.transpose(boxes), (300, 4))
    points = np.concatenate([points, list(itertools.product(*boxes))])
    points = points[np.abs(points @ WORKED_SIZES / 100 - 0.5) <= pooled[1] - 0.5]
    names = [name for name in naive.EVERY_META if name != "differential-fairness=1"]
    audit_result = audited(
        WORKED_SELECTED,
        WORKED_SIZES,
        WORKED_KEYS,
        meta=names,
        uncertainty="exact",
        reference=["sex=F", "race=A"],
    )
    for score in audit_result.scores:
        keyed = {"keys": WORKED_KEYS, "attributes": naive.ATTRIBUTES, "reference": 0}
        values = fairsect.meta_metric(score.meta)(points, WORKED_SIZES, **keyed)
        assert score.interval[0] - 1e-9 <= values.min(), score.meta
        assert values.max() <= score.interval[1] + 1e-9, score.meta


def test_the_simulated_interval_contains_the_estimate_and_lies_within_the_exact_bounds():
    names = naive.COMPOSED[::7] + naive.DIRECT
    options = {"meta": names, "reference": ["sex=F", "race=A"]}
    auto, bounds = (
        audited(WORKED_SELECTED, WORKED_SIZES, WORKED_KEYS, uncertainty=how, **options).scores
        for how in ("auto", "exact")
    )
    for tight, loose in zip(auto, bounds, strict=True):
        assert loose.interval[0] <= tight.interval[0] <= tight.value, tight.meta
        assert tight.value <= tight.interval[1] <= loose.interval[1], tight.meta


def test_two_large_subgroups_get_about_the_textbook_interval():
    [score] = audited([60_000, 50_000], [100_000] * 2).scores
    error = math.sqrt(0.24 / 1e5 + 0.25 / 1e5)
    # The lower end uses the 1 − α/4 quantile of the error's size, and the upper the 1 − α/2 one.
    assert (0.1 - score.interval[0]) / error == pytest.approx(stats.norm.isf(0.05 / 8), abs=0.3)
    assert (score.interval[1] - 0.1) / error == pytest.approx(stats.norm.isf(0.05 / 2), abs=0.2)


def test_smoothed_epsilon_takes_the_plain_bounds():
    plain, smoothed = audited([30, 50], [100, 100], meta=naive.DIRECT[1:3]).scores
    assert smoothed.interval == plain.interval


def test_the_noise_floor_and_the_p_value_follow_the_hypergeometric_distribution():
    audit_result = audited([7, 12], [20, 20])
    null = stats.hypergeom(40, 19, 20)
    gaps = np.abs(2 * np.arange(20) - 19) / 20
    order = np.argsort(gaps)
    median = gaps[order][np.cumsum(null.pmf(np.arange(20))[order]).searchsorted(0.5)]
    assert audit_result.scores[0].noise_floor == pytest.approx(median)
    fisher = stats.fisher_exact([[7, 13], [12, 8]]).pvalue
    assert audit_result.p_value == pytest.approx(fisher, abs=0.04)


@pytest.mark.parametrize("many", [0, 100])
def test_both_permutation_samplers_are_hypergeometric(monkeypatch, many):
    monkeypatch.setattr(draws, "_MANY_SUBGROUPS", many)
    permuted = draws.permute(np.array([[3.0, 2], [1, 9], [0, 1]]), np.random.default_rng(0), 5000)
    assert (permuted.sum(axis=1) == [4, 12]).all()
    shares = np.bincount(permuted[:, 0, 0].astype(int), minlength=5) / 5000
    assert shares == pytest.approx(stats.hypergeom(16, 4, 5).pmf(range(5)), abs=0.02)


def test_the_largest_and_the_smallest_p_value():
    assert audited([5, 5], [10, 10]).p_value == 1
    assert audited([0, 0], [10, 10]).p_value == 1
    assert audited([100, 900], [1000, 1000]).p_value == 1 / 1001


def test_billions_of_people():
    audit_result = audited([2 * 10**9, 2 * 10**9 + 10**4], [4 * 10**9] * 2)
    error = math.sqrt(0.5 / 4e9)
    assert audit_result.p_value == pytest.approx(2 * stats.norm.sf(2.5e-6 / error), abs=0.05)
    assert audit_result.scores[0].noise_floor == pytest.approx(
        stats.norm.isf(0.25) * error, rel=0.15
    )


def test_the_same_input_gives_the_same_output():
    frame = random_rows(0)
    options = {"sensitive": ["sex", "race"], "meta": None, "uncertainty": "auto"}
    first = audit(frame, **options)
    assert audit(frame[::-1], **options).to_dict() == first.to_dict()
    assert audit(frame, seed=1, **options).to_dict()["results"] != first.to_dict()["results"]
    alone = audit(frame, **options | {"meta": GAP, "metric": "fpr"})
    assert alone.results[0].scores[0] == first.results[2].scores[0]


def test_uncertainty_none_gives_no_intervals_or_tests():
    audit_result = audited([7, 12], [20, 20], uncertainty="none")
    [score], subgroup = audit_result.scores, audit_result.subgroups[0]
    assert {
        score.interval,
        score.noise_floor,
        audit_result.p_value,
        subgroup.interval,
        subgroup.four_fifths,
    } == {None}


class TestWeights:
    def audit(self, frame, **options):
        return audit(frame, uncertainty="auto", metric="selection_rate", **options)

    def test_equal_weights_change_nothing(self):
        frame = rows("a: 11 10 10 10; b: 11 11 10")
        plain, weighted = (result(self.audit(frame.assign(w=0.3), weight=w)) for w in (None, "w"))
        assert weighted.scores[0].interval == pytest.approx(plain.scores[0].interval)
        assert weighted.p_value == plain.p_value

    @pytest.mark.parametrize("heavy", [0, 5])
    def test_the_effective_size(self, heavy):
        p, w = np.array([1, 0, 0, 0, 0, 0]), np.ones(6)
        w[heavy] = 4
        report = self.audit(
            pd.DataFrame({"g": ["a"] * 6 + ["b"], "p": [*p, 1], "w": [*w, 1]}),
            label=None,
            weight="w",
        )
        rate = w @ p / w.sum()
        variance = w**2 @ (p - rate) ** 2 / w.sum() ** 2
        kish = w.sum() ** 2 / (w @ w)
        # Weights over their subgroup's mean, by outcome. The one person of b is selected.
        sides = [np.append(w[p == 1] / w.mean(), 1), w[p == 0] / w.mean()]
        spreads = [np.mean(side**2) / side.mean() ** 2 for side in sides]
        average_spread = np.average(spreads, weights=[2, 5])
        effects = [side.mean() for side in sides] * np.maximum(spreads, average_spread)
        smoothed = (rate * kish + 2) / (kish + 4)
        n = min(kish, rate * (1 - rate) / variance, 6 / (effects @ [1 - smoothed, smoothed]))
        k = rate * n
        expected = stats.beta.ppf(0.025, k, n - k + 1), stats.beta.ppf(0.975, k + 1, n - k)
        audit_result = result(report)
        assert by_key(audit_result, "interval")["a"] == pytest.approx(expected)
        assert (audit_result.p_value, audit_result.scores[0].interval_basis) == (
            None,
            "approximate",
        )
        assert audit_result.p_value_undefined == Why.NO_EXACT_TEST(kind="sample weights")
        assert "sample weights" in audit_result.scores[0].interval_note
        assert any(audit_result.scores[0].interval_note in note for note in report.notes)

    @pytest.mark.parametrize("soft", [False, True])
    def test_a_fraction_of_a_person_is_no_evidence(self, soft):
        frame = pd.DataFrame({"g": np.repeat([*"abcd"], 50), "p": 0, "w": np.tile([1.0, 3], 100)})
        frame.loc[0, ["p", "w"]] = 1, 0.8
        options = {"score": "s", "soft": True} if soft else {"prediction": "p", "weight": "w"}
        options = {"sensitive": "g", "metric": "selection_rate"} | options
        frame["s"] = 0.4 * frame.p
        audit_result = result(
            fairsect.audit(frame, meta="mutual-information", adverse=True, **options)
        )
        [score], [finding] = audit_result.scores, audit_result.findings
        assert score.interval[0] == 0
        assert score.noise_floor > 0
        assert (finding.clear, audit_result.pattern.name) == (False, "noise")
        assert fairsect.search(frame, **options).groups == ()

    def test_a_rare_heavy_outcome_widens_a_subgroup_that_shows_none_of_it(self):
        frame = pd.DataFrame({"g": ["a"] * 100 + ["b"] * 1000, "p": [0] * 1090 + [1] * 10})
        audit_result = result(self.audit(frame.assign(w=1 + 9 * frame.p), label=None, weight="w"))
        # It saw 0 of 100 rows. Each selected row among them would have weighed 10.
        upper_end = clopper_pearson(0, 100)[1]
        assert by_key(audit_result, "interval")["a"][1] > 10 * upper_end / (1 + 9 * upper_end)

    def test_feasibility_counts_a_subgroup_by_its_weight(self):
        """Ten people who carry half the weight leave a score with size weights in doubt."""
        frame = counts("ab", [5, 5000], [10, 10_000], "g").assign(w=[1000, 1000, 1, 1])
        table = fairsect.tabulate(frame, sensitive="g", prediction="p", count="n", weight="w")
        by_size = fairsect.meta_metric("mean:one-vs-mean:size")
        assert not feasibility(
            map(Evidence, rates_of(table, [SELECTION_RATE])), by_size, 0.05
        ).can_pass

    def test_soft_counts_are_approximate(self):
        report = self.audit(random_rows(0), sensitive="sex", prediction=None, score="s", soft=True)
        assert result(report).scores[0].interval_basis == "approximate"
        assert result(report).p_value_undefined == Why.NO_EXACT_TEST(kind="soft counts")


@pytest.mark.parametrize("custom", [meta.Composed(Median(), meta.OneVsAll()), Variance()])
def test_a_custom_meta_metric_gets_an_approximate_interval(custom):
    fair, unfair = (
        audited(k, [1000] * 3, meta=custom).scores[0] for k in ([490, 500, 515], [200, 500, 800])
    )
    assert fair.interval_basis == "approximate"
    assert fair.interval[0] == 0
    assert 0 < unfair.interval[0] < custom([0.2, 0.5, 0.8]) < unfair.interval[1]


@dataclass(frozen=True)
class LargeRange(meta.MetaMetric):
    """A custom meta-metric that is undefined for rates that are nearly equal."""

    def evaluate(self, profile):
        ranges = np.ptp(profile.rates, axis=-1)
        return np.where(ranges > 0.2, ranges, np.nan)


def test_an_undefined_noise_floor_is_not_blamed_on_the_number_of_terms():
    [score] = audited([200, 500, 800], [1000] * 3, meta=LargeRange()).scores
    assert (score.value, score.noise_floor) == (pytest.approx(0.6), None)
    assert "undefined" in score.interval_note
    assert "terms" not in score.interval_note


def test_a_note_explains_an_interval_that_is_too_costly_to_tighten_or_compute(monkeypatch):
    frame, options = counts("abc", [20, 50, 80], [100] * 3, "g"), {"label": None, "count": "n"}
    [bounds] = result(audit(frame, uncertainty="exact", **options)).scores
    monkeypatch.setattr(evidence, "MAX_SIMULATED_SUBGROUPS", 2)
    report = audit(frame, uncertainty="auto", **options)
    [score] = result(report).scores
    assert (score.interval, score.interval_basis) == (bounds.interval, "exact")
    assert "subgroups" in score.interval_note
    assert score.interval_note in report.notes[0]
    monkeypatch.setattr(evidence, "MAX_BOUNDED_GAPS", 2)
    report = audit(frame, uncertainty="auto", **options)
    [score] = result(report).scores
    assert score.interval is None
    assert "2 gaps" in score.interval_note
    assert score.interval_note in report.notes[0]


def test_a_wide_interval_names_the_subgroups_that_make_it_so():
    names = [GAP, "differential-fairness", "mean:one-vs-mean:size"]
    largest, epsilon, weighted = audited(
        [5000, 5000, 2, 0], [10_000, 10_000, 4, 3], meta=names
    ).scores
    assert [key["sex"] for key in largest.wide.subgroups] == ["g002", "g003"]
    assert "more rows" in largest.wide.remedy
    assert "size weights" in largest.wide.remedy
    assert [key["sex"] for key in epsilon.wide.subgroups] == ["g003"]
    assert weighted.wide is None


class TestFindings:
    @pytest.mark.parametrize("uncertainty", ["auto", "none"])
    def test_the_most_significant_subgroup_is_named_rather_than_the_lowest_rate(self, uncertainty):
        [finding] = audited([0, 0, 300, 500], [1, 4, 1000, 1000], uncertainty=uncertainty).findings
        assert (finding.key["sex"], finding.clear) == ("g002", True)
        assert len(finding.more_extreme) == 2

    def test_one_person_is_never_named_however_rare_the_outcome(self):
        assert audited([0, 10**6, 10**6], [1, 10**6, 10**6]).findings == ()

    def test_noise_is_not_a_finding(self):
        [finding] = audited([4, 6], [10, 10]).findings
        assert not finding.clear


@pytest.mark.parametrize("df", [1, 9, 5000])
def test_the_chi_squared_test(df):
    limit = stats.chi2.ppf(0.99, df)
    statistics = [0, 0.999 * limit, 1.001 * limit, 10 * limit]
    assert [is_significant(statistic, df) for statistic in statistics] == [False, False, True, True]

"""An audit's estimates: their accuracy, what they are made from, and why some are missing."""

import csv
import io
import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import GAP, counts

import fairsect
from fairsect import meta
from fairsect._core.reasons import Why
from fairsect.auditing.settings import read_settings
from fairsect.inference import estimates, hierarchical
from fairsect.inference.estimates import estimate_score
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling import SamplingModel

KEYS = list(product("FM", "ABCDEFGHIJ"))
BY = {"sensitive": ["sex", "race"], "prediction": "p"}
# Only sex matters to the planted truth.
WOMEN, MEN = 0.3, 0.5


def people(seed=0, size=1200):
    """Twenty subgroups of very unequal size, with columns for every kind of audit."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 11) ** 1.5
    rows = pd.DataFrame(
        {
            "sex": rng.choice(list("FM"), size),
            "race": rng.choice(list("ABCDEFGHIJ"), size, p=shares / shares.sum()),
            "job": rng.choice(["clerk", "driver", "nurse"], size),
            "w": rng.lognormal(0, 0.5, size),
        }
    )
    rate = np.where(rows.sex == "F", WOMEN, MEN)
    selected = rng.random(size) < rate
    return rows.assign(
        p=selected * 1,
        y=(rng.random(size) < 0.4) * 1,
        score=rng.random(size).round(2),
        pay=rate + rng.normal(0, 0.5, size),
        grade=np.where(selected, "a", rng.choice(["b", "c"], size)),
        household=rows.sex + rows.race + rng.integers(size // 30, size=size).astype(str),
        site=np.arange(size) % 200,
    )


def first_result(data, **options):
    report = fairsect.audit(data, **BY | {"subsets": "none"} | options)
    return (report.pooled or report.results)[0]


def of_counts(selected, sizes, **options):
    return first_result(counts(KEYS[: len(sizes)], selected, sizes), count="n", **options)


def evidence_of(data, **options):
    table = fairsect.tabulate(data, **BY)
    [rates] = read_settings(table.design, **options).rates(table)
    return Evidence(rates)


def figures(result):
    """Return the estimates of the scores, and then those of the subgroups."""
    return [item.estimate for item in (*result.scores, *result.subgroups)]


def check_each_has_an_estimate_or_a_reason(result):
    for score in result.scores:
        assert (score.estimate is None) != (score.estimate_undefined is None)
    for item in (*result.scores, *result.subgroups):
        if item.estimate is not None:
            assert math.isfinite(item.estimate)
            assert item.interval[0] <= item.estimate <= item.interval[1]


@pytest.fixture
def fits(monkeypatch):
    """A list that gains an entry whenever the hierarchical model is fitted."""
    calls, original = [], SamplingModel._draw_posterior

    def counted(model, *args):
        calls.append(model.rates)
        return original(model, *args)

    monkeypatch.setattr(SamplingModel, "_draw_posterior", counted)
    return calls


DESIGNS = {
    "counts": {},
    "weights": {"weight": "w"},
    "clusters": {"cluster": "household"},
    "means": {"metric": "mean=pay"},
    "controls": {"control": "job"},
    "means with controls": {"metric": "mean=pay", "control": "job"},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_estimates_are_far_nearer_a_planted_truth_than_the_raw_figures(design):
    score_errors, subgroup_errors = [], []
    for seed in range(5):
        result = first_result(people(seed), meta=GAP, **DESIGNS[design])
        check_each_has_an_estimate_or_a_reason(result)
        [score] = result.scores
        score_errors.append(np.array([score.estimate, score.value]) - (MEN - WOMEN))
        for group in result.subgroups:
            truth = WOMEN if group.key["sex"] == "F" else MEN
            subgroup_errors.append(np.array([group.estimate, group.value]) - truth)
    for errors in score_errors, subgroup_errors:
        of_estimates, of_raw = np.abs(errors).mean(axis=0)
        assert of_estimates < 0.6 * of_raw


def test_mutual_information_of_all_classes_is_nearer_a_planted_truth():
    def entropy(rate):
        shares = np.array([rate, (1 - rate) / 2, (1 - rate) / 2])
        return -shares @ np.log(shares)

    truth = entropy((WOMEN + MEN) / 2) - (entropy(WOMEN) + entropy(MEN)) / 2
    errors = []
    for seed in range(5):
        report = fairsect.audit(people(seed), **BY | {"prediction": "grade"}, multiclass=True)
        [result] = [result for result in report.results if result.is_all_classes]
        [information] = [score for score in result.scores if score.meta == "mutual-information"]
        errors.append(np.array([information.estimate, information.value]) - truth)
        assert None not in [score.estimate for score in result.scores]
        assert {group.estimate for group in result.subgroups} == {None}
    of_estimates, of_raw = np.abs(errors).mean(axis=0)
    assert of_estimates < 0.6 * of_raw


def test_one_harmed_subgroup_among_equals_is_not_shrunk_away():
    result = of_counts([3, *[100] * 19], [30, *[200] * 19], meta=GAP)
    assert result.subgroups[0].estimate < 0.2
    assert result.scores[0].estimate > 0.3


def test_every_meta_metric_scores_the_same_draws_with_their_own_pooled_and_reference_rates():
    evidence = evidence_of(people(), reference={"sex": "M", "race": "A"})
    rates, sizes = evidence.posterior.rates, evidence.rates.profile.sizes
    pooled = rates @ sizes / sizes.sum()
    women = rates[:, :10] @ sizes[:10] / sizes[:10].sum()
    by_sex = meta.SubgroupFairness(groups=[{"sex": "F"}])
    expected = {
        GAP: np.ptp(rates, axis=1),
        "max:one-vs-mean": np.abs(rates - pooled[:, None]).max(axis=1),
        "max:one-vs-reference": np.abs(rates - rates[:, [10]]).max(axis=1),
        by_sex: np.abs(women - pooled) * sizes[:10].sum() / sizes.sum(),
    }
    for name, scores in expected.items():
        estimate, _ = estimate_score(evidence, fairsect.meta_metric(name))
        assert estimate == pytest.approx(np.median(scores))


def test_estimates_are_clipped_to_their_intervals(monkeypatch):
    def no_gap(hits, sizes, levels, rng):
        return np.full((hierarchical.POSTERIOR_DRAWS, len(sizes)), 0.5)

    monkeypatch.setattr("fairsect.inference.sampling.counts.rate_draws", no_gap)
    result = of_counts([20, 80], [100, 100], meta=GAP)
    [score], (low, high) = result.scores, result.subgroups
    assert score.estimate == score.interval[0] > 0
    assert (low.estimate, high.estimate) == (low.interval[1], high.interval[0])


def test_smoothed_epsilon_estimates_plain_epsilon():
    plain, smoothed = first_result(
        people(), meta=["differential-fairness", "differential-fairness=1"]
    ).scores
    assert plain.estimate == smoothed.estimate > 0


@pytest.mark.parametrize(("hits", "is_estimated"), [(29, False), (30, True), (571, False)])
def test_epsilon_and_log_ratios_need_thirty_people_with_each_outcome(hits, is_estimated):
    metas = ["differential-fairness", f"{GAP}:log-ratio", f"{GAP}:ratio"]
    selected = [hits // 2, hits - hits // 2]
    *logarithmic, ratio = of_counts(selected, [300, 300], meta=metas).scores
    assert ratio.estimate is not None
    for score in logarithmic:
        assert (score.estimate is not None) == is_estimated
        assert Why.RARE_OUTCOME.explains(score.estimate_undefined) != is_estimated


def test_epsilon_needs_each_outcome_once_per_subgroup_on_average():
    rows = pd.DataFrame({"sex": "F", "race": np.arange(400) % 40, "p": np.arange(400) < 39})
    [score] = first_result(rows, meta="differential-fairness").scores
    assert Why.RARE_OUTCOME.explains(score.estimate_undefined)


def test_ratios_of_adjusted_rates_use_draws_between_0_and_1():
    rows = people().assign(p=lambda rows: rows.p * (rows.race != "A") * (rows.job == "clerk"))
    result = first_result(rows, control="job", meta=["mutual-information", f"{GAP}:ratio"])
    check_each_has_an_estimate_or_a_reason(result)
    assert None not in figures(result)


# The same estimates, however they are asked for


def test_an_audit_fits_once_for_each_result_and_never_for_a_subset(fits):
    report = fairsect.audit(people(), **BY, label="y", control="job")
    assert len(fits) == len(report.results) + len(report.pooled)
    *proper, full = report.results[0].subsets
    assert None not in figures(full)
    for subset in proper:
        assert set(figures(subset)) == {None}
        assert {s.estimate_undefined.code for s in subset.scores} == {Why.ONLY_ALL_ATTRIBUTES}


def test_raw_scores_and_curves_make_no_draws(fits):
    rows = people()
    fairsect.score(rows.y, rows.p, sensitive_features=rows[["sex", "race"]], meta=GAP)
    evidence_of(rows).score(fairsect.meta_metric(GAP))
    assert not fits
    report = fairsect.audit(rows, sensitive="sex", score="score", threshold=0.5, every_cutoff=True)
    assert report.every_cutoff.curves
    assert len(fits) == len(report.results)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_source_the_order_of_rows_and_saving_change_nothing(design, tmp_path):
    rows, options = people(), DESIGNS[design]
    expected = pytest.approx(figures(first_result(rows, **options)), rel=1e-6)
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    assert figures(first_result(tmp_path / "rows.csv", **options)) == expected
    fairsect.save_table(fairsect.tabulate(rows, **BY, **options), tmp_path / "sums.json")
    saved = fairsect.audit(tmp_path / "sums.json", metric=options.get("metric", "selection_rate"))
    assert figures((saved.pooled or saved.results)[0]) == expected


def test_a_stratum_has_the_same_estimates_alone_as_in_a_batch():
    rows = people()
    for result in fairsect.audit(rows, **BY, control="job").results:
        assert figures(result) == figures(first_result(rows[rows.job == result.stratum["job"]]))


def test_the_names_and_the_order_of_the_attributes_change_nothing():
    rows = people(size=150)  # Many subgroups have the same counts.
    renamed = rows.assign(race=rows.race.map(dict(zip("ABCDEFGHIJ", "QZMAKCXBRD", strict=True))))
    first, second = first_result(rows), first_result(renamed, sensitive=["race", "sex"])
    assert sorted(figures(first)) == pytest.approx(sorted(figures(second)))


def test_a_rate_and_its_complement_have_the_same_estimated_gap():
    rows = people()
    [gap], [flipped] = (
        first_result(rows.assign(p=p), meta=GAP).scores for p in (rows.p, 1 - rows.p)
    )
    assert gap.estimate == pytest.approx(flipped.estimate)


def test_the_seed_moves_an_estimate_only_by_its_monte_carlo_error():
    first, second = (first_result(people(), meta=GAP, seed=seed).scores[0] for seed in (0, 1))
    assert 0 < abs(first.estimate - second.estimate) < 0.03


# A user's own meta-metric


class Range(meta.MetaMetric):
    def evaluate(self, profile):
        return np.ptp(profile.rates, axis=-1)


def is_posterior(profile):
    return profile.batch_shape == (hierarchical.POSTERIOR_DRAWS,)


class Raises(Range):
    def evaluate(self, profile):
        if is_posterior(profile):
            raise ZeroDivisionError
        return super().evaluate(profile)


class UndefinedOnce(Range):
    def evaluate(self, profile):
        scores = super().evaluate(profile)
        if is_posterior(profile):
            scores[7] = np.log(-1.0)
        return scores


class Unbounded(Range):
    def explored_bounds(self, profile, box, plausible):
        return math.nan, math.nan


def test_a_custom_meta_metric_has_the_estimate_of_its_built_in_twin():
    custom, built_in = first_result(people(), meta=[Range(), GAP]).scores
    assert custom.estimate == pytest.approx(built_in.estimate)


@pytest.mark.parametrize(
    ("custom", "why"),
    [
        (Raises(), Why.FAILED_ON_DRAWS),
        (UndefinedOnce(), Why.UNDEFINED_ON_DRAWS),
        (Unbounded(), Why.NO_INTERVAL_TO_CLIP),
    ],
)
def test_a_meta_metric_that_fails_on_the_draws_loses_only_its_own_estimate(custom, why):
    failed, other = first_result(people(), meta=[custom, GAP]).scores
    assert failed.estimate is None
    assert why.explains(failed.estimate_undefined)
    assert failed.value == other.value
    assert other.estimate is not None


def test_a_costly_meta_metric_scores_evenly_thinned_draws_or_none(monkeypatch):
    evidence, gap = evidence_of(people()), fairsect.meta_metric(GAP)
    monkeypatch.setattr(estimates, "MAX_SCORED_TERMS", 50 * len(KEYS))
    every_fourth = np.ptp(evidence.posterior.rates[::4], axis=1)
    assert estimate_score(evidence, gap)[0] == pytest.approx(np.median(every_fourth))
    monkeypatch.setattr(estimates, "MAX_SCORED_TERMS", 5 * len(KEYS))
    assert Why.TOO_MANY_TERMS.explains(estimate_score(evidence, gap)[1])


# Bad input, and results without estimates


@pytest.mark.parametrize("rate", [0, 1])
def test_equal_outcomes_give_no_gap(rate):
    sizes = np.array([1, 5, 300, 10**7])
    result = of_counts(rate * sizes, sizes)
    check_each_has_an_estimate_or_a_reason(result)
    assert {score.estimate for score in result.scores} - {None} == {0}
    assert {group.estimate for group in result.subgroups} == {rate}


@pytest.mark.parametrize("options", [{}, {"control": "job"}])
@pytest.mark.parametrize("pay", [0.0, 7.0])
def test_a_constant_column_gives_no_gap(options, pay):
    result = first_result(people().assign(pay=pay), metric="mean=pay", meta=GAP, **options)
    assert figures(result) == pytest.approx([0, *[pay] * len(KEYS)], abs=1e-4)


@pytest.mark.parametrize(
    ("selected", "sizes"),
    [
        ([0, 1], [1, 1]),
        ([0, 1] * 10, [1] * 20),
        ([1, 0, 3_000_000], [1, 1, 10**7]),
        ([0, 10**7], [10**7, 10**7]),
        ([1, 0, 0], [10**7] * 3),
        ([2_000_000, 3_000_000, 9_999_999, 2], [10**7, 10**7, 10**7, 3]),
    ],
)
def test_extreme_sizes_give_estimates_and_leave_huge_subgroups_as_they_are(selected, sizes):
    result = of_counts(selected, sizes)
    check_each_has_an_estimate_or_a_reason(result)
    assert result.estimate_undefined is None
    for group in result.subgroups:
        tolerance = 1e-4 if group.people == 10**7 else 1
        assert group.estimate == pytest.approx(group.value, abs=tolerance)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_fractional_weights_changes_nothing(scale):
    rows = people()
    scaled = first_result(rows.assign(w=rows.w * scale), weight="w")
    assert figures(scaled) == pytest.approx(figures(first_result(rows, weight="w")), rel=1e-5)


def share_of_ones(y_true, y_pred):
    return np.mean(y_pred)


SCORED = {"prediction": None, "score": "score", "label": "y"}


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"uncertainty": "none"}, Why.NO_UNCERTAINTY),
        ({"uncertainty": "none", "control": "job"}, Why.NO_UNCERTAINTY),
        ({"where": "race=A", "sensitive": "race"}, Why.ONE_SUBGROUP),
        ({"min_size": 10_000}, Why.TOO_FEW_SUBGROUPS),
        ({"cluster": "job"}, Why.TOO_FEW_CLUSTERS),
        ({"cluster": "site"}, Why.SHARED_CLUSTERS),
        (SCORED | {"soft": True}, Why.NOT_VALIDATED),
        (SCORED | {"soft": True, "control": "job"}, Why.NOT_VALIDATED),
        (SCORED | {"metric": "roc_auc"}, Why.NOT_VALIDATED),
        (SCORED | {"metric": "calibration_error"}, Why.NOT_VALIDATED),
    ],
)
def test_a_result_without_estimates_says_why(options, why):
    result = first_result(people(), **options)
    assert set(figures(result)) == {None}
    assert {item.estimate_undefined.code for item in (result, *result.scores)} == {why}


def test_a_function_has_no_estimate_for_the_reason_that_it_has_no_interval():
    result = first_result(people(), label="y", metric=share_of_ones, meta=GAP)
    assert set(figures(result)) == {None}
    assert result.estimate_undefined == result.scores[0].interval_note is not None


def test_a_fit_that_fails_gives_a_reason(monkeypatch):
    monkeypatch.setattr(hierarchical, "_MAX_NEWTON_STEPS", 0)
    assert Why.NOT_FITTED.explains(first_result(people()).estimate_undefined)


@pytest.mark.parametrize("extra", [0, 1])
def test_past_the_limit_on_subgroups_a_note_replaces_the_estimates(extra):
    size = hierarchical.MAX_SUBGROUPS + extra
    rows = pd.DataFrame({"g": np.arange(3 * size) % size, "p": np.arange(3 * size) % 7 < 3})
    report = fairsect.audit(rows, sensitive="g", prediction="p", meta=GAP, uncertainty="exact")
    [result] = report.results
    assert {estimate is None for estimate in figures(result)} == {bool(extra)}
    assert Why.TOO_MANY_TO_ESTIMATE.explains(result.estimate_undefined) == bool(extra)
    assert sum("more than 2,000 subgroups" in note for note in report.notes) == extra


@pytest.mark.parametrize("option", ["min_size", "hide_below"])
def test_a_subgroup_that_is_left_out_has_no_estimate_and_moves_no_other(option):
    first, second = (
        figures(of_counts([30, 50, 40, selected], [100, 100, 100, 4], **{option: 5}))
        for selected in (0, 4)
    )
    assert first == second
    assert first[-1] is None
    assert None not in first[-4:-1]


# Exports


def test_estimates_are_the_last_column_of_each_frame_and_are_tracked():
    report = fairsect.audit(people(), **BY, meta=GAP, control="job")
    [pooled], first = report.pooled, report.results[0]
    first_rows = {
        "subgroups": first.subgroups[0],
        "scores": first.scores[0],
        "pooled": pooled.subgroups[0],
        "pooled_scores": pooled.scores[0],
    }
    for kind, item in first_rows.items():
        header, row, *_ = csv.reader(io.StringIO(report.to_csv(rows=kind)))
        assert (header[-1], float(row[-1])) == ("estimate", item.estimate)
    tracked, path = report.to_metrics(), "pooled/p/selection_rate"
    assert tracked[f"{path}/max_one-vs-all/estimate"] == pooled.scores[0].estimate
    assert tracked[f"{path}/sex_F__race_A/estimate"] == pooled.subgroups[0].estimate

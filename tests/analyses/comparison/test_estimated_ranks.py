"""Models ranked by their estimates, and the status of the reversals between meta-metrics."""

from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from media import brief, in_full, in_order, words_of
from scipy import stats

import fairsect
from fairsect.analyses.comparison.compute import rankings_of
from fairsect.analyses.comparison.ranking_answer import STATUS_WORDS, estimated_winners
from fairsect.analyses.comparison.reversals import reversals_of
from fairsect.auditing.evaluation import evaluations_of
from fairsect.auditing.settings import read_settings

LARGEST, TYPICAL = "max:one-vs-all", "mean:one-vs-mean:size"
SIZES = np.array([1, 3, 3, 3, 3, 3]) / 16
# The largest gaps are 0.4 and 0.2. The typical gaps are 0.047 and 0.099.
ISOLATED = (0.1, 0.5, 0.5, 0.5, 0.5, 0.5)
SPREAD = (0.4, 0.6, 0.4, 0.6, 0.4, 0.6)


def sample(seed, people, **true_rates):
    """Each model decides independently, at its true rate for the person's subgroup."""
    rng = np.random.default_rng(seed)
    subgroup = np.repeat(np.arange(len(SIZES)), (SIZES * people).astype(int))
    decisions = {
        model: rng.random(len(subgroup)) < np.take(rates, subgroup)
        for model, rates in true_rates.items()
    }
    return pd.DataFrame({"g": subgroup, **decisions})


def audited(frame, **options):
    models = [column for column in frame if column not in ("g", "job")]
    defaults = {"sensitive": "g", "prediction": models, "meta": [LARGEST, TYPICAL]}
    return fairsect.audit(frame, **defaults | options)


def estimates_of(results, meta):
    return {
        result.model: score.estimate
        for result in results
        for score in result.scores
        if score.meta == meta
    }


def statuses(report):
    return [reversal.status for reversal in report.comparisons[0].reversals]


def test_the_estimated_ranks_are_the_ranks_of_the_estimates():
    frame = sample(0, 160, a=SPREAD, b=SPREAD, c=ISOLATED, d=ISOLATED, e=SPREAD)
    report = audited(frame)
    for ranking in report.rankings:
        estimates = estimates_of(report.results, ranking.meta)
        expected = stats.rankdata(list(estimates.values()), method="min")
        assert ranking.estimated_ranks == dict(zip(estimates, expected, strict=True))
    assert any(ranking.ranks != ranking.estimated_ranks for ranking in report.rankings)
    assert report.to_dict()["rankings"][0]["estimated_ranks"] == report.rankings[0].estimated_ranks


def test_identical_models_tie_exactly():
    report = audited(sample(1, 400, a=SPREAD, b=ISOLATED).assign(twin=lambda rows: rows.a))
    for ranking in report.rankings:
        assert ranking.estimated_ranks["a"] == ranking.estimated_ranks["twin"] is not None
    differences = report.comparisons[0].differences
    assert [d.estimate for d in differences if (d.model, d.baseline) == ("twin", "a")] == [0, 0]


def test_the_order_of_the_models_does_not_matter():
    frame = sample(2, 8000, a=SPREAD, b=ISOLATED, c=ISOLATED)
    outcomes = []
    for models in permutations("abc"):
        report = audited(frame, prediction=list(models))
        [comparison] = report.comparisons
        differences = {}
        for difference in comparison.differences:
            differences[difference.meta, difference.model, difference.baseline] = (
                difference.estimate
            )
            differences[
                difference.meta, difference.baseline, difference.model
            ] = -difference.estimate
        by_pair = {
            frozenset((reversal.first.model, reversal.second.model)): reversal.status
            for reversal in comparison.reversals
        }
        outcomes.append(
            ([ranking.estimated_ranks for ranking in report.rankings], differences, by_pair)
        )
    ranks, differences, by_pair = outcomes[0]
    assert by_pair[frozenset("ab")] == "real"
    assert all(outcome == (ranks, pytest.approx(differences), by_pair) for outcome in outcomes)


def test_a_difference_estimates_the_model_minus_the_baseline():
    report = audited(sample(3, 48_000, old=SPREAD, new=ISOLATED), baseline="old")
    largest, typical = report.comparisons[0].differences
    assert largest.estimate == pytest.approx(0.4 - 0.2, abs=0.03)
    assert typical.estimate == pytest.approx(0.047 - 0.099, abs=0.01)
    exported = [
        value for key, value in report.to_metrics().items() if key.endswith("/minus_old/estimate")
    ]
    assert exported == [largest.estimate, typical.estimate]


def test_an_estimated_difference_is_clipped_to_its_paired_interval():
    """The models differ on one person, which pins the difference but not the two estimates."""
    n_clipped = 0
    for seed in range(6):
        frame = sample(seed, 16_000, old=(0.47, 0.5, 0.5, 0.5, 0.5, 0.5))
        frame["new"] = frame.old ^ (frame.index == 0)
        report = audited(frame, confidence=0.5)
        for difference in report.comparisons[0].differences:
            estimates = estimates_of(report.results, difference.meta)
            plain = estimates["new"] - estimates["old"]
            assert difference.estimate == pytest.approx(np.clip(plain, *difference.interval))
            n_clipped += not difference.interval[0] <= plain <= difference.interval[1]
    assert n_clipped


def test_without_estimates_nothing_falls_back_on_the_raw_scores():
    report = audited(sample(4, 8000, a=SPREAD, b=ISOLATED), uncertainty="none")
    assert [ranking.estimated_ranks for ranking in report.rankings] == [{"a": None, "b": None}] * 2
    assert [difference.estimate for difference in report.comparisons[0].differences] == [None] * 2
    assert statuses(report) == ["no_estimate"]
    assert "by estimate" not in brief(report)


def evaluations(frame):
    table = fairsect.tabulate(frame, sensitive="g", prediction=list(frame.columns[1:]))
    settings = read_settings(table.design, meta=[LARGEST, TYPICAL]).for_table(table)
    return list(evaluations_of(table, settings))


def test_a_model_without_an_estimate_has_no_estimated_rank_and_no_rival_wins_by_default():
    first, *others = evaluations(sample(5, 8000, a=SPREAD, b=ISOLATED, c=(0, 1, 0, 1, 0.5, 0.5)))
    scores = tuple(replace(score, estimate=None) for score in first.result.scores)
    first = replace(first, result=replace(first.result, scores=scores))
    largest, _ = rankings_of([first, *others])
    assert largest.ranks == {"a": 1, "b": 2, "c": 3}
    assert largest.estimated_ranks == {"a": None, "b": 1, "c": 2}
    assert estimated_winners(largest, "abc") == []


@pytest.mark.parametrize(
    ("estimates", "status"),
    [
        ([[0.2, 0.3], [0.09, 0.05]], "persists"),
        ([[0.2, 0.3], [0.04, 0.05]], "vanishes"),
        ([[0.2, 0.3], [0.05, 0.05]], "vanishes"),
        ([[0.2, 0.3], [0.09, np.nan]], "no_estimate"),
        # The estimates favour the second model, and the first leads only where it has none.
        ([[np.nan, 0.3], [0.09, 0.05]], "no_estimate"),
        # The first model's only lead is gone, whatever the other estimate would be.
        ([[0.3, 0.2], [np.nan, 0.05]], "vanishes"),
    ],
)
def test_the_status_of_a_reversal_that_is_not_significant(estimates, status):
    compared = evaluations(sample(6, 8000, a=SPREAD, b=ISOLATED))
    scores = np.array([[0.2, 0.4], [0.099, 0.047]])
    [reversal] = reversals_of(compared, scores, np.array(estimates), (), ())
    assert reversal.status == status


def test_a_true_reversal_is_real_with_enough_people():
    for seed in range(5):
        report = audited(sample(seed, 8000, spread=SPREAD, isolated=ISOLATED))
        [reversal] = report.comparisons[0].reversals
        assert reversal.status == "real"
        assert (reversal.first.real_under, reversal.second.real_under) == ((LARGEST,), (TYPICAL,))
    assert STATUS_WORDS["real"].after_one in brief(report)
    for words in (in_full(report), words_of(report.to_html())):
        assert STATUS_WORDS["real"].title in words
        assert in_order(words, "evidence", "spread", LARGEST, "isolated", TYPICAL)


@pytest.mark.parametrize(
    ("people", "rival"),
    [
        pytest.param(480, SPREAD, id="the same true rates"),
        # One order is true, so a single false lead in the largest gap would make a reversal.
        pytest.param(4800, (0.4, 0.6, 0.6, 0.6, 0.6, 0.6), id="a tie in the largest gap"),
    ],
)
def test_a_reversal_that_is_not_true_is_seldom_called_real(people, rival):
    counts, repeats = Counter(), 60
    for seed in range(repeats):
        counts.update(statuses(audited(sample(seed, people, a=SPREAD, b=rival))))
    assert counts.total() > 0.1 * repeats  # Calling every raw reversal real would fail.
    assert counts["real"] <= 0.05 * repeats


def test_a_real_reversal_allows_for_the_number_of_meta_metrics():
    """The leads are significant by themselves and among two meta-metrics, but not among twenty."""
    many = [LARGEST, TYPICAL, *(f"l{power}:one-vs-mean" for power in range(2, 20))]
    for seed in range(20):
        frame = sample(seed, 4000, a=SPREAD, b=ISOLATED)
        if statuses(audited(frame)) != ["real"]:
            continue
        report = audited(frame, meta=many)
        if statuses(report) != ["real"]:
            break
    else:
        pytest.fail("The number of meta-metrics never mattered.")
    assert {lead.fairer for lead in report.comparisons[0].clearly_fairer} == {"a", "b"}
    assert statuses(report) == ["persists"]
    assert "both directions" in brief(report)


def test_a_pair_without_the_baseline_is_said_to_be_untested():
    report = audited(sample(7, 8000, old=(0, 1) * 3, a=SPREAD, b=ISOLATED), baseline="old")
    assert statuses(report) == ["persists"]
    assert in_order(brief(report), "Only", "baseline", "tested")


def test_a_model_with_missing_decisions_has_no_real_reversal():
    frame = sample(8, 8000, a=SPREAD, b=ISOLATED)
    report = audited(frame.assign(b=frame.b.astype(float).mask(frame.index % 10 == 0)))
    assert (report.comparisons[0].incomplete, statuses(report)) == (("b",), ["persists"])


def test_the_text_says_where_the_estimates_overlook_a_clear_difference():
    report = audited(sample(9, 8000, a=SPREAD, b=ISOLATED))
    assert "separate estimates" not in brief(report)
    largest, typical = report.rankings
    swapped = replace(largest, estimated_ranks={"a": 2, "b": 1})
    report = replace(report, rankings=(swapped, typical))
    for words in (brief(report), in_full(report)):
        assert in_order(words, LARGEST, "a scores clearly better than b", "separate estimates")


def test_like_for_like_results_are_ranked_by_their_estimates():
    frame = sample(10, 16_000, a=SPREAD, b=ISOLATED).assign(job=lambda rows: rows.index % 2)
    report = audited(frame, control="job")
    largest, typical = report.pooled_rankings
    assert largest.estimated_ranks == largest.ranks == {"a": 1, "b": 2}
    assert typical.estimated_ranks == typical.ranks == {"a": 2, "b": 1}
    [comparison] = report.pooled_comparisons
    assert comparison.differences[0].estimate == pytest.approx(0.4 - 0.2, abs=0.05)
    assert [reversal.status for reversal in comparison.reversals] == ["real"]
    words = in_full(report).partition("ranked like for like")[2]
    assert in_order(words, "By estimate", "a", "b")
    assert STATUS_WORDS["real"].title in words


def test_like_for_like_rankings_survive_withholding_the_strata():
    frame = sample(11, 4800, a=SPREAD, b=ISOLATED).assign(job=lambda rows: rows.index % 100)
    report = audited(frame, control="job", hide_below=20)
    assert (report.withheld.pooled_only, report.rankings) == (True, ())
    assert report.pooled_rankings[1].estimated_ranks == {"a": 2, "b": 1}
    assert "ranked like for like" in in_full(report)

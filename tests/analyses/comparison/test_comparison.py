import numpy as np
import pandas as pd
import pytest
from media import in_full, in_order, words_of
from model_answers import choice
from samples import GAP, random_rows
from scipy import stats

import fairsect
from fairsect.analyses.comparison.choice import ChoiceKind

ISOLATED, BLOCKS, EVEN = (0.1, 0.9, 0.9, 0.9), (0.1, 0.1, 0.9, 0.9), (0.5, 0.5, 0.5, 0.52)
METAS = ["max:one-vs-mean", "mean:one-vs-mean", GAP]


def decisions(sizes=(1000,) * 4, **models):
    """Everyone is labelled positive, and each model selects the first of each subgroup."""
    columns = {
        name: np.concatenate(
            [np.arange(n) < round(n * rate) for n, rate in zip(sizes, rates, strict=True)]
        )
        for name, rates in models.items()
    }
    return pd.DataFrame({"g": np.repeat(list("abcd")[: len(sizes)], sizes), "y": 1, **columns})


def compared(frame, **options):
    options = {"meta": METAS, "metric": "tpr", "prediction": list(frame.columns[2:])} | options
    report = fairsect.audit(frame, sensitive="g", label="y", **options)
    return report, report.comparisons[0]


def test_a_disagreement():
    report, found = compared(decisions(lone=ISOLATED, split=BLOCKS))
    assert found.accuracy == pytest.approx({"lone": 0.7, "split": 0.5})
    assert list(found.winners.values()) == [("split",), ("lone",), ("lone", "split")]
    assert found.unbeaten == ()
    [reversal] = found.reversals
    assert (reversal.first.model, reversal.first.metas) == ("lone", ("mean:one-vs-mean",))
    assert (reversal.second.model, reversal.second.because_of) == ("split", ({"g": "a"},))
    assert list(found.kendall_tau["max:one-vs-mean"].values()) == [1, -1, None]
    words = in_full(report)
    # The largest gap is smaller under split only because b loses.
    assert choice(report) == (ChoiceKind.ONE_BEST, ["lone"])
    assert in_order(words, "meta-metrics", "disagree")
    assert in_order(words, "split", "better", "max:one-vs-mean", "lone", "a")


def test_the_subgroups_behind_a_reversal_are_not_said_to_hold_most_of_the_gap():
    """Under `split`, 20 subgroups are equally far from the mean, so any three hold 15% of it."""
    rates = {"lone": [0.1] + [0.5] * 19, "split": [0.3, 0.7] * 10}
    columns = {name: (np.arange(100) < 100 * np.c_[rates[name]]).ravel() for name in rates}
    frame = pd.DataFrame({"g": np.repeat(np.arange(20), 100), "y": 1, **columns})
    report, comparison = compared(frame, uncertainty="none")
    [reversal] = comparison.reversals
    assert (reversal.first.model, len(reversal.first.because_of)) == ("lone", 3)
    assert in_order(in_full(report), "lone scores better", "split's", "largest for")
    assert "most of" not in in_full(report)


def test_a_constant_model_is_not_said_always_to_rank_first():
    """Selecting everyone is right for all of a and half of b, so its accuracy is uneven."""
    frame = pd.DataFrame({"g": list("aabb"), "y": [1, 1, 1, 0], "all": 1, "right": [1, 1, 1, 0]})
    report, comparison = compared(frame, metric="accuracy", uncertainty="none")
    assert (comparison.constant, comparison.unbeaten) == (("all",), ("right",))
    assert "same decision can rank first" in words_of(report.to_html())


def test_an_agreement():
    report, found = compared(decisions(lone=ISOLATED, even=EVEN, split=BLOCKS))
    assert found.unbeaten == ("even",)
    assert [shares["even"] for shares in found.share_first.values()] == [1, 1, 1]
    assert {(each.fairer, each.than) for each in found.clearly_fairer if each.meta == GAP} == {
        ("even", "lone"),
        ("even", "split"),
    }
    assert in_order(in_full(report), "meta-metrics", "agree", "even", "first")


def test_clearly_fairer_needs_the_intervals_at_half_the_level():
    """At 95% the exact intervals just miss each other, and at 97.5% they meet."""

    def gap_bounds(k, error):
        (low, high), (other_low, other_high) = (
            stats.binomtest(x, 1000).proportion_ci(1 - error / 3) for x in (k, 500)
        )
        return low - other_high, high - other_low

    k = next(k for k in range(600, 900) if gap_bounds(k, 0.05)[0] > gap_bounds(550, 0.05)[1])
    assert gap_bounds(k, 0.025)[0] < gap_bounds(550, 0.025)[1]
    frame = decisions((1000, 1000), near=(0.55, 0.5), far=(k / 1000, 0.5))
    report, found = compared(frame, meta=GAP, uncertainty="exact")
    assert found.clearly_fairer == ()
    assert "clearly fairer than" not in in_full(report)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", ["selection_rate", "fpr", "accuracy", "ppv"])
def test_first_places_match_a_bootstrap_of_the_rows(metric, weight):
    frame = random_rows(0, 600).assign(q=lambda f: (f.s > 0.45) * 1)
    frame["p"] = np.where(frame.index % 4, frame.q, frame.p)
    report = fairsect.audit(
        frame,
        sensitive="sex",
        label="y",
        prediction=["p", "q"],
        metric=metric,
        meta=GAP,
        weight=weight,
    )
    rng, w = np.random.default_rng(0), frame.w if weight else 1
    times = np.zeros((2000, len(frame)))
    for own in frame.groupby(["sex", "y"]).indices.values():
        times[:, own] = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), 2000)

    def gaps(p):
        y = frame.y
        hit, among = {
            "selection_rate": (p, 1),
            "fpr": (p, 1 - y),
            "accuracy": (p == y, 1),
            "ppv": (y, p),
        }[metric]
        women, men = (
            (times @ (w * among * hit * own)) / (times @ (w * among * own))
            for own in (frame.sex == "F", frame.sex == "M")
        )
        return np.abs(women - men)

    expected = np.mean(gaps(frame.p) < gaps(frame.q))
    assert report.comparisons[0].share_first[GAP]["p"] == pytest.approx(expected, abs=0.06)


def test_the_same_rows_are_resampled_for_every_model():
    """Resampled apart, the copy would beat its twin half of the time. Together they always tie."""
    frame = decisions(first=BLOCKS, twin=BLOCKS, worse=(0.099, 0.099, 0.9, 0.9))
    shares = compared(frame, meta=GAP)[1].share_first[GAP]
    assert shares["first"] == shares["twin"] > shares["worse"]


def test_shards_and_classes_keep_their_joint_decisions():
    frame = random_rows(1).assign(q=lambda f: f.n % 3, y=lambda f: f.y + f.p)
    options = {
        "sensitive": ["sex", "race"],
        "label": "y",
        "prediction": ["q", "y"],
        "multiclass": True,
    }
    shards = [fairsect.tabulate(part, **options) for _, part in frame.groupby("q")]
    asked = {"sensitive": "sex", "metric": ["selection_rate", "tpr", "accuracy"]}
    whole, summed = fairsect.audit(frame, **options | asked), fairsect.audit(sum(shards), **asked)
    assert summed.comparisons == whole.comparisons
    assert whole.comparisons[-1].accuracy == {
        "q": pytest.approx((frame.q == frame.y).mean()),
        "y": 1,
    }
    assert whole.comparisons[-1].share_first[GAP]["y"] > 0.95


def test_the_winner_can_change_with_min_size():
    frame = decisions((1000, 1000, 4), steady=(0.5, 0.6, 0.5), unlucky=(0.5, 0.52, 0))
    report, found = compared(frame, meta=GAP)
    [other] = found.by_min_size
    assert (found.winners[GAP], other.min_size, other.winners[GAP]) == (
        ("steady",),
        10,
        ("unlucky",),
    )
    assert in_order(in_full(report), "10 or more", "changes", "winner")


def test_past_eight_models_it_says_why_it_does_not_resample():
    report, found = compared(
        decisions(**{f"m{i}": (0.5, 0.5, 0.5, i / 10) for i in range(9)}), meta=None
    )
    assert (found.share_first, found.unbeaten) == ({}, ("m5",))
    assert "at most 8 models" in found.share_first_undefined
    assert max(map(len, str(report).splitlines())) <= 80


def test_undefined_scores_have_no_winner():
    report, found = compared(decisions(lone=ISOLATED, split=BLOCKS), metric="fpr")
    assert (found.unbeaten, found.reversals, found.share_first) == ((), (), {})
    assert choice(report) == (ChoiceKind.NOTHING_TO_RANK, [])


def test_one_scored_model_is_no_winner():
    report, found = compared(decisions(lone=ISOLATED, never=(0, 0, 0, 0)), metric="ppv")
    assert found.unscored == ("never",)
    assert choice(report) == (ChoiceKind.NOTHING_TO_RANK, [])
    assert in_order(in_full(report), "No score", "never")


def test_a_constant_winner_is_called_out():
    report, found = compared(decisions(lone=ISOLATED, never=(0, 0, 0, 0)))
    assert found.constant == found.unbeaten == ("never",)
    assert choice(report) == (ChoiceKind.ONLY_ONE_DECIDES, ["lone"])
    assert in_order(in_full(report), "never", "wins", "same decision")


def test_the_adult_demo_has_several_winners(run):
    report = run("demo adult --json -").json
    assert report["people"]["used"] == 16_281
    sole_winners = {
        first[0] for first in report["comparisons"][0]["winners"].values() if len(first) == 1
    }
    assert len(sole_winners) >= 2
    assert "the meta-metrics disagree" in run("demo adult --all").words


def test_a_stratum_without_the_reference_has_no_winner():
    rows = [
        (job, g, p, 1 - p)
        for job, gs in (("x", "abc"), ("y", "bc"))
        for g in gs
        for p in (0, 1, 1, g == "b")
    ]
    data = dict(zip(("job", "g", "old", "new"), np.array(rows, object).T.tolist(), strict=True))
    report = fairsect.audit(
        data,
        sensitive="g",
        control="job",
        prediction=["old", "new"],
        meta="max:one-vs-reference",
        reference={"g": "a"},
    )
    assert [each.unscored for each in report.comparisons] == [(), ("old", "new")]

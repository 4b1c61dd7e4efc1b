"""A share selected is cut at an exact quantile of all the data."""

import io
import math
import sys

import numpy as np
import pandas as pd
import pytest
from notes import mentions
from samples import GAP, by_key, random_rows

import fairsect
from fairsect import FairsectError
from fairsect.sources import score_cuts

COLUMNS = {"sensitive": "sex", "score": "s"}
QUICK = COLUMNS | {"meta": GAP, "uncertainty": "none", "subsets": "none"}


def by_trying_all(scores, weights, share):
    """Of the cuts that part the scores, the nearest to the share. A draw selects more."""
    scores, weights = np.asarray(scores, float), np.asarray(weights, float)
    levels = np.unique(scores[weights > 0])
    shares = {c: weights[scores >= c].sum() / weights.sum() for c in levels[len(levels) > 1 :]}
    cutoff = min(shares, key=lambda c: round(abs(shares[c] - share), 12))
    return np.clip(cutoff, -sys.float_info.max, sys.float_info.max), shares[cutoff]


def cuts(data, **options):
    return [(c.cutoff, c.share) for c in fairsect.audit(data, **QUICK | options).cutoffs]


RNG = np.random.default_rng(0)
SCORES = {
    "logits": RNG.normal(size=400),
    "deciles": RNG.integers(1, 11, 400),
    "crowded": 1 - RNG.random(400) * 1e-13,
    "any size": RNG.choice([-1, 1], 400) * 10.0 ** RNG.uniform(-320, 308, 400),
    "infinite": RNG.choice([-math.inf, -sys.float_info.max, 0, 5e-324, 3, math.inf], 400),
    "neighbours in single precision": 1 + np.arange(400, dtype=np.float32) * np.float32(2**-23),
    "mostly 0": np.where(RNG.random(400) < 0.9, 0, RNG.random(400)),
    "constant": np.full(400, 7.0),
}


@pytest.mark.parametrize("kind", SCORES)
def test_the_cut_is_the_nearest_of_all(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(score_cuts, "SPLIT_INTO", 16)  # So that intervals are split repeatedly.
    frame, shares = random_rows(1, 400).assign(s=SCORES[kind]), [0.001, 0.3, 0.5, 0.999]
    frame.to_parquet(path := tmp_path / "rows.parquet")
    for data, options, weights in (
        (path, {}, np.ones(400)),
        (frame, {"count": "n", "weight": "w"}, frame.n * frame.w),
    ):
        expected = [by_trying_all(frame.s, weights, share) for share in shares]
        found = cuts(data, select=shares, **options)
        assert [cutoff for cutoff, _ in found] == [cutoff for cutoff, _ in expected]
        assert [share for _, share in found] == pytest.approx([share for _, share in expected])


def test_over_files_frames_and_a_pipe_after_where(run, write, monkeypatch):
    frame = random_rows(2).sort_values("s")
    frame.loc[frame.index[::9], "s"] = None
    kept = frame[(frame.race != "C") & frame.s.notna()]
    cutoff, share = by_trying_all(kept.s, kept.n, 0.25)
    parts = [frame[start : start + 75] for start in range(0, 300, 75)]
    options = {"select": 0.25, "count": "n", "where": "race!=C"}
    assert cuts(parts, **options) == [(cutoff, pytest.approx(share))]
    paths = [write(part.to_csv(index=False), f"{n}.csv") for n, part in enumerate(parts[1:])]
    piped = io.TextIOWrapper(io.BytesIO(parts[0].to_csv(index=False).encode()))
    monkeypatch.setattr(sys, "stdin", piped)
    flags = "--sensitive sex --score s --select 0.25 --count n --where race!=C --json -"
    report = run("search -", paths, flags).json
    assert report["cutoffs"] == [
        {"model": "s:top25%", "cutoff": cutoff, "share": pytest.approx(share)}
    ]
    assert mentions(report["notes"], "'s:top25%'", cutoff, f"{100 * share:.4g}%")


def test_scores_on_two_scales_meet_beside_thresholds_and_clusters():
    frame = random_rows(3).assign(s=np.arange(300.0) / 300, id=np.arange(300) // 2)
    frame["credit"] = 850 - np.arange(300)
    options = {"score": ["s", "credit"], "select": 0.3, "threshold": [0.9, 0.1], "cluster": "id"}
    results = {r.model: r for r in fairsect.audit(frame, **QUICK | options).results}
    for model, selected in {
        "s:top30%": frame.s >= 0.7,
        "credit:top30%": frame.credit > 760,
        "s>=0.9": frame.s >= 0.9,
        "s>=0.1": frame.s >= 0.1,
    }.items():
        assert by_key(results[model]) == pytest.approx(selected.groupby(frame.sex).mean().to_dict())


def test_a_rule_names_the_models():
    frame = pd.DataFrame({"sex": ["F", "M"] * 500, "old": np.arange(1000)})
    frame["new"] = frame.old + 1000 * (frame.sex == "M")
    rule = {"metric": "selection_rate", "meta": GAP, "worse_by_at_most": 0.1, "rationale": "Why."}
    rule |= {"baseline": "old:top20%", "model": "new:top20%"}
    policy = {"sensitive": "sex", "score": ["old", "new"], "select": 0.2, "rule": [rule]}
    [case] = fairsect.check(frame, policy).rules[0].cases
    assert (case.verdict, case.value) == ("fail", pytest.approx(0.4))


def test_tables_add_only_at_one_cutoff(tmp_path):
    low, high = ({"sex": list("FMFM"), "s": [start, 2, 3, start + 4]} for start in (0, 1))
    first, second = (fairsect.tabulate(rows, **COLUMNS, select=0.25) for rows in (low, high))
    fairsect.save_table(first, tmp_path / "first.json")
    assert cuts([fairsect.load_table(tmp_path / "first.json"), first]) == [(4, 0.25)]
    with pytest.raises(FairsectError, match="cut at 4 in one and at 5 in another"):
        first + second


@pytest.mark.parametrize(
    ("cells", "flags", "problem"),
    [
        ("1\nM,2", "--select 30", "--select cannot be 30.0."),
        ("1\nM,2", "--select 0.3 --soft", "--select and --soft read a score in two"),
        ("\nM,", "--select 0.3", "nobody has a score in column 's'"),
        ("high\nM,low", "--select 0.3", "not a number, such as 'high'"),
        ("1\nM,2,3\nM,4", "--select 0.3", "line 3 of"),
        ("1\nM,2", "--select 0.3 --where s>5", "keeps none of 2 rows"),
    ],
)
def test_refusals(run, write, cells, flags, problem):
    done = run("audit", write(f"sex,s\nF,{cells}\n"), "--sensitive sex --score s", flags)
    assert (done.status, problem in done.err) == (2, True), done.err


def test_scores_that_all_have_a_weight_of_zero_are_not_called_missing():
    rows = {"g": ["F", "M", "M"], "s": [0.2, 0.7, None], "w": [0, 0, 1]}
    with pytest.raises(fairsect.FairsectError, match="nobody with a weight above 0"):
        fairsect.tabulate(rows, sensitive="g", score="s", select=0.3, weight="w")

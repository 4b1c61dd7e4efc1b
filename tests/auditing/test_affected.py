"""Harm counted in people."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from samples import GAP, WORKED_KEYS, counts
from scipy.stats import binomtest

import fairsect
from fairsect.cli.demo import DATA

OPTIONS = {"sensitive": ["sex", "race"], "prediction": "p", "count": "n", "meta": GAP}


def result_of(frame, **options):
    return fairsect.audit(frame, **OPTIONS | {"subsets": "none"} | options).results[0]


def test_compas_wrongly_flags_224_more_black_defendants():
    report = fairsect.audit(
        DATA / "compas.csv",
        sensitive=["sex", "race", "age_cat"],
        count="people",
        label="two_year_recid",
        score="decile_score",
        threshold=5,
        adverse=True,
        metric="fpr",
        meta=GAP,
        subsets="none",
    )
    found = report.to_dict()["results"][0]["most_affected"]
    # ProPublica's tables: 805 of 1,795 Black defendants, and 1,282 of all 3,963.
    assert (found["key"], found["clear"]) == ({"race": "African-American"}, True)
    assert (found["numerator"], found["people"]) == (805, 1795)
    assert found["excess"] == pytest.approx(805 - 1795 * 1282 / 3963)
    assert found["interval"] == pytest.approx(binomtest(805, 1795).proportion_ci())
    assert report.results[0].hidden_intersection is None


@pytest.mark.parametrize("seed", range(6))
def test_it_is_the_largest_excess_of_any_group(seed):
    rng, names = np.random.default_rng(seed), ["a", "b", "c"]
    keys = list(product("xy", "xyz", "xy"))
    sizes = rng.integers(2000, 9000, len(keys))
    frame = counts(keys, rng.binomial(sizes, rng.uniform(0.2, 0.7, len(keys))), sizes, names)
    rate, sign = np.average(frame.p, weights=frame.n), 1 if seed % 2 else -1
    frame["excess"] = sign * frame.n * (frame.p - rate)
    excess = {
        tuple(zip(fixed, values, strict=True)): rows.excess.sum()
        for size in (1, 2, 3)
        for fixed in combinations(names, size)
        for values, rows in frame.groupby(list(fixed))
    }
    found = result_of(frame, sensitive=names, adverse=sign > 0).most_affected
    assert tuple(found.key.items()) == max(excess, key=excess.get)
    assert found.excess == pytest.approx(max(excess.values()))


def test_a_clear_gap_comes_before_a_larger_excess_that_could_be_chance():
    frame = counts("abc", [49_900, 50_150, 0], [100_000, 100_000, 40], "g")
    found = result_of(frame, sensitive="g").most_affected
    assert (found.key, found.clear) == ({"g": "c"}, True)


def test_a_fair_model_seldom_has_a_clear_one():
    rng, keys = np.random.default_rng(0), list(product(map(str, range(600)), "FM", "ABC"))
    sizes = np.tile([300, 60, 12, 280, 50, 8], 600)
    frame = counts(keys, rng.binomial(sizes, 0.3), sizes, ["run", "sex", "race"])
    report = fairsect.audit(frame, **OPTIONS, control="run", subsets="none", uncertainty="none")
    alarms = sum(result.most_affected.clear for result in report.results)
    assert binomtest(alarms, 600, 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("selected", "sizes", "is_hidden"),
    [
        ([600, 200, 200, 600], [1000] * 4, True),  # Each attribute alone is at 40%.
        ([4000, 10, 4000, 4000], [10_000, 100, 10_000, 10_000], True),
        ([400, 200, 600, 400], [1000] * 4, False),  # The two attributes' gaps add up.
        ([400, 400, 400, 400], [1000] * 4, False),
    ],
)
def test_an_intersection_that_its_attributes_hide(selected, sizes, is_hidden):
    hidden = result_of(counts(WORKED_KEYS, selected, sizes)).hidden_intersection
    assert bool(hidden) == is_hidden
    if hidden:
        assert hidden.group.key == {"sex": "F", "race": "B"}
        assert [(group.key, group.value) for group in hidden.alone] == [
            ({"sex": "F"}, pytest.approx(sum(selected[:2]) / sum(sizes[:2]))),
            ({"race": "B"}, pytest.approx(sum(selected[1::2]) / sum(sizes[1::2]))),
        ]


def test_a_small_group_gives_way_to_one_that_may_be_shown():
    frame = counts(WORKED_KEYS, [900, 0, 900, 890], [1000, 19, 1000, 1000])
    whole, withheld = (result_of(frame, hide_below=below) for below in (0, 20))
    assert whole.hidden_intersection.group.key == {"sex": "F", "race": "B"}
    assert withheld.hidden_intersection is None
    assert (whole.most_affected.people, withheld.most_affected.people) == (19, 1000)


def test_weights_are_scaled_to_people_and_clusters_count_rows():
    frame = counts("ab", [200, 600], [1000] * 2, "g")
    assert result_of(frame.assign(w=7.5), sensitive="g", weight="w").most_affected.excess == 200
    rows = frame.loc[frame.index.repeat(frame.n)].assign(person=np.arange(2000) // 4)
    found = result_of(rows, sensitive="g", count=None, cluster="person").most_affected
    assert (found.excess, found.people, found.rows) == (200, 250, 1000)


def test_like_for_like_it_rests_on_the_adjusted_rate():
    keys = list(product("12", "FM"))
    frame = counts(keys, [360, 50, 70, 720], [900, 100, 100, 900], ["job", "sex"])
    [pooled] = fairsect.audit(frame, **OPTIONS | {"sensitive": "sex"}, control="job").pooled
    # Women are 10 points behind in each job, and so 5 behind the average.
    assert (pooled.most_affected.key, pooled.most_affected.excess) == ({"sex": "F"}, 50)


@pytest.mark.parametrize("metric", ["ppv", "mean=y"])
def test_there_is_none_without_a_worse_side_or_a_count(metric):
    frame = pd.concat([counts("ab", [20, 60], [100] * 2, "g").assign(y=y) for y in (0, 1)])
    assert result_of(frame, sensitive="g", label="y", metric=metric).most_affected is None

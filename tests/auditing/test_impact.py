"""The 80% rule, against SciPy and a pair-by-pair second implementation."""

import math

import numpy as np
import pandas as pd
import pytest
from samples import audit, by_key, counts, result
from scipy import optimize, stats

from fairsect._core.reasons import Why
from fairsect.inference import counts as ratios
from fairsect.inference.counts import fisher_p_values


def table(tallies, attributes=("g",)):
    keys = [key if isinstance(key, tuple) else (key,) for key in tallies]
    return counts(keys, *zip(*tallies.values(), strict=True), attributes)


def report(frame, **options):
    return audit(frame, **{"label": None, "count": "n", "uncertainty": "auto"} | options)


def audited(tallies, **options):
    """`tallies` gives each subgroup's (selected, people)."""
    return result(report(table(tallies), **options))


def subgroup(found, value):
    return found.subgroup({"g": value})


def exact(k, n, error):
    """Clopper and Pearson's interval, with this error at each end."""
    return stats.binomtest(k, n).proportion_ci(1 - 2 * error)


def mover(own, other, error, side):
    """The θ at which MOVER's lower (−1) or upper (1) end for p − θq is 0."""
    p, q = own[0] / own[1], other[0] / other[1]
    margin, other_margin = exact(*own, error)[side > 0] - p, exact(*other, error)[side < 0] - q

    def end(theta):
        return p - theta * q + side * math.hypot(margin, theta * other_margin)

    return math.inf if end(1e9) > 0 else optimize.brentq(end, 0, 1e9, maxiter=500)


class TestTheReference:
    def test_is_never_an_unknown_value(self):
        found = audited({"M": (5000, 10_000), "F": (4900, 10_000), None: (3500, 5000)})
        assert (found.impact_reference.key, found.impact_reference.chosen) == (
            {"g": "M"},
            "highest",
        )
        assert by_key(found, "impact_ratio") == pytest.approx({"M": 1, "F": 0.98, None: 1.4})
        assert set(by_key(found, "four_fifths").values()) == {"met"}

    @pytest.mark.parametrize("word", ["NA", "na", "N/A", "NULL", "NaN", ".", "#n/a", "<NA>", "-"])
    def test_is_never_a_programs_word_for_missing(self, word):
        found = audited({"A": (500, 1000), "B": (500, 1000), word: (90, 100)})
        assert by_key(found, "impact_ratio") == pytest.approx({"A": 1, "B": 1, word: 1.8})
        assert set(by_key(found, "four_fifths").values()) == {"met"}

    def test_may_be_the_code_na_once_that_is_named(self):
        regions = {"EU": (500, 1000), "NA": (900, 1000)}
        for options in ({"reference": "g=NA"}, {"map": "g:NA=North America"}):
            assert subgroup(audited(regions, **options), "EU").four_fifths == "breach"

    def test_an_unknown_value_is_still_judged(self):
        unknown = subgroup(audited({"M": (500, 1000), None: (200, 1000)}), None)
        assert (unknown.four_fifths, unknown.adverse_impact) == ("breach", True)

    def test_no_value_of_it_is_unknown(self):
        frame = table({("F", None): (9, 10), ("M", None): (2, 10)}, ("g", "h"))
        found = result(report(frame, sensitive=["g", "h"]))
        assert Why.ALL_UNKNOWN.explains(found.impact_reference.undefined)
        assert found.subsets[0].impact_reference.key == {"g": "F"}

    def test_is_not_one_lucky_person(self):
        found = audited({"M": (500, 1000), "F": (490, 1000), "X": (1, 1)})
        assert by_key(found, "impact_ratio") == pytest.approx({"M": 1, "F": 0.98, "X": 2})
        assert not any(by_key(found, "below_four_fifths").values())
        assert by_key(found, "four_fifths") == {"M": "met", "F": "met", "X": "inconclusive"}

    @pytest.mark.parametrize(
        ("sizes", "chosen"),
        [
            ((100, 100, 30), "c"),
            ((100, 100, 29), "b"),
            ((2450, 2450, 100), "c"),
            ((2450, 2451, 100), "b"),
            ((10**5, 10**5, 500), "c"),
            ((10**5, 10**5, 499), "b"),
            # With fewer than two that qualify, the 2% goes, and then the 30 people.
            ((10**4, 30, 29), "b"),
            ((10**4, 20, 10), "c"),
        ],
    )
    def test_size_decides_who_may_be_it(self, sizes, chosen):
        tallies = zip("abc", (0.3, 0.5, 0.9), sizes, strict=True)
        found = audited({g: (round(p * n), n) for g, p, n in tallies}, uncertainty="none")
        assert found.impact_reference.key == {"g": chosen}

    def test_a_named_one_is_the_divisor(self):
        tallies = {"a": (400, 1000), "b": (800, 1000), "c": (240, 1000)}
        found = audited(tallies, reference="g=a")
        assert (found.impact_reference.key, found.impact_reference.chosen) == ({"g": "a"}, "named")
        assert by_key(found, "impact_ratio") == pytest.approx({"a": 1, "b": 2, "c": 0.6})
        assert by_key(found, "four_fifths") == {"a": "met", "b": "met", "c": "breach"}
        assert by_key(found, "shortfall") == {"a": 0, "b": 0, "c": 160}
        assert (subgroup(found, "a").impact_interval, subgroup(found, "a").p_value) == (
            (1, 1),
            None,
        )
        assert subgroup(found, "b").impact_interval == pytest.approx(
            (
                mover(tallies["b"], tallies["a"], 0.05, -1),
                mover(tallies["b"], tallies["a"], 0.025 / 2, 1),
            )
        )

    def test_a_named_one_holds_in_the_subsets(self):
        tallies = {
            ("F", "A"): (1, 10),
            ("F", "B"): (3, 10),
            ("M", "A"): (5, 10),
            ("M", "B"): (9, 10),
        }
        options = {"sensitive": ["g", "h"], "reference": ["g=F", "h=A"]}
        by_g, by_h, _ = result(report(table(tallies, "gh"), **options)).subsets
        assert by_key(by_g, "impact_ratio") == pytest.approx({"F": 1, "M": 14 / 4})
        assert by_key(by_h, "impact_ratio") == pytest.approx({"A": 1, "B": 12 / 6})

    def test_a_named_one_is_never_replaced(self):
        tallies = {
            ("x", "a"): (0, 50),
            ("x", "b"): (9, 50),
            ("y", "b"): (5, 50),
            ("y", "c"): (9, 50),
        }
        x, y = report(table(tallies, "sg"), control="s", reference="g=a").results
        assert Why.NOBODY_FAVOURED.explains(x.impact_reference.undefined)
        assert "the reference subgroup" in x.impact_reference.undefined
        assert Why.NO_REFERENCE.explains(y.impact_reference.undefined)
        assert {s.impact_ratio for s in x.subgroups + y.subgroups} == {None}

    def test_min_size_keeps_a_subgroup_out(self):
        found = audited({"a": (50, 100), "b": (40, 100), "c": (39, 40)}, min_size=50)
        assert by_key(found, "impact_ratio") == pytest.approx({"a": 1, "b": 0.8, "c": None})


class TestVerdicts:
    def test_each_kind(self):
        found = audited(
            {g: (k, 10_000) for g, k in zip("abcd", (3000, 3990, 4900, 5000), strict=True)}
        )
        assert [s.four_fifths for s in found.subgroups] == ["breach", "inconclusive", "met", "met"]

    @pytest.mark.parametrize("adverse", [False, True])
    def test_adverse_impact_needs_less_than_a_breach(self, adverse):
        tallies = {"M": (32, 80), "F": (28, 40)} if adverse else {"M": (48, 80), "F": (12, 40)}
        women, men = audited(tallies, adverse=adverse).subgroups
        assert (women.impact_ratio, women.p_value) == pytest.approx((0.5, 0.0034), abs=5e-5)
        assert (women.adverse_impact, women.shortfall) == (True, 12)
        assert (men.adverse_impact, men.shortfall, men.four_fifths) == (False, 0, "met")

    def test_adverse_impact_needs_both_a_low_ratio_and_significance(self):
        found = audited({"a": (5000, 10_000), "b": (4500, 10_000), "c": (3, 10), "d": (35, 100)})
        assert subgroup(found, "b").p_value < 1e-9
        assert [s.adverse_impact for s in found.subgroups] == [False, False, False, True]

    def test_adverse_impact_allows_for_the_number_of_pairs(self):
        pair = {"a": (50, 100), "b": (34, 100)}
        assert subgroup(audited(pair), "b").adverse_impact
        assert not subgroup(audited(pair | {"c": (45, 100)}), "b").adverse_impact

    def test_a_breach_against_a_larger_subgroup_is_adverse_impact(self):
        found = audited({"a": (16, 30), "b": (350, 700), "c": (200, 700)})
        assert found.impact_reference.key == {"g": "a"}
        behind = subgroup(found, "c")
        assert (behind.four_fifths, behind.adverse_impact) == ("breach", True)

    def test_without_uncertainty_nothing_is_tested(self):
        women = subgroup(audited({"M": (48, 80), "F": (12, 40)}, uncertainty="none"), "F")
        assert (women.adverse_impact, women.p_value, women.shortfall) == (None, None, 12)

    def test_the_unit_of_the_weights_is_no_evidence(self):
        frame = pd.DataFrame({"g": [*"a" * 10, *"b" * 10], "p": [1] * 6 + [0] * 11 + [1] * 3})
        frame["w"] = np.tile([1000, 2000], 10)
        behind = subgroup(result(report(frame, count=None, weight="w")), "b")
        assert (behind.four_fifths, behind.adverse_impact) == ("inconclusive", False)
        assert behind.shortfall == pytest.approx(10 * (9 / 15 - 5 / 15))


class TestMissingDecisions:
    def audited(self, tallies, missing, **options):
        lost = pd.DataFrame({"g": list(missing), "p": np.nan, "n": list(missing.values())})
        return result(report(pd.concat([table(tallies), lost]), **options))

    @pytest.mark.parametrize("uncertainty", ["auto", "exact"])
    @pytest.mark.parametrize("adverse", [False, True])
    @pytest.mark.parametrize("loser", ["a", "b", "c"])
    def test_they_never_earn_met(self, loser, adverse, uncertainty):
        tallies = {"a": (5000, 10_000), "b": (5000, 10_000)}
        options = {"adverse": adverse, "uncertainty": uncertainty}
        found = self.audited(tallies, {loser: 5000}, **options)
        assert set(by_key(found, "four_fifths").values()) == {"inconclusive"}
        assert subgroup(found, "b").impact_ratio == 1

    def test_the_lower_end_is_that_of_the_worst_case(self):
        found = self.audited({"a": (500, 1000), "b": (490, 1000)}, {"a": 10, "b": 20})
        low = mover((490, 1020), (510, 1010), 0.05, -1)
        assert subgroup(found, "b").impact_interval[0] == pytest.approx(low)
        assert subgroup(found, "b").four_fifths == "met"

    def test_a_breach_rests_on_the_rows_that_were_seen(self):
        found = self.audited({"a": (500, 1000), "b": (200, 1000)}, {"b": 5000})
        assert subgroup(found, "b").four_fifths == "breach"

    def test_a_subgroup_that_is_too_small_even_with_them_takes_no_part(self):
        found = self.audited({"a": (500, 1000), "b": (490, 1000)}, {"c": 99}, min_size=100)
        assert by_key(found, "four_fifths") == {"a": "met", "b": "met"}

    def test_a_subset_is_not_cleared_while_a_subgroup_of_it_is_unseen(self):
        frame = table(dict.fromkeys(map(tuple, ("FA", "MA", "MB")), (500, 1000)), "gh")
        lost = pd.DataFrame({"g": ["F"], "h": "B", "p": np.nan, "n": 10})
        found = result(report(pd.concat([frame, lost]), sensitive=["g", "h"]))
        assert [subset.four_fifths for subset in found.subsets] == ["met", "met", "inconclusive"]


class TestIntervals:
    @pytest.mark.parametrize("seed", range(3))
    def test_they_are_movers_against_every_candidate(self, seed, monkeypatch):
        rng = np.random.default_rng(seed)
        sizes = [1, 8, *rng.integers(40, 200, 8).tolist()]
        tallies = {
            f"g{i}": (int(rng.binomial(n, 0.1 + 0.4 * seed)), n) for i, n in enumerate(sizes)
        }
        candidates, found = list(tallies)[2:], by_key(audited(tallies), "impact_interval")
        monkeypatch.setattr(ratios, "MAX_CONTENDERS", 1)
        merged = by_key(audited(tallies), "impact_interval")
        for g, own in tallies.items():
            expected = [
                min(1 if h == g else mover(own, tallies[h], error, side) for h in candidates)
                for error, side in ((0.05, -1), (0.05 / (8 * 9), 1))
            ]
            assert found[g] == pytest.approx(expected, abs=1e-9)
            assert merged[g][0] <= found[g][0] <= found[g][1] <= merged[g][1]

    def test_exact_ones_come_from_the_exact_bounds(self):
        low, high = exact(300, 1000, 0.025 / 3), exact(500, 1000, 0.025 / 3)
        behind, ahead = audited({"a": (300, 1000), "b": (500, 1000)}, uncertainty="exact").subgroups
        assert behind.impact_interval == pytest.approx((low[0] / high[1], low[1] / high[0]))
        assert ahead.impact_interval == (1, 1)


class TestFisher:
    @pytest.mark.parametrize("reference", [(1, 0), (0, 7), (5, 5), (48, 32), (3, 9000), (7e4, 9e4)])
    def test_against_scipy(self, reference):
        rng = np.random.default_rng(0)
        sizes = np.repeat([1, 2, 10, 80, 3000], 4)
        hits = rng.binomial(sizes, np.tile([0.001, 0.43, 0.5, 0.97], 5))
        tables = np.column_stack([hits, sizes - hits])
        found = fisher_p_values(tables.astype(float), np.array(reference, float))
        for p_values, side in zip(found, ("less", "two-sided"), strict=True):
            expected = [stats.fisher_exact([each, reference], side).pvalue for each in tables]
            assert p_values == pytest.approx(expected, rel=1e-6, abs=1e-250)

    def test_many_millions(self):
        own, reference = [9_992_000, 20_008_000], [10**7, 2 * 10**7]
        found = fisher_p_values(np.array([own], float), np.array(reference, float))
        lower = stats.hypergeom.cdf(own[0], 6 * 10**7, own[0] + reference[0], 3 * 10**7)
        assert np.ravel(found) == pytest.approx([lower, 2 * lower], rel=1e-3)

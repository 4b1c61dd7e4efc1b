"""Intervals, verdicts, counts of people and small-cell suppression for clustered rows."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import GAP
from scipy import stats
from statistical.coverage.clusters import PANEL, ClusterScenario, fair_coin, false_impact
from statistical.coverage.rates import replicate, subgroup_coverage

import fairsect
from fairsect._core.reasons import Why

COLUMNS = {"sensitive": ["sex", "race"], "prediction": "p"}
RULES = [
    {"metric": "selection_rate", "meta": GAP, "at_most": 0.2, "rationale": "Why."},
    {"metric": "selection_rate", "impact_at_least": 0.8, "rationale": "Why."},
]


def people(count=240):
    """One row each. Women of race B are selected less often."""
    rng, ids = np.random.default_rng(0), np.arange(count)
    frame = pd.DataFrame({"id": ids, "sex": ["F", "M"] * (count // 2)})
    frame["race"] = np.where(ids % 4 < 2, "A", "B")
    return frame.assign(p=(rng.random(count) < np.where(ids % 4 == 2, 0.2, 0.6)) * 1)


def repeated(frame, times):
    return frame.loc[frame.index.repeat(times)].reset_index(drop=True)


def test_copies_of_a_row_in_one_cluster_are_as_precise_as_that_row():
    once = fairsect.audit(people(), **COLUMNS, meta=GAP).results[0]
    report = fairsect.audit(repeated(people(), 7), **COLUMNS, meta=GAP, cluster="id")
    [copies] = report.results
    assert (report.cluster, report.rows.read, report.people.read) == ("id", 1680, 240)
    for one, seven in zip(once.subgroups, copies.subgroups, strict=True):
        assert (seven.value, seven.people, seven.rows) == (one.value, 60, 420)
        assert seven.interval == pytest.approx(one.interval, abs=0.002)
        assert (seven.four_fifths, seven.adverse_impact) == (one.four_fifths, one.adverse_impact)
    assert copies.scores[0].interval == pytest.approx(once.scores[0].interval, abs=0.03)


def uneven_rows():
    rng = np.random.default_rng(1)
    frame = repeated(people(), rng.integers(1, 9, 240))
    chance = rng.beta(0.5, 0.5, 240)[frame.id]
    return frame.assign(p=(rng.random(len(frame)) < chance) * 1, x=rng.normal(chance, 0.2))


def robust(frame, column):
    """The mean, and its cluster-robust standard error before any correction."""
    how = {"groups": frame.id, "use_correction": False}
    fit = sm.OLS(frame[column], np.ones(len(frame))).fit(cov_type="cluster", cov_kwds=how)
    sizes = frame.groupby("id").size()
    return fit.params.iloc[0], fit.bse.iloc[0], sizes.sum() ** 2 / (sizes**2).sum()


def test_a_mean_has_the_cluster_robust_standard_error():
    frame = uneven_rows()
    report = fairsect.audit(frame, sensitive="sex", metric="mean=x", meta=GAP, cluster="id")
    mean, error, kish = robust(frame[frame.sex == "F"], "x")
    expected = stats.t.interval(0.95, kish - 1, mean, error * np.sqrt(kish / (kish - 1)))
    assert report.results[0].subgroups[0].interval == pytest.approx(expected)


@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_a_rate_has_korn_and_graubards_interval(confidence):
    frame, alpha = uneven_rows().assign(site="a"), 1 - confidence
    options = {"sensitive": "site", "prediction": "p", "cluster": "id", "confidence": confidence}
    p, error, kish = robust(frame, "p")
    n = p * (1 - p) / error**2 * (kish - 1) / kish
    n *= (stats.norm.ppf(alpha / 2) / stats.t.ppf(alpha / 2, 239)) ** 2
    low = stats.beta.ppf(alpha / 2, p * n, n - p * n + 1)
    high = stats.beta.isf(alpha / 2, p * n + 1, n - p * n)
    [subgroup] = fairsect.audit(frame, **options).results[0].subgroups
    assert subgroup.interval == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize("chances", [(0.5, 0.5), (0.1, 0.9)])
def test_nineteen_clusters_neither_pass_nor_fail(chances):
    def rows(sites):
        cells = [(s, g, p) for s in range(sites) for g in (0, 1) for p in (0, 1)]
        frame = pd.DataFrame(cells, columns=["site", "sex", "p"])
        chance = np.array(chances)[frame.sex]
        return frame.assign(n=(1000 * np.where(frame.p, chance, 1 - chance) + frame.site).round())

    options = {"sensitive": "sex", "prediction": "p", "count": "n", "cluster": "site"}
    few, enough = (fairsect.check(rows(n), options | {"rule": RULES}) for n in (19, 20))
    assert [rule.verdict for rule in enough.rules] == ["pass" if chances[0] == 0.5 else "fail"] * 2
    too_few = Why.TOO_FEW_CLUSTERS(least=20)
    for rule in few.rules:
        assert (rule.verdict, rule.cases[0].interval) == ("inconclusive", None)
        assert too_few in rule.reason
    assert [subgroup.adverse_impact for subgroup in few.results[0].subgroups] == [None, None]
    search = fairsect.search(rows(19), **options)
    assert (search.groups, too_few in search.notes[-1]) == ((), True)
    answers = {"harm": "unequal-access", "pattern": "isolated", "gap": "absolute", "size": "equal"}
    advice = fairsect.advise(rows(19), **options, **answers, at_most=0.2)
    assert too_few in " ".join(str(advice).split())
    means = fairsect.audit(rows(19), **options, metric="mean=p").results[0]
    assert means.scores[0].interval_note == too_few


def test_one_person_with_many_rows_is_one_person():
    """This person's rows lie in six subgroups, and many of them lack a decision."""
    regular = pd.DataFrame({"id": -1, "sex": "X", "race": list("ABCDEF") * 50, "p": 1})
    regular.loc[:59, "p"] = None
    frame, options = pd.concat([people(), regular]), COLUMNS | {"cluster": "id"}
    [scored] = fairsect.audit(frame, **options, min_size=2).results
    assert [subgroup.key["sex"] for subgroup in scored.subgroups if subgroup.excluded] == ["X"] * 6

    report = fairsect.audit(frame, **options, hide_below=5).to_dict()
    [result] = report["results"]
    assert (report["people"]["read"], report["left_out"], result["left_out"]) == (241, [], [])
    for level in (result, result["subsets"][0]):
        assert {row["key"]["sex"] for row in level["subgroups"] if "withheld" in row} == {"X"}
    groups = [group["key"] for score in result["scores"] for group in score.get("groups", ())]
    assert {key.get("sex") for key in groups} == {"F", "M", None}


def test_the_search_counts_a_site_once_and_shows_what_all_sites_do():
    frame = people(2400).assign(site=np.arange(2400) // 96)
    [group, *_] = fairsect.search(frame, **COLUMNS, cluster="site", hide_below=5).groups
    assert (group.key, group.people, group.rows) == ({"sex": "F", "race": "B"}, 25, 600)


def test_left_out_rows_prevent_a_pass():
    frame = repeated(people(2400).assign(p=np.arange(2400) // 4 % 2), 3)
    policy = COLUMNS | {"cluster": "id", "rule": RULES}
    assert fairsect.check(frame, policy).verdict == "pass"
    lost = pd.DataFrame({"id": [0] * 900, "sex": "F", "race": "A", "p": np.nan})
    checked = fairsect.check(pd.concat([frame, lost]), policy)
    assert [rule.verdict for rule in checked.rules] == ["inconclusive"] * 2
    assert [(part.rows, part.people) for part in checked.left_out] == [(900, 1)]


def test_the_output_reports_rows_and_clusters(run, write):
    path = write(repeated(people(), 3).assign(q=lambda frame: 1 - frame.p).to_csv(index=False))
    command = "--sensitive sex --prediction p --prediction q --meta max:one-vs-all"
    assert run("audit", path, command).words.count("appears twice") == 1
    words = run("audit", path, command, "--cluster id --all").words
    assert re.search(r"\b720 rows\b[^.]*\b240 clusters by id\b", words)
    assert re.search(r"\b360 rows \(.*?\) in 120 clusters", words)
    assert "appears twice" not in words
    [comparison] = run("audit", path, command, "--cluster id --json -").json["comparisons"]
    assert comparison["share_first"] == {}
    assert comparison["share_first_undefined"] == Why.CLUSTERED_ROWS()


# A quick slice of the coverage suite. The tolerances allow for its few replications.
@pytest.mark.parametrize(
    "scenario",
    [
        ClusterScenario(4, "50", "fair", "five rows"),
        ClusterScenario(4, "50", "fair", "uneven"),
        ClusterScenario(4, "200", "fair", "leaning sites"),
    ],
    ids=lambda scenario: scenario.kind,
)
def test_coverage_and_false_alarms(scenario):
    shares = replicate(scenario, 70, PANEL[3:6])
    assert min(value for (what, _), value in shares.items() if what == "auto covers") >= 0.93
    assert max(value for (what, _), value in shares.items() if what == "alarm") <= 0.1
    assert subgroup_coverage(scenario, 200) >= 0.93
    assert false_impact(scenario, 50) <= 0.07


@pytest.mark.parametrize("heavy", [{"cluster": "id", "count": "n"}, {"weight": "n"}], ids=str)
def test_a_mean_has_few_false_alarms_where_heavy_people_have_rare_values(heavy):
    """A fifth count ten times and have a cost 6% of the time. Each stratum is a fair sample."""
    rng, samples, size = np.random.default_rng(0), 60, 1200
    ids = np.arange(samples * size)
    is_heavy = rng.random(len(ids)) < 0.2
    cost = rng.random(len(ids)) < np.where(is_heavy, 0.06, 0.01)
    frame = pd.DataFrame({"id": ids, "sample": ids // size, "g": ids % 6, "cost": cost * 100.0})
    frame["n"] = np.where(is_heavy, 10, 1)
    options = {"sensitive": "g", "control": "sample", "categorical": "sample", "meta": GAP}
    report = fairsect.audit(frame, **options, metric="mean=cost", **heavy)
    assert np.mean([result.conclusion == "gap" for result in report.results]) <= 0.07
    frame.loc[frame.g == 0, "cost"] += 20
    report = fairsect.audit(frame[: 10 * size], **options, metric="mean=cost", **heavy)
    assert np.mean([result.conclusion == "gap" for result in report.results]) >= 0.8


def test_a_fair_coin_is_not_called_unfair():
    assert fair_coin(12, None) >= 0.75
    assert fair_coin(12, "customer") <= 1 / 12

import pytest
from gate_cases import codes
from media import in_order
from samples import GAP, counts, random_rows, rows

import fairsect
from fairsect import FairsectError
from fairsect._core.reasons import Why
from fairsect.analyses.gate.results import ObstacleCode

COLUMNS = {"sensitive": "g", "prediction": "p", "count": "n"}

TOML = """
sensitive = ["g"]
prediction = "p"
count = "n"

[[rule]]
metric = "demographic_parity"
meta = "max:difference:one-vs-all"
at_most = {limit}
rationale = "Nobody [is] left far behind."
"""


def rule(at_most, **fields):
    return {
        "metric": "selection_rate",
        "meta": GAP,
        "at_most": at_most,
        "rationale": "Why.",
    } | fields


def sample(size=10_000):
    """A gap of 0.2, whose standard error at the default size is 0.0056."""
    return counts("ab", [round(0.9 * size), round(0.7 * size)], [size] * 2, "g")


def check(*rules, data=None, **options):
    return fairsect.check(
        sample() if data is None else data, COLUMNS | options | {"rule": list(rules)}
    )


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ([0.25], "pass"),
        ([0.15], "fail"),
        ([0.205], "inconclusive"),
        ([0.195], "inconclusive"),
        ([0.25, 0.2], "inconclusive"),
        ([0.25, 0.2, 0.15], "fail"),
    ],
)
def test_verdicts(limits, verdict):
    assert check(*map(rule, limits)).verdict == verdict


def test_an_end_of_the_interval_at_the_limit():
    low, high = check(rule(1)).rules[0].cases[0].interval
    assert [check(rule(limit)).verdict for limit in (low, high)] == ["inconclusive", "pass"]


def test_the_point_estimate_on_request():
    report = check(rule(0.2, judge="estimate"), data=sample(10), uncertainty="none")
    assert report.verdict == "pass"  # 0.9 − 0.7 is not above 0.2.
    assert report.rules[0].cases[0].test.on_estimate
    assert "point estimate" in report.rules[0].reason
    assert "point estimate" in " ".join(str(report).split())
    assert check(rule(0.199, judge="estimate"), data=sample(10)).verdict == "fail"


@pytest.mark.parametrize("judge", ["interval", "estimate"])
def test_an_undefined_score_is_inconclusive(judge):
    data = rows("a: 00 01; b: 00 00").assign(n=1)
    [verdict] = check(rule(1, metric="tpr", judge=judge), data=data, label="y").rules
    assert verdict.verdict == "inconclusive"
    assert codes(verdict.cases[0]) == [ObstacleCode.UNDEFINED_SCORE]
    assert "labelled positive" in verdict.reason


def test_a_rule_covers_every_model_and_both_rates_of_equalized_odds():
    data = rows("a: 11 00; b: 11 01").assign(n=1000, q=lambda frame: frame.y)
    report = check(rule(0.1, metric="equalized_odds"), data=data, label="y", prediction=["p", "q"])
    assert report.verdict == "fail"
    failing = [(c.model, c.metric) for c in report.rules[0].cases if c.verdict == "fail"]
    assert (failing, len(report.to_pandas())) == ([("p", "false_positive_rate")], 4)


def test_a_pass_says_who_took_no_part():
    data = counts("abc", [5000, 5000, 0], [10_000, 10_000, 20], "g")
    [verdict] = check(rule(0.1), data=data, min_size=30).rules
    assert verdict.verdict == "pass"
    [(key, cause)] = verdict.cases[0].excluded
    assert (key, cause.code) == ({"g": "c"}, Why.TOO_SMALL)
    assert in_order(verdict.reason, "1 subgroup", "c", "30 people")


def test_a_subgroup_that_lost_every_row_is_named_too():
    data = counts("abc", [5000, 5000, 45], [10_000, 10_000, 90], "g").astype({"p": float})
    data.loc[data.g == "c", "p"] = None
    [verdict] = check(rule(0.1), data=data).rules
    [(key, cause)] = verdict.cases[0].excluded
    assert (key, cause.code) == ({"g": "c"}, Why.ALL_LEFT_OUT)
    assert f"c ({cause})" in verdict.reason


def test_a_report_is_true_only_if_it_passed():
    assert [bool(check(rule(limit))) for limit in (0.25, 0.2, 0.15)] == [True, False, False]


def test_each_rules_meta_metric_meets_only_its_own_metric():
    data = rows("a: 11 00; b: 11 00; c: 00").assign(n=100)
    owa = rule(1, metric="tpr", meta="owa=0.5,0.5:one-vs-mean")
    assert check(owa, rule(1, metric="fpr"), data=data, label="y").verdict == "pass"


def test_an_auditor_can_repeat_it_from_the_json():
    frame = random_rows(0)
    first = check(rule(0.3), data=frame, sensitive=["sex", "race"], weight="w", seed=4).to_dict()
    again = fairsect.check(frame.sample(frac=1, random_state=0), first["policy"]).to_dict()
    assert first["version"] == fairsect.__version__
    assert again["table_sha256"] == first["table_sha256"]
    assert again["rules"][0]["cases"][0]["interval"] == pytest.approx(
        first["rules"][0]["cases"][0]["interval"]
    )
    frame.loc[frame.n.idxmax(), "p"] ^= 1
    assert fairsect.check(frame, first["policy"]).table_sha256 != first["table_sha256"]


def test_a_table_is_checked_only_against_the_options_it_was_read_with():
    table = fairsect.tabulate(sample(), **COLUMNS)
    assert check(rule(0.25), data=table).to_dict() == check(rule(0.25)).to_dict()
    with pytest.raises(FairsectError, match="not read with positive = 0"):
        check(rule(0.25), data=table, positive=0)


@pytest.mark.parametrize(
    ("limit", "status", "word"), [(0.25, 0, "PASS"), (0.15, 1, "FAIL"), (0.2, 3, "INCONCLUSIVE")]
)
def test_the_command(run, write, limit, status, word):
    data = write(sample().to_csv(index=False))
    policy = write("\ufeff" + TOML.format(limit=limit), "policy.toml")
    done = run("check", data, "--policy", policy)
    assert (done.status, done.out.split(".")[0]) == (status, word)
    assert "Rationale: Nobody [is] left far behind." in done.out
    assert f"more than {100 * limit:g} points" in done.words
    as_json = run("check", data, "--policy", policy, "--json -")
    assert (as_json.status, as_json.json["verdict"]) == (status, word.lower())
    assert as_json.json["policy"]["rule"][0]["meta"] == GAP


def test_an_option_that_replaces_the_policys_is_reported(run, write):
    data = write(sample().assign(q=[1, 0, 1, 0], n=5000).to_csv(index=False))
    report = run(
        "check",
        data,
        "--policy",
        write(TOML.format(limit=0.1), "p.toml"),
        "--prediction q --json -",
    ).json
    assert (report["verdict"], report["policy"]["prediction"]) == ("pass", ["q"])
    assert (
        "prediction = ['q'] was given beside the policy, and replaced its own." in report["notes"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('rationale = "Nobody [is] left far behind."', "", "rule 1 of the policy has no rationale"),
        ("Nobody [is] left far behind.", " ", "has no rationale"),
        ('meta = "max:difference:one-vs-all"', "", "has no meta"),
        ("max:difference", "mux", "in rule 1 of the policy, 'mux' is not"),
        ("at_most = 0.1", 'at_most = "10%"', "at_most cannot be '10%'"),
        ("at_most = 0.1", "at_most = nan", "at_most cannot be nan"),
        ("at_most = 0.1", "at_most = true", "at_most cannot be True"),
        ("at_most", "at-most", "did you mean 'at_most'"),
        ("count =", "counts =", "unknown key 'counts'"),
        ("count =", 'json = "x"\ncount =', "unknown key 'json'"),
        ("count =", 'adverse = "false"\ncount =', "--adverse cannot be 'false'"),
        ("count =", 'uncertainty = "none"\ncount =', "judged on its interval"),
        ("at_most", 'judge = "point"\nat_most', "judge cannot be 'point'"),
        ("[[rule]]", "[rule]", "[[rule]]"),
        ('"p"', "p", "not valid TOML"),
    ],
)
def test_bad_policies(run, write, old, new, message):
    policy = write(TOML.format(limit=0.1).replace(old, new), "policy.toml")
    done = run("check", write(sample().to_csv(index=False)), "--policy", policy)
    assert (done.status, done.out) == (2, "")
    assert message in done.err

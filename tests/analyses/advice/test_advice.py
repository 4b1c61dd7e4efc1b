"""The advice is true (Monnier et al., section 5.1), and its policy runs."""

import io
import itertools
import sys

import numpy as np
import pytest
from samples import counts, random_rows

import fairsect
from fairsect import FairsectError, meta_metric
from fairsect.analyses.advice.questions import GAP, HARM, PATTERN, SIZE

ANSWERS = {"harm": "denied", "pattern": "isolated", "gap": "absolute", "size": "equal"}
FLAGS = "--harm denied --pattern isolated --gap absolute --size equal"
COLUMNS = "--sensitive sex --sensitive race --label y --prediction p"
COUNTS = [4, 8, 20]


def advise(data=None, **options):
    return fairsect.advise(data, **ANSWERS | options)


def on_patterns(name, count, seed=0):
    """The score of each pattern, from 0.1 to 0.9, with the rates in a random order."""
    profiles = {
        "isolated": np.array([0.1] + [0.9] * (count - 1)),
        "blocks": np.repeat([0.1, 0.9], count // 2),
        "spread": np.linspace(0.1, 0.9, count),
    }
    order, keys = (
        np.random.default_rng(seed).permutation(count),
        [divmod(i, 2) for i in range(count)],
    )
    return {
        pattern: meta_metric(name)(rates[order], keys=keys) for pattern, rates in profiles.items()
    }


def hardest_on(name, count, seed=0):
    (second, _), (first, pattern) = sorted(
        (v, k) for k, v in on_patterns(name, count, seed).items()
    )[1:]
    return pattern if first > second + 1e-9 else None


@pytest.mark.parametrize(
    ("pattern", "gap", "size"), list(itertools.product(PATTERN.choices, GAP.choices, SIZE.choices))
)
def test_the_recommendation_is_hardest_on_its_pattern(pattern, gap, size):
    for distance in {False, pattern == "spread"}:
        name = advise(pattern=pattern, gap=gap, size=size, distance=distance).meta
        assert {hardest_on(name, count, seed) for count in COUNTS for seed in range(5)} == {pattern}


@pytest.mark.parametrize("gap", GAP.choices)
@pytest.mark.parametrize("pattern", PATTERN.choices)
def test_so_is_its_first_alternative(pattern, gap):
    name = advise(pattern=pattern, gap=gap).alternatives[0].meta
    assert {hardest_on(name, count) for count in COUNTS} == {pattern}


@pytest.mark.parametrize("count", COUNTS)
def test_what_is_said_of_the_other_alternatives(count):
    assert list(on_patterns("max:one-vs-all", count).values()) == pytest.approx([0.8] * 3)
    assert hardest_on("mean:one-vs-all", count) == "blocks"


@pytest.mark.parametrize("count", COUNTS)
def test_two_of_the_papers_claims_fail(count):
    high_threshold = on_patterns("threshold=0.5:one-vs-all", count)
    assert high_threshold["blocks"] > high_threshold["isolated"]
    assert hardest_on("threshold=0.5:one-vs-mean", count) == "isolated"
    assert hardest_on("l1:one-vs-all", count) == "blocks"
    assert hardest_on("l0.5:one-vs-all", count) == "spread"


def test_the_papers_other_figures():
    assert on_patterns("threshold=0.5:one-vs-all", 8)["blocks"] == pytest.approx(16 / 28)
    assert on_patterns("threshold=0.5:one-vs-all", 8)["isolated"] == pytest.approx(0.25)
    assert [hardest_on("threshold=0.1:one-vs-mean", n) for n in COUNTS] == [
        None,
        "blocks",
        "blocks",
    ]


@pytest.mark.parametrize("pattern", PATTERN.choices)
def test_size_and_gap_do_what_the_answers_say(pattern):
    sizes, small_off = [10, 1000, 1000, 1000], [0.1, 0.5, 0.5, 0.5]
    equal, by_size, favour = (
        meta_metric(advise(pattern=pattern, size=s).meta)(small_off, sizes) for s in SIZE.choices
    )
    assert by_size < equal < favour
    absolute, relative = (meta_metric(advise(pattern=pattern, gap=gap).meta) for gap in GAP.choices)
    assert absolute([0.02, 0.04]) == pytest.approx(absolute([0.5, 0.52]))
    assert relative([0.02, 0.04]) == pytest.approx(relative([0.25, 0.5]))


def test_harms():
    assert {harm: advise(harm=harm).metric for harm in HARM.choices} == {
        "unequal-access": "selection_rate",
        "denied": "true_positive_rate",
        "flagged": "false_positive_rate",
        "both-errors": "equalized_odds",
        "unreliable": "positive_predictive_value",
        "worse-service": "error_rate",
    }
    assert advise(harm="flagged", at_most=0.1).policy["adverse"] is True


@pytest.fixture
def data(write):
    return write(random_rows(0).to_csv(index=False))


@pytest.mark.parametrize("harm", HARM.choices)
def test_the_policy_runs_in_check_unchanged(run, data, tmp_path, harm):
    policy = tmp_path / "policy.toml"
    advice = run(
        "advise",
        data,
        FLAGS.replace("denied", harm),
        COLUMNS,
        "--at-most 1 --json - --policy",
        policy,
    )
    checked = run("check", data, "--json - --policy", policy)
    assert (advice.status, checked.status) == (0, 0)
    assert checked.json["policy"] == advice.json["policy"]
    assert "One subgroup is left".lower() in checked.json["rules"][0]["rationale"]


def test_awkward_names_survive_the_policy(tmp_path):
    name = 'a"\\\n[[rule]]é'
    frame = random_rows(0).rename(columns={"n": name})
    options = {
        "sensitive": name,
        "bin": {name: (1, 2)},
        "label": "y",
        "score": "s",
        "threshold": np.float64(0.5),
    }
    advise(at_most=1, policy=tmp_path / "p.toml", **options)
    assert fairsect.check(frame, tmp_path / "p.toml").sensitive == (name,)


class TestFeasibility:
    def tried(self, sizes, at_most=0.1):
        frame = counts("abc", [n // 2 for n in sizes], sizes, "g")
        return advise(
            frame, harm="unequal-access", at_most=at_most, sensitive="g", prediction="p", count="n"
        )

    def test_large_subgroups_settle_it(self):
        found = self.tried([5000] * 3).feasibility
        assert (found.can_pass, found.can_fail, found.fair_passes) == (True, True, 1)

    def test_a_small_subgroup_leaves_only_failure(self):
        report = self.tried([5000, 5000, 10])
        found = report.feasibility
        assert (found.can_pass, found.can_fail, found.smallest) == (False, True, {"g": "c"})
        # Three standard errors of a rate of one half reach 0.1 at 225 people.
        assert found.rows_needed in (30, 100)
        assert "Only one way" in str(report)

    def test_a_limit_that_nothing_can_break(self):
        assert not self.tried([5000] * 3, at_most=1).feasibility.can_fail

    def test_a_spread_can_break_a_rule_that_blocks_cannot(self):
        frame = counts("abcdefghij", [5000] * 10, [10_000] * 10, "g")
        options = {"sensitive": "g", "prediction": "p", "count": "n", "at_most": 0.65}
        assert advise(
            frame, harm="unequal-access", pattern="spread", **options
        ).feasibility.can_fail

    def test_an_undefined_score(self):
        assert (
            "fewer than two"
            in advise(
                random_rows(0).assign(y=0), at_most=0.1, sensitive="sex", label="y", prediction="p"
            ).feasibility.undefined
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--harm is missing"),
        ("--harm denied --pattern isolated --size equal", "--gap is missing"),
        (FLAGS.replace("isolated", "lonely"), "--pattern cannot be 'lonely'"),
        (f"{FLAGS} --distance", "--distance weighs pairs of subgroups, but --pattern isolated"),
        (f"{FLAGS} --adverse", "--harm denied takes the positive decision for a benefit"),
        (f"{FLAGS} {COLUMNS} --policy p.toml", "--at-most is missing"),
        (f"{FLAGS} {COLUMNS} --policy p.toml --at-most -1", "--at-most cannot be"),
        (f"{FLAGS} {COLUMNS} --policy p --json p --at-most 1", "the same file"),
        (f"{FLAGS} --policy p.toml --at-most 1", "--sensitive"),
        (f"{FLAGS} --policy p.toml --at-most 1 --sensitive g --prediction p", "--label"),
    ],
)
def test_bad_answers_without_a_terminal(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = run("advise", arguments)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err


def test_a_policy_is_not_overwritten_unasked(run, write):
    policy = write("mine", "policy.toml")
    assert "--overwrite" in run("advise", FLAGS, COLUMNS, "--at-most 1 --policy", policy).err
    assert policy.read_text() == "mine"
    assert run("advise", FLAGS, COLUMNS, "--at-most 1 --overwrite --policy", policy).status == 0
    with pytest.raises(FairsectError, match="exists"):
        advise(at_most=1, policy=policy)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_interview(run, write, data, monkeypatch):
    taken = write("mine", "taken.toml")
    policy = taken.with_name("new.toml")
    typed = [
        "9",
        "3",
        "spread",
        "2",
        "1",
        "2",
        "much",
        "0.9",
        taken,
        "",
        policy,
        "sex, race",
        "p",
        "y",
    ]
    monkeypatch.setattr(sys, "stdin", Terminal("".join(f"{line}\n" for line in typed)))
    done = run("advise")
    assert done.out.startswith(
        "Use threshold=0.1:one-vs-all:ratio:distance on false_positive_rate."
    )
    assert "What harm is at stake?" in done.err
    assert taken.read_text() == "mine"
    assert fairsect.check(data, policy).rules[0].at_most == 0.9


def test_a_mistyped_column_is_asked_for_again(run, data, monkeypatch):
    typed = ["2", "1", "1", "1", "0.5", "", "rase", "p", "y", "race", "p", "y"]
    monkeypatch.setattr(sys, "stdin", Terminal("".join(f"{line}\n" for line in typed)))
    done = run("advise", data)
    assert done.status == 0
    assert "did you mean 'race'?" in " ".join(done.err.split())


def test_an_interview_that_is_cut_short(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", Terminal("1\n"))
    done = run("advise")
    assert done.status == 2
    assert "before --pattern was answered" in done.err


def test_it_writes_every_kind_of_rule_for_the_candidate(run, write, tmp_path):
    """The old model selects 50% and 20%, and the new one half of each."""
    data = write(
        "g,old,new,n\na,1,1,5000\na,0,0,5000\nb,1,1,2000\nb,0,1,3000\nb,0,0,5000\n", "two.csv"
    )
    answers = "--harm unequal-access --pattern blocks --gap absolute --size by-size"
    columns = "--sensitive g --prediction old --prediction new --count n"
    limits = "--at-most 0.05 --worse-by-at-most 0.02 --impact-at-least 0.8"
    for baseline, verdict, status in (("old", "pass", 0), ("new", "fail", 1)):
        policy = tmp_path / f"{baseline}.toml"
        words = (answers, columns, limits, f"--baseline {baseline} --json - --policy", policy)
        advice = run("advise", data, *words).json
        assert [each["verdict"] for each in advice["standings"]] == [verdict] * 3
        done = run("check", data, "--json - --policy", policy)
        assert (done.status, [r["verdict"] for r in done.json["rules"]]) == (status, [verdict] * 3)
        assert done.json["rules"][1]["baseline"] == baseline


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"worse_by_at_most": 0.02}, "needs a model to compare with"),
        ({"worse_by_at_most": 0.02, "baseline": "q"}, "no baseline model 'q'"),
        ({"impact_at_least": 80}, "impact_at_least` cannot be '80'"),
    ],
)
def test_a_limit_that_cannot_be_drafted(limits, message):
    with pytest.raises(FairsectError, match=message):
        advise(sensitive="sex", label="y", prediction="p", **limits)


def decisions(**rates):
    """2,000 people in each of the groups a and b, all labelled 0, at each model's two rates."""
    place = np.arange(4000) % 2000
    rows = {"group": np.repeat(["a", "b"], 2000), "y": np.zeros(4000, int)}
    return rows | {model: place < 2000 * np.repeat(pair, 2000) for model, pair in rates.items()}


@pytest.mark.parametrize("harm", ["unequal-access", "flagged"])
@pytest.mark.parametrize(
    ("rates", "verdict"),
    [((0.926, 1), "fail"), ((0.02, 0.08), "fail"), ((0.5, 0.5), "pass")],
    ids=["shut out", "rare", "equal"],
)
def test_a_relative_limit_on_an_adverse_decision_sees_both_outcomes(harm, rates, verdict):
    rows = decisions(new=rates)
    answers = {"harm": harm, "pattern": "isolated", "gap": "relative", "size": "equal"}
    columns = {"sensitive": "group", "label": "y", "prediction": "new", "adverse": True}
    advice = fairsect.advise(rows, **answers, **columns, at_most=0.2)
    report = fairsect.check(rows, advice.policy)
    assert report.verdict == verdict
    assert [each.verdict for each in advice.standings] == [r.verdict for r in report.rules[::-1]]


def test_advice_names_a_new_gap_beside_a_pass_and_its_policy_takes_other_models():
    rows = decisions(old=(0.02, 0.02), new=(0.02, 0.09), next=(0.02, 0.3))
    answers = {"harm": "flagged", "pattern": "blocks", "gap": "absolute", "size": "by-size"}
    columns = {"sensitive": "group", "label": "y", "prediction": ["old", "new"], "baseline": "old"}
    advice = fairsect.advise(rows, **answers, **columns, worse_by_at_most=0.06)
    [standing] = advice.standings
    assert (standing.verdict, standing.new_gaps) == ("pass", ({"group": "b"},))
    assert "has clearly grown" in " ".join(advice.to_text().split())
    assert fairsect.check(rows, advice.policy, prediction=["old", "next"]).verdict == "fail"

"""Differences between models, who gains and loses, and --baseline."""

import numpy as np
import pandas as pd
import pytest
from releases import MEAN_GAP, release, with_rows
from samples import GAP

import fairsect
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired import ModelPair, score_change
from fairsect.metrics.catalogue import measure, read_metrics
from fairsect.metrics.rates import SELECTION_RATE

OLD, NEW = (0.4, 0.5, 0.6), (0.38, 0.5, 0.6)
DATA = release(old=OLD, new=NEW)


def compared(frame=DATA, **options):
    models = [name for name in frame.columns if name not in ("g", "y", "n", "w")]
    usual = {"meta": GAP, "metric": "selection_rate", "prediction": models, "count": "n"}
    report = fairsect.audit(frame, sensitive="g", label="y", **usual | options)
    return report, report.comparisons[0]


def words(report):
    return " ".join(str(report).split())


def keys(changes):
    return [each.key["g"] for each in changes]


def test_a_step_back_that_separate_intervals_miss():
    report, found = compared(baseline="OLD")
    old, new = (result.scores[0].interval for result in report.results)
    assert new[0] < old[1]
    [difference] = report.to_dict()["comparisons"][0]["differences"]
    assert (difference["model"], difference["baseline"], difference["paired"]) == (
        ("new", "old", True)
    )
    assert 0 < difference["interval"][0] < difference["value"] == pytest.approx(0.02)
    assert [(each.fairer, each.than) for each in found.clearly_fairer] == [("old", "new")]
    assert words(report).startswith("new is clearly less fair than old.")
    key = "new/selection_rate/max_one-vs-all/minus_old/low"
    assert report.to_metrics()[key] == difference["interval"][0]
    assert "Worse off under new: a (-2.0 points)." in words(report)


def test_swapping_the_models_mirrors_the_interval():
    for one, other in zip(
        *(compared(baseline=name, meta=None)[1].differences for name in ("old", "new")), strict=True
    ):
        assert (one.value, *one.interval) == pytest.approx(
            (-other.value, -other.interval[1], -other.interval[0])
        )


def test_the_level_is_shared_among_the_pairs():
    frame = release(old=OLD, new=NEW, twin=OLD, other=(0.4, 0.5, 0.61))
    table = fairsect.tabulate(DATA, sensitive="g", prediction=["old", "new"], count="n")
    for baseline, pairs in ((None, 6), ("old", 3)):
        found = compared(frame, baseline=baseline)[1]
        alpha = 0.05 / pairs
        old, new = (Evidence(rates, alpha=alpha) for rates in measure(table, [SELECTION_RATE], 1))
        alone = score_change(ModelPair.in_table(table, new, old), fairsect.meta_metric(GAP), alpha)
        assert len(found.differences) == pairs
        assert found.differences[0].interval == pytest.approx(alone.interval)
    assert all("old" in (each.fairer, each.than) for each in found.clearly_fairer)


def test_many_models_list_the_first_one_s_pairs_and_are_all_ranked():
    frame = release(**{f"m{i}": (0.5, 0.5, 0.5 - i / 30) for i in range(13)})
    found = compared(frame)[1]
    assert {each.baseline for each in found.differences} == {"m0"}
    assert ("m2", "m12") in {(each.fairer, each.than) for each in found.clearly_fairer}
    assert "at most 8 models" in found.differences[0].interval_note


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"metric": "ppv"}, "its own denominator"),
        ({"uncertainty": "exact"}, "uncertainty is set to exact"),
        ({"meta": "threshold=0.1:one-vs-all"}, "this meta-metric"),
        ({"metric": "brier", "prediction": None, "score": ["old", "new"]}, "not a proportion"),
        ({"soft": True, "prediction": None, "score": ["old", "new"]}, "soft counts"),
    ],
)
def test_an_unpaired_interval_says_why(options, why):
    report, found = compared(**options)
    [difference] = found.differences
    # Two intervals at 97.5% hold together as often as one at 95%.
    old, new = (r.scores[0].interval for r in compared(confidence=0.975, **options)[0].results)
    assert difference.interval == pytest.approx((new[0] - old[1], new[1] - old[0]))
    assert not difference.paired
    assert why in " ".join(report.to_text(all=True).split()).partition("is unpaired")[2]


@pytest.mark.parametrize("metric", ["tpr", "fpr", "accuracy"])
def test_other_rates_are_paired_among_their_own_people(metric):
    own = {
        "tpr": DATA[DATA.y == 1],
        "fpr": DATA[DATA.y == 0],
        "accuracy": DATA.assign(old=DATA.old == DATA.y, new=DATA.new == DATA.y),
    }[metric]
    assert compared(metric=metric)[1].differences == compared(own)[1].differences


def test_a_few_missing_decisions_keep_the_pairing():
    [whole] = compared(meta=MEAN_GAP)[1].differences
    report, found = compared(with_rows(DATA, g="b", y=1, old=1, n=3), meta=MEAN_GAP)
    old, new = (result.scores[0].value for result in report.results)
    [difference] = found.differences
    assert (difference.paired, difference.value) == (True, pytest.approx(new - old))
    assert difference.interval == pytest.approx(whole.interval, abs=5e-4)
    assert not compared(with_rows(DATA, g="z", y=1, old=1, n=3))[1].differences[0].paired


def test_no_uncertainty_gives_the_difference_alone():
    found = compared(uncertainty="none")[1]
    assert [(each.value, each.interval) for each in found.differences] == [
        (pytest.approx(0.02), None)
    ]
    assert found.clearly_fairer == found.subgroup_changes[0].lost == ()


def test_an_undefined_score_has_no_difference():
    [difference] = compared(release(old=OLD, new=(0, 0, 0)), metric="ppv")[1].differences
    assert (difference.value, difference.interval) == (None, None)
    assert difference.undefined.startswith("'new' has no score")


def test_an_infinite_score_keeps_the_json_strict():
    report, found = compared(release(old=OLD, new=(0, 0.5, 0.6)), meta="differential-fairness")
    assert '"value": "inf"' in report.to_json()
    assert found.differences[0].interval[0] > 0


@pytest.mark.parametrize(("adverse", "gained", "lost"), [(False, "c", "a"), (True, "a", "c")])
def test_who_gains_and_who_loses(adverse, gained, lost):
    [changes] = compared(release(old=OLD, new=(0.3, 0.5004, 0.7)), adverse=adverse)[
        1
    ].subgroup_changes
    assert (keys(changes.gained), keys(changes.lost), changes.moved) == ([gained], [lost], ())


def test_no_class_is_a_gain():
    report, _ = compared(multiclass=True, meta=None)
    whole, negative, positive = report.comparisons
    assert not any(each.paired for each in whole.differences)
    [changes] = positive.subgroup_changes
    assert (keys(changes.moved), changes.gained, changes.lost) == (["a"], (), ())
    assert [each.share_selected["old"] for each in report.comparisons] == [None, 0.5, 0.5]
    assert negative.differences[0].interval == pytest.approx(positive.differences[0].interval)


@pytest.mark.parametrize(
    ("new", "warned"),
    [((0.4, 0.42, 0.44), True), ((0.5, 0.5, 0.55), False), ((0.5, 0.55, 0.6), False), (NEW, False)],
)
def test_levelling_down(new, warned):
    for frame in (release(old=OLD, new=new), release(new=new, old=OLD)):
        report, found = compared(frame)
        assert (("new", "old") in {(e.model, e.than) for e in found.levelled_down}) == warned
        assert ("new scores better than old mainly because" in words(report)) == warned


def test_the_share_selected_stands_beside_the_accuracy():
    report, found = compared(metric="tpr")
    assert found.share_selected == pytest.approx({"old": 0.5, "new": 1.48 / 3})
    assert "accuracy selected group that stands out" in words(report)
    assert "old 50.0% 50.0%" in words(report)


def test_a_withheld_subgroup_is_not_said_to_have_lost():
    frame = release((5000, 5000, 40), old=(0.5, 0.5, 1), new=(0.4, 0.5, 0))
    assert keys(compared(frame)[1].subgroup_changes[0].lost) == ["c", "a"]
    assert keys(compared(frame, hide_below=50)[1].subgroup_changes[0].lost) == ["a"]


def test_a_baseline_must_be_one_of_several_models():
    unreadable = DATA.assign(n="many")
    with pytest.raises(fairsect.FairsectError, match=r"no baseline model 'olde'(.|\n)*mean 'old'"):
        compared(unreadable, baseline="olde")
    with pytest.raises(fairsect.FairsectError, match="no other model"):
        compared(unreadable, baseline="old", prediction="old")


def customers(seed=0, people=900):
    """Regulars have 12 rows and the others 2. The models disagree on whole regulars."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(people), np.where(np.arange(people) < 150, 12, 2))
    old, flipped = rng.random(len(who)) < 0.3 + 0.2 * (who % 2), (who < 150) & (who % 11 == 0)
    frame = pd.DataFrame({"who": who, "g": who % 2, "y": rng.integers(0, 2, len(who))})
    return frame.assign(old=old * 1, new=(old | flipped) * 1, third=old ^ (who % 7 == 0))


def clustered(frame, **options):
    options = {"prediction": ["old", "third", "new"], "count": None, "baseline": "old"} | options
    return compared(frame, **{"cluster": "who"} | options)[1].differences[-1]


@pytest.mark.parametrize("metric", ["selection_rate", "tpr", "fpr", "accuracy"])
def test_clusters_are_paired_at_the_design_effect_of_their_disagreements(metric):
    frame = customers()
    own = frame[frame.y == (metric == "tpr")] if metric in ("tpr", "fpr") else frame
    hits = own[["new", "old"]].eq(own.y if metric == "accuracy" else 1, axis=0)
    by_person = own.assign(m=1, d=hits.new * 1 - hits.old, e=hits.new != hits.old)
    m, d, e = by_person.groupby(["who"])[["m", "d", "e"]].sum().to_numpy().T
    members = np.eye(2)[:, np.unique(own.who) % 2]
    rows, typical = members @ m, members @ m**2 / (members @ m)
    spread = members @ e**2 + (members @ d) ** 2 * typical / rows + 2 * typical**2
    expected = rows * (members @ e + 2 * typical) / spread

    options = {"sensitive": "g", "label": "y", "prediction": ["old", "third", "new"]}
    table = fairsect.tabulate(frame, cluster="who", **options)
    old, _, new = map(Evidence, measure(table, read_metrics(metric)))
    sizes = ModelPair.in_table(table, new, old).counts.sum(axis=(1, 2))
    assert sizes == pytest.approx(expected)


def test_a_clustered_interval_lies_between_that_of_rows_and_the_wider_kind():
    frame = customers()
    found = [clustered(frame, **o) for o in ({"cluster": None}, {}, {"uncertainty": "exact"})]
    assert [each.paired for each in found] == [True, True, False]
    assert (np.diff([np.ptp(each.interval) for each in found]) > 0.01).all()


@pytest.mark.parametrize(
    ("changed", "options", "why"),
    [
        ({"who": lambda f: f.index % 41}, {}, "subgroups that share clusters"),
        ({"who": lambda f: f.who % 10}, {}, "fewer than 20 clusters"),
        ({"w": lambda f: f.y + 1}, {"weight": "w"}, "clusters with sample weights"),
    ],
)
def test_clusters_that_cannot_be_paired(changed, options, why):
    found = clustered(customers().assign(**changed), **options)
    assert not found.paired
    assert why in found.interval_note

"""Results are worked out in batches. None may owe a digit to the others in its batch."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fairsect
from fairsect.inference import evidence

COLUMNS = {"sensitive": ["sex", "race"], "label": "y"}
METAS = [*fairsect.meta.PANEL, "l2:one-vs-all:size", "top=0.25:one-vs-mean", "max:one-vs-all:ratio"]


@pytest.fixture(scope="module")
def people():
    """Site 0 lacks one race, and site 1 has a single subgroup."""
    rng, rows = np.random.default_rng(0), 3000
    levels = {"sex": 2, "race": 5, "site": 5, "y": 2}
    frame = pd.DataFrame({name: rng.integers(n, size=rows) for name, n in levels.items()})
    frame["s"] = 0.7 * rng.random(rows) + 0.2 * frame.sex + 0.02 * frame.race
    frame["w"] = rng.lognormal(size=rows)
    frame.loc[(frame.site == 0) & (frame.race == 4), "race"] = 3
    frame.loc[frame.site == 1, ["sex", "race"]] = 0
    return frame


def figures(result):
    """Without what is called clear, which allows for the number of results."""
    subsets = [(subset.scores, subset.four_fifths) for subset in result.subsets]
    subgroups = [vars(subgroup) | {"adverse_impact": None} for subgroup in result.subgroups]
    findings = [(finding.key, finding.difference) for finding in result.findings]
    return result.overall, result.p_value, subgroups, result.scores, subsets, findings


def test_a_model_is_audited_the_same_among_others(people):
    options = COLUMNS | {"score": "s", "metric": "selection_rate", "meta": METAS}
    together = fairsect.audit(people, threshold=np.arange(5, 95, 2.5) / 100, **options).results
    assert len(together) > evidence.MAX_MEMBERS
    for place, threshold in [(0, 0.05), (18, 0.5), (35, 0.925)]:
        [alone] = fairsect.audit(people, threshold=threshold, **options).results
        assert figures(alone) == figures(together[place])


@pytest.mark.parametrize("more", [{}, {"weight": "w"}, {"metric": "mean=w", "meta": None}], ids=str)
def test_a_stratum_is_audited_the_same_among_others(people, more):
    options = COLUMNS | {"score": "s", "threshold": 0.5, "metric": "tpr", "meta": METAS} | more
    table = fairsect.tabulate(
        people, control="site", **{name: v for name, v in options.items() if name != "meta"}
    )
    together = fairsect.audit(table, meta=options["meta"], metric=options["metric"]).results
    assert len(together) == 5
    for site, result in enumerate(together):
        [alone] = fairsect.audit(people[people.site == site], **options).results
        assert figures(alone) == figures(result)


def test_large_strata_do_not_hold_their_draws_together():
    def peak(strata):
        grid = np.mgrid[:strata, :600, :2].reshape(3, -1)
        frame = pd.DataFrame(dict(zip(["site", "group", "p"], grid, strict=True)))
        table = fairsect.tabulate(frame, sensitive="group", control="site", prediction="p")
        tracemalloc.start()
        fairsect.audit(table, meta="max:one-vs-all")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3) < 1.3 * peak(1)

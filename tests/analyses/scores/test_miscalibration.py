"""Planted miscalibration is found, whatever the outcome's rarity and the other options."""

import numpy as np
import pandas as pd
import pytest
from samples import GAP, by_key, result

import fairsect

COLUMNS = {"sensitive": "g", "score": "s", "label": "y"}


def counted(*cells):
    """From each subgroup, score, number of people and number of outcomes."""
    rows = [(g, s, y, k if y else n - k) for g, s, n, k in cells for y in (0, 1)]
    return pd.DataFrame(rows, columns=["g", "s", "y", "n"])


def cancelling(low, high, error, size):
    """In b, the errors at two scores cancel. In a there are none."""
    shifts = (("a", low, 0), ("a", high, 0), ("b", low, error), ("b", high, -error))
    return counted(*((g, s, size, round(size * (s + shift))) for g, s, shift in shifts))


def calibration(report):
    return next(each.calibration for each in report.every_result if each.calibration)


def verdicts(report):
    return {check.key["g"]: check.miscalibrated for check in calibration(report).subgroups}


@pytest.mark.parametrize(
    ("low", "high", "error", "size"),
    [
        (0.002, 0.058, 0.018, 50_000),
        (0.00002, 0.00004, 0.00002, 5_000_000),
        (0.051, 0.099, 0.02, 50_000),
        (0.41, 0.49, 0.08, 50_000),
        (0.942, 0.998, 0.018, 50_000),
    ],
)
def test_errors_that_cancel_within_a_tenth_are_seen(low, high, error, size):
    report = fairsect.audit(cancelling(low, high, error, size), **COLUMNS, count="n", meta=GAP)
    errors = by_key(result(report, "calibration_error", model="s"))
    assert errors == pytest.approx({"a": 0, "b": error}, rel=0.02)
    assert verdicts(report) == {"a": None, "b": "uneven"}


def test_tables_of_different_scores_add_before_the_ranges_are_chosen(tmp_path):
    frame = cancelling(0.002, 0.058, 0.018, 50_000)
    for score, part in frame.groupby("s"):
        fairsect.save_table(
            fairsect.tabulate(part, **COLUMNS, count="n"), tmp_path / f"{score}.json"
        )
    assert calibration(fairsect.audit(tmp_path, meta=GAP)) == calibration(
        fairsect.audit(frame, **COLUMNS, count="n", meta=GAP)
    )


def test_an_error_among_the_lowest_scores_is_not_lost_in_the_noise_of_the_others():
    frame = counted(("b", 0.0005, 2000, 14), ("b", 0.5, 2000, 987), ("a", 0.5, 2000, 1000))
    assert verdicts(fairsect.audit(frame, **COLUMNS, count="n")) == {"a": None, "b": "uneven"}


@pytest.mark.parametrize("ids", [np.arange(400) // 2, np.arange(400) % 200], ids=["alike", "mixed"])
@pytest.mark.parametrize("more", [{}, {"weight": "w"}, {"control": "h"}], ids=str)
def test_clusters_do_not_hide_errors_that_cancel(ids, more):
    frame = pd.DataFrame({"id": ids, "s": np.repeat([0.3, 0.7], 200), "y": np.repeat([0, 1], 200)})
    frame = frame.assign(g=np.where(ids % 2, "a", "b"), w=1 + ids % 3, h=ids % 5 < 2)
    frame.loc[[0, 399], "y"] = None
    report = fairsect.audit(frame, **COLUMNS, cluster="id", meta=GAP, **more)
    assert verdicts(report) == {"a": "uneven", "b": "uneven"}


def test_large_clusters_of_unrelated_rows_cost_little_power():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(list("ab"), 30_000), "s": rng.choice([0.2, 0.8], 30_000)})
    truth = np.where(frame.g == "b", 0.5 + (frame.s - 0.5) * 0.8, frame.s)
    frame = frame.assign(y=rng.random(30_000) < truth, site=rng.integers(40, size=30_000))
    report = fairsect.audit(frame, **COLUMNS, cluster="site", meta=GAP)
    assert verdicts(report) == {"a": None, "b": "uneven"}


def test_copies_of_a_persons_row_make_no_finding():
    cells = counted(*((g, s, 100, k) for g in "ab" for s, k in ((0.3, 35), (0.7, 65))))
    people = cells.loc[cells.index.repeat(cells.n)].assign(id=range(400))
    copies = pd.concat([people] * 30)
    assert verdicts(fairsect.audit(copies, **COLUMNS, meta=GAP))["a"] == "uneven"
    clustered = calibration(fairsect.audit(copies, **COLUMNS, cluster="id", meta=GAP))
    assert not any(check.miscalibrated for check in (clustered.overall, *clustered.subgroups))

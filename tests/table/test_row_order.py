"""No result depends on the order of the rows, although the last digits of a sum do."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairsect
from fairsect.inference.draws import round_counts


def in_order_of_adding(frame):
    """Return the rows in DuckDB, which adds naively. pandas would compensate for rounding."""
    return duckdb.from_df(frame.copy())  # On a reversed view, DuckDB makes NumPy 2.6 warn.


def test_a_soft_count_of_one_and_a_half_gives_one_p_value():
    women, men = [0.6, 0.1, 0.3, 0.3, 0.2], [0.9, 0.9, 0.9, 0.9, 1]
    rng, p_values = np.random.default_rng(0), set()
    for _ in range(6):
        frame = pd.DataFrame({"g": list("FFFFFMMMMM"), "s": [*rng.permutation(women), *men]})
        report = fairsect.audit(in_order_of_adding(frame), sensitive="g", score="s", soft=True)
        p_values.add(round(report.results[0].subgroup({"g": "F"}).p_value, 9))
    # Fisher's test of 2 in 5 against 5 in 5: two tables, each with a chance of 10 in 120.
    assert p_values == {round(1 / 6, 9)}


def test_the_error_of_a_long_sum_does_not_decide_a_half():
    counts = np.array([[50_000.5, 49_999.5]]) + np.array([[-2e-7], [0], [2e-7]]) * [1, -1]
    assert round_counts(counts).tolist() == [[50_000, 50_000]] * 3


def tied_rows(seed, size=20):
    """Return rows with few distinct fractions, so that sums often tie or end in a half."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 2, size) for name in ("site", "y", "p", "q")}
    return pd.DataFrame(columns).assign(
        g=np.resize(list("ab"), size),
        id=np.arange(size) // 2,
        tenths=rng.choice([0.1, 0.2, 0.3, 0.6, 0.7, 0.9], size),
        thirds=rng.choice([1 / 3, 2 / 3, 1 / 6], size),
        w=rng.choice([0.1, 0.2, 0.3], size),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"score": ["tenths", "thirds"], "soft": True},
        {"score": "tenths", "soft": True, "control": "site"},
        {"score": "tenths", "soft": True, "cluster": "id"},
        {"prediction": ["p", "q"], "weight": "w"},
        {"score": "tenths", "label": "y", "weight": "w"},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_report_is_the_same_in_any_order(options):
    for frame in map(tied_rows, range(3)):
        forward, backward = (
            fairsect.audit(in_order_of_adding(rows), sensitive="g", **options).to_text(all=True)
            for rows in (frame, frame[::-1])
        )
        assert forward == backward

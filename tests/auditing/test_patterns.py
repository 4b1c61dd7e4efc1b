"""The pattern of a disparity: isolated subgroups, blocks, a spread, or noise."""

import numpy as np
import pytest
from media import in_order
from samples import audit, counts, result


def pattern(rates, sizes=2000, seed=0, **options):
    sizes = np.broadcast_to(sizes, len(rates))
    selected = np.random.default_rng(seed).binomial(sizes, rates)
    frame = counts([(f"g{i}",) for i in range(len(rates))], selected, sizes, "g").assign(w=1.0)
    frame.loc[0, "w"] = 1.01
    return result(
        audit(frame, label=None, count="n", **({"uncertainty": "auto"} | options))
    ).pattern


def roles(found):
    return [
        (role.role, sorted(int(key["g"][1:]) for key in role.subgroups)) for role in found.roles
    ]


@pytest.mark.parametrize("options", [{}, {"uncertainty": "none"}, {"weight": "w"}])
@pytest.mark.parametrize("count", [4, 8, 20])
def test_the_three_shapes_with_their_roles(count, options):
    everyone, half = list(range(count)), count // 2
    isolated = pattern([0.1] + [0.9] * (count - 1), **options)
    assert (isolated.name, roles(isolated)) == (
        "isolated",
        [("isolated", [0]), ("others", everyone[1:])],
    )
    blocks = pattern([0.7] * half + [0.3] * half, **options)
    assert (blocks.name, roles(blocks)) == (
        "blocks",
        [("block", everyone[half:]), ("block", everyone[:half])],
    )
    assert [role.rate for role in blocks.roles] == pytest.approx([0.3, 0.7], abs=0.03)
    spread = pattern(np.linspace(0.1, 0.9, count), **options)
    assert (spread.name, roles(spread)[0], roles(spread)[-1]) == (
        "spread",
        ("low end", [0]),
        ("high end", [count - 1]),
    )


@pytest.mark.parametrize(
    ("rates", "name"),
    [
        ([0.1, 0.3, 0.7, 0.9], "spread"),
        ([0.2] * 7 + [0.6], "isolated"),
        ([0.1] + [0.5] * 6 + [0.9], "isolated"),
        ([0.2, 0.5, 0.8] * 4, "blocks"),
        ([0.2, 0.21, 0.19, 0.2, 0.6, 0.61, 0.59, 0.6], "blocks"),
    ],
)
def test_other_profiles_with_many_rows(rates, name):
    assert pattern(rates, 10**6).name == name


def test_a_tiny_subgroup_is_unplaced_and_not_isolated():
    found = pattern([0.4, 0.4, 0.6, 0.6, 0], [5000] * 4 + [1])
    assert (found.name, roles(found)[-1]) == ("blocks", ("unplaced", [4]))


@pytest.mark.parametrize("uncertainty", ["auto", "none"])
@pytest.mark.parametrize("sizes", [np.geomspace(2, 2600, 12).astype(int), np.full(40, 5)])
def test_a_fair_model_is_noise(sizes, uncertainty):
    names = [
        pattern([0.4] * len(sizes), sizes, seed, uncertainty=uncertainty).name for seed in range(40)
    ]
    assert names.count("noise") >= 35


def test_it_is_in_the_terminal_output(run, write):
    frame = counts("abcd", [100, 900, 900, 900], [1000] * 4, "g")
    words = run(
        "audit", write(frame.to_csv(index=False)), "--sensitive g --prediction p --count n --all"
    ).words
    assert in_order(words, "Pattern", "isolated", "10.0%", "a", "3", "90.0%")

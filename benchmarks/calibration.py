"""How often the intervals hold the truth, how wide they are, and how often a test cries wolf.

python benchmarks/calibration.py [REPLICATIONS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import machine
from scenarios import FAMILIES, Scenario, grid, replicate

OTHER_KINDS = ("classes", "soft", "weights", "tied weights")
WIDTH_OF = ("mean:one-vs-all", "mean:one-vs-mean:size", "mutual-information")

Measured = dict[Scenario, dict]


def column(measured: Measured, what: str, name: str, truth: str | None = None) -> np.ndarray:
    own = (each for scenario, each in measured.items() if truth in (None, scenario.truth))
    return np.array([each[what, name] for each in own if (what, name) in each])


def report_plain(measured: Measured) -> None:
    print(f"\n{len(measured)} scenarios of plain counts")
    print("| meta-metric | worst coverage | excludes 0 if fair ", end="")
    print("| bootstrap: median coverage | bootstrap: excludes 0 if fair |")
    for family in FAMILIES:
        figures = (
            column(measured, "auto covers", family.name).min(),
            column(measured, "auto excludes 0", family.name, "fair").mean(),
            np.median(column(measured, "bootstrap covers", family.name)),
            column(measured, "bootstrap excludes 0", family.name, "fair").mean(),
        )
        print(f"| `{family.name}` | {' | '.join(f'{each:.1%}' for each in figures)} |")
    exact = min(column(measured, "exact covers", family.name).min() for family in FAMILIES)
    print(f"Worst coverage with --uncertainty exact: {exact:.1%}")
    for name in WIDTH_OF:
        auto, bounds = (column(measured, f"{method} width", name) for method in ("auto", "exact"))
        print(f"Mean width of {name} over the exact bounds': {auto.mean() / bounds.mean():.3f}")
    report_alarms(measured)


def report_other(kind: str, measured: Measured) -> None:
    coverage = {
        (name, scenario): value
        for scenario, each in measured.items()
        for (what, name), value in each.items()
        if what == "auto covers"
    }
    worst = min(coverage, key=coverage.get)
    print(f"\n{len(measured)} scenarios of {kind}")
    print(f"Worst coverage: {coverage[worst]:.1%}, for {worst[0]} in {worst[1]}")
    print(f"Share of cases at 92% or more: {np.mean([v >= 0.92 for v in coverage.values()]):.1%}")
    report_alarms(measured)


def report_alarms(measured: Measured) -> None:
    for test in ("equality test", "search"):
        if len(alarms := column(measured, "alarm", test)):
            print(f"False alarms of the {test}: {alarms.mean():.1%}")


def main(replications: int = 200) -> None:
    print(f"{replications} replications on {machine('numpy', 'scipy')}")
    with ProcessPoolExecutor() as pool:

        def measure(scenarios: list[Scenario]) -> Measured:
            outcomes = pool.map(partial(replicate, replications=replications), scenarios)
            return dict(zip(scenarios, outcomes, strict=True))

        report_plain(measure(grid()))
        for kind in OTHER_KINDS:
            report_other(kind, measure(grid((4, 10), kind)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Run the scenarios in full, and print their counts. The exit status is 1 for a broken promise."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from threadpoolctl import threadpool_limits

from statistical.promises import WHOLE, Plan, measure
from statistical.scenarios import SCENARIOS
from statistical.trials import Fault


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m statistical", description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the scenarios whose names hold one")
    parser.add_argument("--samples", type=int, help="draw so many of each, in one round")
    parser.add_argument("--seed", type=int, help="show the answer to this one sample")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    given = parser.parse_args(arguments)
    chosen = [s for s in SCENARIOS if any(name in str(s) for name in given.names or [""])]
    if not chosen:
        parser.error("no scenario has such a name")
    if given.seed is not None:
        for scenario in chosen:
            show(scenario, given.seed)
        return 0
    plan = Plan((given.samples,), slack=0) if given.samples else WHOLE
    with ProcessPoolExecutor(given.processes, initializer=partial(threadpool_limits, 1)) as pool:
        return print_table(chosen, pool.map(partial(measure, plan=plan), chosen))


def show(scenario, seed):
    print(f"{scenario}\n\n{scenario.answer(scenario.sample(seed), seed).text}")
    for fault, reasons in scenario.trial(seed).items():
        print(f"{fault.value}: {'; '.join(reasons) or 'none'}")


def print_table(scenarios, measured):
    """Print each row as it comes, and return the exit status."""
    width = max(len(str(scenario)) for scenario in scenarios)
    print(" " * width, *(f"{fault.value:>17}" for fault in Fault))
    failures, doubts = [], []
    for scenario, tallies in zip(scenarios, measured, strict=True):
        print(f"{scenario!s:<{width}}", *(f"{_cell(t):>17}" for t in tallies.values()), flush=True)
        for tally in tallies.values():
            if tally.is_broken:
                failures.append(f"Broken: {scenario}: {tally}")
            elif tally.excess > 0:
                doubts.append(f"Within simulation error: {scenario}: {tally}")
    print("", *doubts, *(failures or ["No promise is broken."]), sep="\n")
    return 1 if failures else 0


def _cell(tally):
    if not tally.samples:
        return "-"
    mark = "! " if tally.is_broken else ""
    return f"{mark}{tally.count}/{tally.samples} {tally.count / tally.samples:6.1%}"


if __name__ == "__main__":
    sys.exit(main())

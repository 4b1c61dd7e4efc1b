"""Simulate the coverage of intervals and the error rates of tests.

The exit status is 1 if an error rate is above the nominal 5% by more than Monte Carlo error.
"""

import argparse
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

from statistical.coverage import calibration, clusters, gate, hiring, impact, paired, pooled, rates
from statistical.coverage.promises import broken_promises
from statistical.coverage.runner import Runner

# For every part: the function that prints its report and returns its error rates, and the usual
# number of samples from a scenario.
PARTS = {
    "plain": (rates.run_plain, 200),
    "classes": (rates.run_classes, 200),
    "soft": (rates.run_soft, 200),
    "weights": (rates.run_weights, 500),
    "impact": (impact.run_impact, 2000),
    "paired": (paired.run_paired, 300),
    "pooled": (pooled.run_pooled, 400),
    "pooled-pairs": (pooled.run_pooled_pairs, 200),
    "gate": (gate.run_gate, 100),
    "guard": (gate.run_guard, 200),
    "clusters": (clusters.run_clusters, 100),
    "scores": (calibration.run_scores, 400),
    "cutoffs": (calibration.run_cutoffs, 100),
    "hiring": (hiring.run_hiring, 200),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m statistical.coverage", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--replications", type=int, help="samples from a scenario")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.parts) - set(PARTS)):
        parser.error(f"there is no part {', '.join(unknown)}")
    if options.replications is not None and options.replications < 1:
        parser.error("--replications must be at least 1")

    print(
        f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, "
        f"numpy {version('numpy')}, scipy {version('scipy')}"
    )
    failures = []
    with ProcessPoolExecutor(options.processes) as pool:
        for name in options.parts or PARTS:
            run_part, usual_replications = PARTS[name]
            runner = Runner(options.replications or usual_replications, pool.map)
            print(f"\n{name}: {runner.replications} replications", flush=True)
            failures += [f"Broken: {name}: {rate}" for rate in broken_promises(run_part(runner))]
    print("", *(failures or ["No promise is broken."]), sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

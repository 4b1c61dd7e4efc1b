"""Seeding a scenario, and running a simulation over many scenarios."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


def generator_for(scenario: object) -> np.random.Generator:
    """Return a random generator that is seeded by the scenario's `repr`."""
    return np.random.default_rng([len(repr(scenario)), *repr(scenario).encode()])


@dataclass(frozen=True)
class Runner:
    """Runs simulations, with a part's usual number of samples or a multiple of that number."""

    replications: int
    # The built-in `map`, or that of a process pool.
    map: Callable = map

    def samples(self, times: float = 1) -> int:
        """Return the number of samples that `run` draws for this value of `times`."""
        return max(1, round(self.replications * times))

    def run(self, simulation: Callable, scenarios: list, times: float = 1) -> dict:
        """Return `simulation(scenario, replications)` for every scenario, keyed by scenario."""
        results = self.map(partial(simulation, replications=self.samples(times)), scenarios)
        return dict(zip(scenarios, results, strict=True))


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)

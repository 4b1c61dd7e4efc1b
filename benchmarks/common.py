"""What the benchmarks share: made-up decisions, a timer, and the description of the machine."""

import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

LEVELS = {"sex": 2, "race": 6, "age": 5}
SENSITIVE = list(LEVELS)


def decisions(rows: int, levels: dict[str, int] = LEVELS, seed: int = 0) -> Any:
    """Labels `y` and predictions `p` for people with text attributes."""
    import pandas as pd  # Not at the top, where it would count toward every child's memory.

    rng = np.random.default_rng(seed)
    columns = {
        name: np.array([f"{name} {level}" for level in range(count)])[
            rng.integers(count, size=rows)
        ]
        for name, count in levels.items()
    }
    y = rng.random(rows) < 0.4
    p = rng.random(rows) < 0.2 + 0.5 * y
    return pd.DataFrame(columns | {"y": y.astype(int), "p": p.astype(int)})


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def machine(*packages: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    hardware = f"{os.cpu_count()} cores ({platform.machine()})"
    return f"{hardware}, Python {platform.python_version()}, {versions}"

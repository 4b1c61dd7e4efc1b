"""What the benchmarks share: made-up decisions, a timer, and the description of the machine."""

import os
import platform
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np
import pandas as pd

LEVELS = {"sex": 2, "race": 6, "age": 5}
SENSITIVE = list(LEVELS)


def decisions(rows: int, seed: int = 0) -> pd.DataFrame:
    """Labels `y` and predictions `p` for people in 60 subgroups, with text attributes."""
    rng = np.random.default_rng(seed)
    columns = {
        name: np.array([f"{name} {level}" for level in range(count)])[
            rng.integers(count, size=rows)
        ]
        for name, count in LEVELS.items()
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


def machine(*packages: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, {versions}"

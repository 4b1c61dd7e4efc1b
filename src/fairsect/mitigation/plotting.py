"""The picture of a trade-off."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def plot_tradeoff(
    points: Sequence[Any], frontier: Sequence[Any], measured: str, limit: float | None, ax: Any
) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ends = [end for p in points for end in (p.decisions.value, *(p.decisions.interval or ()))]
    edge = 1.1 * max([end for end in ends if math.isfinite(end)] + [limit or 0, 0.01])
    for point in points:
        score = min(point.decisions.value, edge)
        low, high = np.minimum(point.decisions.interval or (score, score), edge)
        ax.plot(
            [low, high], [point.accuracy] * 2, [score] * 2, point.accuracy_interval, color="0.75"
        )
        # An infinite score stands at the edge, as an arrow.
        marker = ">" if math.isinf(point.decisions.value) else "o"
        ax.plot(score, point.accuracy, marker, color="C0", clip_on=False)
        ax.annotate(
            f"λ = {point.strength:g}",
            (score, point.accuracy),
            (5, 4),
            textcoords="offset points",
            fontsize=8,
        )
    path = np.array([(min(p.decisions.value, edge), p.accuracy) for p in frontier]).reshape(-1, 2)
    ax.plot(*path.T, color="C0", label="frontier, with 95% intervals")
    floors = [
        (p.decisions.noise_floor, p.accuracy) for p in points if p.decisions.noise_floor is not None
    ]
    ax.plot(
        *np.minimum(floors, [edge, 1]).T if floors else ([], []),
        "x",
        color="C1",
        label="noise floor",
    )
    if limit is not None:
        ax.axvline(limit, color="k", linestyle="--", linewidth=1, label="limit")
    ax.set_xlabel(f"{measured} (lower is fairer)", parse_math=False)
    ax.set(ylabel="accuracy on held-out rows", xlim=(0, edge))
    ax.legend()
    return ax

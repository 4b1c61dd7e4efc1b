"""An audit of a pandas frame, beside fairlearn's MetricFrame and a bare group-by.

python benchmarks/in_memory.py
"""

import numpy as np
import pandas as pd
from common import SENSITIVE, decisions, machine, seconds
from fairlearn import metrics

import fairsect

METRICS = ("selection_rate", "true_positive_rate", "false_positive_rate")


def metric_frame(frame: pd.DataFrame, **bootstrap) -> metrics.MetricFrame:
    return metrics.MetricFrame(
        metrics={name: getattr(metrics, name) for name in METRICS},
        y_true=frame.y,
        y_pred=frame.p,
        sensitive_features=frame[SENSITIVE],
        **bootstrap,
    )


def audit(frame: pd.DataFrame, uncertainty: str = "none") -> fairsect.Report:
    return fairsect.audit(
        frame,
        sensitive=SENSITIVE,
        label="y",
        prediction="p",
        metric=METRICS,
        uncertainty=uncertainty,
    )


def main() -> None:
    print(machine("pandas", "fairlearn"))
    frame = decisions(1_000_000)
    made = []
    peer = seconds(lambda: made.append(metric_frame(frame)), repeats=1)
    for result in audit(frame).results:
        rates = [subgroup.value for subgroup in result.subgroups]
        np.testing.assert_allclose(rates, made[0].by_group[result.metric])
    ours = seconds(lambda: audit(frame), repeats=9)
    bare = seconds(lambda: frame.groupby([*SENSITIVE, "y", "p"]).size(), repeats=9)
    print("1,000,000 rows, 60 subgroups, 3 base metrics, the default panel, no intervals")
    print(f"  fairsect.audit  {ours:8.3f} s")
    print(f"  MetricFrame     {peer:8.3f} s   {peer / ours:.0f} times as long as fairsect")
    print(f"  bare group-by   {bare:8.3f} s   fairsect takes {ours / bare:.2f} times as long")

    frame = decisions(50_000)
    once = seconds(lambda: metric_frame(frame), repeats=1)
    twenty = seconds(lambda: metric_frame(frame, n_boot=20, ci_quantiles=[0.025, 0.975]), repeats=1)
    peer = once + (twenty - once) * 1000 / 20
    ours = seconds(lambda: audit(frame, "auto"))
    print("50,000 rows, the same, with intervals from 1,000 draws")
    print(f"  fairsect.audit  {ours:8.3f} s")
    print(f"  MetricFrame     {peer:8.3f} s   {peer / ours:.0f} times, scaled from 20 of its draws")


if __name__ == "__main__":
    main()

"""The error of the estimate for other scores than the largest gap, and for other kinds of data.

    python benchmarks/estimate_uses.py {scores,means,weights,clusters,classes,controls}

`scores` samples the real truths of estimate.py. Most other parts resample the rows of Adult and
COMPAS, and take the whole data set's values as the truth. A true score is the score of the true
values, for the subgroups and sizes in the sample.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from estimate import (
    MIN_TRUE_SIZE,
    PEOPLE,
    REPORTING,
    Truth,
    draw_sample,
    rates_of,
    raw_tables,
    real_truths,
    show_errors,
)
from scipy.special import ndtr

import fairsect
from fairsect import meta_metric
from fairsect.auditing.impact import subgroup_intervals
from fairsect.inference.estimates import estimate_score, estimate_subgroups
from fairsect.inference.evidence import Evidence
from fairsect.meta import PANEL
from fairsect.metrics.adjusted import adjust_for_strata
from fairsect.metrics.catalogue import measure, read_metrics
from fairsect.metrics.disaggregated import Disaggregated

RATIOS = ("max:one-vs-all:ratio", "mean:one-vs-mean:log-ratio")
GAPS = ("max:one-vs-all", "mean:one-vs-all", "mean:one-vs-mean:size")
DIRECT = ("mutual-information", "subgroup-fairness")
# The numbers of samples: for each truth and size in `scores`, and for each case in other parts.
SCORE_SAMPLES, CASE_SAMPLES = 15, 50
ROWS = 1_000

# A trial draws a sample, and returns its rates with the true values by subgroup.
Trial = Callable[[np.random.Generator], tuple[Disaggregated, dict]]


def true_raw_and_estimated(
    evidence: Evidence, true_shares: np.ndarray, names: tuple[str, ...]
) -> Iterator[dict]:
    """Yield the figures of each score that has an estimate and a finite true and raw value."""
    profile = evidence.rates.profile
    for name in names:
        meta = meta_metric(name)
        true = float(meta.unsmoothed()[0].evaluate(replace(profile, shares=true_shares)))
        raw = float(meta.evaluate(profile))
        estimate, _ = estimate_score(evidence, meta)
        if estimate is not None and np.isfinite([true, raw]).all():
            yield {"name": name, "true": true, "raw": raw, "estimate": estimate}


def scores() -> None:
    names = (*PANEL, "differential-fairness=1", *RATIOS)
    rng, rows = np.random.default_rng(3), []
    for truth, people, _ in product(real_truths(REPORTING), PEOPLE, range(SCORE_SAMPLES)):
        sample = draw_sample(truth, people, rng)
        evidence = Evidence(rates_of(sample))
        figures = list(true_raw_and_estimated(evidence, sample.true_rates[:, None], names))
        for index, estimate in estimate_subgroups(evidence, subgroup_intervals(evidence)).items():
            true, raw = sample.true_rates[index], sample.hits[index] / sample.sizes[index]
            figures.append({"name": "a rate", "true": true, "raw": raw, "estimate": estimate})
        rows += [figure | {"people": people} for figure in figures]
    print(f"The raw error, the estimate's error and their ratio, at {PEOPLE} people")
    frame = pd.DataFrame(rows)
    show_errors(frame, frame.name)


def means() -> None:
    for table, sensitive, columns in [
        ("adult", "sex race marital_status", "hours_per_week age capital_gain capital_loss"),
        ("adult", "sex occupation", "hours_per_week capital_gain"),
        ("adult", "sex race", "education_num capital_gain"),
        ("compas", "sex race age_cat", "decile_score priors_count juv_fel_count"),
    ]:
        for column in columns.split():
            trial = resampling(table, sensitive, f"mean={column}")
            show_case(f"{column} by {sensitive}", trial, GAPS)


def weights() -> None:
    """Use the census weights, and log-normal weights whose design effect is 2.7."""
    cases = product(["sex race marital_status", "sex occupation"], ["y", "long_hours"])
    for (sensitive, outcome), weight in product(cases, ["fnlwgt", "log_normal"]):
        trial = resampling("adult", sensitive, prediction=outcome, weight=weight)
        show_case(f"{outcome} by {sensitive}, {weight}", trial, GAPS + DIRECT)


def clusters() -> None:
    for truth in list(real_truths(REPORTING))[::5]:
        show_case(truth.name, partial(clustered_trial, truth), GAPS + DIRECT)


def classes() -> None:
    for table, sensitive, outcome in [
        ("compas", "sex race age_cat", "score_text"),
        ("compas", "sex race", "score_text"),
        ("adult", "sex race age_band", "relationship"),
        ("adult", "sex race native", "relationship"),
        ("adult", "sex occupation", "age_band"),
    ]:
        trial = resampling(table, sensitive, prediction=outcome, multiclass=True)
        show_case(f"{outcome} by {sensitive}", trial, DIRECT)


def controls() -> None:
    for table, sensitive, outcome, control in [
        ("adult", "sex race marital_status", "y", "education"),
        ("adult", "sex race", "y", "occupation"),
        ("adult", "sex race", "y", "relationship"),
        ("adult", "sex race age_band", "long_hours", "occupation"),
        ("adult", "sex race native", "gains", "education"),
        ("compas", "sex race age_cat", "medium", "priors"),
        ("compas", "sex race", "high", "priors"),
    ]:
        trial = resampling(table, sensitive, prediction=outcome, control=control)
        show_case(f"{outcome} by {sensitive}, within {control}", trial, GAPS)


def show_case(case: str, trial: Trial, names: tuple[str, ...]) -> None:
    """Print the estimate's mean absolute error over the raw score's, for each meta-metric."""
    rng, rows = np.random.default_rng(5), []
    for _ in range(CASE_SAMPLES):
        rates, true_values = trial(rng)
        true_shares = np.array([true_values[key] for key in rates.profile.subgroups.keys])
        rows += true_raw_and_estimated(Evidence(rates), true_shares, names)
    figures = pd.DataFrame(rows).set_index("name")
    errors = figures.sub(figures.true, axis=0).abs().groupby("name", sort=False).mean()
    ratios = errors.estimate / errors.raw
    print(f"{case:55}", *(f"{name} {ratio:.2f}" for name, ratio in ratios.items()), sep=" | ")


def resampling(table: str, sensitive: str, metric: str = "selection_rate", **design) -> Trial:
    rows = raw_tables()[table]
    rows = rows[rows.groupby(sensitive.split()).people.transform("sum") >= MIN_TRUE_SIZE]
    # As text, an attribute has the same keys in every sample.
    rows = rows.astype(dict.fromkeys(sensitive.split(), str))
    rows = rows.assign(log_normal=np.random.default_rng(6).lognormal(0, 1, len(rows)))
    truth = measured(rows, sensitive, metric, **design).profile
    true_values = dict(zip(truth.subgroups.keys, truth.shares, strict=True))

    def trial(rng: np.random.Generator) -> tuple[Disaggregated, dict]:
        sample = rows.iloc[rng.integers(len(rows), size=ROWS)]
        return measured(sample, sensitive, metric, **design), true_values

    return trial


def clustered_trial(truth: Truth, rng: np.random.Generator) -> tuple[Disaggregated, dict]:
    """Draw clusters of five rows in one subgroup, whose latent outcomes have correlation 0.5."""
    cluster = np.arange(ROWS) // 5
    subgroup = rng.choice(len(truth.rates), ROWS, p=truth.shares / truth.shares.sum())[cluster]
    latent = (rng.standard_normal(ROWS)[cluster] + rng.standard_normal(ROWS)) / np.sqrt(2)
    keys = truth.levels.astype(str)
    rows = pd.DataFrame(keys[subgroup]).add_prefix("attribute")
    sensitive = " ".join(rows)
    rows = rows.assign(cluster=cluster, selected=ndtr(latent) < truth.rates[subgroup])
    rates = measured(rows, sensitive, "selection_rate", prediction="selected", cluster="cluster")
    return rates, dict(zip(map(tuple, keys.tolist()), truth.rates[:, None], strict=True))


def measured(rows: pd.DataFrame, sensitive: str, metric: str, **design) -> Disaggregated:
    """Return the rates that an audit of the rows would score."""
    table = fairsect.tabulate(rows, sensitive=sensitive.split(), metric=metric, **design)
    strata = list(measure(table, read_metrics(metric)))
    return adjust_for_strata(strata) if "control" in design else strata[0]


def main() -> None:
    parts = {part.__name__: part for part in (scores, means, weights, clusters, classes, controls)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()

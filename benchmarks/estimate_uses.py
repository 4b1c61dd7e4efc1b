"""Where the hierarchical estimate beats the raw figure: other scores, and other kinds of data.

    python benchmarks/estimate_uses.py PART [--samples N] [--tuning]

Each cell gives the mean absolute error of the raw figure, that of the estimate, and their ratio.
The truths and the method are those of estimate.py. The parts that need rows resample the rows of
Adult and COMPAS, and take the whole data set's values as the truth.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
from estimate import (
    MIN_TRUE_SIZE,
    PEOPLE,
    REPORTING,
    TUNING,
    Sample,
    Truth,
    codes_of,
    draw_sample,
    draws_of,
    estimates,
    rates_of,
    real_truths,
    show,
    tables,
)
from scipy.special import ndtr

import fairsect
from fairsect import meta_metric
from fairsect.inference.evidence import Evidence
from fairsect.inference.hierarchical import mean_draws, rate_draws
from fairsect.inference.sampling import AdjustedRatesModel, CountModel
from fairsect.meta import PANEL, MetaMetric
from fairsect.metrics.adjusted import adjust_for_strata
from fairsect.metrics.catalogue import measure, read_metrics
from fairsect.metrics.disaggregated import Disaggregated

OTHER_SCORES = (
    "mean:one-vs-all:size",
    "mean:one-vs-mean:inverse-size",
    "max:one-vs-mean:size",
    "mean:one-vs-all:distance",
    "l2:one-vs-mean",
    "top=0.1:one-vs-all",
    "min:one-vs-all",
    "max:one-vs-all:ratio",
    "mean:one-vs-mean:ratio",
    "max:one-vs-all:log-ratio",
    "mean:one-vs-mean:log-ratio",
    "differential-fairness=1",
)
GAPS = ("max:one-vs-all", "mean:one-vs-all", "mean:one-vs-mean:size")
DIRECT = ("mutual-information", "subgroup-fairness")
ROW_COUNTS = (1_000, 5_000)
ADULT_MODELS = ("rbf", "linear", "poly", "dct", "bag", "rf", "boost")


def true_and_raw(meta: MetaMetric, sample: Sample) -> tuple[float, float]:
    """Return the true score, which is never smoothed, and the raw score."""
    profile = rates_of(sample).profile
    truth = replace(profile, shares=sample.true_rates[:, None])
    return float(meta.unsmoothed()[0].evaluate(truth)), float(meta.evaluate(profile))


def scores(truths: list[Truth], samples: int) -> None:
    """Measure each meta-metric where the true and the raw score are finite, and a rate itself."""
    metas = list(map(meta_metric, PANEL + OTHER_SCORES))
    # The intervals of some of these scores are slow to compute for many subgroups.
    truths = [truth for truth in truths if len(truth.rates) <= 32]
    rng, rows = np.random.default_rng(3), []
    for truth, people, _ in product(truths, PEOPLE, range(samples)):
        sample = draw_sample(truth, people, rng)
        for meta, estimate in zip(metas, estimates(sample, metas), strict=True):
            true, raw = true_and_raw(meta, sample)
            rows.append((meta.name, people, truth.name, abs(raw - true), abs(estimate - true)))
        rates = [sample.hits / sample.sizes, np.median(draws_of(sample), axis=0)]
        errors = np.abs(rates - sample.true_rates).mean(axis=1)
        rows.append(("a subgroup's rate", people, truth.name, *errors))
    frame = pd.DataFrame(rows, columns=["score", "people", "truth", "raw", "ours"])
    frame = frame[np.isfinite(frame.raw)]
    print(f"At {PEOPLE} people. In brackets, the share of truths on which the estimate wins.")
    for name, errors in frame.groupby("score", sort=False):
        by_truth = errors.groupby(["people", "truth"])[["raw", "ours"]].mean()
        wins = (by_truth.ours < by_truth.raw).groupby("people").mean()
        shares = " ".join(f"{share:.0%}" for share in wins)
        show(f"{name} ({shares})", by_truth.groupby("people").mean().to_numpy())


def rare(truths: list[Truth], samples: int) -> None:
    """Measure ε by the count of the rarer outcome per subgroup, as the rates are scaled down."""
    metas = [meta_metric("differential-fairness"), meta_metric("differential-fairness=1")]
    finite = [truth for truth in truths if truth.rates.min() > 0 and truth.rates.max() < 1]
    rng, rows = np.random.default_rng(4), []
    for truth, factor, people, _ in product(finite, (1, 0.1, 0.01), PEOPLE, range(samples)):
        sample = draw_sample(replace(truth, rates=factor * truth.rates), people, rng)
        rarer = min(sample.hits.sum(), (sample.sizes - sample.hits).sum())
        (true, raw), (_, smoothed) = (true_and_raw(meta, sample) for meta in metas)
        errors = np.abs(np.array([smoothed, *estimates(sample, metas[:1])]) - true)
        rows.append((rarer, rarer / len(sample.sizes), true, np.isinf(raw), *errors))
    columns = ["count", "per subgroup", "true ε", "raw is infinite", "smoothed error", "our error"]
    frame = pd.DataFrame(rows, columns=columns)
    frame["we win"] = frame["our error"] < frame["smoothed error"]
    for column, edges in ("count", [1, 3, 10, 30, 100]), ("per subgroup", [0.3, 1, 3, 10, 30, 100]):
        bands = pd.cut(frame[column], [0, *edges, np.inf], right=False)
        print(frame.groupby(bands, observed=True).mean().iloc[:, 2:].round(2).to_string())


# Kinds of data that need rows


def measured(rows: pd.DataFrame, sensitive: str, metric: str, **design: object) -> Disaggregated:
    """Return the rates that an audit of the rows would score."""
    table = fairsect.tabulate(rows, sensitive=sensitive.split(), metric=metric, **design)
    strata = list(measure(table, read_metrics(metric)))
    return adjust_for_strata(strata) if "control" in design else strata[0]


def posterior(evidence: Evidence) -> np.ndarray:
    """Return draws shaped (draw, subgroup, outcome), in the way that suits the sampling model."""
    rates, sampling, rng = evidence.rates, evidence.sampling, np.random.default_rng(0)
    levels = rates.profile.subgroups.codes
    if isinstance(sampling, CountModel):
        sizes = sampling.counts.sum(axis=1)
        if not rates.all_classes:
            return rate_draws(sampling.counts[:, 0], sizes, levels, rng)[..., None]
        by_class = np.stack([rate_draws(hits, sizes, levels, rng) for hits in sampling.counts.T], 2)
        return by_class / by_class.sum(axis=2, keepdims=True)
    values, errors = sampling.variance_stabilised()
    if isinstance(sampling, AdjustedRatesModel):
        # A linear model can put an adjusted rate outside the range of rates, and so may its draws.
        return mean_draws(values, errors, sampling.cells.sizes, levels, rng)[..., None]
    draws = mean_draws(rates.profile.rates, errors, rates.people[rates.included], levels, rng)
    return np.clip(draws, *rates.metric.span)[..., None]


def show_design(
    name: str,
    trial: Callable[[int, np.random.Generator], tuple[Disaggregated, dict]],
    names: tuple[str, ...],
    samples: int,
) -> None:
    """Measure scores and subgroups' values. `trial` gives a sample and the true values by key."""
    rng, errors = np.random.default_rng(5), defaultdict(list)
    for count, _ in product(ROW_COUNTS, range(samples)):
        rates, true_values = trial(count, rng)
        evidence, profile = Evidence(rates), rates.profile
        truth = np.array([true_values[key] for key in profile.subgroups.keys])
        draws = posterior(evidence)
        for meta in map(meta_metric, names):
            true, raw = (meta.evaluate(replace(profile, shares=s)) for s in (truth, profile.shares))
            median = np.median(meta.evaluate(replace(profile, shares=draws)))
            interval = evidence.score_bounds(meta, float(raw)).interval or (None, None)
            errors[meta.name, count].append(np.abs([raw - true, np.clip(median, *interval) - true]))
        values = np.array([profile.shares, np.median(draws, axis=0)])
        errors["value", count].append(np.abs(values - truth).mean(axis=(1, 2)))
    cells = []
    for figure in (*names, "value"):
        means = [np.mean(errors[figure, count], axis=0) for count in ROW_COUNTS]
        cells.append(" ".join(f"{ours / raw:.2f}" for raw, ours in means))
    print(f"{name:60}", *cells, sep=" | ", flush=True)


def show_heading(names: tuple[str, ...]) -> None:
    print(f"Error over the raw figure's at {ROW_COUNTS} rows:", *names, "a subgroup", sep=" | ")


def values_by_key(rates: Disaggregated) -> dict:
    return dict(zip(rates.profile.subgroups.keys, rates.profile.shares, strict=True))


def show_resampled(
    table: str, sensitive: str, metric: str, names: tuple[str, ...], samples: int, **design: object
) -> None:
    rows = tables()[table]
    rows = rows[rows.groupby(sensitive.split()).people.transform("sum") >= MIN_TRUE_SIZE]
    # As text, an attribute has the same keys in every sample.
    rows = rows.astype(dict.fromkeys(sensitive.split(), str))
    rows = rows.assign(uneven=np.random.default_rng(6).lognormal(0, 1, len(rows)))
    true_values = values_by_key(measured(rows, sensitive, metric, **design))

    def trial(count: int, rng: np.random.Generator) -> tuple[Disaggregated, dict]:
        sample = rows.iloc[rng.integers(len(rows), size=count)]
        return measured(sample, sensitive, metric, **design), true_values

    settings = " ".join(str(value) for value in design.values() if value is not True)
    show_design(f"{settings or metric} by {sensitive}", trial, names, samples)


def means(truths: list[Truth], samples: int) -> None:
    show_heading(GAPS)
    for table, sensitive, columns in [
        ("adult", "sex race marital_status", "hours_per_week age capital_gain capital_loss"),
        ("adult", "sex occupation", "hours_per_week capital_gain"),
        ("adult", "sex race", "education_num capital_gain"),
        ("compas", "sex race age_cat", "decile_score priors_count juv_fel_count"),
    ]:
        for column in columns.split():
            show_resampled(table, sensitive, f"mean={column}", GAPS, samples)


def weights(truths: list[Truth], samples: int) -> None:
    """Use the census weights, and log-normal weights whose design effect is 2.7."""
    show_heading(GAPS + DIRECT)
    cases = product(["sex race marital_status", "sex occupation"], ["y", "long_hours"])
    for (sensitive, outcome), weight in product(cases, ["fnlwgt", "uneven"]):
        design = {"prediction": outcome, "weight": weight}
        show_resampled("adult", sensitive, "selection_rate", GAPS + DIRECT, samples, **design)


def clustered_trial(
    truth: Truth, count: int, rng: np.random.Generator, *, shared: bool
) -> tuple[Disaggregated, dict]:
    """Draw clusters of five rows, whose latent normal outcomes have the correlation 0.5."""
    cluster = np.arange(count) // 5
    subgroup = rng.choice(len(truth.rates), count, p=truth.shares / truth.shares.sum())
    if not shared:
        subgroup = subgroup[cluster]
    latent = (rng.standard_normal(count)[cluster] + rng.standard_normal(count)) / np.sqrt(2)
    keys = truth.levels.astype(str)
    rows = pd.DataFrame(keys[subgroup]).add_prefix("attribute")
    sensitive = " ".join(rows)
    rows = rows.assign(cluster=cluster, selected=ndtr(latent) < truth.rates[subgroup])
    rates = measured(rows, sensitive, "selection_rate", prediction="selected", cluster="cluster")
    return rates, dict(zip(map(tuple, keys.tolist()), truth.rates[:, None], strict=True))


def clusters(truths: list[Truth], samples: int) -> None:
    show_heading(GAPS + DIRECT)
    for shared, truth in product((False, True), truths[::5]):
        name = f"{'shared' if shared else 'nested'}, {truth.name}"
        show_design(name, partial(clustered_trial, truth, shared=shared), GAPS + DIRECT, samples)


def classes(truths: list[Truth], samples: int) -> None:
    """Fit each class against the rest, and rescale each draw's shares to sum to 1."""
    show_heading(DIRECT)
    for table, sensitive, outcome in [
        ("compas", "sex race age_cat", "score_text"),
        ("compas", "sex race", "score_text"),
        ("adult", "sex race age_band", "relationship"),
        ("adult", "sex race native", "relationship"),
        ("adult", "sex occupation", "age_band"),
    ]:
        design = {"prediction": outcome, "multiclass": True}
        show_resampled(table, sensitive, "selection_rate", DIRECT, samples, **design)


def controls(truths: list[Truth], samples: int) -> None:
    show_heading(GAPS)
    for table, sensitive, outcome, control in [
        ("adult", "sex race marital_status", "y", "education"),
        ("adult", "sex race", "y", "occupation"),
        ("adult", "sex race", "y", "relationship"),
        ("adult", "sex race age_band", "long_hours", "occupation"),
        ("adult", "sex race native", "gains", "education"),
        ("compas", "sex race age_cat", "medium", "priors"),
        ("compas", "sex race", "high", "priors"),
    ]:
        design = {"prediction": outcome, "control": control}
        show_resampled(table, sensitive, "selection_rate", GAPS, samples, **design)


def model_samples(sensitive: str, people: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Yield the selection counts of the seven Adult models, on one sample of people."""
    rows = tables()["models"]
    rows = rows[rows.groupby(sensitive.split()).people.transform("sum") >= MIN_TRUE_SIZE]
    groups = rows.groupby(sensitive.split())
    total = partial(np.bincount, groups.ngroup())
    drawn = rng.multinomial(people, rows.people / rows.people.sum())
    seen = total(drawn) > 0
    levels = codes_of(groups.size().index.to_frame())[seen]
    for model in ADULT_MODELS:
        true_rates = total(rows.people * rows[model]) / total(rows.people)
        yield Sample(levels, total(drawn * rows[model])[seen], total(drawn)[seen], true_rates[seen])


def differences(truths: list[Truth], samples: int) -> None:
    """Measure the difference between two models' scores, for every pair of the Adult models."""
    metas = list(map(meta_metric, GAPS + DIRECT))
    first, second = np.array(list(combinations(range(len(ADULT_MODELS)), 2))).T
    rng = np.random.default_rng(7)
    print(f"At {PEOPLE} people: errors of the difference, then the share with the wrong sign.")
    for sensitive in "sex race", "sex race marital_status":
        figures = np.empty((len(PEOPLE), samples, len(ADULT_MODELS), len(metas), 3))
        for size, repeat in np.ndindex(figures.shape[:2]):
            for model, sample in enumerate(model_samples(sensitive, PEOPLE[size], rng)):
                figures[size, repeat, model, :, :2] = [true_and_raw(meta, sample) for meta in metas]
                figures[size, repeat, model, :, 2] = estimates(sample, metas)
        changes = figures[:, :, first] - figures[:, :, second]
        true, measures = changes[..., :1], changes[..., 1:]
        errors = np.abs(measures - true).mean(axis=(1, 2))
        wrong = ((1 - np.sign(measures) * np.sign(true)) / 2).mean(axis=(1, 2))
        for index, meta in enumerate(metas):
            show(f"{meta.name} by {sensitive}", errors[:, index])
            show("    wrong sign", wrong[:, index])


def main() -> None:
    every_part = scores, rare, means, weights, clusters, classes, controls, differences
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--samples", type=int, default=20, help="samples for each truth and size")
    parser.add_argument("--tuning", action="store_true", help="use the tuning truths")
    arguments = parser.parse_args()
    truths = list(real_truths(TUNING if arguments.tuning else REPORTING))
    parts[arguments.part](truths, arguments.samples)


if __name__ == "__main__":
    main()

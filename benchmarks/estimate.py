"""The error of the estimate of the largest gap, beside the error of the raw largest gap.

    python benchmarks/estimate.py {real,fair,hard,choice,time} [--tuning]

A *truth* gives each subgroup's share of the people and its true rate. Samples of a given number of
people are drawn from it, and each sample's scores are compared with the true score of the subgroups
that appear in the sample. Real truths are the rates of Adult and COMPAS, in the subgroups that have
at least 30 people there. The raw files must be in the folder that FAIRSECT_DATA names.

The model's constants were chosen on the real truths that --tuning selects, and on the hard made-up
truths. Figures are reported on the other real truths, which use other combinations of attributes.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import machine
from scipy.special import expit, logit
from scipy.stats import binom

import fairsect
from fairsect import meta_metric
from fairsect._core.subgroups import Subgroups
from fairsect.datasets import load_adult, load_compas
from fairsect.inference.estimates import estimate_score
from fairsect.inference.evidence import Evidence
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.rates import SELECTION_RATE

LARGEST_GAP = meta_metric("max:one-vs-all")
PEOPLE = (1_000, 5_000, 50_000)
MIN_TRUE_SIZE = 30
SAMPLES = 50


@dataclass(frozen=True)
class Truth:
    """Subgroups' true rates. `shares` is the share of all people in each rate's denominator."""

    name: str
    levels: np.ndarray
    shares: np.ndarray
    rates: np.ndarray


@dataclass(frozen=True)
class Sample:
    """The counts of the subgroups that are not empty, with their true rates."""

    levels: np.ndarray
    hits: np.ndarray
    sizes: np.ndarray
    true_rates: np.ndarray


def estimated_gap(sample: Sample) -> float:
    """Return the estimate that `audit(sample)` reports, without the rest of the audit's work."""
    estimate, reason = estimate_score(Evidence(rates_of(sample)), LARGEST_GAP)
    assert estimate is not None, reason
    return estimate


def audit(sample: Sample) -> fairsect.Report:
    subgroups = pd.DataFrame(sample.levels).add_prefix("attribute")
    sensitive = list(subgroups)
    selected = subgroups.assign(selected=1, people=sample.hits)
    rejected = subgroups.assign(selected=0, people=sample.sizes - sample.hits)
    return fairsect.audit(
        pd.concat([selected, rejected]),
        sensitive=sensitive,
        categorical=sensitive,
        prediction="selected",
        count="people",
    )


def rates_of(sample: Sample) -> Rates:
    counts = np.stack([sample.hits, sample.sizes - sample.hits], axis=1)
    return Rates(
        model="model",
        metric=SELECTION_RATE,
        stratum={},
        class_=None,
        all_classes=False,
        outcomes=("selected", "not selected"),
        subgroups=Subgroups.from_keys(map(tuple, sample.levels.tolist()), None),
        sums=np.stack([counts] * 3),
        weighted=False,
        min_size=1,
        reference=None,
    )


def draw_sample(truth: Truth, people: int, rng: np.random.Generator) -> Sample:
    outside = max(1 - truth.shares.sum(), 0)
    sizes = rng.multinomial(people, [*truth.shares, outside])[:-1]
    seen = sizes > 0
    hits = rng.binomial(sizes[seen], truth.rates[seen])
    return Sample(truth.levels[seen], 1.0 * hits, 1.0 * sizes[seen], truth.rates[seen])


# Truths


@cache
def bundled_tables() -> dict[str, pd.DataFrame]:
    """Return the counts that come with fairsect. Each has the label `y` and the count `people`."""
    bundled = files("fairsect") / "data"
    models = pd.read_csv(bundled / "adult.csv").rename(columns={"high_income": "y"})
    counts = pd.read_csv(bundled / "compas.csv")
    counts = counts.assign(y=counts.two_year_recid, medium=counts.decile_score > 4)
    return {"models": models, "counts": counts}


@cache
def raw_tables() -> dict[str, pd.DataFrame]:
    """Return the rows of Adult and COMPAS, with the same two columns."""
    adult = pd.concat([load_adult("train"), load_adult("test")], ignore_index=True)
    adult = adult.assign(
        people=1,
        y=adult.income == ">50K",
        age_band=np.digitize(adult.age, [30, 40, 50, 60]),
        native=adult.native_country == "United-States",
        degree=adult.education_num >= 13,
        long_hours=adult.hours_per_week > 40,
        gains=adult.capital_gain > 0,
        losses=adult.capital_loss > 0,
    )
    compas = load_compas()
    compas = compas.assign(
        people=1,
        y=compas.two_year_recid,
        medium=compas.decile_score > 4,
        high=compas.decile_score > 7,
        felony=compas.c_charge_degree == "F",
        priors=np.digitize(compas.priors_count, [1, 4]),
    )
    return {"adult": adult, "compas": compas}


# Each line is a table, its attributes, and the rates to take. A rate is written as an outcome, or
# as outcome|label for the rate among the people with that label.
TUNING = [
    ("models", "sex marital_status", "rf linear|1 dct|0"),
    ("adult", "sex race age_band", "y long_hours gains"),
    ("adult", "race workclass", "y degree"),
    ("compas", "race age_cat felony", "medium high|0 y"),
    ("models", "race marital_status", "rf boost|0 poly|1"),
    ("adult", "race education", "y"),
    ("adult", "sex race relationship", "y degree long_hours"),
    ("adult", "race age_band", "y degree"),
    ("compas", "race priors felony", "medium y"),
    ("compas", "sex race felony", "medium|0 high y"),
    ("compas", "race age_cat", "medium|1 high felony"),
]
REPORTING = [
    ("models", "sex race marital_status", "boost poly bag|1 rbf|0 dct|1"),
    ("models", "sex race", "rf linear|1 boost|0"),
    ("counts", "sex race age_cat", "medium medium|0 medium|1 y"),
    ("counts", "sex race", "medium medium|0"),
    ("adult", "sex race native", "y degree"),
    ("adult", "sex education", "y long_hours"),
    ("adult", "sex occupation", "y gains"),
    ("adult", "age_band relationship", "degree losses"),
    ("adult", "sex race marital_status age_band", "y long_hours"),
    ("adult", "native_country", "y"),
    ("compas", "sex race priors", "high y felony"),
    ("compas", "sex age_cat priors felony", "medium high|1"),
]


def real_truths(lines: list[tuple[str, str, str]]) -> Iterator[Truth]:
    for table_name, attributes, rates in lines:
        tables = bundled_tables() if table_name in bundled_tables() else raw_tables()
        table = tables[table_name]
        for rate in rates.split():
            outcome, _, label = rate.partition("|")
            rows = table[table.y == int(label)] if label else table
            rows = rows.assign(hits=rows[outcome] * rows.people)
            sums = rows.groupby(attributes.split())[["hits", "people"]].sum()
            sums = sums[sums.people >= MIN_TRUE_SIZE]
            yield Truth(
                f"{table_name}: {rate} by {attributes}",
                codes_of(sums.index.to_frame()),
                sums.people.to_numpy() / table.people.sum(),
                (sums.hits / sums.people).to_numpy(),
            )


def codes_of(attributes: pd.DataFrame) -> np.ndarray:
    return np.column_stack([pd.factorize(attributes[name], sort=True)[0] for name in attributes])


def crossed(name: str, rates: np.ndarray | float) -> Truth:
    """Return a made-up truth of 2 × 5 × 3 subgroups, which hold from 0.3% to 18% of the people."""
    margins = [0.5, 0.5], [0.6, 0.2, 0.1, 0.07, 0.03], [0.6, 0.2, 0.2]
    levels = np.array(list(product(*(range(len(margin)) for margin in margins))))
    shares = np.prod(list(product(*margins)), axis=1)
    return Truth(name, levels, shares, np.broadcast_to(rates, len(levels)))


def harmed(subgroups: list[int], rate: float, others: np.ndarray | float = 0.5) -> Truth:
    truth = crossed("", others)
    rates = truth.rates.copy()
    rates[subgroups] = rate
    shares = " and ".join(f"{share:.1%}" for share in truth.shares[subgroups])
    return replace(truth, name=f"{shares} harmed, at {rate}", rates=rates)


def hard_truths() -> Iterator[Truth]:
    levels = crossed("", 0.5).levels
    signs = (-1.0) ** levels.sum(axis=1)
    noise = np.random.default_rng(1).standard_normal(len(levels))
    additive = 0.5 * levels[:, 0] - 0.2 * levels[:, 1] + 0.2 * levels[:, 2]
    yield crossed("pure interaction, ±0.1", 0.5 + 0.1 * signs)
    yield crossed("pure interaction, ±0.25", 0.5 + 0.25 * signs)
    yield crossed("random interaction", expit(0.7 * noise))
    yield harmed([7], 0.05)
    yield harmed([7], 0.25)
    yield harmed([6], 0.15)
    yield harmed([3], 0.3)
    yield harmed([7, 24], 0.1)
    yield harmed([4, 9, 22], 0.1)
    yield harmed([4, 6, 9, 11, 22, 24, 28], 0.1)
    yield harmed([3], 0.35)
    yield replace(harmed([6], 0.1, expit(additive)), name="3.0% harmed, beside main effects")
    yield crossed("rare outcome, 2%", expit(logit(0.02) + additive))
    yield crossed("rare outcome, 0.3%", expit(logit(0.003) + additive))
    yield replace(harmed([6], 0.15, 0.01), name="rare outcome, 1%, but 15% for 3.0%")
    for share, rate in (0.5, 0.45), (0.5, 0.3), (0.1, 0.4), (0.03, 0.3):
        name = f"two subgroups, {share:.0%} at {rate}"
        yield Truth(name, np.c_[[0, 1]], np.array([1 - share, share]), np.array([0.5, rate]))


def made_fair(truth: Truth) -> Truth:
    overall = np.average(truth.rates, weights=truth.shares)
    return replace(truth, rates=np.full(len(truth.rates), overall))


# Measurements


def largest_gaps(truths: list[Truth], sizes: tuple[int, ...], samples: int) -> pd.DataFrame:
    """Return a row for each sample, with its true, raw and estimated largest gap."""
    rows = []
    for truth, people in product(truths, sizes):
        rng = np.random.default_rng([people, *truth.name.encode()])
        for _ in range(samples):
            sample = draw_sample(truth, people, rng)
            rows.append(
                {
                    "truth": truth.name,
                    "subgroups": len(truth.rates),
                    "people": people,
                    "true": np.ptp(sample.true_rates),
                    "raw": np.ptp(sample.hits / sample.sizes),
                    "estimate": estimated_gap(sample),
                    "clear": is_harm_clear(sample),
                }
            )
    return pd.DataFrame(rows)


def is_harm_clear(sample: Sample) -> bool:
    """Return whether the truly worst-off subgroup is below the rest, at a one-sided p < 0.001."""
    worst = sample.true_rates.argmin()
    hits, size = sample.hits[worst], sample.sizes[worst]
    rest = (sample.hits.sum() - hits) / (sample.sizes.sum() - size)
    return bool(binom.cdf(hits, size, rest) < 0.001)


def show_errors(figures: pd.DataFrame, by: pd.Series) -> None:
    """Print the mean absolute errors of the raw figure and of the estimate, and their ratio."""
    errors = figures[["raw", "estimate"]].sub(figures.true, axis=0).abs()
    for name, rows in errors.groupby(by, sort=by.dtype == "category", observed=True):
        means = rows.groupby(figures.people).mean().to_numpy()
        cells = (f"{raw:.4f} {estimate:.4f} {estimate / raw:.3f}" for raw, estimate in means)
        print(f"{name!s:55}", *cells, sep=" | ")


def show_total(gaps: pd.DataFrame) -> None:
    show_errors(gaps, pd.Series("all", gaps.index))


def show_hidden_harms(gaps: pd.DataFrame) -> None:
    clear = gaps[gaps.clear]
    hidden = (clear.estimate < clear.true / 2).groupby(clear.people)
    print("Clear harms whose estimate is under half the truth:", hidden.agg(["sum", "size"]))


def real(truths: list[Truth]) -> None:
    gaps = largest_gaps(truths, PEOPLE, 3 * SAMPLES)
    show_errors(gaps, gaps.truth)
    show_errors(gaps, pd.cut(gaps.subgroups, [0, 16, 32, np.inf]))
    show_total(gaps)
    show_hidden_harms(gaps)


def fair(truths: list[Truth]) -> None:
    show_total(largest_gaps([made_fair(truth) for truth in truths], PEOPLE, SAMPLES // 4))


def hard(_: list[Truth]) -> None:
    gaps = largest_gaps(list(hard_truths()), PEOPLE, 2 * SAMPLES)
    show_errors(gaps, gaps.truth)
    show_hidden_harms(gaps[gaps.truth.str.contains("harmed")])


def choice(truths: list[Truth]) -> None:
    """Compare each truth with a model whose gaps are 30% smaller, on the same subgroup sizes."""
    rng, wrong = np.random.default_rng(2), []
    for truth, _ in product(truths, range(SAMPLES)):
        overall = np.average(truth.rates, weights=truth.shares)
        worse = draw_sample(truth, PEOPLE[0], rng)
        rates = overall + 0.7 * (worse.true_rates - overall)
        better = replace(worse, hits=1.0 * rng.binomial(worse.sizes.astype(int), rates))
        raw_change = np.ptp(better.hits / better.sizes) - np.ptp(worse.hits / worse.sizes)
        estimated_change = estimated_gap(better) - estimated_gap(worse)
        wrong.append((1 + np.sign([raw_change, estimated_change])) / 2)  # A tie is half an error.
    raw, estimate = np.mean(wrong, axis=0)
    print(f"The wrong one of two models: {raw=:.1%}, {estimate=:.1%}, ratio {estimate / raw:.2f}")


def timing(_: list[Truth]) -> None:
    """Time default audits with and without estimates. The first audit has a single result."""
    sample = draw_sample(crossed("", 0.5), 3_000, np.random.default_rng(0))
    compas = partial(
        fairsect.audit,
        raw_tables()["compas"],
        sensitive=["sex", "race", "age_cat"],
        label="y",
        prediction="medium",
    )
    for name, work in ("30 subgroups", partial(audit, sample)), ("COMPAS", compas):
        times = []
        for _ in range(25):
            # An audit makes no estimates if `posterior` is the reason why there are no draws.
            with patch.object(Evidence, "posterior", "they are switched off"):
                without = cpu_milliseconds(work)
            times.append((without, cpu_milliseconds(work)))
        before, after = np.median(times, axis=0)
        print(f"{name}: {before:.1f} ms without estimates, {after:.1f} ms with them")
    print(machine("numpy", "scipy"))


def cpu_milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1e3 * (time.process_time() - start)


def main() -> None:
    parts = {"real": real, "fair": fair, "hard": hard, "choice": choice, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tuning", action="store_true", help="use the tuning truths")
    arguments = parser.parse_args()
    if arguments.part in ("real", "fair", "hard"):
        print(f"The raw error, the estimate's error and their ratio, at {PEOPLE} people")
    parts[arguments.part](list(real_truths(TUNING if arguments.tuning else REPORTING)))


if __name__ == "__main__":
    main()

"""The error of the hierarchical estimate of a score, beside the error of the raw score.

    python benchmarks/estimate.py [targets | time] [--samples N] [--tuning]

A *truth* gives each subgroup's share of the people and its true rate. Samples of a given number of
people are drawn from it, and each sample's scores are compared with the true score of the subgroups
that appear in the sample. Real truths are the rates of Adult and COMPAS, in the subgroups that have
at least 30 people there. The raw files must be in the folder that FAIRSECT_DATA names.

The model's constants were chosen on the real truths that --tuning selects, and on the hard made-up
truths. Figures are reported on the other real truths, which use other combinations of attributes.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd
from common import machine, seconds
from scipy.special import expit, logit
from scipy.stats import binom

from fairsect import meta_metric
from fairsect._core.subgroups import Subgroups
from fairsect.datasets import load_adult, load_compas
from fairsect.inference.evidence import Evidence
from fairsect.inference.hierarchical import MAX_SUBGROUPS, NoPosterior, rate_draws
from fairsect.meta import PANEL, MetaMetric
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.rates import SELECTION_RATE

LARGEST_GAP = meta_metric("max:one-vs-all")
PEOPLE = (1_000, 5_000, 50_000)
MIN_TRUE_SIZE = 30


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


def estimates(sample: Sample, metas: list[MetaMetric]) -> list[float]:
    """Return each score's estimate: its posterior median, clipped to its confidence interval."""
    evidence = Evidence(rates_of(sample))
    draws = evidence.profile_with_rates(draws_of(sample))
    figures = []
    for meta in metas:
        interval = evidence.score_bounds(meta, evidence.rates.score(meta)[0]).interval
        median = np.median(meta.unsmoothed()[0].evaluate(draws))
        figures.append(float(np.clip(median, *interval)))
    return figures


def draws_of(sample: Sample) -> np.ndarray:
    draws = rate_draws(sample.hits, sample.sizes, sample.levels, np.random.default_rng(0))
    assert not isinstance(draws, NoPosterior), draws
    return draws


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


def score(meta: MetaMetric, sample: Sample, rates: np.ndarray) -> float:
    return meta(rates, sample.sizes, keys=map(tuple, sample.levels.tolist()))


def draw_sample(truth: Truth, people: int, rng: np.random.Generator) -> Sample:
    outside = max(1 - truth.shares.sum(), 0)
    sizes = rng.multinomial(people, [*truth.shares, outside])[:-1]
    seen = sizes > 0
    hits = rng.binomial(sizes[seen], truth.rates[seen])
    return Sample(truth.levels[seen], 1.0 * hits, 1.0 * sizes[seen], truth.rates[seen])


# Truths


@cache
def tables() -> dict[str, pd.DataFrame]:
    """Return the real data sets. Each has the label `y` and the count `people`."""
    bundled = files("fairsect") / "data"
    models = pd.read_csv(bundled / "adult.csv").rename(columns={"high_income": "y"})
    counts = pd.read_csv(bundled / "compas.csv")
    counts = counts.assign(y=counts.two_year_recid, medium=counts.decile_score > 4)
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
    return {"models": models, "counts": counts, "adult": adult, "compas": compas}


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
        table = tables()[table_name]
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
    return np.column_stack([pd.factorize(attributes[name])[0] for name in attributes])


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
    yield replace(harmed([6], 0.1, expit(additive)), name="3.0% harmed, beside main effects")
    yield crossed("rare outcome, 2%", expit(logit(0.02) + additive))
    yield crossed("rare outcome, 0.3%", expit(logit(0.003) + additive))
    yield replace(harmed([6], 0.15, 0.01), name="rare outcome, 1%, but 15% for 3.0%")
    for share, rate in (0.5, 0.45), (0.5, 0.3), (0.1, 0.4), (0.03, 0.3):
        name = f"two subgroups, {share:.0%} at {rate}"
        yield Truth(name, np.c_[[0, 1]], np.array([1 - share, share]), np.array([0.5, rate]))


def with_gaps_scaled(truth: Truth, factor: float) -> Truth:
    overall = np.average(truth.rates, weights=truth.shares)
    return replace(truth, rates=overall + factor * (truth.rates - overall))


# The targets for the largest gap


def largest_gaps(truth: Truth, people: int, samples: int) -> pd.DataFrame:
    """Return the true, raw and estimated largest gap of each sample, and if a harm is clear."""
    rng, rows = np.random.default_rng([people, *truth.name.encode()]), []
    for _ in range(samples):
        sample = draw_sample(truth, people, rng)
        [estimate] = estimates(sample, [LARGEST_GAP])
        raw = np.ptp(sample.hits / sample.sizes)
        rows.append((np.ptp(sample.true_rates), raw, estimate, is_harm_clear(sample)))
    return pd.DataFrame(rows, columns=["true", "raw", "estimate", "clear"])


def is_harm_clear(sample: Sample) -> bool:
    """Return whether the truly worst-off subgroup is below the rest, at a one-sided p < 0.001."""
    worst = sample.true_rates.argmin()
    hits, size = sample.hits[worst], sample.sizes[worst]
    rest = (sample.hits.sum() - hits) / (sample.sizes.sum() - size)
    return bool(binom.cdf(hits, size, rest) < 0.001)


def errors_of(gaps: pd.DataFrame) -> np.ndarray:
    """Return the mean absolute errors of the raw score and of the estimate."""
    return gaps[["raw", "estimate"]].sub(gaps.true, axis=0).abs().mean().to_numpy()


def show(name: str, errors: list[np.ndarray] | np.ndarray) -> None:
    cells = (f"{raw:7.4f} {ours:7.4f} {ours / raw:5.3f}" for raw, ours in errors)
    print(f"{name:60}", *cells, sep=" |", flush=True)


def show_errors(title: str, truths: list[Truth], samples: int, *, each: bool = True) -> list:
    print(f"\n{title}: raw error, the estimate's error and their ratio, at {PEOPLE} people")
    every_gaps, errors = [], []
    for truth in truths:
        gaps = [largest_gaps(truth, people, samples) for people in PEOPLE]
        every_gaps += gaps
        errors.append([errors_of(at_size) for at_size in gaps])
        if each:
            show(truth.name, errors[-1])
    show("all", np.mean(errors, axis=0))
    return every_gaps


def show_hidden_harms(name: str, every_gaps: list[pd.DataFrame]) -> None:
    clear = pd.concat(every_gaps).query("clear")
    raw, ours = ((clear[column] < clear.true / 2).mean() for column in ("raw", "estimate"))
    print(f"under half the truth, of {len(clear)} clear harms in {name}: {raw=:.1%}, {ours=:.1%}")


def show_wrong_choices(truths: list[Truth], samples: int) -> None:
    """Compare each truth with a model whose gaps are 30% smaller, on the same subgroup sizes."""
    rng, wrong = np.random.default_rng(2), []
    for truth, _ in product(truths, range(samples)):
        overall = np.average(truth.rates, weights=truth.shares)
        worse = draw_sample(truth, PEOPLE[0], rng)
        rates = overall + 0.7 * (worse.true_rates - overall)
        better = replace(worse, hits=1.0 * rng.binomial(worse.sizes.astype(int), rates))
        first, second = (
            np.array([np.ptp(sample.hits / sample.sizes), *estimates(sample, [LARGEST_GAP])])
            for sample in (worse, better)
        )
        wrong.append((1 + np.sign(second - first)) / 2)  # A tie counts as half an error.
    raw, ours = np.mean(wrong, axis=0)
    print(f"the wrong one of two models: {raw=:.1%}, {ours=:.1%}, ratio {ours / raw:.2f}")


def targets(truths: list[Truth], samples: int) -> None:
    real = show_errors("Real truths", truths, samples)
    fair = [with_gaps_scaled(truth, 0) for truth in truths]
    show_errors("Fair models", fair, max(samples // 4, 1), each=False)
    hard_cases = list(hard_truths())
    hard = show_errors("Hard truths", hard_cases, 2 * samples)
    print()
    show_hidden_harms("real truths", real)
    names = np.repeat([truth.name for truth in hard_cases], len(PEOPLE))
    harms = [gaps for gaps, name in zip(hard, names, strict=True) if "harmed" in name]
    show_hidden_harms("harmed subgroups", harms)
    show_hidden_harms("harmed subgroups, at 1,000 people", harms[:: len(PEOPLE)])
    show_wrong_choices(truths, samples)


def timings(truths: list[Truth], samples: int) -> None:
    rng = np.random.default_rng(0)
    cases = {"30 subgroups": crossed("", 0.5), "30, one an outlier": harmed([3], 0.05)}
    for shape in (2, 5), (10, 10, 2), (40, 10, MAX_SUBGROUPS // 400):
        levels = np.array(list(np.ndindex(shape)))
        shares, rates = np.full(len(levels), 1 / len(levels)), rng.beta(9, 9, len(levels))
        cases[f"{len(levels)} subgroups"] = Truth("", levels, shares, rates)
    metas = list(map(meta_metric, PANEL))
    for name, truth in cases.items():
        sample = draw_sample(truth, 100 * len(truth.levels), rng)
        profile = replace(rates_of(sample).profile, shares=draws_of(sample)[..., None])
        drawing = seconds(lambda sample=sample: draws_of(sample), samples)
        scoring = seconds(lambda profile=profile: [meta.evaluate(profile) for meta in metas])
        print(f"{name:20} draws {1e3 * drawing:.2f} ms, the panel's scores {1e3 * scoring:.2f} ms")
    print(machine("numpy", "scipy"))


def main() -> None:
    parts = {"targets": targets, "time": timings}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, default="targets")
    parser.add_argument("--samples", type=int, default=50, help="samples for each truth and size")
    parser.add_argument("--tuning", action="store_true", help="use the tuning truths")
    arguments = parser.parse_args()
    truths = list(real_truths(TUNING if arguments.tuning else REPORTING))
    parts[arguments.part](truths, arguments.samples)


if __name__ == "__main__":
    main()

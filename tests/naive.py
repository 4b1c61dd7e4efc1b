"""A second implementation of every meta-metric: the definitions, in plain loops over fractions."""

import itertools
import math
from fractions import Fraction

AGGREGATORS = [
    *("l1", "l2", "l0.5", "l7", "power-mean=1", "power-mean=2", "power-mean=0.5"),
    *("max", "min", "mean", "top=0.4", "threshold=0.2", "threshold=0"),
]
COMPARISONS = ["one-vs-all", "one-vs-mean", "one-vs-unweighted-mean", "one-vs-reference"]
GAPS = ["", ":ratio", ":log-ratio"]
WEIGHTS = ["", ":size", ":inverse-size", ":distance", ":size:distance=race@2"]

COMPOSED = [
    f"{aggregator}:{comparison}{gap}{weight}"
    for aggregator, comparison, gap, weight in itertools.product(
        AGGREGATORS, COMPARISONS, GAPS, WEIGHTS
    )
    if "distance" not in weight or "mean" not in comparison
]
DIRECT = [
    "mutual-information",
    "differential-fairness",
    "differential-fairness=1",
    "subgroup-fairness",
]
EVERY_META = COMPOSED + DIRECT
ATTRIBUTES = ("sex", "race")


def score(name, selected, sizes, keys, reference=0):
    selected, sizes = [int(k) for k in selected], [int(n) for n in sizes]
    if name in DIRECT:
        return direct(name, [(k, n - k) for k, n in zip(selected, sizes, strict=True)], keys)
    aggregator, comparison, *rest = name.split(":")
    rates = [Fraction(k, n) for k, n in zip(selected, sizes, strict=True)]
    everyone = range(len(rates))
    if comparison == "one-vs-all":
        members = list(itertools.combinations(everyone, 2))
    elif comparison == "one-vs-reference":
        members = [(i, reference) for i in everyone if i != reference]
    else:
        members = [(i,) for i in everyone]
    pooled = Fraction(sum(selected), sum(sizes))
    centre = pooled if comparison == "one-vs-mean" else sum(rates) / len(rates)
    gaps = [gap(rest, rates[m[0]], rates[m[1]] if len(m) == 2 else centre) for m in members]
    weights = [math.prod(weight(word, m, sizes, keys) for word in rest) for m in members]
    weights = [w * len(weights) / sum(weights) for w in weights]
    return aggregate(aggregator, gaps, weights)


def gap(words, a, b):
    if a == b:
        return 0
    if "ratio" in words:
        return 1 - min(a, b) / max(a, b)
    if "log-ratio" in words:
        return math.inf if min(a, b) == 0 else math.log(max(a, b) / min(a, b))
    return abs(a - b)


def weight(word, members, sizes, keys):
    size = math.prod(sizes[i] for i in members)
    if word.startswith("distance"):
        saliences = (1, 2) if word == "distance=race@2" else (1, 1)
        first, second = (keys[i] for i in members)
        return sum(s for s, a, b in zip(saliences, first, second, strict=True) if a != b)
    return {"size": size, "inverse-size": 1 / size}.get(word, 1)


def aggregate(word, gaps, weights):
    word, _, argument = word.partition("=")
    if word == "threshold":
        above = [w for g, w in zip(gaps, weights, strict=True) if g > Fraction(argument)]
        return sum(above) / len(gaps)
    gaps = sorted(float(g) * w for g, w in zip(gaps, weights, strict=True))
    if word == "top":
        largest = gaps[-math.ceil(Fraction(argument) * len(gaps)) :]
        return sum(largest) / len(largest)
    if word in ("max", "min", "mean"):
        return {"max": gaps[-1], "min": gaps[0], "mean": sum(gaps) / len(gaps)}[word]
    q = float(argument or word[1:])
    return (sum(g**q for g in gaps) / (len(gaps) if argument else 1)) ** (1 / q)


def direct(name, table, keys):
    """`table` has, for each subgroup, the number of people with each outcome."""
    total, outcomes = sum(map(sum, table)), range(len(table[0]))
    overall = [Fraction(sum(row[y] for row in table), total) for y in outcomes]
    if name == "mutual-information":
        return sum(
            row[y] / total * math.log(Fraction(row[y], sum(row)) / overall[y])
            for row in table
            for y in outcomes
            if row[y]
        )
    if name == "subgroup-fairness":
        return max(gammas(table, keys).values())
    c = Fraction(name.partition("=")[2] or 0)
    chances = [[(row[y] + c / len(outcomes)) / (sum(row) + c) for y in outcomes] for row in table]
    return max(gap(["log-ratio"], a[y], b[y]) for a in chances for b in chances for y in outcomes)


def gammas(table, keys):
    """Each group's γ, by its key with ... for the attributes that it leaves free."""
    total, outcomes = sum(map(sum, table)), range(len(table[0]))
    groups = {}
    for key, row in zip(keys, table, strict=True):
        for group in itertools.product(*((value, ...) for value in key)):
            groups.setdefault(group, []).append(row)
    everyone = groups.pop((...,) * len(keys[0]))

    def rate(rows, y):
        return sum(row[y] for row in rows) / sum(map(sum, rows))

    return {
        group: sum(map(sum, rows))
        / total
        * max(abs(rate(rows, y) - rate(everyone, y)) for y in outcomes)
        for group, rows in groups.items()
    }

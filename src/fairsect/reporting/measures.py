"""Plain names and units for the meta-metrics, for a reader who is not a statistician.

For example, "max:one-vs-all" on a rate is called "the largest gap between two subgroups", and its
score of 0.125 is written as "12.5 points".
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fairsect.auditing.results import Score
from fairsect.metrics.metric import Metric
from fairsect.render.answer import capitalised
from fairsect.render.notation import format_number, format_points


class _PlainName(NamedTuple):
    """Templates in which `{noun}` is the base metric's noun, such as "rate"."""

    article: str
    name: str
    # What a `{limit}` on the score demands, where that is plainer than the name.
    demand: str = ""


# The meta-metrics whose score is a gap, in the unit of the base metric.
_GAPS = {
    "max:one-vs-all": _PlainName(
        "the",
        "largest gap between two subgroups",
        "no two subgroups may be more than {limit} apart",
    ),
    "max:one-vs-mean": _PlainName(
        "the",
        "largest gap from the overall {noun}",
        "no subgroup may be more than {limit} from the overall {noun}",
    ),
    "max:one-vs-reference": _PlainName(
        "the",
        "largest gap from the reference subgroup",
        "no subgroup may be more than {limit} from the reference subgroup",
    ),
    "mean:one-vs-all": _PlainName("the", "average gap between two subgroups"),
    "mean:one-vs-mean": _PlainName("a", "subgroup's average gap from the overall {noun}"),
    "mean:one-vs-mean:size": _PlainName(
        "the",
        "typical gap from the overall {noun}",
        "the typical person's subgroup may be at most {limit} from the overall {noun}",
    ),
}
# The meta-metrics whose score has a scale of its own.
_OTHER_SCALES = {
    "threshold=0.1:one-vs-all": _PlainName(
        "the", "share of pairs of subgroups that are over 0.1 apart"
    ),
    "mutual-information": _PlainName(
        "the", "amount that a person's subgroup tells of their outcome"
    ),
    "differential-fairness": _PlainName("the", "largest log ratio between two subgroups"),
    "subgroup-fairness": _PlainName(
        "the", "largest of any group's gap times its share of everyone"
    ),
}


@dataclass(frozen=True)
class Measure:
    """How to write about one meta-metric of one base metric.

    Attributes:
        name: A noun phrase for use in a sentence: "the largest gap between two subgroups".
        metric: The base metric.
        is_gap: Whether the score is in the base metric's unit.
        demand: A template for what a limit demands, or "" if the name says it well enough.
        bounds_each: Whether a limit on the score bounds every subgroup, unlike a limit on a mean.
        label: The name as a table's row shows it: "Largest gap between two subgroups".
    """

    name: str
    metric: Metric
    is_gap: bool = False
    demand: str = ""
    bounds_each: bool = False
    label: str = ""

    @property
    def in_points(self) -> bool:
        """Whether the score is a gap between rates, and so is written in percentage points."""
        return self.is_gap and self.metric.is_rate

    def number(self, score: float | None, *, beside: float | None = None) -> str:
        """The score without its unit, in enough digits to tell it from the limit `beside`."""
        if score is not None and beside is not None and math.isclose(score, beside, abs_tol=1e-9):
            beside = None
        if self.in_points and score is not None and math.isfinite(score):
            return format_points(score, limit=beside)
        return format_number(score, limit=beside)

    def amount(self, score: float | None, *, beside: float | None = None) -> str:
        """The score with its unit, if it has a unit: "12.5 points"."""
        number = self.number(score, beside=beside)
        if self.in_points and score is not None and math.isfinite(score):
            return f"{number} points"
        return number

    def limit(self, limit: float) -> str:
        """A user's limit, without trailing zeros: "5 points" or "0.22"."""
        if not self.in_points:
            return f"{limit:g}"
        return f"{100 * limit:g} {'point' if math.isclose(limit, 0.01) else 'points'}"

    def at_most(self, limit: float) -> str:
        """A clause that states a limit: "no two subgroups may be more than 5 points apart"."""
        if self.demand:
            return self.demand.format(limit=self.limit(limit), noun=self.metric.noun)
        return f"{self.name} may be at most {self.limit(limit)}"


def measure_of(score: Score, metric: Metric) -> Measure:
    """The `Measure` for this score's meta-metric."""
    return measure_named(score.meta, metric, score.description)


def measure_named(meta: str, metric: Metric, description: str = "") -> Measure:
    """The `Measure` for a meta-metric. One that has no plain name goes by its `description`."""
    bounds_each = meta.startswith(("max:", "differential-fairness")) and "size" not in meta
    plain = _GAPS.get(meta) or _OTHER_SCALES.get(meta)
    if plain is None:
        # The description may be a user's own, so it is available only as a sentence.
        label = description.removesuffix(".") or f"The score called {meta}"
        name = label[0].lower() + label[1:]
        return Measure(name, metric, bounds_each=bounds_each, label=capitalised(label))
    bare_name = plain.name.format(noun=metric.noun)
    name = f"{plain.article} {bare_name}"
    label = capitalised(bare_name if plain.article == "the" else name)
    return Measure(name, metric, meta in _GAPS, plain.demand, bounds_each, label)

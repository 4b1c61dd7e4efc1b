"""The meta-metrics in words for a reader who is no statistician."""

import math
from dataclasses import dataclass

from fairsect.auditing.results import Score
from fairsect.metrics.metric import Metric
from fairsect.render.notation import format_number, format_percent
from fairsect.reporting.findings import ScoreReading


@dataclass(frozen=True)
class Measure:
    """One meta-metric of one base metric. A gap is in that metric's own unit."""

    name: str
    metric: Metric
    is_gap: bool = False
    # What a limit on it demands, where that can be said more plainly than by its name.
    demand: str = ""
    # Whether it bounds every subgroup, so that none can hide in an average.
    bounds_each: bool = False

    @property
    def in_points(self) -> bool:
        return self.is_gap and self.metric.is_rate

    def number(self, score: float | None, *, beside: float | None = None) -> str:
        """With enough digits to tell it from the limit that it stands `beside`."""
        if score is not None and beside is not None and math.isclose(score, beside, abs_tol=1e-9):
            beside = None
        if self.in_points and score is not None and math.isfinite(score):
            return format_percent(score, limit=beside).removesuffix("%")
        return format_number(score, limit=beside)

    def amount(self, score: float | None, *, beside: float | None = None) -> str:
        is_finite = score is not None and math.isfinite(score)
        return self.number(score, beside=beside) + " points" * (self.in_points and is_finite)

    def limit(self, limit: float) -> str:
        """As the user wrote it."""
        if not self.in_points:
            return f"{limit:g}"
        return f"{100 * limit:g} {'point' if math.isclose(limit, 0.01) else 'points'}"

    def at_most(self, limit: float) -> str:
        demand = self.demand.format(self.limit(limit), self.metric.noun)
        return demand or f"{self.name} may be at most {self.limit(limit)}"


_GAPS = {
    "max:one-vs-all": (
        "the largest gap between two subgroups",
        "no two subgroups may be more than {} apart",
    ),
    "max:one-vs-mean": (
        "the largest gap from the overall {}",
        "no subgroup may be more than {} from the overall {}",
    ),
    "max:one-vs-reference": (
        "the largest gap from the reference subgroup",
        "no subgroup may be more than {} from the reference subgroup",
    ),
    "mean:one-vs-all": ("the average gap between two subgroups", ""),
    "mean:one-vs-mean": ("a subgroup's average gap from the overall {}", ""),
    "mean:one-vs-mean:size": (
        "the typical gap from the overall {}",
        "the typical person's subgroup may be at most {} from the overall {}",
    ),
}
_OTHERS = {
    "threshold=0.1:one-vs-all": "the share of pairs of subgroups that are over 0.1 apart",
    "mutual-information": "the amount that a person's subgroup tells of their outcome",
    "differential-fairness": "the largest log ratio between two subgroups",
    "subgroup-fairness": "the largest of any group's gap times its share of everyone",
}
READINGS = {
    ScoreReading.REAL: "real",
    ScoreReading.DROWNED: "drowned",
    ScoreReading.CHANCE: "chance",
    ScoreReading.ZERO: "",
    ScoreReading.MISSED: "missed",
    ScoreReading.UNTESTED: "untested",
    ScoreReading.UNDEFINED: "",
}
_EXPLAINED = {
    ScoreReading.REAL: "Real: beyond noise.",
    ScoreReading.CHANCE: "Chance: could be noise.",
    ScoreReading.DROWNED: "Drowned: tiny subgroups would score as much by chance.",
    ScoreReading.MISSED: "Missed: there is a gap, which this score does not register.",
}


def measure_of(score: Score, metric: Metric) -> Measure:
    return measure_named(score.meta, metric, score.description)


def measure_named(meta: str, metric: Metric, description: str = "") -> Measure:
    bounds_each = meta.startswith(("max:", "differential-fairness"))
    if meta in _GAPS:
        name, demand = _GAPS[meta]
        return Measure(name.format(metric.noun), metric, True, demand, bounds_each)
    described = description.removesuffix(".") or f"the score called {meta}"
    name = _OTHERS.get(meta) or described[0].lower() + described[1:]
    return Measure(name, metric, bounds_each=bounds_each and "size" not in meta)


def key_to(readings: set[ScoreReading]) -> str:
    """What these readings mean, each said once."""
    return " ".join(words for reading, words in _EXPLAINED.items() if reading in readings)

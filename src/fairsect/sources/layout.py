"""Which columns are read, and what is made of them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.text import SPACES, as_text, as_tuple, number_text, quote, snap_to_decimal
from fairsect.metrics.catalogue import means_to_sum
from fairsect.metrics.means import MeanMetric
from fairsect.metrics.metric import Metric
from fairsect.options.declarations import ReadOptions
from fairsect.sources.number_parsing import number_in
from fairsect.table.design import Design

# MERGED from sources.filters.row_tests:
# The tests of --where, as the user wrote them.


_OPERATOR = re.compile("!=|<=|>=|<|>|=")


@dataclass(frozen=True, order=True)
class RowTest:
    column: str
    operator: str
    # Empty for the missing value.
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    @property
    def is_ordering(self) -> bool:
        return self.operator not in ("=", "!=")


def read_test(text: object) -> RowTest:
    """Split at the first operator that makes a test, so that `band=<30` and `pay>50K=1` both do."""
    for sign in _OPERATOR.finditer(text) if isinstance(text, str) else ():
        column, value = sign.string[: sign.start()].strip(SPACES), sign.string[sign.end() :]
        test = RowTest(column, sign[0], as_text(value) or "")
        if sign[0] == "<" and value.startswith(">"):
            break
        if column and (
            not test.is_ordering or is_date(test.value) or number_in(test.value) is not None
        ):
            return test
    raise FairsectError(
        f"{option_name('where')} cannot take {quote(str(text), 80)}.",
        "write one test at a time, in quotes: COL=VALUE, COL!=VALUE, or <, <=, > or >= with a "
        "plain number or a date, as in 'age>=18' or 'day<2026-03-01'.",
    )


def is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


# MERGED from sources.layout:
# Which columns are read, and what is made of them.


class ScoreCut(NamedTuple):
    """A cut that was found in the data. A score is positive if it reaches the `edge`."""

    edge: float
    # What is reported: the lowest score that is selected, or else the median.
    value: float


class Layout(ReadOptions):
    """The reading options, and what follows from them."""

    where: tuple[RowTest, ...]
    level_rules: LevelRules
    # The base metrics asked for, since they decide what is summed. None are the default rates.
    metrics: tuple[Metric, ...]
    # Whether each score is also cut above its median, as a hiring audit needs.
    at_median: bool = False
    # Whether a low score is the good one. Scores and thresholds are then negated before any cut.
    lower_is_better: bool = False
    # By model, once `score_cuts` has found them.
    found_cuts: Mapping[str, ScoreCut] = field(default_factory=dict)
    every_cutoff: bool = False
    # Whether calibration was only assumed, and so gives way if the scores are no probabilities.
    may_skip_calibration: bool = False
    # The scores that are set against the label though no base metric asks for it.
    calibrated: tuple[str, ...] = ()
    # Up to this many rows are kept for a metric that is only close without them.
    most_rows: int = 0
    # Subgroups of fewer people have no say in whether a score is a probability.
    withhold_below: int = 0

    @property
    def needs_quantiles(self) -> bool:
        return bool(self.scores and (self.shares or self.at_median))

    @property
    def cuts_scores(self) -> bool:
        return bool(self.thresholds or self.shares or self.needs_quantiles)

    @property
    def wants_rates(self) -> bool:
        asked = any(metric.is_rate for metric in self.metrics)
        return asked or not self.metrics or self.soft or self.cuts_scores

    @property
    def row_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.needs_rows]

    @property
    def banded(self) -> tuple[str, ...]:
        """The scores whose sums by band are kept."""
        return tuple(dict.fromkeys([*self.banded_as_asked, *self.calibrated]))

    @property
    def banded_as_asked(self) -> tuple[str, ...]:
        """Those of them that a base metric or the curve of every cut-off reads."""
        if any(metric.reads_bands for metric in self.metrics):
            return self.measured_scores
        return self.scores if self.every_cutoff else ()

    @property
    def needs_bands(self) -> bool:
        """Whether the rows in memory would not do in their place."""
        return self.every_cutoff or any(m.reads_bands and not m.prefers_rows for m in self.metrics)

    @property
    def needs_probabilities(self) -> bool:
        """Whether banded scores outside 0 to 1 are refused."""
        asked = any(metric.is_calibration for metric in self.metrics)
        return asked and not self.may_skip_calibration

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.predictions + self.scores))

    @property
    def decisions(self) -> tuple[str, ...]:
        """The prediction columns, if they are read as classes."""
        return self.predictions if self.wants_rates else ()

    @property
    def measured_scores(self) -> tuple[str, ...]:
        """The columns that a base metric reads as a model's numbers."""
        needed = any(metric.reads_scores for metric in self.metrics)
        return (self.scores if self.wants_rates else self.outputs) if needed else ()

    @property
    def means(self) -> list[tuple[str, MeanMetric]]:
        return means_to_sum(self.metrics, self.measured_scores, clustered=bool(self.cluster))

    @property
    def label_is_class(self) -> bool:
        needed = self.wants_rates or self.banded or any(m.label == "class" for m in self.metrics)
        return bool(needed) and self.label is not None

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.control + self.sensitive

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is read."""
        names = (*self.attributes, self.label, *self.outputs, *(column for column, _ in self.means))
        tested = (test.column for test in self.where)
        others = (self.weight, self.count, self.cluster, *tested, *self.categorical)
        return tuple(dict.fromkeys(name for name in (*names, *others) if name is not None))

    @property
    def labels_alone(self) -> bool:
        return self.wants_rates and not self.outputs

    @property
    def options(self) -> dict[str, object]:
        """The options that a table of sums records, in the form that two layouts compare by."""
        recorded = (each for each in self.declared.values() if each.in_table != "no")
        return {each.name: getattr(self, each.attribute) for each in recorded}

    @property
    def must_agree(self) -> tuple[str, ...]:
        return tuple(name for name, each in self.declared.items() if each.in_table == "must agree")

    @cached_property
    def _meant(self) -> dict[float, float]:
        """Each threshold without its rounding error, unless only that tells two of them apart."""
        meant = {threshold: snap_to_decimal(threshold) for threshold in self.thresholds}
        uses = Counter(meant.values())
        return {given: short if uses[short] == 1 else given for given, short in meant.items()}

    def cuts_of(self, score: str) -> dict[str, float]:
        """The models that cut this score, from the lowest edge up."""
        return dict(sorted(self._cuts(score), key=lambda cut: cut[1]))

    def _edge(self, threshold: float) -> float:
        """A score reaches a threshold if it equals it as given or as named."""
        both = threshold, self._meant[threshold]
        return -max(both) if self.lower_is_better else min(both)

    def _cuts(self, score: str) -> list[tuple[str, float]]:
        cuts = [(self.threshold_model(score, t), self._edge(t)) for t in self.thresholds]
        models = [self.share_model(score, share) for share in self.shares]
        models += [self.median_model(score)] * self.at_median
        # Until the cuts are found, any will do for naming the models and checking the rows.
        return cuts + [(model, self.found_cuts.get(model, [0.0])[0]) for model in models]

    @staticmethod
    def share_model(score: str, share: float) -> str:
        return f"{score}:top{100 * snap_to_decimal(share):.10g}%"

    @staticmethod
    def median_model(score: str) -> str:
        return f"{score}>median"

    def threshold_model(self, score: str, threshold: float) -> str:
        return f"{score}>={number_text(self._meant[threshold])}"

    @property
    def design(self) -> Design:
        soft = self.scores if self.soft else ()
        cut = (model for score in self.scores for model, _ in self._cuts(score))
        return Design(
            sensitive=self.sensitive,
            control=self.control,
            models=as_tuple(self.label) if self.labels_alone else (*self.decisions, *cut, *soft),
            soft_models=soft,
            bins=self.bins,
            labelled=self.label_is_class,
            labels_alone=self.labels_alone,
            multiclass=self.multiclass,
            weighted=self.weight is not None,
            keep_case=self.keep_case,
            means=tuple((column, metric.name) for column, metric in self.means),
            keeps_rows=bool(self.row_metrics),
            cluster=self.cluster,
            banded=self.banded_as_asked,
            calibrated=self.calibrated,
            band_metrics=tuple(metric.name for metric in self.metrics if metric.reads_bands),
        )

"""The `Layout`: which columns are read, and what is summed from them.

A layout is the reading options together with the base metrics that were asked for. It depends on no
data, so the design of the table, and with it every other option, can be checked before a row is
read. `layout_rules.read_layout` builds and validates it.

A *model* is anything that gives each row a decision: a prediction column, a score at one cut-off
(named like "risk>=0.5" or "risk:top30%"), or a score read as a probability with `soft`.
"""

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
from fairsect.sources.number_parsing import finite_number
from fairsect.table.design import Design

_OPERATOR = re.compile("!=|<=|>=|<|>|=")


@dataclass(frozen=True, order=True)
class RowCondition:
    """One condition of `where`, such as "age>=18". An empty `value` is the missing value."""

    column: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    @property
    def is_ordering(self) -> bool:
        """Whether the operator is <, <=, > or >=."""
        return self.operator not in ("=", "!=")


class ScoreCut(NamedTuple):
    """A cut-off that was found in the data.

    Attributes:
        edge: The number that the query compares with. A score that reaches it is positive.
        value: The number that is reported: the lowest selected score, or the median.
    """

    edge: float
    value: float


class Layout(ReadOptions):
    """The reading options, and what follows from them.

    Attributes:
        where: The parsed conditions that a row must pass.
        level_rules: How raw values become the attributes' levels.
        metrics: The base metrics asked for. Empty stands for the default rates.
        at_median: Whether each score is also cut above its median, as a hiring audit needs.
        lower_is_better: Whether scores and thresholds are negated before any cut.
        quantile_cuts: By model, the cut-offs that `score_cuts` has found in the data.
        every_cutoff: Whether rates are wanted at every cut-off of each score.
        may_skip_calibration: Whether calibration is only a default metric, to be dropped without
            an error if the scores are not probabilities.
        calibrated: The scores whose calibration is checked though no base metric asks for it.
        max_rows_kept: How many rows may be kept in memory, to make ROC AUC exact.
        withhold_below: Smaller subgroups are ignored in judging whether a score is a probability.
    """

    where: tuple[RowCondition, ...]
    level_rules: LevelRules
    metrics: tuple[Metric, ...]
    at_median: bool = False
    lower_is_better: bool = False
    quantile_cuts: Mapping[str, ScoreCut] = field(default_factory=dict)
    every_cutoff: bool = False
    may_skip_calibration: bool = False
    calibrated: tuple[str, ...] = ()
    max_rows_kept: int = 0
    withhold_below: int = 0

    @property
    def design(self) -> Design:
        """The design of the table that this layout will produce."""
        soft_models = self.scores if self.soft else ()
        if self.labels_alone:
            models = as_tuple(self.label)
        else:
            cut_models = [model for score in self.scores for model, _ in self._cuts(score)]
            models = (*self.decisions, *cut_models, *soft_models)
        return Design(
            sensitive=self.sensitive,
            control=self.control,
            models=models,
            soft_models=soft_models,
            bins=self.bins,
            labelled=self.label_is_class,
            labels_alone=self.labels_alone,
            multiclass=self.multiclass,
            weighted=self.weight is not None,
            keep_case=self.keep_case,
            means=tuple((column, metric.name) for column, metric in self.means),
            keeps_rows=bool(self.row_metrics),
            cluster=self.cluster,
            banded=self.scores_binned_on_request,
            calibrated=self.calibrated,
            band_metrics=tuple(metric.name for metric in self.metrics if metric.reads_bands),
        )

    @property
    def options(self) -> dict[str, object]:
        """The options that a table of sums records, by name."""
        recorded = (option for option in self.declared.values() if option.in_table != "no")
        return {option.name: getattr(self, option.attribute) for option in recorded}

    @property
    def must_agree(self) -> tuple[str, ...]:
        """The options that two tables must share before they can be added."""
        declared = self.declared.items()
        return tuple(name for name, option in declared if option.in_table == "must agree")

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is read."""
        names = (
            *self.attributes,
            self.label,
            *self.outputs,
            *(column for column, _ in self.means),
            self.weight,
            self.count,
            self.cluster,
            *(condition.column for condition in self.where),
            *self.categorical,
        )
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def attributes(self) -> tuple[str, ...]:
        """The columns whose values make a subgroup's key: the controls, then the sensitive."""
        return self.control + self.sensitive

    @property
    def outputs(self) -> tuple[str, ...]:
        """The prediction and score columns."""
        return tuple(dict.fromkeys(self.predictions + self.scores))

    @property
    def decisions(self) -> tuple[str, ...]:
        """The prediction columns, if they are read as classes and not as a regression's numbers."""
        return self.predictions if self.wants_rates else ()

    @property
    def measured_scores(self) -> tuple[str, ...]:
        """The columns that some base metric reads as a model's numeric output."""
        if not any(metric.reads_scores for metric in self.metrics):
            return ()
        return self.scores if self.wants_rates else self.outputs

    @property
    def means(self) -> list[tuple[str, MeanMetric]]:
        """Each column and mean that must be summed. Two metrics may share one."""
        return means_to_sum(self.metrics, self.measured_scores, clustered=bool(self.cluster))

    @property
    def row_metrics(self) -> list[Metric]:
        """The base metrics that cannot be computed from sums, such as a user's function."""
        return [metric for metric in self.metrics if metric.needs_rows]

    @property
    def wants_rates(self) -> bool:
        """Whether confusion matrices are summed."""
        is_asked = any(metric.is_rate for metric in self.metrics)
        return is_asked or not self.metrics or self.soft or self.cuts_scores

    @property
    def labels_alone(self) -> bool:
        """Whether there is no model, so that the labels themselves are audited."""
        return self.wants_rates and not self.outputs

    @property
    def label_is_class(self) -> bool:
        """Whether the label is read as a class, and is therefore a key of the group-by."""
        if self.label is None:
            return False
        is_asked = any(metric.label == "class" for metric in self.metrics)
        return bool(self.wants_rates or self.binned_scores or is_asked)

    @property
    def binned_scores(self) -> tuple[str, ...]:
        """The scores that are summed by score bin."""
        return tuple(dict.fromkeys([*self.scores_binned_on_request, *self.calibrated]))

    @property
    def scores_binned_on_request(self) -> tuple[str, ...]:
        """The scores whose bins a base metric or `every_cutoff` reads."""
        if any(metric.reads_bands for metric in self.metrics):
            return self.measured_scores
        return self.scores if self.every_cutoff else ()

    @property
    def needs_score_bins(self) -> bool:
        """Whether the score bins are essential, so that rows in memory cannot replace them."""
        return self.every_cutoff or any(m.reads_bands and not m.prefers_rows for m in self.metrics)

    @property
    def needs_probabilities(self) -> bool:
        """Whether binned scores outside 0 to 1 are refused."""
        is_asked = any(metric.is_calibration for metric in self.metrics)
        return is_asked and not self.may_skip_calibration

    @property
    def needs_quantiles(self) -> bool:
        """Whether some cut-off must be found in the data before the main group-by."""
        return bool(self.scores and (self.shares or self.at_median))

    @property
    def cuts_scores(self) -> bool:
        """Whether scores are turned into decisions at a cut-off."""
        return bool(self.thresholds or self.shares or self.needs_quantiles)

    def cuts_of(self, score: str) -> dict[str, float]:
        """The edge of each model that cuts this score, from the lowest edge up."""
        return dict(sorted(self._cuts(score), key=lambda cut: cut[1]))

    def threshold_model(self, score: str, threshold: float) -> str:
        """The name of the model that cuts a score at a threshold."""
        return f"{score}>={number_text(self._rounded_thresholds[threshold])}"

    @staticmethod
    def share_model(score: str, share: float) -> str:
        """The name of the model that selects the top share of a score."""
        return f"{score}:top{100 * snap_to_decimal(share):.10g}%"

    @staticmethod
    def median_model(score: str) -> str:
        """The name of the model that selects the scores above the median."""
        return f"{score}>median"

    def _cuts(self, score: str) -> list[tuple[str, float]]:
        """The name and the edge of each model that cuts this score, in the order given."""
        cuts = [(self.threshold_model(score, t), self._edge(t)) for t in self.thresholds]
        quantile_models = [self.share_model(score, share) for share in self.shares]
        if self.at_median:
            quantile_models.append(self.median_model(score))
        for model in quantile_models:
            # Until a quantile is known, any edge will do for naming models and checking rows.
            cut = self.quantile_cuts.get(model)
            cuts.append((model, 0.0 if cut is None else cut.edge))
        return cuts

    def _edge(self, threshold: float) -> float:
        """The edge of a threshold. A score passes if it equals the given or the rounded value."""
        rounded = self._rounded_thresholds[threshold]
        return -max(threshold, rounded) if self.lower_is_better else min(threshold, rounded)

    @cached_property
    def _rounded_thresholds(self) -> dict[float, float]:
        """Each threshold without its floating-point error, unless two would then be equal."""
        rounded = {threshold: snap_to_decimal(threshold) for threshold in self.thresholds}
        uses = Counter(rounded.values())
        return {exact: short if uses[short] == 1 else exact for exact, short in rounded.items()}


def parse_condition(text: object) -> RowCondition:
    """Parse one condition of `where`.

    The text is split at the first operator that gives a valid condition. So "band=<30" compares the
    column "band" with "<30", and "pay>50K=1" compares the column "pay>50K" with 1.
    """
    if isinstance(text, str):
        for operator in _OPERATOR.finditer(text):
            column, value = text[: operator.start()].strip(SPACES), text[operator.end() :]
            if operator[0] == "<" and value.startswith(">"):  # SQL's <> is not supported.
                break
            condition = RowCondition(column, operator[0], as_text(value) or "")
            has_order = is_date(condition.value) or finite_number(condition.value) is not None
            if column and (has_order or not condition.is_ordering):
                return condition
    raise FairsectError(
        f"{option_name('where')} cannot take {quote(str(text), 80)}.",
        "write one condition at a time, in quotes: COL=VALUE, COL!=VALUE, or <, <=, > or >= with "
        "a plain number or a date, as in 'age>=18' or 'day<2026-03-01'.",
    )


def is_date(text: str) -> bool:
    """Whether a text is a real date in exactly the form 2026-03-01."""
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False

"""The `Layout`: which columns are read, and what is summed from them.

A layout is the reading options together with the base metrics that were asked for. `read_layout`
builds it, fills in the defaults, and refuses options that do not fit together. It depends on no
data, so the design of the table, and with it every other option, can be checked before a row is
read. Only `drop_impossible_calibration` waits for the table, which shows whether the scores are
probabilities.

A *model* is anything that gives each row a decision: a prediction column, a score at one cut-off
(named like "risk>=0.5" or "risk:top30%"), or a score read as a probability with `soft`.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import LevelRules
from fairsect._core.text import (
    SPACES,
    as_text,
    as_tuple,
    matching_positions,
    number_text,
    quote,
    snap_to_decimal,
)
from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, require_probabilities
from fairsect.metrics.catalogue import means_to_sum, read_metrics
from fairsect.metrics.metric import Metric
from fairsect.metrics.row_metrics import ROC_AUC
from fairsect.metrics.values import MeanMetric
from fairsect.options.declarations import CutoffOptions, ReadOptions
from fairsect.options.mechanism import Given
from fairsect.sources.outcomes import finite_number
from fairsect.table.design import Design
from fairsect.table.sums import Table

_OPERATOR = re.compile("!=|<=|>=|<|>|=")

MAX_ATTRIBUTES = 32
MAX_MODELS = 200

_DEFAULT_SCORE_METRICS = (CALIBRATION_GAP, CALIBRATION_ERROR, ROC_AUC)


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


def read_layout(
    given: Given,
    metrics: object = None,
    *,
    at_median: bool = False,
    of_scores: bool = False,
    calibrates: bool = False,
) -> Layout:
    """Build the layout, checking the reading options against each other and against the metrics.

    Args:
        given: The user's options. Those that are not about reading are ignored.
        metrics: The base metrics, as the user gave them.
        at_median: Also cut each score above its median.
        of_scores: Audit a score that has no cut-off by its calibration and ROC AUC, instead of
            refusing it. This implies `calibrates`.
        calibrates: Sum the scores by bin for a calibration check, whatever the metrics are.
    """
    options = ReadOptions.read(given)
    if not options.sensitive:
        raise FairsectError(
            "no sensitive attribute is named.",
            f"name each one's column with {option_name('sensitive')}.",
        )
    attributes = options.control + options.sensitive
    conditions = tuple(sorted({parse_condition(text) for text in options.conditions}))
    derived: dict[str, Any] = {
        "bins": {_binned_attribute(name, attributes): cut for name, cut in options.bins.items()},
        "categorical": tuple(_as_attribute(n, attributes) or n for n in options.categorical),
        "conditions": tuple(map(str, conditions)),
        "where": conditions,
        "level_rules": LevelRules.from_options(
            attributes,
            unknown=options.unknown,
            mappings=options.mappings,
            keep_case=options.keep_case,
        ),
        "metrics": read_metrics(metrics),
        "at_median": at_median,
        "every_cutoff": CutoffOptions.read(given).every_cutoff,
    }
    layout = Layout(**(vars(options) | derived))
    if of_scores:
        layout = _with_default_score_metrics(layout)
    _check_options_fit_together(layout)
    _check_metrics_have_their_inputs(layout)
    _check_limits(layout)
    return _with_calibration_check(layout) if of_scores or calibrates else layout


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


def with_mean_score_only(layout: Layout) -> Layout:
    """The fallback for clustered scores that are not probabilities.

    Such scores have no calibration gap, and clusters allow no ROC AUC, which leaves the mean score.
    """
    return replace(layout, metrics=read_metrics("mean_score"), calibrated=layout.scores)


def drop_impossible_calibration(table: Table, layout: Layout) -> Table:
    """Remove the calibration metrics from a table whose scores are not probabilities.

    The scores are refused instead if the user asked for calibration, or if they are probabilities
    but for a few stray values. Only the subgroups that a page shows are considered, so that the
    outcome discloses nothing about the scores of withheld subgroups.
    """
    calibration_metrics = [metric.name for metric in layout.metrics if metric.is_calibration]
    if not calibration_metrics:
        return table
    shown = _without_bins_of_small_subgroups(table, layout.withhold_below)
    unfit_scores = [score for score, bins in shown.bands.items() if not bins.are_probabilities]
    if not unfit_scores:
        return table
    for score in unfit_scores:
        has_strays = shown.bands[score].are_stray_probabilities and not layout.every_cutoff
        if has_strays or layout.needs_probabilities:
            require_probabilities(shown, score)
    remaining = tuple(n for n in table.design.band_metrics if n not in calibration_metrics)
    return replace(table, design=replace(table.design, band_metrics=remaining))


def _without_bins_of_small_subgroups(table: Table, min_people: int) -> Table:
    """The table without the score bins of small subgroups, unless those hold most of the people."""
    is_large = table.people >= min_people
    if is_large.all() or table.people[is_large].sum() < table.people[~is_large].sum():
        return table
    bands = {score: bins.take(is_large[bins.subgroups]) for score, bins in table.bands.items()}
    return replace(table, bands=bands)


def _as_attribute(name: str, attributes: tuple[str, ...]) -> str | None:
    """The attribute that `name` is a spelling of, or None."""
    positions = matching_positions(name, attributes)
    return attributes[positions[0]] if positions else None


def _binned_attribute(name: str, attributes: tuple[str, ...]) -> str:
    attribute = _as_attribute(name, attributes)
    if attribute is None:
        raise FairsectError(
            f"{option_name('bin')} names {quote(name)}, which is not an attribute of this audit.",
            f"name it with {option_name('sensitive')} or {option_name('control')} as well.",
        )
    return attribute


def _with_default_score_metrics(layout: Layout) -> Layout:
    """Choose the base metrics for scores that have no cut-off: by default calibration and ROC AUC.

    With `every_cutoff`, any rates that the user named belong to the curve and are not base metrics.
    """
    if not layout.scores or layout.predictions or layout.cuts_scores or layout.soft:
        return layout
    named = tuple(m for m in layout.metrics if not (layout.every_cutoff and m.is_rate))
    if named or not (layout.label or layout.every_cutoff):
        return replace(layout, metrics=named)
    if layout.every_cutoff and (layout.cluster or not layout.label):
        return replace(layout, metrics=read_metrics("mean_score"))
    defaults = tuple(m for m in _DEFAULT_SCORE_METRICS if m.is_average or not layout.cluster)
    return replace(layout, metrics=defaults, may_skip_calibration=True)


def _with_calibration_check(layout: Layout) -> Layout:
    """Have the scores summed by bin for a calibration check, unless a metric already does that."""
    is_asked = any(metric.is_calibration for metric in layout.metrics)
    is_read = layout.cuts_scores or layout.soft or layout.measured_scores or layout.every_cutoff
    if is_asked or not (is_read and layout.label_is_class):
        return layout
    return replace(layout, calibrated=layout.scores)


def _check_options_fit_together(layout: Layout) -> None:
    """Refuse the first option that contradicts another, or that would have no effect."""
    for name in layout.control:
        if name in layout.sensitive:
            raise FairsectError(
                f"column {quote(name)} is both sensitive and a control.",
                f"name it with only one of {option_name('sensitive')} and "
                f"{option_name('control')}.",
            )
    if layout.labels_alone and layout.label is None:
        raise FairsectError(
            "there is nothing to audit.",
            f"name a model's column with {option_name('prediction')} or {option_name('score')}, or "
            f"the outcomes with {option_name('label')}.",
        )
    _check_score_options(layout)
    if layout.label_positive and layout.label is None:
        raise FairsectError(
            f"{option_name('label_positive')} applies to the labels, and none are named.",
            f"name their column with {option_name('label')}.",
        )
    if layout.multiclass and (layout.scores or layout.positive or layout.label_positive):
        raise FairsectError(
            f"{option_name('multiclass')} takes each class in turn, so it has no score and no "
            "positive value.",
            f"leave out {option_name('score')}, {option_name('positive')} and "
            f"{option_name('label_positive')}, or leave out {option_name('multiclass')}.",
        )
    models = layout.design.models
    if len(set(models)) < len(models):
        raise FairsectError(
            "two models have the same name.",
            f"name each column with only one of {option_name('prediction')} and "
            f"{option_name('score')}.",
        )


def _check_score_options(layout: Layout) -> None:
    """Refuse scores that nothing reads, and options for scores when there are none."""
    gives_decisions = layout.cuts_scores or layout.soft
    is_measured = layout.measured_scores and layout.decisions
    if layout.wants_rates and layout.scores and not (gives_decisions or is_measured):
        raise FairsectError("a score is not yet a decision.", _uncut_score_hint(layout))
    name_the_scores = f"name the scores' column with {option_name('score')}."
    if layout.every_cutoff and not layout.scores:
        raise FairsectError(
            f"{option_name('every_cutoff')} applies to scores, and none is named.", name_the_scores
        )
    cut_option = option_name("select" if layout.shares else "threshold")
    if layout.cuts_scores and layout.soft:
        raise FairsectError(
            f"{cut_option} and {option_name('soft')} read a score in two different ways.",
            "use one of them.",
        )
    if gives_decisions and not layout.scores:
        raise FairsectError(
            f"{cut_option} and {option_name('soft')} apply to scores, and none is named.",
            name_the_scores,
        )


def _uncut_score_hint(layout: Layout) -> str:
    hint = (
        f"cut it with {option_name('threshold')} or {option_name('select')}, or read it as a "
        f"probability with {option_name('soft')}."
    )
    if layout.label is not None:
        return hint
    return (
        f"{hint} With {option_name('label')}, its calibration can be audited as it is. To "
        f"compare its averages, audit {option_with('metric', 'mean_score')}."
    )


def _check_metrics_have_their_inputs(layout: Layout) -> None:
    for metric in layout.metrics:
        if layout.cluster and not metric.is_average:
            raise FairsectError(
                f"{metric.name} is not a ratio of sums, so it cannot be used with "
                f"{option_name('cluster')}.",
                "audit it on one row of each cluster, or use a metric that is a rate or a mean.",
            )
        refusals = metric.refusals(
            outputs=bool(layout.outputs),
            scores=bool(layout.measured_scores),
            label=bool(layout.label),
            multiclass=layout.multiclass,
        )
        for applies, problem, hint in refusals:
            if applies:
                raise FairsectError(problem, hint)


def _check_limits(layout: Layout) -> None:
    models = max(len(layout.design.models), len(layout.outputs))
    sizes = [("attributes", len(layout.attributes), MAX_ATTRIBUTES), ("models", models, MAX_MODELS)]
    for noun, count, limit in sizes:
        if count > limit:
            raise FairsectError(
                f"there are {count} {noun}, and the limit is {limit}.", "audit fewer."
            )

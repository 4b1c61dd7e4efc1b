"""Building a `Layout` from the user's options: the defaults, and the combinations that are refused.

Everything here runs before the data is read, except `drop_impossible_calibration`, which needs the
table to show whether the scores are probabilities.
"""

from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import LevelRules
from fairsect._core.text import matching_positions, quote
from fairsect.metrics.calibration import CALIBRATION_ERROR, CALIBRATION_GAP, require_probabilities
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.options.declarations import CutoffOptions, ReadOptions
from fairsect.options.mechanism import Given
from fairsect.sources.layout import Layout, parse_condition
from fairsect.table.sums import Table

MAX_ATTRIBUTES = 32
MAX_MODELS = 200

_DEFAULT_SCORE_METRICS = (CALIBRATION_GAP, CALIBRATION_ERROR, ROC_AUC)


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

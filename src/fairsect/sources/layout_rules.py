"""The reading options, checked and put in the form of a layout."""

from collections.abc import Iterator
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
from fairsect.sources.layout import Layout, read_test
from fairsect.table.sums import Table

# MERGED from sources.uncut_scores:
# What is read of a score itself: its usual base metrics, and whether it can have them.


_USUAL = (CALIBRATION_GAP, CALIBRATION_ERROR, ROC_AUC)


def for_uncut_scores(layout: Layout) -> Layout:
    """Calibration and ROC AUC. Any rates that are named are left to the curve of every cut-off."""
    if not layout.scores or layout.predictions or layout.cuts_scores or layout.soft:
        return layout
    named = tuple(each for each in layout.metrics if not (layout.every_cutoff and each.is_rate))
    if named or not (layout.label or layout.every_cutoff):
        return replace(layout, metrics=named)
    usual = tuple(metric for metric in _USUAL if metric.is_average or not layout.cluster)
    if layout.every_cutoff and (layout.cluster or not layout.label):
        return replace(layout, metrics=read_metrics("mean_score"))
    return replace(layout, metrics=usual, may_skip_calibration=True)


def with_calibration(layout: Layout) -> Layout:
    """Scores are set against the label, whatever else is audited."""
    is_asked = any(metric.is_calibration for metric in layout.metrics)
    is_read = layout.cuts_scores or layout.soft or layout.measured_scores or layout.every_cutoff
    if is_asked or not (is_read and layout.label_is_class):
        return layout
    return replace(layout, calibrated=layout.scores)


def for_clustered_points(layout: Layout) -> Layout:
    """Points have no calibration gap and clusters no ROC AUC, which leaves the mean score."""
    return replace(layout, metrics=read_metrics("mean_score"), calibrated=layout.scores)


def with_calibration_checked(table: Table, layout: Layout) -> Table:
    """Refuse to calibrate what is no probability or, where that was not asked for, leave it out.

    This goes by the subgroups that a page shows, so that it tells nothing of the others' scores.
    """
    wanted = [metric.name for metric in layout.metrics if metric.is_calibration]
    shown = _large_subgroups(table, layout.withhold_below) if wanted else table
    others = [s for s, bands in shown.bands.items() if wanted and not bands.are_probabilities]
    for score in others:
        is_faulty = shown.bands[score].are_stray_probabilities and not layout.every_cutoff
        if is_faulty or layout.needs_probabilities:
            require_probabilities(shown, score)
    if not others:
        return table
    kept = tuple(name for name in table.design.band_metrics if name not in wanted)
    return replace(table, design=replace(table.design, band_metrics=kept))


def _large_subgroups(table: Table, below: int) -> Table:
    """With only their bands, unless that leaves too few to tell probabilities from points."""
    is_large = table.people >= below
    if is_large.all() or table.people[is_large].sum() < table.people[~is_large].sum():
        return table
    bands = {score: each.take(is_large[each.subgroups]) for score, each in table.bands.items()}
    return replace(table, bands=bands)


# MERGED from sources.layout_rules:
# The reading options, checked and put in the form of a layout.


MAX_ATTRIBUTES = 32
MAX_MODELS = 200

# Whether it is broken, the problem, and the hint.
Rule = tuple[object, str, str]


def read_layout(
    given: Given,
    metrics: object = None,
    *,
    at_median: bool = False,
    of_scores: bool = False,
    calibrates: bool = False,
) -> Layout:
    """The reading options among `given`, checked against each other and against the metrics.

    With `of_scores`, a score that makes no decision is audited as it is. With that or with
    `calibrates`, scores are set against the label whatever the metrics.
    """
    asked = ReadOptions.read(given)
    if not asked.sensitive:
        raise FairsectError(
            "no sensitive attribute is named.",
            f"name each one's column with {option_name('sensitive')}.",
        )
    attributes = asked.control + asked.sensitive
    tests = tuple(sorted(set(map(read_test, asked.conditions))))
    derived: dict[str, Any] = {
        "bins": {_binned(name, attributes): edges for name, edges in asked.bins.items()},
        "categorical": tuple(
            next((attributes[found] for found in matching_positions(name, attributes)), name)
            for name in asked.categorical
        ),
        "conditions": tuple(map(str, tests)),
        "where": tests,
        "level_rules": LevelRules.from_options(
            attributes, unknown=asked.unknown, mappings=asked.mappings, keep_case=asked.keep_case
        ),
        "metrics": read_metrics(metrics),
        "at_median": at_median,
    }
    layout = Layout(**vars(asked) | derived, every_cutoff=CutoffOptions.read(given).every_cutoff)
    layout = for_uncut_scores(layout) if of_scores else layout
    rules = [*_contradictions(layout), *_needs_of_metrics(layout), *_limits(layout)]
    for broken, problem, hint in rules:
        if broken:
            raise FairsectError(problem, hint)
    return with_calibration(layout) if of_scores or calibrates else layout


def _ways_to_audit_a_score(layout: Layout) -> str:
    as_decisions = (
        f"cut it with {option_name('threshold')} or {option_name('select')}, or read it as a "
        f"probability with {option_name('soft')}."
    )
    if layout.label is not None:
        return as_decisions
    return (
        f"{as_decisions} With {option_name('label')}, its calibration can be audited as it is. To "
        f"compare its averages, audit {option_with('metric', 'mean_score')}."
    )


def _contradictions(layout: Layout) -> list[Rule]:
    twice = [name for name in layout.control if name in layout.sensitive]
    models, cut = layout.design.models, option_name("select" if layout.shares else "threshold")
    return [
        (
            twice,
            f"column {quote(twice[0] if twice else '')} is both sensitive and a control.",
            f"name it with only one of {option_name('sensitive')} and {option_name('control')}.",
        ),
        (
            layout.labels_alone and layout.label is None,
            "there is nothing to audit.",
            f"name a model's column with {option_name('prediction')} or {option_name('score')}, or "
            f"the outcomes with {option_name('label')}.",
        ),
        (
            layout.wants_rates
            and layout.scores
            and not (
                layout.cuts_scores or layout.soft or (layout.measured_scores and layout.decisions)
            ),
            "a score is not yet a decision.",
            _ways_to_audit_a_score(layout),
        ),
        (
            layout.every_cutoff and not layout.scores,
            f"{option_name('every_cutoff')} applies to scores, and none is named.",
            f"name the scores' column with {option_name('score')}.",
        ),
        (
            layout.cuts_scores and layout.soft,
            f"{cut} and {option_name('soft')} read a score in two different ways.",
            "use one of them.",
        ),
        (
            (layout.cuts_scores or layout.soft) and not layout.scores,
            f"{cut} and {option_name('soft')} apply to scores, and none is named.",
            f"name the scores' column with {option_name('score')}.",
        ),
        (
            layout.label_positive and layout.label is None,
            f"{option_name('label_positive')} applies to the labels, and none are named.",
            f"name their column with {option_name('label')}.",
        ),
        (
            layout.multiclass and (layout.scores or layout.positive or layout.label_positive),
            f"{option_name('multiclass')} takes each class in turn, so it has no score and no "
            "positive value.",
            f"leave out {option_name('score')}, {option_name('positive')} and "
            f"{option_name('label_positive')}, or leave out {option_name('multiclass')}.",
        ),
        (
            len(set(models)) < len(models),
            "two models have the same name.",
            f"name each column with only one of {option_name('prediction')} and "
            f"{option_name('score')}.",
        ),
    ]


def _needs_of_metrics(layout: Layout) -> Iterator[Rule]:
    for metric in layout.metrics:
        yield (
            layout.cluster and not metric.is_average,
            f"{metric.name} is no ratio of sums, so {option_name('cluster')} cannot allow for "
            "its clusters.",
            "audit it on one row of each cluster, or use a metric that is a rate or a mean.",
        )
        yield from metric.refusals(
            outputs=bool(layout.outputs),
            scores=bool(layout.measured_scores),
            label=bool(layout.label),
            multiclass=layout.multiclass,
        )


def _limits(layout: Layout) -> Iterator[Rule]:
    models = max(len(layout.design.models), len(layout.outputs))
    sizes = {"attributes": (len(layout.attributes), MAX_ATTRIBUTES), "models": (models, MAX_MODELS)}
    for what, (count, limit) in sizes.items():
        yield count > limit, f"there are {count} {what}, and the limit is {limit}.", "audit fewer."


def _binned(name: str, attributes: tuple[str, ...]) -> str:
    if found := matching_positions(name, attributes):
        return attributes[found[0]]
    raise FairsectError(
        f"{option_name('bin')} names {quote(name)}, which is not an attribute of this audit.",
        f"name it with {option_name('sensitive')} or {option_name('control')} as well.",
    )

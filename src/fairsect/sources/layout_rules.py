"""The reading options, checked and put in the form of a layout."""

from collections.abc import Iterator
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.text import matching, quote
from fairsect.metrics.catalogue import read_metrics
from fairsect.options.declarations import CutoffOptions, ReadOptions
from fairsect.options.mechanism import Given
from fairsect.sources.filters.row_tests import read_test
from fairsect.sources.layout import Layout
from fairsect.sources.renaming import Renaming
from fairsect.sources.uncut_scores import for_uncut_scores, with_calibration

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
            next((attributes[found] for found in matching(name, attributes)), name)
            for name in asked.categorical
        ),
        "conditions": tuple(map(str, tests)),
        "where": tests,
        "renaming": Renaming.read(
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
    if found := matching(name, attributes):
        return attributes[found[0]]
    raise FairsectError(
        f"{option_name('bin')} names {quote(name)}, which is not an attribute of this audit.",
        f"name it with {option_name('sensitive')} or {option_name('control')} as well.",
    )

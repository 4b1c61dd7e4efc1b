"""Cell suppression: which cells of a table are too small to show, and the table without them.

A subgroup of too few people, within its stratum, is left out of everything. A larger one can still
have too few in one metric's denominator, such as 2 people with a positive label. It is then left
out of that metric, and of those that would give its figure away by subtraction (complementary
suppression): a selection rate, less the false positives, is the true positives.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_tuple
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import RateMetric
from fairsect.metrics.values import ValueMetric, values_of
from fairsect.sources.outcomes import is_standard
from fairsect.table.emptying import Mask, emptied, with_classes
from fairsect.table.intake import Intake, Meaning
from fairsect.table.statistics import NEGATIVE, PEOPLE, POSITIVE
from fairsect.table.sums import Table

# The one class of a multiclass table in which nobody is left.
_NO_CLASS = ("(withheld)",)


def without_small_cells(table: Table, metrics: Sequence[Metric], below: int) -> Table | None:
    """The table without every cell that one of the metrics withholds, or None if there is none.

    Each metric may show more than that, and finds its own table with `Table.for_metric`.
    """
    if not below:
        return None
    few = _is_few(table.people, below)
    if table.intake.cutoffs and few.any() and (table.people >= below).any():
        table = _cut_without_small(table, below)
    large = emptied(table, _in_every_class(few, table))
    if few.any() and table.design.multiclass:
        large = _without_unused_classes(large)
        few = large.withheld_among(np.arange(len(few)), None)
    cells = _withheld_by_metric(large, metrics, below)
    anywhere = np.any([few, *(mask.any(axis=1) for mask in cells.values())], axis=0)
    if not anywhere.any():
        return None
    large = replace(large, intake=_without_values_seen(large))
    shown = emptied(large, _in_every_class(anywhere, large))
    if not shown.people.any():
        shown = replace(shown, intake=replace(shown.intake, cutoffs={}))
    by_metric = {
        name: emptied(large, mask) if mask.any() else large for name, mask in cells.items()
    }
    return replace(shown, by_metric=by_metric)


def _cut_without_small(table: Table, below: int) -> Table:
    if table.cut_without_small is None:
        raise FairsectError(
            "this table's scores were cut at a share of everyone, so the figures of the others "
            f"would tell who is selected in the subgroups of fewer than {below:,} people.",
            f"audit the rows, tabulate them with {option_name('threshold')}, or set "
            f"{option_name('hide_below')} to 0 to show everyone.",
        )
    return table.cut_without_small


def _is_few(people: Floats, below: int) -> Mask:
    """An empty denominator describes nobody."""
    return (people > 0) & (people < below)


def _in_every_class(subgroups: Mask, table: Table) -> Mask:
    return np.repeat(subgroups[:, None], len(table.classes), axis=1)


def _withheld_by_metric(table: Table, metrics: Sequence[Metric], below: int) -> dict[str, Mask]:
    """By the metric's name, the cells that it leaves out, shaped (subgroup, class)."""
    small = {metric: _small_denominators(table, metric, below) for metric in metrics}
    has_margin = any(metric.is_rate and not _is_joint(metric) for metric in metrics)
    withheld = {}
    for metric in metrics:
        revealed = (
            small[other]
            for other in metrics
            if _is_joint(metric) and _is_joint(other)
            if has_margin or not _are_disjoint(metric, other)
        )
        cells = np.any([small[metric], *revealed], axis=0)
        if not _goes_by_class(table, metric):
            cells = _in_every_class(cells.any(axis=1), table)
        withheld[metric.name] = cells
    return withheld


def _small_denominators(table: Table, metric: Metric, below: int) -> Mask:
    """Under any model, so that all the models are compared on the same people."""
    small = np.zeros((len(table.subgroups), len(table.classes)), bool)
    if isinstance(metric, RateMetric):
        # The curves of every cut-off take it of each score, which may make no decision of its own.
        labels = [label for label, _ in (*metric.numerator, *metric.rest)]
        for bands in table.bands.values() if metric.has_fixed_denominator else ():
            among = bands.scored
            if _is_joint(metric):
                among = among.take(np.isin(among.labels, labels))
            small[_is_few(among.by_subgroup(len(small))[PEOPLE].round(6), below)] = True
        for rates in rates_of(table, [metric], trusting_labels=True):
            place = slice(None) if rates.class_ is None else [table.classes.index(rates.class_)]
            small[rates.members[_is_few(rates.people, below), None], place] = True
    elif isinstance(metric, ValueMetric) and table.design.cluster:
        for values in values_of(table, metric, 1, None):
            small[values.members[_is_few(values.people, below)]] = True
    elif isinstance(metric, ValueMetric):
        for model in metric.models(table):
            small[_is_few(metric.totals(table, model)[0][PEOPLE].round(6), below)] = True
    return small


def _is_joint(metric: Metric) -> bool:
    """Whether it sets a model's outputs against the labels. Other rates are margins of those."""
    return metric.label != "none" and (metric.reads_decisions or not metric.is_rate)


def _are_disjoint(first: Metric, second: Metric) -> bool:
    """Whether nobody is in both denominators, as with the true and the false positive rate."""
    if not (isinstance(first, RateMetric) and isinstance(second, RateMetric)):
        return False
    return {*first.numerator, *first.rest}.isdisjoint({*second.numerator, *second.rest})


def _goes_by_class(table: Table, metric: Metric) -> bool:
    """Whether a subgroup can be left out of one class's result alone.

    The joint decisions of several models are not kept by class.
    """
    if not isinstance(metric, RateMetric) or len(table.design.models) > 1:
        return False
    return metric.correct_outcome is None and not metric.is_distribution


def _without_unused_classes(table: Table) -> Table:
    """A class that only withheld people have would tell what they got."""
    used = np.zeros(len(table.classes), bool)
    for model in table.design.models:
        people = table.confusion(model)[PEOPLE].sum(axis=0)
        used |= people[:, POSITIVE].any(axis=1) | people[:, :, POSITIVE].any(axis=1)
    if used.sum() > 1:
        return with_classes(table, tuple(compress(table.classes, used)))
    # To show that the others all have one class would tell that the withheld do not.
    return with_classes(emptied(table, _in_every_class(table.people > 0, table)), _NO_CLASS)


def _without_values_seen(table: Table) -> Intake:
    """The record of the reading, less the outcomes that only a withheld person may have had."""
    intake = table.intake
    meanings = {
        column: _meaning_shown(table, column, meaning)
        for column, meaning in intake.meanings.items()
    }
    classes = Counter(table.classes if table.design.multiclass else ())
    return replace(intake, meanings=meanings, class_spellings=classes)


def _meaning_shown(table: Table, column: str, meaning: Meaning) -> Meaning:
    """The table does not say who had which value.

    So where the user named the positive values, only those names are given. Yes and no are given
    if someone who is shown has them.
    """
    options: Mapping[str, object] = table.intake.options
    is_label = column in as_tuple(options.get("label"))
    given = as_tuple((is_label and options.get("label_positive")) or options.get("positive"))
    named = frozenset(map(str, given))
    if named and (is_standard(named) or not is_standard(meaning.positive | meaning.negative)):
        return Meaning(named)
    if not table.design.models:
        return meaning
    model = column if column in table.design.models else table.design.models[0]
    people = table.confusion(model)[PEOPLE].sum(axis=(0, 1))
    by_side = people.sum(axis=0 if column == model else 1)
    return Meaning(
        meaning.positive if by_side[POSITIVE] else frozenset(),
        meaning.negative if by_side[NEGATIVE] else frozenset(),
    )

"""Cell suppression: which cells of a table are too small to show, and the table without them.

A subgroup of too few people, within its stratum, is left out of everything. A larger one can still
have too few in one metric's denominator, such as 2 people with a positive label. It is then left
out of that metric, and of those that would give its figure away by subtraction (complementary
suppression): a selection rate, less the false positives, is the true positives.

Where that would cost many people because the strata are small, a report gives no figure of a single
stratum, and the same rules apply to the subgroups over all the strata.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_tuple
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import RateMetric
from fairsect.metrics.values import ValueMetric, values_of
from fairsect.sources.outcomes import is_standard
from fairsect.table.emptying import Mask, emptied, with_classes
from fairsect.table.intake import Intake, Meaning
from fairsect.table.poolable_cells import (
    can_hide_in_pooling,
    exposed_by_pooling,
    strata_and_subgroups,
)
from fairsect.table.statistics import NEGATIVE, PEOPLE, POSITIVE
from fairsect.table.sums import Table

# The one class of a multiclass table in which nobody is left.
_NO_CLASS = ("(withheld)",)
# The share of the people that a report may leave out for the sake of showing each stratum.
_MOST_LOST_TO_STRATA = 0.03


def without_small_cells(table: Table, metrics: Sequence[Metric], below: int) -> Table | None:
    """The table without every cell that one of the metrics withholds, or None if there is none.

    Each metric may show more than that, and finds its own table with `Table.for_metric`.
    """
    if not below:
        return None
    few = _is_few(table.people, below)
    if table.intake.cutoffs and few.any() and (table.people >= below).any():
        table = _recut(table.cut_without_small, below)
    large, few = _without_cells(table, few)
    return _as_shown(large, few, _withheld_by_metric(large, metrics, below))


def is_better_pooled(table: Table, by_stratum: Table, below: int) -> bool:
    """Whether `by_stratum`, which is without small cells, loses many whom pooling would keep."""
    if not can_hide_in_pooling(table):
        return False
    lost = by_stratum.withheld_among(np.arange(len(table.subgroups)), None)
    regained = table.expanded_rows * (lost & ~exposed_by_pooling(table, table.people, below))
    _, subgroup_of = strata_and_subgroups(table)
    sizes, gains = (np.bincount(subgroup_of, rows) for rows in (table.expanded_rows, regained))
    # A minority is the first to be too few in every stratum.
    saves_a_subgroup = ((sizes >= MIN_PEOPLE) & (gains > sizes / 2)).any()
    return bool(saves_a_subgroup or gains.sum() > _MOST_LOST_TO_STRATA * sizes.sum())


def without_exposed_cells(table: Table, metrics: Sequence[Metric], below: int) -> Table | None:
    """The table for a report that gives only figures pooled over the strata, if there can be one.

    A metric leaves out whole subgroups only. A cell that any of them would expose is left out of
    all, or else the difference between two metrics would be that cell's figure.
    """
    few = exposed_by_pooling(table, table.people, below)
    if table.intake.cutoffs and few.any():
        table = _recut(table.cut_for_pooling, below)
    while True:
        large, few = _without_cells(table, few)
        cells = _withheld_over_strata(large, metrics, below)
        exposed = np.zeros_like(few)
        for metric in metrics:
            for people, _ in _denominators(emptied(large, cells[metric.name]), metric):
                exposed |= exposed_by_pooling(table, people, below)
        if not exposed.any():
            exposed = exposed_by_pooling(table, large.people, below)
        if not (exposed & ~few).any():
            return _as_shown(large, few, cells) or table
        if table.intake.cutoffs:  # The share selected would tell what these cells got.
            return None
        few = few | exposed


def _withheld_over_strata(table: Table, metrics: Sequence[Metric], below: int) -> dict[str, Mask]:
    """By the metric's name, every cell of the subgroups that it leaves out without the controls."""
    pooled, controls = table.roll_up(control=()), len(table.design.control)
    place_of = {key: place for place, key in enumerate(pooled.subgroups.keys)}
    places = [place_of[key[controls:]] for key in table.subgroups.keys]
    withheld = _withheld_by_metric(pooled, metrics, below)
    return {name: cells[places] for name, cells in withheld.items()}


def _without_cells(table: Table, few: Mask) -> tuple[Table, Mask]:
    """With the cells that are gone from it, which are all of them if only one class is left."""
    large = emptied(table, _in_every_class(few, table))
    if few.any() and table.design.multiclass:
        large = _without_unused_classes(large)
    return large, large.withheld_among(np.arange(len(few)), None)


def _as_shown(large: Table, few: Mask, cells: Mapping[str, Mask]) -> Table | None:
    """From the table without the `few`, and the further `cells` that each metric leaves out."""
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


def _recut(table: Table | None, below: int) -> Table:
    if table is None:
        raise FairsectError(
            "this table's scores were cut at a share of everyone, so the figures of the others "
            f"would tell who is selected in the subgroups of fewer than {below:,} people.",
            f"audit the rows, tabulate them with {option_name('threshold')}, or set "
            f"{option_name('hide_below')} to 0 to show everyone.",
        )
    return table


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
    for people, class_ in _denominators(table, metric):
        classes = slice(None) if class_ is None else table.classes.index(class_)
        small[_is_few(people, below), classes] = True
    return small


def _denominators(table: Table, metric: Metric) -> Iterator[tuple[Floats, str | None]]:
    """How many people each cell has in the denominator, for each model, and the class if any."""
    cells = len(table.subgroups)
    by_scope: dict[tuple[str, str | None], Floats] = defaultdict(lambda: np.zeros(cells))
    if isinstance(metric, RateMetric):
        # The curves of every cut-off take it of each score, which may make no decision of its own.
        labels = [label for label, _ in (*metric.numerator, *metric.rest)]
        for bands in table.bands.values() if metric.has_fixed_denominator else ():
            among = bands.scored
            if _is_joint(metric):
                among = among.take(np.isin(among.labels, labels))
            yield among.by_subgroup(cells)[PEOPLE].round(6), None
        for rates in rates_of(table, [metric], trusting_labels=True):
            by_scope[rates.model, rates.class_][rates.members] = rates.people
    elif isinstance(metric, ValueMetric) and table.design.cluster:
        for values in values_of(table, metric, 1, None):
            by_scope[values.model, None][values.members] = values.people
    elif isinstance(metric, ValueMetric):
        for model in metric.models(table):
            yield metric.totals(table, model)[0][PEOPLE].round(6), None
    for (_, class_), people in by_scope.items():
        yield people, class_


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

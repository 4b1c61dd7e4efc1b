"""Small-cell suppression: which cells of a table are too small to show, and the table without them.

A cell is one subgroup within one stratum of the controls. Three rules empty cells:

* Primary suppression. A cell of fewer than `below` people is left out of every figure.
* Small denominators. A larger cell can still have too few people in one metric's denominator, such
  as 2 people with a positive label for the true positive rate. It is left out of that metric.
* Complementary suppression. That cell is also left out of the metrics that would reveal its figure
  by subtraction. For example, those selected minus the false positives are the true positives.

`without_small_cells` applies these rules. Where they would cost many people because the strata are
small (`is_better_pooled`), a report may instead give no figure of a single stratum. Then
`without_exposed_cells` applies the same rules to the subgroups over all the strata.

Both functions return a table that has lost every cell which any metric withholds. A metric that
may show more finds its own table with `Table.for_metric`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fairsect._core.allowlist import carry_over
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Mask
from fairsect._core.text import as_tuple
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import RateMetric
from fairsect.metrics.values import ValueMetric, values_of
from fairsect.sources.outcomes import is_standard_binary
from fairsect.table.design import Intake, Meaning
from fairsect.table.statistics import NEGATIVE, PEOPLE, POSITIVE
from fairsect.table.sums import Table
from fairsect.table.suppression import (
    can_hide_in_pooling,
    emptied,
    exposed_by_pooling,
    strata_and_subgroups,
    with_classes,
)

# The only class of a multiclass table in which nobody is left.
_NO_CLASS = ("(withheld)",)
# The largest share of the people that a report may leave out in order to show each stratum.
_MOST_LOST_TO_STRATA = 0.03
# The fields of the record of what was read that reveal no withheld person's outcome.
_INTAKE_FIELDS = """
    rows blank_rows spellings options notes rows_removed graded_labels off_scale cutoffs must_agree
"""


def without_small_cells(table: Table, metrics: Sequence[Metric], below: int) -> Table | None:
    """Return the table without the cells that these metrics withhold, or None if there are none.

    Args:
        table: The whole table.
        metrics: The base metrics that the report will show.
        below: The fewest people that a figure may rest on. With 0, nothing is withheld.
    """
    if not below:
        return None
    small = _is_small(table.people, below)
    if table.intake.cutoffs and small.any() and (table.people >= below).any():
        table = _require_recut_table(table.cut_without_small, below)
    large, removed = _remove_cells(table, small)
    return _shown_table(large, removed, _withheld_by_metric(large, metrics, below))


def is_better_pooled(table: Table, by_stratum: Table, below: int) -> bool:
    """Return whether showing only pooled figures would keep many people who are otherwise lost.

    Args:
        table: The whole table.
        by_stratum: What `without_small_cells` returned for it.
        below: The fewest people that a figure may rest on.
    """
    if not can_hide_in_pooling(table):
        return False
    is_lost = by_stratum.withheld_among(np.arange(len(table.subgroups)), None)
    is_regained = is_lost & ~exposed_by_pooling(table, table.people, below)
    _, subgroup_of = strata_and_subgroups(table)
    sizes = np.bincount(subgroup_of, table.expanded_rows)
    regained = np.bincount(subgroup_of, table.expanded_rows * is_regained)
    # A minority may be too small in every stratum, and yet be a tiny share of everyone.
    saves_a_subgroup = ((sizes >= MIN_PEOPLE) & (regained > sizes / 2)).any()
    return bool(saves_a_subgroup or regained.sum() > _MOST_LOST_TO_STRATA * sizes.sum())


def without_exposed_cells(table: Table, metrics: Sequence[Metric], below: int) -> Table | None:
    """Return the table for a report of pooled figures only, or None if no such table is safe.

    Small cells stay in this table, unless they are exposed: that is, unless their figures could be
    worked out from the pooled ones (see `table.suppression`). A cell that one metric exposes is
    left out of all, or else the difference between two metrics would be that cell's figure.
    Removing a cell can expose others, so the search repeats until it finds no more.
    """
    removed = exposed_by_pooling(table, table.people, below)
    if table.intake.cutoffs and removed.any():
        table = _require_recut_table(table.cut_for_pooling, below)
    while True:
        large, removed = _remove_cells(table, removed)
        withheld_by_metric = _withheld_over_strata(large, metrics, below)
        exposed = np.zeros_like(removed)
        for metric in metrics:
            for people, _ in _denominators(emptied(large, withheld_by_metric[metric.name]), metric):
                exposed |= exposed_by_pooling(table, people, below)
        if not exposed.any():
            exposed = exposed_by_pooling(table, large.people, below)
        if not (exposed & ~removed).any():
            return _shown_table(large, removed, withheld_by_metric) or table
        if table.intake.cutoffs:
            # The cut-off was found with these cells, so the share selected would reveal theirs.
            return None
        removed = removed | exposed


def _is_small(people: Floats, below: int) -> Mask:
    """Return which counts are under the threshold. A count of 0 reveals nobody, so is not small."""
    return (people > 0) & (people < below)


def _in_every_class(cells: Mask, table: Table) -> Mask:
    """Broadcast a mask of shape (cell,) to shape (cell, class)."""
    return np.repeat(cells[:, None], len(table.classes), axis=1)


def _require_recut_table(recut: Table | None, below: int) -> Table:
    """Return the table whose scores were cut without the withheld people, or refuse if it is None.

    Such a table is made while the rows are read, so a saved table has none.
    """
    if recut is None:
        raise FairsectError(
            "this table's scores were cut at a share of everyone, so the figures of the others "
            f"would tell who is selected in the subgroups of fewer than {below:,} people.",
            f"audit the rows, tabulate them with {option_name('threshold')}, or set "
            f"{option_name('hide_below')} to 0 to show everyone.",
        )
    return recut


def _remove_cells(table: Table, cells: Mask) -> tuple[Table, Mask]:
    """Return the table without these cells, and the mask of the cells that it has lost.

    That mask is `cells`, unless a multiclass table is left with one class, and so loses them all.
    """
    large = emptied(table, _in_every_class(cells, table))
    if cells.any() and table.design.multiclass:
        large = _without_unused_classes(large)
    return large, large.withheld_among(np.arange(len(cells)), None)


def _without_unused_classes(table: Table) -> Table:
    """Drop the classes that only withheld people had, since listing one would reveal theirs."""
    is_used = np.zeros(len(table.classes), bool)
    for model in table.design.models:
        people = table.confusion(model)[PEOPLE].sum(axis=0)
        is_used |= people[:, POSITIVE].any(axis=1) | people[:, :, POSITIVE].any(axis=1)
    if is_used.sum() > 1:
        return with_classes(table, tuple(compress(table.classes, is_used)))
    # To show that everyone else has one class would reveal that some withheld person has another.
    return with_classes(emptied(table, _in_every_class(table.people > 0, table)), _NO_CLASS)


def _shown_table(
    large: Table, removed: Mask, withheld_by_metric: Mapping[str, Mask]
) -> Table | None:
    """Return the table that a report may show, or None if nothing at all is withheld.

    Args:
        large: The table without the `removed` cells.
        removed: The cells that every metric leaves out, of shape (cell,).
        withheld_by_metric: The further cells that each metric leaves out, of shape (cell, class).
    """
    in_some_class = [cells.any(axis=1) for cells in withheld_by_metric.values()]
    withheld_anywhere = np.any([removed, *in_some_class], axis=0)
    if not withheld_anywhere.any():
        return None
    large = replace(large, intake=_shown_intake(large))
    shown = emptied(large, _in_every_class(withheld_anywhere, large))
    if not shown.people.any():
        shown = replace(shown, intake=replace(shown.intake, cutoffs={}))
    by_metric = {
        name: emptied(large, cells) if cells.any() else large
        for name, cells in withheld_by_metric.items()
    }
    return replace(shown, by_metric=by_metric)


def _withheld_by_metric(table: Table, metrics: Sequence[Metric], below: int) -> dict[str, Mask]:
    """Return the cells that each metric leaves out, of shape (cell, class), by the metric's name.

    A metric leaves out its own small denominators. A joint metric also leaves out those of the
    other joint metrics (complementary suppression), unless the two share no people and the report
    has no marginal rate to link them.
    """
    small = {metric: _small_denominators(table, metric, below) for metric in metrics}
    joint_metrics = [metric for metric in metrics if _is_joint(metric)]
    has_marginal_rate = any(metric.is_rate and not _is_joint(metric) for metric in metrics)
    withheld = {}
    for metric in metrics:
        cells = small[metric]
        if _is_joint(metric):
            for other in joint_metrics:
                if has_marginal_rate or not _have_disjoint_denominators(metric, other):
                    cells = cells | small[other]
        if not _can_withhold_by_class(table, metric):
            cells = _in_every_class(np.asarray(cells.any(axis=1)), table)
        withheld[metric.name] = cells
    return withheld


def _withheld_over_strata(table: Table, metrics: Sequence[Metric], below: int) -> dict[str, Mask]:
    """Apply `_withheld_by_metric` without the controls, and mark each subgroup in every stratum."""
    pooled = table.roll_up(control=())
    controls = len(table.design.control)
    position_of = {key: position for position, key in enumerate(pooled.subgroups.keys)}
    subgroup_of = [position_of[key[controls:]] for key in table.subgroups.keys]
    withheld = _withheld_by_metric(pooled, metrics, below)
    return {name: subgroups[subgroup_of] for name, subgroups in withheld.items()}


def _small_denominators(table: Table, metric: Metric, below: int) -> Mask:
    """Return where the metric's denominator is small, with shape (cell, class).

    It is enough to be small under one model, so that all models are compared on the same people.
    """
    small = np.zeros((len(table.subgroups), len(table.classes)), bool)
    for people, class_ in _denominators(table, metric):
        classes = slice(None) if class_ is None else table.classes.index(class_)
        small[_is_small(people, below), classes] = True
    return small


def _denominators(table: Table, metric: Metric) -> Iterator[tuple[Floats, str | None]]:
    """Yield, for each model and class, the people in each cell's denominator, and that class."""
    cell_count = len(table.subgroups)
    # A scope's rates come one stratum at a time, and are gathered here.
    by_scope: dict[tuple[str, str | None], Floats] = defaultdict(lambda: np.zeros(cell_count))
    if isinstance(metric, RateMetric):
        yield from ((people, None) for people in _score_denominators(table, metric))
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


def _score_denominators(table: Table, metric: RateMetric) -> Iterator[Floats]:
    """Yield a rate's denominators in each score's curve over all cut-offs.

    A score has such a curve even if it makes no decision, and so is none of the table's models.
    """
    if not metric.has_fixed_denominator:
        return
    labels = [label for label, _ in (*metric.numerator, *metric.rest)]
    for bands in table.bands.values():
        counted = bands.scored
        if _is_joint(metric):
            counted = counted.take(np.isin(counted.labels, labels))
        yield counted.by_subgroup(len(table.subgroups))[PEOPLE].round(6)


def _is_joint(metric: Metric) -> bool:
    """Return whether a metric depends on both a model's outputs and the labels.

    The other rates, such as the selection rate, are margins of the confusion matrix.
    """
    return metric.label != "none" and (metric.reads_decisions or not metric.is_rate)


def _have_disjoint_denominators(first: Metric, second: Metric) -> bool:
    """Return whether nobody is in both denominators, as for the true and false positive rates."""
    if not (isinstance(first, RateMetric) and isinstance(second, RateMetric)):
        return False
    return {*first.numerator, *first.rest}.isdisjoint({*second.numerator, *second.rest})


def _can_withhold_by_class(table: Table, metric: Metric) -> bool:
    """Return whether a cell can be left out of one class's result, and stay in the others.

    It cannot with several models, since the table does not keep their joint decisions by class.
    """
    if not isinstance(metric, RateMetric) or len(table.design.models) > 1:
        return False
    return metric.correct_outcome is None and not metric.is_distribution


def _shown_intake(table: Table) -> Intake:
    """Return the record of what was read, without values that only a withheld person may have."""
    meanings = {
        column: _shown_meaning(table, column, meaning)
        for column, meaning in table.intake.meanings.items()
    }
    classes = Counter(table.classes if table.design.multiclass else ())
    return carry_over(table.intake, _INTAKE_FIELDS, meanings=meanings, class_spellings=classes)


def _shown_meaning(table: Table, column: str, meaning: Meaning) -> Meaning:
    """Return the positive and negative values of a column that a report may list.

    The table does not record who had which value, and a value such as "Barred" may be one withheld
    person's. So if the user named the positive values, only those are listed. Standard values,
    such as yes and no, are listed if someone who is shown has them.
    """
    options: Mapping[str, object] = table.intake.options
    positive = options.get("positive")
    if column in as_tuple(options.get("label")):
        positive = options.get("label_positive") or positive
    named = frozenset(map(str, as_tuple(positive)))
    if named and (
        is_standard_binary(named) or not is_standard_binary(meaning.positive | meaning.negative)
    ):
        return Meaning(named)
    if not table.design.models:
        return meaning

    # The column is either a model's or the label, which is the same in every model's counts.
    model = column if column in table.design.models else table.design.models[0]
    by_label_and_decision = table.confusion(model)[PEOPLE].sum(axis=(0, 1))
    by_value = by_label_and_decision.sum(axis=0 if column == model else 1)
    return Meaning(
        meaning.positive if by_value[POSITIVE] else frozenset(),
        meaning.negative if by_value[NEGATIVE] else frozenset(),
    )

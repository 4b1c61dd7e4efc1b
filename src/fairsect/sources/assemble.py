"""Adding a source's cells up by subgroup, into a table of sums.

By now it is known which values are positive, so each cell has a place in each model's confusion
matrix. Complete rows fill the table's main statistics. Rows that lack a label or a model's output
fill its *partial* statistics, with *missing* as a third label and decision. Each base metric takes
the partial rows that it can place, and the missing-data bounds allow for the others.

The tables made here still have their keys as they were spelled. `table.sums.merge` adds the tables
of all the sources, and merges the spellings of each level.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups, factorize, sum_by_bin
from fairsect._core.text import listing, natural_order, quote
from fairsect.sources.grouping import Cells, Texts
from fairsect.sources.layout import Layout
from fairsect.sources.scan import Scan
from fairsect.table.design import ONE_CLASS, Intake, Meaning, check_size
from fairsect.table.statistics import (
    CONFUSION,
    INCOMPLETE,
    MAX_JOINT_MODELS,
    MEAN_MOMENTS,
    MISSING,
    MOMENTS,
    NEGATIVE,
    PARTIAL_CONFUSION,
    PARTIAL_MEANS,
    PARTIAL_MOMENTS,
    PARTIAL_TOTALS,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
    Joint,
    Statistic,
)
from fairsect.table.sums import Table

# For a source with up to this many cells, a table costs more to set up than to fill.
FEW_CELLS = 500


@dataclass(frozen=True)
class _OutcomeCoder:
    """Codes labels and decisions as 0 or 1, or as the index of their class. Missing is −1."""

    layout: Layout
    meanings: Mapping[str, Meaning]
    class_codes: Mapping[str, int]

    def labels(self, cells: Cells) -> Indices:
        """Each cell's label. With no label of classes, every cell counts as negative."""
        if not self.layout.label_is_class:
            return np.zeros(len(cells.keys), np.intp)
        return self._codes(cells, self.layout.label or "")

    def decisions(self, cells: Cells) -> Iterator[tuple[str, Indices]]:
        """The name and each cell's decision, for every model in the cells that is not soft."""
        layout = self.layout
        for column in cells.outcomes:
            if layout.labels_alone or column in layout.decisions:
                yield column, self._codes(cells, column)
        for score, reached in cells.cutoffs_reached.items():
            for rank, model in enumerate(layout.cuts_of(score)):
                yield model, np.where(reached < 0, -1, reached > rank)

    def _codes(self, cells: Cells, column: str) -> Indices:
        code_of = self.class_codes
        if not self.layout.multiclass:
            code_of = dict.fromkeys(self.meanings[column].positive, POSITIVE)
        values = cells.outcomes[column]
        return np.array(
            [-1 if value is None else code_of.get(value, 0) for value in values], np.intp
        )


@dataclass(frozen=True, eq=False)
class _SubgroupSums:
    """The sums of either the complete or the incomplete rows.

    Attributes:
        totals: Shaped (measure, subgroup).
        confusion: Shaped (measure, model, subgroup, class, label, decision). Only the incomplete
            rows have the measure `ROWS`, and a label or a decision of `MISSING`.
        means: Of the rows with and without a value, shaped (measure, mean, subgroup, 2).
        moments: Shaped (moment, mean, subgroup).
    """

    totals: Floats
    confusion: Floats
    means: Floats
    moments: Floats


def assemble_tables(
    scans: Sequence[Scan], layout: Layout, meanings: Sequence[Mapping[str, Meaning]]
) -> Iterator[Table]:
    """Make a table from each scan, given what its labels and predictions mean.

    For speed, consecutive small scans with the same meanings share one table. They do not if
    fractions are summed, whose last digits would then change, or in a multiclass audit, where each
    source's predictions are checked against its own labels.
    """
    sums_fractions = layout.weight or layout.soft or layout.design.measured or layout.calibrated
    may_share = not (sums_fractions or layout.multiclass)

    def sharing_key(index: int) -> object:
        groupings = scans[index].groupings
        is_small = len(groupings) == 1 and len(groupings[0].keys) <= FEW_CELLS
        return meanings[index] if may_share and is_small else index

    for _, group in groupby(range(len(scans)), sharing_key):
        indices = list(group)
        scan = _concatenate([scans[index] for index in indices])
        yield _build_table(scan, layout, meanings[indices[0]])


def _concatenate(scans: Sequence[Scan]) -> Scan:
    if len(scans) == 1:
        return scans[0]
    return replace(
        scans[0],
        groupings=[Cells.concatenate([scan.groupings[0] for scan in scans])],
        blank_rows=sum(scan.blank_rows for scan in scans),
        notes=tuple(note for scan in scans for note in scan.notes),
        off_scale=tuple(model for scan in scans for model in scan.off_scale),
        is_shuffled=any(scan.is_shuffled for scan in scans),
    )


def _build_table(scan: Scan, layout: Layout, meanings: Mapping[str, Meaning]) -> Table:
    main, design = scan.groupings[0], layout.design
    subgroup_of_cell, keys = factorize(main.keys)
    class_spellings = _class_spellings(scan, layout) if layout.multiclass else Counter[str]()
    class_of = layout.level_rules.display_spellings(class_spellings)
    classes = tuple(dict.fromkeys(class_of.values())) or ONE_CLASS
    check_size(design, keys, classes)
    class_codes = {spelling: classes.index(name) for spelling, name in class_of.items()}
    coder = _OutcomeCoder(layout, meanings, class_codes)
    blank = _blank_row_measures(scan, layout, keys)
    statistics = _statistics(scan, coder, keys, len(classes), blank)

    # A key that only blank rows have, or only rows with a count of 0, makes no subgroup.
    people = statistics[TOTALS][PEOPLE]
    is_observed = (people > 0) | (statistics[INCOMPLETE][:, 0] > 0)
    new_index = np.cumsum(is_observed) - 1
    observed_keys = tuple(compress(keys, is_observed))
    statistics = {
        statistic: np.compress(is_observed, values, statistic.axes.index("subgroup"))
        for statistic, values in statistics.items()
    }

    joint = None
    if len(scan.groupings) == 1 and 2 <= len(design.models) <= MAX_JOINT_MODELS and not layout.soft:
        joint = _joint_counts(main, coder, new_index[subgroup_of_cell])
    positive_labels = meanings.get(layout.label or "", Meaning()).positive
    bands = {
        score: cells.to_bands(keys, positive_labels, blank).renumbered(new_index)
        for score, cells in scan.score_bins.items()
    }
    spellings = {
        name: _people_by_value([key[position] for key in observed_keys], people[is_observed])
        for position, name in enumerate(design.attributes)
    }
    if scan.is_shuffled:  # The same rows must give the same saved table, byte for byte.
        spellings = {name: _sorted_by_value(counts) for name, counts in spellings.items()}
        class_spellings = _sorted_by_value(class_spellings)
    intake = Intake(
        rows=int(main.rows.sum()) - scan.blank_rows,
        blank_rows=scan.blank_rows,
        meanings=meanings,
        spellings=spellings,
        class_spellings=class_spellings,
        options=layout.options,
        notes=scan.notes,
        must_agree=layout.must_agree,
        graded_labels=scan.graded_labels,
        off_scale=scan.off_scale,
    )
    subgroups = Subgroups(design.attributes, observed_keys)
    return Table(design, subgroups, classes, statistics, intake, joint, bands=bands)


def _blank_row_measures(scan: Scan, layout: Layout, keys: Sequence[Key]) -> Floats:
    """What the blank rows added to the sums, shaped (measure, subgroup)."""
    blank = np.zeros((ROWS + 1, len(keys)))
    if scan.blank_rows:
        all_missing = keys.index((None,) * len(layout.attributes))
        people = 0 if layout.count else scan.blank_rows
        blank[ROWS, all_missing] = scan.blank_rows
        blank[PEOPLE, all_missing] = people
        blank[[WEIGHT, SQUARED_WEIGHT], all_missing] = 0 if layout.weight else people
    return blank


def _statistics(
    scan: Scan, coder: _OutcomeCoder, keys: Sequence[Key], class_count: int, blank: Floats
) -> dict[Statistic, Floats]:
    """The table's arrays. The partial ones are left out if every row is complete or blank."""
    main = scan.groupings[0]
    complete = _sum_by_subgroup(scan, coder, keys, class_count, complete=True)
    statistics = {
        TOTALS: complete.totals[:ROWS],
        CONFUSION: complete.confusion,
        MEAN_MOMENTS: complete.moments,
        INCOMPLETE: np.zeros((len(keys), 2)),
    }
    if main.rows[~main.complete].sum() <= scan.blank_rows:
        return statistics
    partial = _sum_by_subgroup(scan, coder, keys, class_count, complete=False)
    label_of_blank_row = MISSING if coder.layout.label_is_class else NEGATIVE
    partial.totals[:] -= blank
    partial.confusion[..., label_of_blank_row, MISSING] -= blank[:, None, :, None]
    partial.means[..., 1] -= blank[:, None]
    return statistics | {
        INCOMPLETE: partial.totals[[ROWS, PEOPLE]].T,
        PARTIAL_TOTALS: partial.totals,
        PARTIAL_CONFUSION: partial.confusion,
        PARTIAL_MEANS: partial.means,
        PARTIAL_MOMENTS: partial.moments,
    }


def _sum_by_subgroup(
    scan: Scan, coder: _OutcomeCoder, keys: Sequence[Key], class_count: int, *, complete: bool
) -> _SubgroupSums:
    """Add up the cells of the complete rows, or else those of the incomplete rows."""
    design, size = coder.layout.design, len(keys)
    index_of = {key: index for index, key in enumerate(keys)}
    measures, sides = (ROWS, MISSING) if complete else (ROWS + 1, MISSING + 1)
    confusion = np.zeros((measures, len(design.models), size, class_count, sides, sides))
    # The main grouping comes last, so that the loop leaves its values for the totals and the means.
    for cells in reversed(scan.groupings):
        chosen = cells.complete == complete
        subgroups = np.array([index_of[key] for key in cells.keys], np.intp)[chosen]
        labels, amounts = coder.labels(cells)[chosen], cells.sums[:, chosen]
        for model, all_decisions in coder.decisions(cells):
            decisions = all_decisions[chosen]
            if design.multiclass:
                sums = _one_vs_rest_confusion(
                    subgroups, labels, decisions, amounts, (size, class_count), design.labelled
                )
            else:
                sums = _binary_confusion(subgroups, labels, decisions, amounts, size)
            confusion[:, design.models.index(model)] = sums[:measures, ..., :sides, :sides]
        for model, soft in cells.soft.items():
            sums = np.zeros(())
            for decision in (NEGATIVE, POSITIVE, MISSING):
                expected = soft[:, decision, chosen]
                sums = sums + _binary_confusion(subgroups, labels, decision, expected, size)
            confusion[:, design.models.index(model)] = sums[:measures, ..., :sides, :sides]
    means, moments = _mean_sums(cells, chosen, subgroups, labels, size)
    return _SubgroupSums(_sum_by_index(subgroups, amounts, size), confusion, means, moments)


def _mean_sums(
    cells: Cells, chosen: NDArray[np.bool_], subgroups: Indices, labels: Indices, size: int
) -> tuple[Floats, Floats]:
    """The `means` and `moments` of `_SubgroupSums`, from the chosen cells' subgroups and labels."""
    amounts = cells.sums[:, chosen]
    means = np.zeros((ROWS + 1, len(cells.moments), size, 2))
    moments = np.zeros((MOMENTS, len(cells.moments), size))
    for index, by_side in enumerate(cells.moments):
        depends_on_label = by_side.shape[1] == 2
        side = labels if depends_on_label else np.zeros_like(labels)
        lacking = np.where(side < 0, amounts, cells.without_value[index][:, chosen])
        # Where no row has the value, subtracting the weights could leave a rounding error.
        having = np.where(lacking[ROWS] < amounts[ROWS], np.maximum(amounts - lacking, 0), 0)
        means[:, index, :, 0] = _sum_by_index(subgroups, having, size)
        means[:, index, :, 1] = _sum_by_index(subgroups, lacking, size)
        values = by_side[:, side, np.flatnonzero(chosen)] * (side >= 0)
        moments[:, index] = _sum_by_index(subgroups, values, size)
    return means, moments


def _sum_by_index(indices: Indices, amounts: Floats, size: int) -> Floats:
    """Add up amounts shaped (measure, cell) by each cell's index, giving (measure, size)."""
    return np.stack([sum_by_bin(indices, amount, size) for amount in amounts])


def _binary_confusion(
    subgroups: Indices, labels: Indices, decisions: Indices | int, amounts: Floats, size: int
) -> Floats:
    """Confusion matrices shaped (measure, subgroup, 1, label, decision), with 3 × 3 entries."""
    entries = 9 * subgroups + 3 * (labels % 3) + decisions % 3  # −1 % 3 is MISSING.
    return _sum_by_index(entries, amounts, 9 * size).reshape(len(amounts), size, 1, 3, 3)


def _one_vs_rest_confusion(
    subgroups: Indices,
    labels: Indices,
    decisions: Indices,
    amounts: Floats,
    shape: tuple[int, int],
    labelled: bool,
) -> Floats:
    """One-vs-rest confusion matrices, shaped (measure, subgroup, class, label, decision).

    Every cell starts as negative or missing for every class. It is then moved within the matrix of
    its predicted class, and of its true class if that differs. So the work does not grow with
    cells × classes. `shape` is the number of subgroups and of classes.
    """
    size, class_count = shape
    rest_label = np.where(labels < 0, MISSING, NEGATIVE)
    rest_decision = np.where(decisions < 0, MISSING, NEGATIVE)
    all_rest = _binary_confusion(subgroups, rest_label, rest_decision, amounts, size)
    sums = np.repeat(all_rest, class_count, axis=2)

    def move(mask: NDArray[np.bool_], classes: Indices, entry: Indices) -> None:
        """Move the masked cells to this entry, 3 × label + decision, of their class's matrix."""
        matrix = 9 * (subgroups * class_count + classes)
        for target, sign in ((entry, 1), (3 * rest_label + rest_decision, -1)):
            moved = _sum_by_index((matrix + target)[mask], amounts[:, mask], 9 * size * class_count)
            sums[:] += sign * moved.reshape(sums.shape)

    is_correct = (labels == decisions) & labelled
    move(decisions >= 0, decisions, 3 * np.where(is_correct, POSITIVE, rest_label) + POSITIVE)
    move((labels >= 0) & ~is_correct & labelled, labels, 3 * POSITIVE + rest_decision)
    # Subtracting weights can leave a rounding error in an empty entry.
    sums[sums < 1e-12 * all_rest] = 0
    return sums


def _joint_counts(cells: Cells, coder: _OutcomeCoder, subgroups: Indices) -> Joint:
    """The weight of each combination of subgroup, label and all decisions, for paired intervals."""
    decisions = dict(coder.decisions(cells))
    in_order = [decisions[model] for model in coder.layout.design.models]
    codes = np.column_stack([subgroups, coder.labels(cells), *in_order])
    # Rows with no decision at all, such as blank rows, are in no model's rates.
    has_a_decision = (codes[:, 2:] >= 0).any(axis=1)
    return Joint.of(codes, cells.sums[WEIGHT] * has_a_decision)


def _people_by_value(values: Texts, people: Floats) -> Counter[str]:
    codes, distinct = factorize(values)
    counts = sum_by_bin(codes, people, len(distinct)).tolist()
    return Counter({v: round(n) for v, n in zip(distinct, counts, strict=True) if v is not None})


def _sorted_by_value(people: Counter[str]) -> Counter[str]:
    return Counter(dict(sorted(people.items())))


def _class_spellings(scan: Scan, layout: Layout) -> Counter[str]:
    """The people with each spelling of a class. Predictions must share a class with the labels."""
    by_column = {
        column: +_people_by_value(values, cells.sums[PEOPLE])  # The plus drops counts of 0.
        for cells in scan.groupings
        for column, values in cells.outcomes.items()
    }
    spellings = sum(by_column.values(), Counter[str]())
    if layout.label is None or not spellings or len(by_column[layout.label]) <= 1:
        return spellings
    labels = by_column[layout.label]
    class_of = layout.level_rules.display_spellings(spellings)
    for column, values in by_column.items():
        if not values:
            raise FairsectError(
                f"in {scan.name}, column {quote(column)} is empty: no row has a class in it.",
                "check that it is the right column, or leave it out.",
            )
        if {class_of[value] for value in values}.isdisjoint(class_of[label] for label in labels):
            raise FairsectError(
                f"in {scan.name}, column {quote(column)} holds "
                f"{listing(sorted(values, key=natural_order))} and the labels "
                f"{listing(sorted(labels, key=natural_order))}: they share no class.",
                "write the classes in the same way in both.",
            )
    return spellings

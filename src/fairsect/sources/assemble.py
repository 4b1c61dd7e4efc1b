"""From one source's cells to its table of sums."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Key, Subgroups, factorize, sum_by_bin
from fairsect._core.text import listing, natural_order, quote
from fairsect.sources.grouping import Cells, Texts
from fairsect.sources.layout import Layout
from fairsect.sources.scan import Scan
from fairsect.table.design import ONE_CLASS, check_size
from fairsect.table.intake import Intake, Meaning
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
)
from fairsect.table.sums import Table

# MERGED from sources.summing:
# Adding a source's cells up by subgroup.


@dataclass(frozen=True)
class Coder:
    """Labels and decisions as numbers: 0 or 1, or else the place of their class. Missing is −1."""

    layout: Layout
    meanings: Mapping[str, Meaning]
    class_codes: Mapping[str, int]

    def labels(self, cells: Cells) -> Indices:
        if not self.layout.label_is_class:
            return np.zeros(len(cells.keys), np.intp)
        return self._codes(cells, self.layout.label or "")

    def decisions(self, cells: Cells) -> Iterator[tuple[str, Indices]]:
        """Each model in these cells that makes hard decisions."""
        layout = self.layout
        for column in cells.outcomes:
            if layout.labels_alone or column in layout.decisions:
                yield column, self._codes(cells, column)
        for column, reached in cells.bands.items():
            for rank, model in enumerate(layout.cuts_of(column)):
                yield model, np.where(reached < 0, -1, reached > rank)

    def _codes(self, cells: Cells, column: str) -> Indices:
        codes = self.class_codes
        if not self.layout.multiclass:
            codes = dict.fromkeys(self.meanings[column].positive, 1)
        values = cells.outcomes[column]
        return np.array([-1 if v is None else codes.get(v, 0) for v in values], np.intp)


@dataclass(frozen=True, eq=False)
class Sums:
    """Of the complete or of the incomplete rows, shaped like the table's partial statistics."""

    totals: Floats
    confusion: Floats
    means: Floats
    moments: Floats


def sums_of(scan: Scan, coder: Coder, keys: Sequence[Key], classes: int, *, complete: bool) -> Sums:
    design, size = coder.layout.design, len(keys)
    place = {key: index for index, key in enumerate(keys)}
    measures, sides = (ROWS, MISSING) if complete else (ROWS + 1, MISSING + 1)
    confusion = np.zeros((measures, len(design.models), size, classes, sides, sides))
    for cells in reversed(scan.groupings):
        own = cells.complete == complete
        subgroups = np.array([place[key] for key in cells.keys], np.intp)[own]
        labels, amounts = coder.labels(cells)[own], cells.sums[:, own]
        for model, decisions in coder.decisions(cells):
            if design.multiclass:
                sums = _by_class(
                    subgroups, labels, decisions[own], amounts, (size, classes), design.labelled
                )
            else:
                sums = _binary(subgroups, labels, decisions[own], amounts, size)
            confusion[:, design.models.index(model)] = sums[:measures, ..., :sides, :sides]
        for model, soft in cells.soft.items():
            parts = (
                _binary(subgroups, labels, side, soft[:, side, own], size) for side in range(3)
            )
            sums = sum(parts, np.zeros(()))
            confusion[:, design.models.index(model)] = sums[:measures, ..., :sides, :sides]

    # The loop ends on the first grouping, which covers all the rows as each does.
    means = np.zeros((ROWS + 1, len(design.means), size, 2))
    moments = np.zeros((MOMENTS, len(design.means), size))
    for index, by_side in enumerate(cells.moments):
        side = labels if by_side.shape[1] == 2 else np.zeros_like(labels)
        lacking = np.where(side < 0, amounts, cells.without_value[index][:, own])
        # Where no row has the value, subtracting weights may leave a speck.
        having = np.where(lacking[ROWS] < amounts[ROWS], np.maximum(amounts - lacking, 0), 0)
        means[:, index] = np.stack([_by_bin(subgroups, a, size) for a in (having, lacking)], -1)
        values = by_side[:, side, np.flatnonzero(own)] * (side >= 0)
        moments[:, index] = _by_bin(subgroups, values, size)
    return Sums(_by_bin(subgroups, amounts, size), confusion, means, moments)


def _by_bin(bins: Indices, amounts: Floats, size: int) -> Floats:
    """Amounts shaped (measure, cell), added up by bin."""
    return np.stack([sum_by_bin(bins, amount, size) for amount in amounts])


def _binary(
    subgroups: Indices, labels: Indices, decisions: Indices | int, amounts: Floats, size: int
) -> Floats:
    """Shaped (measure, subgroup, 1, label, prediction)."""
    bins = 9 * subgroups + 3 * (labels % 3) + decisions % 3
    return _by_bin(bins, amounts, 9 * size).reshape(len(amounts), size, 1, 3, 3)


def _by_class(
    subgroups: Indices,
    labels: Indices,
    decisions: Indices,
    amounts: Floats,
    shape: tuple[int, int],
    labelled: bool,
) -> Floats:
    """Shaped (measure, subgroup, class, label, prediction), for each class against the rest.

    A row is negative or missing for every class, and is then moved for the one or two that it is
    positive for. So the work does not grow with cells × classes.
    """
    size, classes = shape
    label, decision = (np.where(codes < 0, MISSING, NEGATIVE) for codes in (labels, decisions))
    everyone = _binary(subgroups, label, decision, amounts, size)
    sums = np.repeat(everyone, classes, axis=2)
    right = (labels == decisions) & labelled
    moves: list[tuple[Indices, Any, Indices | int, Indices | int]] = [
        (decisions, decisions >= 0, np.where(right, POSITIVE, label), POSITIVE),
        (labels, (labels >= 0) & ~right & labelled, POSITIVE, decision),
    ]
    for class_, moved, new_label, new_decision in moves:
        place = 9 * (subgroups * classes + class_)
        for cell, sign in ((3 * new_label + new_decision, 1), (3 * label + decision, -1)):
            moving = _by_bin((place + cell)[moved], amounts[:, moved], 9 * size * classes)
            sums += sign * moving.reshape(sums.shape)
    # What subtracting weights leaves of an empty cell.
    sums[sums < 1e-12 * everyone] = 0
    return sums


# MERGED from sources.assemble:
# From one source's cells to its table of sums.


# Up to this many cells, a table costs more to set up than to fill.
FEW_CELLS = 500


def assemble(
    scans: Sequence[Scan], layout: Layout, meanings: Sequence[Mapping[str, Meaning]]
) -> Iterator[Table]:
    """Tables with the keys as they were spelled. `table.merge` puts them in their final form.

    Small sources with the same meanings share a table, unless fractions are summed, whose last
    digits would change, or there are classes, which each source must share with its own labels.
    """
    sums_fractions = layout.weight or layout.soft or layout.design.measured or layout.calibrated
    may_share = not (sums_fractions or layout.multiclass)

    def kind(place: int) -> object:
        first, *others = scans[place].groupings
        is_small = not others and len(first.keys) <= FEW_CELLS
        return meanings[place] if may_share and is_small else place

    for _, run in groupby(range(len(scans)), kind):
        places = list(run)
        yield _table(_joined([scans[place] for place in places]), layout, meanings[places[0]])


def _joined(scans: Sequence[Scan]) -> Scan:
    if len(scans) == 1:
        return scans[0]
    return replace(
        scans[0],
        groupings=[Cells.join([scan.groupings[0] for scan in scans])],
        blank_rows=sum(scan.blank_rows for scan in scans),
        notes=tuple(note for scan in scans for note in scan.notes),
        off_scale=tuple(model for scan in scans for model in scan.off_scale),
    )


def _table(scan: Scan, layout: Layout, meanings: Mapping[str, Meaning]) -> Table:
    first = scan.groupings[0]
    subgroup_of, keys = factorize(first.keys)
    design = layout.design
    class_spellings = _class_spellings(scan, layout) if layout.multiclass else Counter[str]()
    class_of = layout.level_rules.display_spellings(class_spellings)
    classes = tuple(dict.fromkeys(class_of.values())) or ONE_CLASS
    check_size(design, keys, classes)

    class_codes = {spelling: classes.index(name) for spelling, name in class_of.items()}
    coder = Coder(layout, meanings, class_codes)
    blank = np.zeros((ROWS + 1, len(keys)))
    if scan.blank_rows:
        nobody = keys.index((None,) * len(design.attributes))
        blank[ROWS, nobody] = scan.blank_rows
        blank[PEOPLE, nobody] = 0 if layout.count else scan.blank_rows
        blank[[WEIGHT, SQUARED_WEIGHT], nobody] = 0 if layout.weight else blank[PEOPLE, nobody]

    complete = sums_of(scan, coder, keys, len(classes), complete=True)
    statistics = {
        TOTALS: complete.totals[:ROWS],
        CONFUSION: complete.confusion[:ROWS, ..., :MISSING, :MISSING],
        MEAN_MOMENTS: complete.moments,
        INCOMPLETE: np.zeros((len(keys), 2)),
    }
    if first.rows[~first.complete].sum() > scan.blank_rows:
        partial = sums_of(scan, coder, keys, len(classes), complete=False)
        no_label = MISSING if layout.label_is_class else NEGATIVE
        partial.totals[:] -= blank
        partial.confusion[..., no_label, MISSING] -= blank[:, None, :, None]
        partial.means[..., 1] -= blank[:, None]
        statistics |= {
            INCOMPLETE: partial.totals[[ROWS, PEOPLE]].T,
            PARTIAL_TOTALS: partial.totals,
            PARTIAL_CONFUSION: partial.confusion,
            PARTIAL_MEANS: partial.means,
            PARTIAL_MOMENTS: partial.moments,
        }

    people = complete.totals[PEOPLE]
    # A row with a count of 0 stands for nobody, so it makes no subgroup.
    observed = (people > 0) | (statistics[INCOMPLETE][:, 0] > 0)
    statistics = {
        statistic: np.compress(observed, values, statistic.axes.index("subgroup"))
        for statistic, values in statistics.items()
    }
    joint = None
    if len(scan.groupings) == 1 and 2 <= len(design.models) <= MAX_JOINT_MODELS and not layout.soft:
        joint = _joint(first, coder, (np.cumsum(observed) - 1)[subgroup_of])
    positive = meanings.get(layout.label or "", Meaning()).positive
    bands = {
        score: cells.as_bands(keys, positive, blank).renumbered(np.cumsum(observed) - 1)
        for score, cells in scan.bands.items()
    }
    keys = list(compress(keys, observed))
    spellings = {
        name: _tally([key[position] for key in keys], people[observed])
        for position, name in enumerate(design.attributes)
    }
    rows = int(first.rows.sum()) - scan.blank_rows
    return Table(
        design,
        Subgroups(design.attributes, tuple(keys)),
        classes,
        statistics,
        Intake(
            rows,
            scan.blank_rows,
            meanings,
            spellings,
            class_spellings,
            layout.options,
            scan.notes,
            must_agree=layout.must_agree,
            graded_labels=scan.graded_labels,
            off_scale=scan.off_scale,
        ),
        joint,
        bands=bands,
    )


def _joint(cells: Cells, coder: Coder, subgroups: Indices) -> Joint:
    decisions = dict(coder.decisions(cells))
    in_order = (decisions[model] for model in coder.layout.design.models)
    codes = np.column_stack([subgroups, coder.labels(cells), *in_order])
    # Those with no decision at all, blank rows among them, are in no model's rates.
    return Joint.of(codes, cells.sums[WEIGHT] * (codes[:, 2:] >= 0).any(axis=1))


def _tally(values: Texts, people: Floats) -> Counter[str]:
    codes, distinct = factorize(values)
    counts = sum_by_bin(codes, people, len(distinct)).tolist()
    return Counter({v: round(n) for v, n in zip(distinct, counts, strict=True) if v is not None})


def _class_spellings(scan: Scan, layout: Layout) -> Counter[str]:
    by_column = {
        column: +_tally(values, cells.sums[PEOPLE])
        for cells in scan.groupings
        for column, values in cells.outcomes.items()
    }
    spellings = sum(by_column.values(), Counter[str]())
    if layout.label is not None and spellings:
        class_of = layout.level_rules.display_spellings(spellings)
        labels = by_column[layout.label]
        for column, values in by_column.items():
            if not values and len(labels) > 1:
                raise FairsectError(
                    f"in {scan.name}, column {quote(column)} is empty: no row has a class in it.",
                    "check that it is the right column, or leave it out.",
                )
            disjoint = {class_of[v] for v in values}.isdisjoint(class_of[v] for v in labels)
            if disjoint and len(labels) > 1:
                raise FairsectError(
                    f"in {scan.name}, column {quote(column)} holds "
                    f"{listing(sorted(values, key=natural_order))} and the labels "
                    f"{listing(sorted(labels, key=natural_order))}: they share no class.",
                    "write the classes in the same way in both.",
                )
    return spellings

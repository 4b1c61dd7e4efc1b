"""From one source's cells to its table of sums."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect.errors import FairsectError
from fairsect.joint import MAX_JOINT_MODELS, Joint
from fairsect.sources.cells import Cells, Scan, Texts
from fairsect.sources.layout import Layout
from fairsect.subgroups import Floats, Indices, Subgroups, factorize, totals
from fairsect.table import (
    MEASURES,
    MOMENTS,
    ONE_CLASS,
    PEOPLE,
    WEIGHT,
    Intake,
    Meaning,
    Table,
    check_size,
)
from fairsect.text import commonest_spellings, listing, natural_order, quote


def assemble(scan: Scan, layout: Layout, meanings: Mapping[str, Meaning]) -> Table:
    """The table with the keys as they were spelled. `table.merge` puts it in its final form."""
    first = scan.groupings[0]
    subgroup_of, keys = factorize(first.keys)
    design = layout.design
    class_spellings = _class_spellings(scan, layout) if layout.multiclass else Counter[str]()
    class_of = commonest_spellings(class_spellings, keep_case=layout.keep_case)
    classes = tuple(dict.fromkeys(class_of.values())) or ONE_CLASS
    check_size(design, keys, classes)

    place = {key: index for index, key in enumerate(keys)}
    sums = np.zeros((len(MEASURES), len(design.models), len(keys), len(classes), 2, 2))
    codes = {spelling: classes.index(name) for spelling, name in class_of.items()}
    for cells in scan.groupings:
        subgroups = np.array([place[key] for key in cells.keys], np.intp)
        if layout.multiclass:
            by_model = _multiclass_sums(cells, layout, codes, subgroups, sums.shape[2:4])
        else:
            by_model = _binary_sums(cells, layout, meanings, subgroups, len(keys))
        for model, confusion in by_model:
            sums[:, design.models.index(model)] = confusion

    lost = ~first.complete
    left_out = _by_bin(subgroup_of, np.stack([first.rows, first.sums[PEOPLE]]) * lost, len(keys)).T
    if scan.blank_rows:
        blank_people = 0 if layout.count else scan.blank_rows
        left_out[place[(None,) * len(design.attributes)]] -= (scan.blank_rows, blank_people)

    heads = _by_bin(subgroup_of, first.sums * first.complete, len(keys))
    moments = np.zeros((MOMENTS, len(design.means), len(keys)))
    for index, sides in enumerate(first.moments):
        side = _positive(first, layout.label or "", meanings) * 1 if sides.shape[1] == 2 else 0
        own = sides[:, side, np.arange(len(subgroup_of))]
        moments[:, index] = _by_bin(subgroup_of, own * first.complete, len(keys))
    people = heads[PEOPLE]
    # A row with a count of 0 stands for nobody, so it makes no subgroup.
    observed = (people > 0) | (left_out[:, 0] > 0)
    keys = list(compress(keys, observed))
    joint = None
    if len(scan.groupings) == 1 and 2 <= len(design.models) <= MAX_JOINT_MODELS and not layout.soft:
        joint = _joint(first, layout, meanings, codes, (np.cumsum(observed) - 1)[subgroup_of])
    spellings = {
        name: _tally([key[position] for key in keys], people[observed])
        for position, name in enumerate(design.attributes)
    }
    rows = int(first.rows.sum()) - scan.blank_rows
    return Table(
        design,
        Subgroups(design.attributes, tuple(keys)),
        classes,
        heads[:, observed],
        sums[:, :, observed],
        moments[..., observed],
        left_out[observed],
        Intake(
            rows, scan.blank_rows, meanings, spellings, class_spellings, layout.options, scan.notes
        ),
        joint,
    )


def _joint(
    cells: Cells,
    layout: Layout,
    meanings: Mapping[str, Meaning],
    class_codes: Mapping[str, int],
    subgroups: Indices,
) -> Joint:
    def coded(column: str) -> list[int]:
        codes = class_codes if layout.multiclass else dict.fromkeys(meanings[column].positive, 1)
        return [codes.get(value or "", 0) for value in cells.outcomes[column]]

    labels = np.zeros_like(subgroups) if layout.label is None else coded(layout.label)
    ranks = [sorted(layout.thresholds).index(threshold) for threshold in layout.thresholds]
    cut = [cells.bands[column] > rank for column in layout.scores for rank in ranks]
    codes = np.column_stack([subgroups, labels, *map(coded, layout.decisions), *cut])
    return Joint.of(codes, cells.sums[WEIGHT] * cells.complete)


def _by_bin(bins: Indices, amounts: Floats, size: int) -> Floats:
    """Amounts shaped (measure, cell), added up by bin."""
    return np.stack([totals(bins, amount, size) for amount in amounts])


def _tally(values: Texts, people: Floats) -> Counter[str]:
    codes, distinct = factorize(values)
    counts = totals(codes, people, len(distinct)).tolist()
    return Counter({v: round(n) for v, n in zip(distinct, counts, strict=True) if v is not None})


def _positive(cells: Cells, column: str, meanings: Mapping[str, Meaning]) -> NDArray[np.bool_]:
    return np.array([value in meanings[column].positive for value in cells.outcomes[column]], bool)


def _binary_sums(
    cells: Cells, layout: Layout, meanings: Mapping[str, Meaning], subgroups: Indices, size: int
) -> Iterator[tuple[str, Floats]]:
    """For each model in these cells, its sums shaped (measure, subgroup, 1, label, prediction)."""
    positive = {column: _positive(cells, column, meanings) for column in cells.outcomes}
    row = 2 * subgroups + positive.get(layout.label or "", 0)

    def confusion(negatives: Floats, positives: Floats) -> Floats:
        sides = [_by_bin(row, side * cells.complete, 2 * size) for side in (negatives, positives)]
        return np.stack(sides, axis=-1).reshape(len(MEASURES), size, 1, 2, 2)

    def decided(decision: NDArray[np.bool_]) -> Floats:
        return confusion(cells.sums * ~decision, cells.sums * decision)

    for column in _decision_columns(cells, layout):
        yield column, decided(positive[column])
    for column, reached in cells.bands.items():
        for rank, threshold in enumerate(sorted(layout.thresholds)):
            yield layout.threshold_model(column, threshold), decided(reached > rank)
    for column, sides in cells.soft.items():
        yield column, confusion(sides[:, 0], sides[:, 1])


def _multiclass_sums(
    cells: Cells,
    layout: Layout,
    class_codes: Mapping[str, int],
    subgroups: Indices,
    shape: Sequence[int],
) -> Iterator[tuple[str, Floats]]:
    """For each model, its sums shaped (measure, subgroup, class, label, prediction)."""
    size, class_count = shape
    amounts = cells.sums * cells.complete
    everyone = _by_bin(subgroups, amounts, size)[..., None]

    def places(column: str) -> Indices:
        codes = [class_codes.get(value or "", 0) for value in cells.outcomes[column]]
        return subgroups * class_count + np.array(codes, np.intp)

    def by_class(place: Indices, counted: NDArray[np.bool_]) -> Floats:
        return _by_bin(place, amounts * counted, size * class_count).reshape(-1, size, class_count)

    for column in _decision_columns(cells, layout):
        predicted = places(column)
        labelled = predicted if layout.label is None else places(layout.label)
        right = (predicted == labelled) & (layout.label is not None)
        tp, fp = by_class(predicted, right), by_class(predicted, ~right)
        fn = by_class(labelled, predicted != labelled)
        tn = everyone - tp - fp - fn
        tn[tn < 1e-12 * everyone] = 0  # What subtracting weights leaves of an empty cell.
        yield column, np.stack([tn, fp, fn, tp], axis=-1).reshape(*tp.shape, 2, 2)


def _decision_columns(cells: Cells, layout: Layout) -> list[str]:
    if layout.labels_alone:
        return list(cells.outcomes)
    return [column for column in layout.decisions if column in cells.outcomes]


def _class_spellings(scan: Scan, layout: Layout) -> Counter[str]:
    by_column = {
        column: +_tally(values, cells.sums[PEOPLE] * cells.complete)
        for cells in scan.groupings
        for column, values in cells.outcomes.items()
    }
    spellings = sum(by_column.values(), Counter[str]())
    if layout.label is not None and spellings:
        class_of = commonest_spellings(spellings, keep_case=layout.keep_case)
        labels = by_column[layout.label]
        for column, values in by_column.items():
            disjoint = {class_of[v] for v in values}.isdisjoint(class_of[v] for v in labels)
            if disjoint and len(labels) > 1:
                raise FairsectError(
                    f"in {scan.name}, column {quote(column)} holds "
                    f"{listing(sorted(values, key=natural_order))} and the labels "
                    f"{listing(sorted(labels, key=natural_order))}: they share no class.",
                    "write the classes in the same way in both.",
                )
    return spellings

"""From one source's cells to its table of sums."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups, factorize, totals
from fairsect._core.text import commonest_spellings, listing, natural_order, quote
from fairsect.sources.cells import Cells, Texts
from fairsect.sources.layout import Layout
from fairsect.sources.scan import Scan
from fairsect.sources.summing import Coder, sums_of
from fairsect.table.design import ONE_CLASS, check_size
from fairsect.table.intake import Intake, Meaning
from fairsect.table.joint import MAX_JOINT_MODELS, Joint
from fairsect.table.statistics import (
    CONFUSION,
    INCOMPLETE,
    MEAN_MOMENTS,
    MISSING,
    NEGATIVE,
    PARTIAL_CONFUSION,
    PARTIAL_MEANS,
    PARTIAL_MOMENTS,
    PARTIAL_TOTALS,
    PEOPLE,
    ROWS,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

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
    class_of = commonest_spellings(class_spellings, keep_case=layout.keep_case)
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
    counts = totals(codes, people, len(distinct)).tolist()
    return Counter({v: round(n) for v, n in zip(distinct, counts, strict=True) if v is not None})


def _class_spellings(scan: Scan, layout: Layout) -> Counter[str]:
    by_column = {
        column: +_tally(values, cells.sums[PEOPLE])
        for cells in scan.groupings
        for column, values in cells.outcomes.items()
    }
    spellings = sum(by_column.values(), Counter[str]())
    if layout.label is not None and spellings:
        class_of = commonest_spellings(spellings, keep_case=layout.keep_case)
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

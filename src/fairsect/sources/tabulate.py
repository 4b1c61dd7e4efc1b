"""Reading one or several sources into one table of sums."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import listing
from fairsect.sources.assemble import assemble
from fairsect.sources.attributes import check_not_continuous
from fairsect.sources.clusters import with_clusters
from fairsect.sources.files.paths import File, check_no_copies
from fairsect.sources.grouping import Readings
from fairsect.sources.layout import Layout
from fairsect.sources.layout_rules import for_clustered_points, with_calibration_checked
from fairsect.sources.outcomes import OutcomeColumn, check_not_scores, resolve
from fairsect.sources.renaming import apply_renames
from fairsect.sources.reopening import readable_twice
from fairsect.sources.scan import Scan, join_samples, scan
from fairsect.sources.score_cuts import Without, with_cutoffs
from fairsect.sources.source import Source, array_source, frame_source
from fairsect.sources.totals import Labelled, check_named_totals
from fairsect.sources.where import Selection, check_selections, select_rows
from fairsect.table.emptying import Mask
from fairsect.table.intake import Meaning
from fairsect.table.poolable_cells import can_hide_in_pooling, exposed_by_pooling
from fairsect.table.statistics import (
    CLUSTER_RESIDUALS,
    MEAN_MOMENTS,
    PARTIAL_MEANS,
    PARTIAL_MOMENTS,
    PEOPLE,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table, merge

# MERGED from sources.tabulate:
# Reading one or several sources into one table of sums.


def read_table(parts: Sequence[Any], layout: Layout, withhold_below: int = 0) -> Table:
    """The table of all rows in `parts`: files, frames, mappings of arrays, or sources.

    Where scores are cut at a share, and some subgroups have fewer people than `withhold_below`, it
    also has a `cut_without_small`, and may have a `cut_for_pooling`.
    """
    titles = (
        ["the data"]
        if len(parts) == 1
        else [f"part {n} of the data" for n, _ in enumerate(parts, 1)]
    )
    if not (layout.cluster or layout.needs_quantiles):
        return _read_once(map(_as_source, parts, titles), parts, layout)[0]
    with readable_twice(parts) as parts:
        sources = list(map(_as_source, parts, titles))
        if layout.needs_quantiles:
            layout = _with_cutoffs(sources, parts, layout)
        table, read = _read_with_clusters(sources, parts, layout)
        small = (table.people > 0) & (table.people < withhold_below)
        if not (layout.shares and small.any()):
            return table

        def cut_without(cells: Mask) -> Table:
            without = Without(table, cells, [readings for _, readings in read])
            try:
                recut = with_cutoffs([source for source, _ in read], layout, without)
            except FairsectError:  # Nobody else has a score.
                return table
            return _read_with_clusters(list(map(_as_source, parts, titles)), parts, recut)[0]

        without_small, for_pooling = cut_without(small), None
        if can_hide_in_pooling(table):
            exposed = exposed_by_pooling(table, table.people, withhold_below)
            if exposed.any():
                for_pooling = without_small if (exposed == small).all() else cut_without(exposed)
        return replace(table, cut_without_small=without_small, cut_for_pooling=for_pooling)


def read_table_cut_without(
    parts: Sequence[Any], layout: Layout, left_out: Callable[[Subgroups], Mask]
) -> Table:
    """The table of all rows, with the scores cut as if the subgroups `left_out` were not there."""
    with readable_twice(parts) as parts:
        table, read = _read_with_clusters([_as_source(p, "the data") for p in parts], parts, layout)
        without = Without(table, left_out(table.subgroups), [readings for _, readings in read])
        layout = with_cutoffs([source for source, _ in read], layout, without)
        return _read_with_clusters([_as_source(p, "the data") for p in parts], parts, layout)[0]


def _read_with_clusters(
    sources: Sequence[File | Source], parts: Sequence[Any], layout: Layout
) -> tuple[Table, list[tuple[File | Source, Readings]]]:
    """The table, and each source that has rows with what the reading made of its values."""
    unread = list(map(copy, sources))
    table, scans = _read_once(sources, parts, layout)
    if layout.cluster and table.design.band_metrics != layout.design.band_metrics:
        return _read_with_clusters(unread, parts, for_clustered_points(layout))
    read = [(s, each.readings) for s, each in zip(sources, scans, strict=True) if each]
    if layout.cluster and table.people.any():
        table = with_clusters(table, read, layout)
    return table, read


def _with_cutoffs(sources: Sequence[File | Source], parts: Sequence[Any], layout: Layout) -> Layout:
    try:
        return with_cutoffs(sources, layout)
    except Exception:
        # The usual reading names the file and the line of whatever is wrong with the data.
        _read_once(sources, parts, layout)
        raise


def _read_once(
    sources: Iterable[File | Source], parts: Sequence[Any], layout: Layout
) -> tuple[Table, list[Scan | None]]:
    readings, room = [], layout
    for source, done in zip(sources, _batched(parts, layout), strict=True):
        readings.append(done or _read(source, room))
        if room.most_rows and (last := readings[-1][1]):
            rows = int(last.groupings[0].rows.sum()) if last.sample else room.most_rows
            room = replace(room, most_rows=max(room.most_rows - rows, 0))
    selections, scans = [s for s, _ in readings], [s for _, s in readings if s]
    notes = check_selections(selections, layout)
    if not scans:
        raise FairsectError("the files are empty: they have no rows.", "give them some rows.")
    # Files with no rows are often alike, and count nobody twice.
    check_no_copies(part for part, (_, each) in zip(parts, readings, strict=True) if each)
    if len(scans) > 1:  # The totals may have a file to themselves.
        check_named_totals(Labelled.join([each.labelled for each in scans]), layout)
    meanings = _meanings(scans, layout)
    table = merge(list(assemble(scans, layout, meanings)))
    table = apply_renames(
        table, layout.level_rules, (m for each in selections for m in each.unknown)
    )
    if len(samples := [each.sample for each in scans if each.sample]) == len(scans):
        table = replace(table, rows=join_samples(samples, meanings, table, layout))
    elif len(table.bands) < len(layout.banded_as_asked):
        raise FairsectError(
            "there are too many subgroups to sum by band of the score, and too many rows to keep.",
            "audit fewer attributes at a time.",
        )
    table = with_calibration_checked(table, layout)
    exempt = {*layout.bins, *layout.categorical}.union(*(each.categorical for each in scans))
    spellings = table.intake.spellings
    unchecked = (name for name in layout.attributes if name not in exempt)
    notes += filter(None, (check_not_continuous(name, spellings[name]) for name in unchecked))
    removed = sum(each.rows_removed for each in selections)
    intake = replace(table.intake, notes=(*table.intake.notes, *notes), rows_removed=removed)
    intake = replace(intake, cutoffs={model: cut.value for model, cut in layout.found_cuts.items()})
    return replace(table, intake=intake), [each for _, each in readings]


def _batched(
    parts: Sequence[Any], layout: Layout
) -> Iterable[tuple[Selection, Scan | None] | None]:
    if sum(isinstance(part, File) for part in parts) < 2:
        return [None] * len(parts)
    from fairsect.sources.files.batches import read_small_files  # DuckDB is slow to import.

    return read_small_files(parts, layout)


def _as_source(part: Any, title: str) -> File | Source:
    if isinstance(part, Mapping):
        return array_source([(str(name), array) for name, array in part.items()], title)
    return part if isinstance(part, File | Source) else frame_source(part, title)


def _read(part: File | Source, layout: Layout) -> tuple[Selection, Scan | None]:
    def read(source: Source) -> tuple[Selection, Scan | None]:
        [selection] = select_rows(source, layout)
        return selection, None if selection.keeps_none else scan(source, layout)

    if isinstance(part, File):
        from fairsect.sources.files.reader import file_source

        with file_source(part, layout) as source:
            return read(source)
    return read(part)


def _meanings(scans: Sequence[Scan], layout: Layout) -> list[dict[str, Meaning]]:
    """For each scan, what each of its label and prediction columns means."""
    owned = [
        (index, column)
        for index, each in enumerate(scans)
        for column in _outcome_columns(each, layout, source=each.name if len(scans) > 1 else "")
    ]
    columns = [column for _, column in owned]
    meanings: list[dict[str, Meaning]] = [{} for _ in scans]
    if layout.multiclass:
        for column in columns:
            check_not_scores(column)
        return meanings
    if layout.positive and not any(column.option == "positive" for column in columns):
        raise FairsectError(
            f"{option_name('positive')} names {listing(layout.positive)}, but applies to no "
            "column.",
            "leave it out: a score is positive from its threshold up.",
        )
    resolved = resolve(columns, layout.level_rules)
    for (index, column), meaning in zip(owned, resolved, strict=True):
        meanings[index][column.name] = meaning
    return meanings


def _outcome_columns(each: Scan, layout: Layout, source: str) -> Iterator[OutcomeColumn]:
    values = {
        name: frozenset(filter(None, compress(texts, cells.sums[PEOPLE] > 0)))
        for cells in each.groupings
        for name, texts in cells.outcomes.items()
    }
    for name, held in values.items():
        if name == layout.label and layout.label_positive:
            yield OutcomeColumn(name, source, held, layout.label_positive, "label_positive")
        else:
            yield OutcomeColumn(name, source, held, layout.positive, "positive")


# MERGED from sources.calibration_reading:
# Calibration beside base metrics that read the label as a number, or not at all.


def read_with_calibration(parts: Sequence[Any], layout: Layout, withhold_below: int = 0) -> Table:
    """As `read_table`, with sums by band of the scores that prove to be probabilities of a class.

    Such scores are read a second time. A regression cannot be grouped by its label, and only the
    first reading shows that this is none.
    """
    if layout.label_is_class or not (layout.label and layout.scores and layout.measured_scores):
        return read_table(parts, layout, withhold_below)
    with readable_twice(parts) as parts:
        table = read_table(parts, layout, withhold_below)
        if table.intake.graded_labels or not _has_mean_from_0_to_1(table, layout.scores):
            return table
        try:
            by_class = read_table(parts, replace(layout, calibrated=layout.scores))
        except FairsectError:  # The label is not of two classes, which no base metric needs.
            return table
    return _with_bands_of(by_class, table)


def _has_mean_from_0_to_1(table: Table, scores: Sequence[str]) -> bool:
    """As a probability has, and its error against a label of 0 or 1."""
    sums = (table[MEAN_MOMENTS] + table[PARTIAL_MOMENTS])[0].sum(axis=-1)
    weights = (table[TOTALS][WEIGHT] + table[PARTIAL_MEANS][WEIGHT, ..., 0]).sum(axis=-1)
    return any(
        0 <= total <= weight
        for (column, _), total, weight in zip(table.design.means, sums, weights, strict=True)
        if column in scores
    )


def _with_bands_of(by_class: Table, table: Table) -> Table:
    """The table keeps its own sums, and so its hash, and still adds to those without bands."""
    bands = {score: cells for score, cells in by_class.bands.items() if cells.are_probabilities}
    if not bands or by_class.subgroups != table.subgroups:
        return table
    statistics = dict(table.statistics)
    if CLUSTER_RESIDUALS in by_class.statistics:
        statistics[CLUSTER_RESIDUALS] = by_class[CLUSTER_RESIDUALS]
    return replace(
        table,
        design=replace(table.design, calibrated=by_class.design.calibrated),
        statistics=statistics,
        intake=replace(table.intake, meanings=by_class.intake.meanings),
        bands=bands,
    )

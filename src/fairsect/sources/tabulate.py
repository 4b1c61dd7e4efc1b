"""Reading one or several sources into one table of sums. This module orders the passes.

The *main pass* filters, groups and checks each source, and adds up their tables. It then refuses
attributes that look continuous. Most audits need nothing else. Further passes are made only for:

- cut-offs that are quantiles, which are found before the main pass;
- clusters, whose sums are taken after it;
- a share cut again without the subgroups that a page withholds, so that it discloses nothing;
- a calibration check beside regression metrics, once the main pass shows that the label is binary.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Mask, Subgroups
from fairsect._core.text import (
    counted,
    date_binning_hint,
    listing,
    looks_like_date,
    number_text,
    quote,
)
from fairsect.sources.assemble import assemble_tables
from fairsect.sources.clusters import with_cluster_sums
from fairsect.sources.expressions import is_missing_word
from fairsect.sources.files.paths import File, check_no_copies
from fairsect.sources.grouping import ValueTexts
from fairsect.sources.layout import Layout, drop_impossible_calibration, with_mean_score_only
from fairsect.sources.outcomes import (
    OutcomeColumn,
    check_not_scores,
    finite_number,
    resolve_positives,
)
from fairsect.sources.renaming import apply_renames
from fairsect.sources.reopening import readable_twice
from fairsect.sources.scan import Scan, join_kept_rows, scan_source
from fairsect.sources.score_cuts import Exclusion, with_quantile_cuts
from fairsect.sources.source import Source, array_source, frame_source
from fairsect.sources.totals import RowGroups, check_no_named_totals
from fairsect.sources.where import Selection, check_selections, select_rows
from fairsect.table.design import Meaning, add_attribute_types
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
from fairsect.table.suppression import can_hide_in_pooling, exposed_by_pooling

# An attribute with more distinct numbers or dates than this may be a measurement.
MAX_NUMERIC_LEVELS = 20

# Each source that has rows, with what the main pass made of its raw values.
ScannedSources = list[tuple[File | Source, ValueTexts]]


def read_table(parts: Sequence[Any], layout: Layout, withhold_below: int = 0) -> Table:
    """The table of all the rows in `parts`: files, frames, mappings of arrays, or sources.

    A cut-off at a share depends on everyone's scores. So if some subgroups have fewer people than
    `withhold_below`, the table also carries versions cut without them: `cut_without_small`, and
    perhaps `cut_for_pooling`.
    """
    if not (layout.cluster or layout.needs_quantiles):
        table, _ = _main_pass(_as_sources(parts), parts, layout)
        return table
    with readable_twice(parts) as parts:
        sources = list(_as_sources(parts))
        if layout.needs_quantiles:
            layout = _find_quantile_cuts(sources, parts, layout)
        table, scanned = _main_and_cluster_passes(sources, parts, layout)
        is_small = (table.people > 0) & (table.people < withhold_below)
        if not (layout.shares and is_small.any()):
            return table

        def cut_without(excluded: Mask) -> Table:
            try:
                recut = _find_cuts_without(table, excluded, scanned, layout)
            except FairsectError:  # Nobody else has a score.
                return table
            recut_table, _ = _main_and_cluster_passes(list(_as_sources(parts)), parts, recut)
            return recut_table

        without_small = cut_without(is_small)
        for_pooling = None
        if can_hide_in_pooling(table):
            exposed = exposed_by_pooling(table, table.people, withhold_below)
            if exposed.any():
                for_pooling = without_small if (exposed == is_small).all() else cut_without(exposed)
        return replace(table, cut_without_small=without_small, cut_for_pooling=for_pooling)


def read_table_cut_without(
    parts: Sequence[Any], layout: Layout, left_out: Callable[[Subgroups], Mask]
) -> Table:
    """The table of all the rows, with cut-offs found as if the subgroups `left_out` were absent."""
    with readable_twice(parts) as parts:
        sources = [_as_source(part, "the data") for part in parts]
        table, scanned = _main_and_cluster_passes(sources, parts, layout)
        layout = _find_cuts_without(table, left_out(table.subgroups), scanned, layout)
        sources = [_as_source(part, "the data") for part in parts]
        table, _ = _main_and_cluster_passes(sources, parts, layout)
        return table


def read_with_calibration(parts: Sequence[Any], layout: Layout, withhold_below: int = 0) -> Table:
    """`read_table`, adding score bins for a calibration check where the label was not a class.

    A metric such as the mean squared error reads the label as a number, and a regression cannot be
    grouped by its label. If the first pass shows that the label is binary and the scores may be
    probabilities, a second pass sums them by bin.
    """
    if layout.label_is_class or not (layout.label and layout.scores and layout.measured_scores):
        return read_table(parts, layout, withhold_below)
    with readable_twice(parts) as parts:
        table = read_table(parts, layout, withhold_below)
        if table.intake.graded_labels or not _has_mean_from_0_to_1(table, layout.scores):
            return table
        try:
            binned = read_table(parts, replace(layout, calibrated=layout.scores))
        except FairsectError:  # The label is not binary, which no base metric needs it to be.
            return table
    return _with_score_bins_of(binned, table)


def check_not_continuous(name: str, people_by_value: Mapping[str, float]) -> str | None:
    """Refuse an attribute of many dates, or of numbers that look like measurements.

    Every distinct value becomes a subgroup, so a continuous attribute, such as an age, would give
    many tiny subgroups. The user must cut it with `bin`, or declare it `categorical`.

    Numbers look like measurements if there are more than `MAX_NUMERIC_LEVELS` and they are not
    codes counted from 0 or 1. They also do if no two people share a number, and the numbers are
    many or have fractions.

    Returns:
        A note for the report if many numbers were accepted as codes, and otherwise None.
    """
    _check_not_dates(name, people_by_value)
    people_by_number: dict[float, float] = {}
    for value, people in people_by_value.items():
        number = finite_number(value)
        if number is not None:
            people_by_number[number] = people_by_number.get(number, 0) + people
        elif not is_missing_word(value):
            return None
    numbers = sorted(people_by_number)
    if len(numbers) < 3:
        return None

    are_many = len(numbers) > MAX_NUMERIC_LEVELS
    are_whole = all(number.is_integer() for number in numbers)
    # Categories are often numbered from 0 or 1, with few numbers unused.
    are_codes = are_whole and numbers[0] in (0, 1) and numbers[-1] <= 2 * len(numbers)
    are_unique = max(people_by_number.values()) <= 1
    if (are_many and not are_codes) or (are_unique and (are_many or not are_whole)):
        tertiles = dict.fromkeys(number_text(numbers[len(numbers) * i // 3]) for i in (1, 2))
        example = option_with("bin", f"{name}={','.join(tertiles)}")
        raise FairsectError(
            f"attribute {quote(name)} looks continuous: it holds "
            f"{counted(len(numbers), 'number')} from {numbers[0]:g} to {numbers[-1]:g}.",
            f"cut it into bands, as in {example}, "
            f"or keep each value apart with {option_with('categorical', name)}.",
        )
    if are_many:
        return (
            f"{quote(name)} holds {len(numbers):,} numbers. If it is a quantity, cut it with --bin."
        )
    return None


def _as_sources(parts: Sequence[Any]) -> Iterator[File | Source]:
    """A fresh source for each part in memory. A file is opened only while it is read."""
    for number, part in enumerate(parts, 1):
        yield _as_source(part, "the data" if len(parts) == 1 else f"part {number} of the data")


def _as_source(part: Any, title: str) -> File | Source:
    if isinstance(part, Mapping):
        return array_source([(str(name), array) for name, array in part.items()], title)
    return part if isinstance(part, File | Source) else frame_source(part, title)


def _find_quantile_cuts(
    sources: Sequence[File | Source], parts: Sequence[Any], layout: Layout
) -> Layout:
    try:
        return with_quantile_cuts(sources, layout)
    except Exception:
        # If the data is at fault, the main pass gives a better error, with the file and the line.
        _main_pass(sources, parts, layout)
        raise


def _find_cuts_without(
    table: Table, excluded: Mask, scanned: ScannedSources, layout: Layout
) -> Layout:
    exclusion = Exclusion(table, excluded, [texts for _, texts in scanned])
    return with_quantile_cuts([source for source, _ in scanned], layout, exclusion)


def _main_and_cluster_passes(
    sources: Sequence[File | Source], parts: Sequence[Any], layout: Layout
) -> tuple[Table, ScannedSources]:
    """The whole table. Clustered scores that prove not to be probabilities are read again."""
    unfiltered_sources = [copy(source) for source in sources]
    table, scans = _main_pass(sources, parts, layout)
    lost_calibration = table.design.band_metrics != layout.design.band_metrics
    if layout.cluster and lost_calibration:
        return _main_and_cluster_passes(unfiltered_sources, parts, with_mean_score_only(layout))
    scanned = [
        (source, scan.value_texts) for source, scan in zip(sources, scans, strict=True) if scan
    ]
    if layout.cluster and table.people.any():
        table = with_cluster_sums(table, scanned, layout)
    return table, scanned


def _main_pass(
    sources: Iterable[File | Source], parts: Sequence[Any], layout: Layout
) -> tuple[Table, list[Scan | None]]:
    """The table without its cluster sums, and each source's scan, or None if it has no rows."""
    selections, scans_by_part = _scan_all(sources, parts, layout)
    scans = [scan for scan in scans_by_part if scan]
    notes = check_selections(selections, layout)
    if not scans:
        raise FairsectError("the files are empty: they have no rows.", "give them some rows.")
    # Files with no rows are often identical, and count nobody twice.
    check_no_copies(compress(parts, scans_by_part))
    if len(scans) > 1:  # The totals may have a file to themselves.
        check_no_named_totals(RowGroups.concatenate([scan.row_groups for scan in scans]), layout)

    meanings = _resolve_meanings(scans, layout)
    table = merge(list(assemble_tables(scans, layout, meanings)))
    matches = [match for selection in selections for match in selection.unknown_matches]
    table = apply_renames(table, layout.level_rules, matches)

    kept_rows = [scan.kept_rows for scan in scans if scan.kept_rows]
    if len(kept_rows) == len(scans):
        table = replace(table, rows=join_kept_rows(kept_rows, meanings, table, layout))
    elif len(table.bands) < len(layout.scores_binned_on_request):
        raise FairsectError(
            "there are too many subgroups to sum by band of the score, and too many rows to keep.",
            "audit fewer attributes at a time.",
        )
    table = drop_impossible_calibration(table, layout)
    notes += _check_attributes_are_discrete(table, scans, layout)
    intake = replace(
        table.intake,
        notes=(*table.intake.notes, *notes),
        rows_removed=sum(selection.rows_removed for selection in selections),
        cutoffs={model: cut.value for model, cut in layout.quantile_cuts.items()},
    )
    types = add_attribute_types([scan.attribute_types for scan in scans])
    return replace(table, intake=intake, attribute_types=types), scans_by_part


def _scan_all(
    sources: Iterable[File | Source], parts: Sequence[Any], layout: Layout
) -> tuple[list[Selection], list[Scan | None]]:
    """Filter and scan each source in turn. They share one allowance of rows to keep in memory."""
    selections, scans = [], []
    for source, from_batch in zip(sources, _scan_in_batches(parts, layout), strict=True):
        selection, scan = from_batch or _scan_alone(source, layout)
        selections.append(selection)
        scans.append(scan)
        if layout.max_rows_kept and scan:
            # Once one source has too many rows to keep, the others' rows are of no use.
            rows = int(scan.groupings[0].rows.sum())
            allowance = max(layout.max_rows_kept - rows, 0) if scan.kept_rows else 0
            layout = replace(layout, max_rows_kept=allowance)
    return selections, scans


def _scan_in_batches(
    parts: Sequence[Any], layout: Layout
) -> Iterable[tuple[Selection, Scan | None] | None]:
    """For each part, its result if it could share a query with other small files, or else None."""
    if sum(isinstance(part, File) for part in parts) < 2:
        return [None] * len(parts)
    from fairsect.sources.files.reader import scan_small_files  # DuckDB is slow to import.

    return scan_small_files(parts, layout)


def _scan_alone(part: File | Source, layout: Layout) -> tuple[Selection, Scan | None]:
    if isinstance(part, File):
        from fairsect.sources.files.reader import file_source  # DuckDB is slow to import.

        with file_source(part, layout) as source:
            return _scan_alone(source, layout)
    [selection] = select_rows(part, layout)
    return selection, None if selection.keeps_none else scan_source(part, layout)


def _resolve_meanings(scans: Sequence[Scan], layout: Layout) -> list[dict[str, Meaning]]:
    """For each scan, the positive and the negative values of each label and prediction column."""
    columns, scan_indices = [], []
    for index, scan in enumerate(scans):
        for column in _outcome_columns(scan, layout, source=scan.name if len(scans) > 1 else ""):
            columns.append(column)
            scan_indices.append(index)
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
    resolved = resolve_positives(columns, layout.level_rules)
    for index, column, meaning in zip(scan_indices, columns, resolved, strict=True):
        meanings[index][column.name] = meaning
    return meanings


def _outcome_columns(scan: Scan, layout: Layout, source: str) -> Iterator[OutcomeColumn]:
    """Each label and prediction column of a scan, with the values that somebody has."""
    values_by_column = {
        name: frozenset(filter(None, compress(texts, cells.sums[PEOPLE] > 0)))
        for cells in scan.groupings
        for name, texts in cells.outcomes.items()
    }
    for name, values in values_by_column.items():
        if name == layout.label and layout.label_positive:
            yield OutcomeColumn(name, source, values, layout.label_positive, "label_positive")
        else:
            yield OutcomeColumn(name, source, values, layout.positive, "positive")


def _check_attributes_are_discrete(
    table: Table, scans: Sequence[Scan], layout: Layout
) -> list[str]:
    """Refuse continuous attributes that are neither binned nor categorical. Return any notes."""
    exempt = {*layout.bins, *layout.categorical}.union(*(scan.categorical for scan in scans))
    names = [name for name in layout.attributes if name not in exempt]
    notes = [check_not_continuous(name, table.intake.spellings[name]) for name in names]
    return [note for note in notes if note]


def _has_mean_from_0_to_1(table: Table, scores: Sequence[str]) -> bool:
    """Whether some mean metric of a score lies from 0 to 1, as it would for a probability."""
    sums = (table[MEAN_MOMENTS] + table[PARTIAL_MOMENTS])[0].sum(axis=-1)
    weights = (table[TOTALS][WEIGHT] + table[PARTIAL_MEANS][WEIGHT, ..., 0]).sum(axis=-1)
    return any(
        0 <= total <= weight
        for (column, _), total, weight in zip(table.design.means, sums, weights, strict=True)
        if column in scores
    )


def _with_score_bins_of(binned: Table, table: Table) -> Table:
    """Copy the bins of the probabilities into `table`, whose own sums and hash do not change."""
    bands = {score: bins for score, bins in binned.bands.items() if bins.are_probabilities}
    if not bands or binned.subgroups != table.subgroups:
        return table
    statistics = dict(table.statistics)
    if CLUSTER_RESIDUALS in binned.statistics:
        statistics[CLUSTER_RESIDUALS] = binned[CLUSTER_RESIDUALS]
    return replace(
        table,
        design=replace(table.design, calibrated=binned.design.calibrated),
        statistics=statistics,
        intake=replace(table.intake, meanings=binned.intake.meanings),
        bands=bands,
    )


def _check_not_dates(name: str, values: Collection[str]) -> None:
    """Refuse a column of many dates. A few, such as three hiring rounds' days, are categories."""
    if len(values) <= MAX_NUMERIC_LEVELS:
        return
    dates = sum(map(looks_like_date, values))
    if dates > max(MAX_NUMERIC_LEVELS, len(values) / 2):
        raise FairsectError(
            f"column {quote(name)} holds {dates:,} dates, and each would be a group of its own.",
            f"{date_binning_hint(name)}, "
            f"or keep each date apart with {option_with('categorical', name)}.",
        )

"""Build a report's `Provenance`: what was read, used and left out, and the notes for the reader.

The notes disclose anything that was done to the data on the way to the results, such as removing
rows or merging spellings, and anything about the models that makes their rates misleading.

A row with a missing value is left out only of the results that need that value. For example, a row
with no label still counts in the selection rate, but not in the error rates. So each result has its
own count (`left_out_of`), and a report has a count over all its results (`left_out_anywhere`).
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from fairsect._core.levels import CASE_SENSITIVE_RULES, LevelRules
from fairsect._core.subgroups import Floats, Subgroups, describe
from fairsect._core.text import (
    as_tuple,
    counted,
    listing,
    natural_order,
    number_text,
    quote,
    snap_to_decimal,
)
from fairsect.auditing.base_report import (
    ColumnValues,
    Cutoff,
    Provenance,
    RowFilter,
    UsageCounts,
    UserWording,
)
from fairsect.auditing.direction import backward_models
from fairsect.auditing.results import LeftOut
from fairsect.auditing.settings import Settings
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Scope
from fairsect.metrics.rates import FN, FP, TN, TP, degenerate_decisions_reason
from fairsect.options.declarations import WordOptions
from fairsect.table.design import Design
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    INCOMPLETE,
    MISSING,
    PEOPLE,
    POSITIVE,
    ROWS,
    WEIGHT,
    WITH_ANY_ROW,
    WITH_COMPLETE_ROW,
    WITH_INCOMPLETE_ROW,
)
from fairsect.table.sums import Table

_MAX_NAMED_SUBGROUPS = 5

# Having no false negative is suspicious only with at least this many true negatives.
_MIN_TRUE_NEGATIVES = 100
# How many conditions, or values that count as missing, a note lists.
_MAX_LISTED = 50


def provenance_of(
    table: Table,
    settings: Settings,
    every_rates: Sequence[Disaggregated] | None = None,
    notes: Iterable[str] = (),
) -> Provenance:
    """Describe the data and the options behind a report.

    Args:
        table: The table that was analysed.
        settings: The options that it was analysed with.
        every_rates: The rates that the report measured. If this is None, every incomplete row
            counts as left out.
        notes: The analysis's own notes, which come last.
    """
    design, intake = table.design, table.intake
    left_out = left_out_anywhere(table, every_rates)
    rows_lost, _ = left_out_totals(left_out)
    conditions = as_tuple(intake.options.get("where"))
    row_filter = RowFilter(conditions, intake.rows_removed) if conditions else None
    labels = as_tuple(intake.options.get("label"))
    cutoffs = tuple(_cutoffs(table))
    backward = tuple(backward_models(table)) if settings.backward is None else settings.backward
    return Provenance(
        sensitive=design.sensitive,
        control=design.control,
        rows=UsageCounts(intake.rows, intake.rows - rows_lost),
        people=_people_counts(table, left_out),
        left_out=left_out,
        where=row_filter,
        values=tuple(
            ColumnValues(column, _sorted(meaning.positive), _sorted(meaning.negative))
            for column, meaning in intake.meanings.items()
        ),
        classes=table.classes if design.multiclass else None,
        weighted=design.weighted,
        cluster=design.cluster,
        labels_alone=design.labels_alone,
        adverse=settings.adverse,
        favourable=settings.favourable,
        direction=settings.outcome_direction.direction,
        outcome_direction=settings.outcome_direction,
        seed=settings.seed,
        confidence=settings.confidence,
        hide_below=settings.hide_below,
        notes=(
            *_left_out_notes(table, left_out, every_rates),
            *_row_notes(table, row_filter),
            *reading_notes(table),
            *_cutoff_notes(cutoffs, weighted=design.weighted),
            *_model_notes(table),
            *_design_notes(table),
            *notes,
        ),
        label=labels[0] if labels else None,
        words=UserWording(**WordOptions.among(vars(settings))),
        backward=backward or None,
        cutoffs=cutoffs or None,
    )


def reading_notes(table: Table, case_option: str = "--keep-case") -> Iterator[str]:
    """Yield notes on how the values were read: those merged, and those that only look alike.

    `case_option` is how the caller's user would spell the option that keeps letter case.
    """
    intake, rules = table.intake, table.design.level_rules
    if not rules.keep_case:
        for name, spellings in intake.spellings.items():
            yield from _case_note(f"In {quote(name)}", spellings, rules, case_option)
        yield from _case_note("Among the classes", intake.class_spellings, rules, case_option)
    for name, spellings in intake.spellings.items():
        yield from _lookalike_note(name, spellings, rules)
    yield from intake.notes


def left_out_of(rates: Disaggregated) -> tuple[LeftOut, ...]:
    """Return what each subgroup lost from one set of rates, with the largest loss first."""
    if rates.left_out is None:
        return ()
    return _by_subgroup(rates.subgroups, rates.left_out.totals[[ROWS, PEOPLE]].T)


def left_out_anywhere(
    table: Table, every_rates: Sequence[Disaggregated] | None
) -> tuple[LeftOut, ...]:
    """Return an upper bound on what each subgroup lost from any of these sets of rates.

    The bound is the smaller of the subgroup's incomplete rows and the sum of its losses over the
    sets of rates. If `every_rates` is None, every incomplete row counts.
    """
    losses = table[INCOMPLETE]  # The rows and the people, shaped (subgroup, 2).
    if table.design.cluster:
        clusters = table[CLUSTER_PEOPLE][-1, :, WITH_INCOMPLETE_ROW]
        losses = np.column_stack([losses[:, 0], clusters])
    if every_rates is not None:
        # A subgroup with nobody in the table's sums has lost its rows from every result.
        summed = np.where(table.people[:, None] > 0, 0, losses)
        for rates in every_rates:
            if rates.left_out is not None:
                summed[rates.members] += rates.left_out.totals[[ROWS, PEOPLE]].T
        losses = np.minimum(losses, summed)
    return _by_subgroup(table.subgroups, losses)


def left_out_totals(left_out: Iterable[LeftOut]) -> tuple[int, int]:
    """Return the total number of rows, and of people."""
    rows = people = 0
    for loss in left_out:
        rows += loss.rows
        people += loss.people
    return rows, people


def fewest_rows_lost(losses: Iterable[tuple[Scope, Iterable[LeftOut]]], anywhere: int) -> int:
    """Return the fewest rows that any model, metric and class lost, summed over its strata.

    The answer is at most `anywhere`, which is the number of rows that the whole report lost.
    """
    rows_lost = Counter[tuple[str, str, str | None]]()
    for scope, left_out in losses:
        rows, _ = left_out_totals(left_out)
        rows_lost[scope.model, scope.metric, scope.class_] += rows
    return min([anywhere, *rows_lost.values()])


def sum_over_strata(left_out: Iterable[LeftOut], sensitive: Sequence[str]) -> tuple[LeftOut, ...]:
    """Add up the losses that differ only in their controls. The largest total comes first."""
    by_subgroup: dict[tuple[str | None, ...], list[LeftOut]] = {}
    for loss in left_out:
        by_subgroup.setdefault(tuple(loss.key[name] for name in sensitive), []).append(loss)
    totals = [
        LeftOut(dict(zip(sensitive, values, strict=True)), *left_out_totals(losses))
        for values, losses in by_subgroup.items()
    ]
    return tuple(sorted(totals, key=lambda loss: -loss.size))


def describe_left_out(left_out: Iterable[LeftOut]) -> str:
    """Return "3 rows" or, if rows stand for several people, "3 rows, for 40 people,"."""
    rows, people = left_out_totals(left_out)
    if people <= rows:  # This includes clusters, which never outnumber their rows.
        return counted(rows, "row")
    return f"{counted(rows, 'row')}, for {counted(people, 'person', 'people')},"


def left_out_note(left_out: tuple[LeftOut, ...], design: Design) -> str:
    """Return a report's note on the left-out rows, which names the subgroups that lost the most."""
    named, others = left_out[:_MAX_NAMED_SUBGROUPS], left_out[_MAX_NAMED_SUBGROUPS:]
    losses = [f"{loss.size:,} from {describe(loss.key.values())}" for loss in named]
    if others:
        total = sum(loss.size for loss in others)
        losses.append(f"{total:,} from {counted(len(others), 'other subgroup')}")
    averaged = [column for column, metric in design.means if metric.startswith("mean=")]
    value = f"label, prediction or {listing(averaged)}" if averaged else "label or prediction"
    return f"Left out {describe_left_out(left_out)} with a missing {value}: {'; '.join(losses)}."


def _by_subgroup(subgroups: Subgroups, losses: Floats) -> tuple[LeftOut, ...]:
    """List the subgroups that lost rows, largest first, from rows and people as (subgroup, 2)."""
    whole = np.ceil(losses.round(6))  # With soft counts, a rate can lose a fraction of a row.
    rows, people = whole.T
    order = np.lexsort((-rows, -people, -whole.max(axis=1)))[: np.count_nonzero(rows)]
    return tuple(LeftOut(subgroups.named(i), int(rows[i]), int(people[i])) for i in order)


def _people_counts(table: Table, left_out: tuple[LeftOut, ...]) -> UsageCounts:
    """Count the people, or the clusters, that were read and used."""
    if table.design.cluster:
        # A cluster may be in several subgroups, and may lose only some of its rows. So the
        # subgroups' losses cannot simply be subtracted.
        clusters = table[CLUSTER_PEOPLE][0].sum(axis=0)
        used = clusters[WITH_COMPLETE_ROW if left_out else WITH_ANY_ROW]
        return UsageCounts(int(clusters[WITH_ANY_ROW]), int(used))
    people = int(table.people.sum())
    _, people_lost = left_out_totals(left_out)
    return UsageCounts(people, people - people_lost)


def _cutoffs(table: Table) -> Iterator[Cutoff]:
    """Yield the cut-off that `select` chose for each model, with the weighted share selected."""
    for model, cutoff in table.intake.cutoffs.items():
        by_decision = table.confusion(model)[WEIGHT].sum(axis=(0, 1, 2))[:MISSING]
        yield Cutoff(model, cutoff, float(by_decision[POSITIVE] / by_decision.sum()))


def _sorted(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=natural_order))


def _left_out_notes(
    table: Table, left_out: tuple[LeftOut, ...], every_rates: Sequence[Disaggregated] | None
) -> Iterator[str]:
    """Say which rows were left out, and whether some results could still use them."""
    if not left_out:
        return
    yield left_out_note(left_out, table.design)
    rows_lost, _ = left_out_totals(left_out)
    losses = ((Scope(*rates.scope_fields), left_out_of(rates)) for rates in every_rates or ())
    if every_rates is None or fewest_rows_lost(losses, rows_lost) < rows_lost:
        yield "Those rows still count in any result that does not need what they lack."


def _row_notes(table: Table, row_filter: RowFilter | None) -> Iterator[str]:
    """Say which rows were removed or skipped, and which values counted as missing."""
    if table.unsummed.any():
        yield (
            "A table that fairsect 0.1.0 saved holds nothing of its incomplete rows, so they are "
            "left out of every result. Tabulate the rows again to use them."
        )
    if row_filter:
        conditions = listing(row_filter.tests, _MAX_LISTED)
        removed = counted(row_filter.rows_removed, "row")
        yield f"Kept only the rows where {conditions}, which removed {removed}."
    if unknown := as_tuple(table.intake.options.get("unknown")):
        yield f"In the attributes, {listing(unknown, _MAX_LISTED)} counted as missing."
    if table.intake.blank_rows:
        yield f"Skipped {counted(table.intake.blank_rows, 'blank row')}."


def _case_note(
    where: str, spellings: Mapping[str, int], rules: LevelRules, option: str
) -> Iterator[str]:
    """Say which of a column's spellings were merged because they differ only in letter case."""
    merged_into = {
        spelling: shown
        for spelling, shown in rules.display_spellings(spellings).items()
        if not CASE_SENSITIVE_RULES.same(spelling, shown)
    }
    if merged_into:
        yield (
            f"{where}, values that differ only in letter case were merged: {listing(merged_into)} "
            f"into {listing(dict.fromkeys(merged_into.values()))}. {option} keeps them apart."
        )


def _lookalike_note(name: str, spellings: Mapping[str, int], rules: LevelRules) -> Iterator[str]:
    """Say which of a column's levels look so alike that they may be one level, spelt two ways."""
    by_form: dict[str, list[str]] = {}
    for level in dict.fromkeys(rules.display_spellings(spellings).values()):
        by_form.setdefault(rules.lookalike_form(level), []).append(level)
    lookalikes = [level for levels in by_form.values() if len(levels) > 1 for level in levels]
    if lookalikes:
        yield f"In {quote(name)}, {listing(lookalikes)} look alike but were kept apart."


def _cutoff_notes(cutoffs: Iterable[Cutoff], *, weighted: bool) -> Iterator[str]:
    """Say where each cut-off fell. Ties can make the share selected differ from the one asked."""
    population = "those with a score, by weight" if weighted else "those with a score"
    for cutoff in cutoffs:
        lowest = number_text(snap_to_decimal(cutoff.cutoff))
        yield (
            f"{quote(cutoff.model)} selects the scores from {lowest} up, which is "
            f"{100 * cutoff.share:.4g}% of {population}. Equal scores are treated alike."
        )


def _model_notes(table: Table) -> Iterator[str]:
    """Warn of models whose decisions are degenerate, or suspiciously free of false negatives."""
    for model in table.design.models:
        if reason := degenerate_decisions_reason(table, model):
            yield f"{quote(model)} {reason}."
        elif _lacks_false_negatives(table, model):
            yield (
                f"Nobody whom {quote(model)} calls negative has a positive label. If their outcome "
                "was never seen, leave it blank: as it stands, every true positive rate is 100%."
            )


def _lacks_false_negatives(table: Table, model: str) -> bool:
    """Return whether false negatives are the only empty cell of a large confusion matrix.

    This happens if the unknown outcomes of the rejected applicants were exported as 0.
    """
    if table.design.multiclass:
        return False
    people = table.confusion(model)[PEOPLE].sum(axis=(0, 1))
    has_other_cells = people[TN] >= _MIN_TRUE_NEGATIVES and people[FP] and people[TP]
    return bool(has_other_cells and not people[FN])


def _design_notes(table: Table) -> Iterator[str]:
    """Explain clusters that span subgroups, and soft counts."""
    design = table.design
    if design.shares_clusters:
        varying = [name for name in design.varying if name in design.sensitive]
        yield (
            f"The rows of some clusters differ in {listing(varying)}, so they count in several "
            "subgroups. Where that is common, the scores keep to their exact bounds."
        )
    if design.soft_models:
        yield "Scores were read as probabilities, so the rates are expected rates."

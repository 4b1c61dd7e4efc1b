"""The account of what was read, used and left out."""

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
from fairsect.auditing.results import (
    ColumnValues,
    Cutoff,
    LeftOut,
    Provenance,
    RowFilter,
    UsageCounts,
    UserWording,
)
from fairsect.auditing.settings import Settings, backward_models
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

# MERGED from auditing.left_out:
# The account of the rows that lacked a value.


_SHOWN = 5


def left_out_of(rates: Disaggregated) -> tuple[LeftOut, ...]:
    if rates.left_out is None:
        return ()
    return _by_subgroup(rates.subgroups, rates.left_out.totals[[ROWS, PEOPLE]].T)


def left_out_anywhere(
    table: Table, every_rates: Sequence[Disaggregated] | None
) -> tuple[LeftOut, ...]:
    """The incomplete rows, but no more of them than these results lost between them."""
    lost = table[INCOMPLETE]
    if table.design.cluster:
        lost = np.column_stack([lost[:, 0], table[CLUSTER_PEOPLE][-1, :, WITH_INCOMPLETE_ROW]])
    if every_rates is not None:
        needed = np.where(table.people[:, None] > 0, 0, lost)
        for rates in every_rates:
            if rates.left_out is not None:
                needed[rates.members] += rates.left_out.totals[[ROWS, PEOPLE]].T
        lost = np.minimum(lost, needed)
    return _by_subgroup(table.subgroups, lost)


def left_out_totals(left_out: Iterable[LeftOut]) -> tuple[int, int]:
    """The rows, and the people."""
    amounts = [(each.rows, each.people) for each in left_out]
    return sum(rows for rows, _ in amounts), sum(people for _, people in amounts)


def fewest_rows_lost(losses: Iterable[tuple[Scope, Iterable[LeftOut]]], anywhere: int) -> int:
    """By any one model, metric and class, over its strata. It is at most those lost `anywhere`."""
    rows = Counter[tuple[str, str, str | None]]()
    for scope, left_out in losses:
        rows[scope.model, scope.metric, scope.class_] += left_out_totals(left_out)[0]
    return min([anywhere, *rows.values()])


def sum_over_strata(left_out: Iterable[LeftOut], sensitive: Sequence[str]) -> tuple[LeftOut, ...]:
    """By subgroup alone, the largest first."""
    cells: dict[tuple[str | None, ...], list[LeftOut]] = {}
    for cell in left_out:
        cells.setdefault(tuple(cell.key[name] for name in sensitive), []).append(cell)
    summed = (
        LeftOut(dict(zip(sensitive, values, strict=True)), *left_out_totals(parts))
        for values, parts in cells.items()
    )
    return tuple(sorted(summed, key=lambda subgroup: -subgroup.size))


def describe_left_out(left_out: Iterable[LeftOut]) -> str:
    """The people are told where a row stands for several. Clusters are never more than rows."""
    rows, people = left_out_totals(left_out)
    if people <= rows:
        return counted(rows, "row")
    return f"{counted(rows, 'row')}, for {counted(people, 'person', 'people')},"


def left_out_note(left_out: tuple[LeftOut, ...], design: Design) -> str:
    shown = [f"{lost.size:,} from {describe(lost.key.values())}" for lost in left_out[:_SHOWN]]
    if rest := left_out[_SHOWN:]:
        shown.append(
            f"{sum(lost.size for lost in rest):,} from {counted(len(rest), 'other subgroup')}"
        )
    averaged = [column for column, metric in design.means if metric.startswith("mean=")]
    what = f"label, prediction or {listing(averaged)}" if averaged else "label or prediction"
    return f"Left out {describe_left_out(left_out)} with a missing {what}: {'; '.join(shown)}."


def _by_subgroup(subgroups: Subgroups, lost: Floats) -> tuple[LeftOut, ...]:
    """From rows and people shaped (subgroup, 2), the largest first."""
    whole = np.ceil(lost.round(6))  # A soft count can lose part of a row.
    order = np.lexsort([*-whole.T, -whole.max(axis=1)])[: np.count_nonzero(whole[:, 0])]
    return tuple(LeftOut(subgroups.named(index), *map(int, whole[index])) for index in order)


# MERGED from auditing.provenance:
# The account of what was read, used and left out.


def provenance_of(
    table: Table,
    settings: Settings,
    every_rates: Sequence[Disaggregated] | None = None,
    notes: Iterable[str] = (),
) -> Provenance:
    """Without the rates, every incomplete row counts as left out."""
    left_out = left_out_anywhere(table, every_rates)
    rows_lost, people_lost = left_out_totals(left_out)
    people = int(table.people.sum())
    used = people - people_lost
    if table.design.cluster:  # A cluster may be in several subgroups, and lose only some rows.
        counted_as = [WITH_ANY_ROW, WITH_COMPLETE_ROW if left_out else WITH_ANY_ROW]
        people, used = map(int, table[CLUSTER_PEOPLE][0].sum(axis=0)[counted_as])
    tests = as_tuple(table.intake.options.get("where"))
    where = RowFilter(tests, table.intake.rows_removed) if tests else None
    return Provenance(
        sensitive=table.design.sensitive,
        control=table.design.control,
        rows=UsageCounts(table.intake.rows, table.intake.rows - rows_lost),
        people=UsageCounts(people, used),
        left_out=left_out,
        where=where,
        values=tuple(
            ColumnValues(column, _sorted(meaning.positive), _sorted(meaning.negative))
            for column, meaning in table.intake.meanings.items()
        ),
        classes=table.classes if table.design.multiclass else None,
        weighted=table.design.weighted,
        cluster=table.design.cluster,
        labels_alone=table.design.labels_alone,
        adverse=settings.adverse,
        favourable=settings.favourable,
        direction=settings.outcome_direction.direction,
        outcome_direction=settings.outcome_direction,
        seed=settings.seed,
        confidence=settings.confidence,
        hide_below=settings.hide_below,
        notes=(
            *_left_out_notes(table, left_out, every_rates),
            *_rows_notes(table, where),
            *reading_notes(table),
            *_notes(table),
            *notes,
        ),
        label=next(iter(as_tuple(table.intake.options.get("label"))), None),
        words=UserWording(**WordOptions.among(vars(settings))),
        backward=tuple(backward_models(table)) or None,
        cutoffs=tuple(cutoffs_of(table)) or None,
    )


def _left_out_notes(
    table: Table, left_out: tuple[LeftOut, ...], every_rates: Sequence[Disaggregated] | None
) -> Iterator[str]:
    if not left_out:
        return
    yield left_out_note(left_out, table.design)
    anywhere, _ = left_out_totals(left_out)
    losses = ((Scope(*rates.scope_fields), left_out_of(rates)) for rates in every_rates or ())
    if every_rates is None or fewest_rows_lost(losses, anywhere) < anywhere:
        yield "Those rows still count in any result that does not need what they lack."


def _rows_notes(table: Table, where: RowFilter | None) -> Iterator[str]:
    if table.unsummed.any():
        yield (
            "A table that fairsect 0.1.0 saved holds nothing of its incomplete rows, so they are "
            "left out of every result. Tabulate the rows again to use them."
        )
    if where:
        removed = counted(where.rows_removed, "row")
        yield f"Kept only the rows where {listing(where.tests, 50)}, which removed {removed}."
    if unknown := as_tuple(table.intake.options.get("unknown")):
        yield f"In the attributes, {listing(unknown, 50)} counted as missing."
    if table.intake.blank_rows:
        yield f"Skipped {counted(table.intake.blank_rows, 'blank row')}."


def reading_notes(table: Table, case_option: str = "--keep-case") -> Iterator[str]:
    """The decisions about values that the reader should know of."""
    intake, rules = table.intake, table.design.level_rules
    if not rules.keep_case:
        for name, spellings in intake.spellings.items():
            yield from _case_note(f"In {quote(name)}", spellings, rules, case_option)
        yield from _case_note("Among the classes", intake.class_spellings, rules, case_option)
    for name, spellings in intake.spellings.items():
        yield from _lookalike_note(name, spellings, rules)
    yield from intake.notes


def cutoffs_of(table: Table) -> Iterator[Cutoff]:
    for model, cutoff in table.intake.cutoffs.items():
        decided = table.confusion(model)[WEIGHT].sum(axis=(0, 1, 2))[:MISSING]
        yield Cutoff(model, cutoff, float(decided[POSITIVE] / decided.sum()))


def _notes(table: Table) -> Iterator[str]:
    for each in cutoffs_of(table):
        yield (
            f"{quote(each.model)} selects the scores from {number_text(snap_to_decimal(each.cutoff))} up, "
            f"which is {100 * each.share:.4g}% of those with a score"
            f"{', by weight' * table.design.weighted}. Equal scores are treated alike."
        )
    for model in table.design.models:
        if why := degenerate_decisions_reason(table, model):
            yield f"{quote(model)} {why}."
        elif _misses_nobody(table, model):
            yield (
                f"Nobody whom {quote(model)} calls negative has a positive label. If their outcome "
                "was never seen, leave it blank: as it stands, every true positive rate is 100%."
            )
    if table.design.shares_clusters:
        differing = [name for name in table.design.varying if name in table.design.sensitive]
        yield (
            f"The rows of some clusters differ in {listing(differing)}, so they count in several "
            "subgroups. Where that is common, the scores keep to their exact bounds."
        )
    if table.design.soft_models:
        yield "Scores were read as probabilities, so the rates are expected rates."


def _misses_nobody(table: Table, model: str) -> bool:
    """As where the unknown outcome of a refused applicant was exported as 0."""
    if table.design.multiclass:
        return False
    people = table.confusion(model)[PEOPLE].sum(axis=(0, 1))
    return bool(people[TN] >= 100 and people[FP] and people[TP] and not people[FN])


def _case_note(
    where: str, spellings: Mapping[str, int], rules: LevelRules, option: str
) -> Iterator[str]:
    merged = {
        spelling: shown
        for spelling, shown in rules.display_spellings(spellings).items()
        if not CASE_SENSITIVE_RULES.same(spelling, shown)
    }
    if merged:
        yield (
            f"{where}, values that differ only in letter case were merged: {listing(merged)} "
            f"into {listing(dict.fromkeys(merged.values()))}. {option} keeps them apart."
        )


def _lookalike_note(name: str, spellings: Mapping[str, int], rules: LevelRules) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for value in dict.fromkeys(rules.display_spellings(spellings).values()):
        alike.setdefault(rules.lookalike_form(value), []).append(value)
    if lookalikes := [value for values in alike.values() if len(values) > 1 for value in values]:
        yield f"In {quote(name)}, {listing(lookalikes)} look alike but were kept apart."


def _sorted(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=natural_order))

"""The account of what was read, used and left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from fairsect._core.levels import CASE_SENSITIVE_RULES, LevelRules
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
from fairsect.auditing.left_out import (
    fewest_rows_lost,
    left_out_anywhere,
    left_out_note,
    left_out_of,
    left_out_totals,
)
from fairsect.auditing.results import LeftOut
from fairsect.auditing.settings import Settings
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Scope
from fairsect.metrics.rates import FN, FP, TN, TP, degenerate_decisions_reason
from fairsect.options.declarations import WordOptions
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    MISSING,
    PEOPLE,
    POSITIVE,
    WEIGHT,
    WITH_ANY_ROW,
    WITH_COMPLETE_ROW,
)
from fairsect.table.sums import Table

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

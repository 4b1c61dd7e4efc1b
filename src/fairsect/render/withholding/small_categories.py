"""A hiring audit without the figures of categories under `hide_below` people.

The ratios and findings are worked out from everyone, and withholding changes none of them. Where
they cannot be shown without giving away a withheld result, the audit is refused.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import quote
from fairsect.auditing.hiring.hiring_results import (
    AcrossJobs,
    BlankEffect,
    Category,
    Compared,
    HiringAudit,
    ImpactTable,
)
from fairsect.auditing.hiring.impact_tables import ratio_allowed, withheld
from fairsect.options.declarations import alpha_of
from fairsect.render.concluding.hiring_findings import against_tiny, conclude, disparities
from fairsect.render.withholding.redaction import IN_A_PAGE
from fairsect.render.wording.hiring_words import impact, short_name
from fairsect.render.wording.notation import persons
from fairsect.table.assessments import Assessment

A = TypeVar("A", bound=HiringAudit)


class Exposure(NamedTuple):
    """A small category whose result could be told from what is shown."""

    assessment: str
    line: Category
    # It follows the category's name.
    why: str


def public_minimum(hide_below: int | None) -> int:
    """A higher `hide_below` leaves nobody more out of the summary, as it may change no ratio."""
    return IN_A_PAGE if hide_below is None else min(hide_below, IN_A_PAGE)


def without_small_categories(audit: A) -> A:
    if not (below := audit.hide_below):
        return audit
    _check_nothing_is_exposed(audit, below)
    tables = _hidden(audit, audit.tables, below)
    hidden = {
        each.name: [
            line.key
            for table in tables
            if table.assessment == each.name
            for line in table.categories
            if line.withheld
        ]
        for each in audit.assessments
    }
    alpha = alpha_of(audit.confidence)
    return replace(
        audit,
        assessments=tuple(_accounts(audit.assessments, hidden)),
        tables=tuple(replace(t, ratio_allowed=ratio_allowed(t.steady, alpha)) for t in tables),
        job_tables=_hidden(audit, audit.job_tables, below),
        across_jobs=tuple(_across(each, hidden[each.assessment]) for each in audit.across_jobs),
        blank_effects=tuple(_effect(audit, each, below) for each in audit.blank_effects),
        public=audit.public and without_small_categories(audit.public),
    )


def for_the_public(audit: HiringAudit) -> HiringAudit:
    """What the summary to publish is made from. Leaving people out must not change a finding."""
    if audit.public is None:
        return audit
    for table, published in zip(audit.tables, audit.public.tables, strict=True):
        for line, other in _changed_findings(audit, table, published):
            raise FairsectError(
                f"the summary would leave out {persons(audit.left_out_of_summary)} of small "
                "categories outside EEO-1, so as not to reveal their results, but that moves the "
                f"ratio of {short_name(audit, line.key)} in {quote(table.assessment)} across "
                f"four-fifths, from {impact(line.impact_ratio)} to {impact(other.impact_ratio)}.",
                f"count them as unknown with {option_name('unknown')}, or show their results with "
                f"{option_with('hide_below', '0')}.",
            )
    return audit.public


def _changed_findings(
    audit: HiringAudit, table: ImpactTable, published: ImpactTable
) -> Iterator[tuple[Category, Category]]:
    """The rule's own categories that are significantly below four-fifths in only one of the two."""
    if not all(column.has_eeo1 for column in audit.values):
        return
    for whole, shown in ((table, published), (table.steady, published.steady)):
        for other in (line for line in shown.categories if line.impact_ratio is not None):
            line = whole.category(other.key)
            is_finding = "below_and_significant" in (line.reading, other.reading)
            crosses = line.below_four_fifths is (not other.below_four_fifths)
            if line.may_be_reference and is_finding and crosses:
                yield line, other


def _is_small(line: Category, below: int) -> bool:
    return line.applicants is not None and line.applicants < below


def _check_nothing_is_exposed(audit: HiringAudit, below: int) -> None:
    exposures = [found for table in audit.tables for found in _exposed_by_ratios(table, below)]
    exposures += _exposed_by_findings(audit, below)
    if not exposures:
        return
    first, fewest = exposures[0], min(each.line.applicants or 0 for each in exposures)
    where = f" in {quote(first.assessment)}" if len(audit.assessments) > 1 else ""
    hint = f"leave out {option_name('hide_below')}"
    if fewest > 1:
        hint += f", or lower it to {fewest:,}"
    if all(each.line.small for each in exposures):
        hint += (
            f". Or take the categories under 2% out of the ratios with "
            f"{option_name('exclude_small')}, as the rule allows"
        )
    raise FairsectError(
        f"{option_name('hide_below')} cannot withhold {short_name(audit, first.line.key)} "
        f"({persons(first.line.applicants)}){where}: {first.why}.",
        f"{hint}.",
    )


def _exposed_by_ratios(table: ImpactTable, below: int) -> Iterator[Exposure]:
    for compared in (table, table.steady):
        if compared.reference and _is_small(line := compared.category(compared.reference), below):
            why = "it is the reference, so the other categories' ratios would reveal its rate"
            yield Exposure(table.assessment, line, why)
    highest = table.category(table.reference).rate if table.reference else None
    compared_lines = [c for c in table.categories if not Why.UNDER_TWO_PERCENT.explains(c.excluded)]
    nobody = not any(line.selected for line in compared_lines)
    for line in (c for c in compared_lines if _is_small(c, below) and not c.selected):
        # Had one of them been selected, they would have been the reference.
        would_lead = highest and line.may_be_reference and highest * (line.applicants or 0) < 1
        if would_lead or nobody:
            why = "the rule's ratios would reveal that nobody in it was selected"
            yield Exposure(table.assessment, line, why)


def _exposed_by_findings(audit: HiringAudit, below: int) -> Iterator[Exposure]:
    names_every_flag = conclude(audit).verdict == "perhaps"
    for about in audit.assessments:
        lines = [line for table in audit.tables_of(about) for line in table.categories]
        gaps = [*disparities(audit, about), *disparities(audit, about, within_jobs=True)]
        gaps += against_tiny(audit, about)
        named = [
            gap.line.key for gap in gaps if gap.stands or (names_every_flag and gap.is_flagged)
        ]
        references = [each.reference for each in audit.across_jobs if each.assessment == about.name]
        for line in (line for line in lines if _is_small(line, below)):
            if line.key in named:
                why = "its rate is significantly below the reference's, and that finding would go"
                yield Exposure(about.name, line, why)
            elif line.key in references:
                yield Exposure(about.name, line, "it is the reference within the same jobs")


def _hidden(
    audit: HiringAudit, tables: Sequence[ImpactTable], below: int
) -> tuple[ImpactTable, ...]:
    def scope(table: ImpactTable) -> object:
        return table.attributes, tuple((table.job or {}).values())

    fullest = {scope(table): table for table in tables if table.assessment == audit.largest.name}
    return tuple(_table(table, fullest.get(scope(table), table), below) for table in tables)


def _table(table: ImpactTable, fullest: ImpactTable, below: int) -> ImpactTable:
    """Each small category of the `fullest` table gets a row, or its absence would tell."""

    def shown(compared: Compared) -> tuple[Category, ...]:
        lines = {
            tuple(line.key.values()): line if _is_small(line, below) else None
            for line in fullest.categories
        }
        lines |= {tuple(line.key.values()): line for line in compared.categories}
        return tuple(
            withheld(line.key, below, may_be_reference=line.may_be_reference)
            if line.withheld or _is_small(line, below)
            else line
            for line in filter(None, lines.values())
        )

    if not any(_exposed_by_ratios(table, below)):
        steady = table.without_tiny_reference
        steady = steady and replace(steady, categories=shown(steady))
        return replace(table, categories=shown(table), without_tiny_reference=steady)
    # Only a job's table comes here. The rule does not ask for it, so its ratios can go.
    reason = Why.RATIOS_WOULD_REVEAL()
    lines = tuple(line if line.withheld else _uncompared(line, reason) for line in shown(table))
    return replace(
        table, categories=lines, reference=None, undefined=reason, without_tiny_reference=None
    )


def _uncompared(line: Category, reason: str) -> Category:
    figures = line.applicants, line.selected, line.rate, line.small
    return Category(line.key, *figures, excluded=reason, may_be_reference=line.may_be_reference)


def _accounts(
    assessments: Sequence[Assessment], hidden: dict[str, list[NamedKey]]
) -> Iterator[Assessment]:
    """Without the totals that withheld people's results go into. The rule asks for none of them."""
    follows_withheld_stage = False
    for each in assessments:
        account = replace(each, selected=None, median=None) if hidden[each.name] else each
        if each.kind == "stage":
            account = replace(account, assessed=None) if follows_withheld_stage else account
            follows_withheld_stage = follows_withheld_stage or bool(hidden[each.name])
        yield account


def _across(pooled: AcrossJobs, hidden: Sequence[NamedKey]) -> AcrossJobs:
    shown = tuple(line for line in pooled.categories if line.key not in hidden)
    if len(shown) == len(pooled.categories):
        return pooled
    return replace(pooled, categories=shown, chi_squared=None, freedom=None, p_value=None)


def _effect(audit: HiringAudit, effect: BlankEffect, below: int) -> BlankEffect:
    tables = audit.tables_of(audit.assessment(effect.assessment))
    shown = [line.key for t in tables for line in t.categories if not _is_small(line, below)]
    named = filter(None, (effect.key, effect.reference, effect.reference_with_blanks))
    is_shown = all(key in shown for key in named)
    return effect if is_shown else BlankEffect(effect.assessment, effect.counted_as)

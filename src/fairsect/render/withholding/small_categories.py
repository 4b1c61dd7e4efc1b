"""A hiring audit without the figures of categories under `hide_below` people.

The ratios and findings are worked out from everyone, and withholding changes none of them. Other
rows go too, where subtraction would give a small one. Where the ratios and findings cannot be shown
without giving away a withheld result, the audit is refused.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.reasons import Why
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
from fairsect.render.concluding.hiring_findings import (
    Disparity,
    against_tiny,
    conclude,
    disparities,
)
from fairsect.render.withholding.complementary import Row, Subtraction, row_of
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
    hidden, exposures = _withholding(audit, below)
    if audit.public and not exposures:
        _, exposures = _withholding(audit.public, below)
    if exposures:
        raise _refusal(audit, exposures, below)
    fullest = {table.attributes: table for table in audit.tables_of(audit.largest)}
    tables = [
        _table(table, fullest[table.attributes], hidden[table.assessment], below)
        for table in audit.tables
    ]
    alpha = alpha_of(audit.confidence)
    return replace(
        audit,
        assessments=tuple(_accounts(audit.assessments, hidden)),
        tables=tuple(replace(t, ratio_allowed=ratio_allowed(t.steady, alpha)) for t in tables),
        job_tables=tuple(_job_tables(audit, hidden, below)),
        across_jobs=tuple(_across(each, hidden[each.assessment]) for each in audit.across_jobs),
        blank_effects=tuple(
            _effect(audit, each, hidden[each.assessment]) for each in audit.blank_effects
        ),
        public=audit.public and without_small_categories(audit.public),
        excluding_small=None,
        eeo1_only=None,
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


def _sequences(audit: HiringAudit) -> list[list[Assessment]]:
    """The assessments whose counts give one another's: the stages, or those of one column."""
    found: dict[str | None, list[Assessment]] = {}
    for assessment in audit.assessments:
        column = None if assessment.kind in ("stage", "funnel") else assessment.column
        found.setdefault(column, []).append(assessment)
    return list(found.values())


def _withholding(audit: HiringAudit, below: int) -> tuple[dict[str, set[Row]], list[Exposure]]:
    """The rows to withhold in each assessment, and the small categories that stay exposed."""
    exposures = [found for table in audit.tables for found in _exposed_by_ratios(table, below)]
    exposures += _exposed_by_findings(audit, below)
    needed = {about.name: _needed(audit, about, below) for about in audit.assessments}
    hidden: dict[str, set[Row]] = {}
    for sequence in _sequences(audit):
        rows: set[Row] = set()
        for place, about in enumerate(sequence):
            tables = audit.tables_of(about)
            small = [c for table in tables for c in table.categories if _is_small(c, below)]
            rows = rows | {row_of(line.key) for line in small}
            later = {row for step in sequence[place:] for row in needed[step.name]}
            subtraction = Subtraction(about, tables, below)
            hidden[about.name] = rows = rows | subtraction.complement(rows, later)
            why = (
                "subtraction would give its results, unless a reference or a row with a finding "
                "were withheld too"
            )
            exposures += (Exposure(about.name, c, why) for c in subtraction.exposed(rows))
            why = "a later table gives its results, in a row that is a reference or has a finding"
            exposures += (Exposure(about.name, c, why) for c in small if row_of(c.key) in later)
    return hidden, exposures


def _needed(audit: HiringAudit, about: Assessment, below: int) -> set[Row]:
    """The rows, other than the small ones, that are references or have a finding."""
    tables = [compared for table in audit.tables_of(about) for compared in (table, table.steady)]
    keys = [gap.line.key for gap in _gaps(audit, about)]
    keys += (table.reference for table in tables if table.reference)
    small = {row_of(c.key) for table in tables for c in table.categories if _is_small(c, below)}
    return {*map(row_of, keys), *_other_references(audit, about)} - small


def _gaps(audit: HiringAudit, about: Assessment) -> list[Disparity]:
    within_jobs = disparities(audit, about, within_jobs=True)
    return [*disparities(audit, about), *within_jobs, *against_tiny(audit, about)]


def _other_references(audit: HiringAudit, about: Assessment) -> dict[Row, str]:
    """The rows that others are compared with outside the rule's tables, and how."""
    clear = (gap.line.clear_gap for gap in _gaps(audit, about))
    pooled = (answer.reference for answer in audit.across_jobs if answer.assessment == about.name)
    return {row_of(gap.against): "a finding compares another with it" for gap in clear if gap} | {
        row_of(key): "it is the reference within the same jobs" for key in pooled if key
    }


def _can_withhold(audit: HiringAudit, below: int) -> bool:
    return not any(_withholding(version, below)[1] for version in (audit, audit.public) if version)


def _refusal(audit: HiringAudit, exposures: Sequence[Exposure], below: int) -> FairsectError:
    first = exposures[0]
    where = f" in {quote(first.assessment)}" if len(audit.assessments) > 1 else ""
    hint = f"leave out {option_name('hide_below')}"
    sizes = {c.applicants or 0 for t in audit.tables for c in t.categories if _is_small(c, below)}
    lower = (size for size in sorted(sizes - {1}, reverse=True) if _can_withhold(audit, size))
    if limit := next(lower, None):
        hint += f", or lower it to {limit:,}"
    if audit.excluding_small and _can_withhold(audit.excluding_small, below):
        hint += (
            f". Or take the categories under 2% out of the ratios with "
            f"{option_name('exclude_small')}, as the rule allows"
        )
    if audit.eeo1_only and _can_withhold(audit.eeo1_only, below):
        hint += f". Or count the values outside EEO-1 as unknown with {option_name('unknown')}"
    return FairsectError(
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
        gaps = _gaps(audit, about)
        named = [
            gap.line.key for gap in gaps if gap.stands or (names_every_flag and gap.is_flagged)
        ]
        references = _other_references(audit, about)
        for line in (line for line in lines if _is_small(line, below)):
            if line.key in named:
                why = "its rate is significantly below another's, and that finding would go"
                yield Exposure(about.name, line, why)
            elif row_of(line.key) in references:
                yield Exposure(about.name, line, references[row_of(line.key)])


def _withheld(line: Category, below: int) -> Category:
    blank = withheld(line.key, below, may_be_reference=line.may_be_reference)
    is_for_its_size = line.withheld or _is_small(line, below)
    return blank if is_for_its_size else replace(blank, excluded=Why.WITHHELD_WITH_OTHERS())


def _table(
    table: ImpactTable, fullest: ImpactTable, hidden: Collection[Row], below: int
) -> ImpactTable:
    """Each withheld category of the `fullest` table gets a row, or its absence would tell."""

    def shown(compared: Compared) -> tuple[Category, ...]:
        lines = {row_of(line.key): line for line in compared.categories}
        listed = [
            line
            for line in fullest.categories
            if _is_small(line, below) or row_of(line.key) in hidden or row_of(line.key) in lines
        ]
        return tuple(
            lines[row] if row in lines and row not in hidden else _withheld(line, below)
            for row, line in ({row_of(line.key): line for line in listed} | lines).items()
        )

    steady = table.without_tiny_reference
    steady = steady and replace(steady, categories=shown(steady))
    return replace(table, categories=shown(table), without_tiny_reference=steady)


def _job_tables(
    audit: HiringAudit, hidden: Mapping[str, Collection[Row]], below: int
) -> Iterator[ImpactTable]:
    """The jobs add up to the whole, so where one job's row is withheld, so is that table of all.

    The rule does not ask for these tables, and what they show together is in `across_jobs`.
    """
    with_small = {
        (table.assessment, table.attributes)
        for table in audit.job_tables
        if any(
            _is_small(c, below) or row_of(c.key) in hidden[table.assessment]
            for c in table.categories
        )
    }
    for sequence in _sequences(audit):
        for earlier, later in pairwise(sequence):
            with_small |= {(later.name, by) for name, by in with_small if name == earlier.name}
    fullest = {table.attributes: table for table in audit.tables_of(audit.largest)}
    for table in audit.job_tables:
        if (table.assessment, table.attributes) not in with_small:
            yield table
            continue
        # Every job lists the same categories, since one that a job lacks would be an equation.
        lines = tuple(_withheld(line, below) for line in fullest[table.attributes].categories)
        yield replace(
            table,
            categories=lines,
            reference=None,
            undefined=Why.RATIOS_WOULD_REVEAL(),
            without_tiny_reference=None,
        )


def _accounts(
    assessments: Sequence[Assessment], hidden: Mapping[str, Collection[Row]]
) -> Iterator[Assessment]:
    """Without the totals that withheld people's results go into. The rule asks for none of them."""
    follows_withheld_stage = False
    for each in assessments:
        account = replace(each, selected=None, median=None) if hidden[each.name] else each
        if each.kind == "stage":
            account = replace(account, assessed=None) if follows_withheld_stage else account
            follows_withheld_stage = follows_withheld_stage or bool(hidden[each.name])
        yield account


def _across(pooled: AcrossJobs, hidden: Collection[Row]) -> AcrossJobs:
    shown = tuple(line for line in pooled.categories if row_of(line.key) not in hidden)
    if len(shown) == len(pooled.categories):
        return pooled
    return replace(pooled, categories=shown, chi_squared=None, freedom=None, p_value=None)


def _effect(audit: HiringAudit, effect: BlankEffect, hidden: Collection[Row]) -> BlankEffect:
    tables = audit.tables_of(audit.assessment(effect.assessment))
    shown = [line.key for t in tables for line in t.categories if row_of(line.key) not in hidden]
    named = filter(None, (effect.key, effect.reference, effect.reference_with_blanks))
    is_shown = all(key in shown for key in named)
    return effect if is_shown else BlankEffect(effect.assessment, effect.counted_as)

"""A hiring audit without the figures of categories under `hide_below` people.

The ratios and findings are worked out from everyone, and withholding changes none of them. Other
rows go too, where subtraction would give a small one. Where the ratios and findings cannot be shown
without giving away a withheld result, the audit is refused.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from fairsect._core.allowlist import carry_over
from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import quote
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.findings import Disparity, against_tiny, conclude, disparities
from fairsect.analyses.hiring.impact_tables import ratio_allowed, withheld
from fairsect.analyses.hiring.phrases import impact, short_name
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    BlankEffect,
    Category,
    Compared,
    HiringAudit,
    ImpactTable,
)
from fairsect.options.declarations import PAGE_HIDE_BELOW, alpha_of
from fairsect.render.notation import count_people

# MERGED from render.withholding.complementary:
# Complementary suppression: which further rows must go, so that subtraction gives no small one.
#
# Each row that is shown by sex or by race is an equation: its cells add up to it. Take those
# rows as
# the nodes of a graph, and each cell that is not shown as an edge between its sex and its race. The
# rows that are not shown give no equation, and are all one node. What a reader can get by adding
# and
# subtracting rows is then the cells of a cut. So a small cell is safe where every cut through it
# holds enough people, which is a maximum flow.


# A category's key, in a form that a set can hold.
Row = frozenset[tuple[str, str | None]]


def row_of(key: NamedKey) -> Row:
    return frozenset(key.items())


class _Cell(NamedTuple):
    """The people of one sex and one race. Either may be unknown, and then the cell has no row."""

    sex: Category | None
    race: Category | None
    line: Category | None
    people: int


class Subtraction:
    """What can be had from one assessment's three tables, about groups of under `below` people."""

    def __init__(self, about: Assessment, tables: Sequence[ImpactTable], below: int) -> None:
        self._below, self._kind = below, about.kind
        self._cells = [cell for cell in _cells(tables) if cell.people > 0]
        # A category outside EEO-1 may count people of its own whose combinations are withheld.
        withheld = {item for c in tables[2].categories if c.withheld for item in c.key.items()}
        self._small = [
            (cell, line)
            for cell in self._cells
            for line in filter(None, [cell.line] if cell.line else [cell.sex, cell.race])
            if (line.applicants or 0) < below
            or (not cell.line and not line.may_be_reference and row_of(line.key) <= withheld)
        ]
        # The rows by sex and by race come before their cells, and the larger before the smaller.
        self._lines = sorted(
            (line for table in tables for line in table.categories if not line.withheld),
            key=lambda line: (len(line.key), -(line.applicants or 0)),
        )

    def complement(self, hidden: Collection[Row], needed: Collection[Row]) -> set[Row]:
        """The rows to withhold beside the `hidden`, none of them `needed` and none to spare.

        Where no choice is enough, it is all those that could go.
        """
        if not any(self.exposed(hidden)):
            return set()
        rows = [row_of(line.key) for line in self._lines]
        spare = [row for row in rows if row not in hidden and row not in needed]
        chosen = {*hidden, *spare}
        if not any(self.exposed(chosen)):
            for row in spare:
                if not any(self.exposed(chosen - {row})):
                    chosen.remove(row)
        return chosen.difference(hidden)

    def exposed(self, hidden: Collection[Row]) -> Iterator[Category]:
        """The small categories that subtraction gives, alone or with too few other people."""
        from scipy.sparse import csgraph, csr_matrix  # Slow to import.

        nodes: dict[object, int] = {}

        def ends(cell: _Cell) -> tuple[int, int]:
            sex, race = self._node(cell.sex, "sex", hidden), self._node(cell.race, "race", hidden)
            return nodes.setdefault(sex, len(nodes)), nodes.setdefault(race, len(nodes))

        people = Counter[tuple[int, int]]()
        for cell in self._cells:
            # At the next stage, those of whom nothing is known are counted by themselves.
            is_counted = self._kind == "stage" and not (cell.sex or cell.race)
            if not is_counted and (not cell.line or row_of(cell.line.key) in hidden):
                people[ends(cell)] += cell.people
        capacities = np.zeros((len(nodes), len(nodes)), np.int32)
        for edge, count in people.items():
            capacities[edge] = min(count, self._below)
        capacities += capacities.T
        _, joined = csgraph.connected_components(csr_matrix(capacities >= self._below))
        graph = csr_matrix(capacities)
        for cell, line in self._small:
            sex, race = ends(cell)
            if joined[sex] == joined[race]:
                continue
            if csgraph.maximum_flow(graph, sex, race).flow_value < self._below:
                yield line

    def _node(self, line: Category | None, column: str, hidden: Collection[Row]) -> object:
        if line and row_of(line.key) not in hidden:
            return row_of(line.key)
        if not line and self._kind == "stage":  # The next stage says how many are unknown.
            return column, "unknown"
        # About half are above a median, so there the total is one more equation.
        return column if self._kind == "median" else None


def _cells(tables: Sequence[ImpactTable]) -> Iterator[_Cell]:
    by_sex, by_race, by_both = tables
    sexes, races = ({row_of(c.key): c for c in table.categories} for table in (by_sex, by_race))
    rest = {row: line.applicants or 0 for row, line in (sexes | races).items()}
    for line in (line for line in by_both.categories if line.applicants):
        sex, race = (frozenset([item]) for item in line.key.items())
        rest[sex] -= line.applicants or 0
        rest[race] -= line.applicants or 0
        yield _Cell(sexes[sex], races[race], line, line.applicants or 0)
    yield from (_Cell(line, None, None, rest[row]) for row, line in sexes.items())
    yield from (_Cell(None, line, None, rest[row]) for row, line in races.items())
    yield _Cell(None, None, None, by_sex.unknown - sum(rest[row] for row in races))


# MERGED from render.withholding.small_categories:
# A hiring audit without the figures of categories under `hide_below` people.


A = TypeVar("A", bound=HiringAudit)

# A hiring audit is computed from everyone, so it is copied through these allowlists of the fields
# that reveal no withheld category's result. A field that is in none of them is refused.
_AUDIT_FIELDS = """
    sex race ethnicity job people where summary missing draft exclude_small confidence hide_below
    words notes map leave_out_blanks left_out_of_summary
"""
_VALUES_FIELDS = "column unknown unknown_assessed merged outside_eeo1 has_eeo1 unsettled ticked"
_ASSESSMENT_FIELDS = """
    name kind no_result positive negative unclear passed_after_refusal column pass_mark
    lower_is_better
"""
_TABLE_FIELDS = "assessment attributes unknown job ratio_allowed unknown_is_lower"
_REFERENCE_FIELDS = "reference undefined"
_ACROSS_JOBS_FIELDS = "assessment attributes reference undefined jobs_standing_out"
# These three are allowed only for a category that is shown.
_CATEGORY_FIELDS = """
    key applicants selected rate small impact_ratio excluded z p_value shortfall below_four_fifths
    significant significant_among_all reading may_be_reference withheld clear_gap
"""
_JOB_COMPARISON_FIELDS = """
    key impact_ratio odds_ratio odds_ratio_interval chi_squared p_value breslow_day_p_value
    jobs_differ significant_among_all reading permutation_p_value clear_gap
"""
_BLANK_EFFECT_FIELDS = """
    assessment counted_as key reference impact_ratio reference_with_blanks impact_ratio_with_blanks
"""


class Exposure(NamedTuple):
    """A small category whose result could be told from what is shown."""

    assessment: str
    line: Category
    # It follows the category's name.
    why: str


def public_minimum(hide_below: int | None) -> int:
    """A higher `hide_below` leaves nobody more out of the summary, as it may change no ratio."""
    return PAGE_HIDE_BELOW if hide_below is None else min(hide_below, PAGE_HIDE_BELOW)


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
    return carry_over(
        audit,
        _AUDIT_FIELDS,
        values=tuple(carry_over(values, _VALUES_FIELDS) for values in audit.values),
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
                f"the summary would leave out {count_people(audit.left_out_of_summary)} of small "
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
        f"({count_people(first.line.applicants)}){where}: {first.why}.",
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
            carry_over(lines[row], _CATEGORY_FIELDS)
            if row in lines and row not in hidden
            else _withheld(line, below)
            for row, line in ({row_of(line.key): line for line in listed} | lines).items()
        )

    steady = table.without_tiny_reference
    if steady is not None:
        steady = carry_over(steady, _REFERENCE_FIELDS, categories=shown(steady))
    allowed = f"{_TABLE_FIELDS} {_REFERENCE_FIELDS}"
    return carry_over(table, allowed, categories=shown(table), without_tiny_reference=steady)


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
        yield carry_over(
            table,
            _TABLE_FIELDS,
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
    for assessment in assessments:
        has_withheld = bool(hidden[assessment.name])
        is_stage = assessment.kind == "stage"
        yield carry_over(
            assessment,
            _ASSESSMENT_FIELDS,
            # Those assessed at a stage are those who passed the one before.
            assessed=None if is_stage and follows_withheld_stage else assessment.assessed,
            selected=None if has_withheld else assessment.selected,
            median=None if has_withheld else assessment.median,
        )
        if is_stage and has_withheld:
            follows_withheld_stage = True


def _across(pooled: AcrossJobs, hidden: Collection[Row]) -> AcrossJobs:
    shown = tuple(
        carry_over(line, _JOB_COMPARISON_FIELDS)
        for line in pooled.categories
        if row_of(line.key) not in hidden
    )
    if len(shown) == len(pooled.categories):
        allowed = f"{_ACROSS_JOBS_FIELDS} chi_squared freedom p_value"
        return carry_over(pooled, allowed, categories=shown)
    return carry_over(
        pooled, _ACROSS_JOBS_FIELDS, categories=shown, chi_squared=None, freedom=None, p_value=None
    )


def _effect(audit: HiringAudit, effect: BlankEffect, hidden: Collection[Row]) -> BlankEffect:
    tables = audit.tables_of(audit.assessment(effect.assessment))
    shown = [line.key for t in tables for line in t.categories if row_of(line.key) not in hidden]
    named = filter(None, (effect.key, effect.reference, effect.reference_with_blanks))
    is_shown = all(key in shown for key in named)
    if is_shown:
        return carry_over(effect, _BLANK_EFFECT_FIELDS)
    return BlankEffect(effect.assessment, effect.counted_as)

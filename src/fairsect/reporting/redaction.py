"""A report that withholds small subgroups.

It is worked out afresh from the table without their cells, so no field can leak, whenever it was
added. All that is done to it afterwards is to say whom it leaves out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, Generic, TypeVar

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Indices, NamedKey
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.gate.results import Check
from fairsect.analyses.search.compute import Search
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.provenance import left_out_note, over_the_strata, totals_of
from fairsect.auditing.results import Provenance, Result, Subgroup, Usage, Withheld
from fairsect.metrics.disaggregated import strata
from fairsect.metrics.metric import Metric, Scope
from fairsect.reporting import withheld as wording
from fairsect.reporting.suppression import (
    is_better_pooled,
    without_exposed_cells,
    without_small_cells,
)
from fairsect.table.emptying import Mask
from fairsect.table.statistics import CLUSTER_PEOPLE, WITH_ANY_ROW
from fairsect.table.sums import Table

P = TypeVar("P", bound=Provenance)
R = TypeVar("R", bound=Result)
T = TypeVar("T")


class Deferred(Generic[T]):
    """A value that is worked out when it is first needed, as for a page that may never be drawn."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        return self._compute()

    def __getstate__(self) -> dict[str, T]:
        """A pickle holds the value, since the computation may hold a user's lambda and rows."""
        return {"value": self.value}


def withheld_report(
    analyse: Callable[[Table], P],
    table: Table,
    metrics: Sequence[Metric],
    below: int,
    whole: P | None = None,
) -> P | None:
    """What `analyse` makes of the table without its small cells, or None if it has none.

    A check takes its verdicts from the `whole` report, which is worked out if it is not given.
    """
    shown = without_small_cells(table, metrics, below)
    if shown is None:
        return None
    report = None
    if is_better_pooled(table, shown, below):
        report = _pooled_only(analyse, table, metrics, below)
    if report is None:
        report = with_account(_analysed(analyse, shown, below), table, shown, below)
    if isinstance(report, Check):
        from fairsect.analyses.gate.suppression import with_verdicts_of

        whole = analyse(table) if whole is None else whole
        assert isinstance(whole, Check)
        return with_verdicts_of(whole, report)
    return report


def _analysed(analyse: Callable[[Table], P], shown: Table, below: int) -> P:
    try:
        return analyse(shown)
    except FairsectError as error:
        raise FairsectError(
            f"without the subgroups of fewer than {below:,} people, {error.problem}",
            f"{error.hint} Or set {option_name('hide_below')} to 0 to show everyone.",
        ) from None


def _pooled_only(
    analyse: Callable[[Table], P], table: Table, metrics: Sequence[Metric], below: int
) -> P | None:
    """The like-for-like results alone, or None if the report's answer lies in single strata."""
    shown = without_exposed_cells(table, metrics, below)
    if shown is None:
        return None
    report = _analysed(analyse, shown, below)
    if not isinstance(report, Audit) or all(r.undefined for r in report.pooled or ()):
        return None
    if isinstance(report, Check) and any(c.stratum for rule in report.rules for c in rule.cases):
        return None
    pooled = tuple(
        replace(r, disagreement=r.disagreement and replace(r.disagreement, strata=()))
        for r in report.pooled or ()
    )
    # A label may be missing because of the decision, so a small cell's count would tell that.
    left_out = over_the_strata(report.left_out, report.sensitive)
    by_cell, by_subgroup = (
        left_out_note(rows, table.design) for rows in (report.left_out, left_out)
    )
    changes: dict[str, Any] = {
        "left_out": left_out,
        "notes": tuple(by_subgroup if note == by_cell else note for note in report.notes),
        "pooled": pooled,
        "results": pooled,
        "rankings": (),
        "comparisons": (),
    }
    return with_account(replace(report, **changes), table, shown, below, pooled_only=True)


def with_account(
    report: P, table: Table, shown: Table, below: int, *, pooled_only: bool = False
) -> P:
    """The report of the `shown` table, with whom it leaves out of the whole one."""
    tally = _Tally(table, shown, below, pooled_only=pooled_only)
    withheld = tally.in_all()
    rows, people = _usage(report, table, withheld)
    notes = (*_notes(report, table, withheld, tally), *report.notes)
    changes: dict[str, Any] = {}
    if isinstance(report, Audit):
        changes["results"] = tuple(map(tally.marked, report.results))
        if pooled_only:
            changes["pooled"] = changes["results"]
        elif report.pooled:
            changes["pooled"] = tuple(map(tally.marked, report.pooled))
    elif isinstance(report, Search):
        changes["searched"] = tuple(
            replace(searched, withheld=tally.within(searched)) for searched in report.searched
        )
    else:  # Advice speaks of no subgroup that it withholds.
        withheld = replace(withheld, keys=(), partly=None)
    return replace(report, **changes, rows=rows, people=people, notes=notes, withheld=withheld)


def _usage(report: Provenance, table: Table, withheld: Withheld) -> tuple[Usage, Usage]:
    """Of the rows and of the people. The withheld count as read, and not as used."""
    read, lost = report.rows.read, report.rows.read - report.rows.used
    # How many rows of counts a subgroup has tells whether its people fared alike.
    if table.intake.options.get("count"):
        read, lost = int(table.expanded_rows.sum()), totals_of(report.left_out)[1]
    everyone = int(table.people.sum())
    if table.design.cluster:
        everyone = int(table[CLUSTER_PEOPLE][0, :, WITH_ANY_ROW].sum())
    return Usage(read, read - lost - withheld.rows_left_out), Usage(everyone, report.people.used)


def _notes(report: Provenance, table: Table, withheld: Withheld, tally: "_Tally") -> Iterator[str]:
    if withheld.pooled_only:
        yield wording.no_single_stratum(withheld, report.control)
    if tally.cells.any():
        # A check names nobody, since its verdict could then tell what they got.
        names = isinstance(report, Audit | Search) and not isinstance(report, Check)
        yield wording.note(withheld, clusters=bool(report.cluster), names=names)
    if table.intake.options.get("count"):
        yield wording.COUNTED_ROWS
    if report.cutoffs and tally.small_cells.any():
        yield wording.OTHER_CUTOFFS
    if table.design.varying:
        yield wording.SPANNING_CLUSTERS


def _mostly_lost(table: Table, cells: Mask) -> tuple[NamedKey, ...]:
    """A minority is the first to be too few in every stratum, however many it has in all."""
    places = range(len(table.design.control), len(table.design.attributes))
    group_of, first = table.subgroups.partition(places)
    people, lost = (np.bincount(group_of, table.people * kept) for kept in (1, cells))
    mostly = (people >= MIN_PEOPLE) & (lost > people / 2)
    return tuple(table.subgroups.named(place, places) for place in first[mostly].tolist())


def _too_fine(table: Table, below: int) -> str | None:
    """An attribute without which few would be in small subgroups, and some remain to compare.

    It goes by head counts alone: the denominators would tell of the withheld people's labels.
    """
    design = table.design
    for name in design.attributes if len(design.sensitive) > 1 else design.control:
        coarser = table.roll_up(
            [other for other in design.sensitive if other != name],
            control=[other for other in design.control if other != name],
        )
        large, rows = coarser.people >= below, coarser.expanded_rows
        strata = len(coarser.design.control)
        compared = {key[strata:] for key in compress(coarser.subgroups.keys, large)}
        if len(compared) > 1 and rows[~large].sum() <= Withheld.MUCH * rows.sum():
            return name
    return None


class _Tally:
    """Counts the people of a table whom the `shown` one leaves out."""

    def __init__(self, table: Table, shown: Table, below: int, *, pooled_only: bool) -> None:
        self._table, self._shown = table, shown
        self._below, self._pooled_only = below, pooled_only
        self._sensitive = range(len(table.design.control), len(table.design.attributes))
        self._subgroups, self._rows = table.subgroups, table.expanded_rows
        self._strata = {tuple(key.values()): members for key, members, _ in strata(table)}
        self._everyone = np.flatnonzero(table.people)
        # The cells that some metric leaves out, and those of them that are too small for any.
        self.cells = shown.withheld_among(np.arange(len(table.subgroups)), None)
        self.small_cells = self.cells & (table.people < below)

    def in_all(self) -> Withheld:
        """Whom any figure of the report leaves out."""
        table, shown = self._table, self._shown
        withheld = self._of(self._everyone, self.cells[self._everyone])
        partly = self.cells & ~self.small_cells
        partly_keys = tuple(map(table.subgroups.named, np.flatnonzero(partly).tolist()))
        if self._pooled_only:
            is_shown = np.any([view.people for view in (shown, *shown.by_metric.values())], axis=0)
            in_no_metric = self._pooled_keys(~is_shown)
            partly_keys = tuple(key for key in withheld.keys if key not in in_no_metric)
        mostly_lost = _mostly_lost(table, self.small_cells) if table.design.control else None
        withheld = replace(withheld, partly=partly_keys, mostly_lost=mostly_lost)
        if withheld.is_much and np.average(partly, weights=self._rows) <= Withheld.MUCH:
            return replace(withheld, too_fine=_too_fine(table, self._below))
        return withheld

    def _of(self, members: Indices, withheld: Mask) -> Withheld:
        rows = self._rows[members]
        if self._pooled_only:
            keys = self._pooled_keys(np.isin(np.arange(len(self._rows)), members[withheld]))
        else:
            keys = tuple(map(self._subgroups.named, members[withheld].tolist()))
        return Withheld(
            self._below,
            subgroups=len(keys),
            rows_left_out=int(rows[withheld].sum()),
            share=float(rows[withheld].sum() / rows.sum()),
            keys=keys,
            pooled_only=self._pooled_only or None,
        )

    def _pooled_keys(self, cells: Mask) -> tuple[NamedKey, ...]:
        """The subgroups that have nobody outside these cells, in any stratum."""
        subgroup_of, first = self._subgroups.partition(self._sensitive)
        everyone, kept = (np.bincount(subgroup_of, self._rows * mask) for mask in (1, ~cells))
        gone = first[(everyone > 0) & (kept == 0)].tolist()
        return tuple(self._subgroups.named(place, self._sensitive) for place in gone)

    def within(self, scope: Scope) -> Withheld | None:
        """Whom one metric leaves out of one stratum and class, if anyone."""
        members = self._strata[tuple(scope.stratum.values())] if scope.stratum else self._everyone
        withheld = self._shown.for_metric(scope.metric).withheld_among(members, scope.class_)
        return self._of(members, withheld) if withheld.any() else None

    def marked(self, result: R) -> R:
        """With its withheld subgroups marked as such, and counted."""
        if (withheld := self.within(result)) is None:
            return result
        return replace(
            result,
            subgroups=_blanked(result.subgroups),
            subsets=tuple(replace(s, subgroups=_blanked(s.subgroups)) for s in result.subsets),
            withheld=withheld,
        )


def _blanked(subgroups: Iterable[Subgroup]) -> tuple[Subgroup, ...]:
    """An emptied subgroup has counts of 0, where it should have none."""

    def blank(subgroup: Subgroup) -> Subgroup:
        figures: dict[str, Any] = dict.fromkeys(field.name for field in fields(subgroup))
        classes = subgroup.distribution and dict.fromkeys(subgroup.distribution)
        kept: dict[str, Any] = {"key": subgroup.key, "distribution": classes, "withheld": True}
        return type(subgroup)(**figures | kept)

    return tuple(blank(s) if Why.WITHHELD.explains(s.excluded) else s for s in subgroups)

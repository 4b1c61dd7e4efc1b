"""Making a result that withholds the figures of small subgroups.

`reporting.suppression` empties the small cells of the table of sums. A `Redactor` then runs the
analysis again on what is left, so that no field of the result can depend on the withheld people,
whenever that field was added. Afterwards it adds only an account of whom the result leaves out,
which a `WithheldTally` works out from head counts.

There is one exception. With controls, so many cells may be small that it is better to keep them
in the table, and to publish only figures that pool the strata. Such a result does hold figures of
small cells at first, so `Redactor.pooled_only` must copy it through an allowlist.

Emptying cells protects only the figures of whole subgroups. A figure of fewer people, such as one
point of a curve, needs its own minimum size where it is computed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import ClassVar, Generic, TypeVar

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Indices, Mask, NamedKey
from fairsect.auditing.base_report import Provenance, UsageCounts
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.provenance import left_out_totals
from fairsect.auditing.results import Withheld
from fairsect.metrics.disaggregated import strata
from fairsect.metrics.metric import Metric, Scope
from fairsect.reporting.suppression import (
    is_better_pooled,
    without_exposed_cells,
    without_small_cells,
)
from fairsect.reporting.withheld import (
    COUNTED_ROWS,
    OTHER_CUTOFFS,
    SPANNING_CLUSTERS,
    pooled_only_note,
    withheld_note,
)
from fairsect.table.statistics import CLUSTER_PEOPLE, WITH_ANY_ROW
from fairsect.table.sums import Table

P = TypeVar("P", bound=Provenance)


class Redactor(Generic[P]):
    """Runs an analysis on a table without its small cells.

    This class is safe for any analysis: its results name no withheld subgroup, and it never keeps
    a small cell in the table. An analysis may say more by overriding `mark_results`, `pooled_only`
    and the two class attributes.

    Attributes:
        analyse: The analysis, as a function of a table. It must take all its data from that table.
        table: The whole table.
        metrics: The base metrics whose denominators must be large enough to show.
    """

    # Whether the result's `withheld` field lists the withheld subgroups' keys.
    lists_withheld_keys: ClassVar[bool] = False
    # Whether the note on the withheld subgroups names them.
    names_withheld_subgroups: ClassVar[bool] = False

    def __init__(
        self, analyse: Callable[[Table], P], table: Table, metrics: Sequence[Metric]
    ) -> None:
        self.analyse = analyse
        self.table = table
        self.metrics = metrics

    def redacted(self, below: int, whole: P | None = None) -> P | None:
        """Return the result without figures of fewer than `below` people, or None if it has none.

        Args:
            below: The fewest people that a figure may rest on.
            whole: The result for everyone, if it is at hand. Only a check reads it, for verdicts.
        """
        shown = without_small_cells(self.table, self.metrics, below)
        if shown is None:
            return None
        if is_better_pooled(self.table, shown, below):
            pooled = self._pooled_over_strata(below)
            if pooled is not None:
                return pooled
        return self.with_account(self._analysed(shown, below), shown, below)

    def mark_results(self, result: P, tally: "WithheldTally") -> P:
        """Return the result with each of its parts marked with whom that part leaves out."""
        return result

    def pooled_only(self, result: P) -> P | None:
        """Return only the figures that pool the strata, or None if those are no answer.

        The result was computed with small cells in the table. An override must therefore copy it
        with `carry_over`, and never with `replace`.
        """
        return None

    def with_account(self, result: P, shown: Table, below: int, *, pooled_only: bool = False) -> P:
        """Return the result of the `shown` table, with an account of whom it leaves out."""
        tally = WithheldTally(self.table, shown, below, pooled_only=pooled_only)
        withheld = tally.for_report()
        rows, people = self._usage(result, withheld)
        notes = (*self._notes(result, withheld, tally), *result.notes)
        if not self.lists_withheld_keys:
            withheld = replace(withheld, keys=(), partly=None)
        marked = self.mark_results(result, tally)
        return replace(marked, rows=rows, people=people, notes=notes, withheld=withheld)

    def _pooled_over_strata(self, below: int) -> P | None:
        shown = without_exposed_cells(self.table, self.metrics, below)
        if shown is None:
            return None
        result = self.pooled_only(self._analysed(shown, below))
        if result is None:
            return None
        return self.with_account(result, shown, below, pooled_only=True)

    def _analysed(self, shown: Table, below: int) -> P:
        """Run the analysis, and explain in any error that the table had lost subgroups."""
        try:
            return self.analyse(shown)
        except FairsectError as error:
            raise FairsectError(
                f"without the subgroups of fewer than {below:,} people, {error.problem}",
                f"{error.hint} Or set {option_name('hide_below')} to 0 to show everyone.",
            ) from None

    def _usage(self, result: Provenance, withheld: Withheld) -> tuple[UsageCounts, UsageCounts]:
        """Return the rows and the people that were read and used. The withheld were not used."""
        table = self.table
        rows_read = result.rows.read
        rows_incomplete = result.rows.read - result.rows.used
        if table.intake.options.get("count"):
            # A subgroup with a single row of counts is one whose people all fared alike. So that
            # the number of rows reveals nothing, each person is counted as a row.
            rows_read = int(table.expanded_rows.sum())
            _, rows_incomplete = left_out_totals(result.left_out)
        rows_used = rows_read - rows_incomplete - withheld.rows_left_out

        people_read = int(table.people.sum())
        if table.design.cluster:
            people_read = int(table[CLUSTER_PEOPLE][0, :, WITH_ANY_ROW].sum())
        return UsageCounts(rows_read, rows_used), UsageCounts(people_read, result.people.used)

    def _notes(
        self, result: Provenance, withheld: Withheld, tally: "WithheldTally"
    ) -> Iterator[str]:
        if withheld.pooled_only:
            yield pooled_only_note(withheld, result.control)
        if tally.cells.any():
            yield withheld_note(
                withheld, clusters=bool(result.cluster), names=self.names_withheld_subgroups
            )
        if self.table.intake.options.get("count"):
            yield COUNTED_ROWS
        if result.cutoffs and tally.small_cells.any():
            yield OTHER_CUTOFFS
        if self.table.design.varying:
            yield SPANNING_CLUSTERS


class WithheldTally:
    """Counts the people of a whole table who are left out of the table that is shown.

    A cell is one subgroup within one stratum. Every mask has one entry for each cell.

    Attributes:
        cells: The cells that at least one base metric leaves out.
        small_cells: Those of `cells` that have too few people for any metric.
        pooled_only: Whether the result gives only figures that pool the strata.
    """

    def __init__(self, table: Table, shown: Table, below: int, *, pooled_only: bool) -> None:
        self._table = table
        self._shown = shown
        self._below = below
        self._rows = table.expanded_rows
        self._sensitive_positions = range(len(table.design.control), len(table.design.attributes))
        self._cells_by_stratum = {tuple(key.values()): cells for key, cells, _ in strata(table)}
        self._occupied_cells = np.flatnonzero(table.people)
        self.pooled_only = pooled_only
        self.cells = shown.withheld_among(np.arange(len(table.subgroups)), None)
        self.small_cells = self.cells & (table.people < below)

    def for_report(self) -> Withheld:
        """Return the people whom any figure of the report leaves out."""
        withheld = self._count(self._occupied_cells, self.cells[self._occupied_cells])
        in_some_metrics = self.cells & ~self.small_cells
        if self.pooled_only:
            tables = [self._shown, *self._shown.by_metric.values()]
            is_in_a_metric = np.any([table.people for table in tables], axis=0)
            in_no_metric = self._subgroups_confined_to(~is_in_a_metric)
            partly = tuple(key for key in withheld.keys if key not in in_no_metric)
        else:
            partly = self._keys(np.flatnonzero(in_some_metrics))
        mostly_lost = self._mostly_lost_subgroups() if self._table.design.control else None
        withheld = replace(withheld, partly=partly, mostly_lost=mostly_lost)

        # Dropping an attribute is suggested only if small subgroups, rather than small
        # denominators within large subgroups, are the cause.
        share_in_some_metrics = np.average(in_some_metrics, weights=self._rows)
        if withheld.is_much and share_in_some_metrics <= Withheld.MUCH:
            return replace(withheld, too_fine=self._attribute_to_drop())
        return withheld

    def for_scope(self, scope: Scope) -> Withheld | None:
        """Return the people whom one metric leaves out of one stratum and class, if any."""
        cells = self._occupied_cells
        if scope.stratum:
            cells = self._cells_by_stratum[tuple(scope.stratum.values())]
        is_withheld = self._shown.for_metric(scope.metric).withheld_among(cells, scope.class_)
        return self._count(cells, is_withheld) if is_withheld.any() else None

    def _count(self, cells: Indices, is_withheld: Mask) -> Withheld:
        """Count the withheld among some cells. Here the mask has one entry for each of those."""
        withheld_cells = cells[is_withheld]
        if self.pooled_only:
            keys = self._subgroups_confined_to(np.isin(np.arange(len(self._rows)), withheld_cells))
        else:
            keys = self._keys(withheld_cells)
        rows_left_out = self._rows[withheld_cells].sum()
        return Withheld(
            self._below,
            subgroups=len(keys),
            rows_left_out=int(rows_left_out),
            share=float(rows_left_out / self._rows[cells].sum()),
            keys=keys,
            pooled_only=self.pooled_only or None,
        )

    def _keys(self, cells: Indices) -> tuple[NamedKey, ...]:
        return tuple(self._table.subgroups.named(cell) for cell in cells.tolist())

    def _keys_without_controls(self, cells: Indices) -> tuple[NamedKey, ...]:
        subgroups = self._table.subgroups
        return tuple(subgroups.named(cell, self._sensitive_positions) for cell in cells.tolist())

    def _subgroups_confined_to(self, cells: Mask) -> tuple[NamedKey, ...]:
        """Return the subgroups that have nobody outside these cells, in any stratum."""
        subgroup_of, first_cell = self._table.subgroups.partition(self._sensitive_positions)
        rows = np.bincount(subgroup_of, self._rows)
        rows_elsewhere = np.bincount(subgroup_of, self._rows * ~cells)
        return self._keys_without_controls(first_cell[(rows > 0) & (rows_elsewhere == 0)])

    def _mostly_lost_subgroups(self) -> tuple[NamedKey, ...]:
        """Return the sizeable subgroups that have over half of their people in small cells.

        This happens to a minority that is spread thinly over many strata.
        """
        subgroup_of, first_cell = self._table.subgroups.partition(self._sensitive_positions)
        people = np.bincount(subgroup_of, self._table.people)
        lost = np.bincount(subgroup_of, self._table.people * self.small_cells)
        return self._keys_without_controls(first_cell[(people >= MIN_PEOPLE) & (lost > people / 2)])

    def _attribute_to_drop(self) -> str | None:
        """Return an attribute without which few people would be in small cells, if there is one.

        At least two subgroups must remain to compare. Only head counts are used, since a metric's
        denominators would reveal the withheld people's labels.
        """
        design = self._table.design
        candidates = design.attributes if len(design.sensitive) > 1 else design.control
        for name in candidates:
            coarser = self._table.roll_up(
                [other for other in design.sensitive if other != name],
                control=[other for other in design.control if other != name],
            )
            is_large = coarser.people >= self._below
            controls = len(coarser.design.control)
            compared = {key[controls:] for key in compress(coarser.subgroups.keys, is_large)}
            rows = coarser.expanded_rows
            if len(compared) > 1 and rows[~is_large].sum() <= Withheld.MUCH * rows.sum():
                return name
        return None

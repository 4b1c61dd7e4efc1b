"""The data that a public function is given: either rows to read, or saved tables of sums.

With rows, the reading options say how to read them. A saved table has already been read, so it can
only be rolled up to fewer attributes or have its values renamed. Any other reading option must be
the one that the table was made with, or else it is refused.
"""

from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.metrics.catalogue import choose_metrics
from fairsect.options.declarations import PAGE_HIDE_BELOW, ReadOptions, ScoreOptions
from fairsect.options.mechanism import Given
from fairsect.sources.files.paths import File, check_no_copies, expand_paths
from fairsect.sources.layout import Layout, read_layout
from fairsect.sources.outcomes import check_classes_spelled_alike
from fairsect.sources.renaming import rename_saved_table
from fairsect.sources.scan import max_rows_to_keep
from fairsect.sources.tabulate import read_table, read_with_calibration
from fairsect.table.design import Design
from fairsect.table.storage import load_table
from fairsect.table.sums import Table, merge

_RENAMING_OPTIONS = ("unknown", "map")


class Input:
    """Data with its reading options. Rows are not read until `read` is called.

    The `design` is known at once, so that a mistake in the other options is reported before a long
    read. The arguments after `data` are those of `read_layout`.

    Attributes:
        parts: The files, frames or tables that the data consists of.
    """

    def __init__(
        self,
        data: Any,
        options: Given,
        metrics: object = None,
        *,
        of_scores: bool = False,
        calibrates: bool = False,
    ) -> None:
        self.parts = as_parts(data)
        self._checks_calibration = of_scores or calibrates
        hide_below = ScoreOptions.read({"hide_below": options.get("hide_below")}).hide_below
        self._withhold_below = PAGE_HIDE_BELOW if hide_below is None else hide_below
        if not self.parts:
            raise FairsectError("there is no data.", "give at least one file or frame.")
        tables = [part for part in self.parts if isinstance(part, Table)]
        tables += [load_table(p) for p in self.parts if isinstance(p, File) and p.is_table]
        self._content: Table | Layout
        if not tables:
            self._content = read_layout(
                options, metrics, of_scores=of_scores, calibrates=calibrates
            )
        elif len(tables) == len(self.parts):
            check_no_copies(self.parts)
            self._content = _apply_options(_add_tables(tables, options), options)
        else:
            raise FairsectError(
                "tables of sums and rows cannot be mixed.", "tabulate the rows first."
            )

    @property
    def design(self) -> Design:
        """The design of the table that `read` is to return."""
        return self._content.design

    @property
    def outcome_options(self) -> dict[str, Any]:
        """The label and the positive values that saved tables recorded. Empty for rows."""
        if not isinstance(self._content, Table):
            return {}
        recorded = self._content.intake.options
        return {name: recorded.get(name) for name in ("label", "positive", "label_positive")}

    def read(self, *, only_sums: bool = False) -> Table:
        """Read the rows, if need be, and return the table.

        Args:
            only_sums: Leave out what only a report needs: the rows that make ROC AUC exact, and
                the cut-offs that ignore withheld subgroups.
        """
        if isinstance(self._content, Table):
            table = self._content
        else:
            table = self._read_rows(self._content, only_sums=only_sums)
        check_classes_spelled_alike(table.classes, table.design.level_rules)
        return table

    def _read_rows(self, layout: Layout, *, only_sums: bool) -> Table:
        if not only_sums:
            max_rows = max_rows_to_keep(layout, len(self.parts))
            layout = replace(layout, max_rows_kept=max_rows, withhold_below=self._withhold_below)
        read = read_with_calibration if self._checks_calibration else read_table
        return read(self.parts, layout, layout.withhold_below)


def as_parts(data: Any) -> list[Any]:
    """The data as a list of parts, with each path, folder or pattern expanded to its files."""
    return expand_paths(data if isinstance(data, list | tuple) else [data])


def _add_tables(tables: list[Table], options: Given) -> Table:
    disjoint = ReadOptions.read({"disjoint": options.get("disjoint")}).disjoint
    table = merge(tables, disjoint=disjoint)
    if not table.design.cluster or len(tables) == 1:
        return table
    note = "Tables were added as --disjoint: a cluster that is in two of them counts twice."
    notes = tuple(dict.fromkeys([*table.intake.notes, note]))
    return replace(table, intake=replace(table.intake, notes=notes))


def _apply_options(table: Table, options: Given) -> Table:
    """Roll a saved table up and rename its values, as the options ask."""
    _check_options_are_the_tables(table, options)
    sensitive, control = options.get("sensitive"), options.get("control")
    if sensitive is not None or control is not None:
        table = table.roll_up(sensitive, control=control)
    renaming = ReadOptions.read({name: options.get(name) for name in _RENAMING_OPTIONS})
    return rename_saved_table(table, renaming.unknown, renaming.mappings)


def _check_options_are_the_tables(table: Table, options: Given) -> None:
    """Refuse a reading option that differs from the one that a saved table was made with."""
    # The bins are in the design. The options that a table does not record concern only files.
    given = {
        name: options[name]
        for name, option in ReadOptions.declared.items()
        if options.get(name) is not None and (option.in_table != "no" or name == "bin")
        if name not in _RENAMING_OPTIONS
    }
    if not given:
        return
    recorded = {**table.intake.options, "bin": table.design.bins}
    defaults = {name: value for name, value in recorded.items() if name not in _RENAMING_OPTIONS}
    # Building a layout puts the given options in the form in which the table recorded its own.
    layout = read_layout(
        defaults | given | {"sensitive": table.design.attributes},
        choose_metrics(None, table.design),
    )
    fold = table.design.level_rules.fold
    for name, value in {**layout.options, "bin": layout.bins}.items():
        if name not in given:
            continue
        if name == "where":
            agrees = set(map(fold, as_tuple(value))) == set(map(fold, as_tuple(recorded.get(name))))
        else:
            agrees = value == recorded.get(name)
        if not agrees:
            raise FairsectError(
                f"the table of sums was not read with {name} = {given[name]!r}.",
                "leave the option out, or tabulate the rows again with it.",
            )

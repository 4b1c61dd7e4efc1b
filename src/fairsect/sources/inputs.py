"""What a public function is given as data: rows to read, or tables of sums."""

from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.metrics.catalogue import choose_metrics
from fairsect.options.declarations import PAGE_HIDE_BELOW, ReadOptions, ScoreOptions
from fairsect.options.mechanism import Given
from fairsect.sources.files.paths import File, check_no_copies, expand
from fairsect.sources.layout_rules import read_layout
from fairsect.sources.outcomes import check_classes_spelled_alike
from fairsect.sources.renaming import rename_saved_table
from fairsect.sources.scan import rows_worth_keeping
from fairsect.sources.tabulate import read_table, read_with_calibration
from fairsect.table.design import Design
from fairsect.table.storage import load_table
from fairsect.table.sums import Table, merge

_RENAMING = ("unknown", "map")


class Input:
    """Knows its design at once, so that the other options can be checked before it is read."""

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
        self._read = read_with_calibration if of_scores or calibrates else read_table
        hide_below = ScoreOptions.read({"hide_below": options.get("hide_below")}).hide_below
        self._withhold_below = PAGE_HIDE_BELOW if hide_below is None else hide_below
        stored = (
            load_table(part) for part in self.parts if isinstance(part, File) and part.is_table
        )
        tables = [*(part for part in self.parts if isinstance(part, Table)), *stored]
        if not self.parts:
            raise FairsectError("there is no data.", "give at least one file or frame.")
        if 0 < len(tables) < len(self.parts):
            raise FairsectError(
                "tables of sums and rows cannot be mixed.", "tabulate the rows first."
            )
        check_no_copies(self.parts if tables else ())
        self._content = (
            _as_asked(_added(tables, options), options)
            if tables
            else read_layout(options, metrics, of_scores=of_scores, calibrates=calibrates)
        )

    @property
    def design(self) -> Design:
        return self._content.design

    @property
    def outcome_options(self) -> dict[str, Any]:
        """What tables of sums recorded of the label and the positive values. Rows have none."""
        if not isinstance(self._content, Table):
            return {}
        recorded = self._content.intake.options
        return {name: recorded.get(name) for name in ("label", "positive", "label_positive")}

    def read(self, *, only_sums: bool = False) -> Table:
        """Unless `only_sums` are wanted, it keeps the rows that make ROC AUC exact."""
        table = self._content
        if not isinstance(table, Table):
            most = 0 if only_sums else rows_worth_keeping(table, len(self.parts))
            below = 0 if only_sums else self._withhold_below
            table = self._read(
                self.parts, replace(table, most_rows=most, withhold_below=below), below
            )
        check_classes_spelled_alike(table.classes, table.design.level_rules)
        return table


def as_parts(data: Any) -> list[Any]:
    return expand(data if isinstance(data, list | tuple) else [data])


def _added(tables: list[Table], options: Given) -> Table:
    disjoint = ReadOptions.read({"disjoint": options.get("disjoint")}).disjoint
    table = merge(tables, disjoint=disjoint)
    if not table.design.cluster or len(tables) == 1:
        return table
    note = "Tables were added as --disjoint: a cluster that is in two of them counts twice."
    notes = tuple(dict.fromkeys([*table.intake.notes, note]))
    return replace(table, intake=replace(table.intake, notes=notes))


def _as_asked(table: Table, options: Given) -> Table:
    """A table can be rolled up, and have its values renamed. Other options must be its own."""
    # The table keeps its bins in its design. What it does not keep applied only to the files.
    given = {
        name: options[name]
        for name, option in ReadOptions.declared.items()
        if options.get(name) is not None and (option.in_table != "no" or name == "bin")
        if name not in _RENAMING
    }
    if given:
        used = {name: v for name, v in table.intake.options.items() if name not in _RENAMING}
        asked = read_layout(
            used | {"bin": table.design.bins} | given | {"sensitive": table.design.attributes},
            choose_metrics(None, table.design),
        )
        for name, value in {**asked.options, "bin": asked.bins}.items():
            if name in given and not _agrees(name, value, table):
                raise FairsectError(
                    f"the table of sums was not read with {name} = {given[name]!r}.",
                    "leave the option out, or tabulate the rows again with it.",
                )
    sensitive, control = options.get("sensitive"), options.get("control")
    if sensitive is not None or control is not None:
        table = table.roll_up(sensitive, control=control)
    new_names = ReadOptions.read({name: options.get(name) for name in _RENAMING})
    return rename_saved_table(table, new_names.unknown, new_names.mappings)


def _agrees(option: str, value: Any, table: Table) -> bool:
    used = table.design.bins if option == "bin" else table.intake.options.get(option)
    if option != "where":
        return bool(value == used)
    common = table.design.level_rules.fold
    return set(map(common, as_tuple(value))) == set(map(common, as_tuple(used)))

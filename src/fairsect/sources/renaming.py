"""Applying the options `unknown` and `map` to a table of sums.

The query groups the rows by their raw values. The renames are applied afterwards, to the keys of
the small table, and subgroups that get the same key are added up. `LevelRules` decides each
value's new name. This module applies those names, refuses the renames that a table can no longer
obey, and writes the notes that tell the user what was renamed.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import (
    LevelRules,
    Rename,
    RenameMatch,
    not_an_attribute_error,
    parse_mapping,
    parse_unknown,
    split_at_attribute,
)
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import as_tuple, counted, listing, looks_like_date, natural_order, quote
from fairsect.sources.outcomes import finite_number
from fairsect.table.design import Design
from fairsect.table.sums import Table, merge

# The number of values that one note lists.
MOST_LISTED = 20


def apply_renames(
    table: Table, rules: LevelRules, earlier_matches: Iterable[RenameMatch] = ()
) -> Table:
    """The table with its values renamed, and with notes on what was and was not renamed.

    `earlier_matches` are the renames known to have matched values that the table does not hold,
    for example in rows that `where` removed.
    """
    if not rules.renames:
        return table
    intake = table.intake
    matches = set(earlier_matches)
    spellings: dict[str, Counter[str]] = {}
    notes: list[str] = []
    for attribute, people in intake.spellings.items():
        matches |= rules.matches(attribute, people)
        new_names = {value: rules.rename(attribute, value) for value in people}
        _check_cluster_sums_still_add(table, attribute, new_names)
        spellings[attribute] = Counter()
        for value, name in new_names.items():
            if name is not None:
                spellings[attribute][name] += people[value]
        notes += _renaming_note(attribute, new_names)

    unmatched = unmatched_renames(rules, matches)
    for rename in unmatched:
        if rename.new:
            _check_not_inside_a_bin(rename, table.design)
    notes += _bare_number_notes(rules, matches)

    options = dict(intake.options)
    for option in ("unknown", "map"):
        if absent := [rename.text for rename in unmatched if rename.option == option]:
            rows = counted(intake.rows, "row")
            notes.append(f"--{option} {listing(absent, MOST_LISTED)} matched none of {rows}.")
        texts = [rename.text for rename in rules.renames if rename.option == option]
        options[option] = tuple(sorted({*as_tuple(options.get(option)), *texts}))

    intake = replace(intake, spellings=spellings, options=options, notes=(*intake.notes, *notes))
    subgroups = Subgroups(table.design.attributes, tuple(rules.rename_keys(table.subgroups.keys)))
    return merge([replace(table, subgroups=subgroups, intake=intake)])


def rename_saved_table(table: Table, unknown: Sequence[str], mappings: Sequence[str]) -> Table:
    """Apply to a saved table those of these renames that it was not already read with.

    A rename is refused if applying it after the recorded renames would give another result than
    applying them all at once to the rows.
    """
    design = table.design
    rules = LevelRules.from_options(
        design.attributes,
        unknown=_not_yet_applied(table, "unknown", unknown),
        mappings=_not_yet_applied(table, "map", mappings),
        keep_case=design.keep_case,
    )
    if not rules.renames:
        return table
    recorded = _recorded_renames(table)
    matches = []
    for later in rules.renames:
        _check_not_inside_a_bin(later, design)
        for earlier in recorded:
            if earlier.attribute and later.attribute and earlier.attribute != later.attribute:
                continue
            if _order_matters(earlier, later, rules, is_repeated=earlier.text in mappings):
                raise FairsectError(
                    f"the table of sums was read with {earlier}, so it is too late for {later}.",
                    "tabulate the rows again with the names that you want.",
                )
            # A value that is already missing counts as found, though the table does not hold it.
            attribute = later.attribute or earlier.attribute
            if attribute and earlier.new is None and rules.same(earlier.old, later.old):
                matches.append(RenameMatch(later, attribute))
    return apply_renames(table, rules, matches)


def unmatched_renames(rules: LevelRules, matches: Collection[RenameMatch]) -> list[Rename]:
    """The renames that matched no value.

    Two likely mistakes are refused: a bare number that is a code in several attributes, and
    "COL=VALUE" where COL is no attribute.
    """
    unmatched = []
    for rename in rules.renames:
        holders = [name for name in rules.attributes if RenameMatch(rename, name) in matches]
        if len(holders) > 1 and finite_number(rename.old) is not None:
            choices = (option_with("unknown", f"{name}={rename.old}") for name in holders)
            raise FairsectError(
                f"{rename} is a value of several attributes, {listing(holders)}, and may mean "
                "something else in each.",
                f"say where it means not known: {' or '.join(choices)}.",
            )
        if holders:
            continue
        column, equals, _ = rename.old.partition("=")
        if rename.attribute is None and equals and column.strip("<>"):
            raise not_an_attribute_error(rename.option, column, rules.attributes)
        unmatched.append(rename)
    return unmatched


def _not_yet_applied(table: Table, option: str, texts: Iterable[str]) -> list[str]:
    rules = table.design.level_rules
    applied = {rules.fold(text) for text in as_tuple(table.intake.options.get(option))}
    return [text for text in texts if rules.fold(text) not in applied]


def _recorded_renames(table: Table) -> list[Rename]:
    """The renames that a table was read with, apart from those of attributes since rolled up."""
    attributes, options = table.design.attributes, table.intake.options
    renames = [parse_unknown(text, attributes) for text in as_tuple(options.get("unknown"))]
    for text in as_tuple(options.get("map")):
        if split_at_attribute(text, ":", attributes):
            renames.append(parse_mapping(text, attributes))
    return renames


def _order_matters(earlier: Rename, later: Rename, rules: LevelRules, *, is_repeated: bool) -> bool:
    """Whether two renames of one attribute give another result in turn than at once.

    `is_repeated` says that the user has given the earlier rename again. Then "a=b" and "b=c" are
    meant to apply at once, and must not be chained into "a=c".
    """
    if earlier.new is None:
        return later.new is not None and rules.same(later.new, earlier.old)
    is_chain = is_repeated and later.new is not None and rules.same(earlier.new, later.old)
    return is_chain or rules.same(earlier.old, later.old)


def _check_not_inside_a_bin(rename: Rename, design: Design) -> None:
    """Refuse to rename one number or date of a binned attribute: the table knows only its bin."""
    for attribute, cut in design.bins.items():
        if rename.attribute not in (attribute, None):
            continue
        if isinstance(cut, str):
            is_inside_a_bin = cut != "day" and looks_like_date(rename.old)
        else:
            is_inside_a_bin = finite_number(rename.old) is not None
        if is_inside_a_bin:
            raise FairsectError(
                f"{rename} cannot take a value out of the bands of {quote(attribute)}.",
                f"name a whole band or, if the value means not known, read the rows with "
                f"{option_with('unknown', f'{attribute}={rename.old}')}.",
            )


def _check_cluster_sums_still_add(
    table: Table, attribute: str, new_names: dict[str, str | None]
) -> None:
    """Refuse to merge two values of an attribute that varies within clusters.

    The table holds squares of each cluster's totals, and the square of a cluster's total over two
    values cannot be had from the two separate squares.
    """
    design = table.design
    if attribute not in design.varying:
        return
    position = design.attributes.index(attribute)
    before = {key[position] for key in table.subgroups.keys}
    after = {design.level_rules.fold(new_names.get(value or "") or "") for value in before}
    if len(after) < len(before):
        raise FairsectError(
            f"this table's clusters span subgroups of {quote(attribute)}, so two of its values "
            "cannot become one.",
            f"tabulate the rows again with {option_name('unknown')} or {option_name('map')}.",
        )


def _bare_number_notes(rules: LevelRules, matches: Collection[RenameMatch]) -> list[str]:
    """Say which attribute held a bare number of `unknown`, in case the user meant another."""
    if len(rules.attributes) <= 1:
        return []
    return sorted(
        f"--unknown {quote(rename.text)} was found only in {quote(attribute)}."
        for rename, attribute in matches
        if rename.attribute is None and finite_number(rename.old) is not None
    )


def _renaming_note(attribute: str, new_names: dict[str, str | None]) -> Iterator[str]:
    changes = []
    for value in sorted(new_names, key=natural_order):
        name = new_names[value]
        if name and name != value:
            changes.append(f"{quote(value, 60)} to {quote(name, 60)}")
    listed = ", ".join(changes[:MOST_LISTED])
    if len(changes) > MOST_LISTED:
        yield f"In {quote(attribute)}, renamed {listed} and {len(changes) - MOST_LISTED:,} more."
    elif changes:
        yield f"In {quote(attribute)}, renamed {listed}."

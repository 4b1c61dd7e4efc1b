"""The subgroups of a table that hold someone, stratum by stratum, and the reference among them."""

from collections.abc import Iterator, Mapping

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.subgroups import Indices, Key, NamedKey, Subgroups, describe
from fairsect._core.text import as_text, listing, quote
from fairsect.table.statistics import (
    MISSING,
    PARTIAL_CONFUSION,
    PARTIAL_MEANS,
    PEOPLE,
    TOTALS,
)
from fairsect.table.sums import Table


def sensitive_subgroups(table: Table) -> Subgroups:
    """The subgroups that hold someone, over all strata."""
    start = len(table.design.control)
    keys = table.subgroups.take(_populated(table)).keys
    return Subgroups(table.design.sensitive, tuple(dict.fromkeys(key[start:] for key in keys)))


def find_reference(subgroups: Subgroups, named: Mapping[str, object]) -> Key:
    """The key of the one subgroup that `--reference` describes."""
    values = {attribute: as_text(value) for attribute, value in named.items()}
    subgroups.require(values)
    found = np.flatnonzero(subgroups.where(values))
    if len(found) == 0:
        raise FairsectError(
            f"there is no subgroup {quote(describe(values.values()))} to be the reference.",
            "name a combination of values that somebody has.",
        )
    if len(found) > 1:
        given = set(map(subgroups.position, values))
        rest = [name for place, name in enumerate(subgroups.attributes) if place not in given]
        raise FairsectError(
            f"{option_name('reference')} fits {len(found):,} subgroups.",
            f"add a {option_name('reference')} for {listing(rest)} too.",
        )
    return subgroups.keys[int(found[0])]


def _populated(table: Table) -> Indices:
    """The subgroups that hold someone, or did until they were withheld."""
    if table.withheld is not None and table.withheld.any():
        return np.flatnonzero((table.people > 0) | table.withheld.any(axis=1))
    usable = (
        table[TOTALS][PEOPLE],
        table[PARTIAL_CONFUSION][PEOPLE, ..., :MISSING],
        table[PARTIAL_MEANS][PEOPLE, ..., 0],
        *(bands.labelled.sums[PEOPLE] for bands in table.bands.values()),
    )
    if not (any(people.any() for people in usable) or (table.rows and table.rows.counts.any())):
        models = table.design.models if table.people.any() else ()
        empty = [m for m in models if not table.confusion(m)[PEOPLE, ..., :MISSING].any()]
        cause = "every row lacks a value that is needed, or counts 0"
        if empty:
            cause = f"no row has a value for {listing(empty)}"
        raise FairsectError(
            f"nobody is left to audit: {cause}.", "check that the columns named are the right ones."
        )
    return np.flatnonzero(table.people)


def strata(table: Table) -> Iterator[tuple[NamedKey, Indices, Subgroups]]:
    controls = range(len(table.design.control))
    populated = _populated(table)
    subgroups = table.subgroups.take(populated)
    stratum_of, _ = subgroups.partition(controls)
    # The keys are sorted with the controls first, so each stratum is one run of them.
    for run in np.split(np.arange(len(populated)), np.flatnonzero(np.diff(stratum_of)) + 1):
        keys = tuple(subgroups.keys[index][len(controls) :] for index in run)
        stratum = subgroups.named(run[0], controls)
        yield stratum, populated[run], Subgroups(table.design.sensitive, keys)

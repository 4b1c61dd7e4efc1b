"""Add up a table's subgroups on a grid of job by sex by race or ethnicity.

A `Table` has a subgroup for each combination of raw values, so "F" and "Female" are apart there.
`CategoryGrid` gives each subgroup a code for its sex and a code for its race or ethnicity, using
the categories from eeo1.py. The last code on both axes is for unknown.

Each of the rule's three tables is a `GridView`, which says which cells make up each row. The row
for Female covers every race, including unknown. That is how people of an unknown category are left
out table by table.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import as_tuple, listing, natural_order, quote, split_renaming
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.eeo1 import HISPANIC, RACES, SEXES, ColumnCategories, is_hispanic
from fairsect.analyses.hiring.results import CategoryValues
from fairsect.table.sums import Table

MAX_CATEGORIES = 50


class GridView(NamedTuple):
    """The rows of one of the rule's three tables, as sets of the grid's cells."""

    attributes: tuple[str, ...]
    keys: list[NamedKey]
    # Shaped (category, sex, race): whether each cell belongs to each category.
    cells: Mask
    may_be_reference: list[bool]

    @property
    def known_cells(self) -> Mask:
        """Whether each cell belongs to any row, shaped (sex, race)."""
        return np.asarray(self.cells.any(axis=0))

    def add_up(self, cell_counts: Floats) -> Floats:
        """Sum counts shaped (..., sex, race, 2) into counts shaped (..., category, 2)."""
        membership = self.cells.astype(float)
        counts: Floats = np.einsum("csr,...sro->...co", membership, cell_counts, optimize=True)
        return counts


class CategoryGrid:
    """The jobs, sexes and races of a table, and the cell that each subgroup belongs to.

    Args:
        table: Its sensitive attributes are sex, race and optionally ethnicity, in that order. Its
            control, if it has one, is the job.
        unknown: For each of those attributes, the values that the user named as unknown.

    Attributes:
        sex, race, ethnicity, job: The names of the columns. The last two may be None.
        categories: How the values of each sensitive column were sorted into categories.
        levels: The category keys of sex and of race. A key's position is its code.
        shape: The numbers of codes for sex and for race, including unknown.
        jobs: The jobs in order, or [None] if there is no job column.
        views: The rule's tables: by sex, by race or ethnicity, and by both.
    """

    def __init__(self, table: Table, unknown: Mapping[str, Sequence[str]]) -> None:
        columns = table.design.sensitive
        self.sex, self.race = columns[:2]
        self.ethnicity = columns[2] if len(columns) > 2 else None
        self.job = table.design.control[0] if table.design.control else None

        self._people = {column: _people_by_value(table, column) for column in columns}
        renamings = as_tuple(table.intake.options.get("map"))
        mapped_names = [split_renaming(renaming)[1] for renaming in renamings]
        self.categories = {
            column: ColumnCategories(self._people[column], patterns, unknown[column], mapped_names)
            for column, patterns in zip(columns, (SEXES, RACES, {}), strict=False)
        }
        self._check_not_swapped()

        self.levels = {column: self.categories[column].ordered_keys for column in columns[:2]}
        for column, levels in self.levels.items():
            if len(levels) > MAX_CATEGORIES:
                raise FairsectError(
                    f"column {quote(column)} holds more than {MAX_CATEGORIES} categories, the "
                    "limit.",
                    "check that it is the right column, or map its values to EEO-1's categories.",
                )
        self.shape = len(self.levels[self.sex]) + 1, len(self.levels[self.race]) + 1

        jobs = {key[0] for key in table.subgroups.keys} if self.job else {None}
        self.jobs = sorted(jobs, key=natural_order)
        self.views = [
            self._view(attributes)
            for attributes in ((self.sex,), (self.race,), (self.sex, self.race))
        ]

    def cells_of(self, subgroups: Subgroups) -> tuple[Indices, Indices]:
        """Return each subgroup's code for sex and its code for race or ethnicity.

        Anyone who is Hispanic or Latino by the ethnicity column is in that category, whatever the
        race column says.
        """
        sex_codes = self._codes(subgroups, self.sex)
        race_codes = self._codes(subgroups, self.race)
        hispanic_key = self.categories[self.race].key_of_official(HISPANIC)
        hispanic_code = self.levels[self.race].index(hispanic_key)
        is_hispanic_subgroup = self._is_hispanic_by_ethnicity(subgroups)
        return sex_codes, np.where(is_hispanic_subgroup, hispanic_code, race_codes)

    def sum_by_job(self, subgroups: Subgroups, counts: Floats) -> Floats:
        """Sum counts shaped (subgroup, ...) into counts shaped (job, sex, race, ...)."""
        sums = np.zeros((len(self.jobs), *self.shape, *counts.shape[1:]))
        np.add.at(sums, (self._job_codes(subgroups), *self.cells_of(subgroups)), counts)
        return sums

    def sum_by_cell(self, subgroups: Subgroups, counts: Floats) -> Floats:
        """Sum counts shaped (subgroup, ...) into counts shaped (sex, race, ...), over all jobs."""
        sums: Floats = self.sum_by_job(subgroups, counts).sum(axis=0)
        return sums

    def is_outside_eeo1(self, column: str) -> Mask:
        """Return whether each code of sex or race is outside EEO-1. Unknown is not."""
        outside = self.categories[column].outside_eeo1
        return np.array([*(level in outside for level in self.levels[column]), False])

    def describe_values(self, n_people: int, largest: AssessmentCounts) -> Iterator[CategoryValues]:
        """Yield the record of how each column's values were interpreted.

        Args:
            n_people: The number of people in the data.
            largest: The assessment within which the unknown values are also counted.
        """
        for column, categories in self.categories.items():
            unknown = {value: people for value, people in categories.unknown.items() if people}
            n_blank = n_people - self._people[column].total()
            if n_blank > 0:
                unknown[""] = unknown.get("", 0) + n_blank
            assessed = self._assessed_by_value(column, largest)
            unknown_assessed = {value: assessed[DEFAULT_RULES.fold(value)] for value in unknown}
            if column == self.ethnicity:
                yield CategoryValues(column, unknown, unknown_assessed)
            else:
                yield CategoryValues(
                    column,
                    unknown,
                    unknown_assessed,
                    merged=categories.merged,
                    outside_eeo1=categories.outside_eeo1,
                    has_eeo1=categories.has_eeo1,
                    unsettled=categories.unsettled,
                    ticked=categories.ticked,
                )

    def _check_not_swapped(self) -> None:
        """Raise an error if the sex column holds mostly races, or the race column mostly sexes."""
        sex_option, race_option = option_name("sex"), option_name("race")
        problems = []
        if races := self.categories[self.sex].majority_matching(RACES):
            problems.append(
                f"{sex_option} names column {quote(self.sex)}, which holds races: "
                f"{listing(races, 2)}"
            )
        if sexes := self.categories[self.race].majority_matching(SEXES):
            problems.append(
                f"{race_option} names column {quote(self.race)}, which holds sexes: "
                f"{listing(sexes, 2)}"
            )
        if len(problems) == 2:
            raise FairsectError(
                f"{problems[0]}; and {problems[1]}.",
                f"swap the columns of {sex_option} and {race_option}.",
            )
        if problems:
            raise FairsectError(f"{problems[0]}.", "name the right one.")

    def _view(self, attributes: tuple[str, ...]) -> GridView:
        """Return the view that has a row for every combination of these attributes' levels."""
        # For sex and for race, each cell's code, shaped (sex, race).
        cell_codes = dict(zip(self.levels, np.indices(self.shape), strict=True))
        keys: list[NamedKey] = []
        cells = []
        may_be_reference = []
        for codes in np.ndindex(*(len(self.levels[column]) for column in attributes)):
            pairs = list(zip(attributes, codes, strict=True))
            key = {column: self.levels[column][code] for column, code in pairs}
            keys.append(dict(key))
            cells.append(np.all([cell_codes[column] == code for column, code in pairs], axis=0))
            may_be_reference.append(
                all(self.categories[column].may_be_reference(key[column]) for column in key)
            )
        return GridView(attributes, keys, np.array(cells), may_be_reference)

    def _job_codes(self, subgroups: Subgroups) -> Indices:
        if not self.job:
            return np.zeros(len(subgroups), np.intp)
        codes = {DEFAULT_RULES.fold(job or ""): code for code, job in enumerate(self.jobs)}
        return np.array(
            [codes.get(DEFAULT_RULES.fold(key[0] or ""), 0) for key in subgroups.keys], np.intp
        )

    def _codes(self, subgroups: Subgroups, column: str) -> Indices:
        codes = {level: code for code, level in enumerate(self.levels[column])}
        unknown_code = len(codes)
        keys = self._category_keys(subgroups, column)
        return np.array([codes[key] if key else unknown_code for key in keys], np.intp)

    def _category_keys(self, subgroups: Subgroups, column: str) -> list[str | None]:
        """Return the key of each subgroup's category in one column, or None if it is unknown."""
        position = subgroups.attributes.index(column)
        values = [key[position] for key in subgroups.keys]
        keys = {value: self.categories[column].key_of(value) for value in set(values)}
        return [keys[value] for value in values]

    def _is_hispanic_by_ethnicity(self, subgroups: Subgroups) -> list[bool]:
        if not self.ethnicity:
            return [False] * len(subgroups)
        answers = self._category_keys(subgroups, self.ethnicity)
        meanings = {answer: is_hispanic(answer, self.ethnicity) for answer in set(answers)}
        return [meanings[answer] for answer in answers]

    def _assessed_by_value(self, column: str, tally: AssessmentCounts) -> Counter[str]:
        """Return the number of people assessed with each case-folded value. A blank is ""."""
        sizes = tally.counts.sum(axis=1)
        if column == self.race:  # People who are placed by their ethnicity are not of unknown race.
            sizes = np.where(self._is_hispanic_by_ethnicity(tally.subgroups), 0, sizes)
        position = tally.subgroups.attributes.index(column)
        people = Counter[str]()
        for key, size in zip(tally.subgroups.keys, sizes.tolist(), strict=True):
            people[DEFAULT_RULES.fold(key[position] or "")] += int(size)
        return people


def _people_by_value(table: Table, column: str) -> Counter[str]:
    """Return the number of people with each spelling in a column.

    The table has already merged the spellings that differ only in letter case. All their people
    are under the spelling that the table shows, and the other spellings have 0.
    """
    people = Counter(dict.fromkeys(table.intake.spellings[column], 0))
    position = table.design.attributes.index(column)
    for key, size in zip(table.subgroups.keys, table.people.tolist(), strict=True):
        if value := key[position]:
            people[value] += int(size)
    return people

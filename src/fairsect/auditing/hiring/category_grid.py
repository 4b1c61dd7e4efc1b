"""A table's subgroups on the grid of jobs, sexes and races, and the rule's three views of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import as_tuple, fold, listing, natural_order, quote, split_renaming
from fairsect.auditing.hiring.eeo_categories import HISPANIC, RACES, SEXES, Spellings, is_hispanic
from fairsect.auditing.hiring.hiring_results import CategoryValues
from fairsect.table.assessments import AssessmentCounts, Mask
from fairsect.table.sums import Table

MAX_CATEGORIES = 50


class View(NamedTuple):
    """One of the rule's three tables."""

    attributes: tuple[str, ...]
    keys: list[NamedKey]
    # Shaped (category, sex, race): the cells of the grid that each category is made of.
    cells: Mask
    may_be_reference: list[bool]

    def add_up(self, grid: Floats) -> Floats:
        """From counts shaped (..., sex, race, 2) to (..., category, 2)."""
        counts: Floats = np.einsum("csr,...sro->...co", self.cells * 1.0, grid, optimize=True)
        return counts


class CategoryGrid:
    """Codes for each subgroup's job, sex and race or ethnicity. The last code is for unknown."""

    def __init__(self, table: Table, unknown: Mapping[str, Sequence[str]]) -> None:
        self._people = people = {name: _people_by(name, table) for name in table.design.sensitive}
        names = iter(table.design.sensitive)
        self.sex, self.race, self.ethnicity = next(names), next(names), next(names, None)
        self.job = next(iter(table.design.control), None)
        new_names = [split_renaming(text)[1] for text in as_tuple(table.intake.options.get("map"))]
        self.spellings = {
            name: Spellings(people[name], official, unknown[name], new_names)
            for name, official in zip(table.design.sensitive, (SEXES, RACES, {}), strict=False)
        }
        self._check_not_swapped()
        self.levels = {name: self.spellings[name].in_order for name in (self.sex, self.race)}
        for name, levels in self.levels.items():
            if len(levels) > MAX_CATEGORIES:
                raise FairsectError(
                    f"column {quote(name)} holds more than {MAX_CATEGORIES} categories, the limit.",
                    "check that it is the right column, or map its values to EEO-1's categories.",
                )
        self.shape = len(self.levels[self.sex]) + 1, len(self.levels[self.race]) + 1
        jobs = {key[0] for key in table.subgroups.keys} if self.job else {None}
        self.jobs = sorted(jobs, key=natural_order)
        self.views = [
            self._view(attributes)
            for attributes in ((self.sex,), (self.race,), (self.sex, self.race))
        ]

    def places(self, subgroups: Subgroups) -> tuple[Indices, Indices]:
        """Each subgroup's code for sex, and for race or ethnicity."""
        sex, race = (self._codes(subgroups, name) for name in self.levels)
        hispanic = self.levels[self.race].index(self.spellings[self.race].shown_as(HISPANIC))
        return sex, np.where(self.is_placed_by_ethnicity(subgroups), hispanic, race)

    def by_job(self, subgroups: Subgroups, counts: Floats) -> Floats:
        """From counts shaped (subgroup, ...) to (job, sex, race, ...)."""
        codes = {job and fold(job): code for code, job in enumerate(self.jobs)}
        jobs = [codes.get(key[0] and fold(key[0]), 0) if self.job else 0 for key in subgroups.keys]
        grid = np.zeros((len(self.jobs), *self.shape, *counts.shape[1:]))
        np.add.at(grid, (np.array(jobs, np.intp), *self.places(subgroups)), counts)
        return grid

    def is_outside_eeo1(self, name: str) -> Mask:
        """By code, of which the last is unknown and so not outside."""
        outside = self.spellings[name].outside
        return np.array([*(level in outside for level in self.levels[name]), False])

    def is_placed_by_ethnicity(self, subgroups: Subgroups) -> list[bool]:
        if not self.ethnicity:
            return [False] * len(subgroups)
        answers = self._values(subgroups, self.ethnicity)
        meant = {answer: is_hispanic(answer, self.ethnicity) for answer in set(answers)}
        return [meant[answer] for answer in answers]

    def values(self, everyone: int, largest: AssessmentCounts) -> Iterator[CategoryValues]:
        for name, spellings in self.spellings.items():
            blank = everyone - self._people[name].total()
            unknown = dict(+(spellings.unknown + Counter({"": blank})))
            people = self._people_of_each_value(name, largest)
            assessed = {value: people[fold(value)] for value in unknown}
            if name == self.ethnicity:
                yield CategoryValues(name, unknown, assessed)
            else:
                yield CategoryValues(
                    name,
                    unknown,
                    assessed,
                    spellings.merged,
                    spellings.outside,
                    spellings.has_eeo1,
                    spellings.unsettled,
                    spellings.ticked,
                )

    def _view(self, attributes: tuple[str, ...]) -> View:
        levels = [self.levels[name] for name in attributes]
        codes = dict(zip(self.levels, np.indices(self.shape), strict=True))
        keys, cells = [], []
        for place in np.ndindex(*map(len, levels)):
            named = list(zip(attributes, place, strict=True))
            keys.append({name: self.levels[name][code] for name, code in named})
            cells.append(np.all([codes[name] == code for name, code in named], axis=0))
        eligible = [
            all(self.spellings[name].may_be_reference(value) for name, value in key.items())
            for key in keys
        ]
        return View(attributes, [dict(key) for key in keys], np.array(cells), eligible)

    def _people_of_each_value(self, name: str, counted: AssessmentCounts) -> Counter[str]:
        subgroups, sizes = counted.subgroups, counted.counts.sum(axis=1)
        if name == self.race:  # Those placed by their ethnicity are not of unknown race.
            sizes = np.where(self.is_placed_by_ethnicity(subgroups), 0, sizes)
        position, people = subgroups.attributes.index(name), Counter[str]()
        for key, size in zip(subgroups.keys, sizes.tolist(), strict=True):
            people[fold(key[position] or "")] += int(size)
        return people

    def _check_not_swapped(self) -> None:
        sex, race = option_name("sex"), option_name("race")
        found = [
            f"{option} names column {quote(name)}, which holds {what}: {listing(values, 2)}"
            for option, name, what, other in (
                (sex, self.sex, "races", RACES),
                (race, self.race, "sexes", SEXES),
            )
            if (values := self.spellings[name].mostly_of(other))
        ]
        if found:
            hint = f"swap the columns of {sex} and {race}." if found[1:] else "name the right one."
            raise FairsectError(f"{'; and '.join(found)}.", hint)

    def _values(self, subgroups: Subgroups, name: str) -> list[str | None]:
        position = subgroups.attributes.index(name)
        values = [key[position] for key in subgroups.keys]
        categories = {value: self.spellings[name].category(value) for value in set(values)}
        return [categories[value] for value in values]

    def _codes(self, subgroups: Subgroups, name: str) -> Indices:
        codes = {level: code for code, level in enumerate(self.levels[name])}
        values = self._values(subgroups, name)
        return np.array([codes[value] if value else len(codes) for value in values], np.intp)


def _people_by(attribute: str, table: Table) -> Counter[str]:
    """Every spelling, with the people of each value under the one that the table shows."""
    people = Counter(dict.fromkeys(table.intake.spellings[attribute], 0))
    position = table.design.attributes.index(attribute)
    for key, size in zip(table.subgroups.keys, table.people.tolist(), strict=True):
        if value := key[position]:
            people[value] += int(size)
    return people

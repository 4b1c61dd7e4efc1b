"""Place the applicants in the categories of the EEO-1 report, on a grid of job by sex by race.

The rule's categories are those of the federal EEO-1 report (6 RCNY 5-300), but exports spell them
in many ways. `ColumnCategories` sorts each value of a column, by regular expressions, into one of:

- an EEO-1 category, such as "F" for Female, or "Asian; White" for Two or More Races;
- unknown, such as "Prefer not to say";
- a category outside EEO-1, such as "Non-binary". It gets a row, but is never the reference.

A value outside EEO-1 is "unsettled" if it might stand for an EEO-1 category, as "HSP" or "7" might.
The public summary stays a draft until the user says what such a value means.

A `Table` has a subgroup for each combination of raw values, so "F" and "Female" are apart there.
`CategoryGrid` gives each subgroup a code for its sex and a code for its race or ethnicity. The last
code on both axes is for unknown. Each of the rule's three tables is a `GridView`, which says which
cells make up each row. The row for Female covers every race, including unknown. That is how people
of an unknown category are left out table by table.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import (
    DEFAULT_RULES,
    is_unknown,
    may_be_unknown,
    parse_unknown,
    split_at_attribute,
)
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import as_tuple, listing, natural_order, quote, split_renaming
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.results import CategoryValues
from fairsect.table.sums import Table

HISPANIC = "Hispanic or Latino"
TWO_OR_MORE = "Two or More Races"

_LATINO = r"latin(?:[oaxe]|o a|o or latina)"
# From each category's official name to a pattern for its usual spellings, as lower-case words.
SEXES = {"Male": "m|male|man|men", "Female": "f|female|woman|women"}
RACES = {
    HISPANIC: f"hispanic(?: or)?(?: {_LATINO})?|{_LATINO}",
    "White": "white|caucasian|white(?: or)? caucasian",
    "Black or African American": "black|(?:black(?: or)? )?african american",
    "Native Hawaiian or Other Pacific Islander": (
        "(?:(?:native )?hawaiian(?: or)? )?(?:other )?pacific islander|native hawaiian|nhpi|nhopi"
    ),
    "Asian": "asian",
    "American Indian or Alaska Native": (
        "(?:american indian|native american)(?:(?: or)? alaskan? native)?|alaskan? native|aian"
    ),
    TWO_OR_MORE: (
        "(?:two|2)(?: or more)? races|(?:two|2) or more|multi ?rac(?:e|ial)|multiple races"
        "|more than one race"
    ),
}
_NOT_HISPANIC = re.compile(
    r"\b(?:not|non)[\W_]*(?:of )?hispanic"
    r"(?:[\W_]*(?:or[\W_]+)?latin(?:o\Wa|o or latina|[oax]))?(?: origin)?\b"
)
_RACE_SEPARATOR = re.compile(r"[;,|/+&\n\r\t]|\band\b")
# Older forms had this as a single category, so it is not a list of two races.
_ASIAN_OR_PACIFIC = re.compile(r"asian ?(?:/|and|&) ?pacific islander")
# A code, such as 9, R5 or HSP. X and NB are not codes, but the usual ways to write non-binary.
_CODE = re.compile(r"(?!(?:x|nb)$)(?:.{1,3}|.*[0-9].*)", re.DOTALL)
# Values that are certainly outside EEO-1. Any other may be an unusual spelling of a category.
_PLAINLY_OUTSIDE = re.compile(
    r"(?:some |any |an ?|all )?others?(?: (?:race|ethnicity|ethnic|group|origin|or|sex|gender"
    r"|identity|not|listed|please|specify|describe))*|x|nb|enby|neither|divers|mena"
    r"|.*(?:non ?binary|non ?conforming|gender ?(?:queer|fluid|diverse|expansive|neutral|variant)"
    r"|\b(?:agender|bigender|queer|questioning|intersex|trans|two spirit|third gender|gender x"
    r"|self describ|not listed|something else|none of the|different identity"
    r"|middle east|north africa|arab)).*"
)
_COUNTRY = re.compile(r"\bunited states(?: of america)?$")
# What a form records when nobody answered. For other attributes, some of these are real values.
_UNANSWERED = re.compile(
    r"(?:please )?(?:select|choose|pick|specify|make a selection)"
    r"(?: (?:one|an?|your|option|value|answer|sex|gender|race|ethnicity|or))*"
    r"|(?:(?:information|data|answer|sex|gender|race|ethnicity) )*"
    r"(?:withh[eo]ld|unknown|unavailable|unassigned|undefined|undetermined|redacted|confidential"
    r"|private|not (?:applicable|selected|indicated|collected|entered|asked|assigned|set|supplied"
    r"|captured|completed|obtained))(?: (?:by applicant|sex|gender|race|ethnicity|or))*"
    r"|(?:no|none) (?:selection|selected|data|information|value|entry|reply|given|provided"
    r"|specified)|(?:i )?(?:(?:wish|elect(?:ed)?|opt(?:ed)?) not to .*|do(?: not|n t) know)"
    r"|n a|none|nil|empty|unk|tbd|does not apply"
)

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
        has_answers_as_unknown: Whether the user's options made anybody's sex or race unknown,
            although that person gave an answer such as "Non-binary".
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
        self.has_answers_as_unknown = any(
            self._has_answers_as_unknown(table, column) for column in (self.sex, self.race)
        )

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

    def _has_answers_as_unknown(self, table: Table, column: str) -> bool:
        """Return whether `unknown` or `map` made any answer in this column unknown.

        The table does not keep a value that was renamed during the reading. Such a value is taken
        to occur if anybody has its new name, which may be a blank.
        """
        categories, people = self.categories[column], self._people[column]
        if categories.has_answers_as_unknown:
            return True
        present = {DEFAULT_RULES.fold(value) for value in +categories.unknown}
        if people.total() < int(table.people.sum()):
            present.add("")
        return any(
            DEFAULT_RULES.fold(new) in present and not (may_be_unknown(old) or _is_unanswered(old))
            for old, new in _renamed_when_read(table, column)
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
        meanings = {answer: _is_hispanic(answer, self.ethnicity) for answer in set(answers)}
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


class ColumnCategories:
    """The categories in one column: which values are unknown, and which are the same category.

    A category is identified by its key, which is one of its spellings in the data. For an EEO-1
    category that is the spelling closest to the official name, and otherwise the commonest.

    Args:
        people: The number of people with each value.
        patterns: `SEXES` or `RACES`. It is empty for a separate ethnicity column.
        unknown: The values that the user named as unknown.
        mapped_names: The new names that the user gave with `map`. These are never unsettled merely
            for being unfamiliar.

    Attributes:
        unknown: The number of people with each value that is taken as unknown.
        has_answers_as_unknown: Whether anybody has a value that is unknown only because the user
            named it.
    """

    def __init__(
        self,
        people: Mapping[str, int],
        patterns: Mapping[str, str],
        unknown: Iterable[str],
        mapped_names: Iterable[str],
    ) -> None:
        self._people = people
        self._official_names = list(patterns)
        self._mapped_names = set(map(DEFAULT_RULES.fold, mapped_names))
        named_unknown = set(map(DEFAULT_RULES.fold, unknown))

        official = {value: eeo1_category(value, patterns) for value in people}
        # Any other value of a race column may list several races, from a form with tick boxes.
        self._listed_races: dict[str, list[str | None]] = {}
        if patterns is RACES:
            for value in people:
                if not official[value] and DEFAULT_RULES.fold(value) not in named_unknown:
                    self._listed_races[value] = _listed_races(value)
                    official[value] = _category_of_races(self._listed_races[value])
        # In a column that has only codes for races, NA may stand for Native American.
        na_may_be_race = patterns is RACES and not any(official.values())

        self.unknown = Counter[str]()
        self.has_answers_as_unknown = False
        # Each category's spellings, with its key first. An EEO-1 category is under its official
        # name, and any other under a form that ignores small differences of spelling.
        self._spellings: dict[str, list[str]] = {}
        for value in sorted(people, key=lambda value: (-people[value], value)):
            if DEFAULT_RULES.fold(value) == "na":
                is_unanswered = not na_may_be_race
            else:
                is_unanswered = not official[value] and _is_unanswered(value)
            if is_unanswered or DEFAULT_RULES.fold(value) in named_unknown:
                self.unknown[value] += people[value]
                if people[value] and not is_unanswered:
                    self.has_answers_as_unknown = True
            else:
                category = official[value] or DEFAULT_RULES.lookalike_form(value)
                self._spellings.setdefault(category, []).append(value)
        for name in self._spellings.keys() & self._official_names:
            self._put_key_first(name)
        self._keys = {
            DEFAULT_RULES.fold(value): spellings[0]
            for spellings in self._spellings.values()
            for value in spellings
        }

    def __len__(self) -> int:
        """Return the number of categories that occur."""
        return len(self._spellings)

    def key_of(self, value: str | None) -> str | None:
        """Return the key of a value's category, or None if the value is unknown."""
        return self._keys.get(DEFAULT_RULES.fold(value)) if value else None

    def key_of_official(self, name: str) -> str:
        """Return the key of an EEO-1 category, which is its official name if nobody is in it."""
        return self._spellings.get(name, [name])[0]

    @property
    def ordered_keys(self) -> list[str]:
        """The keys of all the EEO-1 categories in the report's order, and then of the others."""
        return [*map(self.key_of_official, self._official_names), *self.outside_eeo1]

    @property
    def has_eeo1(self) -> bool:
        """Whether any value is an EEO-1 category."""
        return any(name in self._spellings for name in self._official_names)

    @cached_property
    def outside_eeo1(self) -> tuple[str, ...]:
        """The keys of the categories that EEO-1 does not have."""
        keys = [
            spellings[0]
            for name, spellings in self._spellings.items()
            if name not in self._official_names
        ]
        return tuple(sorted(keys, key=natural_order))

    def may_be_reference(self, key: str) -> bool:
        """Return whether a category may be the reference.

        Only an EEO-1 category may (6 RCNY 5-300). In a column that has none, as outside the United
        States, any category may, except one that could mean unknown, such as "NA".
        """
        if self.has_eeo1:
            return key not in self.outside_eeo1
        return not may_be_unknown(key)

    @property
    def never_reference(self) -> list[str]:
        """Every spelling of the categories that may not be the reference."""
        keys = [key for key in self.outside_eeo1 if not self.may_be_reference(key)]
        return [value for key in keys for value in self._values_of(key)]

    @property
    def merged(self) -> dict[str, str]:
        """A mapping from each alternative spelling to its category's key."""
        return {spelling: key for key, *others in self._spellings.values() for spelling in others}

    @property
    def ticked(self) -> tuple[str, ...]:
        """The values that list several races, and were placed by EEO-1's rule for such answers."""
        values = [
            value
            for value, races in self._listed_races.items()
            if len(set(races)) > 1 and _category_of_races(races)
        ]
        return tuple(sorted(values, key=natural_order))

    @property
    def unsettled(self) -> tuple[str, ...]:
        """The keys outside EEO-1 that might stand for an EEO-1 category, or for unknown."""
        if not self.has_eeo1:
            return self.outside_eeo1
        largest = max(self._count(self._spellings.get(name, ())) for name in self._official_names)

        def is_unsettled(key: str) -> bool:
            is_code = bool(_CODE.fullmatch(DEFAULT_RULES.fold(key)))
            includes_eeo1_race = any(self._listed_races.get(key, ()))  # As in "White; Other".
            outnumbers_eeo1 = self._count(self._values_of(key)) > largest
            is_recognised = (
                _PLAINLY_OUTSIDE.fullmatch(_core_words(key))
                or DEFAULT_RULES.fold(key) in self._mapped_names
            )
            return is_code or includes_eeo1_race or outnumbers_eeo1 or not is_recognised

        return tuple(filter(is_unsettled, self.outside_eeo1))

    def majority_matching(self, patterns: Mapping[str, str]) -> list[str]:
        """Return the values that match `patterns`, if they cover most people of known category.

        Otherwise the list is empty. This detects a sex column that holds races, or the reverse.
        """
        known = [value for spellings in self._spellings.values() for value in spellings]
        matching = [value for value in known if eeo1_category(value, patterns)]
        return matching if 2 * self._count(matching) > self._count(known) else []

    def _put_key_first(self, name: str) -> None:
        """Order an EEO-1 category's spellings by how close they are to its official name."""

        def distance(value: str) -> tuple[bool, ...]:
            unqualified = _without_ethnicity_qualifier(value)
            return (
                value in self._listed_races,
                value != name,
                unqualified != name,
                DEFAULT_RULES.fold(unqualified) != DEFAULT_RULES.fold(name),
            )

        spellings = self._spellings[name]
        spellings.sort(key=distance)
        if spellings[0] in self._listed_races:  # "Asian; White" is no name for the whole category.
            spellings.insert(0, name)

    def _values_of(self, key: str) -> list[str]:
        return [value for value in self._people if self.key_of(value) == key]

    def _count(self, values: Iterable[str]) -> int:
        return sum(self._people.get(value, 0) for value in values)


def eeo1_category(value: str, patterns: Mapping[str, str]) -> str | None:
    """Return the official name of the category in `patterns` that a value spells, if any.

    Examples:
        >>> eeo1_category("Caucasian (Not Hispanic or Latino)", RACES)
        'White'
    """
    words = _core_words(value)
    for name, pattern in patterns.items():
        if re.fullmatch(pattern, words):
            return name
    return None


def _is_hispanic(answer: str | None, column: str) -> bool:
    """Return whether the answer to a separate question on ethnicity means Hispanic or Latino.

    An unknown answer gives False, so that the applicant is counted by race alone.

    Raises:
        FairsectError: If the answer means neither yes nor no.
    """
    words = _words(answer or "")
    if not words or _NOT_HISPANIC.fullmatch(words) or words in ("0", "no", "n"):
        return False
    if words in ("1", "yes", "y") or eeo1_category(words, RACES) == HISPANIC:
        return True
    raise FairsectError(
        f"column {quote(column)} holds {quote(answer or '')}, which does not say whether someone "
        f"is {HISPANIC}.",
        f"say which it means, as in {option_with('map', f'{column}:{answer}=No')}, or name it with "
        f"{option_name('unknown')}.",
    )


def _listed_races(value: str) -> list[str | None]:
    """Return the EEO-1 category of each race that a value lists, with None for any outside EEO-1.

    For example, "Asian; Other" gives ["Asian", None].
    """
    text = _NOT_HISPANIC.sub("", DEFAULT_RULES.fold(value))
    if _ASIAN_OR_PACIFIC.fullmatch(text.strip(" (),")):
        return [None]
    # Brackets only explain a race, as in "Asian (Chinese, Indian)", unless they give the ethnicity.
    text = re.sub(r"(?<=\w) *\((?!hispanic|latin)[^()]*\)", " ", text)
    races: list[str | None] = []
    for part in _RACE_SEPARATOR.split(text):
        if not _is_unanswered(part):
            races += _consecutive_races(_core_words(part)) or [None]
    return races


def _consecutive_races(words: str) -> list[str | None]:
    """Split words such as "asian white" into races, taking the longest match first.

    The list is empty unless every word belongs to a race.
    """
    if race := eeo1_category(words, RACES):
        return [race]
    spaces = [match.start() for match in re.finditer(" ", words)]
    for space in reversed(spaces):
        if first := eeo1_category(words[:space], RACES):
            rest = _consecutive_races(words[space + 1 :])
            return [first, *rest] if rest else []
    return []


def _category_of_races(races: Iterable[str | None]) -> str | None:
    """Return the EEO-1 category of someone who ticked these races, or None if there is none.

    Hispanic or Latino takes precedence over any race. Several races are Two or More Races.
    """
    distinct = set(races)
    if HISPANIC in distinct:
        return HISPANIC
    if TWO_OR_MORE in distinct or len(distinct - {None}) > 1:
        return TWO_OR_MORE
    return distinct.pop() if len(distinct) == 1 else None


def _is_unanswered(value: str) -> bool:
    if is_unknown(value) or not _words(value):
        return True
    words = _core_words(value)
    return is_unknown(words) or bool(_UNANSWERED.fullmatch(words))


def _without_ethnicity_qualifier(value: str) -> str:
    """Return "White" for "White (Not Hispanic or Latino)"."""
    return re.sub(r"(?i)(?<=\S) *\((?:not|non)\W?hispanic[^()]*\)", "", value)


def _core_words(value: str) -> str:
    """Return a value's words, without "not Hispanic or Latino" or a final "United States"."""
    return _words(_COUNTRY.sub("", _NOT_HISPANIC.sub("", _words(value))))


def _words(value: str) -> str:
    """Return a value in lower case, with single spaces in place of punctuation."""
    return " ".join(re.findall(r"[^\W_]+", DEFAULT_RULES.fold(value)))


def _renamed_when_read(table: Table, column: str) -> Iterator[tuple[str, str]]:
    """Yield the old and new name of each renaming that the table records. A blank is ""."""
    options, attributes = table.intake.options, table.design.attributes
    for text in as_tuple(options.get("map")):
        column_and_old, new = split_renaming(text)
        parts = split_at_attribute(column_and_old, ":", attributes)
        if parts and parts[0] == column:
            yield parts[1], new
    for text in as_tuple(options.get("unknown")):  # Only a saved table has this option.
        rename = parse_unknown(text, attributes)
        if rename.attribute in (column, None):
            yield rename.old, ""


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

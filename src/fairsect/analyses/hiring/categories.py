"""Values of sex, race and ethnicity, as the categories of the EEO-1 report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.levels import is_unknown, may_be_unknown
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import (
    as_tuple,
    fold,
    listing,
    lookalike_form,
    natural_order,
    quote,
    split_renaming,
)
from fairsect.analyses.hiring.assessments import AssessmentCounts, Mask
from fairsect.analyses.hiring.results import CategoryValues
from fairsect.table.sums import Table

# MERGED from auditing.hiring.eeo_categories:
# Values of sex, race and ethnicity, as the categories of the EEO-1 report.


HISPANIC, TWO_OR_MORE = "Hispanic or Latino", "Two or More Races"
_LATINO = r"latin(?:[oaxe]|o a|o or latina)"
# Each category's usual spellings, once they are down to words in lower case.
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
_BETWEEN_TICKS = re.compile(r"[;,|/+&\n\r\t]|\band\b")
# One category on older forms, and not two ticks.
_ASIAN_OR_PACIFIC = re.compile(r"asian ?(?:/|and|&) ?pacific islander")
# Such as 9, R5 or HSP. X and NB are the usual ways to write non-binary.
_CODE = re.compile(r"(?!(?:x|nb)$)(?:.{1,3}|.*[0-9].*)", re.DOTALL)
# Words that put a value outside EEO-1. Any other may be a category's in an unusual spelling.
_PLAINLY_OUTSIDE = re.compile(
    r"(?:some |any |an ?|all )?others?(?: (?:race|ethnicity|ethnic|group|origin|or|sex|gender"
    r"|identity|not|listed|please|specify|describe))*|x|nb|enby|neither|divers|mena"
    r"|.*(?:non ?binary|non ?conforming|gender ?(?:queer|fluid|diverse|expansive|neutral|variant)"
    r"|\b(?:agender|bigender|queer|questioning|intersex|trans|two spirit|third gender|gender x"
    r"|self describ|not listed|something else|none of the|different identity"
    r"|middle east|north africa|arab)).*"
)
_COUNTRY = re.compile(r"\bunited states(?: of america)?$")
# What a form leaves where nobody answered. In another attribute some could be real values.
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


def eeo_category(value: str, categories: Mapping[str, str]) -> str | None:
    words = _bare(value)
    return next((name for name, forms in categories.items() if re.fullmatch(forms, words)), None)


def _without_qualifier(value: str) -> str:
    """As in "White" for "White (Not Hispanic or Latino)"."""
    return re.sub(r"(?i)(?<=\S) *\((?:not|non)\W?hispanic[^()]*\)", "", value)


def ticked_races(value: str) -> list[str | None]:
    """The category of each box that one cell lists, or None for one that EEO-1 does not have."""
    text = _NOT_HISPANIC.sub("", fold(value))
    if _ASIAN_OR_PACIFIC.fullmatch(text.strip(" (),")):
        return [None]
    # Brackets explain a box, as in "Asian (Chinese, Indian)", unless they give the ethnicity.
    text = re.sub(r"(?<=\w) *\((?!hispanic|latin)[^()]*\)", " ", text)
    ticks = (_bare(part) for part in _BETWEEN_TICKS.split(text) if not _is_unanswered(part))
    return [race for tick in ticks for race in _races_in_a_row(tick) or [None]]


def _races_in_a_row(words: str) -> list[str | None]:
    """The races of "asian white", whatever stood between them. It is empty if any word is left."""
    if race := eeo_category(words, RACES):
        return [race]
    for space in reversed([found.start() for found in re.finditer(" ", words)]):
        if first := eeo_category(words[:space], RACES):
            rest = _races_in_a_row(words[space + 1 :])
            return [first, *rest] if rest else []
    return []


def _category_of_ticks(ticks: Iterable[str | None]) -> str | None:
    """As EEO-1 has it: Hispanic or Latino comes before any race, and several races are one."""
    distinct = set(ticks)
    if HISPANIC in distinct:
        return HISPANIC
    if TWO_OR_MORE in distinct or len(distinct - {None}) > 1:
        return TWO_OR_MORE
    return distinct.pop() if len(distinct) == 1 else None


class Spellings:
    """One column's values: which are unknown, and which are one category."""

    def __init__(
        self,
        people: Mapping[str, int],
        categories: Mapping[str, str],
        unknown: Iterable[str],
        new_names: Iterable[str],
    ) -> None:
        named = set(map(fold, unknown))
        self._new_names = set(map(fold, new_names))
        self.unknown = Counter[str]()
        self._people, self._official = people, list(categories)
        official = {value: eeo_category(value, categories) for value in people}
        self._ticks = {
            value: ticked_races(value)
            for value in people
            if categories is RACES and not official[value] and fold(value) not in named
        }
        official |= {value: _category_of_ticks(ticks) for value, ticks in self._ticks.items()}
        # Among codes for races, NA may be Native American.
        if categories is not RACES or any(official.values()):
            named.add("na")
        # Each category's spellings. The first is its key: EEO-1's, or else the commonest.
        self._spellings: dict[str, list[str]] = {}
        for value in sorted(people, key=lambda value: (-people[value], value)):
            is_code_for_a_race = fold(value) == "na" and "na" not in named
            is_unanswered = _is_unanswered(value) and not (official[value] or is_code_for_a_race)
            if fold(value) in named or is_unanswered:
                self.unknown[value] += people[value]
            else:
                self._spellings.setdefault(official[value] or lookalike_form(value), []).append(
                    value
                )
        for name in self._spellings.keys() & self._official:
            spellings = self._spellings[name]
            spellings.sort(key=lambda value: (value in self._ticks, *_unlike(name, value)))
            if spellings[0] in self._ticks:  # One list of ticks does not name the category.
                spellings.insert(0, name)
        self._shown = {fold(value): own[0] for own in self._spellings.values() for value in own}

    def mostly_of(self, categories: Mapping[str, str]) -> list[str]:
        """The values that are among those `categories`, if most of the known people have one."""
        known = [value for own in self._spellings.values() for value in own]
        found = [value for value in known if eeo_category(value, categories)]
        return found if 2 * self._count(found) > self._count(known) else []

    def __len__(self) -> int:
        return len(self._spellings)

    def category(self, value: str | None) -> str | None:
        return value and self._shown.get(fold(value))

    def shown_as(self, official: str) -> str:
        return self._spellings.get(official, [official])[0]

    def spellings_of(self, category: str) -> list[str]:
        return [value for value in self._people if self.category(value) == category]

    def may_be_reference(self, category: str) -> bool:
        """Only EEO-1's may (6 RCNY 5-300). Where there are none, any but NA may."""
        return category not in self.outside if self.has_eeo1 else not may_be_unknown(category)

    @property
    def barred(self) -> list[str]:
        """Every spelling of the categories that may not be the reference."""
        categories = (value for value in self.outside if not self.may_be_reference(value))
        return [value for category in categories for value in self.spellings_of(category)]

    @property
    def has_eeo1(self) -> bool:
        return any(name in self._spellings for name in self._official)

    @property
    def ticked(self) -> tuple[str, ...]:
        """The values that list several boxes, and were placed by EEO-1's rule for them."""
        several = (value for value, ticks in self._ticks.items() if len(set(ticks)) > 1)
        placed = (value for value in several if _category_of_ticks(self._ticks[value]))
        return tuple(sorted(placed, key=natural_order))

    @property
    def unsettled(self) -> tuple[str, ...]:
        """The values outside EEO-1 that may stand for its categories, or for an unknown one.

        They are codes, a race that is ticked with something else, any value that is commoner than
        every EEO-1 category, and any that is neither plainly outside EEO-1 nor named by the user.
        """
        largest = max(
            (self._count(self._spellings.get(name, ())) for name in self._official), default=0
        )
        return tuple(
            value
            for value in self.outside
            if not self.has_eeo1
            or _CODE.fullmatch(fold(value))
            or any(self._ticks.get(value, ()))
            or self._count(self.spellings_of(value)) > largest
            or not (_PLAINLY_OUTSIDE.fullmatch(_bare(value)) or fold(value) in self._new_names)
        )

    def _count(self, values: Iterable[str]) -> int:
        return sum(self._people.get(value, 0) for value in values)

    @property
    def merged(self) -> dict[str, str]:
        """Each other spelling, and the one that is shown for it."""
        return {other: first for first, *others in self._spellings.values() for other in others}

    @cached_property
    def outside(self) -> tuple[str, ...]:
        """The categories that EEO-1 does not have."""
        others = (own[0] for name, own in self._spellings.items() if name not in self._official)
        return tuple(sorted(others, key=natural_order))

    @property
    def in_order(self) -> list[str]:
        """As in the EEO-1 report, and then the others."""
        return [*map(self.shown_as, self._official), *self.outside]


def is_hispanic(value: str | None, column: str) -> bool:
    """The answer to a separate question on ethnicity. One that is unknown leaves the race."""
    words = _words(value or "")
    if not words or _NOT_HISPANIC.fullmatch(words) or words in ("0", "no", "n"):
        return False
    if words in ("1", "yes", "y") or eeo_category(words, RACES) == HISPANIC:
        return True
    raise FairsectError(
        f"column {quote(column)} holds {quote(value or '')}, which does not say whether someone is "
        f"{HISPANIC}.",
        f"say which it means, as in {option_with('map', f'{column}:{value}=No')}, or name it with "
        f"{option_name('unknown')}.",
    )


def _is_unanswered(value: str) -> bool:
    words = _bare(value)
    if is_unknown(value) or not _words(value):
        return True
    return is_unknown(words) or bool(_UNANSWERED.fullmatch(words))


def _unlike(official: str, value: str) -> tuple[bool, ...]:
    """A sort key: the very name, then with its qualifier, then in another letter case."""
    short = _without_qualifier(value)
    return value != official, short != official, fold(short) != fold(official)


def _bare(value: str) -> str:
    return _words(_COUNTRY.sub("", _NOT_HISPANIC.sub("", _words(value))))


def _words(value: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(value)))


# MERGED from auditing.hiring.category_grid:
# A table's subgroups on the grid of jobs, sexes and races, and the rule's three views of it.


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

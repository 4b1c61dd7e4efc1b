"""Values of sex, race and ethnicity, as the categories of the EEO-1 report."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.subgroups import is_unknown, may_be_unknown
from fairsect._core.text import fold, loosely, natural_order, quote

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
                self._spellings.setdefault(official[value] or loosely(value), []).append(value)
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

"""The kinds of value that options take. `validation` says how each is checked."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, Union

from fairsect._core.dates import Cut

if TYPE_CHECKING:
    from fairsect.meta import MetaMetric

Accepted = TypeVar("Accepted")
Validated = TypeVar("Validated")

_Texts = str | Iterable[str] | None
_Metric = str | Callable[..., float] | Mapping[str, Callable[..., float]]
_Meta = Union[str, "MetaMetric"]


class Kind(Generic[Accepted, Validated]):
    """What a caller may give, and what the program then reads.

    Type checkers take it for a descriptor, which is how one annotation gives them both types.
    """

    # What the command line parses. An option that it parses as a list may be repeated.
    parsed: ClassVar[Any] = str
    metavar: ClassVar[str | None] = None

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Validated: ...
        def __set__(self, instance: object, value: Accepted) -> None: ...


class Switch(Kind[bool | None, bool]):
    parsed = bool


class Whole(Kind[Accepted, Accepted]):
    parsed, metavar = int, "N"


class Choice(Kind[Accepted, Accepted]):
    """One of the words of a `Literal`."""


class Unchecked(Kind[Accepted, Accepted]):
    """Checked where it is used, which knows more about it."""


class Limit(Kind[float | None, float | None]):
    parsed, metavar = float, "LIMIT"


class Level(Kind[float, float]):
    parsed, metavar = float, "C"


class Destination(Kind[str | PathLike[str] | None, str | PathLike[str] | None]):
    metavar = "PATH"


class Numbers(Kind[float | Iterable[float] | None, tuple[float, ...]]):
    parsed = list[float]


class Shares(Kind[float | Iterable[float] | None, tuple[float, ...]]):
    parsed, metavar = list[float], "SHARE"


class OneName(Kind[str | None, str | None]):
    metavar = "COL"


class Phrase(Kind[str | None, str | None]):
    metavar = "TEXT"


class Day(Kind[str | date | None, str | None]):
    metavar = "DATE"


class ColumnNames(Kind[_Texts, tuple[str, ...]]):
    parsed, metavar = list[str], "COL"


class OrderedColumnNames(Kind[_Texts, tuple[str, ...]]):
    parsed, metavar = list[str], "COL"


class HeaderNames(Kind[_Texts, tuple[str, ...]]):
    metavar = "A,B,C"


class PositiveValues(Kind[object, tuple[str, ...]]):
    parsed, metavar = list[str], "VALUE"


class AttributeValues(Kind[object, tuple[str, ...]]):
    parsed, metavar = list[str], "[COL=]VALUE"


class NewNames(Kind[Mapping[str, Mapping[Any, object]] | _Texts, tuple[str, ...]]):
    parsed, metavar = list[str], "COL:OLD=NEW"


class ValuesOrBlank(Kind[object, tuple[str, ...]]):
    parsed, metavar = list[str], "VALUE"


class Conditions(Kind[_Texts, tuple[str, ...]]):
    parsed, metavar = list[str], "TEST"


class EdgesByColumn(Kind[Mapping[str, Iterable[float] | str] | _Texts, Mapping[str, Cut]]):
    parsed, metavar = list[str], "COL=E1,E2"


class ValueByColumn(Kind[Mapping[str, object] | _Texts, Mapping[str, object]]):
    parsed, metavar = list[str], "COL=VALUE"


class MetricNames(Kind[_Metric | Iterable[_Metric] | None, tuple[_Metric, ...]]):
    parsed, metavar = list[str], "NAME"


class MetaNames(Kind[_Meta | Iterable[_Meta] | None, tuple[_Meta, ...]]):
    parsed, metavar = list[str], "NAME"

"""The kinds of value that options take, and the record that describes one option.

An option is annotated with its kind, as in `sensitive: ColumnNames`. The kind says which types a
caller may pass, which type the program then reads, and how the command line parses the value.
`validation` has the check and the conversion for each kind.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from os import PathLike
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

# Both modules load NumPy, which `--help` avoids.
if TYPE_CHECKING:
    from fairsect._core.text import Cut
    from fairsect.meta import MetaMetric

Accepted = TypeVar("Accepted")
Validated = TypeVar("Validated")

# Whether a table of sums records an option, and whether tables must agree on it to be added.
InTable = Literal["no", "recorded", "must agree"]

_Texts = str | Iterable[str] | None
_Metric = str | Callable[..., float] | Mapping[str, Callable[..., float]]
_Meta = Union[str, "MetaMetric"]


class Kind(Generic[Accepted, Validated]):
    """A kind of option: a caller passes the type `Accepted`, and the program reads `Validated`.

    Kinds are never instantiated. To a type checker, a kind is a descriptor, which lets one
    annotation give a field one type in the constructor and another type when it is read.
    """

    # The type that the command line parses. A flag that is parsed as a list may be repeated.
    parsed: ClassVar[Any] = str
    # The placeholder for the value in `--help`.
    metavar: ClassVar[str | None] = None

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Validated: ...
        def __set__(self, instance: object, value: Accepted) -> None: ...


@dataclass(frozen=True)
class Option:
    """The declaration of one option. `fairsect.options.mechanism.option` describes the fields.

    `name` is the name that callers use. `attribute` and `annotation` are the name and the kind of
    the dataclass field, and are filled in when the field's class is created.
    """

    help: str
    default: Any
    name: str
    kw_only: bool
    metavar: str | None
    group: str | None
    in_python: str
    on_command_line: str
    in_table: InTable
    least: int
    attribute: str = ""
    annotation: Any = None

    @property
    def kind(self) -> type[Kind[Any, Any]]:
        """The option's kind without type arguments, such as `Whole` for `Whole[int]`."""
        kind: type[Kind[Any, Any]] = get_origin(self.annotation) or self.annotation
        return kind

    @property
    def accepts(self) -> Any:
        """The type that a caller may pass."""
        # The type argument is either in the annotation, as in `Whole[int]`, or in the kind's base.
        arguments = get_args(self.annotation) or get_args(self.annotation.__orig_bases__[0])
        return arguments[0]

    @property
    def choices(self) -> tuple[str, ...]:
        """The words that an option of the kind `Choice` accepts."""
        literal = self.accepts
        if self.default is None:
            literal = get_args(literal)[0]  # The type is `Literal[...] | None`.
        return get_args(literal)


class Switch(Kind[bool | None, bool]):
    """True or false. On the command line, it is a flag without a value."""

    parsed = bool


class Whole(Kind[Accepted, Accepted]):
    """An integer that is at least the option's `least`."""

    parsed = int
    metavar = "N"


class Choice(Kind[Accepted, Accepted]):
    """One of the words in a `Literal`."""


class Unchecked(Kind[Accepted, Accepted]):
    """A value that is passed on unchanged, to be validated by the code that uses it."""


class Limit(Kind[float | None, float | None]):
    """The numeric limit of a policy's rule, which the rule validates."""

    parsed = float
    metavar = "LIMIT"


class Level(Kind[float, float]):
    """A confidence level, from 0.5 to 0.999."""

    parsed = float
    metavar = "C"


class Destination(Kind[str | PathLike[str] | None, str | PathLike[str] | None]):
    """The path of a file to write."""

    metavar = "PATH"


class Numbers(Kind[float | Iterable[float] | None, tuple[float, ...]]):
    """One or more finite numbers."""

    parsed = list[float]


class Shares(Kind[float | Iterable[float] | None, tuple[float, ...]]):
    """One or more proportions, strictly between 0 and 1."""

    parsed = list[float]
    metavar = "SHARE"


class OneName(Kind[str | None, str | None]):
    """The name of a single column or sheet."""

    metavar = "COL"


class Phrase(Kind[str | None, str | None]):
    """Free text for a report. Runs of white space become single spaces."""

    metavar = "TEXT"


class Day(Kind[str | date | None, str | None]):
    """A date, which is read as text such as 2026-03-01."""

    metavar = "DATE"


class ColumnNames(Kind[_Texts, tuple[str, ...]]):
    """The names of one or more columns."""

    parsed = list[str]
    metavar = "COL"


class OrderedColumnNames(Kind[_Texts, tuple[str, ...]]):
    """The names of columns whose order matters, so that a set is refused."""

    parsed = list[str]
    metavar = "COL"


class HeaderNames(Kind[_Texts, tuple[str, ...]]):
    """The names of all of a file's columns, as a list or separated by commas."""

    metavar = "A,B,C"


class PositiveValues(Kind[object, tuple[str, ...]]):
    """One or more values of a column, none of which may be blank."""

    parsed = list[str]
    metavar = "VALUE"


class AttributeValues(Kind[object, tuple[str, ...]]):
    """Values of attributes, each as `VALUE` or `COL=VALUE`, or a dict from columns to values."""

    parsed = list[str]
    metavar = "[COL=]VALUE"


class NewNames(Kind[Mapping[str, Mapping[Any, object]] | _Texts, tuple[str, ...]]):
    """Renamings of values, each as `COL:OLD=NEW`, or as a dict `{column: {old: new}}`."""

    parsed = list[str]
    metavar = "COL:OLD=NEW"


class ValuesOrBlank(Kind[object, tuple[str, ...]]):
    """One or more values of a column. An empty string stands for a blank."""

    parsed = list[str]
    metavar = "VALUE"


class Conditions(Kind[_Texts, tuple[str, ...]]):
    """Conditions that rows must meet, such as `age>=18`."""

    parsed = list[str]
    metavar = "TEST"


class EdgesByColumn(Kind[Mapping[str, Iterable[float] | str] | _Texts, Mapping[str, "Cut"]]):
    """For each column to bin, its rising edges or a period such as `month`."""

    parsed = list[str]
    metavar = "COL=E1,E2"


class ValueByColumn(Kind[Mapping[str, object] | _Texts, Mapping[str, object]]):
    """One value for each of some columns, as `COL=VALUE` or as a dict."""

    parsed = list[str]
    metavar = "COL=VALUE"


class MetricNames(Kind[_Metric | Iterable[_Metric] | None, tuple[_Metric, ...]]):
    """Base metrics, as names, functions or dicts of functions."""

    parsed = list[str]
    metavar = "NAME"


class MetaNames(Kind[_Meta | Iterable[_Meta] | None, tuple[_Meta, ...]]):
    """Meta-metrics, as names or as objects of `fairsect.meta`."""

    parsed = list[str]
    metavar = "NAME"

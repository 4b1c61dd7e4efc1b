"""Each kind's schema, and errors in the caller's own words.

The schemas are those of pydantic's core, which is much quicker to load than its models.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from fairsect._core.dates import PERIODS, Cut, Period
from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import (
    as_ordered_tuple,
    as_text,
    as_tuple,
    listing,
    parse_assignments,
    quote,
    snap_to_decimal,
    split_renaming,
)
from fairsect.options import kinds
from fairsect.options.mechanism import Option

# The kinds that take one value or a list of them, and have no meaning for a mapping.
_LISTS = (
    *(kinds.ColumnNames, kinds.OneName, kinds.Numbers, kinds.Shares),
    *(kinds.PositiveValues, kinds.ValuesOrBlank, kinds.MetaNames),
)


def validated(option: Option, value: Any) -> Any:
    """The value in the form that the program reads, or a `FairsectError`."""
    name = option_name(option.name)
    if option.kind in _LISTS:
        _check_no_mapping(value, name)
    match option.kind:
        case kinds.Switch:
            # Not a lax boolean, which would take words such as "off".
            hint = "give true or false, without quotes."
            return bool(_checked(value, _one_of(None, True, False, 0, 1), name, hint))
        case kinds.Whole if value is not None or option.default is not None:
            hint = f"give a whole number, {option.least} or more."
            return _checked(value, _whole_from(option.least), name, hint)
        case kinds.Choice if value is not None or option.default is not None:
            words = option.choices
            return _checked(value, _one_of(*words), name, f"choose from {listing(words)}.")
        case kinds.Level:
            return _checked(value, _LEVEL, name, "give a share from 0.5 to 0.999, such as 0.99.")
        case kinds.Numbers:
            return _numbers(value, name)
        case kinds.Shares:
            hint = "give a share between 0 and 1, such as 0.3 for the top 30%."
            shares = (_checked(each, _SHARE, name, hint) for each in as_tuple(value))
            return tuple(dict.fromkeys(map(snap_to_decimal, shares)))
        case kinds.ColumnNames:
            return _names(value)
        case kinds.OrderedColumnNames:
            return _names(as_ordered_tuple(value, name))
        case kinds.OneName:
            first, *others = _names(value) or [None]
            if others:
                raise FairsectError(f"{name} takes one column.", "give one column's name.")
            return first
        case kinds.Phrase if value is not None:
            return " ".join(_checked(value, _TEXT, name, "give it as text.").split()) or None
        case kinds.Day if value is not None:
            return str(_checked(str(value), _DAY, name, "give a date, as in 2026-03-01."))
        case kinds.ValuesOrBlank:
            return tuple(as_text(each) or "" for each in as_tuple(value))
        case kinds.HeaderNames:
            names = [*map(str, as_ordered_tuple(value, name))]
            return tuple(map(str.strip, names[0].split(",") if len(names) == 1 else names))
        case kinds.PositiveValues:
            texts = [as_text(each) or "" for each in as_tuple(value)]
            if not all(texts):
                raise FairsectError(
                    "a positive value is empty.", "name a value that the column holds."
                )
            return tuple(sorted(texts))
        case kinds.AttributeValues:
            return tuple(sorted(set(_attribute_values(value))))
        case kinds.NewNames:
            return tuple(sorted(set(_new_names(value, name))))
        case kinds.Conditions if isinstance(value, Mapping) or hasattr(value, "dtype"):
            # A mapping or a mask would be taken apart into something that the user never wrote.
            return (value,)
        case kinds.Conditions | kinds.MetricNames | kinds.MetaNames:
            return as_tuple(value)
        case kinds.EdgesByColumn:
            by_column = parse_assignments(value, option.name, "age=25,45")
            return {column: _edges(each, column, option.name) for column, each in by_column.items()}
        case kinds.ValueByColumn:
            return parse_assignments(value, option.name, "sex=Male")
    return value


def _check_no_mapping(value: object, name: str) -> None:
    if any(isinstance(item, Mapping) for item in as_tuple(value)):
        raise FairsectError(f"{name} cannot take a dict.", "give one value, or a list of them.")


@cache
def _one_of(*values: object) -> SchemaValidator:
    return SchemaValidator(schema.literal_schema(list(values)))


@cache
def _whole_from(least: int) -> SchemaValidator:
    return SchemaValidator(schema.int_schema(strict=True, ge=least))


# A test that rests on 1,000 draws has no p-value below 0.001.
_LEVEL = SchemaValidator(schema.float_schema(strict=True, ge=0.5, le=0.999))
_SHARE = SchemaValidator(schema.float_schema(strict=True, gt=0, lt=1))
_DAY = SchemaValidator(
    schema.chain_schema([schema.str_schema(pattern="^[0-9]{4}-"), schema.date_schema()])
)
_TEXT = SchemaValidator(schema.is_instance_schema(str))
_FINITE = SchemaValidator(schema.float_schema(allow_inf_nan=False))


def _checked(value: Any, validator: SchemaValidator, name: str, hint: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    try:
        return validator.validate_python(value)
    except ValidationError:
        raise FairsectError(f"{name} cannot be {value!r}.", hint) from None


def _numbers(values: Any, name: str) -> tuple[float, ...]:
    numbers = (_checked(each, _FINITE, name, "give a finite number.") for each in as_tuple(values))
    return tuple(dict.fromkeys(numbers))


def _names(names: Any) -> tuple[str, ...]:
    given = as_tuple(names)
    if any(not isinstance(name, str | int) for name in given) or hasattr(names, "iloc"):
        raise FairsectError(
            "columns are given by name, not by their values.",
            "pass the arrays in a dict: audit({'sex': a, 'y': y}, sensitive='sex', label='y').",
        )
    return tuple(dict.fromkeys(map(str, given)))


def _attribute_values(given: Any) -> Iterator[str]:
    """As on the command line, where `{"sex": [3, 9]}` is `sex=3` and `sex=9`."""
    for item in as_tuple(given):
        if isinstance(item, Mapping):
            for column, values in item.items():
                yield from (f"{column}={value}" for value in _attribute_values(values))
        elif text := as_text(item):
            yield text


def _new_names(given: Any, name: str) -> Iterator[str]:
    """As on the command line, where `{"sex": {1: "Male"}}` is `sex:1=Male`."""
    if not isinstance(given, Mapping):
        for text in map(str, as_tuple(given)):
            yield "=".join(split_renaming(text))
        return
    for column, names in given.items():
        if not hasattr(names, "items"):
            raise FairsectError(
                f"{name} cannot take {names!r} for {quote(str(column))}.",
                "give each column's values and their new names, as in {'sex': {'1': 'Male'}}.",
            )
        for old, new in ((as_text(old) or "", as_text(new) or "") for old, new in names.items()):
            text = f"{column}:{old}={new}"
            if split_renaming(text)[1] != new:
                raise FairsectError(
                    f"{name} cannot rename {quote(old)} to {quote(new)}.",
                    "choose a new name without an equals sign.",
                )
            yield text


def _edges(edges: Any, column: str, option: str) -> Cut:
    name = option_name(option)
    if isinstance(edges, str) and (word := edges.strip().lower()).isalpha():
        hint = f"give edges, as in {option_with(option, 'age=25,45')}, or {listing(PERIODS)}."
        period: Period = _checked(word, _one_of(*PERIODS), f"{name} for {quote(column)}", hint)
        return period
    numbers = _numbers(edges.split(",") if isinstance(edges, str) else edges, f"an edge of {name}")
    if not numbers or any(low >= high for low, high in pairwise(numbers)):
        raise FairsectError(
            f"the edges of {name} for {quote(column)} do not rise.",
            f"list them from low to high, as in {option_with(option, 'age=25,45')}.",
        )
    return numbers

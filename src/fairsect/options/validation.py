"""The check and the conversion of an option's value, for every kind in `kinds`.

`validated` accepts the forms that Python callers, the command line and policies use, and converts
them to one form. For example, `{"sex": [3, 9]}` and `["sex=3", "sex=9"]` give the same tuple. An
error names the option as the caller wrote it: `min_size` in Python, and `--min-size` in a shell.

Single values are checked with pydantic-core, which loads much faster than pydantic's models.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import (
    PERIODS,
    Cut,
    Period,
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
from fairsect.options.kinds import Option

# These kinds take one value or a list. They refuse a dict, which would be read as just its keys.
_KINDS_WITHOUT_DICTS = (
    kinds.ColumnNames,
    kinds.OneName,
    kinds.Numbers,
    kinds.Shares,
    kinds.PositiveValues,
    kinds.ValuesOrBlank,
    kinds.MetaNames,
)

# A test with 1,000 simulated draws cannot resolve p-values below 0.001, so the level stops there.
_CONFIDENCE_LEVEL = SchemaValidator(schema.float_schema(strict=True, ge=0.5, le=0.999))
_SHARE = SchemaValidator(schema.float_schema(strict=True, gt=0, lt=1))
_FINITE_NUMBER = SchemaValidator(schema.float_schema(allow_inf_nan=False))
_TEXT = SchemaValidator(schema.is_instance_schema(str))
# The pattern keeps a plain number from being read as a timestamp.
_DATE = SchemaValidator(
    schema.chain_schema([schema.str_schema(pattern="^[0-9]{4}-"), schema.date_schema()])
)


def validated(option: Option, value: Any) -> Any:
    """Return an option's value in the form that the program reads, or raise a `FairsectError`."""
    name = option_name(option.name)
    if option.kind in _KINDS_WITHOUT_DICTS:
        _refuse_dicts(value, name)
    # None means "not given" only for an option whose default is None.
    is_unset = value is None and option.default is None
    match option.kind:
        case kinds.Switch:
            return checked_switch(value, name)
        case kinds.Whole if not is_unset:
            hint = f"give a whole number, {option.least} or more."
            return _checked(value, _integer_at_least(option.least), name, hint)
        case kinds.Choice if not is_unset:
            hint = f"choose from {listing(option.choices)}."
            return _checked(value, _one_of(*option.choices), name, hint)
        case kinds.Level:
            hint = "give a level from 0.5 to 0.999, such as 0.99."
            return _checked(value, _CONFIDENCE_LEVEL, name, hint)
        case kinds.Numbers:
            return _finite_numbers(value, name)
        case kinds.Shares:
            return _shares(value, name)
        case kinds.ColumnNames:
            return _column_names(value)
        case kinds.OrderedColumnNames:
            return _column_names(as_ordered_tuple(value, name))
        case kinds.OneName:
            return _one_name(value, name)
        case kinds.HeaderNames:
            return _header_names(value, name)
        case kinds.Phrase if value is not None:
            words = _checked(value, _TEXT, name, "give it as text.").split()
            return " ".join(words) or None
        case kinds.Day if value is not None:
            return str(_checked(str(value), _DATE, name, "give a date, as in 2026-03-01."))
        case kinds.ValuesOrBlank:
            return _as_texts(value)
        case kinds.PositiveValues:
            return _positive_values(value)
        case kinds.AttributeValues:
            return tuple(sorted(set(_attribute_values(value))))
        case kinds.NewNames:
            return tuple(sorted(set(_renamings(value, name))))
        case kinds.Conditions if isinstance(value, Mapping) or hasattr(value, "dtype"):
            # Keep a dict or a boolean mask whole, so that it is refused as what the user passed.
            return (value,)
        case kinds.Conditions | kinds.MetricNames | kinds.MetaNames:
            return as_tuple(value)
        case kinds.EdgesByColumn:
            return {
                column: _edges_or_period(edges, column, option.name)
                for column, edges in parse_assignments(value, option.name, "age=25,45").items()
            }
        case kinds.ValueByColumn:
            return parse_assignments(value, option.name, "sex=Male")
    return value


def checked_switch(value: Any, name: str) -> bool:
    """Return a switch as a bool. Text such as "false", which Python counts as true, is refused."""
    # Pydantic's boolean schema would also accept words such as "off".
    hint = "give true or false, without quotes."
    return bool(_checked(value, _one_of(None, True, False, 0, 1), name, hint))


def _checked(value: Any, validator: SchemaValidator, name: str, hint: str) -> Any:
    """Return a single value after validation. A NumPy scalar counts as its Python equivalent."""
    if isinstance(value, np.generic):
        value = value.item()
    try:
        return validator.validate_python(value)
    except ValidationError:
        raise FairsectError(f"{name} cannot be {value!r}.", hint) from None


@cache
def _one_of(*values: object) -> SchemaValidator:
    return SchemaValidator(schema.literal_schema(list(values)))


@cache
def _integer_at_least(minimum: int) -> SchemaValidator:
    return SchemaValidator(schema.int_schema(strict=True, ge=minimum))


def _refuse_dicts(value: object, name: str) -> None:
    if any(isinstance(item, Mapping) for item in as_tuple(value)):
        raise FairsectError(f"{name} cannot take a dict.", "give one value, or a list of them.")


def _finite_numbers(values: Any, name: str) -> tuple[float, ...]:
    """Return the distinct numbers, in the order given."""
    hint = "give a finite number."
    numbers = [_checked(value, _FINITE_NUMBER, name, hint) for value in as_tuple(values)]
    return tuple(dict.fromkeys(numbers))


def _shares(values: Any, name: str) -> tuple[float, ...]:
    """Return the distinct shares in the order given, each as the short decimal that was meant."""
    hint = "give a share between 0 and 1, such as 0.3 for the top 30%."
    shares = [snap_to_decimal(_checked(value, _SHARE, name, hint)) for value in as_tuple(values)]
    return tuple(dict.fromkeys(shares))


def _column_names(value: Any) -> tuple[str, ...]:
    """Return the distinct names in the order given. Refuse a column's data in place of its name."""
    names = as_tuple(value)
    is_pandas_object = hasattr(value, "iloc")
    if is_pandas_object or any(not isinstance(name, str | int) for name in names):
        raise FairsectError(
            "columns are given by name, not by their values.",
            "pass the arrays in a dict: audit({'sex': a, 'y': y}, sensitive='sex', label='y').",
        )
    return tuple(dict.fromkeys(str(name) for name in names))


def _one_name(value: Any, name: str) -> str | None:
    names = _column_names(value)
    if len(names) > 1:
        raise FairsectError(f"{name} takes one column.", "give one column's name.")
    return names[0] if names else None


def _header_names(value: Any, name: str) -> tuple[str, ...]:
    """Return the names in a list, or in one string with commas between them."""
    names = [str(item) for item in as_ordered_tuple(value, name)]
    if len(names) == 1:
        names = names[0].split(",")
    return tuple(item.strip() for item in names)


def _as_texts(values: Any) -> tuple[str, ...]:
    """Return the values as text, with an empty string for a missing value."""
    return tuple(as_text(value) or "" for value in as_tuple(values))


def _positive_values(values: Any) -> tuple[str, ...]:
    texts = _as_texts(values)
    if not all(texts):
        raise FairsectError("a positive value is empty.", "name a value that the column holds.")
    return tuple(sorted(texts))


def _attribute_values(value: Any) -> Iterator[str]:
    """Yield values in the command line's form: `{"sex": [3, 9]}` gives `sex=3` and `sex=9`."""
    for item in as_tuple(value):
        if isinstance(item, Mapping):
            for column, values in item.items():
                for text in _attribute_values(values):
                    yield f"{column}={text}"
        elif plain_text := as_text(item):
            yield plain_text


def _renamings(value: Any, name: str) -> Iterator[str]:
    """Yield renamings in the command line's form: `{"sex": {1: "Male"}}` gives `sex:1=Male`."""
    if not isinstance(value, Mapping):
        for item in as_tuple(value):
            yield "=".join(split_renaming(str(item)))
        return
    for column, new_names in value.items():
        if not hasattr(new_names, "items"):
            raise FairsectError(
                f"{name} cannot take {new_names!r} for {quote(str(column))}.",
                "give each column's values and their new names, as in {'sex': {'1': 'Male'}}.",
            )
        for old_value, new_value in new_names.items():
            old, new = as_text(old_value) or "", as_text(new_value) or ""
            renaming = f"{column}:{old}={new}"
            # The text must split back into the same parts, or the printed command would differ.
            if split_renaming(renaming)[1] != new:
                raise FairsectError(
                    f"{name} cannot rename {quote(old)} to {quote(new)}.",
                    "choose a new name without an equals sign.",
                )
            yield renaming


def _edges_or_period(value: Any, column: str, option: str) -> Cut:
    """Return how one column is binned: at rising numeric edges, or by a period such as "month"."""
    name, example = option_name(option), option_with(option, "age=25,45")
    if isinstance(value, str):
        word = value.strip().lower()
        if word.isalpha():
            hint = f"give edges, as in {example}, or {listing(PERIODS)}."
            period: Period = _checked(word, _one_of(*PERIODS), f"{name} for {quote(column)}", hint)
            return period
        value = value.split(",")
    edges = _finite_numbers(value, f"an edge of {name}")
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise FairsectError(
            f"the edges of {name} for {quote(column)} do not rise.",
            f"list them from low to high, as in {example}.",
        )
    return edges

"""Results as strict JSON, which has no NaN or Infinity.

A result is a frozen dataclass, and its fields are the keys of its JSON, in order. A trailing
underscore is dropped, so `class_` is written as "class". Three kinds of field are special:

    weight: float | None = optional()                         # left out when it is None
    terms: Mapping[str, Any] = field(metadata={INLINE: True})  # its items stand in its place
    command: str = field(compare=False)                       # never written
"""

import json
import math
from dataclasses import field, fields, is_dataclass
from typing import Any

# The version of the JSON's layout, which every report starts with. Within one version, keys may be
# added but never removed or changed.
SCHEMA = 1

# Keys of a field's metadata.
OPTIONAL = "optional"
INLINE = "inline"


def optional() -> Any:
    """Declare a field that is None by default, and is then left out of the JSON."""
    return field(default=None, metadata={OPTIONAL: True})


def to_dict(result: object) -> dict[str, Any]:
    """Return a result as dicts, lists, text and numbers, with the schema's version first."""
    return {"schema": SCHEMA, **_as_plain_data(result)}


def to_json(result: object) -> str:
    """Return a result as JSON text. An infinite number is written as "inf" or "-inf"."""
    return json.dumps(to_dict(result), indent=2, allow_nan=False) + "\n"


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, float):
        return str(value) if math.isinf(value) else value
    if isinstance(value, str):
        return str(value)  # A reason is a subclass of str that also carries a code.
    if isinstance(value, dict):
        return {key: _as_plain_data(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_as_plain_data(item) for item in value]
    if is_dataclass(value):
        return _fields_as_plain_data(value)
    return value


def _fields_as_plain_data(result: Any) -> dict[str, Any]:
    """Return the JSON object of a dataclass, with the items of any inline field first."""
    inlined: dict[str, Any] = {}
    data: dict[str, Any] = {}
    for declared in fields(result):
        if not declared.compare:
            continue
        value = getattr(result, declared.name)
        if INLINE in declared.metadata:
            inlined.update(_as_plain_data(value))
        elif value is not None or OPTIONAL not in declared.metadata:
            data[declared.name.rstrip("_")] = _as_plain_data(value)
    return inlined | data if inlined else data

"""Results as plain data: strict JSON, and records for data frames."""

import json
import math
from dataclasses import field, fields, is_dataclass
from typing import Any

OPTIONAL = "optional"
# Marks a mapping whose items stand in the JSON in place of the field.
INLINE = "inline"


def optional() -> Any:
    """A field that applies only to some results, and is left out of the JSON of the others."""
    return field(default=None, metadata={OPTIONAL: True})


# MERGED from render.exports.strict_json:
# Results as plain data: strict JSON, and records for data frames.


SCHEMA = 1


def to_dict(result: object) -> dict[str, Any]:
    return {"schema": SCHEMA, **_plain(result)}


def to_json(result: object) -> str:
    return json.dumps(to_dict(result), indent=2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return str(value) if math.isinf(value) else value
    if isinstance(value, str):
        return str(value)  # Without a reason's code.
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        # A field that is no part of a result's value, such as its command, is no part of its JSON.
        data = {
            field.name.rstrip("_"): _plain(item)
            for field in fields(value)
            if field.compare
            if (item := getattr(value, field.name)) is not None or OPTIONAL not in field.metadata
        }
        inline = [data.pop(field.name) for field in fields(value) if INLINE in field.metadata]
        return {key: item for part in (*inline, data) for key, item in part.items()}
    return value

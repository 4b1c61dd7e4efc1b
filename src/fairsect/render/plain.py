"""Results as plain data: strict JSON, and records for data frames."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

from fairsect.auditing.results import OPTIONAL, Audit, Result

SCHEMA = 1


def to_dict(result: object) -> dict[str, Any]:
    return {"schema": SCHEMA, **_plain(result)}


def to_json(result: object) -> str:
    return json.dumps(to_dict(result), indent=2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return str(value) if math.isinf(value) else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return {
            field.name.rstrip("_"): _plain(item)
            for field in fields(value)
            if (item := getattr(value, field.name)) is not None or OPTIONAL not in field.metadata
        }
    return value


def subgroup_records(audit: Audit) -> list[dict[str, Any]]:
    """One record for each subgroup of each result."""
    return [
        _record(
            audit,
            result,
            subgroup.key,
            numerator=subgroup.numerator,
            denominator=subgroup.denominator,
            people=subgroup.people,
            value=subgroup.value,
            excluded=subgroup.excluded,
            impact_ratio=getattr(subgroup, "impact_ratio", None),
            below_four_fifths=getattr(subgroup, "below_four_fifths", None),
        )
        for result in audit.results
        for subgroup in result.subgroups
        # The results for each class hold the same rates, one to a record.
        if subgroup.distribution is None
    ]


def score_records(audit: Audit) -> list[dict[str, Any]]:
    """One record for each score of each result."""
    return [
        _record(audit, result, {}, meta=score.meta, value=score.value, undefined=score.undefined)
        for result in audit.results
        for score in result.scores
    ]


def _record(
    audit: Audit, result: Result, key: dict[str, str | None], **figures: object
) -> dict[str, Any]:
    record: dict[str, Any] = {"model": result.model, "metric": result.metric}
    if audit.classes:
        record["class"] = result.class_
    for name, value in (result.stratum | key).items():
        # An attribute called "model" or "value" must not overwrite that column.
        while name in record or name in figures:
            name += "_"
        record[name] = value
    return record | figures

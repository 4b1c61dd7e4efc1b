"""The fields of a saved table, for pydantic to check. It is slow to import."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

from fairsect._core.subgroups import Key
from fairsect.table.design import Design
from fairsect.table.intake import Intake

_STRICT = ConfigDict(allow_inf_nan=False, extra="forbid", defer_build=True)


class StoredJoint(BaseModel):
    model_config = _STRICT
    codes: list[Annotated[int, Field(ge=-1)]]
    weights: list[NonNegativeFloat]


class StoredBands(BaseModel):
    model_config = _STRICT
    subgroups: list[NonNegativeInt]
    edges: list[float]
    labels: list[Literal[0, 1, 2]]
    sums: list[NonNegativeFloat]


class StoredTable(BaseModel):
    """The file's fields. Arrays are flat, since the other fields give their shapes."""

    model_config = _STRICT
    format: Literal["fairsect table of sums"]
    version: int
    design: Design
    keys: tuple[Key, ...]
    classes: tuple[str, ...]
    intake: Intake
    statistics: dict[str, list[float]]
    joint: StoredJoint | None
    bands: dict[str, StoredBands] = {}

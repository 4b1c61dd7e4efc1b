"""The schema of a saved table, as pydantic models that validate a file when it is loaded.

The arrays are stored as flat lists, since their shapes follow from the other fields. This module is
separate from `storage` because pydantic is slow to import.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

from fairsect._core.subgroups import Key
from fairsect.table.design import Design, Intake

_STRICT = ConfigDict(allow_inf_nan=False, extra="forbid", defer_build=True)


class StoredJoint(BaseModel):
    """The arrays of a `fairsect.table.statistics.Joint`."""

    model_config = _STRICT
    codes: list[Annotated[int, Field(ge=-1)]]
    weights: list[NonNegativeFloat]


class StoredBands(BaseModel):
    """The arrays of a `fairsect.table.statistics.Bands`."""

    model_config = _STRICT
    subgroups: list[NonNegativeInt]
    edges: list[float]
    labels: list[Literal[0, 1, 2]]
    sums: list[NonNegativeFloat]


class StoredTable(BaseModel):
    """The whole file. `statistics` is keyed by `Statistic.name`, and `bands` by score column."""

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

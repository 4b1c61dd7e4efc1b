"""The rows that travel with a table, for the base metrics that no sums can give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices

_BY_ROW = ("subgroups", "labels", "positive", "weights", "counts", "complete")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that have a label, in order of subgroup, for one audit with a metric of the rows."""

    subgroups: Indices
    labels: NDArray[Any]
    positive: NDArray[np.bool_]
    weights: Floats
    weighted: bool
    counts: Indices
    complete: NDArray[np.bool_]
    # By column: which rows have that model's output, and the output in those rows.
    known: Mapping[str, NDArray[np.bool_]]
    outputs: Mapping[str, NDArray[Any]]

    def of(self, model: str) -> "Rows":
        """Those that have this model's output."""
        known = self.known[model]
        return replace(self, **{name: getattr(self, name)[known] for name in _BY_ROW})

    def take(self, kept: NDArray[np.bool_]) -> "Rows":
        """Only these rows, with every model's outputs for them."""
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in _BY_ROW},
            known={model: known[kept] for model, known in self.known.items()},
            outputs={model: self.outputs[model][kept[has]] for model, has in self.known.items()},
        )

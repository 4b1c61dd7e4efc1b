"""What the metrics share that are read from the sums by band of a score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_with
from fairsect._core.subgroups import Floats, Indices
from fairsect.metrics.metric import LabelUse
from fairsect.metrics.values import ValueMetric
from fairsect.table.bands import Bands
from fairsect.table.design import Design
from fairsect.table.statistics import MISSING, ROWS
from fairsect.table.sums import Table


@dataclass(frozen=True)
class BandMetric(ValueMetric):
    """A function of the scores and the labels of two classes."""

    @property
    def label(self) -> LabelUse:
        return "class"

    @property
    def reads_scores(self) -> bool:
        return True

    @property
    def reads_bands(self) -> bool:
        return True

    def require(self, design: Design) -> None:
        if not (design.banded and design.labelled):
            lacks = "no labels" if design.banded else "no sums by band of a score for base metrics"
            raise FairsectError(
                f"this table of sums has {lacks}, which {self.name} needs.",
                f"tabulate the rows again with {option_with('metric', self.name)}.",
            )

    def models(self, table: Table) -> Sequence[str]:
        return table.design.banded

    def totals(self, table: Table, model: str) -> tuple[Floats, Floats]:
        bands, count = table.bands[model], len(table.subgroups)
        lacking = bands.take(~bands.has_score | (bands.labels == MISSING))
        return bands.labelled.by_subgroup(count)[:ROWS], lacking.by_subgroup(count)


def within(bands: Bands, members: Indices) -> Bands:
    """The cells of one stratum, whose subgroups are numbered by their place in it."""
    start, stop = np.searchsorted(bands.subgroups, [members[0], members[-1] + 1])
    own = bands.take(slice(start, stop))
    return Bands(np.searchsorted(members, own.subgroups), own.edges, own.labels, own.sums)

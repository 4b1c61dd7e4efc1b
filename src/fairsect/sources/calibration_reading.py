"""Calibration beside base metrics that read the label as a number, or not at all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect.sources.layout import Layout
from fairsect.sources.reopening import readable_twice
from fairsect.sources.tabulate import read_table
from fairsect.table.statistics import (
    CLUSTER_RESIDUALS,
    MEAN_MOMENTS,
    PARTIAL_MEANS,
    PARTIAL_MOMENTS,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table


def read_with_calibration(parts: Sequence[Any], layout: Layout, withhold_below: int = 0) -> Table:
    """As `read_table`, with sums by band of the scores that prove to be probabilities of a class.

    Such scores are read a second time. A regression cannot be grouped by its label, and only the
    first reading shows that this is none.
    """
    if layout.label_is_class or not (layout.label and layout.scores and layout.measured_scores):
        return read_table(parts, layout, withhold_below)
    with readable_twice(parts) as parts:
        table = read_table(parts, layout, withhold_below)
        if table.intake.graded_labels or not _has_mean_from_0_to_1(table, layout.scores):
            return table
        try:
            by_class = read_table(parts, replace(layout, calibrated=layout.scores))
        except FairsectError:  # The label is not of two classes, which no base metric needs.
            return table
    return _with_bands_of(by_class, table)


def _has_mean_from_0_to_1(table: Table, scores: Sequence[str]) -> bool:
    """As a probability has, and its error against a label of 0 or 1."""
    sums = (table[MEAN_MOMENTS] + table[PARTIAL_MOMENTS])[0].sum(axis=-1)
    weights = (table[TOTALS][WEIGHT] + table[PARTIAL_MEANS][WEIGHT, ..., 0]).sum(axis=-1)
    return any(
        0 <= total <= weight
        for (column, _), total, weight in zip(table.design.means, sums, weights, strict=True)
        if column in scores
    )


def _with_bands_of(by_class: Table, table: Table) -> Table:
    """The table keeps its own sums, and so its hash, and still adds to those without bands."""
    bands = {score: cells for score, cells in by_class.bands.items() if cells.are_probabilities}
    if not bands or by_class.subgroups != table.subgroups:
        return table
    statistics = dict(table.statistics)
    if CLUSTER_RESIDUALS in by_class.statistics:
        statistics[CLUSTER_RESIDUALS] = by_class[CLUSTER_RESIDUALS]
    return replace(
        table,
        design=replace(table.design, calibrated=by_class.design.calibrated),
        statistics=statistics,
        intake=replace(table.intake, meanings=by_class.intake.meanings),
        bands=bands,
    )

"""Decoding the result of a group-by into text keys and NumPy arrays.

A *cell* is one combination of raw values, with its sums. Values become text here, but they are not
yet folded or renamed, and it is not yet known which labels are positive.

The *measures* of a cell are, in order, its people, weight, squared weight and rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.dates import Cut
from fairsect._core.subgroups import Floats, Indices, Key, factorize, sum_by_bin
from fairsect._core.text import as_text, number_text
from fairsect.sources.grouping import ROW_COUNT
from fairsect.sources.layout import Layout
from fairsect.sources.missing_values import read_classes
from fairsect.sources.periods import period_names
from fairsect.sources.plan import (
    INCOMPLETE_FLAG,
    LABEL,
    Plan,
    attribute_name,
    decision_name,
    lacking_name,
    moment_name,
    sum_name,
)
from fairsect.sources.score_bins import EDGE, STEPS, STEPS_PER_BIN
from fairsect.sources.source import QueryResult
from fairsect.table.bands import NO_SCORE, OFFSET, Bands, band_widths
from fairsect.table.statistics import (
    MISSING,
    MOMENTS,
    NEGATIVE,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
)

# Values as text, with None for missing.
Texts = list[str | None]
# By key of the query, the text that each raw value stood for. A later pass over the rows uses it,
# so that it interprets every value as the first pass did.
ValueTexts = Mapping[str, Mapping[object, str | None]]


@dataclass(frozen=True, eq=False)
class Cells:
    """One grouping. Each list, and the last axis of each array, has one entry for each cell.

    Attributes:
        keys: The attributes' values.
        outcomes: By column, the label and the predictions that this grouping covers.
        cutoffs_reached: By score, how many of its sorted cut-offs it reaches, or −1 if missing.
        complete: Whether the cell's rows have a label and every model's output.
        sums: The measures, shaped (measure, cell).
        soft: By soft score, the measures shaped (measure, negative or positive or missing, cell).
        moments: For each mean, shaped (moment, side, cell). There are two sides if the row's value
            depends on the label's class, and otherwise one.
        without_value: For each mean, the part of `sums` whose rows lack the mean's value.
    """

    keys: list[Key]
    outcomes: Mapping[str, Texts]
    cutoffs_reached: Mapping[str, NDArray[np.int64]]
    complete: NDArray[np.bool_]
    sums: Floats
    soft: Mapping[str, Floats]
    moments: Sequence[Floats]
    without_value: Sequence[Floats]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The cells of several sources, which must have no soft scores and no means."""
        return cls(
            keys=[key for part in parts for key in part.keys],
            outcomes={
                column: [value for part in parts for value in part.outcomes[column]]
                for column in parts[0].outcomes
            },
            cutoffs_reached={
                score: np.concatenate([part.cutoffs_reached[score] for part in parts])
                for score in parts[0].cutoffs_reached
            },
            complete=np.concatenate([part.complete for part in parts]),
            sums=np.hstack([part.sums for part in parts]),
            soft={},
            moments=(),
            without_value=(),
        )

    @property
    def rows(self) -> Floats:
        """The number of rows in each cell."""
        rows: Floats = self.sums[ROWS]
        return rows


@dataclass(frozen=True, eq=False)
class ScoreBinCells:
    """One score's grouping by bin.

    Many bins share their other keys, so those are decoded once, for a shorter list of *parents*.

    Attributes:
        keys: The attributes' values of each parent.
        labels: The label of each parent, or None if there is no label.
        parents: The index of each cell's parent, shaped (cell,).
        edges: The lower edge of each cell's bin, shaped (cell,).
        sums: The measures and then the weighted distance above the edge, shaped (5, cell).
    """

    keys: list[Key]
    labels: Texts | None
    parents: Indices
    edges: Floats
    sums: Floats

    def to_bands(self, keys: Sequence[Key], positive: frozenset[str], blank: Floats) -> Bands:
        """The table's form of these sums.

        Args:
            keys: The table's subgroups.
            positive: The positive labels.
            blank: The measures of the blank rows, shaped (measure, subgroup), to be subtracted.
        """
        index_of = {key: index for index, key in enumerate(keys)}
        subgroups = np.array([index_of[key] for key in self.keys], np.intp)[self.parents]
        texts = self.labels or [None] * len(self.keys)
        labels = np.array(
            [MISSING if text is None else text in positive for text in texts], np.intp
        )
        with_blanks = np.flatnonzero(blank.any(axis=0))
        minus_blanks = np.zeros((OFFSET + 1, len(with_blanks)))
        minus_blanks[:OFFSET] -= blank[:, with_blanks]
        return Bands.of(
            np.append(subgroups, with_blanks),
            np.append(self.edges, [NO_SCORE] * len(with_blanks)),
            np.append(labels[self.parents], np.full(len(with_blanks), MISSING)),
            np.hstack([self.sums, minus_blanks]),
        )


def decode_cells(result: QueryResult, layout: Layout) -> Cells:
    """Decode one grouping that has no score bins."""
    outcomes, cutoffs_reached = {}, {}
    if LABEL in result:
        outcomes[layout.label or ""] = _label_texts(result, layout)
    for index, column in enumerate(layout.decisions + layout.scores):
        values = result.get(decision_name(index))
        if values is None:
            continue
        if index < len(layout.decisions):
            outcomes[column] = read_classes(column, as_texts(values), layout)
        else:
            cutoffs_reached[column] = np.array(values).astype(np.int64)

    rows = np.array(result[ROW_COUNT], np.float64)
    complete = ~np.array(result.get(INCOMPLETE_FLAG, np.zeros(len(rows))), bool)
    for texts in outcomes.values():
        complete &= np.array([text is not None for text in texts], bool)
    for reached in cutoffs_reached.values():
        complete &= reached >= 0

    soft_scores = layout.scores if layout.soft else ()
    moments, without_value = [], []
    for index, (_, metric) in enumerate(layout.means):
        sides = (NEGATIVE, POSITIVE) if metric.label == "class" else (0,)
        sums = [[result[moment_name(m, index, side)] for side in sides] for m in range(MOMENTS)]
        moments.append(np.array(sums, float))
        without_value.append(_lacking_measures(result, f"mean{index}"))
    return Cells(
        keys=_attribute_keys(result, layout),
        outcomes=outcomes,
        cutoffs_reached=cutoffs_reached,
        complete=complete,
        sums=np.concatenate([_measures(result), [rows]]),
        soft={score: _soft_measures(result, i, rows) for i, score in enumerate(soft_scores)},
        moments=moments,
        without_value=without_value,
    )


def split_off_score_bins(
    plan: Plan, results: Sequence[QueryResult]
) -> tuple[list[QueryResult], list[ScoreBinCells]]:
    """Separate the groupings by decision from the groupings by score bin.

    If the main grouping has score bins, it gives both: its cells are added up over the bins.
    """
    groupings, score_bins = [], []
    for result in results:
        if EDGE not in result:
            groupings.append(result)
            continue
        summed = [name for name in (ROW_COUNT, *plan.sums, *plan.check_flags) if name in result]
        keys = [name for name in result if name not in (*summed, EDGE, STEPS)]
        parents, distinct = factorize(list(zip(*(result[name] for name in keys), strict=True)))
        by_parent: QueryResult = {name: [row[i] for row in distinct] for i, name in enumerate(keys)}
        score_bins.append(_decode_score_bins(result, by_parent, parents, plan.layout))
        if result is results[0]:
            for name in summed:
                sums = sum_by_bin(parents, np.array(result[name], float), len(distinct))
                by_parent[name] = sums.tolist()
            groupings.append(by_parent)
    return groupings, score_bins


def value_texts(result: QueryResult, cells: Cells, layout: Layout) -> ValueTexts:
    """Pair each raw value of a grouping with its text. A score's is its cut-offs reached."""
    texts: dict[str, Sequence[str | None]] = {LABEL: cells.outcomes.get(layout.label or "", ())}
    for index, values in enumerate(zip(*cells.keys, strict=True)):
        texts[attribute_name(index)] = values
    for index, column in enumerate(layout.decisions):
        texts[decision_name(index)] = cells.outcomes.get(column, ())
    for index, score in enumerate(layout.scores, len(layout.decisions)):
        reached = cells.cutoffs_reached.get(score, ())
        texts[decision_name(index)] = [str(count) if count >= 0 else None for count in reached]
    return {key: dict(zip(result[key], texts[key], strict=True)) for key in texts if key in result}


def merge_value_texts(parts: Sequence[ValueTexts]) -> ValueTexts:
    """The `ValueTexts` of several files that are read again as one source."""
    return {
        key: {raw: text for part in parts for raw, text in part[key].items()} for key in parts[0]
    }


def attribute_texts(values: Sequence[object], cut: Cut | None) -> Texts:
    """The text of an attribute's key: its value, or the name of its period or bin."""
    if not cut:
        return as_texts(values)
    if isinstance(cut, str):
        return period_names(values, cut)
    edges = [number_text(edge) for edge in cut]
    inner_bins = [f"{low} to <{high}" for low, high in pairwise(edges)]
    names = [f"<{edges[0]}", *inner_bins, f">={edges[-1]}", None]  # A missing number has bin −1.
    return [names[index] for index in np.array(values, np.intp).tolist()]


def as_texts(values: Sequence[object]) -> Texts:
    """Each value as text, converting each distinct value only once."""
    codes, distinct = factorize(values)
    texts = [as_text(value) for value in distinct]
    return [texts[code] for code in codes.tolist()]


def _attribute_keys(result: QueryResult, layout: Layout) -> list[Key]:
    columns = [
        attribute_texts(result[attribute_name(index)], layout.bins.get(name))
        for index, name in enumerate(layout.attributes)
    ]
    return list(zip(*columns, strict=True))


def _label_texts(result: QueryResult, layout: Layout) -> Texts:
    return read_classes(layout.label or "", as_texts(result[LABEL]), layout)


def _measures(result: QueryResult, soft: int | None = None, side: int = 0) -> Floats:
    """People, weight and squared weight, shaped (3, cell), filling in those not summed."""
    people = result.get(sum_name(PEOPLE, soft, side), result[ROW_COUNT])
    weights = [result.get(sum_name(m, soft, side), people) for m in (WEIGHT, SQUARED_WEIGHT)]
    return np.array([people, *weights], np.float64)


def _lacking_measures(result: QueryResult, subject: str) -> Floats:
    """The measures of the rows that lack a soft score or a mean's value, shaped (measure, cell)."""
    rows = result[lacking_name(ROWS, subject)]
    people = result.get(lacking_name(PEOPLE, subject), rows)
    weights = [result.get(lacking_name(m, subject), people) for m in (WEIGHT, SQUARED_WEIGHT)]
    return np.array([people, *weights, rows], np.float64)


def _soft_measures(result: QueryResult, index: int, rows: Floats) -> Floats:
    """The expected measures under one soft score, shaped like an entry of `Cells.soft`."""
    missing = _lacking_measures(result, f"soft{index}")
    sides = np.stack([_measures(result, index, side) for side in (NEGATIVE, POSITIVE)], axis=1)
    # The rows that have a score are split as their people are, or evenly if they count nobody.
    shares = (sides[PEOPLE] + 1e-300) / (sides[PEOPLE].sum(axis=0) + 2e-300)
    sides = np.concatenate([sides, [shares * (rows - missing[ROWS])]])
    return np.concatenate([sides, missing[:, None]], axis=1)


def _decode_score_bins(
    result: QueryResult, by_parent: QueryResult, parents: Indices, layout: Layout
) -> ScoreBinCells:
    edges = _round_edges(np.nan_to_num(np.array(result[EDGE], float), nan=NO_SCORE))
    steps = np.nan_to_num(np.array(result[STEPS], float)) * (edges > NO_SCORE)
    offsets = np.maximum(steps, 0) / STEPS_PER_BIN * band_widths(edges)
    sums = np.vstack([_measures(result), np.array(result[ROW_COUNT], float), offsets])
    labels = _label_texts(by_parent, layout) if LABEL in by_parent else None
    return ScoreBinCells(_attribute_keys(by_parent, layout), labels, parents, edges, sums)


def _round_edges(edges: Floats) -> Floats:
    """Round tiny and large edges to three digits, since engines differ in their last digit."""
    distinct, inverse = np.unique(edges + 0.0, return_inverse=True)  # Adding 0 turns −0 into 0.
    is_inexact = (np.abs(distinct) < 1e-9) | (np.abs(distinct) >= 1000)
    distinct[is_inexact] = [float(f"{edge:.3g}") for edge in compress(distinct, is_inexact)]
    rounded: Floats = distinct[inverse]
    return rounded

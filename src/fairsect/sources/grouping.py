"""Running the group-by that reduces the rows to cells, and decoding those cells into arrays.

A *cell* is one combination of raw values of the keys, with its sums. Usually a single group-by on
the attributes, the label and all the decisions is enough. It also gives the joint counts that
paired comparisons of models need. Two cases take several *groupings*, each over all the rows:

- With more than `MAX_JOINT_MODELS` decisions, the number of their combinations would grow with the
  rows, so each decision has its own grouping.
- Each score that is summed by bin needs a grouping with that score's bin as a key.

`decode_cells` turns a grouping into text keys and NumPy arrays. The values are not yet folded or
renamed, and it is not yet known which labels are positive. The *measures* of a cell are, in order,
its people, weight, squared weight and rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Key, factorize, sum_by_bin
from fairsect._core.text import Cut, as_text, number_text, quote
from fairsect.sources.expressions import period_names, read_classes
from fairsect.sources.layout import Layout
from fairsect.sources.plan import (
    EDGE,
    INCOMPLETE_FLAG,
    LABEL,
    STEPS,
    STEPS_PER_BIN,
    WHICH_SCORE,
    Plan,
    attribute_name,
    decision_name,
    lacking_name,
    moment_name,
    sum_name,
)
from fairsect.sources.source import Frame, QueryResult, to_arrow_if_faster
from fairsect.table.design import MAX_SUBGROUPS, fewer_values_hint
from fairsect.table.statistics import (
    MAX_JOINT_MODELS,
    MISSING,
    MOMENTS,
    NEGATIVE,
    NO_SCORE,
    OFFSET,
    PEOPLE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
    Bands,
    band_widths,
)

MAX_CELLS = 2_000_000
# How many rows of a large source are checked for a column of identifiers.
PROBED_ROWS = 150_000

# The column of a grouping that holds each cell's number of rows.
ROW_COUNT = "rows"

# Values as text, with None for missing.
Texts = list[str | None]
# By key of the query, the text that each raw value stood for. A later pass over the rows uses it,
# so that it interprets every value as the first pass did.
ValueTexts = Mapping[str, Mapping[object, str | None]]


class TooManyBinsError(FairsectError):
    """The subgroups and the bins of a score make more cells than the limit."""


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


def group_rows(plan: Plan, *, with_score_bins: bool = True) -> list[QueryResult]:
    """Run the groupings. The first is the main one, and those with score bins have an `EDGE`.

    Each strategy returns None if it does not apply or would exceed `MAX_CELLS`, and the next
    strategy is then tried.
    """
    _refuse_identifiers_early(plan)
    scores = plan.layout.binned_scores if with_score_bins else ()
    results = _group_decisions_with_bins(plan, scores)
    if results is None:
        results = _group_decisions_jointly(plan) or _group_decisions_separately(plan)
        results += _group_bins(plan, scores, with_decisions=False)
    if plan.source.unfiltered is None:  # Otherwise the filter has made this check.
        plan.source.check_complete(int(np.array(results[0][ROW_COUNT]).sum()))
    return results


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


def _refuse_identifiers_early(plan: Plan) -> None:
    """Refuse a key with too many values from the first rows, without the cost of grouping all."""
    source = plan.source
    is_large_frame = isinstance(source.frame, nw.DataFrame) and len(source.frame) > MAX_CELLS
    if not (source.is_large or is_large_frame):
        return
    head = plan.rows(flag_incomplete=False).head(PROBED_ROWS)
    keys = [*plan.attributes, *plan.label, *list(plan.decisions)[:1]]
    cells = source.fetch(head.select(keys).unique())
    subgroups = set(zip(*(cells[name] for name in plan.attributes), strict=True))
    most_values = max(len(set(cells[name])) for name in keys)
    if max(len(subgroups), most_values) > MAX_SUBGROUPS:
        raise _too_many_values_error(cells, plan, f"{MAX_SUBGROUPS:,} subgroups or classes")


def _group(
    plan: Plan, rows: Frame, extra_keys: Sequence[str], extra_sums: Sequence[str] = ()
) -> QueryResult:
    """Group by the attributes, the label and the extra keys, fetching up to `MAX_CELLS` + 1."""
    keys = [*plan.source.part_columns, *plan.attributes, *plan.label, *extra_keys]
    sums = [nw.col(name).sum() for name in (*plan.sums, *plan.check_flags, *extra_sums)]
    if not plan.sums:  # Arrow's threads would add fractions in no fixed order.
        rows = rows.select(*keys, *plan.check_flags, *extra_sums)
        rows = to_arrow_if_faster(rows, float_columns=(EDGE, STEPS))
        if extra_sums and rows.implementation.is_polars():  # It streams many cells twice as fast.
            rows = rows.lazy()
    cells = rows.group_by(*keys).agg(nw.len().alias(ROW_COUNT), *sums)
    return plan.source.fetch(cells.head(MAX_CELLS + 1))


def _group_decisions_jointly(plan: Plan) -> list[QueryResult] | None:
    """One grouping by all the decisions, or None if there are too many models or cells."""
    if len(plan.decisions) > MAX_JOINT_MODELS:
        return None
    keys = _decision_keys(plan)
    result = _group(plan, plan.rows(flag_incomplete=INCOMPLETE_FLAG in keys), keys)
    # A batch is refused instead, since each of its files may be within the limit by itself.
    if _is_too_large(result) and len(plan.decisions) > 1 and not plan.source.part_columns:
        return None
    _check_size(result, plan)
    return [result]


def _group_decisions_separately(plan: Plan) -> list[QueryResult]:
    """One grouping for each decision. A lazy engine stacks them, so as to read the rows once."""
    rows = plan.rows(flag_incomplete=True)
    results = []
    if isinstance(rows, nw.DataFrame):
        for decision in plan.decisions:
            results.append(_group(plan, rows, [decision, INCOMPLETE_FLAG]))
            _check_size(results[-1], plan)
        return results
    stacked = rows.with_columns(nw.col(*plan.decisions).cast(nw.String).fill_null("")).unpivot(
        list(plan.decisions),
        index=[name for name in rows.collect_schema() if name not in plan.decisions],
        variable_name="decision",
        value_name="value",
    )
    stacked_result = _group(plan, stacked, ["decision", "value", INCOMPLETE_FLAG])
    for decision in plan.decisions:
        result = _cells_where(stacked_result, "decision", decision)
        result[decision] = result.pop("value")
        results.append(result)
    if _is_too_large(stacked_result):
        raise _too_many_values_error(max(results, key=lambda part: len(part[ROW_COUNT])), plan)
    return results


def _group_decisions_with_bins(plan: Plan, scores: Sequence[str]) -> list[QueryResult] | None:
    """Let the first score's grouping by bin be the main grouping too, which saves a pass.

    Returns None if there are no such scores, or if the models would multiply the cells too much.
    """
    has_one_decision = len(plan.decisions) <= 1
    if not scores or not (has_one_decision or len(plan.layout.design.models) <= 2):
        return None
    try:
        return _group_bins(plan, scores, with_decisions=True)
    except TooManyBinsError:
        if has_one_decision:
            raise
        return None


def _group_bins(plan: Plan, scores: Sequence[str], *, with_decisions: bool) -> list[QueryResult]:
    """One grouping by bin for each score. `with_decisions` makes the first the main grouping."""
    if results := _group_bins_stacked(plan, scores, with_decisions=with_decisions):
        return results
    return [
        _group_bins_of_score(plan, score, with_decisions=with_decisions and index == 0)
        for index, score in enumerate(scores)
    ]


def _group_bins_stacked(
    plan: Plan, scores: Sequence[str], *, with_decisions: bool
) -> list[QueryResult] | None:
    """The bins of several scores from one pass of DuckDB, or None if that is not possible."""
    if len(scores) < 2 or not plan.frame.implementation.is_duckdb():
        return None
    if any(plan.field(score).dtype == nw.Float32 for score in scores):
        return None
    keys = _decision_keys(plan) if with_decisions else []
    rows = plan.stacked_binned_rows(scores, flag_incomplete=INCOMPLETE_FLAG in keys)
    result = _group(plan, rows, [*keys, WHICH_SCORE, EDGE], [STEPS])
    if _is_too_large(result):
        return None
    return [_cells_where(result, WHICH_SCORE, str(index)) for index in range(len(scores))]


def _group_bins_of_score(plan: Plan, score: str, *, with_decisions: bool) -> QueryResult:
    layout = plan.layout
    keys = _decision_keys(plan) if with_decisions else []
    # If only the label or this score can be missing, a null edge already marks an incomplete row.
    edge_shows_missing = (
        INCOMPLETE_FLAG in keys and layout.outputs == (score,) and not (layout.soft or layout.means)
    )
    if edge_shows_missing:
        keys.remove(INCOMPLETE_FLAG)
    rows = plan.binned_rows(score, flag_incomplete=INCOMPLETE_FLAG in keys)
    result = _group(plan, rows, [*keys, EDGE], [STEPS])
    if _is_too_large(result):
        raise TooManyBinsError(
            f"the subgroups and the bands of {quote(score)} make more than {MAX_CELLS:,} "
            "combinations, which is the limit.",
            "audit fewer attributes at a time, or round the score to two digits.",
        )
    if edge_shows_missing:
        result[INCOMPLETE_FLAG] = [edge is None for edge in result[EDGE]]
    return result


def _decision_keys(plan: Plan) -> list[str]:
    """All the decisions, and the flag for incomplete rows if the decisions do not show them."""
    if plan.keys_show_missing:
        return list(plan.decisions)
    return [*plan.decisions, INCOMPLETE_FLAG]


def _cells_where(result: QueryResult, key: str, value: str) -> QueryResult:
    """The cells of a stacked result that have one value of a key, without that key's column."""
    mask = [cell == value for cell in result[key]]
    return {name: list(compress(cells, mask)) for name, cells in result.items() if name != key}


def _is_too_large(result: QueryResult) -> bool:
    return len(result[ROW_COUNT]) > MAX_CELLS


def _check_size(result: QueryResult, plan: Plan) -> None:
    if _is_too_large(result):
        raise _too_many_values_error(result, plan)


def _too_many_values_error(result: QueryResult, plan: Plan, limit: str = "") -> FairsectError:
    """The error for too many cells, which blames the column with the most distinct values."""
    limit = limit or f"{MAX_CELLS:,} combinations of values"
    layout = plan.layout
    columns = dict(zip(plan.attributes, layout.attributes, strict=True))
    columns[LABEL] = layout.label or ""
    columns.update(zip(plan.decisions, layout.decisions, strict=False))
    value_counts = {key: len(set(result[key])) for key in columns if key in result}
    widest = max(value_counts, key=value_counts.__getitem__)
    if widest in plan.attributes:
        hint = fewer_values_hint(columns[widest], result[widest])
    else:
        hint = (
            f"if these are scores, read them with {option_name('score')} and "
            f"{option_name('threshold')}."
        )
    return FairsectError(
        f"there are more than {limit}, which is the limit: "
        f"column {quote(columns[widest])} holds at least {value_counts[widest]:,} values.",
        hint,
    )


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

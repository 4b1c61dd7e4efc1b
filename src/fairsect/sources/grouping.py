"""The one group-by over the rows, and the limits on what it may return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Key, factorize, sum_by_bin
from fairsect._core.text import quote
from fairsect.sources.layout import Layout
from fairsect.sources.missing_values import read_classes
from fairsect.sources.plan import (
    EDGE,
    INCOMPLETE,
    LABEL,
    STEPS,
    STEPS_IN_A_BAND,
    WHICH_SCORE,
    Plan,
    as_texts,
    attribute_texts,
    lacking_name,
    moment_name,
    sum_name,
)
from fairsect.sources.source import Fetched, Frame, in_arrow
from fairsect.table.bands import NO_SCORE, OFFSET, Bands, band_widths
from fairsect.table.design import MAX_SUBGROUPS, fewer_values_hint
from fairsect.table.statistics import (
    MAX_JOINT_MODELS,
    MISSING,
    MOMENTS,
    PEOPLE,
    ROWS,
    SQUARED_WEIGHT,
    WEIGHT,
)

# MERGED from sources.grouping:
# The one group-by over the rows, and the limits on what it may return.


MAX_CELLS = 2_000_000
PROBED_ROWS = 150_000

SIZE = "rows"


class TooManyBandsError(FairsectError):
    """The subgroups and the bands of a score make more cells than the limit."""


def group_rows(plan: Plan, *, with_bands: bool = True) -> list[Fetched]:
    """The sums by raw value. Each grouping covers all the rows, and some decisions or a score."""
    _probe(plan)
    banded = list(plan.layout.banded if with_bands else ())
    results = _group_decisions_with_bands(plan, banded) or [
        *(_group_jointly(plan) or _group_by_decision(plan)),
        *_group_bands(plan, banded, with_decisions=False),
    ]
    if plan.source.unfiltered is None:
        plan.source.check_complete(int(np.array(results[0][SIZE]).sum()))
    return results


def _probe(plan: Plan) -> None:
    """Refuse a column of IDs from the first rows, without the cost of grouping them all."""
    source = plan.source
    if not (
        source.is_large
        or (isinstance(source.frame, nw.DataFrame) and len(source.frame) > MAX_CELLS)
    ):
        return
    head = plan.rows(flag_incomplete=False).head(PROBED_ROWS)
    keys = [*plan.attributes, *plan.label, *list(plan.decisions)[:1]]
    cells = source.fetch(head.select(keys).unique())
    subgroups = set(zip(*(cells[name] for name in plan.attributes), strict=True))
    if max(len(subgroups), *(len(set(cells[name])) for name in keys)) > MAX_SUBGROUPS:
        raise _too_many(cells, plan, f"{MAX_SUBGROUPS:,} subgroups or classes")


def _group(plan: Plan, rows: Frame, keys: Sequence[str], more: Sequence[str] = ()) -> Fetched:
    aggregates = [nw.col(name).sum() for name in (*plan.sums, *plan.flags, *more)]
    keys = [*plan.source.by, *plan.attributes, *plan.label, *keys]
    if not plan.sums:  # Arrow's threads would add fractions in no fixed order.
        rows = in_arrow(rows.select(*keys, *plan.flags, *more), floats=(EDGE, STEPS))
        if more and rows.implementation.is_polars():  # It streams many cells twice as fast.
            rows = rows.lazy()
    cells = rows.group_by(*keys).agg(nw.len().alias(SIZE), *aggregates)
    return plan.source.fetch(cells.head(MAX_CELLS + 1))


def _group_jointly(plan: Plan) -> list[Fetched] | None:
    """All decisions in one grouping, unless that makes too many cells."""
    if len(plan.decisions) > MAX_JOINT_MODELS:
        return None
    flagged = not plan.keys_show_missing
    keys = [*plan.decisions, *([INCOMPLETE] if flagged else [])]
    result = _group(plan, plan.rows(flag_incomplete=flagged), keys)
    # Each file of a batch may be within the limit by itself.
    if len(result[SIZE]) > MAX_CELLS and len(plan.decisions) > 1 and not plan.source.by:
        return None
    return [_within_limit(result, plan)]


def _group_decisions_with_bands(plan: Plan, scores: Sequence[str]) -> list[Fetched] | None:
    """The first score's bands as the main grouping, unless other models would multiply them."""
    has_one_decision = len(plan.decisions) <= 1
    if not scores or not (has_one_decision or len(plan.layout.design.models) <= 2):
        return None
    try:
        return _group_bands(plan, scores, with_decisions=True)
    except TooManyBandsError:
        if has_one_decision:
            raise
        return None


def _group_bands(plan: Plan, scores: Sequence[str], *, with_decisions: bool) -> list[Fetched]:
    return _group_scores_together(plan, scores, with_decisions=with_decisions) or [
        _group_with_bands(plan, score, is_main=with_decisions and place == 0)
        for place, score in enumerate(scores)
    ]


def _group_with_bands(plan: Plan, score: str, *, is_main: bool) -> Fetched:
    layout = plan.layout
    flagged = is_main and not plan.keys_show_missing
    # Where nothing else can be missing but the label, the band shows it at no cost.
    shown = flagged and layout.outputs == (score,) and not (layout.soft or layout.means)
    keys = [*(plan.decisions if is_main else ()), *[INCOMPLETE] * (flagged and not shown), EDGE]
    rows = plan.banded_rows(score, flag_incomplete=INCOMPLETE in keys)
    result = _group(plan, rows, keys, [STEPS])
    if len(result[SIZE]) > MAX_CELLS:
        raise TooManyBandsError(
            f"the subgroups and the bands of {quote(score)} make more than {MAX_CELLS:,} "
            "combinations, which is the limit.",
            "audit fewer attributes at a time, or round the score to two digits.",
        )
    if shown:
        result[INCOMPLETE] = [edge is None for edge in result[EDGE]]
    return result


def _group_scores_together(
    plan: Plan, scores: Sequence[str], *, with_decisions: bool
) -> list[Fetched] | None:
    """The bands of several scores from one reading of a file, unless they make too many cells."""
    is_streamed = plan.frame.implementation.is_duckdb()
    if len(scores) < 2 or not is_streamed or any(plan.field(s).dtype == nw.Float32 for s in scores):
        return None
    flagged = with_decisions and not plan.keys_show_missing
    keys = list(plan.decisions) if with_decisions else []
    if flagged:
        keys.append(INCOMPLETE)
    rows = plan.stacked_banded_rows(scores, flag_incomplete=flagged)
    result = _group(plan, rows, [*keys, WHICH_SCORE, EDGE], [STEPS])
    if len(result[SIZE]) > MAX_CELLS:
        return None
    which = result.pop(WHICH_SCORE)
    masks = ([name == str(place) for name in which] for place in range(len(scores)))
    return [
        {name: list(compress(cells, is_of_score)) for name, cells in result.items()}
        for is_of_score in masks
    ]


def _group_by_decision(plan: Plan) -> list[Fetched]:
    """One grouping for each decision. An engine that streams its rows still reads them once."""
    rows = plan.rows(flag_incomplete=True)
    if isinstance(rows, nw.DataFrame):
        return [_within_limit(_group(plan, rows, [d, INCOMPLETE]), plan) for d in plan.decisions]
    stacked = rows.with_columns(nw.col(*plan.decisions).cast(nw.String).fill_null("")).unpivot(
        list(plan.decisions),
        index=[name for name in rows.collect_schema() if name not in plan.decisions],
        variable_name="decision",
        value_name="value",
    )
    result = _group(plan, stacked, ["decision", "value", INCOMPLETE])
    too_many, decided_by = len(result[SIZE]) > MAX_CELLS, result.pop("decision")
    results = []
    for decision in plan.decisions:
        own = [name == decision for name in decided_by]
        results.append({name: list(compress(cells, own)) for name, cells in result.items()})
        results[-1][decision] = results[-1].pop("value")
    if too_many:
        raise _too_many(max(results, key=lambda part: len(part[SIZE])), plan)
    return results


def _within_limit(result: Fetched, plan: Plan) -> Fetched:
    if len(result[SIZE]) > MAX_CELLS:
        raise _too_many(result, plan)
    return result


def _too_many(result: Fetched, plan: Plan, limit: str = "") -> FairsectError:
    limit = limit or f"{MAX_CELLS:,} combinations of values"
    layout = plan.layout
    columns: dict[str, str | None] = dict(zip(plan.attributes, layout.attributes, strict=True))
    columns |= {LABEL: layout.label} | dict(zip(plan.decisions, layout.decisions, strict=False))
    values = {name: len(set(result[name])) for name in columns if name in result}
    widest = max(values, key=values.__getitem__)
    return FairsectError(
        f"there are more than {limit}, which is the limit: "
        f"column {quote(str(columns[widest]))} holds at least {values[widest]:,} values.",
        fewer_values_hint(str(columns[widest]), result[widest])
        if widest in plan.attributes
        else f"if these are scores, read them with {option_name('score')} and "
        f"{option_name('threshold')}.",
    )


# MERGED from sources.cells:
# What the group-by returns, as arrays: one cell for each combination of raw values.


Texts = list[str | None]
# By column of a group-by's result, the text that each raw value stands for. None is missing.
Readings = Mapping[str, Mapping[object, str | None]]


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums for each combination of raw values. Each list and last axis has one entry a cell."""

    keys: list[Key]
    # By column: the label and some of the predictions, with None for missing.
    outcomes: Mapping[str, Texts]
    # By score column: how many of the sorted thresholds the score reaches.
    bands: Mapping[str, NDArray[np.int64]]
    complete: NDArray[np.bool_]
    # Shaped (measure, cell), with ROWS as the last measure.
    sums: Floats
    # By soft score, shaped (measure, negative or positive or missing, cell).
    soft: Mapping[str, Floats]
    # For each mean, shaped (moment, side, cell): one side, or one for each class of the label.
    moments: Sequence[Floats]
    # For each mean, the part of `sums` that lacks its numbers.
    without_value: Sequence[Floats]

    @classmethod
    def join(cls, parts: Sequence["Cells"]) -> "Cells":
        """Of parts that only count: they have no soft scores and no means."""
        return cls(
            [key for part in parts for key in part.keys],
            {c: [v for part in parts for v in part.outcomes[c]] for c in parts[0].outcomes},
            {c: np.concatenate([part.bands[c] for part in parts]) for c in parts[0].bands},
            np.concatenate([part.complete for part in parts]),
            np.hstack([part.sums for part in parts]),
            soft={},
            moments=(),
            without_value=(),
        )

    @property
    def rows(self) -> Floats:
        rows: Floats = self.sums[ROWS]
        return rows


def read_cells(result: Fetched, layout: Layout) -> Cells:
    outcomes, bands = {}, {}
    if LABEL in result:
        outcomes[layout.label or ""] = label_texts(result, layout)
    for index, column in enumerate(layout.decisions + layout.scores):
        if (values := result.get(f"d{index}")) is None:
            continue
        if index < len(layout.decisions):
            outcomes[column] = read_classes(column, as_texts(values), layout)
        else:
            bands[column] = np.array(values).astype(np.int64)

    rows = _floats(result[SIZE])
    complete = ~np.array(result.get(INCOMPLETE, np.zeros(len(rows))), bool)
    for texts in outcomes.values():
        complete &= np.array([text is not None for text in texts], bool)
    for reached in bands.values():
        complete &= reached >= 0

    def lacking(of: str) -> Floats:
        lacking_rows = result[lacking_name(ROWS, of)]
        people = result.get(lacking_name(PEOPLE, of), lacking_rows)
        others = [result.get(lacking_name(m, of), people) for m in (WEIGHT, SQUARED_WEIGHT)]
        return np.stack([_floats(values) for values in (people, *others, lacking_rows)])

    def soft_sums(index: int) -> Floats:
        missing = lacking(f"soft{index}")
        sides = np.stack([measures_of(result, index, side) for side in (0, 1)], axis=1)
        # The rows that have a score are shared out as their people are.
        shares = (sides[PEOPLE] + 1e-300) / (sides[PEOPLE].sum(axis=0) + 2e-300)
        sides = np.concatenate([sides, [shares * (rows - missing[ROWS])]])
        return np.concatenate([sides, missing[:, None]], axis=1)

    soft = {column: soft_sums(i) for i, column in enumerate(layout.scores if layout.soft else ())}
    keys = attribute_keys(result, layout)
    moments = [
        np.array(
            [
                [
                    result[moment_name(m, index, side)]
                    for side in range(1 + (metric.label == "class"))
                ]
                for m in range(MOMENTS)
            ],
            float,
        )
        for index, (_, metric) in enumerate(layout.means)
    ]
    without_value = [lacking(f"mean{index}") for index in range(len(layout.means))]
    sums = np.concatenate([measures_of(result), [rows]])
    return Cells(keys, outcomes, bands, complete, sums, soft, moments, without_value)


def attribute_keys(result: Fetched, layout: Layout) -> list[Key]:
    attributes = (
        attribute_texts(result[f"a{i}"], layout.bins.get(name))
        for i, name in enumerate(layout.attributes)
    )
    return list(zip(*attributes, strict=True))


def label_texts(result: Fetched, layout: Layout) -> Texts:
    return read_classes(layout.label or "", as_texts(result[LABEL]), layout)


def measures_of(result: Fetched, soft: int | None = None, side: int = 0) -> Floats:
    people = result.get(sum_name(PEOPLE, soft, side), result[SIZE])
    others = [result.get(sum_name(m, soft, side), people) for m in (WEIGHT, SQUARED_WEIGHT)]
    return np.stack([_floats(values) for values in (people, *others)])


def readings_of(result: Fetched, cells: Cells, layout: Layout) -> Readings:
    """A score stands for the number of thresholds that it reaches."""
    texts: dict[str, Sequence[str | None] | None] = {LABEL: cells.outcomes.get(layout.label or "")}
    texts |= {f"a{i}": values for i, values in enumerate(zip(*cells.keys, strict=True))}
    texts |= {f"d{i}": cells.outcomes.get(column) for i, column in enumerate(layout.decisions)}
    for index, column in enumerate(layout.scores, len(layout.decisions)):
        texts[f"d{index}"] = [str(n) if n >= 0 else None for n in cells.bands.get(column, ())]
    return {
        name: dict(zip(result[name], own or (), strict=True))
        for name, own in texts.items()
        if name in result
    }


def _floats(values: Sequence[object]) -> Floats:
    return np.array(values, np.float64)


# MERGED from sources.band_cells:
# What a group-by by band of a score returns, and how it becomes the table's `Bands`.


@dataclass(frozen=True, eq=False)
class BandCells:
    """Each `key` and `label` occurs with several bands, and `of` says which each band's are."""

    keys: list[Key]
    labels: Texts | None
    of: Indices
    edges: Floats
    sums: Floats

    def as_bands(self, keys: Sequence[Key], positive: frozenset[str], blank: Floats) -> Bands:
        """By place among the `keys`, and without the `blank` rows, shaped (measure, key)."""
        place = {key: index for index, key in enumerate(keys)}
        subgroups = np.array([place[key] for key in self.keys], np.intp)[self.of]
        texts = self.labels or [None] * len(self.keys)
        labels = np.array([MISSING if t is None else t in positive for t in texts], np.intp)
        skipped = np.flatnonzero(blank.any(axis=0))
        negated = np.zeros((OFFSET + 1, len(skipped)))
        negated[:OFFSET] -= blank[:, skipped]
        return Bands.of(
            np.append(subgroups, skipped),
            np.append(self.edges, [NO_SCORE] * len(skipped)),
            np.append(labels[self.of], np.full(len(skipped), MISSING)),
            np.hstack([self.sums, negated]),
        )


def split_bands(plan: Plan, results: Sequence[Fetched]) -> tuple[list[Fetched], list[BandCells]]:
    """The groupings without their bands, and the cells of each banded score."""
    groupings, bands = [], []
    for result in results:
        if EDGE not in result:
            groupings.append(result)
            continue
        summed = [name for name in (SIZE, *plan.sums, *plan.flags) if name in result]
        keys = [name for name in result if name not in (*summed, EDGE, STEPS)]
        of, distinct = factorize(list(zip(*(result[name] for name in keys), strict=True)))
        coarse: Fetched = {name: [key[i] for key in distinct] for i, name in enumerate(keys)}
        bands.append(_cells(result, coarse, of, plan.layout))
        if result is results[0]:  # It is the main grouping as well.
            sums = (sum_by_bin(of, np.array(result[name], float), len(distinct)) for name in summed)
            groupings.append(coarse | {n: s.tolist() for n, s in zip(summed, sums, strict=True)})
    return groupings, bands


def _cells(result: Fetched, coarse: Fetched, of: Indices, layout: Layout) -> BandCells:
    edges = _as_decimals(np.nan_to_num(np.array(result[EDGE], float), nan=NO_SCORE))
    steps = np.nan_to_num(np.array(result[STEPS], float)) * (edges > NO_SCORE)
    offsets = np.maximum(steps, 0) / STEPS_IN_A_BAND * band_widths(edges)
    sums = np.vstack([measures_of(result), np.array(result[SIZE], float), offsets])
    labels = label_texts(coarse, layout) if LABEL in coarse else None
    return BandCells(attribute_keys(coarse, layout), labels, of, edges, sums)


def _as_decimals(edges: Floats) -> Floats:
    """Engines may differ in the last digit of an edge whose power of ten no float holds."""
    distinct, place = np.unique(edges + 0.0, return_inverse=True)
    inexact = (np.abs(distinct) < 1e-9) | (np.abs(distinct) >= 1000)
    distinct[inexact] = [float(f"{edge:.3g}") for edge in compress(distinct, inexact)]
    decimals: Floats = distinct[place]
    return decimals

"""One source's cells, once they have passed every check that a source faces by itself."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Key, factorize_rows
from fairsect._core.text import as_text, counted, fold, quote
from fairsect.sources.grouping import (
    BandCells,
    Cells,
    Readings,
    TooManyBandsError,
    group_rows,
    read_cells,
    readings_of,
    split_bands,
)
from fairsect.sources.layout import Layout
from fairsect.sources.number_parsing import parse_number
from fairsect.sources.plan import GRADED_LABELS, INCOMPLETE, Plan, RowCheck, attribute_texts
from fairsect.sources.source import Fetched, Frame, Source
from fairsect.sources.totals import Labelled, check_no_summaries
from fairsect.table.intake import Meaning
from fairsect.table.statistics import PEOPLE, WEIGHT, Rows
from fairsect.table.sums import Table

# MERGED from sources.scale:
# Thresholds that were meant for probabilities, on scores that are none.


_NEARLY_ALL = 0.9


def off_scale_models(
    plan: Plan, bands: Mapping[str, NDArray[np.int64]], rows: Floats
) -> Iterator[str]:
    """Those that cut under 1, where nearly all scores are above 1. Only suspects cost a query."""
    layout = plan.layout
    cuts = sorted(cut for cut in layout.thresholds if 0 < cut < 1)
    for column, reached in bands.items() if cuts else ():
        models = [layout.threshold_model(column, cut) for cut in cuts]
        nearly_all = _NEARLY_ALL * rows[reached >= 0].sum()
        if rows[reached > list(layout.cuts_of(column)).index(models[-1])].sum() > nearly_all:
            [above] = plan.source.ask(_above_one, plan)[f"above{layout.scores.index(column)}"]
            if int(str(above)) > nearly_all:
                yield from models


def _above_one(plan: Plan, _: int) -> Frame:
    above = {
        f"above{index}": (plan.field(column).number > 1).fill_null(False).cast(nw.Int64)
        for index, column in enumerate(plan.layout.scores)
    }
    return plan.source.sums(plan.frame, above)


# MERGED from sources.samples:
# The rows themselves, in memory, for the base metrics that cannot be had from sums.


MAX_ROWS = 20_000_000
# Where the bands are summed anyway, more rows than this are not worth their memory.
FEW_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    """One source's labelled rows, as a pandas frame. Its `subgroup` is a place in `keys`."""

    frame: Any
    keys: list[Key]


def rows_worth_keeping(layout: Layout, sources: int) -> int:
    """How many rows are kept so that ROC AUC is exact. Sources that keep rows share no query."""
    if not any(metric.prefers_rows for metric in layout.metrics):
        return 0
    return FEW_ROWS * (sources == 1) if layout.needs_bands else MAX_ROWS


def take_sample(plan: Plan, rows: int) -> Sample:
    import pandas as pd

    layout, source = plan.layout, plan.source
    if source.is_remote or rows > MAX_ROWS:
        place = (
            f"they are in {source.frame.implementation}"
            if source.is_remote
            else f"the limit is {MAX_ROWS:,}"
        )
        name = layout.row_metrics[0].name if layout.row_metrics else "ROC AUC of so many subgroups"
        raise FairsectError(
            f"{name} needs the rows in memory, and {place}.",
            "audit a sample of them, or use a metric that is a rate or a mean.",
        )
    query = plan.labelled_rows()
    if query.implementation is nw.Implementation.DUCKDB:
        frame = query.to_native().df()
    else:
        eager = query.collect() if isinstance(query, nw.LazyFrame) else query
        frame = pd.DataFrame({column.name: column.to_numpy() for column in eager.iter_columns()})
    codes, levels = [], []
    for alias, name in zip(plan.attributes, layout.attributes, strict=True):
        own, distinct = pd.factorize(frame[alias])
        # pandas codes a missing value as −1.
        levels.append([*attribute_texts(list(distinct), layout.bins.get(name)), None])
        codes.append(own % len(levels[-1]))
    subgroup, first = factorize_rows(codes, len(frame))
    keys = [
        tuple(level[own[row]] for level, own in zip(levels, codes, strict=True)) for row in first
    ]
    return Sample(frame.assign(subgroup=subgroup), keys)


def join_samples(
    samples: Sequence[Sample],
    meanings: Sequence[Mapping[str, Meaning]],
    table: Table,
    layout: Layout,
) -> Rows:
    """All the sources' rows, in the order of the table's subgroups."""
    import pandas as pd

    common = layout.level_rules.fold_key
    place = {common(key): index for index, key in enumerate(table.subgroups.keys)}
    frames = []
    for sample, meaning in zip(samples, meanings, strict=True):
        keys = layout.level_rules.rename_keys(sample.keys)
        places = np.array([place[common(key)] for key in keys], np.intp)
        codes, labels = pd.factorize(sample.frame["label"])
        positives = meaning.get(layout.label or "", Meaning()).positive
        positive = np.array([as_text(label) in positives for label in labels], bool)[codes]
        frames.append(
            sample.frame.assign(subgroup=places[sample.frame["subgroup"]], positive=positive)
        )
    frame = pd.concat(frames).sort_values("subgroup", kind="stable")

    def typed(column: Any) -> Any:
        """Text that is all numbers, as a file's is, goes to a function as numbers."""
        if column.dtype.kind != "O":
            return column.to_numpy()
        codes, cells = pd.factorize(column)
        numbers = [parse_number(as_text(cell) or "", layout.decimal) for cell in cells]
        if None in numbers:
            return column.to_numpy()
        return pd.Series(numbers, dtype=float).convert_dtypes().to_numpy()[codes]

    known = [frame[f"known{index}"].to_numpy(bool) for index in range(len(layout.outputs))]
    return Rows(
        subgroups=frame["subgroup"].to_numpy(),
        labels=typed(frame["label"]),
        positive=frame["positive"].to_numpy(),
        weights=frame["weight"].to_numpy(float),
        weighted=layout.weight is not None,
        counts=frame["count"].to_numpy(np.int64),
        complete=~frame[INCOMPLETE].to_numpy(bool),
        known=dict(zip(layout.outputs, known, strict=True)),
        outputs={c: typed(frame[f"output{i}"][known[i]]) for i, c in enumerate(layout.outputs)},
    )


# MERGED from sources.scan:
# One source's cells, once they have passed every check that a source faces by itself.


@dataclass(frozen=True, eq=False)
class Scan:
    """One source's cells. Each of the `groupings` covers all rows, and some of the models."""

    name: str
    groupings: Sequence[Cells]
    labelled: Labelled
    blank_rows: int
    categorical: frozenset[str]
    notes: tuple[str, ...]
    sample: Sample | None
    graded_labels: bool
    off_scale: tuple[str, ...]
    # For reading the rows again: by cluster, or to cut the scores without some subgroups.
    readings: Readings
    # By score. There are none where they were too many, and the `sample` stands in.
    bands: Mapping[str, BandCells]


def scan(source: Source, layout: Layout) -> Scan | None:
    """None for a source that has no rows and is allowed to."""
    plan = Plan(source, layout)
    try:
        results = group_rows(plan)
    except TooManyBandsError:
        rows_will_do = layout.most_rows and not (layout.needs_bands or source.is_remote)
        if layout.banded_as_asked and not rows_will_do:
            raise
        results = group_rows(plan, with_bands=False)
    return checked_scan(plan, results)


def checked_scan(plan: Plan, results: Sequence[Fetched]) -> Scan | None:
    source, layout = plan.source, plan.layout
    results, bands = split_bands(plan, results)
    groupings = [read_cells(result, layout) for result in results]
    first = groupings[0]
    suspects = (not any(key) for key in compress(first.keys, ~first.complete))
    blank_rows = source.count_blank_rows() if any(suspects) else 0
    if first.rows.sum() == blank_rows:
        if source.may_be_empty:
            return None
        raise FairsectError(f"{source.name} is empty: it has no rows.", "give it some rows.")
    _check_no_second_header(first, plan)
    labelled = _labelled(first, plan)
    check_no_summaries(plan, labelled, blank_rows)
    flagged = results[0]
    if any(any(flagged[check.only_after]) for check in plan.checks if check.only_after):
        flagged = flagged | source.ask(_later_checks, plan)
    run_checks(plan, [c for c in plan.checks if c.name in flagged], flagged, blank_rows)
    categorical = [a for a in layout.attributes if plan.field(a).dtype in (nw.Categorical, nw.Enum)]
    rows, lacks_bands = int(first.rows.sum()), len(bands) < len(layout.banded_as_asked)
    may_keep = rows <= layout.most_rows and not source.is_remote
    sample = take_sample(plan, rows) if layout.row_metrics or lacks_bands or may_keep else None
    return Scan(
        source.name,
        groupings,
        labelled,
        blank_rows,
        frozenset(categorical),
        source.notes,
        sample,
        graded_labels=any(results[0].get(GRADED_LABELS, ())),
        off_scale=tuple(m for g in groupings for m in off_scale_models(plan, g.bands, g.rows)),
        bands=dict(zip(layout.banded, bands, strict=False)),
        readings={
            name: own
            for result, cells in zip(results, groupings, strict=True)
            if layout.cluster or layout.needs_quantiles
            for name, own in readings_of(result, cells, layout).items()
        },
    )


def _labelled(cells: Cells, plan: Plan) -> Labelled:
    layout = plan.layout
    attributes = dict(zip(layout.attributes, zip(*cells.keys, strict=True), strict=True))
    weights = [cells.sums[WEIGHT]] if layout.weight else []
    values = [moments[0, 0] for moments in cells.moments if moments.shape[1] == 1]
    bands = {c: [str(b) if b >= 0 else None for b in v.tolist()] for c, v in cells.bands.items()}
    labels = {**attributes, **cells.outcomes, **(bands if layout.count else {})}
    return Labelled(plan.source.name, labels, cells.rows, cells.sums[PEOPLE], weights + values)


def _check_no_second_header(cells: Cells, plan: Plan) -> None:
    """Joining two files by hand leaves a header that would pass for a person."""
    for name, values in cells.outcomes.items():
        headers = {value for value in set(values) if value and fold(value) == fold(name)}
        for key, value in zip(cells.keys, values, strict=True) if headers else ():
            if value in headers and fold(key[0] or "") == fold(plan.layout.attributes[0]):
                raise FairsectError(
                    f"{plan.source.name} repeats its header among the rows.",
                    "remove that line, or give the files that were joined one by one.",
                )


def _later_checks(plan: Plan, _: int) -> Frame:
    return plan.source.sums(plan.parsed(), {c.name: c.summand for c in plan.checks if c.only_after})


def run_checks(
    plan: Plan, checks: Collection[RowCheck], result: Fetched, blank_rows: int = 0
) -> None:
    raised = {check.name for check in checks if any(result[check.name])}
    for check in checks:
        flagged = np.array(result[check.name], float).sum() - blank_rows * check.flags_blank_rows
        if flagged > 0 and check.is_fault(raised):
            raw = plan.field(check.column).raw.alias("example")
            found = plan.source.fetch(plan.parsed().filter(check.flag).select(raw).head(1))
            problem = check.problem.format(example=quote(as_text(found["example"][0]) or "", 40))
            raise FairsectError(
                f"column {quote(check.column)} of {plan.source.name} {problem} "
                f"in {counted(flagged, 'row')}.",
                check.hint,
            )

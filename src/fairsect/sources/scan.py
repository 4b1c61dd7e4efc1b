"""One pass over one source: group its rows, decode the cells, and refuse what is wrong with them.

These are the checks that a source faces by itself: no rows, a repeated header, rows of totals, and
the bad values that the plan's `RowCheck`s counted. A further query is run only on suspicion, or to
fetch an example for an error message. Checks that need all the sources are in `tabulate`.

A scan also keeps the rows in memory for base metrics that cannot be computed from sums. A user's
own metric function needs the rows. ROC AUC is exact with them, and is otherwise approximated from
the score bins. All the labelled rows are kept, or none: nothing is sampled.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key, factorize_rows
from fairsect._core.text import as_text, counted, fold, quote
from fairsect.sources.expressions import Field
from fairsect.sources.grouping import (
    Cells,
    ScoreBinCells,
    TooManyBinsError,
    ValueTexts,
    attribute_texts,
    decode_cells,
    group_rows,
    split_off_score_bins,
    value_texts,
)
from fairsect.sources.layout import Layout
from fairsect.sources.outcomes import parse_number
from fairsect.sources.plan import (
    GRADED_LABELS,
    INCOMPLETE_FLAG,
    LABEL,
    Plan,
    RowCheck,
    attribute_name,
)
from fairsect.sources.source import Frame, QueryResult, Source
from fairsect.sources.totals import RowGroups, check_no_summary_rows
from fairsect.table.design import AttributeType, Meaning
from fairsect.table.statistics import Rows
from fairsect.table.sums import Table

# At most this many rows are kept in memory.
MAX_ROWS = 20_000_000
# Where the score bins are summed anyway, more rows than this are not worth their memory.
MAX_OPTIONAL_ROWS = 1_000_000

# A threshold under 1 is suspect if more than this share of the scores is above 1.
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class KeptRows:
    """One source's labelled rows.

    Attributes:
        frame: A pandas frame of `Plan.labelled_rows`, with a column "subgroup" that indexes `keys`.
        keys: The subgroups' keys, as they were spelled in the source.
    """

    frame: Any
    keys: list[Key]


@dataclass(frozen=True, eq=False)
class Scan:
    """What one pass found in one source.

    Attributes:
        name: The source's name, for messages.
        groupings: The cells. Each grouping covers all the rows, and some of the models.
        score_bins: By score. Empty if there were too many bins, and `kept_rows` stands in.
        row_groups: The main grouping in the form that the checks for totals read.
        blank_rows: The number of rows with no value at all. They are still among the cells.
        categorical: The attributes whose type is categorical, and so never continuous.
        attribute_types: The original values of the attributes that are not plain text.
        notes: What the user should know about how a file was read.
        kept_rows: The rows in memory, if a metric needs them.
        graded_labels: Whether a label that is read as a number is ever other than 0 or 1.
        off_scale: The models with a threshold under 1, where nearly all the scores are above 1.
        value_texts: What each raw value stood for, if the rows will be read again.
        is_shuffled: Whether the engine returns the cells in a different order in each run.
    """

    name: str
    groupings: Sequence[Cells]
    score_bins: Mapping[str, ScoreBinCells]
    row_groups: RowGroups
    blank_rows: int
    categorical: frozenset[str]
    attribute_types: Mapping[str, AttributeType]
    notes: tuple[str, ...]
    kept_rows: KeptRows | None
    graded_labels: bool
    off_scale: tuple[str, ...]
    value_texts: ValueTexts
    is_shuffled: bool


def scan_source(source: Source, layout: Layout) -> Scan | None:
    """Group and check a source's rows. Return None if it has no rows and is allowed to."""
    plan = Plan(source, layout)
    try:
        results = group_rows(plan)
    except TooManyBinsError:
        can_use_rows = layout.max_rows_kept and not (layout.needs_score_bins or source.is_remote)
        if layout.scores_binned_on_request and not can_use_rows:
            raise
        results = group_rows(plan, with_score_bins=False)
    return scan_from_results(plan, results)


def scan_from_results(plan: Plan, results: Sequence[QueryResult]) -> Scan | None:
    """Decode and check the groupings of one source, which may come from a batch's query."""
    source, layout = plan.source, plan.layout
    results, score_bins = split_off_score_bins(plan, results)
    groupings = [decode_cells(result, layout) for result in results]
    main = groupings[0]
    rows = int(main.rows.sum())

    may_have_blank_rows = any(not any(key) for key in compress(main.keys, ~main.complete))
    blank_rows = source.count_blank_rows() if may_have_blank_rows else 0
    if rows == blank_rows:
        if source.may_be_empty:
            return None
        raise FairsectError(f"{source.name} is empty: it has no rows.", "give it some rows.")
    _check_no_repeated_header(main, plan)
    row_groups = RowGroups.from_cells(source.name, main, layout)
    check_no_summary_rows(plan, row_groups, blank_rows)
    _check_no_bad_values(plan, results[0], blank_rows)

    lacks_bins = len(score_bins) < len(layout.scores_binned_on_request)
    rows_fit = rows <= layout.max_rows_kept and not source.is_remote
    kept_rows = _keep_rows(plan, rows) if layout.row_metrics or lacks_bins or rows_fit else None
    texts: dict[str, Mapping[object, str | None]] = {}
    if layout.cluster or layout.needs_quantiles:
        for result, cells in zip(results, groupings, strict=True):
            texts.update(value_texts(result, cells, layout))
    categorical = (a for a in layout.attributes if plan.field(a).dtype in (nw.Categorical, nw.Enum))
    return Scan(
        name=source.name,
        groupings=groupings,
        score_bins=dict(zip(layout.binned_scores, score_bins, strict=False)),
        row_groups=row_groups,
        blank_rows=blank_rows,
        categorical=frozenset(categorical),
        attribute_types=_attribute_types(plan, results[0]),
        notes=source.notes,
        kept_rows=kept_rows,
        graded_labels=any(results[0].get(GRADED_LABELS, ())),
        off_scale=tuple(model for cells in groupings for model in _off_scale_models(plan, cells)),
        value_texts=texts,
        is_shuffled=source.frame.implementation.is_polars(),
    )


def raise_if_flagged(
    plan: Plan, checks: Collection[RowCheck], counts: QueryResult, blank_rows: int = 0
) -> None:
    """Raise the error of the first check that failed, with an example from the data.

    `counts` has a column for each check, which holds the number of rows that it flagged.
    """
    flagged = {check.name for check in checks if any(counts[check.name])}
    for check in checks:
        bad_rows = np.array(counts[check.name], float).sum()
        if check.flags_blank_rows:
            bad_rows -= blank_rows
        if bad_rows > 0 and check.is_error(flagged):
            cell = plan.field(check.column).raw.alias("example")
            first = plan.source.fetch(plan.parsed().filter(check.flag).select(cell).head(1))
            problem = check.problem.format(example=quote(as_text(first["example"][0]) or "", 40))
            raise FairsectError(
                f"column {quote(check.column)} of {plan.source.name} {problem} "
                f"in {counted(bad_rows, 'row')}.",
                check.hint,
            )


def max_rows_to_keep(layout: Layout, source_count: int) -> int:
    """How many rows are worth keeping to make ROC AUC exact.

    Files that keep their rows cannot share a query. So if the score bins are needed anyway, rows
    are kept only from a single source.
    """
    if not any(metric.prefers_rows for metric in layout.metrics):
        return 0
    if not layout.needs_score_bins:
        return MAX_ROWS
    return MAX_OPTIONAL_ROWS if source_count == 1 else 0


def join_kept_rows(
    parts: Sequence[KeptRows],
    meanings: Sequence[Mapping[str, Meaning]],
    table: Table,
    layout: Layout,
) -> Rows:
    """Join the rows of all the sources, sorted in the order of the table's subgroups."""
    import pandas as pd

    rules = layout.level_rules
    index_of = {rules.fold_key(key): index for index, key in enumerate(table.subgroups.keys)}
    frames = []
    for part, meaning in zip(parts, meanings, strict=True):
        keys = rules.rename_keys(part.keys)
        subgroups = np.array([index_of[rules.fold_key(key)] for key in keys], np.intp)
        codes, labels = pd.factorize(part.frame[LABEL])
        positives = meaning.get(layout.label or "", Meaning()).positive
        is_positive = np.array([as_text(label) in positives for label in labels], bool)[codes]
        frames.append(
            part.frame.assign(subgroup=subgroups[part.frame["subgroup"]], positive=is_positive)
        )
    frame = pd.concat(frames).sort_values("subgroup", kind="stable")

    known, outputs = {}, {}
    for index, column in enumerate(layout.outputs):
        known[column] = frame[f"known{index}"].to_numpy(bool)
        outputs[column] = _as_numbers_if_possible(frame[f"output{index}"][known[column]], layout)
    return Rows(
        subgroups=frame["subgroup"].to_numpy(),
        labels=_as_numbers_if_possible(frame[LABEL], layout),
        positive=frame["positive"].to_numpy(),
        weights=frame["weight"].to_numpy(float),
        weighted=layout.weight is not None,
        counts=frame["count"].to_numpy(np.int64),
        complete=~frame[INCOMPLETE_FLAG].to_numpy(bool),
        known=known,
        outputs=outputs,
    )


def _attribute_types(plan: Plan, cells: QueryResult) -> dict[str, AttributeType]:
    """The original values of each attribute that is neither binned nor plain text."""
    types = {}
    for index, attribute in enumerate(plan.layout.attributes):
        field = plan.field(attribute)
        if attribute in plan.layout.bins or field.dtype == nw.String:
            continue
        values = {}
        for value in dict.fromkeys(cells[attribute_name(index)]):
            if text := as_text(value):
                values[text] = value
        if field.dtype in (nw.Categorical, nw.Enum):
            types[attribute] = _categorical_type(plan.source.frame, field, values)
        elif not any(isinstance(value, str) for value in values.values()):
            types[attribute] = AttributeType(values)
    return types


def _categorical_type(frame: Frame, field: Field, values: Mapping[str, object]) -> AttributeType:
    """A categorical column's values, with its categories in the order that the user gave them."""
    if frame.implementation.is_pandas():
        dtype = frame.to_native()[field.alias].dtype
        if dtype.name == "category":
            return AttributeType(values, tuple(dtype.categories), bool(dtype.ordered))
    if isinstance(field.dtype, nw.Enum):
        return AttributeType(values, tuple(field.dtype.categories), ordered=True)
    # The order of a Polars categorical or an Arrow dictionary is only the order of appearance.
    return AttributeType(values, tuple(values[text] for text in sorted(values)))


def _check_no_bad_values(plan: Plan, counts: QueryResult, blank_rows: int) -> None:
    """Apply the plan's checks, first running the deferred ones if there is cause."""
    if any(any(counts[check.only_after]) for check in plan.checks if check.only_after):
        counts = counts | plan.source.fetch_shared(_deferred_checks_query, plan)
    checks = [check for check in plan.checks if check.name in counts]
    raise_if_flagged(plan, checks, counts, blank_rows)


def _deferred_checks_query(plan: Plan, _limit: int) -> Frame:
    flags = {check.name: check.summand for check in plan.checks if check.only_after}
    return plan.source.column_sums(plan.parsed(), flags)


def _check_no_repeated_header(cells: Cells, plan: Plan) -> None:
    """Refuse a header among the rows, as joining two files leaves. It would pass for a person."""
    first_attribute = fold(plan.layout.attributes[0])
    for column, values in cells.outcomes.items():
        headers = {value for value in set(values) if value and fold(value) == fold(column)}
        if not headers:
            continue
        for key, value in zip(cells.keys, values, strict=True):
            if value in headers and fold(key[0] or "") == first_attribute:
                raise FairsectError(
                    f"{plan.source.name} repeats its header among the rows.",
                    "remove that line, or give the files that were joined one by one.",
                )


def _off_scale_models(plan: Plan, cells: Cells) -> Iterator[str]:
    """The models whose threshold suits probabilities, on a score that is nearly always above 1.

    An example is a threshold of 0.5 on a score from 0 to 100. The scores above 1 are counted only
    if nearly all the rows pass the highest such threshold.
    """
    layout = plan.layout
    thresholds = sorted(threshold for threshold in layout.thresholds if 0 < threshold < 1)
    if not thresholds:
        return
    for score, reached in cells.cutoffs_reached.items():
        models = [layout.threshold_model(score, threshold) for threshold in thresholds]
        rank_of_highest = list(layout.cuts_of(score)).index(models[-1])
        nearly_all = _NEARLY_ALL * cells.rows[reached >= 0].sum()
        if cells.rows[reached > rank_of_highest].sum() > nearly_all:
            counts = plan.source.fetch_shared(_scores_above_one_query, plan)
            [above_one] = counts[f"above{layout.scores.index(score)}"]
            if int(str(above_one)) > nearly_all:
                yield from models


def _scores_above_one_query(plan: Plan, _limit: int) -> Frame:
    flags = {
        f"above{index}": (plan.field(score).number > 1).fill_null(False).cast(nw.Int64)
        for index, score in enumerate(plan.layout.scores)
    }
    return plan.source.column_sums(plan.frame, flags)


def _keep_rows(plan: Plan, row_count: int) -> KeptRows:
    """Bring one source's labelled rows into memory, refusing too many or remote ones."""
    import pandas as pd

    layout = plan.layout
    _check_rows_can_be_kept(plan, row_count)
    frame = _to_pandas(plan.labelled_rows())
    codes, texts = [], []
    for key, attribute in zip(plan.attributes, layout.attributes, strict=True):
        attribute_codes, distinct = pd.factorize(frame[key])
        # pandas codes a missing value as −1, which the modulo sends to the None at the end.
        texts.append([*attribute_texts(list(distinct), layout.bins.get(attribute)), None])
        codes.append(attribute_codes % len(texts[-1]))
    subgroups, first_rows = factorize_rows(codes, len(frame))
    keys = [
        tuple(values[column[row]] for values, column in zip(texts, codes, strict=True))
        for row in first_rows
    ]
    return KeptRows(frame.assign(subgroup=subgroups), keys)


def _check_rows_can_be_kept(plan: Plan, row_count: int) -> None:
    if plan.source.is_remote:
        obstacle = f"they are in {plan.source.frame.implementation}"
    elif row_count > MAX_ROWS:
        obstacle = f"the limit is {MAX_ROWS:,}"
    else:
        return
    metrics = plan.layout.row_metrics
    name = metrics[0].name if metrics else "ROC AUC of so many subgroups"
    raise FairsectError(
        f"{name} needs the rows in memory, and {obstacle}.",
        "audit a sample of them, or use a metric that is a rate or a mean.",
    )


def _to_pandas(query: Frame) -> Any:
    """Run a query into a pandas frame, without needing pyarrow."""
    import pandas as pd

    if query.implementation is nw.Implementation.DUCKDB:
        return query.to_native().df()
    eager = query.collect() if isinstance(query, nw.LazyFrame) else query
    return pd.DataFrame({column.name: column.to_numpy() for column in eager.iter_columns()})


def _as_numbers_if_possible(column: Any, layout: Layout) -> Any:
    """A series as an array. Text that is all numbers, as in a CSV file, becomes numbers."""
    import pandas as pd

    if column.dtype.kind != "O":
        return column.to_numpy()
    codes, distinct = pd.factorize(column)
    numbers = [parse_number(as_text(cell) or "", layout.decimal) for cell in distinct]
    if None in numbers:
        return column.to_numpy()
    return pd.Series(numbers, dtype=float).convert_dtypes().to_numpy()[codes]

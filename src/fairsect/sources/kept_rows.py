"""Keeping the rows in memory, for the base metrics that cannot be computed from sums.

A user's own metric function needs the rows. ROC AUC is exact with them, and is otherwise
approximated from the score bins. All the labelled rows are kept, or none: nothing is sampled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key, factorize_rows
from fairsect._core.text import as_text
from fairsect.sources.cells import attribute_texts
from fairsect.sources.layout import Layout
from fairsect.sources.number_parsing import parse_number
from fairsect.sources.plan import INCOMPLETE_FLAG, LABEL, Plan
from fairsect.sources.source import Frame
from fairsect.table.intake import Meaning
from fairsect.table.statistics import Rows
from fairsect.table.sums import Table

MAX_ROWS = 20_000_000
# Where the score bins are summed anyway, more rows than this are not worth their memory.
MAX_OPTIONAL_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class KeptRows:
    """One source's labelled rows.

    Attributes:
        frame: A pandas frame of `Plan.labelled_rows`, with a column "subgroup" that indexes `keys`.
        keys: The subgroups' keys, as they were spelled in the source.
    """

    frame: Any
    keys: list[Key]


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


def keep_rows(plan: Plan, row_count: int) -> KeptRows:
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

"""The rows themselves, in memory, for the base metrics that cannot be had from sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key, combine, folded
from fairsect._core.text import as_text
from fairsect.sources.layout import Layout
from fairsect.sources.numbers import parse_number
from fairsect.sources.plan import INCOMPLETE, Plan, attribute_texts
from fairsect.table.intake import Meaning
from fairsect.table.rows import Rows
from fairsect.table.sums import Table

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
    subgroup, first = combine(codes, len(frame))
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

    common = partial(folded, keep_case=layout.keep_case)
    place = {common(key): index for index, key in enumerate(table.subgroups.keys)}
    frames = []
    for sample, meaning in zip(samples, meanings, strict=True):
        keys = layout.renaming.keys(sample.keys)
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

"""One source's cells, once they have passed every check that a source faces by itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import narwhals as nw
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_text, counted, fold, quote
from fairsect.sources.band_cells import BandCells, split_bands
from fairsect.sources.cells import Cells, Readings, read_cells, readings_of
from fairsect.sources.grouping import TooManyBandsError, group_rows
from fairsect.sources.layout import Layout
from fairsect.sources.plan import (
    GRADED_LABELS,
    Plan,
    RowCheck,
)
from fairsect.sources.samples import Sample, take_sample
from fairsect.sources.scale import off_scale_models
from fairsect.sources.source import Fetched, Frame, Source
from fairsect.sources.summaries.detection import check_no_summaries
from fairsect.sources.summaries.totals import Labelled
from fairsect.table.statistics import PEOPLE, WEIGHT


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

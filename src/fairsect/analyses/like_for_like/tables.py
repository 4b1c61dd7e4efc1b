"""The table of each subgroup's raw and adjusted rate."""

from collections.abc import Sequence

from fairsect._core.subgroups import describe
from fairsect.analyses.like_for_like.results import AdjustedSubgroup, PooledResult
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Subgroup
from fairsect.render import notation
from fairsect.render.answer import interval_header
from fairsect.render.blocks import (
    TextRow,
    TextTable,
)
from fairsect.render.notation import format_count, format_value


def adjusted_table(
    result: PooledResult, audit: BaseAudit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
) -> TextTable:
    metric, found = result.base_metric, [each.key for each in result.findings if each.clear]

    def row(subgroup: Subgroup) -> TextRow:
        assert isinstance(subgroup, AdjustedSubgroup)
        cells = [
            describe(subgroup.key.values()),
            format_value(metric, subgroup.raw_value),
            format_value(metric, subgroup.value),
            notation.format_interval(metric, subgroup.interval),
            format_count(subgroup.people),
        ]
        return TextRow(cells, strong=subgroup.key in found)

    size = "clusters" if audit.cluster else "out of" if metric.among else "people"
    headers = [" / ".join(subgroups[0].key), "raw", "like for like", interval_header(audit), size]
    return TextTable(headers, [*map(row, subgroups), *more], attached=True)

"""Each subgroup's rate, with its interval and size."""

from collections.abc import Iterator, Sequence

from fairsect._core.subgroups import describe
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.like_for_like.results import AdjustedSubgroup, PooledResult
from fairsect.auditing.results import Result, Subgroup
from fairsect.render import notation
from fairsect.render.answer import interval_header
from fairsect.render.blocks import (
    TextRow,
    TextTable,
)
from fairsect.render.notation import format_count, format_value, subgroup_name
from fairsect.render.outline import (
    RenderOptions,
)

MOST_UNSCORED = 5


def adjusted_table(
    result: PooledResult, audit: Audit, subgroups: Sequence[Subgroup], more: Sequence[TextRow]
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


def unscored_sentences(result: Result, options: RenderOptions) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for subgroup in result.subgroups:
        if subgroup.withheld:
            by_reason.setdefault("Withheld", []).append(subgroup_name(subgroup.key))
        elif subgroup.excluded:
            undefined = subgroup.value is None
            rate = "" if undefined else f" ({format_value(result.base_metric, subgroup.value)})"
            status = "Undefined and not scored" if undefined else "Not scored"
            reason = f"{status}, having {subgroup.excluded}"
            by_reason.setdefault(reason, []).append(subgroup_name(subgroup.key) + rate)
    for reason, names in by_reason.items():
        if not options.is_full_text and (hidden := names[MOST_UNSCORED:]):
            names[MOST_UNSCORED:] = [f"and {len(hidden):,} more (see {options.elsewhere})"]
        yield f"{reason}: {'; '.join(names)}."

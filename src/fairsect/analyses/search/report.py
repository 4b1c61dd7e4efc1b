"""The public function `fairsect.search`, the report that it returns, and that report's outline.

`SearchRedactor` withholds small subgroups by the method of `reporting.redaction`.
"""

from dataclasses import dataclass, replace
from functools import partial

from fairsect.analyses.search.answer import answer_card, every_group, groups_found
from fairsect.analyses.search.compute import search_table
from fairsect.analyses.search.options import SearchCall
from fairsect.analyses.search.results import Search
from fairsect.auditing.settings import read_settings
from fairsect.metrics.catalogue import require_rate
from fairsect.options.mechanism import Given
from fairsect.options.signatures import command_line, takes
from fairsect.render.exports import LongTable, Row, figures_of, value_and_interval
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.reporting.long_table import key_name, rate_figures, scope_frame, scope_path, scope_row
from fairsect.reporting.provenance import (
    backward_decisions_warning,
    closing_note,
    data_and_method,
    how_it_was_made,
    unequal_shares_warning,
    unknown_direction_warning,
    user_title,
)
from fairsect.reporting.redaction import Redactor, WithheldTally
from fairsect.reporting.withheld import pooled_only_notice, withheld_warning
from fairsect.sources.inputs import Input

# Stands for an attribute that a group does not fix. None would mean that its value is missing.
_ANY_VALUE = "(any)"


class SearchRedactor(Redactor[Search]):
    """Repeats a search without the small subgroups, and marks the rates that lost any."""

    lists_withheld_keys = True
    names_withheld_subgroups = True

    def mark_results(self, result: Search, tally: WithheldTally) -> Search:
        searched = (replace(rates, withheld=tally.for_scope(rates)) for rates in result.searched)
        return replace(result, searched=tuple(searched))


def _details(search: Search) -> str:
    """Name what the full output adds to the summary, or return "" if it adds no groups."""
    return "the narrower groups" if any(group.folded for group in search.groups) else ""


def _method_notes(search: Search) -> list[str]:
    """Describe the max-T correction to a page's reader."""
    return [
        "Trying many groups turns up some that differ by luck. Each p allows for that: it is how "
        "often a fair model would show any group as extreme as this one. Groups are listed if p is "
        f"at most {search.alpha:g}."
    ]


OUTLINE: Outline[Search] = Outline(
    summary=[
        user_title,
        backward_decisions_warning,
        withheld_warning(),
        pooled_only_notice,
        unknown_direction_warning,
        unequal_shares_warning,
        answer_card,
        groups_found,
        data_and_method(_details),
        closing_note,
    ],
    details=[every_group, how_it_was_made(_method_notes)],
    page_title="Which groups fare differently",
)


@dataclass(frozen=True, repr=False)
class SearchReport(Tabular, Search):
    """The report that `fairsect.search` returns. Its frames have a row for each of the "groups".

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> report = fairsect.search(rows, sensitive="sex", prediction="hired", count="n")
        >>> report.groups[0].key
        {'sex': 'F'}
    """

    _outline = OUTLINE
    _redactor = SearchRedactor

    def _long_table(self) -> LongTable:
        """Return the number of groups found, and a row for each that is not nested in another."""
        rows = [Row("summaries", {"groups_found": len(self.groups)}, tracked=["groups_found"])]
        unfixed = dict.fromkeys(self.sensitive, _ANY_VALUE)
        rows += (
            scope_row(
                "groups",
                group,
                figures_of(group),
                key={**unfixed, **group.key},
                path=(*scope_path(group), key_name(group.key)),
                tracked=value_and_interval(group),
            )
            for group in self.groups
        )
        figures = (*rate_figures(self), "rest", "worse_off", "p_value")
        frame = scope_frame(self, figures, attributes=(*self.control, *self.sensitive))
        return LongTable({"groups": frame}, rows)


@takes(SearchCall)
def search(call: SearchCall, given: Given) -> SearchReport:
    """Find the groups whose rate differs significantly from everyone else's, strongest first.

    Each group of up to `depth` attributes is compared with everyone else by a G test. The p-values
    have a single-step max-T correction (Westfall–Young) for every group that was tested, over all
    models, metrics and strata. Its draws are permutations or, with weights, clusters or soft
    counts, a parametric bootstrap. The search takes only base metrics that are rates of decisions.

    Returns:
        The report, whose `groups` are the statistically significant ones.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"site": list("aabbcc"), "hired": [1, 0] * 3, "n": [10, 90, 50, 50, 50, 50]}
        >>> report = fairsect.search(rows, sensitive="site", prediction="hired", count="n")
        >>> report.groups[0].key
        {'site': 'a'}
    """
    require_rate(call.metric, "the search takes")
    source = Input(call.data, given)
    settings = read_settings(source.design, **{**source.outcome_options, **given})
    settings = replace(settings, metas=())  # A search computes no scores.
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    analyse = partial(search_table, settings=settings, depth=call.depth)
    command = command_line("search", call, given)
    return outputs.write(SearchReport._from_table(analyse, source.read(), settings, command))

"""A search's long table, from which its data frames and `to_metrics()` are made.

The table has one row for the number of groups found, and one row for each group that is listed.
Groups that are folded under another are only in the JSON.
"""

from fairsect.analyses.search.results import Search
from fairsect.render.exports import LongTable, Row, figures_of, value_and_interval
from fairsect.reporting.long_table import key_name, rate_figures, scope_frame, scope_path, scope_row

# Stands for an attribute that a group does not fix. None would mean that its value is missing.
_ANY_VALUE = "(any)"


def search_long_table(search: Search) -> LongTable:
    """Return all of a search's figures. Its one frame has a row for each of the "groups"."""
    rows = [Row("summaries", {"groups_found": len(search.groups)}, tracked=["groups_found"])]
    unfixed = dict.fromkeys(search.sensitive, _ANY_VALUE)
    rows += (
        scope_row(
            "groups",
            group,
            figures_of(group),
            key={**unfixed, **group.key},
            path=(*scope_path(group), key_name(group.key)),
            tracked=value_and_interval(group),
        )
        for group in search.groups
    )
    figures = (*rate_figures(search), "rest", "worse_off", "p_value")
    frame = scope_frame(search, figures, attributes=(*search.control, *search.sensitive))
    return LongTable({"groups": frame}, rows)

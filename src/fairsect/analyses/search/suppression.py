"""Small-cell suppression for a search.

The search is run again on a table without the small subgroups, so that no group's figures can
reveal theirs. `reporting.redaction.Redactor` does that work. This module only records, in each set
of rates that was searched, which subgroups were withheld.
"""

from dataclasses import replace

from fairsect.analyses.search.results import Search
from fairsect.reporting.redaction import Redactor, WithheldTally


class SearchRedactor(Redactor[Search]):
    """Marks each set of rates that was searched with the subgroups withheld from it."""

    lists_withheld_keys = True
    names_withheld_subgroups = True

    def mark_results(self, result: Search, tally: WithheldTally) -> Search:
        searched = (replace(rates, withheld=tally.for_scope(rates)) for rates in result.searched)
        return replace(result, searched=tuple(searched))

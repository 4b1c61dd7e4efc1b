"""How a search withholds small subgroups: it is run again without them, and names them."""

from dataclasses import replace

from fairsect.analyses.search.results import Search
from fairsect.reporting.redaction import Redactor, WithheldTally


class SearchRedactor(Redactor[Search]):
    """Says of each set of rates that was searched whom it leaves out."""

    lists_withheld_keys = True
    names_withheld_subgroups = True

    def mark_results(self, result: Search, tally: WithheldTally) -> Search:
        searched = (replace(rates, withheld=tally.for_scope(rates)) for rates in result.searched)
        return replace(result, searched=tuple(searched))

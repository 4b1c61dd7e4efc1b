"""The options of `fairsect.search`, and its command."""

from fairsect.options.declarations import DataOptions, FileOptions, RateOptions, ReadOptions
from fairsect.options.kinds import Whole
from fairsect.options.mechanism import Command, option


class SearchCall(FileOptions, RateOptions, ReadOptions, DataOptions):
    """The options of a search: those that read the data and choose the rates, and `depth`."""

    depth: Whole[int] = option("How many attributes a group fixes at most.", default=3, least=1)


COMMAND = Command(
    name="search",
    function="search",
    options=SearchCall,
    help="Find the groups whose rate really differs from everyone else's.",
)

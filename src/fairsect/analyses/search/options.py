"""Every option, declared once. A class's options follow those of its bases, last base first."""

from fairsect.options.declarations import DataOptions, FileOptions, RateOptions, ReadOptions
from fairsect.options.kinds import Whole
from fairsect.options.mechanism import option


class SearchCall(FileOptions, RateOptions, ReadOptions, DataOptions):
    depth: Whole[int] = option("How many attributes a group fixes at most.", default=3, least=1)

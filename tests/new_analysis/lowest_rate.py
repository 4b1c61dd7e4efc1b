"""A whole analysis, as small as one can be: which subgroup has the lowest rate?

In the package, its parts would be options.py, compute.py, answer.py and report.py of one folder.
"""

from dataclasses import dataclass
from functools import partial

from fairsect.auditing.base_report import Provenance
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.settings import read_settings
from fairsect.options.declarations import DataOptions, FileOptions, RateOptions, ReadOptions
from fairsect.options.mechanism import Command
from fairsect.options.signatures import command_line, takes
from fairsect.render.answer import Answer
from fairsect.render.exports import Frame, LongTable, Row
from fairsect.render.notation import format_percent, subgroup_name
from fairsect.render.outline import Outline, section
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.reporting.provenance import data_and_method
from fairsect.sources.inputs import Input


# The options, and the command that takes them as flags.
class LowestCall(FileOptions, RateOptions, ReadOptions, DataOptions):
    pass


COMMAND = Command(
    name="lowest", function="lowest", options=LowestCall, help="Find the lowest rate."
)


# The result, whose fields are the keys of the JSON.
@dataclass(frozen=True)
class Lowest(Provenance):
    key: dict
    rate: float


# The computation reads only its table, so running it on a smaller table withholds small subgroups.
def find_lowest(table, settings):
    rates = next(settings.rates(table))
    lowest = min(rates.included, key=lambda subgroup: rates.shares[subgroup, 0])
    return Lowest(
        **vars(provenance_of(table, settings)),
        key=rates.subgroups.named(lowest),
        rate=float(rates.shares[lowest, 0]),
    )


# The answer, in words.
@section("The answer")
def answer(result, options):
    name, rate = subgroup_name(result.key), format_percent(result.rate)
    yield Answer(f"{name} has the lowest rate, at {rate}.").card()


# The report, which has text, JSON, HTML, Markdown and frames.
@dataclass(frozen=True, repr=False)
class LowestReport(Tabular, Lowest):
    _outline = Outline([answer, data_and_method()], page_title="The lowest rate")

    def _long_table(self):
        frame = Frame(attributes=self.sensitive, figures=["rate"])
        row = Row("lowest", {"rate": self.rate}, self.key, tracked=["rate"])
        return LongTable({"lowest": frame}, [row])


@takes(LowestCall)
def lowest(call, given):
    """Find the subgroup with the lowest rate."""
    source = Input(call.data, given, call.metric)
    settings = read_settings(source.design, **given)
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    analyse = partial(find_lowest, settings=settings)
    command = command_line("lowest", call, given)
    return outputs.write(LowestReport._from_table(analyse, source.read(), settings, command))

"""`fairsect.audit`, and the report that it returns."""

from dataclasses import dataclass
from functools import partial

from fairsect.analyses.audit.compute import audit_table
from fairsect.analyses.audit.exports import audit_long_table
from fairsect.analyses.audit.options import AuditCall
from fairsect.analyses.audit.outline import OUTLINE
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.audit.suppression import AuditRedactor
from fairsect.auditing.settings import read_settings
from fairsect.options.command_lines import command_line
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.exports import LongTable
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.sources.inputs import Input


@dataclass(frozen=True, repr=False)
class Report(Tabular, Audit):
    """What `fairsect.audit` returns. Its frames have rows of "subgroups" or of "scores".

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", count="n")
        >>> report.results[0].overall
        0.5
    """

    _outline = OUTLINE
    _redactor = AuditRedactor

    def _long_table(self) -> LongTable:
        return audit_long_table(self)


@takes(AuditCall)
def audit(call: AuditCall, given: Given) -> Report:
    """Each subgroup's rate, and the fairness score under each meta-metric.

    Returns:
        The report, with one result for each model, base metric, stratum and class.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
        >>> gap = "max:one-vs-all"
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", meta=gap)
        >>> [result] = report.results
        >>> [subgroup.value for subgroup in result.subgroups], result.scores[0].value
        ([0.5, 1.0], 0.5)
    """
    source = Input(call.data, given, call.metric, of_scores=True)
    settings = read_settings(source.design, **{**source.outcome_options, **given})
    # The settings and the destinations are checked before the slow step of reading the rows.
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    table = source.read()
    if table.design.band_metrics != source.design.band_metrics:
        # Reading showed that the scores are not probabilities, which changes the default metrics.
        settings = read_settings(table.design, **given)
    analyse = partial(audit_table, settings=settings)
    command = command_line("audit", call, given)
    return outputs.write(Report._from_table(analyse, table, settings, command))

"""The public functions that take data: tabulate, audit, search and check."""

from dataclasses import dataclass, field
from functools import partial

from fairsect.analyses.audit.answer import (
    backward_scores,
    headlines,
    many_are_set_aside,
    other_findings,
)
from fairsect.analyses.audit.compute import audit_table
from fairsect.analyses.audit.options import AuditCall
from fairsect.analyses.audit.result_sections import for_each_result
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.audit.score_sections import glossary, score_panel, scores_in_short
from fairsect.analyses.audit.subgroup_sections import (
    alone_and_together,
    each_subgroup,
    subgroups_that_matter,
)
from fairsect.analyses.comparison.sections import (
    models_compared,
    other_tables,
    stratum_by_stratum,
    which_model,
)
from fairsect.analyses.like_for_like.answer import like_for_like
from fairsect.analyses.scores.calibration_answer import (
    calibration_first,
    calibration_later,
    every_calibration,
    expected_and_observed,
)
from fairsect.analyses.scores.cutoff_answer import (
    after_the_finding,
    at_every_cutoff,
    first_if_uncut,
    in_full,
)
from fairsect.analyses.scores.points_answer import (
    at_each_score,
    every_subgroup_at_each_score,
    same_score_first,
    same_score_later,
)
from fairsect.auditing.results import Provenance
from fairsect.auditing.settings import read_settings
from fairsect.options.command_lines import command_line
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.outline import Outline, Section
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.reporting.provenance import (
    backward_decisions_warning,
    closing_note,
    data_and_method,
    how_it_was_made,
    unequal_shares_warning,
    unknown_direction_warning,
    user_title,
)
from fairsect.reporting.redaction import Deferred
from fairsect.reporting.withheld import many_are_withheld, strata_are_withheld
from fairsect.sources.inputs import Input

# A check shows these too, after its own reasons.
DETAILS: list[Section[Audit]] = [
    other_findings,
    models_compared,
    in_full,
    every_calibration,
    every_subgroup_at_each_score,
    for_each_result(each_subgroup, score_panel, alone_and_together),
    glossary,
    how_it_was_made,
]
OUTLINE: Outline[Audit] = Outline(
    summary=[
        user_title,
        backward_decisions_warning,
        many_are_withheld,
        many_are_set_aside,
        strata_are_withheld,
        unknown_direction_warning,
        backward_scores,
        first_if_uncut,
        calibration_first,
        same_score_first,
        unequal_shares_warning,
        which_model,
        stratum_by_stratum,
        headlines,
        after_the_finding,
        calibration_later,
        same_score_later,
        other_tables,
        at_every_cutoff,
        expected_and_observed,
        at_each_score,
        for_each_result(subgroups_that_matter),
        scores_in_short,
        data_and_method,
        closing_note,
    ],
    details=[like_for_like, *DETAILS],
)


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

    command: str | None = field(default=None, compare=False)
    _for_a_page: Deferred[Provenance | None] | None = field(default=None, compare=False)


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
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    table = source.read()
    if table.design.band_metrics != source.design.band_metrics:  # The scores are no probabilities.
        settings = read_settings(table.design, **given)
    analyse = partial(audit_table, settings=settings)
    return outputs.write(Report._of(analyse, table, settings, command_line("audit", call, given)))

"""`fairsect.check`, which holds a model to a policy, and the report that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from fairsect.analyses.audit.outline import detail_sections
from fairsect.analyses.gate.compute import check_table, policy_settings
from fairsect.analyses.gate.exports import check_long_table
from fairsect.analyses.gate.options import CheckCall
from fairsect.analyses.gate.policy import Overrides
from fairsect.analyses.gate.results import Check
from fairsect.analyses.gate.sections import (
    calibration_beside_the_verdict,
    hashes,
    reasons,
    rule_verdicts,
)
from fairsect.analyses.gate.suppression import CheckRedactor
from fairsect.analyses.like_for_like.sections import like_for_like
from fairsect.options.command_lines import command_line
from fairsect.options.mechanism import Given
from fairsect.options.signatures import repeatable, takes
from fairsect.render.exports import LongTable
from fairsect.render.outline import Outline
from fairsect.reporting.alerts import backward_decisions_warning, unequal_shares_warning
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.reporting.provenance import closing_note, data_and_method, user_title
from fairsect.reporting.withheld import pooled_only_notice, withheld_warning
from fairsect.sources.inputs import Input

OUTLINE: Outline[Check] = Outline(
    summary=[
        user_title,
        backward_decisions_warning,
        withheld_warning("The verdicts still rest on everyone."),
        pooled_only_notice,
        rule_verdicts,
        unequal_shares_warning,
        calibration_beside_the_verdict,
        data_and_method(lambda check: "the reasons in full"),
        hashes,
        closing_note,
    ],
    details=[like_for_like, reasons, *detail_sections(after_summary=False)],
    page_title="Fairness check",
)


@dataclass(frozen=True, repr=False)
class CheckReport(Tabular, Check):
    """What `fairsect.check` returns. Its frames have rows of "rules", "subgroups" or "scores".

    It is true only for a pass, so that `assert fairsect.check(...)` is a gate.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.2}
        >>> policy = {"sensitive": "sex", "rule": [rule | {"rationale": "Equal access."}]}
        >>> bool(fairsect.check(rows, policy, prediction="hired", count="n"))
        False
    """

    _outline = OUTLINE
    _redactor = CheckRedactor

    def _long_table(self) -> LongTable:
        return check_long_table(self)

    def __bool__(self) -> bool:
        return self.verdict == "pass"


@takes(CheckCall)
def check(call: CheckCall, given: Given) -> CheckReport:
    """Judge whether a model meets the rules of a policy.

    An option that is given here replaces the same option in the policy, and the report says so.
    `baseline` also replaces the baseline of every rule. An option that is not given takes the
    policy's value, or else its default.

    Returns:
        The report, whose `verdict` is pass, fail or inconclusive. It is true only for a pass.

    Raises:
        FairsectError: If the policy or an option is wrong, or the data cannot be read as they say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.2}
        >>> policy = {"sensitive": "sex", "rule": [rule | {"rationale": "Equal access."}]}
        >>> fairsect.check(rows, policy, prediction="hired", count="n").verdict
        'fail'
    """
    overrides = Overrides.of(repeatable(call.policy), given)
    policy = overrides.policy
    source = Input(call.data, policy.options, policy.metrics, calibrates=True)
    settings = policy_settings(policy, source.design, source.outcome_options)
    overrides.refuse_unused_reference(settings)
    inputs = [*source.parts, call.policy]
    outputs = Outputs(call.json, call.html, inputs=inputs, others={"markdown": call.markdown})

    # The report gives a command that repeats the check. A command line cannot hold a dict, or turn
    # off an option of the policy, so in those cases the user must write a policy file.
    needs_a_new_file = isinstance(call.policy, Mapping) or overrides.removes_an_option
    policy_path = "YOUR-POLICY.toml" if needs_a_new_file else str(call.policy)
    command = command_line("check", call, {**given, "policy": policy_path})

    analyse = partial(check_table, policy=policy, settings=settings, notes=[*overrides.notes()])
    report = CheckReport._from_table(analyse, source.read(), settings, command)
    overrides.refuse_unjudged_models(report.unjudged_models)
    return outputs.write(report)

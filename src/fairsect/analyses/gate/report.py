"""`fairsect.check`, which holds a model to a policy, and the report that it returns."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from fairsect._core.allowlist import carry_over
from fairsect._core.reasons import Why
from fairsect.analyses.audit.outline import detail_sections, like_for_like
from fairsect.analyses.audit.report import POOLED_AUDIT_FIELDS, AuditRedactor, audit_long_table
from fairsect.analyses.gate.answer import (
    calibration_beside_the_verdict,
    hashes,
    rule_reasons,
    rule_verdicts,
)
from fairsect.analyses.gate.compute import check_table, policy_settings
from fairsect.analyses.gate.options import CheckCall
from fairsect.analyses.gate.policy import Overrides
from fairsect.analyses.gate.reasons import rule_reason, with_reason
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.inference.verdict import Verdict
from fairsect.options.mechanism import Given
from fairsect.options.signatures import command_line, repeatable, takes
from fairsect.render.exports import KeyPath, LongTable, Row, figures_of, value_and_interval
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Outputs, Tabular
from fairsect.reporting.long_table import scope_frame, scope_path, scope_row
from fairsect.reporting.provenance import (
    backward_decisions_warning,
    closing_note,
    data_and_method,
    unequal_shares_warning,
    user_title,
)
from fairsect.reporting.withheld import pooled_only_notice, reason_among_the_shown, withheld_warning
from fairsect.sources.inputs import Input

_CASE_FIGURES = ("value", "low", "high", "verdict", "reason", "share_cleared", "rows_needed")
# Each case has its own model and metric, and the other two keys hold no limit.
_TERMS_WITHOUT_A_COLUMN = ("metric", "model", "rationale", "judge")

# The fields that hold no figure of a single stratum, provided that every rule is pooled.
_POOLED_CHECK_FIELDS = f"{POOLED_AUDIT_FIELDS} verdict policy version unjudged_models"
_POOLED_RULE_FIELDS = "terms verdict reason statement"
_POOLED_CASE_FIELDS = """
    model metric stratum class_ base_metric value interval verdict reason failing left_out
    worst_case decides_nothing subgroups share_cleared rows_needed settling_min_size guard
    verdict_shown test test_verdict obstacles excluded levels_down too_wide remedy
"""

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
    details=[like_for_like, rule_reasons, *detail_sections(after_summary=False)],
    page_title="Fairness check",
)


class CheckRedactor(AuditRedactor[Check]):
    """Withholds a check's small subgroups: its verdicts cover everyone, and its figures do not.

    The policy is checked twice, with and without the small cells. The published check is the one
    without them, and takes nothing from the other but the verdicts. So a small subgroup can still
    fail a rule while its figures stay private. `reporting.redaction` has the rest of the method.
    """

    # With a subgroup's name, the verdict could reveal that subgroup's result.
    names_withheld_subgroups = False

    def redacted(self, below: int, whole: Check | None = None) -> Check | None:
        shown = super().redacted(below)
        if shown is None:
            return None
        if whole is None:
            whole = self.analyse(self.table)

        rules = []
        for rule, whole_rule in zip(shown.rules, whole.rules, strict=True):
            case_verdicts = {case.scope_key: case.verdict for case in whole_rule.cases}
            rules.append(_rule_with_verdicts(rule, whole_rule.verdict, case_verdicts))
        # A guess at the withheld cells could be tested against the whole table's hash, and the
        # hash of the shown table would match no table that the user has.
        return replace(
            shown,
            verdict=whole.verdict,
            rules=tuple(rules),
            table_sha256=None,
            incomplete_sha256=None,
        )

    def pooled_only(self, result: Check) -> Check | None:
        """Return the pooled figures alone, or None if some rule judges single strata."""
        if any(case.stratum for rule in result.rules for case in rule.cases):
            return None
        return self.keep_pooled_figures(
            result,
            _POOLED_CHECK_FIELDS,
            rules=tuple(_pooled_rule(rule) for rule in result.rules),
            table_sha256=None,
            incomplete_sha256=None,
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
        return _check_long_table(self)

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


def _check_long_table(check: Check) -> LongTable:
    """Return all of a check's figures. Its "rules" frame has a row for each case of each rule."""
    rows = [_verdict_row((), check.verdict)]
    uses_of_name = Counter(rule.name for rule in check.rules)
    for number, rule in enumerate(check.rules, 1):
        name = rule.name if uses_of_name[rule.name] == 1 else f"{rule.name} {number}"
        rows.append(_verdict_row((name,), rule.verdict))
        rows += (
            scope_row(
                "rules",
                case,
                {**rule.terms, **figures_of(case)},
                path=(name, *scope_path(case)),
                tracked=(*value_and_interval(case), "share_cleared", "rows_needed"),
            )
            for case in rule.cases
        )

    terms = dict.fromkeys(term for rule in check.rules for term in rule.terms)
    columns = [term for term in terms if term not in _TERMS_WITHOUT_A_COLUMN]
    frame = scope_frame(check, (*columns, *_CASE_FIGURES), attributes=check.control)
    audit = audit_long_table(check)
    return LongTable({"rules": frame, **audit.frames}, [*rows, *audit.rows])


def _verdict_row(path: KeyPath, verdict: Verdict) -> Row:
    """Return a verdict as two numbers, which are both 0 if it is inconclusive."""
    figures = {"passed": verdict == "pass", "failed": verdict == "fail"}
    return Row("verdicts", figures, path=path, tracked=tuple(figures))


def _pooled_rule(rule: RuleVerdict) -> RuleVerdict:
    cases = tuple(carry_over(case, _POOLED_CASE_FIELDS) for case in rule.cases)
    return carry_over(rule, _POOLED_RULE_FIELDS, cases=cases)


def _rule_with_verdicts(
    shown: RuleVerdict, verdict: Verdict, case_verdicts: Mapping[Hashable, Verdict]
) -> RuleVerdict:
    """Return a rule with the figures of those shown, and the given verdicts on everyone."""
    cases = [_without_withheld_exclusions(case) for case in shown.cases]
    reason = reason_among_the_shown(rule_reason(cases), verdict, shown.verdict)
    cases = [_case_with_verdict(case, case_verdicts.get(case.scope_key, verdict)) for case in cases]
    return replace(shown, verdict=verdict, reason=reason, cases=tuple(cases))


def _without_withheld_exclusions(case: Case) -> Case:
    """Stop a case from saying that withheld subgroups took no part, as its verdict covers them."""
    excluded = [(key, cause) for key, cause in case.excluded if not Why.WITHHELD.explains(cause)]
    return with_reason(replace(case, excluded=tuple(excluded)))


def _case_with_verdict(shown: Case, verdict: Verdict) -> Case:
    """Return a case with the figures of those shown, and the given verdict on everyone."""
    if verdict == shown.verdict:
        return shown
    case = replace(
        shown,
        verdict=verdict,
        verdict_shown=shown.verdict,
        # What would settle the case for those shown need not settle it for everyone.
        rows_needed=None,
        settling_min_size=None,
        remedy=None,
    )
    return with_reason(case)

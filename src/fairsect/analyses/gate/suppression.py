"""How a check withholds small subgroups: its verdicts cover everyone, and its figures do not.

The policy is checked twice, with and without the small cells. The published check is the one
without them, and takes nothing from the other but the verdicts. So a small subgroup can still fail
a rule, and its figures stay private. `reporting.redaction` describes the rest of the method.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from fairsect._core.allowlist import carry_over
from fairsect._core.reasons import Why
from fairsect.analyses.audit.suppression import POOLED_AUDIT_FIELDS, AuditRedactor
from fairsect.analyses.gate.reasons import rule_reason, with_reason
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.inference.verdict import Verdict
from fairsect.reporting.withheld import reason_among_the_shown

# The fields that hold no figure of a single stratum, provided that every rule is pooled.
_POOLED_CHECK_FIELDS = f"{POOLED_AUDIT_FIELDS} verdict policy version unjudged_models"
_POOLED_RULE_FIELDS = "terms verdict reason statement"
_POOLED_CASE_FIELDS = """
    model metric stratum class_ base_metric value interval verdict reason failing left_out
    worst_case decides_nothing subgroups share_cleared rows_needed settling_min_size guard
    verdict_shown test test_verdict obstacles excluded levels_down too_wide remedy
"""


class CheckRedactor(AuditRedactor[Check]):
    """Gives a check of the large subgroups the verdicts of the check of everyone."""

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

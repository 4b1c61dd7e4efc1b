"""The gate: each rule's verdict on a table of sums."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from fairsect._core.reasons import Why
from fairsect.analyses.gate.compute import deciding_reason
from fairsect.analyses.gate.results import Case, Check, RuleVerdict, with_reason
from fairsect.inference.verdict import Verdict
from fairsect.reporting.withheld import reason_among_the_shown

if TYPE_CHECKING:
    pass


# MERGED from render.withholding.verdicts:
# A check that withholds: its figures are of those who are shown, and its verdicts of everyone.


C = TypeVar("C", bound=Check)


def with_verdicts_of(whole: Check, shown: C) -> C:
    """Nothing else is taken from the `whole` check.

    There is no hash: a guess at the withheld cells could be tested against the whole table's, and
    any other would match no table that the user has.
    """
    rules = tuple(map(_rule, whole.rules, shown.rules))
    return replace(
        shown, verdict=whole.verdict, rules=rules, table_sha256=None, incomplete_sha256=None
    )


def _rule(whole: RuleVerdict, shown: RuleVerdict) -> RuleVerdict:
    verdicts = {case.scope_key: case.verdict for case in whole.cases}
    cases = [_without_the_withheld(case) for case in shown.cases]
    return replace(
        shown,
        verdict=whole.verdict,
        reason=reason_among_the_shown(deciding_reason(cases), whole.verdict, shown.verdict),
        cases=tuple(_case(case, verdicts.get(case.scope_key, whole.verdict)) for case in cases),
    )


def _without_the_withheld(case: Case) -> Case:
    """They took no part in its figures, but they did in its verdict."""
    absent = tuple((key, why) for key, why in case.absent if not Why.WITHHELD.explains(why))
    return case if absent == case.absent else with_reason(replace(case, absent=absent))


def _case(shown: Case, verdict: Verdict) -> Case:
    if verdict == shown.verdict:
        return shown
    reason = reason_among_the_shown(shown.reason, verdict, shown.verdict)
    # What would settle the case for those shown need not do so for everyone.
    unsettled = replace(shown, rows_needed=None, settling_min_size=None, remedy=None)
    return replace(unsettled, verdict=verdict, verdict_shown=shown.verdict, reason=reason)

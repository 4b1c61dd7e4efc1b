"""A check's long table: the verdicts and the cases of its rules, and then its audit's figures."""

from collections import Counter

from fairsect.analyses.audit.exports import audit_long_table
from fairsect.analyses.gate.results import Check
from fairsect.inference.verdict import Verdict
from fairsect.render.exports import KeyPath, LongTable, Row, figures_of, value_and_interval
from fairsect.reporting.long_table import scope_frame, scope_path, scope_row

_CASE_FIGURES = ("value", "low", "high", "verdict", "reason", "share_cleared", "rows_needed")
# Each case has its own model and metric, and the other two keys hold no limit.
_TERMS_WITHOUT_A_COLUMN = ("metric", "model", "rationale", "judge")


def check_long_table(check: Check) -> LongTable:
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

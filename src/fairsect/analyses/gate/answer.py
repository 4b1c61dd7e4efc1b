"""The answer that opens a check's report, and the headings of its rules and cases.

The answer says whether the release may go ahead, and then what the verdict alone could hide: new
harms, levelling down, and the models and metrics that no rule covers. `case_answer` has the
sentences about each case.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from fairsect._core.text import as_tuple, counted
from fairsect.analyses.audit import answer as audit_answer
from fairsect.analyses.comparison.findings import shares_metric_with_other_models
from fairsect.analyses.gate import findings, reasons
from fairsect.analyses.gate.case_answer import CaseAnswer
from fairsect.analyses.gate.findings import HarmInCase, result_of
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.gate.rules import kind_of
from fairsect.inference.verdict import Verdict
from fairsect.render.answer import Answer, KeyPoint, capitalised, sentence
from fairsect.render.notation import format_value, join_at_most, join_words
from fairsect.render.outline import RenderOptions
from fairsect.reporting.phrases import among_clause, direction_sentence, phrases_for, stratum_clause

_HEADLINES: dict[Verdict, str] = {
    "fail": "FAIL. The release may not go ahead.",
    "inconclusive": (
        "INCONCLUSIVE. The release is not cleared: the data cannot show that every rule is met."
    ),
    "pass": "PASS. The release may go ahead.",
}
_COUNTED_AS: dict[Verdict, str] = {
    "fail": "failed",
    "inconclusive": "inconclusive",
    "pass": "passed",
}
# How many new harms, and how many cases of levelling down, a summary gives.
_MAX_POINTS = 3


def check_answer(check: Check, options: RenderOptions) -> Answer:
    """Return the verdict of the whole check, with its warnings and the next step."""
    harms = findings.new_harms(check)
    limit = options.row_limit(_MAX_POINTS)
    tally = count_verdicts(rule.verdict for rule in check.rules)
    points = [KeyPoint(f"Of {counted(len(check.rules), 'rule')}", f"{tally}.")]
    points += [_new_harm(harm, check) for harm in harms[:limit]]
    if limit is not None and len(harms) > limit:
        points.append(
            KeyPoint("More of these", f"{len(harms) - limit:,} (see {options.elsewhere}).")
        )
    points += list(_levelling_down(check))[:limit]
    points += _not_covered_by_rules(check)
    if check.verdict == "pass":
        points += _gaps_beside_a_pass(check, options)
    points.append(KeyPoint("Next", _next_step(check, has_new_harms=bool(harms))))
    return Answer(_HEADLINES[check.verdict], points, _direction(check, options), check.verdict)


def case_answer(case: Case, rule: RuleVerdict, check: Check) -> CaseAnswer:
    """Return the sentences about a case, as its kind of rule words them."""
    return kind_of(rule.terms).answer_type(case, rule, check)


def requirement(rule: RuleVerdict, check: Check) -> str:
    """Return the clause that says what must hold, and within which strata."""
    if not rule.cases:
        return rule.statement
    clause = case_answer(rule.cases[0], rule, check).requirement()
    if not check.control:
        return clause
    if rule.terms.get("pooled"):
        return f"with the same {join_words(check.control)}, {clause}"
    return f"for each {join_words(check.control)}, {clause}"


def case_heading(case: Case, rule: RuleVerdict, check: Check) -> str:
    """Return the words that tell a case from the rule's other cases, with its verdict."""
    labels = []
    if any(other.model != case.model for other in rule.cases):
        labels.append(f"under {case.model}")
    if stratum := stratum_clause(case):
        labels.append(stratum)
    if case.class_ is not None:
        labels.append(f"for class {case.class_}")
    if any(other.metric != case.metric for other in rule.cases):
        words = phrases_for(check, case)
        labels.append(among_clause(words) or f"in {words.figure}")
    heading = ", ".join(labels) or "all classes"
    return f"{capitalised(heading)} ({case.verdict})"


def count_verdicts(verdicts: Iterable[Verdict]) -> str:
    """Return a tally such as "1 failed, 2 passed", with the worst verdict first."""
    counts = Counter(verdicts)
    return ", ".join(
        f"{counts[verdict]:,} {word}" for verdict, word in _COUNTED_AS.items() if counts[verdict]
    )


def _new_harm(item: HarmInCase, check: Check) -> KeyPoint:
    harm, case, rule = item.harm, item.case, item.rule
    words = phrases_for(check, case)
    # If neither side of the overall rate is known to be worse, a gap is not known to be a harm.
    is_harm = result_of(case, check).worse is not None and harm.is_direct_loss
    label = "New harm" if is_harm else "New gap"
    if rule.terms.get("pooled"):
        scope = f"with the same {join_words(check.control)}"
    else:
        scope = stratum_clause(case)
    models = f"from {rule.baseline} to {case.model}"
    change = sentence(models, scope, reasons.harm_clause(harm, case, words))
    metrics = {judged.metric for other in check.rules for judged in other.cases}
    if len(metrics) > 1:
        return KeyPoint(label, f"{change} That is in {words.figure}.")
    return KeyPoint(label, change)


def _levelling_down(check: Check) -> Iterator[KeyPoint]:
    """Warn of each model that is fairer only because people are worse off, even if it passes."""
    for rule in check.rules:
        for case in rule.cases:
            if not case.levels_down:
                continue
            old = format_value(case.base_metric, result_of(case, check, rule.baseline).overall)
            new = format_value(case.base_metric, result_of(case, check).overall)
            figure = phrases_for(check, case).figure
            change = sentence(
                stratum_clause(case), f"{figure} goes from {old} under {rule.baseline} to {new}"
            )
            yield KeyPoint(
                "Levelling down",
                f"{case.model} has smaller gaps only because people are worse off. {change}",
            )


def _not_covered_by_rules(check: Check) -> Iterator[KeyPoint]:
    """Name the models, metrics and meta-metrics that are audited but do not affect the verdict."""
    if check.unjudged_models:
        yield KeyPoint("Not judged", f"No rule covers {join_at_most(check.unjudged_models, 4)}.")
    ignored = [
        f"{name} = {value}"
        for name in ("metric", "meta")
        for value in as_tuple(check.policy.get(name))
    ]
    if ignored:
        yield KeyPoint(
            "Gates nothing",
            f"The verdict ignores what was given outside the rules: {'; '.join(ignored)}. To gate "
            "on that, put it in a rule of the policy.",
        )


def _gaps_beside_a_pass(check: Check, options: RenderOptions) -> Iterator[KeyPoint]:
    """Point out significant gaps that the rules allow, or that no rule limits."""
    if findings.scopes_with_significant_gap(check):
        may_be_new = any(
            findings.gap_may_be_new(case, rule, check)
            for rule in check.rules
            for case in rule.cases
        )
        gap = "There is a real gap" if may_be_new else "A real gap remains"
        yield KeyPoint("A pass is not equality", f"{gap}, as its rule says below.")
    headlines = [
        audit_answer.result_headline(
            result, check, names_model=shares_metric_with_other_models(result, check)
        )
        for result in findings.unlimited_disparities(check)
    ]
    if headlines:
        yield KeyPoint("No rule limits this", options.listed(headlines, " "))


def _next_step(check: Check, *, has_new_harms: bool) -> str:
    if check.verdict == "inconclusive":
        return "Settle each open rule, or record who accepts the risk."
    if check.verdict == "fail":
        failed = [case for rule in check.rules for case in rule.cases if case.verdict == "fail"]
        if all(case.base_metric.reads_decisions for case in failed):
            return "Change the model or its threshold, and check again."
        return "Change the model, and check again."
    if has_new_harms:
        return "No rule stops the change above. Decide whether you accept it."
    return "Keep this report as the record, and check again as the model or the data changes."


def _direction(check: Check, options: RenderOptions) -> str:
    """Say which decision was taken to be the good one, if any result depends on that."""
    for result in check.results:
        if direction := direction_sentence(phrases_for(check, result), options):
            return direction
    return ""

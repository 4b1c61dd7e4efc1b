"""The sections of a check's report, and the answer that opens it.

The answer says whether the release may go ahead, and then what the verdict alone could hide: new
harms, levelling down, and the models and metrics that no rule covers. A card for each rule follows,
with the points that `case_answer` makes about its cases.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from fairsect._core.text import as_tuple, counted
from fairsect.analyses.audit.answer import result_headline
from fairsect.analyses.comparison.findings import shares_metric_with_other_models
from fairsect.analyses.gate.case_answer import CaseAnswer
from fairsect.analyses.gate.reasons import harm_clause
from fairsect.analyses.gate.results import (
    Case,
    Check,
    HarmInCase,
    RuleVerdict,
    gap_may_be_new,
    new_harms,
    result_of,
    scopes_with_significant_gap,
    unlimited_disparities,
    worse_side,
)
from fairsect.analyses.gate.rules import kind_of
from fairsect.analyses.gate.rules.value_range import ValueRange
from fairsect.analyses.scores.calibration_answer import MAX_SCORES_IN_SUMMARY, calibration_headline
from fairsect.analyses.scores.findings import calibrations
from fairsect.inference.verdict import WORST_FIRST, Verdict
from fairsect.render.answer import Answer, KeyPoint, capitalised, join_sentences, sentence
from fairsect.render.blocks import Blocks, Bullets, Card, Heading, Paragraph, Span
from fairsect.render.notation import format_value, join_at_most, join_words
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.phrases import among_clause, direction_sentence, phrases_for, stratum_clause
from fairsect.reporting.sentences import result_title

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

_VERDICTS_ON_A_PAGE: dict[Verdict, str] = {
    "fail": "✗ Fail",
    "inconclusive": "? Inconclusive",
    "pass": "✓ Pass",
}


@section()
def rule_verdicts(check: Check, options: RenderOptions) -> Blocks:
    """The check's answer, and then a card for each rule, with the failed rules first."""
    yield _check_answer(check, options).card()
    for rule in sorted(check.rules, key=lambda rule: WORST_FIRST.index(rule.verdict)):
        yield _rule_card(rule, check, options)


@section()
def calibration_beside_the_verdict(check: Check, options: RenderOptions) -> Blocks:
    """A warning for each miscalibrated score.

    A model that is equally wrong for all subgroups passes any rule that only compares them.
    """
    scores = calibrations(check)
    miscalibrated = [score for score in scores if score.is_off]
    for score in miscalibrated[: options.row_limit(MAX_SCORES_IN_SUMMARY)]:
        warning = [calibration_headline(score, check, names_model=len(scores) > 1)]
        rules = [
            rule
            for rule in check.rules
            for case in rule.cases
            if case.model == score.model and case.base_metric.is_calibration
        ]
        if not rules:
            warning.append("No rule limits that.")
        elif not any(ValueRange.limit_key in rule.terms for rule in rules):
            warning.append("The rules limit only how far the subgroups differ in that.")
        yield Paragraph(KeyPoint("Calibration", join_sentences(warning)).words)


@section("Method and data")
def hashes(check: Check, options: RenderOptions) -> Blocks:
    """The version, seed and hashes with which the check can be repeated."""
    # A page gives the version and the seed elsewhere.
    version = "" if options.is_page else f"fairsect {check.version}, seed {check.seed}."
    if check.table_sha256 is None:
        no_hash = (
            "The table's hash is left out, since a guess at the withheld figures could be tested "
            "against it."
        )
        yield Paragraph(join_sentences([version, no_hash]), attached=True)
    else:
        lead = join_sentences([version, "The SHA-256 of the table of sums is"])
        yield Paragraph(lead, attached=True)
        yield Paragraph(Span(check.table_sha256, "code"), attached=True)
    if check.incomplete_sha256:
        yield Paragraph("and that of the incomplete rows' sums is", attached=True)
        yield Paragraph(Span(check.incomplete_sha256, "code"), attached=True)


@section("Each rule's reasons")
def rule_reasons(check: Check, options: RenderOptions) -> Blocks:
    """Every case's `reason`, as the JSON has it."""
    titles = {result.scope_key: result_title(result) for result in check.every_result}
    for rule in check.rules:
        shown = _worst_cases_first(rule, check)[: options.row_limit()]
        items = [
            f"{titles[case.scope_key]} ({case.verdict}): {sentence(case.reason)}" for case in shown
        ]
        yield Heading(f"{rule.name}, that {rule.statement}", minor=True)
        yield Bullets([*items, *options.more(shown, rule.cases)])


def _check_answer(check: Check, options: RenderOptions) -> Answer:
    """Return the verdict of the whole check, with its warnings and the next step."""
    harms = new_harms(check)
    limit = options.row_limit(_MAX_POINTS)
    tally = _count_verdicts(rule.verdict for rule in check.rules)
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


def _new_harm(item: HarmInCase, check: Check) -> KeyPoint:
    harm, case, rule = item.harm, item.case, item.rule
    words = phrases_for(check, case)
    # If neither side of the overall rate is known to be worse, a gap is not known to be a harm.
    is_harm = worse_side(case, rule, check) is not None and harm.is_direct_loss
    label = "New harm" if is_harm else "New gap"
    if rule.terms.get("pooled"):
        scope = f"with the same {join_words(check.control)}"
    else:
        scope = stratum_clause(case)
    models = f"from {rule.baseline} to {case.model}"
    change = sentence(models, scope, harm_clause(harm, case, words))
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
    if scopes_with_significant_gap(check):
        may_be_new = any(
            gap_may_be_new(case, rule, check) for rule in check.rules for case in rule.cases
        )
        gap = "There is a real gap" if may_be_new else "A real gap remains"
        yield KeyPoint("A pass is not equality", f"{gap}, as its rule says below.")
    headlines = [
        result_headline(result, check, names_model=shares_metric_with_other_models(result, check))
        for result in unlimited_disparities(check)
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


def _rule_card(rule: RuleVerdict, check: Check, options: RenderOptions) -> Card:
    verdict = _VERDICTS_ON_A_PAGE[rule.verdict] if options.is_page else rule.verdict.upper()
    small_print = Paragraph(Span(join_sentences(_small_print(rule, check)), "soft"))
    blocks = [*_case_blocks(rule, check, options), small_print]
    return Card(f"{verdict}: {_requirement(rule, check)}.", blocks, rule.verdict)


def _requirement(rule: RuleVerdict, check: Check) -> str:
    """Return the clause that says what must hold, and within which strata."""
    if not rule.cases:
        return rule.statement
    clause = _case_answer(rule.cases[0], rule, check).requirement()
    if not check.control:
        return clause
    if rule.terms.get("pooled"):
        return f"with the same {join_words(check.control)}, {clause}"
    return f"for each {join_words(check.control)}, {clause}"


def _small_print(rule: RuleVerdict, check: Check) -> Iterator[str]:
    rationale_on_one_line = " ".join(rule.rationale.split())
    yield f"Rationale: {rationale_on_one_line}"
    # A lone rule with the default name needs no pointer into the policy.
    if len(check.rules) > 1 or rule.name != "rule 1":
        yield f"(In the policy: {rule.name}.)"


def _case_blocks(rule: RuleVerdict, check: Check, options: RenderOptions) -> Blocks:
    cases = _worst_cases_first(rule, check)
    # A whole case can be withheld, as when only withheld people have some class.
    if cases and cases[0].verdict != rule.verdict:
        yield Paragraph("This verdict is due to people whose figures are withheld.")
    shown = cases[: options.row_limit(3, page=6)]
    for case in shown:
        if len(cases) > 1:
            yield Heading(_case_heading(case, rule, check), minor=True)
        points = _case_answer(case, rule, check).points(options)
        yield Bullets([point.words for point in points])
    if rest := cases[len(shown) :]:
        tally = _count_verdicts(case.verdict for case in rest)
        yield Paragraph(f"{counted(len(rest), 'more case')} ({tally}): see {options.elsewhere}.")


def _case_answer(case: Case, rule: RuleVerdict, check: Check) -> CaseAnswer:
    """Return the sentences about a case, as its kind of rule words them."""
    return kind_of(rule.terms).answer_type(case, rule, check)


def _case_heading(case: Case, rule: RuleVerdict, check: Check) -> str:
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


def _worst_cases_first(rule: RuleVerdict, check: Check) -> list[Case]:
    """Sort the cases by verdict, and put those with a significant gap first within each."""
    with_gap = scopes_with_significant_gap(check)
    return sorted(
        rule.cases,
        key=lambda case: (WORST_FIRST.index(case.verdict), case.scope_key not in with_gap),
    )


def _count_verdicts(verdicts: Iterable[Verdict]) -> str:
    """Return a tally such as "1 failed, 2 passed", with the worst verdict first."""
    counts = Counter(verdicts)
    return ", ".join(
        f"{counts[verdict]:,} {word}" for verdict, word in _COUNTED_AS.items() if counts[verdict]
    )

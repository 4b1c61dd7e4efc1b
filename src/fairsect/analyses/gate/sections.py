"""The sections of a check's report. They lay out what `answer` and `reasons` have worded."""

from collections.abc import Iterator

from fairsect._core.text import counted
from fairsect.analyses.gate import answer
from fairsect.analyses.gate.findings import scopes_with_significant_gap
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.gate.rules.value_range import ValueRange
from fairsect.analyses.scores.calibration_answer import MAX_SCORES_IN_SUMMARY, calibration_headline
from fairsect.analyses.scores.findings import calibrations
from fairsect.inference.verdict import WORST_FIRST, Verdict
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.blocks import Blocks, Bullets, Card, Heading, Paragraph, Span
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting import sentences

_VERDICTS_ON_A_PAGE: dict[Verdict, str] = {
    "fail": "✗ Fail",
    "inconclusive": "? Inconclusive",
    "pass": "✓ Pass",
}


@section()
def rule_verdicts(check: Check, options: RenderOptions) -> Blocks:
    """The check's answer, and then a card for each rule, with the failed rules first."""
    yield answer.check_answer(check, options).card()
    for rule in sorted(check.rules, key=lambda rule: WORST_FIRST.index(rule.verdict)):
        yield _rule_card(rule, check, options)


@section()
def calibration_beside_the_verdict(check: Check, options: RenderOptions) -> Blocks:
    """A warning for each miscalibrated score.

    A model that is equally wrong for all subgroups passes any rule that only compares them.
    """
    scores = calibrations(check)
    miscalibrated = [score for score in scores if score.is_off]
    has_range_rule = any(
        ValueRange.limit_key in rule.terms and case.base_metric.is_calibration
        for rule in check.rules
        for case in rule.cases
    )
    for score in miscalibrated[: options.row_limit(MAX_SCORES_IN_SUMMARY)]:
        warning = [calibration_headline(score, check, names_model=len(scores) > 1)]
        if not score.results:
            warning.append("No rule limits that.")
        elif not has_range_rule:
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
def reasons(check: Check, options: RenderOptions) -> Blocks:
    """Every case's `reason`, as the JSON has it."""
    titles = {result.scope_key: sentences.result_title(result) for result in check.every_result}
    for rule in check.rules:
        shown = _worst_cases_first(rule, check)[: options.row_limit()]
        items = [
            f"{titles[case.scope_key]} ({case.verdict}): {sentence(case.reason)}" for case in shown
        ]
        yield Heading(f"{rule.name}, that {rule.statement}", minor=True)
        yield Bullets([*items, *options.more(shown, rule.cases)])


def _rule_card(rule: RuleVerdict, check: Check, options: RenderOptions) -> Card:
    verdict = _VERDICTS_ON_A_PAGE[rule.verdict] if options.is_page else rule.verdict.upper()
    small_print = Paragraph(Span(join_sentences(_small_print(rule, check)), "soft"))
    blocks = [*_case_blocks(rule, check, options), small_print]
    return Card(f"{verdict}: {answer.requirement(rule, check)}.", blocks, rule.verdict)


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
            yield Heading(answer.case_heading(case, rule, check), minor=True)
        points = answer.case_answer(case, rule, check).points(options)
        yield Bullets([point.words for point in points])
    if rest := cases[len(shown) :]:
        tally = answer.count_verdicts(case.verdict for case in rest)
        yield Paragraph(f"{counted(len(rest), 'more case')} ({tally}): see {options.elsewhere}.")


def _worst_cases_first(rule: RuleVerdict, check: Check) -> list[Case]:
    """Sort the cases by verdict, and put those with a significant gap first within each."""
    with_gap = scopes_with_significant_gap(check)
    return sorted(
        rule.cases,
        key=lambda case: (WORST_FIRST.index(case.verdict), case.scope_key not in with_gap),
    )

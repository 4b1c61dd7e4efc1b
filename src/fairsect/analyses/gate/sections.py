"""Whether the release may go ahead, and each rule's verdict, the failed ones first."""

from collections.abc import Iterator
from itertools import islice

from fairsect._core.text import counted
from fairsect.analyses.audit import answer as audit_answer
from fairsect.analyses.comparison.choice import shares_metric_with_other_models
from fairsect.analyses.gate import answer
from fairsect.analyses.gate.answer import PAST
from fairsect.analyses.gate.findings import cases_beside_a_gap, unguarded
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.scores import calibration_answer
from fairsect.analyses.scores.calibration_answer import MOST_MODELS
from fairsect.analyses.scores.findings import (
    calibrations,
)
from fairsect.inference.verdict import Verdict
from fairsect.render.answer import KeyPoint, join_sentences, sentence
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Heading,
    Paragraph,
    Span,
)
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.phrases import direction_sentence, phrases_for

# MERGED from render.sections.rule_verdicts:
# Whether the release may go ahead, and each rule's verdict, the failed ones first.


_MARKS: dict[Verdict, str] = {"fail": "✗", "inconclusive": "?", "pass": "✓"}


@section()
def rule_verdicts(check: Check, options: RenderOptions) -> Blocks:
    harms = answer.newly_harmed(check)
    points = harms[: options.row_limit(3)]
    if rest := len(harms) - len(points):
        points.append(KeyPoint("More of these", f"{rest:,} (see {options.elsewhere})."))
    points += list(answer.levelling_down(check))[: options.row_limit(3)]
    points += answer.unjudged_models(check)
    points += answer.outside_the_rules(check)
    if check.verdict == "pass":
        points += _beside_the_pass(check, options)
    points.append(answer.next_step(check))
    blocks: list[Block] = [Bullets([answer.tally(check), *(p.words for p in points)])]
    stances = (direction_sentence(phrases_for(check, each), options) for each in check.results)
    blocks += [Paragraph(Span(words, "soft")) for words in islice(filter(None, stances), 1)]
    yield Card(answer.headline(check), blocks, check.verdict)
    for rule in sorted(check.rules, key=lambda rule: list(PAST).index(rule.verdict)):
        yield _card(rule, check, options)


@section("Each rule's reasons")
def reasons(check: Check, options: RenderOptions) -> Blocks:
    titles = {result.scope_key: sentences.result_title(result) for result in check.every_result}
    for rule in check.rules:
        shown = _worst_first(rule, check)[: options.row_limit()]
        items = [
            f"{titles[case.scope_key]} ({case.verdict}): {sentence(case.reason)}" for case in shown
        ]
        yield Heading(f"{rule.name}, that {rule.statement}", minor=True)
        yield Bullets([*items, *options.more(shown, rule.cases)])


def _beside_the_pass(check: Check, options: RenderOptions) -> Iterator[KeyPoint]:
    if cases_beside_a_gap(check):
        yield answer.beside_a_gap(check)
    found = [
        audit_answer.result_headline(
            result, check, names_model=shares_metric_with_other_models(result, check)
        )
        for result in unguarded(check)
    ]
    if found:
        yield KeyPoint("No rule limits this", options.listed(found, " "))


def _worst_first(rule: RuleVerdict, check: Check) -> list[Case]:
    alarming = cases_beside_a_gap(check)
    return sorted(
        rule.cases, key=lambda c: (list(PAST).index(c.verdict), c.scope_key not in alarming)
    )


def _card(rule: RuleVerdict, check: Check, options: RenderOptions) -> Card:
    verdict = rule.verdict.upper()
    if options.is_page:
        verdict = f"{_MARKS[rule.verdict]} {rule.verdict.capitalize()}"
    rationale = " ".join(rule.rationale.split())
    is_the_only = len(check.rules) == 1 and rule.name == "rule 1"
    small = [f"Rationale: {rationale}", f"(In the policy: {rule.name}.)" * (not is_the_only)]
    blocks = [*_cases(rule, check, options), Paragraph(Span(join_sentences(small), "soft"))]
    return Card(f"{verdict}: {answer.demand(rule, check)}.", blocks, rule.verdict)


def _cases(rule: RuleVerdict, check: Check, options: RenderOptions) -> Blocks:
    cases = _worst_first(rule, check)
    if cases and cases[0].verdict != rule.verdict:  # As by a class that nobody else has.
        yield Paragraph("This verdict is due to people whose figures are withheld.")
    for case in (shown := cases[: options.row_limit(3, page=6)]):
        if len(cases) > 1:
            yield Heading(answer.case_label(case, rule, check), minor=True)
        yield Bullets([each.words for each in answer.points(case, rule, check, options)])
    if rest := [case.verdict for case in cases[len(shown) :]]:
        counts = ", ".join(f"{rest.count(v):,} {past}" for v, past in PAST.items() if v in rest)
        yield Paragraph(f"{counted(len(rest), 'more case')} ({counts}): see {options.elsewhere}.")


@section("Method and data")
def hashes(check: Check, options: RenderOptions) -> Blocks:
    made = "" if options.is_page else f"fairsect {check.version}, seed {check.seed}. "
    if check.table_sha256 is None:
        why = "since a guess at the withheld figures could be tested against it"
        yield Paragraph(f"{made}The table's hash is left out, {why}.", attached=True)
    for lead, digest in (
        (f"{made}The SHA-256 of the table of sums is", check.table_sha256),
        ("and that of the incomplete rows' sums is", check.incomplete_sha256),
    ):
        if digest:
            yield Paragraph(lead, attached=True)
            yield Paragraph(Span(digest, "code"), attached=True)


@section()
def calibration_beside_the_verdict(check: Check, options: RenderOptions) -> Blocks:
    """A rule that compares the subgroups is met by a model that is equally wrong for them all."""
    every = calibrations(check)
    has_range = any(
        "each_between" in rule.terms and case.base_metric.is_calibration
        for rule in check.rules
        for case in rule.cases
    )
    for score in [score for score in every if score.is_off][: options.row_limit(MOST_MODELS)]:
        found = [
            calibration_answer.headline_calibration_answer(score, check, names_model=len(every) > 1)
        ]
        if not score.results:
            found.append("No rule limits that.")
        elif not has_range:
            found.append("The rules limit only how far the subgroups differ in that.")
        yield Paragraph(KeyPoint("Calibration", join_sentences(found)).words)

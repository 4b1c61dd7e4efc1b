"""Whether the release may go ahead, and each rule's verdict, the failed ones first."""

from collections.abc import Iterator
from itertools import islice

from fairsect._core.text import counted
from fairsect.inference.limits.verdict import Verdict
from fairsect.policy.cases import Case
from fairsect.policy.check import Check, RuleVerdict
from fairsect.render.blocks import Block, Blocks, Bullets, Card, Heading, Paragraph, Span
from fairsect.render.concluding.rule_limits import cases_beside_a_gap, unguarded
from fairsect.render.concluding.selection import is_one_of_several
from fairsect.render.sections import Room, section
from fairsect.render.wording import audit_answer, check_answer, sentences
from fairsect.render.wording.answer import KeyPoint, said, sentence, stance
from fairsect.render.wording.check_answer import PAST
from fairsect.render.wording.phrases import phrases

_MARKS: dict[Verdict, str] = {"fail": "✗", "inconclusive": "?", "pass": "✓"}


@section("", Check, place=5)
def rule_verdicts(check: Check, room: Room) -> Blocks:
    harms = check_answer.newly_harmed(check)
    points = harms[: room.most(3)]
    if rest := len(harms) - len(points):
        points.append(KeyPoint("More of these", f"{rest:,} (see {room.elsewhere})."))
    points += list(check_answer.levelling_down(check))[: room.most(3)]
    points += check_answer.unjudged_models(check)
    points += check_answer.outside_the_rules(check)
    if check.verdict == "pass":
        points += _beside_the_pass(check, room)
    points.append(check_answer.next_step(check))
    blocks: list[Block] = [Bullets([check_answer.tally(check), *(p.words for p in points)])]
    stances = (stance(phrases(check, each), room.telling) for each in check.results)
    blocks += [Paragraph(Span(words, "soft")) for words in islice(filter(None, stances), 1)]
    yield Card(check_answer.headline(check), blocks, check.verdict)
    for rule in sorted(check.rules, key=lambda rule: list(PAST).index(rule.verdict)):
        yield _card(rule, check, room)


@section("Each rule's reasons", Check, place=26, is_detail=True)
def reasons(check: Check, room: Room) -> Blocks:
    titles = {result.scope_key: sentences.title(result) for result in check.every_result}
    for rule in check.rules:
        shown = _worst_first(rule, check)[: room.most(0)]
        items = [
            f"{titles[case.scope_key]} ({case.verdict}): {sentence(case.reason)}" for case in shown
        ]
        yield Heading(f"{rule.name}, that {rule.statement}", minor=True)
        yield Bullets([*items, *room.more(shown, rule.cases)])


def _beside_the_pass(check: Check, room: Room) -> Iterator[KeyPoint]:
    if cases_beside_a_gap(check):
        yield check_answer.beside_a_gap(check)
    found = [
        audit_answer.headline(result, check, names_model=is_one_of_several(result, check))
        for result in unguarded(check)
    ]
    if found:
        yield KeyPoint("No rule limits this", room.telling.listed(found, " "))


def _worst_first(rule: RuleVerdict, check: Check) -> list[Case]:
    alarming = cases_beside_a_gap(check)
    return sorted(
        rule.cases, key=lambda c: (list(PAST).index(c.verdict), c.scope_key not in alarming)
    )


def _card(rule: RuleVerdict, check: Check, room: Room) -> Card:
    verdict = rule.verdict.upper()
    if room.is_page:
        verdict = f"{_MARKS[rule.verdict]} {rule.verdict.capitalize()}"
    rationale = " ".join(rule.rationale.split())
    is_the_only = len(check.rules) == 1 and rule.name == "rule 1"
    small = [f"Rationale: {rationale}", f"(In the policy: {rule.name}.)" * (not is_the_only)]
    blocks = [*_cases(rule, check, room), Paragraph(Span(said(small), "soft"))]
    return Card(f"{verdict}: {check_answer.demand(rule, check)}.", blocks, rule.verdict)


def _cases(rule: RuleVerdict, check: Check, room: Room) -> Blocks:
    cases = _worst_first(rule, check)
    if cases and cases[0].verdict != rule.verdict:  # As by a class that nobody else has.
        yield Paragraph("This verdict is due to people whose figures are withheld.")
    for case in (shown := cases[: room.most(3, page=6)]):
        if len(cases) > 1:
            yield Heading(check_answer.case_label(case, rule, check), minor=True)
        yield Bullets([each.words for each in check_answer.points(case, rule, check, room.telling)])
    if rest := [case.verdict for case in cases[len(shown) :]]:
        counts = ", ".join(f"{rest.count(v):,} {past}" for v, past in PAST.items() if v in rest)
        yield Paragraph(f"{counted(len(rest), 'more case')} ({counts}): see {room.elsewhere}.")

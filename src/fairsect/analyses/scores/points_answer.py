"""Word the check of points or deciles as an `Answer`.

The question is whether people with the same score have the outcome equally often in every subgroup.
`points` has run the Cochran–Mantel–Haenszel test, and its result's `conclusion` is the decision.
"""

from collections.abc import Iterator
from dataclasses import replace

from fairsect._core.text import counted
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import auc_results
from fairsect.analyses.scores.results import OutcomesByScore, ScoreAudit
from fairsect.render.answer import Answer, KeyPoint, join_sentences
from fairsect.render.notation import (
    format_number,
    format_p_value,
    format_percent,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import clear_findings
from fairsect.reporting.phrases import Phrases, next_step_without_gap, phrases_for
from fairsect.reporting.sentences import missing_value_sentences, not_ruled_out

_MEANING_OF_A_GAP = "One score does not mean the same for everyone."


def same_score_answer(
    outcomes: OutcomesByScore,
    audit: ScoreAudit,
    options: RenderOptions,
    *,
    is_first: bool,
    leads: bool,
) -> Answer:
    """The answer for one score.

    Args:
        outcomes: The check to word.
        audit: The audit that it belongs to.
        options: How much to say, and to whom.
        is_first: Whether this is the first score, which alone has a next step and small print.
        leads: Whether this check is the audit's main answer.
    """
    result = outcomes.same_score
    has_gap = result.conclusion == "gap"
    points = list(_evidence(result, audit, options))
    small_print = ""
    if is_first:
        small_print = join_sentences(_small_print(outcomes, audit))
        if has_gap:
            points.append(KeyPoint("Next", f"{_MEANING_OF_A_GAP} Review it before it is used."))
        elif result.gap_allowed and leads and not audit.every_cutoff:
            points.append(next_step_without_gap())
    return Answer(_headline(outcomes, audit), points, small_print, "alert" if has_gap else None)


def same_score_note(
    outcomes: OutcomesByScore, audit: ScoreAudit, options: RenderOptions
) -> KeyPoint:
    """The headline and its first figures, for a summary whose answer is about the decisions."""
    result = outcomes.same_score
    sentences = [_headline(outcomes, audit), next(_evidence(result, audit, options)).text]
    if result.conclusion == "gap":
        sentences.append(_MEANING_OF_A_GAP)
    return KeyPoint("Calibration", join_sentences(sentences))


def _headline(outcomes: OutcomesByScore, audit: ScoreAudit) -> str:
    result = outcomes.same_score
    words, score = phrases_for(audit, result), f"“{result.model}”"
    if result.conclusion == "cannot_compare":
        return f"Whether the subgroups' outcomes differ at the same {score} is untested."
    if result.conclusion == "no_clear_gap":
        subgroup = "subgroup checked" if outcomes.subgroups_excluded else "subgroup"
        return f"At the same {score}, no {subgroup} clearly differs in {words.share}."
    findings = clear_findings(result)
    if not findings:
        return f"At the same {score}, the subgroups differ in {words.share}."
    group, how_often = words.group(findings[0].key), words.how_often(findings[0].side)
    return f"At the same {score}, {group} {how_often} than others."


def _evidence(
    result: PooledResult, audit: ScoreAudit, options: RenderOptions
) -> Iterator[KeyPoint]:
    """The significant subgroups' adjusted rates, how sure the test is, and the score's ROC AUC."""
    words = _phrases(result, audit)
    for finding in clear_findings(result):
        adjusted = format_percent(result.subgroup(finding.key).value)
        overall = format_percent(finding.pooled)
        sentences = [f"With everyone's mix of scores, {adjusted} against {overall} overall."]
        if others := [subgroup_name(key) for key in finding.also]:
            sentences.append(f"Also {finding.side}: {options.listed(others)}.")
        yield KeyPoint(words.name(finding.key), join_sentences(sentences))
    if result.disagreement and result.disagreement.clear:
        yield KeyPoint("By score", "The gaps are not the same at every score.")

    if result.conclusion == "cannot_compare":
        yield KeyPoint("Why", f"There is no test, because {result.p_value_undefined}.")
    elif result.conclusion == "gap":
        certainty = "This is more than chance, allowing for the number of subgroups."
        yield KeyPoint("How sure", certainty)
    else:
        yield not_ruled_out(result, words)

    for auc in auc_results(result.model, audit):
        if auc.stratum or auc.overall is None:
            continue
        yield KeyPoint("Ranking", f"ROC AUC is {format_number(auc.overall)} for everyone together.")
        if missing := join_sentences(missing_value_sentences(auc)):
            yield KeyPoint("Missing values", missing)


def _phrases(result: PooledResult, audit: ScoreAudit) -> Phrases:
    """The phrases for this result, whose sizes count rows even if the audit's count clusters."""
    words = phrases_for(audit, result)
    if not audit.cluster:
        return words
    return replace(words, clustered=False, words=replace(words.words, people="rows"))


def _small_print(outcomes: OutcomesByScore, audit: ScoreAudit) -> Iterator[str]:
    yield (
        "The scores are not from 0 to 1, so they are read as points, and an error that everyone "
        "shares cannot be seen. If they are percentages or logits, give probabilities."
    )
    if outcomes.same_score.p_value is not None:
        p_value = format_p_value(outcomes.same_score.p_value)
        yield f"The test of a gap on average over the scores has {p_value}."
    if excluded := outcomes.subgroups_excluded:
        yield f"It leaves out {counted(excluded, 'subgroup')} with too few people."
    if audit.control:
        yield f"These figures are over every {join_words(audit.control)} together."
    if audit.cluster:
        yield "The test takes a cluster's rows to be all alike, and ROC AUC is not checked."

"""Helpers that read the decision on an audit's models, and check that the reader is shown it."""

from media import brief

from fairsect.analyses.comparison.answer import models_answer
from fairsect.analyses.comparison.findings import baseline_advice, decide, pooled_view
from fairsect.render.outline import TEXT_SUMMARY


def view_of(report):
    return pooled_view(report) if report.control else report


def answer_of(report):
    """The answer as a terminal gives it, once its headline is known to be printed."""
    answer = models_answer(
        view_of(report), TEXT_SUMMARY, scores_lead=False, controls=report.control
    )
    assert answer.headline in brief(report)
    return answer


def decision(report):
    """The decision, once the answer that words it is known to be printed."""
    answer_of(report)
    return decide(view_of(report))


def choice(report):
    """The kind of choice and the models offered. The headline must name a chosen model."""
    chosen = decision(report)
    headline = answer_of(report).headline
    assert all(model in headline for model in (chosen.model, chosen.rival))
    return chosen.kind, chosen.offered


def change(report):
    """The only model's kind of change from the baseline, and the advice."""
    compared = decision(report)
    [other] = compared.others
    assert other.model in answer_of(report).headline
    assert point(report, "Next")
    return other.kind, baseline_advice(compared, view_of(report))


def point(report, label):
    """The text of the answer's point with this label, once it is known to be printed."""
    [text] = [point.text for point in answer_of(report).points if point.label == label]
    assert text in brief(report)
    return text

"""Helpers that read an audit's decided conclusion, and check that the reader is shown it."""

from media import brief, in_full

from fairsect.analyses.audit.answer import result_answer
from fairsect.analyses.audit.results import conclusion_of, summary_results
from fairsect.render.outline import TEXT_SUMMARY


def kind_of(report):
    """The kind of conclusion of the first result in the summary."""
    return conclusion_of(summary_results(report)[0]).kind


def groups_named(report):
    """The key and the side of each group in that result's headline."""
    return [(group.key, group.side) for group in conclusion_of(summary_results(report)[0]).groups]


def answer_of(report):
    """That result's answer as a terminal gives it, once it is known to be printed."""
    result = summary_results(report)[0]
    answer = result_answer(result, report, TEXT_SUMMARY, is_main=True, states_direction=True)
    assert answer.headline in in_full(report)
    return answer


def point(report, label):
    """The text of the answer's point with this label, once it is known to be printed."""
    [text] = [point.text for point in answer_of(report).points if point.label == label]
    assert text in brief(report)
    return text


def labels(report):
    return [point.label for point in answer_of(report).points]

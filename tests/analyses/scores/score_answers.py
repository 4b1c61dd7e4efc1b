"""Helpers that read the decisions on a score, and check that the reader is shown them."""

from media import brief

from fairsect.analyses.scores.calibration_answer import calibration_answer
from fairsect.analyses.scores.findings import calibration_advice, calibrations
from fairsect.render.outline import TEXT_SUMMARY


def answer_of(report):
    """The answer on the first score's calibration, once its headline is known to be printed."""
    score = calibrations(report)[0]
    answer = calibration_answer(score, report, TEXT_SUMMARY, is_first=True, is_main=True)
    assert answer.headline in brief(report)
    return answer


def verdict(report):
    """The first score's state, and the key and the kind of error of the group in its headline."""
    score, headline = calibrations(report)[0], answer_of(report).headline
    assert all(value in headline for value in score.main_check.key.values())
    return score.state, score.main_check.key, score.main_check.miscalibrated


def next_step(report):
    """The advice on the first score and its text, once that is known to be printed."""
    [text] = [point.text for point in answer_of(report).points if point.label == "Next"]
    assert text in brief(report)
    return calibration_advice(calibrations(report)[0], report), text

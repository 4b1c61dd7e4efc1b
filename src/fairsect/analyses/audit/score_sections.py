"""The sections on the meta-metrics' scores.

The summary has one line for each meta-metric, with a word that says how the score compares with
noise. The details have each score's interval, its noise floor and the subgroups behind it, and a
glossary. The noise floor is the score that a perfectly fair model would typically get.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.audit.results import Audit, ScoreReading, reading_of, summary_results
from fairsect.analyses.audit.sections import result_section
from fairsect.analyses.comparison.findings import (
    compares_models,
    shares_metric_with_other_models,
)
from fairsect.analyses.comparison.sections import best_models_table
from fairsect.auditing.results import Result, Score
from fairsect.metrics.metric import Metric
from fairsect.render.answer import capitalised, interval_header, join_sentences
from fairsect.render.blocks import (
    Blocks,
    Chart,
    Definitions,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    format_if_any,
    format_number,
    format_score_interval,
    format_value,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.sentences import measure_of, score_driver_sentences, wide_interval_sentences

# The word beside a score. It must be short, since three results share a line of 80 columns.
_READING_WORDS = {
    ScoreReading.REAL: "real",
    ScoreReading.DOMINATED_BY_NOISE: "noisy",
    ScoreReading.CHANCE: "chance",
    ScoreReading.MISSED: "missed",
    ScoreReading.UNTESTED: "untested",
}
_READING_KEYS = {
    ScoreReading.REAL: "Real: beyond noise.",
    ScoreReading.CHANCE: "Chance: could be noise.",
    ScoreReading.DOMINATED_BY_NOISE: "Noisy: dominated by noise from tiny subgroups.",
    ScoreReading.MISSED: "Missed: there is a gap, which this score does not register.",
}
_SHAPE_NAMES = {
    "isolated": "an isolated subgroup",
    "blocks": "blocks",
    "spread": "a continuous spread",
}
_MAX_NAMED_IN_A_ROLE = 4


def _summary_intro(audit: Audit) -> Blocks:
    yield Paragraph(
        "A score summarises all the subgroups in one number. There is no single right way to do "
        "that, so each measure, or meta-metric, emphasises something different."
    )


@section("The scores", intro=_summary_intro)
def score_summary(audit: Audit, options: RenderOptions) -> Blocks:
    """A table with a row for each meta-metric, and a column for each result in the summary."""
    if options.is_full_text:  # The details have every score.
        return
    if compares_models(audit):
        yield from best_models_table(audit, options)
    results = [result for result in summary_results(audit) if _has_a_score(result)]
    if not results:
        return
    yield _summary_table(results, audit, options)
    scores = [(score, result) for result in results for score in result.scores]
    notes = [_key_to_readings(reading_of(score, result) for score, result in scores)]
    if len(results) == 1 and any(score.noise_floor is not None for score, _ in scores):
        notes.append("The noise floor is what a fair model would typically score.")
    for reason in dict.fromkeys(score.undefined for score, _ in scores if score.undefined):
        notes.append(f"A score is undefined because {reason}.")
    if text := join_sentences(notes):
        yield Paragraph(Span(text, "soft"), attached=True)


def _details_intro(audit: Audit) -> Blocks:
    if audit.uncertainty != "none":
        yield Paragraph(
            (
                "Chance alone lifts scores above 0: the ",
                Span("noise floor", "strong"),
                " is what a perfectly fair model would typically score on this many people. A gap "
                "is called real only where the interval leaves out 0.",
            )
        )


@result_section("Every score", intro=_details_intro)
def every_score(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    """One result's pattern of disparity, and its scores in full."""
    if pattern := join_sentences(_pattern_sentences(result)):
        yield Paragraph(pattern)
    if not result.scores:
        return
    reason = result.scores[0].undefined
    if reason and all(score.undefined == reason for score in result.scores):
        yield Paragraph(f"Every score is undefined, because {reason}.")
        return
    if options.is_page and _has_a_score(result):
        yield _score_chart(result)
    rows = [_detailed_row(score, result, options) for score in result.scores]
    yield TextTable(["meta-metric", "score", interval_header(audit), "noise floor"], rows)
    if key := _key_to_readings(reading_of(score, result) for score in result.scores):
        yield Paragraph(Span(key, "soft"), attached=True)
    for remark in wide_interval_sentences(result, result.scores):
        yield Paragraph(Span(remark, "soft"))


@section("What the scores measure")
def glossary(audit: Audit, options: RenderOptions) -> Blocks:
    """The meaning of each meta-metric, and of each column header that the report uses."""
    meanings = {
        score.meta: score.description for result in audit.every_result for score in result.scores
    }
    if any(result.subsets for result in audit.results):
        meanings["epsilon, gamma, impact"] = (
            "differential-fairness, subgroup-fairness, and the lowest impact ratio."
        )
    if audit.pooled:
        meanings["adjusted"] = "What a subgroup would have with everyone's mix of the strata."
    if audit.uncertainty != "none":
        meanings["noise floor"] = "What a fair model would typically score on these sizes."
    if not options.is_page:
        yield Heading("What the scores measure (0 is parity)")
    yield Definitions(meanings)


def _summary_table(results: Sequence[Result], audit: Audit, options: RenderOptions) -> TextTable:
    """The scores of these results side by side. A single result has room for two more columns."""
    is_single = len(results) == 1
    headers = ["meta-metric (0 is equal)", *(_column_header(result, audit) for result in results)]
    if is_single:
        headers += [interval_header(audit), "noise floor"]
    labels = {
        score.meta: _row_label(score, result.base_metric, options)
        for result in results
        for score in result.scores
    }
    rows = []
    for meta, label in labels.items():
        cells = [label]
        for result in results:
            score = next((score for score in result.scores if score.meta == meta), None)
            cells.append(_score_with_reading(score, result) if score else "")
            if score and is_single:
                cells += [format_score_interval(score.interval), format_if_any(score.noise_floor)]
        rows.append(TextRow(cells))
    return TextTable(headers, rows)


def _column_header(result: Result, audit: Audit) -> str:
    """A result's base metric, with whichever of its model, class and stratum set it apart."""
    parts = []
    if shares_metric_with_other_models(result, audit):
        parts.append(result.model)
    is_column_mean = getattr(result.base_metric, "column", None)
    parts.append(result.metric if is_column_mean else result.base_metric.words)
    if result.class_ is not None:
        parts.append(f"class {result.class_}")
    if result.stratum:
        parts.append(" / ".join(map(str, result.stratum.values())))
    return ", ".join(parts)


def _row_label(score: Score, metric: Metric, options: RenderOptions) -> Words:
    """A meta-metric's name. A page gives the plain name first."""
    if not options.is_page:
        return score.meta
    return f"{measure_of(score, metric).label} ", Span(f"({score.meta})", "soft")


def _score_with_reading(score: Score, result: Result) -> Words:
    """As in "real 0.241"."""
    reading, value = reading_of(score, result), format_number(score.value)
    if reading not in _READING_WORDS:
        return value
    word = Span(_READING_WORDS[reading], "flag" if reading is ScoreReading.REAL else "soft")
    return word, " ", value


def _key_to_readings(readings: Iterable[ScoreReading]) -> str:
    """Explain each reading that occurs, once."""
    occurring = set(readings)
    return join_sentences(key for reading, key in _READING_KEYS.items() if reading in occurring)


def _pattern_sentences(result: Result) -> Iterator[str]:
    """Describe the shape of the disparity, and the subgroups in each role of that shape."""
    pattern = result.pattern
    if pattern is None:
        return
    if pattern.name == "noise":
        yield "Pattern: nothing that can be distinguished from noise."
        return
    shape = _SHAPE_NAMES[pattern.name]
    if sum(len(role.subgroups) for role in pattern.roles if role.role == "isolated") > 1:
        shape = "isolated subgroups"
    yield f"Pattern: {shape}." if pattern.sure else f"Pattern: most likely {shape}."
    for role in pattern.roles:
        count, rate = len(role.subgroups), format_value(result.base_metric, role.rate)
        names = "; ".join(map(subgroup_name, role.subgroups[:_MAX_NAMED_IN_A_ROLE]))
        if count > _MAX_NAMED_IN_A_ROLE:
            names += f"; and {count - _MAX_NAMED_IN_A_ROLE:,} more"
        if role.role in ("block", "isolated"):
            yield f"{role.role.capitalize()} at {rate}: {names}."
        elif role.role in ("low end", "high end"):
            yield f"The {role.role} is {names} ({rate})."
        elif role.role == "unplaced":
            yield f"Too small to place: {counted(count, 'subgroup')}."
        elif pattern.name == "isolated":
            yield f"The other {count:,} are near {rate}."


def _score_chart(result: Result) -> Chart:
    from fairsect.analyses.audit.charts import meta_scores

    return Chart(
        partial(meta_scores, result),
        "Each row has its own scale, so compare a dot with its own line and cross, and not with "
        "other rows. An arrow runs to infinity.",
    )


def _detailed_row(score: Score, result: Result, options: RenderOptions) -> TextRow:
    """A score's figures, with its reading and the subgroups behind it as the remark."""
    interval = format_score_interval(score.interval)
    if score.interval_basis == "approximate":
        interval = f"about {interval}" if options.is_page else f"~ {interval}"
    reading = reading_of(score, result)
    word = f"{capitalised(_READING_WORDS[reading])}. " if reading in _READING_WORDS else ""
    remark = (
        Span(word, "flag" if reading is ScoreReading.REAL else "strong"),
        join_sentences(score_driver_sentences(score)),
    )
    cells = [score.meta, format_number(score.value), interval, format_if_any(score.noise_floor)]
    return TextRow(cells, remark)


def _has_a_score(result: Result) -> bool:
    return any(score.value is not None for score in result.scores)

"""The panel of scores, in the summary and in the details, and the glossary of the scores.

A panel has one row for each meta-metric of one result. `results.panel_of` decides how it is read:

- Where the tests find a gap, a row leads with the estimate and the interval, beside the raw score.
- Elsewhere the panel opens with a sentence that says so, and a row leads with the raw score and the
  interval, beside the noise floor. That is the score that a fair model would typically get.

The details have all of these figures, and name the subgroups behind each raw score.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.text import counted
from fairsect.analyses.audit.results import (
    Audit,
    Panel,
    PanelKind,
    PanelRow,
    ScoreReading,
    has_a_score,
    panel_of,
    summary_panels,
)
from fairsect.analyses.audit.sections import result_section
from fairsect.analyses.comparison.findings import (
    compares_models,
    shares_metric_with_other_models,
)
from fairsect.analyses.comparison.sections import best_models_table
from fairsect.analyses.like_for_like.results import AdjustedScore
from fairsect.auditing.base_report import BaseAudit
from fairsect.auditing.results import Result, Score
from fairsect.metrics.metric import Metric
from fairsect.render.answer import interval_header, join_sentences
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
    above_or_below,
    format_if_any,
    format_number,
    format_score_interval,
    format_value,
    join_at_most,
    subgroup_name,
)
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.sentences import measure_of, score_driver_sentences, wide_interval_sentences

# Marks a figure that is no finding by itself. A word would not fit a row of 80 columns.
_DOUBT_MARK = "?"
_DOUBT_KEY = f"A score marked {_DOUBT_MARK} neither confirms the gap nor rules it out."
# In the details, where a result has a gap.
_READING_SENTENCES = {
    ScoreReading.SIGNIFICANT: "The true score is clearly above 0.",
    ScoreReading.CHANCE: "This score alone could be chance.",
    ScoreReading.ZERO: "This score does not register the gap.",
    ScoreReading.MISSED: "This score does not register the gap.",
    ScoreReading.UNTESTED: "This score is untested.",
}
_SHAPE_NAMES = {
    "isolated": "an isolated subgroup",
    "blocks": "blocks",
    "spread": "a continuous spread",
}
_MAX_NAMED_IN_A_ROLE = 4
_MAX_NAMED_SCORES = 3


def _summary_intro(audit: Audit) -> Blocks:
    yield Paragraph(
        "A score summarises all the subgroups in one number. There is no single right way to do "
        "that, so each measure, or meta-metric, emphasises something different."
    )


@section("The scores", intro=_summary_intro)
def score_summary(audit: Audit, options: RenderOptions) -> Blocks:
    """The panels that the summary has room for, their key, and where the other panels are."""
    if options.is_full_text:  # The details have every score.
        return
    if compares_models(audit):
        yield from best_models_table(audit, options)
    panels, omitted = summary_panels(audit, is_page=options.is_page)
    for panel in panels:
        title = _panel_title(panel.result, audit)
        opening = _opening_sentence(panel, title)
        if opening:
            yield Paragraph(opening)
        yield _summary_table(panel, title, audit, options)
        notes = [*_warning_sentences(panel), *_missing_figure_sentences(panel)]
        if panel is panels[-1]:
            notes += _summary_key(panels, options)
            if omitted:
                titles = "; ".join(_panel_title(result, audit) for result in omitted)
                notes.append(f"See {options.elsewhere} for more scores ({titles}).")
        if notes:
            yield Paragraph(Span(join_sentences(notes), "soft"), attached=True)


def _details_intro(audit: Audit) -> Blocks:
    if audit.uncertainty != "none":
        yield Paragraph(
            (
                "Chance alone lifts raw scores above 0: the ",
                Span("noise floor", "strong"),
                " is what a perfectly fair model would typically score on this many people. The ",
                Span("estimate", "strong"),
                " of the true score allows for that noise, but is no test. A true score is clearly "
                "above 0 only where a gap is found and the score's interval leaves out 0.",
            )
        )


@result_section("Every score", intro=_details_intro)
def every_score(result: Result, audit: Audit, options: RenderOptions) -> Blocks:
    """One result's pattern of disparity, and its scores in full."""
    if pattern := join_sentences(_pattern_sentences(result)):
        yield Paragraph(pattern)
    yield from detailed_panel(result, audit, options)


def detailed_panel(result: Result, audit: BaseAudit, options: RenderOptions) -> Blocks:
    """Every figure of a result's scores, with the subgroups behind them. A page adds a chart."""
    if not result.scores:
        return
    reason = result.scores[0].undefined
    if reason and all(score.undefined == reason for score in result.scores):
        yield Paragraph(f"Every score is undefined, because {reason}.")
        return
    panel = panel_of(result)
    if opening := _opening_sentence(panel):
        yield Paragraph(opening)
    if options.is_page and has_a_score(result) and not result.is_pooled:
        yield _score_chart(panel)
    yield _detailed_table(panel, audit, options)
    if notes := join_sentences(_detailed_notes(panel)):
        yield Paragraph(Span(notes, "soft"), attached=True)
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
        meanings["estimate"] = (
            "The best guess at a true score or rate, allowing for sampling noise. It is no test: "
            "even a fair model's scores have estimates above 0."
        )
        meanings["noise floor"] = "What a fair model would typically score on these sizes."
    if not options.is_page:
        yield Heading("What the scores measure (0 is parity)")
    yield Definitions(meanings)


def _summary_table(panel: Panel, title: str, audit: Audit, options: RenderOptions) -> TextTable:
    """The estimate, interval and raw score or, with no estimates, the raw score and noise floor."""
    raw, metric = panel.value_name, panel.result.base_metric
    headers = [f"{title} (0 is equal)", raw, interval_header(audit), "noise floor"]
    if panel.leads_with_estimates:
        headers[1:] = ["estimate", interval_header(audit), raw]
    rows = []
    for row in panel.rows:
        score, interval = row.score, _short_interval(row.score)
        if panel.leads_with_estimates:
            figures = [_estimate_cell(row), interval, _value_cell(row)]
        else:
            figures = [_value_cell(row), interval, format_if_any(score.noise_floor)]
        short_label = measure_of(score, metric).short_label
        if options.is_page:
            rows.append(TextRow([_page_label(score, metric), *figures]))
        elif short_label:
            rows.append(TextRow([f"{short_label} ({score.meta})", *figures]))
        else:  # The description is a whole sentence, so it goes under the row.
            rows.append(TextRow([score.meta, *figures], score.description))
    return TextTable(headers, rows, attached=panel.kind is not PanelKind.GAP)


def _detailed_table(panel: Panel, audit: BaseAudit, options: RenderOptions) -> TextTable:
    """All the figures of each score, with what it measures and shows as the row's remark."""
    metric, raw = panel.result.base_metric, panel.value_name
    interval = interval_header(audit)
    if panel.leads_with_estimates:
        columns = ["estimate", interval, raw, "noise floor"]
    else:
        columns = [raw, interval, "noise floor", "estimate"]
    has_estimates = any(row.score.estimate is not None for row in panel.rows)
    rows = []
    for row in panel.rows:
        score = row.score
        figures: dict[str, Words] = {
            "estimate": _estimate_cell(row) if has_estimates else "",
            interval: _interval_with_basis(score, options),
            raw: _value_cell(row),
            "noise floor": format_if_any(score.noise_floor),
        }
        name: Words = score.meta
        sentences = [*_reading_sentences(row, panel), *score_driver_sentences(score)]
        if options.is_page:
            name = _page_label(score, metric)
        else:
            sentences.insert(0, f"{measure_of(score, metric).label}.")
        cells = [name, *(figures[column] for column in columns)]
        if isinstance(score, AdjustedScore):
            cells.append(format_number(score.raw_value))
        rows.append(TextRow(cells, join_sentences(sentences)))
    # Only adjusted scores fill the last column, and an empty column is not drawn.
    return TextTable(["meta-metric", *columns, "raw"], rows)


def _estimate_cell(row: PanelRow) -> Words:
    if row.score.estimate is None:
        return "" if row.score.value is None else Span("none", "soft")
    return _figure(row.score.estimate, is_doubtful=row.is_doubtful)


def _value_cell(row: PanelRow) -> Words:
    """The raw score, which takes the mark of doubt if there is no estimate to take the mark."""
    return _figure(row.score.value, is_doubtful=row.is_doubtful and not row.leads_with_estimate)


def _figure(value: float | None, *, is_doubtful: bool) -> str:
    return f"{_DOUBT_MARK} {format_number(value)}" if is_doubtful else format_number(value)


def _short_interval(score: Score) -> str:
    """The score's interval. An open interval is written briefly, to leave room for the labels."""
    if score.interval and score.interval[1] == math.inf and math.isfinite(score.interval[0]):
        return f"{format_number(score.interval[0])} or more"
    return format_score_interval(score.interval)


def _interval_with_basis(score: Score, options: RenderOptions) -> str:
    interval = format_score_interval(score.interval)
    if score.interval_basis != "approximate":
        return interval
    return f"about {interval}" if options.is_page else f"~ {interval}"


def _opening_sentence(panel: Panel, title: str = "") -> str:
    """Say that no gap was found or that nothing was tested, or return "" if there is a gap.

    `title` names the result, where no heading has done so.
    """
    which = f" ({title})" if title else ""
    scores = f"the {panel.value_name} scores below"
    match panel.kind:
        case PanelKind.NO_CLEAR_GAP if panel.has_interval_above_zero:
            return (
                f"The test finds no clear gap{which}, but an interval below excludes 0, which is a "
                "sign of one. The test is stricter, since it allows for every comparison made."
            )
        case PanelKind.NO_CLEAR_GAP:
            return (
                f"The test finds no clear gap{which}, so {scores} could be noise. That does not "
                "rule a gap out."
            )
        case PanelKind.UNTESTED:
            return f"No test was run{which}, so {scores} prove neither a gap nor its absence."
        case PanelKind.GAP:
            return ""


def _warning_sentences(panel: Panel) -> Iterator[str]:
    """Warn of the summary's leading figures that are too small, or too large, to be taken as is."""
    yield from _understated_gap_sentences(panel)
    noisy = [row.score for row in panel.rows if row.raw_is_noise and not row.leads_with_estimate]
    if noisy:
        raw = panel.value_name
        yield (
            f"Tiny subgroups typically give a fair model at least the {raw} score of "
            f"{_names(noisy)}, so go by the interval."
        )


def _understated_gap_sentences(panel: Panel) -> Iterator[str]:
    if gap := panel.understated:
        size = above_or_below(panel.result.base_metric, gap.difference)
        yield (
            f"A small score is not an all-clear: {subgroup_name(gap.key)} has a clear gap, "
            f"measured at {size} the average."
        )


def _missing_figure_sentences(panel: Panel) -> Iterator[str]:
    """Say why the summary lacks a score, or an estimate that it would otherwise lead with."""
    scores = [row.score for row in panel.rows]
    for reason in dict.fromkeys(score.undefined for score in scores if score.undefined):
        yield f"A score is undefined because {reason}."
    if panel.kind is PanelKind.GAP:
        yield from _no_estimate_sentences(panel)


def _no_estimate_sentences(panel: Panel) -> Iterator[str]:
    """Say why defined scores have no estimate, in one sentence for each reason."""
    defined = [row.score for row in panel.rows if row.score.value is not None]
    scores_by_reason: dict[str, list[Score]] = {}
    for score in defined:
        if score.estimate_undefined:
            scores_by_reason.setdefault(score.estimate_undefined, []).append(score)
    for reason, scores in scores_by_reason.items():
        if len(scores) == len(defined):
            yield f"There is no estimate, because {reason}."
        else:
            yield f"There is no estimate of {_names(scores)}, because {reason}."


def _summary_key(panels: Sequence[Panel], options: RenderOptions) -> Iterator[str]:
    """Explain the columns and the mark that these panels use, once for all the panels."""
    with_estimates = [panel for panel in panels if panel.leads_with_estimates]
    if with_estimates and options.is_page:
        yield (
            "The estimate is the best guess at the true score. It allows for sampling noise, which "
            f"inflates the {with_estimates[0].value_name} score where subgroups are small."
        )
    elif with_estimates:
        yield "Estimates allow for sampling noise."
    raw_rows = [row for panel in panels if not panel.leads_with_estimates for row in panel.rows]
    if any(row.score.noise_floor is not None for row in raw_rows):
        yield "The noise floor is what a fair model would typically score."
    if any(row.is_doubtful for panel in panels for row in panel.rows):
        yield _DOUBT_KEY


def _reading_sentences(row: PanelRow, panel: Panel) -> Iterator[str]:
    """What a score shows by itself. Without a gap, the opening sentence covers every score."""
    if panel.kind is PanelKind.GAP:
        yield _READING_SENTENCES.get(row.reading, "")
    if row.raw_is_noise:
        yield f"Tiny subgroups typically give a fair model at least this {panel.value_name} value."


def _detailed_notes(panel: Panel) -> Iterator[str]:
    yield from _understated_gap_sentences(panel)
    if panel.kind is not PanelKind.UNTESTED:
        yield from _no_estimate_sentences(panel)
    if panel.leads_with_estimates:
        yield f"The subgroups named are those behind the {panel.value_name} scores."
    elif any(row.score.estimate is not None for row in panel.rows):
        yield "Even a fair model has estimates above 0, so these do not show a gap."
    if any(row.is_doubtful for row in panel.rows):
        yield _DOUBT_KEY


def _names(scores: Sequence[Score]) -> str:
    return join_at_most([score.meta for score in scores], _MAX_NAMED_SCORES)


def _panel_title(result: Result, audit: Audit) -> str:
    """A result's base metric, with whichever of its model, class and stratum set it apart."""
    parts = []
    if shares_metric_with_other_models(result, audit):
        parts.append(result.model)
    is_column_mean = getattr(result.base_metric, "column", None)
    parts.append(result.metric if is_column_mean else result.base_metric.words)
    if result.class_ is not None:
        parts.append(f"class {result.class_}")
    if result.is_pooled:
        parts.append("like for like")
    if result.stratum:
        parts.append(" / ".join(map(str, result.stratum.values())))
    return ", ".join(parts)


def _page_label(score: Score, metric: Metric) -> Words:
    """A meta-metric's plain name in full, and then its exact name."""
    return f"{measure_of(score, metric).label} ", Span(f"({score.meta})", "soft")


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


def _score_chart(panel: Panel) -> Chart:
    from fairsect.analyses.audit.charts import meta_scores

    caption = [
        "Each row has its own scale, so compare a mark with the others on its row, and not with "
        "other rows. An arrow runs to infinity."
    ]
    if panel.leads_with_estimates:
        caption.append("The figure beside a row is its estimate, unless it is labelled raw.")
    return Chart(partial(meta_scores, panel.result), join_sentences(caption))

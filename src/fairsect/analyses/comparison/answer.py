"""Build the one `Answer` on an audit's models.

`findings.decide` makes the decision, and `choice_answer` or `baseline_answer` words it. This module
adds what every such answer has: who is behind under each model, the assumed direction, and the
small print that explains the table of models.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairsect._core.text import counted
from fairsect.analyses.comparison.baseline_answer import word_baseline_comparison
from fairsect.analyses.comparison.choice import (
    CalibrationConflict,
    ModelChoice,
    four_fifths_by_model,
    is_untested,
)
from fairsect.analyses.comparison.choice_answer import (
    MAX_MODELS_NAMED,
    WordedDecision,
    word_choice,
    word_conflict,
)
from fairsect.analyses.comparison.findings import (
    BaselineComparison,
    IncompleteModels,
    advised_meta,
    count_strata_with_leads,
    decide,
)
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    results_by_model,
    scores_by_model,
)
from fairsect.auditing.results import Result
from fairsect.metrics.rates import SELECTION_RATE
from fairsect.render.answer import Answer, KeyPoint, join_sentences, sentence
from fairsect.render.notation import join_at_most, join_words
from fairsect.render.outline import RenderOptions
from fairsect.reporting.findings import clear_most_affected, first_adverse_impact, standouts
from fairsect.reporting.phrases import (
    Phrases,
    among_clause,
    direction_sentence,
    disparity_clause,
    phrases_for,
)
from fairsect.reporting.sentences import (
    FOUR_FIFTHS_REQUIREMENT,
    assumed_direction,
    excess_phrase,
    measure_of,
    omitted_subgroup_sentences,
)

MAX_COMPARISONS_IN_SUMMARY = 4
# A finding's sentence lists up to this many models, or up to this many exceptions to "every model".
_MAX_MODELS_LISTED = 8
_MAX_EXCEPTIONS_LISTED = 3


@dataclass(frozen=True)
class ModelsAnswer(Answer):
    """An answer, with the `models` that it is about, which the table of models must show."""

    models: Sequence[str] = ()


def models_answer(
    audit: ComparisonAudit,
    options: RenderOptions,
    *,
    scores_lead: bool,
    controls: Sequence[str] = (),
) -> ModelsAnswer:
    """The answer on which model to use, or on whether a model is less fair than the baseline.

    Args:
        audit: An audit without controls, or the `pooled_view` of an audit with them.
        options: How much to say, and to whom.
        scores_lead: Whether an answer on calibration or on the cut-offs comes first.
        controls: The controls, if this is a pooled view. Other answers then say who is behind.
    """
    worded, metric = _word_decision(audit, options), audit.comparisons[0].base_metric
    headline, next_step = worded.headline, [KeyPoint("Next", worded.next_step)]
    if scores_lead and not metric.is_rate:
        # The other answer has the next step, and this answer must not seem to overrule it.
        headline, next_step = f"As to {metric.words} alone: {headline}", []
    if controls:
        headline = f"Like for like, with the same {join_words(controls)}: {headline}"

    behind = [] if controls else list(_who_is_behind(audit, options))
    # On a page, the next step must be on the first screen, so the other base metrics follow it.
    n_before = 1 if options.is_page else len(behind)
    points = [
        *worded.evidence,
        *_assumed_direction(audit, worded.models, options),
        *behind[:n_before],
        *next_step,
        *behind[n_before:],
    ]
    small_print = join_sentences([*_table_legend(audit), *_caveats(audit, options)])
    has_gap = any(result.conclusion == "gap" for result in audit.results)
    return ModelsAnswer(headline, points, small_print, "alert" if has_gap else None, worded.models)


def strata_answer(audit: ComparisonAudit, options: RenderOptions) -> Answer:
    """The answer for models that are compared only within strata, since they cannot be pooled."""
    controls, clauses = join_words(audit.control), _stratum_clauses(audit)
    if is_untested(audit):
        headline = "The differences between the models are untested."
    elif clauses:
        headline = f"{clauses[0]}."
    else:
        headline = f"Within each {controls}, no model is clearly the fairer."
    points = []
    if len(clauses) > 1:
        points.append(KeyPoint("Also", f"{options.listed(clauses[1:])}."))
    caveat = (
        f"The models are set against each other only within each {controls}, not allowing for the "
        f"number of those (see {options.elsewhere}). For one choice among them, audit all the "
        "people together."
    )
    return Answer(headline, [*points, KeyPoint("Bear in mind", caveat)])


def strata_note(audit: ComparisonAudit, options: RenderOptions) -> str:
    """The leads within single strata, which a pooled answer can hide, or "" if there are none."""
    clauses = _stratum_clauses(audit)
    if not clauses:
        return ""
    return (
        f"Taking each {join_words(audit.control)} by itself, and not allowing for their number: "
        f"{options.listed(clauses)}. See {options.elsewhere}."
    )


def _stratum_clauses(audit: ComparisonAudit) -> list[str]:
    """For each pair of models, in how many strata the one is significantly less fair."""
    controls = join_words(audit.control)
    total = len({tuple(comparison.stratum.values()) for comparison in audit.comparisons})
    return [
        f"{than} is clearly less fair than {fairer} for {count:,} of {total:,} values of {controls}"
        for (fairer, than), count in count_strata_with_leads(audit).most_common()
    ]


def _word_decision(audit: ComparisonAudit, options: RenderOptions) -> WordedDecision:
    decision = decide(audit)
    match decision:
        case IncompleteModels():
            return _word_incomplete(decision.models, options)
        case CalibrationConflict():
            return word_conflict(decision, audit, options)
        case BaselineComparison():
            return word_baseline_comparison(decision, audit, options)
        case ModelChoice():
            return word_choice(decision, audit, options)


def _word_incomplete(models: Sequence[str], options: RenderOptions) -> WordedDecision:
    why = (
        f"Clearly more values are missing under {join_at_most(models, MAX_MODELS_NAMED)} than "
        "under another model, in at least one subgroup. That alone can make it look fairer or more "
        "accurate."
    )
    hint = options.hint("--where 'COLUMN!='")
    next_step = (
        "Supply the missing values or, if they are missing at random, keep only the rows that "
        f"every model covers{hint}."
    )
    headline = "The models cannot be compared: they do not cover the same people."
    return WordedDecision(headline, [KeyPoint("Why", why)], next_step, models)


def _who_is_behind(audit: ComparisonAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    """A point for each comparison in which some model has a gap, or else that there is none."""
    gaps = [result for result in audit.results if result.conclusion == "gap"]
    topics_with_gaps = {result.topic_key for result in gaps}
    comparisons = sorted(
        audit.comparisons, key=lambda comparison: comparison.topic_key not in topics_with_gaps
    )
    shown = comparisons[: options.row_limit(MAX_COMPARISONS_IN_SUMMARY)]
    if all(result.worse for result in gaps):
        first_label, later_label = "Who is behind", "Also behind"
    else:  # Nobody can be called behind in a base metric that has no worse side.
        first_label, later_label = "Who stands out", "Also"

    texts = [join_sentences(_gap_sentences(comparison, audit, options)) for comparison in shown]
    for index, text in enumerate(filter(None, texts)):
        yield KeyPoint(later_label if index else first_label, text)
    if not any(texts) and not is_untested(audit):
        yield KeyPoint(first_label, "No group is clearly behind under any of the models.")
    if hidden := comparisons[len(shown) :]:
        n_gaps = sum(comparison.topic_key in topics_with_gaps for comparison in hidden) or "none"
        more = counted(len(hidden), "more comparison")
        yield KeyPoint("Not shown", f"{more}, {n_gaps} with a clear gap (see {options.elsewhere}).")
    for reason in dict.fromkeys(result.unjudged for result in audit.results if result.unjudged):
        yield KeyPoint("Not judged", f"Error rates cannot be judged, because {reason}.")


def _gap_sentences(
    comparison: ModelComparison, audit: ComparisonAudit, options: RenderOptions
) -> Iterator[str]:
    """A sentence for each distinct gap, with the models under which it occurs.

    Every model with a gap is named or counted, so that none looks clean for being left out.
    """
    results, words = results_by_model(audit, comparison), phrases_for(audit, comparison)
    results_by_claim: dict[str, list[Result]] = {}
    for result in results.values():
        if claim := _gap_claim(result, words):
            results_by_claim.setdefault(claim, []).append(result)
    claims = sorted(results_by_claim, key=lambda claim: -len(results_by_claim[claim]))
    shown = claims[: options.name_limit]
    for index, claim in enumerate(shown):
        with_gap = results_by_claim[claim]
        models = _describe_models([result.model for result in with_gap], list(results), options)
        count = _excess_count(with_gap, audit)
        yield sentence(
            "" if index else among_clause(words),
            f"under {models}",
            f"{claim}: {count} than at the overall rate" if count else claim,
        )
    rest = [result.model for claim in claims[len(shown) :] for result in results_by_claim[claim]]
    if rest:
        yield f"Other groups stand out under {_list_models(rest, options)}."


def _gap_claim(result: Result, words: Phrases) -> str:
    """A clause that states a result's gap, or "" if it has none."""
    if groups := standouts(result):
        return ", and ".join(disparity_clause(words, group.key, group.side) for group in groups)
    if result.worse and (group := first_adverse_impact(result)):
        return disparity_clause(words, group.key, result.worse)
    if result.conclusion == "gap":
        return f"the subgroups differ in {words.share}"
    return ""


def _describe_models(models: list[str], compared: list[str], options: RenderOptions) -> str:
    """Some of the compared models, as "a and b" or, if that is shorter, "every model but c"."""
    exceptions = [model for model in compared if model not in models]
    if not exceptions:
        return "every model"
    if len(exceptions) <= min(len(models) - 2, _MAX_EXCEPTIONS_LISTED):
        return f"every model but {join_words(exceptions)}"
    return _list_models(models, options)


def _list_models(models: Sequence[str], options: RenderOptions) -> str:
    if options.name_limit is None or len(models) <= _MAX_MODELS_LISTED:
        return join_words(models)
    return f"{counted(len(models), 'model')} (see {options.elsewhere})"


def _excess_count(results: Sequence[Result], audit: ComparisonAudit) -> str:
    """The people affected under these models, as in "200 to 300 fewer people", or "" if unknown."""
    groups = [clear_most_affected(result) for result in results]
    counts = [group.excess for group in groups if group]
    # Weights need not be in units of people, so a weighted excess is not a count.
    if len(counts) < len(results) or audit.weighted or round(min(counts)) < 1:
        return ""
    words, side = phrases_for(audit, results[0]), results[0].worse
    if words.counts_a_negative:  # The claim before the count is about the opposite outcome.
        side = "lower" if side == "higher" else "higher"
    largest = excess_phrase(max(counts), side, words, rows=bool(audit.cluster))
    smallest = round(min(counts))
    return f"{smallest:,} to {largest}" if smallest < round(max(counts)) else largest


def _assumed_direction(
    audit: ComparisonAudit, models: Sequence[str], options: RenderOptions
) -> Iterator[KeyPoint]:
    """Say that the direction was assumed, with an example from the last of `models` if possible."""
    results = [
        result
        for result in audit.results
        if result.worse and phrases_for(audit, result).direction_clause
    ]
    if results:
        example = next((result for result in results if result.model in models[-1:]), results[0])
        yield from assumed_direction(example, audit, options)


def _table_legend(audit: ComparisonAudit) -> Iterator[str]:
    """Explain the columns of the table of models, which shows the first comparison."""
    comparison = audit.comparisons[0]
    words = phrases_for(audit, comparison)
    metric = words.figure
    if any(share is not None for share in comparison.share_selected.values()):
        selected = replace(words, metric=SELECTION_RATE).figure
        yield f"Selected is {selected}."
        if metric == selected:
            metric = "that share"
    yield f"The group is the one that most surely stands out in {metric}, with its own figure."

    scores = scores_by_model(audit, comparison, advised_meta(audit, comparison))
    measure = measure_of(next(iter(scores.values())), comparison.base_metric)
    if measure.in_points:
        yield f"The score is {measure.name}, in points. Lower is fairer."
    else:
        yield f"The score is {measure.name}. Lower is fairer."
    statuses = four_fifths_by_model(audit.results).values()
    if statuses:
        yield f"The 80% rule asks that each subgroup gets {FOUR_FIFTHS_REQUIREMENT}."
    if "adverse impact" in statuses:
        yield "At risk means a real gap that may be a breach."


def _caveats(audit: ComparisonAudit, options: RenderOptions) -> Iterator[str]:
    """Which outcome is taken as good, and which subgroups the scores leave out."""
    # An assumed direction is a point of the answer, and an unknown one has a warning above it.
    if audit.direction in ("adverse", "favourable"):
        for comparison in audit.comparisons:
            if text := direction_sentence(phrases_for(audit, comparison), options):
                yield text
                break
    first_result = next(iter(results_by_model(audit, audit.comparisons[0]).values()))
    yield from omitted_subgroup_sentences(first_result)

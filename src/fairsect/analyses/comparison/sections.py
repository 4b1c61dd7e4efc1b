"""Several models: one table, and which to choose or whether the new one is less fair."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from fairsect._core.text import counted
from fairsect.analyses.comparison import answer, baseline_answer
from fairsect.analyses.comparison.choice import (
    advised_meta,
    against_baseline,
    calibration_conflict,
    choose,
    compares_models,
    edges_in,
    incomplete_models,
    is_about_calibration,
    is_untested,
    results_in,
    rule_standings,
    strata_by_pair,
    tempting_by_loss,
)
from fairsect.analyses.comparison.results import (
    ComparisonAudit,
    ModelComparison,
    Preference,
    Ranking,
    Reversal,
    rankings_in,
    scores_by_model,
)
from fairsect.auditing.results import Finding, Result, Score
from fairsect.render.answer import KeyPoint, capitalised, interval_header, join_sentences, sentence
from fairsect.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    format_change,
    format_number,
    format_percent,
    format_score_interval,
    format_value,
    join_words,
    subgroup_name,
    topic_title,
)
from fairsect.render.outline import (
    APPENDIX,
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    section,
)
from fairsect.reporting import sentences
from fairsect.reporting.findings import FourFifthsStatus, clear_findings
from fairsect.reporting.measures import measure_of
from fairsect.reporting.phrases import direction_sentence, phrases_for
from fairsect.reporting.sentences import assumed_direction

# MERGED from render.sections.which_model:
# Several models: one table, and which to choose or whether the new one is less fair.


MOST_MODELS, MOST_TOPICS = 12, 4
_STANDINGS: dict[FourFifthsStatus, Words] = {
    "breach": Span("breach", "flag"),
    "adverse impact": Span("at risk", "flag"),
    "inconclusive": "unclear",
    "met": "met",
}


def which_model(audit: ComparisonAudit, options: RenderOptions, *, scores_lead: bool) -> Blocks:
    """The answer on the models. With `scores_lead`, calibration or cut-offs answer first."""
    if is_about_calibration(audit) and not any(each.baseline for each in audit.comparisons):
        return
    if compares_models(audit):
        yield _answer(audit, options, scores_lead=scores_lead)
    elif audit.pooled_comparisons:
        card = _answer(
            _as_if_unstratified(audit), options, scores_lead=scores_lead, says_who_is_behind=False
        )
        same = f"Like for like, with the same {join_words(audit.control)}"
        yield replace(card, title=f"{same}: {card.title}")


def _as_if_unstratified(audit: ComparisonAudit) -> ComparisonAudit:
    """With the pooled results in place of the strata's."""
    results, comparisons = audit.pooled or (), audit.pooled_comparisons or ()
    return replace(audit, results=results, comparisons=comparisons, pooled=None, control=())


def _answer(
    audit: ComparisonAudit,
    options: RenderOptions,
    *,
    scores_lead: bool,
    says_who_is_behind: bool = True,
) -> Card:
    first, standings = audit.comparisons[0], rule_standings(audit.results)
    if named := incomplete_models(audit):
        headline = "The models cannot be compared: they do not cover the same people."
        points = list(answer.incomplete_points(named, options))
    elif conflict := calibration_conflict(audit):
        headline, named = (
            answer.conflict_headline(conflict),
            [conflict.calibrated, conflict.rival],
        )
        points = [
            *answer.conflict_points(conflict, audit),
            *answer.harms(named, audit, options),
            answer.decide(options),
        ]
    elif first.baseline:
        headline, points, named = _against(first.baseline, audit, options)
        if breach := answer.all_breach(standings, audit):
            headline += f" {sentence(breach)}"
    else:
        choice = choose(audit)
        headline, named = answer.headline(choice, audit, standings), choice.offered
        points = [
            *answer.reasons(choice, audit),
            *answer.levelling_down(tempting_by_loss(audit, named), audit, named),
            *answer.harms(named[: options.row_limit(2, page=4)], audit, options),
            *answer.not_ruled_out(named, audit),
            answer.next_step(choice, audit, options),
        ]
    # On a page the other base metrics come after the next step, which must be on the first screen.
    behind = list(_who_is_behind(audit, options)) if says_who_is_behind else []
    before = 1 if options.is_page else len(behind)
    points[-1:-1] = _assumed_direction(audit, named, options)
    points = [*points[:-1], *behind[:before], points[-1], *behind[before:]]
    if not first.base_metric.is_rate and scores_lead:
        # Another card has the answer and the next step, and this one must not seem to overrule it.
        headline = f"As to {first.base_metric.words} alone: {headline}"
        points = [point for point in points if point.label != "Next"]
    small = [*answer.legend(first, audit, standings.values()), *_caveats(audit, options)]
    blocks: list[Block] = [
        _table(first, audit, options, named),
        Paragraph(Span(join_sentences(small), "soft")),
        Bullets([point.words for point in points]),
    ]
    return Card(
        headline, blocks, "alert" if any(r.conclusion == "gap" for r in audit.results) else None
    )


@section("The models under the other figures")
def other_tables(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    if compares_models(audit) and options.is_page and not is_about_calibration(audit):
        for comparison in audit.comparisons[1:MOST_TOPICS]:
            yield Heading(capitalised(phrases_for(audit, comparison).measure), minor=True)
            yield _table(comparison, audit, options, [])


@section()
def stratum_by_stratum(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    """The pooled difference can hide what single strata show."""
    if not audit.comparisons or compares_models(audit) or is_about_calibration(audit):
        return
    control, pairs = join_words(audit.control), strata_by_pair(audit)
    strata = len({tuple(each.stratum.values()) for each in audit.comparisons})
    found = [
        f"{worse} is clearly less fair than {fairer} for {n:,} of {strata:,} values of {control}"
        for (worse, fairer), n in pairs.most_common()
    ]
    if audit.pooled_comparisons:
        if found:
            alone = f"Taking each {control} by itself, and not allowing for their number"
            yield Paragraph(f"{alone}: {options.listed(found)}. See {options.elsewhere}.")
        return
    headline = found[0] if found else f"Within each {control}, no model is clearly the fairer"
    if is_untested(audit):
        headline = "The differences between the models are untested"
    points = [KeyPoint("Also", f"{options.listed(found[1:])}.")] * (len(found) > 1)
    points.append(
        KeyPoint(
            "Bear in mind",
            f"The models are set against each other only within each {control}, not allowing for "
            f"the number of those (see {options.elsewhere}). For one choice among them, "
            "audit all the "
            "people together.",
        )
    )
    yield Card(f"{headline}.", [Bullets([point.words for point in points])])


def _against(
    baseline: str, audit: ComparisonAudit, options: RenderOptions
) -> tuple[str, list[KeyPoint], list[str]]:
    others = against_baseline(audit, baseline)
    shown = others[: options.row_limit(3, page=6)]
    points = [
        point
        for other in shown
        for point in baseline_answer.changes(other, audit, options, is_alone=len(others) == 1)
    ]
    if hidden := others[len(shown) :]:
        worse = sum(other.is_step_back for other in hidden)
        more = f"{worse or 'none'} clearly less fair. See {options.elsewhere}."
        points.append(KeyPoint(counted(len(hidden), "more model"), capitalised(more)))
    intervals = (change.interval for topic in audit.comparisons for change in topic.differences)
    if not edges_in(audit.comparisons) and any(i and not i[0] <= 0 <= i[1] for i in intervals):
        doubt = "An interval leaves out 0, but among this many figures luck could give that."
        points.append(KeyPoint("How sure", doubt))
    points += answer.levelling_down(tempting_by_loss(audit), audit)
    fairer = [other.model for other in shown if other.is_step_forward]
    points += answer.harms(fairer, audit, options)
    points += answer.not_ruled_out([other.model for other in shown], audit)
    points.append(baseline_answer.next_step(others, baseline, audit, options))
    named = [baseline, *(other.model for other in shown)]
    return baseline_answer.headline(others, baseline, audit), points, named


def _who_is_behind(audit: ComparisonAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    alarming = {result.topic_key for result in audit.results if result.conclusion == "gap"}
    in_turn = sorted(audit.comparisons, key=lambda each: each.topic_key not in alarming)
    shown = in_turn[: options.row_limit(MOST_TOPICS)]
    found = [join_sentences(answer.who_is_behind(each, audit, options)) for each in shown]
    labels = ("Who is behind", "Also behind")
    if any(result.conclusion == "gap" and not result.worse for result in audit.results):
        labels = ("Who stands out", "Also")
    for place, words in enumerate(filter(None, found)):
        yield KeyPoint(labels[bool(place)], words)
    if not any(found) and not is_untested(audit):
        yield KeyPoint(labels[0], "No group is clearly behind under any of the models.")
    if hidden := in_turn[len(shown) :]:
        gaps = sum(each.topic_key in alarming for each in hidden)
        more = f"{counted(len(hidden), 'more comparison')}, {gaps or 'none'} with a clear gap"
        yield KeyPoint("Not shown", f"{more} (see {options.elsewhere}).")
    for reason in dict.fromkeys(result.unjudged for result in audit.results if result.unjudged):
        yield KeyPoint("Not judged", f"Error rates cannot be judged, because {reason}.")


def _assumed_direction(
    audit: ComparisonAudit, named: list[str], options: RenderOptions
) -> Iterator[KeyPoint]:
    """With the other end under a model that the answer names."""
    sided = [
        result
        for result in audit.results
        if result.worse and phrases_for(audit, result).direction_clause
    ]
    for result in sorted(sided, key=lambda result: result.model not in named[-1:])[:1]:
        yield from assumed_direction(result, audit, options)


def _caveats(audit: ComparisonAudit, options: RenderOptions) -> Iterator[str]:
    first = audit.comparisons[0]
    stances = (direction_sentence(phrases_for(audit, each), options) for each in audit.comparisons)
    # An assumed direction is a point of the answer, and an unknown one stands above it.
    if audit.direction in ("adverse", "favourable"):
        yield next(filter(None, stances), "")
    yield from sentences.omitted_subgroup_sentences(next(iter(results_in(audit, first).values())))


def _table(
    comparison: ModelComparison, audit: ComparisonAudit, options: RenderOptions, named: list[str]
) -> TextTable:
    """The most accurate first. Of too many, those that the answer `named` are kept."""
    results, is_first = results_in(audit, comparison), comparison is audit.comparisons[0]
    scores = scores_by_model(audit, comparison, advised_meta(audit, comparison))
    deciding = [result for result in audit.results if result.model not in comparison.constant]
    standings = rule_standings(deciding) if is_first else {}
    models = sorted(results, key=lambda model: -(comparison.accuracy[model] or 0))
    kept = sorted(models, key=lambda model: model not in named)[
        : options.row_limit(MOST_MODELS, page=20)
    ]

    is_singled_out = not comparison.baseline and len(named) < len(models)

    def row(model: str) -> TextRow:
        shares = comparison.accuracy[model], comparison.share_selected[model]
        cells: list[Words] = [
            model + " (baseline)" * (model == comparison.baseline),
            *(format_percent(share) if is_first and share is not None else "" for share in shares),
            _clearest_gap(results[model]),
            _STANDINGS[standings[model]] if model in standings else "",
            measure_of(scores[model], comparison.base_metric).number(scores[model].value),
        ]
        return TextRow(cells, strong=is_singled_out and model in named)

    rows = [*(row(model) for model in models if model in kept), *options.more_rows(kept, models)]
    headers = ["model", "accuracy", "selected", "group that stands out", "80% rule", "score"]
    return TextTable(headers, rows)


def _clearest_gap(result: Result) -> str:
    def strength(finding: Finding) -> float:
        return abs(finding.difference) * math.sqrt(result.subgroup(finding.key).people or 0)

    if finding := max(clear_findings(result), key=strength, default=None):
        value = format_value(result.base_metric, result.subgroup(finding.key).value)
        return f"{subgroup_name(finding.key)} at {value}"
    most = result.most_affected
    if most and most.clear:
        return f"{subgroup_name(most.key)} at {format_percent(most.value)}"
    if result.is_all_classes:
        return ""
    return {"gap": "no single one", "no_clear_gap": "none clear"}.get(result.conclusion, "untested")


# MERGED from render.sections.models_compared:
# Several models side by side.


# As many meta-metrics as fit side by side.
MOST_COLUMNS = 8


def _intro(_: ComparisonAudit) -> Blocks:
    yield Paragraph(
        "Which model looks fairest can depend on the meta-metric. A model that gives everyone the "
        "same decision would rank first under all of them, so read the ranks together with the "
        "accuracy."
    )


@section("The models in detail", intro=_intro)
def models_compared(audit: ComparisonAudit, options: RenderOptions) -> Blocks:
    shown = audit.comparisons[: options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE)]
    for place, comparison in enumerate(shown):
        blocks = (
            _charted(audit, comparison) if options.is_page else _gridded(audit, comparison, options)
        )
        title = f"{topic_title(comparison)}: the models compared"
        agreement = [Paragraph(words)] if (words := " ".join(_agreement(comparison))) else []
        yield Fold(title, [*agreement, *blocks], open=place == 0, major=True)
    yield from map(Paragraph, options.more(shown, audit.comparisons))


def _gridded(audit: ComparisonAudit, comparison: ModelComparison, options: RenderOptions) -> Blocks:
    """With the ranks in grids, where a letter stands for each meta-metric."""
    rankings = rankings_in(audit, comparison)
    letters = {ranking.meta: _letter(place) for place, ranking in enumerate(rankings)}
    differences = list(_differences(audit, comparison, options))
    yield from differences
    yield replace(_scores(audit, comparison, options), attached=not differences)
    ranks = {
        model: [
            *_accuracy_and_share(comparison, model),
            *(str(ranking.ranks[model] or "-") for ranking in rankings),
        ]
        for model in comparison.accuracy
    }
    yield from _grid(["rank (1 is fairest)", "accuracy", "selected"], list(letters.values()), ranks)
    if shares := comparison.share_first:
        cells = {
            model: [format_percent(each[model]) for each in shares.values()] for model in ranks
        }
        yield from _grid(["first in resamples"], [letters[meta] for meta in shares], cells)
    elif (why := comparison.share_first_undefined) and audit.uncertainty != "none":
        yield Paragraph(f"The rows were not resampled: {why}.", attached=True)
    if sum(row[meta] is not None for meta, row in comparison.kendall_tau.items()) > 1:
        taus = {
            letters[meta]: ["-" if tau is None else f"{tau:.2f}" for tau in row.values()]
            for meta, row in comparison.kendall_tau.items()
        }
        yield from _grid(["Kendall's tau"], list(letters.values()), taus)
    yield from _reversals(comparison, options)
    for each in comparison.by_min_size:
        if new := "; ".join(f"{letters[m]} {join_words(each.winners[m])}" for m in each.changed):
            words = f"With --min-size {each.min_size}, the new winners are: {new}."
            yield Paragraph(words, attached=True)


def _charted(audit: ComparisonAudit, comparison: ModelComparison) -> Blocks:
    """With the ranks in a chart, and the score behind the advice against the accuracy."""
    from fairsect.analyses.comparison.charts import accuracy_against_fairness, model_ranks

    yield from _differences(audit, comparison, APPENDIX)
    yield Chart(
        partial(model_ranks, audit, comparison),
        "Each line is a model. Where two lines cross, two meta-metrics disagree about which is "
        "fairer. Models that tie stand close together.",
    )
    order = "Under each meta-metric are the models, from fairest to least fair, with their scores."
    yield Paragraph(Span(order, "soft"))
    yield _scores(audit, comparison, APPENDIX)
    yield from _reversals(comparison, APPENDIX)
    if any(accuracy is not None for accuracy in comparison.accuracy.values()):
        yield Heading("Accuracy against fairness", minor=True)
        yield Chart(
            partial(accuracy_against_fairness, audit, comparison),
            f"The best corner is the top left. Each line is the {interval_header(audit)} of a "
            "model's score. Two models may clearly differ on the same rows even where their lines "
            "overlap.",
        )
    meta = advised_meta(audit, comparison)
    shares, rows = comparison.share_first.get(meta, {}), []
    for model, score in scores_by_model(audit, comparison, meta).items():
        figures = *_accuracy_and_share(comparison, model), format_number(score.value)
        first = format_percent(shares[model]) if shares else ""
        rows.append(TextRow([model, *figures, format_score_interval(score.interval), first]))
    resampled = (
        " The last column is how often the model ranks first when the people are drawn again at "
        "random."
    )
    yield Paragraph(Span(f"Under {meta}.{resampled * bool(shares)}", "soft"))
    yield TextTable(
        ["model", "accuracy", "selected", "score", interval_header(audit), "first"], rows
    )


def _accuracy_and_share(comparison: ModelComparison, model: str) -> list[str]:
    shares = comparison.accuracy[model], comparison.share_selected[model]
    return ["" if share is None else format_percent(share) for share in shares]


def _differences(
    audit: ComparisonAudit, comparison: ModelComparison, options: RenderOptions
) -> Blocks:
    """Each model against the baseline. With none, many pairs are shown only when all is asked."""
    pairs = comparison.subgroup_changes
    if len(pairs) > 1 and comparison.baseline is None and not options.is_full_text:
        return
    clearly = {(each.meta, each.fairer, each.than) for each in comparison.clearly_fairer}
    levelled = {(edge.fairer, edge.than) for edge in edges_in([comparison]) if edge.levels_down}
    shown = pairs[: options.row_limit(appendix=20)]
    for pair in shown:
        names = pair.model, pair.baseline
        own = [each for each in comparison.differences if (each.model, each.baseline) == names]
        rows = []
        for each in own:
            fairer, less_fair = ((each.meta, *order) in clearly for order in (names, names[::-1]))
            which: Words = ""
            if less_fair:
                which = "less even" if names[::-1] in levelled else Span("less fair", "flag")
            elif fairer:
                which = "more even" if names in levelled else "fairer"
            rows.append(
                TextRow(
                    [
                        each.meta,
                        format_change(each.value),
                        format_score_interval(each.interval),
                        which,
                    ]
                )
            )
        headers = [" minus ".join(names), "difference", interval_header(audit), "clearly"]
        yield TextTable(headers, rows, attached=pair is shown[0])
        changed = baseline_answer.who_changed(pair, comparison.base_metric, options)
        parts = (f"{point.label}: {point.text}" for point in changed)
        if words := " ".join([*parts, *baseline_answer.wider_kind(own)]):
            yield Paragraph(words, attached=True)
    if len(pairs) > 1 and audit.uncertainty != "none":
        words = " ".join(
            ["The intervals allow for the number of pairs.", *options.more(shown, pairs)]
        )
        yield Paragraph(Span(words, "soft"), attached=True)


def _scores(
    audit: ComparisonAudit, comparison: ModelComparison, options: RenderOptions
) -> TextTable:
    rows = []
    for place, ranking in enumerate(rankings_in(audit, comparison)):
        scores = scores_by_model(audit, comparison, ranking.meta)
        values = [score.value for score in scores.values() if score.value is not None]
        ends = [format_number(end(values, default=None)) for end in (min, max)]
        name = ranking.meta if options.is_page else f"{_letter(place)}  {ranking.meta}"
        in_order = _fairest_first(ranking, scores) if options.is_page else ""
        rows.append(TextRow([name, *ends], in_order))
    return TextTable(["meta-metric", "best score", "worst score"], rows, attached=True)


def _fairest_first(ranking: Ranking, scores: Mapping[str, Score]) -> Words:
    ranked = sorted((rank, model) for model, rank in ranking.ranks.items() if rank)
    return [
        Span(
            f"{rank}.\N{NBSP}{model}\N{NBSP}({format_number(scores[model].value)})\N{EN SPACE}",
            "strong" if rank == 1 else None,
        )
        for rank, model in ranked
    ]


def _reversals(comparison: ModelComparison, options: RenderOptions) -> Blocks:
    if reversals := _telling_reversals(comparison):
        shown = reversals[: options.row_limit(appendix=200)]
        yield Fold(
            f"The meta-metrics reverse {counted(len(reversals), 'pair')} of models",
            [Bullets([*map(_reversal, shown), *options.more(shown, reversals)])],
        )


def _grid(lead: Sequence[str], letters: Sequence[str], rows: Mapping[str, list[str]]) -> Blocks:
    """As many tables as the `letters` need, each of which repeats the columns of the `lead`."""
    for start in range(0, len(letters), MOST_COLUMNS):
        own = slice(len(lead) + start, len(lead) + start + MOST_COLUMNS)
        lines = [[*lead, *letters], *([name, *cells] for name, cells in rows.items())]
        headers, *body = ([*line[: len(lead)], *line[own]] for line in lines)
        yield TextTable(headers, list(map(TextRow, body)))


def _agreement(comparison: ModelComparison) -> Iterator[str]:
    """Whether the meta-metrics agree on a winner, and whether small subgroups decide that."""
    models = len(comparison.accuracy) - len(comparison.unscored)
    deciding = [first for first in comparison.winners.values() if 0 < len(first) < models]
    if models < 2:
        return
    if not deciding:
        yield "The models tie under every meta-metric."
    elif comparison.unbeaten:
        agree = "The meta-metrics agree: " if len(comparison.winners) > 1 else ""
        place = (
            "ranks first, and is" if len(comparison.unbeaten) == 1 else "share first place, and are"
        )
        yield f"{agree}{join_words(comparison.unbeaten)} {place} never beaten."
    else:
        wins = Counter(model for first in deciding for model in first)
        tally = [f"{model} under {count}" for model, count in wins.most_common()]
        yield (
            "The meta-metrics disagree on the fairest model. First place, alone or shared, goes "
            f"to {join_words(tally)}. Every model is beaten under some meta-metric."
        )
    if idle := [model for model in comparison.constant if any(model in f for f in deciding)]:
        yield f"But {join_words(idle)} wins only by giving everyone the same decision."
    if changing := [each for each in comparison.by_min_size if each.changed]:
        least = changing[0].min_size
        changed = counted(len(changing[0].changed), "meta-metric")
        yield f"Scoring only subgroups of {least} or more changes the winner under {changed}."
    elif comparison.by_min_size:
        sizes = join_words([str(each.min_size) for each in comparison.by_min_size], "or")
        yield f"No winner changes if only subgroups of at least {sizes} people are scored."


def _reversal(each: Reversal) -> str:
    def side(own: Preference, other: Preference) -> str:
        more = f" (and {len(own.metas) - 1} more)" if len(own.metas) > 1 else ""
        blamed = join_words([subgroup_name(key) for key in own.because_of])
        because = f", where most of {other.model}'s gap falls on {blamed}" if blamed else ""
        return f"{own.model} is fairer under {own.metas[0]}{more}{because}"

    return f"{side(each.first, each.second)}; {side(each.second, each.first)}."


def _telling_reversals(comparison: ModelComparison) -> list[Reversal]:
    """Those between winners first, since they are the ones that decide the choice."""

    def wins(each: Reversal) -> list[int]:
        sides = (each.first.model, each.second.model)
        return sorted(
            sum(model in first for first in comparison.winners.values()) for model in sides
        )

    return sorted(comparison.reversals, key=wins, reverse=True)


def _letter(place: int) -> str:
    return ascii_uppercase[place % 26] + (str(place // 26) if place >= 26 else "")

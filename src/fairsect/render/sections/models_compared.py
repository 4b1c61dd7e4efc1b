"""Several models side by side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from fairsect._core.text import counted
from fairsect.auditing.comparison_results import ModelComparison, Preference, Ranking, Reversal
from fairsect.auditing.results import Audit, Score
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Chart,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.concluding.model_choice import advised_meta, edges_in
from fairsect.render.concluding.selection import rankings_in, scores_by_model
from fairsect.render.sections import MOST_RESULTS_ON_A_PAGE, Room, section
from fairsect.render.wording import baseline_answer
from fairsect.render.wording.answer import interval_header
from fairsect.render.wording.notation import (
    figure,
    joined,
    percent,
    score_interval,
    signed,
    subject,
    who,
)

# As many meta-metrics as fit side by side.
MOST_COLUMNS = 8


def _intro(_: Audit) -> Blocks:
    yield Paragraph(
        "Which model looks fairest can depend on the meta-metric. A model that gives everyone the "
        "same decision would rank first under all of them, so read the ranks together with the "
        "accuracy."
    )


@section("The models in detail", Audit, place=30, is_detail=True, intro=_intro)
def models_compared(audit: Audit, room: Room) -> Blocks:
    shown = audit.comparisons[: room.most(0, appendix=MOST_RESULTS_ON_A_PAGE)]
    for place, comparison in enumerate(shown):
        blocks = _charted(audit, comparison) if room.is_page else _gridded(audit, comparison, room)
        title = f"{subject(comparison)}: the models compared"
        agreement = [Paragraph(words)] if (words := " ".join(_agreement(comparison))) else []
        yield Fold(title, [*agreement, *blocks], open=place == 0, major=True)
    yield from map(Paragraph, room.more(shown, audit.comparisons))


def _gridded(audit: Audit, comparison: ModelComparison, room: Room) -> Blocks:
    """With the ranks in grids, where a letter stands for each meta-metric."""
    rankings = rankings_in(audit, comparison)
    letters = {ranking.meta: _letter(place) for place, ranking in enumerate(rankings)}
    differences = list(_differences(audit, comparison, room))
    yield from differences
    yield replace(_scores(audit, comparison, room), attached=not differences)
    ranks = {
        model: [
            *_accuracy_and_share(comparison, model),
            *(str(ranking.ranks[model] or "-") for ranking in rankings),
        ]
        for model in comparison.accuracy
    }
    yield from _grid(["rank (1 is fairest)", "accuracy", "selected"], list(letters.values()), ranks)
    if shares := comparison.share_first:
        cells = {model: [percent(each[model]) for each in shares.values()] for model in ranks}
        yield from _grid(["first in resamples"], [letters[meta] for meta in shares], cells)
    elif (why := comparison.share_first_undefined) and audit.uncertainty != "none":
        yield Paragraph(f"The rows were not resampled: {why}.", attached=True)
    if sum(row[meta] is not None for meta, row in comparison.kendall_tau.items()) > 1:
        taus = {
            letters[meta]: ["-" if tau is None else f"{tau:.2f}" for tau in row.values()]
            for meta, row in comparison.kendall_tau.items()
        }
        yield from _grid(["Kendall's tau"], list(letters.values()), taus)
    yield from _reversals(comparison, room)
    for each in comparison.by_min_size:
        if new := "; ".join(f"{letters[m]} {joined(each.winners[m])}" for m in each.changed):
            words = f"With --min-size {each.min_size}, the new winners are: {new}."
            yield Paragraph(words, attached=True)


def _charted(audit: Audit, comparison: ModelComparison) -> Blocks:
    """With the ranks in a chart, and the score behind the advice against the accuracy."""
    from fairsect.render.plots.model_plots import accuracy_against_fairness, model_ranks

    yield from _differences(audit, comparison, Room.APPENDIX)
    yield Chart(
        partial(model_ranks, audit, comparison),
        "Each line is a model. Where two lines cross, two meta-metrics disagree about which is "
        "fairer. Models that tie stand close together.",
    )
    order = "Under each meta-metric are the models, from fairest to least fair, with their scores."
    yield Paragraph(Span(order, "soft"))
    yield _scores(audit, comparison, Room.APPENDIX)
    yield from _reversals(comparison, Room.APPENDIX)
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
        figures = *_accuracy_and_share(comparison, model), figure(score.value)
        first = percent(shares[model]) if shares else ""
        rows.append(TextRow([model, *figures, score_interval(score.interval), first]))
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
    return ["" if share is None else percent(share) for share in shares]


def _differences(audit: Audit, comparison: ModelComparison, room: Room) -> Blocks:
    """Each model against the baseline. With none, many pairs are shown only when all is asked."""
    pairs = comparison.subgroup_changes
    if len(pairs) > 1 and comparison.baseline is None and room is not Room.EVERYTHING:
        return
    clearly = {(each.meta, each.fairer, each.than) for each in comparison.clearly_fairer}
    levelled = {(edge.fairer, edge.than) for edge in edges_in([comparison]) if edge.levels_down}
    shown = pairs[: room.most(0, appendix=20)]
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
                TextRow([each.meta, signed(each.value), score_interval(each.interval), which])
            )
        headers = [" minus ".join(names), "difference", interval_header(audit), "clearly"]
        yield TextTable(headers, rows, attached=pair is shown[0])
        changed = baseline_answer.who_changed(pair, comparison.base_metric, room.telling)
        said = (f"{point.label}: {point.text}" for point in changed)
        if words := " ".join([*said, *baseline_answer.wider_kind(own)]):
            yield Paragraph(words, attached=True)
    if len(pairs) > 1 and audit.uncertainty != "none":
        words = " ".join(["The intervals allow for the number of pairs.", *room.more(shown, pairs)])
        yield Paragraph(Span(words, "soft"), attached=True)


def _scores(audit: Audit, comparison: ModelComparison, room: Room) -> TextTable:
    rows = []
    for place, ranking in enumerate(rankings_in(audit, comparison)):
        scores = scores_by_model(audit, comparison, ranking.meta)
        values = [score.value for score in scores.values() if score.value is not None]
        ends = [figure(end(values, default=None)) for end in (min, max)]
        name = ranking.meta if room.is_page else f"{_letter(place)}  {ranking.meta}"
        in_order = _fairest_first(ranking, scores) if room.is_page else ""
        rows.append(TextRow([name, *ends], in_order))
    return TextTable(["meta-metric", "best score", "worst score"], rows, attached=True)


def _fairest_first(ranking: Ranking, scores: Mapping[str, Score]) -> Words:
    ranked = sorted((rank, model) for model, rank in ranking.ranks.items() if rank)
    return [
        Span(
            f"{rank}.\N{NBSP}{model}\N{NBSP}({figure(scores[model].value)})\N{EN SPACE}",
            "strong" if rank == 1 else None,
        )
        for rank, model in ranked
    ]


def _reversals(comparison: ModelComparison, room: Room) -> Blocks:
    if reversals := _telling_reversals(comparison):
        shown = reversals[: room.most(0, appendix=200)]
        yield Fold(
            f"The meta-metrics reverse {counted(len(reversals), 'pair')} of models",
            [Bullets([*map(_reversal, shown), *room.more(shown, reversals)])],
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
        yield f"{agree}{joined(comparison.unbeaten)} {place} never beaten."
    else:
        wins = Counter(model for first in deciding for model in first)
        tally = [f"{model} under {count}" for model, count in wins.most_common()]
        yield (
            "The meta-metrics disagree on the fairest model. First place, alone or shared, goes "
            f"to {joined(tally)}. Every model is beaten under some meta-metric."
        )
    if idle := [model for model in comparison.constant if any(model in f for f in deciding)]:
        yield f"But {joined(idle)} wins only by giving everyone the same decision."
    if changing := [each for each in comparison.by_min_size if each.changed]:
        least = changing[0].min_size
        changed = counted(len(changing[0].changed), "meta-metric")
        yield f"Scoring only subgroups of {least} or more changes the winner under {changed}."
    elif comparison.by_min_size:
        sizes = joined([str(each.min_size) for each in comparison.by_min_size], "or")
        yield f"No winner changes if only subgroups of at least {sizes} people are scored."


def _reversal(each: Reversal) -> str:
    def side(own: Preference, other: Preference) -> str:
        more = f" (and {len(own.metas) - 1} more)" if len(own.metas) > 1 else ""
        blamed = joined([who(key) for key in own.because_of])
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

"""Word how the meta-metrics rank the models, by the raw scores and by the estimates.

A ranking is not a test. These sentences call a difference clear or real only on the evidence of
the intervals, and say so where the order of the estimates disagrees with that evidence.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairsect._core.text import counted
from fairsect.analyses.comparison.results import (
    ModelComparison,
    Preference,
    Ranking,
    Reversal,
    ReversalStatus,
)
from fairsect.render.notation import join_words, subgroup_name


class StatusWords(NamedTuple):
    """How a reversal's status is put: after a count, as a title, and in full."""

    after_one: str
    after_several: str
    title: str
    meaning: str


STATUS_WORDS: dict[ReversalStatus, StatusWords] = {
    "real": StatusWords(
        "is real",
        "are real",
        "Real reversals",
        "Each model scores significantly better than the other under some meta-metric, even "
        "allowing for the number of pairs, meta-metrics and comparisons. Which model is fairer "
        "depends on which gaps matter more to you.",
    ),
    "persists": StatusWords(
        "persists in the estimates without being proved",
        "persist in the estimates without being proved",
        "Reversals that persist in the estimates",
        "The estimated differences also go both ways, but that can happen by chance. These "
        "reversals are not shown to be real.",
    ),
    "vanishes": StatusWords(
        "vanishes in the estimates and may be noise",
        "vanish in the estimates and may be noise",
        "Reversals that vanish in the estimates",
        "The estimated differences do not go both ways. That is consistent with noise in the raw "
        "scores, but does not rule out a real reversal.",
    ),
    "no_estimate": StatusWords(
        "depends on a score with no estimate",
        "depend on a score with no estimate",
        "Reversals that depend on a score with no estimate",
        "These reversals are not shown to be real, and the estimates cannot check them.",
    ),
}


def agreement_sentences(comparison: ModelComparison) -> Iterator[str]:
    """Whether the meta-metrics agree on a raw winner, and whether small subgroups decide that."""
    n_scored = len(comparison.accuracy) - len(comparison.unscored)
    if n_scored < 2:
        return
    # The winners under each meta-metric that does not tie all the models.
    first_places = [models for models in comparison.winners.values() if 0 < len(models) < n_scored]
    wins = Counter(model for models in first_places for model in models)
    if not first_places:
        yield "The raw scores tie under every meta-metric."
    elif comparison.unbeaten:
        names = join_words(comparison.unbeaten)
        if len(comparison.unbeaten) == 1:
            claim = f"{names} ranks first, and is never beaten."
        else:
            claim = f"{names} share first place, and are never beaten."
        if len(comparison.winners) > 1:
            yield f"By the raw scores, the meta-metrics agree: {claim}"
        else:
            yield f"By the raw score, {claim}"
    else:
        tally = join_words([f"{model} under {count}" for model, count in wins.most_common()])
        yield (
            "By the raw scores, the meta-metrics disagree on the fairest model. First place, alone "
            f"or shared, goes to {tally}. Every model is beaten under some meta-metric."
        )
    if constant := [model for model in comparison.constant if model in wins]:
        win = "wins" if len(constant) == 1 else "win"
        yield f"But {join_words(constant)} {win} only by giving everyone the same decision."

    if change := next((winners for winners in comparison.by_min_size if winners.changed), None):
        metas = counted(len(change.changed), "meta-metric")
        yield (
            f"Scoring only subgroups of {change.min_size} or more changes the winner under {metas}."
        )
    elif comparison.by_min_size:
        sizes = join_words([str(winners.min_size) for winners in comparison.by_min_size], "or")
        yield f"No winner changes if only subgroups of at least {sizes} people are scored."


def estimated_winners(ranking: Ranking, models: Sequence[str]) -> list[str]:
    """Those of the models with the lowest estimate, or none if a scored model lacks an estimate."""
    ranks = {model: rank for model in models if (rank := ranking.estimated_ranks[model])}
    if any(ranking.ranks[model] and model not in ranks for model in models):
        return []
    return [model for model, rank in ranks.items() if rank == min(ranks.values())]


def estimate_caveats(comparison: ModelComparison, rankings: Sequence[Ranking]) -> Iterator[str]:
    """Say what the order of the estimates is worth, and where it overlooks a significant lead."""
    yield "Estimates allow for noise, but their order is not a test, and no advice rests on it."
    ranks_by_meta = {ranking.meta: ranking.estimated_ranks for ranking in rankings}
    overlooked = [
        lead
        for lead in comparison.clearly_fairer
        if _is_not_ahead(ranks_by_meta[lead.meta], lead.fairer, lead.than)
    ]
    if not overlooked:
        return
    lead, *others = overlooked
    yield (
        f"Under {lead.meta}, {lead.fairer} scores clearly better than {lead.than} on the same "
        "people, although their separate estimates do not show it."
    )
    if others:
        yield f"The estimates also miss {counted(len(others), 'other clear difference')}."


def _is_not_ahead(ranks: Mapping[str, int | None], model: str, rival: str) -> bool:
    """Whether both models have a rank, and the model's is no better than its rival's."""
    rank, rivals_rank = ranks[model], ranks[rival]
    return rank is not None and rivals_rank is not None and rank >= rivals_rank


def reversal_summary(comparison: ModelComparison) -> Iterator[str]:
    """Count the reversals by their status."""
    if not comparison.reversals:
        return
    counts = Counter(reversal.status for reversal in comparison.reversals)
    clauses = [] if counts["real"] else ["none is shown to be real"]
    for status, words in STATUS_WORDS.items():
        if count := counts[status]:
            clauses.append(f"{count:,} {words.after_one if count == 1 else words.after_several}")
    pairs = counted(len(comparison.reversals), "pair")
    yield (
        f"The meta-metrics reverse the raw order of {pairs} of models. Of the reversals, "
        f"{'; '.join(clauses)}."
    )


def reversal_caveats(comparison: ModelComparison) -> Iterator[str]:
    """Explain why a reversal may not be called real, where a reader could expect it to be."""
    leads = {(lead.fairer, lead.than) for lead in comparison.clearly_fairer}
    unproved = [
        (reversal.first.model, reversal.second.model)
        for reversal in comparison.reversals
        if reversal.status != "real"
    ]
    if any((first, second) in leads and (second, first) in leads for first, second in unproved):
        yield (
            "Clear differences in both directions do not always make a reversal real, because that "
            "claim also allows for the number of meta-metrics and comparisons."
        )
    if comparison.baseline and any(comparison.baseline not in pair for pair in unproved):
        yield "Only the pairs that include the baseline are tested."


def reversal_sentence(reversal: Reversal) -> str:
    """Both sides of a reversal, and the evidence for them if the reversal is real."""
    first, second = reversal.first, reversal.second
    text = f"{_preference_clause(first, second.model)}; {_preference_clause(second, first.model)}."
    if reversal.status != "real":
        return text
    return (
        f"{text} The evidence is for {first.model} under {join_words(first.real_under)}, and for "
        f"{second.model} under {join_words(second.real_under)}."
    )


def _preference_clause(preference: Preference, rival: str) -> str:
    """One side of a reversal. The named subgroups may hold only a small part of the gap."""
    strongest, *others = preference.metas
    metas = f"{strongest} (and {len(others)} more)" if others else strongest
    if not preference.because_of:
        return f"{preference.model} scores better under {metas}"
    subgroups = join_words([subgroup_name(key) for key in preference.because_of])
    return (
        f"{preference.model} scores better under {metas}, where {rival}'s extra gap is largest for "
        f"{subgroups}"
    )

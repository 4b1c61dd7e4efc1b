"""Whom a report leaves out because they are too few to show, and what would bring them in."""

from collections.abc import Sequence

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.auditing.results import Audit, Provenance, Withheld
from fairsect.auditing.search import Search
from fairsect.policy.check import Check
from fairsect.render.wording.notation import crossed, first_of, percent, persons, who

_MOST_NAMED = 4

COUNTED_ROWS = "In the totals here, a row with a count is taken as that many rows."
IN_A_CHECK = (
    "A check's verdict rests on the withheld people too, and so few can keep a rule from being "
    "settled. Advice without --hide-below allows for them."
)
OTHER_CUTOFFS = (
    "The share selected is of the subgroups that are large enough to show, so a few people near "
    "the cut-off may have another decision than in the full report."
)
SPANNING_CLUSTERS = (
    "Some clusters span subgroups or strata, and withheld rows cannot be taken out of their sums "
    "exactly. Intervals that span them are approximate, and may be wider than in the full report."
)


def how_many(withheld: Withheld, data: Provenance) -> str:
    """With clusters, a person may have rows on both sides."""
    rows = withheld.rows_left_out
    return counted(rows, "row") if data.cluster else persons(rows)


def note(withheld: Withheld, data: Provenance) -> str:
    """For the whole report. A check names nobody: its verdict would then tell of them."""
    partly = withheld.partly or ()
    is_partly = {tuple(key.values()) for key in partly}
    wholly = [key for key in withheld.keys if tuple(key.values()) not in is_partly]
    few = _few(withheld, data)

    def listed(keys: Sequence[NamedKey]) -> str:
        if isinstance(data, Audit | Search) and not isinstance(data, Check):
            return _named(keys)
        return counted(len(keys), "subgroup")

    sentences = [
        f"Figures are withheld for {how_many(withheld, data)} ({percent(withheld.share)})."
    ]
    if wholly:
        sentences.append(f"Left out of every figure, for having {few}: {listed(wholly)}.")
    if partly:
        sentences.append(
            f"Left out of each figure that would rest on {few}, and of any that would reveal "
            f"one: {listed(partly)}."
        )
    return " ".join(sentences)


def left_out_of_a_result(withheld: Withheld) -> str:
    return f"This leaves out those whose figures are withheld: {_named(withheld.keys)}."


def headline(withheld: Withheld, data: Provenance) -> str:
    everyone = "the rows" if data.cluster else "the people"
    share = f"{percent(withheld.share)} of {everyone} ({withheld.rows_left_out:,})"
    if withheld.partly:
        return f"Some of these figures leave out up to {share}."
    return f"This report leaves out {share}."


def why(withheld: Withheld, data: Provenance) -> str:
    within = f" within one {crossed(data.control)}" if data.control else ""
    return f"Their subgroups' figures would rest on {_few(withheld, data)}{within}."


def _few(withheld: Withheld, data: Provenance) -> str:
    return f"fewer than {withheld.below:,} {'clusters' if data.cluster else 'people'}"


def remedy(withheld: Withheld) -> str:
    everyone = "--hide-below 0 shows everyone, for readers who may see one person's result."
    if withheld.too_fine is None:
        return everyone
    return f"An audit that leaves out {withheld.too_fine} would cover nearly everyone. {everyone}"


def _named(keys: Sequence[NamedKey]) -> str:
    return first_of([who(key) for key in keys], _MOST_NAMED, "other subgroup")

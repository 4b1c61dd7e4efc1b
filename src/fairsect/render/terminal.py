"""An audit for the terminal: the findings, the data, then each result's subgroups and scores."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import RenderableType

from fairsect.auditing.results import Audit, Provenance, Result, SelectedSubgroup, Subgroup
from fairsect.render import sentences
from fairsect.render.console import BLANK, bullet, columns, heading, indented, text
from fairsect.render.sentences import amount, figure, percent, who
from fairsect.subgroups import describe
from fairsect.text import counted

# What is shown without --all.
MOST_RESULTS = 12
MOST_SUBGROUPS = 20
FIRST_SUBGROUPS, LAST_SUBGROUPS = 10, 5
MOST_EXCLUDED = 5

Parts = Iterator[RenderableType]


def audit_parts(audit: Audit, *, everything: bool = False) -> Parts:
    results = audit.results if everything else _most_telling(audit.results)
    for result in results:
        if not sentences.is_all_classes(result):
            found = sentences.finding(result, weighted=audit.weighted)
            yield bullet(heading(f"{sentences.topic(result)}: "), text(found))
    if hidden := len(audit.results) - len(results):
        yield bullet(text(f"{counted(hidden, 'more result')}, with smaller gaps: see --all."))
    yield BLANK
    yield from data_parts(audit)
    for result in results:
        yield BLANK
        yield heading(sentences.topic(result))
        if not sentences.is_all_classes(result):
            yield from _subgroups(result, audit, everything)
        yield from _scores(result)
    yield from _rankings(audit, results)
    yield BLANK
    yield heading("What the scores measure")
    meanings = {score.meta: score.description for result in results for score in result.scores}
    for meta, description in meanings.items():
        yield bullet(text(f"{meta}: {description}"))


def data_parts(data: Provenance) -> Parts:
    yield text(" ".join(sentences.data_summary(data)))
    for note in data.notes:
        yield text(f"Note: {note}")


def _most_telling(results: Sequence[Result]) -> list[Result]:
    """The results with the largest findings, in their own order."""

    def size(index: int) -> tuple[bool, float]:
        result = results[index]
        gaps = (abs(finding.difference) for finding in result.findings)
        return sentences.is_all_classes(result), max(gaps, default=0)

    kept = sorted(range(len(results)), key=size, reverse=True)[:MOST_RESULTS]
    return [results[index] for index in sorted(kept)]


def _subgroups(result: Result, audit: Audit, everything: bool) -> Parts:
    sign = -1 if result.worse == "higher" else 1
    ranked = sorted(
        (subgroup for subgroup in result.subgroups if subgroup.excluded is None),
        key=lambda subgroup: (sign * (subgroup.value or 0), -subgroup.people),
    )
    order = f"{result.worse.capitalize()} is worse; the worst" if result.worse else "The lowest"
    yield text(f"Overall {percent(result.overall)}. {order} comes first.")

    has_ratios = bool(result.impact_reference and result.impact_reference.key)
    headers = [" / ".join(audit.sensitive), "rate", "people" if audit.weighted else "count"]
    headers += ["impact"] * has_ratios
    rows = [_row(subgroup, audit.weighted)[: len(headers)] for subgroup in ranked]
    if len(rows) > MOST_SUBGROUPS and not everything:
        hidden = len(rows) - FIRST_SUBGROUPS - LAST_SUBGROUPS
        rows[FIRST_SUBGROUPS:-LAST_SUBGROUPS] = [[f"... {hidden:,} more: see --all"]]
    if rows:
        yield BLANK
        yield columns(headers, rows)

    remarks = [*_excluded(result, everything), *sentences.impact(result)]
    if remarks:
        yield BLANK
        yield from map(text, remarks)


def _row(subgroup: Subgroup, weighted: bool) -> list[str]:
    people = amount(subgroup.people)
    count = people if weighted else f"{amount(subgroup.numerator or 0)}/{people}"
    row = [describe(subgroup.key.values()), percent(subgroup.value), count]
    if isinstance(subgroup, SelectedSubgroup) and subgroup.impact_ratio is not None:
        row.append(f"{subgroup.impact_ratio:.3f}{'*' if subgroup.below_four_fifths else ' '}")
    return row


def _excluded(result: Result, everything: bool) -> Iterator[str]:
    by_reason: dict[tuple[str, bool], list[str]] = {}
    for subgroup in result.subgroups:
        if subgroup.excluded:
            undefined = subgroup.value is None
            rate = "" if undefined else f" ({percent(subgroup.value)})"
            by_reason.setdefault((subgroup.excluded, undefined), []).append(
                who(subgroup.key) + rate
            )
    for (reason, undefined), names in by_reason.items():
        if len(names) > MOST_EXCLUDED and not everything:
            names[MOST_EXCLUDED:] = [f"and {len(names) - MOST_EXCLUDED:,} more (see --all)"]
        status = "Undefined and not scored" if undefined else "Not scored"
        yield f"{status}, having {reason}: {'; '.join(names)}."


def _scores(result: Result) -> Parts:
    if not result.scores:
        return
    yield BLANK
    reasons = {score.undefined for score in result.scores}
    if len(reasons) == 1 and (reason := reasons.pop()):
        yield text(f"Every score is undefined, because {reason}.")
        return
    width = min(44, max(cell_len(score.meta) for score in result.scores))
    yield text(f"{'meta-metric':<{width}}  {'score':>9}", "underline")
    for score in result.scores:
        yield text(f"{score.meta:<{width}}  {figure(score.value):>9}", "bold")
        if words := " ".join(sentences.drivers(score)):
            yield indented(words, "dim")


def _rankings(audit: Audit, shown: Sequence[Result]) -> Parts:
    contests = {sentences.topic(result, with_model=False): result for result in shown}
    for topic, result in contests.items():
        contest = (result.metric, result.stratum, result.class_)
        rankings = [r for r in audit.rankings if (r.metric, r.stratum, r.class_) == contest]
        if rankings:
            yield BLANK
            yield heading(f"{topic}: the models from fairest to least fair")
        for ranking in rankings:
            ranked = sorted((rank, model) for model, rank in ranking.ranks.items() if rank)
            order = ", ".join(f"{rank}. {model}" for rank, model in ranked) or "undefined"
            yield bullet(text(f"{ranking.meta}: {order}"))

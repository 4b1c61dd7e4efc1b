"""An audit for the terminal: the findings, the data, then each result's subgroups and scores."""

from collections.abc import Iterator, Sequence

from fairsect.auditing.results import Audit, Provenance, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.render import figures, sentences
from fairsect.render.console import BLANK, Columns, Parts, Row, bullet, heading, text
from fairsect.render.figures import amount, figure, percent, score_interval, who
from fairsect.subgroups import describe
from fairsect.text import counted

# What is shown without --all.
MOST_FINDINGS = 12
MOST_RESULTS = 6
MOST_SUBGROUPS = 20
FIRST_SUBGROUPS, LAST_SUBGROUPS = 10, 3
MOST_IMPACT_RATIOS = 6
MOST_EXCLUDED = 5


def audit_parts(audit: Audit, everything: bool) -> Parts:
    headlined = audit.results if everything else _most_telling(audit.results, MOST_FINDINGS)
    for result in headlined:
        if found := " ".join(sentences.findings(result, weighted=audit.weighted)):
            yield bullet(heading(f"{sentences.title(result)}: "), text(found))
    if hidden := len(audit.results) - len(headlined):
        yield bullet(text(f"{counted(hidden, 'more result')}, with weaker findings: see --all."))
    yield BLANK
    yield from data_parts(audit)
    shown = headlined if everything else _most_telling(headlined, MOST_RESULTS)
    for result in shown:
        yield from result_parts(result, audit, everything)
    if hidden := len(audit.results) - len(shown):
        yield BLANK
        yield text(f"--all shows the tables of {counted(hidden, 'more result')}.")
    yield from _rankings(audit, shown)
    yield from _glossary(audit)


def data_parts(data: Provenance) -> Parts:
    yield text(" ".join(sentences.data_summary(data)))
    for note in data.notes:
        yield text(f"Note: {note}")


def result_parts(result: Result, audit: Audit, everything: bool) -> Parts:
    if result.is_all_classes and not result.scores:
        return
    yield BLANK
    yield heading(sentences.title(result))
    if not result.is_all_classes:
        yield from _subgroups(result, audit, everything)
    yield from _scores(result, audit)
    if result.impact_reference and result.worse:
        yield from _impact_ratios(result, everything)
    if result.subsets and any(s.value is not None for s in result.subsets[-1].scores):
        yield BLANK
        headers = ["by fewer attributes", "epsilon", "95% interval", "gamma", "impact", "80% rule"]
        yield Columns(headers, [_subset_row(subset) for subset in result.subsets])


def _most_telling(results: Sequence[Result], most: int) -> list[Result]:
    """The results with the strongest findings, in their own order."""

    def strength(index: int) -> tuple[bool, tuple[bool, float]]:
        found = ((each.clear, abs(each.difference)) for each in results[index].findings)
        return results[index].is_all_classes, max(found, default=(False, 0))

    kept = sorted(range(len(results)), key=strength, reverse=True)[:most]
    return [results[index] for index in sorted(kept)]


def _subgroups(result: Result, audit: Audit, everything: bool) -> Parts:
    sign = -1 if result.worse == "higher" else 1
    ranked = sorted(
        (subgroup for subgroup in result.subgroups if subgroup.excluded is None),
        key=lambda subgroup: (sign * (subgroup.value or 0), -subgroup.people),
    )
    worse = [f"{result.worse.capitalize()} is worse."] if result.worse else []
    yield text(
        " ".join([f"Overall {percent(result.overall)}.", *worse, *sentences.equality(result)])
    )

    found = [finding.key for finding in result.findings]
    cut = len(ranked) > MOST_SUBGROUPS and not everything
    middle = range(FIRST_SUBGROUPS, len(ranked) - LAST_SUBGROUPS) if cut else range(0)
    rows, hidden = [], 0
    for place, subgroup in enumerate(ranked):
        if place in middle and subgroup.key not in found:
            hidden += 1
            continue
        if hidden:
            rows.append(Row([f"... {hidden:,} more: see --all"]))
        rows.append(_subgroup_row(subgroup, audit.weighted))
        hidden = 0
    if rows:
        yield BLANK
        count = "people" if audit.weighted else "count"
        yield Columns([" / ".join(audit.sensitive), "rate", "95% interval", count], rows)
    for remark in _excluded(result, everything):
        yield text(remark)


def _subgroup_row(subgroup: Subgroup, weighted: bool) -> Row:
    people = amount(subgroup.people)
    count = people if weighted else f"{amount(subgroup.numerator or 0)}/{people}"
    interval = figures.rate_interval(subgroup.interval)
    return Row([describe(subgroup.key.values()), percent(subgroup.value), interval, count])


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


def _scores(result: Result, audit: Audit) -> Parts:
    if not result.scores:
        return
    yield BLANK
    reasons = {score.undefined for score in result.scores}
    if len(reasons) == 1 and (reason := reasons.pop()):
        yield text(f"Every score is undefined, because {reason}.")
        return
    rows = []
    for score in result.scores:
        approximate = "~ " * (score.interval_basis == "approximate")
        floor = "" if score.noise_floor is None else figure(score.noise_floor)
        cells = [
            score.meta,
            figure(score.value),
            approximate + score_interval(score.interval),
            floor,
        ]
        rows.append(Row(cells, " ".join(sentences.drivers(score))))
    yield Columns(["meta-metric", "score", "95% interval", "noise floor"], rows)
    for remark in sentences.wide_intervals(result, result.scores):
        yield BLANK
        yield text(remark)


def _impact_ratios(result: Result, everything: bool) -> Parts:
    yield BLANK
    yield text(sentences.impact_reference(result))
    # Those surest to be low come first.
    ratios = sorted(
        (
            s
            for s in result.subgroups
            if isinstance(s, SelectedSubgroup) and s.impact_ratio is not None
        ),
        key=lambda s: ((s.impact_interval or (0, 0))[1], s.impact_ratio),
    )
    shown = (
        ratios
        if everything or len(ratios) <= 2 * MOST_IMPACT_RATIOS
        else ratios[:MOST_IMPACT_RATIOS]
    )
    rows = [
        Row(
            [
                describe(s.key.values()),
                figures.ratio(s.impact_ratio or 0),
                "-".join(map(figures.ratio, s.impact_interval or ())),
                s.four_fifths or ("below, untested" if s.below_four_fifths else ""),
            ]
        )
        for s in shown
    ]
    if hidden := len(ratios) - len(shown):
        rows.append(Row([f"... {hidden:,} more: see --all"]))
    if rows:
        yield Columns(["subgroup", "impact", "95% interval", "80% rule"], rows)


def _subset_row(subset: Subset) -> Row:
    epsilon, gamma = subset.scores
    ratios = [s.impact_ratio for s in subset.subgroups if isinstance(s, SelectedSubgroup)]
    lowest = min((each for each in ratios if each is not None), default=None)
    return Row(
        [
            figures.crossed(subset.attributes),
            figure(epsilon.value, 2),
            score_interval(epsilon.interval, 2),
            figure(gamma.value, 3),
            "" if lowest is None else figures.ratio(lowest),
            subset.four_fifths or "",
        ]
    )


def _rankings(audit: Audit, shown: Sequence[Result]) -> Parts:
    contests = {sentences.title(result, with_model=False): result for result in shown}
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


def _glossary(audit: Audit) -> Parts:
    yield BLANK
    yield heading("What the scores measure (0 is parity)")
    meanings = {score.meta: score.description for r in audit.results for score in r.scores}
    if any(result.subsets for result in audit.results):
        meanings["epsilon, gamma, impact"] = (
            "differential-fairness, subgroup-fairness, and the lowest impact ratio."
        )
    if audit.uncertainty != "none":
        meanings["noise floor"] = "What a fair model would typically score on these sizes."
    for name, meaning in meanings.items():
        yield bullet(text(f"{name}: {meaning}"))

"""Search a table for the groups whose rate differs significantly from everyone else's.

Every group that is defined by up to `depth` attributes is compared with everyone else by the G
statistic (a likelihood-ratio test). The p-values have a single-step max-T correction (Westfall and
Young, 1993): each statistic is compared with the simulated null distribution of the largest
statistic over all groups, models, base metrics and strata. This controls the family-wise error rate
of the whole search.

If a broad group differs, so do many of its parts. To keep the list short, a narrower group is
*folded* under a broader one unless it adds something. `_can_fold` has the rules.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from fairsect._core import progress
from fairsect._core.arrays import z_critical
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import counted
from fairsect.analyses.search.results import Group, Search, Searched
from fairsect.auditing.evaluation import not_ruled_out
from fairsect.auditing.findings import findings_of
from fairsect.auditing.provenance import left_out_of, provenance_of
from fairsect.auditing.results import plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference import draws
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.draws import signed_g_statistics
from fairsect.inference.groups import MarginalGroups
from fairsect.inference.sampling import count_model
from fairsect.meta.profile import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.table.statistics import PEOPLE, WEIGHT
from fairsect.table.sums import Table


def search_table(table: Table, settings: Settings, depth: int) -> Search:
    """Test every group of up to `depth` attributes, under each base metric that is a rate."""
    settings = settings.for_table(table)
    rng = np.random.default_rng(settings.seed)
    every_rates = list(settings.rates(table))
    searched: dict[Disaggregated, Searched] = {}
    testable: list[MarginalGroups] = []
    notes: list[str] = []
    n_too_small = 0
    # In each null draw, the largest statistic of any group so far.
    null_maxima = np.zeros(draws.DRAWS)

    for rates in progress.track("Searching", every_rates):
        if rates.all_classes or not rates.metric.is_rate:
            continue
        sampling = count_model(rates)
        groups = None if sampling.unavailable_reason else MarginalGroups(sampling, depth)
        searched[rates] = Searched(
            *rates.scope_fields,
            overall=rates.overall,
            tried=0 if groups is None else len(groups),
            left_out=left_out_of(rates),
            people=plain_number(rates.total_people),
        )
        if rates.unjudged:
            notes.append(f"Error rates cannot be judged, because {rates.unjudged}.")
        if groups is None:
            notes.append(f"Some rates were not searched, because {sampling.unavailable_reason}.")
            continue
        n_too_small += groups.too_small
        if len(groups):
            null_maxima = np.maximum(null_maxima, groups.null_max_statistics(rng))
            testable.append(groups)
        if sampling.approximation:
            notes.append(f"The p-values and intervals are approximate: {sampling.approximation}.")
    if n_too_small:
        notes.append(f"--min-size kept {counted(n_too_small, 'group')} from being tested.")

    # The p-values need the null distribution over the whole search, so they take a second pass.
    all_significant: list[Group] = []
    for groups in testable:
        rates, significant = groups.sampling.rates, _significant(groups, null_maxima, settings)
        all_significant += significant
        # One person's outcome says nothing about a group, so it does not count as a finding.
        if len(rates.included) > 1 and not any(group.people > 1 for group in significant):
            bounds = not_ruled_out(settings.evidence(rates))
            searched[rates] = replace(searched[rates], **bounds._asdict())
    return Search(
        **vars(provenance_of(table, settings, every_rates, dict.fromkeys(notes))),
        depth=depth,
        searched=tuple(searched.values()),
        groups=tuple(sorted(all_significant, key=_strongest_first)),
    )


def _strongest_first(group: Group) -> tuple[float, bool, int]:
    """Sort by the G statistic. A tie goes to the worse-off group, and then to the broader one."""
    return -round(group.statistic, 6), not group.worse_off, len(group.key)


def _significant(groups: MarginalGroups, null_maxima: Floats, settings: Settings) -> list[Group]:
    """Return the significant groups of one set of rates, with the narrower ones folded.

    `null_maxima` is the null distribution of the search's largest statistic, shaped (draw,).
    """
    p_values = draws.monte_carlo_p_values(np.abs(groups.signed_statistics), null_maxima)
    indices = np.flatnonzero(p_values <= settings.alpha).tolist()
    if not indices:
        return []
    most_severe = _audit_findings(groups.sampling.rates, settings)
    significant = {
        index: _describe(groups, index, float(p_values[index]), most_severe, settings)
        for index in indices
    }
    corrected_limit = draws.quantile(null_maxima, 1 - settings.alpha)
    return list(_fold(significant, groups, corrected_limit, settings.alpha))


def _audit_findings(rates: Disaggregated, settings: Settings) -> list[NamedKey]:
    """Return the keys of the significant subgroups that an audit would name first."""
    findings = findings_of(settings.evidence(rates), settings.worse(rates))
    return [finding.key for finding in findings if finding.clear]


def _describe(
    groups: MarginalGroups,
    index: int,
    p_value: float,
    most_severe: list[NamedKey],
    settings: Settings,
) -> Group:
    """Return the figures of the group at this index."""
    rates, key, sums = groups.sampling.rates, groups.key(index), groups.sums[:, index]
    # The total weight of each outcome, inside and outside the group.
    inside, outside = sums[WEIGHT], groups.everyone[WEIGHT, index] - sums[WEIGHT]
    lows, highs = clopper_pearson(groups.sampling.counts_of(sums), settings.alpha)
    signed_statistic = float(groups.signed_statistics[index])
    side: Side = "higher" if signed_statistic > 0 else "lower"
    worse = settings.worse(rates)
    rows = None
    if rates.clustering:
        rows = plain_number(rates.clustering.rows[rates.subgroups.where(key)].sum())
    return Group(
        *rates.scope_fields,
        key=key,
        numerator=plain_number(inside[0]),
        denominator=plain_number(inside.sum()),
        people=plain_number(sums[PEOPLE].sum().round(6)),
        value=float(inside[0] / inside.sum()),
        interval=(float(lows[0]), float(highs[0])),
        rest=float(outside[0] / outside.sum()),
        side=side,
        worse_off=None if worse is None else side == worse,
        statistic=abs(signed_statistic),
        p_value=p_value,
        most_severe=key in most_severe,
        rows=rows,
    )


def _fold(
    significant: dict[int, Group], groups: MarginalGroups, corrected_limit: float, alpha: float
) -> Iterator[Group]:
    """Yield the groups that are listed by themselves, each with the groups folded under it.

    A group is folded under the strongest listed group that contains it, is on the same side, and
    passes `_can_fold`. `significant` maps an index of `groups` to its group. Broader groups have
    lower indices, so each group is settled before any of its parts.
    """
    index_of = {tuple(group.key.items()): index for index, group in significant.items()}
    single_limit = z_critical(alpha) ** 2  # The critical value of a single one-sided G test.

    def can_fold(narrow: int, broad: int) -> bool:
        if significant[narrow].side != significant[broad].side:
            return False
        sums = groups.sums[:, narrow], groups.sums[:, broad]
        within = float(signed_g_statistics(groups.sampling.counts_of, *sums))
        return _can_fold(
            significant[narrow], significant[broad], within, single_limit, corrected_limit
        )

    folded_under: dict[int, list[Group]] = {}  # Its keys are the groups that are listed.
    for index, group in significant.items():
        items = tuple(group.key.items())
        broader_keys = (key for size in range(1, len(items)) for key in combinations(items, size))
        listed = [index_of[key] for key in broader_keys if index_of.get(key) in folded_under]
        parents = [broad for broad in listed if can_fold(index, broad)]
        if parents:
            folded_under[max(parents, key=lambda broad: significant[broad].statistic)].append(group)
        else:
            folded_under[index] = []
    for index, narrower in folded_under.items():
        yield replace(significant[index], folded=tuple(sorted(narrower, key=_strongest_first)))


def _can_fold(
    narrow: Group, broad: Group, within: float, single_limit: float, corrected_limit: float
) -> bool:
    """Return whether a narrow group adds so little to a broader one that it can be folded.

    Args:
        narrow: A group within `broad`, on the same side of everyone else.
        broad: The broader group.
        within: The G statistic of `narrow` against the rest of `broad`, positive if it is higher.
        single_limit: The critical value of one one-sided test.
        corrected_limit: The critical value after correcting for the whole search.
    """
    further_out = within if narrow.side == "higher" else -within
    if narrow.worse_off is False:
        # A favoured group stays listed if it is less favoured than the rest of the broader group,
        # or more favoured by the corrected test. If it has the stronger evidence, one test will do.
        limit = single_limit if narrow.statistic > broad.statistic else corrected_limit
        return -single_limit <= further_out <= limit
    if narrow.most_severe:  # An audit names this group, so it is folded only on an exact tie.
        return abs(further_out) <= ROUNDING
    # A needless line costs less than a hidden harm, so this test is one-sided and uncorrected.
    return further_out <= single_limit

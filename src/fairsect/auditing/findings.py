"""Choose the groups to look at first, and describe the pattern of a disparity.

**Findings.** The subgroup with the most extreme rate is usually just a small one, so a `Finding`
goes by the evidence instead. Each subgroup is tested against everyone else. Among the significant
subgroups, the finding is the one that is furthest out even at the near end of its interval. If none
is significant, it is the one with the largest test statistic, and is not marked `clear`.

**Patterns.** `inference.patterns` fits normal mixture models, to say whether unequal rates form a
few isolated subgroups, blocks, or an even spread. `pattern_of` names each subgroup's role in that.

**People affected.** A group's *excess* is its gap from the overall rate, on the worse side, times
its size. If 200 people are approved at 30% and the overall rate is 40%, their excess is 20 people.
The candidates are the subgroups, and also the *marginal groups*, which are defined by only some of
the attributes (such as all women, in an audit by sex and race). A subgroup is significant if the
findings say so. A marginal group is compared with everyone else by a G test, Bonferroni-corrected
for the number of marginal groups. An intersection is *hidden* if it is significantly worse off, but
each of its attributes alone shows little of that gap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, NamedKey
from fairsect.auditing.impact import has_intervals
from fairsect.auditing.results import (
    AffectedGroup,
    Finding,
    HiddenIntersection,
    Pattern,
    PatternRole,
    plain_number,
)
from fairsect.auditing.scores import subset_size_within
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.draws import unadjusted_p_values
from fairsect.inference.evidence import Evidence
from fairsect.inference.groups import MAX_GROUPS, MarginalGroups
from fairsect.inference.patterns import PatternFit, fit_shape
from fairsect.inference.sampling.counts import CountModel
from fairsect.meta import Difference, OneVsMean
from fairsect.metrics.metric import Direction, Side
from fairsect.table.statistics import PEOPLE, WEIGHT

# The number of proper subsets of 8 attributes. With more attributes, only the smallest subsets and
# the full set are tried.
MAX_ATTRIBUTE_SETS = 254
# An attribute hides an intersection's gap if it shows at most this fraction of that gap alone.
_MAX_VISIBLE_FRACTION = 0.25
# The fraction is larger if the attribute's gap is not significant, even without any correction.
_MAX_VISIBLE_FRACTION_IF_UNCLEAR = 0.5


def findings_of(evidence: Evidence, worse: Side | None) -> tuple[Finding, ...]:
    """Return the finding on the worse side or, if neither side is worse, the finding on each side.

    There are no findings if all the rates are equal, or if there is nothing to compare.
    """
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return ()
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:  # This ignores rounding error.
        return ()
    pooled = float(OneVsMean().baseline(rates.profile)[0])
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    findings = [_finding_on_side(evidence, side, pooled) for side in sides]
    return tuple(finding for finding in findings if finding)


def other_end_of(evidence: Evidence, worse: Side | None) -> Finding | None:
    """Return the finding on the better side, or None if neither side is worse."""
    if worse is None:
        return None
    findings = findings_of(evidence, "higher" if worse == "lower" else "lower")
    return findings[0] if findings else None


def _finding_on_side(evidence: Evidence, side: Side, pooled: float) -> Finding | None:
    """Return the subgroup to look at first on one side of the `pooled` rate, if there is one.

    Every array here has one entry for each included subgroup.
    """
    rates, tests = evidence.rates, evidence.subgroup_tests()
    values, people = rates.profile.rates, rates.people[rates.included]
    # Flip the lower side, so that a larger number always means further out.
    sign = 1 if side == "higher" else -1
    statistics = sign * tests.signed_statistic
    near_ends = tests.lows if side == "higher" else -tests.highs

    # One person's outcome says nothing about a subgroup, however rare that outcome is.
    is_candidate = (people > 1) & (statistics > 0)
    is_significant = tests.significant
    if rates.metric.better is Direction.ZERO:
        # A subgroup that differs from the others only by being nearer to 0 is not a finding.
        is_candidate &= sign * values > abs(pooled)
        is_significant = is_significant & (near_ends > 0)
    if not is_candidate.any():
        return None

    is_clear = is_candidate & is_significant
    if is_clear.any():
        chosen = int(np.where(is_clear, near_ends, -np.inf).argmax())
    else:
        chosen = int(np.where(is_candidate, statistics, -np.inf).argmax())
    more_extreme = np.flatnonzero(sign * (values - values[chosen]) > 1e-12)
    more_extreme = more_extreme[np.argsort(-sign * values[more_extreme], kind="stable")]
    largest_first = np.argsort(-people, kind="stable").tolist()
    also_clear = [index for index in largest_first if is_clear[index] and index != chosen]
    is_tied = (values == values[chosen]) & (people == people[chosen])
    return Finding(
        key=rates.named(chosen),
        side=side,
        pooled=pooled,
        difference=float(values[chosen]) - pooled,
        clear=None if evidence.sampling.unavailable_reason else bool(is_clear.any()),
        more_extreme=tuple(map(rates.named, more_extreme.tolist())),
        also=tuple(map(rates.named, also_clear)),
        ties=int(is_tied.sum()) - 1,
    )


def pattern_of(
    evidence: Evidence, p_value: float | None, findings: Sequence[Finding]
) -> Pattern | None:
    """Return the shape of the disparity, or None if the subgroups cannot be compared.

    The shape is "noise" unless the test of equality (`p_value`) or a finding is significant.
    Otherwise it is fitted to the variance-stabilised rates.
    """
    rates, sampling = evidence.rates, evidence.sampling
    if rates.all_classes or sampling.unavailable_reason or len(rates.included) < 2:
        return None
    is_unequal = sampling.rejects_equality() if p_value is None else p_value <= evidence.alpha
    if not is_unequal and not any(finding.clear for finding in findings):
        return Pattern("noise", sure=True, roles=())

    values, errors = sampling.variance_stabilised()
    fit = fit_shape(values, errors)
    profile = rates.profile
    largest_first = np.argsort(-profile.sizes, kind="stable")
    if fit.shape == "spread":
        members_by_role = _roles_in_spread(values, errors, largest_first)
    else:
        members_by_role = _roles_by_level(fit, largest_first)
    roles = []
    for role, members in members_by_role:
        if len(members):
            rate = np.average(profile.rates[members], weights=profile.sizes[members])
            roles.append(PatternRole(role, float(rate), tuple(map(rates.named, members.tolist()))))
    return Pattern(fit.shape, fit.sure, tuple(roles))


def _roles_in_spread(
    values: Floats, errors: Floats, order: Indices
) -> Iterator[tuple[str, Indices]]:
    """Yield the subgroup at the low end of a spread, the others in `order`, and the high end.

    The ends are chosen after moving each value inward by two standard errors, so that they are not
    simply the smallest subgroups. `values` and `errors` are shaped (subgroup,).
    """
    low_end = int((values + 2 * errors).argmin())
    lower_bounds = values - 2 * errors
    lower_bounds[low_end] = -np.inf  # One subgroup cannot be both ends.
    high_end = int(lower_bounds.argmax())
    yield "low end", np.array([low_end])
    yield "others", order[~np.isin(order, [low_end, high_end])]
    yield "high end", np.array([high_end])


def _roles_by_level(fit: PatternFit, order: Indices) -> Iterator[tuple[str, Indices]]:
    """Yield each level's subgroups in `order`, from the lowest level up, and then the unplaced."""
    levels = [order[fit.levels[order] == level] for level in range(fit.levels.max() + 1)]
    main_level = max(levels, key=len)
    for members in levels:
        if fit.shape == "blocks":
            yield "block", members
        elif members is main_level:
            yield "others", members
        else:
            yield "isolated", members
    yield "unplaced", order[fit.levels[order] < 0]


class PeopleAffected(NamedTuple):
    """Two fields of a `Result`, and a p-value that its conclusion needs."""

    most_affected: AffectedGroup | None = None
    hidden_intersection: HiddenIntersection | None = None
    # The smallest p-value of any marginal group, multiplied by the number of marginal groups.
    marginal_p_value: float | None = None


def people_affected(
    evidence: Evidence, worse: Side | None, findings: Sequence[Finding]
) -> PeopleAffected:
    """Return the most affected group and the largest hidden intersection, where they exist.

    An excess is defined only for a rate, and only if one side is the worse.
    """
    rates = evidence.rates
    if not rates.metric.is_rate or rates.all_classes or len(rates.included) < 2:
        return PeopleAffected()
    candidates = _Candidates(evidence, worse, findings)
    if worse is None:
        return PeopleAffected(marginal_p_value=candidates.marginal_p_value)
    return PeopleAffected(
        candidates.most_affected(), candidates.hidden_intersection(), candidates.marginal_p_value
    )


class _Candidates:
    """The groups that could be named, each with its gap, excess and significance.

    Every array has one entry for each candidate: first the included subgroups, and then the
    marginal groups in order of their number of attributes. Adjusted rates cannot be added up, so
    they have no marginal groups.
    """

    def __init__(self, evidence: Evidence, worse: Side | None, findings: Sequence[Finding]) -> None:
        rates, sampling = evidence.rates, evidence.sampling
        self._evidence = evidence
        self._n_subgroups = len(rates.included)
        self._sums = rates.sums[:, rates.included]  # Shaped (measure, candidate, outcome).
        self._values = rates.profile.rates
        clear_keys = {
            tuple(key.values())
            for finding in findings
            if finding.clear
            for key in (finding.key, *finding.also)
        }
        self._is_clear = np.array([rates.subgroups.keys[i] in clear_keys for i in rates.included])
        # Uncorrected p-values. Only those of the marginal groups are used.
        self._p_values = np.ones(self._n_subgroups)
        self._marginal_groups: MarginalGroups | None = None
        self.marginal_p_value: float | None = None
        max_sets = min(MAX_ATTRIBUTE_SETS, MAX_GROUPS // len(rates.subgroups))
        depth = subset_size_within(len(rates.subgroups.attributes), max_sets)
        if isinstance(sampling, CountModel) and depth:
            self._add_marginal_groups(sampling, depth)

        # A gap is positive on the worse side.
        self._gaps = (1 if worse == "higher" else -1) * (self._values - (rates.overall or 0))
        self._people: Floats = self._sums[PEOPLE].sum(axis=-1).round(6)
        # Sample weights are scaled to add up to the number of people or, with clusters, of rows.
        total = rates.clustering.rows.sum() if rates.clustering else rates.people.sum()
        sizes = self._sums[WEIGHT].sum(axis=-1) * total / rates.denominators.sum()
        self._excess: Floats = (self._gaps * sizes).round(6)
        # One person's outcome says nothing about a group, however rare that outcome is.
        self._is_worse_off: NDArray[np.bool_] = (self._excess > 0) & (self._people > 1)

    def _add_marginal_groups(self, sampling: CountModel, depth: int) -> None:
        """Test the marginal groups of up to `depth` attributes, and append them to the arrays."""
        groups = self._marginal_groups = MarginalGroups(sampling, depth)
        p_values = unadjusted_p_values(
            groups.signed_statistics,
            sampling.counts_of(groups.sums),
            sampling.counts_of(groups.everyone),
        )
        if len(groups):
            self.marginal_p_value = float(p_values.min()) * len(groups)
        is_clear = p_values * len(groups) <= self._evidence.alpha / self._evidence.n_results
        if sampling.unavailable_reason:
            is_clear[:] = False
        weights = groups.sums[WEIGHT]
        self._sums = np.concatenate([self._sums, groups.sums], axis=1)
        self._values = np.concatenate([self._values, weights[:, 0] / weights.sum(axis=-1)])
        self._p_values = np.concatenate([self._p_values, p_values])
        self._is_clear = np.concatenate([self._is_clear, is_clear])

    def most_affected(self) -> AffectedGroup | None:
        """Return the group with the largest excess, preferring significant groups.

        A tie goes to the group with fewer people.
        """
        order = np.lexsort((self._people, -self._excess, ~self._is_clear))
        order = order[self._is_worse_off[order]]
        return self._describe(int(order[0])) if len(order) else None

    def hidden_intersection(self) -> HiddenIntersection | None:
        """Return the hidden intersection with the largest excess, if there is any."""
        harmed = np.flatnonzero(self._is_clear & self._is_worse_off)
        if self._marginal_groups is None or not len(harmed):
            return None
        index_of = self._single_attribute_groups()
        for index in harmed[np.argsort(-self._excess[harmed], kind="stable")].tolist():
            alone = [index_of[item] for item in self._key(index).items() if item in index_of]
            is_unclear = self._p_values[alone] > self._evidence.alpha
            limits = np.where(is_unclear, _MAX_VISIBLE_FRACTION_IF_UNCLEAR, _MAX_VISIBLE_FRACTION)
            if len(alone) > 1 and (self._gaps[alone] <= limits * self._gaps[index]).all():
                return HiddenIntersection(self._describe(index), tuple(map(self._describe, alone)))
        return None

    def _single_attribute_groups(self) -> dict[tuple[str, str | None], int]:
        """Map each (attribute, value) to the index of the marginal group that it defines alone."""
        index_of = {}
        for index in range(self._n_subgroups, len(self._values)):
            items = list(self._key(index).items())
            if len(items) > 1:
                break
            index_of[items[0]] = index
        return index_of

    def _key(self, index: int) -> NamedKey:
        if self._marginal_groups is None or index < self._n_subgroups:
            return self._evidence.rates.named(index)
        return self._marginal_groups.key(index - self._n_subgroups)

    def _describe(self, index: int) -> AffectedGroup:
        """Return one candidate's figures, with a Clopper–Pearson interval where that applies."""
        evidence, key, sums = self._evidence, self._key(index), self._sums[:, index]
        rates, sampling = evidence.rates, evidence.sampling
        interval = None
        if has_intervals(evidence) and isinstance(sampling, CountModel):
            lows, highs = clopper_pearson(sampling.counts_of(sums), evidence.alpha)
            interval = float(lows[0]), float(highs[0])
        rows = None
        if rates.clustering:
            rows = plain_number(rates.clustering.rows[rates.subgroups.where(key)].sum())
        return AffectedGroup(
            key=key,
            excess=plain_number(self._excess[index]),
            numerator=plain_number(sums[WEIGHT, 0]),
            denominator=plain_number(sums[WEIGHT].sum()),
            people=plain_number(self._people[index]),
            value=float(np.clip(self._values[index], 0, 1)),
            interval=interval,
            clear=None if sampling.unavailable_reason else bool(self._is_clear[index]),
            rows=rows,
        )

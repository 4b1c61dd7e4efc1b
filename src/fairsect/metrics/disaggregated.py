"""A base metric disaggregated by subgroup, which is the input to every meta-metric and interval.

A `Disaggregated` holds one model's values under one base metric, for the subgroups of one stratum.
It decides which subgroups are included in the scores, gives a reason for every exclusion, and
builds the `Profile` that a meta-metric evaluates. Its subclasses are `Rates`, `Values` and
`Adjusted`.

The functions at the end split a table into strata and find the reference subgroup.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why, refusal_reason
from fairsect._core.subgroups import Floats, Indices, Key, Mask, NamedKey, Subgroups, describe
from fairsect._core.text import as_text, counted, listing, quote
from fairsect.meta import MetaMetric, Profile
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.metric import Metric, Side
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    MISSING,
    PARTIAL_CONFUSION,
    PARTIAL_MEANS,
    PEOPLE,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
    WITH_INCOMPLETE_ROW,
)
from fairsect.table.sums import Table


@dataclass(frozen=True, eq=False)
class LeftOutRows:
    """Sums over the rows that a base metric leaves out because a value that it needs is missing.

    Attributes:
        totals: Shaped (measure, subgroup), with ROWS as the last measure.
        possible: Sums over the left-out rows that could have had each outcome, shaped (measure,
            subgroup, outcome). The missing-data bounds use them. None if they are not known.
    """

    totals: Floats
    possible: Floats | None = None

    def rolled_up(self, add_up: Callable[[Floats], Floats]) -> "LeftOutRows":
        """Return the sums for coarser groups. `add_up` adds an array over its second axis."""
        possible = None if self.possible is None else add_up(self.possible)
        return LeftOutRows(add_up(self.totals), possible)

    def clustered(self, clusters: Floats, observed_sums: Floats) -> "LeftOutRows":
        """Return these sums with clusters counted as people.

        `clusters` is each subgroup's number of clusters with an incomplete row, which is the most
        people that the left-out rows can belong to. The squared weights are raised so that those
        rows carry no more information per unit of weight than the observed rows, whose sums
        `observed_sums` are shaped (measure, subgroup, outcome).
        """
        totals = self.totals.copy()
        totals[PEOPLE] = np.minimum(clusters, totals[PEOPLE])
        observed_weight = observed_sums[WEIGHT].sum(axis=-1)
        observed_squares = observed_sums[SQUARED_WEIGHT].sum(axis=-1)
        weight_per_person = np.maximum(
            divide(observed_squares, observed_weight), divide(totals[WEIGHT], totals[PEOPLE])
        )
        totals[SQUARED_WEIGHT] = totals[WEIGHT] * weight_per_person
        if self.possible is None:
            return LeftOutRows(totals)
        possible = self.possible.copy()
        possible[PEOPLE] = np.minimum(clusters[:, None], possible[PEOPLE])
        possible[SQUARED_WEIGHT] = possible[WEIGHT] * weight_per_person[:, None]
        return LeftOutRows(totals, possible)


@dataclass(frozen=True, eq=False, kw_only=True)
class Disaggregated(ABC):
    """One model's base metric for every subgroup of one stratum.

    Attributes:
        model: The model's name.
        metric: The base metric.
        stratum: The values of the controls. It is empty if there are no controls.
        class_: In a multiclass problem, the class that is compared with all the others.
        all_classes: Whether the outcomes are all the classes of a multiclass problem.
        outcomes: Words for the outcomes, such as "selected" and "not selected".
        subgroups: The stratum's subgroups, keyed by the sensitive attributes.
        sums: Shaped (measure, subgroup, outcome). The measures are PEOPLE, WEIGHT and
            SQUARED_WEIGHT.
        weighted: Whether the rows have sample weights.
        soft: Whether the counts are sums of probabilities.
        min_size: A subgroup with fewer people in its denominator is excluded from the scores.
        reference: The key of the reference subgroup, if the user named one.
        members: The subgroups' indices in the table.
        left_out: Sums over the rows that lack a value which the metric needs, if there are any.
        unjudged: Why no subgroup has a rate, if labels are observed after only one decision.
        clustering: The cluster sums, if rows are clustered. `sums` then counts each cluster as one
            person. For a rate, its squared weights also include the design effect.
        error_bounds: For a metric computed from score bins, the largest error that binning can
            cause in each subgroup's value, followed by the same for the overall value.
        withheld: A mask of the subgroups whose sums were emptied by small-cell suppression.
    """

    model: str
    metric: Metric
    stratum: NamedKey
    class_: str | None = None
    all_classes: bool = False
    outcomes: tuple[str, ...] = ()
    subgroups: Subgroups
    sums: Floats
    weighted: bool
    soft: bool = False
    min_size: int
    reference: Key | None
    members: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    left_out: LeftOutRows | None = None
    unjudged: str | None = None
    clustering: Clustering | None = None
    error_bounds: Floats | None = None
    withheld: Mask | None = None

    @property
    def scope_fields(self) -> tuple[str, str, NamedKey, str | None, Metric]:
        """The positional arguments that give a `Scope` this model, metric, stratum and class."""
        return self.model, self.metric.name, self.stratum, self.class_, self.metric.for_results()

    @property
    def table_indices(self) -> Indices:
        """The indices of all the table's subgroups that these values were computed from."""
        return self.members

    def worse(self, *, adverse: bool | None) -> Side | None:
        """Return whether a lower or a higher value is worse for a subgroup, or None if unknown."""
        if self.all_classes or self.class_ is not None:
            return None  # Nothing says which classes of a multiclass problem are good.
        return self.metric.worse(adverse=adverse)

    # The values and the sample sizes.

    @property
    @abstractmethod
    def shares(self) -> Floats:
        """The subgroups' values, shaped (subgroup, outcome). Column 0 is the metric's value."""

    @property
    @abstractmethod
    def overall(self) -> float | None:
        """The value for everyone in the stratum, including the excluded subgroups."""

    @property
    def moments(self) -> Floats | None:
        """Σw², Σw²v and Σw²v², shaped (3, subgroup), if the metric is the mean of a value v."""
        return None

    @cached_property
    def people(self) -> Floats:
        """The number of people in each subgroup's denominator."""
        people: Floats = self.sums[PEOPLE].sum(axis=-1)
        return people.round(6)  # A person's soft counts add up to 1 only to within rounding.

    @cached_property
    def denominators(self) -> Floats:
        """The total weight in each subgroup's denominator."""
        denominators: Floats = self.sums[WEIGHT].sum(axis=-1)
        return denominators

    @property
    def people_left_out(self) -> Floats:
        """The number of people in each subgroup who are left out because of a missing value."""
        if self.left_out is None:
            return np.zeros(len(self.subgroups))
        people: Floats = self.left_out.totals[PEOPLE].round(6)
        return people

    @property
    def total_people(self) -> float:
        """The number of people in all denominators. A cluster in several subgroups counts once."""
        return self.clustering.everyone if self.clustering else float(self.people.sum().round(6))

    @cached_property
    def unequal_weights(self) -> bool:
        """Whether sample weights or clusters make effective sample sizes differ from the counts.

        By the Cauchy–Schwarz inequality, n weights are all equal just when (Σw)² = n·Σw².
        """
        if self.clustering:
            return True
        if not self.weighted:
            return False
        people, weight, squares = self.sums[[PEOPLE, WEIGHT, SQUARED_WEIGHT]].sum(axis=(1, 2))
        return not math.isclose(weight * weight, people * squares, rel_tol=1e-12)

    def with_left_out_as(self, outcome: int) -> Self:
        """Return the rates if every left-out row that could have had this outcome did have it.

        This gives one end of the worst-case (Manski) bounds for missing data. The rates are
        returned unchanged if the possible outcomes of the left-out rows are not known.
        """
        if self.left_out is None or self.left_out.possible is None:
            return self
        sums = self.sums.copy()
        sums[..., outcome] += self.left_out.possible[..., outcome]
        return replace(self, sums=sums, left_out=None)

    def with_clustering(self, table: Table, clustering: Clustering, sums: Floats) -> Self:
        """Return a copy for clustered rows, in which `sums` replaces the sums over rows."""
        left_out = self.left_out
        if left_out is not None:
            clusters = table[CLUSTER_PEOPLE][-1, self.members, WITH_INCOMPLETE_ROW]
            left_out = left_out.clustered(clusters, sums)
        return replace(self, sums=sums, clustering=clustering, left_out=left_out)

    # Which subgroups are included in the scores.

    @cached_property
    def excluded(self) -> list[str | None]:
        """For each subgroup, why it is excluded from the scores, or None if it is included."""
        return self._exclusions_by_size()

    @cached_property
    def included(self) -> Indices:
        """The indices of the subgroups that are included in the scores."""
        return np.flatnonzero([reason is None for reason in self.excluded])

    def is_too_small(self, people: Floats) -> Mask:
        """Return a mask of the counts that are below `min_size`."""
        # The default of 1 excludes nobody, not even a subgroup whose soft count is a fraction.
        return people < (self.min_size if self.min_size > 1 else 0)

    def _exclusions_by_size(self) -> list[str | None]:
        """Return a reason for each subgroup whose denominator is empty, too small or withheld."""
        has_people = self.sums[PEOPLE].any(axis=-1)
        too_small = self.is_too_small(self.people)
        reasons: list[str | None] = [None] * len(has_people)
        if (has_people & (self.denominators > 0) & ~too_small).all():
            return reasons

        def exclude(mask: Mask, reason: str) -> None:
            for index in np.flatnonzero(mask).tolist():
                reasons[index] = reason

        among = f" {self.metric.among}" if self.metric.among else ""
        unit = ("cluster", "clusters") if self.clustering else ("person", "people")
        # Where several reasons apply, the later and more specific reason replaces the earlier.
        exclude(too_small, Why.TOO_SMALL(people=counted(self.min_size, *unit), among=among))
        exclude(self.denominators == 0, Why.NO_WEIGHT())
        exclude(~has_people, Why.NOBODY(among=among))
        if self.unjudged:
            exclude(~has_people, Why.NO_LABELS())
        else:
            exclude(~has_people & (self.people_left_out > 0), Why.ALL_LEFT_OUT())
        if self.withheld is not None:
            exclude(self.withheld, Why.WITHHELD())
        return reasons

    # Scoring with a meta-metric.

    @cached_property
    def profile(self) -> Profile:
        """The input to a meta-metric: the values and sizes of the included subgroups."""
        subgroups = self.subgroups.take(self.included)
        shares, sizes = self.shares[self.included], self.denominators[self.included]
        if self.weighted and len(sizes):
            # Smoothing adds pseudo-counts of people, so the weights are rescaled to that unit.
            sizes = sizes * (self.people[self.included].sum() / sizes.sum())
        keys = subgroups.keys
        reference = keys.index(self.reference) if self.reference in keys else None
        return Profile(shares if self.all_classes else shares[:, :1], sizes, subgroups, reference)

    def named(self, place: int) -> NamedKey:
        """Return the attribute values of the subgroup at this index of the profile."""
        return self.subgroups.named(self.included[place])

    def for_meta_metrics(self, metas: Iterable[MetaMetric]) -> "Disaggregated":
        """Return the values in the form that these meta-metrics need. See `Adjusted`."""
        return self

    def supports(self, meta: MetaMetric) -> bool:
        """Return whether a meta-metric applies to these values.

        In a multiclass problem, a direct meta-metric such as mutual information applies to the
        distribution over all classes. The other meta-metrics apply to one class at a time.
        """
        if self.all_classes:
            return meta.direct
        return not (meta.direct and self.is_one_class_of_distribution)

    @property
    def is_one_class_of_distribution(self) -> bool:
        """Whether this is one class of a distribution that direct meta-metrics score as a whole."""
        return self.class_ is not None and self.metric.is_distribution

    def score(self, meta: MetaMetric) -> tuple[float, None] | tuple[None, str]:
        """Return (the score, None), or (None, the reason) if the score is undefined."""
        if reason := self.why_unscored(meta):
            return None, reason
        value = float(meta.evaluate(self.profile))
        return (None, Why.NO_GAP_WEIGHED()) if np.isnan(value) else (value, None)

    def why_unscored(self, meta: MetaMetric) -> str | None:
        """Return why the meta-metric cannot be evaluated on these values, or None if it can."""
        if len(self.included) < 2:
            return self.too_few_subgroups_reason
        if meta.needs_reference and self.profile.reference is None:
            return Why.NO_REFERENCE()
        if self.withheld is not None and self.withheld.any():
            # OWA weights fit only one number of subgroups, and suppression may have changed it.
            try:
                meta.evaluate(self.profile)
            except FairsectError as error:
                return refusal_reason(error)
        return None

    @property
    def too_few_subgroups_reason(self) -> str:
        """The reason to report when fewer than two subgroups are included."""
        if self.unjudged:
            return self.unjudged
        return self._too_few_reason(self.excluded)

    def _too_few_reason(self, exclusions: Iterable[str | None]) -> str:
        if len(self.subgroups) < 2:
            return Why.ONE_SUBGROUP()
        causes = dict.fromkeys(reason for reason in exclusions if reason)
        return Why.TOO_FEW_SUBGROUPS(causes=" or ".join(causes))


def strata(table: Table) -> Iterator[tuple[NamedKey, Indices, Subgroups]]:
    """Yield each stratum's control values, its subgroups' indices in the table, and the subgroups.

    Empty subgroups are skipped. A table without controls has a single stratum.
    """
    controls = range(len(table.design.control))
    populated = _populated(table)
    subgroups = table.subgroups.take(populated)
    stratum_of, _ = subgroups.partition(controls)
    # The keys are sorted with the controls first, so a stratum's subgroups are consecutive.
    starts = np.flatnonzero(np.diff(stratum_of)) + 1
    for indices in np.split(np.arange(len(populated)), starts):
        keys = tuple(subgroups.keys[index][len(controls) :] for index in indices)
        stratum = subgroups.named(indices[0], controls)
        yield stratum, populated[indices], Subgroups(table.design.sensitive, keys)


def sensitive_subgroups(table: Table) -> Subgroups:
    """Return the combinations of sensitive values that occur in at least one stratum."""
    start = len(table.design.control)
    keys = table.subgroups.take(_populated(table)).keys
    return Subgroups(table.design.sensitive, tuple(dict.fromkeys(key[start:] for key in keys)))


def find_reference(subgroups: Subgroups, named: Mapping[str, object]) -> Key:
    """Return the key of the subgroup that `--reference` describes, and refuse none or several."""
    values = {attribute: as_text(value) for attribute, value in named.items()}
    subgroups.require(values)
    matches = np.flatnonzero(subgroups.where(values))
    if len(matches) == 0:
        raise FairsectError(
            f"there is no subgroup {quote(describe(values.values()))} to be the reference.",
            "name a combination of values that occurs in the data.",
        )
    if len(matches) > 1:
        specified = {subgroups.position(attribute) for attribute in values}
        unspecified = [
            name for position, name in enumerate(subgroups.attributes) if position not in specified
        ]
        raise FairsectError(
            f"{option_name('reference')} fits {len(matches):,} subgroups.",
            f"add a {option_name('reference')} for {listing(unspecified)} too.",
        )
    return subgroups.keys[int(matches[0])]


def _populated(table: Table) -> Indices:
    """Return the indices of the subgroups that have people, or had people before suppression."""
    if table.withheld is not None and table.withheld.any():
        return np.flatnonzero((table.people > 0) | table.withheld.any(axis=1))
    _check_some_row_is_usable(table)
    return np.flatnonzero(table.people)


def _check_some_row_is_usable(table: Table) -> None:
    """Refuse a table in which no row has the values that any base metric would need."""
    usable_people = (
        table[TOTALS][PEOPLE],
        table[PARTIAL_CONFUSION][PEOPLE, ..., :MISSING],
        table[PARTIAL_MEANS][PEOPLE, ..., 0],
        *(bands.labelled.sums[PEOPLE] for bands in table.bands.values()),
    )
    if any(people.any() for people in usable_people) or (table.rows and table.rows.counts.any()):
        return
    empty_models = [
        model
        for model in table.design.models
        if not table.confusion(model)[PEOPLE, ..., :MISSING].any()
    ]
    if empty_models and table.people.any():
        problem = f"nobody is left to audit: no row has a value for {listing(empty_models)}."
    else:
        problem = "nobody is left to audit: every row lacks a value that is needed, or counts 0."
    raise FairsectError(problem, "check that the columns named are the right ones.")

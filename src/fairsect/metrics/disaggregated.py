"""What the subgroups have under any base metric: who takes part, and the profile to score."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, Key, NamedKey, Subgroups, describe
from fairsect._core.text import as_text, counted, listing, quote
from fairsect.meta import MetaMetric, Profile
from fairsect.metrics.clustering import Clustering
from fairsect.metrics.metric import Metric, Side
from fairsect.table.statistics import (
    MISSING,
    PARTIAL_CONFUSION,
    PARTIAL_MEANS,
    PEOPLE,
    SQUARED_WEIGHT,
    TOTALS,
    WEIGHT,
)
from fairsect.table.sums import Table

# MERGED from metrics.disaggregated:
# What the subgroups have under any base metric: who takes part, and the profile to score.


@dataclass(frozen=True, eq=False)
class LeftOutRows:
    """The rows that lack a value which one base metric needs."""

    # Shaped (measure, subgroup), with ROWS as the last measure.
    totals: Floats
    # Shaped like `Disaggregated.sums`: those that could have had each outcome, if that is known.
    possible: Floats | None = None

    def rolled_up(self, add_up: Callable[[Floats], Floats]) -> "LeftOutRows":
        return LeftOutRows(
            add_up(self.totals), None if self.possible is None else add_up(self.possible)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Disaggregated(ABC):
    """One model's base metric for each subgroup of one stratum: `Rates`, or else `Values`.

    `sums` is shaped (measure, subgroup, outcome).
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
    # The subgroups' places in the table that the sums came from.
    members: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    left_out: LeftOutRows | None = None
    # Why nobody has a rate, where the labels exist for only one decision.
    unjudged: str | None = None
    # With it, `sums` count each cluster as one person, and a rate's hold its design effects.
    clustering: Clustering | None = None
    # The most that the bands of a score can put each value off, and then everyone's.
    error_bounds: Floats | None = None
    # The subgroups whose sums were emptied, for a report that withholds them.
    withheld: NDArray[np.bool_] | None = None

    @property
    def scope_fields(self) -> tuple[str, str, NamedKey, str | None, Metric]:
        """The first fields of a `Scope` that is about these rates."""
        return self.model, self.metric.name, self.stratum, self.class_, self.metric.for_results()

    @property
    def places_in_table(self) -> Indices:
        """Those of all the table's subgroups that it speaks for."""
        return self.members

    def for_meta_metrics(self, metas: Iterable[MetaMetric]) -> "Disaggregated":
        """The rates that these meta-metrics are taken of."""
        return self

    @cached_property
    def people(self) -> Floats:
        """How many people each denominator holds."""
        people: Floats = self.sums[PEOPLE].sum(axis=-1)
        return people.round(6)  # A person's soft counts add up to 1 only to within rounding.

    @cached_property
    def denominators(self) -> Floats:
        denominators: Floats = self.sums[WEIGHT].sum(axis=-1)
        return denominators

    @property
    @abstractmethod
    def shares(self) -> Floats:
        """Each subgroup's value, or one for each outcome, shaped (subgroup, outcome)."""

    @property
    @abstractmethod
    def overall(self) -> float | None:
        """The value of everyone in the stratum, whether or not their subgroup takes part."""

    @property
    def moments(self) -> Floats | None:
        """Each subgroup's Σw², Σw²v and Σw²v², where its value is the mean of its people's v."""
        return None

    @cached_property
    def excluded(self) -> list[str | None]:
        """Why each subgroup takes no part in the scores, or None if it does."""
        return self._usual_exclusions()

    def _usual_exclusions(self) -> list[str | None]:
        anyone, too_small = self.sums[PEOPLE].any(axis=-1), self.is_too_small(self.people)
        if (anyone & (self.denominators > 0) & ~too_small).all():
            return [None] * len(anyone)
        among = self.metric.among and f" {self.metric.among}"
        unit = ("cluster", "clusters") if self.clustering else ("person", "people")
        reasons = [
            Why.NOBODY(among=among),
            Why.NO_WEIGHT(),
            Why.TOO_SMALL(people=counted(self.min_size, *unit), among=among),
            Why.NO_LABELS() if self.unjudged else Why.ALL_LEFT_OUT(),
            None,
            Why.WITHHELD(),
        ]
        all_lost = ~anyone & ((self.people_left_out > 0) | bool(self.unjudged))
        cause = np.select([all_lost, ~anyone, self.denominators == 0, too_small], [3, 0, 1, 2], 4)
        if self.withheld is not None:
            cause[self.withheld] = 5
        return [reasons[index] for index in cause.tolist()]

    @property
    def people_left_out(self) -> Floats:
        if self.left_out is None:
            return np.zeros(len(self.subgroups))
        people: Floats = self.left_out.totals[PEOPLE].round(6)
        return people

    @property
    def everyone_counted(self) -> float:
        """How many people all the denominators hold. A cluster may be in several."""
        return self.clustering.everyone if self.clustering else float(self.people.sum().round(6))

    def completed(self, outcome: int) -> Self:
        """The rates if every left-out row that could have had this outcome did.

        They are unchanged where it is not known what those rows could have been.
        """
        if self.left_out is None or self.left_out.possible is None:
            return self
        sums = self.sums.copy()
        sums[..., outcome] += self.left_out.possible[..., outcome]
        return replace(self, sums=sums, left_out=None)

    @cached_property
    def unequal_weights(self) -> bool:
        """Whether the sample weights differ at all. Equal ones change nothing.

        Clusters count as such weights do: they make a subgroup worth fewer than its rows.
        """
        if self.clustering:
            return True
        if not self.weighted:
            return False
        people, weight, squares = self.sums[[PEOPLE, WEIGHT, SQUARED_WEIGHT]].sum(axis=(1, 2))
        return not math.isclose(weight * weight, people * squares, rel_tol=1e-12)

    @cached_property
    def included(self) -> Indices:
        return np.flatnonzero([reason is None for reason in self.excluded])

    @cached_property
    def profile(self) -> Profile:
        """What a meta-metric sees: the subgroups that take part."""
        subgroups = self.subgroups.take(self.included)
        shares, sizes = self.shares[self.included], self.denominators[self.included]
        if self.weighted and len(sizes):
            # Smoothing adds people, so the sizes must be in people whatever the weights' unit.
            sizes = sizes * (self.people[self.included].sum() / sizes.sum())
        keys = subgroups.keys
        reference = keys.index(self.reference) if self.reference in keys else None
        return Profile(shares if self.all_classes else shares[:, :1], sizes, subgroups, reference)

    def named(self, place: int) -> NamedKey:
        """The key of the subgroup at this place in the profile."""
        return self.subgroups.named(self.included[place])

    def worse(self, *, adverse: bool | None) -> Side | None:
        """The side on which a subgroup is worse off. No class is known to be good or bad."""
        by_class = self.all_classes or self.class_ is not None
        return None if by_class else self.metric.worse(adverse=adverse)

    def takes(self, meta: MetaMetric) -> bool:
        """Direct meta-metrics see a multiclass distribution whole; the others go class by class."""
        if self.all_classes:
            return meta.direct
        return not (meta.direct and self.direct_is_elsewhere)

    @property
    def direct_is_elsewhere(self) -> bool:
        return self.class_ is not None and self.metric.is_distribution

    def is_too_small(self, people: Floats) -> NDArray[np.bool_]:
        # At the default of 1 nobody is too few, not even the fraction of a soft count.
        return people < (self.min_size if self.min_size > 1 else 0)

    def score(self, meta: MetaMetric) -> tuple[float, None] | tuple[None, str]:
        """The score, or the reason why there is none."""
        if reason := self.why_unscored(meta):
            return None, reason
        value = float(meta.evaluate(self.profile))
        return (None, Why.NO_GAP_WEIGHED()) if np.isnan(value) else (value, None)

    def why_unscored(self, meta: MetaMetric) -> str | None:
        """What rules a score out before it is taken."""
        if len(self.included) < 2:
            return self.too_few
        if meta.needs_reference and self.profile.reference is None:
            return Why.NO_REFERENCE()
        if self.withheld is not None and self.withheld.any():
            try:
                meta.evaluate(self.profile)
            except FairsectError as error:  # OWA weights fit only one number of subgroups.
                return error.problem.rstrip(".")
        return None

    @property
    def too_few(self) -> str:
        """The reason for a score over fewer than two subgroups."""
        if self.unjudged:
            return self.unjudged
        if len(self.subgroups) < 2:
            return Why.ONE_SUBGROUP()
        causes = " or ".join(dict.fromkeys(filter(None, self.excluded)))
        return Why.TOO_FEW_SUBGROUPS(causes=causes)


# MERGED from metrics.strata:
# The subgroups of a table that hold someone, stratum by stratum, and the reference among them.


def sensitive_subgroups(table: Table) -> Subgroups:
    """The subgroups that hold someone, over all strata."""
    start = len(table.design.control)
    keys = table.subgroups.take(_populated(table)).keys
    return Subgroups(table.design.sensitive, tuple(dict.fromkeys(key[start:] for key in keys)))


def find_reference(subgroups: Subgroups, named: Mapping[str, object]) -> Key:
    """The key of the one subgroup that `--reference` describes."""
    values = {attribute: as_text(value) for attribute, value in named.items()}
    subgroups.require(values)
    found = np.flatnonzero(subgroups.where(values))
    if len(found) == 0:
        raise FairsectError(
            f"there is no subgroup {quote(describe(values.values()))} to be the reference.",
            "name a combination of values that somebody has.",
        )
    if len(found) > 1:
        given = set(map(subgroups.position, values))
        rest = [name for place, name in enumerate(subgroups.attributes) if place not in given]
        raise FairsectError(
            f"{option_name('reference')} fits {len(found):,} subgroups.",
            f"add a {option_name('reference')} for {listing(rest)} too.",
        )
    return subgroups.keys[int(found[0])]


def _populated(table: Table) -> Indices:
    """The subgroups that hold someone, or did until they were withheld."""
    if table.withheld is not None and table.withheld.any():
        return np.flatnonzero((table.people > 0) | table.withheld.any(axis=1))
    usable = (
        table[TOTALS][PEOPLE],
        table[PARTIAL_CONFUSION][PEOPLE, ..., :MISSING],
        table[PARTIAL_MEANS][PEOPLE, ..., 0],
        *(bands.labelled.sums[PEOPLE] for bands in table.bands.values()),
    )
    if not (any(people.any() for people in usable) or (table.rows and table.rows.counts.any())):
        models = table.design.models if table.people.any() else ()
        empty = [m for m in models if not table.confusion(m)[PEOPLE, ..., :MISSING].any()]
        cause = "every row lacks a value that is needed, or counts 0"
        if empty:
            cause = f"no row has a value for {listing(empty)}"
        raise FairsectError(
            f"nobody is left to audit: {cause}.", "check that the columns named are the right ones."
        )
    return np.flatnonzero(table.people)


def strata(table: Table) -> Iterator[tuple[NamedKey, Indices, Subgroups]]:
    controls = range(len(table.design.control))
    populated = _populated(table)
    subgroups = table.subgroups.take(populated)
    stratum_of, _ = subgroups.partition(controls)
    # The keys are sorted with the controls first, so each stratum is one run of them.
    for run in np.split(np.arange(len(populated)), np.flatnonzero(np.diff(stratum_of)) + 1):
        keys = tuple(subgroups.keys[index][len(controls) :] for index in run)
        stratum = subgroups.named(run[0], controls)
        yield stratum, populated[run], Subgroups(table.design.sensitive, keys)

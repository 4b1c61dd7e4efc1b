"""From the table of sums to the subgroups' rates under one base metric."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairsect.base_metrics import (
    ACCURACY,
    BASE_RATE,
    ERROR_RATE,
    SELECTION_RATE,
    Metric,
    RateMetric,
    Side,
)
from fairsect.errors import FairsectError
from fairsect.meta import MetaMetric, Profile
from fairsect.subgroups import Floats, Indices, Key, NamedKey, Subgroups, describe
from fairsect.table import PEOPLE, SQUARED_WEIGHT, WEIGHT, Table
from fairsect.text import as_text, counted, listing, natural_order, quote


@dataclass(frozen=True, eq=False)
class Rates:
    """One model under one base metric, in one stratum.

    `sums` is shaped (measure, subgroup, outcome). The outcomes are the metric's numerator and the
    rest of its denominator or, with `all_classes`, every class.
    """

    model: str
    metric: Metric
    stratum: NamedKey
    class_: str | None
    all_classes: bool
    outcomes: tuple[str, ...]
    subgroups: Subgroups
    sums: Floats
    weighted: bool
    soft: bool
    min_size: int
    reference: Key | None
    # The subgroups' places in the table that the sums came from.
    members: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    @property
    def topic(self) -> tuple[str, str, NamedKey, str | None]:
        """The model, metric, stratum and class: the first fields of a record about these rates."""
        return self.model, self.metric.name, self.stratum, self.class_

    @cached_property
    def people(self) -> Floats:
        """How many people each denominator holds."""
        people: Floats = self.sums[PEOPLE].sum(axis=-1)
        return people.round(6)  # A person's soft counts add up to 1 only to within rounding.

    @cached_property
    def denominators(self) -> Floats:
        denominators: Floats = self.sums[WEIGHT].sum(axis=-1)
        return denominators

    @cached_property
    def shares(self) -> Floats:
        """Each outcome's share of each subgroup's denominator, or NaN where that is 0."""
        denominators = np.where(self.denominators > 0, self.denominators, np.nan)
        shares: Floats = self.sums[WEIGHT] / denominators[:, None]
        return shares

    @property
    def overall(self) -> float | None:
        """The rate of everyone in the stratum, whether or not their subgroup takes part."""
        if self.all_classes or not self.denominators.any():
            return None
        return float(self.sums[WEIGHT, :, 0].sum() / self.denominators.sum())

    @cached_property
    def excluded(self) -> list[str | None]:
        """Why each subgroup takes no part in the scores, or None if it does."""
        return self._usual_exclusions()

    def _usual_exclusions(self) -> list[str | None]:
        anyone, too_small = self.sums[PEOPLE].any(axis=-1), self.is_too_small(self.people)
        among = self.metric.among and f" {self.metric.among}"
        reasons = [
            f"nobody{among}",
            "a total weight of 0",
            f"fewer than {counted(self.min_size, 'person', 'people')}{among}",
            None,
        ]
        cause = np.select([~anyone, self.denominators == 0, too_small], [0, 1, 2], 3)
        return [reasons[index] for index in cause.tolist()]

    @cached_property
    def unequal_weights(self) -> bool:
        """Whether the sample weights differ at all. Equal ones change nothing."""
        people, weight, squares = self.sums[[PEOPLE, WEIGHT, SQUARED_WEIGHT]].sum(axis=(1, 2))
        return self.weighted and not math.isclose(weight * weight, people * squares, rel_tol=1e-12)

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

    def worse(self, *, adverse: bool) -> Side | None:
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
        return self.class_ is not None and _is_distribution(self.metric)

    def is_too_small(self, people: Floats) -> NDArray[np.bool_]:
        # At the default of 1 nobody is too few, not even the fraction of a soft count.
        return people < (self.min_size if self.min_size > 1 else 0)

    def roll_up(self, positions: Sequence[int]) -> "Rates":
        """The same rates for the groups that fix only the attributes at these positions."""
        group_of, members = self.subgroups.partition(positions)
        keys = [tuple(self.subgroups.keys[member][p] for p in positions) for member in members]
        order = sorted(range(len(keys)), key=lambda index: tuple(map(natural_order, keys[index])))
        sums = np.zeros((len(keys), *self.sums[:, 0].shape))
        np.add.at(sums, group_of, self.sums.swapaxes(0, 1))
        attributes = tuple(self.subgroups.attributes[position] for position in positions)
        subgroups = Subgroups(attributes, tuple(keys)).take(order)
        return replace(self, subgroups=subgroups, sums=sums[order].swapaxes(0, 1), reference=None)

    def score(self, meta: MetaMetric) -> tuple[float, None] | tuple[None, str]:
        """The score, or the reason why there is none."""
        if len(self.included) < 2:
            return None, self.too_few
        if meta.needs_reference and self.profile.reference is None:
            return None, "the reference subgroup takes no part here"
        value = float(meta.evaluate(self.profile))
        return (None, "no gap has any weight") if np.isnan(value) else (value, None)

    @property
    def too_few(self) -> str:
        """The reason for a score over fewer than two subgroups."""
        if len(self.subgroups) < 2:
            return "there is only one subgroup, and a comparison needs two"
        causes = " or ".join(dict.fromkeys(filter(None, self.excluded)))
        return f"fewer than two subgroups take part: the others have {causes}"


def rates_of(
    table: Table, metrics: Sequence[RateMetric], min_size: int = 1, reference: Key | None = None
) -> Iterator[Rates]:
    """The rates of every model, under every metric, in every stratum."""
    design = table.design
    every_stratum = list(strata(table))
    if design.multiclass and len(table.classes) < 2:
        raise FairsectError(
            f"there is only one class, {listing(table.classes)}.", "--multiclass needs two or more."
        )
    for index, model in enumerate(design.models):
        for metric in metrics:
            for stratum, members, subgroups in every_stratum:
                confusion = table.sums[:, index][:, members]
                for class_, all_classes, outcomes, sums in _views(table, metric, confusion):
                    yield Rates(
                        *(model, metric, stratum, class_, all_classes, outcomes, subgroups, sums),
                        weighted=design.weighted,
                        soft=model in design.soft_models and metric != BASE_RATE,
                        min_size=min_size,
                        reference=reference,
                        members=members,
                    )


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
            f"--reference fits {len(found):,} subgroups.",
            f"add a --reference for {listing(rest)} too.",
        )
    return subgroups.keys[int(found[0])]


def _populated(table: Table) -> Indices:
    if not table.people.any():
        raise FairsectError(
            "nobody is left to audit: every row lacks its label or a prediction, or counts 0.",
            "check that the columns named are the right ones.",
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


def _is_distribution(metric: Metric) -> bool:
    """Whether a subgroup's rates for all the classes add up to 1."""
    return metric in (SELECTION_RATE, BASE_RATE)


def _views(
    table: Table, metric: RateMetric, confusion: Floats
) -> Iterator[tuple[str | None, bool, tuple[str, ...], Floats]]:
    """Each (class, whether it is all classes, outcomes, sums) that a metric has."""
    sums = metric.split(confusion)
    if not table.design.multiclass:
        yield None, False, metric.outcomes, sums[:, :, 0]
    elif metric in (ACCURACY, ERROR_RATE):
        # A correct prediction is a true positive of one class, and a wrong one a false positive.
        right_wrong = confusion[..., 1].sum(axis=2)[..., ::-1]
        yield None, False, metric.outcomes, right_wrong[..., :: 1 if metric == ACCURACY else -1]
    else:
        if _is_distribution(metric):
            yield None, True, table.classes, sums[..., 0]
        for index, name in enumerate(table.classes):
            yield name, False, metric.outcomes, sums[:, :, index]

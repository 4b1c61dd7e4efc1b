"""Each subgroup's gap in mean score, as the sum of its features' parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtrit

from fairsect._core.arrays import divide, z_above
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import counted, listing
from fairsect.analyses.explain.contributions import (
    BRING_YOUR_OWN,
    Contributions,
    differ_by_a_constant,
)
from fairsect.analyses.explain.features import Features, read_model
from fairsect.analyses.explain.results import PROXY_AUC, Explanation, FeaturePart, SubgroupGap
from fairsect.auditing.direction import infer_class_direction
from fairsect.options.declarations import ScoreOptions
from fairsect.sources.row_arrays import check_aligned, check_length, read_weights, subgroups_of_rows

# MERGED from explaining.row_sample:
# The rows whose contributions are worked out, where all of them would take too long.


# However many subgroups share the rows.
FEWEST_ROWS = 30


@dataclass(frozen=True, eq=False)
class RowSample:
    """Some of one subgroup's rows, with `shares` under which their mean score is that of all."""

    rows: Indices
    shares: Floats
    # The share of the subgroup's rows that was not drawn.
    unseen: float = 0.0

    @classmethod
    def draw(
        cls, rows: Indices, scores: Floats, weights: Floats, size: int, rng: np.random.Generator
    ) -> Self:
        """At even steps through the rows in order of score, so that each part of them is there."""
        shares = weights[rows] / weights[rows].sum()
        if len(rows) <= size:
            return cls(rows, shares)
        order = np.argsort(scores[rows], kind="stable")
        steps = (np.arange(size - 1) + rng.random()) / (size - 1)
        drawn = rows[order[np.searchsorted(shares[order].cumsum()[:-1], steps)]]
        # What little the mean is still off by, the highest or the lowest row makes up.
        mean, seen = shares @ scores[rows], scores[drawn].mean()
        end = rows[order[-1 if mean > seen else 0]]
        part = np.clip((mean - seen) / (scores[end] - seen), 0, 1) if scores[end] != seen else 0.0
        own = np.append(np.full(size - 1, (1 - part) / (size - 1)), part)
        return cls(np.append(drawn, end), own, 1 - shares[np.isin(rows, drawn)].sum())

    def variances(self, contributions: Any) -> Floats:
        """Of each column's mean, from the differences between rows that are next in order."""
        if not self.unseen:
            return np.zeros(contributions.shape[1])
        drawn = sparse.csr_array(contributions)[:-1]
        steps, size = drawn[1:] - drawn[:-1], drawn.shape[0]
        variances: Floats = self.unseen * (steps * steps).sum(axis=0) / (2 * size * (size - 1))
        return variances


def allotted(sizes: Indices, most: int | None) -> Indices:
    """Half of the rows go equally, and the rest by size: everyone's mean rests on the large."""
    if most is None or sizes.sum() <= most:
        return sizes
    equal = np.minimum(sizes, max(most // (2 * len(sizes)), FEWEST_ROWS))
    roots = np.sqrt(sizes - equal)
    more = max(most - equal.sum(), 0) * roots / (roots.sum() or 1)
    rows: Indices = np.minimum(sizes, equal + more.astype(np.intp))
    return rows


# MERGED from explaining.proxies:
# How well one feature tells each subgroup from everyone else.
#
# Half of the rows give each of the feature's values a share of the subgroup, and those shares rank
# the other half. So a feature of pure noise has an AUC about ½, however many values it takes.


# A number is cut into this many bands. Of categories, the rarest past the most are taken as one.
BANDS, MOST_CATEGORIES = 16, 2000
# Each value's share of a subgroup is pulled toward everyone's, as by this many people.
PRIOR_PEOPLE = 10
# A feature is read as bands, as categories, or as both.
READINGS = 2


class ProxyTest:
    def __init__(self, subgroup_of: Indices, weights: Floats, rng: np.random.Generator) -> None:
        self._count = int(subgroup_of.max()) + 1
        self._weights = weights / weights.mean()
        # Each subgroup is halved.
        half = np.empty(len(weights), np.intp)
        half[np.lexsort((rng.random(len(weights)), subgroup_of))] = np.arange(len(weights)) % 2
        self._cell_of = half * self._count + subgroup_of

    def aucs(self, values: Any) -> Floats:
        """For each subgroup. It is NaN for one that is too small to halve."""
        best: Floats = np.max([self._aucs(codes) for codes in _readings(values)], axis=0)
        return best

    def least_auc(self, features: int, alpha: float) -> Floats:
        """What makes a possible proxy. Noise reaches it anywhere in the report only by `alpha`."""
        own, squares = (self._sums(self._weights**power, 1)[..., 0] for power in (1, 2))
        rest, rest_squares = (each.sum(axis=1, keepdims=True) - each for each in (own, squares))
        # Mann and Whitney's, at Kish's sizes. The halves' AUCs may well agree, so their mean is
        # taken to be no surer than one of them.
        variances = (divide(squares, own**2) + divide(rest_squares, rest**2)) / 12
        z = z_above(alpha / (READINGS * features * self._count))
        least: Floats = np.maximum(0.5 + z * np.sqrt(variances).mean(axis=0), PROXY_AUC)
        return least

    def _sums(self, weights: Floats, levels: int, codes: Indices | int = 0) -> NDArray[Any]:
        """Shaped (half, subgroup, value)."""
        sums = np.bincount(self._cell_of * levels + codes, weights, 2 * self._count * levels)
        return sums.reshape(2, self._count, levels)

    def _aucs(self, codes: Indices) -> Floats:
        own = self._sums(self._weights, int(codes.max()) + 1, codes)
        everyone = own.sum(axis=1, keepdims=True)
        usual = divide(own.sum(axis=2, keepdims=True), everyone.sum(axis=2, keepdims=True))
        shares = (own + PRIOR_PEOPLE * usual) / (everyone + PRIOR_PEOPLE)
        inside, outside = _by_rank(shares[::-1], own, everyone - own)
        pairs = inside.sum(axis=-1) * outside.sum(axis=-1)
        won = (inside * (outside.cumsum(axis=-1) - outside / 2)).sum(axis=-1)
        aucs: Floats = (won / np.where(pairs > 0, pairs, np.nan)).mean(axis=0)
        return aucs


def _by_rank(scores: Floats, *amounts: Floats) -> Iterator[Floats]:
    """The amounts in order of score along the last axis. Those that tie are added up.

    The codes' order must break no tie, since it may follow the rows', and they the subgroups'.
    """
    order = np.argsort(scores, axis=-1)
    ordered = np.take_along_axis(scores, order, -1)
    ranks = (np.diff(ordered, axis=-1, prepend=ordered[..., :1]) > 0).cumsum(axis=-1)
    places = (ranks + np.arange(scores.size).reshape(scores.shape)[..., :1]).ravel()
    for each in amounts:
        sums = np.bincount(places, np.take_along_axis(each, order, -1).ravel(), scores.size)
        yield sums.astype(float).reshape(scores.shape)


def _readings(values: Any) -> Iterator[Indices]:
    """Codes from 0 up, with one for the missing value."""
    column = pd.Series(values).infer_objects()
    is_ordered = column.dtype.kind in "iufmM"
    codes, distinct = pd.factorize(column, sort=is_ordered)
    codes = codes + 1
    counts = np.bincount(codes)
    if is_ordered:
        # Bands of equal size, except that a common value, such as 0, has one to itself.
        shares = counts[1:] / max(counts[1:].sum(), 1)
        bands = np.unique((BANDS * (shares.cumsum() - shares / 2)).astype(int), return_inverse=True)
        yield np.append(0, bands[1] + 1)[codes]
    # Numbers that often repeat may be codes, as postcodes are, whose order means nothing.
    if not is_ordered or len(distinct) <= len(codes) / PRIOR_PEOPLE:
        is_kept = counts > np.sort(counts)[:-MOST_CATEGORIES].max(initial=0)
        yield (is_kept.cumsum() * is_kept)[codes]


# MERGED from explaining.decomposition:
# Each subgroup's gap in mean score, as the sum of its features' parts.


MOST_SUBGROUPS, MOST_PARTS = 1000, 1_000_000
# Of more features, those with the largest parts are tested as proxies.
MOST_TESTED = 200


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Every row's contributions, subgroup and weight. Those that are `kept` are explained."""

    found: Contributions
    features: Features
    subgroups: Subgroups
    subgroup_of: Indices
    weights: Floats
    kept: Indices

    @property
    def people(self) -> Indices:
        """How many of each subgroup are kept."""
        return np.bincount(self.subgroup_of[self.kept], minlength=len(self.subgroups))

    def without(self, subgroups: NDArray[np.bool_]) -> "ScoredRows":
        return replace(self, kept=self.kept[~subgroups[self.subgroup_of[self.kept]]])


def scored_rows(
    model: Any,
    X: Any,
    sensitive_features: Any,
    *,
    contributions: Any,
    sample_weight: Any,
    pos_label: object,
) -> ScoredRows:
    given = model if contributions is None else contributions
    check_aligned(sensitive_features, X=X, sample_weight=sample_weight, contributions=given)
    subgroup_of, subgroups = subgroups_of_rows(sensitive_features)
    weights = read_weights(sample_weight, len(subgroup_of))
    kept = np.flatnonzero(weights)
    present = subgroups.take(np.unique(subgroup_of[kept]))
    _check_subgroups(present)
    found, features = read_model(model, X, contributions, pos_label)
    _check_model(found, features, len(subgroup_of), len(present))
    return ScoredRows(found, features, subgroups, subgroup_of, weights, kept)


def explain_gaps(
    scored: ScoredRows, *, max_rows: int | None, options: ScoreOptions, weighted: bool
) -> Explanation:
    found, features, kept, weights = scored.found, scored.features, scored.kept, scored.weights
    weightless = int(np.sum(weights == 0))
    account = Explanation(
        sensitive=scored.subgroups.attributes,
        features=tuple(features.names),
        attribution=found.attribution,
        scale=found.scale,
        class_=found.class_,
        rows=len(kept),
        rows_explained=0,
        overall=None,
        weighted=weighted,
        adverse=options.adverse,
        favourable=options.favourable,
        direction=infer_class_direction(options, None, found.class_).direction,
        confidence=options.confidence,
        seed=options.seed,
        hide_below=options.hide_below,
        notes=(*features.notes, *_notes(features, scored.subgroups, weightless)),
        subgroups=(),
    )
    if not len(kept):
        return account
    present, subgroup_of = np.unique(scored.subgroup_of[kept], return_inverse=True)
    subgroups, people = scored.subgroups.take(present), scored.people[present]
    rng = np.random.default_rng(options.seed)
    members = np.split(kept[np.argsort(subgroup_of, kind="stable")], people.cumsum()[:-1])
    sizes = allotted(people, max_rows if found.attribution == "TreeSHAP" else None)
    samples = [
        RowSample.draw(rows, found.scores, weights, size, rng)
        for rows, size in zip(members, sizes.tolist(), strict=True)
    ]
    scores, weights = found.scores[kept], weights[kept]
    shares = np.bincount(subgroup_of, weights) / weights.sum()
    parts, errors = _parts(found, features, samples, shares)
    aucs, least = _proxies(features, parts, kept, ProxyTest(subgroup_of, weights, rng), options)
    overall, gaps = float(np.average(scores, weights=weights)), parts.sum(axis=1)
    margins, strict_margins = _margins(scores, subgroup_of, weights, options.alpha)

    def described(place: int) -> SubgroupGap:
        gap, margin = float(gaps[place]), float(margins[place])
        is_bounded = np.isfinite(margin)
        return SubgroupGap(
            key=subgroups.named(place),
            people=int(people[place]),
            score=overall + gap,
            gap=gap,
            interval=(gap - margin, gap + margin) if is_bounded else None,
            clear=bool(abs(gap) > strict_margins[place]) if is_bounded else None,
            parts=tuple(_by_size(features.names, parts[place], aucs[place], least[place])),
            rows_explained=int(sizes[place]),
            sampling_error=float(z_above(options.alpha / 2) * errors[place]),
        )

    return replace(
        account,
        rows_explained=int(sizes.sum()),
        overall=overall,
        subgroups=tuple(map(described, range(len(subgroups)))),
    )


def _check_subgroups(subgroups: Subgroups) -> None:
    if len(subgroups) < 2:
        raise FairsectError(
            "there is only one subgroup, and so no gap.", "check sensitive_features."
        )
    if len(subgroups) > MOST_SUBGROUPS:
        raise FairsectError(
            f"there are {len(subgroups):,} subgroups, and explain takes {MOST_SUBGROUPS:,}.",
            "give fewer attributes, or merge their rare values.",
        )


def _check_model(found: Contributions, features: Features, rows: int, subgroups: int) -> None:
    check_length("sensitive_features", rows, len(found.scores))
    if lacking := int((~np.isfinite(found.scores)).sum()):
        raise FairsectError(
            f"a score or a contribution is missing or infinite in {counted(lacking, 'row')}.",
            "give only the rows that the model can score.",
        )
    if subgroups * len(features.names) > MOST_PARTS:
        raise FairsectError(
            f"{len(features.names):,} features in {subgroups:,} subgroups make more than "
            f"{MOST_PARTS:,} parts.",
            "give fewer attributes, or contributions that are summed into fewer features.",
        )


def _parts(
    found: Contributions, features: Features, samples: Sequence[RowSample], shares: Floats
) -> tuple[Floats, Floats]:
    """Shaped (subgroup, feature), and each subgroup's largest standard error from sampling."""
    rows = np.concatenate([each.rows for each in samples])
    by_row = features.summed(found.of(rows))
    by_row = sparse.csr_array(by_row) if sparse.issparse(by_row) else by_row
    if not differ_by_a_constant(found.scores[rows], np.ravel(by_row.sum(axis=1))):
        raise FairsectError(
            "the model's contributions do not add up to its scores.", BRING_YOUR_OWN
        )
    ends = np.cumsum([len(each.rows) for each in samples])
    own = [
        (each, by_row[end - len(each.rows) : end]) for each, end in zip(samples, ends, strict=True)
    ]
    means = np.array([sample.shares @ values for sample, values in own])
    variances = np.array([sample.variances(values) for sample, values in own])
    # A subgroup is a part of everyone, so some of its own error cancels.
    variances = (1 - 2 * shares[:, None]) * variances + shares**2 @ variances
    return means - shares @ means, np.sqrt(np.maximum(variances, 0).max(axis=1))


def _margins(
    scores: Floats, subgroup_of: Indices, weights: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """How far each gap's interval reaches: by itself, and with all of them holding at once.

    They are Student's, on the variance of the subgroup's mean and of the others'. A few people
    often miss a long tail, so their spread is taken to be no less than is usual within a subgroup.
    """
    totals, squares = np.bincount(subgroup_of, weights), np.bincount(subgroup_of, weights**2)
    shares, sizes = totals / totals.sum(), totals**2 / squares
    means = np.bincount(subgroup_of, weights * scores) / totals
    residuals = np.bincount(subgroup_of, (weights * (scores - means[subgroup_of])) ** 2)
    spreads = divide(residuals / squares * sizes, sizes - 1)
    usual = divide(spreads @ (sizes - 1), (sizes - 1).sum())
    variances = np.maximum(spreads, usual) / sizes
    errors = np.sqrt((1 - 2 * shares) * variances + shares**2 @ variances)
    freedom = np.minimum(sizes, sizes.sum() - sizes) - 1
    freedom = np.where(freedom > 1 - 1e-9, freedom, np.nan)
    # With two subgroups, one's gap is the other's.
    tests = len(shares) if len(shares) > 2 else 1
    rounding = 1e-6 * np.abs(scores).max()
    own, strict = (-stdtrit(freedom, each / 2) * errors for each in (alpha, alpha / tests))
    return own, np.maximum(strict, rounding)


def _proxies(
    features: Features, parts: Floats, kept: Indices, test: ProxyTest, options: ScoreOptions
) -> tuple[Floats, Floats]:
    """The AUCs, shaped (subgroup, feature), and what each subgroup's must reach."""
    aucs = np.full(parts.shape, np.nan)
    for place in np.argsort(-np.abs(parts).max(axis=0), kind="stable")[:MOST_TESTED]:
        if read := features.readers[place]:
            aucs[:, place] = test.aucs(read().take(kept))
    return aucs, test.least_auc(len(features.names), options.alpha)


def _by_size(
    names: Sequence[str], parts: Floats, aucs: Floats, least: float
) -> Iterator[FeaturePart]:
    for place in np.argsort(-np.abs(parts), kind="stable").tolist():
        auc = None if np.isnan(aucs[place]) else float(aucs[place])
        is_proxy = None if auc is None else bool(auc >= least)
        yield FeaturePart(names[place], float(parts[place]), auc, is_proxy)


def _notes(features: Features, subgroups: Subgroups, weightless: int) -> Iterator[str]:
    if weightless:
        yield f"Left out {counted(weightless, 'row')} with a weight of 0."
    if used := [name for name in subgroups.attributes if name in features.names]:
        yield f"The model is given {listing(used)} as a feature, so it needs no proxy for that."
    unread = [n for n, read in zip(features.names, features.readers, strict=True) if read is None]
    if unread:
        yield f"Not tested as proxies, for want of a column in X: {listing(unread, 3)}."
    if len(features.names) > MOST_TESTED:
        yield f"Only the {MOST_TESTED} features with the largest parts were tested as proxies."

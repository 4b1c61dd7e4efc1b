"""Decompose each subgroup's gap in mean score into one additive part per feature.

A row's score is a constant plus the sum of its features' contributions (linear terms, TreeSHAP
values, or values that the user gave). Taking weighted means, for a subgroup g and a feature j:

    part[g, j] = mean contribution of j in g - mean contribution of j over everyone
    gap[g]     = mean score in g - mean score over everyone = Σ_j part[g, j]

For a linear model, a part is the coefficient times the gap in the feature's mean, as in the
explained component of an Oaxaca-Blinder decomposition. Each gap gets a Student's t interval and a
Bonferroni-corrected test. TreeSHAP is slow, so its parts are estimated from a stratified sample
(`RowSample`). Each feature is also tested as a proxy for each subgroup (`ProxyTest`).

`score_rows` reads and checks the user's inputs, and `explain_gaps` does the decomposition. They are
separate so that `withheld_explanation` can decompose some of the rows without scoring them again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtrit

from fairsect._core.arrays import divide, z_critical
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, NamedKey, Subgroups
from fairsect._core.text import counted, listing
from fairsect.analyses.explain.contributions import (
    GIVE_CONTRIBUTIONS_HINT,
    Contributions,
    differ_by_a_constant,
)
from fairsect.analyses.explain.features import Features, read_model
from fairsect.analyses.explain.results import PROXY_AUC, Explanation, FeaturePart, SubgroupGap
from fairsect.auditing.direction import infer_class_direction
from fairsect.auditing.results import Withheld
from fairsect.options.declarations import ScoreOptions
from fairsect.reporting.withheld import withheld_note
from fairsect.sources.row_arrays import check_aligned, check_length, read_weights, subgroups_of_rows

# A sample takes at least this many rows from each subgroup that has them, even beyond `max_rows`.
MIN_ROWS_PER_SUBGROUP = 30

# The settings of `ProxyTest`.
N_FOLDS = 2
N_QUANTILE_BINS = 16
# Categories rarer than this many others are pooled.
MAX_CATEGORIES = 2000
# The weight of the prior in the target encoding, in rows.
SMOOTHING_ROWS = 10
# A numeric feature is also tried as categories if it has this many rows per distinct value.
MIN_ROWS_PER_CATEGORY = 10
# A feature is tried as bins, as categories, or as both. The correction allows for both.
MAX_DISCRETISATIONS = 2

MAX_SUBGROUPS = 1000
# The limit on subgroups times features.
MAX_PARTS = 1_000_000
# With more features than this, only the features with the largest parts are tested as proxies.
MAX_PROXY_TESTS = 200
# A gap below this fraction of the largest score is rounding error, and is never significant.
_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The user's rows, each with its score, its contributions, its subgroup and its weight.

    `included` holds the positions of the rows to explain. It never has a row of weight 0.
    """

    contributions: Contributions
    features: Features
    subgroups: Subgroups
    subgroup_of_row: Indices
    weights: Floats
    included: Indices

    @property
    def people(self) -> Indices:
        """The number of included rows in each subgroup."""
        return np.bincount(self.subgroup_of_row[self.included], minlength=len(self.subgroups))

    def without(self, is_dropped: NDArray[np.bool_]) -> Self:
        """Return a copy that excludes the rows of the subgroups marked in `is_dropped`."""
        is_kept = ~is_dropped[self.subgroup_of_row[self.included]]
        return replace(self, included=self.included[is_kept])


def score_rows(
    model: Any,
    X: Any,
    sensitive_features: Any,
    *,
    contributions: Any,
    sample_weight: Any,
    pos_label: object,
) -> ScoredRows:
    """Check the arguments of `fairsect.explain`, and score every row."""
    # The user may pass the contributions in place of the model.
    maybe_table = model if contributions is None else contributions
    check_aligned(sensitive_features, X=X, sample_weight=sample_weight, contributions=maybe_table)
    subgroup_of_row, subgroups = subgroups_of_rows(sensitive_features)
    weights = read_weights(sample_weight, len(subgroup_of_row))
    included = np.flatnonzero(weights)
    n_subgroups = len(np.unique(subgroup_of_row[included]))
    if n_subgroups < 2:
        raise FairsectError(
            "there is only one subgroup, and so no gap.", "check sensitive_features."
        )
    if n_subgroups > MAX_SUBGROUPS:
        raise FairsectError(
            f"there are {n_subgroups:,} subgroups, and explain takes at most {MAX_SUBGROUPS:,}.",
            "give fewer attributes, or merge their rare values.",
        )

    row_contributions, features = read_model(model, X, contributions, pos_label)
    check_length("sensitive_features", len(subgroup_of_row), len(row_contributions.scores))
    if n_invalid := int((~np.isfinite(row_contributions.scores)).sum()):
        raise FairsectError(
            f"a score or a contribution is missing or infinite in {counted(n_invalid, 'row')}.",
            "give only the rows that the model can score.",
        )
    if n_subgroups * len(features.names) > MAX_PARTS:
        raise FairsectError(
            f"{len(features.names):,} features in {n_subgroups:,} subgroups make more than "
            f"{MAX_PARTS:,} parts.",
            "give fewer attributes, or contributions that are summed into fewer features.",
        )
    return ScoredRows(row_contributions, features, subgroups, subgroup_of_row, weights, included)


def explain_gaps(
    scored: ScoredRows, *, max_rows: int | None, options: ScoreOptions, weighted: bool
) -> Explanation:
    """Decompose the gap of every subgroup that has included rows, and test the gaps and proxies."""
    explanation = _explanation_without_figures(scored, options, weighted=weighted)
    included = scored.included
    if not len(included):
        return explanation

    # From here on, the subgroups are numbered among those that have included rows.
    present, subgroup_of_row = np.unique(scored.subgroup_of_row[included], return_inverse=True)
    subgroups, people = scored.subgroups.take(present), scored.people[present]
    scores, weights = scored.contributions.scores[included], scored.weights[included]
    rng = np.random.default_rng(options.seed)

    # Only TreeSHAP is slow enough to need a sample.
    is_sampled = scored.contributions.attribution == "TreeSHAP"
    sample_sizes = _allocate_sample(people, max_rows if is_sampled else None)
    sorted_rows = included[np.argsort(subgroup_of_row, kind="stable")]
    rows_by_subgroup = np.split(sorted_rows, people.cumsum()[:-1])
    samples = [
        RowSample.draw(rows, scored.contributions.scores, scored.weights, size, rng)
        for rows, size in zip(rows_by_subgroup, sample_sizes.tolist(), strict=True)
    ]

    subgroup_shares = np.bincount(subgroup_of_row, weights) / weights.sum()
    parts, part_errors = _decompose(scored, samples, subgroup_shares)
    gaps = parts.sum(axis=1)
    overall = float(np.average(scores, weights=weights))
    margins, critical_gaps = _t_margins(scores, subgroup_of_row, weights, options.alpha)

    names = scored.features.names
    proxy_test = ProxyTest(subgroup_of_row, weights, rng)
    aucs = _proxy_aucs(scored, parts, proxy_test)
    critical_aucs = proxy_test.critical_aucs(len(names), options.alpha)

    subgroup_gaps = []
    for index in range(len(subgroups)):
        gap, margin = float(gaps[index]), float(margins[index])
        has_interval = np.isfinite(margin)
        subgroup_gaps.append(
            SubgroupGap(
                key=subgroups.named(index),
                people=int(people[index]),
                score=overall + gap,
                gap=gap,
                interval=(gap - margin, gap + margin) if has_interval else None,
                clear=bool(abs(gap) > critical_gaps[index]) if has_interval else None,
                parts=_feature_parts(names, parts[index], aucs[index], critical_aucs[index]),
                rows_explained=int(sample_sizes[index]),
                sampling_error=float(z_critical(options.alpha / 2) * part_errors[index]),
            )
        )
    return replace(
        explanation,
        rows_explained=int(sample_sizes.sum()),
        overall=overall,
        subgroups=tuple(subgroup_gaps),
    )


def withheld_explanation(
    explain: Callable[[ScoredRows], Explanation], scored: ScoredRows, below: int
) -> Explanation | None:
    """Run `explain` without the subgroups of fewer than `below` people, and list those as withheld.

    Blanking the small subgroups would not be enough. The subgroups' gaps, weighted by size, sum to
    0, so a blanked gap could be recovered from the others. After recomputing, no figure depends on
    the withheld people. Only their subgroups' keys and their total head count are added afterwards.

    Returns None if no subgroup is that small.
    """
    people = scored.people
    is_present = people > 0
    is_small = is_present & (people < below)
    if not is_small.any():
        return None
    # A single large subgroup could only be compared with the withheld people, so it goes too.
    is_withheld = is_small if np.count_nonzero(people >= below) >= 2 else is_present

    def keys(is_selected: NDArray[np.bool_]) -> tuple[NamedKey, ...]:
        return tuple(map(scored.subgroups.named, np.flatnonzero(is_selected).tolist()))

    withheld = Withheld(
        below,
        subgroups=int(is_withheld.sum()),
        rows_left_out=int(people[is_withheld].sum()),
        share=float(people[is_withheld].sum() / people.sum()),
        keys=keys(is_withheld),
        partly=keys(is_withheld & ~is_small),
    )
    explanation = explain(scored.without(is_withheld))
    shown = {tuple(subgroup.key.values()): subgroup for subgroup in explanation.subgroups}
    subgroups = tuple(
        shown.get(tuple(key.values())) or SubgroupGap(key, withheld=True)
        for key in keys(is_present)
    )
    note = f"{withheld_note(withheld, names=False)} Everyone's mean is that of the others."
    notes = (note, *explanation.notes)
    return replace(explanation, subgroups=subgroups, notes=notes, withheld=withheld)


@dataclass(frozen=True, eq=False)
class RowSample:
    """A weighted sample of one subgroup's rows, whose mean score equals the whole subgroup's.

    It is a systematic sample from the rows in order of score, with probability proportional to
    weight. Every row's score is known, so the sample is then calibrated to the subgroup's exact
    mean score. As a result a gap has no sampling error. Only its split among the features does.

    Attributes:
        rows: Positions in the data. Unless the sample is the whole subgroup, these are the
            systematic draws in order of score, followed by one calibration row.
        weights: The weight of each of `rows`. The weights sum to 1.
        unsampled_share: The share of the subgroup's total weight that was not drawn. It is the
            finite population correction of the variance.
    """

    rows: Indices
    weights: Floats
    unsampled_share: float = 0.0

    @classmethod
    def draw(
        cls, rows: Indices, scores: Floats, weights: Floats, size: int, rng: np.random.Generator
    ) -> Self:
        """Draw `size` of a subgroup's `rows`, or take them all if there are no more than that.

        `scores` and `weights` are those of the whole data set, shaped (row,).
        """
        row_shares = weights[rows] / weights[rows].sum()
        if len(rows) <= size:
            return cls(rows, row_shares)

        # Step evenly through the cumulative weight, from a random start.
        n_draws = size - 1
        by_score = np.argsort(scores[rows], kind="stable")
        quantiles = (np.arange(n_draws) + rng.random()) / n_draws
        drawn = rows[by_score[np.searchsorted(row_shares[by_score].cumsum()[:-1], quantiles)]]

        # Calibrate: add the highest or lowest row, with the weight that makes the mean score exact.
        true_mean, sample_mean = row_shares @ scores[rows], scores[drawn].mean()
        extreme_row = rows[by_score[-1 if true_mean > sample_mean else 0]]
        extreme_weight = 0.0
        if scores[extreme_row] != sample_mean:
            needed = (true_mean - sample_mean) / (scores[extreme_row] - sample_mean)
            extreme_weight = np.clip(needed, 0, 1)

        drawn_weights = np.full(n_draws, (1 - extreme_weight) / n_draws)
        return cls(
            rows=np.append(drawn, extreme_row),
            weights=np.append(drawn_weights, extreme_weight),
            unsampled_share=1 - row_shares[np.isin(rows, drawn)].sum(),
        )

    def variance_of_means(self, contributions: Any) -> Floats:
        """Estimate the sampling variance of each feature's mean contribution, shaped (feature,).

        This is the successive-difference estimator for a systematic sample of n rows,
        (1 - f) Σ (y[i + 1] - y[i])² / (2n (n - 1)), where 1 - f is `unsampled_share`.
        `contributions` is dense or sparse, and shaped (sampled row, feature).
        """
        if not self.unsampled_share:
            return np.zeros(contributions.shape[1])
        drawn = sparse.csr_array(contributions)[:-1]  # The last row is the calibration row.
        differences, n = drawn[1:] - drawn[:-1], drawn.shape[0]
        sum_of_squares = (differences * differences).sum(axis=0)
        variances: Floats = self.unsampled_share * sum_of_squares / (2 * n * (n - 1))
        return variances


def _allocate_sample(subgroup_sizes: Indices, max_rows: int | None) -> Indices:
    """Return how many rows to draw from each subgroup, shaped (subgroup,).

    Half of `max_rows` is split equally among the subgroups. The rest is split in proportion to the
    square root of each subgroup's remaining rows (a square-root allocation), because the overall
    mean depends mostly on the large subgroups. With `max_rows=None`, every row is used.
    """
    if max_rows is None or subgroup_sizes.sum() <= max_rows:
        return subgroup_sizes
    equal_share = max(max_rows // (2 * len(subgroup_sizes)), MIN_ROWS_PER_SUBGROUP)
    base = np.minimum(subgroup_sizes, equal_share)
    roots = np.sqrt(subgroup_sizes - base)
    extra = max(max_rows - base.sum(), 0) * roots / (roots.sum() or 1)
    sample_sizes: Indices = np.minimum(subgroup_sizes, base + extra.astype(np.intp))
    return sample_sizes


class ProxyTest:
    """One random split of the rows into folds, on which features are tested as proxies.

    A feature's cross-fitted ROC AUC measures how well it alone separates a subgroup from the rest:

    1. The feature is made discrete, as quantile bins or as categories.
    2. The rows are split into two folds, stratified by subgroup.
    3. In each fold, every value of the feature is target-encoded: it gets the subgroup's share
       among the rows with that value, smoothed towards the subgroup's share of the fold.
    4. Each fold is ranked by the other fold's encoding, and the two AUCs are averaged.

    Cross-fitting gives a feature of pure noise an AUC of about 0.5, however many values it takes.
    The feature is a possible proxy if its AUC is at least `PROXY_AUC` and is also significant in a
    one-sided Mann-Whitney test, with a Bonferroni correction.

    Args:
        subgroup_of_row: Each row's subgroup, numbered from 0 without gaps, shaped (row,).
        weights: Each row's positive weight, shaped (row,).
        rng: The source of the random split.
    """

    def __init__(self, subgroup_of_row: Indices, weights: Floats, rng: np.random.Generator) -> None:
        n_rows = len(weights)
        self._n_subgroups = int(subgroup_of_row.max()) + 1
        self._weights = weights / weights.mean()
        # Shuffle the rows within each subgroup, and deal them to the folds in turn.
        shuffled = np.lexsort((rng.random(n_rows), subgroup_of_row))
        fold_of_row = np.empty(n_rows, np.intp)
        fold_of_row[shuffled] = np.arange(n_rows) % N_FOLDS
        # A cell is one subgroup's rows in one fold.
        self._cell_of_row = fold_of_row * self._n_subgroups + subgroup_of_row

    def aucs(self, values: Any) -> Floats:
        """Return the cross-fitted AUC of a feature's `values` for each subgroup.

        If the feature is tried both as bins and as categories, the higher AUC counts. The AUC is
        NaN for a subgroup that is too small to have rows in both folds.
        """
        aucs = [self._cross_fitted_aucs(codes) for codes in _discretisations(values)]
        highest: Floats = np.max(aucs, axis=0)
        return highest

    def critical_aucs(self, n_features: int, alpha: float) -> Floats:
        """Return the lowest AUC that makes a possible proxy, shaped (subgroup,).

        The null variance of an AUC (Mann-Whitney) is about (1/n₁ + 1/n₀) / 12. Here n₁ and n₀ are
        Kish's effective sample sizes of the subgroup and of everyone else, within a fold. `alpha`
        is Bonferroni-corrected over the features, their discretisations and the subgroups.
        """
        # These four are shaped (fold, subgroup).
        totals = self._sum_by_cell(self._weights)[..., 0]
        squares = self._sum_by_cell(self._weights**2)[..., 0]
        rest_totals = totals.sum(axis=1, keepdims=True) - totals
        rest_squares = squares.sum(axis=1, keepdims=True) - squares
        variances = (divide(squares, totals**2) + divide(rest_squares, rest_totals**2)) / 12
        # The folds' AUCs are correlated. To be conservative, take the correlation to be perfect.
        standard_errors = np.sqrt(variances).mean(axis=0)
        n_tests = MAX_DISCRETISATIONS * n_features * self._n_subgroups
        critical: Floats = np.maximum(
            0.5 + z_critical(alpha / n_tests) * standard_errors, PROXY_AUC
        )
        return critical

    def _cross_fitted_aucs(self, codes: Indices) -> Floats:
        """Return each subgroup's AUC for a discrete feature, as the mean over the two folds.

        The AUC is the weighted share of (member, non-member) pairs in which the member has the
        higher encoding. A tie counts as half.
        """
        # Shaped (fold, subgroup, value), and `everyone` (fold, 1, value).
        members = self._sum_by_cell(self._weights, codes, n_values=int(codes.max()) + 1)
        everyone = members.sum(axis=1, keepdims=True)
        prior = divide(members.sum(axis=2, keepdims=True), everyone.sum(axis=2, keepdims=True))
        encoding = (members + SMOOTHING_ROWS * prior) / (everyone + SMOOTHING_ROWS)

        other_fold_encoding = encoding[::-1]
        inside, outside = _sum_by_rank(other_fold_encoding, members, everyone - members)
        pairs = inside.sum(axis=-1) * outside.sum(axis=-1)
        concordant = (inside * (outside.cumsum(axis=-1) - outside / 2)).sum(axis=-1)
        aucs: Floats = (concordant / np.where(pairs > 0, pairs, np.nan)).mean(axis=0)
        return aucs

    def _sum_by_cell(self, weights: Floats, codes: Indices | int = 0, n_values: int = 1) -> Floats:
        """Sum the rows' weights into an array shaped (fold, subgroup, value of the feature)."""
        n_bins = N_FOLDS * self._n_subgroups * n_values
        sums: Any = np.bincount(self._cell_of_row * n_values + codes, weights, n_bins)
        by_cell: Floats = sums.reshape(N_FOLDS, self._n_subgroups, n_values)
        return by_cell


def _sum_by_rank(scores: Floats, *weight_arrays: Floats) -> Iterator[Floats]:
    """Reorder each weight array by ascending score along the last axis, and add up the ties.

    Every array has the shape of `scores`. For example, the scores [0.7, 0.2, 0.7] turn the weights
    [1, 2, 4] into [2, 5, 0]. Ties must not be broken by position: categories are numbered in the
    order of the rows, and the rows may be sorted by subgroup.
    """
    order = np.argsort(scores, axis=-1)
    sorted_scores = np.take_along_axis(scores, order, -1)
    is_new_score = np.diff(sorted_scores, axis=-1, prepend=sorted_scores[..., :1]) > 0
    dense_ranks = is_new_score.cumsum(axis=-1)
    # Offset each row of ranks by its start in the flattened array, so that one bincount does all.
    offsets = np.arange(scores.size).reshape(scores.shape)[..., :1]
    bins = (dense_ranks + offsets).ravel()
    for weights in weight_arrays:
        sums = np.bincount(bins, np.take_along_axis(weights, order, -1).ravel(), scores.size)
        yield sums.astype(float).reshape(scores.shape)


def _discretisations(values: Any) -> Iterator[Indices]:
    """Yield a feature as integer codes, shaped (row,): as quantile bins, as categories, or both.

    A missing value is treated as a value, since missingness can itself reveal a subgroup.
    """
    column = pd.Series(values).infer_objects()
    is_ordered = column.dtype.kind in "iufmM"  # Numbers, dates and durations.
    codes, distinct_values = pd.factorize(column, sort=is_ordered)
    codes = codes + 1  # The code of a missing value becomes 0.
    counts = np.bincount(codes)

    if is_ordered:
        # Bin by mid-rank. Equal values stay together, so a very common one gets a bin to itself.
        shares = counts[1:] / max(counts[1:].sum(), 1)
        mid_ranks = shares.cumsum() - shares / 2
        _, bin_of_value = np.unique((N_QUANTILE_BINS * mid_ranks).astype(int), return_inverse=True)
        yield np.append(0, bin_of_value + 1)[codes]

    # Numbers that often repeat may be labels, such as postcodes, whose order means nothing.
    if not is_ordered or len(distinct_values) <= len(codes) / MIN_ROWS_PER_CATEGORY:
        is_common = counts > np.sort(counts)[:-MAX_CATEGORIES].max(initial=0)
        category_of_code = np.where(is_common, is_common.cumsum(), 0)
        yield category_of_code[codes]


def _decompose(
    scored: ScoredRows, samples: Sequence[RowSample], subgroup_shares: Floats
) -> tuple[Floats, Floats]:
    """Estimate each feature's part of each gap, from one sample of rows per subgroup.

    Returns:
        The parts, shaped (subgroup, feature), and the largest standard error among each subgroup's
        parts, shaped (subgroup,). That error is from sampling the rows, and is 0 if all were used.
    """
    rows = np.concatenate([sample.rows for sample in samples])
    by_row = scored.features.sum_columns(scored.contributions.for_rows(rows))
    if sparse.issparse(by_row):
        by_row = sparse.csr_array(by_row)
    if not differ_by_a_constant(scored.contributions.scores[rows], np.ravel(by_row.sum(axis=1))):
        raise FairsectError(
            "the model's contributions do not add up to its scores.", GIVE_CONTRIBUTIONS_HINT
        )

    means = np.empty((len(samples), by_row.shape[1]))
    variances = np.empty_like(means)
    start = 0
    for index, sample in enumerate(samples):
        sample_contributions = by_row[start : start + len(sample.rows)]
        means[index] = sample.weights @ sample_contributions
        variances[index] = sample.variance_of_means(sample_contributions)
        start += len(sample.rows)

    parts = means - subgroup_shares @ means
    part_variances = _variance_of_gaps(variances, subgroup_shares)
    return parts, np.sqrt(np.maximum(part_variances, 0).max(axis=1))


def _t_margins(
    scores: Floats, subgroup_of_row: Indices, weights: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Return the half-width of each gap's Student's t interval, and the gap that is significant.

    The inputs are shaped (row,), and both results (subgroup,). The interval is at level 1 - alpha
    for one subgroup. The critical gap is Bonferroni-corrected over the subgroups.

    A mean's variance is s² / n, where n is Kish's effective sample size. The degrees of freedom are
    the smaller of the subgroup's n and everyone else's, minus 1. Below one degree of freedom, both
    results are NaN.
    """
    totals = np.bincount(subgroup_of_row, weights)
    squares = np.bincount(subgroup_of_row, weights**2)
    effective_sizes = totals**2 / squares
    means = np.bincount(subgroup_of_row, weights * scores) / totals
    weighted_residuals = weights * (scores - means[subgroup_of_row])
    mean_squares = np.bincount(subgroup_of_row, weighted_residuals**2) / squares
    score_variances = divide(mean_squares * effective_sizes, effective_sizes - 1)

    # A small sample often misses a long tail, so s² is floored at the pooled within-subgroup s².
    pooled_variance = divide(score_variances @ (effective_sizes - 1), (effective_sizes - 1).sum())
    mean_variances = np.maximum(score_variances, pooled_variance) / effective_sizes
    standard_errors = np.sqrt(_variance_of_gaps(mean_variances, totals / totals.sum()))

    df = np.minimum(effective_sizes, effective_sizes.sum() - effective_sizes) - 1
    df = np.where(df > 1 - 1e-9, df, np.nan)
    # With two subgroups, either gap determines the other, so there is only one test.
    n_tests = len(totals) if len(totals) > 2 else 1
    margins = -stdtrit(df, alpha / 2) * standard_errors
    critical_gaps = -stdtrit(df, alpha / n_tests / 2) * standard_errors
    return margins, np.maximum(critical_gaps, _ROUNDING_TOLERANCE * np.abs(scores).max())


def _variance_of_gaps(variances: Floats, shares: Floats) -> Floats:
    """Return the variance of each subgroup's mean minus the overall mean.

    The subgroups' means m are independent, with the `variances` v, shaped (subgroup,) or
    (subgroup, feature). The overall mean is Σ s[h] m[h], for the subgroups' `shares` s. It includes
    the subgroup itself, so some error cancels: Var = (1 - 2 s[g]) v[g] + Σ s[h]² v[h].
    """
    share_of_subgroup = shares if variances.ndim == 1 else shares[:, None]
    gap_variances: Floats = (1 - 2 * share_of_subgroup) * variances + shares**2 @ variances
    return gap_variances


def _proxy_aucs(scored: ScoredRows, parts: Floats, proxy_test: ProxyTest) -> Floats:
    """Return each feature's AUC, shaped (subgroup, feature), with NaN where it was not tested."""
    aucs = np.full(parts.shape, np.nan)
    largest_first = np.argsort(-np.abs(parts).max(axis=0), kind="stable")
    for feature in largest_first[:MAX_PROXY_TESTS]:
        if read_values := scored.features.value_readers[feature]:
            aucs[:, feature] = proxy_test.aucs(read_values().take(scored.included))
    return aucs


def _feature_parts(
    names: Sequence[str], parts: Floats, aucs: Floats, critical_auc: float
) -> tuple[FeaturePart, ...]:
    """Return one subgroup's parts as records, with the largest in absolute value first."""
    records = []
    for feature in np.argsort(-np.abs(parts), kind="stable").tolist():
        auc = None if np.isnan(aucs[feature]) else float(aucs[feature])
        is_proxy = None if auc is None else bool(auc >= critical_auc)
        records.append(FeaturePart(names[feature], float(parts[feature]), auc, is_proxy))
    return tuple(records)


def _explanation_without_figures(
    scored: ScoredRows, options: ScoreOptions, *, weighted: bool
) -> Explanation:
    """Return an explanation that has the settings and the notes, but no subgroups yet."""
    contributions = scored.contributions
    return Explanation(
        sensitive=scored.subgroups.attributes,
        features=tuple(scored.features.names),
        attribution=contributions.attribution,
        scale=contributions.scale,
        class_=contributions.class_,
        rows=len(scored.included),
        rows_explained=0,
        overall=None,
        weighted=weighted,
        adverse=options.adverse,
        favourable=options.favourable,
        direction=infer_class_direction(options, None, contributions.class_).direction,
        confidence=options.confidence,
        seed=options.seed,
        hide_below=options.hide_below,
        notes=tuple(_notes(scored)),
        subgroups=(),
    )


def _notes(scored: ScoredRows) -> Iterator[str]:
    """Yield the report's notes on how the model was read, and on what was left out."""
    features = scored.features
    yield from features.notes
    if n_weightless := int(np.sum(scored.weights == 0)):
        yield f"Left out {counted(n_weightless, 'row')} with a weight of 0."
    if attributes := [name for name in scored.subgroups.attributes if name in features.names]:
        names = listing(attributes)
        yield f"The model is given {names} as a feature, so it needs no proxy for that."
    readers = zip(features.names, features.value_readers, strict=True)
    if untested := [name for name, reader in readers if reader is None]:
        yield f"Not tested as proxies, because X has no column for them: {listing(untested, 3)}."
    if len(features.names) > MAX_PROXY_TESTS:
        yield f"Only the {MAX_PROXY_TESTS} features with the largest parts were tested as proxies."

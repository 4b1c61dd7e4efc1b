"""Decompose each subgroup's gap in mean score into one additive part per feature.

A row's score is a constant plus the sum of its features' contributions (linear terms, TreeSHAP
values, or values that the user gave). Taking weighted means, for a subgroup g and a feature j:

    part[g, j] = mean contribution of j in g - mean contribution of j over everyone
    gap[g]     = mean score in g - mean score over everyone = Σ_j part[g, j]

For a linear model, a part is the coefficient times the gap in the feature's mean, as in the
explained component of an Oaxaca-Blinder decomposition. Each gap gets a Student's t interval and a
Bonferroni-corrected test. Each feature is also tested as a proxy for each subgroup (see `proxies`).

`score_rows` reads and checks the user's inputs, and `explain_gaps` does the decomposition. They are
separate so that `suppression` can decompose a subset of the rows without scoring them again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtrit

from fairsect._core.arrays import divide, z_critical
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import counted, listing
from fairsect.analyses.explain.contributions import (
    GIVE_CONTRIBUTIONS_HINT,
    Contributions,
    differ_by_a_constant,
)
from fairsect.analyses.explain.features import Features, read_model
from fairsect.analyses.explain.proxies import ProxyTest
from fairsect.analyses.explain.results import Explanation, FeaturePart, SubgroupGap
from fairsect.analyses.explain.row_sample import RowSample, allocate_sample
from fairsect.auditing.direction import infer_class_direction
from fairsect.options.declarations import ScoreOptions
from fairsect.sources.row_arrays import check_aligned, check_length, read_weights, subgroups_of_rows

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
    _check_subgroup_count(n_subgroups)

    row_contributions, features = read_model(model, X, contributions, pos_label)
    _check_scores(row_contributions.scores, len(subgroup_of_row))
    _check_part_count(len(features.names), n_subgroups)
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
    sample_sizes = allocate_sample(people, max_rows if is_sampled else None)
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


def _check_subgroup_count(n_subgroups: int) -> None:
    if n_subgroups < 2:
        raise FairsectError(
            "there is only one subgroup, and so no gap.", "check sensitive_features."
        )
    if n_subgroups > MAX_SUBGROUPS:
        raise FairsectError(
            f"there are {n_subgroups:,} subgroups, and explain takes at most {MAX_SUBGROUPS:,}.",
            "give fewer attributes, or merge their rare values.",
        )


def _check_scores(scores: Floats, n_rows: int) -> None:
    check_length("sensitive_features", n_rows, len(scores))
    if n_invalid := int((~np.isfinite(scores)).sum()):
        raise FairsectError(
            f"a score or a contribution is missing or infinite in {counted(n_invalid, 'row')}.",
            "give only the rows that the model can score.",
        )


def _check_part_count(n_features: int, n_subgroups: int) -> None:
    if n_subgroups * n_features > MAX_PARTS:
        raise FairsectError(
            f"{n_features:,} features in {n_subgroups:,} subgroups make more than "
            f"{MAX_PARTS:,} parts.",
            "give fewer attributes, or contributions that are summed into fewer features.",
        )

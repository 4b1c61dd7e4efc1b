"""Confidence intervals, hypothesis tests and verdicts for subgroups' rates and their scores.

The input is always a set of rates: one base metric, for one model in one stratum, in every
subgroup. A *score* is the value of a meta-metric of those rates, such as the largest gap. A
subgroup is *included* if its rate is defined and it has at least `min_size` people. A *hit* is
outcome 0, the numerator of a rate. docs/method.md gives the methods in full.

Start with `evidence.Evidence`. It picks a sampling model for a set of rates, and derives each
score's interval, its noise floor and the tests of equality from that model.

Building blocks, which work on plain arrays:

- `counts`: Clopper–Pearson intervals, Kish's effective sample size, the G, z and Fisher tests of
  two rates, and MOVER bounds on their ratio.
- `mantel_haenszel`: the Mantel–Haenszel tests and ratios, and the Breslow–Day test.
- `draws`: seeded permutations and parametric bootstraps, Monte Carlo p-values, and max-T tests of
  each subgroup against the rest.
- `hierarchical`: posterior draws of the true rates or means, under a Bayesian hierarchical model.
- `patterns`: normal mixture models that describe the shape of a disparity.

Inference for a set of rates:

- `sampling`: the sampling models, for counts, weights, clusters, means, controls and calibration.
- `evidence`: a raw score with its interval and noise floor.
- `estimates`: the posterior median of a score, and of each subgroup's value.
- `subgroup_bounds`: intervals for individual subgroups' values and gaps.
- `groups`: tests of the marginal groups that a search considers.
- `stratified_tests`: tests of equality within strata, and of heterogeneity between strata.

Comparison of models:

- `paired`: intervals for the difference between two models on the same rows.
- `ranking`: ranks, Kendall's τ-b, and a bootstrap of which model ranks first.

Decisions against a limit:

- `verdict`: pass, fail or inconclusive, from an interval and a limit.
- `limits`: the Bonferroni correction for a fail, the subgroups that cause a fail, and how many more
  rows would settle an inconclusive verdict.
- `missing_data`: worst-case (Manski) bounds for rows that were left out.

A score's interval states its guarantee as its *basis*:

- "exact": coverage is at least the nominal level at any sample size, and is usually far higher.
- "simulated": exact bounds, tightened by simulation. Coverage is measured, not proven.
- "approximate": it relies on an effective sample size, a normal approximation or a numerical
  search. Coverage is measured, not proven.
"""

"""Gradient boosting under a limit on a fairness score, by cost-sensitive learning.

In each round, a cost of selecting each row is added to the gradient of the log loss. The costs play
the part of Lagrange multipliers: they grow while the score is over the limit, and decay within it.

- `boosted`: the scikit-learn estimator.
- `rounds`: the training loop.
- `costs`: how the costs are updated, and how they are shared among the rows.
- `cross_fitting`: a preliminary fit that estimates the plain model's behaviour on new rows.
- `loss`: the weighted log loss, and plain boosting on it.
- `library`: the interface that `lightgbm_trees` and `xgboost_trees` implement.
"""

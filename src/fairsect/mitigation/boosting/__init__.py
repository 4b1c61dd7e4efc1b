"""Gradient boosting under a limit on a fairness score, by cost-sensitive learning.

- `boosted`: the scikit-learn estimator.
- `rounds`: the training loop, with its costs of selection and its cross-fitting.
- `library`: the weighted log loss, and the interface to a boosting library.
- `lightgbm_trees` and `xgboost_trees`: that interface, for LightGBM and for XGBoost. Another
  library needs a subclass of `Library` and of `Ensemble`, and a case in `boosted._library_for`.
"""

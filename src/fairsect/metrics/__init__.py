"""Base metrics: the number that each subgroup gets, computed from a table of sums.

- `metric` defines the interface, and `catalogue` lists the built-in metrics.
- `rates`, `means`, `calibration`, `roc_auc` and `row_metrics` define the five families.
- `disaggregated` defines the result: one model's values for the subgroups of one stratum.
  `confusion_sums` computes that result for rates, and `values` for the other families.
- `clustering` gives effective sample sizes for clustered rows, and `adjusted` combines the strata
  into rates adjusted for the controls.
"""

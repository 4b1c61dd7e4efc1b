"""Base metrics: the number that each subgroup gets, computed from a table of sums.

- `metric` defines the interface, and `catalogue` lists the built-in metrics.
- `disaggregated` defines the result: one model's values for the subgroups of one stratum.
- `rates` defines the rates of decisions, and `confusion_sums` computes them.
- `values` computes every other metric, and defines the means. `calibration` defines the calibration
  metrics over the sums in `risk_sums`, and `row_metrics` defines ROC AUC and a user's function.
- `clustering` gives effective sample sizes for clustered rows, and `adjusted` combines the strata
  into rates adjusted for the controls.
"""

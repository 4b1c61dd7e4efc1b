"""`fairsect.explain`: split each subgroup's gap in a model's mean score among the features.

The modules, in the order in which the data passes through them:

- `features` reads the user's model. It uses `pipelines` to trace the model's columns back to the
  user's features, and `contributions` for each column's contribution to each row's score.
- `compute` decomposes the gaps. It uses `row_sample` to limit the cost of TreeSHAP, and `proxies`
  to test which features reveal a subgroup. `results` holds the outcome.
- `suppression` repeats the computation without the subgroups that are too small to show.
- `findings` decides what the report says, `answer` words it, and `sections`, `charts` and
  `exports` lay it out. `report` has the public function and its report class.
"""

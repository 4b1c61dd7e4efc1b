"""`fairsect.explain`: split each subgroup's gap in a model's mean score among the features.

The modules, in the order in which the data passes through them:

- `contributions` gets each input column's additive contribution to each row's score.
- `features` reads the user's model, and traces its columns back to the user's features.
- `compute` decomposes the gaps, and tests the features as proxies. `results` holds the outcome.
- `answer` decides what the report says and words it, and `sections` and `charts` lay it out.
- `report` has the public function and its report class.
"""

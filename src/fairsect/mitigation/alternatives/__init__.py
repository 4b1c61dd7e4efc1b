"""The search for a less discriminatory alternative to a model, and its report.

- `search`: `tradeoff`, which splits the rows, and fits and measures every candidate.
- `family`: the user's estimator, as a family of models with one fairness setting.
- `held_out`: measures a model on held-out rows, with the audit's statistics.
- `results`: the record of the search, the rule that chooses a candidate, and the outcome.
- `report`: the `Tradeoff` result, which ranks the fitted models and withholds small subgroups.
- `answer`, `sections` and `charts`: the words and the layout of its report.
"""

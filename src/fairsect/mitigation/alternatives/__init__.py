"""The search for a less discriminatory alternative to a model, and its report.

- `search`: `tradeoff`, which splits the rows, and fits and measures every candidate.
- `family`: the user's estimator, as a family of models with one fairness setting.
- `held_out`: measures a model on held-out rows, with the audit's statistics.
- `choice`: the rule that chooses among the candidates.
- `results` and `points`: the record of the search, and a candidate with its fitted model.
- `suppression`: measures the candidates again without small subgroups, for publication.
- `report`: the `Tradeoff` result.
- `findings`, `answer`, `sections` and `charts`: what its report says, in what words and layout.
"""

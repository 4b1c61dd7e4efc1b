"""The comparison of several models on the same people.

- Computing: `compute` ranks the models and tests each pair. `reversals` finds the pairs that the
  meta-metrics put in both orders, and classifies them. `results` holds the data.
- Deciding: `choice` says which significant differences count as reasons, and picks a model.
  `findings` judges each model against a baseline, and says which decision the report gives.
- Wording: `answer` builds the one `Answer`, from `choice_answer` or `baseline_answer`.
  `ranking_answer` words the rankings and the reversals.
- Laying out: `sections` has the summary and the details, and `charts` the charts.

In this folder, a "score" is a meta-metric's value, and a lower score is fairer. A score's
"estimate" allows for sampling noise. No test, lead or recommendation rests on the estimates.
"""

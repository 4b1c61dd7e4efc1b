"""The comparison of several models on the same people.

- Computing: `compute` ranks the models, and `changes` tests each pair. `results` holds their data.
- Deciding: `leads` says which significant differences count as reasons. `choice` picks a model from
  those reasons, and `baseline` judges each model against a baseline. `findings` says which of those
  decisions the report gives.
- Wording: `answer` builds the one `Answer`, from `choice_answer` or `baseline_answer`. The points
  that they share are in `shared_points`.
- Laying out: `sections` has the summary, `detail_sections` the details, and `charts` the charts.

In this folder, a "score" is a meta-metric's value, and a lower score is fairer.
"""

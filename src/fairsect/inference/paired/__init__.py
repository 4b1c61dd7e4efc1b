"""Paired inference for two models that were applied to the same rows.

Two models usually agree on most people, so the difference between them is far more precise than
their separate intervals suggest. The paired methods work on each subgroup's *joint counts*: the
2 × 2 table of the first model's outcome against the second model's.

- `model_pair` finds the joint counts of two models at their effective sample sizes, or the reason
  why the models cannot be paired.
- `score_bounds` bounds the difference of two scores, with one method for each form of score.
- `changes` combines that paired interval with the unpaired one, which is the fallback. It also
  compares single rates and gaps, by Bonett–Price, profile likelihood and McNemar's test.

The comparison of models, the gate's no-worse rule and `tradeoff` all use `changes`.

Paired intervals are approximate. The unpaired interval has the guarantee of the two intervals that
it is made from.
"""

from fairsect.inference.paired.changes import Change, score_change, score_changes
from fairsect.inference.paired.model_pair import ModelPair

__all__ = ["Change", "ModelPair", "score_change", "score_changes"]

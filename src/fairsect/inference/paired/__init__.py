"""Two models on the same rows: the difference of their scores, and how sure it is."""

from fairsect.inference.paired.changes import Change, score_change, score_changes
from fairsect.inference.paired.model_pair import ModelPair

__all__ = ["Change", "ModelPair", "score_change", "score_changes"]

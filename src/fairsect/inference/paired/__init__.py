"""Two models on the same rows: the difference of their scores, and how sure it is."""

from fairsect.inference.paired.changes import Change, change_of, changes_of
from fairsect.inference.paired.model_pair import ModelPair

__all__ = ["Change", "ModelPair", "change_of", "changes_of"]

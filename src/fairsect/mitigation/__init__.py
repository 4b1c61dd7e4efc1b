"""Train against the meta-metric that the audit uses.

The penalty for a training loop of your own is `fairsect.mitigation.torch.FairnessPenalty`.
"""

from fairsect.mitigation.linear import FairLogisticRegression
from fairsect.mitigation.measuring import Fairness, Measurement
from fairsect.mitigation.neural import FairMLPClassifier
from fairsect.mitigation.scorer import fairness_scorer
from fairsect.mitigation.sweep import Tradeoff, tradeoff
from fairsect.mitigation.thresholds import FairThresholds

__all__ = [
    "FairLogisticRegression",
    "FairMLPClassifier",
    "FairThresholds",
    "Fairness",
    "Measurement",
    "Tradeoff",
    "fairness_scorer",
    "tradeoff",
]

"""Train against the meta-metric that the audit uses.

For a model of your own, `fair_objective` gives the classifiers' objective and its gradient in the
logits, and `fairsect.mitigation.torch.FairnessPenalty` gives its penalty for minibatches.
"""

from fairsect.mitigation.alternatives.report import Tradeoff
from fairsect.mitigation.alternatives.search import tradeoff
from fairsect.mitigation.boosting.boosted import FairBoostingClassifier
from fairsect.mitigation.fitted import Fairness
from fairsect.mitigation.linear import FairLogisticRegression
from fairsect.mitigation.measuring import Measurement
from fairsect.mitigation.neural import FairMLPClassifier
from fairsect.mitigation.objective import FairObjective, fair_objective
from fairsect.mitigation.scorer import fairness_scorer
from fairsect.mitigation.thresholds import FairThresholds

__all__ = [
    "FairBoostingClassifier",
    "FairLogisticRegression",
    "FairMLPClassifier",
    "FairObjective",
    "FairThresholds",
    "Fairness",
    "Measurement",
    "Tradeoff",
    "fair_objective",
    "fairness_scorer",
    "tradeoff",
]

"""Train binary classifiers against the same meta-metrics that an audit measures.

In-processing changes how the model is fitted:

- `FairLogisticRegression` and `FairMLPClassifier` add a fairness penalty to the log loss.
- `FairBoostingClassifier` trains LightGBM or XGBoost under a limit on the fairness score.
- For a model of your own, `fair_objective` gives the penalised loss and its gradient, and
  `fairsect.mitigation.torch.FairnessPenalty` gives the penalty for minibatches.

Post-processing changes how scores become decisions: `FairThresholds` fits a cut-off per subgroup.

For model selection, `fairness_scorer` is a scikit-learn scorer, and `tradeoff` searches for a less
discriminatory alternative and reports what it costs on held-out rows.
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

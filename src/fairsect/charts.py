"""The charts of the HTML reports, as functions for use in your own figures.

Each function draws on the Matplotlib axes `ax`, or on new axes, and returns the axes.
"""

from fairsect.analyses.audit.charts import attribute_grid, group_scores, meta_scores, subgroup_rates
from fairsect.analyses.comparison.charts import accuracy_against_fairness, model_ranks
from fairsect.analyses.explain.charts import gap_parts
from fairsect.analyses.scores.charts import against_share_selected, reliability_curves
from fairsect.analyses.search.charts import found_groups

__all__ = [
    "accuracy_against_fairness",
    "against_share_selected",
    "attribute_grid",
    "found_groups",
    "gap_parts",
    "group_scores",
    "meta_scores",
    "model_ranks",
    "reliability_curves",
    "subgroup_rates",
]

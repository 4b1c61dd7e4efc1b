"""The report's charts. Each draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from fairsect.render.charts import (
    attribute_grid,
    found_groups,
    group_scores,
    meta_scores,
    subgroup_rates,
)
from fairsect.render.model_charts import accuracy_against_fairness, model_ranks

__all__ = [
    "accuracy_against_fairness",
    "attribute_grid",
    "found_groups",
    "group_scores",
    "meta_scores",
    "model_ranks",
    "subgroup_rates",
]

"""The direct meta-metrics, which are computed from each subgroup's distribution of outcomes.

To add a direct meta-metric, add a module to this folder. `meta_metric` finds its class
automatically, provided that the class can be constructed without arguments. The class needs
`evaluate` and a `description`. For an exact interval, add `exact_bounds` and `has_exact_bounds`.
For a paired interval between two models, add `form`, `contrasts` and `has_form`.
"""

import inspect
import pkgutil
from importlib import import_module

from fairsect.meta.base import MetaMetric


def direct_meta_classes() -> list[type[MetaMetric]]:
    """Return every subclass of `MetaMetric` that is defined in a module of this folder."""
    classes = []
    for module_info in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{module_info.name}")
        for _, candidate in inspect.getmembers(module, inspect.isclass):
            if candidate.__module__ == module.__name__ and issubclass(candidate, MetaMetric):
                classes.append(candidate)
    return classes

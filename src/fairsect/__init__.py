"""Intersectional fairness audits under a meta-metric that you choose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairsect.errors import FairsectError, FairsectWarning

if TYPE_CHECKING:
    from fairsect import meta
    from fairsect.api import audit, differential_fairness, score, tabulate
    from fairsect.meta import meta_metric
    from fairsect.report import Report
    from fairsect.table import Table

__version__ = "0.1.0"

__all__ = [
    "FairsectError",
    "FairsectWarning",
    "Report",
    "Table",
    "audit",
    "differential_fairness",
    "meta",
    "meta_metric",
    "score",
    "tabulate",
]

_HOMES = {"meta_metric": "meta", "Report": "report", "Table": "table"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fairsect --help` need not wait for NumPy."""
    if name == "meta":
        return import_module("fairsect.meta")
    if name in __all__:
        return getattr(import_module(f"fairsect.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'fairsect' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

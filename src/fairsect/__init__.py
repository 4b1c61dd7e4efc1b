"""Intersectional fairness audits under a meta-metric that you choose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.version import VERSION
from fairsect.api import PUBLIC_NAMES

if TYPE_CHECKING:
    from fairsect import charts, datasets, meta, mitigation, study
    from fairsect.analyses.advice.report import AdviceReport, advise
    from fairsect.analyses.audit.report import Report, audit
    from fairsect.analyses.explain.report import ExplainReport, explain
    from fairsect.analyses.gate.report import CheckReport, check
    from fairsect.analyses.hiring.report import HiringReport, hiring_audit
    from fairsect.analyses.search.report import SearchReport, search
    from fairsect.api.tables import differential_fairness, score, tabulate
    from fairsect.meta import meta_metric
    from fairsect.table.storage import load_table, save_table
    from fairsect.table.sums import Table

__version__ = VERSION

__all__ = [
    "AdviceReport",
    "CheckReport",
    "ExplainReport",
    "FairsectError",
    "FairsectWarning",
    "HiringReport",
    "Report",
    "SearchReport",
    "Table",
    "advise",
    "audit",
    "charts",
    "check",
    "datasets",
    "differential_fairness",
    "explain",
    "hiring_audit",
    "load_table",
    "meta",
    "meta_metric",
    "mitigation",
    "save_table",
    "score",
    "search",
    "study",
    "tabulate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fairsect --help` need not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'fairsect' has no attribute {name!r}")
    for module, names in PUBLIC_NAMES.items():
        if name in names:
            return getattr(import_module(module), name)
    return import_module(f"fairsect.{name}")


def __dir__() -> list[str]:
    return __all__

"""Intersectional fairness audits under a meta-metric that you choose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairsect import api
from fairsect._core.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    # Type checkers cannot read the list in `api`, so it is repeated here, and a test compares the
    # two. "X as X" marks a name as exported (PEP 484).
    # isort: off
    from fairsect import charts as charts, datasets as datasets, meta as meta
    from fairsect import mitigation as mitigation, study as study
    from fairsect._core.errors import FairsectError as FairsectError
    from fairsect._core.errors import FairsectWarning as FairsectWarning
    from fairsect.analyses.advice.report import AdviceReport as AdviceReport, advise as advise
    from fairsect.analyses.audit.report import Report as Report, audit as audit
    from fairsect.analyses.explain.report import ExplainReport as ExplainReport, explain as explain
    from fairsect.analyses.gate.report import CheckReport as CheckReport, check as check
    from fairsect.analyses.hiring.report import HiringReport as HiringReport
    from fairsect.analyses.hiring.report import hiring_audit as hiring_audit
    from fairsect.analyses.search.report import SearchReport as SearchReport, search as search
    from fairsect.api.tables import differential_fairness as differential_fairness
    from fairsect.api.tables import score as score, tabulate as tabulate
    from fairsect.meta import meta_metric as meta_metric
    from fairsect.table.storage import load_table as load_table, save_table as save_table
    from fairsect.table.sums import Table as Table
    # isort: on
else:
    __all__ = api.public_names()


def __getattr__(name: str) -> Any:
    """Import a public name on first use."""
    if name in api.PUBLIC_MODULES:
        return import_module(f"fairsect.{name}")
    for module, names in api.PUBLIC_NAMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'fairsect' has no attribute {name!r}")


def __dir__() -> list[str]:
    return api.public_names()

"""The public names of the `fairsect` package, and the modules that define them.

Each is imported on first use, so that `fairsect --help` loads no NumPy, and an audit loads none of
the other analyses. An analysis's function and report class are in its own folder, and `tables` has
the functions that return no report.
"""

PUBLIC_NAMES = {
    "fairsect._core.errors": ("FairsectError", "FairsectWarning"),
    "fairsect.analyses.advice.report": ("advise", "AdviceReport"),
    "fairsect.analyses.audit.report": ("audit", "Report"),
    "fairsect.analyses.explain.report": ("explain", "ExplainReport"),
    "fairsect.analyses.gate.report": ("check", "CheckReport"),
    "fairsect.analyses.hiring.report": ("hiring_audit", "HiringReport"),
    "fairsect.analyses.search.report": ("search", "SearchReport"),
    "fairsect.api.tables": ("tabulate", "score", "differential_fairness"),
    "fairsect.meta": ("meta_metric",),
    "fairsect.table.storage": ("load_table", "save_table"),
    "fairsect.table.sums": ("Table",),
}

PUBLIC_MODULES = ("charts", "datasets", "meta", "mitigation", "study")


def public_names() -> list[str]:
    """Return the `__all__` of the package."""
    defined = [name for names in PUBLIC_NAMES.values() for name in names]
    return sorted([*defined, *PUBLIC_MODULES])

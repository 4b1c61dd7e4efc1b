"""The public functions and classes, and the modules that define them.

Each is imported on first use, so that an audit does not load the code of the other analyses.
"""

PUBLIC_NAMES = {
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

"""The options of `fairsect.audit` and of its command."""

from fairsect.options.declarations import AuditedOptions, CutoffOptions


class AuditCall(CutoffOptions, AuditedOptions):
    """An audit's options. They are all shared with other analyses, and are declared there."""
